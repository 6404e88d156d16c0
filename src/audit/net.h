/*
 * net.h
 *		Reduces any number of writes to a dimension and its side tables to their net effect.
 */
#ifndef SCD_NET_H
#define SCD_NET_H

#include "audit/trail.h"

typedef struct ScdNets ScdNets;

/* They live under the current memory context and resource owner. */
extern ScdNets *scd_nets_begin(const ScdDimension *dim);
/* The edits count only if the current subtransaction does not roll back. */
extern void scd_nets_add(ScdNets *nets, ScdTableKind kind, const ScdEdit *edits, int count);
extern bool scd_nets_are_empty(const ScdNets *nets);
extern void scd_nets_clear(ScdNets *nets);

/*
 * Records their net effect, and frees them. Given no trail, it begins one if anything changed.
 * Returns the trail. Disjoint writes, of which no two concern one row, need no sort.
 */
extern ScdTrail *scd_nets_finish(ScdNets *nets, ScdTrail *trail, bool are_disjoint);
/*
 * For nets of just the updates that changed a key. Given no trail, they have cancelled out,
 * or the audit is off: then they get a number, but no row in the log.
 */
extern void scd_nets_finish_moves(ScdNets *nets, ScdTrail *trail);

#endif

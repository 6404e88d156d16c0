/*
 * nets.h
 *		Collects writes to a dimension and its side tables that may concern a row again.
 */
#ifndef SCD_NETS_H
#define SCD_NETS_H

#include "audit/trail.h"

typedef struct ScdNets ScdNets;

/* They live under the current memory context and resource owner. */
extern ScdNets *scd_nets_begin(const ScdDimension *dim);
extern void scd_nets_add(ScdNets *nets, ScdTableKind kind, const ScdEdit *edits, int count);
extern bool scd_nets_are_empty(const ScdNets *nets);
extern void scd_nets_roll_back(ScdNets *nets, SubTransactionId aborted);
/*
 * Records their net effect, and frees them. Given no trail, it begins one in their memory
 * if anything changed. Returns the trail. Disjoint writes, of which no two concern one row, need no sort.
 */
extern ScdTrail *scd_nets_finish(ScdNets *nets, ScdTrail *trail, bool are_disjoint);

#endif

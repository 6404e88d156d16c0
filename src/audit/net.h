/*
 * net.h
 *		Reduces any number of writes to a dimension to their net effect.
 */
#ifndef SCD_NET_H
#define SCD_NET_H

#include "audit/trail.h"

/* net.c */

typedef struct ScdNet ScdNet;

/* It lives in the current memory context and resource owner. */
extern ScdNet *scd_net_begin(const ScdDimension *dim);
extern ScdNet *scd_net_begin_side(const ScdDimension *dim, ScdTableKind kind);
extern void scd_net_add(ScdNet *net, const ScdRow *before, const ScdRow *after);
extern void scd_net_roll_back(ScdNet *net, SubTransactionId aborted);

/* Ends the net. With no trail given, begins one if anything changed. Returns it. */
extern ScdTrail *scd_net_finish(ScdNet *net, ScdTrail *trail);
/* The same without sorting, for a caller who knows that no two writes concern one row. */
extern ScdTrail *scd_net_finish_disjoint(ScdNet *net, ScdTrail *trail);
/*
 * For a net of just the updates that changed a key. Given no trail, they have cancelled out,
 * or the audit is off: then they get a number, but no row in the log.
 */
extern void scd_net_finish_moves(ScdNet *net, ScdTrail *trail);

/* nets.c */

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

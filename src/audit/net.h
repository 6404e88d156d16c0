/*
 * net.h
 *		Reduces any number of writes to a dimension to their net effect.
 */
#ifndef SCD_NET_H
#define SCD_NET_H

#include "audit/trail.h"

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

#endif

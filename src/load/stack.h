/*
 * stack.h
 *		as_of_column: loads the many snapshots in one source, one by one.
 */
#ifndef SCD_STACK_H
#define SCD_STACK_H

#include "source/load.h"

typedef struct ScdStack ScdStack;

extern ScdStack *scd_stack_begin(ScdLoad *load);
/* Passes over a rejected entry that has no usable as_of. */
extern void scd_stack_add(ScdStack *stack, const ScdRow *entry);
/* Leaves the last as_of in the load. Returns the number of snapshots. */
extern int scd_stack_load(ScdStack *stack);

/* For a coordinator: notes an entry's snapshot without keeping the entry. False if it has none. */
extern bool scd_stack_admit(ScdStack *stack, const ScdRow *entry);
/* Of the snapshots in order; SCD_FOREVER after the last. */
extern TimestampTz scd_stack_time(const ScdStack *stack, int index);
/* For a shard: there is this snapshot, even if none of its rows come. */
extern void scd_stack_expect(ScdStack *stack, TimestampTz as_of);

#endif

/*
 * sharded.h
 *		The two halves of a load of a distributed dimension.
 */
#ifndef SCD_LOAD_SHARDED_H
#define SCD_LOAD_SHARDED_H

#include "load/changes.h"
#include "load/stack.h"
#include "source/binding.h"

typedef struct ScdScatter ScdScatter;

/* On the coordinator. Begin before the revision is drawn; NULL for a dimension without shards. */
extern ScdScatter *scd_scatter_begin(ScdLoad *load);
/* If each shard has its part of the source beside it, they will read that, and this returns true. */
extern bool scd_scatter_in_place(ScdScatter *scatter, const ScdBinding *binding);
extern void scd_scatter_add(ScdScatter *scatter, const ScdRow *entry);
/* Has the shards load their parts, adds up their counts, and judges the whole. */
extern void scd_scatter_finish(ScdScatter *scatter, ScdDetails *details);
extern char *scd_scatter_plan(const ScdScatter *scatter);

/* On a shard: takes over what the coordinator knows of the whole. The stack may be NULL. */
extern void scd_part_begin(ScdLoad *load, ScdStack *stack);
extern void scd_part_read(ScdLoad *load, ScdEntrySink sink);
/* Tells the coordinator what it needs beyond the counts. */
extern void scd_part_report(const ScdLoad *load);

#endif

/*
 * sharded.h
 *		The two halves of a load of a sharded dimension.
 */
#ifndef SCD_LOAD_SHARDED_H
#define SCD_LOAD_SHARDED_H

#include "load/changes.h"
#include "load/stack.h"

typedef struct ScdScatter ScdScatter;

/* On the coordinator. Begin before the revision is drawn; NULL for a dimension without shards. */
extern ScdScatter *scd_scatter_begin(ScdLoad *load);
extern void scd_scatter_add(ScdScatter *scatter, const ScdRow *entry);
/* Has the shards load their parts, adds up their counts, and judges the whole. */
extern void scd_scatter_finish(ScdScatter *scatter, ScdDetails *details, bool commits_next);

/* The stack may be NULL. Returns whether the coordinator commits next. */
extern bool scd_part_read(ScdLoad *load, ScdStack *stack, ScdEntrySink sink);
/* As JSON: what the coordinator needs beyond the counts. */
extern char *scd_part_report(const ScdLoad *load);

#endif

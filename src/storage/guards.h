/*
 * guards.h
 *		Tells a dimension's exclusion guard from its other constraints.
 */
#ifndef SCD_GUARDS_H
#define SCD_GUARDS_H

#include "storage/table.h"

/* The OIDs of the indexes that only keep a key's versions apart. The first call runs a query. */
extern List *scd_guard_indexes(const ScdDimension *dim);
extern bool scd_index_is_guard(const ScdTable *table, const ResultRelInfo *info, int index);

/* The guard's index if the update cannot make an overlap, and so needs no check; else NULL. */
extern IndexInfo *scd_guard_to_spare(ScdTable *table, const ScdLeaf *leaf, const ScdEdit *edit);

#endif

/*
 * diff.h
 *		Drops the entries that change nothing, and sorts the rest by key and time.
 */
#ifndef SCD_DIFF_H
#define SCD_DIFF_H

#include "source/load.h"

typedef struct ScdDiff ScdDiff;

/* Reads the dimension with the active snapshot. */
extern ScdDiff *scd_diff_begin(const ScdLoad *load);
extern void scd_diff_add(ScdDiff *diff, const ScdRow *entry);

/* Call it after the last entry. For a snapshot, returns how many keys are alive. */
extern int64 scd_diff_sort(ScdDiff *diff);

/*
 * Gives all entries of a key or none. One of kind STORED or TOUCHED is its key's
 * only one. The slot is always the same, and holds the entry until the next call.
 * NULL at the end.
 */
extern TupleTableSlot *scd_diff_next(ScdDiff *diff);
extern void scd_diff_end(ScdDiff *diff);

#endif

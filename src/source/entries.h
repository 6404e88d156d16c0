/*
 * entries.h
 *		The layout and the order of a load's entries.
 */
#ifndef SCD_ENTRIES_H
#define SCD_ENTRIES_H

#include "source/load.h"
#include "source/packed.h"
#include "utils/sortsupport.h"

/* Sorts by key, then by time, and then with the highest tiebreak first. */
typedef struct ScdEntrySort ScdEntrySort;

extern TupleDesc scd_entry_desc(const ScdDimension *dim);
/* Those that the diff and the settling use. */
extern List *scd_entry_positions(const ScdDimension *dim);

/* Packs the key, which gives the hash, then the values, and then the time if asked. */
extern ScdPacker *scd_entry_packer(const ScdDimension *dim, bool with_time);

/* Packs the key and the start, which give the hash, and then the values and the end. */
extern ScdPacker *scd_period_packer(const ScdDimension *dim);

extern ScdEntrySort *scd_entry_sort_begin(const ScdLoad *load);
extern void scd_entry_sort_put(ScdEntrySort *sort, const ScdRow *entry);
/* Adds an entry that has only the key of this row. */
extern void scd_entry_sort_put_key(ScdEntrySort *sort, const ScdRow *row, TimestampTz at,
								   ScdEntryKind kind);
/* The first call ends the input. The slot holds the entry until the next call. */
extern TupleTableSlot *scd_entry_sort_next(ScdEntrySort *sort);
extern int scd_entry_sort_compare_keys(const ScdEntrySort *sort, const ScdRow *a, const ScdRow *b);
extern void scd_entry_sort_end(ScdEntrySort *sort);

/* Whether it says no more than that its key had these values at its time. */
static inline bool
scd_entry_is_plain(const ScdDimension *dim, const ScdRow *entry)
{
	for (int i = SCD_ENTRY_KIND(dim) + 1; i < SCD_ENTRY_END(dim); i++)
		if (!entry->isnull[i])
			return false;
	return scd_entry_kind(dim, entry) == SCD_ENTRY_PRESENT;
}

#endif

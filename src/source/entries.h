/*
 * entries.h
 *		The layout and the order of a load's entries.
 */
#ifndef SCD_ENTRIES_H
#define SCD_ENTRIES_H

#include "source/load.h"
#include "source/packed.h"
#include "storage/sort.h"

/* Takes an entry on to the next stage. It may leave garbage behind. */
typedef struct ScdEntrySink
{
	void (*add)(void *context, const ScdRow *entry);
	void *context;
} ScdEntrySink;

/* It shares the key of the row, if there is one, and for a PRESENT entry its values too. */
extern ScdRow *scd_entry_make(const ScdDimension *dim, const ScdRow *row, TimestampTz at,
							  ScdEntryKind kind);
/* The copy shares nothing. */
extern ScdRow *scd_entry_copy(const ScdDimension *dim, const ScdRow *entry);

/* All that can hold a value. */
extern List *scd_entry_positions(const ScdDimension *dim);
/* Both lists are of positions. */
extern ScdPacker *scd_entry_packer(const ScdDimension *dim, List *hashed, List *others);

/* Sorts by key, then by time, and then with the highest tiebreak first. */
extern ScdSort *scd_entry_sort_begin(const ScdLoad *load);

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

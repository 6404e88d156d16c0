/*
 * kept.h
 *		The columns that an entry gives no value.
 */
#ifndef SCD_KEPT_H
#define SCD_KEPT_H

#include "base/compat.h"
#include "source/load.h"

/* The entry must have none yet, or only such as this gave it. */
static inline void
scd_entry_keep(const ScdDimension *dim, ScdRow *entry, int position)
{
	int column = SCD_ENTRY_KEPT(dim);
	bytea *kept;

	if (entry->isnull[column])
	{
		kept = palloc(VARHDRSZ + dim->desc->natts * sizeof(int));
		SET_VARSIZE(kept, VARHDRSZ);
		scd_row_set(entry, column, PointerGetDatum(kept));
	}
	kept = (bytea *) DatumGetPointer(entry->values[column]);
	memcpy((char *) kept + VARSIZE(kept), &position, sizeof(int));
	SET_VARSIZE(kept, VARSIZE(kept) + sizeof(int));
}

static inline Bitmapset *
scd_entry_kept(const ScdDimension *dim, const ScdRow *entry)
{
	const char *kept = DatumGetPointer(entry->values[SCD_ENTRY_KEPT(dim)]);
	Bitmapset *positions = NULL;

	if (entry->isnull[SCD_ENTRY_KEPT(dim)])
		return NULL;
	for (Size offset = 0; offset < VARSIZE_ANY_EXHDR(kept); offset += sizeof(int))
	{
		int position;

		memcpy(&position, VARDATA_ANY(kept) + offset, sizeof(int));
		positions = bms_add_member(positions, position);
	}
	return positions;
}

#endif

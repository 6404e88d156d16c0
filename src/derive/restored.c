/*
 * restored.c
 *		Derived columns in a restore.
 *
 * Past rows come back with the values that they had, which were right then. Only
 * the columns that tell of the last write move on, so that whoever reads changes
 * by them sees the restore.
 */
#include "postgres.h"

#include "derive/derive.h"

ScdRow *
scd_derive_restored(const ScdDeriver *deriver, const ScdRow *stored, const ScdRow *past)
{
	const ScdDimension *dim = deriver->dim;
	ScdAround around = {.row = deriver->restored};

	memcpy(around.row->values, past->values, dim->desc->natts * sizeof(Datum));
	memcpy(around.row->isnull, past->isnull, dim->desc->natts * sizeof(bool));
	for (int i = 0; stored != NULL && i < dim->derived.count; i++)
		if (deriver->kinds[i]->tells_write ||
			(deriver->kinds[i]->lasts && past->isnull[dim->derived.items[i].position]))
			scd_row_take(around.row, stored, (ScdColumnList){1, &dim->derived.items[i].position});
	if (stored == NULL || !scd_rows_identical(dim, stored, around.row))
		for (int i = 0; i < dim->derived.count; i++)
			if (deriver->kinds[i]->tells_write)
				deriver->kinds[i]->fill(deriver, &dim->derived.items[i], &around);
	return around.row;
}

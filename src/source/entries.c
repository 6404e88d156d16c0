/*
 * entries.c
 *		The layout and the order of a load's entries.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "source/entries.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

static TupleDesc
entry_desc(const ScdDimension *dim)
{
	return scd_widen_desc(dim->desc, list_make5_oid(TIMESTAMPTZOID, INT4OID, BYTEAOID, BYTEAOID,
													TIMESTAMPTZOID));
}

ScdRow *
scd_entry_make(const ScdDimension *dim, const ScdRow *row, TimestampTz at, ScdEntryKind kind)
{
	ScdRow *entry = scd_row_make(SCD_ENTRY_COLUMNS(dim));

	if (row != NULL)
		scd_row_take(entry, row, dim->key);
	if (row != NULL && kind == SCD_ENTRY_PRESENT)
		scd_row_take(entry, row, dim->loaded);
	scd_entry_stamp(dim, entry, at, kind);
	return entry;
}

ScdRow *
scd_entry_copy(const ScdDimension *dim, const ScdRow *entry)
{
	ScdRow *copy = scd_row_copy(entry, SCD_ENTRY_COLUMNS(dim));

	for (int i = 0; i < dim->desc->natts; i++)
		if (!copy->isnull[i] && !dim->columns[i].by_value)
			copy->values[i] = datumCopy(copy->values[i], false, dim->columns[i].length);
	for (int i = SCD_ENTRY_TIEBREAK(dim); i <= SCD_ENTRY_KEPT(dim); i++)
		if (!copy->isnull[i])
			copy->values[i] = datumCopy(copy->values[i], false, -1);
	return copy;
}

List *
scd_entry_positions(const ScdDimension *dim)
{
	List *positions = list_concat(scd_positions(dim->key), scd_positions(dim->loaded));

	for (int i = SCD_ENTRY_AT(dim); i < SCD_ENTRY_COLUMNS(dim); i++)
		positions = lappend_int(positions, i);
	return positions;
}

ScdPacker *
scd_entry_packer(const ScdDimension *dim, List *hashed, List *others)
{
	return scd_packer_make(entry_desc(dim), list_concat_copy(hashed, others), list_length(hashed));
}

ScdSort *
scd_entry_sort_begin(const ScdLoad *load)
{
	const ScdDimension *dim = load->dim;
	TupleDesc desc = entry_desc(dim);
	List *order = lappend_int(scd_positions(dim->key), SCD_ENTRY_AT(dim));

	/* Only equal keys must meet, and for ordinary text the order of bytes is much the fastest. */
	for (int i = 0; i < dim->key.count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, dim->key.positions[i]);

		if ((column->atttypid == TEXTOID || column->atttypid == VARCHAROID) &&
			get_collation_isdeterministic(column->attcollation))
			column->attcollation = C_COLLATION_OID;
	}
	if (load->options.tiebreak != NULL)
		order = lappend_int(order, SCD_DESCENDING(SCD_ENTRY_TIEBREAK(dim)));
	return scd_sort_begin(desc, order);
}

/*
 * row.c
 *		Rows in memory, and what their columns mean.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "layout/row.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

/* How much of a key's value a message shows. */
#define SHOWN_BYTES 200

/* The same columns, without constraints, and then one of each type. For sorts and spools. */
TupleDesc
scd_widen_desc(TupleDesc desc, List *types)
{
	TupleDesc wide = CreateTemplateTupleDesc(desc->natts + list_length(types));
	AttrNumber attnum = 1;

	for (; attnum <= desc->natts; attnum++)
		TupleDescCopyEntry(wide, attnum, desc, attnum);
	for (; attnum <= wide->natts; attnum++)
		TupleDescInitEntry(wide, attnum, NULL, list_nth_oid(types, attnum - desc->natts - 1), -1,
						   0);
	return wide;
}

/* A row of nulls. */
ScdRow *
scd_row_make(int ncolumns)
{
	Size head = MAXALIGN(sizeof(ScdRow));
	ScdRow *row = palloc0(head + ncolumns * (sizeof(Datum) + sizeof(bool)));

	row->values = (Datum *) ((char *) row + head);
	row->isnull = (bool *) (row->values + ncolumns);
	memset(row->isnull, true, ncolumns);
	return row;
}

/* The copy shares the original's values. */
ScdRow *
scd_row_copy(const ScdRow *row, int ncolumns)
{
	ScdRow *copy = scd_row_make(ncolumns);

	memcpy(copy->values, row->values, ncolumns * sizeof(Datum));
	memcpy(copy->isnull, row->isnull, ncolumns * sizeof(bool));
	copy->tid = row->tid;
	return copy;
}

/* A row with its own copies of these columns, and nulls in the others. */
ScdRow *
scd_row_project(const ScdDimension *dim, const ScdRow *row, ScdColumnList columns)
{
	ScdRow *copy = scd_row_make(dim->desc->natts);

	for (const int *i = columns.positions; i < columns.positions + columns.count; i++)
		if (!row->isnull[*i])
			scd_row_set(copy, *i,
						datumTransfer(row->values[*i], dim->columns[*i].by_value,
									  dim->columns[*i].length));
	return copy;
}

/* The same for all columns. */
ScdRow *
scd_row_materialize(const ScdDimension *dim, const ScdRow *row)
{
	ScdRow *copy = scd_row_make(dim->desc->natts);

	heap_deform_tuple(heap_form_tuple(dim->desc, row->values, row->isnull), dim->desc, copy->values,
					  copy->isnull);
	return copy;
}

/* The row outlives the slot's contents. to_root is NULL if the layouts agree. */
ScdRow *
scd_row_from_slot(TupleTableSlot *slot, const AttrMap *to_root)
{
	TupleDesc desc = slot->tts_tupleDescriptor;
	int ncolumns = to_root ? to_root->maplen : desc->natts;
	ScdRow *row = scd_row_make(ncolumns);

	slot_getallattrs(slot);
	for (int i = 0; i < ncolumns; i++)
	{
		int from = to_root ? to_root->attnums[i] - 1 : i;
		Form_pg_attribute attribute;

		if (from < 0 || slot->tts_isnull[from])
			continue;
		attribute = TupleDescAttr(desc, from);
		if (!attribute->attisdropped)
			scd_row_set(row, i,
						datumCopy(slot->tts_values[from], attribute->attbyval, attribute->attlen));
	}
	row->tid = slot->tts_tid;
	return row;
}

/* The slot shares the row's values. */
void
scd_row_to_slot(const ScdRow *row, TupleTableSlot *slot, const AttrMap *to_root)
{
	int natts = slot->tts_tupleDescriptor->natts;

	ExecClearTuple(slot);
	memset(slot->tts_isnull, true, natts);
	for (int i = 0; i < (to_root ? to_root->maplen : natts); i++)
	{
		int to = to_root ? to_root->attnums[i] - 1 : i;

		if (to < 0)
			continue;
		slot->tts_values[to] = row->values[i];
		slot->tts_isnull[to] = row->isnull[i];
	}
	ExecStoreVirtualTuple(slot);
}

void
scd_row_take(ScdRow *row, const ScdRow *from, ScdColumnList columns)
{
	for (int i = 0; i < columns.count; i++)
	{
		row->values[columns.positions[i]] = from->values[columns.positions[i]];
		row->isnull[columns.positions[i]] = from->isnull[columns.positions[i]];
	}
}

void
scd_edits_add(ScdEdits *edits, ScdRow *before, ScdRow *after)
{
	if (edits->count == edits->capacity)
	{
		edits->capacity = Max(8, edits->capacity * 2);
		edits->items = edits->items ? repalloc(edits->items, edits->capacity * sizeof(ScdEdit))
									: palloc(edits->capacity * sizeof(ScdEdit));
	}
	edits->items[edits->count++] = (ScdEdit){before, after};
}

static inline bool
is_plain_varlena(const char *value)
{
	return !VARATT_IS_EXTERNAL(value) && !VARATT_IS_COMPRESSED(value);
}

bool
scd_values_identical(const ScdColumn *column, Datum a, Datum b)
{
	const char *left = DatumGetPointer(a);
	const char *right = DatumGetPointer(b);

	if (a == b)
		return true;
	/* A snapshot load spends its time here, so the usual case makes no calls. */
	if (column->length == -1 && is_plain_varlena(left) && is_plain_varlena(right))
		return VARSIZE_ANY_EXHDR(left) == VARSIZE_ANY_EXHDR(right) &&
			   memcmp(VARDATA_ANY(left), VARDATA_ANY(right), VARSIZE_ANY_EXHDR(left)) == 0;
	return datum_image_eq(a, b, column->by_value, column->length);
}

bool
scd_rows_identical_at(const ScdDimension *dim, int position, const ScdRow *a, const ScdRow *b)
{
	if (a->isnull[position] || b->isnull[position])
		return a->isnull[position] == b->isnull[position];
	return scd_values_identical(&dim->columns[position], a->values[position], b->values[position]);
}

static inline bool
compare_at(const ScdDimension *dim, int position, const ScdRow *a, const ScdRow *b, bool as_keys)
{
	const ScdColumn *column = &dim->columns[position];

	if (scd_rows_identical_at(dim, position, a, b))
		return true;
	if (a->isnull[position] || b->isnull[position])
		return false;
	if (!as_keys || column->equal == NULL)
		return scd_values_same(column->type, a->values[position], b->values[position]);
	return DatumGetBool(FunctionCall2Coll(column->equal, column->collation, a->values[position],
										  b->values[position]));
}

bool
scd_rows_equal_at(const ScdDimension *dim, int position, const ScdRow *a, const ScdRow *b)
{
	return compare_at(dim, position, a, b, dim->columns[position].role == SCD_ROLE_KEY);
}

bool
scd_rows_match_at(const ScdDimension *dim, int position, const ScdRow *a, const ScdRow *b)
{
	return compare_at(dim, position, a, b, true);
}

bool
scd_rows_equal(const ScdDimension *dim, ScdColumnList columns, const ScdRow *a, const ScdRow *b)
{
	for (int i = 0; a != b && i < columns.count; i++)
		if (!scd_rows_equal_at(dim, columns.positions[i], a, b))
			return false;
	return true;
}

bool
scd_rows_identical(const ScdDimension *dim, const ScdRow *a, const ScdRow *b)
{
	for (int i = 0; i < dim->desc->natts; i++)
		if (dim->columns[i].role != SCD_ROLE_DROPPED &&
			dim->columns[i].role != SCD_ROLE_GENERATED && !scd_rows_identical_at(dim, i, a, b))
			return false;
	return true;
}

bool
scd_row_key_is_null(const ScdDimension *dim, const ScdRow *row)
{
	for (int i = 0; i < dim->key.count; i++)
		if (row->isnull[dim->key.positions[i]])
			return true;
	return false;
}

int64
scd_row_integer(const ScdDimension *dim, const ScdRow *row, int position)
{
	if (row->isnull[position])
		return 0;
	if (dim->columns[position].type == INT8OID)
		return DatumGetInt64(row->values[position]);
	return dim->columns[position].type == INT4OID ? DatumGetInt32(row->values[position])
												  : DatumGetInt16(row->values[position]);
}

char *
scd_value_text(Oid type, Datum value)
{
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(type, &output, &is_varlena);
	return OidOutputFunctionCall(output, value);
}

char *
scd_time_text(TimestampTz at)
{
	return pstrdup(timestamptz_to_str(at));
}

/* "(a, b)=(1, x)", for messages. */
char *
scd_row_key_text(const ScdDimension *dim, const ScdRow *row)
{
	StringInfoData names;
	StringInfoData values;

	initStringInfo(&names);
	initStringInfo(&values);
	for (int i = 0; i < dim->key.count; i++)
	{
		int position = dim->key.positions[i];
		const ScdColumn *column = &dim->columns[position];
		const char *value =
			row->isnull[position] ? "null" : scd_value_text(column->type, row->values[position]);
		int shown = pg_mbcliplen(value, (int) strlen(value), SHOWN_BYTES);

		appendStringInfo(&names, "%s%s", i ? ", " : "", column->name);
		appendStringInfo(&values, "%s%.*s%s", i ? ", " : "", shown, value,
						 value[shown] ? "..." : "");
	}
	return psprintf("(%s)=(%s)", names.data, values.data);
}

void
scd_row_set_integer(const ScdDimension *dim, ScdRow *row, int position, int64 number)
{
	Datum value = Int64GetDatum(number);

	if (dim->columns[position].type == INT4OID)
		value = DirectFunctionCall1(int84, value);
	else if (dim->columns[position].type == INT2OID)
		value = DirectFunctionCall1(int82, value);
	scd_row_set(row, position, value);
}

TupleDesc
scd_key_desc(const ScdDimension *dim, List *types)
{
	TupleDesc key = CreateTemplateTupleDesc(dim->key.count);

	for (int i = 0; i < dim->key.count; i++)
		TupleDescCopyEntry(key, (AttrNumber) (i + 1), dim->desc,
						   (AttrNumber) (dim->key.positions[i] + 1));
	return scd_widen_desc(key, types);
}

void
scd_key_values(const ScdDimension *dim, const ScdRow *row, Datum *values)
{
	for (int i = 0; i < dim->key.count; i++)
	{
		values[i] = row->values[dim->key.positions[i]];
		if (dim->columns[dim->key.positions[i]].length == -1)
			values[i] = PointerGetDatum(PG_DETOAST_DATUM_PACKED(values[i]));
	}
}

ScdRow *
scd_key_row(const ScdDimension *dim, const Datum *values)
{
	ScdRow *row = scd_row_make(dim->desc->natts);

	for (int i = 0; i < dim->key.count; i++)
	{
		const ScdColumn *column = &dim->columns[dim->key.positions[i]];

		scd_row_set(row, dim->key.positions[i],
					datumCopy(values[i], column->by_value, column->length));
	}
	return row;
}

uint32
scd_key_hash(const ScdDimension *dim, const ScdRow *row)
{
	uint32 hash = 0;

	for (int i = 0; i < dim->key.count; i++)
	{
		const ScdColumn *column = &dim->columns[dim->key.positions[i]];
		Datum value = row->values[dim->key.positions[i]];

		hash = hash_combine(hash, column->hash
									  ? DatumGetUInt32(FunctionCall1Coll(column->hash,
																		 column->collation, value))
									  : datum_image_hash(value, column->by_value, column->length));
	}
	return hash;
}

/*
 * row.h
 *		Rows in memory, and what their columns mean.
 */
#ifndef SCD_ROW_H
#define SCD_ROW_H

#include "access/attmap.h"
#include "executor/tuptable.h"
#include "layout/dimension.h"
#include "utils/timestamp.h"

/* Always in the layout of the root table, also if it came from a partition. */
typedef struct ScdRow
{
	Datum *values;
	bool *isnull;
	ItemPointerData tid; /* where it is stored, if it is */
} ScdRow;

/* An insertion has no "before", a removal no "after". */
typedef struct ScdEdit
{
	ScdRow *before;
	ScdRow *after;
} ScdEdit;

typedef struct ScdEdits
{
	int count;
	int capacity;
	ScdEdit *items;
} ScdEdits;

extern TupleDesc scd_widen_desc(TupleDesc desc, List *types);
extern ScdRow *scd_row_make(int ncolumns);
extern ScdRow *scd_row_copy(const ScdRow *row, int ncolumns);
extern ScdRow *scd_row_project(const ScdDimension *dim, const ScdRow *row, ScdColumnList columns);
extern ScdRow *scd_row_materialize(const ScdDimension *dim, const ScdRow *row);
extern ScdRow *scd_row_from_slot(TupleTableSlot *slot, const AttrMap *to_root);
extern void scd_row_to_slot(const ScdRow *row, TupleTableSlot *slot, const AttrMap *to_root);
extern void scd_row_take(ScdRow *row, const ScdRow *from, ScdColumnList columns);
extern void scd_edits_add(ScdEdits *edits, ScdRow *before, ScdRow *after);

/*
 * "Identical" is equal bytes, and "match" the type's own equality. Keys are "equal"
 * if they match, and other values if they have not changed: see base/equality.c.
 */
extern bool scd_values_identical(const ScdColumn *column, Datum a, Datum b);
extern bool scd_rows_identical_at(const ScdDimension *dim, int position, const ScdRow *a,
								  const ScdRow *b);
extern bool scd_rows_equal_at(const ScdDimension *dim, int position, const ScdRow *a,
							  const ScdRow *b);
extern bool scd_rows_match_at(const ScdDimension *dim, int position, const ScdRow *a,
							  const ScdRow *b);
extern bool scd_rows_equal(const ScdDimension *dim, ScdColumnList columns, const ScdRow *a,
						   const ScdRow *b);
/* In all but the generated columns, which follow from the others. */
extern bool scd_rows_identical(const ScdDimension *dim, const ScdRow *a, const ScdRow *b);

extern bool scd_row_key_is_null(const ScdDimension *dim, const ScdRow *row);

/* For a column of any integer type. A null is 0. */
extern int64 scd_row_integer(const ScdDimension *dim, const ScdRow *row, int position);
extern void scd_row_set_integer(const ScdDimension *dim, ScdRow *row, int position, int64 number);

/* For tuples that begin with a key's columns, and go on with these types. The row is a copy. */
extern TupleDesc scd_key_desc(const ScdDimension *dim, List *types);
extern void scd_key_values(const ScdDimension *dim, const ScdRow *row, Datum *values);
extern ScdRow *scd_key_row(const ScdDimension *dim, const Datum *values);

/* The same for equal keys, however they are spelled. */
extern uint32 scd_key_hash(const ScdDimension *dim, const ScdRow *row);
extern char *scd_row_key_text(const ScdDimension *dim, const ScdRow *row);
extern char *scd_value_text(Oid type, Datum value);
extern char *scd_time_text(TimestampTz at);

static inline NullableDatum
scd_row_value(const ScdRow *row, int position)
{
	return (NullableDatum){row->values[position], row->isnull[position]};
}

static inline bool
scd_rows_identical_in(const ScdDimension *dim, ScdColumnList columns, const ScdRow *a,
					  const ScdRow *b)
{
	for (int i = 0; i < columns.count; i++)
		if (!scd_rows_identical_at(dim, columns.positions[i], a, b))
			return false;
	return true;
}

/* Rows lie in descending order in a page, which the CPU does not foresee. */
static inline void
scd_deform_in_scan(TupleTableSlot *slot)
{
	for (int ahead = 512; TTS_IS_BUFFERTUPLE(slot) && ahead < 704; ahead += 64)
		__builtin_prefetch((char *) ((HeapTupleTableSlot *) slot)->tuple->t_data - ahead);
	slot_getallattrs(slot);
}

static inline void
scd_row_set(ScdRow *row, int position, Datum value)
{
	row->values[position] = value;
	row->isnull[position] = false;
}

#endif

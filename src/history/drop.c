/*
 * drop.c
 *		Forgets known instants: for a rewind, a truncation or an erasure.
 */
#include "postgres.h"

#include "history/history.h"
#include "history/marks.h"
#include "utils/memutils.h"

static bool
is_within(const ScdDimension *dim, ScdTableKind kind, ScdExtent extent, const ScdRow *row)
{
	if (kind == SCD_TABLE_MARKS)
		return scd_mark_time(dim, row) >= extent.from && scd_mark_time(dim, row) < extent.to;
	return kind != SCD_TABLE_DIMENSION || extent.to == SCD_FOREVER ||
		   scd_row_start(dim, row) < extent.to;
}

static bool
drop_row(ScdWriter *writer, ScdTableKind kind, ScdExtent extent, ScdRow *row)
{
	if (!is_within(writer->dim, kind, extent, row) ||
		(extent.picks != NULL && !extent.picks(extent.context, row)))
		return false;
	scd_writer_write_one(writer, kind, row, NULL);
	return true;
}

static bool
drop_rows(ScdWriter *writer, ScdTableKind kind, ScdExtent extent)
{
	const ScdRow *key = extent.key;
	bool found = false;
	MemoryContext caller;
	ScdRow *row;

	if (key == NULL)
	{
		foreach_row (row, scd_writer_rows(writer, kind))
			found |= drop_row(writer, kind, extent, row);
		return found;
	}
	row = scd_writer_seek(writer, kind,
						  kind == SCD_TABLE_DIMENSION ? key
													  : scd_mark_make(writer->dim, key, SCD_NEVER),
						  extent.from, ForwardScanDirection);
	caller = MemoryContextSwitchTo(AllocSetContextCreate(CurrentMemoryContext, "scd dropped row",
														 ALLOCSET_DEFAULT_SIZES));
	for (; row != NULL; row = scd_table_next(scd_writer_table(writer, kind)))
	{
		found |= drop_row(writer, kind, extent, row);
		MemoryContextReset(CurrentMemoryContext);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return found;
}

bool
scd_history_drop(ScdWriter *writer, ScdExtent extent)
{
	bool found = drop_rows(writer, SCD_TABLE_MARKS, extent);

	found |= scd_packs_cut(writer, extent);
	return (extent.with_members && drop_rows(writer, SCD_TABLE_MEMBERS, extent)) || found;
}

void
scd_history_clear(ScdWriter *writer)
{
	for (int i = 1; i < SCD_STORES; i++)
		(void) drop_rows(writer, scd_stores[i], SCD_ALL_OF(NULL));
}

/* Foreign keys are checked once all versions are gone. */
bool
scd_history_forget(const ScdDimension *dim, ScdExtent extent)
{
	ScdWriter *writer = scd_writer_begin(dim, SCD_WRITE_OBSERVED, NULL);
	ScdTable *versions = scd_writer_versions(writer);
	bool found;

	scd_table_begin_statement(versions);
	found = drop_rows(writer, SCD_TABLE_DIMENSION, extent);
	scd_table_end_seek(versions);
	scd_table_end_statement(versions);
	found |= scd_history_drop(writer, extent);
	scd_writer_end(writer);
	return found;
}

void
scd_history_forget_cells(const ScdDimension *dim, bool (*picks)(void *context, const ScdRow *state),
						 void *context)
{
	ScdWriter *writer = scd_writer_begin(dim, SCD_WRITE_QUIETLY, NULL);

	(void) drop_rows(writer, SCD_TABLE_STATE,
					 (ScdExtent){NULL, SCD_NEVER, SCD_FOREVER, false, picks, context});
	scd_writer_end(writer);
}

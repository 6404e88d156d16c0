/*
 * drop.c
 *		Forgets known instants: for a rewind, a truncation or an erasure.
 */
#include "postgres.h"

#include "history/history.h"
#include "history/marks.h"
#include "utils/memutils.h"

typedef struct Drop
{
	ScdWriter *writer;
	ScdExtent extent;
	ScdTableKind kind;
	bool found;
} Drop;

static bool
takes(void *context, ScdRow *row)
{
	Drop *drop = context;
	const ScdExtent *extent = &drop->extent;
	bool is_inside = extent->has_key == NULL || extent->has_key(extent->context, row);

	if (drop->kind == SCD_TABLE_MARKS)
		is_inside &= scd_mark_time(drop->writer->dim, row) >= extent->from &&
					 scd_mark_time(drop->writer->dim, row) < extent->to;
	else if (drop->kind == SCD_TABLE_DIMENSION && extent->to != SCD_FOREVER)
		is_inside &= scd_row_start(drop->writer->dim, row) < extent->to;
	drop->found |= is_inside;
	return is_inside;
}

static void
drop_row(void *context, ScdRow *row)
{
	Drop *drop = context;

	if (takes(drop, row))
		scd_writer_write_one(drop->writer, drop->kind, row, NULL);
}

static void
drop_rows(Drop *drop, ScdTableKind kind)
{
	ScdWriter *writer = drop->writer;
	const ScdRow *key = drop->extent.key;
	MemoryContext scratch;
	MemoryContext caller;
	ScdRow *row;

	drop->kind = kind;
	if (key == NULL)
	{
		scd_writer_scan(writer, kind, drop_row, drop);
		return;
	}
	row = scd_writer_seek(writer, kind,
						  kind == SCD_TABLE_DIMENSION ? key
													  : scd_mark_make(writer->dim, key, SCD_NEVER),
						  drop->extent.from, ForwardScanDirection);
	scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd dropped row", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	for (; row != NULL; row = scd_table_next(scd_writer_table(writer, kind)))
	{
		drop_row(drop, row);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

bool
scd_history_drop(ScdWriter *writer, ScdExtent extent)
{
	Drop drop = {writer, extent};

	drop_rows(&drop, SCD_TABLE_MARKS);
	scd_packs_cut(writer, extent.key, extent.from, takes, &drop);
	if (extent.with_members)
		drop_rows(&drop, SCD_TABLE_MEMBERS);
	return drop.found;
}

void
scd_history_clear(ScdWriter *writer)
{
	Drop drop = {writer, SCD_ALL_OF(NULL)};

	for (int i = 0; i < SCD_STORES; i++)
		if (scd_stores[i] != SCD_TABLE_DIMENSION)
			drop_rows(&drop, scd_stores[i]);
}

/* Foreign keys are checked once all versions are gone. */
bool
scd_history_forget(const ScdDimension *dim, ScdExtent extent)
{
	Drop drop = {scd_writer_begin(dim, SCD_WRITE_OBSERVED, NULL), extent};
	ScdTable *versions = scd_writer_versions(drop.writer);

	scd_table_begin_statement(versions);
	drop_rows(&drop, SCD_TABLE_DIMENSION);
	scd_table_end_seek(versions);
	scd_table_end_statement(versions);
	drop.found |= scd_history_drop(drop.writer, drop.extent);
	scd_writer_end(drop.writer);
	return drop.found;
}

void
scd_history_forget_cells(const ScdDimension *dim, bool (*picks)(void *context, const ScdRow *state),
						 void *context)
{
	Drop drop = {scd_writer_begin(dim, SCD_WRITE_QUIETLY, NULL),
				 {NULL, SCD_NEVER, SCD_FOREVER, false, picks, context}};

	drop_rows(&drop, SCD_TABLE_STATE);
	scd_writer_end(drop.writer);
}

/*
 * move.c
 *		Gives what is known of one key to another.
 *
 * Packs and shared times are bound to a key's value, so they first become plain
 * marks. Rows of the marks table are all that is ever moved.
 */
#include "postgres.h"

#include "history/history.h"
#include "history/marks.h"
#include "miscadmin.h"
#include "utils/rel.h"

/* A row that is there already has as much to say, or more. */
static void
add_row(ScdWriter *writer, ScdTableKind kind, ScdRow *row)
{
	TimestampTz at = kind == SCD_TABLE_MARKS ? scd_mark_time(writer->dim, row) : SCD_NEVER;
	const ScdRow *next = scd_writer_seek(writer, kind, row, at, ForwardScanDirection);

	CHECK_FOR_INTERRUPTS();
	if (next == NULL || (kind == SCD_TABLE_MARKS && scd_mark_time(writer->dim, next) != at))
		scd_writer_write_one(writer, kind, NULL, row);
}

void
scd_history_mark_ends(ScdWriter *writer, const ScdRow *version)
{
	TimestampTz ends[] = {scd_row_start(writer->dim, version), scd_row_end(writer->dim, version)};

	for (size_t i = 0; i < lengthof(ends); i++)
		if (!TIMESTAMP_NOT_FINITE(ends[i]))
			add_row(writer, SCD_TABLE_MARKS, scd_mark_make(writer->dim, version, ends[i]));
}

static bool
unpack(void *writer, const ScdRow *mark)
{
	add_row(writer, SCD_TABLE_MARKS, unconstify(ScdRow *, mark));
	return true;
}

void
scd_history_unfold(ScdWriter *writer, ScdExtent extent, const ScdRow *successor)
{
	TimestampTz at = extent.from;

	(void) scd_packs_cut(writer,
						 (ScdExtent){extent.key, extent.from, extent.to, false, unpack, writer});
	if (!scd_times(writer)->has_scopes)
		return;
	for (; (at = scd_times_first(writer, extent.key, at)) < extent.to; at++)
		if (scd_times_first(writer, successor, at) != at)
			add_row(writer, SCD_TABLE_MARKS, scd_mark_make(writer->dim, extent.key, at));
}

static void
send(ScdWriter *writer, ScdTableKind kind, ScdExtent extent, const ScdRow *successor)
{
	const ScdDimension *dim = writer->dim;
	Tuplestorestate **moving = &writer->moving[scd_store_index(kind)];
	ScdTable *table = scd_writer_table(writer, kind);
	ScdRow *row = scd_writer_seek(writer, kind, scd_mark_make(dim, extent.key, extent.from),
								  extent.from, ForwardScanDirection);

	for (; row != NULL && (kind != SCD_TABLE_MARKS || scd_mark_time(dim, row) < extent.to);
		 row = scd_table_next(table))
	{
		ScdRow *moved = scd_side_row_for(dim, row, table->ncolumns, successor);

		if (*moving == NULL)
		{
			MemoryContext caller = MemoryContextSwitchTo(writer->context);

			*moving = tuplestore_begin_heap(false, false, work_mem);
			MemoryContextSwitchTo(caller);
		}
		tuplestore_putvalues(*moving, RelationGetDescr(table->rel), moved->values, moved->isnull);
		scd_writer_write_one(writer, kind, row, NULL);
	}
}

void
scd_history_move(ScdWriter *writer, ScdExtent extent, const ScdRow *successor)
{
	scd_history_unfold(writer, extent, successor);
	send(writer, SCD_TABLE_MARKS, extent, successor);
	if (extent.with_members && scd_times(writer)->has_members)
		send(writer, SCD_TABLE_MEMBERS, extent, successor);
}

void
scd_history_end_moves(ScdWriter *writer)
{
	ScdRow *row;

	for (int i = 0; i < SCD_STORES; i++)
	{
		if (writer->moving[i] != NULL)
			foreach_row (row,
						 scd_scan_store(writer->moving[i],
										RelationGetDescr(scd_writer_table(writer, scd_stores[i])
															 ->rel)))
				add_row(writer, scd_stores[i], row);
		writer->moving[i] = NULL;
	}
}

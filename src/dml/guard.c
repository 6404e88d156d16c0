/*
 * guard.c
 *		Refuses overlapping versions, using the B-tree on (key, valid_from).
 *
 * As with an exclusion constraint, a row is stored first and checked then, so of
 * two concurrent writers at least one sees the other. A first pass with a dirty
 * snapshot waits for those in flight. A second with a new MVCC snapshot judges,
 * because a dirty scan can miss a row that is updated while it runs.
 *
 * Both passes go backward from the period's end and stop at the first version
 * that starts before it. Whatever reaches further overlaps that version too, and
 * is found by the check of whichever of the two came later.
 *
 * Writers that wait with their rows stored would find each other when their rival
 * is gone, and deadlock. So under either guard an edit by hand makes the first pass
 * before its row is stored, within the key's turn.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "dml/dml.h"
#include "layout/rights.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

/* Returns true if it waited, without the key's turn, and so has to look again. */
static bool
wait_for_rival(ScdStatement *statement, const ScdRow *row)
{
	ScdTable *table = scd_writer_versions(statement->writer);
	TimestampTz from = scd_row_start(table->dim, row);
	SnapshotData dirty;
	ScdRow *other;

	CHECK_FOR_INTERRUPTS();
	InitDirtySnapshot(dirty);
	scd_table_seek(table, row, scd_time_before(table->dim, scd_row_end(table->dim, row)),
				   BackwardScanDirection, &dirty);
	while ((other = scd_table_next(table)) != NULL)
	{
		if (scd_row_end(table->dim, other) > from && scd_wait_for_writer(statement, &dirty, other))
			return true;
		/* A row in flight may yet vanish, or have a longer twin that comes next. */
		if (!TransactionIdIsValid(dirty.xmin) && !TransactionIdIsValid(dirty.xmax) &&
			scd_row_start(table->dim, other) < from)
			break;
	}
	scd_table_end_seek(table);
	return false;
}

static char *
period_text(const ScdDimension *dim, const ScdRow *row)
{
	return psprintf("[%s,%s)", scd_time_text(scd_row_start(dim, row)),
					scd_row_is_open(dim, row) ? "" : scd_time_text(scd_row_end(dim, row)));
}

static void
report_overlap(const ScdTable *table, const ScdRow *earlier, const ScdRow *later)
{
	const ScdDimension *dim = table->dim;

	ereport(ERROR, errcode(ERRCODE_EXCLUSION_VIOLATION),
			errmsg("versions of one key would overlap in dimension %s", dim->name),
			scd_can_read_key(dim) ? errdetail("Key %s would be valid over both %s and %s.",
											  scd_row_key_text(dim, later),
											  period_text(dim, earlier), period_text(dim, later))
								  : 0,
			errhint("End the earlier version where the later one starts."), errtable(table->rel));
}

/* Judges the period, not the row, which a nested statement may have changed since. */
static void
require_no_overlap(ScdTable *table, const ScdRow *row, TimestampTz from, TimestampTz to,
				   bool with_successor)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	ScdRow *later = NULL;
	ScdRow *version;

	if (with_successor)
	{
		scd_table_seek(table, row, to, ForwardScanDirection, snapshot);
		later = scd_table_next(table);
	}
	scd_table_seek(table, row, scd_time_before(table->dim, to), BackwardScanDirection, snapshot);
	for (; (version = scd_table_next(table)) != NULL; later = version)
	{
		if (later && scd_row_end(table->dim, version) > scd_row_start(table->dim, later))
			report_overlap(table, version, later);
		if (scd_row_start(table->dim, version) < from)
			break;
	}
	scd_table_end_seek(table);
	UnregisterSnapshot(snapshot);
}

/* Whether the edit gives its key a time that the row did not have. */
static bool
claims_time(const ScdDimension *dim, const ScdEdit *edit)
{
	TimestampTz from = scd_row_start(dim, edit->after);
	TimestampTz to = scd_row_end(dim, edit->after);

	return from < to && (edit->before == NULL || from < scd_row_start(dim, edit->before) ||
						 to > scd_row_end(dim, edit->before) ||
						 !scd_rows_equal(dim, dim->key, edit->before, edit->after));
}

void
scd_await_rivals(ScdStatement *statement, const ScdEdit *edit)
{
	const ScdDimension *dim = statement->frame->dim;

	scd_end_turn(statement);
	/* An upsert waits for the row that it updates, which it must not do within a turn. */
	if ((edit->before == NULL && statement->frame->events != 1 << TRIGGER_EVENT_INSERT) ||
		scd_row_key_is_null(dim, edit->after) || edit->after->isnull[dim->period.from] ||
		!claims_time(dim, edit))
		return;
	/* Rows must stay editable without the index, since a repair may need that first. */
	if (!scd_table_can_seek(scd_writer_versions(statement->writer), edit->after))
		return;
	do
		scd_take_turn(statement, edit->after);
	while (wait_for_rival(statement, edit->after));
}

void
scd_guard_edit(ScdStatement *statement, const ScdEdit *edit)
{
	const ScdDimension *dim = statement->frame->dim;
	TimestampTz to;

	if (edit->after == NULL || !claims_time(dim, edit))
		return;
	to = scd_row_end(dim, edit->after);
	CommandCounterIncrement();
	while (wait_for_rival(statement, edit->after))
		;
	/* A nested statement may have removed this row after it stopped a later one's check. */
	require_no_overlap(scd_writer_versions(statement->writer), edit->after,
					   scd_row_start(dim, edit->after), to,
					   statement->frame->may_overlap && to != SCD_FOREVER);
}

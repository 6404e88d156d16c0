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
 */
#include "postgres.h"

#include "access/xact.h"
#include "dml/guard.h"
#include "layout/rights.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

bool
scd_wait_for_writer(ScdTable *table, const SnapshotData *dirty, ScdRow *row)
{
	TransactionId writer = TransactionIdIsValid(dirty->xmin) ? dirty->xmin : dirty->xmax;
	Relation leaf = table->seeking->info->ri_RelationDesc;

	if (!TransactionIdIsValid(writer))
		return false;
	scd_table_end_seek(table);
	/* An upsert that loses its race withdraws its row long before it commits. */
	if (dirty->speculativeToken != 0)
		SpeculativeInsertionWait(dirty->xmin, dirty->speculativeToken);
	else
		XactLockTableWait(writer, leaf, &row->tid, XLTW_RecheckExclusionConstr);
	return true;
}

/* Returns true if it waited, and so has to look again. */
static bool
wait_for_rival(ScdTable *table, const ScdRow *row, TimestampTz from, TimestampTz to)
{
	SnapshotData dirty;
	ScdRow *other;

	InitDirtySnapshot(dirty);
	scd_table_seek(table, row, scd_time_before(table->dim, to), BackwardScanDirection, &dirty);
	while ((other = scd_table_next(table)) != NULL)
	{
		if (scd_row_end(table->dim, other) > from && scd_wait_for_writer(table, &dirty, other))
			return true;
		/* A row in flight may yet vanish, or have a longer twin that comes next. */
		if (scd_row_start(table->dim, other) < from && !TransactionIdIsValid(dirty.xmin) &&
			!TransactionIdIsValid(dirty.xmax))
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

void
scd_guard_edit(ScdStatement *statement, const ScdEdit *edit)
{
	const ScdDimension *dim = statement->frame->dim;
	ScdTable *table;
	TimestampTz from;
	TimestampTz to;

	if (edit->after == NULL)
		return;
	from = scd_row_start(dim, edit->after);
	to = scd_row_end(dim, edit->after);
	if (to <= from || (edit->before && from >= scd_row_start(dim, edit->before) &&
					   to <= scd_row_end(dim, edit->before) &&
					   scd_rows_equal(dim, dim->key, edit->before, edit->after)))
		return;

	table = scd_writer_versions(statement->writer);
	CommandCounterIncrement();
	while (wait_for_rival(table, edit->after, from, to))
		CHECK_FOR_INTERRUPTS();
	/* A nested statement may have removed this row after it stopped a later one's check. */
	require_no_overlap(table, edit->after, from, to,
					   statement->frame->may_overlap && to != SCD_FOREVER);
}

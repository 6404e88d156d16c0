/*
 * truncate.c
 *		Audits the rows that TRUNCATE is about to remove, and clears their instants.
 *
 * The trigger fires once for each table of a partition tree, so each call looks
 * after its own table's rows only.
 *
 * The statement may name side tables too. If it empties the log or the changes,
 * the caller wants no past kept, and the audit starts afresh.
 */
#include "postgres.h"

#include "access/table.h"
#include "base/support.h"
#include "dml/dml.h"
#include "history/marks.h"
#include "storage/bufmgr.h"
#include "storage/scan.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

static bool
has_pages(const ScdDimension *dim, ScdTableKind kind)
{
	Relation table = scd_open_sound_table(dim, kind, RowExclusiveLock);
	bool any = RelationGetNumberOfBlocks(table) > 0;

	table_close(table, NoLock);
	return any;
}

void
scd_prepare_truncation(ScdStatement *statement, Relation truncated)
{
	const ScdDimension *dim = statement->frame->dim;

	/* TRUNCATE also removes the rows that the transaction's snapshot does not show. */
	PushActiveSnapshot(GetLatestSnapshot());
	if (dim->audit && truncated->rd_rel->relkind == RELKIND_RELATION)
		scd_history_audit_table(statement->writer, RelationGetRelid(truncated), false);
	if (RelationGetRelid(truncated) == dim->relid)
	{
		statement->frame->truncates_all = true;
		scd_history_clear(statement->writer);
	}
	else if (truncated->rd_rel->relkind == RELKIND_RELATION)
		scd_history_drop_partition(statement->writer, truncated);
	PopActiveSnapshot();
	/* TRUNCATE cannot rebuild an index that is open. */
	scd_writer_close(statement->writer);
	statement->frame->had_log = has_pages(dim, SCD_TABLE_LOG);
	statement->frame->had_changes = has_pages(dim, SCD_TABLE_CHANGES);
}

/* Tools that empty every table name a history along with its live table. */
static void
require_empty_live_table(const ScdFrame *frame)
{
	Relation live = table_open(frame->dim->live_table, ShareLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	ScdScan *scan = scd_scan_begin(RelationGetRelid(live), RelationGetDescr(live), snapshot);

	if (!frame->truncates_all || scd_scan_next(scan) != NULL)
		scd_refuse_history_write(frame->dim, NULL);
	scd_scan_end(scan);
	UnregisterSnapshot(snapshot);
	table_close(live, NoLock);
}

void
scd_end_truncation(ScdStatement *statement)
{
	ScdFrame *frame = statement->frame;
	const ScdDimension *dim = frame->dim;
	bool lost_trail =
		statement->outer == NULL && ((frame->had_log && !has_pages(dim, SCD_TABLE_LOG)) ||
									 (frame->had_changes && !has_pages(dim, SCD_TABLE_CHANGES)));

	if (OidIsValid(dim->live_table))
		require_empty_live_table(frame);
	if (lost_trail && frame->nets != NULL)
		scd_nets_clear(frame->nets);
	scd_statement_end(statement);
	if (lost_trail)
		(void) scd_query(SCD_MAY_WRITE,
						 "SELECT scd_internal.move_horizon(%u, 'its side tables were truncated')",
						 dim->relid);
}

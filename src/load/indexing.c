/*
 * indexing.c
 *		Indexes the rows of a large first load after they are stored, not one by one.
 *
 * The table is empty but for a few rows, such as reserved members, and other
 * writers are locked out. So the guard's exclusion constraint need not be checked:
 * the timeline makes no overlaps.
 *
 * Each index is built in a new file, as by REINDEX, while readers go on with the
 * old one. The commit removes that, so readers must be gone by then. The lock for
 * this is taken last, and only if it is free, as by VACUUM when it truncates.
 * Otherwise the new files are given up, and the old ones are filled row by row.
 * The lock lasts until the commit, so all this is done only if that comes next,
 * or if the transaction has the table to itself already.
 */
#include "postgres.h"

#include "base/compat.h"
#include "base/settings.h"
#include "base/support.h"
#include "catalog/index.h"
#include "catalog/pg_trigger.h"
#include "load/stages.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "storage/table.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

/* A smaller load gains less than the new files cost. */
#define FEWEST_ROWS 10000
#define LOCK_ATTEMPTS 50
#define LOCK_PAUSE_MICROSECONDS 2000L

struct ScdIndexing
{
	ScdTable *table;
	ResultRelInfo *info;
	List *guards;
	Snapshot before; /* shows the rows that are indexed already */
	bool is_alone;
	bool is_deferred;
};

static bool
may_read_new_rows(const Trigger *trigger, Oid relid)
{
	return TRIGGER_FOR_INSERT(trigger->tgtype) &&
		   (!trigger->tgisinternal || trigger->tgdeferrable || trigger->tgconstrrelid == relid);
}

/* A cursor of this session would go on in the new file, from its place in the old one. */
static bool
is_open_elsewhere(const ScdTable *table, Relation index)
{
	return index->rd_refcnt > 1 + (index == table->only_leaf->index);
}

static bool
can_defer(const ScdTable *table)
{
	const ResultRelInfo *info = table->root;
	const TriggerDesc *triggers = info->ri_TrigDesc;

	for (int i = 0; triggers && i < triggers->numtriggers; i++)
		if (may_read_new_rows(&triggers->triggers[i], RelationGetRelid(info->ri_RelationDesc)))
			return false;
	for (int i = 0; i < info->ri_NumIndices; i++)
		if (!info->ri_IndexRelationDescs[i]->rd_index->indisvalid ||
			is_open_elsewhere(table, info->ri_IndexRelationDescs[i]))
			return false;
	return true;
}

/* Afresh, because a rollback does not take an open index back to its old file. */
static void
open_indexes(ScdIndexing *indexing, bool is_deferred)
{
	ResultRelInfo *info = indexing->info;
	MemoryContext caller = MemoryContextSwitchTo(indexing->table->context);

	scd_reopen_indexes(info);
	indexing->is_deferred = is_deferred && can_defer(indexing->table);
	for (int i = 0; i < info->ri_NumIndices; i++)
	{
		if (list_member_oid(indexing->guards, RelationGetRelid(info->ri_IndexRelationDescs[i])))
			(void) scd_set_exclusion(info->ri_IndexRelationInfo[i], NULL);
		if (indexing->is_deferred)
			scd_hold_back_inserts(info->ri_IndexRelationInfo[i]);
	}
	MemoryContextSwitchTo(caller);
}

ScdIndexing *
scd_indexing_defer(ScdTable *table, int64 rows, bool commits_next)
{
	ScdIndexing *indexing;

	/* scd's own lock keeps out only writers whose triggers fire. */
	if ((scd_shortcuts == SCD_SHORTCUTS_AUTO ? rows < FEWEST_ROWS
											 : scd_shortcuts == SCD_SHORTCUTS_OFF) ||
		OidIsValid(table->dim->live_table) || table->only_leaf == NULL ||
		RelationGetNumberOfBlocks(table->rel) > 1 ||
		!ConditionalLockRelation(table->rel, ShareRowExclusiveLock))
		return NULL;
	indexing = palloc0(sizeof(ScdIndexing));
	indexing->table = table;
	indexing->info = table->root;
	indexing->guards = scd_guard_indexes(table->dim);
	indexing->before = RegisterSnapshot(GetLatestSnapshot());
	indexing->is_alone = CheckRelationLockedByMe(table->rel, AccessExclusiveLock, false);
	open_indexes(indexing, commits_next || indexing->is_alone);
	return indexing;
}

void
scd_indexing_resume(ScdIndexing *indexing)
{
	ScdTable *table;
	MemoryContext caller;
	TupleTableSlot *slot;
	TableScanDesc scan;

	if (indexing == NULL || !indexing->is_deferred)
		return;
	open_indexes(indexing, false);
	table = indexing->table;
	caller = MemoryContextSwitchTo(table->context);
	slot = table_slot_create(table->rel, NULL);
	scan = table_beginscan_strat(table->rel, SnapshotSelf, 0, NULL, true, false);
	for (int64 rows = 1; table_scan_getnextslot(scan, ForwardScanDirection, slot); rows++)
	{
		CHECK_FOR_INTERRUPTS();
		scd_count_progress("indexing", rows);
		ResetPerTupleExprContext(table->estate);
		if (!table_tuple_satisfies_snapshot(table->rel, slot, indexing->before))
			(void) compat_index_row(table->estate, indexing->info, slot);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	MemoryContextSwitchTo(caller);
}

static void
lock_out_readers(Relation relation)
{
	for (int attempts = 1; !ConditionalLockRelation(relation, AccessExclusiveLock); attempts++)
	{
		/* Nobody sees this: it only rolls the new files back. */
		if (attempts == LOCK_ATTEMPTS)
			elog(ERROR, "\"%s\" is being read", RelationGetRelationName(relation));
		CHECK_FOR_INTERRUPTS();
		pg_usleep(LOCK_PAUSE_MICROSECONDS);
	}
}

static void
build_indexes(void *context)
{
	const ScdIndexing *indexing = context;
	const ResultRelInfo *info = indexing->info;

	for (int i = 0; i < info->ri_NumIndices; i++)
	{
		Relation index = info->ri_IndexRelationDescs[i];
		IndexInfo *description = BuildIndexInfo(index);

		if (list_member_oid(indexing->guards, RelationGetRelid(index)))
			(void) scd_set_exclusion(description, NULL);
		compat_renew_storage(index);
		/* Parallel workers would lock the index against readers. */
		index_build(info->ri_RelationDesc, index, description, true, indexing->is_alone);
	}
	lock_out_readers(info->ri_RelationDesc);
	for (int i = 0; i < info->ri_NumIndices; i++)
	{
		lock_out_readers(info->ri_IndexRelationDescs[i]);
		TransferPredicateLocksToHeapRelation(info->ri_IndexRelationDescs[i]);
	}
}

/* After a violated constraint too: row by row, it is reported as in any other load. */
void
scd_indexing_finish(ScdIndexing *indexing)
{
	if (indexing == NULL)
		return;
	if (indexing->is_deferred)
	{
		scd_table_end_seek(indexing->table);
		scd_report_progress("indexing", 0);
		if (scd_try(build_indexes, indexing) == NULL)
			open_indexes(indexing, false);
	}
	scd_indexing_resume(indexing);
	UnregisterSnapshot(indexing->before);
}

/*
 * differences.c
 *		Compares a live table with the open versions of its history, to report or to catch up.
 *
 * Both go through one sort by key, so no index is needed and memory is bounded.
 * Values are compared as the triggers compare them.
 */
#include "postgres.h"

#include "access/table.h"
#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "dml/dml.h"
#include "funcapi.h"
#include "layout/rights.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/locks.h"
#include "storage/scan.h"
#include "storage/sort.h"
#include "track/live.h"
#include "track/record.h"
#include "utils/acl.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "values/names.h"

SCD_FUNCTION_INFO(scd_catch_up);
SCD_FUNCTION_INFO(scd_live_differences);

/* One of the two rows may be NULL. What it allocates is freed after the call. */
typedef void (*Visitor)(const ScdDimension *dim, ScdRow *live, ScdRow *version, void *argument);

static void
sort_live_row(ScdRow *row, void *sort)
{
	Datum is_live = BoolGetDatum(true);

	scd_sort_put(sort, row, &is_live, 1);
}

static ScdSort *
sort_both(const ScdDimension *dim, Snapshot snapshot)
{
	ScdSort *sort = scd_sort_begin(scd_widen_desc(dim->desc, list_make1_oid(BOOLOID)),
								   lappend_int(scd_positions(dim->key), dim->desc->natts));
	Datum is_live = BoolGetDatum(false);
	const ScdRow *version;
	ListCell *cell;

	foreach_row (version, scd_scan_begin(dim->relid, dim->desc, snapshot))
		if (scd_row_is_open(dim, version) && !scd_row_key_is_null(dim, version))
			scd_sort_put(sort, version, &is_live, 1);
	foreach (cell, find_all_inheritors(dim->live_table, AccessShareLock, NULL))
	{
		Relation table = table_open(lfirst_oid(cell), AccessShareLock);

		if (table->rd_rel->relkind == RELKIND_RELATION &&
			(table->rd_rel->relispartition || RelationGetRelid(table) == dim->live_table))
			scd_live_scan(scd_live_describe(table, dim), snapshot, sort_live_row, sort);
		table_close(table, NoLock);
	}
	return sort;
}

static bool
is_live(const ScdDimension *dim, const ScdRow *sorted)
{
	return DatumGetBool(sorted->values[dim->desc->natts]);
}

static void
visit_differences(const ScdDimension *dim, Snapshot snapshot, Visitor visit, void *argument)
{
	ScdSort *sort = sort_both(dim, snapshot);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd difference", ALLOCSET_DEFAULT_SIZES);
	const ScdRow *row = scd_sort_next(sort);

	while (row != NULL)
	{
		const ScdRow *next = scd_sort_next(sort);
		bool same_key = next != NULL && scd_sort_ties(sort, dim->key.count, row, next);
		bool is_version = !is_live(dim, row);
		bool paired = same_key && is_version && is_live(dim, next);
		const ScdRow *live = paired ? next : is_version ? NULL : row;
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		if (same_key && !is_version)
			ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
					errmsg("the table tracked in %s has more than one row with a key", dim->name),
					scd_errdetail_key(dim, row));
		if (!paired || !scd_rows_equal(dim, dim->tracked, row, next))
			visit(dim, live ? scd_row_copy(live, dim->desc->natts) : NULL,
				  is_version ? scd_row_copy(row, dim->desc->natts) : NULL, argument);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
		row = paired ? scd_sort_next(sort) : next;
	}
	MemoryContextDelete(scratch);
	scd_sort_end(sort);
}

/* Returns the history as it is once both tables are locked. */
static const ScdDimension *
lock_both(Oid history, LOCKMODE live_mode)
{
	Oid live = scd_dimension(history)->live_table;

	if (OidIsValid(live))
	{
		LockRelationOid(live, live_mode);
		list_free(find_all_inheritors(live, live_mode, NULL));
	}
	LockRelationOid(history, AccessShareLock);
	if (!OidIsValid(live) || scd_dimension(history)->live_table != live)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("dimension %s is not the history of a table", scd_dimension(history)->name));
	return scd_dimension(history);
}

typedef struct CatchUp
{
	ScdStatement *statement;
	List *new_columns;
	ScdColumnList filled;
	NullableDatum start;
} CatchUp;

static void
record_difference(const ScdDimension *dim, ScdRow *live, ScdRow *version, void *argument)
{
	CatchUp *task = argument;
	ScdRow *row = live ? live : version;
	ScdRow *last;

	if (live && version && task->filled.count > 0)
		scd_record_fill(task->statement, live, task->filled);
	last = scd_await_last_version(task->statement, row);
	if (last == NULL && !task->start.isnull)
		scd_record_first(task->statement, row, DatumGetTimestampTz(task->start.value));
	else
		scd_record(task->statement, last, row, live == NULL, NULL);
}

static ScdColumnList
tracked_among(const ScdDimension *dim, const List *names)
{
	ScdColumnList list = {0, palloc(dim->tracked.count * sizeof(int))};

	for (int i = 0; i < dim->tracked.count; i++)
		if (scd_names_include(names, dim->columns[dim->tracked.positions[i]].name))
			list.positions[list.count++] = dim->tracked.positions[i];
	return list;
}

static bool
has_versions(const ScdDimension *dim)
{
	ScdScan *scan = scd_scan_begin(dim->relid, dim->desc, GetActiveSnapshot());
	bool found = scd_scan_next(scan) != NULL;

	scd_scan_end(scan);
	return found;
}

static void
catch_up(ScdStatement *statement, void *argument)
{
	CatchUp *task = argument;

	task->statement = statement;
	task->start.isnull = task->start.isnull || has_versions(statement->frame->dim);
	task->filled = tracked_among(statement->frame->dim, task->new_columns);
	visit_differences(statement->frame->dim, GetActiveSnapshot(), record_difference, task);
}

static const ScdDimension *
owned_history(FunctionCallInfo fcinfo)
{
	const ScdDimension *dim = scd_dimension_argument(fcinfo, 0);

	scd_require_ownership(dim->relid);
	if (OidIsValid(dim->live_table))
		scd_require_ownership(dim->live_table);
	scd_require_idle(dim, "catching up");
	scd_record_pending();
	return lock_both(dim->relid, ShareRowExclusiveLock);
}

/* (history, columns to fill in place, the start of every key if the history is empty) */
Datum
scd_catch_up(PG_FUNCTION_ARGS)
{
	CatchUp task = {.new_columns = scd_names_of(fcinfo->args[1]), .start = fcinfo->args[2]};

	scd_statement_apart(owned_history(fcinfo)->relid, "TRACK", catch_up, &task);
	PG_RETURN_VOID();
}

static void
report_difference(const ScdDimension *dim, ScdRow *live, ScdRow *version, void *argument)
{
	ReturnSetInfo *result = argument;
	const ScdRow *row = live ? live : version;
	ScdColumnList columns = live && version ? dim->tracked : dim->key;
	List *key = NIL;
	List *names = NIL;

	if (row == NULL)
		pg_unreachable();
	for (int i = 0; i < dim->key.count; i++)
		key = lappend(key, scd_value_text(dim->columns[dim->key.positions[i]].type,
										  row->values[dim->key.positions[i]]));
	for (int i = 0; i < columns.count; i++)
		if (!live || !version || !scd_rows_equal_at(dim, columns.positions[i], live, version))
			names = lappend(names, unconstify(char *, dim->columns[columns.positions[i]].name));
	tuplestore_putvalues(result->setResult, result->setDesc,
						 (Datum[]){scd_text_array(key), BoolGetDatum(live != NULL),
								   BoolGetDatum(version != NULL), scd_text_array(names)},
						 (bool[4]){false});
}

static const ScdDimension *
readable_history(FunctionCallInfo fcinfo)
{
	const ScdDimension *dim = scd_dimension_argument(fcinfo, 0);

	scd_require_privileges(dim, ACL_SELECT);
	scd_record_pending();
	dim = lock_both(dim->relid, AccessShareLock);
	if (pg_class_aclcheck(dim->live_table, GetUserId(), ACL_SELECT) != ACLCHECK_OK ||
		check_enable_rls(dim->live_table, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to read all of the table tracked in %s", dim->name));
	return dim;
}

Datum
scd_live_differences(PG_FUNCTION_ARGS)
{
	const ScdDimension *dim = readable_history(fcinfo);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());

	InitMaterializedSRF(fcinfo, 0);
	visit_differences(dim, snapshot, report_difference, fcinfo->resultinfo);
	UnregisterSnapshot(snapshot);
	PG_RETURN_VOID();
}

/*
 * status.c
 *		What scd_status shows of a dimension's private tables, at a bounded cost.
 */
#include "postgres.h"

#include "access/table.h"
#include "audit/range.h"
#include "audit/trail.h"
#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "storage/scan.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

/* No more rows than this are read from one table. */
#define MOST_ROWS 10000

SCD_FUNCTION_INFO(scd_may_watch);
SCD_FUNCTION_INFO(scd_activity);

enum
{
	LAST_LOAD_AT,
	REVISION,
	VERSIONS,
	REJECTS,
	COLUMNS
};

typedef struct Activity
{
	Oid relid;
	ScdRow *row;
} Activity;

static bool
may_watch(Oid relid)
{
	bool is_missing = false;

	return has_privs_of_role(GetUserId(), ROLE_PG_MONITOR) ||
		   (pg_class_aclcheck_ext(relid, GetUserId(), ACL_SELECT, &is_missing) == ACLCHECK_OK &&
			check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED);
}

static int64
planner_estimate(Oid relid)
{
	double total = 0;
	ListCell *cell;

	foreach (cell, find_all_inheritors(relid, AccessShareLock, NULL))
	{
		Relation member = table_open(lfirst_oid(cell), AccessShareLock);
		BlockNumber pages;
		double rows = 0;
		double visible;

		if (member->rd_rel->relkind == RELKIND_RELATION)
			estimate_rel_size(member, NULL, &pages, &rows, &visible);
		table_close(member, AccessShareLock);
		total += rows;
	}
	return (int64) total;
}

static int64
count_versions(const ScdDimension *dim)
{
	int64 estimate = planner_estimate(dim->relid);
	ScdScan *scan;
	int64 count = 0;

	if (estimate > MOST_ROWS)
		return estimate;
	scan = scd_scan_begin(dim->relid, dim->desc, GetActiveSnapshot());
	while (count < MOST_ROWS && scd_scan_next(scan) != NULL)
		count++;
	scd_scan_end(scan);
	return count;
}

static int64
count_rejects(const ScdDimension *dim)
{
	ScdRange *rejects = scd_range_begin(dim->rejects_table, 0, PG_INT64_MAX, GetActiveSnapshot());
	int64 count = 0;

	while (count < MOST_ROWS && scd_range_next(rejects, ForwardScanDirection) != NULL)
		count++;
	scd_range_end(rejects);
	return count < MOST_ROWS ? count : Max(count, planner_estimate(dim->rejects_table));
}

static void
read_log(const ScdDimension *dim, ScdRow *result)
{
	ScdRange *log = scd_range_begin(dim->log_table, 0, PG_INT64_MAX, GetActiveSnapshot());
	int64 newest = dim->captures_changes ? dim->audit_from : -1;
	const ScdRow *row;

	for (int i = 0; i < MOST_ROWS && result->isnull[LAST_LOAD_AT] &&
					(row = scd_range_next(log, BackwardScanDirection)) != NULL;
		 i++)
	{
		newest = Max(newest, DatumGetInt64(row->values[SCD_LOG_REVISION]));
		if (!row->isnull[SCD_LOG_OPERATION] &&
			strcmp(TextDatumGetCString(row->values[SCD_LOG_OPERATION]), "LOAD") == 0)
			scd_row_set(result, LAST_LOAD_AT,
						TimestampTzGetDatum(DatumGetTimestampTz(row->values[SCD_LOG_CHANGED_AT])));
	}
	scd_range_end(log);
	if (newest >= 0)
		scd_row_set(result, REVISION, Int64GetDatum(newest));
}

static void
read_activity(void *argument)
{
	Activity *activity = argument;
	const ScdDimension *dim;

	/* No change of the dimension or its side tables can then come between checking and reading them. */
	scd_hold(activity->relid, AccessShareLock);
	dim = scd_dimension(activity->relid);
	table_close(scd_open_sound_table(dim, SCD_TABLE_LOG, AccessShareLock), NoLock);
	table_close(scd_open_sound_table(dim, SCD_TABLE_REJECTS, AccessShareLock), NoLock);
	read_log(dim, activity->row);
	scd_row_set(activity->row, VERSIONS, Int64GetDatum(count_versions(dim)));
	scd_row_set(activity->row, REJECTS, Int64GetDatum(count_rejects(dim)));
}

Datum
scd_may_watch(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(may_watch(PG_GETARG_OID(0)));
}

/* One damaged or dropped dimension must not hide the others, so it gets nulls. */
Datum
scd_activity(PG_FUNCTION_ARGS)
{
	Activity activity = {PG_GETARG_OID(0), scd_row_make(COLUMNS)};
	ErrorData *error = may_watch(activity.relid) ? scd_catch(read_activity, &activity) : NULL;

	if (error != NULL && error->sqlerrcode != ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE &&
		error->sqlerrcode != ERRCODE_UNDEFINED_TABLE &&
		error->sqlerrcode != ERRCODE_FEATURE_NOT_SUPPORTED)
		ReThrowError(error);
	return scd_result_row(fcinfo, activity.row->values, activity.row->isnull);
}

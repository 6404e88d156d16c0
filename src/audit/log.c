/*
 * log.c
 *		scd_log, scd_rejects and scd_revision.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "audit/range.h"
#include "audit/reading.h"
#include "audit/sharded.h"
#include "audit/trail.h"
#include "base/compat.h"
#include "base/release.h"
#include "base/support.h"
#include "funcapi.h"
#include "layout/rights.h"
#include "layout/time_argument.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"

SCD_FUNCTION_INFO(scd_log);
SCD_FUNCTION_INFO(scd_rejects);
SCD_FUNCTION_INFO(scd_revision);

Datum
scd_log(PG_FUNCTION_ARGS)
{
	ScdReading reading = scd_reading_begin(scd_reading_argument(fcinfo)->relid);
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ScdRange *log = scd_range_begin(reading.dim->log_table, 0, PG_INT64_MAX, reading.snapshot);
	bool is_owner = compat_owns_relation(reading.dim->relid);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd log", ALLOCSET_DEFAULT_SIZES);
	ScdRow *row;

	InitMaterializedSRF(fcinfo, 0);
	while ((row = scd_range_next(log, ForwardScanDirection)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		if (!is_owner && !scd_acts_for(row->values[SCD_LOG_USERNAME]))
			row->values[SCD_LOG_DETAILS] = scd_details_without_texts(row->values[SCD_LOG_DETAILS]);
		tuplestore_putvalues(result->setResult, result->setDesc, row->values, row->isnull);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	scd_range_end(log);
	scd_reading_end(reading);
	return (Datum) 0;
}

Datum
scd_rejects(PG_FUNCTION_ARGS)
{
	ScdReading reading = scd_reading_begin(scd_reading_argument(fcinfo)->relid);
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ScdRange *rejects =
		scd_range_begin(reading.dim->rejects_table, 0, PG_INT64_MAX, reading.snapshot);
	bool is_owner = compat_owns_relation(reading.dim->relid);
	bool shows = false;
	int64 revision = -1;
	const ScdRow *row;

	InitMaterializedSRF(fcinfo, 0);
	while ((row = scd_range_next(rejects, ForwardScanDirection)) != NULL)
	{
		Datum values[] = {row->values[SCD_REJECTS_REVISION], row->values[SCD_REJECTS_REASON],
						  row->values[SCD_REJECTS_DATA]};
		bool nulls[lengthof(values)] = {false};

		if (DatumGetInt64(values[0]) != revision)
		{
			revision = DatumGetInt64(values[0]);
			shows = is_owner || scd_gave_revision(reading, revision);
		}
		if (shows)
			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	scd_range_end(rejects);
	if (is_owner && reading.dim->is_sharded)
		scd_return_from_shards(fcinfo, reading, PG_INT64_MAX, NULL);
	scd_reading_end(reading);
	return (Datum) 0;
}

/*
 * Returns a number up to which every revision has committed or rolled back: a
 * writer locks the changes table before it draws one. No lock on the dimension is held
 * meanwhile, so the writer can still alter it.
 */
static int64
await_revisions(const ScdDimension *dim)
{
	int64 last = scd_sequence_last(dim->revision_sequence);
	LOCKTAG changes;

	SET_LOCKTAG_RELATION(changes, MyDatabaseId, dim->changes_table);
	WaitForLockers(changes, ShareLock, false);
	return last;
}

Datum
scd_revision(PG_FUNCTION_ARGS)
{
	const ScdDimension *dim = scd_reading_argument(fcinfo);
	TimestampTz at = PG_ARGISNULL(1) ? SCD_FOREVER : scd_time_instant(dim, PG_GETARG_DATUM(1));
	ScdReading reading;
	int64 finished;
	int64 newest;

	scd_require_privileges(dim, ACL_SELECT);
	/* A standby cannot see the primary's writers. */
	finished = RecoveryInProgress() ? PG_INT64_MAX : await_revisions(dim);
	reading = scd_reading_begin(dim->relid);
	newest = scd_newest_revision(reading, finished, at);
	if (newest < 0 && at != SCD_FOREVER)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("dimension %s has no revision as old as %s", dim->name, scd_time_text(at)),
				errdetail("It was registered later, or its log was pruned."),
				errhint("scd_as_of reads the versions that were valid at a time."));
	scd_reading_end(reading);
	/* With audit off, a prune can leave no revision at all. */
	if (newest < 0)
		PG_RETURN_NULL();
	PG_RETURN_INT64(newest);
}

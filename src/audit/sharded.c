/*
 * sharded.c
 *		The audit of a distributed dimension, as its coordinator sees it.
 *
 * The coordinator's log has each revision, with the counts of all shards. The
 * changed rows are in the shards' trails, under the same number.
 */
#include "postgres.h"

#include "audit/range.h"
#include "audit/sharded.h"
#include "base/support.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "utils/fmgroids.h"

#define FETCHED_ROWS 1000

ScdShards *
scd_shards_open(const ScdDimension *dim)
{
	(void) scd_query(SCD_MAY_WRITE, "SELECT scd_internal.follow_splits(%u)", dim->relid);
	return scd_shards_find(dim);
}

ScdCounts
scd_counts_of_shards(const List *answers)
{
	return (ScdCounts){scd_answers_sum(answers, "inserted"), scd_answers_sum(answers, "closed"),
					   scd_answers_sum(answers, "updated"), scd_answers_sum(answers, "deleted")};
}

List *
scd_trail_spread(ScdTrail *trail, const char *statement, int only)
{
	List *answers = scd_shards_write(trail->dim, statement, trail->revision, only);

	trail->counts = scd_counts_of_shards(answers);
	return answers;
}

static bool
has_column(TupleDesc desc, int column, const char *name)
{
	return desc->natts > column && strcmp(NameStr(TupleDescAttr(desc, column)->attname), name) == 0;
}

/* Each shard finishes a revision at a time of its own. */
static void
take_logged_time(ScdReading reading, ScdRow *change, ScdRow *logged)
{
	if (logged->isnull[0] || DatumGetInt64(logged->values[0]) != DatumGetInt64(change->values[0]))
	{
		int64 revision = DatumGetInt64(change->values[0]);
		ScdRange *log =
			scd_range_begin(reading.dim->log_table, revision, revision, reading.snapshot);
		const ScdRow *row = scd_range_next(log, ForwardScanDirection);

		scd_row_set(logged, 0, change->values[0]);
		scd_row_set(logged, 1, (row ? row : change)->values[SCD_LOG_CHANGED_AT]);
		scd_range_end(log);
	}
	change->values[SCD_LOG_CHANGED_AT] = logged->values[1];
}

void
scd_return_from_shards(FunctionCallInfo fcinfo, ScdReading reading, int64 revision,
					   const ScdRow *key)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	TupleDesc desc = BlessTupleDesc(result->setDesc);
	bool by_revision = desc->tdtypeid == RECORDOID && has_column(desc, 0, "revision");
	const char *statement = psprintf("SELECT pg_catalog.to_jsonb(r.*::pg_catalog.text) FROM %s r",
									 scd_call_on_shard(fcinfo));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd answers", ALLOCSET_DEFAULT_SIZES);
	ScdRow *logged = scd_row_make(2);
	ScdRow *row = scd_row_make(desc->natts);
	Portal cursor;

	SPI_connect();
	cursor = SPI_cursor_open_with_args(
		NULL,
		psprintf("SELECT line FROM %s WITH ORDINALITY, "
				 "pg_catalog.jsonb_extract_path_text(answer, VARIADIC '{}') line %s",
				 scd_shards_reading(reading.dim, statement, revision, key),
				 by_revision ? "ORDER BY pg_catalog.substring(line, '[0-9]+')::pg_catalog.int8, "
							   "anchor, ordinality"
							 : ""),
		0, NULL, NULL, NULL, false, CURSOR_OPT_NO_SCROLL);
	for (SPI_cursor_fetch(cursor, true, FETCHED_ROWS); SPI_processed > 0;
		 SPI_cursor_fetch(cursor, true, FETCHED_ROWS))
	{
		SPITupleTable *lines = SPI_tuptable;

		MemoryContextSwitchTo(scratch);
		for (uint64 i = 0; i < lines->numvals; i++)
		{
			HeapTupleData tuple = {
				.t_data =
					DatumGetHeapTupleHeader(OidInputFunctionCall(F_RECORD_IN,
																 SPI_getvalue(lines->vals[i],
																			  lines->tupdesc, 1),
																 desc->tdtypeid, desc->tdtypmod))};

			heap_deform_tuple(&tuple, desc, row->values, row->isnull);
			if (by_revision && has_column(desc, SCD_LOG_CHANGED_AT, "changed_at"))
				take_logged_time(reading, row, logged);
			tuplestore_putvalues(result->setResult, desc, row->values, row->isnull);
		}
		SPI_freetuptable(lines);
		MemoryContextReset(scratch);
	}
	SPI_cursor_close(cursor);
	SPI_finish();
}

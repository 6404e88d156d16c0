/*
 * batches.c
 *		Writing the result of a query in batches.
 *
 * One big INSERT or UPDATE queues a foreign key check for every row in memory.
 * Here the query is read once, through a cursor, and each batch is a statement
 * of its own, whose triggers fire before the next one starts.
 *
 * Rows can be held back until the query has ended, and then written in another
 * way. That suits writes which make a table grow that the query's plan reads.
 *
 * Or the rows that fail can be set aside. Only an attempt shows whether constraints,
 * foreign keys and triggers accept a row, so rows are tried in runs, each in a
 * subtransaction. A run is half as long after a failure and twice as long after a
 * success: a bad row costs a few attempts, and a clean source one for each batch.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "source/intake.h"
#include "tcop/pquery.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"
#include "values/convert.h"

#define BATCH_ROWS 10000
#define SIFTED_ROWS 1000

SCD_FUNCTION_INFO(scd_in_batches);

typedef struct Batches
{
	EphemeralNamedRelationData batch;
	EphemeralNamedRelationData held;
	SPIPlanPtr writer;
	SPIPlanPtr rejecter;
	int run;
	int64 read;
	uint64 passed; /* by the latest attempt */
	uint64 written;
} Batches;

typedef struct Row
{
	HeapTuple tuple;
	int64 ordinal;
} Row;

static void
register_rows(EphemeralNamedRelation rows, char *name, TupleDesc desc)
{
	rows->md.name = name;
	rows->md.tupdesc = desc;
	rows->md.enrtype = ENR_NAMED_TUPLESTORE;
	/* Understated, so that no plan scans the whole target once per batch. */
	rows->md.enrtuples = 1;
	SPI_register_relation(rows);
}

static DestReceiver *
receiver_for(Tuplestorestate *rows)
{
	DestReceiver *receiver = CreateDestReceiver(DestTuplestore);

	SetTuplestoreDestReceiverParams(receiver, rows, CurrentMemoryContext, false, NULL, NULL);
	return receiver;
}

static uint64
execute(SPIPlanPtr plan, Datum *arguments)
{
	MemoryContext memory = CurrentMemoryContext;
	int status = SPI_execute_plan(plan, arguments, NULL, false, 0);

	if (status < 0)
		elog(ERROR, "could not write a batch: %s", SPI_result_code_string(status));
	SPI_freetuptable(SPI_tuptable);
	MemoryContextSwitchTo(memory);
	return SPI_processed;
}

static void
fill_batch(Batches *batches, const Row *rows, int count)
{
	tuplestore_end(batches->batch.reldata);
	batches->batch.reldata = tuplestore_begin_heap(false, false, work_mem);
	for (int i = 0; i < count; i++)
		tuplestore_puttuple(batches->batch.reldata, rows[i].tuple);
}

static void
set_aside(Batches *batches, const Row *row, const char *reason)
{
	TupleDesc desc = batches->batch.md.tupdesc;
	TupleDesc source = CreateTemplateTupleDesc(desc->natts - 1);
	ScdRow *values = scd_row_make(desc->natts);

	for (int i = 1; i <= source->natts; i++)
		TupleDescCopyEntry(source, (AttrNumber) i, desc, (AttrNumber) i);
	heap_deform_tuple(row->tuple, desc, values->values, values->isnull);
	fill_batch(batches, row, 1);
	(void) execute(batches->rejecter,
				   (Datum[]){Int64GetDatum(row->ordinal), CStringGetTextDatum(reason),
							 scd_row_as_jsonb(source, values)});
}

static void
write_run(void *context)
{
	Batches *batches = context;

	batches->passed = execute(batches->writer, NULL);
}

/* A fault in the statement or in a trigger's code would otherwise reject every row. */
static bool
is_about_the_row(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category != ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION &&
		   category != ERRCODE_FEATURE_NOT_SUPPORTED && category != ERRCODE_INTERNAL_ERROR &&
		   !scd_error_is_ambiguity(error);
}

/* The last column of a row says whether it meets reject_when. */
static void
sift(Batches *batches)
{
	TupleDesc desc = batches->batch.md.tupdesc;
	TupleTableSlot *slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	Row *rows = palloc(SIFTED_ROWS * sizeof(Row));
	int count = 0;
	int kept = 0;
	bool isnull;

	if (desc->natts == 0 || TupleDescAttr(desc, desc->natts - 1)->atttypid != BOOLOID)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the query must end with a boolean"));
	while (tuplestore_gettupleslot(batches->batch.reldata, true, false, slot))
		rows[count++] = (Row){ExecCopySlotHeapTuple(slot), ++batches->read};
	ExecDropSingleTupleTableSlot(slot);

	for (int i = 0; i < count; i++)
		if (DatumGetBool(heap_getattr(rows[i].tuple, desc->natts, desc, &isnull)))
			set_aside(batches, &rows[i], "the row meets the condition reject_when");
		else
			rows[kept++] = rows[i];
	for (int done = 0; done < kept;)
	{
		int run = Min(batches->run, kept - done);
		ErrorData *error;

		fill_batch(batches, rows + done, run);
		error = scd_try(write_run, batches);
		if (error == NULL)
			batches->written += batches->passed;
		else if (!is_about_the_row(error))
			ReThrowError(error);
		else if (run == 1)
			set_aside(batches, &rows[done],
					  error->detail ? psprintf("%s: %s", error->message, error->detail)
									: error->message);
		batches->run = error ? Max(run / 2, 1) : Min(batches->run * 2, SIFTED_ROWS);
		if (error == NULL || run == 1)
			done += run;
	}
}

static void
write_batches(Batches *batches, Portal cursor, const char *write_sql, const char *hold_sql)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext memory = AllocSetContextCreate(caller, "scd batch", ALLOCSET_DEFAULT_SIZES);
	long size = batches->rejecter ? SIFTED_ROWS : BATCH_ROWS;
	uint64 fetched;

	PinPortal(cursor);
	do
	{
		uint64 before = batches->written;

		scd_report_progress("writing facts", (int64) before);
		/* Planned anew, since inferred members can make a dimension grow. */
		batches->writer = SPI_prepare(write_sql, 0, NULL);
		MemoryContextSwitchTo(memory);
		batches->batch.reldata = tuplestore_begin_heap(false, false, work_mem);
		fetched = PortalRunFetch(cursor, FETCH_FORWARD, size, receiver_for(batches->batch.reldata));
		if (batches->rejecter != NULL)
			sift(batches);
		else if (fetched > 0)
			batches->written += execute(batches->writer, NULL);
		if (hold_sql != NULL && batches->written - before < fetched)
			SPI_execute_extended(hold_sql,
								 &(SPIExecuteOptions){.dest = receiver_for(batches->held.reldata)});
		tuplestore_end(batches->batch.reldata);
		SPI_freeplan(batches->writer);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(memory);
	} while (fetched == (uint64) size);
	UnpinPortal(cursor);
	SPI_cursor_close(cursor);
}

static Portal
open_cursor(const char *sql)
{
	return SPI_cursor_open_with_args(NULL, sql, 0, NULL, NULL, NULL, false, CURSOR_OPT_NO_SCROLL);
}

Datum
scd_in_batches(PG_FUNCTION_ARGS)
{
	const char *hold_sql = scd_text_argument(fcinfo, 2);
	Batches batches = {.run = SIFTED_ROWS};
	Portal cursor;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1) || (hold_sql != NULL && PG_ARGISNULL(3)))
		PG_RETURN_NULL();
	SPI_connect();
	cursor = open_cursor(scd_text_argument(fcinfo, 0));
	register_rows(&batches.batch, "batch", CreateTupleDescCopy(cursor->tupDesc));
	register_rows(&batches.held, "scd held", batches.batch.md.tupdesc);
	batches.held.reldata = tuplestore_begin_heap(false, false, work_mem);
	if (!PG_ARGISNULL(4))
		batches.rejecter =
			SPI_prepare(scd_text_argument(fcinfo, 4), 3, (Oid[]){INT8OID, TEXTOID, JSONBOID});

	write_batches(&batches, cursor, scd_text_argument(fcinfo, 1), hold_sql);
	if (tuplestore_tuple_count(batches.held.reldata) > 0)
		write_batches(&batches, open_cursor("TABLE \"scd held\""), scd_text_argument(fcinfo, 3),
					  NULL);
	tuplestore_end(batches.held.reldata);
	scd_report_progress(NULL, 0);
	SPI_finish();
	PG_RETURN_INT64((int64) batches.written);
}

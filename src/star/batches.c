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
 */
#include "postgres.h"

#include "base/release.h"
#include "base/support.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "star/batches.h"
#include "tcop/pquery.h"
#include "utils/queryenvironment.h"
#include "utils/tuplestore.h"

#define BATCH_ROWS 10000

SCD_FUNCTION_INFO(scd_in_batches);

Portal
scd_batches_open(const char *read_sql)
{
	Portal cursor =
		SPI_cursor_open_with_args(NULL, read_sql, 0, NULL, NULL, NULL, false, CURSOR_OPT_NO_SCROLL);

	PinPortal(cursor);
	return cursor;
}

void
scd_batches_close(Portal cursor)
{
	scd_report_progress(NULL, 0);
	UnpinPortal(cursor);
	SPI_cursor_close(cursor);
}

EphemeralNamedRelation
scd_batches_register(TupleDesc columns)
{
	EphemeralNamedRelation batch = palloc0(sizeof(EphemeralNamedRelationData));

	batch->md.name = "batch";
	batch->md.tupdesc = columns;
	batch->md.enrtype = ENR_NAMED_TUPLESTORE;
	/* Understated, so that no plan scans the whole target once per batch. */
	batch->md.enrtuples = 1;
	if (SPI_register_relation(batch) != SPI_OK_REL_REGISTER)
		elog(ERROR, "could not register the batch");
	return batch;
}

SPIPlanPtr
scd_batches_prepare(const char *write_sql)
{
	SPIPlanPtr writer = SPI_prepare(write_sql, 0, NULL);

	if (writer == NULL)
		elog(ERROR, "could not prepare the write: %s", SPI_result_code_string(SPI_result));
	return writer;
}

static uint64
execute(SPIPlanPtr plan, DestReceiver *receiver)
{
	SPIExecuteOptions options = {.dest = receiver};
	int status = SPI_execute_plan_extended(plan, &options);

	if (status < 0)
		elog(ERROR, "could not write a batch: %s", SPI_result_code_string(status));
	return SPI_processed;
}

uint64
scd_batches_write(SPIPlanPtr writer)
{
	return execute(writer, None_Receiver);
}

static DestReceiver *
receiver_for(Tuplestorestate *rows)
{
	DestReceiver *receiver = CreateDestReceiver(DestTuplestore);

	SetTuplestoreDestReceiverParams(receiver, rows, CurrentMemoryContext, false, NULL, NULL);
	return receiver;
}

/* Each batch is planned anew, for the tables as they have grown. */
static uint64
write_held(EphemeralNamedRelation batch, Tuplestorestate *held, const char *write_sql)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(batch->md.tupdesc, &TTSOpsMinimalTuple);
	uint64 written = 0;

	for (int64 left = tuplestore_tuple_count(held); left > 0; left -= BATCH_ROWS)
	{
		SPIPlanPtr writer = scd_batches_prepare(write_sql);

		batch->reldata = tuplestore_begin_heap(false, false, work_mem);
		for (int i = 0; i < BATCH_ROWS && tuplestore_gettupleslot(held, true, false, slot); i++)
			tuplestore_puttupleslot(batch->reldata, slot);
		written += scd_batches_write(writer);
		tuplestore_end(batch->reldata);
		SPI_freeplan(writer);
	}
	ExecDropSingleTupleTableSlot(slot);
	return written;
}

Datum
scd_in_batches(PG_FUNCTION_ARGS)
{
	const char *hold_sql = scd_text_argument(fcinfo, 2);
	Tuplestorestate *held = tuplestore_begin_heap(false, false, work_mem);
	EphemeralNamedRelation batch;
	Portal cursor;
	SPIPlanPtr writer;
	SPIPlanPtr holder;
	uint64 fetched;
	uint64 written = 0;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1) || (hold_sql != NULL && PG_ARGISNULL(3)))
		PG_RETURN_NULL();
	SPI_connect();
	cursor = scd_batches_open(scd_text_argument(fcinfo, 0));
	batch = scd_batches_register(cursor->tupDesc);
	writer = scd_batches_prepare(scd_text_argument(fcinfo, 1));
	holder = hold_sql ? scd_batches_prepare(hold_sql) : NULL;

	do
	{
		uint64 passed = 0;

		scd_report_progress("writing facts", (int64) written);
		batch->reldata = tuplestore_begin_heap(false, false, work_mem);
		fetched = PortalRunFetch(cursor, FETCH_FORWARD, BATCH_ROWS, receiver_for(batch->reldata));
		if (fetched > 0)
			passed = scd_batches_write(writer);
		if (holder != NULL && passed < fetched)
			(void) execute(holder, receiver_for(held));
		written += passed;
		tuplestore_end(batch->reldata);
	} while (fetched == BATCH_ROWS);
	if (holder != NULL)
		written += write_held(batch, held, scd_text_argument(fcinfo, 3));

	scd_batches_close(cursor);
	SPI_finish();
	tuplestore_end(held);
	PG_RETURN_INT64((int64) written);
}

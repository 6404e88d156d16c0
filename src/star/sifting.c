/*
 * sifting.c
 *		Writing facts in batches, and setting aside the rows that fail.
 *
 * Only an attempt shows whether constraints, foreign keys and triggers accept a
 * row. Rows are tried in runs, each in a subtransaction. A run is half as long
 * after a failure and twice as long after a success, so a bad row costs a few
 * attempts, and a clean source one for each batch.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "source/intake.h"
#include "star/batches.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"
#include "values/convert.h"

#define BATCH_ROWS 1000

SCD_FUNCTION_INFO(scd_sift_in_batches);

typedef struct Sifting
{
	EphemeralNamedRelation batch; /* the source's columns, then whether reject_when holds */
	TupleDesc source_desc;		  /* only the former, under their own names */
	SPIPlanPtr writer;
	SPIPlanPtr rejecter;
	int run;
	int64 read;
	uint64 passed; /* by the latest attempt */
	uint64 written;
} Sifting;

static void
set_aside(const Sifting *sifting, HeapTuple tuple, int64 ordinal, const char *reason)
{
	TupleDesc desc = sifting->batch->md.tupdesc;
	MemoryContext memory = CurrentMemoryContext;
	ScdRow *row = scd_row_make(desc->natts);
	Datum arguments[3] = {Int64GetDatum(ordinal), CStringGetTextDatum(reason)};

	heap_deform_tuple(tuple, desc, row->values, row->isnull);
	arguments[2] = scd_row_as_jsonb(sifting->source_desc, row);
	SPI_execute_plan(sifting->rejecter, arguments, NULL, false, 0);
	MemoryContextSwitchTo(memory);
}

static bool
meets_condition(const Sifting *sifting, HeapTuple tuple)
{
	TupleDesc desc = sifting->batch->md.tupdesc;
	bool isnull;

	return DatumGetBool(heap_getattr(tuple, desc->natts, desc, &isnull));
}

static void
write_run(void *context)
{
	Sifting *sifting = context;

	sifting->passed = scd_batches_write(sifting->writer);
}

/* A fault in the statement or in a trigger's code would otherwise reject every row. */
static bool
is_about_the_row(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category != ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION &&
		   category != ERRCODE_FEATURE_NOT_SUPPORTED && category != ERRCODE_INTERNAL_ERROR;
}

static const ErrorData *
attempt(Sifting *sifting, HeapTuple *rows, int count)
{
	ErrorData *error;

	sifting->batch->reldata = tuplestore_begin_heap(false, false, work_mem);
	for (int i = 0; i < count; i++)
		tuplestore_puttuple(sifting->batch->reldata, rows[i]);
	error = scd_try(write_run, sifting);
	tuplestore_end(sifting->batch->reldata);
	if (error == NULL)
		sifting->written += sifting->passed;
	else if (!is_about_the_row(error) || scd_error_is_ambiguity(error))
		ReThrowError(error);
	return error;
}

static void
sift(Sifting *sifting, HeapTuple *rows, int count)
{
	int64 *ordinals = palloc(count * sizeof(int64));
	int kept = 0;

	for (int i = 0; i < count; i++)
	{
		ordinals[kept] = ++sifting->read;
		if (meets_condition(sifting, rows[i]))
			set_aside(sifting, rows[i], ordinals[kept], "the row meets the condition reject_when");
		else
			rows[kept++] = rows[i];
	}
	for (int done = 0; done < kept;)
	{
		int run = Min(sifting->run, kept - done);
		const ErrorData *error = attempt(sifting, rows + done, run);

		sifting->run = error ? Max(run / 2, 1) : Min(sifting->run * 2, BATCH_ROWS);
		if (error != NULL && run == 1)
			set_aside(sifting, rows[done], ordinals[done],
					  error->detail ? psprintf("%s: %s", error->message, error->detail)
									: error->message);
		if (error == NULL || run == 1)
			done += run;
	}
}

static TupleDesc
named_columns(TupleDesc desc, ArrayType *array)
{
	TupleDesc named = CreateTemplateTupleDesc(Max(desc->natts - 1, 0));
	Datum *names;
	int count;

	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &names, NULL, &count);
	if (count != desc->natts - 1 || TupleDescAttr(desc, count)->atttypid != BOOLOID)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the query must give a column for each name, and then a boolean"));
	for (int i = 0; i < count; i++)
		TupleDescInitEntry(named, (AttrNumber) (i + 1), TextDatumGetCString(names[i]),
						   TupleDescAttr(desc, i)->atttypid, -1, 0);
	return named;
}

Datum
scd_sift_in_batches(PG_FUNCTION_ARGS)
{
	const char *write_sql = text_to_cstring(PG_GETARG_TEXT_PP(1));
	Oid reject_types[] = {INT8OID, TEXTOID, JSONBOID};
	Sifting sifting = {.run = BATCH_ROWS};
	MemoryContext memory;
	Portal cursor;
	int fetched;

	SPI_connect();
	memory = AllocSetContextCreate(CurrentMemoryContext, "scd sifting", ALLOCSET_DEFAULT_SIZES);
	cursor = scd_batches_open(text_to_cstring(PG_GETARG_TEXT_PP(0)));
	sifting.source_desc = named_columns(cursor->tupDesc, PG_GETARG_ARRAYTYPE_P(3));
	sifting.batch = scd_batches_register(cursor->tupDesc);
	sifting.rejecter =
		SPI_prepare(text_to_cstring(PG_GETARG_TEXT_PP(2)), lengthof(reject_types), reject_types);
	do
	{
		SPITupleTable *rows;
		MemoryContext caller;

		scd_report_progress("writing facts", (int64) sifting.written);
		/* Planned anew, since inferred members can make a dimension grow. */
		sifting.writer = scd_batches_prepare(write_sql);
		SPI_cursor_fetch(cursor, true, BATCH_ROWS);
		rows = SPI_tuptable;
		fetched = (int) rows->numvals;
		caller = MemoryContextSwitchTo(memory);
		sift(&sifting, rows->vals, fetched);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(memory);
		SPI_freetuptable(rows);
		SPI_freeplan(sifting.writer);
	} while (fetched == BATCH_ROWS);

	scd_batches_close(cursor);
	SPI_finish();
	PG_RETURN_INT64((int64) sifting.written);
}

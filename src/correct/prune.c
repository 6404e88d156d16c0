/*
 * prune.c
 *		Removes old versions that no linked fact uses, as one revision.
 */
#include "postgres.h"

#include "base/release.h"
#include "catalog/pg_type.h"
#include "correct/correction.h"
#include "executor/spi.h"
#include "utils/array.h"
#include "utils/memutils.h"

SCD_FUNCTION_INFO(scd_prune_versions);

/* The tuple holds the starts of the versions in ascending order, and then their key. */
static void
prune_key(ScdRewrite *rewrite, HeapTuple tuple, TupleDesc desc)
{
	const ScdDimension *dim = rewrite->dim;
	ScdRow *key = scd_row_make(dim->desc->natts);
	ScdKeyPlan *plan;
	ListCell *cell;
	Datum *starts;
	bool isnull;
	int count;
	int next = 0;

	deconstruct_array(DatumGetArrayTypeP(SPI_getbinval(tuple, desc, 1, &isnull)), TIMESTAMPTZOID,
					  sizeof(TimestampTz), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE, &starts, NULL, &count);
	for (int i = 0; i < dim->key.count; i++)
	{
		int position = dim->key.positions[i];

		key->values[position] = SPI_getbinval(tuple, desc, i + 2, &key->isnull[position]);
	}
	plan = scd_rewrite_read(rewrite, key);
	foreach (cell, plan->versions)
		if (next < count && scd_row_start(dim, lfirst(cell)) == DatumGetTimestampTz(starts[next]))
		{
			scd_edits_add(&plan->edits.versions, lfirst(cell), NULL);
			next++;
		}
	scd_rewrite_write(rewrite, plan);
}

static Portal
open_unused_versions(Datum dimension, Datum before)
{
	Oid types[] = {REGCLASSOID, TIMESTAMPTZOID};
	Datum arguments[] = {dimension, before};

	SPI_execute_with_args("SELECT scd_internal.unused_versions_sql($1, $2)", lengthof(types), types,
						  arguments, NULL, false, 0);
	return SPI_cursor_open_with_args(NULL,
									 SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1),
									 0, NULL, NULL, NULL, false, CURSOR_OPT_NO_SCROLL);
}

Datum
scd_prune_versions(PG_FUNCTION_ARGS)
{
	ScdRewrite *rewrite = scd_correction_begin(fcinfo, "a prune");
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "scd prune", ALLOCSET_DEFAULT_SIZES);
	Portal unused;

	rewrite->writer->follows_parents = false;
	scd_details_add_time(rewrite->details, "versions_before", PG_GETARG_TIMESTAMPTZ(1));
	SPI_connect();
	unused = open_unused_versions(PG_GETARG_DATUM(0), PG_GETARG_DATUM(1));
	for (SPI_cursor_fetch(unused, true, 1); SPI_processed > 0; SPI_cursor_fetch(unused, true, 1))
	{
		SPITupleTable *fetched = SPI_tuptable;
		MemoryContext caller = MemoryContextSwitchTo(memory);

		prune_key(rewrite, fetched->vals[0], fetched->tupdesc);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(memory);
		SPI_freetuptable(fetched);
	}
	SPI_cursor_close(unused);
	SPI_finish();
	MemoryContextDelete(memory);

	scd_rewrite_finish(rewrite, "PRUNE");
	scd_rewrite_end(rewrite);
	ereport(NOTICE, errmsg("revision %lld of dimension %s: %lld deleted",
						   (long long) rewrite->trail->revision, rewrite->dim->name,
						   (long long) rewrite->trail->counts.deleted));
	PG_RETURN_VOID();
}

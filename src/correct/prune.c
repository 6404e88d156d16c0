/*
 * prune.c
 *		Removes old versions that no linked fact uses: as one revision, or for retention without any.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "correct/correction.h"
#include "executor/spi.h"
#include "link/links.h"
#include "utils/array.h"
#include "utils/memutils.h"

SCD_FUNCTION_INFO(scd_drop_versions);
SCD_FUNCTION_INFO(scd_expired_batches);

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
	if (rewrite->trail == NULL)
	{
		ScdEdits edits = {0};

		/* A busy key can have far more versions than are to go. */
		for (int i = 0; i < count; i++)
			scd_edits_add(&edits,
						  scd_version_from(rewrite->writer, key, DatumGetTimestampTz(starts[i])),
						  NULL);
		scd_writer_write(rewrite->writer, SCD_TABLE_DIMENSION, &edits);
		return;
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

/* The function's first arguments are those of unused_versions_sql. */
static Portal
open_unused_versions(FunctionCallInfo fcinfo)
{
	Oid types[] = {REGCLASSOID, TIMESTAMPTZOID, REGCLASSOID, TIDOID, TIDOID};
	Datum arguments[lengthof(types)];

	for (size_t i = 0; i < lengthof(types); i++)
		arguments[i] = PG_GETARG_DATUM(i);
	SPI_execute_with_args("SELECT scd_internal.unused_versions_sql($1, $2, $3, $4, $5)",
						  lengthof(types), types, arguments, NULL, false, 0);
	return SPI_cursor_open_with_args(NULL,
									 SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1),
									 0, NULL, NULL, NULL, false, CURSOR_OPT_NO_SCROLL);
}

static void
prune_keys(ScdRewrite *rewrite, FunctionCallInfo fcinfo)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "scd prune", ALLOCSET_DEFAULT_SIZES);
	Portal unused;

	rewrite->writer->follows_parents = false;
	SPI_connect();
	unused = open_unused_versions(fcinfo);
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
}

static void
prune_in_revision(FunctionCallInfo fcinfo)
{
	ScdRewrite *rewrite = scd_correction_begin(fcinfo, "a prune");

	scd_details_add_time(rewrite->details, "versions_before", PG_GETARG_TIMESTAMPTZ(1));
	prune_keys(rewrite, fcinfo);
	if (!OidIsValid(PG_GETARG_OID(2)))
		scd_times_advance(rewrite->writer, SCD_PRUNED_BEFORE, NULL, PG_GETARG_TIMESTAMPTZ(1));
	scd_rewrite_finish(rewrite, "PRUNE");
	scd_rewrite_end(rewrite);
	if (!OidIsValid(PG_GETARG_OID(2)))
		ereport(NOTICE, errmsg("revision %lld of dimension %s: %lld deleted",
							   (long long) rewrite->trail->revision, rewrite->dim->name,
							   (long long) rewrite->trail->counts.deleted));
}

static void
prune_unaudited(FunctionCallInfo fcinfo)
{
	ScdRecovery recovery = scd_recovery_begin(PG_GETARG_OID(0), "a prune");
	ScdRewrite rewrite = {recovery, recovery.reading.dim};

	scd_lock_links(rewrite.dim->relid, RowExclusiveLock);
	rewrite.writer = scd_writer_begin(rewrite.dim, SCD_WRITE_QUIETLY, NULL);
	prune_keys(&rewrite, fcinfo);
	scd_writer_end(rewrite.writer);
	scd_recovery_end(recovery);
}

/* (dimension, before, leaf or 0 for the whole table, first, last, with_audit) */
Datum
scd_drop_versions(PG_FUNCTION_ARGS)
{
	(PG_GETARG_BOOL(5) ? prune_in_revision : prune_unaudited)(fcinfo);
	PG_RETURN_VOID();
}

Datum
scd_expired_batches(PG_FUNCTION_ARGS)
{
	scd_require_ownership(PG_GETARG_OID(0));
	return scd_ask_as_owner(fcinfo, "SELECT scd_internal.find_expired_batches($1)");
}

/*
 * explain.c
 *		scd_explain: a key's known instants, and its state at each.
 */
#include "postgres.h"

#include "audit/sharded.h"
#include "base/release.h"
#include "funcapi.h"
#include "history/history.h"
#include "recovery/given.h"
#include "source/intake.h"
#include "utils/builtins.h"

SCD_FUNCTION_INFO(scd_explain);

static Datum
state_of(const ScdDimension *dim, const ScdRow *version)
{
	TupleDesc desc = CreateTemplateTupleDesc(dim->loaded.count);
	ScdRow *state = scd_row_make(dim->loaded.count);

	for (int i = 0; i < dim->loaded.count; i++)
	{
		int position = dim->loaded.positions[i];

		TupleDescCopyEntry(desc, (AttrNumber) (i + 1), dim->desc, (AttrNumber) (position + 1));
		state->values[i] = version->values[position];
		state->isnull[i] = version->isnull[position];
	}
	return scd_row_as_jsonb(desc, state);
}

Datum
scd_explain(PG_FUNCTION_ARGS)
{
	ScdReading reading = scd_reading_begin(scd_dimension_argument(fcinfo, 0)->relid);
	const ScdDimension *dim = reading.dim;
	const ScdRow *key =
		scd_given_key(dim, scd_given_argument(fcinfo, 1, "business_key"), "business_key");
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	if (!dim->has_history)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("scd_explain does not apply to %s, which has scd_type 1", dim->name),
				errhint("scd_changes shows what was overwritten."));
	InitMaterializedSRF(fcinfo, 0);
	if (dim->is_sharded)
		scd_return_from_shards(fcinfo, reading, PG_INT64_MAX, key);
	foreach (cell, dim->is_sharded ? NIL : scd_known_instants(reading, key))
	{
		const ScdInstant *instant = lfirst(cell);
		Datum values[] = {TimestampTzGetDatum(instant->at), CStringGetTextDatum(instant->kind),
						  instant->version ? state_of(dim, instant->version) : (Datum) 0,
						  instant->revision.value};
		bool nulls[] = {false, false, instant->version == NULL, instant->revision.isnull};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	scd_reading_end(reading);
	return (Datum) 0;
}

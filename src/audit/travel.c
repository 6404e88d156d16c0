/*
 * travel.c
 *		The dimension as it was at a revision, and the keys that changed since.
 */
#include "postgres.h"

#include "audit/past.h"
#include "audit/reading.h"
#include "audit/sharded.h"
#include "base/release.h"
#include "funcapi.h"

SCD_FUNCTION_INFO(scd_at_revision);
SCD_FUNCTION_INFO(scd_changed_keys);

typedef struct Travel
{
	const ScdDimension *dim;
	ScdDefaults *defaults;
	ReturnSetInfo *result;
	int64 revision;
} Travel;

static void
return_row(ReturnSetInfo *result, const ScdRow *row)
{
	tuplestore_putvalues(result->setResult, result->setDesc, row->values, row->isnull);
}

static void
return_original(const ScdStay *stay, void *argument)
{
	Travel *travel = argument;

	if (!stay->is_original)
		return;
	scd_refuse_misfits(stay->misfits, travel->dim->desc, travel->dim, travel->revision);
	return_row(travel->result,
			   scd_defaults_fill(travel->defaults, stay, travel->dim->audited.count));
}

void
scd_return_revision(FunctionCallInfo fcinfo, ScdReading reading, int64 revision, const ScdRow *key)
{
	Travel travel = {reading.dim, scd_defaults_begin(reading.dim, SCD_TO_SHOW),
					 (ReturnSetInfo *) fcinfo->resultinfo, revision};

	scd_require_state_at(reading, revision);
	InitMaterializedSRF(fcinfo, 0);
	if (reading.dim->is_sharded)
		scd_return_from_shards(fcinfo, reading, revision, NULL);
	else
		scd_visit_past(reading, (ScdPast){SCD_TABLE_DIMENSION, revision, SCD_ALL_ROWS, key},
					   return_original, &travel);
	scd_defaults_end(travel.defaults);
}

Datum
scd_at_revision(PG_FUNCTION_ARGS)
{
	ScdReading reading = scd_reading_begin(scd_dimension_of_row_type(fcinfo, 0)->relid);

	scd_return_revision(fcinfo, reading, scd_revision_argument(fcinfo, 1, "revision"), NULL);
	scd_reading_end(reading);
	return (Datum) 0;
}

static void
return_key(const ScdLine *line, void *result)
{
	return_row(result, line->row);
}

Datum
scd_changed_keys(PG_FUNCTION_ARGS)
{
	ScdReading reading = scd_reading_begin(scd_dimension_of_row_type(fcinfo, 0)->relid);
	int64 revision = scd_revision_argument(fcinfo, 1, "after_revision");

	scd_require_changes_from(reading, Min(revision, PG_INT64_MAX - 1) + 1);
	InitMaterializedSRF(fcinfo, 0);
	if (reading.dim->is_sharded)
		scd_return_from_shards(fcinfo, reading, PG_INT64_MAX, NULL);
	else
		scd_parse_revisions(scd_parser_make(reading.dim, SCD_TABLE_DIMENSION, true),
							reading.snapshot, revision, PG_INT64_MAX, return_key,
							fcinfo->resultinfo);
	scd_reading_end(reading);
	return (Datum) 0;
}

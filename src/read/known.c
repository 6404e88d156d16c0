/*
 * known.c
 *		The rows that a dimension held at a time, of one key or of all.
 */
#include "postgres.h"

#include "audit/reading.h"
#include "base/release.h"
#include "layout/sharded.h"
#include "recovery/given.h"

SCD_FUNCTION_INFO(scd_known_rows);

/* Unlike scd_revision, this does not wait for writers: what they have not committed was not known. */
Datum
scd_known_rows(PG_FUNCTION_ARGS)
{
	ScdReading reading = scd_reading_begin(scd_dimension_of_row_type(fcinfo, 0)->relid);
	const ScdDimension *dim = reading.dim;
	TimestampTz known_at = DatumGetTimestampTz(scd_given_argument(fcinfo, 1, "known_at"));
	int64 revision =
		dim->is_shard ? scd_served->revision : scd_newest_revision(reading, PG_INT64_MAX, known_at);

	if (revision < 0 && dim->captures_changes)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("what dimension %s held at %s cannot be rebuilt", dim->name,
					   scd_time_text(known_at)),
				errdetail("Nothing older than %s can be rebuilt because %s.",
						  scd_time_text(dim->audit_from_at), dim->audit_from_reason));
	scd_return_revision(fcinfo, reading, revision,
						PG_ARGISNULL(2) ? NULL
										: scd_given_key(dim, PG_GETARG_DATUM(2), "business_key"));
	scd_reading_end(reading);
	return (Datum) 0;
}

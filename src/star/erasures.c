/*
 * erasures.c
 *		Whether a key was erased from a dimension.
 *
 * scd_forget leaves no trace of the key, so restating cannot learn from the
 * audit whose facts lost their version, only that some may have.
 */
#include "postgres.h"

#include "audit/range.h"
#include "audit/reading.h"
#include "audit/trail.h"
#include "base/release.h"
#include "utils/builtins.h"
#include "utils/datum.h"

SCD_FUNCTION_INFO(scd_erased_after);

Datum
scd_erased_after(PG_FUNCTION_ARGS)
{
	ScdReading reading = scd_reading_begin(scd_dimension_argument(fcinfo, 0)->relid);
	ScdRange *log =
		scd_range_begin(reading.dim->log_table, Min(PG_GETARG_INT64(1), PG_INT64_MAX - 1) + 1,
						PG_INT64_MAX, reading.snapshot);
	Datum forget = CStringGetTextDatum("FORGET");
	const ScdRow *row;

	do
		row = scd_range_next(log, ForwardScanDirection);
	while (row != NULL && !datum_image_eq(row->values[SCD_LOG_OPERATION], forget, false, -1));
	scd_range_end(log);
	scd_reading_end(reading);
	PG_RETURN_BOOL(row != NULL);
}

/*
 * erasures.c
 *		Whether a key was erased from a dimension.
 *
 * scd_forget leaves no trace of the key, so restating cannot learn from the
 * audit whose facts lost their version, only that some may have.
 */
#include "postgres.h"

#include "audit/reading.h"
#include "base/release.h"

SCD_FUNCTION_INFO(scd_erased_after);

Datum
scd_erased_after(PG_FUNCTION_ARGS)
{
	ScdReading reading = scd_reading_begin(scd_dimension_argument(fcinfo, 0)->relid);
	ScdAlterations since = scd_alterations_after(reading, PG_GETARG_INT64(1));
	bool is_lacking = since.last_erasure >= 0 || since.incomplete != NULL;
	ListCell *cell;

	/* Older lines may name keys that today's columns cannot hold. */
	foreach (cell, since.items)
		is_lacking |= ((const ScdAlteration *) lfirst(cell))->resumes;
	scd_reading_end(reading);
	PG_RETURN_BOOL(is_lacking);
}

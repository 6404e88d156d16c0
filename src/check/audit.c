/*
 * audit.c
 *		Checks that a dimension's log, its stored changes and its rows agree.
 *
 * The log counts each revision's changes, which shows changes that were lost.
 * And the changes must lead to the present rows, which shows rows that were lost.
 * A row that came or went unrecorded, and that no revision mentions, leaves no trace.
 */
#include "postgres.h"

#include "audit/past.h"
#include "base/release.h"

SCD_FUNCTION_INFO(scd_verify_audit);

Datum
scd_verify_audit(PG_FUNCTION_ARGS)
{
	ScdReading reading = scd_reading_begin(PG_GETARG_OID(0));
	ScdPast past = {SCD_TABLE_DIMENSION, reading.dim->audit_from, SCD_CHANGES,
					.last = PG_INT64_MAX};

	if (reading.dim->audit_from < PG_INT64_MAX)
		scd_visit_past(reading, past, NULL, NULL);
	scd_reading_end(reading);
	PG_RETURN_VOID();
}

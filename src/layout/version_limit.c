/*
 * version_limit.c
 *		Refuses a time whose versions are gone, also for a reader who cannot open the state.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/support.h"
#include "utils/timestamp.h"

SCD_FUNCTION_INFO(scd_is_kept);

/* It lasts for one query. */
typedef struct Kept
{
	Oid dimension;
	TimestampTz since;
} Kept;

Datum
scd_is_kept(PG_FUNCTION_ARGS)
{
	Oid dimension = PG_GETARG_OID(0);
	TimestampTz at = PG_GETARG_TIMESTAMPTZ(2);
	Kept *kept = fcinfo->flinfo->fn_extra;

	if (at >= PG_GETARG_TIMESTAMPTZ(1))
		PG_RETURN_BOOL(true);
	if (kept == NULL)
		kept = fcinfo->flinfo->fn_extra =
			MemoryContextAllocZero(fcinfo->flinfo->fn_mcxt, sizeof(Kept));
	if (kept->dimension != dimension || at < kept->since)
		*kept =
			(Kept){dimension,
				   DatumGetTimestampTz(scd_ask_as_owner(fcinfo,
														"SELECT scd_internal.kept_since($1, $3)"))};
	PG_RETURN_BOOL(true);
}

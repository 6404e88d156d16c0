/*
 * present.c
 *		The time at which readers and links look for the version that is valid now.
 *
 * Loads date their versions by the clock. A statement can see some that began after
 * it did, if it waited for a lock or runs in a procedure, so neither now() nor
 * statement_timestamp() would do. This reads the clock once for each snapshot:
 * after it was taken, and with one answer for both ends of a period.
 */
#include "postgres.h"

#include "access/xact.h"
#include "base/release.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

SCD_FUNCTION_INFO(scd_present);

Datum
scd_present(PG_FUNCTION_ARGS)
{
	static int64 last_seen[5];
	static TimestampTz present;
	Snapshot snapshot = GetActiveSnapshot();
	int64 seen[] = {GetCurrentStatementStartTimestamp(), snapshot->curcid, snapshot->xmax,
					snapshot->xcnt, snapshot->subxcnt};

	if (memcmp(seen, last_seen, sizeof(seen)) != 0)
	{
		memcpy(last_seen, seen, sizeof(seen));
		present = GetCurrentTimestamp();
	}
	PG_RETURN_TIMESTAMPTZ(present);
}

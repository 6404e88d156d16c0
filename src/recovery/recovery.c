/*
 * recovery.c
 *		What a restore, an erasure and a prune do before and after their work.
 */
#include "postgres.h"

#include "access/xact.h"
#include "base/release.h"
#include "layout/rights.h"
#include "layout/sharded.h"
#include "miscadmin.h"
#include "recovery/recovery.h"
#include "storage/locks.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_pause_writers);

static ScdRecovery
begin(Oid relid, const char *operation, void (*check_caller)(Oid))
{
	ScdRecovery recovery;

	check_caller(relid);
	PreventCommandIfReadOnly(operation);
	scd_require_read_committed(operation);
	scd_require_idle(scd_dimension(relid), operation);
	scd_lock_queue(relid);
	/* Before the activity, whose writes the reading leaves out. */
	recovery.shards =
		scd_dimension(relid)->is_sharded ? scd_shards_open(scd_dimension(relid)) : NULL;
	recovery.activity =
		scd_activity_begin(scd_lock_out_writers(relid), operation, GetCurrentCommandId(false));
	/* The owner may have changed during the wait. */
	check_caller(relid);
	recovery.reading = scd_reading_begin(relid);
	PushCopiedSnapshot(recovery.reading.snapshot);
	return recovery;
}

static Oid
unsharded(Oid relid, const char *operation)
{
	if (scd_dimension(relid)->is_sharded)
		scd_report_sharded(relid, operation);
	return relid;
}

ScdRecovery
scd_recovery_begin(Oid relid, const char *operation)
{
	return begin(unsharded(relid, operation), operation, scd_require_ownership);
}

ScdRecovery
scd_recovery_begin_anywhere(Oid relid, const char *operation)
{
	return begin(relid, operation, scd_require_ownership);
}

static void
require_insertion(Oid relid)
{
	scd_require_privileges(scd_dimension(relid), ACL_SELECT | ACL_INSERT);
}

ScdRecovery
scd_recovery_begin_inserting(Oid relid, const char *operation)
{
	return begin(unsharded(relid, operation), operation, require_insertion);
}

void
scd_recovery_end(ScdRecovery recovery)
{
	PopActiveSnapshot();
	scd_reading_end(recovery.reading);
	MemoryContextDelete(recovery.activity);
}

Datum
scd_pause_writers(PG_FUNCTION_ARGS)
{
	scd_recovery_end(scd_recovery_begin_anywhere(PG_GETARG_OID(0), "a prune"));
	PG_RETURN_VOID();
}

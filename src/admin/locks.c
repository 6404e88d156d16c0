/*
 * locks.c
 *		Takes a table's lock and its place in the queue, for a change of configuration.
 *
 * A transaction that has read the table can go on to load or restore it, so it
 * takes the two locks in one order, and a plain load in the other. Waiting for
 * either lock while holding the other could therefore deadlock.
 */
#include "postgres.h"

#include "admin/locks.h"
#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_class.h"
#include "fmgr.h"
#include "internals/internals.h"
#include "storage/lmgr.h"
#include "storage/locks.h"

/* Beside the two of storage/locks.c. */
#define GRANTS_LOCK 3

SCD_FUNCTION_INFO(scd_lock_for_configuration);
SCD_FUNCTION_INFO(scd_trim_in_turn);

/* (table, readers too) */
Datum
scd_lock_for_configuration(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	LOCKMODE mode = PG_GETARG_BOOL(1) ? AccessExclusiveLock : ShareRowExclusiveLock;

	scd_require_ownership(relid);
	for (;;)
	{
		scd_hold(relid, mode);
		if (scd_try_lock_queue(relid))
			break;
		UnlockRelationOid(relid, mode);
		scd_lock_queue(relid);
		if (ConditionalLockRelationOid(relid, mode))
			break;
		scd_unlock_queue(relid);
	}
	scd_require_ownership(relid);
	PG_RETURN_VOID();
}

void
scd_lock_grants(Oid relid)
{
	LockDatabaseObject(RelationRelationId, relid, GRANTS_LOCK, ExclusiveLock);
}

static void
trim_grants(void *relid)
{
	(void) scd_query(SCD_MAY_WRITE, "SELECT scd_internal.trim_grants(%u, false)", *(Oid *) relid);
}

Datum
scd_trim_in_turn(PG_FUNCTION_ARGS)
{
	scd_lock_grants(PG_GETARG_OID(0));
	scd_at_read_committed(trim_grants, &(Oid){PG_GETARG_OID(0)});
	PG_RETURN_VOID();
}

/*
 * hold.c
 *		Locks a table that may be dropped during the wait.
 */
#include "postgres.h"

#include "base/hold.h"
#include "base/release.h"
#include "fmgr.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

SCD_FUNCTION_INFO(scd_held);

void
scd_hold(Oid relid, LOCKMODE mode)
{
	const char *name = get_rel_name(relid);

	LockRelationOid(relid, mode);
	if (get_rel_name(relid) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				name != NULL ? errmsg("table \"%s\" was dropped during the wait for its lock", name)
							 : errmsg("relation with OID %u does not exist", relid));
}

Datum
scd_held(PG_FUNCTION_ARGS)
{
	scd_hold(PG_GETARG_OID(0), AccessShareLock);
	PG_RETURN_OID(PG_GETARG_OID(0));
}

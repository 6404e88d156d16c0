/*
 * mirror.c
 *		Recognises logical replication that copies the whole of scd's state.
 *
 * A subscription that brings scd_dimensions brings the side tables too. The
 * triggers then have nothing to add: revisions of their own would collide with
 * the publisher's, and a dimension's rows may arrive before its catalog row.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "base/release.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_subscription_rel.h"
#include "commands/extension.h"
#include "layout/mirror.h"
#include "replication/logicalworker.h"
#include "replication/worker_internal.h"
#include "utils/lsyscache.h"

SCD_FUNCTION_INFO(scd_sql_is_mirroring);

static Oid
catalog_table(void)
{
	Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
	HeapTuple scd = get_catalog_object_by_oid(extensions, Anum_pg_extension_oid,
											  get_extension_oid("scd", false));
	Oid schema = ((Form_pg_extension) GETSTRUCT(scd))->extnamespace;

	table_close(extensions, AccessShareLock);
	return get_relname_relid("scd_dimensions", schema);
}

bool
scd_is_subscribed(Oid relid)
{
	XLogRecPtr unused;

	return IsLogicalWorker() &&
		   GetSubscriptionRelState(MySubscription->oid, relid, &unused) != SUBREL_STATE_UNKNOWN;
}

bool
scd_is_mirroring(void)
{
	return IsLogicalWorker() && scd_is_subscribed(catalog_table());
}

Datum
scd_sql_is_mirroring(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(scd_is_mirroring());
}

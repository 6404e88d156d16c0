/*
 * sharded.c
 *		Whether the rows of a table lie on other servers.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "base/release.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "fmgr.h"
#include "layout/sharded.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_refuse_citus);
SCD_FUNCTION_INFO(scd_refuse_sharded);

bool
scd_is_sharded(Oid relid)
{
	ListCell *cell;

	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return false;
	foreach (cell, find_all_inheritors(relid, NoLock, NULL))
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			return true;
	return false;
}

void
scd_report_sharded(Oid relid, const char *operation)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("%s does not work on the coordinator of \"%s\", whose rows lie on shards", operation,
			   get_rel_name(relid)),
		errhint("Connect to the shard that holds the key, or to each in turn, and do it there."));
}

/* Citus keeps a table's rows in others, and leaves it empty. scd writes below the planner. */
void
scd_require_not_citus(Oid relid)
{
	Oid catalog = get_relname_relid("pg_dist_partition", PG_CATALOG_NAMESPACE);
	Relation partitions;
	ScanKeyData key;
	SysScanDesc scan;

	if (!OidIsValid(catalog))
		return;
	partitions = table_open(catalog, AccessShareLock);
	ScanKeyInit(&key, get_attnum(catalog, "logicalrelid"), BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(partitions, InvalidOid, false, SnapshotSelf, 1, &key);
	if (systable_getnext(scan) != NULL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("table \"%s\" is managed by Citus, and cannot be a dimension or a linked "
				   "fact table",
				   get_rel_name(relid)),
			errdetail("Citus also takes over a table that has a foreign key to or from a "
					  "reference table."),
			errhint("Drop such foreign keys, and call undistribute_table. To spread a dimension "
					"over servers, give it postgres_fdw partitions."));
	systable_endscan(scan);
	table_close(partitions, AccessShareLock);
}

Datum
scd_refuse_sharded(PG_FUNCTION_ARGS)
{
	if (scd_is_sharded(PG_GETARG_OID(0)))
		scd_report_sharded(PG_GETARG_OID(0), TextDatumGetCString(PG_GETARG_DATUM(1)));
	PG_RETURN_VOID();
}

Datum
scd_refuse_citus(PG_FUNCTION_ARGS)
{
	scd_require_not_citus(PG_GETARG_OID(0));
	PG_RETURN_VOID();
}

/*
 * sharded.c
 *		Dimensions whose rows lie on other servers, and the shard that this backend is serving.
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
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_refuse_citus);
SCD_FUNCTION_INFO(scd_refuse_sharded);
SCD_FUNCTION_INFO(scd_served_entry);

ScdServed *scd_served;

int64
scd_stride_next(ScdStride *stride)
{
	stride->last = stride->next;
	stride->next += stride->step;
	return stride->last;
}

Datum
scd_served_entry(PG_FUNCTION_ARGS)
{
	if (scd_served == NULL || scd_served->relid != PG_GETARG_OID(0))
		PG_RETURN_NULL();
	return datumCopy(scd_served->entry, false, -1);
}

bool
scd_has_foreign_partitions(Oid relid)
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
	if (scd_has_foreign_partitions(relid))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("%s does not work on \"%s\", which has foreign partitions", operation,
				   get_rel_name(relid)),
			errhint("Use plain partitions, or Citus. For the shards of scd 1.1, run "
					"examples/gather.sql to bring them onto one server, and then scd_distribute "
					"to spread them. docs/citus.md has the steps."));
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("%s does not work on distributed dimension \"%s\"", operation,
				   get_rel_name(relid)),
			errhint("docs/citus.md lists what does."));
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
			errmsg("table \"%s\" is managed by Citus, but is no distributed dimension here",
				   get_rel_name(relid)),
			errhint("Connect to the coordinator. There, register a table while it is local, and "
					"then call scd_distribute."));
	systable_endscan(scan);
	table_close(partitions, AccessShareLock);
}

Datum
scd_refuse_sharded(PG_FUNCTION_ARGS)
{
	scd_report_sharded(PG_GETARG_OID(0), TextDatumGetCString(PG_GETARG_DATUM(1)));
	PG_RETURN_VOID();
}

Datum
scd_refuse_citus(PG_FUNCTION_ARGS)
{
	scd_require_not_citus(PG_GETARG_OID(0));
	PG_RETURN_VOID();
}

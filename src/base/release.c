/*
 * release.c
 *		Refuses the SQL of another release.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "base/release.h"
#include "catalog/pg_extension.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

SCD_FUNCTION_INFO(scd_stored_format);

static char *
installed_version(void)
{
	Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
	char *version = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;
	bool isnull;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("scd"));
	scan = systable_beginscan(extensions, ExtensionNameIndexId, true, NULL, 1, &key);
	if ((row = systable_getnext(scan)) != NULL)
		version = TextDatumGetCString(heap_getattr(row, Anum_pg_extension_extversion,
												   RelationGetDescr(extensions), &isnull));
	systable_endscan(scan);
	table_close(extensions, AccessShareLock);
	return version;
}

bool
scd_awaits_update(void)
{
	const char *installed = installed_version();

	return installed != NULL && strcmp(installed, SCD_VERSION) != 0;
}

void
scd_require_update(void)
{
	if (scd_awaits_update())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the files of scd are version %s, but this database has version %s",
					   SCD_VERSION, installed_version()),
				errhint(SCD_UPDATE_HINT));
}

const Pg_finfo_record *
scd_function_info(void)
{
	static const Pg_finfo_record version_1 = {1};

	scd_require_update();
	return &version_1;
}

Datum
scd_stored_format(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(SCD_FORMAT);
}

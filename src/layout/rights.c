/*
 * rights.c
 *		Privilege checks, and the triggers that protect catalog and side tables.
 */
#include "postgres.h"

#include "base/release.h"
#include "executor/spi.h"
#include "layout/rights.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/rls.h"
#include "utils/syscache.h"

SCD_FUNCTION_INFO(scd_protect_catalog);
SCD_FUNCTION_INFO(scd_protect_side_table);

static bool
has_privilege_on_all_columns(Oid relid, AclMode privilege)
{
	return pg_class_aclcheck(relid, GetUserId(), privilege) == ACLCHECK_OK ||
		   (privilege != ACL_DELETE &&
			pg_attribute_aclcheck_all(relid, GetUserId(), privilege, ACLMASK_ALL) == ACLCHECK_OK);
}

/* The privileges must cover the whole table: every column and every row. */
void
scd_require_privileges(const ScdDimension *dim, AclMode privileges)
{
	static const struct
	{
		AclMode mode;
		const char *name;
	} kinds[] = {{ACL_SELECT, "SELECT"},
				 {ACL_INSERT, "INSERT"},
				 {ACL_UPDATE, "UPDATE"},
				 {ACL_DELETE, "DELETE"}};

	for (size_t i = 0; i < lengthof(kinds); i++)
		if ((privileges & kinds[i].mode) &&
			!has_privilege_on_all_columns(dim->relid, kinds[i].mode))
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("permission denied for dimension %s", dim->name),
					errhint("This needs the %s privilege on the whole table.", kinds[i].name));
	if (check_enable_rls(dim->relid, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("row-level security could hide rows of dimension %s", dim->name),
				errhint("Use a role that bypasses the table's policies."));
}

/* Whether an error message may show a key and its periods. */
bool
scd_can_read_key(const ScdDimension *dim)
{
	if (check_enable_rls(dim->relid, InvalidOid, true) == RLS_ENABLED)
		return false;
	if (pg_class_aclcheck(dim->relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK)
		return true;
	for (int i = 0; i < dim->desc->natts; i++)
		if ((dim->columns[i].role == SCD_ROLE_KEY || i == dim->period.from ||
			 i == dim->period.to) &&
			pg_attribute_aclcheck(dim->relid, (AttrNumber) (i + 1), GetUserId(), ACL_SELECT) !=
				ACLCHECK_OK)
			return false;
	return true;
}

int
scd_errdetail_key(const ScdDimension *dim, const ScdRow *row)
{
	return scd_can_read_key(dim) ? errdetail("Key %s.", scd_row_key_text(dim, row)) : 0;
}

static const TriggerData *
trigger_call(FunctionCallInfo fcinfo)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function must be called as a trigger"));
	return (const TriggerData *) fcinfo->context;
}

static void
claim_table(Oid relid)
{
	scd_require_ownership(relid);
	CacheInvalidateRelcacheByRelid(relid);
}

/* InvalidOid where there is no row, or the column is null. */
static Oid
table_in(HeapTuple row, int attnum, TupleDesc desc)
{
	bool isnull = true;
	Datum relid = row != NULL ? heap_getattr(row, attnum, desc, &isnull) : 0;

	return isnull ? InvalidOid : DatumGetObjectId(relid);
}

/*
 * Every table that the row names must be the caller's. It may go on naming a
 * dropped one, but not take up an unused OID, which could become anyone's table.
 */
Datum
scd_protect_catalog(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = trigger_call(fcinfo);
	TupleDesc desc = RelationGetDescr(trigger->tg_relation);
	bool inserting = TRIGGER_FIRED_BY_INSERT(trigger->tg_event);
	HeapTuple before = inserting ? NULL : trigger->tg_trigtuple;
	HeapTuple after = inserting ? trigger->tg_trigtuple : trigger->tg_newtuple;

	for (int attnum = 1; attnum <= desc->natts; attnum++)
	{
		Oid former;
		Oid named;

		if (SPI_gettypeid(desc, attnum) != REGCLASSOID)
			continue;
		former = table_in(before, attnum, desc);
		named = table_in(after, attnum, desc);
		if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(former)))
			claim_table(former);
		if (OidIsValid(named) && named != former)
			claim_table(named);
	}
	return PointerGetDatum(after != NULL ? after : before);
}

/* Keeps out roles such as pg_write_all_data, which no REVOKE reaches. */
Datum
scd_protect_side_table(PG_FUNCTION_ARGS)
{
	Relation table = trigger_call(fcinfo)->tg_relation;

	scd_require_ownership(RelationGetRelid(table));
	/* See ScdSharedTimes. */
	CacheInvalidateRelcache(table);
	return PointerGetDatum(NULL);
}

/*
 * owner.c
 *		Whether the caller owns a relation.
 */
#include "postgres.h"

#include "base/compat.h"
#include "base/support.h"
#include "catalog/objectaddress.h"
#include "executor/spi.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

PG_FUNCTION_INFO_V1(scd_require_owner);

void
scd_require_ownership(Oid relid)
{
	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	if (!compat_owns_relation(relid))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)),
					   get_rel_name(relid));
}

ScdIdentity
scd_become_owner(Oid relid)
{
	HeapTuple class = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	ScdIdentity caller;

	if (!HeapTupleIsValid(class))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	GetUserIdAndSecContext(&caller.user, &caller.security);
	SetUserIdAndSecContext(((Form_pg_class) GETSTRUCT(class))->relowner,
						   caller.security | SECURITY_LOCAL_USERID_CHANGE |
							   SECURITY_RESTRICTED_OPERATION);
	ReleaseSysCache(class);
	return caller;
}

void
scd_resume_identity(ScdIdentity identity)
{
	SetUserIdAndSecContext(identity.user, identity.security);
}

Datum
scd_ask_as_owner(FunctionCallInfo fcinfo, const char *sql)
{
	Oid types[FUNC_MAX_ARGS];
	Datum arguments[FUNC_MAX_ARGS];
	ScdIdentity caller = scd_become_owner(PG_GETARG_OID(0));
	int level = NewGUCNestLevel();
	Datum answer;

	for (int i = 0; i < PG_NARGS(); i++)
	{
		types[i] = get_fn_expr_argtype(fcinfo->flinfo, i);
		arguments[i] = PG_GETARG_DATUM(i);
	}
	SetUserIdAndSecContext(GetUserId(), caller.security | SECURITY_LOCAL_USERID_CHANGE |
											SECURITY_RESTRICTED_OPERATION | SECURITY_NOFORCE_RLS);
	SPI_connect();
	SPI_execute_with_args(sql, PG_NARGS(), types, arguments, NULL, true, 1);
	answer = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &fcinfo->isnull);
	if (!fcinfo->isnull)
		answer = SPI_datumTransfer(answer, TupleDescAttr(SPI_tuptable->tupdesc, 0)->attbyval,
								   TupleDescAttr(SPI_tuptable->tupdesc, 0)->attlen);
	SPI_finish();
	AtEOXact_GUC(false, level);
	scd_resume_identity(caller);
	return answer;
}

Datum
scd_require_owner(PG_FUNCTION_ARGS)
{
	scd_require_ownership(PG_GETARG_OID(0));
	PG_RETURN_VOID();
}

/*
 * support.c
 *		What the extension's SQL functions cannot do in SQL.
 */
#include "postgres.h"

#include "base/release.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

PG_FUNCTION_INFO_V1(scd_fail);
SCD_FUNCTION_INFO(scd_equality);

static char *
text_argument(FunctionCallInfo fcinfo, int argument)
{
	return PG_ARGISNULL(argument) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(argument));
}

Datum
scd_fail(PG_FUNCTION_ARGS)
{
	const char *code = text_argument(fcinfo, 0);
	const char *message = text_argument(fcinfo, 1);
	const char *detail = text_argument(fcinfo, 2);
	const char *hint = text_argument(fcinfo, 3);

	if (code == NULL || strlen(code) != 5 || message == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("an error needs a five-character SQLSTATE and a message"));
	ereport(ERROR, errcode(MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4])),
			errmsg_internal("%s", message), detail ? errdetail_internal("%s", detail) : 0,
			hint ? errhint("%s", hint) : 0);
	PG_RETURN_VOID();
}

Datum
scd_equality(PG_FUNCTION_ARGS)
{
	Oid type = PG_GETARG_OID(2);
	Oid equal = lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;
	StringInfoData sql;

	if (!OidIsValid(equal))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("could not identify an equality operator for type %s",
					   format_type_be(type)));
	initStringInfo(&sql);
	generate_operator_clause(&sql, text_argument(fcinfo, 0), type, equal, text_argument(fcinfo, 1),
							 type);
	PG_RETURN_TEXT_P(cstring_to_text(sql.data));
}

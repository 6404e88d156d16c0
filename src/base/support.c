/*
 * support.c
 *		Small things that every layer asks of PostgreSQL, in C or in SQL.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "base/release.h"
#include "base/support.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "funcapi.h"
#include "lib/stringinfo.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

PG_FUNCTION_INFO_V1(scd_fail);
SCD_FUNCTION_INFO(scd_equality);
SCD_FUNCTION_INFO(scd_held);

char *
scd_text_argument(FunctionCallInfo fcinfo, int argument)
{
	return PG_ARGISNULL(argument) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(argument));
}

Datum
scd_result_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
	TupleDesc desc;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, nulls));
}

List *
scd_texts_of(Datum array)
{
	ArrayIterator elements = array_create_iterator(DatumGetArrayTypeP(array), 0, NULL);
	NullableDatum element;
	List *texts = NIL;

	while (array_iterate(elements, &element.value, &element.isnull))
		texts = lappend(texts, element.isnull ? NULL : TextDatumGetCString(element.value));
	return texts;
}

Datum
scd_text_array(const List *texts)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach (cell, texts)
		(void) accumArrayResult(array, lfirst(cell) ? CStringGetTextDatum(lfirst(cell)) : (Datum) 0,
								lfirst(cell) == NULL, TEXTOID, CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

Datum
scd_text_value(Oid type, int32 typmod, const char *text)
{
	Oid input;
	Oid parameter;

	getTypeInputInfo(type, &input, &parameter);
	return OidInputFunctionCall(input, unconstify(char *, text), parameter, typmod);
}

char *
scd_relation_sql(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

Oid
scd_root_of(Oid relid)
{
	List *ancestors = get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;

	return ancestors != NIL ? llast_oid(ancestors) : relid;
}

Datum
scd_fail(PG_FUNCTION_ARGS)
{
	const char *code = scd_text_argument(fcinfo, 0);
	const char *message = scd_text_argument(fcinfo, 1);
	const char *detail = scd_text_argument(fcinfo, 2);
	const char *hint = scd_text_argument(fcinfo, 3);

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
	generate_operator_clause(&sql, scd_text_argument(fcinfo, 0), type, equal,
							 scd_text_argument(fcinfo, 1), type);
	PG_RETURN_TEXT_P(cstring_to_text(sql.data));
}

/* scd knows its triggers by their functions. */
bool
scd_is_own_function(Oid function, const char *name)
{
	return get_func_namespace(function) == get_namespace_oid("scd_internal", false) &&
		   (name == NULL || strcmp(get_func_name(function), name) == 0);
}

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

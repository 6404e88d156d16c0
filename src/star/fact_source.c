/*
 * fact_source.c
 *		The columns of the source of a fact load.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/plancache.h"

SCD_FUNCTION_INFO(scd_describe_query);

static bool
is_plain_select(List *statements)
{
	CachedPlanSource *statement;
	Query *query;

	if (list_length(statements) != 1)
		return false;
	statement = linitial(statements);
	if (list_length(statement->query_list) != 1)
		return false;
	query = linitial_node(Query, statement->query_list);
	return query->commandType == CMD_SELECT && !query->hasModifyingCTE && query->rowMarks == NIL;
}

Datum
scd_describe_query(PG_FUNCTION_ARGS)
{
	char *sql = text_to_cstring(PG_GETARG_TEXT_PP(0));
	MemoryContext caller = CurrentMemoryContext;
	ArrayBuildState *names = initArrayResult(TEXTOID, caller, true);
	ArrayBuildState *types = initArrayResult(REGTYPEOID, caller, true);
	List *statements;
	CachedPlanSource *statement;
	int length;
	Datum values[3];
	bool nulls[3] = {false};

	SPI_connect();
	statements = SPI_plan_get_plan_sources(SPI_prepare(sql, 0, NULL));
	if (!is_plain_select(statements))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("query must be one read-only SELECT"));

	statement = linitial(statements);
	for (int i = 0; i < statement->resultDesc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(statement->resultDesc, i);

		accumArrayResult(names, CStringGetTextDatum(NameStr(column->attname)), false, TEXTOID,
						 caller);
		accumArrayResult(types, ObjectIdGetDatum(column->atttypid), false, REGTYPEOID, caller);
	}
	sql += statement->raw_parse_tree->stmt_location;
	length = statement->raw_parse_tree->stmt_len;
	SPI_finish();

	/* A statement that no semicolon ends has no length. */
	values[0] =
		PointerGetDatum(length > 0 ? cstring_to_text_with_len(sql, length) : cstring_to_text(sql));
	values[1] = makeArrayResult(names, caller);
	values[2] = makeArrayResult(types, caller);
	return scd_result_row(fcinfo, values, nulls);
}

/* The type and the zone are constants of the call, so they are looked up once. */

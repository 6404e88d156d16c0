/*
 * versions.c
 *		Reads the versions that lie in a scope.
 *
 * This is a query, so that the planner can use any index and prune partitions.
 * It has no join, and at worst is a scan of the table.
 */
#include "postgres.h"

#include "base/support.h"
#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "scope/scope.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

/* Adds "column = ANY (values)", if every cell has a value for it and the type allows. */
static void
add_condition(StringInfo conditions, ParamListInfo arguments, const ScdScope *scope, int position)
{
	const ScdColumn *column = &scope->dim->columns[position];
	Oid type = getBaseType(column->type);
	Oid equal = lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;
	ArrayBuildState *values = initArrayResult(type, CurrentMemoryContext, false);
	Oid left;
	Oid right;
	ListCell *cell;

	if (!OidIsValid(equal) || !OidIsValid(get_array_type(type)))
		return;
	foreach (cell, scope->cells)
	{
		const ScdRow *row = ((const ScdCell *) lfirst(cell))->values;

		if (row->isnull[position])
			return;
		(void) accumArrayResult(values, row->values[position], false, type, CurrentMemoryContext);
	}
	arguments->params[arguments->numParams++] =
		(ParamExternData){makeArrayResult(values, CurrentMemoryContext), false, PARAM_FLAG_CONST,
						  get_array_type(type)};
	appendStringInfoString(conditions, conditions->len ? " AND " : "");
	/* Given the operator's own types, it adds no casts. */
	op_input_types(equal, &left, &right);
	generate_operator_clause(conditions, quote_identifier(column->name), left, equal,
							 psprintf("ANY ($%d)", arguments->numParams), right);
}

/* Its rows have the table's layout, as far as a load needs it. */
static char *
query_sql(const ScdDimension *dim, const char *conditions)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < dim->desc->natts; i++)
		appendStringInfo(&sql, "%s%s", i ? ", " : "SELECT ",
						 scd_column_traits(dim, i)->origin == SCD_FROM_SOURCE ||
								 i == dim->period.from || i == dim->period.to
							 ? quote_identifier(dim->columns[i].name)
							 : "NULL");
	appendStringInfo(&sql, " FROM %s WHERE %s", scd_relation_sql(dim->relid), conditions);
	return sql.data;
}

static Tuplestorestate *
run_query(const char *sql, ParamListInfo arguments, Snapshot snapshot)
{
	Tuplestorestate *rows = tuplestore_begin_heap(false, false, work_mem);
	SPIExecuteOptions execution = {arguments, .read_only = true,
								   .dest = CreateTuplestoreDestReceiver()};

	SetTuplestoreDestReceiverParams(execution.dest, rows, CurrentMemoryContext, false, NULL, NULL);
	PushActiveSnapshot(snapshot);
	SPI_connect();
	if (SPI_execute_extended(sql, &execution) < 0)
		elog(ERROR, "could not read the versions in a scope");
	SPI_finish();
	PopActiveSnapshot();
	return rows;
}

ScdScan *
scd_scope_scan(const ScdDimension *dim, const ScdScope *scope, Snapshot snapshot)
{
	ScdColumnList columns =
		scope ? ((const ScdCell *) linitial(scope->cells))->columns : (ScdColumnList){0};
	ParamListInfo arguments = makeParamList(columns.count);
	StringInfoData conditions;

	initStringInfo(&conditions);
	arguments->numParams = 0;
	for (int i = 0; i < columns.count; i++)
		add_condition(&conditions, arguments, scope, columns.positions[i]);
	if (conditions.len == 0)
		return scd_scan_begin(dim->relid, dim->desc, snapshot);
	return scd_scan_store(run_query(query_sql(dim, conditions.data), arguments, snapshot),
						  dim->desc);
}

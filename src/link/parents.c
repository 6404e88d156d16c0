/*
 * parents.c
 *		Runs the query of scd_internal.follow_sql for one row after another.
 *
 * It is started once, and rescanned for each row, like the inner side of a nested loop.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "layout/period.h"
#include "link/links.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"

/* The parameters are the row's columns, and then the ends of its period. */
QueryDesc *
scd_parents_begin(const ScdDimension *dim)
{
	char *sql =
		*(char **) linitial(scd_link_rows("SELECT scd_internal.follow_sql(%u)", dim->relid));
	int count = dim->desc->natts + 2;
	ParamListInfo parameters = makeParamList(count);
	Oid *types = palloc(count * sizeof(Oid));
	ScdOwnership ownership = scd_ownership_begin(dim->relid);
	List *queries;
	QueryDesc *lookup;

	for (int i = 0; i < count; i++)
	{
		types[i] = i < count - 2 && OidIsValid(dim->columns[i].type) ? dim->columns[i].type
																	 : TIMESTAMPTZOID;
		parameters->params[i] = (ParamExternData){.isnull = true, .ptype = types[i]};
	}
	queries =
		pg_analyze_and_rewrite_fixedparams(linitial(pg_parse_query(sql)), sql, types, count, NULL);
	lookup =
		CreateQueryDesc(pg_plan_query(linitial(queries), sql, 0, NULL), sql, GetActiveSnapshot(),
						InvalidSnapshot, None_Receiver, parameters, NULL, 0);
	ExecutorStart(lookup, EXEC_FLAG_SKIP_TRIGGERS);
	scd_ownership_end(ownership);
	return lookup;
}

void
scd_parents_seek(QueryDesc *lookup, const ScdDimension *dim, const ScdRow *row)
{
	ParamExternData *parameter = lookup->params->params;

	for (int i = 0; i < dim->desc->natts; i++, parameter++)
	{
		parameter->value = row->values[i];
		parameter->isnull = row->isnull[i];
	}
	parameter[0].value = TimestampTzGetDatum(scd_row_start(dim, row));
	parameter[1].value = TimestampTzGetDatum(scd_row_end(dim, row));
	parameter[0].isnull = parameter[1].isnull = false;
	ExecutorRewind(lookup);
}

void
scd_parents_end(QueryDesc *lookup)
{
	ExecutorFinish(lookup);
	ExecutorEnd(lookup);
	FreeQueryDesc(lookup);
}

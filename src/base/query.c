/*
 * query.c
 *		Runs a statement that needs no parameters, or a plan that was made by hand.
 */
#include "postgres.h"

#include "base/compat.h"
#include "base/support.h"
#include "executor/spi.h"
#include "utils/snapmgr.h"

List *
scd_query(ScdQuerying how, const char *format, ...)
{
	MemoryContext caller = CurrentMemoryContext;
	StringInfoData sql;
	List *rows = NIL;
	int lacking = 0;
	int status;

	initStringInfo(&sql);
	do
	{
		va_list arguments;

		enlargeStringInfo(&sql, lacking);
		va_start(arguments, format);
		lacking = appendStringInfoVA(&sql, format, arguments);
		va_end(arguments);
	} while (lacking > 0);

	SPI_connect();
	if (how == SCD_READ_LATEST)
		PushActiveSnapshot(GetLatestSnapshot());
	status = SPI_execute(sql.data, how != SCD_MAY_WRITE, 0);
	if (status < 0)
		elog(ERROR, "could not run a statement: %s", SPI_result_code_string(status));
	if (how == SCD_READ_LATEST)
		PopActiveSnapshot();
	MemoryContextSwitchTo(caller);
	for (uint64 n = 0; SPI_tuptable != NULL && n < SPI_processed; n++)
	{
		char **row = palloc0(SCD_QUERY_FIELDS * sizeof(char *));

		for (int i = 0; i < Min(SPI_tuptable->tupdesc->natts, SCD_QUERY_FIELDS); i++)
			row[i] = SPI_getvalue(SPI_tuptable->vals[n], SPI_tuptable->tupdesc, i + 1);
		rows = lappend(rows, row);
	}
	SPI_finish();
	pfree(sql.data);
	return rows;
}

char *
scd_first_field(const List *rows)
{
	return rows != NIL ? *(char **) linitial(rows) : NULL;
}

uint64
scd_run_plan(PlannedStmt *plan, const char *sql, ParamListInfo parameters)
{
	QueryDesc *run = CreateQueryDesc(plan, sql, GetActiveSnapshot(), InvalidSnapshot, None_Receiver,
									 parameters, NULL, 0);
	uint64 rows;

	ExecutorStart(run, 0);
	compat_executor_run(run);
	rows = run->estate->es_processed;
	ExecutorFinish(run);
	ExecutorEnd(run);
	FreeQueryDesc(run);
	return rows;
}

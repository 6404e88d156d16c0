/*
 * fact_source.c
 *		The columns of the source of a fact load, and the relations that it reads.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "source/source.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/plancache.h"

SCD_FUNCTION_INFO(scd_describe_query);

Datum
scd_describe_query(PG_FUNCTION_ARGS)
{
	const char *sql = scd_fragment_query(scd_text_argument(fcinfo, 0));
	MemoryContext caller = CurrentMemoryContext;
	ArrayBuildState *types = initArrayResult(REGTYPEOID, caller, true);
	ArrayBuildState *relations = initArrayResult(OIDOID, caller, true);
	List *names = NIL;
	CachedPlanSource *statement;
	TupleDesc desc;
	ListCell *cell;

	SPI_connect();
	statement = linitial(SPI_plan_get_plan_sources(SPI_prepare(sql, 0, NULL)));
	MemoryContextSwitchTo(caller);
	desc = CreateTupleDescCopy(statement->resultDesc);
	foreach (cell, statement->relationOids)
		accumArrayResult(relations, ObjectIdGetDatum(lfirst_oid(cell)), false, OIDOID, caller);
	SPI_finish();
	for (int i = 0; i < desc->natts; i++)
	{
		names = lappend(names, NameStr(TupleDescAttr(desc, i)->attname));
		accumArrayResult(types, ObjectIdGetDatum(TupleDescAttr(desc, i)->atttypid), false,
						 REGTYPEOID, caller);
	}
	return scd_result_row(fcinfo,
						  (Datum[]){CStringGetTextDatum(sql), scd_text_array(names),
									makeArrayResult(types, caller),
									makeArrayResult(relations, caller)},
						  (bool[4]){false});
}

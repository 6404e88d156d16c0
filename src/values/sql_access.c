/*
 * sql_access.c
 *		Conversions for loads that are written in SQL.
 *
 * Such a load runs many statements, so the doubts about a table's values are
 * kept for the transaction, from begin_doubts to report_doubts.
 */
#include "postgres.h"

#include "base/release.h"
#include "catalog/pg_type.h"
#include "pgtime.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "values/convert.h"
#include "values/names.h"

SCD_FUNCTION_INFO(scd_advise_rename);
SCD_FUNCTION_INFO(scd_begin_doubts);
SCD_FUNCTION_INFO(scd_converted);
SCD_FUNCTION_INFO(scd_formats_of_columns);
SCD_FUNCTION_INFO(scd_renamed_columns);
SCD_FUNCTION_INFO(scd_report_doubts);

typedef struct TableDoubts
{
	Oid table;
	ScdDoubts *doubts;
	MemoryContextCallback forget;
} TableDoubts;

typedef struct Call
{
	ScdConversion *conversion;
	pg_tz *zone;
} Call;

static List *tables = NIL;

static void
forget_tables(void *unused)
{
	tables = NIL;
}

static ScdDoubts *
doubts_of(Oid table)
{
	MemoryContext caller;
	TableDoubts *fresh;
	ListCell *cell;

	foreach (cell, tables)
		if (((TableDoubts *) lfirst(cell))->table == table)
			return ((TableDoubts *) lfirst(cell))->doubts;
	caller = MemoryContextSwitchTo(TopTransactionContext);
	fresh = palloc(sizeof(TableDoubts));
	*fresh = (TableDoubts){table, scd_doubts_begin(), {forget_tables}};
	MemoryContextRegisterResetCallback(TopTransactionContext, &fresh->forget);
	tables = lappend(tables, fresh);
	MemoryContextSwitchTo(caller);
	return fresh->doubts;
}

Datum
scd_begin_doubts(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	foreach (cell, doubts_of(PG_GETARG_OID(0))->columns)
		memset(((ScdColumnDoubts *) lfirst(cell))->values, 0, sizeof(char *) * SCD_DOUBT_KINDS);
	PG_RETURN_VOID();
}

Datum
scd_report_doubts(PG_FUNCTION_ARGS)
{
	scd_doubts_report(doubts_of(PG_GETARG_OID(0)));
	PG_RETURN_VOID();
}

static char *
text_argument(FunctionCallInfo fcinfo, int argument)
{
	return PG_ARGISNULL(argument) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(argument));
}

/* All arguments but the value are constants of the call. */
static Call *
prepare_call(FunctionCallInfo fcinfo)
{
	MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	Call *call = palloc(sizeof(Call));
	Oid table = PG_ARGISNULL(2) ? InvalidOid : PG_GETARG_OID(2);
	ScdManner manner = {text_argument(fcinfo, 3), text_argument(fcinfo, 5),
						!PG_ARGISNULL(6) && PG_GETARG_BOOL(6),
						!PG_ARGISNULL(7) && PG_GETARG_BOOL(7), .doubts = doubts_of(table)};
	AttrNumber column = manner.column ? get_attnum(table, manner.column) : InvalidAttrNumber;
	ScdType type = {InvalidOid};
	Oid collation;

	call->zone = PG_ARGISNULL(4) ? NULL : pg_tzset(text_argument(fcinfo, 4));
	if (column != InvalidAttrNumber)
	{
		get_atttypetypmodcoll(table, column, &type.oid, &type.typmod, &collation);
		type.oid = getBaseTypeAndTypmod(type.oid, &type.typmod);
	}
	if (call->zone == NULL || column == InvalidAttrNumber ||
		type.oid != get_fn_expr_argtype(fcinfo->flinfo, 1))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a conversion needs a time zone, and a column of the given type"));
	call->conversion =
		scd_conversion_make((ScdType){get_fn_expr_argtype(fcinfo->flinfo, 0), -1}, type, manner);
	MemoryContextSwitchTo(caller);
	return call;
}

static void
name_column(void *call)
{
	errcontext("reading a source value for column \"%s\"",
			   ((Call *) call)->conversion->manner.column);
}

/*
 * Setting TimeZone for the whole load would change the meaning of the user's
 * query and defaults, so the zone is swapped for the one call.
 */
Datum
scd_converted(PG_FUNCTION_ARGS)
{
	pg_tz *callers_zone = session_timezone;
	Call *call = fcinfo->flinfo->fn_extra ? fcinfo->flinfo->fn_extra : prepare_call(fcinfo);
	ErrorContextCallback context = {error_context_stack, name_column, call};
	NullableDatum value;

	fcinfo->flinfo->fn_extra = call;
	/* Leaving PG_TRY takes the context off the stack again. */
	PG_TRY();
	{
		error_context_stack = &context;
		session_timezone = call->zone;
		value = scd_convert(call->conversion, fcinfo->args[0]);
	}
	PG_FINALLY();
	{
		session_timezone = callers_zone;
	}
	PG_END_TRY();
	fcinfo->isnull = value.isnull;
	return value.value;
}

static List *
names_argument(FunctionCallInfo fcinfo, int argument)
{
	List *names = NIL;
	Datum *elements;
	int count = 0;

	if (!PG_ARGISNULL(argument))
		deconstruct_array(PG_GETARG_ARRAYTYPE_P(argument), TEXTOID, -1, false, TYPALIGN_INT,
						  &elements, NULL, &count);
	for (int i = 0; i < count; i++)
		names = lappend(names, TextDatumGetCString(elements[i]));
	return names;
}

static Datum
text_array(const List *values)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach (cell, values)
		(void) accumArrayResult(array, lfirst(cell) ? CStringGetTextDatum(lfirst(cell)) : (Datum) 0,
								lfirst(cell) == NULL, TEXTOID, CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

Datum
scd_renamed_columns(PG_FUNCTION_ARGS)
{
	const List *names = names_argument(fcinfo, 0);
	ScdNameMap rename = scd_name_map("rename", fcinfo->args[1]);

	scd_name_map_require(&rename, "rename", names);
	return text_array(scd_renamed(&rename, names));
}

Datum
scd_formats_of_columns(PG_FUNCTION_ARGS)
{
	List *names = names_argument(fcinfo, 0);
	ScdNameMap formats = scd_name_map("formats", fcinfo->args[1]);
	ListCell *cell;

	scd_name_map_require(&formats, "formats", names);
	foreach (cell, names)
		lfirst(cell) = unconstify(char *, scd_name_map_find(&formats, lfirst(cell)));
	return text_array(names);
}

Datum
scd_advise_rename(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(scd_rename_advice(text_argument(fcinfo, 0),
													   names_argument(fcinfo, 1))));
}

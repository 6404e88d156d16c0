/*
 * sql_access.c
 *		Conversions for loads that are written in SQL.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/support.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "values/convert.h"
#include "values/names.h"
#include "values/spelling.h"

SCD_FUNCTION_INFO(scd_advise_rename);
SCD_FUNCTION_INFO(scd_converted);
SCD_FUNCTION_INFO(scd_formats_of_columns);
SCD_FUNCTION_INFO(scd_renamed_columns);
SCD_FUNCTION_INFO(scd_text_is_padded);

/* All arguments but the value are constants of the call. */
static ScdConversion *
prepare_call(FunctionCallInfo fcinfo)
{
	MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	Oid table = PG_ARGISNULL(2) ? InvalidOid : PG_GETARG_OID(2);
	ScdManner manner = {scd_text_argument(fcinfo, 3),
						PG_ARGISNULL(4) ? NULL : pg_tzset(scd_text_argument(fcinfo, 4)),
						scd_text_argument(fcinfo, 5), !PG_ARGISNULL(6) && PG_GETARG_BOOL(6),
						!PG_ARGISNULL(7) && PG_GETARG_BOOL(7)};
	AttrNumber column = manner.column ? get_attnum(table, manner.column) : InvalidAttrNumber;
	ScdType type = {InvalidOid};
	Oid collation;
	ScdConversion *conversion;

	if (column != InvalidAttrNumber)
	{
		get_atttypetypmodcoll(table, column, &type.oid, &type.typmod, &collation);
		type.oid = getBaseTypeAndTypmod(type.oid, &type.typmod);
	}
	if (manner.zone == NULL || column == InvalidAttrNumber ||
		type.oid != get_fn_expr_argtype(fcinfo->flinfo, 1))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a conversion needs a time zone, and a column of the given type"));
	conversion =
		scd_conversion_make((ScdType){get_fn_expr_argtype(fcinfo->flinfo, 0), -1}, type, manner);
	MemoryContextSwitchTo(caller);
	return conversion;
}

static void
name_column(void *conversion)
{
	errcontext("reading a source value for column \"%s\"",
			   ((ScdConversion *) conversion)->manner.column);
}

Datum
scd_converted(PG_FUNCTION_ARGS)
{
	ErrorContextCallback context = {error_context_stack, name_column};
	NullableDatum value;

	if (fcinfo->flinfo->fn_extra == NULL)
		fcinfo->flinfo->fn_extra = prepare_call(fcinfo);
	context.arg = fcinfo->flinfo->fn_extra;
	error_context_stack = &context;
	value = scd_convert(context.arg, fcinfo->args[0]);
	error_context_stack = context.previous;
	fcinfo->isnull = value.isnull;
	return value.value;
}

Datum
scd_text_is_padded(PG_FUNCTION_ARGS)
{
	const text *value = PG_GETARG_TEXT_PP(0);

	PG_RETURN_BOOL(scd_is_padded(VARDATA_ANY(value), (int) VARSIZE_ANY_EXHDR(value)));
}

Datum
scd_renamed_columns(PG_FUNCTION_ARGS)
{
	const List *names = scd_names_of(fcinfo->args[0]);
	ScdNameMap rename = scd_name_map("rename", fcinfo->args[1]);

	scd_name_map_require(&rename, "rename", names);
	return scd_text_array(scd_renamed(&rename, names));
}

Datum
scd_formats_of_columns(PG_FUNCTION_ARGS)
{
	List *names = scd_names_of(fcinfo->args[0]);
	ScdNameMap formats = scd_name_map("formats", fcinfo->args[1]);
	ListCell *cell;

	scd_name_map_require(&formats, "formats", names);
	foreach (cell, names)
		lfirst(cell) = unconstify(char *, scd_name_map_find(&formats, lfirst(cell)));
	return scd_text_array(names);
}

Datum
scd_advise_rename(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(scd_rename_advice(scd_text_argument(fcinfo, 0),
													   scd_names_of(fcinfo->args[1]))));
}

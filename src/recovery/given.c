/*
 * given.c
 *		Reads the keys and values that a caller gives as JSON objects.
 */
#include "postgres.h"

#include "audit/format.h"
#include "base/release.h"
#include "base/settings.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "recovery/given.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "values/arguments.h"
#include "values/convert.h"

SCD_FUNCTION_INFO(scd_given_key_texts);

Datum
scd_given_argument(FunctionCallInfo fcinfo, int argument, const char *name)
{
	if (PG_ARGISNULL(argument))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" must not be null", name));
	return PG_GETARG_DATUM(argument);
}

static int
position_of(const ScdDimension *dim, const char *name)
{
	int number = SPI_fnumber(dim->desc, name);

	if (number <= 0)
		elog(ERROR, "the columns of dimension %s have changed", dim->name);
	return number - 1;
}

static void
name_argument(void *argument)
{
	errcontext("reading argument \"%s\"", (const char *) argument);
}

/* A query is built whose one row has the values, under the names of their columns. */
static ScdRow *
read_object(const ScdDimension *dim, bool is_to_store, Datum object, const char *argument,
			ScdColumnList *columns)
{
	Oid types[] = {REGCLASSOID, JSONBOID, TEXTOID};
	Datum arguments[] = {ObjectIdGetDatum(dim->relid), object, CStringGetTextDatum(argument)};
	ErrorContextCallback context = {error_context_stack, name_argument,
									unconstify(char *, argument)};
	ScdRow *row = scd_row_make(dim->desc->natts);
	int level = NewGUCNestLevel();
	const char *query;

	columns->positions = palloc(dim->desc->natts * sizeof(int));
	/* As in a load, a time without a zone is in the dimension's. */
	scd_set_nested("TimeZone", pg_get_timezone_name(dim->time_zone));
	/* The query names its types as this path shows them. */
	scd_set_nested("search_path", "pg_catalog, pg_temp");
	SPI_connect();
	SPI_execute_with_args(psprintf("SELECT scd_internal.%s($1, $2, $3)",
								   is_to_store ? "given_values_sql" : "given_key_sql"),
						  lengthof(types), types, arguments, NULL, false, 0);
	query = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);
	error_context_stack = &context;
	SPI_execute(query, false, 0);
	columns->count = SPI_tuptable->tupdesc->natts;
	for (int i = 0; i < columns->count; i++)
	{
		int position = position_of(dim, SPI_fname(SPI_tuptable->tupdesc, i + 1));
		const ScdColumn *column = &dim->columns[position];
		NullableDatum given;

		given.value =
			SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, i + 1, &given.isnull);
		if (SPI_gettypeid(SPI_tuptable->tupdesc, i + 1) == TEXTOID && !scd_is_text(column->type))
			given = scd_convert_argument(column,
										 !is_to_store					? SCD_TO_FIND
										 : column->role == SCD_ROLE_KEY ? SCD_TO_MATCH
																		: SCD_TO_STORE,
										 given);
		columns->positions[i] = position;
		if (!given.isnull)
			scd_row_set(row, position,
						SPI_datumTransfer(given.value, column->by_value, column->length));
	}
	error_context_stack = context.previous;
	SPI_finish();
	AtEOXact_GUC(true, level);
	return row;
}

ScdRow *
scd_given_key(const ScdDimension *dim, Datum object, const char *argument)
{
	ScdColumnList columns;

	return read_object(dim, false, object, argument, &columns);
}

ScdRow *
scd_given_values(const ScdDimension *dim, Datum object, const char *argument,
				 ScdColumnList *columns)
{
	return read_object(dim, true, object, argument, columns);
}

Datum
scd_given_key_texts(PG_FUNCTION_ARGS)
{
	const ScdDimension *dim = scd_dimension_argument(fcinfo, 0);
	const ScdRow *key =
		scd_given_key(dim, scd_given_argument(fcinfo, 1, "business_key"), "business_key");
	Datum texts[INDEX_MAX_KEYS];
	int level = scd_format_pin_settings();

	for (int i = 0; i < dim->key.count; i++)
		texts[i] = CStringGetTextDatum(scd_value_text(dim->columns[dim->key.positions[i]].type,
													  key->values[dim->key.positions[i]]));
	scd_format_unpin_settings(level);
	PG_RETURN_ARRAYTYPE_P(construct_array(texts, dim->key.count, TEXTOID, -1, false, TYPALIGN_INT));
}

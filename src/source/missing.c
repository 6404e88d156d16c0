/*
 * missing.c
 *		The values that count as a missing column in their row.
 */
#include "postgres.h"

#include "base/json.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "source/binding.h"
#include "utils/builtins.h"
#include "values/names.h"
#include "values/spelling.h"

ScdMissingValues *
scd_missing_values_make(const ScdOptions *options, TupleDesc source, pg_tz *zone)
{
	ScdMissingValues *missing;
	List *given;

	if (options->missing_values.isnull)
		return NULL;
	given = scd_texts_of(options->missing_values.value);
	missing = palloc(sizeof(ScdMissingValues));
	*missing = (ScdMissingValues){list_member_ptr(given, NULL), options->trim_text == SCD_TRIM_YES,
								  list_difference_ptr(given, list_make1(NULL)),
								  palloc(source->natts * sizeof(ScdConversion *))};
	for (int i = 0; i < source->natts; i++)
		missing->to_text[i] =
			scd_conversion_make((ScdType){TupleDescAttr(source, i)->atttypid, -1},
								(ScdType){TEXTOID, -1},
								(ScdManner){NameStr(TupleDescAttr(source, i)->attname), zone});
	return missing;
}

static bool
is_listed(const ScdMissingValues *missing, Datum value)
{
	char *string = TextDatumGetCString(value);

	return scd_names_include(missing->texts, missing->trims_text ? scd_trim(string) : string);
}

bool
scd_column_is_missing(const ScdMissingValues *missing, int column, NullableDatum value)
{
	if (value.isnull || missing->texts == NIL)
		return value.isnull && missing->has_null;
	value = scd_convert(missing->to_text[column], value);
	return !value.isnull && is_listed(missing, value.value);
}

bool
scd_field_is_missing(const ScdMissingValues *missing, const JsonbValue *value)
{
	if (value->type == jbvNull)
		return missing->has_null;
	return missing->texts != NIL && is_listed(missing, PointerGetDatum(scd_json_text(value)));
}

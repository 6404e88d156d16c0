/*
 * to_json.c
 *		A dimension's values as to_jsonb gives them.
 */
#include "postgres.h"

#include "base/support.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "values/convert.h"

/* One for each column. */
struct ScdToJson
{
	Oid type;
	FmgrInfo to_jsonb;
	bool may_hold_json;
	Datum value; /* converted in place */
};

static bool
may_hold_json(Oid type)
{
	Oid base = getBaseType(type);
	Oid element = get_element_type(base);

	return base == JSONOID || type_is_rowtype(base) ||
		   (OidIsValid(element) && may_hold_json(element));
}

ScdToJson *
scd_to_json_begin(const ScdDimension *dim)
{
	ScdToJson *converters = palloc0(dim->desc->natts * sizeof(ScdToJson));

	for (int i = 0; i < dim->desc->natts; i++)
	{
		const ScdColumn *column = &dim->columns[i];
		List *arguments;

		if (column->role == SCD_ROLE_DROPPED)
			continue;
		arguments = list_make1(makeNullConst(column->type, column->typmod, column->collation));
		fmgr_info(F_TO_JSONB, &converters[i].to_jsonb);
		fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSONB, JSONBOID, arguments, InvalidOid,
												 InvalidOid, COERCE_EXPLICIT_CALL),
						   &converters[i].to_jsonb);
		converters[i].type = column->type;
		converters[i].may_hold_json = may_hold_json(column->type);
	}
	return converters;
}

static void
convert(void *argument)
{
	ScdToJson *converter = argument;

	converter->value = FunctionCall1(&converter->to_jsonb, converter->value);
}

static JsonbValue
number(int64 integer)
{
	return (JsonbValue){.type = jbvNumeric, .val.numeric = int64_to_numeric(integer)};
}

/* Some json is no jsonb, such as "\u0000". It is shown as a string. */
JsonbValue
scd_to_json(ScdToJson *converters, const ScdRow *row, int position)
{
	ScdToJson *converter = &converters[position];
	JsonbValue value = {.type = jbvNull};

	if (row == NULL || row->isnull[position])
		return value;
	converter->value = row->values[position];
	/* to_jsonb would look the type up, print a number to read it again, and wrap the result. */
	switch (converter->type)
	{
		case TEXTOID:
		case VARCHAROID:
			return scd_json_string(TextDatumGetCString(converter->value));
		case TIMESTAMPTZOID:
			return scd_json_string(JsonEncodeDateTime(NULL, converter->value, TIMESTAMPTZOID,
													  NULL));
		case BOOLOID:
			return (JsonbValue){.type = jbvBool, .val.boolean = DatumGetBool(converter->value)};
		case INT4OID:
			return number(DatumGetInt32(converter->value));
		case INT8OID:
			return number(DatumGetInt64(converter->value));
		default:
			break;
	}
	if (!converter->may_hold_json)
		convert(converter);
	else if (scd_try(convert, converter) != NULL)
		return scd_json_string(scd_value_text(converter->type, row->values[position]));
	JsonbToJsonbValue(DatumGetJsonbP(converter->value), &value);
	return value;
}

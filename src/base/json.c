/*
 * json.c
 *		JSON values as text and as arrays.
 */
#include "postgres.h"

#include "base/json.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"

text *
scd_json_text(const JsonbValue *value)
{
	switch (value->type)
	{
		case jbvNull:
			return NULL;
		case jbvString:
			return cstring_to_text_with_len(value->val.string.val, value->val.string.len);
		case jbvNumeric:
			return cstring_to_text(DatumGetCString(
				DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric))));
		case jbvBool:
			return cstring_to_text(value->val.boolean ? "true" : "false");
		default:
			return cstring_to_text(JsonbToCString(NULL, value->val.binary.data,
												  value->val.binary.len));
	}
}

Datum
scd_json_elements(JsonbContainer *array)
{
	ArrayBuildState *elements = initArrayResult(TEXTOID, CurrentMemoryContext, false);

	for (uint32 i = 0; i < JsonContainerSize(array); i++)
	{
		JsonbValue *element = getIthJsonbValueFromContainer(array, i);

		(void) accumArrayResult(elements, PointerGetDatum(scd_json_text(element)),
								element->type == jbvNull, TEXTOID, CurrentMemoryContext);
	}
	return makeArrayResult(elements, CurrentMemoryContext);
}

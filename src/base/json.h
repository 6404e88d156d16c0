/*
 * json.h
 *		JSON values as text and as arrays, and the members of new objects.
 */
#ifndef SCD_JSON_H
#define SCD_JSON_H

#include "utils/jsonb.h"

/* As the ->> operator gives it. NULL for a JSON null. */
extern text *scd_json_text(const JsonbValue *value);
/* A text[], in which a JSON null is NULL. */
extern Datum scd_json_elements(JsonbContainer *array);

static inline JsonbValue
scd_json_string(const char *string)
{
	return (JsonbValue){.type = jbvString,
						.val.string = {(int) strlen(string), unconstify(char *, string)}};
}

static inline void
scd_json_push_member(JsonbParseState **object, const char *name, JsonbValue value)
{
	JsonbValue key = scd_json_string(name);

	(void) pushJsonbValue(object, WJB_KEY, &key);
	(void) pushJsonbValue(object, WJB_VALUE, &value);
}

#endif

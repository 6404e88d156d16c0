/*
 * containers.h
 *		Arrays, composites and ranges, whose parts are read as single values are.
 */
#ifndef SCD_CONTAINERS_H
#define SCD_CONTAINERS_H

#include "values/convert.h"

typedef struct ScdParts ScdParts;

/* Takes base types. NULL unless such a value is to be taken apart. */
extern ScdParts *scd_parts_make(Oid from, ScdType to, ScdManner manner);

extern Datum scd_parts_of_text(const ScdParts *parts, const char *text);
extern Datum scd_parts_of_array(const ScdParts *parts, Datum array);

/* An array takes a JSON array, and a composite an object. */
extern bool scd_parts_fit_json(const ScdParts *parts, const JsonbValue *value);
extern Datum scd_parts_of_json(const ScdParts *parts, JsonbContainer *json);

#endif

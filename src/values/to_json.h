/*
 * to_json.h
 *		A dimension's values as to_jsonb gives them.
 */
#ifndef SCD_TO_JSON_H
#define SCD_TO_JSON_H

#include "base/json.h"
#include "layout/row.h"

typedef struct ScdToJson ScdToJson;

extern ScdToJson *scd_to_json_begin(const ScdDimension *dim);
/* A NULL row has nulls. */
extern JsonbValue scd_to_json(ScdToJson *converters, const ScdRow *row, int position);

#endif

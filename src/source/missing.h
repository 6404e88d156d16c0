/*
 * missing.h
 *		The values that count as a missing column in their row.
 */
#ifndef SCD_MISSING_H
#define SCD_MISSING_H

#include "source/options.h"
#include "values/convert.h"

typedef struct ScdMissingValues
{
	bool has_null;
	bool trims_text;
	List *texts;
	ScdConversion **to_text; /* by source column */
} ScdMissingValues;

/* NULL if the load lists none. */
extern ScdMissingValues *scd_missing_values_make(const ScdOptions *options, TupleDesc source,
												 pg_tz *zone);

/* Both judge a value by its text, before it is converted. */
extern bool scd_column_is_missing(const ScdMissingValues *missing, int column, NullableDatum value);
extern bool scd_field_is_missing(const ScdMissingValues *missing, const JsonbValue *value);

#endif

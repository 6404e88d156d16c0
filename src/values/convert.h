/*
 * convert.h
 *		The one reader: how a source's value, or an argument's, becomes that of a column.
 */
#ifndef SCD_CONVERT_H
#define SCD_CONVERT_H

#include "pgtime.h"
#include "utils/jsonb.h"
#include "values/cast.h"
#include "values/formats.h"

/* What the caller says about one column. */
typedef struct ScdManner
{
	const char *column;
	pg_tz *zone;		/* of times that have none */
	const char *format; /* may be NULL */
	bool trims_text;
	bool is_key;
	bool is_argument;	   /* so no format can be given */
	bool epochs_are_local; /* they count to the wall clock of a column without a zone */
	bool json_is_text;	   /* a JSON string for a JSON column holds the text of its value */
} ScdManner;

typedef struct ScdConversion
{
	bool is_needed; /* else values pass as they are */
	bool only_casts;
	bool needs_catalogs; /* or the locale: see pin_slow_settings */
	ScdManner manner;
	Oid type;	   /* the column's, under its domains */
	char category; /* of that */

	ScdCast *to_text; /* NULL unless the value is read as text */
	ScdNotation *format;
	struct ScdParts *parts; /* NULL unless the value is taken apart */
	Oid exact_type;			/* what "cast" starts from */
	ScdCast *cast;
	ScdCast *back; /* NULL unless it matters whether "cast" changed the value */
	FmgrInfo *equal;
	struct ScdConversion *from_json; /* for JSON values of the column's own kind; may be NULL */
	enum
	{
		SCD_BLANK_UNTRIED,
		SCD_BLANK_IS_NULL,
		SCD_BLANK_IS_VALUE
	} blank;
} ScdConversion;

/* Raises 42804 if no value of that type could be converted. */
extern ScdConversion *scd_conversion_make(ScdType from, ScdType to, ScdManner manner);

extern NullableDatum scd_convert_with_care(ScdConversion *conversion, NullableDatum value);

/* Raises an error for a bad value. */
static inline NullableDatum
scd_convert(ScdConversion *conversion, NullableDatum value)
{
	if (!conversion->is_needed)
		return value;
	if (conversion->only_casts)
		return scd_cast_apply(conversion->cast, value);
	return scd_convert_with_care(conversion, value);
}

/* The same for a JSON value, by a conversion from text. */
extern NullableDatum scd_convert_json(ScdConversion *conversion, const JsonbValue *value);

/* Whether the value has two readings. The rest of its column may then be misread without an error. */
static inline bool
scd_error_is_ambiguity(const ErrorData *error)
{
	return error->funcname != NULL && strcmp(error->funcname, "scd_report_ambiguity") == 0;
}

extern bool scd_is_text(Oid type);

#endif

/*
 * convert.h
 *		The one reader: how a source's value, or an argument's, becomes that of a column.
 */
#ifndef SCD_CONVERT_H
#define SCD_CONVERT_H

#include "base/json.h"
#include "catalog/pg_type.h"
#include "layout/dimension.h"
#include "layout/row.h"
#include "nodes/execnodes.h"
#include "pgtime.h"
#include "utils/jsonb.h"

/* cast.c */

typedef struct ScdType
{
	Oid oid;
	int32 typmod;
} ScdType;

typedef struct ScdCast
{
	ExprState *state; /* NULL if values need no conversion */
	ExprContext *input;
} ScdCast;

/* An assignment cast, or else by way of text if that is allowed. NULL if there is neither. */
extern ScdCast *scd_cast_make(ScdType from, ScdType to, bool allow_text);
extern NullableDatum scd_cast_apply(const ScdCast *cast, NullableDatum value);

/* formats.c */

typedef struct ScdNotation
{
	const char *name;
	Oid type; /* of what it reads */
	Datum (*read)(const struct ScdNotation *format, const char *value);
	int64 nanoseconds; /* in a unit of an epoch */
	bool needs_locale;
} ScdNotation;

/* Raises an error for a pattern that cannot work. */
extern ScdNotation *scd_notation_named(const char *name, const char *column);
/* Makes an epoch count from midnight, from nothing, or on the wall clock, if the type needs that. */
extern void scd_notation_aim(ScdNotation *format, Oid type, bool epochs_are_local);
/* The type for a column that is added to hold such values. */
extern Oid scd_notation_column_type(const ScdNotation *format);

/* A hint that names the formats by which a text would fit a number or a time, or NULL. */
extern char *scd_notation_advice(const char *column, Oid type, const char *value);
/* Raises the error for a text that has two readings. */
extern void scd_report_ambiguity(int sqlstate, const char *message);

extern Datum scd_number_read(const char *value);

/* patterns.c. Raises 22023 for a pattern that cannot work. */
extern ScdNotation *scd_pattern_make(const char *name, const char *column);

/* times.c */

static inline bool
scd_is_time(Oid type)
{
	return type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == DATEOID || type == TIMEOID ||
		   type == TIMETZOID;
}

/* Gives a timestamp for a date. It changes DateOrder, which the caller restores. */
extern Datum scd_time_read(const char *text, Oid type);

/* Changes IntervalStyle likewise. */
extern void scd_interval_require_one_reading(const char *text);

/* Raises 22009 for a timestamp that the clocks of the zone skip. */
extern void scd_time_require_on_clock(Datum timestamp, pg_tz *zone);

/* convert.c */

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

/* containers.c */

typedef struct ScdParts ScdParts;

/* Takes base types. NULL unless such a value is to be taken apart. */
extern ScdParts *scd_parts_make(Oid from, ScdType to, ScdManner manner);

extern Datum scd_parts_of_text(const ScdParts *parts, const char *text);
extern Datum scd_parts_of_array(const ScdParts *parts, Datum array);

/* An array takes a JSON array, and a composite an object. */
extern bool scd_parts_fit_json(const ScdParts *parts, const JsonbValue *value);
extern Datum scd_parts_of_json(const ScdParts *parts, JsonbContainer *json);

/* to_json.c */

typedef struct ScdToJson ScdToJson;

extern ScdToJson *scd_to_json_begin(const ScdDimension *dim);
/* A NULL row has nulls. */
extern JsonbValue scd_to_json(ScdToJson *converters, const ScdRow *row, int position);

#endif

/*
 * formats.c
 *		The ways to read a text that the argument "formats" names.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/numeric.h"
#include "values/convert.h"
#include "values/names.h"
#include "values/spelling.h"

#define NANOSECONDS_PER_DAY (USECS_PER_DAY * 1000)
#define UNIX_EPOCH_DAY (UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE)
#define LAST_DAY (date2j(9999, 12, 31) - POSTGRES_EPOCH_JDATE)

/* How Debezium writes infinity and -infinity: in any unit, in its newer releases, and as days. */
static const char *const epoch_infinities[] = {"9223372036825200000", "-9223372036832400000",
											   "9223372036854775807", "-9223372036854775808",
											   "-2147472692",		  "-2147472691"};

Datum
scd_number_read(const char *value)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(value), ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}

static Datum
read_grouped(const ScdNotation *format, const char *value)
{
	bool has_comma = strcmp(format->name, "decimal_comma") == 0;
	const char *plain = scd_without_grouping(value, has_comma ? ',' : '.');

	if (plain == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("\"%s\" is not a number with a decimal %s", value,
					   has_comma ? "comma" : "point"));
	return scd_number_read(plain);
}

static int64
scaled(const char *value, int64 factor, int exponent)
{
	Numeric scale = int64_div_fast_to_numeric(factor, exponent);

	return DatumGetInt64(DirectFunctionCall1(numeric_int8,
											 DirectFunctionCall2(numeric_mul,
																 scd_number_read(value),
																 NumericGetDatum(scale))));
}

static Datum
read_epoch(const ScdNotation *format, const char *value)
{
	int64 time;

	for (size_t i = 0;
		 i < lengthof(epoch_infinities) - (format->nanoseconds == NANOSECONDS_PER_DAY ? 0 : 2); i++)
		if (strcmp(value, epoch_infinities[i]) == 0)
			return TimestampGetDatum(i % 2 ? DT_NOBEGIN : DT_NOEND);
	if (pg_add_s64_overflow(scaled(value, format->nanoseconds, 3), UNIX_EPOCH_DAY * USECS_PER_DAY,
							&time) ||
		!IS_VALID_TIMESTAMP(time) || time / USECS_PER_DAY > LAST_DAY + 1)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("%s is out of range for format \"%s\"", value, format->name));
	return TimestampGetDatum(time);
}

/*
 * Spreadsheets keep milliseconds at most. They disagree about the days before
 * March 1900, since some count a 29 February.
 */
static Datum
read_excel_days(const ScdNotation *format, const char *value)
{
	int origin = date2j(1899, 12, 30) - POSTGRES_EPOCH_JDATE;
	int64 milliseconds = scaled(value, format->nanoseconds, 6);
	int64 day = origin + milliseconds / (SECS_PER_DAY * 1000L);

	if (day < date2j(1900, 3, 1) - POSTGRES_EPOCH_JDATE || day > LAST_DAY)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("%s is out of range for format \"%s\"", value, format->name));
	return TimestampGetDatum(origin * USECS_PER_DAY + milliseconds * 1000);
}

/* In microseconds. */
static int64
length_of(const ScdNotation *format, const char *value)
{
	int64 length = scaled(value, format->nanoseconds, 3);

	return strcmp(format->name, "excel_days") == 0
			   ? (length + (length < 0 ? -500 : 500)) / 1000 * 1000
			   : length;
}

static Datum
read_duration(const ScdNotation *format, const char *value)
{
	Interval *duration = palloc0(sizeof(Interval));

	duration->time = length_of(format, value);
	return IntervalPGetDatum(duration);
}

static Datum
read_time_of_day(const ScdNotation *format, const char *value)
{
	int64 time = length_of(format, value);

	if (time < 0 || time > USECS_PER_DAY)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("%s is no time of day in format \"%s\"", value, format->name));
	return TimeADTGetDatum(time);
}

static Datum
read_bytes(const ScdNotation *format, const char *value)
{
	if (strcmp(format->name, "hex") == 0 && strncmp(value, "\\x", 2) == 0)
		value += 2;
	return DirectFunctionCall2(binary_decode, CStringGetTextDatum(value),
							   CStringGetTextDatum(format->name));
}

static const ScdNotation named_formats[] = {
	{"base64", BYTEAOID, read_bytes},
	{"hex", BYTEAOID, read_bytes},
	{"decimal_comma", NUMERICOID, read_grouped},
	{"decimal_point", NUMERICOID, read_grouped},
	{"epoch", TIMESTAMPTZOID, read_epoch, 1000000000},
	{"epoch_ms", TIMESTAMPTZOID, read_epoch, 1000000},
	{"epoch_us", TIMESTAMPTZOID, read_epoch, 1000},
	{"epoch_ns", TIMESTAMPTZOID, read_epoch, 1},
	{"epoch_days", TIMESTAMPOID, read_epoch, NANOSECONDS_PER_DAY},
	{"excel_days", TIMESTAMPOID, read_excel_days, NANOSECONDS_PER_DAY},
};

ScdNotation *
scd_notation_named(const char *name, const char *column)
{
	for (size_t i = 0; i < lengthof(named_formats); i++)
		if (pg_strcasecmp(name, named_formats[i].name) == 0)
			return memcpy(palloc(sizeof(ScdNotation)), &named_formats[i], sizeof(ScdNotation));
	return scd_pattern_make(name, column);
}

void
scd_notation_aim(ScdNotation *format, Oid type, bool epochs_are_local)
{
	if (format->nanoseconds == 0)
		return;
	if (type == TIMEOID || type == INTERVALOID)
	{
		format->type = type;
		format->read = type == TIMEOID ? read_time_of_day : read_duration;
	}
	else if (epochs_are_local && type != TIMESTAMPTZOID)
		format->type = TIMESTAMPOID;
}

Oid
scd_notation_column_type(const ScdNotation *format)
{
	return strcmp(format->name, "epoch_days") == 0 ? DATEOID : format->type;
}

static const char *
likely_epoch(const char *value)
{
	int digits = scd_count_digits(value);

	if (digits == 0 || value[digits + strspn(value + digits, ".0123456789")] != '\0' ||
		strchr(value, '.') != strrchr(value, '.'))
		return NULL;
	if (digits <= 5)
		return digits == 5 && *value >= '3' ? "excel_days" : "epoch_days";
	return digits == 6	  ? "YYMMDD"
		   : digits <= 11 ? "epoch"
		   : digits <= 13 ? "epoch_ms"
		   : digits == 14 ? "YYYYMMDDHH24MISS"
		   : digits <= 17 ? "epoch_us"
						  : "epoch_ns";
}

/* The text with a field of to_timestamp for each number. NULL unless it begins as 04.03.24 does. */
static const char *
pattern_like(const char *value, const char *first, const char *second)
{
	bool has_meridiem = strpbrk(value, "Mm") != NULL;
	const char *fields[] = {first, second, "YY", has_meridiem ? "HH12" : "HH24", "MI", "SS", "US"};
	StringInfoData pattern;
	size_t count = 0;

	initStringInfo(&pattern);
	for (int digits; (digits = scd_count_digits(value)) > 0 && count < lengthof(fields); count++)
	{
		int gap = (int) strspn(value + digits, "./-:, ");

		if (count < 2 && digits > 2)
			return NULL;
		appendStringInfo(&pattern, "%s%.*s", count == 2 && digits == 4 ? "YYYY" : fields[count],
						 gap, value + digits);
		value += digits + gap;
	}
	return count < 3 ? NULL : psprintf("%s%s", pattern.data, has_meridiem ? "AM" : "");
}

char *
scd_notation_advice(const char *column, Oid type, const char *value)
{
	const char *one = NULL;
	const char *other = NULL;

	if (scd_is_time(type))
	{
		one = likely_epoch(value) ? likely_epoch(value) : pattern_like(value, "DD", "MM");
		other = pattern_like(value, "MM", "DD");
		if (one == NULL)
			return "Mend the value, or give the column a pattern of to_timestamp in \"formats\".";
	}
	else if (scd_looks_like_number(value) && strpbrk(value, "Ee") == NULL)
	{
		one = scd_without_grouping(value, ',') ? "decimal_comma" : NULL;
		other = scd_without_grouping(value, '.') ? "decimal_point" : NULL;
		if (strchr(value, ',') != NULL && one == NULL && other == NULL)
			return "Give the column \"decimal_comma\" or \"decimal_point\" in \"formats\".";
		/* Such as 7.5, which no format makes an integer. */
		if ((one == NULL && (other == NULL || strchr(value, ',') == NULL)) ||
			strspn(value, "0123456789+-") == strlen(value))
			return NULL;
	}
	else
		return NULL;
	return psprintf("It may fit formats => %s%s%s.",
					scd_name_map_literal(column, one ? one : other), one && other ? " or " : "",
					one && other ? scd_name_map_literal(column, other) : "");
}

/* scd_error_is_ambiguity knows the error by this function's name. */
void
scd_report_ambiguity(int sqlstate, const char *message)
{
	ereport(ERROR, errcode(sqlstate), errmsg("%s", message));
}

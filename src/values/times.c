/*
 * times.c
 *		Reads a date or time that has no format, if there is just one way to.
 *
 * PostgreSQL's decoder is tried in each order of day, month and year, and all
 * that succeed must agree. A text with a zone is an instant, and one without is
 * a reading of the clock in session_timezone.
 */
#include "postgres.h"

#include "base/compat.h"
#include "layout/row.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/formatting.h"
#include "utils/guc.h"
#include "values/convert.h"
#include "values/spelling.h"

/* In use for more than one zone. PostgreSQL would choose one. */
static const char *const shared_abbreviations[] = {"act", "adt", "amst", "amt", "ast",
												   "bst", "cdt", "cst",	 "ist", "pst"};

typedef struct Fields
{
	int count;
	char *texts[MAXDATEFIELDS];
	int types[MAXDATEFIELDS];
	char buffer[MAXDATELEN + MAXDATEFIELDS];
} Fields;

static bool
split(const char *text, Fields *fields)
{
	return ParseDateTime(text, fields->buffer, sizeof(fields->buffer), fields->texts, fields->types,
						 MAXDATEFIELDS, &fields->count) == 0;
}

/* The Julian day, or -1 if the text does not decode. */
static int
decode(const char *text, bool only_time, bool allows_zone)
{
	struct pg_tm time = {.tm_year = 2000, .tm_mon = 1, .tm_mday = 1};
	Fields fields;
	int zone;

	if (!split(text, &fields) || !compat_decode_time(fields.texts, fields.types, fields.count,
													 only_time, &time, allows_zone ? &zone : NULL))
		return -1;
	return IS_VALID_JULIAN(time.tm_year, time.tm_mon, time.tm_mday)
			   ? date2j(time.tm_year, time.tm_mon, time.tm_mday)
			   : 0;
}

/* Spreadsheets begin the 1900s with the short year 30, Oracle with 50, and PostgreSQL with 70. */
static void
require_one_century(const char *text, int julian_day)
{
	int year;
	int month;
	int day;

	j2date(julian_day, &year, &month, &day);
	if (year >= 2030 && year < 2070 && strstr(text, psprintf("%d", year)) == NULL &&
		strstr(text, psprintf("%d", year % 100)) != NULL)
		scd_report_ambiguity(
			ERRCODE_INVALID_DATETIME_FORMAT,
			psprintf("the year of \"%s\" could be %d, or %d as a format with YY reads it", text,
					 year - 100, year));
}

/* Nobody writes a short year before the name of a month. */
static void
choose_order(const char *text, bool names_month)
{
	static const int orders[] = {DATEORDER_MDY, DATEORDER_DMY, DATEORDER_YMD};
	int chosen = DATEORDER_MDY;
	int chosen_day = -1;

	for (size_t i = 0; i < lengthof(orders) - names_month; i++)
	{
		int day;

		DateOrder = orders[i];
		day = decode(text, false, true);
		if (day < 0)
			continue;
		if (chosen_day >= 0 && day != chosen_day)
			scd_report_ambiguity(ERRCODE_INVALID_DATETIME_FORMAT,
								 psprintf("the date \"%s\" can be read in more than one way",
										  text));
		chosen = DateOrder;
		chosen_day = day;
	}
	DateOrder = chosen;
	if (chosen_day >= 0)
		require_one_century(text, chosen_day);
}

static void
require_one_meaning(const char *abbreviation)
{
	/* The other sets give further names, such as EST, another meaning. */
	bool is_shared =
		strcmp(GetConfigOption("timezone_abbreviations", false, false), "Default") != 0;

	for (size_t i = 0; i < lengthof(shared_abbreviations); i++)
		is_shared |= strcmp(abbreviation, shared_abbreviations[i]) == 0;
	if (is_shared && strcmp(abbreviation, "z") != 0 && strcmp(abbreviation, "utc") != 0 &&
		strcmp(abbreviation, "gmt") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_TIME_ZONE_DISPLACEMENT_VALUE),
				errmsg("the time zone \"%s\" can have several meanings",
					   asc_toupper(abbreviation, strlen(abbreviation))),
				errhint("Replace it in a query by an offset, or by a name such as Asia/Kolkata."));
}

static bool
is_month(const char *word)
{
	int value;

	return DecodeSpecial(0, pnstrdup(word, strspn(word, "abcdefghijklmnopqrstuvwxyz")), &value) ==
		   MONTH;
}

/* Returns the zone that the text names in full, or else NULL. */
static pg_tz *
check_words(const char *text, bool *names_month)
{
	pg_tz *zone = NULL;
	Fields fields;
	int value;

	*names_month = false;
	if (!split(text, &fields))
		return NULL;
	for (int i = 0; i < fields.count; i++)
	{
		char *field = fields.texts[i];
		const char *word = field + strspn(field, "0123456789-/.");

		if (is_month(word))
			*names_month = true;
		else if (fields.types[i] == DTK_STRING && DecodeSpecial(i, field, &value) == UNKNOWN_FIELD)
			require_one_meaning(field);
		else if (fields.types[i] == DTK_DATE && word == field)
			zone = pg_tzset(field);
	}
	return zone;
}

/* Where a day begins with the gap, its midnight still stands for the day. */
void
scd_time_require_on_clock(Datum timestamp, pg_tz *zone)
{
	Timestamp clock = DatumGetTimestamp(timestamp);
	struct pg_tm time;
	fsec_t fraction;
	long fixed_offset;
	int offset;
	int offset_then;

	if (pg_get_timezone_offset(zone, &fixed_offset) || TIMESTAMP_NOT_FINITE(clock) ||
		clock % USECS_PER_DAY == 0 || timestamp2tm(clock, NULL, &time, &fraction, NULL, NULL) != 0)
		return;
	offset = DetermineTimeZoneOffset(&time, zone);
	if (timestamp2tm(clock + offset * USECS_PER_SEC, &offset_then, &time, &fraction, NULL, zone) ==
			0 &&
		offset_then != offset)
		ereport(ERROR, errcode(ERRCODE_INVALID_TIME_ZONE_DISPLACEMENT_VALUE),
				errmsg("the clocks in time zone \"%s\" skip %s", pg_get_timezone_name(zone),
					   scd_value_text(TIMESTAMPOID, timestamp)),
				errhint("If the source's times are in another zone, add that in a query."));
}

static Datum
input(PGFunction function, const char *text)
{
	return DirectFunctionCall3(function, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}

/* Most texts are ISO 8601, and need no decoding to tell whether they have a zone. */
static bool
is_iso(const char *text, bool *has_zone)
{
	const char *rest;

	if (scd_count_digits(text) != 4 || text[4] != '-')
		return false;
	rest = text + strspn(text, "0123456789-");
	if (rest - text != sizeof("2024-03-25") - 1)
		return false;
	if (*rest == ' ' || *rest == 'T')
		rest += 1 + strspn(rest + 1, "0123456789:.");
	*has_zone = *rest != '\0';
	return *rest == '\0' || strcmp(rest, "Z") == 0 ||
		   ((*rest == '+' || *rest == '-') && rest[1 + strspn(rest + 1, "0123456789:")] == '\0');
}

static Datum
read_timestamp(const char *text, bool has_zone, Oid type)
{
	Datum time = input(has_zone ? timestamptz_in : timestamp_in, text);

	if (has_zone && type != TIMESTAMPTZOID)
		time = DirectFunctionCall1(timestamptz_timestamp, time);
	if (!has_zone && type == TIMESTAMPTZOID)
	{
		scd_time_require_on_clock(time, session_timezone);
		time = DirectFunctionCall1(timestamp_timestamptz, time);
	}
	return type == TIMEOID ? DirectFunctionCall1(timestamp_time, time) : time;
}

Datum
scd_time_read(const char *text, Oid type)
{
	bool only_time = type == TIMEOID || type == TIMETZOID;
	int digits = scd_count_digits(text);
	bool has_zone;
	bool names_month;
	pg_tz *zone;

	if (!only_time && is_iso(text, &has_zone))
		return read_timestamp(text, has_zone, type);
	/* Only 20240325 is plain. PostgreSQL would find a year in any run of digits. */
	if (digits > 4 && digits != (only_time ? 6 : 8) && text[digits] != '-')
		ereport(ERROR, errcode(ERRCODE_DATETIME_FIELD_OVERFLOW),
				errmsg("\"%s\" is a number, not a date or time", text));
	text = scd_with_iso_offsets(pstrdup(text));
	zone = check_words(text, &names_month);
	if (type == TIMETZOID || (only_time && decode(text, true, false) >= 0))
		return input(type == TIMEOID ? time_in : timetz_in, text);
	choose_order(text, names_month);
	if (zone != NULL)
		scd_time_require_on_clock(input(timestamp_in, text), zone);
	if (decode(text, false, true) >= 0)
		return read_timestamp(text, decode(text, false, false) < 0, type);
	/* The type's own function says what is wrong. */
	(void) input(type == DATEOID		? date_in
				 : type == TIMEOID		? time_in
				 : type == TIMESTAMPOID ? timestamp_in
										: timestamptz_in,
				 text);
	ereport(ERROR, errcode(ERRCODE_INVALID_TIME_ZONE_DISPLACEMENT_VALUE),
			errmsg("the zone of \"%s\" would be lost", text),
			errhint("Give the column a type with time zone."));
}

/* PostgreSQL reads "1,5 h" as a day and five hours. In the SQL standard's style, a leading sign holds for all fields. */
void
scd_interval_require_one_reading(const char *text)
{
	Datum by_field;

	for (const char *comma = text; (comma = strchr(comma, ',')) != NULL; comma++)
		if (comma > text && isdigit((unsigned char) comma[-1]) && isdigit((unsigned char) comma[1]))
			scd_report_ambiguity(
				ERRCODE_INVALID_DATETIME_FORMAT,
				psprintf("the comma in the interval \"%s\" could be decimal, or separate thousands",
						 text));
	if (*text != '-')
		return;
	by_field = input(interval_in, text);
	IntervalStyle = INTSTYLE_SQL_STANDARD;
	if (!DatumGetBool(DirectFunctionCall2(interval_eq, by_field, input(interval_in, text))))
		scd_report_ambiguity(ERRCODE_INVALID_DATETIME_FORMAT,
							 psprintf("the interval \"%s\" needs a sign before each of its fields",
									  text));
	IntervalStyle = INTSTYLE_POSTGRES;
}

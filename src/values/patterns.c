/*
 * patterns.c
 *		Reads a time by a pattern of to_timestamp, and refuses what that would guess at.
 *
 * No pattern is parsed here. A text must say what the pattern writes for the
 * time that was read from it, word by word.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/formatting.h"
#include "values/convert.h"

/* No number in this date is the 1 that to_timestamp takes for a missing part. */
#define SAMPLE_DAY ((date2j(2033, 12, 28) - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)

typedef struct Pattern
{
	ScdNotation format;
	text *pattern;
	const char *midnight; /* of the sample day */
} Pattern;

/* A run of digits, or of letters. */
typedef struct Word
{
	const char *start;
	int length;
	char separator; /* before it */
} Word;

static int
kind_of(char c)
{
	return isdigit((unsigned char) c) ? 1 : isalpha((unsigned char) c) || IS_HIGHBIT_SET(c) ? 2 : 0;
}

static Word
next_word(Word last)
{
	Word word = {last.start + last.length};

	while (*word.start != '\0' && kind_of(*word.start) == 0)
		word.separator = *word.start++;
	while (*word.start != '\0' && kind_of(word.start[word.length]) == kind_of(*word.start))
		word.length++;
	return word;
}

/* A short number may lack zeros in front, and a fraction of a second zeros at its end. */
static bool
says_the_same(Word given, Word written, bool in_time)
{
	int spare = written.length - given.length;

	/* Where the text has no seconds, to_timestamp reads its offset as those. */
	if (in_time && (given.separator == '+' || given.separator == '-') &&
		given.separator != written.separator)
		return false;
	if (spare == 0 || kind_of(*written.start) != 1)
		return spare == 0 && pg_strncasecmp(given.start, written.start, given.length) == 0;
	if (in_time && (written.separator == '.' || written.separator == ',') && spare > 0 &&
		memcmp(given.start, written.start, given.length) == 0 &&
		(int) strspn(written.start + given.length, "0") >= spare)
		return true;
	return written.length < 4 && kind_of(*given.start) == 1 &&
		   strtol(given.start, NULL, 10) == strtol(written.start, NULL, 10);
}

/* As 20240304 for YYYYMMDDHH24MISS. One digit less is rather a number that has lost its first zero. */
static bool
ends_within(Word given, Word written, Word midnight)
{
	int spare = written.length - given.length;

	return given.length > 0 && spare > 0 && spare % 2 == 0 && midnight.length == written.length &&
		   memcmp(given.start, written.start, given.length) == 0 &&
		   memcmp(written.start + given.length, midnight.start + given.length, spare) == 0;
}

/* The text may end early, where all that follows is as at any midnight. */
static bool
matches(const Pattern *pattern, const char *value, const char *rewritten)
{
	Word given = {value};
	Word written = {rewritten};
	Word midnight = {pattern->midnight};
	int numbers = 0;
	bool in_time = false;

	do
	{
		given = next_word(given);
		written = next_word(written);
		midnight = next_word(midnight);
		in_time |= written.separator == ':' || numbers > 3;
		numbers += kind_of(*written.start) == 1;
		if (!says_the_same(given.length > 0 ? given : midnight, written, in_time && given.length) &&
			(in_time || !ends_within(given, written, midnight)))
			return false;
	} while (written.length > 0);
	return true;
}

static Datum
parse_by(const Pattern *pattern, const char *value, Oid *type, int *offset)
{
	int32 typmod;

	return parse_datetime(cstring_to_text(value), pattern->pattern, DEFAULT_COLLATION_OID, false,
						  type, &typmod, offset, NULL);
}

static char *
write_by(const Pattern *pattern, PGFunction to_char, Timestamp time)
{
	return TextDatumGetCString(DirectFunctionCall2Coll(to_char, DEFAULT_COLLATION_OID,
													   TimestampGetDatum(time),
													   PointerGetDatum(pattern->pattern)));
}

/* The reader restores session_timezone after an error. */
static char *
rewrite(const Pattern *pattern, Oid type, Datum time, int offset)
{
	pg_tz *zone = session_timezone;
	char *written;

	if (type == DATEOID)
		return write_by(pattern, timestamp_to_char,
						DatumGetTimestamp(DirectFunctionCall1(date_timestamp, time)));
	if (type == TIMEOID || type == TIMESTAMPOID)
		return write_by(pattern, timestamp_to_char, DatumGetInt64(time));
	session_timezone = pg_tzset_offset(offset);
	written = write_by(pattern, timestamptz_to_char,
					   type == TIMETZOID ? DatumGetTimeTzADTP(time)->time + offset * USECS_PER_SEC
										 : DatumGetTimestampTz(time));
	session_timezone = zone;
	return written;
}

static Datum
read_by_pattern(const ScdNotation *format, const char *value)
{
	const Pattern *pattern = (const Pattern *) format;
	int offset = 0;
	Oid type;
	Datum time = parse_by(pattern, value, &type, &offset);

	if (!matches(pattern, value, rewrite(pattern, type, time, offset)))
		ereport(ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				errmsg("\"%s\" does not match the format \"%s\"", value, format->name),
				strspn(value, "0-./: ") == strlen(value)
					? errdetail("If it stands for no date, \"missing_values\" can say so.")
					: 0);
	return time;
}

static void
explain_pattern(void *column)
{
	errcontext("checking the format of column \"%s\"", (const char *) column);
	errhint("A format is a pattern of to_timestamp, such as \"DD.MM.YYYY HH24:MI\", or one of "
			"decimal_comma, decimal_point, epoch, epoch_ms, epoch_us, epoch_ns, epoch_days, "
			"excel_days, base64 and hex.");
	errcode(ERRCODE_INVALID_PARAMETER_VALUE);
}

static char *
sample_at(const Pattern *pattern, int days, int hour)
{
	return write_by(pattern, timestamp_to_char,
					SAMPLE_DAY + days * USECS_PER_DAY + hour * USECS_PER_HOUR);
}

/* A pattern must read what it writes. That also tells which type it gives. */
ScdNotation *
scd_pattern_make(const char *name, const char *column)
{
	ErrorContextCallback callback = {error_context_stack, explain_pattern,
									 unconstify(char *, column)};
	Pattern *pattern = palloc0(sizeof(Pattern));
	Oid *type = &pattern->format.type;
	const char *sample;
	Datum read_back;
	int offset = 0;

	pattern->format = (ScdNotation){name, .read = read_by_pattern,
									.needs_locale = strstr(name, "TM") || strstr(name, "tm")};
	pattern->pattern = cstring_to_text(name);
	error_context_stack = &callback;
	if (*name == '\0' || strcmp(sample_at(pattern, 0, 0), name) == 0)
		ereport(ERROR, errmsg("unknown format \"%s\"", name));
	pattern->midnight = sample_at(pattern, 0, 0);
	sample = sample_at(pattern, 0, 16);
	read_back = parse_by(pattern, sample, type, &offset);
	if (*type != TIMEOID && *type != TIMETZOID &&
		(*type == DATEOID ? DatumGetDateADT(read_back)
						  : DatumGetTimestamp(read_back) / USECS_PER_DAY) <
			date2j(2032, 12, 31) - POSTGRES_EPOCH_JDATE)
		ereport(ERROR, errmsg("format \"%s\" has no year", name));
	if (strcmp(sample, sample_at(pattern, 0, 4)) == 0 &&
		strcmp(sample, sample_at(pattern, 0, 5)) != 0)
		ereport(ERROR, errmsg("format \"%s\" has a 12-hour clock without AM or PM", name));
	error_context_stack = callback.previous;
	return &pattern->format;
}

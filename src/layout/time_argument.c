/*
 * time_argument.c
 *		scd_time, the type of the arguments that take a time.
 *
 * A date or a timestamp that is passed as a timestamptz has been placed in the
 * session's zone before the callee sees it. An scd_time keeps it as a wall clock
 * reading until the dimension, and so its zone, is known.
 */
#include "postgres.h"

#include "base/compat.h"
#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "layout/time_argument.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/json.h"

/* Tells a printed timestamp from a literal with a time of day, which follows the session. */
#define WALL_SUFFIX " local"

SCD_FUNCTION_INFO(scd_time_in);
SCD_FUNCTION_INFO(scd_time_out);
SCD_FUNCTION_INFO(scd_time_recv);
SCD_FUNCTION_INFO(scd_time_of_timestamptz);
SCD_FUNCTION_INFO(scd_time_of_timestamp);
SCD_FUNCTION_INFO(scd_time_of_date);
SCD_FUNCTION_INFO(scd_time_as_instant);
SCD_FUNCTION_INFO(scd_time_as_wall);

typedef struct Time
{
	Timestamp value;
	bool on_wall;
} Time;

StaticAssertDecl(sizeof(Time) == 16, "time_argument.sql declares this length");

/* The padding is zeroed, since constants are compared by their bytes. */
static Datum
wrap(Datum value, bool on_wall)
{
	Time *time = palloc0(sizeof(Time));

	time->value = DatumGetTimestamp(value);
	time->on_wall = on_wall;
	return PointerGetDatum(time);
}

static Datum
read_as(PGFunction input, const char *text)
{
	return DirectFunctionCall3(input, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}

/* The decoder takes no field twice, so only a bare date has room for a time and a zone. */
static bool
is_bare_date(const char *text)
{
	char *completed = psprintf("%s 00:00 +00", text);
	size_t size = strlen(completed) + MAXDATEFIELDS;
	char *fields[MAXDATEFIELDS];
	int types[MAXDATEFIELDS];
	int count;
	int kind;
	struct pg_tm parts;
	fsec_t fraction;
	int offset;

	return ParseDateTime(completed, palloc(size), size, fields, types, MAXDATEFIELDS, &count) ==
			   0 &&
		   DecodeDateTime(fields, types, count, &kind, &parts, &fraction,
						  &offset SINCE_16(&(DateTimeErrorExtra){0})) == 0 &&
		   kind == DTK_DATE;
}

Datum
scd_time_parse(const char *text)
{
	const char *suffix = strstr(text, WALL_SUFFIX);
	Datum instant;

	if (suffix != NULL && strcmp(suffix, WALL_SUFFIX) == 0)
		return wrap(read_as(timestamp_in, pnstrdup(text, suffix - text)), true);
	instant = read_as(timestamptz_in, text);
	return is_bare_date(text) ? wrap(read_as(timestamp_in, text), true) : wrap(instant, false);
}

Datum
scd_time_in(PG_FUNCTION_ARGS)
{
	return scd_time_parse(PG_GETARG_CSTRING(0));
}

Datum
scd_time_out(PG_FUNCTION_ARGS)
{
	const Time *time = (Time *) PG_GETARG_POINTER(0);
	Datum value = TimestampGetDatum(time->value);

	if (!time->on_wall || TIMESTAMP_NOT_FINITE(time->value))
		PG_RETURN_CSTRING(JsonEncodeDateTime(NULL, value, TIMESTAMPTZOID, NULL));
	if (time->value % USECS_PER_DAY == 0)
		PG_RETURN_CSTRING(JsonEncodeDateTime(NULL, DirectFunctionCall1(timestamp_date, value),
											 DATEOID, NULL));
	PG_RETURN_CSTRING(psprintf("%s" WALL_SUFFIX,
							   JsonEncodeDateTime(NULL, value, TIMESTAMPOID, NULL)));
}

/* A binary parameter without a declared type is a timestamptz. */
Datum
scd_time_recv(PG_FUNCTION_ARGS)
{
	return wrap(DirectFunctionCall3(timestamptz_recv, PG_GETARG_DATUM(0),
									ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)),
				false);
}

Datum
scd_time_of_timestamptz(PG_FUNCTION_ARGS)
{
	return wrap(PG_GETARG_DATUM(0), false);
}

Datum
scd_time_of_timestamp(PG_FUNCTION_ARGS)
{
	return wrap(PG_GETARG_DATUM(0), true);
}

Datum
scd_time_of_date(PG_FUNCTION_ARGS)
{
	return wrap(DirectFunctionCall1(date_timestamp, PG_GETARG_DATUM(0)), true);
}

/* As AT TIME ZONE does it, and so as loads and links do. */
static TimestampTz
instant_in(pg_tz *zone, const Time *time)
{
	struct pg_tm parts;
	fsec_t fraction;
	TimestampTz instant;

	if (!time->on_wall || TIMESTAMP_NOT_FINITE(time->value))
		return time->value;
	if (timestamp2tm(time->value, NULL, &parts, &fraction, NULL, NULL) != 0 ||
		tm2timestamp(&parts, fraction, &(int){DetermineTimeZoneOffset(&parts, zone)}, &instant) !=
			0)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("timestamp out of range"));
	return instant;
}

TimestampTz
scd_time_instant(const ScdDimension *dim, Datum time)
{
	return instant_in(dim->time_zone, (Time *) DatumGetPointer(time));
}

static pg_tz *
zone_named(const char *name)
{
	pg_tz *zone = pg_tzset(name);

	if (zone == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("time zone \"%s\" not recognized", name),
				errhint("Use a name from pg_timezone_names, such as 'Europe/Paris'."));
	return zone;
}

/* A null stands for the zone that the dimensions share, which is looked up once for each query. */
static pg_tz *
zone_argument(FunctionCallInfo fcinfo)
{
	if (!PG_ARGISNULL(1))
		return zone_named(text_to_cstring(PG_GETARG_TEXT_PP(1)));
	if (fcinfo->flinfo->fn_extra == NULL)
		fcinfo->flinfo->fn_extra =
			zone_named(scd_first_field(scd_query(SCD_READ_ACTIVE,
												 "SELECT scd_internal.shared_zone()")));
	return fcinfo->flinfo->fn_extra;
}

Datum
scd_time_as_instant(PG_FUNCTION_ARGS)
{
	const Time *time = (Time *) PG_GETARG_POINTER(0);

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMPTZ(time->on_wall ? instant_in(zone_argument(fcinfo), time) : time->value);
}

Datum
scd_time_as_wall(PG_FUNCTION_ARGS)
{
	const Time *time = (Time *) PG_GETARG_POINTER(0);

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMP(time->on_wall ? time->value
									  : scd_wall_clock(zone_argument(fcinfo), time->value));
}

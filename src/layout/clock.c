/*
 * clock.c
 *		Times cut to a grain, and shown on the wall clock of a zone.
 *
 * A wall clock runs backward at the end of summer time, and a period must not.
 * So this one stands still through the first pass of the repeated hour, and runs
 * again in the second. The reading at which it stands means the start of the
 * first pass. Every other reading means what AT TIME ZONE takes it for, except
 * that one which the clock skips in spring means the moment of the jump.
 */
#include "postgres.h"

#include "base/release.h"
#include "layout/clock.h"
#include "nodes/primnodes.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#define UNIX_EPOCH_SECONDS ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)

SCD_FUNCTION_INFO(scd_sql_wall_clock);
SCD_FUNCTION_INFO(scd_sql_wall_instant);
SCD_FUNCTION_INFO(scd_sql_grain_start);
SCD_FUNCTION_INFO(scd_sql_grain_end);

/* A change of a zone's offset from UTC, in microseconds. */
typedef struct Shift
{
	TimestampTz at; /* DT_NOEND if the offset stays */
	int64 before;
	int64 after;
} Shift;

static const struct
{
	const char *name;
	int64 length;
} grains[] = {{"microsecond", 1},			{"millisecond", 1000},	  {"second", USECS_PER_SEC},
			  {"minute", USECS_PER_MINUTE}, {"hour", USECS_PER_HOUR}, {"day", USECS_PER_DAY}};

int64
scd_grain_named(const char *name)
{
	for (size_t i = 0; i < lengthof(grains); i++)
		if (strcmp(grains[i].name, name) == 0)
			return grains[i].length;
	return 0;
}

Timestamp
scd_grain_floor(Timestamp wall, int64 grain)
{
	int64 rest = TIMESTAMP_NOT_FINITE(wall) ? 0 : wall % grain;

	return wall - (rest < 0 ? rest + grain : rest);
}

static Shift
shift_after(pg_tz *zone, TimestampTz at)
{
	pg_time_t seconds = scd_grain_floor(at, USECS_PER_SEC) / USECS_PER_SEC + UNIX_EPOCH_SECONDS;
	pg_time_t boundary;
	long before;
	long after;
	int is_summer;
	int found =
		pg_next_dst_boundary(&seconds, &before, &is_summer, &boundary, &after, &is_summer, zone);

	if (found < 0)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("timestamp out of range"));
	if (found == 0)
		return (Shift){DT_NOEND, before * USECS_PER_SEC, before * USECS_PER_SEC};
	return (Shift){(boundary - UNIX_EPOCH_SECONDS) * USECS_PER_SEC, before * USECS_PER_SEC,
				   after * USECS_PER_SEC};
}

Timestamp
scd_wall_reading(pg_tz *zone, TimestampTz at)
{
	return at + shift_after(zone, at).before;
}

Timestamp
scd_wall_clock(pg_tz *zone, TimestampTz at)
{
	Shift shift;

	if (TIMESTAMP_NOT_FINITE(at))
		return at;
	shift = shift_after(zone, at);
	if (shift.after >= shift.before)
		return at + shift.before;
	return Min(at + shift.before, shift.at + shift.after);
}

TimestampTz
scd_wall_instant(pg_tz *zone, Timestamp wall)
{
	Shift shift;

	if (TIMESTAMP_NOT_FINITE(wall))
		return wall;
	/* Like PostgreSQL, this counts on offsets below a day, and on shifts two days apart. */
	shift = shift_after(zone, wall - USECS_PER_DAY);
	if (wall - shift.before < shift.at && wall - shift.after <= shift.at)
		return wall - shift.before;
	return Max(wall - shift.after, shift.at);
}

/* Offsets are whole seconds. */
static bool
ignores_zone(const ScdClock *clock)
{
	return !clock->on_wall && clock->grain <= USECS_PER_SEC;
}

/* Otherwise a repeated hour is two hours, and a shift ends a grain. */
static bool
follows_wall(const ScdClock *clock)
{
	return clock->on_wall || clock->grain == USECS_PER_DAY;
}

static Timestamp
wall_floor(const ScdClock *clock, TimestampTz at)
{
	return scd_grain_floor(scd_wall_clock(clock->zone, at), clock->grain);
}

TimestampTz
scd_clock_cut(const ScdClock *clock, TimestampTz at)
{
	int64 offset;
	TimestampTz start;
	TimestampTz shifted;

	if (TIMESTAMP_NOT_FINITE(at) || ignores_zone(clock))
		return scd_grain_floor(at, clock->grain);
	if (follows_wall(clock))
		return scd_wall_instant(clock->zone, wall_floor(clock, at));
	offset = shift_after(clock->zone, at).before;
	start = scd_grain_floor(at + offset, clock->grain) - offset;
	shifted = shift_after(clock->zone, start).at;
	return shifted <= at ? shifted : start;
}

TimestampTz
scd_clock_next(const ScdClock *clock, TimestampTz at)
{
	Shift shift;

	if (TIMESTAMP_NOT_FINITE(at))
		return at;
	if (ignores_zone(clock))
		return scd_grain_floor(at, clock->grain) + clock->grain;
	if (follows_wall(clock))
		return scd_wall_instant(clock->zone, wall_floor(clock, at) + clock->grain);
	shift = shift_after(clock->zone, at);
	return Min(scd_grain_floor(at + shift.before, clock->grain) + clock->grain - shift.before,
			   shift.at);
}

static bool
is_constant(const FmgrInfo *function, int argument)
{
	const Node *call = function->fn_expr;

	return call != NULL && IsA(call, FuncExpr) &&
		   IsA(list_nth(((const FuncExpr *) call)->args, argument), Const);
}

/* For SQL functions of (time, zone) or (time, zone, grain). Only constants are read just once. */
static const ScdClock *
clock_argument(FunctionCallInfo fcinfo)
{
	FmgrInfo *function = fcinfo->flinfo;
	ScdClock *clock = function->fn_extra;
	bool has_grain = PG_NARGS() > 2;

	if (clock != NULL && is_constant(function, 1) && (!has_grain || is_constant(function, 2)))
		return clock;
	if (clock == NULL)
		clock = MemoryContextAllocZero(function->fn_mcxt, sizeof(ScdClock));
	clock->zone = pg_tzset(text_to_cstring(PG_GETARG_TEXT_PP(1)));
	clock->grain = has_grain ? scd_grain_named(text_to_cstring(PG_GETARG_TEXT_PP(2))) : 1;
	if (clock->zone == NULL || clock->grain == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown time zone or grain"));
	function->fn_extra = clock;
	return clock;
}

static Datum
valid_time(Timestamp at)
{
	if (!TIMESTAMP_NOT_FINITE(at) && !IS_VALID_TIMESTAMP(at))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("timestamp out of range"));
	return TimestampGetDatum(at);
}

Datum
scd_sql_wall_clock(PG_FUNCTION_ARGS)
{
	return valid_time(wall_floor(clock_argument(fcinfo), PG_GETARG_TIMESTAMPTZ(0)));
}

Datum
scd_sql_wall_instant(PG_FUNCTION_ARGS)
{
	return valid_time(scd_wall_instant(clock_argument(fcinfo)->zone, PG_GETARG_TIMESTAMP(0)));
}

Datum
scd_sql_grain_start(PG_FUNCTION_ARGS)
{
	return valid_time(scd_clock_cut(clock_argument(fcinfo), PG_GETARG_TIMESTAMPTZ(0)));
}

Datum
scd_sql_grain_end(PG_FUNCTION_ARGS)
{
	return valid_time(scd_clock_next(clock_argument(fcinfo), PG_GETARG_TIMESTAMPTZ(0)));
}

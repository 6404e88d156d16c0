/*
 * period.c
 *		How a version's period is stored.
 *
 * The columns hold times with a zone, or the wall clock of clock.c as timestamps
 * or dates. A version is open if its end is null, or at or after open_end. With
 * an inclusive end, a closed version stores the start of its last grain.
 */
#include "postgres.h"

#include "access/xact.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "layout/period.h"
#include "layout/surrogate.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/lsyscache.h"

/* A stored value in microseconds, with a zone or without as the columns are. */
static inline Timestamp
unpack(const ScdPeriod *period, Datum value)
{
	int overflow;

	if (period->type == DATEOID)
		return date2timestamp_opt_overflow(DatumGetDateADT(value), &overflow);
	return DatumGetTimestamp(value);
}

static Datum
pack(const ScdPeriod *period, Timestamp value)
{
	if (period->type != DATEOID)
		return TimestampGetDatum(value);
	if (TIMESTAMP_NOT_FINITE(value))
		return DateADTGetDatum(value == DT_NOEND ? DATEVAL_NOEND : DATEVAL_NOBEGIN);
	return DateADTGetDatum((DateADT) (scd_grain_floor(value, USECS_PER_DAY) / USECS_PER_DAY));
}

static bool
describe_flag(ScdDimension *dim, NullableDatum flag_values)
{
	ScdPeriod *period = &dim->period;
	const ScdColumn *column = &dim->columns[period->flag];
	int32 typmod = column->typmod;
	List *texts;
	Oid base;

	if (flag_values.isnull)
	{
		period->flag_values[false] = BoolGetDatum(false);
		period->flag_values[true] = BoolGetDatum(true);
		return column->type == BOOLOID;
	}
	texts = scd_texts_of(flag_values.value);
	if (list_length(texts) != 2 || list_member_ptr(texts, NULL) || column->equal == NULL)
		return false;
	/* A domain's checks are the owner's code, which a reader must not run. */
	base = getBaseTypeAndTypmod(column->type, &typmod);
	period->flag_values[true] = scd_text_value(base, typmod, linitial(texts));
	period->flag_values[false] = scd_text_value(base, typmod, lsecond(texts));
	return true;
}

bool
scd_period_describe(ScdDimension *dim, NullableDatum open_end, const char *grain,
					bool inclusive_end, NullableDatum flag_values)
{
	ScdPeriod *period = &dim->period;

	period->type = dim->has_history ? dim->columns[period->from].type : TIMESTAMPTZOID;
	period->clock.zone = dim->time_zone;
	period->clock.grain = scd_grain_named(grain);
	period->clock.on_wall = period->type != TIMESTAMPTZOID;
	period->inclusive_end = inclusive_end;
	period->open_end = open_end;
	if (!open_end.isnull)
		period->open_end.value = pack(period, DatumGetTimestampTz(open_end.value));

	if (period->type == DATEOID ? period->clock.grain != USECS_PER_DAY
								: period->type != TIMESTAMPTZOID && period->type != TIMESTAMPOID)
		return false;
	if (dim->has_history && dim->columns[period->to].type != period->type)
		return false;
	return period->clock.grain > 0 &&
		   (period->flag == SCD_NO_COLUMN || describe_flag(dim, flag_values));
}

static inline TimestampTz
instant_of(const ScdPeriod *period, Timestamp stored)
{
	return period->clock.on_wall ? scd_wall_instant(period->clock.zone, stored) : stored;
}

static Timestamp
stored_start(const ScdPeriod *period, TimestampTz at)
{
	if (!period->clock.on_wall)
		return at;
	return scd_grain_floor(scd_wall_clock(period->clock.zone, at), period->clock.grain);
}

static Timestamp
stored_end(const ScdPeriod *period, TimestampTz at)
{
	if (!period->inclusive_end)
		return stored_start(period, at);
	if (period->clock.on_wall)
		return stored_start(period, at) - period->clock.grain;
	return scd_clock_cut(&period->clock, at - 1);
}

static inline Timestamp
open_from(const ScdPeriod *period)
{
	return period->open_end.isnull ? DT_NOEND : unpack(period, period->open_end.value);
}

TimestampTz
scd_period_time(const ScdDimension *dim, Datum start)
{
	return instant_of(&dim->period, unpack(&dim->period, start));
}

TimestampTz
scd_row_end(const ScdDimension *dim, const ScdRow *row)
{
	const ScdPeriod *period = &dim->period;
	Timestamp end;

	if (!dim->has_history || row->isnull[period->to])
		return SCD_FOREVER;
	end = unpack(period, row->values[period->to]);
	if (end >= open_from(period))
		return SCD_FOREVER;
	if (!period->inclusive_end || end == DT_NOBEGIN)
		return instant_of(period, end);
	if (period->clock.on_wall)
		return instant_of(period, end + period->clock.grain);
	return scd_clock_next(&period->clock, end);
}

void
scd_row_set_period(const ScdDimension *dim, ScdRow *row, TimestampTz from, TimestampTz to)
{
	const ScdPeriod *period = &dim->period;
	bool is_open = to == SCD_FOREVER;

	if (dim->has_history)
	{
		scd_row_set(row, period->from, pack(period, stored_start(period, from)));
		scd_row_set(row, period->to,
					is_open ? period->open_end.value : pack(period, stored_end(period, to)));
		row->isnull[period->to] = is_open && period->open_end.isnull;
		if (period->flag != SCD_NO_COLUMN)
			scd_row_set(row, period->flag, period->flag_values[is_open]);
	}
	if (dim->surrogate == SCD_SURROGATE_DETERMINISTIC)
		scd_row_set(row, dim->surrogate_key, scd_surrogate_of(dim, row));
}

NullableDatum
scd_row_flag(const ScdDimension *dim, const ScdRow *row)
{
	int flag = dim->period.flag;
	const ScdColumn *column;

	if (flag == SCD_NO_COLUMN || row->isnull[flag])
		return (NullableDatum){BoolGetDatum(false), true};
	column = &dim->columns[flag];
	return (NullableDatum){FunctionCall2Coll(column->equal, column->collation, row->values[flag],
											 dim->period.flag_values[true]),
						   false};
}

bool
scd_period_holds(const ScdDimension *dim, TimestampTz at)
{
	const ScdPeriod *period = &dim->period;

	return !TIMESTAMP_NOT_FINITE(at) &&
		   (period->open_end.isnull || stored_start(period, at) < open_from(period));
}

bool
scd_row_starts_now(const ScdDimension *dim, const ScdRow *row)
{
	const ScdPeriod *period = &dim->period;
	const ScdClock *clock = &period->clock;
	Timestamp start = unpack(period, row->values[period->from]);
	TimestampTz began = GetCurrentTransactionStartTimestamp();
	/* A column with few digits rounds its default, also upward. */
	TimestampTz now = GetCurrentTimestamp() + Min(clock->grain, USECS_PER_SEC) / 2;

	return start >= stored_start(period, scd_period_cut(dim, began)) &&
		   start <= (clock->on_wall ? scd_wall_reading(clock->zone, now) : now);
}

Datum
scd_period_bound(const ScdDimension *dim, TimestampTz at, bool onward)
{
	const ScdPeriod *period = &dim->period;
	int64 step = period->type == DATEOID ? USECS_PER_DAY : 1;
	Timestamp wall;

	if (!period->clock.on_wall)
		return TimestampTzGetDatum(at);
	wall = scd_grain_floor(scd_wall_clock(period->clock.zone, at), step);
	return pack(period, onward && instant_of(period, wall) < at ? wall + step : wall);
}

bool
scd_period_is_date(const ScdDimension *dim)
{
	return dim->period.type == DATEOID;
}

TimestampTz
scd_time_after(const ScdDimension *dim, TimestampTz at)
{
	return scd_clock_next(&dim->period.clock, at);
}

TimestampTz
scd_time_before(const ScdDimension *dim, TimestampTz at)
{
	return TIMESTAMP_NOT_FINITE(at) ? at : at - 1;
}

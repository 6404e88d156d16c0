/*
 * period.h
 *		How a version's period is stored. No other C file knows.
 *
 * Everywhere else a period is [start, end) in timestamptz, and an open version
 * ends at SCD_FOREVER. period.sql gives SQL the same answers.
 */
#ifndef SCD_PERIOD_H
#define SCD_PERIOD_H

#include "layout/row.h"

/* The end of an open version, whatever the table stores for it. */
#define SCD_FOREVER DT_NOEND
/* Earlier than any instant. */
#define SCD_NEVER DT_NOBEGIN

/* For describe.c, once the columns are known. False if they do not fit the settings. */
extern bool scd_period_describe(ScdDimension *dim, NullableDatum open_end, const char *grain,
								bool inclusive_end, NullableDatum flag_values);

/* The time that a stored start stands for. */
extern TimestampTz scd_period_time(const ScdDimension *dim, Datum start);

/* A dimension without history has one period: from SCD_NEVER to SCD_FOREVER. */
static inline TimestampTz
scd_row_start(const ScdDimension *dim, const ScdRow *row)
{
	if (!dim->has_history)
		return SCD_NEVER;
	if (dim->period.clock.on_wall)
		return scd_period_time(dim, row->values[dim->period.from]);
	return DatumGetTimestampTz(row->values[dim->period.from]);
}

extern TimestampTz scd_row_end(const ScdDimension *dim, const ScdRow *row);

static inline bool
scd_row_is_open(const ScdDimension *dim, const ScdRow *row)
{
	return scd_row_end(dim, row) == SCD_FOREVER;
}

/* Whether scd_period_cut can change a time. */
static inline bool
scd_period_has_grain(const ScdDimension *dim)
{
	return dim->period.clock.grain > 1 || dim->period.clock.on_wall;
}

/*
 * The latest time, up to this one, at which a version can start or end. It never
 * runs backward, and cutting twice changes nothing.
 */
static inline TimestampTz
scd_period_cut(const ScdDimension *dim, TimestampTz at)
{
	return scd_period_has_grain(dim) ? scd_clock_cut(&dim->period.clock, at) : at;
}

/* Takes cut times. Also sets the flag and a deterministic surrogate key, which follow from them. */
extern void scd_row_set_period(const ScdDimension *dim, ScdRow *row, TimestampTz from,
							   TimestampTz to);

/* What the flag says: true for "open". Null if there is no flag, or it has no value. */
extern NullableDatum scd_row_flag(const ScdDimension *dim, const ScdRow *row);

/* The newer of a version's two ends, as far as it has them. SCD_NEVER for NULL. */
static inline TimestampTz
scd_row_last_end(const ScdDimension *dim, const ScdRow *version)
{
	if (version == NULL)
		return SCD_NEVER;
	return scd_row_is_open(dim, version) ? scd_row_start(dim, version) : scd_row_end(dim, version);
}

/* Whether a closed version can end at this time, and so one can start there. */
extern bool scd_period_holds(const ScdDimension *dim, TimestampTz at);

/* Whether the start is what a default of the present time gives in this transaction. */
extern bool scd_row_starts_now(const ScdDimension *dim, const ScdRow *row);

/* What to compare stored starts with, to find those from this time on, or else those up to it. */
extern Datum scd_period_bound(const ScdDimension *dim, TimestampTz at, bool onward);
/* If not, they compare as timestamptz does. */
extern bool scd_period_is_date(const ScdDimension *dim);

/* The start of the next grain. */
extern TimestampTz scd_time_after(const ScdDimension *dim, TimestampTz at);
/* The last microsecond before a time, which is not cut. */
extern TimestampTz scd_time_before(const ScdDimension *dim, TimestampTz at);

#endif

/*
 * times.h
 *		Reads a date or time that has no format, if there is just one way to.
 */
#ifndef SCD_TIMES_H
#define SCD_TIMES_H

#include "catalog/pg_type.h"
#include "pgtime.h"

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

#endif

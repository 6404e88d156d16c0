/*
 * when.h
 *		The time at which plain DML changes a key.
 */
#ifndef SCD_WHEN_H
#define SCD_WHEN_H

#include "dml/frame.h"

typedef struct ScdMoment
{
	TimestampTz exact;
	TimestampTz at; /* cut down to the grain */
	ScdRow *mark;	/* the key's mark in that grain, if it has one */
} ScdMoment;

/* For a time that has been chosen already. */
extern ScdMoment scd_moment_at(ScdStatement *statement, const ScdRow *row, TimestampTz exact);

/* "supplied" is a time that the row brings, or NULL. It comes before scd.effective_time. */
extern TimestampTz scd_explicit_time(ScdStatement *statement, const TimestampTz *supplied,
									 TimestampTz otherwise);

/* Refuses a write that is meant for an earlier time than a future instant of its key. */
extern void scd_require_unannounced(ScdStatement *statement, const ScdRow *row,
									TimestampTz announced, const TimestampTz *supplied);

/* newest_end is the last end of the key's versions. */
extern ScdMoment scd_choose_moment(ScdStatement *statement, const ScdRow *row,
								   TimestampTz newest_end, const TimestampTz *supplied);

#endif

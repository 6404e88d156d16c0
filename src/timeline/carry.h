/*
 * carry.h
 *		Completes a key's observations, so that the rule sees only whole rows.
 */
#ifndef SCD_CARRY_H
#define SCD_CARRY_H

#include "timeline/timeline.h"

typedef struct ScdCarry
{
	ScdTimeline *timeline;
	bool is_needed; /* false if all rows, new and stored, are whole */

	/* The result, for scd_timeline_apply. */
	ScdObservation *observations;
	int count;
	int capacity;

	TimestampTz at;		/* of the last instant that was passed */
	Bitmapset *columns; /* those with a new value that still holds there */
	Bitmapset *wiped;	/* those of them that are null because the key went */
	ScdRow *values;
} ScdCarry;

/* The result may take the place of the observations, as they are added. */
extern ScdCarry scd_carry_begin(ScdTimeline *timeline, ScdObservation *observations, int count);

/*
 * For each observation, in order of time: go to its instant, complete it, and
 * add it unless it is refused. Then go to SCD_FOREVER.
 *
 * "stored" is what the history knows of the instant, or NULL. Completing returns
 * the columns in which the observation's own value holds. A replay has none of
 * type 1, unless it "amends" the instant.
 */
extern void scd_carry_until(ScdCarry *carry, TimestampTz until);
extern Bitmapset *scd_carry_complete(const ScdCarry *carry, ScdObservation *observation,
									 const ScdObservation *stored, bool amends);
extern void scd_carry_add(ScdCarry *carry, const ScdObservation *observation, const Bitmapset *own);

#endif

/*
 * policy.h
 *		Which of a key's observations a load lets through to the timeline.
 */
#ifndef SCD_POLICY_H
#define SCD_POLICY_H

#include "source/load.h"
#include "timeline/timeline.h"

/* Counts, filters and completes the observations, which may move. Returns how many there are. */
extern int scd_policy_apply(ScdLoad *load, ScdHistory *history, ScdObservation **observations,
							int count);

/* For a snapshot with times, whose row is not after the key's newest known instant. */
extern void scd_policy_postpone(const ScdLoad *load, TimestampTz newest,
								ScdObservation *observation);

/* Two rows of one key that cannot both hold are an error. */
extern void scd_policy_require_agreement(const ScdLoad *load, const ScdObservation *first,
										 const ScdObservation *second);

extern void scd_policy_check_absences(const ScdLoad *load, int64 absent, int64 alive, bool exact);

#endif

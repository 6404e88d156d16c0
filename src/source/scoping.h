/*
 * scoping.h
 *		What a scope means for the rows of a load.
 */
#ifndef SCD_SCOPING_H
#define SCD_SCOPING_H

#include "source/fault.h"
#include "source/load.h"
#include "timeline/timeline.h"

/* NULL if the entry lies in the load's scope, as far as it tells. */
extern ScdFault *scd_scoping_fault(const ScdLoad *load, const ScdRow *entry);

/* The same for a partial row, once it has the values that it left out. */
extern ScdFault *scd_scoping_fault_of_completed(const ScdLoad *load, const ScdRow *row);

/* Whether the key in hand is in another scope at that time, so that this one cannot delete it. */
extern bool scd_scoping_lies_elsewhere(const ScdLoad *load, const ScdTimeline *timeline,
									   TimestampTz at);

/* For a snapshot's row whose key would end at another scope's later snapshot. */
extern ScdFault *scd_scoping_fault_of_late_move(const ScdLoad *load, const ScdTimeline *timeline,
												TimestampTz at);

/* If it brings a key into the scope at the instant at which it left another: its version there. */
extern const ScdRow *scd_scoping_moved_from(const ScdLoad *load, const ScdTimeline *timeline,
											const ScdObservation *observation);
/* Makes such an observation outrank the stored absence, and keep the values that it leaves out. */
extern void scd_scoping_bridge_move(const ScdLoad *load, const ScdTimeline *timeline,
									ScdObservation *observation, const ScdObservation *stored);

#endif

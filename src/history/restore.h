/*
 * restore.h
 *		Makes the stores of a dimension what they were at a revision.
 */
#ifndef SCD_RESTORE_H
#define SCD_RESTORE_H

#include "audit/reading.h"
#include "audit/trail.h"
#include "history/restate.h"

/* Is called once the versions are restored, and before their facts are restated. */
typedef void (*ScdKeyRestorer)(const ScdDimension *dim, int64 revision);

extern void scd_history_restore(ScdReading reading, ScdTrail *trail, int64 revision,
								ScdMoves *moves, ScdKeyRestorer restore_keys);

/* Derives afresh, as a further revision, if the columns were not derived so back then. */
extern void scd_derive_after_restore(const ScdDimension *dim, int64 revision);

#endif

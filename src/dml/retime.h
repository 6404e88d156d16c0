/*
 * retime.h
 *		Gives all that a transaction's DML wrote one time.
 */
#ifndef SCD_RETIME_H
#define SCD_RETIME_H

#include "dml/frame.h"

/* The time of a write that chooses none, unless its key is known until later. */
extern TimestampTz scd_usual_time(const ScdDimension *dim);
/* For each new instant that the user did not choose. */
extern void scd_retime_note(const ScdDimension *dim, const ScdRow *key, TimestampTz at);

/* Call it before the commit, as often as is convenient. */
extern void scd_finish_writes(void);
/* Records what has waited for the commit, and says whether anything had. */
extern bool (*scd_record_at_commit)(void);

#endif

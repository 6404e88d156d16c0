/*
 * truncations.h
 *		Ends every key where a change stream says that its table was truncated, or read whole.
 */
#ifndef SCD_TRUNCATIONS_H
#define SCD_TRUNCATIONS_H

#include "load/changes.h"

typedef struct ScdTruncations ScdTruncations;

/* Reads those that earlier loads gave. */
extern ScdTruncations *scd_truncations_begin(const ScdPast *past);
extern void scd_truncations_add(ScdTruncations *truncations, TimestampTz at, Datum tiebreak);
/* After the last: hands on an end for each stored key that one of the added may concern. */
extern void scd_truncations_probe(ScdTruncations *truncations, ScdEntrySink sink);
/* Takes a key's changes in the order of the log. Returns them with just the truncations that end it. */
extern List *scd_truncations_insert(ScdTruncations *truncations, List *changes);
/* After the last key: judges the share that was ended, and remembers the added. */
extern void scd_truncations_finish(ScdTruncations *truncations);

#endif

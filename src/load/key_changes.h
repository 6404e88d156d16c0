/*
 * key_changes.h
 *		Gives a changed key the values that its event leaves out, from the key that it had before.
 */
#ifndef SCD_KEY_CHANGES_H
#define SCD_KEY_CHANGES_H

#include "load/changes.h"

typedef struct ScdKeyChanges ScdKeyChanges;

extern ScdKeyChanges *scd_key_changes_begin(const ScdPast *past);
/* For each event that inherits. "has_end" is false unless its other half is surely in the load. */
extern void scd_key_changes_expect(ScdKeyChanges *moves, uint64 pair, TimestampTz at, bool has_end);
/* After the last: hands on again the other halves that earlier loads had. */
extern void scd_key_changes_recall(ScdKeyChanges *moves, ScdEntrySink sink);

/* Takes the changes of one key. Returns whether it has kept a copy, because they must wait. */
extern bool scd_key_changes_hold(ScdKeyChanges *moves, const List *changes);
/* After the last key: returns the lists that were held, with their values. */
extern List *scd_key_changes_complete(ScdKeyChanges *moves);

/* Takes a key's changes in the order of the log. Refuses those that are too late to be passed on. */
extern List *scd_key_changes_guard(const ScdPast *past, List *changes);

#endif

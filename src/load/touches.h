/*
 * touches.h
 *		Source rows that equal their key's open version, but have another time.
 */
#ifndef SCD_TOUCHES_H
#define SCD_TOUCHES_H

#include "source/entries.h"

typedef struct ScdTouches ScdTouches;

extern ScdTouches *scd_touches_begin(const ScdLoad *load, ScdEntrySort *changes);
/* Only the entry's key and time count. Unless it "may_be_new", it is merely remembered. */
extern void scd_touches_add(ScdTouches *touches, const ScdRow *entry, bool may_be_new);

/* After the last. Those not found among the marks go to "changes" as entries of kind TOUCHED. */
extern void scd_touches_sift(ScdTouches *touches);
/* For such an entry. */
extern ScdTouchVerdict scd_touches_judge(const ScdTouches *touches, const ScdRow *entry);

/* The time of the key's touch, or SCD_NEVER. Keys must be asked for in the entries' order. */
extern TimestampTz scd_touches_time_of(ScdTouches *touches, const ScdRow *key);
extern void scd_touches_end(ScdTouches *touches);

#endif

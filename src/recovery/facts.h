/*
 * facts.h
 *		Giving linked facts another business key, and taking that back.
 */
#ifndef SCD_RECOVERY_FACTS_H
#define SCD_RECOVERY_FACTS_H

#include "layout/row.h"

/* A key as an array of texts that mean the same under any settings. */
extern Datum scd_key_texts(const ScdDimension *dim, const ScdRow *key);
/*
 * Runs the statements that a function of scd_internal gives. In its call, $1 is the dimension, and
 * $2 and $3 are such keys, of which 0 is NULL. Returns the number of their rows.
 */
extern int64 scd_facts_run(const char *call, const ScdDimension *dim, Datum key, Datum new_key);
/* Gives facts the keys that they had at a revision, or raises 23503. */
extern void scd_facts_restore(const ScdDimension *dim, int64 revision);

#endif

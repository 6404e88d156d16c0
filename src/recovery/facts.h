/*
 * facts.h
 *		Giving linked facts another business key, and taking that back.
 */
#ifndef SCD_RECOVERY_FACTS_H
#define SCD_RECOVERY_FACTS_H

#include "layout/row.h"

/* A key as an array of texts that mean the same under any settings. */
extern Datum scd_key_texts(const ScdDimension *dim, const ScdRow *key);
/* Gives facts the keys that they had at a revision, or raises 23503. */
extern void scd_facts_restore(const ScdDimension *dim, int64 revision);

#endif

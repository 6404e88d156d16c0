/*
 * lists.h
 *		complete_by: the rows of one group and time are all of its keys then.
 */
#ifndef SCD_LISTS_H
#define SCD_LISTS_H

#include "load/stream.h"

typedef struct ScdLists ScdLists;

/* NULL without complete_by. */
extern ScdLists *scd_lists_begin(ScdLoad *load);
/* For every row, also a bad one. */
extern void scd_lists_add(ScdLists *lists, const ScdIntakeRow *row);
/* Gives an entry of kind GONE for each key that a list lacks. */
extern void scd_lists_find_absent(ScdLists *lists, ScdEntrySink sink);
/* Stores the times of the lists, once their entries are settled. */
extern void scd_lists_end(ScdLists *lists);

#endif

/*
 * swaps.h
 *		Which row has a key after an instant in which several had it.
 */
#ifndef SCD_SWAPS_H
#define SCD_SWAPS_H

#include "load/changes.h"

/*
 * Takes a key's changes in the order of the log, of which "first" to "last" take effect at one time.
 * Returns a change that outranks them all, or NULL if the last one says all.
 */
extern ScdChange *scd_swaps_outcome(const ScdPast *past, const List *changes, int first, int last);

#endif

/*
 * follow.h
 *		Dimensions that are linked to others.
 */
#ifndef SCD_FOLLOW_H
#define SCD_FOLLOW_H

#include "history/history.h"

/* A key's versions as its own observations made them: without the boundaries of its parents. */
extern List *scd_follow_coalesce(const ScdDimension *dim, const List *versions);
/*
 * Turns edits of those into edits of the stored rows, with every link filled, and
 * points the change at the stored rows too.
 */
extern void scd_follow_split(ScdWriter *writer, ScdKeyChange *change);
/* The edits that bring a key in line with its parents, not yet completed. */
extern ScdKeyChange scd_follow_plan(ScdWriter *writer, const ScdRow *key);

#endif

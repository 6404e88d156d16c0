/*
 * parents.h
 *		The values that its links give a row of a dimension.
 */
#ifndef SCD_PARENTS_H
#define SCD_PARENTS_H

#include "executor/execdesc.h"
#include "layout/row.h"

/* In the current memory context. It reads the parents as the active snapshot shows them. */
extern QueryDesc *scd_parents_begin(const ScdDimension *dim);
/* scd_plan_next then gives, latest first, a time from which the links may have other values, and those. */
extern void scd_parents_seek(QueryDesc *lookup, const ScdDimension *dim, const ScdRow *row);
extern void scd_parents_end(QueryDesc *lookup);

#endif

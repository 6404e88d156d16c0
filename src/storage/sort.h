/*
 * sort.h
 *		Sorts rows within work_mem, by the default order of their columns' types.
 */
#ifndef SCD_SORT_H
#define SCD_SORT_H

#include "layout/row.h"

typedef struct ScdSort ScdSort;

#define SCD_DESCENDING(position) (-1 - (position))

/* "order" is a list of positions. Nulls come last. */
extern ScdSort *scd_sort_begin(TupleDesc desc, List *order);
/* For a row that fills only the first columns: "rest" has a value for each of the others. */
extern void scd_sort_put(ScdSort *sort, const ScdRow *row, const Datum *rest, int nrest);
/* The first call ends the input. A row lasts until the next call but one. */
extern const ScdRow *scd_sort_next(ScdSort *sort);
/* By the first "count" columns of the order. */
extern int scd_sort_compare(const ScdSort *sort, int count, const ScdRow *a, const ScdRow *b);
extern void scd_sort_end(ScdSort *sort);

extern List *scd_positions(ScdColumnList columns);

static inline bool
scd_sort_ties(const ScdSort *sort, int count, const ScdRow *a, const ScdRow *b)
{
	return scd_sort_compare(sort, count, a, b) == 0;
}

#endif

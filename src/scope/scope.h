/*
 * scope.h
 *		The part of a dimension that a load covers.
 */
#ifndef SCD_SCOPE_H
#define SCD_SCOPE_H

#include "layout/row.h"
#include "nodes/bitmapset.h"
#include "storage/scan.h"
#include "utils/jsonb.h"

/* scope.c */

/* The rows that have these values in these columns. */
typedef struct ScdCell
{
	ScdColumnList columns; /* in the table's order */
	ScdRow *values;
} ScdCell;

typedef struct ScdScope
{
	const ScdDimension *dim;
	List *cells;
	bool is_in_key; /* so that no key can move in or out */
	const ScdCell *last_match;
} ScdScope;

/* From an object of values or arrays of values, or from an array of such objects. */
extern ScdScope *scd_scope_read(const ScdDimension *dim, Jsonb *argument);

/* A NULL scope covers every row. The "unknown" positions match any value. */
extern bool scd_scope_covers(ScdScope *scope, const ScdRow *row, const Bitmapset *unknown);

/* versions.c */
/* It may give others too, so test each. For a NULL scope it reads the whole dimension. */
extern ScdScan *scd_scope_scan(const ScdDimension *dim, const ScdScope *scope, Snapshot snapshot);

#endif

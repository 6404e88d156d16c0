/*
 * span.h
 *		A version's key and period as one value, which the exclusion guard indexes.
 */
#ifndef SCD_SPAN_H
#define SCD_SPAN_H

#include "fmgr.h"

typedef struct ScdSpan
{
	int32 varlena_header;
	int32 place; /* the same for equal keys; stored in indexes, so it must never change */
	int64 first; /* the period's first and last day or microsecond */
	int64 last;
	char arguments[FLEXIBLE_ARRAY_MEMBER]; /* of each its type, collation and value */
} ScdSpan;

#define DatumGetScdSpan(datum) ((const ScdSpan *) PG_DETOAST_DATUM(datum))

#endif

/*
 * lookup.h
 *		Finds a table's present row for a locator, with a reader's locks.
 */
#ifndef SCD_LOOKUP_H
#define SCD_LOOKUP_H

#include "layout/row.h"
#include "utils/snapshot.h"

typedef struct ScdLookup ScdLookup;

/* SPI stays connected until the end, so look-ups and other uses of SPI must nest. */
extern ScdLookup *scd_lookup_begin(Oid relid, TupleDesc desc, ScdColumnList locator, bool with_tid,
								   Snapshot snapshot);
/* Returns the number of rows found. */
extern int scd_lookup(ScdLookup *lookup, const ScdRow *like);
/* One of those. It lasts until the next call. */
extern const ScdRow *scd_lookup_row(ScdLookup *lookup, int number);
extern void scd_lookup_end(ScdLookup *lookup);

#endif

/*
 * reading.h
 *		One consistent view of a dimension and its trail, and how far back it reaches.
 */
#ifndef SCD_READING_H
#define SCD_READING_H

#include "layout/dimension.h"
#include "utils/snapshot.h"

typedef struct ScdReading
{
	const ScdDimension *dim;
	Snapshot snapshot;
	List *members; /* the table and its partitions */
} ScdReading;

/* The dimension that a reader's first argument names, or whose live table it names. */
extern const ScdDimension *scd_reading_argument(FunctionCallInfo fcinfo);

/* Raises 42501 unless the caller can read the whole dimension. */
extern ScdReading scd_reading_begin(Oid relid);
extern void scd_reading_end(ScdReading reading);

/* The newest revision numbered up to "limit" and made by the time "at"; -1 if there is none. */
extern int64 scd_newest_revision(ScdReading reading, int64 limit, TimestampTz at);

/* Each raises 22000 unless the trail has what the name says. */
extern void scd_require_state_at(ScdReading reading, int64 revision);
extern void scd_require_changes_from(ScdReading reading, int64 revision);

/* Raises 40001 if a partition was attached since, whose revision the snapshot may not see. */
extern void scd_require_same_partitions(ScdReading reading);

extern int64 scd_revision_argument(FunctionCallInfo fcinfo, int argument, const char *name);

#endif

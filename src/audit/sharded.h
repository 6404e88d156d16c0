/*
 * sharded.h
 *		The audit of a distributed dimension, as its coordinator sees it.
 */
#ifndef SCD_AUDIT_SHARDED_H
#define SCD_AUDIT_SHARDED_H

#include "audit/reading.h"
#include "audit/trail.h"
#include "shard/call.h"

/* For a writer that has queued. It takes up a split. */
extern ScdShards *scd_shards_open(const ScdDimension *dim);

/* Has one shard or all run a statement as the trail's revision, which takes their counts. */
extern List *scd_trail_spread(ScdTrail *trail, const char *statement, int only);
extern ScdCounts scd_counts_of_shards(const List *answers);

/* Adds to the result of a set-returning function what it returns on the shards, up to a revision.
 * With a key, only its shard is heard. */
extern void scd_return_from_shards(FunctionCallInfo fcinfo, ScdReading reading, int64 revision,
								   const ScdRow *key);

#endif

/*
 * recovery.h
 *		Restores, and the rewriting of histories that corrections share.
 */
#ifndef SCD_RECOVERY_H
#define SCD_RECOVERY_H

#include "audit/sharded.h"
#include "fmgr.h"
#include "history/marks.h"
#include "layout/row.h"

/* recovery.c */

typedef struct ScdRecovery
{
	ScdReading reading;
	MemoryContext activity;
	const ScdShards *shards; /* NULL unless the dimension is distributed */
} ScdRecovery;

/* For the owner: keeps all other writers out. "operation" is such as "a restore". */
extern ScdRecovery scd_recovery_begin(Oid relid, const char *operation);
/* The same for any role that may read and insert. */
extern ScdRecovery scd_recovery_begin_inserting(Oid relid, const char *operation);
/* The only one that accepts the coordinator of a sharded dimension. */
extern ScdRecovery scd_recovery_begin_anywhere(Oid relid, const char *operation);
extern void scd_recovery_end(ScdRecovery recovery);

/* rewrite.c */

typedef struct ScdRewrite
{
	ScdRecovery recovery;
	const ScdDimension *dim;
	ScdDetails *details;
	ScdTrail *trail;
	ScdWriter *writer;
} ScdRewrite;

/* All that is stored for one key, and the edits that are planned for it. */
typedef struct ScdKeyPlan
{
	const ScdRow *key;
	List *versions; /* of ScdRow, in order of time */
	List *marks;	/* likewise, but for packed ones */
	ScdMember member;
	ScdTimelineEdits edits;
} ScdKeyPlan;

typedef void (*ScdPlanner)(ScdRewrite *rewrite, ScdKeyPlan *plan, void *context);

extern ScdRewrite *scd_rewrite_begin(ScdRecovery recovery);
/* Ends the recovery too. Foreign keys onto the dimension wait for scd_rewrite_end. */
extern void scd_rewrite_finish(ScdRewrite *rewrite, const char *operation);
extern void scd_rewrite_end(ScdRewrite *rewrite);

/* A key is read as it was before the revision, so each may be written only once. */
extern ScdKeyPlan *scd_rewrite_read(ScdRewrite *rewrite, const ScdRow *key);
extern void scd_rewrite_write(ScdRewrite *rewrite, ScdKeyPlan *plan);
/* Reads, plans and writes each key that has a version that lasts beyond "from". */
extern void scd_rewrite_all_keys(ScdRewrite *rewrite, TimestampTz from, ScdPlanner planner,
								 void *context);

/* The key's stored history, to look things up in. */
extern ScdTimeline scd_plan_timeline(const ScdDimension *dim, const ScdKeyPlan *plan);
/* Plans observations that only a version's end or the next of them cuts short. */
extern void scd_plan_observations(const ScdDimension *dim, ScdKeyPlan *plan, List *observations);
/* "state" is the row that holds from that time, or NULL if the key is gone then. */
extern ScdObservation *scd_plan_observation(const ScdKeyPlan *plan, TimestampTz at, ScdRow *state);

#endif

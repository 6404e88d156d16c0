/*
 * internals.h
 *		All that reads or sets what PostgreSQL keeps for itself.
 *
 * Check each against a new major version. docs/architecture.md names their tests.
 */
#ifndef SCD_INTERNALS_H
#define SCD_INTERNALS_H

#include "executor/execdesc.h"

/* Which triggers a write fires. scd's own never do. */
typedef enum ScdFiring
{
	SCD_FIRE_CONSTRAINTS, /* only foreign keys, deferred constraints and copiers */
	SCD_FIRE_OBSERVERS,	  /* also the user's triggers, except those that can alter a row */
	SCD_FIRE_ALL
} ScdFiring;

/* firing.c */
extern void scd_choose_triggers(ResultRelInfo *info, ScdFiring firing);

/* executor.c. NULL operators spare the exclusion check. Returns the former ones. */
extern Oid *scd_set_exclusion(IndexInfo *index, Oid *operators);
extern void scd_reopen_indexes(ResultRelInfo *info);
extern void scd_hold_back_inserts(IndexInfo *index);
/* Gives the next writes a command: a new one, or that of the query which is running. */
extern void scd_begin_writes(EState *estate, bool as_running_command);
/* Ends what AfterTriggerBeginQuery began, for writes that have no executor of their own. */
extern void scd_fire_after_triggers(void);
/* NULL after the last row. */
extern TupleTableSlot *scd_plan_next(QueryDesc *started);
/* A registered snapshot of the latest data, without the writes from a command on. */
extern Snapshot scd_snapshot_before(CommandId command);
/* For the work that earlier writes have left to the commit. */
extern void scd_allow_writes(void);

/* isolation.c. The transaction keeps its own snapshot for what follows. */
extern void scd_at_read_committed(void (*work)(void *), void *argument);

/* memory.c. From now on in this backend, as each subtransaction commits. */
extern void scd_release_subtransaction_memory(void);

/* statement.c. Whether this call is all that the client's statement does, and the commit follows it. */
extern bool scd_call_commits_next(FunctionCallInfo fcinfo);
extern CommandTag scd_running_tag(void);
/* Whether the running statement is a MERGE with a clause WHEN NOT MATCHED BY SOURCE. */
extern bool scd_merges_by_source(void);

#endif

/*
 * executor.c
 *		Makes the executor do what SQL cannot ask of it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "internals/internals.h"
#include "utils/snapmgr.h"

/* Periods that the timeline has planned cannot overlap. */
Oid *
scd_set_exclusion(IndexInfo *index, Oid *operators)
{
	Oid *former = index->ii_ExclusionOps;

	index->ii_ExclusionOps = operators;
	return former;
}

void
scd_reopen_indexes(ResultRelInfo *info)
{
	ExecCloseIndices(info);
	info->ri_NumIndices = 0;
	info->ri_IndexRelationDescs = NULL;
	ExecOpenIndices(info, false);
}

/* A first load builds the index afterwards. */
void
scd_hold_back_inserts(IndexInfo *index)
{
	index->ii_ReadyForInserts = false;
}

/* A query skips a row that its own command removed, but fails on one that a later command did. */
void
scd_begin_writes(EState *estate, bool as_running_command)
{
	estate->es_output_cid = GetCurrentCommandId(true);
	if (as_running_command)
		estate->es_output_cid = GetActiveSnapshot()->curcid;
	estate->es_snapshot = GetActiveSnapshot();
}

void
scd_fire_after_triggers(void)
{
	EState *estate = CreateExecutorState();

	AfterTriggerEndQuery(estate);
	ExecCloseResultRelations(estate);
	ExecResetTupleTable(estate->es_tupleTable, false);
	FreeExecutorState(estate);
}

/* Starting a query costs more than its index probes, so one plan is rewound for many rows. */
TupleTableSlot *
scd_plan_next(QueryDesc *started)
{
	MemoryContext caller = MemoryContextSwitchTo(started->estate->es_query_cxt);
	TupleTableSlot *slot = ExecProcNode(started->planstate);

	MemoryContextSwitchTo(caller);
	return TupIsNull(slot) ? NULL : slot;
}

/* A reader must not see rows whose revision is not written yet. */
Snapshot
scd_snapshot_before(CommandId command)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());

	snapshot->curcid = Min(snapshot->curcid, command);
	return snapshot;
}

/* The transaction may have been set READ ONLY since it wrote. */
void
scd_allow_writes(void)
{
	XactReadOnly = false;
}

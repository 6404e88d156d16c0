/*
 * compat.h
 *		Every difference between the supported PostgreSQL versions.
 */
#ifndef SCD_COMPAT_H
#define SCD_COMPAT_H

#include "access/attmap.h"
#include "access/genam.h"
#include "access/tableam.h"
#include "catalog/pg_class.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "storage/lock.h"
#include "utils/acl.h"
#include "utils/datetime.h"

#if PG_VERSION_NUM < 150000
#error "scd needs PostgreSQL 15 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#define SINCE_16(...) , __VA_ARGS__
#define COMPAT_AT_ADD_COLUMN_RECURSE AT_AddColumn
#else
#define SINCE_16(...)
#define COMPAT_AT_ADD_COLUMN_RECURSE AT_AddColumnRecurse
#endif

#if PG_VERSION_NUM >= 180000
#define SINCE_18(...) , __VA_ARGS__
#else
#define SINCE_18(...)
#endif

/* Whether a part of ALTER TABLE may give a column's rows other values. */
static inline bool
compat_converts_column(const AlterTableCmd *part)
{
#if PG_VERSION_NUM >= 170000
	if (part->subtype == AT_SetExpression)
		return true;
#endif
	return part->subtype == AT_AlterColumnType;
}

static inline bool
compat_owns_relation(Oid relid)
{
#if PG_VERSION_NUM >= 160000
	return object_ownercheck(RelationRelationId, relid, GetUserId());
#else
	return pg_class_ownercheck(relid, GetUserId());
#endif
}

static inline bool
compat_holds_lock(const LOCKTAG *tag, LOCKMODE at_least)
{
#if PG_VERSION_NUM >= 170000
	return LockHeldByMe(tag, at_least, true);
#else
	while (at_least <= MaxLockMode && !LockHeldByMe(tag, at_least))
		at_least++;
	return at_least <= MaxLockMode;
#endif
}

/* From 18 on, a NOT NULL constraint can be NOT VALID. */
static inline bool
compat_has_no_nulls(TupleDesc desc, int position)
{
#if PG_VERSION_NUM >= 180000
	return TupleDescCompactAttr(desc, position)->attnullability == ATTNULLABLE_VALID;
#else
	return TupleDescAttr(desc, position)->attnotnull;
#endif
}

/* Whether a MERGE has a clause WHEN NOT MATCHED BY SOURCE. */
static inline bool
compat_merges_by_source(const PlannedStmt *statement)
{
#if PG_VERSION_NUM >= 170000
	const List *actions = castNode(ModifyTable, statement->planTree)->mergeActionLists;

	if (actions != NIL)
		foreach_node(MergeAction, action,
					 linitial(actions)) if (action->matchKind ==
											MERGE_WHEN_NOT_MATCHED_BY_SOURCE) return true;
#endif
	return false;
}

/* For each column of "to", its number in "from"; NULL if the layouts agree. */
static inline AttrMap *
compat_column_map(TupleDesc from, TupleDesc to)
{
	return build_attrmap_by_name_if_req(from, to SINCE_16(false));
}

static inline IndexScanDesc
compat_index_beginscan(Relation heap, Relation index, Snapshot snapshot, int nkeys)
{
	return index_beginscan(heap, index, snapshot SINCE_18(NULL), nkeys, 0);
}

static inline bool
compat_check_is_enforced(const ConstrCheck *constraint)
{
#if PG_VERSION_NUM >= 180000
	return constraint->ccenforced;
#else
	return true;
#endif
}

/* Without a place for the zone, fields that have one do not decode. */
static inline bool
compat_decode_time(char **fields, int *types, int count, bool only_time, struct pg_tm *time,
				   int *zone)
{
	fsec_t fraction;
	int kind;

	return (only_time ? DecodeTimeOnly
					  : DecodeDateTime)(fields, types, count, &kind, time, &fraction,
										zone SINCE_16(&(DateTimeErrorExtra){0})) == 0;
}

/* Gives it a new, empty file. The commit removes the old one. */
static inline void
compat_renew_storage(Relation relation)
{
#if PG_VERSION_NUM >= 160000
	RelationSetNewRelfilenumber(relation, relation->rd_rel->relpersistence);
#else
	RelationSetNewRelfilenode(relation, relation->rd_rel->relpersistence);
#endif
}

/* Gives the executor one table, and returns where it looks for the updated columns. */
static inline Bitmapset **
compat_init_range_table(EState *estate, RangeTblEntry *entry)
{
#if PG_VERSION_NUM >= 160000
	List *permissions = NIL;
	Bitmapset **updated = &addRTEPermissionInfo(&permissions, entry)->updatedCols;
#else
	Bitmapset **updated = &entry->updatedCols;
#endif

	ExecInitRangeTable(estate,
					   list_make1(entry) SINCE_16(permissions) SINCE_18(bms_make_singleton(1)));
	return updated;
}

static inline bool
compat_before_update(EState *estate, ResultRelInfo *info, HeapTuple before, TupleTableSlot *after)
{
	return ExecBRUpdateTriggers(estate, NULL, info, NULL, before, after SINCE_16(NULL),
								NULL SINCE_18(false));
}

static inline bool
compat_before_delete(EState *estate, ResultRelInfo *info, HeapTuple before)
{
	return ExecBRDeleteTriggers(estate, NULL, info, NULL, before,
								NULL SINCE_16(NULL, NULL) SINCE_18(false));
}

static inline void
compat_executor_run(QueryDesc *query)
{
#if PG_VERSION_NUM >= 180000
	ExecutorRun(query, ForwardScanDirection, 0);
#else
	ExecutorRun(query, ForwardScanDirection, 0, true);
#endif
}

/* Lets a plan use one relation whatever the user's privileges. */
static inline void
compat_waive_privileges(PlannedStmt *plan, Oid relid)
{
	ListCell *cell;

#if PG_VERSION_NUM >= 160000
	foreach (cell, plan->permInfos)
		if (lfirst_node(RTEPermissionInfo, cell)->relid == relid)
			lfirst_node(RTEPermissionInfo, cell)->requiredPerms = 0;
#else
	foreach (cell, plan->rtable)
		if (lfirst_node(RangeTblEntry, cell)->relid == relid)
			lfirst_node(RangeTblEntry, cell)->requiredPerms = 0;
#endif
}

/* Both return the deferred constraints to check again. */
static inline List *
compat_index_row(EState *estate, ResultRelInfo *info, TupleTableSlot *slot)
{
	return ExecInsertIndexTuples(info, slot, estate, false, false, NULL, NIL SINCE_16(false));
}

static inline List *
compat_update_row(EState *estate, ResultRelInfo *info, ItemPointer tid, TupleTableSlot *slot,
				  TM_Result *result)
{
	TM_FailureData failure;
	LockTupleMode lock_mode;
#if PG_VERSION_NUM >= 160000
	TU_UpdateIndexes indexes;
#else
	bool indexes;
#endif

	*result = table_tuple_update(info->ri_RelationDesc, tid, slot, estate->es_output_cid,
								 estate->es_snapshot, InvalidSnapshot, true, &failure, &lock_mode,
								 &indexes);
	if (*result != TM_Ok || !indexes || info->ri_NumIndices == 0)
		return NIL;
	return ExecInsertIndexTuples(info, slot, estate, true, false, NULL,
								 NIL SINCE_16(indexes == TU_Summarizing));
}

/* From libpq/libpq.h, which would need the headers of Kerberos and OpenSSL to build. */
extern void pq_startmsgread(void);
extern void pq_endmsgread(void);
extern int pq_peekbyte(void);
#if PG_VERSION_NUM >= 170000
extern ssize_t pq_buffer_remaining_data(void);
#define compat_has_unread_input() (pq_buffer_remaining_data() > 0)
#else
extern bool pq_buffer_has_data(void);
#define compat_has_unread_input() pq_buffer_has_data()
#endif

#endif

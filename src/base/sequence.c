/*
 * sequence.c
 *		Draws numbers from a sequence of scd's without changing lastval().
 *
 * Drivers read lastval() for the key of the row that they inserted, and
 * PostgreSQL has no way to put it back after a nextval. setval leaves it alone,
 * so a draw reads the sequence and sets it, under a lock for just those steps.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/tableam.h"
#include "base/support.h"
#include "catalog/pg_sequence.h"
#include "commands/sequence.h"
#include "common/int.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#define DRAW_LOCK 1
#define MOST_SPARE 256

static int64
increment_of(Oid sequence)
{
	HeapTuple tuple = SearchSysCache1(SEQRELID, ObjectIdGetDatum(sequence));
	int64 increment;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for sequence %u", sequence);
	increment = ((Form_pg_sequence) GETSTRUCT(tuple))->seqincrement;
	ReleaseSysCache(tuple);
	return increment;
}

static void
report_exhausted(Relation sequence)
{
	ereport(ERROR, errcode(ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED),
			errmsg("sequence \"%s\" has no more numbers", RelationGetRelationName(sequence)));
}

static int64
next_number(Relation sequence, int64 increment)
{
	TupleTableSlot *slot = table_slot_create(sequence, NULL);
	ItemPointerData only_row;
	int64 next;

	ItemPointerSet(&only_row, 0, FirstOffsetNumber);
	(void) table_tuple_fetch_row_version(sequence, &only_row, SnapshotAny, slot);
	slot_getallattrs(slot);
	next = DatumGetInt64(slot->tts_values[SEQ_COL_LASTVAL - 1]);
	if (DatumGetBool(slot->tts_values[SEQ_COL_CALLED - 1]) &&
		pg_add_s64_overflow(next, increment, &next))
		report_exhausted(sequence);
	ExecDropSingleTupleTableSlot(slot);
	return next;
}

static void
draw(Oid sequence, ScdNumbers *numbers)
{
	Relation relation = relation_open(sequence, RowExclusiveLock);
	int64 ahead;
	int64 end = 0;
	Oid caller;
	int security;

	numbers->increment = increment_of(sequence);
	numbers->spare = Min(numbers->used / 8, MOST_SPARE);
	LockDatabaseObject(RelationRelationId, sequence, DRAW_LOCK, ExclusiveLock);
	numbers->last = next_number(relation, numbers->increment);
	if (pg_mul_s64_overflow(numbers->spare, numbers->increment, &ahead) ||
		pg_add_s64_overflow(numbers->last, ahead, &end))
		report_exhausted(relation);
	GetUserIdAndSecContext(&caller, &security);
	SetUserIdAndSecContext(relation->rd_rel->relowner, security | SECURITY_LOCAL_USERID_CHANGE);
	(void) DirectFunctionCall2(setval_oid, ObjectIdGetDatum(sequence), Int64GetDatum(end));
	SetUserIdAndSecContext(caller, security);
	UnlockDatabaseObject(RelationRelationId, sequence, DRAW_LOCK, ExclusiveLock);
	relation_close(relation, NoLock);
}

int64
scd_sequence_next(Oid sequence, ScdNumbers *numbers)
{
	if (numbers->spare == 0)
		draw(sequence, numbers);
	else
	{
		numbers->spare--;
		numbers->last += numbers->increment;
	}
	numbers->used++;
	return numbers->last;
}

int64
scd_sequence_draw(Oid sequence)
{
	return scd_sequence_next(sequence, &(ScdNumbers){0});
}

int64
scd_sequence_last(Oid sequence)
{
	LOCAL_FCINFO(call, 1);
	ScdIdentity caller = scd_become_owner(sequence);
	Datum last;

	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){ObjectIdGetDatum(sequence), false};
	last = pg_sequence_last_value(call);
	scd_resume_identity(caller);
	return call->isnull ? 0 : DatumGetInt64(last);
}

Oid
scd_default_sequence(Relation table, AttrNumber column)
{
	Node *value = strip_implicit_coercions(build_column_default(table, column));

	if (value != NULL && IsA(value, NextValueExpr))
		return ((NextValueExpr *) value)->seqid;
	if (value != NULL && IsA(value, FuncExpr) && ((FuncExpr *) value)->funcid == F_NEXTVAL)
	{
		Const *sequence = linitial(((FuncExpr *) value)->args);

		if (IsA(sequence, Const) && !sequence->constisnull)
			return DatumGetObjectId(sequence->constvalue);
	}
	return InvalidOid;
}

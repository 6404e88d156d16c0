/*
 * edits.c
 *		What follows an edit of the stored rows, while DML makes no versions.
 *
 * The flag follows the period. That is a second write, because such a dimension
 * has no BEFORE trigger, which would slow every COPY.
 *
 * Marks follow a version to its new key: those within its period, and all that
 * are left once the old key has no version. They leave at once but arrive at the
 * statement's end, so that keys can be shifted or swapped.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "dml/edits.h"
#include "layout/instants.h"
#include "layout/rights.h"
#include "miscadmin.h"
#include "storage/packs.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

/* A nested statement may have changed the row again, and has then seen to it. */
static bool
is_still_stored(ScdStatement *statement, ScdRow *row)
{
	ScdTable *table = scd_statement_table(statement, SCD_TABLE_DIMENSION);
	Relation leaf = scd_table_leaf(table, row)->info->ri_RelationDesc;
	TupleTableSlot *slot = table_slot_create(leaf, NULL);
	bool stored = table_tuple_fetch_row_version(leaf, &row->tid, SnapshotSelf, slot);

	ExecDropSingleTupleTableSlot(slot);
	return stored;
}

static void
follow_period(ScdStatement *statement, const ScdEdit *edit, bool assigns_flag)
{
	const ScdDimension *dim = statement->frame->dim;
	ScdRow *row = edit->after;
	NullableDatum flag = scd_row_flag(dim, row);
	bool is_open = scd_row_is_open(dim, row);
	ScdRow *model;
	ScdRow *flagged;

	if (dim->period.flag == SCD_NO_COLUMN || (!flag.isnull && DatumGetBool(flag.value) == is_open))
		return;
	/* In an insertion, "open" cannot be told from the column's default. */
	if (edit->before ? assigns_flag : is_open && !flag.isnull)
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("column \"%s\" of dimension %s was set against the period of its row",
					   dim->columns[dim->period.flag].name, dim->name),
				scd_can_read_key(dim) ? errdetail("Key %s.", scd_row_key_text(dim, row)) : 0,
				errhint("scd goes by the period. Set \"%s\", and the flag follows.",
						dim->columns[dim->period.to].name));
	if ((edit->before && scd_row_is_open(dim, edit->before) == is_open) ||
		!is_still_stored(statement, row))
		return;
	model = scd_row_copy(row, dim->desc->natts);
	flagged = scd_row_copy(row, dim->desc->natts);
	scd_row_set_period(dim, model, scd_row_start(dim, row), scd_row_end(dim, row));
	scd_row_take(flagged, model, (ScdColumnList){1, unconstify(int *, &dim->period.flag)});
	statement->frame->may_overlap = true;
	/* A command cannot update a row that it wrote. */
	CommandCounterIncrement();
	scd_statement_write(statement, SCD_TABLE_DIMENSION, row, flagged);
}

static bool
has_versions(ScdStatement *statement, const ScdRow *row)
{
	ScdTable *table = scd_statement_table(statement, SCD_TABLE_DIMENSION);

	scd_table_seek(table, row, SCD_FOREVER, BackwardScanDirection, SnapshotSelf);
	return scd_table_next(table) != NULL;
}

static void
send_mark(ScdStatement *statement, ScdRow *mark, const ScdRow *version)
{
	const ScdDimension *dim = statement->frame->dim;
	ScdTable *marks = scd_statement_table(statement, SCD_TABLE_MARKS);
	ScdRow *moved = scd_row_copy(mark, marks->ncolumns);

	for (int i = 0; i < dim->key.count; i++)
		scd_row_set(moved, i, version->values[dim->key.positions[i]]);
	if (statement->moving_marks == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(statement->context);

		statement->moving_marks = tuplestore_begin_heap(false, false, work_mem);
		MemoryContextSwitchTo(caller);
	}
	tuplestore_putvalues(statement->moving_marks, RelationGetDescr(marks->rel), moved->values,
						 moved->isnull);
	statement->frame->may_overlap = true;
}

typedef struct Move
{
	ScdStatement *statement;
	const ScdRow *version;
	TimestampTz until;
} Move;

static bool
send_packed_mark(void *context, ScdRow *mark)
{
	const Move *move = context;

	if (scd_mark_time(move->statement->frame->dim, mark) >= move->until)
		return false;
	send_mark(move->statement, mark, move->version);
	return true;
}

static void
write_pack(void *move, ScdRow *before, ScdRow *after)
{
	scd_statement_write(((Move *) move)->statement, SCD_TABLE_STATE, before, after);
}

static void
follow_key(ScdStatement *statement, const ScdRow *before, const ScdRow *after)
{
	const ScdDimension *dim = statement->frame->dim;
	ScdTable *marks;
	bool takes_all;
	TimestampTz from;
	ScdRow *mark;

	if (scd_rows_equal(dim, dim->key, before, after) || scd_row_key_is_null(dim, before) ||
		scd_row_key_is_null(dim, after))
		return;
	takes_all = !has_versions(statement, before);
	from = takes_all ? SCD_NEVER : scd_row_start(dim, before);
	marks = scd_statement_table(statement, SCD_TABLE_MARKS);
	scd_table_seek(marks, scd_mark_make(dim, before, from), from, ForwardScanDirection,
				   SnapshotSelf);
	while ((mark = scd_table_next(marks)) != NULL &&
		   (takes_all || scd_mark_time(dim, mark) < scd_row_end(dim, before)))
	{
		send_mark(statement, mark, after);
		scd_statement_write(statement, SCD_TABLE_MARKS, mark, NULL);
	}
	scd_packs_cut(scd_statement_table(statement, SCD_TABLE_STATE),
				  &(ScdPackCut){before, from, send_packed_mark, write_pack,
								&(Move){statement, after,
										takes_all ? SCD_FOREVER : scd_row_end(dim, before)}});
}

/* An UPDATE that moves a row to another partition reports a deletion, and then an insertion. */
static void
follow_move(ScdStatement *statement, const ScdEdit *edit)
{
	TupleDesc desc = statement->frame->dim->desc;

	if (edit->after == NULL)
		statement->departed = scd_statement_keep_row(statement, edit->before);
	else if (statement->departed != NULL)
	{
		ScdRow *before = scd_row_make(desc->natts);

		heap_deform_tuple(statement->departed, desc, before->values, before->isnull);
		follow_key(statement, before, edit->after);
		heap_freetuple(statement->departed);
		statement->departed = NULL;
	}
}

void
scd_follow_edit(ScdStatement *statement, const ScdEdit *edit, bool assigns_flag)
{
	if (edit->before && edit->after)
		follow_key(statement, edit->before, edit->after);
	else if (statement->frame->events == 1 << TRIGGER_EVENT_UPDATE && statement->outer == NULL)
		follow_move(statement, edit);
	if (edit->after && statement->frame->dim->has_history)
		follow_period(statement, edit, assigns_flag);
}

void
scd_finish_edits(ScdStatement *statement)
{
	ScdTable *marks;
	TupleTableSlot *slot;
	MemoryContext scratch;
	MemoryContext caller;

	if (statement->moving_marks == NULL)
		return;
	marks = scd_statement_table(statement, SCD_TABLE_MARKS);
	slot = MakeSingleTupleTableSlot(RelationGetDescr(marks->rel), &TTSOpsMinimalTuple);
	scratch = AllocSetContextCreate(CurrentMemoryContext, "scd mark", ALLOCSET_DEFAULT_SIZES);
	while (tuplestore_gettupleslot(statement->moving_marks, true, false, slot))
	{
		ScdRow *mark;
		const ScdRow *next;

		caller = MemoryContextSwitchTo(scratch);
		mark = scd_row_from_slot(slot, NULL);
		scd_table_seek(marks, mark, scd_table_time_of(marks, mark), ForwardScanDirection,
					   SnapshotSelf);
		next = scd_table_next(marks);
		if (next == NULL || scd_table_time_of(marks, next) != scd_table_time_of(marks, mark))
			scd_statement_write(statement, SCD_TABLE_MARKS, NULL, mark);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(statement->moving_marks);
	statement->moving_marks = NULL;
}

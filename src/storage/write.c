/*
 * write.c
 *		Applies a batch of edits as the executor would, with constraints, indexes
 *		and the chosen triggers.
 *
 * No step may overlap another version of its key, because the guard checks row
 * by row. So removals come first; then updates that do not end later, forward
 * in time; then those that do, backward; then insertions.
 *
 * A unique index on the key and the version number checks row by row too, and can ask
 * for the opposite order. So periods change under the old numbers, and then rising
 * numbers are written backward in time, and falling ones forward.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "base/compat.h"
#include "executor/nodeModifyTable.h"
#include "layout/rights.h"
#include "layout/sharded.h"
#include "storage/table.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

/* Rows per multi-row insertion, and the size from which a batch uses those. */
#define INSERT_SLOTS 256
#define BULK_EDITS 32

/* What executor routines allocate they keep: index state, trigger slots, maps. */
#define IN_EXECUTOR(table, statement)                                                              \
	do                                                                                             \
	{                                                                                              \
		MemoryContext caller_ = MemoryContextSwitchTo((table)->context);                           \
		statement;                                                                                 \
		MemoryContextSwitchTo(caller_);                                                            \
	} while (0)

static CmdType
command_of(const ScdEdit *edit)
{
	Assert(edit->before != NULL || edit->after != NULL);
	Assert(edit->before == NULL || ItemPointerIsValid(&edit->before->tid));
	if (edit->before == NULL)
		return CMD_INSERT;
	return edit->after == NULL ? CMD_DELETE : CMD_UPDATE;
}

static bool
ends_later(const ScdTable *table, const ScdEdit *edit)
{
	return table->kind == SCD_TABLE_DIMENSION &&
		   scd_row_end(table->dim, edit->after) > scd_row_end(table->dim, edit->before);
}

static void
require_written(const ScdTable *table, TM_Result result)
{
	if (result != TM_Ok)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not write dimension %s due to a concurrent change", table->dim->name),
				errhint("The transaction might succeed if retried."));
}

static void
report_meddling(const ScdTable *table, const ScdRow *row, const char *what)
{
	ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
			errmsg("a trigger on dimension %s %s", table->dim->name, what),
			scd_errdetail_key(table->dim, row),
			errhint("A BEFORE trigger may set type 1 and unmanaged columns, and the type 2 "
					"columns of a new version. Anything else would falsify the history."));
}

/* Takes over what the user's BEFORE triggers made of the row, if they may. */
static void
accept_trigger_result(ScdTable *table, ScdLeaf *leaf, ScdEdit *edit, bool proceed)
{
	const ScdDimension *dim = table->dim;
	ScdRow *altered;

	if (!proceed)
		report_meddling(table, edit->before ? edit->before : edit->after, "suppressed a write");
	if (edit->after == NULL)
		return;
	altered = scd_row_from_slot(leaf->write_slot, leaf->to_root);
	for (int i = 0; i < table->ncolumns; i++)
	{
		ScdFreedom freedom = scd_column_traits(dim, i)->freedom;

		if ((freedom == SCD_SET_NOWHERE || (freedom == SCD_SET_IN_NEW_VERSION && edit->before)) &&
			!scd_rows_equal_at(dim, i, edit->after, altered))
			report_meddling(table, edit->after,
							psprintf("changed column \"%s\"", dim->columns[i].name));
	}
	edit->after = altered;
}

static HeapTuple
stored_tuple(ScdLeaf *leaf, const ScdRow *row)
{
	HeapTuple tuple;

	scd_row_to_slot(row, leaf->write_slot, leaf->to_root);
	tuple = ExecCopySlotHeapTuple(leaf->write_slot);
	tuple->t_self = row->tid;
	tuple->t_tableOid = RelationGetRelid(leaf->info->ri_RelationDesc);
	return tuple;
}

static ScdLeaf *
leaf_to_write(ScdTable *table, const ScdRow *row)
{
	ScdLeaf *leaf = scd_table_leaf(table, row);
	IndexInfo *guard;

	CHECK_FOR_INTERRUPTS();
	ResetPerTupleExprContext(table->estate);
	if (leaf->info->ri_IndexRelationDescs == NULL && leaf->info->ri_NumIndices == 0)
	{
		IN_EXECUTOR(table, ExecOpenIndices(leaf->info, false));
		/* The timeline makes no overlaps. The constraint still holds for every other writer. */
		while (table->trusts_periods && (guard = scd_checking_guard(table, leaf)) != NULL)
			(void) scd_set_exclusion(guard, NULL);
	}
	return leaf;
}

/* Fills the slot with the row as it will be stored, and checks it. */
static void
complete_row(ScdTable *table, ScdLeaf *leaf, TupleTableSlot *slot, ScdEdit *edit)
{
	const TupleConstr *constraints = RelationGetDescr(leaf->info->ri_RelationDesc)->constr;

	scd_row_to_slot(edit->after, slot, leaf->to_root);
	slot->tts_tableOid = RelationGetRelid(leaf->info->ri_RelationDesc);
	if (constraints && constraints->has_generated_stored)
	{
		/* As for an insertion: an update would skip columns by the first row's changes. */
		ExecComputeStoredGenerated(leaf->info, table->estate, slot, CMD_INSERT);
		edit->after = scd_row_from_slot(slot, leaf->to_root);
	}
	if (constraints)
		ExecConstraints(leaf->info, slot, table->estate);
}

static void
finish_insertion(ScdTable *table, ScdLeaf *leaf, TupleTableSlot *slot,
				 TransitionCaptureState *capture)
{
	List *recheck = NIL;

	if (leaf->info->ri_NumIndices > 0)
		IN_EXECUTOR(table, recheck = compat_index_row(table->estate, leaf->info, slot));
	ExecARInsertTriggers(table->estate, leaf->info, slot, recheck, capture);
	list_free(recheck);
}

static void
insert_row(ScdTable *table, ScdEdit *edit, TransitionCaptureState *capture)
{
	ScdLeaf *leaf = leaf_to_write(table, edit->after);
	TupleTableSlot *slot = leaf->write_slot;
	const TriggerDesc *triggers = leaf->info->ri_TrigDesc;

	if (triggers && triggers->trig_insert_before_row)
	{
		bool proceed;

		scd_row_to_slot(edit->after, slot, leaf->to_root);
		IN_EXECUTOR(table, proceed = ExecBRInsertTriggers(table->estate, leaf->info, slot));
		accept_trigger_result(table, leaf, edit, proceed);
	}
	complete_row(table, leaf, slot, edit);
	table_tuple_insert(leaf->info->ri_RelationDesc, slot, table->estate->es_output_cid, 0, NULL);
	edit->after->tid = slot->tts_tid;
	finish_insertion(table, leaf, slot, capture);
}

static void
store_slots(ScdTable *table, int count, TransitionCaptureState *capture)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(table->estate));

	table_multi_insert(table->rel, table->insert_slots, count, table->estate->es_output_cid, 0,
					   table->bulk_state);
	MemoryContextSwitchTo(caller);
	for (int i = 0; i < count; i++)
	{
		ResetPerTupleExprContext(table->estate);
		finish_insertion(table, table->only_leaf, table->insert_slots[i], capture);
	}
}

static void
insert_in_bulk(ScdTable *table, ScdEdit *edits, int count, TransitionCaptureState *capture)
{
	int filled = 0;

	if (table->insert_slots == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(table->context);

		table->bulk_state = GetBulkInsertState();
		table->insert_slots = palloc0(INSERT_SLOTS * sizeof(TupleTableSlot *));
		MemoryContextSwitchTo(caller);
	}
	for (int i = 0; i < count; i++)
	{
		if (command_of(&edits[i]) != CMD_INSERT)
			continue;
		if (table->insert_slots[filled] == NULL)
			IN_EXECUTOR(table,
						table->insert_slots[filled] =
							ExecInitExtraTupleSlot(table->estate, RelationGetDescr(table->rel),
												   &TTSOpsVirtual));
		complete_row(table, leaf_to_write(table, edits[i].after), table->insert_slots[filled++],
					 &edits[i]);
		if (filled == INSERT_SLOTS)
		{
			store_slots(table, filled, capture);
			filled = 0;
		}
	}
	if (filled > 0)
		store_slots(table, filled, capture);
}

static void
insert_rows(ScdTable *table, ScdEdit *edits, int count, TransitionCaptureState *capture)
{
	const TriggerDesc *triggers = table->root->ri_TrigDesc;

	if (count >= BULK_EDITS && table->only_leaf && !(triggers && triggers->trig_insert_before_row))
		insert_in_bulk(table, edits, count, capture);
	else
		for (int i = 0; i < count; i++)
			if (command_of(&edits[i]) == CMD_INSERT)
				insert_row(table, &edits[i], capture);
}

/* For triggers that are declared UPDATE OF some columns. */
static Bitmapset *
changed_columns(const ScdTable *table, const ScdEdit *edits, int count)
{
	Bitmapset *columns = NULL;

	for (const ScdEdit *edit = edits; edit < edits + count; edit++)
		for (int i = 0; command_of(edit) == CMD_UPDATE && i < table->ncolumns; i++)
			if (table->dim->columns[i].role != SCD_ROLE_GENERATED &&
				!scd_rows_identical_at(table->dim, i, edit->before, edit->after))
				columns = bms_add_member(columns, i + 1 - FirstLowInvalidHeapAttributeNumber);
	return columns;
}

/* Such an update cannot make an overlap, and so needs no check by the guard. */
static bool
stays_within(const ScdDimension *dim, const ScdEdit *edit)
{
	return scd_row_start(dim, edit->after) >= scd_row_start(dim, edit->before) &&
		   scd_row_end(dim, edit->after) <= scd_row_end(dim, edit->before) &&
		   scd_rows_equal(dim, dim->key, edit->before, edit->after);
}

static void
update_row(ScdTable *table, ScdEdit *edit, TransitionCaptureState *capture)
{
	ScdLeaf *leaf = leaf_to_write(table, edit->before);
	TupleTableSlot *slot = leaf->write_slot;
	const TriggerDesc *triggers = leaf->info->ri_TrigDesc;
	IndexInfo *guard = scd_checking_guard(table, leaf);
	Oid *exclusion;
	TM_Result result;
	List *recheck;

	CheckCmdReplicaIdentity(leaf->info->ri_RelationDesc, CMD_UPDATE);
	if (triggers && table->kind == SCD_TABLE_DIMENSION)
		*table->updated_columns = changed_columns(table, edit, 1);
	if (triggers && triggers->trig_update_before_row)
	{
		HeapTuple before = stored_tuple(leaf, edit->before);
		bool proceed;

		scd_row_to_slot(edit->after, slot, leaf->to_root);
		IN_EXECUTOR(table, proceed = compat_before_update(table->estate, leaf->info, before, slot));
		accept_trigger_result(table, leaf, edit, proceed);
	}
	complete_row(table, leaf, slot, edit);

	exclusion = guard && stays_within(table->dim, edit) ? scd_set_exclusion(guard, NULL) : NULL;
	IN_EXECUTOR(table, recheck = compat_update_row(table->estate, leaf->info, &edit->before->tid,
												   slot, &result));
	if (exclusion != NULL)
		(void) scd_set_exclusion(guard, exclusion);
	require_written(table, result);
	edit->after->tid = slot->tts_tid;
	ExecARUpdateTriggers(table->estate, leaf->info, NULL, NULL, &edit->before->tid, NULL, slot,
						 recheck, capture, false);
	list_free(recheck);
	*table->updated_columns = NULL;
}

static void
update_periods(ScdTable *table, ScdEdit *edits, int count, TransitionCaptureState *capture)
{
	for (int i = 0; i < count; i++)
		if (command_of(&edits[i]) == CMD_UPDATE && !ends_later(table, &edits[i]))
			update_row(table, &edits[i], capture);
	for (int i = count - 1; i >= 0; i--)
		if (command_of(&edits[i]) == CMD_UPDATE && ends_later(table, &edits[i]))
			update_row(table, &edits[i], capture);
}

/* Positive if the edit raises a version's number. A null stands above all numbers. */
static int
renumbering(const ScdDimension *dim, const ScdEdit *edit)
{
	int position = dim->derived.version;
	int64 before;
	int64 after;

	if (command_of(edit) != CMD_UPDATE)
		return 0;
	before = edit->before->isnull[position] ? PG_INT64_MAX
											: scd_row_integer(dim, edit->before, position);
	after =
		edit->after->isnull[position] ? PG_INT64_MAX : scd_row_integer(dim, edit->after, position);
	return (after > before) - (after < before);
}

/* The part of a renumbering that comes first. It has no "after" if the period stays. */
static ScdEdit
under_old_number(const ScdDimension *dim, ScdEdit edit)
{
	if (scd_row_start(dim, edit.before) == scd_row_start(dim, edit.after) &&
		scd_row_end(dim, edit.before) == scd_row_end(dim, edit.after))
		return (ScdEdit){edit.before, NULL};
	edit.after = scd_row_copy(edit.after, dim->desc->natts);
	scd_row_take(edit.after, edit.before,
				 (ScdColumnList){1, unconstify(int *, &dim->derived.version)});
	return edit;
}

/* "first" is the part of the edit that is written already. */
static void
renumber(ScdTable *table, ScdEdit *edit, ScdEdit first, TransitionCaptureState *capture)
{
	ScdEdit rest = {first.after ? first.after : first.before, edit->after};

	update_row(table, &rest, capture);
	edit->after = rest.after;
}

static void
update_rows(ScdTable *table, ScdEdit *edits, int count, TransitionCaptureState *capture)
{
	ScdEdit *first;
	int *rises;

	if (table->kind != SCD_TABLE_DIMENSION || table->dim->derived.version == SCD_NO_COLUMN)
	{
		update_periods(table, edits, count, capture);
		return;
	}
	first = palloc(count * sizeof(ScdEdit));
	rises = palloc(count * sizeof(int));
	for (int i = 0; i < count; i++)
	{
		rises[i] = renumbering(table->dim, &edits[i]);
		first[i] = rises[i] != 0 ? under_old_number(table->dim, edits[i]) : edits[i];
	}
	update_periods(table, first, count, capture);
	/* A command cannot update a row that it wrote. */
	CommandCounterIncrement();
	scd_begin_writes(table->estate, false);
	for (int i = count - 1; i >= 0; i--)
		if (rises[i] > 0)
			renumber(table, &edits[i], first[i], capture);
	for (int i = 0; i < count; i++)
		if (rises[i] < 0)
			renumber(table, &edits[i], first[i], capture);
		else if (rises[i] == 0)
			edits[i] = first[i];
}

static void
delete_row(ScdTable *table, ScdEdit *edit, TransitionCaptureState *capture)
{
	ScdLeaf *leaf = leaf_to_write(table, edit->before);
	const TriggerDesc *triggers = leaf->info->ri_TrigDesc;
	EState *estate = table->estate;
	TM_FailureData failure;

	CheckCmdReplicaIdentity(leaf->info->ri_RelationDesc, CMD_DELETE);
	if (triggers && triggers->trig_delete_before_row)
	{
		HeapTuple before = stored_tuple(leaf, edit->before);
		bool proceed;

		IN_EXECUTOR(table, proceed = compat_before_delete(estate, leaf->info, before));
		accept_trigger_result(table, leaf, edit, proceed);
	}
	require_written(table, table_tuple_delete(leaf->info->ri_RelationDesc, &edit->before->tid,
											  estate->es_output_cid, estate->es_snapshot,
											  InvalidSnapshot, true, &failure, false));
	ExecARDeleteTriggers(estate, leaf->info, &edit->before->tid, NULL, capture, false);
}

static void
delete_rows(ScdTable *table, ScdEdit *edits, int count, TransitionCaptureState *capture)
{
	for (int i = 0; i < count; i++)
		if (command_of(&edits[i]) == CMD_DELETE)
			delete_row(table, &edits[i], capture);
}

static const struct
{
	CmdType command;
	void (*before)(EState *, ResultRelInfo *);
	void (*write)(ScdTable *, ScdEdit *, int, TransitionCaptureState *);
	void (*after)(EState *, ResultRelInfo *, TransitionCaptureState *);
} steps[] = {{CMD_DELETE, ExecBSDeleteTriggers, delete_rows, ExecASDeleteTriggers},
			 {CMD_UPDATE, ExecBSUpdateTriggers, update_rows, ExecASUpdateTriggers},
			 {CMD_INSERT, ExecBSInsertTriggers, insert_rows, ExecASInsertTriggers}};

static bool
includes(const ScdEdit *edits, int count, CmdType command)
{
	for (int i = 0; i < count; i++)
		if (command_of(&edits[i]) == command)
			return true;
	return false;
}

void
scd_table_begin_statement(ScdTable *table)
{
	AfterTriggerBeginQuery();
	table->in_statement = true;
}

/* The SQLSTATE is the same where the dimension's own foreign key finds no row. */
static bool
is_about_referring_rows(const ScdTable *table)
{
	const ErrorData *error;

	IN_EXECUTOR(table, error = CopyErrorData());
	return error->message_id != NULL && strstr(error->message_id, "update or delete on") != NULL;
}

static void
explain_foreign_key(void *table)
{
	if (geterrcode() == ERRCODE_FOREIGN_KEY_VIOLATION && is_about_referring_rows(table))
		errhint("scd never changes the tables that refer to dimension %s. Mend or remove the "
				"referring rows first, or defer the foreign key and call scd_restate before "
				"committing.",
				((const ScdTable *) table)->dim->name);
}

void
scd_table_end_statement(ScdTable *table)
{
	ErrorContextCallback advice = {error_context_stack, explain_foreign_key, table};

	error_context_stack = &advice;
	IN_EXECUTOR(table, AfterTriggerEndQuery(table->estate));
	error_context_stack = advice.previous;
	table->in_statement = false;
	if (table->root->ri_TrigDesc != NULL)
		scd_require_unaltered(table->dim);
}

/* Citus places the rows of a shard's side tables by their last column. */
static void
add_anchors(const ScdTable *table, ScdEdit *edits, int count)
{
	for (ScdEdit *edit = edits; edit < edits + count; edit++)
		if (edit->after != NULL)
		{
			ScdRow *row = scd_row_make(table->ncolumns);

			memcpy(row->values, edit->after->values, (table->ncolumns - 1) * sizeof(Datum));
			memcpy(row->isnull, edit->after->isnull, table->ncolumns - 1);
			scd_row_set(row, table->ncolumns - 1, scd_served->anchor);
			edit->after = row;
		}
}

void
scd_table_write(ScdTable *table, ScdEdit *edits, int count)
{
	EState *estate = table->estate;
	bool own_statement = !table->in_statement;
	bool has_keys = table->kind == SCD_TABLE_DIMENSION || table->kind == SCD_TABLE_MARKS ||
					table->kind == SCD_TABLE_MEMBERS;

	if (count == 0)
		return;
	PreventCommandIfReadOnly("a write to a dimension");
	if (table->dim->is_sharded && has_keys)
		scd_report_sharded(table->dim->relid, "this change of rows");
	if (table->dim->is_shard && !has_keys)
		add_anchors(table, edits, count);
	if (table->kind == SCD_TABLE_DIMENSION && OidIsValid(table->dim->live_table) &&
		!table->follows_live)
		scd_require_same_present(table->dim, edits, count);
	/* See ScdSharedTimes. */
	if (table->kind == SCD_TABLE_STATE || table->kind == SCD_TABLE_MEMBERS)
		CacheInvalidateRelcacheByRelid(table->dim->revision_sequence);
	scd_begin_writes(estate, table->as_running_command);
	if (own_statement)
		scd_table_begin_statement(table);
	for (size_t i = 0; i < lengthof(steps); i++)
	{
		TransitionCaptureState *capture;
		Bitmapset *updated = NULL;

		if (!includes(edits, count, steps[i].command))
			continue;
		if (steps[i].command == CMD_UPDATE && table->root->ri_TrigDesc &&
			table->firing != SCD_FIRE_CONSTRAINTS)
			updated = changed_columns(table, edits, count);
		capture = MakeTransitionCaptureState(table->root->ri_TrigDesc, RelationGetRelid(table->rel),
											 steps[i].command);
		*table->updated_columns = updated;
		IN_EXECUTOR(table, steps[i].before(estate, table->root));
		*table->updated_columns = NULL;
		steps[i].write(table, edits, count, capture);
		*table->updated_columns = updated;
		steps[i].after(estate, table->root, capture);
		*table->updated_columns = NULL;
	}
	if (own_statement)
		scd_table_end_statement(table);
	CommandCounterIncrement();
}

void
scd_table_write_one(ScdTable *table, ScdRow *before, ScdRow *after)
{
	scd_table_write(table, &(ScdEdit){before, after}, 1);
}

void
scd_table_remove_in_query(ScdTable *table, ScdRow *row)
{
	table->as_running_command = scd_table_shows(table, row, GetActiveSnapshot());
	scd_table_write_one(table, row, NULL);
	table->as_running_command = false;
}

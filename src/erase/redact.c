/*
 * redact.c
 *		scd_redact: overwrites columns in all versions of a key, past revisions included.
 *
 * Versions stay apart even where they are equal now, so that facts keep theirs.
 * The history of a tracked table comes first: the live row's update then finds
 * its values recorded, and makes no version.
 */
#include "postgres.h"

#include "access/table.h"
#include "audit/range.h"
#include "base/release.h"
#include "base/settings.h"
#include "base/support.h"
#include "erase/erasure.h"
#include "executor/executor.h"
#include "layout/instants.h"
#include "layout/position.h"
#include "layout/rights.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "recovery/given.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "storage/sort.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "values/envelope.h"
#include "values/names.h"

SCD_FUNCTION_INFO(scd_redact);

typedef struct Redaction
{
	const ScdRow *values;
	ScdColumnList named;
	ExprState **generators; /* by position; NULL where the value cannot be worked out again */
	Bitmapset *generated;
	ExprContext *context;
	bool was_tiebreak; /* a load ranked rows by a named column */
} Redaction;

static void
read_changes(ScdErasure *erasure, Redaction *redaction, Datum changes)
{
	const ScdDimension *dim = erasure->subject.dim;

	redaction->values = scd_given_values(dim, changes, "changes", &redaction->named);
	for (int i = 0; i < redaction->named.count; i++)
	{
		int position = redaction->named.positions[i];
		const ScdRoleTraits *traits = scd_column_traits(dim, position);

		if (dim->columns[position].role == SCD_ROLE_KEY || traits->origin == SCD_FROM_ELSEWHERE)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("cannot redact column \"%s\", which is %s", dim->columns[position].name,
						   traits->description),
					errhint("Copies follow the column that they come from. scd_forget erases a "
							"key, and scd_forget_actor an actor."));
		if (OidIsValid(dim->live_table) && list_member_int(scd_positions(dim->masked), position))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("cannot redact column \"%s\", which is masked",
						   dim->columns[position].name),
					errhint("Only the live table holds its values, so UPDATE that."));
		erasure->given = bms_add_member(erasure->given, position);
	}
	erasure->columns = bms_copy(erasure->given);
}

static void
find_copies(ScdErasure *erasure)
{
	const ScdDerivedColumns *derived = &erasure->subject.dim->derived;

	for (int i = 0; i < derived->count; i++)
		if (derived->items[i].source != SCD_NO_COLUMN &&
			bms_is_member(derived->items[i].source, erasure->columns))
			erasure->columns = bms_add_member(erasure->columns, derived->items[i].position);
}

/* A migration may have left a column's past in others. Those become null. */
static void
find_former(ScdErasure *erasure, Redaction *redaction)
{
	const ScdDimension *dim = erasure->subject.dim;
	ListCell *cell;

	foreach (
		cell,
		scd_query(SCD_READ_LATEST,
				  "SELECT name, former FROM scd_internal.registered(%u) d, "
				  "scd_internal.columns(d.dimension), scd_internal.former_columns(d, name) former",
				  dim->relid))
	{
		char **names = lfirst(cell);
		int former = scd_column_named(dim, names[1]);

		if (!bms_is_member(scd_column_named(dim, names[0]), erasure->columns) ||
			bms_is_member(former, erasure->given))
			continue;
		redaction->named.positions[redaction->named.count++] = former;
		erasure->given = bms_add_member(erasure->given, former);
		erasure->columns = bms_add_member(erasure->columns, former);
	}
}

/* An expression over a table, on its way to being one over the dimension's columns of those names. */
typedef struct Transfer
{
	const ScdErasure *erasure;
	Oid relid;
	bool is_known; /* the dimension has all that it reads */
	bool follows;  /* it reads an erased column */
} Transfer;

/* A history has the base type of a live column's domain. */
static bool
transfer_columns(Node *node, Transfer *transfer)
{
	const ScdDimension *dim = transfer->erasure->subject.dim;
	Var *var = (Var *) node;
	int position;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_walker(node, transfer_columns, transfer);
	position = scd_column_named(dim, get_attname(transfer->relid, var->varattno, false));
	transfer->follows |=
		position != SCD_NO_COLUMN && bms_is_member(position, transfer->erasure->columns);
	transfer->is_known &= position != SCD_NO_COLUMN &&
						  getBaseType(dim->columns[position].type) == getBaseType(var->vartype);
	if (transfer->is_known)
	{
		var->varattno = (AttrNumber) (position + 1);
		var->vartype = dim->columns[position].type;
	}
	return false;
}

/* To its history, a live table's generated column is an ordinary one. */
static void
find_generated(ScdErasure *erasure, Redaction *redaction, Oid relid)
{
	const ScdDimension *dim = erasure->subject.dim;
	Relation table = table_open(relid, AccessShareLock);

	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);
		int position = scd_column_named(dim, NameStr(column->attname));
		Transfer transfer = {erasure, relid, true};
		Node *expression;

		if (column->attgenerated != ATTRIBUTE_GENERATED_STORED || position == SCD_NO_COLUMN ||
			bms_is_member(position, erasure->given))
			continue;
		expression = build_column_default(table, i + 1);
		(void) transfer_columns(expression, &transfer);
		if (!transfer.follows)
			continue;
		erasure->columns = bms_add_member(erasure->columns, position);
		redaction->generated = bms_add_member(redaction->generated, position);
		if (transfer.is_known &&
			getBaseType(dim->columns[position].type) == getBaseType(column->atttypid))
			redaction->generators[position] =
				ExecInitExpr(expression_planner((Expr *) expression), NULL);
	}
	table_close(table, NoLock);
}

static void
generate(const Redaction *redaction, ScdRow *row)
{
	for (int i = -1; (i = bms_next_member(redaction->generated, i)) >= 0;)
	{
		scd_row_to_slot(row, redaction->context->ecxt_scantuple, NULL);
		row->isnull[i] = true;
		if (redaction->generators[i] != NULL)
			row->values[i] =
				ExecEvalExpr(redaction->generators[i], redaction->context, &row->isnull[i]);
	}
}

/* A column that is the same in all versions has no previous value. */
static void
copy(const ScdErasure *erasure, ScdRow *row)
{
	const ScdDerivedColumns *derived = &erasure->subject.dim->derived;

	for (const ScdDerivedColumn *column = derived->items; column < derived->items + derived->count;
		 column++)
		if (bms_is_member(column->position, erasure->columns))
		{
			row->values[column->position] = row->values[column->source];
			row->isnull[column->position] =
				row->isnull[column->source] || strcmp(column->kind, "previous") == 0;
		}
}

/* Copies can come from generated columns, and the other way round. */
static ScdRow *
overwrite_version(ScdErasure *erasure, ScdRow *version)
{
	const Redaction *redaction = erasure->argument;
	ScdRow *row = scd_row_copy(version, erasure->subject.dim->desc->natts);

	scd_row_take(row, redaction->values, redaction->named);
	generate(redaction, row);
	copy(erasure, row);
	generate(redaction, row);
	return row;
}

static Datum
without_hashes(ScdPosition position)
{
	List *earlier = scd_position_earlier(&position);
	ListCell *cell;

	check_stack_depth();
	foreach (cell, earlier)
		lfirst(cell) =
			DatumGetPointer(without_hashes(scd_position_of(PointerGetDatum(lfirst(cell)))));
	scd_position_set_earlier(&position, earlier);
	position.old_row = position.new_row = position.holder = position.former = 0;
	return scd_position_tiebreak(&position);
}

/* Without the hashes that tell its rows apart, an event speaks for whichever has the key. */
static bool
drop_hashes(Datum *tiebreak)
{
	ScdPosition position = scd_position_of(*tiebreak);

	if (position.old_row == 0 && position.new_row == 0 && !scd_position_is_outcome(&position))
		return false;
	if (!(position.flags & SCD_POSITION_RESETS))
		position.flags |= SCD_POSITION_RESETS | SCD_POSITION_REDACTED;
	*tiebreak = without_hashes(position);
	return true;
}

static bool
drop_tiebreak(const Redaction *redaction, NullableDatum *tiebreak)
{
	if (tiebreak->isnull)
		return false;
	tiebreak->isnull = redaction->was_tiebreak || scd_tiebreak_is_text(tiebreak->value);
	return tiebreak->isnull ||
		   (scd_tiebreak_is_position(tiebreak->value) && drop_hashes(&tiebreak->value));
}

/* A mark has no values but its tiebreaks, and does not know which column gave those. */
static ScdRow *
overwrite_mark(ScdErasure *erasure, ScdRow *mark)
{
	const ScdDimension *dim = erasure->subject.dim;
	ScdObservation observation;
	ScdRow *row;
	bool changed;

	observation = scd_observation_of_mark(dim, mark);
	changed = drop_tiebreak(erasure->argument, &observation.tiebreak);
	for (int i = 0; observation.givers != NULL && i < dim->loaded.count; i++)
		changed |= drop_tiebreak(erasure->argument,
								 &observation.givers->of[dim->loaded.positions[i]].tiebreak);
	if (!changed)
		return mark;
	observation.row = scd_key_of_mark(dim, mark);
	row = scd_mark_of(dim, &observation);
	row->tid = mark->tid;
	return row;
}

static bool
ranked_by(ScdReading reading, const Bitmapset *columns)
{
	ScdRange *log = scd_range_begin(reading.dim->log_table, 0, PG_INT64_MAX, reading.snapshot);
	const ScdRow *logged;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd log row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	bool found = false;

	while (!found && (logged = scd_range_next(log, ForwardScanDirection)) != NULL)
	{
		const char *name = scd_logged_text(scd_logged_arguments(logged), "tiebreak");
		int position = name ? scd_column_like(reading.dim, name) : SCD_NO_COLUMN;

		found = position != SCD_NO_COLUMN && bms_is_member(position, columns);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	scd_range_end(log);
	return found;
}

/* Writers of a live table hold its rows while they wait for the history, so they are kept out first. */
static ScdRecovery
begin(Oid relid)
{
	scd_require_ownership(relid);
	if (OidIsValid(scd_dimension(relid)->live_table))
		LockRelationOid(scd_dimension(relid)->live_table, ShareRowExclusiveLock);
	return scd_recovery_begin_anywhere(relid, "a redaction");
}

Datum
scd_redact(PG_FUNCTION_ARGS)
{
	ScdRecovery recovery = begin(scd_erasure_target(fcinfo, 0));
	const ScdDimension *dim = recovery.reading.dim;
	const ScdRow *key =
		PG_ARGISNULL(1) ? NULL : scd_given_key(dim, PG_GETARG_DATUM(1), "business_key");
	Redaction redaction = {.generators = palloc0(dim->desc->natts * sizeof(ExprState *)),
						   .context = CreateStandaloneExprContext()};
	ScdErasure erasure = {scd_subject_find(recovery.reading, key, false,
										   DatumGetBool(scd_given_argument(fcinfo, 4,
																		   "whole_key"))),
						  .overwrite_version = overwrite_version, .overwrite_mark = overwrite_mark,
						  .argument = &redaction};
	ScdRewrite *rewrite;

	read_changes(&erasure, &redaction, scd_given_argument(fcinfo, 2, "changes"));
	if (OidIsValid(dim->live_table))
	{
		find_generated(&erasure, &redaction, dim->live_table);
		find_former(&erasure, &redaction);
	}
	find_copies(&erasure);
	find_generated(&erasure, &redaction, dim->relid);
	redaction.context->ecxt_scantuple = MakeSingleTupleTableSlot(dim->desc, &TTSOpsVirtual);
	redaction.was_tiebreak = ranked_by(recovery.reading, erasure.columns);

	scd_lock_fact_rejects(dim);
	rewrite = scd_erasure_overwrite(&erasure, recovery);
	scd_erase_on_shards(&erasure, fcinfo);
	scd_erasure_run(&erasure);
	scd_rewrite_end(rewrite);
	scd_erase_copies(&erasure, redaction.values);
	ExecDropSingleTupleTableSlot(redaction.context->ecxt_scantuple);
	if (OidIsValid(dim->live_table) && key == NULL)
		scd_redact_live_rows(dim, NULL, redaction.values, redaction.named);
	for (int i = 0; OidIsValid(dim->live_table) && i < list_length(erasure.subject.aliases); i++)
	{
		const ScdAlias *alias = list_nth(erasure.subject.aliases, i);

		if (scd_alias_is_stored(alias) && alias->until.at == SCD_FOREVER)
			scd_redact_live_rows(dim, alias->key, redaction.values, redaction.named);
	}
	scd_erasure_require_found(&erasure, fcinfo, 3);
	PG_RETURN_VOID();
}

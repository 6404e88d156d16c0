/*
 * checks.c
 *		The dimension's CHECK constraints, and NOT NULL on generated columns, tried on a row before it is written.
 *
 * A write that breaks one fails the whole load, so on_error => 'reject' must
 * know earlier. Only those can be tried whose columns all come from the source.
 */
#include "postgres.h"

#include "access/table.h"
#include "base/compat.h"
#include "base/support.h"
#include "catalog/pg_trigger.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "source/intake.h"
#include "utils/rel.h"

typedef struct Check
{
	ScdFault *fault;
	ExprState *condition;
	Bitmapset *positions;
} Check;

struct ScdChecks
{
	List *checks;
	ExprContext *evaluation;
};

/* Such a trigger could mend the row before the constraint sees it. */
static bool
has_altering_trigger(Relation table)
{
	for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &table->trigdesc->triggers[i];

		if (TRIGGER_FOR_ROW(trigger->tgtype) && TRIGGER_FOR_BEFORE(trigger->tgtype) &&
			TRIGGER_FOR_INSERT(trigger->tgtype) && trigger->tgenabled != TRIGGER_DISABLED &&
			!scd_is_own_function(trigger->tgfoid, NULL))
			return true;
	}
	return false;
}

static Node *
expand_generated(Node *node, void *table)
{
	if (node != NULL && IsA(node, Var) && ((Var *) node)->varattno > 0 &&
		TupleDescAttr(RelationGetDescr((Relation) table), ((Var *) node)->varattno - 1)
			->attgenerated)
		return build_column_default(table, ((Var *) node)->varattno);
	return expression_tree_mutator(node, expand_generated, table);
}

static List *
add_check(List *checks, const ScdLoad *load, Relation table, Node *expression, ScdFault *fault)
{
	Node *condition = expand_generated(expression, table);
	Check *check = palloc0(sizeof(Check));
	Bitmapset *columns = NULL;

	pull_varattnos(condition, 1, &columns);
	for (int member = -1; (member = bms_next_member(columns, member)) >= 0;)
	{
		int position = member + FirstLowInvalidHeapAttributeNumber - 1;

		if (position < 0 || position >= load->dim->desc->natts ||
			scd_column_traits(load->dim, position)->origin != SCD_FROM_SOURCE)
			return checks;
		check->positions = bms_add_member(check->positions, position);
	}
	check->fault = fault;
	check->condition = ExecInitExpr(expression_planner((Expr *) condition), NULL);
	return lappend(checks, check);
}

static Node *
is_not_null(Form_pg_attribute column)
{
	NullTest *test = makeNode(NullTest);

	test->arg = (Expr *) makeVar(1, column->attnum, column->atttypid, column->atttypmod,
								 column->attcollation, 0);
	test->nulltesttype = IS_NOT_NULL;
	return (Node *) test;
}

/* It opens the table itself, because the search for new columns comes before the load does. */
ScdChecks *
scd_checks_prepare(const ScdLoad *load)
{
	const TupleConstr *constraints;
	List *prepared = NIL;
	ScdChecks *checks;
	Relation table;

	if (load->options.on_error == SCD_ON_ERROR_ABORT)
		return NULL;
	table = table_open(load->dim->relid, AccessShareLock);
	constraints = has_altering_trigger(table) ? NULL : RelationGetDescr(table)->constr;
	for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
		if (compat_check_is_enforced(&constraints->check[i]))
			prepared = add_check(prepared, load, table, stringToNode(constraints->check[i].ccbin),
								 scd_fault(ERRCODE_CHECK_VIOLATION,
										   psprintf("the row violates check constraint \"%s\"",
													constraints->check[i].ccname),
										   "Mend the row."));
	for (int i = 0; constraints != NULL && i < load->dim->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		if (column->attgenerated && column->attnotnull)
			prepared = add_check(prepared, load, table, is_not_null(column),
								 scd_null_fault(NameStr(column->attname)));
	}
	table_close(table, AccessShareLock);
	if (prepared == NIL)
		return NULL;
	checks = palloc(sizeof(ScdChecks));
	*checks = (ScdChecks){prepared, CreateStandaloneExprContext()};
	checks->evaluation->ecxt_scantuple = MakeSingleTupleTableSlot(load->dim->desc, &TTSOpsVirtual);
	return checks;
}

ScdFault *
scd_checks_fault(ScdChecks *checks, const ScdRow *entry, const Bitmapset *unknown)
{
	ListCell *cell;

	ResetExprContext(checks->evaluation);
	scd_row_to_slot(entry, checks->evaluation->ecxt_scantuple, NULL);
	foreach (cell, checks->checks)
	{
		const Check *check = lfirst(cell);

		if (!bms_overlap(check->positions, unknown) &&
			!ExecCheck(check->condition, checks->evaluation))
			return check->fault;
	}
	return NULL;
}

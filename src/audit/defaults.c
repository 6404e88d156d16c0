/*
 * defaults.c
 *		Gives a row of the past the columns that the trail does not hold: those
 *		that were added since, and virtual generated ones.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "audit/past.h"
#include "base/support.h"
#include "executor/executor.h"
#include "layout/sharded.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "shard/call.h"
#include "utils/rel.h"

struct ScdDefaults
{
	const ScdDimension *dim;
	ScdRowUse use;
	EState *estate;
	Relation table;
	TupleTableSlot *slot;
	ExprState **expressions; /* by position; prepared on first use */
	ScdRow row;
};

ScdDefaults *
scd_defaults_begin(const ScdDimension *dim, ScdRowUse use)
{
	ScdDefaults *defaults = palloc0(sizeof(ScdDefaults));

	defaults->dim = dim;
	defaults->use = use;
	defaults->estate = CreateExecutorState();
	defaults->table = table_open(dim->relid, AccessShareLock);
	defaults->slot = MakeSingleTupleTableSlot(dim->desc, &TTSOpsVirtual);
	defaults->expressions = palloc0(dim->desc->natts * sizeof(ExprState *));
	defaults->row.values = defaults->slot->tts_values;
	defaults->row.isnull = defaults->slot->tts_isnull;
	GetPerTupleExprContext(defaults->estate)->ecxt_scantuple = defaults->slot;
	return defaults;
}

static Datum
missing_value(const ScdDimension *dim, int position, bool *isnull)
{
	const ScdColumn *column = &dim->columns[position];
	char *text = dim->is_shard
					 ? scd_member_text(scd_served->request, psprintf("missing %s", column->name))
					 : NULL;

	if (text == NULL)
		return getmissingattr(dim->desc, position + 1, isnull);
	*isnull = false;
	return scd_text_value(column->type, column->typmod, text);
}

static Expr *
expression_for(const ScdDefaults *defaults, int position)
{
	const ScdColumn *column = &defaults->dim->columns[position];
	Node *expression = build_column_default(defaults->table, position + 1);
	Datum value = (Datum) 0;
	bool isnull = true;

	/* Migration tools add a column with a default, and then drop the default. */
	if (expression == NULL)
		value = missing_value(defaults->dim, position, &isnull);
	else if (defaults->use == SCD_TO_STORE || !contain_volatile_functions(expression))
		return (Expr *) expression;
	return (Expr *) makeConst(column->type, column->typmod, column->collation, column->length,
							  value, isnull, column->by_value);
}

static void
compute(ScdDefaults *defaults, int position)
{
	EState *estate = defaults->estate;

	if (defaults->expressions[position] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

		defaults->expressions[position] =
			ExecPrepareExpr(expression_for(defaults, position), estate);
		MemoryContextSwitchTo(caller);
	}
	defaults->row.values[position] =
		ExecEvalExprSwitchContext(defaults->expressions[position], GetPerTupleExprContext(estate),
								  &defaults->row.isnull[position]);
}

/* A flag or a derived column depends on the rest of the row. */
static bool
outlasts_updates(const ScdDimension *dim, int position)
{
	return position == dim->surrogate_key ||
		   scd_column_traits(dim, position)->origin != SCD_FROM_ELSEWHERE;
}

/* Generated columns come last, because they read the others. */
const ScdRow *
scd_defaults_fill(ScdDefaults *defaults, const ScdStay *stay, int width)
{
	const ScdDimension *dim = defaults->dim;

	ResetPerTupleExprContext(defaults->estate);
	scd_row_to_slot(stay->row, defaults->slot, NULL);
	defaults->slot->tts_tableOid = dim->relid;
	for (int i = stay->width; i < width; i++)
	{
		int position = dim->audited.positions[i];

		if (position != SCD_NO_COLUMN && dim->columns[position].role != SCD_ROLE_GENERATED &&
			(i >= stay->inherited || !outlasts_updates(dim, position)))
			compute(defaults, position);
	}
	for (int i = 0; i < width; i++)
	{
		int position = dim->audited.positions[i];

		if (position == SCD_NO_COLUMN || dim->columns[position].role != SCD_ROLE_GENERATED)
			continue;
		if (TupleDescAttr(dim->desc, position)->attgenerated == ATTRIBUTE_GENERATED_STORED
				? i >= stay->width
				: defaults->use == SCD_TO_SHOW)
			compute(defaults, position);
	}
	return &defaults->row;
}

void
scd_defaults_end(ScdDefaults *defaults)
{
	ExecDropSingleTupleTableSlot(defaults->slot);
	FreeExecutorState(defaults->estate);
	table_close(defaults->table, NoLock);
}

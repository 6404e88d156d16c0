/*
 * batch.c
 *		Collects the edits of many keys, and writes and audits them together.
 *
 * The trail holds net changes. A key's edits are net by themselves, unless the
 * key is so large that it is settled in parts; only then are they netted.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "layout/rights.h"
#include "load/batch.h"
#include "load/churn.h"
#include "load/state.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "rewrite/rewriteHandler.h"
#include "utils/memutils.h"

ScdBatch *
scd_batch_begin(ScdLoad *load)
{
	ScdBatch *batch = palloc0(sizeof(ScdBatch));

	batch->load = load;
	batch->rows =
		AllocSetContextCreate(CurrentMemoryContext, "scd batch", 0, 8 * 1024UL, 64 * 1024UL);
	batch->evaluation = CreateStandaloneExprContext();
	batch->defaults = palloc0(load->dim->desc->natts * sizeof(ExprState *));
	return batch;
}

/* Without a default it is a null, which the column's domain must allow. */
static ExprState *
prepare_default(const ScdLoad *load, int position)
{
	const ScdColumn *column = &load->dim->columns[position];
	Node *expression = build_column_default(load->versions->rel, position + 1);

	if (expression == NULL)
		expression = coerce_to_target_type(NULL,
										   (Node *) makeConst(UNKNOWNOID, -1, InvalidOid, -2,
															  (Datum) 0, true, false),
										   UNKNOWNOID, column->type, column->typmod,
										   COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	return ExecInitExpr(expression_planner((Expr *) expression), NULL);
}

void
scd_batch_set_default(ScdBatch *batch, ScdRow *row, int position)
{
	/* Not even a sequence may move. */
	if (batch->load->options.dry_run)
		return;
	if (batch->defaults[position] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(batch));

		batch->defaults[position] = prepare_default(batch->load, position);
		MemoryContextSwitchTo(caller);
	}
	row->values[position] =
		ExecEvalExpr(batch->defaults[position], batch->evaluation, &row->isnull[position]);
}

void
scd_batch_write_versions(ScdBatch *batch, const ScdEdits *edits)
{
	ScdLoad *load = batch->load;
	bool removes = false;

	if (load->churn != NULL)
		scd_churn_judge(load->churn, edits);
	for (const ScdEdit *edit = edits->items; edit < edits->items + edits->count; edit++)
	{
		if (edit->before != NULL)
			scd_indexing_resume(load->indexing);
		if (edit->after == NULL)
			removes = true;
		else if (edit->before == NULL && load->dim->surrogate == SCD_SURROGATE_IDENTITY)
			scd_batch_set_default(batch, edit->after, load->dim->surrogate_key);
		if (load->options.dry_run)
			scd_counts_add(&load->counts, load->dim, edit);
	}
	if (removes)
		scd_require_privileges(load->dim, ACL_DELETE);
	if (!load->options.dry_run)
		scd_load_write(load, load->versions, edits->items, edits->count);
}

void
scd_batch_flush(ScdBatch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->rows);

	if (batch->edits.versions.count > 0)
		scd_batch_write_versions(batch, &batch->edits.versions);
	if (!batch->load->options.dry_run)
		scd_load_write(batch->load, batch->load->marks, batch->edits.marks.items,
					   batch->edits.marks.count);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(batch->rows);
	batch->edits = (ScdTimelineEdits){0};
}

void
scd_batch_begin_parts(ScdBatch *batch)
{
	ScdLoad *load = batch->load;
	MemoryContext caller = MemoryContextSwitchTo(load->context);

	Assert(!batch->in_parts && batch->edits.versions.count == 0);
	scd_indexing_resume(load->indexing);
	batch->in_parts = true;
	batch->owns_nets = load->nets == NULL;
	if (batch->owns_nets)
		load->nets = scd_nets_begin(load->dim);
	MemoryContextSwitchTo(caller);
}

void
scd_batch_end_parts(ScdBatch *batch)
{
	batch->in_parts = false;
	if (!batch->owns_nets)
		return;
	scd_nets_finish(batch->load->nets, batch->load->trail);
	batch->load->nets = NULL;
}

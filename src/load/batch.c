/*
 * batch.c
 *		Collects the edits of many keys, and writes and audits them together.
 *
 * The trail holds net changes. A key's edits are net by themselves, unless the
 * key is so large that it is settled in parts; only then are they netted.
 */
#include "postgres.h"

#include "layout/rights.h"
#include "load/stages.h"
#include "utils/memutils.h"

static void
review_versions(void *context, const ScdEdits *edits)
{
	ScdLoad *load = context;
	bool removes = false;

	if (load->churn != NULL)
		scd_churn_judge(load->churn, edits);
	for (const ScdEdit *edit = edits->items; edit < edits->items + edits->count; edit++)
	{
		if (edit->before != NULL)
			scd_indexing_resume(load->indexing);
		removes |= edit->after == NULL;
		if (load->options.dry_run)
			scd_counts_add(&load->counts, load->dim, edit);
	}
	if (removes)
		scd_require_privileges(load->dim, ACL_DELETE);
}

ScdBatch *
scd_batch_begin(ScdLoad *load)
{
	ScdBatch *batch = palloc0(sizeof(ScdBatch));

	batch->load = load;
	batch->rows =
		AllocSetContextCreate(CurrentMemoryContext, "scd batch", 0, 8 * 1024UL, 64 * 1024UL);
	load->writer->review = review_versions;
	load->writer->review_context = load;
	return batch;
}

void
scd_batch_flush(ScdBatch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->rows);

	scd_writer_put(batch->load->writer, &batch->edits);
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
	scd_writer_skip_empty(load->writer, false);
	batch->in_parts = true;
	batch->owns_nets = load->writer->nets == NULL;
	if (batch->owns_nets)
		load->writer->nets = scd_nets_begin(load->dim);
	MemoryContextSwitchTo(caller);
}

void
scd_batch_end_parts(ScdBatch *batch)
{
	batch->in_parts = false;
	if (!batch->owns_nets)
		return;
	(void) scd_nets_finish(batch->load->writer->nets, batch->load->trail, false);
	batch->load->writer->nets = NULL;
}

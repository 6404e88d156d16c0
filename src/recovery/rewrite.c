/*
 * rewrite.c
 *		One revision that edits the histories of keys, outside of a load.
 *
 * Each key is read whole through its indexes, so its cost does not depend on the
 * size of the dimension. Versions are written by a transition, which leaves the
 * foreign keys to the end: a caller can re-point facts before they are checked.
 */
#include "postgres.h"

#include "layout/instants.h"
#include "recovery/recovery.h"
#include "storage/scan.h"
#include "storage/sort.h"
#include "utils/memutils.h"

ScdRewrite *
scd_rewrite_begin(ScdRecovery recovery)
{
	ScdRewrite *rewrite = palloc0(sizeof(ScdRewrite));
	const ScdDimension *dim = recovery.reading.dim;

	rewrite->recovery = recovery;
	rewrite->dim = dim;
	rewrite->details = scd_details_begin();
	rewrite->trail = scd_trail_begin(dim);
	rewrite->writer = scd_writer_begin(dim, SCD_WRITE_TRANSITION, rewrite->trail);
	return rewrite;
}

void
scd_rewrite_finish(ScdRewrite *rewrite, const char *operation)
{
	scd_writer_flush(rewrite->writer);
	scd_trail_finish(rewrite->trail, operation, rewrite->details);
	scd_recovery_end(rewrite->recovery);
}

void
scd_rewrite_end(ScdRewrite *rewrite)
{
	scd_writer_end(rewrite->writer);
}

ScdKeyPlan *
scd_rewrite_read(ScdRewrite *rewrite, const ScdRow *key)
{
	const ScdHistory *history = scd_history_read_whole(rewrite->writer, key);
	ScdKeyPlan *plan = palloc(sizeof(ScdKeyPlan));

	*plan = (ScdKeyPlan){key,
						 history->member_row ? list_make1(history->member_row)
											 : history->timeline.versions,
						 history->timeline.marks, history->member};
	return plan;
}

void
scd_rewrite_write(ScdRewrite *rewrite, ScdKeyPlan *plan)
{
	if (plan->edits.versions.count > 0)
		scd_history_complete(rewrite->writer,
							 (ScdKeyChange){plan->key, &plan->edits.versions,
											.knows_versions = true, .versions = plan->versions,
											.is_member = plan->member != SCD_MEMBER_NONE});
	scd_writer_put(rewrite->writer, &plan->edits);
}

static ScdSort *
sort_keys(const ScdRewrite *rewrite, TimestampTz from)
{
	const ScdDimension *dim = rewrite->dim;
	ScdSort *keys = scd_sort_begin(dim->desc, scd_positions(dim->key));
	ScdRow *key = scd_row_make(dim->desc->natts);
	const ScdRow *version;

	foreach_row (version, scd_scan_begin(dim->relid, dim->desc, rewrite->writer->snapshot))
		if (scd_row_end(dim, version) > from)
		{
			scd_row_take(key, version, dim->key);
			scd_sort_put(keys, key, NULL, 0);
		}
	return keys;
}

void
scd_rewrite_all_keys(ScdRewrite *rewrite, TimestampTz from, ScdPlanner planner, void *context)
{
	ScdSort *keys = sort_keys(rewrite, from);
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "scd key", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	const ScdRow *key;

	for (const ScdRow *last = NULL; (key = scd_sort_next(keys)) != NULL; last = key)
		if (last == NULL || !scd_sort_ties(keys, rewrite->dim->key.count, last, key))
		{
			ScdKeyPlan *plan = scd_rewrite_read(rewrite, key);

			planner(rewrite, plan, context);
			scd_rewrite_write(rewrite, plan);
			MemoryContextReset(memory);
		}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	scd_sort_end(keys);
}

ScdTimeline
scd_plan_timeline(const ScdDimension *dim, const ScdKeyPlan *plan)
{
	return (ScdTimeline){.dim = dim, .versions = plan->versions, .marks = plan->marks};
}

ScdObservation *
scd_plan_observation(const ScdKeyPlan *plan, TimestampTz at, ScdRow *state)
{
	ScdObservation *observation = palloc(sizeof(ScdObservation));

	*observation = (ScdObservation){.at = at,
									.row = state ? state : unconstify(ScdRow *, plan->key),
									.gone = state == NULL,
									.leaves_mark = true,
									.tiebreak.isnull = true};
	return observation;
}

/* The rule is shown neither marks nor snapshots, so it asks again for marks that are there. */
void
scd_plan_observations(const ScdDimension *dim, ScdKeyPlan *plan, List *observations)
{
	ScdTimeline stored = scd_plan_timeline(dim, plan);
	ScdTimeline bare = {.dim = dim, .versions = plan->versions};
	ScdObservation *array = palloc(list_length(observations) * sizeof(ScdObservation));
	ScdEdits *marks = &plan->edits.marks;
	int kept = 0;

	Assert(marks->count == 0);
	for (int i = 0; i < list_length(observations); i++)
		array[i] = *(ScdObservation *) list_nth(observations, i);
	scd_timeline_apply(&bare, array, list_length(observations), &plan->edits);
	for (int i = 0; i < marks->count; i++)
		if (scd_timeline_mark_at(&stored, scd_mark_time(dim, marks->items[i].after)) == NULL)
			marks->items[kept++] = marks->items[i];
	marks->count = kept;
}

/*
 * compact.c
 *		scd_compact: merges touching versions whose type 2 values are equal.
 *
 * As in any merge, the earlier part keeps its row, the later one gives the type 1
 * values, and the instant between them stays known.
 */
#include "postgres.h"

#include "base/release.h"
#include "correct/correction.h"
#include "recovery/recovery.h"

SCD_FUNCTION_INFO(scd_compact);

static void
compact_key(ScdRewrite *rewrite, ScdKeyPlan *plan, void *context)
{
	const ScdDimension *dim = rewrite->dim;
	ScdTimeline stored = scd_plan_timeline(dim, plan);

	for (int next = 0; next < list_length(plan->versions);)
	{
		ScdRow *first = list_nth(plan->versions, next++);
		const ScdRow *last = first;
		ScdRow *merged;

		for (; next < list_length(plan->versions); next++)
		{
			ScdRow *version = list_nth(plan->versions, next);
			TimestampTz start = scd_row_start(dim, version);

			if (scd_row_end(dim, last) != start || !scd_rows_equal(dim, dim->type2, last, version))
				break;
			scd_edits_add(&plan->edits.versions, version, NULL);
			if (scd_timeline_mark_at(&stored, start) == NULL &&
				start >= scd_times(rewrite->writer)->marks_before &&
				scd_period_cut(dim, scd_times_first(rewrite->writer, plan->key, start)) != start)
				scd_edits_add(&plan->edits.marks, NULL, scd_mark_make(dim, plan->key, start));
			last = version;
		}
		if (last == first)
			continue;
		merged = scd_row_copy(first, dim->desc->natts);
		scd_row_take(merged, last, dim->type1);
		scd_row_set_period(dim, merged, scd_row_start(dim, first), scd_row_end(dim, last));
		scd_edits_add(&plan->edits.versions, first, merged);
	}
}

static void
compact(ScdRewrite *rewrite, const ScdRow *key, FunctionCallInfo fcinfo)
{
	scd_rewrite_all_keys(rewrite, SCD_NEVER, compact_key, NULL);
}

Datum
scd_compact(PG_FUNCTION_ARGS)
{
	return scd_correction_run(fcinfo, (ScdCorrector){"a compaction", "COMPACT", 0, compact});
}

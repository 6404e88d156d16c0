/*
 * retract.c
 *		scd_retract: takes back what was observed at one instant.
 *
 * The state before the instant then lasts until the next known one.
 */
#include "postgres.h"

#include "base/release.h"
#include "correct/correction.h"
#include "recovery/recovery.h"

SCD_FUNCTION_INFO(scd_retract);

static void
require_retractable(const ScdHistory *history, TimestampTz at, TimestampTz next)
{
	const ScdTimeline *timeline = &history->timeline;
	const ScdDimension *dim = timeline->dim;
	const ScdGivers *givers =
		next == SCD_FOREVER ? NULL : scd_timeline_recall(timeline, next).givers;

	if (!dim->has_history)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot retract from dimension %s, which has scd_type 1", dim->name),
				errdetail("Its rows do not keep their earlier values."),
				errhint("scd_correct sets the right ones."));
	if (TIMESTAMP_NOT_FINITE(at) || !scd_timeline_knows(timeline, at))
		ereport(ERROR, errcode(ERRCODE_NO_DATA_FOUND),
				errmsg("key %s of dimension %s was not observed at %s",
					   scd_row_key_text(dim, history->key), dim->name, scd_time_text(at)),
				errhint("scd_explain lists its instants."));
	if (at < scd_times(history->writer)->marks_before)
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("cannot retract at %s, which is older than the marks that scd_prune has kept",
				   scd_time_text(at)),
			errhint("How long the observation held can no longer be told. Use scd_correct."));
	if (scd_pruned_versions_at(history->writer, at))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("cannot retract at %s, up to which versions were pruned", scd_time_text(at)),
				errhint("The state before it is no longer known. Use scd_correct."));
	for (int i = 0; givers != NULL && i < dim->type2.count; i++)
		if (givers->of[dim->type2.positions[i]].elapsed == SCD_NOT_GIVEN)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"cannot retract at %s, since the partial row at %s took its values from there",
					scd_time_text(at), scd_time_text(next)),
				errhint(
					"Retract that row first and load it again afterwards, or use scd_correct."));
}

static void
retract(ScdRewrite *rewrite, const ScdRow *key, FunctionCallInfo fcinfo)
{
	const ScdDimension *dim = rewrite->dim;
	TimestampTz at = scd_correction_time(rewrite, "at", scd_given_argument(fcinfo, 2, "at"));
	ScdHistory *history = scd_history_read_whole(rewrite->writer, key);
	ScdStated before = {at, scd_timeline_next_instant(&history->timeline, at),
						scd_timeline_version_at(&history->timeline, scd_time_before(dim, at))};
	ScdTimelineEdits edits = {0};

	require_retractable(history, at, before.to);
	if (scd_period_cut(dim, scd_times_first(rewrite->writer, key, at)) == at)
		ereport(NOTICE,
				errmsg("the time %s stays known, since it is that of a snapshot",
					   scd_time_text(at)),
				errdetail("The key counts as unchanged in it."));
	scd_history_replace(history, (ScdReplacement){&before, 1}, NULL, &edits);
	scd_writer_put(rewrite->writer, &edits);
}

Datum
scd_retract(PG_FUNCTION_ARGS)
{
	(void) scd_given_argument(fcinfo, 1, "business_key");
	return scd_correction_run(fcinfo, (ScdCorrector){"a retraction", "RETRACT", 1, retract});
}

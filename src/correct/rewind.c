/*
 * rewind.c
 *		scd_rewind: forgets what was observed from a time on.
 *
 * Without those instants, the state just before that time lasts for ever. So later
 * versions go, and the one that reached that time is open again.
 */
#include "postgres.h"

#include "base/release.h"
#include "correct/correction.h"
#include "layout/time_argument.h"
#include "recovery/recovery.h"

SCD_FUNCTION_INFO(scd_rewind);

static void
rewind_versions(ScdRewrite *rewrite, ScdKeyPlan *plan, void *context)
{
	const ScdDimension *dim = rewrite->dim;
	TimestampTz at = *(const TimestampTz *) context;
	ListCell *cell;

	/* A member was never observed. */
	if (plan->member != SCD_MEMBER_NONE)
		return;
	foreach (cell, plan->versions)
	{
		ScdRow *version = lfirst(cell);
		ScdRow *reopened;

		if (scd_row_start(dim, version) >= at)
			scd_edits_add(&plan->edits.versions, version, NULL);
		else if (scd_row_end(dim, version) >= at && !scd_row_is_open(dim, version))
		{
			reopened = scd_row_copy(version, dim->desc->natts);
			scd_row_set_period(dim, reopened, scd_row_start(dim, version), SCD_FOREVER);
			scd_edits_add(&plan->edits.versions, version, reopened);
		}
	}
}

static void
rewind_key(ScdRewrite *rewrite, const ScdRow *key, TimestampTz at)
{
	ScdKeyPlan *plan = scd_correction_read(rewrite, key);
	TimestampTz newest_snapshot = scd_times_newest(rewrite->writer, key);

	rewind_versions(rewrite, plan, &at);
	scd_rewrite_write(rewrite, plan);
	if (newest_snapshot != SCD_NEVER && newest_snapshot >= at &&
		newest_snapshot != scd_times_last(rewrite->writer, SCD_TRUNCATIONS, NULL))
		ereport(NOTICE,
				errmsg("the times of snapshots up to %s stay known, since all keys share them",
					   scd_time_text(newest_snapshot)),
				errhint("Load those snapshots again with corrections => 'apply'."));
}

static void
require_rewindable(const ScdRewrite *rewrite, TimestampTz at)
{
	TimestampTz marks_before = scd_times(rewrite->writer)->marks_before;

	if (!rewrite->dim->has_history)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot rewind dimension %s, which has scd_type 1", rewrite->dim->name),
				errdetail("Its rows do not keep their earlier values."),
				errhint("scd_restore takes it back to a revision."));
	if (at < marks_before)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("cannot rewind dimension %s to %s", rewrite->dim->name, scd_time_text(at)),
				errdetail("Its marks were pruned up to %s, so nothing older can be loaded again.",
						  scd_time_text(marks_before)),
				errhint("Rewind to that time or a later one, or TRUNCATE and load afresh."));
	if (scd_pruned_versions_at(rewrite->writer, at))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("cannot rewind dimension %s to %s", rewrite->dim->name, scd_time_text(at)),
				errdetail("The versions that ended then, and would be open again, were pruned."),
				errhint("Rewind to a later time, or TRUNCATE and load afresh."));
}

static void
rewind_to(ScdRewrite *rewrite, const ScdRow *key, FunctionCallInfo fcinfo)
{
	const ScdDimension *dim = rewrite->dim;
	TimestampTz at = scd_correction_time(rewrite, "at", scd_given_argument(fcinfo, 1, "at"));

	require_rewindable(rewrite, at);
	if (key != NULL)
		rewind_key(rewrite, key, at);
	else
	{
		scd_rewrite_all_keys(rewrite, scd_time_before(dim, at), rewind_versions, &at);
		scd_times_rewind(rewrite->writer, at);
	}
	(void) scd_history_drop(rewrite->writer, (ScdExtent){key, at, SCD_FOREVER});
}

/* Those of a distributed dimension lie on its coordinator. */
static void
rewind_checkpoints(ScdWriter *writer, FunctionCallInfo fcinfo)
{
	scd_times_rewind(writer, scd_period_cut(writer->dim,
											scd_time_instant(writer->dim, PG_GETARG_DATUM(1))));
}

Datum
scd_rewind(PG_FUNCTION_ARGS)
{
	return scd_correction_run(fcinfo, (ScdCorrector){"a rewind", "REWIND", 2, rewind_to,
													 rewind_checkpoints});
}

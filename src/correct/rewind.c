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
#include "layout/pack.h"
#include "storage/scan.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"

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

static bool
is_forgotten(const ScdDimension *dim, const ScdRow *mark, TimestampTz at)
{
	return scd_mark_time(dim, mark) >= at && scd_member_kind(dim, mark) == SCD_MEMBER_NONE;
}

static void
rewind_mark(ScdRewrite *rewrite, ScdRow *mark, TimestampTz at)
{
	if (is_forgotten(rewrite->dim, mark, at))
		scd_rewrite_side(rewrite, rewrite->marks, mark, NULL);
}

/* Times that keys share go too. Loads that need order may go back as far as "at". */
static void
rewind_state(ScdRewrite *rewrite, ScdRow *row, TimestampTz at)
{
	const char *name = TextDatumGetCString(row->values[SCD_STATE_NAME]);

	if (scd_state_time(row) < at || scd_state_time(row) == SCD_NEVER ||
		strcmp(name, SCD_MARKS_BEFORE) == 0 || strncmp(name, SCD_PACKED, strlen(SCD_PACKED)) == 0)
		return;
	if (strncmp(name, SCD_LAST_AS_OF, strlen(SCD_LAST_AS_OF)) != 0)
		scd_rewrite_side(rewrite, rewrite->state, row, NULL);
	else if (scd_state_time(row) > at)
		scd_rewrite_side(rewrite, rewrite->state, row, scd_state_make(name, at));
}

static void
rewind_table(ScdRewrite *rewrite, const ScdTable *table, TimestampTz at,
			 void (*rewind_row)(ScdRewrite *, ScdRow *, TimestampTz))
{
	ScdScan *scan = scd_scan_begin(RelationGetRelid(table->rel), RelationGetDescr(table->rel),
								   rewrite->snapshot);
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "scd rewind", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	const ScdRow *row;

	while ((row = scd_scan_next(scan)) != NULL)
	{
		rewind_row(rewrite, unconstify(ScdRow *, row), at);
		MemoryContextReset(memory);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	scd_scan_end(scan);
}

static TimestampTz
state_time(const ScdRewrite *rewrite, const char *name)
{
	return scd_state_time(scd_state_newest(rewrite->state, name, rewrite->snapshot));
}

static void
rewind_key(ScdRewrite *rewrite, const ScdRow *key, TimestampTz at)
{
	ScdKeyPlan *plan = scd_correction_read(rewrite, key);
	TimestampTz newest_snapshot = state_time(rewrite, SCD_SNAPSHOTS);
	ListCell *cell;

	rewind_versions(rewrite, plan, &at);
	foreach (cell, plan->marks)
		if (is_forgotten(rewrite->dim, lfirst(cell), at))
			scd_edits_add(&plan->edits.marks, lfirst(cell), NULL);
	scd_rewrite_write(rewrite, plan);
	if (newest_snapshot != SCD_NEVER && newest_snapshot >= at)
		ereport(NOTICE,
				errmsg("the times of snapshots up to %s stay known, since all keys share them",
					   scd_time_text(newest_snapshot)),
				errhint("Load those snapshots again with corrections => 'apply'."));
}

static void
require_rewindable(const ScdRewrite *rewrite, TimestampTz at)
{
	TimestampTz marks_before = state_time(rewrite, SCD_MARKS_BEFORE);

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
}

Datum
scd_rewind(PG_FUNCTION_ARGS)
{
	ScdRewrite *rewrite = scd_correction_begin(fcinfo, "a rewind");
	const ScdDimension *dim = rewrite->dim;
	TimestampTz at = scd_correction_time(rewrite, "at", scd_given_argument(fcinfo, 1, "at"));
	const ScdRow *key =
		PG_ARGISNULL(2) ? NULL : scd_given_key(dim, PG_GETARG_DATUM(2), "business_key");

	require_rewindable(rewrite, at);
	if (key != NULL)
		rewind_key(rewrite, key, at);
	else
	{
		scd_rewrite_all_keys(rewrite, scd_time_before(dim, at), rewind_versions, &at);
		rewind_table(rewrite, rewrite->marks, at, rewind_mark);
		rewind_table(rewrite, rewrite->state, at, rewind_state);
	}
	scd_rewrite_packs(rewrite, key, at, NULL);
	scd_correction_end(rewrite, "REWIND", key, NULL);
	PG_RETURN_VOID();
}

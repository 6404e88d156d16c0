/*
 * correct.c
 *		scd_correct: sets columns throughout a period, or makes a key gone for it.
 *
 * Each part of a version that lies in the period is observed anew, with the given
 * type 2 values, and so is the unchanged state at the period's end. The timeline
 * then splits and merges. Columns that make no versions are set afterwards, in
 * each version that reaches into the period.
 */
#include "postgres.h"

#include "base/release.h"
#include "correct/correction.h"
#include "recovery/recovery.h"
#include "utils/timestamp.h"

SCD_FUNCTION_INFO(scd_correct);

typedef struct Correction
{
	TimestampTz from;
	TimestampTz to;
	const ScdRow *values; /* NULL if the key is to be gone */
	Bitmapset *named;
	ScdColumnList versioned;
	ScdColumnList overwritten;
} Correction;

static bool
is_bounded(const Correction *correction)
{
	return correction->from != SCD_NEVER || correction->to != SCD_FOREVER;
}

static bool
overlaps(const ScdDimension *dim, const Correction *correction, const ScdRow *version)
{
	return scd_row_start(dim, version) < correction->to &&
		   scd_row_end(dim, version) > correction->from;
}

static ScdRow *
with_values(const ScdDimension *dim, const ScdRow *version, const ScdRow *values,
			ScdColumnList columns)
{
	ScdRow *row = scd_row_copy(version, dim->desc->natts);

	scd_row_take(row, values, columns);
	return row;
}

/* At a new instant it gives only its own columns, so that partial rows pass the others on through it. */
static ScdObservation *
observe(const ScdTimeline *stored, const ScdKeyPlan *plan, const Correction *correction,
		TimestampTz at, ScdRow *state)
{
	const ScdDimension *dim = stored->dim;
	ScdObservation *observation = scd_plan_observation(plan, at, state);

	if (correction->values == NULL || scd_timeline_knows(stored, at))
		return observation;
	for (int i = 0; i < dim->loaded.count; i++)
		if (!bms_is_member(dim->loaded.positions[i], correction->named))
			scd_observation_leave_out(dim, observation, dim->loaded.positions[i]);
	if (observation->givers != NULL)
		observation->givers->is_correction = true;
	return observation;
}

/* The open version would start then, and keep its values whatever is loaded meanwhile. */
static void
require_no_announcement(const ScdTimeline *stored, TimestampTz at)
{
	if (at > GetCurrentTimestamp() + USECS_PER_DAY && !scd_timeline_knows(stored, at) &&
		scd_timeline_next_instant(stored, at) == SCD_FOREVER)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("cannot start or end a correction at %s, which is more than a day ahead",
					   scd_time_text(at)),
				errhint("To correct for good, give NULL as valid_to. To announce a change, load it "
						"with scd_merge and a larger max_future."));
}

static void
observe_period(const ScdDimension *dim, ScdKeyPlan *plan, const Correction *correction)
{
	ScdTimeline stored = scd_plan_timeline(dim, plan);
	ScdRow *at_end = scd_timeline_version_at(&stored, correction->to);
	bool gone = correction->values == NULL;
	List *observations = NIL;
	ListCell *cell;

	if (gone && correction->from != SCD_NEVER &&
		scd_timeline_version_at(&stored, correction->from) == NULL)
		observations = list_make1(scd_plan_observation(plan, correction->from, NULL));
	foreach (cell, plan->versions)
	{
		const ScdRow *version = lfirst(cell);

		if (overlaps(dim, correction, version))
			observations =
				lappend(observations, observe(&stored, plan, correction,
											  Max(correction->from, scd_row_start(dim, version)),
											  gone ? NULL
												   : with_values(dim, version, correction->values,
																 correction->versioned)));
	}
	if (correction->to != SCD_FOREVER && (gone || at_end != NULL))
		observations =
			lappend(observations, observe(&stored, plan, correction, correction->to, at_end));
	if (observations != NIL)
		require_no_announcement(&stored, ((ScdObservation *) llast(observations))->at);
	scd_plan_observations(dim, plan, observations);
}

static void
claim_columns(const ScdDimension *dim, ScdKeyPlan *plan, const Correction *correction)
{
	ScdTimeline stored = scd_plan_timeline(dim, plan);
	ScdColumnList claimed = {0, palloc(dim->loaded.count * sizeof(int))};

	for (int i = 0; i < dim->loaded.count; i++)
		if (correction->values == NULL ||
			bms_is_member(dim->loaded.positions[i], correction->named))
			claimed.positions[claimed.count++] = dim->loaded.positions[i];
	scd_timeline_claim(&stored, correction->from, correction->to, claimed, &plan->edits.marks);
}

static int
compare_places(const void *a, const void *b)
{
	return ItemPointerCompare((ItemPointer) a, (ItemPointer) b);
}

static void
overwrite(const ScdDimension *dim, ScdKeyPlan *plan, const Correction *correction)
{
	ScdEdits *edits = &plan->edits.versions;
	ItemPointerData *edited = palloc(edits->count * sizeof(ItemPointerData));
	size_t nedited = 0;
	ListCell *cell;

	for (ScdEdit *edit = edits->items; edit < edits->items + edits->count; edit++)
	{
		if (edit->before != NULL)
			edited[nedited++] = edit->before->tid;
		if (edit->after != NULL && overlaps(dim, correction, edit->after))
			scd_row_take(edit->after, correction->values, correction->overwritten);
	}
	qsort(edited, nedited, sizeof(ItemPointerData), compare_places);
	foreach (cell, plan->versions)
	{
		ScdRow *version = lfirst(cell);

		if (overlaps(dim, correction, version) &&
			!bsearch(&version->tid, edited, nedited, sizeof(ItemPointerData), compare_places))
			scd_edits_add(edits, version,
						  with_values(dim, version, correction->values, correction->overwritten));
	}
}

/* A member, or the row of a dimension without history, has no periods to split. */
static void
correct_only_row(ScdWriter *writer, ScdKeyPlan *plan, const Correction *correction)
{
	const ScdDimension *dim = writer->dim;
	ScdRow *stored = linitial(plan->versions);
	ScdRow *row = NULL;

	if (correction->values != NULL)
	{
		row = with_values(dim, stored, correction->values, correction->versioned);
		scd_row_take(row, correction->values, correction->overwritten);
	}
	else
		scd_member_set(writer, stored, SCD_MEMBER_NONE);
	scd_edits_add(&plan->edits.versions, stored, row);
}

static void
correct_key(ScdWriter *writer, ScdKeyPlan *plan, const Correction *correction)
{
	const ScdDimension *dim = writer->dim;

	if (plan->member != SCD_MEMBER_NONE || (!dim->has_history && plan->versions != NIL))
		correct_only_row(writer, plan, correction);
	else
	{
		if (correction->values == NULL || correction->versioned.count > 0)
			observe_period(dim, plan, correction);
		if (correction->values != NULL && correction->overwritten.count > 0)
			overwrite(dim, plan, correction);
		claim_columns(dim, plan, correction);
	}
}

/* Members get a column that is filled for all time, and nothing else that is meant for all keys. */
static void
correct_any_key(ScdRewrite *rewrite, ScdKeyPlan *plan, void *context)
{
	const Correction *correction = context;

	if (plan->member == SCD_MEMBER_NONE || (correction->values && !is_bounded(correction)))
		correct_key(rewrite->writer, plan, correction);
}

static void
require_version(const ScdDimension *dim, const ScdKeyPlan *plan, const Correction *correction)
{
	ListCell *cell;

	foreach (cell, plan->versions)
		if (overlaps(dim, correction, lfirst(cell)))
			return;
	ereport(ERROR, errcode(ERRCODE_NO_DATA_FOUND),
			errmsg("key %s of dimension %s has no version in that period",
				   scd_row_key_text(dim, plan->key), dim->name),
			errhint("To add one, load it with \"effective\" and \"effective_to\"."));
}

static void
correct_one_key(ScdRewrite *rewrite, const ScdRow *key, const Correction *correction)
{
	ScdKeyPlan *plan = scd_correction_read(rewrite, key);

	if (plan->member != SCD_MEMBER_NONE && is_bounded(correction))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("key %s of dimension %s is %s member, which has no history",
					   scd_row_key_text(rewrite->dim, key), rewrite->dim->name,
					   plan->member == SCD_MEMBER_RESERVED ? "a reserved" : "an inferred"),
				errhint("Leave out valid_from and valid_to."));
	if (correction->values != NULL)
		require_version(rewrite->dim, plan, correction);
	correct_key(rewrite->writer, plan, correction);
	scd_rewrite_write(rewrite, plan);
}

static void
read_period(ScdRewrite *rewrite, FunctionCallInfo fcinfo, Correction *correction)
{
	correction->from = PG_ARGISNULL(3)
						   ? SCD_NEVER
						   : scd_correction_time(rewrite, "valid_from", PG_GETARG_DATUM(3));
	correction->to = PG_ARGISNULL(4) ? SCD_FOREVER
									 : scd_correction_time(rewrite, "valid_to", PG_GETARG_DATUM(4));
	if (correction->from >= correction->to)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the period from %s to %s is empty", scd_time_text(correction->from),
					   scd_time_text(correction->to)),
				rewrite->dim->period.clock.grain > 1
					? errdetail("Times are cut down to the grain of the dimension.")
					: 0,
				errhint("Give a valid_to that is later than valid_from, or NULL for no end."));
	if (is_bounded(correction) && !rewrite->dim->has_history)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("dimension %s has no periods to correct", rewrite->dim->name),
				errhint("Leave out valid_from and valid_to."));
}

static void
read_changes(const ScdDimension *dim, Datum changes, Correction *correction)
{
	ScdColumnList named;

	correction->values = scd_given_values(dim, changes, "changes", &named);
	correction->versioned.positions = palloc(named.count * sizeof(int));
	correction->overwritten.positions = palloc(named.count * sizeof(int));
	for (int i = 0; i < named.count; i++)
	{
		int position = named.positions[i];
		const ScdColumn *column = &dim->columns[position];
		const ScdRoleTraits *traits = scd_column_traits(dim, position);
		ScdColumnList *list =
			column->role == SCD_ROLE_TYPE2 ? &correction->versioned : &correction->overwritten;

		if (column->role == SCD_ROLE_KEY || traits->origin == SCD_FROM_ELSEWHERE)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("cannot correct column \"%s\", which is %s", column->name,
						   traits->description),
					errhint("Leave it out of \"changes\". scd_rekey changes a business key."));
		if (is_bounded(correction) && column->in_every_version)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("column \"%s\" has one value in all versions of a key", column->name),
					errhint("Correct it in a call without valid_from and valid_to."));
		list->positions[list->count++] = position;
		correction->named = bms_add_member(correction->named, position);
	}
}

static void
correct(ScdRewrite *rewrite, const ScdRow *key, FunctionCallInfo fcinfo)
{
	Correction correction = {0};

	read_period(rewrite, fcinfo, &correction);
	if (!PG_ARGISNULL(2))
		read_changes(rewrite->dim, PG_GETARG_DATUM(2), &correction);
	else if (key == NULL && !is_bounded(&correction))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a correction needs a key, changes or a period"),
				errdetail("With none of them it would remove every version of dimension %s.",
						  rewrite->dim->name),
				errhint("TRUNCATE empties a dimension."));

	if (key == NULL)
		scd_rewrite_all_keys(rewrite, correction.from, correct_any_key, &correction);
	else
		correct_one_key(rewrite, key, &correction);
}

Datum
scd_correct(PG_FUNCTION_ARGS)
{
	return scd_correction_run(fcinfo, (ScdCorrector){"a correction", "CORRECT", 1, correct});
}

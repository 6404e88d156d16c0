/*
 * rekey.c
 *		scd_rekey: gives a key's history another key, or merges it into that one's.
 *
 * In a merge the new key is observed wherever a version of either key starts or
 * ends, with its own state if it has one then, and else with the old key's. A
 * version that this opens continues the old key's row, and so keeps its facts.
 */
#include "postgres.h"

#include "base/release.h"
#include "correct/correction.h"
#include "layout/instants.h"
#include "miscadmin.h"
#include "recovery/recovery.h"
#include "utils/builtins.h"

SCD_FUNCTION_INFO(scd_rekey);

static ScdRow *
renamed(const ScdDimension *dim, const ScdRow *version, const ScdRow *key)
{
	ScdRow *row = scd_row_copy(version, dim->desc->natts);

	scd_row_take(row, key, dim->key);
	scd_row_set_period(dim, row, scd_row_start(dim, version), scd_row_end(dim, version));
	return row;
}

static List *
observe_both(const ScdDimension *dim, const ScdKeyPlan *old, const ScdKeyPlan *new)
{
	ScdTimeline ours = {.dim = dim, .versions = new->versions};
	ScdTimeline theirs = {.dim = dim, .versions = old->versions};
	TimestampTz at = scd_row_start(dim, linitial(old->versions));
	List *observations = NIL;

	while (at != SCD_FOREVER)
	{
		ScdRow *state = scd_timeline_version_at(&ours, at);
		const ScdRow *filling = scd_timeline_version_at(&theirs, at);

		CHECK_FOR_INTERRUPTS();
		if (state == NULL && filling != NULL)
		{
			state = renamed(dim, filling, new->key);
			for (int i = 0; i < dim->type1.count; i++)
				if (dim->columns[dim->type1.positions[i]].in_every_version)
					scd_row_take(state, llast(new->versions),
								 (ScdColumnList){1, &dim->type1.positions[i]});
		}
		observations = lappend(observations, scd_plan_observation(new, at, state));
		at = Min(scd_timeline_next_instant(&ours, at), scd_timeline_next_instant(&theirs, at));
	}
	return observations;
}

/* A null may only mean that the old key was never given a value, so it erases none. */
static const ScdRow *
merged_type0(const ScdDimension *dim, const ScdRow *old_first, const ScdRow *new_first)
{
	ScdRow *values = scd_row_copy(new_first, dim->desc->natts);

	if (scd_row_start(dim, old_first) < scd_row_start(dim, new_first))
		for (int i = 0; i < dim->type0.count; i++)
			if (!old_first->isnull[dim->type0.positions[i]])
				scd_row_take(values, old_first, (ScdColumnList){1, &dim->type0.positions[i]});
	return values;
}

/* Returns the old key's rows that live on, in order of time. */
static List *
merge_versions(const ScdDimension *dim, const ScdKeyPlan *old, ScdKeyPlan *new)
{
	ScdTimeline theirs = scd_plan_timeline(dim, old);
	const ScdEdits *edits = &new->edits.versions;
	const ScdRow *type0 = merged_type0(dim, linitial(old->versions), linitial(new->versions));
	List *continued = NIL;

	scd_plan_observations(dim, new, observe_both(dim, old, new));
	for (ScdEdit *edit = edits->items; edit < edits->items + edits->count; edit++)
	{
		ScdRow *origin;

		if (edit->after == NULL)
			continue;
		origin =
			edit->before ? NULL : scd_timeline_version_at(&theirs, scd_row_start(dim, edit->after));
		scd_row_take(edit->after, type0, dim->type0);
		if (origin == NULL)
			continue;
		scd_row_take(edit->after, origin, dim->inherited);
		if (continued != NIL && llast(continued) == origin)
			continue;
		if (dim->surrogate == SCD_SURROGATE_IDENTITY)
			scd_row_set(edit->after, dim->surrogate_key, origin->values[dim->surrogate_key]);
		scd_row_take(edit->after, origin, dim->derived.columns);
		edit->before = origin;
		continued = lappend(continued, origin);
	}
	return continued;
}

static void
move_versions(const ScdDimension *dim, const ScdKeyPlan *old, ScdKeyPlan *new)
{
	List *continued = NIL;
	int next = 0;
	ListCell *cell;

	if (dim->has_history && old->versions != NIL && new->versions != NIL)
		continued = merge_versions(dim, old, new);
	foreach (cell, old->versions)
	{
		ScdRow *version = lfirst(cell);

		if (next < list_length(continued) && list_nth(continued, next) == version)
			next++;
		else
			scd_edits_add(&new->edits.versions, version,
						  new->versions == NIL ? renamed(dim, version, new->key) : NULL);
	}
}

/* Where both keys have an instant, the new key's stands, unless the old key fills a gap from later in the grain. */
static bool
their_mark_stands(const ScdTimeline *ours, const ScdTimeline *theirs, TimestampTz at)
{
	ScdObservation our;
	ScdObservation their;

	if (scd_timeline_mark_at(theirs, at) == NULL)
		return false;
	if (!scd_timeline_knows(ours, at))
		return true;
	our = scd_timeline_recall(ours, at);
	their = scd_timeline_recall(theirs, at);
	return our.gone && !their.gone && their.elapsed > our.elapsed;
}

static void
move_marks(const ScdRewrite *rewrite, const ScdKeyPlan *old, ScdKeyPlan *new)
{
	const ScdDimension *dim = rewrite->dim;
	ScdTimeline ours = scd_plan_timeline(dim, new);
	ScdTimeline theirs = scd_plan_timeline(dim, old);
	ScdEdits asked = new->edits.marks;
	ScdEdits *marks = &new->edits.marks;
	ListCell *cell;

	*marks = (ScdEdits){0};
	for (int i = 0; i < asked.count; i++)
		if (!their_mark_stands(&ours, &theirs, scd_mark_instant(dim, asked.items[i].after)))
			scd_edits_add(marks, NULL, asked.items[i].after);
	foreach (cell, new->marks)
		if (their_mark_stands(&ours, &theirs, scd_mark_instant(dim, lfirst(cell))))
			scd_edits_add(marks, lfirst(cell), NULL);
	foreach (cell, old->marks)
	{
		ScdRow *mark = lfirst(cell);

		scd_edits_add(marks, mark,
					  their_mark_stands(&ours, &theirs, scd_mark_instant(dim, mark))
						  ? scd_side_row_for(dim, mark, SCD_MARK_COLUMNS(dim), new->key)
						  : NULL);
	}
}

/* Takes a member's row out of its key's history, and returns it. */
static ScdRow *
give_way(ScdKeyPlan *plan)
{
	ScdRow *row = linitial(plan->versions);

	plan->versions = NIL;
	plan->member = SCD_MEMBER_NONE;
	return row;
}

/* An inferred member gives way to a real history. */
static void
move_key(const ScdRewrite *rewrite, ScdKeyPlan *old, ScdKeyPlan *new)
{
	bool merges = old->versions != NIL && new->versions != NIL;
	ScdRow *displaced = NULL;

	if (merges && old->member != SCD_MEMBER_NONE)
		displaced = give_way(old);
	else if (merges && new->member != SCD_MEMBER_NONE)
		displaced = give_way(new);
	move_versions(rewrite->dim, old, new);
	move_marks(rewrite, old, new);

	if (displaced != NULL)
		scd_edits_add(&new->edits.versions, displaced, NULL);
	scd_member_set(rewrite->writer, old->key, SCD_MEMBER_NONE);
	scd_member_set(rewrite->writer, new->key, (new->versions != NIL ? new : old)->member);
}

static const ScdRow *
read_new_key(const ScdDimension *dim, Datum object, const ScdRow *old_key)
{
	const ScdRow *exact = scd_given_key(dim, object, "new_key");
	ScdColumnList named;
	const ScdRow *stored = scd_given_values(dim, object, "new_key", &named);

	if (!scd_rows_equal(dim, dim->key, exact, stored))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("key %s does not fit the columns of dimension %s",
					   scd_row_key_text(dim, exact), dim->name),
				errdetail("It would be stored as %s.", scd_row_key_text(dim, stored)));
	if (scd_rows_equal(dim, dim->key, old_key, stored))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("old_key and new_key are the same key, %s", scd_row_key_text(dim, stored)));
	return stored;
}

static void
require_mergeable(const ScdDimension *dim, const ScdKeyPlan *old, const ScdKeyPlan *new, bool merge)
{
	if (!merge)
		ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
				errmsg("dimension %s already has key %s", dim->name,
					   scd_row_key_text(dim, new->key)),
				errhint("If both keys stand for the same thing, give merge => true."));
	if (old->member == SCD_MEMBER_RESERVED || new->member == SCD_MEMBER_RESERVED)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot merge key %s, which is a reserved member of dimension %s",
					   scd_row_key_text(dim, (old->member == SCD_MEMBER_RESERVED ? old : new)->key),
					   dim->name),
				errhint("scd_correct with changes => NULL removes a key, and its facts then get "
						"their link's missing_key."));
}

static void
log_key(const ScdRewrite *rewrite, const char *name, const ScdRow *key)
{
	Datum json = DirectFunctionCall1(array_to_json, scd_key_texts(rewrite->dim, key));

	scd_details_add_json(rewrite->details, name, TextDatumGetCString(json));
}

Datum
scd_rekey(PG_FUNCTION_ARGS)
{
	ScdRewrite *rewrite = scd_correction_begin(fcinfo, "a change of key");
	const ScdDimension *dim = rewrite->dim;
	const ScdRow *old_key = scd_given_key(dim, scd_given_argument(fcinfo, 1, "old_key"), "old_key");
	const ScdRow *new_key = read_new_key(dim, scd_given_argument(fcinfo, 2, "new_key"), old_key);
	bool merge = DatumGetBool(scd_given_argument(fcinfo, 3, "merge"));
	ScdKeyPlan *old;
	ScdKeyPlan *new;

	scd_history_unfold(rewrite->writer, SCD_ALL_OF(old_key), new_key);
	scd_history_unfold(rewrite->writer, SCD_ALL_OF(new_key), new_key);
	old = scd_correction_read(rewrite, old_key);
	new = scd_rewrite_read(rewrite, new_key);
	if (new->versions != NIL)
	{
		require_mergeable(dim, old, new, merge);
		/* Equal keys can be spelled differently; a key's versions share one spelling. */
		new->key = linitial(new->versions);
	}
	scd_details_add_json(rewrite->details, "merge", merge ? "true" : "false");
	log_key(rewrite, "old_key", old_key);
	log_key(rewrite, "new_key", new->key);
	scd_trail_record_move(rewrite->trail, SCD_MOVES_BY_REKEY, old_key, new->key);
	move_key(rewrite, old, new);
	/* Without a merge, derived columns go on from the old key's versions. */
	old->edits = new->edits;
	scd_rewrite_write(rewrite, new->versions != NIL ? new : old);
	scd_correction_end(rewrite, "REKEY", old_key, new->key);
	PG_RETURN_VOID();
}

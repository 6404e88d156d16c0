/*
 * version.c
 *		Turns plain INSERT, UPDATE and DELETE into versions.
 *
 * The row that a statement updates becomes the successor, and the closed version
 * is inserted again afterwards, with the old surrogate key. A writer that waited
 * for the row therefore goes on with the open version, and loses no update. A
 * deleted row comes back closed in the same way.
 *
 * The timeline decides, for an observation at or after the key's newest instant.
 * That leaves three outcomes: a version ends, or the last version is amended, or
 * it merges into its equal predecessor. This file only carries them out.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "commands/trigger.h"
#include "dml/dml.h"
#include "history/history.h"
#include "layout/period.h"
#include "layout/rights.h"
#include "timeline/timeline.h"

/* These two refuse the writes that would edit history rather than add to it. */
static void
require_open_period(const ScdDimension *dim, const ScdRow *inserted)
{
	NullableDatum flag = scd_row_flag(dim, inserted);

	if (!scd_row_is_open(dim, inserted) || (!flag.isnull && !DatumGetBool(flag.value)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot insert a closed version into dimension %s", dim->name),
				scd_errdetail_key(dim, inserted),
				errhint("Leave the period columns out, or load past events with scd_merge. To "
						"edit history directly, call scd_disable_triggers first."));
}

static void
require_same_version(const ScdDimension *dim, const ScdEdit *update)
{
	for (int i = 0; i < dim->desc->natts; i++)
	{
		if (scd_column_traits(dim, i)->freedom == SCD_SET_NOWHERE &&
			!scd_rows_equal_at(dim, i, update->before, update->after))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot change column \"%s\" of dimension %s", dim->columns[i].name,
						   dim->name),
					scd_errdetail_key(dim, update->before),
					errhint("%s To edit history directly, call scd_disable_triggers first.",
							dim->columns[i].role == SCD_ROLE_KEY
								? "Delete the old key and insert the new one."
								: "The versioning triggers set this column."));
	}
}

static ScdRow *
version_ending_at(ScdStatement *statement, const ScdRow *row, TimestampTz at)
{
	const ScdDimension *dim = statement->frame->dim;
	ScdRow *version = scd_version_from(statement->writer, row, scd_time_before(dim, at));

	return version && scd_row_end(dim, version) == at ? version : NULL;
}

/* ON CONFLICT DO UPDATE announces an UPDATE too. */
static bool
may_update(const ScdStatement *statement)
{
	while (statement != NULL && statement->event != TRIGGER_EVENT_UPDATE)
		statement = statement->outer;
	return statement != NULL;
}

/* What the timeline makes of a write. "last" is the key's last version, if it has one. */
ScdTimelineEdits
scd_consult_timeline(ScdStatement *statement, ScdRow *last, ScdRow *row, bool gone,
					 const ScdMoment *moment)
{
	const ScdDimension *dim = statement->frame->dim;
	ScdObservation observation = {.at = moment->at,
								  .elapsed = moment->exact - moment->at,
								  .row = row,
								  .gone = gone,
								  .leaves_mark = true,
								  .tiebreak.isnull = true};
	ScdTimeline timeline = {.dim = dim, .marks = moment->mark ? list_make1(moment->mark) : NIL};
	ScdRow *predecessor = last && scd_row_start(dim, last) == moment->at
							  ? version_ending_at(statement, row, moment->at)
							  : NULL;
	ScdTimelineEdits edits = {0};

	if (predecessor != NULL)
		timeline.versions = list_make1(predecessor);
	if (last != NULL)
		timeline.versions = lappend(timeline.versions, last);
	scd_timeline_apply(&timeline, &observation, 1, &edits);
	return edits;
}

/* For an update or deletion of an open row: chooses its instant, and keeps that known. */
static ScdEdits
observe(ScdStatement *statement, const ScdEdit *edit, ScdRow *last, TimestampTz *at)
{
	ScdRow *before = edit->before;
	ScdMoment moment =
		scd_choose_moment(statement, before, scd_row_start(statement->frame->dim, before), NULL);
	ScdTimelineEdits edits =
		scd_consult_timeline(statement, last, edit->after ? edit->after : before,
							 edit->after == NULL, &moment);

	scd_written_note(statement->frame, before, moment.exact);
	scd_writer_put_marks(statement->writer, &edits);
	*at = moment.at;
	return edits.versions;
}

/*
 * As in a load, new values take an inferred member over, "gone" leaves any member alone, and a
 * reserved one is overwritten. These two return whether the edit is of a member.
 */
static bool
member_before(ScdStatement *statement, const ScdEdit *edit)
{
	const ScdFrame *frame = statement->frame;
	const ScdDimension *dim = frame->dim;
	ScdMember member =
		edit->before ? scd_member_of(statement->writer, edit->before) : SCD_MEMBER_NONE;
	ScdEdits edits = {0};

	if (member == SCD_MEMBER_NONE || edit->after == NULL)
		return member != SCD_MEMBER_NONE;
	if (member == SCD_MEMBER_INFERRED &&
		!scd_rows_equal(dim, dim->loaded, edit->before, edit->after))
	{
		TimestampTz at;

		(void) observe(statement, edit, NULL, &at);
		scd_row_set_period(dim, edit->after, at, SCD_FOREVER);
		scd_row_set_inferred(dim, edit->after, false);
	}
	scd_edits_add(&edits, edit->before, edit->after);
	scd_history_complete(statement->writer,
						 (ScdKeyChange){edit->before, &edits, .knows_versions = true,
										.versions = list_make1(edit->before)});
	return true;
}

static bool
member_after(ScdStatement *statement, const ScdEdit *edit)
{
	const ScdDimension *dim = statement->frame->dim;

	if (edit->before == NULL || edit->after == NULL ||
		scd_member_of(statement->writer, edit->before) == SCD_MEMBER_NONE)
		return false;
	scd_writer_audit(statement->writer, edit->before, edit->after);
	if (scd_row_start(dim, edit->after) != scd_row_start(dim, edit->before))
		scd_member_set(statement->writer, edit->before, SCD_MEMBER_NONE);
	return true;
}

/* The edit that gives the open version; NULL if that stays as it is. */
static const ScdEdit *
edit_of_open_version(const ScdDimension *dim, const ScdEdits *versions)
{
	const ScdEdit *last = versions->count > 0 ? &versions->items[versions->count - 1] : NULL;

	return last && last->after && scd_row_is_open(dim, last->after) ? last : NULL;
}

/* The row takes its predecessor's place, and so keeps the facts that refer to that. */
static void
absorb(ScdStatement *statement, ScdRow *row, ScdRow *predecessor)
{
	const ScdDimension *dim = statement->frame->dim;

	scd_writer_remove_in_query(statement->writer, predecessor);
	statement->frame->may_overlap = true;
	scd_row_set_period(dim, row, scd_row_start(dim, predecessor), SCD_FOREVER);
	if (dim->surrogate != SCD_SURROGATE_NONE)
		scd_row_set(row, dim->surrogate_key, predecessor->values[dim->surrogate_key]);
	scd_row_take(row, predecessor, dim->derived.columns);
	scd_row_take(row, predecessor, dim->type0);
}

/* An update, or a deletion. */
static void
prepare_change(ScdStatement *statement, const ScdEdit *edit)
{
	const ScdDimension *dim = statement->frame->dim;
	TimestampTz at;
	ScdEdits versions;
	const ScdEdit *open;

	if (edit->after != NULL && scd_rows_equal(dim, dim->loaded, edit->before, edit->after))
		return;
	versions = observe(statement, edit, edit->before, &at);
	open = edit->after ? edit_of_open_version(dim, &versions) : NULL;
	if (open != NULL && open->before == NULL)
	{
		scd_row_set_period(dim, edit->after, at, SCD_FOREVER);
		scd_writer_draw_identity(statement->writer, edit->after);
	}
	else if (open != NULL && open->before != edit->before)
		absorb(statement, edit->after, open->before);
}

/* A column default cannot be told from a given value, except that it is the present time. */
static bool
brings_start(const ScdDimension *dim, const ScdRow *row)
{
	return !row->isnull[dim->period.from] && !scd_row_starts_now(dim, row);
}

/* ON CONFLICT can drop a row after its BEFORE triggers. What it displaced then comes back. */
void
scd_version_put_back(ScdStatement *statement)
{
	const ScdDimension *dim = statement->frame->dim;
	ScdRow *displaced;
	const ScdRow *stored;

	if (statement->displaced == NULL)
		return;
	displaced = scd_row_make(dim->desc->natts);
	heap_deform_tuple(statement->displaced, dim->desc, displaced->values, displaced->isnull);
	stored = scd_version_from(statement->writer, displaced, scd_row_start(dim, displaced));
	if (stored == NULL || scd_row_start(dim, stored) != scd_row_start(dim, displaced))
		scd_writer_write_one(statement->writer, SCD_TABLE_DIMENSION, NULL, displaced);
	heap_freetuple(statement->displaced);
	statement->displaced = NULL;
}

/* Writes nothing but for a merge, because the row may yet be dropped. */
static void
prepare_insertion(ScdStatement *statement, ScdRow *row)
{
	const ScdDimension *dim = statement->frame->dim;
	TimestampTz start = scd_row_start(dim, row);
	const TimestampTz *supplied = brings_start(dim, row) ? &start : NULL;
	ScdMoment moment;
	ScdRow *last;

	require_open_period(dim, row);
	/* The NOT NULL constraint is about to say so. */
	if (scd_row_key_is_null(dim, row))
		return;
	if (dim->surrogate == SCD_SURROGATE_IDENTITY && row->isnull[dim->surrogate_key])
		scd_writer_draw_identity(statement->writer, row);

	last = may_update(statement) ? scd_lock_last_version(statement, row)
								 : scd_await_last_version(statement, row);
	if (last && scd_row_is_open(dim, last))
	{
		/* The row will conflict. */
		start = scd_explicit_time(statement, supplied, GetCurrentTimestamp());
		scd_row_set_period(dim, row, scd_period_cut(dim, start), SCD_FOREVER);
		return;
	}
	moment = scd_choose_moment(statement, row, last ? scd_row_end(dim, last) : SCD_NEVER, supplied);
	scd_row_set_period(dim, row, moment.at, SCD_FOREVER);
	/* The stored row will not tell the exact time, which its mark needs. */
	if (scd_period_has_grain(dim))
		scd_written_note(statement->frame, row, moment.exact);
	if (statement->announced && last != NULL)
	{
		ScdTimelineEdits edits = scd_consult_timeline(statement, last, row, false, &moment);
		const ScdEdit *open = edit_of_open_version(dim, &edits.versions);

		if (open != NULL && open->before == last)
		{
			absorb(statement, row, last);
			statement->displaced = scd_statement_keep_row(statement, last);
		}
	}
}

bool
scd_version_before(ScdStatement *statement, ScdEdit *edit)
{
	ScdFrame *frame = statement->frame;

	/* Opening it proves that stored rows have a key and a start. */
	(void) scd_writer_versions(statement->writer);
	scd_version_put_back(statement);
	scd_end_turn(statement);
	if (edit->before && !scd_row_is_open(frame->dim, edit->before))
	{
		/* It may be the version that is valid today. */
		if (!edit->after ||
			!scd_rows_equal(frame->dim, frame->dim->loaded, edit->before, edit->after))
			scd_require_unannounced(statement, edit->before, scd_row_end(frame->dim, edit->before),
									NULL);
		frame->passed_closed_version = true;
		return false;
	}
	frame->reached_open_version = true;
	if (edit->before != NULL)
		scd_take_turn(statement, edit->before);
	if (edit->before != NULL && edit->after != NULL)
		require_same_version(frame->dim, edit);
	if (member_before(statement, edit))
		return edit->after != NULL;
	if (edit->before == NULL)
		prepare_insertion(statement, edit->after);
	else
		prepare_change(statement, edit);
	if (frame->deriver != NULL)
		scd_derived_prepare(statement, edit);
	return true;
}

/* Goes by the last stored version, because a nested statement may be ahead of this row. */
void
scd_spread_type1(ScdStatement *statement, const ScdRow *row)
{
	const ScdRow *newest = scd_version_from(statement->writer, row, SCD_FOREVER);
	ScdEdits edits = {0};

	if (newest != NULL)
		scd_history_spread(statement->writer, newest, scd_row_start(statement->frame->dim, newest),
						   &edits);
	scd_writer_write(statement->writer, SCD_TABLE_DIMENSION, &edits);
}

static void
keep_closed(ScdStatement *statement, const ScdEdit *edit, TimestampTz at)
{
	const ScdDimension *dim = statement->frame->dim;
	ScdEdit closed = {NULL, scd_row_copy(edit->before, dim->desc->natts)};

	scd_row_set_period(dim, closed.after, scd_row_start(dim, edit->before), at);
	/* A deterministic key that was adopted need not be the computed one. */
	if (dim->surrogate != SCD_SURROGATE_NONE)
		scd_row_set(closed.after, dim->surrogate_key, edit->before->values[dim->surrogate_key]);
	if (edit->after && dim->type1_everywhere)
		closed.after = scd_timeline_overwrite(dim, closed.after, edit->after);
	if (statement->frame->deriver != NULL)
		scd_derived_close(statement, edit, closed.after);
	scd_writer_put_back(statement->writer, edit->before, closed.after);
	if (edit->after)
		scd_writer_audit(statement->writer, NULL, edit->after);
}

static void
finish_insertion(ScdStatement *statement, ScdRow *row)
{
	const ScdDimension *dim = statement->frame->dim;
	TimestampTz start = scd_row_start(dim, row);
	TimestampTz written = scd_written_newest(statement->frame, row);
	ScdMoment moment;
	ScdTimelineEdits edits;

	if (written < start)
	{
		scd_written_note(statement->frame, row, start);
		return;
	}
	/* An insertion that follows the transaction's own deletion can make or unmake an end. */
	moment = scd_moment_at(statement, row, written);
	edits = scd_consult_timeline(statement, row, row, false, &moment);
	scd_writer_put_marks(statement->writer, &edits);
}

void
scd_version_after(ScdStatement *statement, const ScdEdit *edit)
{
	const ScdDimension *dim = statement->frame->dim;
	TimestampTz at = edit->after
						 ? scd_row_start(dim, edit->after)
						 : scd_period_cut(dim, scd_written_newest(statement->frame, edit->before));

	scd_version_put_back(statement);
	scd_end_turn(statement);
	if (member_after(statement, edit))
		return;
	if (edit->before && at > scd_row_start(dim, edit->before))
		keep_closed(statement, edit, at);
	else
		scd_writer_audit(statement->writer, edit->before, edit->after);
	if (statement->frame->deriver != NULL)
		scd_derived_follow(statement, edit);
	if (edit->after == NULL)
		return;
	if (edit->before == NULL)
		finish_insertion(statement, edit->after);
	if (dim->type1_everywhere &&
		!(edit->before && scd_rows_equal(dim, dim->type1, edit->before, edit->after)))
		scd_spread_type1(statement, edit->after);
}

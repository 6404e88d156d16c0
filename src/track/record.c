/*
 * record.c
 *		Writes the state of a live key into the history.
 *
 * A state is an observation, at the time that dml/when.c chooses. Nobody
 * waits for a row of the history, so the timeline's edits are written as they
 * are: a version is closed in place, and facts that refer to it notice nothing.
 * Recording a state that the history has already changes nothing.
 */
#include "postgres.h"

#include "dml/dml.h"
#include "history/history.h"
#include "track/record.h"

static bool
includes(ScdColumnList columns, int position)
{
	for (int i = 0; i < columns.count; i++)
		if (columns.positions[i] == position)
			return true;
	return false;
}

static bool
changes_masked(const ScdDimension *dim, const ScdRow *row)
{
	for (int i = 0; i < dim->masked.count; i++)
		if (!row->isnull[dim->masked.positions[i]])
			return true;
	return false;
}

/* A column that the live table has lost is null in new versions, but is no reason for one. */
static void
keep_lost_columns(const ScdDimension *dim, ScdRow *row, const ScdRow *last)
{
	bool goes_on = !changes_masked(dim, row);

	for (int i = 0; goes_on && i < dim->type2.count; i++)
		goes_on = !includes(dim->tracked, dim->type2.positions[i]) ||
				  scd_rows_equal_at(dim, dim->type2.positions[i], row, last);
	for (int i = 0; i < dim->loaded.count; i++)
	{
		int *position = &dim->loaded.positions[i];

		if (!includes(dim->tracked, *position) && !includes(dim->masked, *position) &&
			(goes_on || dim->columns[*position].in_every_version))
			scd_row_take(row, last, (ScdColumnList){1, position});
	}
}

/* They are null until the row's first change of them. */
static void
date_masked_columns(const ScdDimension *dim, ScdRow *row, const ScdRow *last, TimestampTz at)
{
	for (int i = 0; i < dim->masked.count; i++)
	{
		int *position = &dim->masked.positions[i];

		if (last == NULL || !scd_row_is_open(dim, last))
			row->isnull[*position] = true;
		else if (row->isnull[*position])
			scd_row_take(row, last, (ScdColumnList){1, position});
		else
			scd_row_set(row, *position, TimestampTzGetDatum(at));
	}
}

static void
write_versions(ScdStatement *statement, const ScdRow *row, ScdEdits *edits, bool is_first,
			   ScdEdits *batch)
{
	ScdWriter *writer = statement->writer;
	ScdKeyChange change = {row, edits,
						   .knows_versions =
							   !writer->deriver || !writer->deriver->reads_neighbours};

	writer->follows_live = true;
	/* A removal comes first, and is of the last version. */
	for (int i = edits->count - 1; i >= 0; i--)
		if (edits->items[i].before != NULL)
			change.versions = lappend(change.versions, edits->items[i].before);
		else if (is_first)
			scd_writer_fill_unmanaged(writer, edits->items[i].after);
	scd_history_complete(writer, change);
	if (batch == NULL)
		scd_writer_write(writer, SCD_TABLE_DIMENSION, edits);
	for (int i = 0; batch != NULL && i < edits->count; i++)
		scd_edits_add(batch, edits->items[i].before, edits->items[i].after);
}

static void
observe(ScdStatement *statement, ScdRow *last, ScdRow *row, bool gone, bool is_other,
		ScdEdits *batch)
{
	ScdFrame *frame = statement->frame;
	const ScdDimension *dim = frame->dim;
	ScdTimelineEdits edits;
	ScdMoment moment;

	if (last != NULL && !gone && !is_other &&
		dim->tracked.count < dim->key.count + dim->loaded.count)
		keep_lost_columns(dim, row, last);
	moment = scd_choose_moment(statement, row, scd_row_last_end(dim, last), NULL);
	if (moment.exact != scd_recording_time())
		scd_written_note(frame, row, moment.exact);
	date_masked_columns(dim, row, last, moment.exact);
	edits = scd_consult_timeline(statement, is_other ? NULL : last, row, gone, &moment);

	write_versions(statement, row, &edits.versions, last == NULL || is_other,
				   edits.type1_for_earlier ? NULL : batch);
	scd_writer_put_marks(statement->writer, &edits);
	if (edits.type1_for_earlier != NULL)
	{
		frame->may_overlap = true;
		scd_spread_type1(statement, row);
	}
}

void
scd_record(ScdStatement *statement, ScdRow *last, ScdRow *row, bool gone, ScdEdits *batch)
{
	const ScdDimension *dim = statement->frame->dim;
	bool is_open = last != NULL && scd_row_is_open(dim, last);

	if (gone
			? is_open
			: !is_open || changes_masked(dim, row) || !scd_rows_equal(dim, dim->tracked, last, row))
		observe(statement, last, row, gone, false, batch);
	scd_end_turn(statement);
}

void
scd_record_other_row(ScdStatement *statement, ScdRow *last, ScdRow *row, ScdEdits *batch)
{
	const ScdDimension *dim = statement->frame->dim;

	statement->frame->may_overlap = true;
	if (last != NULL && scd_row_is_open(dim, last))
		observe(statement, last, scd_row_project(dim, row, dim->key), true, false, NULL);
	observe(statement, scd_version_from(statement->writer, row, SCD_FOREVER), row, false, true,
			batch);
	scd_end_turn(statement);
}

void
scd_record_first(ScdStatement *statement, ScdRow *row, TimestampTz start)
{
	const ScdDimension *dim = statement->frame->dim;
	ScdEdits edits = {0};

	scd_row_set_period(dim, row, scd_period_cut(dim, start), SCD_FOREVER);
	scd_edits_add(&edits, NULL, row);
	write_versions(statement, row, &edits, true, NULL);
	scd_end_turn(statement);
}

void
scd_record_fill(ScdStatement *statement, const ScdRow *row, ScdColumnList columns)
{
	const ScdDimension *dim = statement->frame->dim;
	ScdRow *last = scd_await_last_version(statement, row);

	if (last != NULL && scd_row_is_open(dim, last) && !scd_rows_equal(dim, columns, last, row))
	{
		ScdRow *filled = scd_row_copy(last, dim->desc->natts);
		ScdEdits edits = {0};

		scd_row_take(filled, row, columns);
		scd_edits_add(&edits, last, filled);
		statement->frame->may_overlap = true;
		write_versions(statement, row, &edits, false, NULL);
	}
	scd_end_turn(statement);
}

/*
 * type0.c
 *		The values of type 0 columns, where rows can be partial or replays.
 *
 * Such a column has the value of the earliest observation that gave it. The
 * history is searched for an earlier one only if a new value differs from the
 * stored, and the search ends at the key's first whole row. A replay can only fill
 * a null, or it would undo a correction.
 */
#include "postgres.h"

#include "history/history.h"
#include "miscadmin.h"

static bool
brings(const ScdDimension *dim, const ScdObservation *observation, int position)
{
	return !observation->gone && scd_observation_gives(dim, observation, position);
}

/* An instant does not count if one of the new observations, from "earlier" on, makes the key gone there. */
static bool
was_given_between(ScdWriter *writer, TimestampTz from, const ScdObservation *earlier,
				  const ScdObservation *observation, int position)
{
	ScdObservation start = {.row = scd_writer_seek(writer, SCD_TABLE_DIMENSION, observation->row,
												   SCD_NEVER, ForwardScanDirection)};
	ScdHistory history;
	ScdTimeline *past = &history.timeline;

	start.at = scd_row_start(writer->dim, start.row);
	(void) scd_history_read(writer, &history, &start, 1);
	for (TimestampTz at = start.at; at < observation->at; at = scd_timeline_next_instant(past, at))
	{
		ScdObservation stored;

		CHECK_FOR_INTERRUPTS();
		past->read_beyond(past, at);
		stored = scd_timeline_recall(past, at);
		while (earlier->at < at)
			earlier++;
		if (at >= from && !(earlier->at == at && earlier->gone) &&
			brings(writer->dim, &stored, position))
			return true;
	}
	return false;
}

const ScdRow *
scd_history_type0(const ScdHistory *history, const ScdObservation *observations, int count)
{
	const ScdTimeline *timeline = &history->timeline;
	const ScdDimension *dim = timeline->dim;
	ScdRow *values;

	if (dim->type0.count == 0 || !dim->has_history)
		return NULL;
	values = scd_row_make(dim->desc->natts);
	if (timeline->versions != NIL)
		scd_row_take(values, linitial(timeline->versions), dim->type0);
	for (int *position = dim->type0.positions; position < dim->type0.positions + dim->type0.count;
		 position++)
	{
		const ScdObservation *first = observations;
		/* Without its mark a partial row looks whole, but its null was not given. */
		TimestampTz trusted =
			values->isnull[*position] ? scd_times(history->writer)->marks_before : SCD_NEVER;

		while (first < observations + count && !brings(dim, first, *position))
			first++;
		if (first < observations + count &&
			!scd_rows_equal_at(dim, *position, first->row, values) &&
			(values->isnull[*position] || !scd_timeline_replays(timeline, first)) &&
			(timeline->versions == NIL ||
			 !was_given_between(history->writer, trusted, observations, first, *position)))
			scd_row_take(values, first->row, (ScdColumnList){1, position});
	}
	return values;
}

/*
 * earliest.c
 *		The values of type 0 columns, where rows can be partial or replays.
 *
 * Such a column has the value of the earliest observation that gave it. The
 * history is searched for an earlier one only if a new value differs from the
 * stored, and the search ends at the key's first whole row. A replay can only fill
 * a null, or it would undo a correction.
 */
#include "postgres.h"

#include "load/earliest.h"

static bool
brings(const ScdDimension *dim, const ScdObservation *observation, int position)
{
	return !observation->gone && scd_observation_gives(dim, observation, position);
}

static bool
was_given_between(ScdHistory *history, TimestampTz from, const ScdObservation *observation,
				  int position)
{
	ScdTimeline past;
	TimestampTz at = scd_history_read_start(history, observation->row, &past);

	for (; at < observation->at; at = scd_timeline_next_instant(&past, at))
	{
		ScdObservation stored;

		CHECK_FOR_INTERRUPTS();
		past.read_beyond(&past, at);
		stored = scd_timeline_recall(&past, at);
		if (at >= from && brings(past.dim, &stored, position))
			return true;
	}
	return false;
}

const ScdRow *
scd_earliest_values(ScdHistory *history, const ScdTimeline *timeline,
					const ScdObservation *observations, int count, TimestampTz marks_before)
{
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
		TimestampTz trusted = values->isnull[*position] ? marks_before : SCD_NEVER;

		while (first < observations + count && !brings(dim, first, *position))
			first++;
		if (first < observations + count &&
			!scd_rows_equal_at(dim, *position, first->row, values) &&
			(values->isnull[*position] || !scd_timeline_replays(timeline, first)) &&
			(timeline->versions == NIL || !was_given_between(history, trusted, first, *position)))
			scd_row_take(values, first->row, (ScdColumnList){1, position});
	}
	return values;
}

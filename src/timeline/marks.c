/*
 * marks.c
 *		Keeps every known instant known.
 *
 * An instant needs a mark unless a version's end or a snapshot stands for it.
 * It always has one where there is more to remember than its time: a tiebreak,
 * a later time within the grain, or a lack of columns.
 */
#include "postgres.h"

#include "layout/instants.h"
#include "miscadmin.h"
#include "timeline/timeline.h"
#include "utils/datum.h"

static TimestampTz
stored_end(const ScdTimeline *timeline, int index)
{
	const ScdRow *version;

	if (index == 2 * list_length(timeline->versions))
		return SCD_FOREVER;
	version = list_nth(timeline->versions, index / 2);
	return index % 2 ? scd_row_end(timeline->dim, version) : scd_row_start(timeline->dim, version);
}

static bool
is_plain(const ScdDimension *dim, const ScdRow *mark, TimestampTz at)
{
	return scd_mark_time(dim, mark) == at && mark->isnull[SCD_MARK_TIEBREAK(dim)] &&
		   !scd_mark_has_detail(dim, mark);
}

static bool
say_the_same(const ScdDimension *dim, const ScdRow *a, const ScdRow *b)
{
	for (int i = SCD_MARK_AT(dim); i < SCD_MARK_COLUMNS(dim); i++)
	{
		bool is_detail = i == SCD_MARK_DETAIL(dim);

		if (a->isnull[i] != b->isnull[i] ||
			(!a->isnull[i] &&
			 !datum_image_eq(a->values[i], b->values[i], !is_detail, is_detail ? -1 : 8)))
			return false;
	}
	return true;
}

/* Whether the observation says what the mark of its instant is to be, rather than just when. */
static bool
shapes_mark(const ScdDimension *dim, const ScdObservation *observation, const ScdRow *stored)
{
	return observation != NULL && observation->leaves_mark &&
		   (observation->elapsed > 0 || !observation->tiebreak.isnull ||
			observation->givers != NULL || (stored != NULL && scd_mark_has_detail(dim, stored)));
}

/* Leaves "wanted" or nothing in place of the stored marks from "first" up to "end". */
static void
replace_marks(const ScdTimeline *timeline, int first, int end, ScdRow *wanted, ScdEdits *edits)
{
	for (int i = first; i < end; i++)
	{
		ScdRow *stored = list_nth(timeline->marks, i);

		if (wanted == NULL || i < end - 1)
			scd_edits_add(edits, stored, NULL);
		else if (!say_the_same(timeline->dim, stored, wanted))
			scd_edits_add(edits, stored, wanted);
	}
	if (first == end && wanted != NULL)
		scd_edits_add(edits, NULL, wanted);
}

static TimestampTz
stored_mark(const ScdTimeline *timeline, int index)
{
	return index < list_length(timeline->marks)
			   ? scd_mark_instant(timeline->dim, list_nth(timeline->marks, index))
			   : SCD_FOREVER;
}

/* Walks the observations, the stored ends and the stored marks together, in order of time. */
void
scd_timeline_keep_instants(const ScdTimeline *timeline, const ScdObservation *observations,
						   int count, const TimestampTz *ends, int nends, ScdEdits *edits)
{
	const ScdDimension *dim = timeline->dim;
	int next_observation = 0;
	int next_old_end = 0;
	int next_new_end = 0;
	int next_mark = 0;

	for (;;)
	{
		const ScdObservation *observation =
			next_observation < count ? &observations[next_observation] : NULL;
		TimestampTz at = Min(stored_end(timeline, next_old_end), stored_mark(timeline, next_mark));
		int first_mark = next_mark;
		ScdRow *mark = NULL;
		bool is_known = false;

		CHECK_FOR_INTERRUPTS();
		at = observation ? Min(at, observation->at) : at;
		if (at == SCD_FOREVER)
			return;

		observation = observation && observation->at == at ? observation : NULL;
		next_observation += observation != NULL;
		for (; stored_mark(timeline, next_mark) == at; next_mark++)
			mark = list_nth(timeline->marks, next_mark);
		for (; stored_end(timeline, next_old_end) == at; next_old_end++)
			is_known = at != SCD_NEVER;
		while (next_new_end < nends && ends[next_new_end] < at)
			next_new_end++;
		is_known = is_known || mark != NULL || (observation && observation->leaves_mark);

		if (shapes_mark(dim, observation, mark))
			mark = scd_mark_of(dim, observation);
		else if (mark != NULL && !is_plain(dim, mark, at))
			continue;
		if (mark == NULL || is_plain(dim, mark, at))
		{
			if (!is_known || (next_new_end < nends && ends[next_new_end] == at) ||
				scd_timeline_has_snapshot_at(timeline, at))
				mark = NULL;
			else if (mark == NULL)
				mark = scd_mark_make(dim, observations->row, at);
		}
		replace_marks(timeline, first_mark, next_mark, mark, edits);
	}
}

static int
compare_to_statement(const void *time, const void *element)
{
	TimestampTz at = *(const TimestampTz *) time;
	const ScdStated *statement = element;

	return at < statement->from ? -1 : at >= statement->to;
}

bool
scd_replacement_covers(ScdReplacement replacement, TimestampTz at)
{
	return bsearch(&at, replacement.statements, replacement.count, sizeof(ScdStated),
				   compare_to_statement) != NULL;
}

static int
compare_times(const void *a, const void *b)
{
	return timestamptz_cmp_internal(*(const TimestampTz *) a, *(const TimestampTz *) b);
}

/* Forgets the instants within the statements, and then observes the given ones, and each end that was known. */
void
scd_timeline_replace_instants(const ScdTimeline *timeline, const ScdRow *key,
							  ScdReplacement replacement, const TimestampTz *ends, int nends,
							  ScdEdits *edits)
{
	const ScdDimension *dim = timeline->dim;
	ScdTimeline rest = *timeline;
	TimestampTz *known =
		palloc((replacement.ninstants + (Size) replacement.count) * sizeof(TimestampTz));
	ScdObservation *observations;
	int count = 0;
	ListCell *cell;

	rest.versions = rest.marks = NIL;
	foreach (cell, timeline->marks)
	{
		ScdRow *mark = lfirst(cell);
		TimestampTz at = scd_mark_instant(dim, mark);

		if (!scd_replacement_covers(replacement, at) ||
			(is_plain(dim, mark, at) && bsearch(&at, replacement.instants, replacement.ninstants,
												sizeof(TimestampTz), compare_times)))
			rest.marks = lappend(rest.marks, mark);
		else
			scd_edits_add(edits, mark, NULL);
	}
	for (; count < replacement.ninstants; count++)
		known[count] = replacement.instants[count];
	for (int i = 0; i < replacement.count; i++)
	{
		TimestampTz end = replacement.statements[i].to;

		if (end != SCD_FOREVER && !scd_replacement_covers(replacement, end) &&
			scd_timeline_ends_at(timeline, end) && scd_timeline_mark_at(timeline, end) == NULL)
			known[count++] = end;
	}
	qsort(known, count, sizeof(TimestampTz), compare_times);
	observations = palloc(count * sizeof(ScdObservation));
	for (int i = 0; i < count; i++)
		observations[i] = (ScdObservation){known[i], unconstify(ScdRow *, key), .leaves_mark = true,
										   .tiebreak.isnull = true};
	scd_timeline_keep_instants(&rest, observations, count, ends, nends, edits);
}

/* A late row would otherwise pass its values on through them. */
void
scd_timeline_claim(const ScdTimeline *timeline, TimestampTz from, TimestampTz to,
				   ScdColumnList columns, ScdEdits *edits)
{
	const ScdDimension *dim = timeline->dim;
	ListCell *cell;

	foreach (cell, timeline->marks)
	{
		ScdRow *stored = lfirst(cell);
		ScdObservation observation;
		ScdRow *claimed;

		if (!scd_mark_has_detail(dim, stored))
			continue;
		observation = scd_observation_of_mark(dim, stored);
		if (observation.givers == NULL || observation.at < from || observation.at > to)
			continue;
		for (int i = 0; i < columns.count; i++)
			observation.givers->of[columns.positions[i]] =
				scd_observation_rank(dim, &observation, SCD_PRESENCE);
		observation.row = scd_row_make(dim->desc->natts);
		for (int i = 0; i < dim->key.count; i++)
			scd_row_set(observation.row, dim->key.positions[i], stored->values[i]);
		claimed = scd_mark_of(dim, &observation);
		if (!say_the_same(dim, stored, claimed))
			scd_edits_add(edits, stored, claimed);
	}
}

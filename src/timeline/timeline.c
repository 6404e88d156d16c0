/*
 * timeline.c
 *		Decides a key's versions.
 *
 * An observation sets the key's state from its time up to the next known
 * instant. So the history is cut into pieces, each either observed or left as
 * stored. Touching pieces join into one span if they stem from the same stored
 * version, or if one of them is a change and their type 2 values are equal.
 * Stored versions that merely touch are left apart. A statement is like an
 * observation that no known instant cuts short.
 *
 * Each span is a version of the result. It has the type 1 values of its last
 * piece. It continues the first stored row that starts in it or of which it holds
 * an unchanged piece, unless an earlier span does. So in a split or a merge the
 * earlier part keeps the row, and a correction of a row's start rewrites it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "timeline/timeline.h"

typedef struct Piece
{
	TimestampTz from;
	TimestampTz to;
	const ScdRow *values;
	int under; /* the stored version that it lies in, or -1 */
	bool changed;
	bool is_new; /* it starts at an instant that was not known; only set for a backfill */
} Piece;

typedef struct Span
{
	Piece first;
	Piece last;
	ScdRow *continues;
	bool corrects;
	bool is_backfilled; /* if so, the first piece has the resulting values */
} Span;

typedef struct Sweep
{
	const ScdTimeline *timeline;
	const ScdDimension *dim;
	int nstored;
	bool *is_continued;
	int next_stored; /* the first version that does not end before the sweep */
	Span *spans;
	int nspans;
	Bitmapset *valued; /* the backfill columns that have a value before the last span */
} Sweep;

static ScdRow *
stored_version(const Sweep *sweep, int index)
{
	return list_nth(sweep->timeline->versions, index);
}

static bool
joins_by_backfill(const Sweep *sweep, Span *span, const Piece *piece)
{
	const ScdRow *values =
		scd_backfill_join(sweep->timeline, sweep->valued, span->first.values, piece->values,
						  piece->changed || piece->is_new ? NULL
														  : stored_version(sweep, piece->under));

	if (values == NULL)
		return false;
	span->is_backfilled |= values != span->first.values ||
						   !scd_rows_equal(sweep->dim, sweep->dim->type2, values, piece->values);
	span->first.values = values;
	return true;
}

static bool
joins(const Sweep *sweep, Span *span, const Piece *piece)
{
	if (span->last.to != piece->from)
		return false;
	if (!span->last.changed && !piece->changed && !span->is_backfilled)
		return span->last.under == piece->under || span->last.values == piece->values;
	if (sweep->timeline->backfill.count > 0)
		return joins_by_backfill(sweep, span, piece);
	return scd_rows_equal(sweep->dim, sweep->dim->type2, span->last.values, piece->values);
}

static bool
can_continue(const Sweep *sweep, const Piece *piece)
{
	if (piece->under < 0 || sweep->is_continued[piece->under])
		return false;
	return !piece->changed ||
		   piece->from == scd_row_start(sweep->dim, stored_version(sweep, piece->under));
}

static void
add_piece(Sweep *sweep, Piece piece)
{
	Span *span = sweep->nspans > 0 ? &sweep->spans[sweep->nspans - 1] : NULL;

	Assert(piece.from < piece.to);
	Assert(span == NULL || span->last.to <= piece.from);
	if (span == NULL || !joins(sweep, span, &piece))
	{
		if (span != NULL)
			sweep->valued =
				scd_backfill_note_values(sweep->timeline, sweep->valued, span->first.values);
		span = &sweep->spans[sweep->nspans++];
		*span = (Span){.first = piece};
	}
	span->last = piece;
	if (span->continues == NULL && can_continue(sweep, &piece))
	{
		span->continues = stored_version(sweep, piece.under);
		span->corrects = piece.changed;
		sweep->is_continued[piece.under] = true;
	}
}

/* Adds what is stored between two times. Returns the version valid at the second, or -1. */
static int
keep_stored(Sweep *sweep, TimestampTz from, TimestampTz to)
{
	for (; sweep->next_stored < sweep->nstored; sweep->next_stored++)
	{
		const ScdRow *version = stored_version(sweep, sweep->next_stored);
		TimestampTz start = scd_row_start(sweep->dim, version);
		TimestampTz end = scd_row_end(sweep->dim, version);

		if (Max(start, from) < Min(end, to))
			add_piece(sweep,
					  (Piece){Max(start, from), Min(end, to), version, sweep->next_stored, false});
		if (end > to)
			return start <= to ? sweep->next_stored : -1;
	}
	return -1;
}

static void
sweep_periods(Sweep *sweep, const ScdObservation *observations, int count)
{
	const ScdTimeline *timeline = sweep->timeline;
	TimestampTz swept = SCD_NEVER;

	for (int i = 0; i < count; i++)
	{
		const ScdObservation *observation = &observations[i];
		TimestampTz until = scd_timeline_next_instant(timeline, observation->at);
		bool changed = !scd_timeline_agrees(timeline, observation);
		int under;

		CHECK_FOR_INTERRUPTS();
		Assert(i == 0 || observations[i - 1].at < observation->at);
		if (i + 1 < count)
			until = Min(until, observations[i + 1].at);
		/* A replay brings type 1 values only as the key's newest observation. */
		if (until != SCD_FOREVER && scd_timeline_replays(timeline, observation))
			continue;
		under = keep_stored(sweep, swept, observation->at);
		if (!observation->gone)
			add_piece(sweep, (Piece){observation->at, until, observation->row, under, changed,
									 timeline->backfill.count > 0 &&
										 !scd_timeline_knows(timeline, observation->at)});
		swept = until;
	}
	(void) keep_stored(sweep, swept, SCD_FOREVER);
}

/* A piece for each stored version and each gap that the statement meets. */
static void
add_statement(Sweep *sweep, const ScdStated *statement)
{
	const ScdDimension *dim = sweep->dim;
	TimestampTz at = statement->from;

	for (int i = sweep->next_stored; at < statement->to;)
	{
		const ScdRow *version = i < sweep->nstored ? stored_version(sweep, i) : NULL;
		TimestampTz start = version ? scd_row_start(dim, version) : SCD_FOREVER;
		Piece piece = {at, Min(start, statement->to), statement->row, -1, true};

		if (start <= at)
		{
			piece.to = Min(scd_row_end(dim, version), statement->to);
			piece.under = i++;
			piece.changed = !scd_rows_equal(dim, dim->type2, version, statement->row);
		}
		add_piece(sweep, piece);
		at = piece.to;
	}
}

/* Without history there is one span at most, and the newest observation decides it. */
static void
sweep_only_row(Sweep *sweep, const ScdObservation *newest)
{
	if (scd_timeline_next_instant(sweep->timeline, newest->at) != SCD_FOREVER)
		(void) keep_stored(sweep, SCD_NEVER, SCD_FOREVER);
	else if (!newest->gone)
		add_piece(sweep, (Piece){SCD_NEVER, SCD_FOREVER, newest->row, sweep->nstored - 1,
								 sweep->nstored == 0});
}

ScdRow *
scd_timeline_overwrite(const ScdDimension *dim, ScdRow *version, const ScdRow *values)
{
	ScdRow *result = version;

	for (int i = 0; values != version && i < dim->type1.count; i++)
	{
		if (scd_rows_equal_at(dim, dim->type1.positions[i], version, values))
			continue;
		if (result == version)
			result = scd_row_copy(version, dim->desc->natts);
		scd_row_take(result, values, (ScdColumnList){1, &dim->type1.positions[i]});
	}
	return result;
}

static ScdRow *
continue_row(const ScdDimension *dim, const Span *span, const ScdRow *type1)
{
	ScdRow *stored = span->continues;
	ScdRow *row = scd_timeline_overwrite(dim, stored, type1);
	bool moved =
		scd_row_start(dim, stored) != span->first.from || scd_row_end(dim, stored) != span->last.to;
	bool rewrites =
		span->corrects ||
		(span->is_backfilled && !scd_rows_equal(dim, dim->type2, stored, span->first.values));

	if (row == stored && (moved || rewrites))
		row = scd_row_copy(stored, dim->desc->natts);
	if (rewrites)
		scd_row_take(row, span->first.values, dim->type2);
	if (moved)
		scd_row_set_period(dim, row, span->first.from, span->last.to);
	return row;
}

static ScdRow *
open_row(const Sweep *sweep, const Span *span, const ScdRow *type1, const ScdRow *previous)
{
	const ScdDimension *dim = sweep->dim;
	ScdRow *row = scd_row_make(dim->desc->natts);
	const ScdRow *model = previous;

	if (span->first.under >= 0 || (previous == NULL && sweep->nstored > 0))
		model = stored_version(sweep, Max(span->first.under, 0));

	/* Equal keys can be spelled differently; a key's versions share one spelling. */
	scd_row_take(row, model ? model : span->first.values, dim->key);
	scd_row_take(row, span->first.values, dim->type2);
	scd_row_take(row, type1, dim->type1);
	if (model != NULL)
		scd_row_take(row, model, dim->inherited);
	else if (sweep->timeline->fill_defaults != NULL)
		sweep->timeline->fill_defaults(sweep->timeline->context, row);
	scd_row_set_period(dim, row, span->first.from, span->last.to);
	return row;
}

static void
make_rows(const Sweep *sweep, ScdTimelineEdits *edits)
{
	const ScdDimension *dim = sweep->dim;
	const ScdRow *newest = sweep->spans[sweep->nspans - 1].last.values;
	const ScdRow *previous = NULL;

	if (dim->type1_everywhere && sweep->nstored > 0 &&
		!scd_rows_equal(dim, dim->type1, newest, llast(sweep->timeline->versions)))
		edits->type1_for_earlier = newest;

	for (int i = 0; i < sweep->nspans; i++)
	{
		const Span *span = &sweep->spans[i];
		const ScdRow *type1 = span->last.values;
		ScdRow *row;

		if (dim->type1_everywhere)
			type1 = edits->type1_for_earlier || !span->continues ? newest : span->continues;
		row = span->continues ? continue_row(dim, span, type1)
							  : open_row(sweep, span, type1, previous);
		if (row != span->continues)
			scd_edits_add(&edits->versions, span->continues, row);
		previous = row;
	}
}

static Sweep
begin_sweep(const ScdTimeline *timeline, int count)
{
	int nstored = list_length(timeline->versions);

	/* An observation can split a version, and stand between its halves. */
	return (Sweep){timeline, timeline->dim, nstored, palloc0(nstored * sizeof(bool)),
				   .spans = palloc((nstored + 2 * (Size) count) * sizeof(Span))};
}

/* Makes the edits of the versions, and returns both ends of each span. */
static TimestampTz *
end_sweep(Sweep *sweep, ScdTimelineEdits *edits)
{
	TimestampTz *ends = palloc(2 * sizeof(TimestampTz) * sweep->nspans);
	int nends = 0;

	for (int i = 0; i < sweep->nstored; i++)
		if (!sweep->is_continued[i])
			scd_edits_add(&edits->versions, stored_version(sweep, i), NULL);
	if (sweep->nspans > 0)
		make_rows(sweep, edits);
	for (int i = 0; i < sweep->nspans; i++)
	{
		ends[nends++] = sweep->spans[i].first.from;
		ends[nends++] = sweep->spans[i].last.to;
	}
	pfree(sweep->spans);
	pfree(sweep->is_continued);
	return ends;
}

void
scd_timeline_apply(const ScdTimeline *timeline, const ScdObservation *observations, int count,
				   ScdTimelineEdits *edits)
{
	Sweep sweep;
	TimestampTz *ends;

	edits->type1_for_earlier = NULL;
	if (count == 0)
		return;
	sweep = begin_sweep(timeline, count);
	if (timeline->dim->has_history)
		sweep_periods(&sweep, observations, count);
	else
		sweep_only_row(&sweep, &observations[count - 1]);
	ends = end_sweep(&sweep, edits);
	scd_timeline_keep_instants(timeline, observations, count, ends, 2 * sweep.nspans,
							   &edits->marks);
	pfree(ends);
}

void
scd_timeline_replace(const ScdTimeline *timeline, const ScdRow *key, ScdReplacement replacement,
					 ScdTimelineEdits *edits)
{
	Sweep sweep = begin_sweep(timeline, replacement.count);
	TimestampTz swept = SCD_NEVER;
	TimestampTz *ends;

	for (int i = 0; i < replacement.count; i++)
	{
		const ScdStated *statement = &replacement.statements[i];

		CHECK_FOR_INTERRUPTS();
		(void) keep_stored(&sweep, swept, statement->from);
		if (statement->row != NULL)
			add_statement(&sweep, statement);
		swept = statement->to;
	}
	(void) keep_stored(&sweep, swept, SCD_FOREVER);
	edits->type1_for_earlier = NULL;
	ends = end_sweep(&sweep, edits);
	scd_timeline_replace_instants(timeline, key, replacement, ends, 2 * sweep.nspans,
								  &edits->marks);
}

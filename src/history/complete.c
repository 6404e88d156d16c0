/*
 * complete.c
 *		Adds to a key's edits all that follows from them.
 *
 * That is the end of an inferred member, type 0 values, links, derived columns, identity
 * keys, and type 1 values that all versions share.
 */
#include "postgres.h"

#include "history/history.h"
#include "history/marks.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#define SPREAD_VERSIONS 256

/* Overwrites some versions that start before a time, and moves that. Returns if more may follow. */
static bool
spread_some(ScdWriter *writer, const ScdRow *values, TimestampTz *before, ScdEdits *edits)
{
	const ScdDimension *dim = writer->dim;
	ScdRow *version = *before == SCD_NEVER
						  ? NULL
						  : scd_version_from(writer, values, scd_time_before(dim, *before));

	for (int read = 1; version != NULL; read++)
	{
		ScdRow *overwritten = scd_timeline_overwrite(dim, version, values);

		if (overwritten != version)
			scd_edits_add(edits, version, overwritten);
		*before = scd_row_start(dim, version);
		if (read == SPREAD_VERSIONS)
			return true;
		version = scd_table_next(scd_writer_versions(writer));
	}
	return false;
}

/* A long history is written as it is read. */
void
scd_history_spread(ScdWriter *writer, const ScdRow *values, TimestampTz before, ScdEdits *edits)
{
	bool more = spread_some(writer, values, &before, edits);

	while (more)
	{
		MemoryContext memory =
			AllocSetContextCreate(CurrentMemoryContext, "scd spread", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(memory);
		ScdEdits earlier = {0};

		CHECK_FOR_INTERRUPTS();
		more = spread_some(writer, values, &before, &earlier);
		scd_writer_write(writer, SCD_TABLE_DIMENSION, &earlier);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(memory);
	}
}

void
scd_history_complete(ScdWriter *writer, ScdKeyChange change)
{
	if (writer->follows_parents)
		scd_follow_split(writer, &change);
	scd_history_derive(writer, change);
}

void
scd_history_derive(ScdWriter *writer, ScdKeyChange change)
{
	const ScdDimension *dim = writer->dim;

	if (writer->deriver != NULL)
	{
		writer->deriver->table = scd_writer_versions(writer);
		writer->deriver->snapshot = writer->snapshot;
		scd_derive(writer->deriver, change);
	}
	for (int i = change.from; dim->surrogate == SCD_SURROGATE_IDENTITY && i < change.edits->count;
		 i++)
	{
		ScdRow *row = change.edits->items[i].after;

		if (row != NULL && row->isnull[dim->surrogate_key])
			scd_writer_draw_identity(writer, row);
	}
}

/* The key's first version is written over the member's row, which keeps its facts. */
static void
take_over(const ScdHistory *history, ScdTimelineEdits *edits, int from)
{
	const ScdDimension *dim = history->writer->dim;
	ScdEdit *first;

	/* What makes no version, such as "gone", leaves a member to its facts. */
	if (history->member == SCD_MEMBER_NONE || edits->versions.count == from)
		return;
	first = &edits->versions.items[from];
	scd_member_plan_end(history->writer, history->member_row, edits);
	Assert(first->before == NULL);
	first->before = history->member_row;
	if (dim->surrogate == SCD_SURROGATE_IDENTITY)
		scd_row_set(first->after, dim->surrogate_key,
					history->member_row->values[dim->surrogate_key]);
}

void
scd_history_observe(ScdHistory *history, const ScdObservation *observations, int count,
					ScdTimelineEdits *edits)
{
	ScdWriter *writer = history->writer;
	const ScdTimeline *timeline = &history->timeline;
	int first = edits->versions.count;

	if (count == 0)
		return;
	scd_timeline_apply(timeline, observations, count, edits);
	take_over(history, edits, first);
	scd_history_complete(writer,
						 (ScdKeyChange){history->key, &edits->versions, first, .timeline = timeline,
										.observations = observations, .count = count,
										.earliest =
											scd_history_type0(history, observations, count)});
	if (edits->type1_for_earlier != NULL)
		scd_history_spread(writer, edits->type1_for_earlier,
						   scd_row_start(writer->dim, linitial(timeline->versions)),
						   &edits->versions);
}

typedef struct Replaced
{
	const ScdDimension *dim;
	ScdReplacement replacement;
} Replaced;

static bool
is_replaced(void *context, const ScdRow *mark)
{
	const Replaced *replaced = context;

	return scd_replacement_covers(replaced->replacement, scd_mark_instant(replaced->dim, mark));
}

void
scd_history_replace(ScdHistory *history, ScdReplacement replacement, const ScdRow *earliest,
					ScdTimelineEdits *edits)
{
	ScdWriter *writer = history->writer;
	const ScdTimeline *timeline = &history->timeline;
	int first = edits->versions.count;

	if (replacement.count == 0)
		return;
	(void) scd_packs_cut(writer,
						 (ScdExtent){history->key, replacement.statements[0].from, SCD_FOREVER,
									 false, is_replaced, &(Replaced){writer->dim, replacement}});
	history->packed.count = 0;
	scd_timeline_replace(timeline, history->key, replacement, edits);
	take_over(history, edits, first);
	scd_history_complete(writer, (ScdKeyChange){history->key, &edits->versions, first,
												.knows_versions = true, .timeline = timeline,
												.earliest = writer->dim->type0.count > 0 ? earliest
																						 : NULL});
}

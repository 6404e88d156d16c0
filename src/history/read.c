/*
 * read.c
 *		Reads the part of a key's history that its observations can touch.
 *
 * Most observations are newer than the key's last version, and then that one is
 * all it takes. So the cost does not grow with the key's past.
 */
#include "postgres.h"

#include "base/settings.h"
#include "history/history.h"
#include "history/marks.h"
#include "miscadmin.h"
#include "utils/memutils.h"

/* To the rule, a packed mark is a snapshot of one key. */
static TimestampTz
snapshot_from(void *context, TimestampTz at)
{
	ScdHistory *history = context;
	TimestampTz first = scd_times_first(history->writer, history->key, at);
	TimestampTz packed;

	if (at > scd_times(history->writer)->packs_bound || at == first)
		return first;
	if (!scd_gaps_find(&history->packed, at, &packed))
		packed =
			scd_gaps_add(&history->packed, at, scd_packs_first(history->writer, history->key, at));
	return Min(first, packed);
}

static void
fill_defaults(void *history, ScdRow *row)
{
	scd_writer_fill_unmanaged(((ScdHistory *) history)->writer, row);
}

static TimestampTz
instant_of(const ScdTable *table, const ScdRow *row)
{
	return scd_period_cut(table->dim, scd_table_time_of(table, row));
}

/* Appends the rows from the first observation to the first row after the last it covers. */
static int
read_forward(ScdWriter *writer, ScdTableKind kind, const ScdRow *like, List **rows,
			 const ScdObservation *observations, int count)
{
	ScdTable *table = scd_writer_table(writer, kind);
	Size limit = MemoryContextMemAllocated(CurrentMemoryContext, false) + scd_batch_bytes();
	ScdRow *row = scd_writer_seek(writer, kind, like, observations[0].at, ForwardScanDirection);

	for (int covered = 0; row != NULL; row = covered < count ? scd_table_next(table) : NULL)
	{
		TimestampTz at = instant_of(table, row);

		CHECK_FOR_INTERRUPTS();
		*rows = lappend(*rows, row);
		while (covered < count && observations[covered].at < at)
			covered++;
		/* A dry run writes nothing that a later part could read, so it needs the whole. */
		if (covered > 0 && writer->writing != SCD_WRITE_NOTHING &&
			MemoryContextMemAllocated(CurrentMemoryContext, false) > limit)
			return covered;
	}
	return count;
}

/* Goes on from the last of the rows to the first after "at". Returns false if there is none. */
static bool
read_on(ScdWriter *writer, ScdTableKind kind, List **rows, TimestampTz at)
{
	ScdTable *table = scd_writer_table(writer, kind);
	ScdRow *row = *rows ? llast(*rows) : NULL;

	if (row == NULL || instant_of(table, row) > at)
		return row != NULL;
	row =
		scd_writer_seek(writer, kind, row, scd_table_time_of(table, row) + 1, ForwardScanDirection);
	for (; row != NULL; row = scd_table_next(table))
	{
		*rows = lappend(*rows, row);
		if (instant_of(table, row) > at)
			return true;
	}
	return false;
}

static void
read_beyond(ScdTimeline *timeline, TimestampTz at)
{
	ScdHistory *history = timeline->context;

	if (!history->has_read_last_version && timeline->dim->has_history)
		history->has_read_last_version =
			!read_on(history->writer, SCD_TABLE_DIMENSION, &timeline->versions, at);
	if (!history->has_read_last_mark)
		history->has_read_last_mark =
			!read_on(history->writer, SCD_TABLE_MARKS, &timeline->marks, at);
}

static bool
had_value(const ScdTimeline *timeline, int position)
{
	ScdWriter *writer = ((const ScdHistory *) timeline->context)->writer;
	const ScdRow *version = timeline->versions ? linitial(timeline->versions) : NULL;

	if (version == NULL || scd_row_start(writer->dim, version) == SCD_NEVER)
		return false;
	version = scd_version_from(writer, version,
							   scd_time_before(writer->dim, scd_row_start(writer->dim, version)));
	while (version != NULL && version->isnull[position])
		version = scd_table_next(scd_writer_versions(writer));
	return version != NULL;
}

static List *
read_all(ScdWriter *writer, ScdTableKind kind, const ScdRow *like)
{
	ScdRow *row = scd_writer_seek(writer, kind, like, SCD_NEVER, ForwardScanDirection);
	List *rows = NIL;

	for (; row != NULL; row = scd_table_next(scd_writer_table(writer, kind)))
	{
		CHECK_FOR_INTERRUPTS();
		rows = lappend(rows, row);
	}
	return rows;
}

List *
scd_history_stored(ScdWriter *writer, const ScdRow *key)
{
	return read_all(writer, SCD_TABLE_DIMENSION, key);
}

List *
scd_follow_coalesce(const ScdDimension *dim, const List *versions)
{
	List *runs = NIL;
	ListCell *cell;

	foreach (cell, versions)
	{
		ScdRow *version = lfirst(cell);
		ScdRow *run = runs ? llast(runs) : NULL;

		if (run == NULL || scd_row_end(dim, run) != scd_row_start(dim, version) ||
			!scd_rows_equal(dim, dim->type2, run, version))
		{
			runs = lappend(runs, version);
			continue;
		}
		run = llast(runs) = scd_row_copy(run, dim->desc->natts);
		scd_row_take(run, version, dim->type1);
		scd_row_set_period(dim, run, scd_row_start(dim, run), scd_row_end(dim, version));
	}
	return runs;
}

/* Reads the last version, and returns it. Of a dimension that follows others it reads all. */
static ScdRow *
begin(ScdWriter *writer, ScdHistory *history, const ScdRow *key)
{
	ScdRow *last = scd_version_from(writer, key, SCD_FOREVER);

	history->writer = writer;
	history->key = key;
	history->member = scd_member_of(writer, key);
	history->member_row = history->member != SCD_MEMBER_NONE ? last : NULL;
	history->packed.count = 0;
	history->has_read_last_version = history->has_read_last_mark = false;
	if (history->member != SCD_MEMBER_NONE)
		last = NULL;
	history->timeline = (ScdTimeline){.dim = writer->dim,
									  .versions = last ? list_make1(last) : NIL,
									  .backfill = writer->backfill,
									  .snapshot_from = snapshot_from,
									  .fill_defaults = fill_defaults,
									  .read_beyond = read_beyond,
									  .had_value = had_value,
									  .context = history};
	if (last == NULL || !writer->follows_parents || !writer->dim->has_history)
		return last;
	history->timeline.versions = scd_follow_coalesce(writer->dim, scd_history_stored(writer, key));
	history->has_read_last_version = true;
	return llast(history->timeline.versions);
}

int
scd_history_read(ScdWriter *writer, ScdHistory *history, const ScdObservation *observations,
				 int count)
{
	const ScdDimension *dim = writer->dim;
	const ScdRow *key = observations[0].row;
	const ScdRow *last = begin(writer, history, key);
	ScdTimeline *timeline = &history->timeline;

	if (last != NULL && !history->has_read_last_version &&
		scd_row_start(dim, last) >= observations[0].at)
	{
		ScdRow *earlier = scd_version_from(writer, key, scd_time_before(dim, observations[0].at));

		timeline->versions = earlier ? list_make1(earlier) : NIL;
		count = read_forward(writer, SCD_TABLE_DIMENSION, key, &timeline->versions, observations,
							 count);
	}
	if (writer->is_empty[scd_store_index(SCD_TABLE_MARKS)])
		return count;
	return read_forward(writer, SCD_TABLE_MARKS, scd_mark_make(dim, key, SCD_NEVER),
						&timeline->marks, observations, count);
}

ScdHistory *
scd_history_read_whole(ScdWriter *writer, const ScdRow *key)
{
	ScdHistory *history = palloc(sizeof(ScdHistory));

	if (begin(writer, history, key) != NULL && !history->has_read_last_version)
		history->timeline.versions = scd_history_stored(writer, key);
	history->timeline.marks =
		read_all(writer, SCD_TABLE_MARKS, scd_mark_make(writer->dim, key, SCD_NEVER));
	history->has_read_last_version = history->has_read_last_mark = true;
	return history;
}

TimestampTz
scd_history_newest_instant(ScdWriter *writer, const ScdRow *key, TimestampTz from, ScdRow **mark)
{
	TimestampTz shared = scd_times_newest(writer, key);
	TimestampTz newest;
	TimestampTz packed;

	*mark = scd_marks_back(writer, key);
	newest = Max(shared, scd_mark_time(writer->dim, *mark));
	packed = scd_packs_last(writer, key, Max(from, newest));
	return Max(newest, packed);
}

TimestampTz
scd_history_read_end(ScdWriter *writer, ScdHistory *history, const ScdRow *key, TimestampTz from)
{
	const ScdRow *last = begin(writer, history, key);
	TimestampTz end = scd_row_last_end(writer->dim, last);
	ScdRow *mark;
	TimestampTz newest = scd_history_newest_instant(writer, key, Max(from, end), &mark);

	return Max(end, newest);
}

/*
 * times.c
 *		The times that keys share: of snapshots, of truncations, and of loads that need order.
 *
 * A snapshot's time is stored once for all the keys that it covered, and for those
 * that have not come yet. To a key, a truncation is a snapshot that lacked it.
 *
 * The state rows "scope 1", "scope 2" and so on list the shapes of the cells that
 * had a snapshot. For each shape, a key lies in one cell, and so finds its times.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "history/times.h"
#include "layout/pack.h"
#include "layout/position.h"
#include "storage/scan.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#define SHAPE_NAME "scope %d"

/* The times of one name and shape, for the cell of the last key. Neighbours often share one. */
typedef struct Clock
{
	const char *name;
	MemoryContext context;
	ScdCell cell;
	ScdRow *like;
	TimestampTz newest;
	ScdGaps gaps;
} Clock;

bool
scd_gaps_find(const ScdGaps *gaps, TimestampTz at, TimestampTz *next)
{
	for (uint64 i = 0; i < Min(gaps->count, SCD_REMEMBERED_GAPS); i++)
		if (gaps->from[i] <= at && at <= gaps->next[i])
		{
			*next = gaps->next[i];
			return true;
		}
	return false;
}

TimestampTz
scd_gaps_add(ScdGaps *gaps, TimestampTz at, TimestampTz next)
{
	uint64 slot = gaps->count++ % SCD_REMEMBERED_GAPS;

	gaps->from[slot] = at;
	return gaps->next[slot] = next;
}

static ScdRow *
last_like(ScdWriter *writer, const ScdRow *like)
{
	return scd_writer_seek(writer, SCD_TABLE_STATE, like, SCD_FOREVER, BackwardScanDirection);
}

static ScdRow *
last_named(ScdWriter *writer, const char *name)
{
	return last_like(writer, scd_state_make(name, SCD_NEVER));
}

/* 0 after the last. */
static int64
read_shape(ScdWriter *writer, int number)
{
	const ScdRow *row = last_named(writer, psprintf(SHAPE_NAME, number));

	return row && !row->isnull[SCD_STATE_VALUE] ? DatumGetInt64(row->values[SCD_STATE_VALUE]) : 0;
}

void
scd_times_read(ScdWriter *writer)
{
	ScdSharedTimes *times = writer->times;
	const ScdRow *packs = last_named(writer, SCD_PACKED);

	times->newest_snapshot = scd_state_time(last_named(writer, SCD_SNAPSHOTS));
	times->newest_truncation = scd_state_time(last_named(writer, SCD_TRUNCATIONS));
	times->marks_before = scd_state_time(last_named(writer, SCD_MARKS_BEFORE));
	times->packs_bound = scd_state_time(packs);
	times->pack_levels = packs == NULL ? 0
						 : packs->isnull[SCD_STATE_VALUE]
							 ? SCD_MOST_BUCKETS
							 : DatumGetInt64(packs->values[SCD_STATE_VALUE]);
	times->has_scopes = read_shape(writer, 1) != 0;
	times->has_members = !scd_table_is_empty(scd_writer_table(writer, SCD_TABLE_MEMBERS));
	times->known = true;
	if (writer->clocks != NIL)
		MemoryContextDelete(GetMemoryChunkContext(writer->clocks));
	writer->clocks = NIL;
}

static List *
add_clock(List *clocks, const char *name, ScdCell cell)
{
	Clock *clock = palloc(sizeof(Clock));

	*clock = (Clock){name,
					 AllocSetContextCreate(CurrentMemoryContext, "scd clock", ALLOCSET_SMALL_SIZES),
					 cell};
	return lappend(clocks, clock);
}

static void
open_clocks(ScdWriter *writer)
{
	MemoryContext caller =
		MemoryContextSwitchTo(AllocSetContextCreate(writer->context, "scd clocks",
													ALLOCSET_SMALL_SIZES));
	List *clocks = add_clock(NIL, SCD_SNAPSHOTS, (ScdCell){0});
	int64 shape;

	if (!writer->ranks_truncations)
		clocks = add_clock(clocks, SCD_TRUNCATIONS, (ScdCell){0});
	for (int number = 1; (shape = read_shape(writer, number)) != 0; number++)
		clocks = add_clock(clocks, SCD_SNAPSHOTS, scd_cell_of_shape(writer->dim, shape));
	writer->clocks = clocks;
	MemoryContextSwitchTo(caller);
}

static void
set_clock(ScdWriter *writer, Clock *clock, const ScdRow *key)
{
	const ScdDimension *dim = writer->dim;
	MemoryContext caller = MemoryContextSwitchTo(clock->context);

	MemoryContextReset(clock->context);
	clock->cell.values = scd_row_project(dim, key, clock->cell.columns);
	clock->like = scd_cell_state(dim, clock->name, &clock->cell, SCD_NEVER);
	clock->newest = scd_state_time(last_like(writer, clock->like));
	clock->gaps.count = 0;
	MemoryContextSwitchTo(caller);
}

static List *
clocks_of(ScdWriter *writer, const ScdRow *key)
{
	ListCell *cell;

	if (writer->clocks == NIL)
		open_clocks(writer);
	foreach (cell, writer->clocks)
	{
		Clock *clock = lfirst(cell);

		if (clock->like == NULL ||
			!scd_rows_equal(writer->dim, clock->cell.columns, clock->cell.values, key))
			set_clock(writer, clock, key);
	}
	return writer->clocks;
}

static TimestampTz
newest_of_all_keys(ScdWriter *writer)
{
	const ScdSharedTimes *times = scd_times(writer);

	return Max(times->newest_snapshot,
			   writer->ranks_truncations ? SCD_NEVER : times->newest_truncation);
}

TimestampTz
scd_times_first(ScdWriter *writer, const ScdRow *key, TimestampTz at)
{
	TimestampTz first = SCD_FOREVER;
	ListCell *cell;

	if (at > newest_of_all_keys(writer) && !writer->times->has_scopes)
		return first;
	foreach (cell, clocks_of(writer, key))
	{
		Clock *clock = lfirst(cell);
		TimestampTz next;

		if (at > clock->newest || clock->newest == SCD_NEVER)
			continue;
		if (!scd_gaps_find(&clock->gaps, at, &next))
			next = scd_gaps_add(&clock->gaps, at,
								scd_state_time(scd_writer_seek(writer, SCD_TABLE_STATE, clock->like,
															   at, ForwardScanDirection)));
		first = Min(first, next);
	}
	return first;
}

TimestampTz
scd_times_newest(ScdWriter *writer, const ScdRow *key)
{
	TimestampTz newest = newest_of_all_keys(writer);
	ListCell *cell;

	foreach (cell, writer->times->has_scopes ? clocks_of(writer, key) : NIL)
		newest = Max(newest, ((const Clock *) lfirst(cell))->newest);
	return newest;
}

TimestampTz
scd_times_last(ScdWriter *writer, const char *name, const ScdCell *cell)
{
	return scd_state_time(last_like(writer, scd_cell_state(writer->dim, name, cell, SCD_NEVER)));
}

bool
scd_times_may_reach(ScdWriter *writer, TimestampTz at)
{
	bool reaches =
		scd_count_blocks(writer->dim->state_table) > scd_count_blocks(writer->dim->marks_table);
	const ScdRow *state;

	if (!reaches)
		foreach_row (state, scd_writer_rows(writer, SCD_TABLE_STATE))
		{
			const char *name = TextDatumGetCString(state->values[SCD_STATE_NAME]);

			reaches |= scd_state_time(state) >= at &&
					   (strcmp(name, SCD_SNAPSHOTS) == 0 || strcmp(name, SCD_LAST_AS_OF) == 0);
		}
	return reaches;
}

void
scd_times_advance(ScdWriter *writer, const char *name, const ScdCell *cell, TimestampTz at)
{
	ScdRow *row = scd_cell_state_to_store(writer->dim, name, cell, at);
	ScdRow *last = last_like(writer, row);

	if (scd_state_time(last) < at)
		scd_writer_write_one(writer, SCD_TABLE_STATE, last, row);
}

static void
list_shape(ScdWriter *writer, int64 wanted)
{
	int number = 1;
	int64 shape;
	ScdRow *row;

	for (; (shape = read_shape(writer, number)) != 0; number++)
		if (shape == wanted)
			return;
	row = scd_state_make(psprintf(SHAPE_NAME, number), SCD_NEVER);
	scd_row_set(row, SCD_STATE_VALUE, Int64GetDatum(wanted));
	scd_writer_write_one(writer, SCD_TABLE_STATE, NULL, row);
}

void
scd_times_add_snapshot(ScdWriter *writer, const ScdCell *cell, TimestampTz at)
{
	ScdRow *row = scd_cell_state_to_store(writer->dim, SCD_SNAPSHOTS, cell, at);

	if (scd_state_time(scd_writer_seek(writer, SCD_TABLE_STATE, row, at, ForwardScanDirection)) !=
		at)
		scd_writer_write_one(writer, SCD_TABLE_STATE, NULL, row);
	if (cell != NULL)
		list_shape(writer, scd_cell_shape(writer->dim, cell));
}

List *
scd_times_truncations(ScdWriter *writer)
{
	const ScdRow *row =
		scd_writer_seek(writer, SCD_TABLE_STATE, scd_state_make(SCD_TRUNCATIONS, SCD_NEVER),
						scd_times(writer)->marks_before, ForwardScanDirection);
	List *truncations = NIL;

	for (; row != NULL; row = scd_table_next(scd_writer_table(writer, SCD_TABLE_STATE)))
	{
		ScdTruncation *truncation = palloc(sizeof(ScdTruncation));

		*truncation = (ScdTruncation){scd_state_time(row), scd_row_value(row, SCD_STATE_PACKED)};
		if (!row->isnull[SCD_STATE_VALUE])
			truncation->position =
				(NullableDatum){scd_tiebreak_of(INT8OID, row->values[SCD_STATE_VALUE])};
		truncations = lappend(truncations, truncation);
	}
	return truncations;
}

void
scd_times_add_truncation(ScdWriter *writer, TimestampTz at, Datum position)
{
	ScdRow *row = scd_state_make(SCD_TRUNCATIONS, at);
	ScdRow *stored = scd_writer_seek(writer, SCD_TABLE_STATE, row, at, ForwardScanDirection);

	scd_row_set(row, SCD_STATE_PACKED, position);
	scd_writer_write_one(writer, SCD_TABLE_STATE, scd_state_time(stored) == at ? stored : NULL,
						 row);
}

static void
rewind_row(ScdWriter *writer, ScdRow *row, TimestampTz at)
{
	const char *name = TextDatumGetCString(row->values[SCD_STATE_NAME]);
	ScdRow *moved = scd_row_copy(row, SCD_STATE_COLUMNS);

	scd_row_set(moved, SCD_STATE_AT, TimestampTzGetDatum(at));
	if (scd_state_time(row) >= at &&
		(strcmp(name, SCD_SNAPSHOTS) == 0 || strcmp(name, SCD_TRUNCATIONS) == 0 ||
		 strcmp(name, SCD_LAST_READ) == 0))
		scd_writer_write_one(writer, SCD_TABLE_STATE, row, NULL);
	else if (scd_state_time(row) > at &&
			 (strcmp(name, SCD_LAST_AS_OF) == 0 || strcmp(name, SCD_LAST_SCOPED_AS_OF) == 0))
		scd_writer_write_one(writer, SCD_TABLE_STATE, row, moved);
	else if (strncmp(name, SCD_CHECKPOINT_PREFIX, strlen(SCD_CHECKPOINT_PREFIX)) == 0 &&
			 (scd_state_time(row) == SCD_NEVER || scd_state_time(row) > at))
	{
		scd_row_set(moved, SCD_STATE_AT, TimestampTzGetDatum(Max(at, MIN_TIMESTAMP)));
		scd_writer_write_one(writer, SCD_TABLE_STATE, row, moved);
	}
}

void
scd_times_rewind(ScdWriter *writer, TimestampTz at)
{
	ScdRow *row;

	foreach_row (row, scd_writer_rows(writer, SCD_TABLE_STATE))
		rewind_row(writer, row, at);
}

const char *
scd_checkpoint_of_file(const char *flow, const char *path)
{
	const char *slash = path ? last_dir_separator(path) : NULL;

	return path ? psprintf("%s\n%s", flow, slash ? slash + 1 : path) : flow;
}

void
scd_checkpoint_store(ScdWriter *writer, const char *flow, NullableDatum value)
{
	ScdRow *before = last_named(writer, scd_checkpoint_name(flow));
	ScdRow *after = value.isnull ? NULL : scd_state_make(scd_checkpoint_name(flow), SCD_NEVER);

	if (after != NULL)
		scd_row_set(after, SCD_STATE_VALUE, value.value);
	if (before && after
			? DatumGetInt64(before->values[SCD_STATE_VALUE]) != DatumGetInt64(value.value) ||
				  scd_state_time(before) != SCD_NEVER
			: before != after)
		scd_writer_write_one(writer, SCD_TABLE_STATE, before, after);
}

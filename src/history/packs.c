/*
 * packs.c
 *		Finds and removes packed marks.
 *
 * On each level, the state table's index leads to the packs of a key's bucket that
 * reach a given time. Most look-ups are for a recent time or for a mark that is
 * there, and so read one pack or none.
 */
#include "postgres.h"

#include "history/history.h"
#include "miscadmin.h"
#include "utils/memutils.h"

/* Reading a pack costs about as much as looking up this many of its marks. */
#define LOOKUPS_PER_PACK 8

/* Sets "buckets" to each number of them that is in use. */
#define foreach_level(writer)                                                                      \
	for (int buckets = 1; buckets <= SCD_MOST_BUCKETS; buckets *= 2)                               \
		if (scd_times(writer)->pack_levels & buckets)

typedef struct Cut
{
	const ScdRow *key;
	TimestampTz from;
	bool (*takes)(void *context, ScdRow *mark);
	void *context;
} Cut;

static ScdRow *
seek_bucket(ScdWriter *writer, int buckets, int bucket, TimestampTz at, ScanDirection direction)
{
	CHECK_FOR_INTERRUPTS();
	return scd_writer_seek(writer, SCD_TABLE_STATE,
						   scd_state_make(scd_pack_name(buckets, bucket), at), at, direction);
}

static ScdRow *
next_pack(ScdWriter *writer)
{
	return scd_table_next(scd_writer_table(writer, SCD_TABLE_STATE));
}

static TimestampTz
earliest_in(const ScdRow *pack)
{
	return DatumGetInt64(pack->values[SCD_STATE_VALUE]);
}

/* Packs can overlap in time, so the first hit need not be the best. */
static TimestampTz
search_bucket(ScdWriter *writer, int buckets, ScdPackKey key, TimestampTz from, TimestampTz best,
			  bool wants_first)
{
	const ScdRow *pack = seek_bucket(writer, buckets, scd_pack_bucket(key, buckets),
									 wants_first ? from : SCD_FOREVER,
									 wants_first ? ForwardScanDirection : BackwardScanDirection);

	for (; pack != NULL && (wants_first || scd_state_time(pack) >= Max(from, best));
		 pack = next_pack(writer))
	{
		ScdPackReader reader;

		if (!scd_is_pack(pack) || (wants_first && earliest_in(pack) >= best))
			continue;
		reader = scd_pack_open(pack->values[SCD_STATE_PACKED], writer->dim->key.count);
		while (scd_pack_read(&reader))
			if (reader.time >= from && scd_pack_keys_equal(reader.key, key))
				best = wants_first ? Min(best, reader.time) : Max(best, reader.time);
		if (wants_first && best == from)
			break;
		MemoryContextReset(CurrentMemoryContext);
	}
	return best;
}

static TimestampTz
find(ScdWriter *writer, const ScdRow *row, TimestampTz from, bool wants_first)
{
	TimestampTz best = wants_first ? SCD_FOREVER : SCD_NEVER;
	MemoryContext memory;
	MemoryContext caller;
	ScdPackKey key;

	if (from > scd_times(writer)->packs_bound || !scd_can_pack(writer->dim) ||
		(key = scd_pack_key(writer->dim, row)).size == 0)
		return best;
	memory = AllocSetContextCreate(CurrentMemoryContext, "scd pack", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(memory);
	foreach_level(writer)
	{
		if (!wants_first || best != from)
			best = search_bucket(writer, buckets, key, from, best, wants_first);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return best;
}

TimestampTz
scd_packs_first(ScdWriter *writer, const ScdRow *key, TimestampTz from)
{
	return find(writer, key, from, true);
}

TimestampTz
scd_packs_last(ScdWriter *writer, const ScdRow *key, TimestampTz from)
{
	return find(writer, key, from, false);
}

static ScdRow *
without(const ScdDimension *dim, ScdRow *row, const Cut *cut)
{
	ScdPackBuilder rest = {0};
	ScdPackReader reader;
	ScdPackKey key;
	bool changed = false;

	if (!scd_is_pack(row) || !scd_can_pack(dim))
		return row;
	key = cut->key ? scd_pack_key(dim, cut->key) : (ScdPackKey){0};
	reader = scd_pack_open(row->values[SCD_STATE_PACKED], dim->key.count);
	while (scd_pack_read(&reader))
		if (reader.time >= cut->from &&
			(cut->key == NULL || scd_pack_keys_equal(reader.key, key)) &&
			(cut->takes == NULL || cut->takes(cut->context, scd_pack_mark(dim, &reader, NULL))))
			changed = true;
		else
			scd_pack_append(&rest, reader.key, reader.time);
	if (!changed)
		return row;
	row = scd_row_copy(row, SCD_STATE_COLUMNS);
	scd_row_set(row, SCD_STATE_PACKED, scd_pack_bytes(&rest));
	return row;
}

ScdRow *
scd_pack_without(const ScdDimension *dim, ScdRow *row, const ScdRow *key)
{
	return without(dim, row, &(Cut){key, SCD_NEVER});
}

/* Each write moves the index scan, so each pack is sought anew. */
static void
cut_bucket(ScdWriter *writer, const Cut *cut, int buckets, int bucket)
{
	ScdRow *pack;

	for (TimestampTz at = cut->from;
		 (pack = seek_bucket(writer, buckets, bucket, at, ForwardScanDirection)) != NULL;
		 MemoryContextReset(CurrentMemoryContext))
	{
		ScdRow *rest = without(writer->dim, pack, cut);

		at = scd_state_time(pack) + 1;
		if (rest != pack)
			scd_writer_write_one(writer, SCD_TABLE_STATE, pack,
								 scd_pack_is_empty(rest) ? NULL : rest);
	}
}

void
scd_packs_cut(ScdWriter *writer, const ScdRow *key, TimestampTz from,
			  bool (*takes)(void *context, ScdRow *mark), void *context)
{
	int64 levels = scd_times(writer)->pack_levels;
	Cut cut = {key, from, takes, context};
	ScdPackKey wanted = {0};
	MemoryContext memory;
	MemoryContext caller;

	if (levels == 0 || !scd_can_pack(writer->dim))
		return;
	if (key != NULL)
		wanted = scd_pack_key(writer->dim, key);
	memory = AllocSetContextCreate(CurrentMemoryContext, "scd pack", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(memory);
	for (int buckets = 1; buckets <= SCD_MOST_BUCKETS; buckets *= 2)
		for (int bucket = 0; (levels & buckets) && bucket < (key ? 1 : buckets); bucket++)
			cut_bucket(writer, &cut, buckets, key ? scd_pack_bucket(wanted, buckets) : bucket);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

/* A skip scan: it reads the packs that span a time, and then goes to the next time beyond them. */
static void
visit_bucket(ScdWriter *writer, int buckets, int bucket, const TimestampTz *times, int count,
			 int step, void (*visit)(void *context, ScdRow *mark), void *context)
{
	const ScdDimension *dim = writer->dim;
	TimestampTz passed = SCD_NEVER;

	for (int i = step / 2; i < count; i += step)
	{
		const ScdRow *pack;

		if (times[i] <= passed)
			continue;
		passed = times[i];
		for (pack = seek_bucket(writer, buckets, bucket, times[i], ForwardScanDirection);
			 pack != NULL && scd_is_pack(pack) && earliest_in(pack) <= times[i];
			 pack = next_pack(writer))
		{
			ScdPackReader reader = scd_pack_open(pack->values[SCD_STATE_PACKED], dim->key.count);
			ScdRow *mark = scd_row_make(SCD_MARK_COLUMNS(dim));

			while (scd_pack_read(&reader))
				visit(context, scd_pack_mark(dim, &reader, mark));
			passed = scd_state_time(pack);
			MemoryContextReset(CurrentMemoryContext);
		}
		if (pack == NULL)
			return;
		passed = Max(passed, earliest_in(pack) - 1);
	}
}

/* Times are left out so that no more packs are read than the look-ups that they spare are worth. */
void
scd_packs_visit(ScdWriter *writer, const TimestampTz *times, int count, int64 weight,
				void (*visit)(void *context, ScdRow *mark), void *context)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "scd pack", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);

	foreach_level(writer)
	{
		for (int bucket = 0; bucket < buckets && scd_can_pack(writer->dim); bucket++)
			visit_bucket(writer, buckets, bucket, times, count,
						 (int) Max(1, (int64) buckets * LOOKUPS_PER_PACK / weight), visit, context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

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
#include "history/marks.h"
#include "miscadmin.h"
#include "utils/memutils.h"

/* Reading a pack costs about as much as looking up this many of its marks. */
#define LOOKUPS_PER_PACK 8

/* Goes through the buckets that are in use: all, or on each level the one of a key. */
typedef struct Buckets
{
	ScdWriter *writer;
	ScdPackKey key;
	int64 levels; /* that are still to come */
	int count;	  /* of the buckets on this level */
	int number;
	MemoryContext caller;
} Buckets;

static Buckets
buckets_of(ScdWriter *writer, const ScdRow *key)
{
	Buckets buckets = {writer, .caller = CurrentMemoryContext};

	if (!scd_can_pack(writer->dim) ||
		(key != NULL && (buckets.key = scd_pack_key(writer->dim, key)).size == 0))
		return buckets;
	buckets.levels = scd_times(writer)->pack_levels & (2 * SCD_MOST_BUCKETS - 1);
	return buckets;
}

/* Until it returns false, the current memory is the walk's own, and may be reset for each pack. */
static bool
next_bucket(Buckets *buckets)
{
	if (buckets->key.size == 0 && ++buckets->number < buckets->count)
		return true;
	if (buckets->levels == 0)
	{
		if (buckets->count > 0)
			MemoryContextDelete(MemoryContextSwitchTo(buckets->caller));
		return false;
	}
	if (buckets->count == 0)
		MemoryContextSwitchTo(AllocSetContextCreate(buckets->caller, "scd pack",
													ALLOCSET_DEFAULT_SIZES));
	buckets->count = (int) (buckets->levels & -buckets->levels);
	buckets->levels -= buckets->count;
	buckets->number = buckets->key.size > 0 ? scd_pack_bucket(buckets->key, buckets->count) : 0;
	return true;
}

static ScdRow *
seek_pack(const Buckets *buckets, TimestampTz at, ScanDirection direction)
{
	CHECK_FOR_INTERRUPTS();
	return scd_writer_seek(buckets->writer, SCD_TABLE_STATE,
						   scd_state_make(scd_pack_name(buckets->count, buckets->number), at), at,
						   direction);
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

static ScdPackReader
open_pack(const ScdDimension *dim, const ScdRow *pack)
{
	return scd_pack_open(pack->values[SCD_STATE_PACKED], dim->key.count);
}

/* Packs can overlap in time, so the first hit need not be the best. */
TimestampTz
scd_packs_first(ScdWriter *writer, const ScdRow *key, TimestampTz from)
{
	TimestampTz first = SCD_FOREVER;

	if (from > scd_times(writer)->packs_bound)
		return first;
	for (Buckets buckets = buckets_of(writer, key); next_bucket(&buckets);)
		for (const ScdRow *pack = first > from ? seek_pack(&buckets, from, ForwardScanDirection)
											   : NULL;
			 pack != NULL; pack = first > from ? next_pack(writer) : NULL)
		{
			if (scd_is_pack(pack) && earliest_in(pack) < first)
				for (ScdPackReader reader = open_pack(writer->dim, pack); scd_pack_read(&reader);)
					if (reader.time >= from && scd_pack_keys_equal(reader.key, buckets.key))
						first = Min(first, reader.time);
			MemoryContextReset(CurrentMemoryContext);
		}
	return first;
}

TimestampTz
scd_packs_last(ScdWriter *writer, const ScdRow *key, TimestampTz from)
{
	TimestampTz last = SCD_NEVER;

	if (from > scd_times(writer)->packs_bound)
		return last;
	for (Buckets buckets = buckets_of(writer, key); next_bucket(&buckets);)
		for (const ScdRow *pack = seek_pack(&buckets, SCD_FOREVER, BackwardScanDirection);
			 pack != NULL && scd_state_time(pack) >= Max(from, last); pack = next_pack(writer))
		{
			if (scd_is_pack(pack))
				for (ScdPackReader reader = open_pack(writer->dim, pack); scd_pack_read(&reader);)
					if (reader.time >= from && scd_pack_keys_equal(reader.key, buckets.key))
						last = Max(last, reader.time);
			MemoryContextReset(CurrentMemoryContext);
		}
	return last;
}

static ScdRow *
without(const ScdDimension *dim, ScdRow *row, ScdExtent extent)
{
	ScdPackBuilder rest = {0};
	ScdPackKey key;
	bool changed = false;

	if (!scd_is_pack(row) || !scd_can_pack(dim))
		return row;
	key = extent.key ? scd_pack_key(dim, extent.key) : (ScdPackKey){0};
	for (ScdPackReader reader = open_pack(dim, row); scd_pack_read(&reader);)
		if (reader.time >= extent.from && reader.time < extent.to &&
			(extent.key == NULL || scd_pack_keys_equal(reader.key, key)) &&
			(extent.picks == NULL ||
			 extent.picks(extent.context, scd_pack_mark(dim, &reader, NULL))))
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
	return without(dim, row, SCD_ALL_OF(key));
}

/* Each write moves the index scan, so each pack is sought anew. */
bool
scd_packs_cut(ScdWriter *writer, ScdExtent extent)
{
	bool found = false;
	ScdRow *pack;

	for (Buckets buckets = buckets_of(writer, extent.key); next_bucket(&buckets);)
		for (TimestampTz at = extent.from;
			 (pack = seek_pack(&buckets, at, ForwardScanDirection)) != NULL;
			 MemoryContextReset(CurrentMemoryContext))
		{
			ScdRow *rest = without(writer->dim, pack, extent);

			at = scd_state_time(pack) + 1;
			found |= rest != pack;
			if (rest != pack)
				scd_writer_write_one(writer, SCD_TABLE_STATE, pack,
									 scd_pack_is_empty(rest) ? NULL : rest);
		}
	return found;
}

/*
 * A skip scan: it reads the packs that span a time, and then goes to the next time beyond them.
 * Times are left out so that no more packs are read than the look-ups that they spare are worth.
 */
void
scd_packs_visit(ScdWriter *writer, const TimestampTz *times, int count, int64 weight,
				void (*visit)(void *context, ScdRow *mark), void *context)
{
	const ScdDimension *dim = writer->dim;
	ScdRow *mark = scd_row_make(SCD_MARK_COLUMNS(dim));

	for (Buckets buckets = buckets_of(writer, NULL); next_bucket(&buckets);)
	{
		int step = (int) Max(1, (int64) buckets.count * LOOKUPS_PER_PACK / weight);
		TimestampTz passed = SCD_NEVER;

		for (int i = step / 2; i < count; i += step)
		{
			const ScdRow *pack;

			if (times[i] <= passed)
				continue;
			passed = times[i];
			for (pack = seek_pack(&buckets, times[i], ForwardScanDirection);
				 pack != NULL && scd_is_pack(pack) && earliest_in(pack) <= times[i];
				 pack = next_pack(writer))
			{
				for (ScdPackReader reader = open_pack(dim, pack); scd_pack_read(&reader);)
					visit(context, scd_pack_mark(dim, &reader, mark));
				passed = scd_state_time(pack);
				MemoryContextReset(CurrentMemoryContext);
			}
			passed = pack ? Max(passed, earliest_in(pack) - 1) : SCD_FOREVER;
		}
	}
}

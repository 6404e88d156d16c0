/*
 * packs.c
 *		Finds and removes packed marks in a dimension's state table.
 *
 * The table's index leads to the packs of a key's bucket that reach a given time.
 * Most look-ups are for recent times, and so read one pack or none.
 */
#include "postgres.h"

#include "storage/packs.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

TimestampTz
scd_packs_bound(ScdTable *state, Snapshot snapshot)
{
	return scd_state_time(scd_state_newest(state, SCD_PACKED, snapshot));
}

static void
seek_bucket(ScdTable *state, int bucket, TimestampTz at, ScanDirection direction, Snapshot snapshot)
{
	scd_table_seek(state, scd_state_make(scd_pack_name(bucket), at), at, direction, snapshot);
}

/* Packs can overlap in time, so the first hit need not be the best. */
static TimestampTz
find(ScdTable *state, Snapshot snapshot, const ScdRow *row, TimestampTz from, bool wants_first)
{
	const ScdDimension *dim = state->dim;
	TimestampTz best = wants_first ? SCD_FOREVER : SCD_NEVER;
	MemoryContext memory;
	MemoryContext caller;
	ScdPackKey key = scd_can_pack(dim) ? scd_pack_key(dim, row) : (ScdPackKey){0};
	const ScdRow *pack;

	if (key.size == 0)
		return best;
	seek_bucket(state, scd_pack_bucket(key), wants_first ? from : SCD_FOREVER,
				wants_first ? ForwardScanDirection : BackwardScanDirection, snapshot);
	memory = AllocSetContextCreate(CurrentMemoryContext, "scd pack", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(memory);
	for (; (pack = scd_table_next(state)) != NULL; MemoryContextReset(memory))
	{
		ScdPackReader reader;

		if (!wants_first && scd_state_time(pack) < Max(from, best))
			break;
		if (!scd_is_pack(pack) ||
			(wants_first && DatumGetInt64(pack->values[SCD_STATE_VALUE]) >= best))
			continue;
		reader = scd_pack_open(pack->values[SCD_STATE_PACKED], dim->key.count);
		while (scd_pack_read(&reader))
			if (reader.time >= from && scd_pack_keys_equal(reader.key, key))
				best = wants_first ? Min(best, reader.time) : Max(best, reader.time);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return best;
}

TimestampTz
scd_packs_first(ScdTable *state, Snapshot snapshot, const ScdRow *key, TimestampTz from)
{
	return find(state, snapshot, key, from, true);
}

TimestampTz
scd_packs_last(ScdTable *state, Snapshot snapshot, const ScdRow *key, TimestampTz from)
{
	return find(state, snapshot, key, from, false);
}

static bool
is_taken(const ScdDimension *dim, const ScdPackCut *cut, const ScdPackReader *reader)
{
	ScdRow *key;

	if (cut->takes == NULL)
		return true;
	key = scd_row_make(dim->desc->natts);
	scd_pack_key_to_row(dim, reader->key, key);
	return cut->takes(cut->context, scd_mark_make(dim, key, reader->time));
}

ScdRow *
scd_pack_without(const ScdDimension *dim, ScdRow *row, const ScdPackCut *cut)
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
			is_taken(dim, cut, &reader))
			changed = true;
		else
			scd_pack_append(&rest, reader.key, reader.time);
	if (!changed)
		return row;
	row = scd_row_copy(row, SCD_STATE_PACKED + 1);
	scd_row_set(row, SCD_STATE_PACKED, scd_pack_bytes(&rest));
	return row;
}

/* Returns the time of the pack, or SCD_FOREVER if the bucket has no more. */
static TimestampTz
cut_next_pack(ScdTable *state, const ScdPackCut *cut, int bucket, TimestampTz from)
{
	ScdRow *pack;
	ScdRow *rest;

	seek_bucket(state, bucket, from, ForwardScanDirection, SnapshotSelf);
	pack = scd_table_next(state);
	if (pack == NULL)
		return SCD_FOREVER;
	rest = scd_pack_without(state->dim, pack, cut);
	if (rest != pack)
		cut->write(cut->context, pack,
				   VARSIZE(DatumGetPointer(rest->values[SCD_STATE_PACKED])) > VARHDRSZ ? rest
																					   : NULL);
	return scd_state_time(pack);
}

void
scd_packs_cut(ScdTable *state, const ScdPackCut *cut)
{
	int first = 0;
	int last = SCD_PACK_BUCKETS - 1;
	MemoryContext memory;
	MemoryContext caller;

	if (!scd_can_pack(state->dim) || scd_packs_bound(state, SnapshotSelf) == SCD_NEVER)
		return;
	if (cut->key != NULL)
		first = last = scd_pack_bucket(scd_pack_key(state->dim, cut->key));
	memory = AllocSetContextCreate(CurrentMemoryContext, "scd pack", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(memory);
	for (int bucket = first; bucket <= last; bucket++)
		for (TimestampTz at = cut->from;
			 (at = cut_next_pack(state, cut, bucket, at)) != SCD_FOREVER; at++)
			MemoryContextReset(memory);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

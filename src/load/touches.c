/*
 * touches.c
 *		Source rows that equal their key's open version, but have another time.
 *
 * A table that is loaded whole with its updated_at brings the same touches every
 * night, and a mark already stands for each. One scan of the marks finds those,
 * by pairing on key and time. The others are sorted, and most are then later
 * than any mark, so that they need no look-up either. Where the marks far
 * outnumber the touches, each is looked up instead of the scan.
 */
#include "postgres.h"

#include "layout/instants.h"
#include "load/pairing.h"
#include "load/spool.h"
#include "load/touches.h"
#include "storage/bufmgr.h"
#include "storage/packs.h"
#include "storage/scan.h"
#include "storage/sort.h"
#include "utils/memutils.h"
#include "utils/rel.h"

/* Scanning a block of marks costs about as much as this many look-ups. */
#define LOOKUPS_PER_BLOCK 4
#define BLOCK_BYTES (32 * 1024UL)

struct ScdTouches
{
	const ScdLoad *load;
	const ScdDimension *dim;
	MemoryContext context;
	MemoryContext scratch;
	MemoryContext pack_memory;
	ScdEntrySort *changes;
	ScdPacker *packer;
	ScdRow *unpacked;

	ScdSpool *spool;
	ScdQueue *old;
	ScdQueue *maybe_new;
	int64 count; /* of the latter, and so is the earliest time */
	TimestampTz earliest;
	TimestampTz newest_mark; /* of any key; SCD_FOREVER if that is not known */

	ScdEntrySort *by_key; /* made on first use */
	TupleTableSlot *next_by_key;
};

ScdTouches *
scd_touches_begin(const ScdLoad *load, ScdEntrySort *changes)
{
	const ScdDimension *dim = load->dim;
	ScdTouches *touches = palloc0(sizeof(ScdTouches));

	touches->load = load;
	touches->dim = dim;
	touches->context = CurrentMemoryContext;
	touches->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd touch", ALLOCSET_SMALL_SIZES);
	touches->pack_memory =
		AllocSetContextCreate(CurrentMemoryContext, "scd pack", ALLOCSET_DEFAULT_SIZES);
	touches->changes = changes;
	touches->packer = scd_packer_make(scd_entry_desc(dim),
									  lappend_int(scd_positions(dim->key), SCD_ENTRY_AT(dim)),
									  dim->key.count + 1);
	touches->unpacked = scd_row_make(SCD_ENTRY_COLUMNS(dim));
	touches->spool = scd_spool_begin(work_mem * 1024UL, BLOCK_BYTES);
	touches->old = scd_spool_add_queue(touches->spool);
	touches->maybe_new = scd_spool_add_queue(touches->spool);
	touches->earliest = touches->newest_mark = SCD_FOREVER;
	return touches;
}

void
scd_touches_add(ScdTouches *touches, const ScdRow *entry, bool may_be_new)
{
	scd_queue_put(may_be_new ? touches->maybe_new : touches->old,
				  scd_pack(touches->packer, entry, false));
	if (!may_be_new)
		return;
	touches->count++;
	touches->earliest = Min(touches->earliest, scd_entry_time(touches->dim, entry));
}

static void
sort_touch(const ScdTouches *touches, const ScdPacked *touch, ScdEntrySort *sort)
{
	MemoryContext caller = MemoryContextSwitchTo(touches->scratch);

	scd_unpack(touches->packer, touch, touches->unpacked);
	scd_entry_sort_put_key(sort, touches->unpacked, scd_entry_time(touches->dim, touches->unpacked),
						   SCD_ENTRY_TOUCHED);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(touches->scratch);
}

static void
sort_queue(const ScdTouches *touches, ScdQueue *queue, ScdEntrySort *sort)
{
	const ScdPacked *touch;

	while ((touch = scd_queue_next(queue)) != NULL)
		sort_touch(touches, touch, sort);
}

static void
handle_pair(void *context, const ScdPacked *first, const ScdPacked *second)
{
	const ScdTouches *touches = context;

	if (second != NULL && first->is_stored != second->is_stored && scd_packed_alike(first, second))
		return;
	if (!first->is_stored)
		sort_touch(touches, first, touches->changes);
	if (second != NULL && !second->is_stored)
		sort_touch(touches, second, touches->changes);
}

/* Whether it holds only a time, as a touch does. */
static bool
is_plain_mark(const ScdTouches *touches, const ScdRow *mark)
{
	for (int i = SCD_MARK_AT(touches->dim) + 1; i < touches->load->marks->ncolumns; i++)
		if (!mark->isnull[i])
			return false;
	return true;
}

/* Returns how many of the marks a touch could repeat. */
static int64
scan_marks(ScdTouches *touches, Snapshot snapshot, ScdPairing *pairing)
{
	const ScdDimension *dim = touches->dim;
	ScdScan *scan =
		scd_scan_begin(dim->marks_table, RelationGetDescr(touches->load->marks->rel), snapshot);
	ScdRow *entry = touches->unpacked;
	const ScdRow *mark;
	int64 count = 0;

	touches->newest_mark = SCD_NEVER;
	while ((mark = scd_scan_next(scan)) != NULL)
	{
		TimestampTz at = scd_mark_time(dim, mark);

		touches->newest_mark = Max(touches->newest_mark, at);
		if (at < touches->earliest || !is_plain_mark(touches, mark))
			continue;
		for (int i = 0; i < dim->key.count; i++)
			scd_row_set(entry, dim->key.positions[i], mark->values[i]);
		scd_row_set(entry, SCD_ENTRY_AT(dim), TimestampTzGetDatum(at));
		scd_pairing_add_for_later(pairing, scd_pack(touches->packer, entry, true));
		count++;
	}
	scd_scan_end(scan);
	return count;
}

/* Likewise. */
static int64
scan_packs(ScdTouches *touches, Snapshot snapshot, ScdPairing *pairing)
{
	const ScdDimension *dim = touches->dim;
	ScdScan *scan;
	const ScdRow *row;
	int64 count = 0;

	if (touches->load->packs_bound < touches->earliest)
		return 0;
	scan = scd_scan_begin(dim->state_table, RelationGetDescr(touches->load->state->rel), snapshot);
	while ((row = scd_scan_next(scan)) != NULL)
	{
		MemoryContext caller;
		ScdPackReader pack;

		if (!scd_is_pack(row) || scd_state_time(row) < touches->earliest)
			continue;
		caller = MemoryContextSwitchTo(touches->pack_memory);
		for (pack = scd_pack_open(row->values[SCD_STATE_PACKED], dim->key.count);
			 scd_pack_read(&pack); count++)
		{
			MemoryContextSwitchTo(touches->pack_memory);
			scd_pack_key_to_row(dim, pack.key, touches->unpacked);
			MemoryContextSwitchTo(caller);
			scd_row_set(touches->unpacked, SCD_ENTRY_AT(dim), TimestampTzGetDatum(pack.time));
			scd_pairing_add_for_later(pairing, scd_pack(touches->packer, touches->unpacked, true));
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(touches->pack_memory);
	}
	scd_scan_end(scan);
	return count;
}

void
scd_touches_sift(ScdTouches *touches, Snapshot snapshot)
{
	int64 blocks = RelationGetNumberOfBlocks(touches->load->marks->rel);
	ScdPairing *pairing = scd_pairing_begin(handle_pair, touches);
	const ScdPacked *touch;

	if (touches->count > blocks * LOOKUPS_PER_BLOCK &&
		scan_marks(touches, snapshot, pairing) + scan_packs(touches, snapshot, pairing) > 0)
		while ((touch = scd_queue_next(touches->maybe_new)) != NULL)
			scd_pairing_add_for_later(pairing, touch);
	else
		sort_queue(touches, touches->maybe_new, touches->changes);
	scd_pairing_finish(pairing);
}

ScdTouchVerdict
scd_touches_judge(const ScdTouches *touches, const ScdRow *entry)
{
	const ScdLoad *load = touches->load;
	TimestampTz at = scd_entry_time(touches->dim, entry);
	const ScdRow *mark = NULL;
	TimestampTz packed = at <= load->packs_bound
							 ? scd_packs_first(load->state, load->seek_snapshot, entry, at)
							 : SCD_FOREVER;

	if (packed != SCD_FOREVER)
		return packed == at ? SCD_TOUCH_IS_REPLAY : SCD_TOUCH_IS_UNCLEAR;
	if (at <= touches->newest_mark)
	{
		scd_table_seek(load->marks, scd_mark_make(touches->dim, entry, at), at,
					   ForwardScanDirection, load->seek_snapshot);
		mark = scd_table_next(load->marks);
	}
	if (mark != NULL)
		return scd_mark_time(touches->dim, mark) == at && is_plain_mark(touches, mark)
				   ? SCD_TOUCH_IS_REPLAY
				   : SCD_TOUCH_IS_UNCLEAR;
	return at > load->newest_snapshot && at >= load->marks_before &&
				   at > scd_clocks_newest_snapshot(load->clocks, entry)
			   ? SCD_TOUCH_IS_NEWEST
			   : SCD_TOUCH_IS_UNCLEAR;
}

TimestampTz
scd_touches_time_of(ScdTouches *touches, const ScdRow *key)
{
	if (touches->by_key == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(touches->context);

		touches->by_key = scd_entry_sort_begin(touches->load);
		sort_queue(touches, touches->old, touches->by_key);
		sort_queue(touches, touches->maybe_new, touches->by_key);
		touches->next_by_key = scd_entry_sort_next(touches->by_key);
		MemoryContextSwitchTo(caller);
	}
	for (; touches->next_by_key; touches->next_by_key = scd_entry_sort_next(touches->by_key))
	{
		ScdRow touch = {touches->next_by_key->tts_values, touches->next_by_key->tts_isnull};
		int order = scd_entry_sort_compare_keys(touches->by_key, &touch, key);

		CHECK_FOR_INTERRUPTS();
		if (order >= 0)
			return order == 0 ? scd_entry_time(touches->dim, &touch) : SCD_NEVER;
	}
	return SCD_NEVER;
}

void
scd_touches_end(ScdTouches *touches)
{
	if (touches->by_key != NULL)
		scd_entry_sort_end(touches->by_key);
	scd_spool_end(touches->spool);
}

/*
 * touches.c
 *		Source rows that equal their key's open version, but have another time.
 *
 * A table that is loaded whole with its updated_at brings the same touches every
 * night, and a mark already stands for each. A hash join on key and time finds
 * those, with the marks that a sample of the times leads to. The others are
 * sorted and judged one by one, and most are then later than any mark.
 */
#include "postgres.h"

#include "load/hash_join.h"
#include "load/stages.h"
#include "source/packed.h"
#include "storage/sort.h"

#define SAMPLED_TIMES 4096
#define BLOCK_BYTES (32 * 1024UL)

struct ScdTouches
{
	const ScdLoad *load;
	const ScdDimension *dim;
	MemoryContext context;
	ScdSort *changes;
	ScdPacker *packer;
	ScdRow *unpacked;

	ScdSpool *spool;
	ScdQueue *old;
	ScdQueue *maybe_new;
	int64 count;					   /* of the latter */
	TimestampTz sample[SAMPLED_TIMES]; /* of their times, each of which stands for "weight" */
	int sampled;
	int64 weight;
	ScdHashJoin *join;
	int64 joined;
	TimestampTz newest_mark; /* of any key; SCD_FOREVER if that is not known */

	ScdSort *by_key; /* made on first use */
	const ScdRow *next_by_key;
};

ScdTouches *
scd_touches_begin(const ScdLoad *load, ScdSort *changes)
{
	const ScdDimension *dim = load->dim;
	ScdTouches *touches = palloc0(sizeof(ScdTouches));

	touches->load = load;
	touches->dim = dim;
	touches->context = CurrentMemoryContext;
	touches->changes = changes;
	touches->packer =
		scd_entry_packer(dim, lappend_int(scd_positions(dim->key), SCD_ENTRY_AT(dim)), NIL);
	touches->unpacked = scd_entry_make(dim, NULL, SCD_NEVER, SCD_ENTRY_TOUCHED);
	touches->spool = scd_spool_begin(work_mem * 1024UL, BLOCK_BYTES);
	touches->old = scd_spool_add_queue(touches->spool);
	touches->maybe_new = scd_spool_add_queue(touches->spool);
	touches->weight = 1;
	touches->newest_mark = SCD_FOREVER;
	return touches;
}

void
scd_touches_add(ScdTouches *touches, const ScdRow *entry, bool may_be_new)
{
	scd_queue_put(may_be_new ? touches->maybe_new : touches->old,
				  scd_pack(touches->packer, entry, false));
	if (!may_be_new || touches->count++ % touches->weight != 0)
		return;
	if (touches->sampled == SAMPLED_TIMES)
	{
		touches->sampled /= 2;
		touches->weight *= 2;
		for (Size i = 0; i < (Size) touches->sampled; i++)
			touches->sample[i] = touches->sample[2 * i];
	}
	touches->sample[touches->sampled++] = scd_entry_time(touches->dim, entry);
}

static void
sort_touch(const ScdTouches *touches, const ScdPacked *touch, ScdSort *sort)
{
	scd_unpack(touches->packer, touch, touches->unpacked);
	scd_sort_put(sort, touches->unpacked, NULL, 0);
}

static void
sort_queue(const ScdTouches *touches, ScdQueue *queue, ScdSort *sort)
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

static void
join_mark(void *context, ScdRow *mark)
{
	ScdTouches *touches = context;
	const ScdDimension *dim = touches->dim;
	MemoryContext caller = MemoryContextSwitchTo(touches->context);

	scd_side_row_key(dim, mark, touches->unpacked);
	scd_row_set(touches->unpacked, SCD_ENTRY_AT(dim), mark->values[SCD_MARK_AT(dim)]);
	scd_hash_join_add_for_later(touches->join, scd_pack(touches->packer, touches->unpacked, true));
	touches->joined++;
	MemoryContextSwitchTo(caller);
}

static int
compare_times(const void *a, const void *b)
{
	return timestamptz_cmp_internal(*(const TimestampTz *) a, *(const TimestampTz *) b);
}

void
scd_touches_sift(ScdTouches *touches)
{
	const ScdPacked *touch;

	if (touches->count == 0)
		return;
	qsort(touches->sample, touches->sampled, sizeof(TimestampTz), compare_times);
	touches->join = scd_hash_join_begin(handle_pair, touches);
	touches->newest_mark = scd_marks_visit(touches->load->writer, touches->sample, touches->sampled,
										   touches->weight, join_mark, touches);
	if (touches->joined > 0)
		while ((touch = scd_queue_next(touches->maybe_new)) != NULL)
			scd_hash_join_add_for_later(touches->join, touch);
	else
		sort_queue(touches, touches->maybe_new, touches->changes);
	scd_hash_join_finish(touches->join);
}

ScdTouchVerdict
scd_touches_judge(const ScdTouches *touches, const ScdRow *entry)
{
	return scd_marks_judge(touches->load->writer, entry, scd_entry_time(touches->dim, entry),
						   touches->newest_mark);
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
		touches->next_by_key = scd_sort_next(touches->by_key);
		MemoryContextSwitchTo(caller);
	}
	for (; touches->next_by_key; touches->next_by_key = scd_sort_next(touches->by_key))
	{
		int order =
			scd_sort_compare(touches->by_key, touches->dim->key.count, touches->next_by_key, key);

		if (order >= 0)
			return order == 0 ? scd_entry_time(touches->dim, touches->next_by_key) : SCD_NEVER;
	}
	return SCD_NEVER;
}

void
scd_touches_end(ScdTouches *touches)
{
	if (touches->by_key != NULL)
		scd_sort_end(touches->by_key);
	scd_spool_end(touches->spool);
}

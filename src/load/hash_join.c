/*
 * hash_join.c
 *		A symmetric hash join of packed rows, in bounded memory.
 *
 * Rows wait in a buffer that fits the CPU's cache. When it is full, those that
 * have no match go to queues chosen by some bits of their hash. At the end
 * each queue is joined by itself in the same way, with the next bits. That is
 * faster than one large hash table, even where that would fit in memory.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "load/hash_join.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "source/packed.h"

#define FIRST_BUFFER_BYTES (128 * 1024UL)
#define MOST_BUFFER_BYTES (4 * 1024 * 1024UL)
#define BYTES_PER_SLOT 16
#define QUEUE_BITS 7
#define QUEUES (1 << QUEUE_BITS)
#define DEEPEST_LEVEL (32 / QUEUE_BITS)
#define BLOCK_BYTES (16 * 1024UL)

struct ScdHashJoin
{
	ScdPairHandler handler;
	void *handler_context;
	int level;
	MemoryContext context;

	char *buffer;
	Size capacity;
	Size filled;
	uint32 *slots; /* a hash table of offsets in the buffer, plus one */
	uint32 nslots;
	uint32 taken;

	ScdSpool *spool;
	ScdQueue *queues[QUEUES];
};

static ScdHashJoin *
begin_level(ScdPairHandler handler, void *context, int level, Size buffer_bytes)
{
	ScdHashJoin *join = palloc0(sizeof(ScdHashJoin));

	join->handler = handler;
	join->handler_context = context;
	join->level = level;
	join->context = CurrentMemoryContext;
	join->capacity = buffer_bytes;
	join->buffer = palloc(buffer_bytes);
	join->nslots = pg_nextpower2_32(buffer_bytes / BYTES_PER_SLOT + 4);
	join->slots = palloc0(join->nslots * sizeof(uint32));
	return join;
}

ScdHashJoin *
scd_hash_join_begin(ScdPairHandler handler, void *context)
{
	return begin_level(handler, context, 0, FIRST_BUFFER_BYTES);
}

static void
begin_queues(ScdHashJoin *join)
{
	MemoryContext caller = MemoryContextSwitchTo(join->context);

	join->spool = scd_spool_begin(join->level == 0 ? get_hash_memory_limit() : 0, BLOCK_BYTES);
	for (int i = 0; i < QUEUES; i++)
		join->queues[i] = scd_spool_add_queue(join->spool);
	MemoryContextSwitchTo(caller);
}

void
scd_hash_join_add_for_later(ScdHashJoin *join, const ScdPacked *row)
{
	if (unlikely(join->spool == NULL))
		begin_queues(join);
	scd_queue_put(join->queues[(row->hash >> (join->level * QUEUE_BITS)) % QUEUES], row);
}

static void
empty_buffer(ScdHashJoin *join, bool for_good)
{
	for (Size offset = 0; offset < join->filled;)
	{
		const ScdPacked *row = (const ScdPacked *) (join->buffer + offset);

		offset += scd_packed_stride(row);
		if (row->has_met)
			continue;
		if (for_good)
			join->handler(join->handler_context, row, NULL);
		else
			scd_hash_join_add_for_later(join, row);
	}
	join->filled = join->taken = 0;
}

/* The slot of the last row with this hash, or else a free one. */
static inline uint32 *
find_slot(const ScdHashJoin *join, uint32 hash)
{
	for (uint32 i = murmurhash32(hash);; i++)
	{
		uint32 *slot = &join->slots[i & (join->nslots - 1)];

		if (*slot == 0 || ((const ScdPacked *) (join->buffer + *slot - 1))->hash == hash)
			return slot;
	}
}

static void
make_buffer(ScdHashJoin *join, Size bytes)
{
	CHECK_FOR_INTERRUPTS();
	empty_buffer(join, join->level == DEEPEST_LEVEL);
	memset(join->slots, 0, join->nslots * sizeof(uint32));
	if (bytes > join->capacity)
	{
		join->capacity = bytes;
		join->buffer = repalloc_huge(join->buffer, bytes);
	}
}

bool
scd_hash_join_add(ScdHashJoin *join, const ScdPacked *row)
{
	uint32 *slot = find_slot(join, row->hash);
	ScdPacked *partner = *slot ? (ScdPacked *) (join->buffer + *slot - 1) : NULL;

	if (partner != NULL && !partner->has_met)
	{
		partner->has_met = true;
		join->handler(join->handler_context, partner, row);
		return true;
	}
	if (join->filled + scd_packed_stride(row) > join->capacity || join->taken >= join->nslots / 2)
	{
		make_buffer(join, scd_packed_stride(row));
		slot = find_slot(join, row->hash);
	}
	memcpy(join->buffer + join->filled, row, row->size);
	*slot = join->filled + 1;
	join->filled += scd_packed_stride(row);
	join->taken++;
	return false;
}

static void
pair_queue(const ScdHashJoin *parent, ScdQueue *queue)
{
	ScdHashJoin *join = begin_level(parent->handler, parent->handler_context, parent->level + 1,
									Min(scd_queue_bytes(queue), MOST_BUFFER_BYTES));
	const ScdPacked *row;

	while ((row = scd_queue_next(queue)) != NULL)
		(void) scd_hash_join_add(join, row);
	scd_hash_join_finish(join);
}

void
scd_hash_join_finish(ScdHashJoin *join)
{
	empty_buffer(join, join->spool == NULL);
	pfree(join->buffer);
	pfree(join->slots);
	if (join->spool != NULL)
	{
		for (int i = 0; i < QUEUES; i++)
			if (scd_queue_bytes(join->queues[i]) > 0)
				pair_queue(join, join->queues[i]);
		scd_spool_end(join->spool);
	}
	pfree(join);
}

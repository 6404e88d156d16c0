/*
 * spool.c
 *		Keeps packed rows in several queues, in memory and beyond that in one file.
 *
 * A queue is a list of blocks, and no row spans two. The blocks that fill first
 * stay in memory; later ones are written at the file's end.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "source/packed.h"
#include "storage/buffile.h"
#include "utils/memutils.h"

struct ScdSpool
{
	MemoryContext context;
	Size memory_left;
	Size block_bytes;
	BufFile *file;
	off_t file_bytes;
};

typedef struct Block
{
	struct Block *next;
	char *data; /* NULL if it is in the file */
	off_t offset;
	uint32 size;
} Block;

struct ScdQueue
{
	ScdSpool *spool;
	Block *first;
	Block *last;
	Size bytes;

	/* The block that is being filled, or the copy of one that was read from the file. */
	char *buffer;
	Size capacity;
	Size filled;

	const Block *reading;
	const char *next;
	const char *end;
};

ScdSpool *
scd_spool_begin(Size memory, Size block_bytes)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "scd spool", ALLOCSET_DEFAULT_SIZES);
	ScdSpool *spool = MemoryContextAlloc(context, sizeof(ScdSpool));

	*spool = (ScdSpool){context, memory, block_bytes};
	return spool;
}

ScdQueue *
scd_spool_add_queue(ScdSpool *spool)
{
	ScdQueue *queue = MemoryContextAllocZero(spool->context, sizeof(ScdQueue));

	queue->spool = spool;
	return queue;
}

void
scd_spool_end(ScdSpool *spool)
{
	if (spool->file != NULL)
		BufFileClose(spool->file);
	MemoryContextDelete(spool->context);
}

static void
require_file(bool succeeded)
{
	if (!succeeded)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read a temporary file of a load"));
}

static void
write_block(ScdSpool *spool, Block *block, char *data)
{
	if (spool->file == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(spool->context);

		spool->file = BufFileCreateTemp(false);
		MemoryContextSwitchTo(caller);
	}
	block->offset = spool->file_bytes;
	require_file(BufFileSeek(spool->file, 0, block->offset, SEEK_SET) == 0);
	BufFileWrite(spool->file, data, block->size);
	spool->file_bytes += block->size;
}

/* Leaves the queue without a buffer. */
static void
end_block(ScdQueue *queue)
{
	ScdSpool *spool = queue->spool;

	CHECK_FOR_INTERRUPTS();
	if (queue->filled > 0)
	{
		Block *block = MemoryContextAllocZero(spool->context, sizeof(Block));

		block->size = queue->filled;
		*(queue->last ? &queue->last->next : &queue->first) = block;
		queue->last = block;
		if (queue->capacity > spool->memory_left)
			write_block(spool, block, queue->buffer);
		else
		{
			spool->memory_left -= queue->capacity;
			block->data = queue->buffer;
			queue->buffer = NULL;
		}
	}
	if (queue->buffer != NULL)
		pfree(queue->buffer);
	queue->buffer = NULL;
	queue->capacity = queue->filled = 0;
}

void
scd_queue_put(ScdQueue *queue, const ScdPacked *packed)
{
	Size stride = scd_packed_stride(packed);

	Assert(queue->reading == NULL);
	if (unlikely(queue->filled + stride > queue->capacity))
	{
		end_block(queue);
		queue->capacity = Max(stride, queue->spool->block_bytes);
		queue->buffer = MemoryContextAllocHuge(queue->spool->context, queue->capacity);
	}
	/* The padding reaches the file. */
	*(int32 *) (queue->buffer + queue->filled + stride - sizeof(int32)) = 0;
	memcpy(queue->buffer + queue->filled, packed, packed->size);
	queue->filled += stride;
	queue->bytes += stride;
	if (unlikely(stride > queue->spool->block_bytes))
		end_block(queue);
}

Size
scd_queue_bytes(const ScdQueue *queue)
{
	return queue->bytes;
}

static bool
read_block(ScdQueue *queue)
{
	BufFile *file;
	const Block *block;

	end_block(queue);
	file = queue->spool->file;
	block = queue->reading = queue->reading ? queue->reading->next : queue->first;
	if (block == NULL)
		return false;
	if (block->data == NULL)
	{
		queue->buffer = MemoryContextAllocHuge(queue->spool->context, block->size);
		require_file(BufFileSeek(file, 0, block->offset, SEEK_SET) == 0 &&
					 BufFileRead(file, queue->buffer, block->size) == block->size);
	}
	queue->next = block->data ? block->data : queue->buffer;
	queue->end = queue->next + block->size;
	return true;
}

const ScdPacked *
scd_queue_next(ScdQueue *queue)
{
	const ScdPacked *packed;

	if (queue->next == queue->end && !read_block(queue))
		return NULL;
	packed = (const ScdPacked *) queue->next;
	queue->next += scd_packed_stride(packed);
	return packed;
}

/*
 * held.c
 *		Holds an upsert's first entries back, until it shows whether a scan of the dimension pays.
 */
#include "postgres.h"

#include "base/settings.h"
#include "load/changes.h"
#include "source/packed.h"
#include "storage/scan.h"
#include "utils/memutils.h"

/* An upsert scans the dimension only once it has brought this many rows, and these per block. */
#define SMALL_UPSERT_ROWS 1024
#define UPSERT_ROWS_PER_BLOCK 12
#define HELD_BLOCK_BYTES (8 * 1024UL)

struct ScdHeld
{
	const ScdDimension *dim;
	ScdPacker *packer;
	ScdSpool *spool;
	ScdQueue *queue;
	int64 count;
	int64 most;
};

ScdHeld *
scd_held_begin(const ScdDimension *dim, ScdPacker *packer)
{
	ScdHeld *held = palloc(sizeof(ScdHeld));

	*held = (ScdHeld){dim, packer, scd_spool_begin(work_mem * 1024UL, HELD_BLOCK_BYTES)};
	held->queue = scd_spool_add_queue(held->spool);
	return held;
}

bool
scd_held_add(ScdHeld *held, const ScdRow *entry)
{
	scd_queue_put(held->queue, scd_pack(held->packer, entry, false));
	if (++held->count == SMALL_UPSERT_ROWS)
		held->most = scd_count_blocks(held->dim->relid) * UPSERT_ROWS_PER_BLOCK;
	return held->count >= Max(SMALL_UPSERT_ROWS, held->most) || scd_shortcuts == SCD_SHORTCUTS_ON;
}

void
scd_held_release(ScdHeld *held, ScdEntrySink sink)
{
	ScdRow *entry = scd_row_make(SCD_ENTRY_COLUMNS(held->dim));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd held", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	const ScdPacked *packed;

	scd_entry_stamp(held->dim, entry, SCD_NEVER, SCD_ENTRY_PRESENT);
	while ((packed = scd_queue_next(held->queue)) != NULL)
	{
		scd_unpack(held->packer, packed, entry);
		sink.add(sink.context, entry);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	scd_spool_end(held->spool);
}

/*
 * packing.c
 *		Packs the marks of the rows that a load finds touched, but unchanged.
 *
 * The marks gather in memory. When they fill work_mem or the load ends, they are
 * hashed into as many buckets as leave each pack worth its row. So nothing is
 * sorted, and no pack is ever rewritten.
 */
#include "postgres.h"

#include "base/settings.h"
#include "history/history.h"
#include "miscadmin.h"
#include "utils/memutils.h"

/* A pack's row costs about as much as this many packed marks. Fewer stay rows of their own. */
#define LEAST_MARKS 16
#define LEAST_KB 1024
#define MOST_KB (16 * 1024)

/* Few, since a look-up visits each level that is in use. */
static const int levels[] = {SCD_MOST_BUCKETS, 64, 8, 1};

struct ScdPacking
{
	ScdWriter *writer;
	bool can_pack;
	MemoryContext memory;
	ScdPackBuilder gathered;
	int count;
	int64 levels; /* of the packs that were written, and their newest mark */
	TimestampTz bound;
};

ScdPacking *
scd_packing_begin(ScdWriter *writer)
{
	ScdPacking *packing = palloc(sizeof(ScdPacking));

	/* A split could not share out the packs of a shard. */
	*packing = (ScdPacking){writer,
							scd_can_pack(writer->dim) && !writer->dim->is_shard &&
								scd_shortcuts != SCD_SHORTCUTS_OFF,
							AllocSetContextCreate(CurrentMemoryContext, "scd packs",
												  ALLOCSET_DEFAULT_SIZES),
							.bound = SCD_NEVER};
	return packing;
}

static ScdRow *
make_pack(ScdWriter *writer, const char *name, const ScdPackBuilder *builder)
{
	TimestampTz at = builder->latest;
	ScdRow *pack = scd_state_make(name, at);
	const ScdRow *rival = scd_writer_seek(writer, SCD_TABLE_STATE, pack, at, ForwardScanDirection);

	/* Packs of one bucket differ in their time, which need only be a bound. */
	for (; scd_state_time(rival) == at; at++)
		rival = scd_table_next(scd_writer_table(writer, SCD_TABLE_STATE));
	scd_row_set(pack, SCD_STATE_AT, TimestampTzGetDatum(at));
	scd_row_set(pack, SCD_STATE_VALUE, Int64GetDatum(builder->earliest));
	scd_row_set(pack, SCD_STATE_PACKED, scd_pack_bytes(builder));
	return pack;
}

static void
write_packs(ScdPacking *packing, ScdPackReader reader, int buckets)
{
	ScdWriter *writer = packing->writer;
	ScdPackBuilder *builders = palloc0(buckets * sizeof(ScdPackBuilder));
	ScdEdits edits = {0};

	while (scd_pack_read(&reader))
		scd_pack_append(&builders[scd_pack_bucket(reader.key, buckets)], reader.key, reader.time);
	for (int bucket = 0; bucket < buckets; bucket++)
		if (builders[bucket].bytes.len > 0)
		{
			scd_edits_add(&edits, NULL,
						  make_pack(writer, scd_pack_name(buckets, bucket), &builders[bucket]));
			pfree(builders[bucket].bytes.data);
		}
	scd_writer_write(writer, SCD_TABLE_STATE, &edits);
	packing->levels |= buckets;
	packing->bound = Max(packing->bound, packing->gathered.latest);
}

static void
write_rows(ScdWriter *writer, ScdPackReader reader)
{
	ScdEdits marks = {0};

	while (scd_pack_read(&reader))
		scd_edits_add(&marks, NULL, scd_pack_mark(writer->dim, &reader, NULL));
	scd_writer_write(writer, SCD_TABLE_MARKS, &marks);
}

static void
flush(ScdPacking *packing)
{
	MemoryContext caller = MemoryContextSwitchTo(packing->memory);
	const StringInfoData *bytes = &packing->gathered.bytes;
	ScdPackReader reader = {packing->writer->dim->key.count, bytes->data, bytes->data + bytes->len};
	int least = scd_shortcuts == SCD_SHORTCUTS_ON ? 1 : LEAST_MARKS;
	const int *buckets = levels;

	while (*buckets > 1 && packing->count < *buckets * least)
		buckets++;
	if (packing->count >= least)
		write_packs(packing, reader, *buckets);
	else
		write_rows(packing->writer, reader);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(packing->memory);
	packing->gathered = (ScdPackBuilder){0};
	packing->count = 0;
}

void
scd_packing_add(ScdPacking *packing, const ScdRow *key, TimestampTz at, ScdEdits *marks)
{
	const ScdDimension *dim = packing->writer->dim;
	ScdPackKey text = packing->can_pack ? scd_pack_key(dim, key) : (ScdPackKey){0};
	MemoryContext caller;

	if (text.size == 0)
	{
		scd_edits_add(marks, NULL, scd_mark_make(dim, key, at));
		return;
	}
	caller = MemoryContextSwitchTo(packing->memory);
	scd_pack_append(&packing->gathered, text, at);
	packing->count++;
	MemoryContextSwitchTo(caller);
	if (packing->gathered.bytes.len > Min(Max(work_mem, LEAST_KB), MOST_KB) * 1024)
		flush(packing);
}

/* The bound moves last: until then it spares the load a look into its own packs. */
void
scd_packing_end(ScdPacking *packing)
{
	ScdWriter *writer = packing->writer;
	const ScdSharedTimes *times;
	ScdRow *bound;

	if (packing->count > 0)
		flush(packing);
	MemoryContextDelete(packing->memory);
	times = scd_times(writer);
	if (packing->bound <= times->packs_bound && (packing->levels & ~times->pack_levels) == 0)
		return;
	bound = scd_state_make(SCD_PACKED, Max(times->packs_bound, packing->bound));
	scd_row_set(bound, SCD_STATE_VALUE, Int64GetDatum(times->pack_levels | packing->levels));
	scd_writer_write_one(writer, SCD_TABLE_STATE,
						 scd_writer_seek(writer, SCD_TABLE_STATE, bound, SCD_FOREVER,
										 BackwardScanDirection),
						 bound);
}

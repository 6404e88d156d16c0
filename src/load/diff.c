/*
 * diff.c
 *		Drops the entries that change nothing, and sorts the rest by key and time.
 *
 * Most rows of a whole table are as stored, and compare.c drops them. That pays
 * only for a snapshot or a large upsert, so an upsert's first entries are held
 * back until its size shows. Into an empty table, entries are held for as long as they
 * ascend, since a source in the order of its key needs no sort.
 *
 * A dropped entry may have a twin, another row of its key, which it could
 * contradict. So where a key has entries left but its open version has vanished,
 * the dropped entry is made again from that version. Of periods, a key can
 * lose many, so periods.c does that itself.
 */
#include "postgres.h"

#include "base/settings.h"
#include "dml/dml.h"
#include "load/stages.h"
#include "storage/bufmgr.h"
#include "storage/scan.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

/* An upsert scans the dimension only once it has brought this many rows, and these per block. */
#define SMALL_UPSERT_ROWS 1024
#define UPSERT_ROWS_PER_BLOCK 12
#define HELD_BLOCK_BYTES (8 * 1024UL)

#define FILTER_BITS (8 * 1024 * 1024)

struct ScdDiff
{
	const ScdLoad *load;
	const ScdDimension *dim;
	MemoryContext context;
	MemoryContext scratch;
	Snapshot snapshot;
	bool drops;
	ScdSort *changes;
	ScdComparison *comparison; /* NULL in a small upsert */
	ScdTouches *touches;
	uint8 *compared_keys; /* a Bloom filter, for the periods of some keys */
	bool remakes;

	ScdSpool *spool; /* NULL unless entries are held back */
	ScdQueue *held;
	ScdPacker *packer;
	ScdRow *unpacked;
	bool is_first_load;
	int64 held_rows;
	int64 most_held;

	const ScdRow *head; /* the first sorted entry that is not passed on yet */
	ScdRow *key;		/* a copy of the first entry of the key in hand */
	const ScdRow *remade;
};

static void
begin_comparison(ScdDiff *diff)
{
	const ScdLoad *load = diff->load;
	MemoryContext caller = MemoryContextSwitchTo(diff->context);

	if (scd_rows_leave_marks(load))
		diff->touches = scd_touches_begin(load, diff->changes);
	if (load->options.kind == SCD_LOAD_PERIODS && !scd_covers_all_keys(&load->options))
		diff->compared_keys = palloc0(FILTER_BITS / BITS_PER_BYTE);
	diff->comparison = scd_compare_begin(load, diff->snapshot, diff->changes, diff->touches);
	MemoryContextSwitchTo(caller);
}

ScdDiff *
scd_diff_begin(const ScdLoad *load)
{
	const ScdDimension *dim = load->dim;
	ScdDiff *diff = palloc(sizeof(ScdDiff));
	const ScdTable *table = scd_writer_versions(load->writer);

	*diff =
		(ScdDiff){load,
				  dim,
				  CurrentMemoryContext,
				  AllocSetContextCreate(CurrentMemoryContext, "scd key", ALLOCSET_DEFAULT_SIZES),
				  RegisterSnapshot(GetActiveSnapshot()),
				  scd_compare_can_drop(load),
				  scd_entry_sort_begin(load)};
	diff->is_first_load = scd_shortcuts != SCD_SHORTCUTS_OFF && table->only_leaf != NULL &&
						  RelationGetNumberOfBlocks(table->rel) == 0;
	if (scd_covers_all_keys(&load->options) && !diff->is_first_load)
		begin_comparison(diff);
	else if (diff->drops || diff->is_first_load)
	{
		diff->spool = scd_spool_begin(work_mem * 1024UL, HELD_BLOCK_BYTES);
		diff->held = scd_spool_add_queue(diff->spool);
		diff->packer = scd_entry_packer(dim, NIL, scd_entry_positions(dim));
		diff->unpacked = scd_row_make(SCD_ENTRY_COLUMNS(dim));
	}
	return diff;
}

static void
release_held(ScdDiff *diff)
{
	ScdSpool *spool = diff->spool;
	MemoryContext caller = MemoryContextSwitchTo(diff->scratch);
	const ScdPacked *packed;

	diff->spool = NULL;
	while ((packed = scd_queue_next(diff->held)) != NULL)
	{
		scd_unpack(diff->packer, packed, diff->unpacked);
		scd_diff_add(diff, diff->unpacked);
		MemoryContextReset(diff->scratch);
	}
	MemoryContextSwitchTo(caller);
	scd_spool_end(spool);
}

static void
hold(ScdDiff *diff, const ScdRow *entry)
{
	bool ascends = diff->is_first_load && (diff->held_rows == 0 ||
										   scd_sort_compare(diff->changes, diff->dim->key.count + 1,
															entry, diff->unpacked) > 0);
	const ScdPacked *packed = scd_pack(diff->packer, entry, false);

	scd_queue_put(diff->held, packed);
	if (++diff->held_rows == SMALL_UPSERT_ROWS)
		diff->most_held = scd_count_blocks(diff->dim->relid) * UPSERT_ROWS_PER_BLOCK;
	if (ascends)
		scd_unpack(diff->packer, packed, diff->unpacked);
	else if (diff->is_first_load)
		release_held(diff);
	else if (diff->held_rows >= Max(SMALL_UPSERT_ROWS, diff->most_held) ||
			 scd_shortcuts == SCD_SHORTCUTS_ON)
	{
		begin_comparison(diff);
		release_held(diff);
	}
}

void
scd_diff_add(ScdDiff *diff, const ScdRow *entry)
{
	bool may_drop = diff->drops && scd_entry_is_plain(diff->dim, entry);

	if (may_drop && diff->compared_keys != NULL)
	{
		uint32 bit = scd_key_hash(diff->dim, entry) % FILTER_BITS;

		diff->compared_keys[bit / BITS_PER_BYTE] |= 1 << bit % BITS_PER_BYTE;
	}
	if (may_drop && diff->comparison != NULL)
		scd_compare_add(diff->comparison, entry);
	else if (diff->spool != NULL && (may_drop || diff->is_first_load))
		hold(diff, entry);
	else
		scd_sort_put(diff->changes, entry, NULL, 0);
}

bool
scd_diff_may_have_dropped(const ScdDiff *diff, const ScdRow *key)
{
	uint32 bit;

	if (key == NULL || diff->compared_keys == NULL)
		return diff->drops && diff->comparison != NULL;
	bit = scd_key_hash(diff->dim, key) % FILTER_BITS;
	return diff->compared_keys[bit / BITS_PER_BYTE] >> bit % BITS_PER_BYTE & 1;
}

int64
scd_diff_sort(ScdDiff *diff)
{
	int64 alive = diff->comparison ? scd_compare_finish(diff->comparison) : 0;

	if (diff->spool != NULL && !diff->is_first_load)
		release_held(diff);
	if (diff->touches != NULL)
		scd_touches_sift(diff->touches);
	scd_report_progress("sorting", diff->load->source_rows);
	diff->remakes = alive > 0 && diff->load->options.kind != SCD_LOAD_PERIODS;
	diff->head = diff->remakes ? scd_sort_next(diff->changes) : NULL;
	return alive;
}

/* The entry that vanished with the key's open version, if one did. "at" is SCD_NEVER if unknown. */
static ScdRow *
remake_dropped(const ScdDiff *diff, TimestampTz at)
{
	const ScdDimension *dim = diff->dim;
	const ScdLoad *load = diff->load;
	const ScdRow *version;

	if (!diff->drops)
		return NULL;
	version = scd_version_from(load->writer, diff->key, SCD_FOREVER);
	if (version == NULL || !scd_compare_was_offered(diff->comparison, version))
		return NULL;
	if (at == SCD_NEVER)
		at = diff->touches ? scd_touches_time_of(diff->touches, diff->key) : load->as_of;
	return scd_entry_make(dim, version, at == SCD_NEVER ? scd_row_start(dim, version) : at,
						  SCD_ENTRY_PRESENT);
}

static bool
head_has_the_key(const ScdDiff *diff)
{
	return diff->head != NULL && diff->key != NULL &&
		   scd_rows_equal(diff->dim, diff->dim->key, diff->key, diff->head);
}

static bool
is_from_source(ScdEntryKind kind)
{
	return kind != SCD_ENTRY_STORED && kind != SCD_ENTRY_TOUCHED;
}

/* For a key with nothing but an entry of kind STORED or TOUCHED. */
static ScdRow *
lone_entry(const ScdDiff *diff)
{
	ScdRow *entry = diff->key;

	if (scd_entry_kind(diff->dim, entry) == SCD_ENTRY_STORED)
	{
		scd_entry_stamp(diff->dim, entry, diff->load->as_of, SCD_ENTRY_STORED);
		return scd_covers_all_keys(&diff->load->options) ? entry : NULL;
	}
	switch (scd_touches_judge(diff->touches, entry))
	{
		case SCD_TOUCH_IS_REPLAY:
			return NULL;
		case SCD_TOUCH_IS_NEWEST:
			return entry;
		default:
			return remake_dropped(diff, scd_entry_time(diff->dim, entry));
	}
}

static void
begin_key(ScdDiff *diff)
{
	MemoryContext caller = MemoryContextSwitchTo(diff->scratch);
	ScdEntryKind kind;

	MemoryContextReset(diff->scratch);
	diff->key = scd_entry_copy(diff->dim, diff->head);
	kind = scd_entry_kind(diff->dim, diff->key);
	if (!is_from_source(kind))
		diff->head = scd_sort_next(diff->changes);
	if (!is_from_source(kind) && !head_has_the_key(diff))
		diff->remade = lone_entry(diff);
	else if (kind != SCD_ENTRY_STORED)
		diff->remade = remake_dropped(diff, SCD_NEVER);
	MemoryContextSwitchTo(caller);
}

const ScdRow *
scd_diff_next(ScdDiff *diff)
{
	const ScdDimension *dim = diff->dim;

	if (diff->spool != NULL)
	{
		const ScdPacked *packed = scd_queue_next(diff->held);

		if (packed != NULL)
			scd_unpack(diff->packer, packed, diff->unpacked);
		return packed ? diff->unpacked : NULL;
	}
	if (!diff->remakes)
		return scd_sort_next(diff->changes);
	for (;;)
	{
		bool has_more = head_has_the_key(diff);
		const ScdRow *entry = diff->remade;

		if (entry != NULL &&
			(!has_more || scd_entry_time(dim, entry) <= scd_entry_time(dim, diff->head)))
		{
			diff->remade = NULL;
			return entry;
		}
		if ((entry = diff->head) == NULL)
			return NULL;
		if (!has_more)
		{
			begin_key(diff);
			continue;
		}
		diff->head = scd_sort_next(diff->changes);
		if (is_from_source(scd_entry_kind(dim, entry)))
			return entry;
	}
}

void
scd_diff_end(ScdDiff *diff)
{
	if (diff->touches != NULL)
		scd_touches_end(diff->touches);
	if (diff->spool != NULL)
		scd_spool_end(diff->spool);
	scd_sort_end(diff->changes);
	UnregisterSnapshot(diff->snapshot);
}

/*
 * diff.c
 *		Drops the entries that change nothing, and sorts the rest by key and time.
 *
 * Most rows of a whole table are as stored, and compare.c drops them. That pays
 * only for a snapshot or a large upsert, so an upsert's first entries are held
 * back until its size shows.
 *
 * A dropped entry may have a twin, another row of its key, which it could
 * contradict. So where a key has entries left but its open version has vanished,
 * the dropped entry is made again from that version.
 */
#include "postgres.h"

#include "load/changes.h"
#include "load/stages.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

struct ScdDiff
{
	const ScdLoad *load;
	const ScdDimension *dim;
	MemoryContext context;
	MemoryContext scratch;
	Snapshot snapshot;
	bool drops;
	ScdEntrySort *changes;
	ScdComparison *comparison;
	ScdTouches *touches;
	int64 alive;
	ScdHeld *held;

	TupleTableSlot *head; /* the first sorted entry that is not passed on yet */
	bool head_is_spent;
	ScdRow *key; /* a copy of the first entry of the key in hand */
	ScdRow *remade;
	TupleTableSlot *output;
};

static void
begin_comparison(ScdDiff *diff)
{
	MemoryContext caller = MemoryContextSwitchTo(diff->context);

	if (scd_rows_leave_marks(diff->load))
		diff->touches = scd_touches_begin(diff->load, diff->changes);
	diff->comparison = scd_compare_begin(diff->load, diff->snapshot, diff->changes, diff->touches);
	MemoryContextSwitchTo(caller);
}

ScdDiff *
scd_diff_begin(const ScdLoad *load)
{
	ScdDiff *diff = palloc0(sizeof(ScdDiff));

	diff->load = load;
	diff->dim = load->dim;
	diff->context = CurrentMemoryContext;
	diff->scratch = AllocSetContextCreate(diff->context, "scd key", ALLOCSET_DEFAULT_SIZES);
	diff->snapshot = RegisterSnapshot(GetActiveSnapshot());
	diff->drops = scd_compare_can_drop(load);
	diff->changes = scd_entry_sort_begin(load);
	diff->output = MakeSingleTupleTableSlot(scd_entry_desc(load->dim), &TTSOpsVirtual);
	diff->head_is_spent = true;
	if (scd_covers_all_keys(&load->options))
		begin_comparison(diff);
	else if (diff->drops)
		diff->held = scd_held_begin(load->dim, scd_entry_packer(load->dim, true));
	return diff;
}

static void
pass_on(void *context, const ScdRow *entry)
{
	const ScdDiff *diff = context;

	if (diff->comparison != NULL)
		scd_compare_add(diff->comparison, entry);
	else
		scd_entry_sort_put(diff->changes, entry);
}

void
scd_diff_add(ScdDiff *diff, const ScdRow *entry)
{
	if (!diff->drops || !scd_entry_is_plain(diff->dim, entry))
		scd_entry_sort_put(diff->changes, entry);
	else if (diff->comparison != NULL)
		scd_compare_add(diff->comparison, entry);
	else if (scd_held_add(diff->held, entry))
	{
		begin_comparison(diff);
		scd_held_release(diff->held, (ScdEntrySink){pass_on, diff});
	}
}

int64
scd_diff_sort(ScdDiff *diff)
{
	if (diff->comparison != NULL)
		diff->alive = scd_compare_finish(diff->comparison);
	else if (diff->held != NULL)
		scd_held_release(diff->held, (ScdEntrySink){pass_on, diff});
	if (diff->touches != NULL)
		scd_touches_sift(diff->touches);
	scd_report_progress("sorting", diff->load->source_rows);
	return diff->alive;
}

/* The entry that vanished with the key's open version, if one did. "at" is SCD_NEVER if unknown. */
static ScdRow *
remake_dropped(const ScdDiff *diff, TimestampTz at)
{
	const ScdDimension *dim = diff->dim;
	const ScdLoad *load = diff->load;
	const ScdRow *version;
	ScdRow *entry;

	if (!diff->drops)
		return NULL;
	version = scd_version_from(load->writer, diff->key, SCD_FOREVER);
	if (version == NULL || !scd_compare_was_offered(diff->comparison, version))
		return NULL;
	if (at == SCD_NEVER)
		at = diff->touches ? scd_touches_time_of(diff->touches, diff->key) : load->as_of;
	entry = scd_row_make(SCD_ENTRY_COLUMNS(dim));
	scd_row_take(entry, version, dim->key);
	scd_row_take(entry, version, dim->loaded);
	scd_entry_stamp(dim, entry, at == SCD_NEVER ? scd_row_start(dim, version) : at,
					SCD_ENTRY_PRESENT);
	return entry;
}

static ScdRow
head_entry(const ScdDiff *diff)
{
	return (ScdRow){diff->head->tts_values, diff->head->tts_isnull};
}

static bool
head_has_the_key(ScdDiff *diff)
{
	ScdRow head;

	if (diff->head_is_spent)
		diff->head = scd_entry_sort_next(diff->changes);
	diff->head_is_spent = false;
	if (diff->head == NULL || diff->key == NULL)
		return false;
	head = head_entry(diff);
	return scd_rows_equal(diff->dim, diff->dim->key, diff->key, &head);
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

	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(diff->scratch);
	diff->key = scd_row_from_slot(diff->head, NULL);
	kind = scd_entry_kind(diff->dim, diff->key);
	diff->head_is_spent = !is_from_source(kind);
	if (diff->head_is_spent && !head_has_the_key(diff))
		diff->remade = lone_entry(diff);
	else if (kind != SCD_ENTRY_STORED)
		diff->remade = remake_dropped(diff, SCD_NEVER);
	MemoryContextSwitchTo(caller);
}

TupleTableSlot *
scd_diff_next(ScdDiff *diff)
{
	const ScdDimension *dim = diff->dim;

	if (diff->alive == 0)
		return scd_entry_sort_next(diff->changes);
	for (;;)
	{
		bool has_more = head_has_the_key(diff);
		ScdRow head = has_more ? head_entry(diff) : (ScdRow){0};

		if (diff->remade != NULL &&
			(!has_more || scd_entry_time(dim, diff->remade) <= scd_entry_time(dim, &head)))
		{
			scd_row_to_slot(diff->remade, diff->output, NULL);
			diff->remade = NULL;
			return diff->output;
		}
		if (diff->head == NULL)
			return NULL;
		diff->head_is_spent = has_more;
		if (!has_more)
			begin_key(diff);
		else if (is_from_source(scd_entry_kind(dim, &head)))
		{
			scd_row_to_slot(&head, diff->output, NULL);
			return diff->output;
		}
	}
}

void
scd_diff_end(ScdDiff *diff)
{
	if (diff->touches != NULL)
		scd_touches_end(diff->touches);
	scd_entry_sort_end(diff->changes);
	UnregisterSnapshot(diff->snapshot);
}

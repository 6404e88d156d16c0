/*
 * settle.c
 *		Takes the sorted entries key by key, and writes what follows from them.
 *
 * A key with more observations or history than fit a batch is settled in parts,
 * in order of time, as if they were successive loads. That gives the same
 * periods and type 2 values, which do not depend on batching. Next to a cut, another
 * version may end up with a stored row or its type 1 values.
 */
#include "postgres.h"

#include "derive/derive.h"
#include "layout/instants.h"
#include "layout/tiebreak.h"
#include "load/checks.h"
#include "load/earliest.h"
#include "load/kept.h"
#include "load/members.h"
#include "load/packing.h"
#include "load/policy.h"
#include "load/settle.h"
#include "utils/memutils.h"

#define SWEPT_VERSIONS 256

typedef struct Settler
{
	ScdLoad *load;
	const ScdDimension *dim;
	ScdDiff *diff;
	ScdBatch *batch;
	ScdHistory *history;
	ScdPacking *packing;
	ScdDeriver *deriver;   /* NULL if no column is derived */
	MemoryContext entries; /* lasts as long as the batch's edits, or longer */
	TupleTableSlot *next;  /* the first entry that is not read yet */
	int64 entries_read;
	int64 absent;

	/* The key in hand, or a part of it. */
	ScdRow *key;
	Size entries_before; /* the memory of earlier keys' entries */
	ScdObservation *observations;
	int count;
	int capacity;
	bool has_rejected_entry;
	bool has_more;
} Settler;

static bool
is_full(MemoryContext context)
{
	return MemoryContextMemAllocated(context, false) > scd_batch_bytes();
}

/* Only its own size cuts a key, so a small one fares alike in any load. */
static bool
key_is_large(const Settler *settler)
{
	return MemoryContextMemAllocated(settler->entries, false) >
		   settler->entries_before + scd_batch_bytes();
}

static ScdObservation
observation_of(const Settler *settler, ScdRow *entry)
{
	const ScdDimension *dim = settler->dim;
	ScdObservation observation = {.row = entry,
								  .gone = scd_entry_kind(dim, entry) != SCD_ENTRY_PRESENT,
								  .leaves_mark = scd_rows_have_times(&settler->load->options),
								  .tiebreak = {entry->values[SCD_ENTRY_TIEBREAK(dim)],
											   entry->isnull[SCD_ENTRY_TIEBREAK(dim)]}};
	const Bitmapset *kept = observation.gone ? NULL : scd_entry_kept(dim, entry);

	scd_observation_set_time(dim, &observation, scd_entry_time(dim, entry));
	for (int position = -1; kept != NULL && (position = bms_next_member(kept, position)) >= 0;)
		scd_observation_leave_out(dim, &observation, position);
	return observation;
}

/* The rows of one instant become one observation. */
static void
add_observation(Settler *settler, ScdRow *entry)
{
	ScdObservation observation = observation_of(settler, entry);
	ScdObservation *last = settler->count ? &settler->observations[settler->count - 1] : NULL;

	if (last != NULL &&
		(last->at == observation.at || scd_covers_all_keys(&settler->load->options)))
	{
		scd_policy_require_agreement(settler->load, last, &observation);
		scd_observation_combine(settler->dim, last, &observation);
		return;
	}
	if (settler->count == settler->capacity)
	{
		settler->capacity *= 2;
		settler->observations =
			repalloc(settler->observations, settler->capacity * sizeof(ScdObservation));
	}
	settler->observations[settler->count++] = observation;
}

/* Whether a whole row has this entry's very time, and at least its tiebreak. */
static bool
is_duplicate(const Settler *settler, const ScdObservation *last, ScdRow *entry)
{
	ScdObservation duplicate;

	if (last->givers != NULL || scd_observation_time(last) != scd_entry_time(settler->dim, entry))
		return false;
	duplicate = observation_of(settler, entry);
	if (scd_tiebreak_compare(last->tiebreak, duplicate.tiebreak) < 0)
		return false;
	scd_policy_require_agreement(settler->load, last, &duplicate);
	return true;
}

/* Returns false if the entry must wait for the next part. */
static bool
read_entry(Settler *settler, ScdRow *entry)
{
	const ScdOptions *options = &settler->load->options;
	ScdEntryKind kind = scd_entry_kind(settler->dim, entry);
	const ScdObservation *last = settler->count ? &settler->observations[settler->count - 1] : NULL;

	if (kind == SCD_ENTRY_STORED || kind == SCD_ENTRY_TOUCHED)
		return true;
	if (kind == SCD_ENTRY_REJECTED)
		settler->has_rejected_entry = true;
	else if (last && is_duplicate(settler, last, entry))
		return true;
	else if (last && key_is_large(settler) && !options->dry_run && !scd_covers_all_keys(options))
		return false;
	else
		add_observation(settler,
						entry == settler->key ? entry : scd_row_from_slot(settler->next, NULL));
	return true;
}

static void
read_key(Settler *settler)
{
	MemoryContext caller = MemoryContextSwitchTo(settler->entries);
	ScdRow in_slot = {settler->next->tts_values, settler->next->tts_isnull};
	ScdRow *entry = settler->key = scd_row_from_slot(settler->next, NULL);

	settler->entries_before = MemoryContextMemAllocated(settler->entries, false);
	settler->count = 0;
	settler->has_rejected_entry = settler->has_more = false;
	do
	{
		CHECK_FOR_INTERRUPTS();
		settler->has_more = !read_entry(settler, entry);
		if (settler->has_more)
			break;
		scd_count_progress("writing", ++settler->entries_read);
		settler->next = scd_diff_next(settler->diff);
		entry = &in_slot;
	} while (settler->next && scd_rows_equal(settler->dim, settler->dim->key, settler->key, entry));
	MemoryContextSwitchTo(caller);
}

/* Overwrites some versions that start before a time, and moves that. Returns if more may follow. */
static bool
overwrite_some(const Settler *settler, const ScdRow *values, TimestampTz *before, ScdEdits *edits)
{
	ScdTable *table = settler->load->versions;

	if (*before == SCD_NEVER)
		return false;
	scd_table_seek(table, values, scd_time_before(settler->dim, *before), BackwardScanDirection,
				   settler->load->seek_snapshot);
	for (int i = 0; i < SWEPT_VERSIONS; i++)
	{
		ScdRow *version = scd_table_next(table);
		ScdRow *overwritten;

		if (version == NULL)
			return false;
		overwritten = scd_timeline_overwrite(settler->dim, version, values);
		if (overwritten != version)
			scd_edits_add(edits, version, overwritten);
		*before = scd_row_start(settler->dim, version);
	}
	return true;
}

/* For type1_scope 'all'. A long history is written as it is read. */
static void
overwrite_earlier(const Settler *settler, const ScdRow *values, TimestampTz before)
{
	bool more = overwrite_some(settler, values, &before, &settler->batch->edits.versions);

	while (more)
	{
		MemoryContext memory =
			AllocSetContextCreate(CurrentMemoryContext, "scd sweep", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(memory);
		ScdEdits edits = {0};

		CHECK_FOR_INTERRUPTS();
		more = overwrite_some(settler, values, &before, &edits);
		scd_batch_write_versions(settler->batch, &edits);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(memory);
	}
}

static void
apply(const Settler *settler, ScdTimeline *timeline, ScdObservation *observations, int count)
{
	ScdTimelineEdits *edits = &settler->batch->edits;
	int first = edits->versions.count;

	count = scd_members_admit(settler->load->members, observations, count);
	count = scd_policy_apply(settler->load, timeline, &observations, count);
	scd_timeline_apply(timeline, observations, count, edits);
	scd_members_take_over(settler->load->members, edits, first);
	if (settler->deriver != NULL && count > 0)
		scd_derive(settler->deriver,
				   (ScdKeyChange){settler->key, &edits->versions, first, .timeline = timeline,
								  .observations = observations, .count = count,
								  .earliest =
									  scd_earliest_values(settler->history, timeline, observations,
														  count, settler->load->marks_before)});
	if (edits->type1_for_earlier != NULL)
		overwrite_earlier(settler, edits->type1_for_earlier,
						  scd_row_start(settler->dim, linitial(timeline->versions)));
}

static void
settle_dated_snapshot(const Settler *settler)
{
	ScdObservation *observation = settler->observations;
	bool is_absent = scd_entry_kind(settler->dim, observation->row) == SCD_ENTRY_STORED;
	TimestampTz from =
		Min(settler->load->as_of, is_absent ? SCD_FOREVER : scd_observation_time(observation));
	ScdTimeline timeline;
	TimestampTz newest = scd_history_read_end(settler->history, settler->key, from, &timeline);

	if (scd_observation_time(observation) <= newest || is_absent)
		scd_policy_postpone(settler->load, newest, observation);
	/* It falls in the grain of the newest instant. */
	if (observation->at <= newest)
		(void) scd_history_read(settler->history, observation, 1, &timeline);
	apply(settler, &timeline, observation, 1);
}

static void
settle_observations(const Settler *settler)
{
	ScdBatch *batch = settler->batch;

	for (int done = 0; done < settler->count;)
	{
		ScdObservation *observations = settler->observations + done;
		int remaining = settler->count - done;
		ScdTimeline timeline;
		int covered = scd_history_read(settler->history, observations, remaining, &timeline);

		if (!batch->in_parts && (covered < remaining || settler->has_more))
		{
			/* The flush takes the history with it, so that is read again. */
			scd_batch_flush(batch);
			scd_batch_begin_parts(batch);
			scd_history_expect_own_writes(settler->history);
			continue;
		}
		apply(settler, &timeline, observations, covered);
		done += covered;
		if (batch->in_parts)
			scd_batch_flush(batch);
	}
	if (batch->in_parts && !settler->has_more)
		scd_batch_end_parts(batch);
}

static void
settle_key(Settler *settler)
{
	const ScdOptions *options = &settler->load->options;

	read_key(settler);
	if (scd_entry_kind(settler->dim, settler->key) == SCD_ENTRY_TOUCHED)
	{
		if (!scd_packing_add(settler->packing, settler->key))
			scd_edits_add(&settler->batch->edits.marks, NULL,
						  scd_mark_make(settler->dim, settler->key,
										scd_entry_time(settler->dim, settler->key)));
		return;
	}
	if (settler->count == 0)
	{
		if (!scd_covers_all_keys(options) || settler->has_rejected_entry)
			return;
		settler->absent++;
		add_observation(settler, settler->key);
	}
	if (options->kind == SCD_LOAD_DATED_SNAPSHOT)
		settle_dated_snapshot(settler);
	else
		settle_observations(settler);
}

void
scd_settle_expect(ScdLoad *load, const ScdRow *entry)
{
	load->has_partial_rows |= !entry->isnull[SCD_ENTRY_KEPT(load->dim)];
}

void
scd_settle_prepare(ScdLoad *load)
{
	load->checks = load->has_partial_rows ? scd_checks_prepare(load) : NULL;
}

int64
scd_settle(ScdLoad *load, ScdDiff *diff)
{
	Settler settler = {.load = load, .dim = load->dim, .diff = diff, .capacity = 16};
	MemoryContext caller;

	settler.batch = scd_batch_begin(load);
	settler.packing = scd_packing_begin(load);
	settler.history = scd_history_begin(load, settler.batch);
	settler.deriver = scd_deriver_begin(load->dim, load->versions, load->seek_snapshot,
										load->trail ? load->trail->revision : SCD_DRY_RUN);
	settler.observations = palloc(settler.capacity * sizeof(ScdObservation));
	settler.entries =
		AllocSetContextCreate(CurrentMemoryContext, "scd entries", 0, 8 * 1024UL, 64 * 1024UL);
	settler.next = scd_diff_next(diff);

	scd_report_progress("writing", 0);
	caller = MemoryContextSwitchTo(settler.batch->rows);
	while (settler.next != NULL)
	{
		settle_key(&settler);
		if (settler.next == NULL || is_full(settler.entries) || is_full(settler.batch->rows))
		{
			scd_batch_flush(settler.batch);
			MemoryContextReset(settler.entries);
		}
	}
	MemoryContextSwitchTo(caller);
	scd_packing_end(settler.packing);
	return settler.absent;
}

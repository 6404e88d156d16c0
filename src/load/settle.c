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

#include "history/history.h"
#include "layout/position.h"
#include "load/stages.h"
#include "source/intake.h"
#include "source/load.h"
#include "utils/memutils.h"
#include "values/names.h"

typedef struct Settler
{
	ScdLoad *load;
	const ScdDimension *dim;
	ScdDiff *diff;
	ScdBatch *batch;
	ScdPacking *packing;
	MemoryContext entries; /* lasts as long as the batch's edits, or longer */
	const ScdRow *next;	   /* the first entry that is not read yet */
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
		add_observation(settler, entry == settler->key
									 ? entry
									 : scd_entry_copy(settler->dim, settler->next));
	return true;
}

static void
read_key(Settler *settler)
{
	MemoryContext caller = MemoryContextSwitchTo(settler->entries);
	ScdRow *entry = settler->key = scd_entry_copy(settler->dim, settler->next);

	settler->entries_before = MemoryContextMemAllocated(settler->entries, false);
	settler->count = 0;
	settler->has_rejected_entry = settler->has_more = false;
	do
	{
		settler->has_more = !read_entry(settler, entry);
		if (settler->has_more)
			break;
		scd_count_progress("writing", ++settler->entries_read);
		settler->next = scd_diff_next(settler->diff);
		entry = unconstify(ScdRow *, settler->next);
	} while (settler->next && scd_rows_equal(settler->dim, settler->dim->key, settler->key, entry));
	MemoryContextSwitchTo(caller);
}

static void
apply(const Settler *settler, ScdHistory *history, ScdObservation *observations, int count)
{
	if (history->member != SCD_MEMBER_RESERVED)
	{
		count = scd_policy_apply(settler->load, history, &observations, count);
		scd_history_observe(history, observations, count, &settler->batch->edits);
		return;
	}
	for (int i = 0; i < count; i++)
		scd_refuse_entry(settler->load, observations[i].row, scd_reserved_key_fault());
}

static void
settle_dated_snapshot(const Settler *settler)
{
	ScdWriter *writer = settler->load->writer;
	ScdObservation *observation = settler->observations;
	bool is_absent = scd_entry_kind(settler->dim, observation->row) == SCD_ENTRY_STORED;
	TimestampTz from =
		Min(settler->load->as_of, is_absent ? SCD_FOREVER : scd_observation_time(observation));
	ScdHistory history;
	TimestampTz newest = scd_history_read_end(writer, &history, settler->key, from);

	if (scd_observation_time(observation) <= newest || is_absent)
		scd_policy_postpone(settler->load, newest, observation);
	/* It falls in the grain of the newest instant. */
	if (observation->at <= newest)
		(void) scd_history_read(writer, &history, observation, 1);
	apply(settler, &history, observation, 1);
}

static void
settle_observations(const Settler *settler)
{
	ScdBatch *batch = settler->batch;

	for (int done = 0; done < settler->count;)
	{
		ScdObservation *observations = settler->observations + done;
		int remaining = settler->count - done;
		ScdHistory history;
		int covered = scd_history_read(settler->load->writer, &history, observations, remaining);

		if (!batch->in_parts && (covered < remaining || settler->has_more))
		{
			/* The flush takes the history with it, so that is read again. */
			scd_batch_flush(batch);
			scd_batch_begin_parts(batch);
			continue;
		}
		apply(settler, &history, observations, covered);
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
		scd_packing_add(settler->packing, settler->key, scd_entry_time(settler->dim, settler->key),
						&settler->batch->edits.marks);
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

static int
backfill_column(const ScdDimension *dim, const char *name)
{
	int position = scd_column_like(dim, name);

	if (position != SCD_NO_COLUMN && dim->columns[position].role == SCD_ROLE_TYPE0)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("\"backfill\" cannot be used with type 0 column \"%s\"", name),
			errhint("Load it as a type1_all column, and then move it to type0 with scd_alter."));
	for (int i = 0; i < dim->loaded.count; i++)
		if (dim->loaded.positions[i] == position)
			return position;
	ereport(
		ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
		errmsg("dimension %s loads no values into a column \"%s\"", dim->name, name),
		errhint(
			"Argument \"backfill\" takes type 2 and type 1 columns, by their names in the dimension."));
}

/* A value of another kind than type 2 makes no version anyway. */
static ScdColumnList
backfill_columns(const ScdLoad *load)
{
	List *names = scd_names_of(load->options.backfill);
	ScdColumnList columns = {0, palloc(list_length(names) * sizeof(int))};

	for (int i = 0; i < list_length(names); i++)
	{
		int position = backfill_column(load->dim, list_nth(names, i));

		if (load->dim->columns[position].role == SCD_ROLE_TYPE2)
			columns.positions[columns.count++] = position;
	}
	return columns;
}

void
scd_settle_prepare(ScdLoad *load)
{
	load->writer->backfill = backfill_columns(load);
	load->checks = scd_checks_prepare(load);
}

int64
scd_settle(ScdLoad *load, ScdDiff *diff)
{
	Settler settler = {.load = load, .dim = load->dim, .diff = diff, .capacity = 16};
	MemoryContext caller;

	settler.batch = scd_batch_begin(load);
	settler.packing = scd_packing_begin(load->writer);
	scd_writer_skip_empty(load->writer, true);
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
	scd_writer_skip_empty(load->writer, false);
	scd_packing_end(settler.packing);
	return settler.absent;
}

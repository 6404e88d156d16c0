/*
 * truncations.c
 *		Ends every key where a change stream says that its table was truncated, or read whole.
 *
 * A truncation is an event of each key that is alive at its place in the log. A complete
 * snapshot is a truncation just before its reads, which spares the keys that it read.
 * An earlier event can come in a later load, so the state table remembers them all.
 */
#include "postgres.h"

#include "load/changes.h"
#include "load/stages.h"
#include "storage/scan.h"
#include "utils/datum.h"
#include "utils/snapmgr.h"

typedef struct Truncation
{
	ScdChange change;
	bool is_given; /* by this load, perhaps again after a rewind of one key */
	bool is_new;
	bool is_stored; /* one of its time is */
} Truncation;

struct ScdTruncations
{
	const ScdPast *past;
	MemoryContext context;
	List *list; /* in order of time until they are probed, and then in that of the log */
	bool has_given;
	int64 alive;
	int64 truncated;
	int64 absent;
};

static Truncation *
nth(const ScdTruncations *truncations, int index)
{
	return list_nth(truncations->list, index);
}

/* Of those at one time, only the last counts. */
static Truncation *
place(ScdTruncations *truncations, TimestampTz at, ScdPosition position)
{
	int index = list_length(truncations->list);
	ScdChange change = {.time = at, .at = at, .position = position};
	Truncation *truncation;

	while (index > 0 && nth(truncations, index - 1)->change.time >= at)
		index--;
	if (index == list_length(truncations->list) || nth(truncations, index)->change.time != at)
		truncations->list = list_insert_nth(truncations->list, index, palloc0(sizeof(Truncation)));
	truncation = nth(truncations, index);
	if (truncation->change.position.flags == 0 || truncation->change.position.log == SCD_LOG_NONE ||
		scd_change_compare(&change, &truncation->change) > 0)
	{
		truncation->is_new =
			!truncation->is_stored || truncation->change.position.log != SCD_LOG_NONE;
		truncation->change = change;
		scd_change_set_position(&truncation->change, position);
	}
	return truncation;
}

ScdTruncations *
scd_truncations_begin(const ScdPast *past)
{
	ScdTruncations *truncations = palloc(sizeof(ScdTruncations));
	ListCell *cell;

	*truncations = (ScdTruncations){past, CurrentMemoryContext};
	foreach (cell, scd_times_truncations(past->load->writer))
	{
		const ScdTruncation *stored = lfirst(cell);
		ScdPosition position = {SCD_POSITION_ENDS | SCD_POSITION_RESETS};
		Truncation *truncation;

		if (!stored->position.isnull)
			position = scd_position_of(stored->position.value);
		position.flags |= SCD_POSITION_ALL_KEYS;
		truncation = place(truncations, stored->at, position);
		truncation->change.origin = SCD_CHANGE_MARKED;
		truncation->is_stored = true;
		truncation->is_new = false;
	}
	return truncations;
}

void
scd_truncations_add(ScdTruncations *truncations, TimestampTz at, Datum tiebreak, int64 arrival)
{
	MemoryContext caller = MemoryContextSwitchTo(truncations->context);
	Truncation *truncation =
		place(truncations, at, scd_position_of(datumCopy(tiebreak, false, -1)));

	truncation->is_given = truncations->has_given = true;
	/* When a replay arrives says nothing. */
	if (truncation->is_new && truncation->change.arrival == 0)
		truncation->change.arrival = arrival;
	MemoryContextSwitchTo(caller);
}

static ScdRow *
end_of(const ScdDimension *dim, const ScdRow *key, const Truncation *truncation)
{
	ScdRow *end = scd_entry_gone(dim, key, truncation->change.at, truncation->change.tiebreak);

	scd_row_set(end, SCD_ENTRY_ARRIVAL(dim), Int64GetDatum(truncation->change.arrival));
	return end;
}

/* The last one before the version's start may yet be later in the log. */
static void
probe_version(const ScdTruncations *truncations, const ScdRow *version, ScdEntrySink sink)
{
	const ScdDimension *dim = truncations->past->load->dim;

	for (int i = list_length(truncations->list) - 1; i >= 0; i--)
	{
		const Truncation *truncation = nth(truncations, i);

		if (!truncation->is_given || truncation->change.at >= scd_row_end(dim, version))
			continue;
		sink.add(sink.context, end_of(dim, version, truncation));
		if (truncation->change.at < scd_row_start(dim, version))
			break;
	}
}

static int
compare_truncations(const ListCell *a, const ListCell *b)
{
	return scd_change_compare(lfirst(a), lfirst(b));
}

void
scd_truncations_probe(ScdTruncations *truncations, ScdEntrySink sink)
{
	const ScdLoad *load = truncations->past->load;
	const ScdRow *version;

	list_sort(truncations->list, compare_truncations);
	for (int i = list_length(truncations->list) - 2; i >= 0; i--)
		nth(truncations, i)->change.at =
			Min(nth(truncations, i)->change.time, nth(truncations, i + 1)->change.at);
	if (!truncations->has_given)
		return;
	foreach_row (version, scd_scan_begin(load->dim->relid, load->dim->desc, GetActiveSnapshot()))
		if (!scd_is_member(load->writer, version))
		{
			truncations->alive += scd_row_is_open(load->dim, version);
			probe_version(truncations, version, sink);
		}
}

/* The first that follows the change, or else is it. NULL if there is none. */
static const Truncation *
first_from(const ScdTruncations *truncations, const ScdChange *change)
{
	int index = list_length(truncations->list);

	while (index > 0 && scd_change_compare(&nth(truncations, index - 1)->change, change) >= 0)
		index--;
	return index < list_length(truncations->list) ? nth(truncations, index) : NULL;
}

static bool
is_added(const ScdChange *change)
{
	return change->origin == SCD_CHANGE_GIVEN && scd_change_is(change, SCD_POSITION_ALL_KEYS);
}

/* "previous" and "next" are the key's changes around it, and may be NULL. */
static bool
has_effect(const ScdTruncations *truncations, const ScdChange *end, const ScdChange *previous,
		   const ScdChange *next)
{
	if (next != NULL && scd_change_is(end, SCD_POSITION_SNAPSHOT) &&
		scd_change_is(next, SCD_POSITION_SNAPSHOT) &&
		scd_positions_share_offset(&end->position, &next->position))
		return false;
	/*
	 * An end that a load has not seen whole may leave another row behind. After any other,
	 * a load without an envelope may have brought the key back.
	 */
	if (previous != NULL && !is_added(previous) &&
		(!scd_change_is_gone(previous) || previous->time >= end->time ||
		 !scd_change_is(previous, SCD_POSITION_RESETS)))
		return true;
	return scd_past_version(truncations->past, end->entry, end->time) != NULL;
}

/* For the first new truncation of a key that no stored event follows. */
static bool
count_end(ScdTruncations *truncations, const ScdChange *end, TimestampTz stored_until)
{
	const Truncation *truncation = first_from(truncations, end);
	const ScdRow *version;

	if (truncation == NULL || !truncation->is_new)
		return false;
	version = scd_past_version(truncations->past, end->entry, Max(end->time, stored_until));
	if (version != NULL && scd_row_is_open(truncations->past->load->dim, version))
		++*(scd_change_is(end, SCD_POSITION_SNAPSHOT) ? &truncations->absent
													  : &truncations->truncated);
	return true;
}

static void
count_key(ScdTruncations *truncations, const List *changes)
{
	int index = list_length(changes);
	TimestampTz stored_until;

	while (index > 0 &&
		   ((const ScdChange *) list_nth(changes, index - 1))->origin == SCD_CHANGE_GIVEN)
		index--;
	stored_until = index > 0 ? ((const ScdChange *) list_nth(changes, index - 1))->time : SCD_NEVER;
	for (; index < list_length(changes); index++)
		if (is_added(list_nth(changes, index)) &&
			count_end(truncations, list_nth(changes, index), stored_until))
			return;
}

List *
scd_truncations_insert(ScdTruncations *truncations, List *changes)
{
	const ScdDimension *dim = truncations->past->load->dim;
	List *result = NIL;

	if (truncations->list == NIL)
		return changes;
	for (int i = 0; i < list_length(changes); i++)
	{
		ScdChange *change = list_nth(changes, i);
		const ScdChange *next = i + 1 < list_length(changes) ? list_nth(changes, i + 1) : NULL;
		const Truncation *truncation;

		if (is_added(change) &&
			!has_effect(truncations, change, result ? llast(result) : NULL, next))
			continue;
		result = lappend(result, change);
		truncation =
			scd_change_is(change, SCD_POSITION_ALL_KEYS) ? NULL : first_from(truncations, change);
		if (truncation == NULL ||
			(next != NULL && scd_change_compare(&truncation->change, next) >= 0) ||
			(change->origin != SCD_CHANGE_GIVEN && !truncation->is_given &&
			 scd_change_is(change, SCD_POSITION_RESETS)))
			continue;
		if (next == NULL && change->origin == SCD_CHANGE_GIVEN && !scd_change_is_gone(change) &&
			scd_change_is_far_behind(change, &truncation->change))
			scd_refuse_order(truncations->past, change, &truncation->change);
		change = scd_change_of(dim, end_of(dim, change->entry, truncation));
		if (has_effect(truncations, change, llast(result), next))
			result = lappend(result, change);
	}
	count_key(truncations, result);
	return result;
}

void
scd_truncations_finish(ScdTruncations *truncations)
{
	const ScdLoad *load = truncations->past->load;

	/* Like an empty snapshot, a truncation gets no allowance for a few keys. */
	if (truncations->truncated > 0 &&
		(double) truncations->truncated / (double) truncations->alive >
			load->options.max_delete_fraction)
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg(
				"a truncation in the source would end %lld of the %lld live keys of dimension %s",
				(long long) truncations->truncated, (long long) truncations->alive,
				load->dim->name),
			errhint(
				"If that is meant, give max_delete_fraction => 1. Else leave the event out in a query."));
	scd_policy_check_absences(load, truncations->absent, truncations->alive, true);
	for (int i = 0; i < list_length(truncations->list); i++)
		if (nth(truncations, i)->is_new)
			scd_times_add_truncation(load->writer, nth(truncations, i)->change.time,
									 nth(truncations, i)->change.tiebreak);
}

/*
 * log_order.c
 *		Makes the times of a key's events agree with the order of the log.
 *
 * An event takes effect at its own time, or at the earliest time of a later event
 * in the log, which then outranks it. That is a suffix minimum, so it depends
 * neither on the order of arrival nor on batching.
 *
 * Nothing here writes. A stored event that is overtaken in this way is observed again
 * at its new time, and what overtook it is observed again at the old one. So a key's
 * marks stay in the order of the log, and the newest few are all that a load reads.
 */
#include "postgres.h"

#include "load/changes.h"
#include "source/intake.h"

static ScdChange *
nth(const List *changes, int index)
{
	return list_nth(changes, index);
}

/* Adds the stored events from the last that comes before all these, in both orders. */
static List *
with_stored(const ScdPast *past, List *changes)
{
	const ScdChange *lowest = linitial(changes);
	TimestampTz earliest = lowest->time;
	List *stored;
	ListCell *cell;

	foreach (cell, changes)
	{
		const ScdChange *change = lfirst(cell);

		lowest = scd_change_compare(change, lowest) < 0 ? change : lowest;
		earliest = Min(earliest, change->time);
	}
	for (stored = scd_past_next(past, lowest->entry, true); stored != NIL;
		 stored = scd_past_next(past, lowest->entry, false))
	{
		const ScdChange *top = linitial(stored);

		CHECK_FOR_INTERRUPTS();
		if (top->tiebreak != 0)
			changes = list_concat(changes, stored);
		if (top->time < earliest && scd_change_compare(top, lowest) < 0)
			break;
	}
	return changes;
}

/* Of the copies of one event, the last says the most. */
static int
compare_copies(const ScdChange *a, const ScdChange *b)
{
	int order = scd_change_compare(a, b);

	if (order == 0)
		order = (a->origin <= SCD_CHANGE_MARKED) - (b->origin <= SCD_CHANGE_MARKED);
	if (order == 0)
		order = (a->position.revision > b->position.revision) -
				(a->position.revision < b->position.revision);
	return order != 0 ? order : (int) b->origin - (int) a->origin;
}

static int
compare_times(const ListCell *left, const ListCell *right)
{
	const ScdChange *a = lfirst(left);
	const ScdChange *b = lfirst(right);

	return a->time != b->time ? (a->time > b->time) - (a->time < b->time) : compare_copies(a, b);
}

/* Whether the key has the values that this change gives, after the other one. */
static bool
agrees(const ScdPast *past, const ScdChange *change, ScdChange *state)
{
	const ScdDimension *dim = past->load->dim;
	const ScdRow *row =
		state->has_values ? state->entry : scd_past_version(past, state->entry, state->time);

	if (row == NULL || scd_change_is_gone(state) || scd_change_is_gone(change))
		return scd_change_is_gone(change) && (row == NULL || scd_change_is_gone(state));
	for (int i = 0; i < dim->loaded.count; i++)
	{
		int position = dim->loaded.positions[i];

		if (!bms_is_member(position, change->lacks) &&
			!(state->has_values && bms_is_member(position, state->lacks)) &&
			!scd_rows_equal_at(dim, position, change->entry, row))
			return false;
	}
	return true;
}

/* The change at this index is lower in the log than the one before it, whose time is earlier. */
static void
check_skew(const ScdPast *past, const List *changes, int index)
{
	ScdChange *change = nth(changes, index);
	ScdChange *higher = nth(changes, index - 1);
	bool is_given = change->origin == SCD_CHANGE_GIVEN;

	if (!scd_change_is_far_behind(change, higher) || scd_changes_are_one_event(change, higher) ||
		(!is_given &&
		 (higher->origin != SCD_CHANGE_GIVEN ||
		  (change->position.offset != NULL && !scd_read_is_of_new_log(change, higher)))))
		return;
	/* It was loaded before: an outcome lists it, or what overtook it has its mark now. */
	for (int i = 0; is_given && i < list_length(changes); i++)
		if (nth(changes, i)->origin == SCD_CHANGE_LISTED
				? scd_changes_are_one_event(nth(changes, i), change)
				: nth(changes, i)->origin == SCD_CHANGE_MARKED &&
					  nth(changes, i)->time == change->time)
			return;
	if (!(is_given ? agrees(past, change, higher) : agrees(past, higher, change)))
		scd_refuse_order(past, change, higher);
}

/* An insertion sort: the clock is nearly right, and events of two logs stay as it has them. */
static void
sort_by_log(const ScdPast *past, List *changes)
{
	list_sort(changes, compare_times);
	for (int i = 1; i < list_length(changes); i++)
	{
		ScdChange *change = nth(changes, i);
		int place = i;

		CHECK_FOR_INTERRUPTS();
		for (; place > 0 && compare_copies(change, nth(changes, place - 1)) < 0; place--)
		{
			if (place == i)
				check_skew(past, changes, i);
			lfirst(list_nth_cell(changes, place)) = nth(changes, place - 1);
		}
		lfirst(list_nth_cell(changes, place)) = change;
	}
}

/* The timeline compares without times, so the positions must say what scd_change_compare found. */
static void
align_with_snapshots(const List *changes)
{
	ScdChange *read = NULL;
	ListCell *cell;

	foreach (cell, changes)
	{
		ScdChange *change = lfirst(cell);
		bool is_given = change->origin == SCD_CHANGE_GIVEN;
		ScdChange *moved = is_given ? change : read;

		if (scd_change_is(change, SCD_POSITION_SNAPSHOT))
			read = change;
		else if (read != NULL && moved->origin == SCD_CHANGE_GIVEN &&
				 scd_change_is(change, SCD_POSITION_FIRST) &&
				 change->position.visible < read->position.visible)
		{
			moved->position.visible = (is_given ? read : change)->position.visible;
			scd_change_set_position(moved, moved->position);
		}
	}
}

/* Only the row that had the key can show that a deletion's key is more than a filler. */
static bool
is_sound(const ScdPast *past, const List *changes, int index)
{
	const ScdDimension *dim = past->load->dim;
	const ScdChange *change = nth(changes, index);
	ScdChange row = *change;
	ScdChange before = {.time = change->time,
						.position.flags = SCD_POSITION_BEGINS,
						.entry = change->entry};
	bool has_value = false;

	if (change->origin != SCD_CHANGE_GIVEN || !scd_change_is(change, SCD_POSITION_KEY_DOUBTFUL))
		return true;
	for (int i = index + 1; i < list_length(changes) && nth(changes, i)->time <= change->time; i++)
		if (nth(changes, i)->origin == SCD_CHANGE_MARKED)
			return true;
	while (index > 0 && scd_changes_are_one_event(nth(changes, index - 1), change))
		index--;
	for (int i = 0; i < dim->loaded.count; i++)
		has_value |= !change->entry->isnull[dim->loaded.positions[i]];
	row.position.flags = SCD_POSITION_BEGINS;
	return has_value && agrees(past, &row, index > 0 ? nth(changes, index - 1) : &before);
}

static List *
without_unsound(const ScdPast *past, List *changes)
{
	for (int i = 0; i < list_length(changes); i++)
		if (!is_sound(past, changes, i))
		{
			scd_refuse_entry(past->load, nth(changes, i)->entry, scd_filler_key_fault());
			changes = list_delete_nth_cell(changes, i--);
		}
	return changes;
}

/* The copies of an event share one. */
static void
set_times(const List *changes)
{
	for (int i = list_length(changes) - 2; i >= 0; i--)
		nth(changes, i)->at = Min(nth(changes, i)->time, nth(changes, i + 1)->at);
	for (int i = 1; i < list_length(changes); i++)
		if (scd_changes_are_one_event(nth(changes, i - 1), nth(changes, i)))
			nth(changes, i)->at = nth(changes, i - 1)->at;
}

static bool
is_whole(const ScdChange *change)
{
	return change->lacks == NULL;
}

/* The mark at this index must show all that is new and takes effect up to its time. */
static void
observe_at_mark(const ScdPast *past, const List *changes, int index, ScdEntrySink sink)
{
	const ScdChange *marked = nth(changes, index);
	int last = index;

	while (last + 1 < list_length(changes) && nth(changes, last + 1)->at <= marked->time)
		last++;
	for (int i = last; i > index; i--)
	{
		ScdChange *change = nth(changes, i);

		if (change->origin != SCD_CHANGE_GIVEN)
			continue;
		if (change->at < marked->time)
			sink.add(sink.context, scd_change_entry(past, change, marked->time));
		if (is_whole(change))
			break;
	}
}

static bool
has_copy_in_effect(const List *changes, int index, int step)
{
	const ScdChange *change = nth(changes, index);

	for (int i = index + step;
		 i >= 0 && i < list_length(changes) && scd_changes_are_one_event(nth(changes, i), change);
		 i += step)
	{
		const ScdChange *copy = nth(changes, i);

		if (copy->origin != SCD_CHANGE_LISTED &&
			copy->position.revision >= change->position.revision &&
			(copy->origin == SCD_CHANGE_GIVEN || copy->time < change->time))
			return true;
	}
	return false;
}

/* Going down the log: whether a whole row of the load leaves nothing of this change to see. */
static bool
hides(const ScdChange **whole, const ScdChange *change)
{
	if (*whole != NULL && (*whole)->at == change->at)
		return scd_positions_comparable(&change->position, &(*whole)->position) &&
			   !scd_changes_are_one_event(change, *whole);
	*whole = change->origin == SCD_CHANGE_GIVEN && is_whole(change) && !scd_change_is_gone(change)
				 ? change
				 : NULL;
	return false;
}

static void
observe(const ScdPast *past, const List *changes, int index, bool is_hidden, ScdEntrySink sink)
{
	ScdChange *change = nth(changes, index);
	bool is_overtaken =
		(change->origin == SCD_CHANGE_MARKED || change->origin == SCD_CHANGE_GIVER) &&
		change->at < change->time;

	if (!is_hidden &&
		(change->origin == SCD_CHANGE_GIVEN ||
		 (is_overtaken && past->load->dim->has_history && !has_copy_in_effect(changes, index, -1) &&
		  !has_copy_in_effect(changes, index, 1))))
		sink.add(sink.context, scd_change_entry(past, change, change->at));
	if (is_overtaken)
		observe_at_mark(past, changes, index, sink);
}

/* Puts each instant's outcome, where it needs one, behind its changes. */
static List *
with_outcomes(const ScdPast *past, const List *changes)
{
	const ScdDimension *dim = past->load->dim;
	List *result = NIL;
	int first = 0;
	bool is_touched = false;

	for (int i = 0; i < list_length(changes); i++)
	{
		ScdChange *change = nth(changes, i);
		ScdChange *outcome;

		is_touched |= change->origin == SCD_CHANGE_GIVEN;
		result = lappend(result, change);
		if (i + 1 < list_length(changes) &&
			scd_period_cut(dim, nth(changes, i + 1)->at) == scd_period_cut(dim, change->at))
			continue;
		outcome =
			is_touched ? scd_swaps_outcome(past, result, first, list_length(result) - 1) : NULL;
		result = outcome ? lappend(result, outcome) : result;
		first = list_length(result);
	}
	return result;
}

void
scd_log_order(const ScdPast *past, ScdTruncations *truncations, List *given, ScdEntrySink sink)
{
	List *changes = with_stored(past, given);
	const ScdChange *whole = NULL;
	bool *is_hidden;

	sort_by_log(past, changes);
	changes = scd_truncations_insert(truncations, without_unsound(past, changes));
	align_with_snapshots(changes);
	set_times(changes);
	changes = with_outcomes(past, scd_key_changes_guard(past, changes));
	is_hidden = palloc(list_length(changes) * sizeof(bool));
	for (int i = list_length(changes) - 1; i >= 0; i--)
		is_hidden[i] = hides(&whole, nth(changes, i));
	for (int i = 0; i < list_length(changes); i++)
		observe(past, changes, i, is_hidden[i], sink);
}

/*
 * swaps.c
 *		Which row has a key after an instant in which several had it.
 *
 * Under a deferrable constraint, a row can take a key before another gives it up.
 * So the instant is replayed on a multiset of rows, told apart by their values. An
 * event ends the row that it names. If that did not come in this instant, it is the
 * one that had the key before; and if no event names that one, it keeps the key.
 *
 * The outcome has the last event's position, and lists the earlier ones. So a
 * later load can replay the instant with the events that it brings.
 */
#include "postgres.h"

#include "load/swaps.h"
#include "utils/datum.h"

#define MOST_LISTED 64

typedef struct Instant
{
	const ScdPast *past;
	const List *changes;
	int first;
	int last;
	List *events;	   /* each once, from the last that resets the key on */
	ScdChange *stored; /* the highest that has a mark, or NULL */
	ScdChange *former; /* what the key had before; NULL if nothing */
	TimestampTz since;
} Instant;

static ScdChange *
nth(const Instant *instant, int index)
{
	return list_nth(instant->changes, index);
}

/* Of the row that has the key after this change. */
static uint32
hash_of(const ScdChange *change)
{
	return scd_change_is(change, SCD_POSITION_HELD) ? change->position.holder
													: change->position.new_row;
}

static bool
contradict(const ScdDimension *dim, const ScdChange *a, const ScdChange *b)
{
	return a->origin == SCD_CHANGE_GIVEN && b->origin == SCD_CHANGE_GIVEN &&
		   a->position.revision == b->position.revision && !scd_change_is_gone(a) &&
		   !scd_rows_equal(dim, dim->loaded, a->entry, b->entry);
}

/* Returns false if the order is not known, which is for the timeline to refuse. */
static bool
collect_events(Instant *instant)
{
	for (int i = instant->first; i <= instant->last; i++)
	{
		ScdChange *change = nth(instant, i);
		const ScdChange *previous = instant->events ? llast(instant->events) : NULL;

		if (change->origin == SCD_CHANGE_MARKED)
			instant->stored = change;
		if (previous != NULL && scd_changes_are_one_event(previous, change))
		{
			if (contradict(instant->past->load->dim, previous, change))
				return false;
			instant->events = list_delete_last(instant->events);
		}
		else if (scd_change_is(change, SCD_POSITION_RESETS) ||
				 (previous && !scd_positions_comparable(&previous->position, &change->position)))
			instant->events = NIL;
		instant->events = lappend(instant->events, change);
	}
	return true;
}

/* A key that is updated so often in one instant has one row, so its mark need not grow. */
static void
forget_early_events(Instant *instant)
{
	for (int i = list_length(instant->events) - MOST_LISTED; i > 0; i--)
	{
		const ScdChange *event = list_nth(instant->events, i);
		ScdChange *reset;

		if (!scd_change_is(event, SCD_POSITION_ENDS) || !scd_change_is(event, SCD_POSITION_BEGINS))
			continue;
		reset = memcpy(palloc(sizeof(ScdChange)), event, sizeof(ScdChange));
		reset->position.flags |= SCD_POSITION_RESETS;
		instant->events = lcons(reset, list_copy_tail(instant->events, i + 1));
		return;
	}
}

static void
find_former(Instant *instant)
{
	const ScdDimension *dim = instant->past->load->dim;
	const ScdChange *stored = instant->stored;
	ScdChange *previous = instant->first > 0 ? nth(instant, instant->first - 1) : NULL;
	TimestampTz at = nth(instant, instant->first)->at;
	ScdChange *unknown = palloc(sizeof(ScdChange));

	*unknown = (ScdChange){SCD_CHANGE_LISTED, at, .position.flags = SCD_POSITION_BEGINS,
						   .entry = nth(instant, instant->first)->entry};
	/* Within a grain, and without history, a stored instant has replaced what came before it. */
	if (stored != NULL &&
		(previous == NULL
			 ? !dim->has_history ||
				   (scd_period_has_grain(dim) && scd_position_is_outcome(&stored->position))
			 : scd_period_has_grain(dim) && scd_position_is_outcome(&stored->position) &&
				   (previous->time <= stored->position.held_since ||
					(scd_change_is(previous, SCD_POSITION_ALL_KEYS) &&
					 scd_change_is(previous, SCD_POSITION_SNAPSHOT)))))
	{
		instant->since = stored->position.held_since;
		unknown->position.new_row = stored->position.former;
		if (scd_change_is(stored, SCD_POSITION_WAS_HELD))
			instant->former = previous && !scd_change_is_gone(previous) &&
									  hash_of(previous) == stored->position.former
								  ? previous
								  : unknown;
	}
	else if (previous != NULL)
	{
		instant->since = previous->time;
		instant->former = scd_change_is_gone(previous) ? NULL : previous;
	}
	else
	{
		instant->since = SCD_NEVER;
		unknown->origin = SCD_CHANGE_MARKED;
		unknown->time = stored ? scd_time_before(dim, scd_period_cut(dim, at)) : at;
		instant->former =
			scd_past_version(instant->past, unknown->entry, unknown->time) ? unknown : NULL;
	}
}

/* The index of the newest row with these values, or else of one whose values are not known. */
static int
find_row(const List *rows, uint32 hash)
{
	for (int i = list_length(rows) - 1; i >= 0; i--)
	{
		uint32 known = ((const ScdChange *) list_nth(rows, i))->position.new_row;

		if (known == hash || known == 0)
			return i;
	}
	return -1;
}

/* A read ranks before the events that its position cannot tell it from, yet may show their row. */
static bool
may_have_seen_next(const Instant *instant, int index)
{
	const ScdChange *read = list_nth(instant->events, index);
	const ScdChange *next =
		index + 1 < list_length(instant->events) ? list_nth(instant->events, index + 1) : NULL;

	return next != NULL && scd_change_is(read, SCD_POSITION_SNAPSHOT) &&
		   (read->position.offset == NULL ||
			scd_positions_share_offset(&read->position, &next->position));
}

/* Returns the change that brought the row that is left, or NULL. */
static ScdChange *
replay(const Instant *instant)
{
	bool former_is_ended = false;
	List *rows = NIL;
	ListCell *cell;

	foreach (cell, instant->events)
	{
		ScdChange *event = lfirst(cell);

		if (scd_change_is(event, SCD_POSITION_RESETS))
			former_is_ended = true;
		else if (scd_change_is(event, SCD_POSITION_ENDS))
		{
			int row = find_row(rows, event->position.old_row);

			if (row >= 0)
				rows = list_delete_nth_cell(rows, row);
			else
			{
				/* No other row can be meant: the old row is not whole, or an update is missing. */
				if (rows != NIL &&
					(scd_change_is(event, SCD_POSITION_DOUBTFUL)
						 ? former_is_ended || instant->former == NULL
						 : former_is_ended &&
							   scd_change_is(linitial(rows),
											 SCD_POSITION_ENDS | SCD_POSITION_RESETS)))
					rows = list_delete_first(rows);
				former_is_ended = true;
			}
		}
		if (scd_change_is(event, SCD_POSITION_BEGINS) &&
			!may_have_seen_next(instant, foreach_current_index(cell)))
			rows = lappend(rows, event);
	}
	return rows ? llast(rows) : former_is_ended ? NULL : instant->former;
}

/* A change that has the values of this one's row, or NULL. */
static ScdChange *
with_values(const Instant *instant, ScdChange *row)
{
	const ScdDimension *dim = instant->past->load->dim;
	ScdChange *stored = instant->stored;
	bool is_stored =
		row->origin == SCD_CHANGE_MARKED && (row == stored || stored == NULL || dim->has_history);

	if (row->origin == SCD_CHANGE_GIVEN || is_stored)
		return row;
	for (int i = instant->last; i >= instant->first; i--)
	{
		ScdChange *change = nth(instant, i);

		if ((change->origin == SCD_CHANGE_GIVEN || change == stored) &&
			!scd_change_is_gone(change) && hash_of(change) == hash_of(row))
			return change;
	}
	return NULL;
}

static bool
says_the_same(ScdPosition outcome, const ScdChange *stored)
{
	outcome.revision = stored->position.revision;
	return scd_position_is_outcome(&stored->position) &&
		   datum_image_eq(scd_position_tiebreak(&outcome), stored->tiebreak, false, -1);
}

ScdChange *
scd_swaps_outcome(const ScdPast *past, const List *changes, int first, int last)
{
	const ScdDimension *dim = past->load->dim;
	Instant instant = {past, changes, first, last};
	ScdChange *outcome;
	ScdChange *top;
	ScdChange *row;
	ScdChange *values;
	ScdPosition position;
	List *earlier = NIL;
	bool is_alone;

	if (!collect_events(&instant))
		return NULL;
	forget_early_events(&instant);
	top = llast(instant.events);
	is_alone = list_length(instant.events) == 1 && top->position.earlier_size == 0;
	if (is_alone && (!scd_period_has_grain(dim) || scd_change_is(top, SCD_POSITION_RESETS)))
		return NULL;
	find_former(&instant);
	/* Its mark replaces that of the grain's earlier events, and so must say what they left. */
	if (is_alone && !scd_position_is_outcome(&top->position) &&
		(instant.since == SCD_NEVER || instant.since < scd_period_cut(dim, top->at)))
		return NULL;
	row = replay(&instant);
	values = row ? with_values(&instant, row) : NULL;

	position = top->position;
	position.flags &= ~(SCD_POSITION_HELD | SCD_POSITION_WAS_HELD);
	position.flags |=
		(values ? SCD_POSITION_HELD : 0) | (instant.former ? SCD_POSITION_WAS_HELD : 0);
	position.revision = past->revision + 1;
	position.holder = values ? hash_of(values) : 0;
	position.former = instant.former ? hash_of(instant.former) : 0;
	position.held_since = scd_period_has_grain(dim) ? instant.since : 0;
	for (int i = 0; i < list_length(instant.events) - 1; i++)
	{
		ScdPosition event = ((ScdChange *) list_nth(instant.events, i))->position;

		event.flags &= ~(SCD_POSITION_HELD | SCD_POSITION_WAS_HELD);
		event.revision = 0;
		earlier = lappend(earlier, DatumGetPointer(scd_position_tiebreak(&event)));
	}
	scd_position_set_earlier(&position, earlier);
	if (instant.stored != NULL && says_the_same(position, instant.stored) &&
		(values == NULL || position.holder != 0 || values->origin != SCD_CHANGE_GIVEN))
		return NULL;
	if (row != NULL && values == NULL)
		ereport(WARNING,
				errmsg("key %s of dimension %s is ended, but may have another row",
					   scd_row_key_text(dim, top->entry), past->load->dim->name),
				errdetail("Its events at %s are spread over several loads, and do not add up yet.",
						  scd_time_text(top->at)),
				errhint("Unless more of them are to come, load them again, together."));

	outcome = palloc(sizeof(ScdChange));
	if (values != NULL)
		(void) scd_change_entry(past, values, top->at);
	*outcome = values ? *values : *top;
	outcome->origin = SCD_CHANGE_GIVEN;
	outcome->time = outcome->at = top->at;
	scd_change_set_position(outcome, position);
	return outcome;
}

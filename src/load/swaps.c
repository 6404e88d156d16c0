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
 * later load can replay the instant with the events that it brings. A grain has
 * one mark, so it is one instant, in which each transaction leaves at most one row.
 */
#include "postgres.h"

#include "load/changes.h"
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
	TimestampTz since; /* SCD_NEVER unless the instant overwrites that, and no event gave it */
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

/* By their own times, which the events of a transaction share. A read has none. */
static bool
ends_transaction(const Instant *instant, int index)
{
	const ScdChange *event = list_nth(instant->events, index);
	const ScdChange *next = list_nth(instant->events, index + 1);

	return event->position.time != 0 ? event->position.time != next->position.time
									 : event->at < next->at;
}

/* A key that is written so often in one instant has one row, so its mark need not grow. */
static void
forget_early_events(Instant *instant)
{
	for (int i = list_length(instant->events) - MOST_LISTED; i > 0; i--)
	{
		const ScdChange *event = list_nth(instant->events, i);
		ScdChange *reset;

		if (!scd_change_is(event, SCD_POSITION_BEGINS) ||
			!(scd_change_is(event, SCD_POSITION_ENDS) || ends_transaction(instant, i)))
			continue;
		reset = memcpy(palloc(sizeof(ScdChange)), event, sizeof(ScdChange));
		reset->position.flags |= SCD_POSITION_RESETS;
		instant->events = lcons(reset, list_copy_tail(instant->events, i + 1));
		return;
	}
}

/* Without history, the stored row is then a later one. */
static bool
has_later_mark(const ScdPast *past, const ScdChange *change)
{
	const List *newest = scd_past_next(past, change->entry, true);

	return newest != NIL && ((const ScdChange *) linitial(newest))->time > change->time;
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
	instant->since = SCD_NEVER;
	if (previous != NULL)
		instant->former = scd_change_is_gone(previous) ? NULL : previous;
	/* Within a grain, and without history, a stored instant has replaced what came before it. */
	else if (stored != NULL && (!dim->has_history || (scd_period_has_grain(dim) &&
													  scd_position_is_outcome(&stored->position) &&
													  stored->position.held_since != SCD_NEVER)))
	{
		instant->since = stored->position.held_since;
		unknown->position.new_row = stored->position.former;
		instant->former = scd_change_is(stored, SCD_POSITION_WAS_HELD) ? unknown : NULL;
	}
	else
	{
		const ScdRow *version;

		unknown->origin = SCD_CHANGE_MARKED;
		unknown->time = stored ? scd_time_before(dim, scd_period_cut(dim, at)) : at;
		version = scd_past_version(instant->past, unknown->entry, unknown->time);
		if (version == NULL || (!dim->has_history && has_later_mark(instant->past, unknown)))
			return;
		instant->former = unknown;
		if (!dim->has_history || scd_row_start(dim, version) == scd_period_cut(dim, at))
			instant->since = at;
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
	const ScdChange *next = list_nth(instant->events, index + 1);

	return scd_change_is(read, SCD_POSITION_SNAPSHOT) &&
		   (read->position.offset == NULL ||
			scd_positions_share_offset(&read->position, &next->position));
}

/* A redaction leaves of an instant only its last event, which may be the end of another row. */
static bool
stands_for_row(const ScdChange *event)
{
	return scd_change_is(event, SCD_POSITION_RESETS) && scd_change_is(event, SCD_POSITION_HELD) &&
		   !scd_change_is(event, SCD_POSITION_BEGINS);
}

/* A redacted instant cannot be replayed, so its last transaction can take no more events. */
static void
require_hashes(const Instant *instant)
{
	const ScdDimension *dim = instant->past->load->dim;
	const ScdChange *stored = instant->stored;

	if (stored == NULL || !scd_change_is(stored, SCD_POSITION_REDACTED))
		return;
	for (int i = instant->last; i >= instant->first; i--)
	{
		const ScdChange *event = nth(instant, i);
		bool is_new = event->position.time == stored->position.time;

		if (event != stored && scd_change_is(event, SCD_POSITION_RESETS))
			return;
		for (int j = instant->first; is_new && j <= instant->last; j++)
			is_new = nth(instant, j)->origin == SCD_CHANGE_GIVEN ||
					 !scd_changes_are_one_event(nth(instant, j), event);
		if (is_new && event->origin == SCD_CHANGE_GIVEN)
			ereport(
				ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg(
					"key %s of dimension %s was redacted in the middle of a transaction of its source",
					scd_row_key_text(dim, event->entry), dim->name),
				errdetail(
					"Its events at %s came in two loads, and their rows can no longer be told apart.",
					scd_time_text(event->time)),
				errhint(
					"Take the key back to that time with scd_rewind, load the whole transaction, and redact again."));
	}
}

/* For an old row that is unlike the only row that is known, and may be made of defaults. */
static void
require_no_unseen_row(const Instant *instant, const ScdChange *event)
{
	const ScdDimension *dim = instant->past->load->dim;

	if (instant->first > 0 || instant->past->has_snapshot ||
		scd_change_is(event, SCD_POSITION_BEGINS) || !scd_change_is(event, SCD_POSITION_HAS_VALUES))
		return;
	ereport(
		ERROR, errcode(ERRCODE_DATA_EXCEPTION),
		errmsg("cannot tell which row of key %s of dimension %s is deleted",
			   scd_row_key_text(dim, event->entry), dim->name),
		errdetail(
			"At %s the key gets a row, and loses one with other values. Those are either defaults, or of a row that no load gave.",
			scd_time_text(event->time)),
		errhint(
			"Load these events together with the key's earlier ones, or after a snapshot. Without REPLICA IDENTITY FULL, you can also cut the old row down to its key in a query."));
}

/* Returns the change that brought the row that is left, or NULL. */
static ScdChange *
replay(const Instant *instant)
{
	ScdChange *former = instant->former;
	bool is_ended = false;
	bool is_first = true;
	List *rows = NIL;
	ListCell *cell;

	foreach (cell, instant->events)
	{
		ScdChange *event = lfirst(cell);
		int index = foreach_current_index(cell);
		bool is_last =
			index + 1 == list_length(instant->events) || ends_transaction(instant, index);

		if (scd_change_is(event, SCD_POSITION_RESETS))
		{
			former = stands_for_row(event) ? event : NULL;
			is_ended = true;
		}
		else if (scd_change_is(event, SCD_POSITION_ENDS))
		{
			int row = find_row(rows, event->position.old_row);

			if (row >= 0)
				rows = list_delete_nth_cell(rows, row);
			else
			{
				if (is_first && !is_ended && rows != NIL && former == NULL &&
					scd_change_is(event, SCD_POSITION_DOUBTFUL))
					require_no_unseen_row(instant, event);
				/* No other row can be meant: the old row is not whole, or an update is missing. */
				if (rows != NIL && former == NULL &&
					(scd_change_is(event, SCD_POSITION_DOUBTFUL) ||
					 (is_ended &&
					  scd_change_is(linitial(rows), SCD_POSITION_ENDS | SCD_POSITION_RESETS))))
					rows = list_delete_first(rows);
				former = NULL;
				is_ended = true;
			}
		}
		if (scd_change_is(event, SCD_POSITION_BEGINS) &&
			(is_last || !may_have_seen_next(instant, index)))
			rows = lappend(rows, event);
		if (is_last)
		{
			former = rows ? llast(rows) : former;
			rows = NIL;
			is_ended = is_first = false;
		}
	}
	return former;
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
	outcome.sent_ms = stored->position.sent_ms;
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
	require_hashes(&instant);
	forget_early_events(&instant);
	top = llast(instant.events);
	is_alone = list_length(instant.events) == 1 && top->position.earlier_size == 0;
	if ((list_length(instant.events) == 1 && scd_change_is(top, SCD_POSITION_RESETS)) ||
		(is_alone && !scd_period_has_grain(dim) &&
		 (dim->has_history || scd_change_is(top, SCD_POSITION_ENDS))))
		return NULL;
	find_former(&instant);
	/* A row that overwrites another in the table may only have joined it, so its mark says that. */
	if (is_alone && !scd_position_is_outcome(&top->position) && instant.since == SCD_NEVER)
		return NULL;
	row = replay(&instant);
	values = row ? with_values(&instant, row) : NULL;
	if (row != NULL && values == NULL)
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("the row that key %s of dimension %s is left with is not known",
				   scd_row_key_text(dim, top->entry), dim->name),
			errdetail(
				"By its events up to %s, several rows had the key at once, and an earlier load kept the values of another.",
				scd_time_text(top->at)),
			errhint("Load these events together with the key's earlier ones."));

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
		const ScdChange *change = list_nth(instant.events, i);
		ScdPosition event = change->position;

		event.flags &= ~((stands_for_row(change) ? 0 : SCD_POSITION_HELD) | SCD_POSITION_WAS_HELD);
		event.revision = event.sent_ms = 0;
		earlier = lappend(earlier, DatumGetPointer(scd_position_tiebreak(&event)));
	}
	scd_position_set_earlier(&position, earlier);
	if (instant.stored != NULL && says_the_same(position, instant.stored) &&
		(values == NULL || position.holder != 0 || values->origin != SCD_CHANGE_GIVEN))
		return NULL;

	outcome = palloc(sizeof(ScdChange));
	if (values != NULL)
		(void) scd_change_entry(past, values, top->at);
	*outcome = values ? *values : *top;
	outcome->origin = SCD_CHANGE_GIVEN;
	outcome->time = outcome->at = top->at;
	scd_change_set_position(outcome, position);
	return outcome;
}

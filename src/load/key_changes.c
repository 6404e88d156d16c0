/*
 * key_changes.c
 *		Gives a changed key the values that its event leaves out, from the key that it had before.
 *
 * The timeline knows one key at a time, so the changes of both keys wait in memory
 * until all are read. Each value is then that of the former key's last event that gave
 * it, in the load or in the dimension. Where that cannot be known, the row is bad.
 *
 * Nothing stored leads from the former key to the new one. So the former key's mark only
 * says which values went, and a late event that would have changed them is refused.
 */
#include "postgres.h"

#include "layout/instants.h"
#include "load/changes.h"
#include "source/intake.h"
#include "utils/hsearch.h"

typedef struct Move
{
	uint64 pair;
	List *former; /* the changes of the former key */
	ScdChange *end;
	bool is_ambiguous;
} Move;

struct ScdKeyChanges
{
	const ScdPast *past;
	MemoryContext context;
	HTAB *by_pair; /* NULL while there are none */
	/* The times of those whose other half may be stored. */
	TimestampTz from;
	TimestampTz until;
	List *held;
};

/* What the dimension has of a key just before an event. */
typedef struct Before
{
	const ScdRow *version;
	List *changes;		/* from the highest down */
	bool is_passed;		/* the event's instant has it, or a later one */
	bool may_lack_some; /* and so no longer has what came earlier in that instant */
} Before;

ScdKeyChanges *
scd_key_changes_begin(const ScdPast *past)
{
	ScdKeyChanges *moves = palloc(sizeof(ScdKeyChanges));

	*moves = (ScdKeyChanges){past, CurrentMemoryContext, .from = SCD_FOREVER, .until = SCD_NEVER};
	return moves;
}

void
scd_key_changes_expect(ScdKeyChanges *moves, uint64 pair, TimestampTz at, bool has_end)
{
	HASHCTL control = {.keysize = sizeof(uint64),
					   .entrysize = sizeof(Move),
					   .hcxt = moves->context};

	if (moves->by_pair == NULL)
		moves->by_pair =
			hash_create("scd changed keys", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	*(Move *) hash_search(moves->by_pair, &pair, HASH_ENTER, NULL) = (Move){pair};
	if (has_end)
		return;
	moves->from = Min(moves->from, at);
	moves->until = Max(moves->until, at);
}

static Move *
move_of(const ScdKeyChanges *moves, const ScdChange *change)
{
	return change->position.pair
			   ? hash_search(moves->by_pair, &change->position.pair, HASH_FIND, NULL)
			   : NULL;
}

static void
recall_ends(const ScdKeyChanges *moves, ScdRow *mark, ScdEntrySink sink)
{
	const ScdDimension *dim = moves->past->load->dim;
	ScdRow *key = scd_row_make(dim->desc->natts);
	const ScdChange *end;

	if (scd_mark_time(dim, mark) < moves->from || scd_mark_time(dim, mark) > moves->until)
		return;
	scd_side_row_key(dim, mark, key);
	end = linitial(scd_past_changes(moves->past, mark, key));
	if (scd_change_is_gone(end) && end->position.pair % 2 != 0 && move_of(moves, end) != NULL)
		sink.add(sink.context, scd_entry_gone(dim, key, end->time, end->tiebreak));
}

/* No index leads from a position to a key, but few loads begin within a key's change. */
void
scd_key_changes_recall(ScdKeyChanges *moves, ScdEntrySink sink)
{
	ScdRow *mark;

	if (moves->from <= moves->until)
		foreach_row (mark, scd_marks_scan(moves->past->load->writer))
			recall_ends(moves, mark, sink);
}

bool
scd_key_changes_hold(ScdKeyChanges *moves, const List *changes)
{
	const ScdDimension *dim = moves->past->load->dim;
	bool must_wait = false;
	MemoryContext caller;
	List *copies = NIL;
	ListCell *cell;

	foreach (cell, moves->by_pair ? changes : NIL)
		must_wait |= move_of(moves, lfirst(cell)) != NULL;
	if (!must_wait)
		return false;
	caller = MemoryContextSwitchTo(moves->context);
	foreach (cell, changes)
		copies =
			lappend(copies,
					scd_change_of(dim, scd_entry_copy(dim, ((ScdChange *) lfirst(cell))->entry)));
	moves->held = lappend(moves->held, copies);
	MemoryContextSwitchTo(caller);
	foreach (cell, copies)
	{
		Move *move = scd_change_is_gone(lfirst(cell)) ? move_of(moves, lfirst(cell)) : NULL;

		if (move != NULL)
			*move = (Move){move->pair, copies, lfirst(cell),
						   move->is_ambiguous || (move->former && move->former != copies)};
	}
	return true;
}

static bool
gives(const ScdChange *change, int position)
{
	return change->origin != SCD_CHANGE_LISTED && !bms_is_member(position, change->lacks);
}

static Before
read_before(const ScdPast *past, const ScdChange *event, const Bitmapset *wanted)
{
	const ScdDimension *dim = past->load->dim;
	Before before = {0};
	TimestampTz at = event->time;
	List *stored;

	for (bool is_first = true;
		 !bms_is_empty(wanted) && (stored = scd_past_next(past, event->entry, is_first)) != NIL;
		 is_first = false)
	{
		const ScdChange *top = linitial(stored);
		TimestampTz instant = scd_period_cut(dim, top->time);
		ListCell *cell;

		if (scd_change_compare(top, event) >= 0)
		{
			if (instant > event->time)
				continue;
			before.is_passed = true;
			before.may_lack_some |= !scd_changes_are_one_event(top, event) ||
									scd_change_is(top, SCD_POSITION_OVERWRITES);
			at = scd_time_before(dim, instant);
			continue;
		}
		at = Max(at, top->time);
		before.changes = list_concat(before.changes, stored);
		foreach (cell, stored)
			if (((ScdChange *) lfirst(cell))->origin != SCD_CHANGE_LISTED)
				wanted = bms_intersect(wanted, ((ScdChange *) lfirst(cell))->lacks);
	}
	before.version = scd_past_version(past, event->entry, at);
	return before;
}

static void inherit(ScdKeyChanges *moves, ScdChange *change);

/* The last change in the load that gave the former key this column, unless a stored one did later. */
static const ScdChange *
last_giver(ScdKeyChanges *moves, const Move *move, const Before *before, int position)
{
	const ScdChange *last = NULL;
	ListCell *cell;

	foreach (cell, move->former)
	{
		ScdChange *change = lfirst(cell);

		if (scd_change_compare(change, move->end) >= 0 ||
			(last && scd_change_compare(change, last) <= 0))
			continue;
		inherit(moves, change);
		last = gives(change, position) ? change : last;
	}
	foreach (cell, last ? before->changes : NIL)
		if (gives(lfirst(cell), position) && scd_change_compare(lfirst(cell), last) > 0)
			return NULL;
	return last;
}

static uint32
bit_of(const ScdDimension *dim, int position)
{
	return (uint32) 1 << (uint32) dim->columns[position].slot % 32;
}

static void
revise(const ScdPast *past, ScdChange *change, uint32 passed_on)
{
	change->position.revision = past->revision;
	change->position.passed_on |= passed_on;
	scd_change_set_position(change, change->position);
}

/* In a replay the dimension has moved on, and has the values already. */
static void
inherit(ScdKeyChanges *moves, ScdChange *change)
{
	const ScdPast *past = moves->past;
	const ScdDimension *dim = past->load->dim;
	const Move *move;
	const Bitmapset *lacks;
	Before former = {0};
	const ScdRow *stored = NULL;
	bool is_passed;
	bool is_complete = true;

	if (!scd_change_is(change, SCD_POSITION_INHERITS))
		return;
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	move = move_of(moves, change);
	move = move->end == NULL || move->is_ambiguous ? NULL : move;
	lacks = bms_copy(change->lacks);
	change->position.flags &= ~SCD_POSITION_INHERITS;
	change->position.pair = 0;
	scd_change_set_position(change, change->position);
	is_passed = read_before(past, change, lacks).is_passed;
	if (is_passed)
		stored = scd_past_version(past, change->entry, change->time);
	if (move != NULL)
		former = read_before(past, move->end, lacks);

	for (int position = -1; (position = bms_next_member(lacks, position)) >= 0;)
	{
		bool is_loaded = is_passed && (stored == NULL || !stored->isnull[position]);
		const ScdChange *giver = move ? last_giver(moves, move, &former, position) : NULL;
		const ScdRow *from =
			giver ? (scd_change_is_gone(giver) ? NULL : giver->entry) : former.version;

		if (move != NULL)
			revise(past, move->end, bit_of(dim, position));
		if (from == NULL || (is_loaded && giver == NULL && former.is_passed) ||
			(former.may_lack_some && (is_loaded || giver == NULL)))
		{
			is_complete &= is_loaded;
			continue;
		}
		scd_row_take(change->entry, from, (ScdColumnList){1, &position});
		change->lacks = bms_del_member(change->lacks, position);
		if (stored != NULL && !scd_rows_equal_at(dim, position, stored, from))
			revise(past, change, 0);
	}
	if (!is_complete && past->load->options.missing_columns == SCD_MISSING_ERROR)
	{
		scd_refuse_entry(
			past->load, change->entry,
			scd_fault(
				ERRCODE_UNDEFINED_COLUMN,
				"the event changes a key, and leaves out values that are not known of the former key",
				"Load it together with the former key's events, or give missing_columns => 'null'. "
				"With REPLICA IDENTITY FULL on the source table, events hold all values."));
		change->is_refused = true;
	}
}

List *
scd_key_changes_complete(ScdKeyChanges *moves)
{
	ListCell *key;
	ListCell *cell;

	foreach (key, moves->held)
		foreach (cell, lfirst(key))
			inherit(moves, lfirst(cell));
	foreach (key, moves->held)
	{
		List *kept = NIL;

		foreach (cell, lfirst(key))
			if (!((const ScdChange *) lfirst(cell))->is_refused)
				kept = lappend(kept, lfirst(cell));
		lfirst(key) = kept;
	}
	return moves->held;
}

static ScdChange *
nth(const List *changes, int index)
{
	return list_nth(changes, index);
}

/* Returns the index of a new change that would have given the new key another value, or -1. */
static int
find_late_giver(const ScdPast *past, const List *changes, int index)
{
	const ScdDimension *dim = past->load->dim;
	const ScdChange *end = nth(changes, index);
	TimestampTz before = scd_time_before(dim, scd_period_cut(dim, end->time));

	for (int i = 0; i < dim->loaded.count; i++)
	{
		int position = dim->loaded.positions[i];
		int giver = index - 1;
		const ScdChange *change;
		const ScdRow *version;

		if ((end->position.passed_on & bit_of(dim, position)) == 0)
			continue;
		while (giver >= 0 && (scd_changes_are_one_event(nth(changes, giver), end) ||
							  !gives(nth(changes, giver), position)))
			giver--;
		change = giver >= 0 ? nth(changes, giver) : end;
		if (change->origin != SCD_CHANGE_GIVEN || scd_change_is_gone(change) ||
			(giver > 0 && nth(changes, giver - 1)->origin != SCD_CHANGE_GIVEN &&
			 scd_changes_are_one_event(nth(changes, giver - 1), change)) ||
			(change->time > before && scd_change_is(end, SCD_POSITION_OVERWRITES)))
			continue;
		version = scd_past_version(past, change->entry, Min(change->time, before));
		if (version == NULL || !scd_rows_equal_at(dim, position, version, change->entry))
			return giver;
	}
	return -1;
}

/* The copies of an end run from "first" to "last". Returns whether the load passes values on. */
static bool
note_end(const ScdPast *past, const List *changes, int first, int last)
{
	const ScdDimension *dim = past->load->dim;
	const ScdChange *previous = first > 0 ? nth(changes, first - 1) : NULL;
	const ScdChange *stored = NULL;
	bool overwrites =
		previous != NULL && !scd_change_is_gone(previous) &&
		scd_period_cut(dim, previous->at) == scd_period_cut(dim, nth(changes, first)->at);
	bool passes_on = false;

	for (int i = first; i <= last; i++)
		stored = nth(changes, i)->origin == SCD_CHANGE_MARKED ? nth(changes, i) : stored;
	overwrites |= stored != NULL && scd_change_is(stored, SCD_POSITION_OVERWRITES);
	for (int i = first; i <= last; i++)
	{
		ScdChange *end = nth(changes, i);

		if (end->origin != SCD_CHANGE_GIVEN || end->position.pair == 0)
			continue;
		passes_on |= end->position.passed_on != 0;
		if (stored != NULL && end->position.passed_on == stored->position.passed_on)
			end->position.revision = Min(end->position.revision, stored->position.revision / 2 * 2);
		end->position.flags |= overwrites ? SCD_POSITION_OVERWRITES : 0;
		scd_change_set_position(end, end->position);
	}
	return passes_on;
}

List *
scd_key_changes_guard(const ScdPast *past, List *changes)
{
	for (int last = list_length(changes) - 1, first; last >= 0; last = first - 1)
	{
		int late;

		for (first = last;
			 first > 0 && scd_changes_are_one_event(nth(changes, first - 1), nth(changes, last));)
			first--;
		if (nth(changes, last)->position.pair == 0 || note_end(past, changes, first, last))
			continue;
		for (; nth(changes, last)->position.passed_on != 0 &&
			   (late = find_late_giver(past, changes, last)) >= 0;
			 first--, last--)
		{
			scd_refuse_entry(
				past->load, nth(changes, late)->entry,
				scd_fault(
					ERRCODE_DATA_EXCEPTION,
					"the event gives a value that the row has since taken along to another key",
					"Load it together with the events that changed the key."));
			changes = list_delete_nth_cell(changes, late);
		}
	}
	return changes;
}

/*
 * changes.c
 *		One key's change events, from the source and from its marks.
 */
#include "postgres.h"

#include "layout/instants.h"
#include "load/changes.h"
#include "source/load.h"
#include "timeline/observation.h"

ScdPast
scd_past_begin(ScdLoad *load)
{
	return (ScdPast){load, scd_times_last(load->writer, SCD_FORMER_POSITIONS, NULL),
					 load->trail ? 2 * load->trail->revision : PG_INT64_MAX - 1,
					 scd_times(load->writer)->newest_snapshot != SCD_NEVER ||
						 scd_times_last(load->writer, SCD_LAST_READ, NULL) != SCD_NEVER};
}

ScdRow *
scd_past_version(const ScdPast *past, const ScdRow *key, TimestampTz at)
{
	ScdLoad *load = past->load;
	ScdRow *version;

	at = scd_period_cut(load->dim, at);
	version = scd_version_from(load->writer, key, at);
	if (version == NULL || scd_is_member(load->writer, version))
		return NULL;
	return at < scd_row_end(load->dim, version) ? version : NULL;
}

static ScdChange *
make_change(ScdChangeOrigin origin, ScdRow *entry, TimestampTz time, Datum tiebreak)
{
	ScdChange *change = palloc(sizeof(ScdChange));

	*change = (ScdChange){origin, time, time, tiebreak, scd_position_of(tiebreak), entry};
	return change;
}

static bool
is_of_event(const ScdPast *past, const ScdObservation *known, ScdRank rank)
{
	return rank.elapsed != SCD_NOT_GIVEN && !rank.tiebreak.isnull &&
		   (known->at + rank.elapsed <= past->former_until ||
			scd_tiebreak_is_position(rank.tiebreak.value));
}

static ScdChange *
stored_change(const ScdDimension *dim, ScdChangeOrigin origin, const ScdObservation *known,
			  ScdRank rank)
{
	ScdChange *change =
		make_change(origin, known->row, known->at + rank.elapsed, rank.tiebreak.value);

	for (int i = 0; known->givers != NULL && i < dim->loaded.count; i++)
		if (!scd_ranks_equal(known->givers->of[dim->loaded.positions[i]], rank))
			change->lacks = bms_add_member(change->lacks, dim->loaded.positions[i]);
	return change;
}

List *
scd_past_changes(const ScdPast *past, const ScdRow *mark, ScdRow *key)
{
	const ScdDimension *dim = past->load->dim;
	ScdObservation known = scd_observation_of_mark(dim, mark);
	ScdChange *top;
	const Bitmapset *left;
	List *changes;
	List *listed;
	ListCell *cell;

	known.row = key;
	if (!is_of_event(past, &known, scd_observation_rank(dim, &known, SCD_PRESENCE)))
	{
		top = palloc(sizeof(ScdChange));
		*top = (ScdChange){SCD_CHANGE_MARKED, scd_mark_time(dim, mark),
						   .position.flags = SCD_POSITION_BEGINS, .entry = key};
		return list_make1(top);
	}
	top = stored_change(dim, SCD_CHANGE_MARKED, &known,
						scd_observation_rank(dim, &known, SCD_PRESENCE));
	changes = list_make1(top);
	left = top->lacks;
	for (int position = -1; (position = bms_next_member(left, position)) >= 0;)
		if (is_of_event(past, &known, known.givers->of[position]))
		{
			ScdChange *giver =
				stored_change(dim, SCD_CHANGE_GIVER, &known, known.givers->of[position]);

			changes = lappend(changes, giver);
			left = bms_intersect(left, giver->lacks);
		}
	listed = scd_position_earlier(&top->position);
	foreach (cell, listed)
		changes = lappend(changes, make_change(SCD_CHANGE_LISTED, key, top->time,
											   PointerGetDatum(lfirst(cell))));
	return changes;
}

List *
scd_past_next(const ScdPast *past, ScdRow *key, bool is_first)
{
	const ScdRow *mark = scd_marks_back(past->load->writer, is_first ? key : NULL);

	return mark ? scd_past_changes(past, mark, key) : NIL;
}

ScdChange *
scd_change_of(const ScdDimension *dim, ScdRow *entry)
{
	ScdChange *change = make_change(SCD_CHANGE_GIVEN, entry, scd_entry_time(dim, entry),
									entry->values[SCD_ENTRY_TIEBREAK(dim)]);

	change->lacks = scd_entry_kept(dim, entry);
	change->has_values = true;
	if (!entry->isnull[SCD_ENTRY_ARRIVAL(dim)])
		change->arrival = DatumGetInt64(entry->values[SCD_ENTRY_ARRIVAL(dim)]);
	return change;
}

void
scd_change_set_position(ScdChange *change, ScdPosition position)
{
	change->position = position;
	change->tiebreak = scd_position_tiebreak(&position);
}

ScdRow *
scd_entry_gone(const ScdDimension *dim, const ScdRow *key, TimestampTz at, Datum tiebreak)
{
	ScdRow *entry = scd_entry_make(dim, key, at, SCD_ENTRY_GONE);

	scd_row_set(entry, SCD_ENTRY_TIEBREAK(dim), tiebreak);
	return entry;
}

ScdRow *
scd_change_entry(const ScdPast *past, ScdChange *change, TimestampTz at)
{
	const ScdDimension *dim = past->load->dim;
	ScdRow *entry = scd_entry_gone(dim, change->entry, at, change->tiebreak);

	if (scd_change_is_gone(change))
		return entry;
	if (!change->has_values)
	{
		ScdRow *version = scd_past_version(past, entry, change->time);

		if (version == NULL)
			return entry;
		change->entry = version;
		change->has_values = true;
	}
	scd_entry_stamp(dim, entry, at, SCD_ENTRY_PRESENT);
	scd_row_take(entry, change->entry, dim->loaded);
	for (int position = -1; (position = bms_next_member(change->lacks, position)) >= 0;)
	{
		entry->isnull[position] = true;
		scd_entry_keep(dim, entry, position);
	}
	return entry;
}

/*
 * Whether the clock leaves no doubt that a change follows a read, whatever their positions.
 * A read does not say which server's log it means. And a transaction can write before a slot's
 * snapshot and commit just after it, which Debezium tells of all but the first that it streams.
 */
static bool
follows_read(const ScdChange *change, const ScdChange *read)
{
	return scd_change_is(read, SCD_POSITION_SNAPSHOT) && read->position.log != SCD_LOG_TIEBREAK &&
		   change->position.offset != NULL &&
		   change->time - read->time >=
			   (scd_change_is(change, SCD_POSITION_FIRST) ? -USECS_PER_MINUTE : USECS_PER_HOUR);
}

int
scd_change_compare(const ScdChange *a, const ScdChange *b)
{
	int order;

	if (!scd_positions_comparable(&a->position, &b->position))
		return (a->time > b->time) - (a->time < b->time);
	order = scd_position_compare(&a->position, &b->position);
	/* The reads of one snapshot, and what it lacks, can be hours apart. */
	if (order == 0 ||
		(scd_change_is(a, SCD_POSITION_SNAPSHOT) && scd_change_is(b, SCD_POSITION_SNAPSHOT) &&
		 scd_positions_share_offset(&a->position, &b->position)))
		return order;
	return follows_read(a, b) ? 1 : follows_read(b, a) ? -1 : order;
}

/*
 * A connector sends a snapshot's reads before the changes that follow them, however slow it is.
 * That holds in any order of arrival, and goes by one clock.
 */
bool
scd_read_is_of_new_log(const ScdChange *read, const ScdChange *higher)
{
	return scd_change_is(read, SCD_POSITION_SNAPSHOT) && read->time > higher->time &&
		   higher->position.sent_ms != 0 &&
		   read->position.sent_ms - higher->position.sent_ms > USECS_PER_MINUTE / 1000;
}

/*
 * A feed keeps a key's events in order, so one that also arrives later has two witnesses against
 * the log. But a read's clock can be hours ahead of the changes that follow it.
 */
bool
scd_change_is_far_behind(const ScdChange *change, const ScdChange *higher)
{
	bool came_later = change->arrival > higher->arrival &&
					  (higher->arrival != 0 || higher->origin != SCD_CHANGE_GIVEN);
	bool clock_tells =
		change->position.offset != NULL && (!scd_change_is(change, SCD_POSITION_SNAPSHOT) ||
											scd_change_is(higher, SCD_POSITION_SNAPSHOT));

	if (scd_read_is_of_new_log(change, higher))
		return true;
	return change->position.log != SCD_LOG_TIEBREAK &&
		   change->time - higher->time >
			   (came_later && clock_tells ? USECS_PER_MINUTE : USECS_PER_DAY);
}

void
scd_refuse_order(const ScdPast *past, const ScdChange *change, const ScdChange *higher)
{
	const ScdDimension *dim = past->load->dim;

	ereport(
		ERROR, errcode(ERRCODE_DATA_EXCEPTION),
		errmsg("the order of two events for dimension %s cannot be told", dim->name),
		errdetail(
			change->position.offset
				? "Key %s has an event at %s that is earlier in the log than one at %s."
				: "Key %s has a snapshot read at %s without a position, which differs from its event at %s.",
			scd_row_key_text(dim, change->entry), scd_time_text(change->time),
			scd_time_text(higher->time)),
		errhint(
			"Name a column with the order of the events, such as the topic's offset, in \"tiebreak\". "
			"If the source's log began anew, scd_prune can remove the marks that hold the old positions."));
}

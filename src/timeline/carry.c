/*
 * carry.c
 *		Completes a key's observations, so that the rule sees only whole rows.
 *
 * A column has the value of the latest observation that gave it. So a new value
 * is carried forward, through new observations and stored instants alike, until
 * one of them gives that column. A stored instant that it passes is observed
 * again, with that value. Whatever is not carried is right as it is stored.
 *
 * Only a mark's detail can say that an instant lacked a column. Every other
 * instant ends the walk, so full rows never go beyond the next one.
 */
#include "postgres.h"

#include "layout/instants.h"
#include "miscadmin.h"
#include "timeline/carry.h"

/* Beyond an absence may lie a partial row whose mark was not read. */
static bool
may_meet_partial_mark(const ScdTimeline *timeline)
{
	const ScdDimension *dim = timeline->dim;
	ListCell *cell;

	if (timeline->marks == NIL)
		return false;
	foreach (cell, timeline->marks)
		if (scd_mark_has_detail(dim, lfirst(cell)))
			return true;
	for (int i = 0; i < dim->loaded.count; i++)
		if (scd_column_outlasts_absence(dim, dim->loaded.positions[i]))
			return true;
	return false;
}

ScdCarry
scd_carry_begin(ScdTimeline *timeline, ScdObservation *observations, int count)
{
	ScdCarry carry = {timeline, may_meet_partial_mark(timeline), observations, .capacity = count};

	for (int i = 0; i < count; i++)
		carry.is_needed |= observations[i].givers != NULL;
	if (carry.is_needed)
	{
		carry.observations = palloc(count * sizeof(ScdObservation));
		carry.values = scd_row_make(timeline->dim->desc->natts);
	}
	return carry;
}

static void
append(ScdCarry *carry, const ScdObservation *observation)
{
	if (carry->count == carry->capacity)
	{
		Assert(carry->is_needed);
		carry->capacity *= 2;
		carry->observations =
			repalloc(carry->observations, carry->capacity * sizeof(ScdObservation));
	}
	carry->observations[carry->count++] = *observation;
}

static void
take_carried(const ScdCarry *carry, ScdRow *row, int position)
{
	scd_row_take(row, carry->values, (ScdColumnList){1, &position});
}

/* Returns whether any column is left. */
static bool
drop_given(ScdCarry *carry, const ScdObservation *stored)
{
	if (stored->givers != NULL && stored->givers->is_correction)
		carry->columns = bms_del_members(carry->columns, carry->wiped);
	for (int position = -1; (position = bms_next_member(carry->columns, position)) >= 0;)
		if (scd_observation_gives(carry->timeline->dim, stored, position))
			carry->columns = bms_del_member(carry->columns, position);
	return !bms_is_empty(carry->columns);
}

static void
observe_again(ScdCarry *carry, const ScdObservation *stored)
{
	const ScdDimension *dim = carry->timeline->dim;
	ScdRow *row = NULL;

	for (int position = -1; (position = bms_next_member(carry->columns, position)) >= 0;)
	{
		if (scd_rows_equal_at(dim, position, stored->row, carry->values))
			continue;
		row = row ? row : scd_row_copy(stored->row, dim->desc->natts);
		take_carried(carry, row, position);
	}
	if (row != NULL)
		append(carry, &(ScdObservation){stored->at, row, .tiebreak.isnull = true,
										.givers = stored->givers, .is_news = true});
}

void
scd_carry_until(ScdCarry *carry, TimestampTz until)
{
	ScdTimeline *timeline = carry->timeline;

	while (!bms_is_empty(carry->columns))
	{
		TimestampTz at = scd_timeline_next_instant(timeline, carry->at);
		ScdObservation stored;

		CHECK_FOR_INTERRUPTS();
		if (at >= until)
			return;
		stored = scd_timeline_recall(timeline, at);
		if (!drop_given(carry, &stored) || (until == SCD_FOREVER && timeline->marks == NIL))
			return;
		timeline->read_beyond(timeline, at);
		stored = scd_timeline_recall(timeline, at);
		if (drop_given(carry, &stored) && !stored.gone)
			observe_again(carry, &stored);
		carry->at = at;
	}
}

static void
fill(const ScdCarry *carry, ScdObservation *observation, int position)
{
	const ScdTimeline *timeline = carry->timeline;
	const ScdRow *from = scd_timeline_version_at(timeline, observation->at);

	if (bms_is_member(position, carry->columns))
	{
		from = carry->values;
		observation->is_news = true;
	}
	else if (from == NULL && timeline->versions != NIL &&
			 scd_column_outlasts_absence(timeline->dim, position))
		from = llast(timeline->versions);
	if (from != NULL)
		scd_row_take(observation->row, from, (ScdColumnList){1, &position});
	else
		observation->row->isnull[position] = true;
}

Bitmapset *
scd_carry_complete(const ScdCarry *carry, ScdObservation *observation, const ScdObservation *stored,
				   bool amends)
{
	const ScdDimension *dim = carry->timeline->dim;
	Bitmapset *own = NULL;

	observation->is_news =
		stored != NULL && scd_observation_lead(dim, observation, stored, SCD_PRESENCE) > SCD_LEVEL;
	for (int i = 0; carry->is_needed && i < dim->loaded.count; i++)
	{
		int position = dim->loaded.positions[i];
		ScdLead lead = scd_observation_gives(dim, observation, position) ? SCD_AHEAD : SCD_BEHIND;

		if (stored != NULL)
			lead = scd_observation_lead(dim, observation, stored, position);
		observation->is_news |= lead > SCD_LEVEL;
		if (lead > SCD_LEVEL ||
			(lead == SCD_LEVEL && (amends || dim->columns[position].role == SCD_ROLE_TYPE2)))
			own = bms_add_member(own, position);
	}
	if (stored != NULL)
		scd_observation_combine(dim, observation, stored);
	for (int i = 0; observation->givers != NULL && i < dim->loaded.count; i++)
		if (!scd_observation_gives(dim, observation, dim->loaded.positions[i]))
			fill(carry, observation, dim->loaded.positions[i]);
	return own;
}

void
scd_carry_add(ScdCarry *carry, const ScdObservation *observation, const Bitmapset *own)
{
	append(carry, observation);
	if (!carry->is_needed)
		return;
	carry->at = observation->at;
	(void) drop_given(carry, observation);
	carry->columns = bms_add_members(carry->columns, own);
	carry->wiped = (observation->gone ? bms_add_members : bms_del_members)(carry->wiped, own);
	if (observation->givers != NULL)
		carry->wiped = bms_join(carry->wiped, bms_intersect(own, observation->givers->wiped));
	for (int position = -1; (position = bms_next_member(own, position)) >= 0;)
	{
		carry->values->values[position] = observation->row->values[position];
		carry->values->isnull[position] = observation->gone || observation->row->isnull[position];
	}
}

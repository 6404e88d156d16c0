/*
 * observation.c
 *		Combines the observations of one key at one instant.
 *
 * Each column goes to the highest row that gave it, and presence to the highest
 * of all. "Gone" gives a null for every column. Taking a maximum depends neither
 * on order nor on grouping, and so a stored instant can stand in for its rows.
 */
#include "postgres.h"

#include "layout/position.h"
#include "timeline/observation.h"

static const ScdRank not_given = {SCD_NOT_GIVEN, {.isnull = true}};

/* A value that all versions share is kept while the key is gone: a null would wipe them all. */
bool
scd_column_outlasts_absence(const ScdDimension *dim, int position)
{
	return dim->has_history && dim->columns[position].in_every_version;
}

ScdRank
scd_observation_rank(const ScdDimension *dim, const ScdObservation *observation, int position)
{
	if (position != SCD_PRESENCE && observation->givers != NULL)
		return observation->givers->of[position];
	if (position != SCD_PRESENCE && observation->gone && scd_column_outlasts_absence(dim, position))
		return not_given;
	return (ScdRank){observation->elapsed, observation->tiebreak};
}

static ScdGivers *
givers_of(const ScdDimension *dim, const ScdObservation *observation)
{
	ScdGivers *givers = palloc(offsetof(ScdGivers, of) + dim->desc->natts * sizeof(ScdRank));

	givers->is_correction = false;
	givers->wiped = NULL;
	givers->snapshot = observation->givers ? observation->givers->snapshot : SCD_NOT_GIVEN;
	for (int i = 0; i < dim->desc->natts; i++)
		givers->of[i] = scd_observation_rank(dim, observation, i);
	return givers;
}

void
scd_observation_leave_out(const ScdDimension *dim, ScdObservation *observation, int position)
{
	if (observation->givers == NULL)
		observation->givers = givers_of(dim, observation);
	observation->givers->of[position] = not_given;
}

static ScdLead
lead_of(ScdRank a, ScdRank b)
{
	int order;

	if (a.elapsed < b.elapsed || a.elapsed == SCD_NOT_GIVEN)
		return SCD_BEHIND;
	if (a.elapsed > b.elapsed)
		return SCD_AHEAD;
	order = scd_tiebreak_compare(a.tiebreak, b.tiebreak);
	return order < 0 ? SCD_BEHIND : order > 0 ? SCD_AHEAD_BY_TIEBREAK : SCD_LEVEL;
}

ScdLead
scd_observation_lead(const ScdDimension *dim, const ScdObservation *a, const ScdObservation *b,
					 int position)
{
	Assert(a->at == b->at);
	return lead_of(scd_observation_rank(dim, a, position), scd_observation_rank(dim, b, position));
}

int
scd_observation_clash(const ScdDimension *dim, const ScdObservation *a, const ScdObservation *b,
					  ScdColumnList columns, ScdLead lead)
{
	const ScdObservation *gone = a->gone ? a : b;
	const ScdObservation *present = a->gone ? b : a;

	if (a->gone && b->gone)
		return SCD_NO_COLUMN;
	if (gone->gone && scd_observation_lead(dim, a, b, SCD_PRESENCE) == lead)
		return SCD_PRESENCE;
	/* Only below a higher row do the nulls of "gone" show. */
	if (gone->gone && scd_observation_lead(dim, gone, present, SCD_PRESENCE) != SCD_BEHIND)
		return SCD_NO_COLUMN;
	for (int i = 0; i < columns.count; i++)
	{
		int position = columns.positions[i];
		bool differs = gone->gone ? !present->row->isnull[position]
								  : !scd_rows_equal_at(dim, position, a->row, b->row);

		if (differs && scd_observation_lead(dim, a, b, position) == lead)
			return position;
	}
	return SCD_NO_COLUMN;
}

/* Where they are level, a tiebreak is worth keeping. */
static ScdRank
higher(ScdRank a, ScdRank b)
{
	ScdLead lead = lead_of(a, b);

	return lead == SCD_BEHIND || (lead == SCD_LEVEL && a.tiebreak.isnull) ? b : a;
}

bool
scd_ranks_equal(ScdRank a, ScdRank b)
{
	return a.tiebreak.isnull == b.tiebreak.isnull && lead_of(a, b) == SCD_LEVEL;
}

static void
take_value(ScdRow *row, const ScdObservation *from, int position)
{
	if (from->gone)
		row->isnull[position] = true;
	else
		scd_row_take(row, from->row, (ScdColumnList){1, &position});
}

void
scd_observation_combine(const ScdDimension *dim, ScdObservation *observation,
						const ScdObservation *other)
{
	ScdRank top = higher(scd_observation_rank(dim, observation, SCD_PRESENCE),
						 scd_observation_rank(dim, other, SCD_PRESENCE));
	bool is_behind = scd_observation_lead(dim, observation, other, SCD_PRESENCE) == SCD_BEHIND;
	bool gone = is_behind ? other->gone : observation->gone;
	ScdGivers *givers = NULL;

	if (!gone && (is_behind || observation->givers != NULL || other->givers != NULL))
	{
		bool has_one_giver = true;

		givers = givers_of(dim, observation);
		if (other->givers != NULL)
			givers->snapshot = Max(givers->snapshot, other->givers->snapshot);
		/* A truncation, or a snapshot that lacked the key, gave no more than "gone" does. */
		if (other->gone || observation->gone)
			givers->snapshot = Max(givers->snapshot, (other->gone ? other : observation)->elapsed);
		for (int i = 0; i < dim->loaded.count; i++)
		{
			int position = dim->loaded.positions[i];
			ScdRank rival = scd_observation_rank(dim, other, position);
			const ScdObservation *giver =
				lead_of(givers->of[position], rival) == SCD_BEHIND ? other : observation;

			if (observation->row != NULL)
				take_value(observation->row, giver, position);
			if (giver->gone || (giver->givers && bms_is_member(position, giver->givers->wiped)))
				givers->wiped = bms_add_member(givers->wiped, position);
			givers->of[position] = higher(givers->of[position], rival);
			has_one_giver &= scd_ranks_equal(givers->of[position], top);
		}
		givers = has_one_giver ? NULL : givers;
	}
	observation->gone = gone;
	observation->elapsed = top.elapsed;
	observation->tiebreak = top.tiebreak;
	observation->givers = givers;
}

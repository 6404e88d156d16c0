/*
 * observation.h
 *		What is known of one key at one instant, and how two such things combine.
 */
#ifndef SCD_OBSERVATION_H
#define SCD_OBSERVATION_H

#include "layout/period.h"
#include "nodes/bitmapset.h"

/* Orders the observations of one instant. */
typedef struct ScdRank
{
	int64 elapsed;			/* from the instant to the exact time; 0 unless the grain is coarse */
	NullableDatum tiebreak; /* see layout/tiebreak.c */
} ScdRank;

/* In place of a time that has elapsed. */
#define SCD_NOT_GIVEN (-1)

typedef struct ScdGivers
{
	int64 snapshot;		/* the instant's snapshots count no further, up to this elapsed time */
	bool is_correction; /* so the columns that it lacks keep their values if the key goes before */
	Bitmapset *wiped;	/* the columns that have the null of a lower "gone"; no mark keeps this */
	ScdRank of[FLEXIBLE_ARRAY_MEMBER]; /* by position: the row that gave the column */
} ScdGivers;

/* One source row, or all those of an instant. Zero suits every field after the tiebreak. */
typedef struct ScdObservation
{
	TimestampTz at; /* cut down to the grain */
	ScdRow *row;	/* only its key counts if the key is gone */
	bool gone;
	bool leaves_mark; /* false if its time is remembered elsewhere, or not at all */
	NullableDatum tiebreak;
	int64 elapsed;
	ScdGivers *givers; /* NULL if one row gave every column */
	bool is_news;	   /* no replay, even where its type 2 values are as stored */
} ScdObservation;

/* How one observation's claim on a column stands against another's. */
typedef enum ScdLead
{
	SCD_BEHIND,
	SCD_LEVEL,
	SCD_AHEAD_BY_TIEBREAK,
	SCD_AHEAD /* later within the grain, or alone in giving the column */
} ScdLead;

/* In place of a position: whether the key is gone. */
#define SCD_PRESENCE (-2)

static inline TimestampTz
scd_observation_time(const ScdObservation *observation)
{
	return observation->at + observation->elapsed;
}

static inline void
scd_observation_set_time(const ScdDimension *dim, ScdObservation *observation, TimestampTz exact)
{
	observation->at = scd_period_cut(dim, exact);
	observation->elapsed = exact - observation->at;
}

/* observation.c */
extern bool scd_column_outlasts_absence(const ScdDimension *dim, int position);
extern bool scd_ranks_equal(ScdRank a, ScdRank b);
extern ScdRank scd_observation_rank(const ScdDimension *dim, const ScdObservation *observation,
									int position);
extern void scd_observation_leave_out(const ScdDimension *dim, ScdObservation *observation,
									  int position);
extern ScdLead scd_observation_lead(const ScdDimension *dim, const ScdObservation *a,
									const ScdObservation *b, int position);

/* What "a" says otherwise than "b" with just this lead: a column, SCD_PRESENCE or SCD_NO_COLUMN. */
extern int scd_observation_clash(const ScdDimension *dim, const ScdObservation *a,
								 const ScdObservation *b, ScdColumnList columns, ScdLead lead);

/* Takes over all that the other is ahead in. Changes the observation's row, if it has one. */
extern void scd_observation_combine(const ScdDimension *dim, ScdObservation *observation,
									const ScdObservation *other);

static inline bool
scd_observation_gives(const ScdDimension *dim, const ScdObservation *observation, int position)
{
	return scd_observation_rank(dim, observation, position).elapsed != SCD_NOT_GIVEN;
}

/* detail.c: a mark holds all of an observation but its values and presence. */
extern ScdRow *scd_mark_of(const ScdDimension *dim, const ScdObservation *observation);
extern ScdObservation scd_observation_of_mark(const ScdDimension *dim, const ScdRow *mark);

#endif

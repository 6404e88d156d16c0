/*
 * timeline.h
 *		The rule that turns observations of one key into versions.
 *
 * Nothing here reads or writes a table. The caller passes in the part of the
 * key's history that the observations can touch, and gets back edits.
 */
#ifndef SCD_TIMELINE_H
#define SCD_TIMELINE_H

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"
#include "timeline/observation.h"

/*
 * For observations from time "first" to time "last", the versions run from the
 * last that starts before "first" to the first that starts after "last". The
 * marks run from "first" to the first after "last". More does no harm.
 */
typedef struct ScdTimeline
{
	const ScdDimension *dim;
	List *versions; /* of ScdRow, in order of time */
	List *marks;	/* likewise */

	ScdColumnList backfill; /* see backfill.c */

	/* The earliest exact time of a snapshot from "at" on, or SCD_FOREVER. Optional. */
	TimestampTz (*snapshot_from)(void *context, TimestampTz at);
	/* Sets the unmanaged columns of a key's first version. Optional. */
	void (*fill_defaults)(void *context, ScdRow *row);
	/* Appends the versions and marks up to the first of each after "at". For carry.c. */
	void (*read_beyond)(struct ScdTimeline *timeline, TimestampTz at);
	/* Whether a version before those listed has a value in a column. For backfill.c. */
	bool (*had_value)(const struct ScdTimeline *timeline, int position);
	void *context;
} ScdTimeline;

/* A new version's identity key and generated columns are left null. */
typedef struct ScdTimelineEdits
{
	ScdEdits versions;
	ScdEdits marks;
	ScdEdits members; /* the rule knows none */
	/* With type1_scope 'all': the values due to versions before those passed in, or NULL. */
	const ScdRow *type1_for_earlier;
} ScdTimelineEdits;

/* What a key is said to be throughout a period, whatever was known of that. */
typedef struct ScdStated
{
	TimestampTz from;
	TimestampTz to;
	ScdRow *row; /* NULL if it is gone */
} ScdStated;

/* Neither the statements nor the instants may overlap or repeat, and both are in order of time. */
typedef struct ScdReplacement
{
	const ScdStated *statements;
	int count;
	const TimestampTz *instants; /* all that are known within the statements afterwards */
	int ninstants;
} ScdReplacement;

/* marks.c */
extern bool scd_replacement_covers(ScdReplacement replacement, TimestampTz at);

/* lookup.c. The functions that return a row return NULL if there is none. */
extern ScdRow *scd_timeline_version_at(const ScdTimeline *timeline, TimestampTz at);
extern ScdRow *scd_timeline_mark_at(const ScdTimeline *timeline, TimestampTz at);
extern bool scd_timeline_ends_at(const ScdTimeline *timeline, TimestampTz at);
extern bool scd_timeline_has_snapshot_at(const ScdTimeline *timeline, TimestampTz at);
extern bool scd_timeline_knows(const ScdTimeline *timeline, TimestampTz at);
extern TimestampTz scd_timeline_next_instant(const ScdTimeline *timeline, TimestampTz after);
extern bool scd_timeline_agrees(const ScdTimeline *timeline, const ScdObservation *observation);
extern bool scd_timeline_replays(const ScdTimeline *timeline, const ScdObservation *observation);
/* All that was observed at a known instant. Its row is the stored version. */
extern ScdObservation scd_timeline_recall(const ScdTimeline *timeline, TimestampTz at);

/* timeline.c. The observations' times rise strictly. The edits are appended. */
extern void scd_timeline_apply(const ScdTimeline *timeline, const ScdObservation *observations,
							   int count, ScdTimelineEdits *edits);

/* The timeline must be the key's whole history. */
extern void scd_timeline_replace(const ScdTimeline *timeline, const ScdRow *key,
								 ScdReplacement replacement, ScdTimelineEdits *edits);

/* Returns the version with these type 1 values; the same pointer if it has them already. */
extern ScdRow *scd_timeline_overwrite(const ScdDimension *dim, ScdRow *version,
									  const ScdRow *values);

/* backfill.c. Returns the columns in which the observation cannot contradict the stored one. */
extern Bitmapset *scd_backfill_excuse(const ScdTimeline *timeline, ScdObservation *observation,
									  const ScdObservation *stored);

/*
 * For timeline.c: the type 2 values of one version made of two rows; NULL if they stay apart.
 * "valued" has the columns that have a value earlier on. If the later row only
 * restates a stored version, that is "rest_of", and its nulls may be filled too.
 */
extern const ScdRow *scd_backfill_join(const ScdTimeline *timeline, const Bitmapset *valued,
									   const ScdRow *earlier, const ScdRow *later,
									   const ScdRow *rest_of);
extern Bitmapset *scd_backfill_note_values(const ScdTimeline *timeline, Bitmapset *valued,
										   const ScdRow *row);

/* marks.c: the instants from "from" to "to", inclusive, count as having given these columns. */
extern void scd_timeline_claim(const ScdTimeline *timeline, TimestampTz from, TimestampTz to,
							   ScdColumnList columns, ScdEdits *edits);

/* For timeline.c: "ends" are those of the resulting versions, in order. */
extern void scd_timeline_keep_instants(const ScdTimeline *timeline,
									   const ScdObservation *observations, int count,
									   const TimestampTz *ends, int nends, ScdEdits *edits);
extern void scd_timeline_replace_instants(const ScdTimeline *timeline, const ScdRow *key,
										  ScdReplacement replacement, const TimestampTz *ends,
										  int nends, ScdEdits *edits);

#endif

/*
 * history.h
 *		All that is known of one key, and what follows from changing it.
 *
 * A change has three steps: read the key, let the timeline or a correction plan
 * edits, and complete those. The writer then puts them, alone or in a batch.
 */
#ifndef SCD_HISTORY_H
#define SCD_HISTORY_H

#include "history/members.h"
#include "history/times.h"

typedef struct ScdHistory
{
	ScdTimeline timeline; /* a member was never observed, so its row is not in here */
	ScdWriter *writer;
	const ScdRow *key;
	ScdMember member;
	ScdRow *member_row;

	/* For read.c */
	ScdGaps packed;
	bool has_read_last_version;
	bool has_read_last_mark;
} ScdHistory;

/*
 * read.c. Rows go to the current memory context. If they would outgrow a batch,
 * only enough for the first few observations is read. Returns for how many.
 */
extern int scd_history_read(ScdWriter *writer, ScdHistory *history,
							const ScdObservation *observations, int count);
/* Every version as it is stored, whether or not the writer follows parents. */
extern List *scd_history_stored(ScdWriter *writer, const ScdRow *key);
/* Reads every version and every mark that is not packed. */
extern ScdHistory *scd_history_read_whole(ScdWriter *writer, const ScdRow *key);
/*
 * Reads enough for any observation after the key's newest known instant. Returns
 * the exact time of that; if it is before "from", perhaps an earlier one.
 */
extern TimestampTz scd_history_read_end(ScdWriter *writer, ScdHistory *history, const ScdRow *key,
										TimestampTz from);
/* The same time, but for the ends of versions. "mark" gets the key's last mark, or NULL. */
extern TimestampTz scd_history_newest_instant(ScdWriter *writer, const ScdRow *key,
											  TimestampTz from, ScdRow **mark);

/* type0.c. The key's type 0 values after these observations; NULL if it has no such columns. */
extern const ScdRow *scd_history_type0(const ScdHistory *history,
									   const ScdObservation *observations, int count);

/* complete.c. Applies the rule, and completes its edits. They are appended. */
extern void scd_history_observe(ScdHistory *history, const ScdObservation *observations, int count,
								ScdTimelineEdits *edits);
/*
 * The same for statements, on a history that was read whole. Packed marks are cut at once.
 * "earliest" has the key's type 0 values, or is NULL to keep them.
 */
extern void scd_history_replace(ScdHistory *history, ScdReplacement replacement,
								const ScdRow *earliest, ScdTimelineEdits *edits);
/* For edits that were planned otherwise: links, derived columns and identity keys. */
extern void scd_history_complete(ScdWriter *writer, ScdKeyChange change);
/* The same without the links. */
extern void scd_history_derive(ScdWriter *writer, ScdKeyChange change);
/* For type1_scope 'all': gives these values to the versions that start before a time. */
extern void scd_history_spread(ScdWriter *writer, const ScdRow *values, TimestampTz before,
							   ScdEdits *edits);

#endif

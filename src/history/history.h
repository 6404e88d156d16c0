/*
 * history.h
 *		All that is known of one key, and what follows from changing it.
 *
 * A change has three steps: read the key, let the timeline or a correction plan
 * edits, and complete those. The writer then puts them, alone or in a batch.
 */
#ifndef SCD_HISTORY_H
#define SCD_HISTORY_H

#include "audit/reading.h"
#include "audit/trail.h"
#include "history/members.h"
#include "history/restate.h"
#include "history/times.h"
#include "history/writer.h"
#include "layout/pack.h"
#include "layout/row.h"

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

/* follow.c */
/* A key's versions as its own observations made them: without the boundaries of its parents. */
extern List *scd_follow_coalesce(const ScdDimension *dim, const List *versions);
/*
 * Turns edits of those into edits of the stored rows, with every link filled, and
 * points the change at the stored rows too.
 */
extern void scd_follow_split(ScdWriter *writer, ScdKeyChange *change);
/* The edits that bring a key in line with its parents, not yet completed. */
extern ScdKeyChange scd_follow_plan(ScdWriter *writer, const ScdRow *key);

/* derived.c */

typedef struct ScdTouched ScdTouched;

extern ScdTouched *scd_touched_begin(const ScdDeriver *deriver);

/* For an edit that is stored already. What it set in a column about the write itself stands. */
extern void scd_touched_add(ScdTouched *touched, ScdWriter *writer, const ScdEdit *edit);

extern void scd_touched_finish(ScdTouched *touched, ScdWriter *writer);

/* instants.c */

typedef struct ScdInstant
{
	TimestampTz at;
	const char *kind;
	const ScdRow *version;	/* valid then, with only its loaded columns; or NULL */
	NullableDatum revision; /* since which it is known; null if the audit does not tell */
} ScdInstant;

/* In order of time. It locks as a reader does. */
extern List *scd_known_instants(ScdReading reading, const ScdRow *key);

/* packing.c */

typedef struct ScdPacking ScdPacking;

extern ScdPacking *scd_packing_begin(ScdWriter *writer);
/* The time must be the key's newest instant. Where it cannot be packed, a mark joins the edits. */
extern void scd_packing_add(ScdPacking *packing, const ScdRow *key, TimestampTz at,
							ScdEdits *marks);
extern void scd_packing_end(ScdPacking *packing);

/* packs.c */

/* Of a key's packed marks from a time on: the first or SCD_FOREVER, and the last or SCD_NEVER. */
extern TimestampTz scd_packs_first(ScdWriter *writer, const ScdRow *key, TimestampTz from);
extern TimestampTz scd_packs_last(ScdWriter *writer, const ScdRow *key, TimestampTz from);

/* One row of the state table without a key's marks; the same pointer if it has none of them. */
extern ScdRow *scd_pack_without(const ScdDimension *dim, ScdRow *row, const ScdRow *key);

/* Gives the marks of the packs that hold one of these sorted times, each of which stands for "weight". */
extern void scd_packs_visit(ScdWriter *writer, const TimestampTz *times, int count, int64 weight,
							void (*visit)(void *context, ScdRow *mark), void *context);

/* transition.c */

typedef struct ScdTransition ScdTransition;

/* The edits are recorded in the trail as they are given, however they get written. */
extern ScdTransition *scd_transition_begin(ScdTrail *trail, ScdTableKind kind, ScdFiring firing);
extern ScdTable *scd_transition_table(const ScdTransition *transition);
/* Copies the rows. Either may be NULL, and identical ones are passed over. */
extern void scd_transition_edit(ScdTransition *transition, const ScdRow *before,
								const ScdRow *after);
/* Once all edits are given. */
extern void scd_transition_write(ScdTransition *transition);
/* Checks the foreign keys, and fires the AFTER triggers. */
extern void scd_transition_end(ScdTransition *transition);

/* restore.c */

/* Is called once the versions are restored, and before their facts are restated. */
typedef void (*ScdKeyRestorer)(const ScdDimension *dim, int64 revision);

extern void scd_history_restore(ScdReading reading, ScdTrail *trail, int64 revision,
								ScdMoves *moves, ScdKeyRestorer restore_keys);

/* Derives afresh, as a further revision, if the columns were not derived so back then. */
extern void scd_derive_after_restore(const ScdDimension *dim, int64 revision);

#endif

/*
 * stages.h
 *		The stages of a load, from entries to history. merge.c shows how they fit together.
 */
#ifndef SCD_STAGES_H
#define SCD_STAGES_H

#include "load/changes.h"
#include "source/binding.h"
#include "source/entries.h"
#include "source/intake_row.h"
#include "source/load.h"
#include "storage/table.h"
#include "timeline/timeline.h"

/* state.c */

/* Once for a load. */
extern void scd_load_read_state(ScdLoad *load);

/* Once for each as_of. Reading refuses one that is out of order. */
extern void scd_load_read_times(ScdLoad *load);
extern void scd_load_write_times(ScdLoad *load);

/* Stores the time at which a cell was seen whole, unless the load skipped its rows. */
extern void scd_load_write_snapshot(ScdLoad *load, const ScdCell *cell, TimestampTz at);

/* batch.c */

typedef struct ScdBatch
{
	ScdLoad *load;
	MemoryContext rows; /* holds the edits and the stored rows that they replace */
	ScdTimelineEdits edits;

	bool in_parts;
	bool owns_nets;
} ScdBatch;

extern ScdBatch *scd_batch_begin(ScdLoad *load);
extern void scd_batch_flush(ScdBatch *batch);

/* Between these two a row may be edited again. Both need a flushed batch. */
extern void scd_batch_begin_parts(ScdBatch *batch);
extern void scd_batch_end_parts(ScdBatch *batch);

/* churn.c */

typedef struct ScdChurn ScdChurn;

/* NULL if there is no limit. The active snapshot must show the table before the writes. */
extern ScdChurn *scd_churn_begin(const ScdLoad *load);
/* For edits of the dimension, before they are written. A key's edits must lie together. */
extern void scd_churn_judge(ScdChurn *churn, const ScdEdits *edits);
extern void scd_churn_end(ScdChurn *churn);

/* A shard only counts, and its coordinator judges what all have answered. */
extern void scd_churn_tally(ScdChurn *churn, JsonbParseState **tally);
extern void scd_churn_judge_tallies(ScdChurn *churn, const List *tallies);

/* indexing.c */

typedef struct ScdIndexing ScdIndexing;

/*
 * Call it before the first write. "commits_next" says that the transaction ends
 * with the load. Returns NULL if the indexes are to be kept up as usual.
 */
extern ScdIndexing *scd_indexing_defer(ScdTable *table, int64 rows, bool commits_next);

/* Both accept NULL. Resume before a load looks for its own rows, or does more than insert. */
extern void scd_indexing_resume(ScdIndexing *indexing);
extern void scd_indexing_finish(ScdIndexing *indexing);

/* policy.c */

/* Counts, filters and completes the observations, which may move. Returns how many there are. */
extern int scd_policy_apply(ScdLoad *load, ScdHistory *history, ScdObservation **observations,
							int count);

/* For a snapshot with times, whose row is not after the key's newest known instant. */
extern void scd_policy_postpone(const ScdLoad *load, TimestampTz newest,
								ScdObservation *observation);

/* Two rows of one key that cannot both hold are an error. */
extern void scd_policy_require_agreement(const ScdLoad *load, const ScdObservation *first,
										 const ScdObservation *second);

extern void scd_policy_check_absences(const ScdLoad *load, int64 absent, int64 alive, bool exact);

/* touches.c */

typedef struct ScdTouches ScdTouches;

extern ScdTouches *scd_touches_begin(const ScdLoad *load, ScdSort *changes);
/* Only the entry's key and time count. Unless it "may_be_new", it is merely remembered. */
extern void scd_touches_add(ScdTouches *touches, const ScdRow *entry, bool may_be_new);

/* After the last. Those not found among the marks go to "changes" as entries of kind TOUCHED. */
extern void scd_touches_sift(ScdTouches *touches);
/* For such an entry. */
extern ScdTouchVerdict scd_touches_judge(const ScdTouches *touches, const ScdRow *entry);

/* The time of the key's touch, or SCD_NEVER. Keys must be asked for in the entries' order. */
extern TimestampTz scd_touches_time_of(ScdTouches *touches, const ScdRow *key);
extern void scd_touches_end(ScdTouches *touches);

/* compare.c */

typedef struct ScdComparison ScdComparison;

/* Whether a plain entry that equals its key's open version can be dropped in this load. */
extern bool scd_compare_can_drop(const ScdLoad *load);

/* What does not vanish goes to "changes" or "touches". The latter is NULL without row times. */
extern ScdComparison *scd_compare_begin(const ScdLoad *load, Snapshot snapshot, ScdSort *changes,
										ScdTouches *touches);
/* For a plain entry, in a load that can drop them. */
extern void scd_compare_add(ScdComparison *comparison, const ScdRow *entry);
/* Returns how many keys are alive. */
extern int64 scd_compare_finish(ScdComparison *comparison);

/* If so, and its key has no entry of kind STORED, an entry with its values was dropped. */
extern bool scd_compare_was_offered(const ScdComparison *comparison, const ScdRow *version);

/* diff.c */

typedef struct ScdDiff ScdDiff;

/* Reads the dimension with the active snapshot. */
extern ScdDiff *scd_diff_begin(const ScdLoad *load);
extern void scd_diff_add(ScdDiff *diff, const ScdRow *entry);

/* False if no entry of the key was dropped, or for NULL, of any key. */
extern bool scd_diff_may_have_dropped(const ScdDiff *diff, const ScdRow *key);

/* Call it after the last entry. For a snapshot, returns how many keys are alive. */
extern int64 scd_diff_sort(ScdDiff *diff);

/*
 * Gives all entries of a key or none. But for periods, one of kind STORED or TOUCHED
 * is its key's only one. An entry lasts until the next call. NULL at the end.
 */
extern const ScdRow *scd_diff_next(ScdDiff *diff);
extern void scd_diff_end(ScdDiff *diff);

/* settle.c */

/* Once for a load. */
extern void scd_settle_prepare(ScdLoad *load);

/* Returns how many live keys a snapshot lacked. */
extern int64 scd_settle(ScdLoad *load, ScdDiff *diff);

/* round.c */
extern ScdDiff *scd_round_begin(ScdLoad *load);
/* Call it after the diff's last entry. It ends the diff. */
extern void scd_round_finish(ScdLoad *load, ScdDiff *diff, bool commits_next);

/* stack.c */

typedef struct ScdStack ScdStack;

extern ScdStack *scd_stack_begin(ScdLoad *load);
/* Passes over a rejected entry that has no usable as_of. */
extern void scd_stack_add(ScdStack *stack, const ScdRow *entry);
/* Leaves the last as_of in the load. Returns the number of snapshots. */
extern int scd_stack_load(ScdStack *stack);

/* An error context, given the load. */
extern void scd_stack_name_round(void *load);

/* For a coordinator: notes an entry's snapshot without keeping the entry. False if it has none. */
extern bool scd_stack_admit(ScdStack *stack, const ScdRow *entry);
/* Of the snapshots in order; SCD_FOREVER after the last. */
extern TimestampTz scd_stack_time(const ScdStack *stack, int index);
/* For a shard: there is this snapshot, even if none of its rows come. */
extern void scd_stack_expect(ScdStack *stack, TimestampTz as_of);

/* periods.c */

/* After the last entry: adds the keys whose marks may have to go, though no row of theirs differs. */
extern void scd_periods_add_marked(ScdLoad *load, ScdDiff *diff);
/* Returns how many versions went, of those that are stored. */
extern int64 scd_periods_settle(ScdLoad *load, ScdDiff *diff, int64 stored);

/* stream.c */

typedef struct ScdStream ScdStream;

/* NULL for a load without an envelope. */
extern ScdStream *scd_stream_begin(ScdLoad *load, const ScdBinding *binding, ScdEntrySink sink);
/* For every row, also a bad one. */
extern void scd_stream_add(ScdStream *stream, const ScdIntakeRow *row);
/* Call it after the last row. It hands on the entries. */
extern void scd_stream_finish(ScdStream *stream);
/* On a shard: an entry that its coordinator has made of an event. */
extern void scd_stream_put(void *context, const ScdRow *entry);

/* lists.c */

typedef struct ScdLists ScdLists;

/* NULL without complete_by. */
extern ScdLists *scd_lists_begin(ScdLoad *load);
/* Also for an entry of kind REJECTED. */
extern void scd_lists_add(ScdLists *lists, const ScdRow *entry);
/* Gives an entry of kind GONE for each key that a list lacks. */
extern void scd_lists_find_absent(ScdLists *lists, ScdEntrySink sink);
/* Stores the times of the lists, once their entries are settled. */
extern void scd_lists_end(ScdLists *lists);

/* sharded.c */

typedef struct ScdScatter ScdScatter;

/* On the coordinator. Begin before the revision is drawn; NULL for a dimension without shards. */
extern ScdScatter *scd_scatter_begin(ScdLoad *load);
/* If each shard has its part of the source beside it, they will read that, and this returns true. */
extern bool scd_scatter_in_place(ScdScatter *scatter, const ScdBinding *binding);
extern void scd_scatter_add(ScdScatter *scatter, const ScdRow *entry);
/* Has the shards load their parts, adds up their counts, and judges the whole. */
extern void scd_scatter_finish(ScdScatter *scatter, ScdDetails *details);
extern char *scd_scatter_plan(const ScdScatter *scatter);

/* On a shard: takes over what the coordinator knows of the whole. The stack may be NULL. */
extern void scd_part_begin(ScdLoad *load, ScdStack *stack);
extern void scd_part_read(ScdLoad *load, ScdEntrySink sink);
/* Tells the coordinator what it needs beyond the counts. */
extern void scd_part_report(const ScdLoad *load);

#endif

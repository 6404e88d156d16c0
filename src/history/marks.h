/*
 * marks.h
 *		Finds, moves and drops known instants, in whatever form they are stored.
 */
#ifndef SCD_MARKS_H
#define SCD_MARKS_H

#include "history/history.h"

/* Which part of what is known: from a time, and before another. */
typedef struct ScdExtent
{
	const ScdRow *key; /* NULL for all keys */
	TimestampTz from;
	TimestampTz to;
	bool with_members;
	/* Optional: narrows it. The row is short-lived, and of the store at hand; a packed mark comes as a mark. */
	bool (*picks)(void *context, const ScdRow *row);
	void *context;
} ScdExtent;

#define SCD_ALL_OF(key) ((ScdExtent){key, SCD_NEVER, SCD_FOREVER, true})

/* packs.c. Removes the packed marks in it. Returns whether there were any. */
extern bool scd_packs_cut(ScdWriter *writer, ScdExtent extent);

/* drop.c. Removes marks. Returns whether there were any. */
extern bool scd_history_drop(ScdWriter *writer, ScdExtent extent);
/* Removes all but the versions, so that the dimension starts afresh. */
extern void scd_history_clear(ScdWriter *writer);
/* Removes the versions that start in it too. The user's triggers see that, and cannot stop it. */
extern bool scd_history_forget(const ScdDimension *dim, ScdExtent extent);
/* Removes the times of the cells that the function picks, by their rows in the state table. */
extern void scd_history_forget_cells(const ScdDimension *dim,
									 bool (*picks)(void *context, const ScdRow *state),
									 void *context);

/* partitions.c. Both go by the active snapshot. The first removes all but the versions. */
extern void scd_history_drop_partition(ScdWriter *writer, Relation partition);
extern void scd_history_audit_table(ScdWriter *writer, Oid leaf, bool arrives);

/*
 * move.c. Makes rows of the marks table of all that is known of a key between two
 * times, but for what covers "successor" as well.
 */
extern void scd_history_unfold(ScdWriter *writer, ScdExtent extent, const ScdRow *successor);
/*
 * Sends that on to another key. It
 * leaves at once but arrives at the end, so that keys can be shifted or swapped.
 */
extern void scd_history_move(ScdWriter *writer, ScdExtent extent, const ScdRow *successor);
extern void scd_history_end_moves(ScdWriter *writer);
/* Keeps the start and the end of a version known, should it merge with a neighbour. */
extern void scd_history_mark_ends(ScdWriter *writer, const ScdRow *version);

/* What a whole row at some time is to a key that has not changed since before then. */
typedef enum ScdTouchVerdict
{
	SCD_TOUCH_IS_REPLAY, /* a mark stands for it already */
	SCD_TOUCH_IS_NEWEST, /* it is after all that is known, and only needs a mark */
	SCD_TOUCH_IS_UNCLEAR
} ScdTouchVerdict;

/* marks.c. "newest_mark" is a time that no row of the marks table exceeds. */
extern ScdTouchVerdict scd_marks_judge(ScdWriter *writer, const ScdRow *key, TimestampTz at,
									   TimestampTz newest_mark);
/*
 * Gives marks that hold just a time, and that touches at these sorted times may
 * repeat, as far as that is cheaper than judging each. Every time stands for
 * "weight" touches. Returns a "newest_mark".
 */
extern TimestampTz scd_marks_visit(ScdWriter *writer, const TimestampTz *times, int count,
								   int64 weight, void (*visit)(void *context, ScdRow *mark),
								   void *context);
/* Rows of the marks table: a key's first from a time on; its last, or with NULL the one before; all. */
extern ScdRow *scd_marks_from(ScdWriter *writer, const ScdRow *key, TimestampTz at);
extern ScdRow *scd_marks_back(ScdWriter *writer, const ScdRow *key);
extern ScdScan *scd_marks_scan(ScdWriter *writer);
/*
 * False if no mark from that time to the end of its grain, or with SCD_NEVER of any, has a detail.
 * True may only mean that there are too many to look, for a load that reads this many blocks anyway.
 */
extern bool scd_marks_may_have_detail(ScdWriter *writer, TimestampTz at, int64 load_blocks);

#endif

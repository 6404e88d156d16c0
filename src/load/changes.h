/*
 * changes.h
 *		One key's change events, from the source and from its marks.
 */
#ifndef SCD_CHANGES_H
#define SCD_CHANGES_H

#include "layout/position.h"
#include "source/entries.h"
#include "source/load.h"

/* changes.c */

typedef enum ScdChangeOrigin
{
	SCD_CHANGE_GIVEN,  /* by this load */
	SCD_CHANGE_MARKED, /* the highest of a stored instant */
	SCD_CHANGE_GIVER,  /* a lower one, from which the instant still has columns */
	SCD_CHANGE_LISTED  /* a lower one, which only the instant's outcome names */
} ScdChangeOrigin;

/* An event, as it concerns one key. */
typedef struct ScdChange
{
	ScdChangeOrigin origin;
	TimestampTz time; /* by its own clock, or of its mark */
	TimestampTz at;	  /* when it takes effect */
	Datum tiebreak;
	ScdPosition position;
	ScdRow *entry;	  /* for a stored one, only the key until scd_change_entry has read it */
	Bitmapset *lacks; /* the columns that it does not give */
	int64 arrival;	  /* the number of its source row; 0 if it has none */
	bool has_values;
	bool is_refused;
} ScdChange;

/* What the dimension knows of earlier events. */
typedef struct ScdPast
{
	ScdLoad *load;
	TimestampTz former_until; /* up to here, plain tiebreaks are positions that scd 1.1 stored */
	int64 revision;			  /* for positions */
	bool has_snapshot;		  /* so a key that the dimension lacks had no row */
} ScdPast;

extern ScdPast scd_past_begin(ScdLoad *load);
/* NULL if there is none, or only a member. */
extern ScdRow *scd_past_version(const ScdPast *past, const ScdRow *key, TimestampTz at);
/* The highest comes first. It has no tiebreak if the mark is of no event. */
extern List *scd_past_changes(const ScdPast *past, const ScdRow *mark, ScdRow *key);
/* Gives the changes of each of a key's marks, from the newest on, and then NIL. */
extern List *scd_past_next(const ScdPast *past, ScdRow *key, bool is_first);

/* The change keeps the entry. */
extern ScdChange *scd_change_of(const ScdDimension *dim, ScdRow *entry);
extern void scd_change_set_position(ScdChange *change, ScdPosition position);
/* A new entry that says what the change does, at this time. */
extern ScdRow *scd_change_entry(const ScdPast *past, ScdChange *change, TimestampTz at);
/* By the log, and by the clock where the two are not in one log. */
extern int scd_change_compare(const ScdChange *a, const ScdChange *b);

static inline bool
scd_change_is(const ScdChange *change, int flags)
{
	return (change->position.flags & flags) != 0;
}

static inline bool
scd_change_is_gone(const ScdChange *change)
{
	return !scd_change_is(change, SCD_POSITION_BEGINS | SCD_POSITION_HELD);
}

static inline bool
scd_changes_are_one_event(const ScdChange *a, const ScdChange *b)
{
	return scd_positions_comparable(&a->position, &b->position) &&
		   scd_position_compare(&a->position, &b->position) == 0;
}

/* Whether a change that is lower in the log is so late, that more likely the log began anew. */
extern bool scd_change_is_far_behind(const ScdChange *change, const ScdChange *higher);
extern bool scd_read_is_of_new_log(const ScdChange *read, const ScdChange *higher);
extern void scd_refuse_order(const ScdPast *past, const ScdChange *change, const ScdChange *higher);

/* An entry that says that the key of a row is gone. */
extern ScdRow *scd_entry_gone(const ScdDimension *dim, const ScdRow *key, TimestampTz at,
							  Datum tiebreak);

/* truncations.c */

typedef struct ScdTruncations ScdTruncations;

/* Reads those that earlier loads gave. */
extern ScdTruncations *scd_truncations_begin(const ScdPast *past);
extern void scd_truncations_add(ScdTruncations *truncations, TimestampTz at, Datum tiebreak,
								int64 arrival);

/* After the last: hands on an end for each stored key that one of the added may concern. */
extern void scd_truncations_probe(ScdTruncations *truncations, ScdEntrySink sink);
/* Takes a key's changes in the order of the log. Returns them with just the truncations that end it. */
extern List *scd_truncations_insert(ScdTruncations *truncations, List *changes);
/* After the last key: judges the share that was ended, and remembers the added. */
extern void scd_truncations_finish(ScdTruncations *truncations);

/* log_order.c */
/* Takes all of the load's changes of one key, and hands on the entries that follow from them. */
extern void scd_log_order(const ScdPast *past, ScdTruncations *truncations, List *given,
						  ScdEntrySink sink);

/* swaps.c */
/*
 * Takes a key's changes in the order of the log, of which "first" to "last" take effect at one time.
 * Returns a change that outranks them all, or NULL if the last one says all.
 */
extern ScdChange *scd_swaps_outcome(const ScdPast *past, const List *changes, int first, int last);

/* key_changes.c */

typedef struct ScdKeyChanges ScdKeyChanges;

extern ScdKeyChanges *scd_key_changes_begin(const ScdPast *past);
/* For each event that inherits. "has_end" is false unless its other half is surely in the load. */
extern void scd_key_changes_expect(ScdKeyChanges *moves, uint64 pair, TimestampTz at, bool has_end);
/* After the last: hands on again the other halves that earlier loads had. */
extern void scd_key_changes_recall(ScdKeyChanges *moves, ScdEntrySink sink);

/* Takes the changes of one key. Returns whether it has kept a copy, because they must wait. */
extern bool scd_key_changes_hold(ScdKeyChanges *moves, const List *changes);
/* After the last key: returns the lists that were held, with their values. */
extern List *scd_key_changes_complete(ScdKeyChanges *moves);

/* Takes a key's changes in the order of the log. Refuses those that are too late to be passed on. */
extern List *scd_key_changes_guard(const ScdPast *past, List *changes);

/* wire_format.c */

typedef struct ScdWireFormat ScdWireFormat;

/* Both ends agree in their columns' names and types, but not in their positions. */
extern ScdWireFormat *scd_wire_format(const ScdDimension *dim);

extern void scd_wire_encode(const ScdWireFormat *format, StringInfo message, const ScdRow *entry);
/* Overwrites the message. Returns how many entries it had. */
extern int64 scd_wire_decode(ScdWireFormat *format, char *message, ScdEntrySink sink);

#endif

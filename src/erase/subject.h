/*
 * subject.h
 *		Whom an erasure is about: a key, and the keys that its rows had before.
 */
#ifndef SCD_SUBJECT_H
#define SCD_SUBJECT_H

#include "audit/parse.h"
#include "audit/reading.h"
#include "layout/period.h"
#include "nodes/pg_list.h"

/* In a key's history. The revision tells apart the rows that had the key within one instant. */
typedef struct ScdPoint
{
	TimestampTz at;
	int64 revision;
} ScdPoint;

/* A key, and the revisions after which its rows may have been the subject's. */
typedef struct ScdAlias
{
	const ScdRow *key;
	int64 first;
	int64 last;
	ScdPoint since; /* the stretch of its history, if rows have handed the key over */
	ScdPoint until;
	bool is_taken; /* a former key that has versions today, so what names it now is another's */
	List *words;   /* for scd_text_mentions */
} ScdAlias;

#define SCD_ALIAS(key, last) ((ScdAlias){key, 0, last, {SCD_NEVER, PG_INT64_MIN}, {SCD_FOREVER}})
/* For what has no time, and so may lie in any stretch. */
#define SCD_ANY_TIME SCD_FOREVER

/* A row went from one key to another, and its versions stayed. A key is NULL once it was erased. */
typedef struct ScdHandover
{
	const ScdRow *from;
	const ScdRow *to;
	ScdPoint left;
	ScdPoint came;
	bool was_deleted; /* in the same transaction */
	bool is_streamed;
} ScdHandover;

typedef struct ScdSubject
{
	const ScdDimension *dim;
	List *aliases;		   /* the given key first; NIL for every key */
	TimestampTz keys_from; /* what was rejected before has keys of another meaning */
	bool has_stretches;
} ScdSubject;

/*
 * Call it before the key's rows change. With "for_all_time", the key is the
 * subject's even while it was that of a history which has since been rekeyed.
 * With "whole_key", no handover counts.
 */
extern ScdSubject scd_subject_find(ScdReading reading, const ScdRow *key, bool for_all_time,
								   bool whole_key);

/* Whether a row of the dimension, as it was after a revision, was the subject's. */
extern bool scd_subject_owns(const ScdSubject *subject, const ScdRow *row, int64 revision,
							 TimestampTz at);
extern bool scd_subject_is_mentioned(const ScdSubject *subject, const char *text);

/* Whether each of the words stands alone in the text, in any letter case and however quoted. */
extern bool scd_text_mentions(const char *text, const List *words);

/* ties.c */
extern List *scd_handovers_of(ScdReading reading, const ScdRow *key);

/* stretches.c. The aliases of the key's rows; NIL if it has no handover. */
extern List *scd_stretches_find(ScdReading reading, const ScdRow *given);
/* Raises 55000. */
extern void scd_refuse_to_follow(const ScdDimension *dim, const char *detail);

extern TimestampTz scd_time_of_line(const ScdDimension *dim, const ScdLine *line,
									ScdTableKind kind);
extern ScdRow *scd_key_of_mark(const ScdDimension *dim, const ScdRow *mark);
/* Sets a key column from stored text. False if that is no value of its type. */
extern bool scd_key_take_text(const ScdDimension *dim, ScdRow *key, int part, const char *text);
extern const ScdRow *scd_key_of_line(const ScdDimension *dim, const ScdLine *line,
									 bool is_side_row);

/* Whether the key's stored rows are the subject's, and not just those that the audit has. */
static inline bool
scd_alias_is_stored(const ScdAlias *alias)
{
	return alias->last == PG_INT64_MAX;
}

static inline bool
scd_holds_moves(char relation)
{
	return relation == SCD_MOVES_BY_REKEY || relation == SCD_MOVES_BY_EDIT;
}

static inline bool
scd_holds_handovers(char relation)
{
	return relation == SCD_HANDOVERS || relation == SCD_HALVES;
}

static inline bool
scd_is_key(const ScdDimension *dim, const ScdRow *row, const ScdRow *key)
{
	return row != NULL && scd_rows_equal(dim, dim->key, row, key);
}

static inline bool
scd_point_precedes(ScdPoint a, ScdPoint b)
{
	return a.at < b.at || (a.at == b.at && a.revision < b.revision);
}

static inline bool
scd_alias_holds(const ScdAlias *alias, int64 revision, TimestampTz at)
{
	ScdPoint point = {at, revision};

	return alias->first <= Max(revision, 0) && revision <= alias->last &&
		   (at == SCD_ANY_TIME ||
			(!scd_point_precedes(point, alias->since) && scd_point_precedes(point, alias->until)));
}

#endif

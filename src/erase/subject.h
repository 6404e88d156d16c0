/*
 * subject.h
 *		Whom an erasure is about: a key, and the keys that its rows had before.
 */
#ifndef SCD_SUBJECT_H
#define SCD_SUBJECT_H

#include "audit/parse.h"
#include "audit/reading.h"
#include "layout/row.h"
#include "nodes/pg_list.h"

/* A key, and the revisions after which its rows may have been the subject's. */
typedef struct ScdAlias
{
	const ScdRow *key;
	int64 first;
	int64 last;
	bool is_taken; /* a former key that has versions today, so what names it now is another's */
	List *words;   /* for scd_text_mentions */
} ScdAlias;

typedef struct ScdSubject
{
	const ScdDimension *dim;
	List *aliases;		   /* the given key first; NIL for every key */
	TimestampTz keys_from; /* what was rejected before has keys of another meaning */
} ScdSubject;

/*
 * Call it before the key's rows change. With "for_all_time", the key is the
 * subject's even while it was that of a history which has since been rekeyed.
 */
extern ScdSubject scd_subject_find(ScdReading reading, const ScdRow *key, bool for_all_time);

/* Whether a row of the dimension, as it was after a revision, was the subject's. */
extern bool scd_subject_owns(const ScdSubject *subject, const ScdRow *row, int64 revision);
extern bool scd_subject_is_mentioned(const ScdSubject *subject, const char *text);

/* Whether each of the words stands alone in the text, in any letter case and however quoted. */
extern bool scd_text_mentions(const char *text, const List *words);

extern ScdRow *scd_key_of_mark(const ScdDimension *dim, const ScdRow *mark);
/* Sets a key column from stored text. False if that is no value of its type. */
extern bool scd_key_take_text(const ScdDimension *dim, ScdRow *key, int part, const char *text);
extern const ScdRow *scd_key_of_line(const ScdDimension *dim, const ScdLine *line,
									 bool is_side_row);

static inline bool
scd_holds_moves(char relation)
{
	return relation == SCD_MOVES_BY_REKEY || relation == SCD_MOVES_BY_EDIT;
}

static inline bool
scd_alias_holds(const ScdAlias *alias, int64 revision)
{
	return alias->first <= revision && revision <= alias->last;
}

#endif

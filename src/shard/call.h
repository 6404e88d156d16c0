/*
 * call.h
 *		How the coordinator of a distributed dimension calls its shards.
 */
#ifndef SCD_CALL_H
#define SCD_CALL_H

#include "layout/row.h"
#include "lib/stringinfo.h"
#include "utils/jsonb.h"

/* As a revision: the request makes none. */
#define SCD_NO_REVISION 0
#define SCD_ALL_SHARDS (-1)

typedef struct ScdShards
{
	const ScdDimension *dim;
	char *calls; /* the table's name */
	int column;	 /* the distribution column; SCD_NO_COLUMN for a reference table */
	int count;
	Datum *bounds; /* the lowest hash of each */
	FmgrInfo *hash;
} ScdShards;

/* For a writer that has queued. It takes up a split, which moves the audit's horizon. */
extern ScdShards *scd_shards_open(const ScdDimension *dim);
extern int scd_shard_of(const ScdShards *shards, const ScdRow *key);

/*
 * A statement is a format, in which %1$s is the shard's name, $1 the shard and $2 its anchor.
 * This has one shard or all run it, and returns the JSON objects that they answer.
 */
extern List *scd_shards_write(const ScdDimension *dim, const char *statement, int64 revision,
							  int only);
/* A FROM item with the columns "anchor" and "answer". It waits for loads that are committing. */
extern char *scd_shards_reading(const ScdDimension *dim, const char *statement, int64 revision,
								const ScdRow *key);

/* The running routine with its arguments, the first of which becomes the shard. */
extern char *scd_call_on_shard(FunctionCallInfo fcinfo);
/* A text as a literal in a statement. */
extern char *scd_shard_literal(const char *text);

/* A member of a JSON object: NULL, or 0, if it is missing or null. */
extern char *scd_member_text(Jsonb *object, const char *name);
extern int64 scd_member_integer(Jsonb *object, const char *name);
/* Appends a comma and a member to an object that is being written. */
extern void scd_member_add(StringInfo object, const char *name, int64 value);
extern int64 scd_answers_sum(const List *answers, const char *name);

#endif

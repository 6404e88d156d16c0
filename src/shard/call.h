/*
 * call.h
 *		How the coordinator of a distributed dimension calls its shards.
 */
#ifndef SCD_CALL_H
#define SCD_CALL_H

#include "layout/row.h"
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

extern ScdShards *scd_shards_find(const ScdDimension *dim);
extern int scd_shard_of(const ScdShards *shards, const ScdRow *key);

/*
 * A statement is a format, in which %1$s is the shard's name, $1 the shard and $2 its anchor.
 * This has one shard or all run it, and returns the JSON objects that they answer.
 */
#define scd_shards_write(...) scd_shards_call("write_shards", __VA_ARGS__)
/* The same through another SQL function with those arguments. */
extern List *scd_shards_call(const char *function, const ScdDimension *dim, const char *statement,
							 int64 revision, int only);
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
/* An object that is being built starts as NULL. Its texts must last until its end. */
extern void scd_member_add(JsonbParseState **object, const char *name, int64 value);
extern void scd_member_add_text(JsonbParseState **object, const char *name, const char *text);
extern Jsonb *scd_members_end(JsonbParseState *object);
/* On a shard: ends an object, and adds it to the answers. */
extern void scd_served_remark(JsonbParseState *object);
extern int64 scd_answers_sum(const List *answers, const char *name);

#endif

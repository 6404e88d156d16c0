/*
 * erasure.h
 *		Takes out of a dimension's side tables what was just erased from its rows.
 */
#ifndef SCD_ERASURE_H
#define SCD_ERASURE_H

#include "erase/subject.h"
#include "nodes/bitmapset.h"
#include "recovery/recovery.h"
#include "utils/hsearch.h"

typedef struct ScdErasure ScdErasure;

/* Returns the row itself, or a changed copy. */
typedef ScdRow *(*ScdOverwriter)(ScdErasure *erasure, ScdRow *row);

struct ScdErasure
{
	ScdSubject subject;
	/* Without these the subject's rows go whole. */
	Bitmapset *given;	/* the positions that the caller named */
	Bitmapset *columns; /* those, and all others that overwrite_version may change */
	ScdOverwriter overwrite_version;
	ScdOverwriter overwrite_mark; /* NULL leaves the marks */
	void *argument;				  /* for those two */
	int64 revision;				  /* of the overwriting itself, whose comment says why */
	ScdDeriver *deriver;		  /* of the overwriting; NULL if no column is derived */
	List *answers;				  /* of the shards */

	/* Set by scd_erasure_begin. */
	ScdReading reading;
	MemoryContext context;
	int settings;
	HTAB *touched; /* the revisions that concerned the subject */
	List *cells;   /* see scopes.c */
	bool found;
};

static inline bool
scd_erasure_removes(const ScdErasure *erasure)
{
	return erasure->overwrite_version == NULL;
}

/* erasure.c. The dimension that the argument names, or whose live table it names. */
extern Oid scd_erasure_target(FunctionCallInfo fcinfo, int argument);
/* Overwrites the subject's versions and marks in a revision, which is left for scd_rewrite_end. */
extern ScdRewrite *scd_erasure_overwrite(ScdErasure *erasure, ScdRecovery recovery);
/* Once its own revision is written, so that the erasure reaches that too. Pins the settings. */
extern void scd_erasure_begin(ScdErasure *erasure);
extern void scd_erasure_end(ScdErasure *erasure);
/* Begins, erases the subject in every place, and ends. */
extern void scd_erasure_run(ScdErasure *erasure);
extern void scd_erasure_touch(ScdErasure *erasure, int64 revision);
/* Raises P0002 if nothing was found, unless that argument, "missing_ok", is true. */
extern void scd_erasure_require_found(const ScdErasure *erasure, FunctionCallInfo fcinfo,
									  int argument);
/* Replaces each row of the log, changes or rejects by the result, which may be NULL. */
extern void scd_erasure_filter(ScdErasure *erasure, ScdTableKind kind,
							   ScdRow *(*filter)(ScdErasure *, ScdRow *, void *), void *argument);
/* The rows of a function in erase.sql, each as a list of strings: a table's OID, then columns. */
extern List *scd_erasure_links(const char *function, const ScdDimension *dim);

/* sharded.c. Call it once the revision is written, and before scd_erasure_begin. */
extern void scd_erase_on_shards(ScdErasure *erasure, FunctionCallInfo fcinfo);
extern void scd_require_shared_shard(const ScdDimension *dim, const ScdRow *key);

/* changes.c */
extern void scd_erase_changes(ScdErasure *erasure);

/* copies.c. Once the linked tables are restated. The copies get these values, or else nulls. */
extern void scd_erase_copies(const ScdErasure *erasure, const ScdRow *values);

/* live.c. With the caller's rights. A NULL key means every row. Columns that are not tracked stay. */
extern void scd_redact_live_rows(const ScdDimension *history, const ScdRow *key,
								 const ScdRow *values, ScdColumnList named);

/* scopes.c */
extern bool scd_erasure_takes_cell(ScdErasure *erasure, const ScdRow *state);
extern bool scd_erased_cell_is_mentioned(const ScdErasure *erasure, const char *text);
extern void scd_erase_scopes(ScdErasure *erasure);

/* rejects.c. Call the first before any row is written: it waits for loads of linked facts. */
extern void scd_lock_fact_rejects(const ScdDimension *dim);
extern void scd_erase_rejects(ScdErasure *erasure);

/* log.c. The first needs to know which revisions touched the subject, so it comes last. */
extern void scd_erase_log(ScdErasure *erasure);
extern void scd_erase_actor_in_log(ScdErasure *erasure, const char *actor, const char *replacement);

#endif

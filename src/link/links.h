/*
 * links.h
 *		The links to and from a dimension, and the statements that keep them.
 */
#ifndef SCD_LINKS_H
#define SCD_LINKS_H

#include "audit/trail.h"
#include "base/support.h"
#include "executor/execdesc.h"
#include "layout/dimension.h"
#include "layout/row.h"
#include "storage/lockdefs.h"

/* links.c */

typedef struct ScdLinks
{
	bool is_parent;		   /* a table is linked to it */
	bool is_child;		   /* it is linked to a dimension itself */
	ScdColumnList copied;  /* what linked tables copy from it */
	ScdColumnList inputs;  /* what its own links look up */
	ScdColumnList outputs; /* what they fill */
} ScdLinks;

typedef struct ScdOwnership
{
	ScdIdentity caller;
	int settings;
} ScdOwnership;

/* Results are in the current memory context. */
extern ScdLinks scd_links_of(const ScdDimension *dim);
/* The rows of a query with one %u, as arrays of strings. Cached while its tables stay the same. */
extern List *scd_link_rows(const char *query, Oid relid);

/* Fact loads take ShareLock, and whoever restates takes RowExclusiveLock. */
extern void scd_lock_links(Oid dimension, LOCKMODE mode);

/* Runs the owner's code with no rights or session state of the caller's to gain. */
extern ScdOwnership scd_ownership_begin(Oid relid);
extern void scd_ownership_end(ScdOwnership ownership);
/* Lets a table's deferred foreign keys wait for the commit, if it has no other triggers. */
extern void scd_ownership_relax(ScdOwnership ownership, Oid relid);
/* As the owner of the table, on the latest data, within SPI. Returns the number of rows. */
extern uint64 scd_link_execute(Oid relid, const char *sql);
/* The same for each table and statement that scd_query gave. */
extern int64 scd_link_execute_rows(const List *steps);

/* parents.c */
/* In the current memory context. It reads the parents as the active snapshot shows them. */
extern QueryDesc *scd_parents_begin(const ScdDimension *dim);
/* scd_plan_next then gives, latest first, a time from which the links may have other values, and those. */
extern void scd_parents_seek(QueryDesc *lookup, const ScdDimension *dim, const ScdRow *row);
extern void scd_parents_end(QueryDesc *lookup);

/* distributed.c */
/* After the shards have made these changes. Without a revision, its trail does not name their keys. */
extern void scd_restate_distributed(const ScdDimension *dim, ScdCounts counts, int64 revision,
									bool manual_links_too);

#endif

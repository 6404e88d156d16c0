/*
 * restate.h
 *		Keeps the links to and from a dimension right, whatever changes it.
 */
#ifndef SCD_RESTATE_H
#define SCD_RESTATE_H

#include "layout/row.h"
#include "link/links.h"
#include "utils/tuplestore.h"

/* Rows are a key, and the ends of a period. */
typedef struct ScdMoved
{
	Tuplestorestate *rows;
	ScdRow *last; /* not stored yet, since the key's next edits may widen it */
	TimestampTz since;
	TimestampTz until;
	MemoryContext memory;
} ScdMoved;

/* The keys and periods in which a dimension's versions have changed. */
typedef struct ScdMoves
{
	const ScdDimension *dim;
	ScdLinks links;
	MemoryContext context;
	TupleDesc desc;
	bool is_all;
	ScdMoved moved;
	ScdMoved unlinked; /* whose own links may be wrong */
	Oid only_fact;	   /* if valid, no other table is restated */
} ScdMoves;

/*
 * NULL without links, which the other functions take too. Unless the caller fills
 * the dimension's own links, it must have locked out all other writers.
 */
extern ScdMoves *scd_moves_begin(const ScdDimension *dim);
extern void scd_moves_add(ScdMoves *moves, const ScdEdit *edit, bool has_own_links);
extern void scd_moves_add_all(ScdMoves *moves);
/* For restate.c: completes the rows of some notes. */
extern void scd_moves_store(const ScdMoves *moves, ScdMoved *notes);

/* Restates the linked tables, and returns the number of rows that this changed. */
extern int64 scd_moves_restate(ScdMoves *moves, bool manual_links_too);
/* Restates what is left. Then the dimension's own links follow, as a further revision. */
extern void scd_moves_end(ScdMoves *moves);

#endif

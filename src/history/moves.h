/*
 * moves.h
 *		What moves.c notes, for restate.c.
 */
#ifndef SCD_MOVES_H
#define SCD_MOVES_H

#include "history/restate.h"
#include "utils/tuplestore.h"

/* Rows are a key, and the ends of a period. */
typedef struct ScdNotes
{
	Tuplestorestate *rows;
	ScdRow *last; /* not stored yet, since the key's next edits may widen it */
	TimestampTz since;
	TimestampTz until;
	MemoryContext memory;
} ScdNotes;

struct ScdMoves
{
	const ScdDimension *dim;
	ScdLinks links;
	MemoryContext context;
	TupleDesc desc;
	bool is_all;
	ScdNotes moved;
	ScdNotes unlinked; /* whose own links may be wrong */
	Oid only_fact;	   /* if valid, no other table is restated */
};

/* Completes the rows of some notes. */
extern void scd_moves_store(const ScdMoves *moves, ScdNotes *notes);

#endif

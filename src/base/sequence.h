/*
 * sequence.h
 *		Draws numbers from a sequence of scd's without changing lastval().
 */
#ifndef SCD_SEQUENCE_H
#define SCD_SEQUENCE_H

#include "utils/relcache.h"

/* Numbers that were drawn ahead. It starts as zeros. */
typedef struct ScdNumbers
{
	int64 used;
	int64 spare;
	int64 last;
	int64 increment;
} ScdNumbers;

/* Neither checks a privilege. Nobody may be calling nextval on the sequence meanwhile. */
extern int64 scd_sequence_draw(Oid sequence);
/* For many numbers: it leaves up to an eighth as many unused. */
extern int64 scd_sequence_next(Oid sequence, ScdNumbers *numbers);
/* The last number drawn, or 0. Checks no privilege either. */
extern int64 scd_sequence_last(Oid sequence);
/* The sequence whose next number is all of a column's default or identity, or InvalidOid. */
extern Oid scd_default_sequence(Relation table, AttrNumber column);

#endif

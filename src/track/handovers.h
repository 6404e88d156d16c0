/*
 * handovers.h
 *		Works out which rows a transaction's writes took from one key to another.
 */
#ifndef SCD_HANDOVERS_H
#define SCD_HANDOVERS_H

#include "dml/dml.h"

/* A row came to a key, or left it. Both halves of a change of key have its number; others 0. */
typedef struct ScdPassage
{
	bool arrives;
	int32 move;
	int64 tuple; /* where the row lay */
} ScdPassage;

typedef struct ScdHandovers ScdHandovers;

extern ScdHandovers *scd_handovers_begin(ScdStatement *statement, int32 moves);
/* Two rounds over the keys. Each takes the key's departures and its arrivals, oldest first. */
extern void scd_handovers_match(ScdHandovers *handovers, List *const passages[2], bool had_row,
								bool is_deferred);
/* Whether a move makes the key another row's than before. */
extern bool scd_handovers_record(ScdHandovers *handovers, List *const passages[2],
								 const ScdRow *key, const ScdRow *last, bool gone);
extern void scd_handovers_end(ScdHandovers *handovers);

/* The key's row is now the one that it had at an earlier time. */
extern void scd_record_return(ScdStatement *statement, const ScdRow *key, const ScdRow *last,
							  TimestampTz earlier);

#endif

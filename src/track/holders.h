/*
 * holders.h
 *		Records keys by whichever live row has each now.
 */
#ifndef SCD_HOLDERS_H
#define SCD_HOLDERS_H

#include "dml/frame.h"
#include "track/live.h"

/* A note for each write of a key. */
typedef struct ScdNotes
{
	const ScdDimension *history; /* as it was at the first */
	TupleDesc desc;
	Tuplestorestate *store;
	bool at_commit;
	bool has_rivals; /* so some keys were left for later */
} ScdNotes;

/* They live under the current memory context and resource owner. */
extern void scd_notes_begin(ScdNotes *notes, const ScdDimension *history);
extern void scd_notes_add(ScdNotes *notes, const ScdLive *live, const ScdRow *row, ScdWrite write);
/* For scd_statement_apart. */
extern void scd_record_notes(ScdStatement *statement, void *notes);

#endif

/*
 * record.h
 *		Recording the writes of a live table in its history.
 */
#ifndef SCD_RECORD_H
#define SCD_RECORD_H

#include "dml/dml.h"
#include "track/live.h"

/* record.c */
/*
 * "last" is the key's last version. A key that is "gone" has no live row. If there is
 * a batch, versions may be added to that, for the caller to write. The row has
 * some value in each masked column that changed.
 */
extern void scd_record(ScdStatement *statement, ScdRow *last, ScdRow *row, bool gone,
					   ScdEdits *batch);
/* For a row that has taken the key from another. It gets a version even if their values are equal. */
extern void scd_record_other_row(ScdStatement *statement, ScdRow *last, ScdRow *row,
								 ScdEdits *batch);
/* For a key of which nothing is known yet. */
extern void scd_record_first(ScdStatement *statement, ScdRow *row, TimestampTz start);
/* Gives the open version the row's values in these columns, and makes no version. */
extern void scd_record_fill(ScdStatement *statement, const ScdRow *row, ScdColumnList columns);

/* holders.c */

/* A note for each write of a key. */
typedef struct ScdNotes
{
	const ScdDimension *history; /* as it was at the first */
	TupleDesc desc;
	Tuplestorestate *store;
	int32 moves;  /* how many changes of a key were noted */
	int32 moving; /* the one that has yet to arrive in another partition, or 0 */
	CommandId moving_in;
	bool at_commit;
	bool has_rivals; /* so some keys were left for later */
} ScdNotes;

/* They live under the current memory context and resource owner. */
extern void scd_notes_begin(ScdNotes *notes, const ScdDimension *history);
extern void scd_notes_add(ScdNotes *notes, const ScdLive *live, const ScdRow *row, ScdWrite write);
/* For scd_statement_apart. */
extern void scd_record_notes(ScdStatement *statement, void *notes);

/* pending.c */
extern void scd_pending_add(const ScdLive *live, const ScdRow *row, ScdWrite write);
/* Records them all now, instead of at commit. */
extern void scd_record_pending(void);

#endif

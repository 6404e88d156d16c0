/*
 * record.h
 *		Writes the state of a live key into the history.
 *
 * Use all of these with CurTransactionResourceOwner current.
 */
#ifndef SCD_RECORD_H
#define SCD_RECORD_H

#include "dml/retime.h"

/*
 * "last" is the key's last version. A key that is "gone" has no live row. If there is
 * a batch, versions may be added to that, for the caller to write. The row has
 * some value in each masked column that changed.
 */
extern void scd_record(ScdStatement *statement, ScdRow *last, ScdRow *row, bool gone,
					   ScdEdits *batch);
/* For a key of which nothing is known yet. */
extern void scd_record_first(ScdStatement *statement, ScdRow *row, TimestampTz start);
/* Gives the open version the row's values in these columns, and makes no version. */
extern void scd_record_fill(ScdStatement *statement, const ScdRow *row, ScdColumnList columns);

#endif

/*
 * live.h
 *		Carries a redaction from a history to its live table.
 */
#ifndef SCD_ERASE_LIVE_H
#define SCD_ERASE_LIVE_H

#include "layout/row.h"

/* With the caller's rights. A NULL key means every row. Columns that are not tracked stay. */
extern void scd_redact_live_rows(const ScdDimension *history, const ScdRow *key,
								 const ScdRow *values, ScdColumnList named);

#endif

/*
 * packing.h
 *		Stores many plain marks compactly.
 */
#ifndef SCD_PACKING_H
#define SCD_PACKING_H

#include "history/writer.h"

typedef struct ScdPacking ScdPacking;

extern ScdPacking *scd_packing_begin(ScdWriter *writer);
/* The time must be the key's newest instant. Where it cannot be packed, a mark joins the edits. */
extern void scd_packing_add(ScdPacking *packing, const ScdRow *key, TimestampTz at,
							ScdEdits *marks);
extern void scd_packing_end(ScdPacking *packing);

#endif

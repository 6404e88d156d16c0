/*
 * pending.h
 *		The keys of live tables that this transaction has written, and not yet recorded.
 */
#ifndef SCD_PENDING_H
#define SCD_PENDING_H

#include "track/live.h"

extern void scd_pending_add(const ScdLive *live, const ScdRow *row, ScdWrite write);
/* Records them all now, instead of at commit. */
extern void scd_record_pending(void);

#endif

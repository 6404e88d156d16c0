/*
 * pending.h
 *		The keys of live tables that this transaction has written, and not yet recorded.
 */
#ifndef SCD_PENDING_H
#define SCD_PENDING_H

#include "track/live.h"

/* "event" is a TRIGGER_EVENT_*. */
extern void scd_pending_add(const ScdLive *live, const ScdRow *row, int event);
/* Records them all now, instead of at commit. */
extern void scd_record_pending(void);

#endif

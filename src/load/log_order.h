/*
 * log_order.h
 *		Makes the times of a key's events agree with the order of the log.
 */
#ifndef SCD_LOG_ORDER_H
#define SCD_LOG_ORDER_H

#include "load/truncations.h"

/* Takes all of the load's changes of one key, and hands on the entries that follow from them. */
extern void scd_log_order(const ScdPast *past, ScdTruncations *truncations, List *given,
						  ScdEntrySink sink);

#endif

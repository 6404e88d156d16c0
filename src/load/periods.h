/*
 * periods.h
 *		Loads rows that say what the history is: effective_to, and mode => 'replace'.
 */
#ifndef SCD_PERIODS_H
#define SCD_PERIODS_H

#include "source/load.h"

typedef struct ScdPeriods ScdPeriods;

extern ScdPeriods *scd_periods_begin(ScdLoad *load);
extern void scd_periods_add(ScdPeriods *periods, const ScdRow *entry);
extern void scd_periods_finish(ScdPeriods *periods, bool commits_next);

#endif

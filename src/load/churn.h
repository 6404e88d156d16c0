/*
 * churn.h
 *		max_change_fraction: refuses a load that gives too many keys a new version.
 */
#ifndef SCD_CHURN_H
#define SCD_CHURN_H

#include "source/load.h"

typedef struct ScdChurn ScdChurn;

/* NULL if there is no limit. The active snapshot must show the table before the writes. */
extern ScdChurn *scd_churn_begin(const ScdLoad *load);
/* For edits of the dimension, before they are written. A key's edits must lie together. */
extern void scd_churn_judge(ScdChurn *churn, const ScdEdits *edits);
extern void scd_churn_end(ScdChurn *churn);

/* A shard only counts, and its coordinator judges what all have answered. */
extern void scd_churn_tally(ScdChurn *churn, JsonbParseState **tally);
extern void scd_churn_judge_tallies(ScdChurn *churn, const List *tallies);

#endif

/*
 * version.h
 *		Turns plain INSERT, UPDATE and DELETE into versions.
 */
#ifndef SCD_VERSION_H
#define SCD_VERSION_H

#include "dml/when.h"
#include "timeline/timeline.h"

/* Completes the edit's "after". Returns false if the row is to be passed over. */
extern bool scd_version_before(ScdStatement *statement, ScdEdit *edit);
/* Stores and audits what goes with the edit. */
extern void scd_version_after(ScdStatement *statement, const ScdEdit *edit);
/* Call it when the statement has no more rows. */
extern void scd_version_put_back(ScdStatement *statement);

/* The steps that a tracked table's history shares. */
extern ScdTimelineEdits scd_consult_timeline(ScdStatement *statement, ScdRow *last, ScdRow *row,
											 bool gone, const ScdMoment *moment);
extern void scd_spread_type1(ScdStatement *statement, const ScdRow *row);

#endif

/*
 * derived.h
 *		Derives afresh for keys whose rows were written without it.
 */
#ifndef SCD_HISTORY_DERIVED_H
#define SCD_HISTORY_DERIVED_H

#include "history/writer.h"

typedef struct ScdTouched ScdTouched;

extern ScdTouched *scd_touched_begin(const ScdDeriver *deriver);

/* For an edit that is stored already. What it set in a column about the write itself stands. */
extern void scd_touched_add(ScdTouched *touched, ScdWriter *writer, const ScdEdit *edit);

extern void scd_touched_finish(ScdTouched *touched, ScdWriter *writer);

/* Derives afresh for every key, as one revision. */
extern void scd_derive_dimension(const ScdDimension *dim);

#endif

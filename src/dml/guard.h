/*
 * guard.h
 *		The guard against overlapping versions that needs no exclusion constraint.
 */
#ifndef SCD_GUARD_H
#define SCD_GUARD_H

#include "dml/frame.h"

/* Call it before an edit by hand is stored. It may leave the statement with the key's turn. */
extern void scd_await_rivals(ScdStatement *statement, const ScdEdit *edit);

/* Call it once the edit is stored. Raises 23P01. */
extern void scd_guard_edit(ScdStatement *statement, const ScdEdit *edit);

#endif

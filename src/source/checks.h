/*
 * checks.h
 *		The dimension's CHECK constraints, tried on a row before it is written.
 */
#ifndef SCD_CHECKS_H
#define SCD_CHECKS_H

#include "source/fault.h"
#include "source/load.h"

typedef struct ScdChecks ScdChecks;

/* NULL if there is nothing to try, or if a bad row fails the load anyway. */
extern ScdChecks *scd_checks_prepare(const ScdLoad *load);

/* Passes over the constraints that use one of these positions. A constraint may raise an error. */
extern ScdFault *scd_checks_fault(ScdChecks *checks, const ScdRow *entry, const Bitmapset *unknown);

#endif

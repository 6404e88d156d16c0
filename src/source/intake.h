/*
 * intake.h
 *		Reads the source, and hands each row on once it is converted.
 */
#ifndef SCD_INTAKE_H
#define SCD_INTAKE_H

#include "source/conversion.h"

/* Both get a row that lasts until they return, and may leave garbage behind. */
typedef struct ScdIntakeHooks
{
	bool (*wants)(void *context, const ScdIntakeRow *row); /* optional; sees only the fields */
	void (*take)(void *context, ScdIntakeRow *row);
	void *context;
} ScdIntakeHooks;

/* Reads the whole source. Returns the number of its rows. */
extern int64 scd_intake_run(const ScdBinding *binding, ScdIntakeHooks hooks);

#endif

/*
 * correction.h
 *		What scd_correct, scd_rekey and scd_rewind do before and after their edits.
 */
#ifndef SCD_CORRECTION_H
#define SCD_CORRECTION_H

#include "recovery/given.h"
#include "recovery/recovery.h"

/* For the dimension in the first argument. "operation" is such as "a rewind". */
extern ScdRewrite *scd_correction_begin(FunctionCallInfo fcinfo, const char *operation);

/* Restates the facts of a key, or of all keys if that is NULL. "new_key" is for a rekey. */
extern void scd_correction_end(ScdRewrite *rewrite, const char *operation, const ScdRow *key,
							   const ScdRow *new_key);

/* Raises P0002 if nothing is stored for the key. */
extern ScdKeyPlan *scd_correction_read(ScdRewrite *rewrite, const ScdRow *key);

/* A time as the dimension holds it, which is logged too. SCD_FOREVER from open_end on. */
extern TimestampTz scd_correction_time(ScdRewrite *rewrite, const char *name, Datum given);

#endif

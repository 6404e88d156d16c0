/*
 * correction.h
 *		What corrections do before and after their edits, on one server or on shards.
 */
#ifndef SCD_CORRECTION_H
#define SCD_CORRECTION_H

#include "recovery/given.h"
#include "recovery/recovery.h"

typedef struct ScdCorrector
{
	const char *name;	   /* such as "a rewind" */
	const char *operation; /* for the log */
	int key_argument;	   /* 0 if there is none */
	/* The key is NULL for all keys. */
	void (*edit)(ScdRewrite *rewrite, const ScdRow *key, FunctionCallInfo fcinfo);
	/* Optional: what a correction of all keys leaves to the coordinator of its shards. */
	void (*edit_coordinator)(ScdWriter *writer, FunctionCallInfo fcinfo);
} ScdCorrector;

/* All of a call that stays within each key. The shards of a distributed dimension carry it out. */
extern Datum scd_correction_run(FunctionCallInfo fcinfo, ScdCorrector corrector);

/* For the dimension in the first argument. "operation" is such as "a rewind". */
extern ScdRewrite *scd_correction_begin(FunctionCallInfo fcinfo, const char *operation);

/* Restates the facts of a key, or of all keys if that is NULL. "new_key" is for a rekey. */
extern void scd_correction_end(ScdRewrite *rewrite, const char *operation, const ScdRow *key,
							   const ScdRow *new_key);

/* Raises P0002 if nothing is stored for the key. */
extern ScdKeyPlan *scd_correction_read(ScdRewrite *rewrite, const ScdRow *key);

/* A time as the dimension holds it, which is logged too. SCD_FOREVER from open_end on. */
extern TimestampTz scd_correction_time(ScdRewrite *rewrite, const char *name, Datum given);

/* Whether the versions that ended just at a time, up to which marks were pruned, are gone. */
extern bool scd_pruned_versions_at(ScdWriter *writer, TimestampTz at);

#endif

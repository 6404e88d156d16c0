/*
 * intake.h
 *		Reads the source, and hands each row on once it is converted.
 */
#ifndef SCD_INTAKE_H
#define SCD_INTAKE_H

#include "source/binding.h"
#include "source/fault.h"
#include "source/intake_row.h"
#include "source/load.h"
#include "values/connect.h"

/* checks.c */

typedef struct ScdChecks ScdChecks;

/* NULL if there is nothing to try, or if a bad row fails the load anyway. */
extern ScdChecks *scd_checks_prepare(const ScdLoad *load);

/* Passes over the constraints that use one of these positions. A constraint may raise an error. */
extern ScdFault *scd_checks_fault(ScdChecks *checks, const ScdRow *entry, const Bitmapset *unknown);

/* conversion.c */

typedef struct ScdConverter
{
	const ScdBinding *binding;
	const ScdLoad *load;
	ScdFieldNames *field_names;
	ScdChecks *checks;
	ScdConnectSchemas *schemas;
} ScdConverter;

extern ScdConverter *scd_converter_make(const ScdBinding *binding);

/* Reads the row's document. Returns false if it says nothing about the dimension. */
extern bool scd_converter_open(const ScdConverter *converter, ScdIntakeRow *row);
extern void scd_converter_fill(const ScdConverter *converter, ScdIntakeRow *row);

/*
 * Makes an error of either the row's fault. Returns whether the row is done with:
 * after a broken document, columns may still give a key.
 */
extern bool scd_converter_blame(const ScdConverter *converter, ScdIntakeRow *row,
								const ErrorData *error);

/* Why a load cannot use this time, or NULL. */
extern const char *scd_load_time_fault(const ScdLoad *load, TimestampTz at);

/* new_keys.c */

typedef struct ScdKeyRules ScdKeyRules;

/* NULL if no key of the dimension's types can be refused. */
extern ScdKeyRules *scd_key_rules_make(const ScdLoad *load);
extern ScdFault *scd_new_key_fault(const ScdKeyRules *rules, const ScdRow *entry);

/* intake.c */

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

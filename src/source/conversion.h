/*
 * conversion.h
 *		Turns a source row into an entry, or says why it is a bad row.
 */
#ifndef SCD_CONVERSION_H
#define SCD_CONVERSION_H

#include "source/checks.h"
#include "source/intake_row.h"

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

#endif

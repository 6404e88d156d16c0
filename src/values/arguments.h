/*
 * arguments.h
 *		Reads a column's value in an argument as a load would read it in a source.
 */
#ifndef SCD_ARGUMENTS_H
#define SCD_ARGUMENTS_H

#include "layout/dimension.h"
#include "utils/jsonb.h"

typedef enum ScdPurpose
{
	SCD_TO_FIND,  /* with neither domain nor length, which could round it onto another value */
	SCD_TO_MATCH, /* in the column's type, which must hold it exactly */
	SCD_TO_STORE
} ScdPurpose;

extern NullableDatum scd_read_argument(const ScdDimension *dim, int position, ScdPurpose purpose,
									   const JsonbValue *given);
/* The same for text. Times without a zone are in session_timezone. */
extern NullableDatum scd_convert_argument(const ScdColumn *column, ScdPurpose purpose,
										  NullableDatum spelled);

#endif

/*
 * given.h
 *		Reads the keys and values that a caller gives as JSON objects.
 */
#ifndef SCD_GIVEN_H
#define SCD_GIVEN_H

#include "layout/row.h"

/* Raises 22004 for a null. */
extern Datum scd_given_argument(FunctionCallInfo fcinfo, int argument, const char *name);

/* A key to look for. It is read with neither domain nor length, which could round it. */
extern ScdRow *scd_given_key(const ScdDimension *dim, Datum object, const char *argument);

/* Values to store. "columns" is set to those that the object names. */
extern ScdRow *scd_given_values(const ScdDimension *dim, Datum object, const char *argument,
								ScdColumnList *columns);

/* A key as an array of texts that mean the same under any settings. */
extern Datum scd_key_texts(const ScdDimension *dim, const ScdRow *key);

#endif

/*
 * equality.h
 *		Tells whether a value has changed.
 */
#ifndef SCD_EQUALITY_H
#define SCD_EQUALITY_H

/* Neither value is null. */
extern bool scd_values_same(Oid type, Datum a, Datum b);

#endif

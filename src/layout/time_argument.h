/*
 * time_argument.h
 *		scd_time, the type of the arguments that take a time.
 */
#ifndef SCD_TIME_ARGUMENT_H
#define SCD_TIME_ARGUMENT_H

#include "layout/dimension.h"

/* Makes an scd_time. */
extern Datum scd_time_parse(const char *text);
/* The instant that an scd_time means in a dimension. */
extern TimestampTz scd_time_instant(const ScdDimension *dim, Datum time);

#endif

/*
 * restoring.h
 *		Recognises the rows that pg_restore copies into partitions.
 */
#ifndef SCD_RESTORING_H
#define SCD_RESTORING_H

#include "fmgr.h"

/* For a trigger's call. Each partition of a complete table has a trigger that calls end_function. */
extern bool scd_is_restoring(FunctionCallInfo fcinfo, const char *end_function);

#endif

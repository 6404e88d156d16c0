/*
 * relay.h
 *		A correction of a distributed dimension, which its shards carry out.
 */
#ifndef SCD_RELAY_H
#define SCD_RELAY_H

#include "fmgr.h"

/*
 * Does nothing, and returns false, unless the dimension in the first argument is distributed.
 * "key" is the number of the argument that may name one, or 0.
 */
extern bool scd_relay(FunctionCallInfo fcinfo, const char *operation, int key);

#endif

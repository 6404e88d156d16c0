/*
 * version_limit.c
 *		Lets a reader, who cannot open the state, learn the limit of a dimension's versions.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/support.h"

SCD_FUNCTION_INFO(scd_version_limit);

Datum
scd_version_limit(PG_FUNCTION_ARGS)
{
	return scd_ask_as_owner(fcinfo, "SELECT scd_internal.find_version_limit($1)");
}

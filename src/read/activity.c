/*
 * activity.c
 *		The comments of scd_activity, which lie in a table that only the owner can query.
 */
#include "postgres.h"

#include "base/release.h"
#include "layout/rights.h"

SCD_FUNCTION_INFO(scd_comments);

Datum
scd_comments(PG_FUNCTION_ARGS)
{
	scd_require_privileges(scd_dimension_argument(fcinfo, 0), ACL_SELECT);
	return scd_ask_as_owner(fcinfo, "SELECT scd_internal.read_comments($1, $2)");
}

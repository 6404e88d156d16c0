/*
 * undo.c
 *		What scd_undo must know even if its caller cannot see it.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "layout/dimension.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

SCD_FUNCTION_INFO(scd_undo_obstacle);
SCD_FUNCTION_INFO(scd_undo_writers);

/* Of the history and the time in the first two arguments, with the caller's rights. */
static int64
seen_events(FunctionCallInfo fcinfo)
{
	char *count = scd_first_field(scd_query(SCD_READ_ACTIVE,
											"SELECT scd_internal.seen_events_query(%u, '%s')",
											PG_GETARG_OID(0),
											JsonEncodeDateTime(NULL, PG_GETARG_DATUM(1),
															   TIMESTAMPTZOID, NULL)));

	return pg_strtoint64(scd_first_field(scd_query(SCD_READ_ACTIVE, "%s", count)));
}

/* Anyone can call it, and so it does not take their word for what they saw. */
Datum
scd_undo_obstacle(PG_FUNCTION_ARGS)
{
	(void) scd_dimension_argument(fcinfo, 0);
	if (PG_GETARG_INT64(2) > 0 && PG_GETARG_INT64(2) > seen_events(fcinfo))
		PG_GETARG_DATUM(2) = Int64GetDatum(0);
	return scd_ask_as_owner(fcinfo, "SELECT scd_internal.find_undo_obstacle($1, $2, $3)");
}

Datum
scd_undo_writers(PG_FUNCTION_ARGS)
{
	(void) scd_dimension_argument(fcinfo, 0);
	if (seen_events(fcinfo) == 0)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(PG_GETARG_OID(0)));
	return scd_ask_as_owner(fcinfo, "SELECT scd_internal.find_writers($1, $2)");
}

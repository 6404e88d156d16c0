/*
 * undo.c
 *		What scd_undo must know even if its caller cannot see it.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/support.h"
#include "layout/dimension.h"

SCD_FUNCTION_INFO(scd_undo_obstacle);
SCD_FUNCTION_INFO(scd_undo_writers);

Datum
scd_undo_obstacle(PG_FUNCTION_ARGS)
{
	(void) scd_dimension_argument(fcinfo, 0);
	return scd_ask_as_owner(fcinfo, "SELECT scd_internal.find_undo_obstacle($1, $2, $3)");
}

Datum
scd_undo_writers(PG_FUNCTION_ARGS)
{
	(void) scd_dimension_argument(fcinfo, 0);
	return scd_ask_as_owner(fcinfo, "SELECT scd_internal.find_writers($1, $2)");
}

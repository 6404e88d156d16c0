/*
 * undo.c
 *		What scd_undo must know even if its caller cannot see it.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/support.h"
#include "layout/dimension.h"

SCD_FUNCTION_INFO(scd_undo_obstacle);

Datum
scd_undo_obstacle(PG_FUNCTION_ARGS)
{
	(void) scd_dimension_argument(fcinfo, 0);
	return scd_ask_as_owner(fcinfo, "SELECT scd_internal.find_undo_obstacle($1, $2, $3)");
}

/*
 * functions.c
 *		Recognising scd's own functions, and by them its triggers.
 */
#include "postgres.h"

#include "base/functions.h"
#include "catalog/namespace.h"
#include "utils/lsyscache.h"

bool
scd_is_own_function(Oid function, const char *name)
{
	return get_func_namespace(function) == get_namespace_oid("scd_internal", false) &&
		   (name == NULL || strcmp(get_func_name(function), name) == 0);
}

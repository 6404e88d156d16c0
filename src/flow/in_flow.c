/*
 * in_flow.c
 *		Doing a flow's work under its name and its search_path.
 *
 * PL/pgSQL could catch an error and raise another, but would lose its context
 * and its other fields, and cannot name the flow that a timeout cut short.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/settings.h"
#include "base/support.h"
#include "utils/builtins.h"
#include "utils/guc.h"

SCD_FUNCTION_INFO(scd_in_flow);

Datum
scd_in_flow(PG_FUNCTION_ARGS)
{
	MemoryContext caller = CurrentMemoryContext;
	char *name;
	char *sql;
	char *volatile result = NULL;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		PG_RETURN_NULL();
	name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	sql = text_to_cstring(PG_GETARG_TEXT_PP(1));

	PG_TRY();
	{
		int settings = NewGUCNestLevel();

		if (!PG_ARGISNULL(2))
			scd_set_nested("search_path", text_to_cstring(PG_GETARG_TEXT_PP(2)));
		result = scd_first_field(scd_query(SCD_MAY_WRITE, "%s", sql));
		AtEOXact_GUC(true, settings);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		error->message = psprintf("flow \"%s\": %s", name, error->message);
		ReThrowError(error);
	}
	PG_END_TRY();
	if (result == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(result));
}

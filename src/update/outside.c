/*
 * outside.c
 *		Lets an update script act for the user.
 *
 * What a script grants or defines counts as the extension's own, and pg_dump leaves
 * it out. Users' grants, views and functions must be dumped as before.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/support.h"
#include "commands/extension.h"
#include "commands/view.h"
#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"

SCD_FUNCTION_INFO(scd_execute_outside_script);
SCD_FUNCTION_INFO(scd_replace_query);

/* After an error, the script resets the flag itself. */
Datum
scd_execute_outside_script(PG_FUNCTION_ARGS)
{
	bool in_script = creating_extension;

	creating_extension = false;
	(void) scd_query(SCD_MAY_WRITE, "%s", text_to_cstring(PG_GETARG_TEXT_PP(0)));
	creating_extension = in_script;
	PG_RETURN_VOID();
}

/* Unlike CREATE OR REPLACE VIEW, this keeps a view's options, and serves a materialized one too. */
Datum
scd_replace_query(PG_FUNCTION_ARGS)
{
	const char *sql = text_to_cstring(PG_GETARG_TEXT_PP(1));

	StoreViewQuery(PG_GETARG_OID(0),
				   parse_analyze_fixedparams(linitial(pg_parse_query(sql)), sql, NULL, 0, NULL),
				   true);
	PG_RETURN_VOID();
}

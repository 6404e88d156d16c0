/*
 * as_owner.c
 *		Runs a statement as a table's owner, as VACUUM runs index expressions.
 *
 * The owner's triggers and constraints then gain nothing from a mightier caller.
 * Names are still resolved as the caller: an owner need not have USAGE on the schema.
 * As in foreign key checks, FORCE ROW LEVEL SECURITY hides no rows from it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "base/support.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

PG_FUNCTION_INFO_V1(scd_as_owner);

static Query *
parse_query(const char *sql)
{
	List *statements = pg_parse_query(sql);
	Query *query = list_length(statements) == 1
					   ? parse_analyze_fixedparams(linitial(statements), sql, NULL, 0, NULL)
					   : NULL;

	if (query == NULL || query->commandType == CMD_UTILITY)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("exactly one query must be given"));
	return query;
}

/* Not through SPI, which would resolve the names again for a table with row security. */
static void
execute(Query *query, const char *sql)
{
	/* A rule's NOTIFY. */
	if (query->commandType == CMD_UTILITY)
		return;
	CommandCounterIncrement();
	PushCopiedSnapshot(GetTransactionSnapshot());
	(void) scd_run_plan(pg_plan_query(query, sql, 0, NULL), sql, NULL);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

Datum
scd_as_owner(PG_FUNCTION_ARGS)
{
	const char *sql = text_to_cstring(PG_GETARG_TEXT_PP(1));
	Query *query;
	ListCell *cell;
	ScdIdentity caller;
	int level;

	scd_require_ownership(PG_GETARG_OID(0));
	query = parse_query(sql);
	caller = scd_become_owner(PG_GETARG_OID(0));
	SetUserIdAndSecContext(GetUserId(),
						   caller.security | SECURITY_RESTRICTED_OPERATION | SECURITY_NOFORCE_RLS);
	level = NewGUCNestLevel();
	foreach (cell, pg_rewrite_query(query))
		execute(lfirst(cell), sql);
	AtEOXact_GUC(false, level);
	scd_resume_identity(caller);
	PG_RETURN_VOID();
}

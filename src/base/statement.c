/*
 * statement.c
 *		What the client's statement says about a call.
 */
#include "postgres.h"

#include "access/xact.h"
#include "base/statement.h"
#include "catalog/namespace.h"
#include "tcop/pquery.h"
#include "utils/guc.h"
#include "utils/rls.h"

bool
scd_call_commits_next(FunctionCallInfo fcinfo)
{
	const Node *utility;

	/* A cursor, also one that a function opens, has a name. */
	if (IsTransactionBlock() || IsSubTransaction() || ActivePortal == NULL ||
		ActivePortal->name[0] != '\0' || list_length(ActivePortal->stmts) != 1)
		return false;
	if (ActivePortal->queryDesc != NULL)
		return fcinfo->flinfo->fn_mcxt == ActivePortal->queryDesc->estate->es_query_cxt;
	utility = linitial_node(PlannedStmt, ActivePortal->stmts)->utilityStmt;
	return utility != NULL && IsA(utility, CallStmt) &&
		   ((const CallStmt *) utility)->funcexpr->funcid == fcinfo->flinfo->fn_oid;
}

bool
scd_restores_dump(void)
{
	return !check_function_bodies && !row_security && namespace_search_path[0] == '\0';
}

/*
 * statement.c
 *		What the client's statement says about a call.
 */
#include "postgres.h"

#include "access/xact.h"
#include "base/compat.h"
#include "catalog/pg_proc.h"
#include "internals/internals.h"
#include "nodes/nodeFuncs.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"

/* The extended protocol commits at a Sync message, and a pipeline sends more statements first. */
static bool
client_commits_next(void)
{
	int next;

	/* Only the portal of a simple query is hidden. */
	if (!ActivePortal->visible)
		return true;
	if (whereToSendOutput != DestRemote || !compat_has_unread_input())
		return false;
	pq_startmsgread();
	next = pq_peekbyte();
	pq_endmsgread();
	return next == 'S';
}

static bool
does_other_work(Node *node, void *call)
{
	if (node == NULL || node == call)
		return false;
	if (IsA(node, FuncExpr) && func_volatile(((FuncExpr *) node)->funcid) == PROVOLATILE_VOLATILE)
		return true;
	return expression_tree_walker(node, does_other_work, call);
}

/* The query evaluates the call once, and does nothing else that can take long. */
static bool
is_lone_call(const QueryDesc *query, const FmgrInfo *function)
{
	const Plan *plan = query->plannedstmt->planTree;
	List *scanned = IsA(plan, FunctionScan) ? ((const FunctionScan *) plan)->functions : NIL;

	return function->fn_mcxt == query->estate->es_query_cxt &&
		   (IsA(plan, Result) || IsA(plan, FunctionScan)) && outerPlan(plan) == NULL &&
		   query->plannedstmt->subplans == NIL &&
		   (scanned == NIL ||
			(list_length(scanned) == 1 &&
			 linitial_node(RangeTblFunction, scanned)->funcexpr == function->fn_expr)) &&
		   !does_other_work((Node *) list_make2(plan->targetlist, plan->qual), function->fn_expr);
}

bool
scd_call_commits_next(FunctionCallInfo fcinfo)
{
	const Node *utility;

	/* A cursor, also one that a function opens, has a name. */
	if (IsTransactionBlock() || IsSubTransaction() || ActivePortal == NULL ||
		ActivePortal->name[0] != '\0' || list_length(ActivePortal->stmts) != 1 ||
		!client_commits_next())
		return false;
	if (ActivePortal->queryDesc != NULL)
		return is_lone_call(ActivePortal->queryDesc, fcinfo->flinfo);
	utility = linitial_node(PlannedStmt, ActivePortal->stmts)->utilityStmt;
	return utility != NULL && IsA(utility, CallStmt) &&
		   ((const CallStmt *) utility)->funcexpr->funcid == fcinfo->flinfo->fn_oid;
}

CommandTag
scd_running_tag(void)
{
	return ActivePortal ? ActivePortal->commandTag : CMDTAG_UNKNOWN;
}

bool
scd_merges_by_source(void)
{
	return scd_running_tag() == CMDTAG_MERGE &&
		   compat_merges_by_source(PortalGetPrimaryStmt(ActivePortal));
}

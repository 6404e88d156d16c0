/*
 * valid_at.c
 *		Keeps scd_valid_at from taking an inclusive end for an exclusive one.
 *
 * The function sees only values, but the planner knows their columns.
 */
#include "postgres.h"

#include "base/release.h"
#include "executor/spi.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "parser/parsetree.h"

SCD_FUNCTION_INFO(scd_valid_at_support);

/* Follows a column through casts, joins, subqueries and WITH. The innermost query comes first. */
static void
check_end(Node *end, List *queries)
{
	const Var *var = (Var *) strip_implicit_coercions(end);
	const RangeTblEntry *from;
	Query *inner;

	if (var == NULL || !IsA(var, Var) || var->varattno <= 0 ||
		var->varlevelsup >= (Index) list_length(queries))
		return;
	queries = list_copy_tail(queries, (int) var->varlevelsup);
	if (var->varno < 1 || var->varno > list_length(((Query *) linitial(queries))->rtable))
		return;
	from = rt_fetch(var->varno, ((Query *) linitial(queries))->rtable);
	inner = from->rtekind == RTE_SUBQUERY ? from->subquery : NULL;
	if (from->rtekind == RTE_CTE && !from->self_reference &&
		from->ctelevelsup < (Index) list_length(queries))
	{
		ListCell *cell;

		queries = list_copy_tail(queries, (int) from->ctelevelsup);
		foreach (cell, ((Query *) linitial(queries))->cteList)
			if (strcmp(((CommonTableExpr *) lfirst(cell))->ctename, from->ctename) == 0)
				inner = (Query *) ((CommonTableExpr *) lfirst(cell))->ctequery;
	}
	if (inner != NULL && inner->commandType == CMD_SELECT &&
		var->varattno <= list_length(inner->targetList))
		check_end((Node *) list_nth_node(TargetEntry, inner->targetList, var->varattno - 1)->expr,
				  lcons(inner, queries));
	else if (from->rtekind == RTE_JOIN && var->varattno <= list_length(from->joinaliasvars))
		check_end(list_nth(from->joinaliasvars, var->varattno - 1), queries);
	else if (from->rtekind == RTE_RELATION)
	{
		SPI_connect();
		SPI_execute(psprintf("SELECT scd_internal.require_exclusive_end(%u, %d)", from->relid,
							 var->varattno),
					true, 0);
		SPI_finish();
	}
}

Datum
scd_valid_at_support(PG_FUNCTION_ARGS)
{
	const SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);
	List *queries = NIL;

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);
	for (const PlannerInfo *root = request->root; root && root->parse; root = root->parent_root)
		queries = lappend(queries, root->parse);
	check_end(lsecond(request->fcall->args), queries);
	PG_RETURN_POINTER(NULL);
}

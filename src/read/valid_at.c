/*
 * valid_at.c
 *		Keeps scd_valid_at from taking an inclusive end for an exclusive one.
 *
 * The function sees only values, but the planner knows their columns. An end that it
 * cannot trace to a dimension may be a copy from any that has ends of its type.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/support.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "parser/parse_type.h"
#include "parser/parsetree.h"

SCD_FUNCTION_INFO(scd_valid_at_support);

static void
require_exclusive(const Node *end, Oid relid, AttrNumber column)
{
	(void) scd_query(SCD_READ_ACTIVE, "SELECT scd_internal.require_exclusive_end(%u, %d, %u)",
					 relid, column, exprType(end));
}

static Node *
without_casts(Node *node)
{
	node = strip_implicit_coercions(node);
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcformat == COERCE_EXPLICIT_CAST)
		return without_casts(linitial(((FuncExpr *) node)->args));
	return IsA(node, PlaceHolderVar) ? without_casts((Node *) ((PlaceHolderVar *) node)->phexpr)
									 : node;
}

/* Follows a column through casts, joins, subqueries and WITH. The innermost query comes first. */
static void
check_end(Node *given, List *queries)
{
	const Node *end = given ? without_casts(given) : NULL;
	const Var *var = (const Var *) end;
	const RangeTblEntry *from;
	Query *inner;

	/* Who computes an end, as in valid_to + 1, has thought of it. */
	if (end == NULL || IsA(end, OpExpr) || (IsA(end, Const) && ((const Const *) end)->constisnull))
		return;
	queries = IsA(end, Var) ? list_copy_tail(queries, (int) var->varlevelsup) : NIL;
	if (queries == NIL || var->varattno <= 0 || var->varno < 1 ||
		var->varno > list_length(((Query *) linitial(queries))->rtable))
	{
		require_exclusive(end, InvalidOid, 0);
		return;
	}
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
	if (inner != NULL && inner->commandType == CMD_SELECT && inner->setOperations == NULL &&
		var->varattno <= list_length(inner->targetList))
		check_end((Node *) list_nth_node(TargetEntry, inner->targetList, var->varattno - 1)->expr,
				  lcons(inner, queries));
	else if (from->rtekind == RTE_JOIN && var->varattno <= list_length(from->joinaliasvars))
		check_end(list_nth(from->joinaliasvars, var->varattno - 1), queries);
	else if (from->rtekind == RTE_FUNCTION && list_length(from->functions) == 1)
		require_exclusive(end,
						  typeidTypeRelid(exprType(linitial_node(RangeTblFunction, from->functions)
													   ->funcexpr)),
						  var->varattno);
	else
		require_exclusive(end, from->relid, var->varattno);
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

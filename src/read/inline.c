/*
 * inline.c
 *		Lets the planner see through scd_as_of.
 *
 * The planner inlines a set-returning SQL function, but no fixed body can name the
 * caller's table, and a support function cannot supply a query. It does run just
 * before the body is parsed, though. So it sets a hook, which gives that one body
 * the meaning of the query that the body would otherwise run out of sight.
 */
#include "postgres.h"

#include "access/xact.h"
#include "base/release.h"
#include "base/support.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "utils/snapmgr.h"

#define BODY "SELECT * FROM scd_internal.scan_as_of($1, $2)"

SCD_FUNCTION_INFO(scd_as_of_support);

static post_parse_analyze_hook_type next_hook;

/* The new snapshot goes with the new description of the table that the parser will see. */
static char *
query_on_table(Oid row_type)
{
	return scd_first_field(scd_query(IsInParallelMode() ? SCD_READ_ACTIVE : SCD_READ_LATEST,
									 "SELECT scd_internal.inlined_as_of_query(%u)", row_type));
}

static void
replace_body(const ParseState *body, Query *query)
{
	const RangeTblEntry *from = linitial_node(RangeTblEntry, query->rtable);
	const FuncExpr *call =
		castNode(FuncExpr, linitial_node(RangeTblFunction, from->functions)->funcexpr);
	ParseState *state = make_parsestate(NULL);

	state->p_sourcetext = query_on_table(call->funcresulttype);
	if (state->p_sourcetext == NULL)
		return;
	state->p_paramref_hook = body->p_paramref_hook;
	state->p_ref_hook_state = body->p_ref_hook_state;
	*query =
		*transformTopLevelStmt(state, linitial(raw_parser(state->p_sourcetext, RAW_PARSE_DEFAULT)));
	/* The text that others have for this query is still the body's. */
	query->stmt_location = -1;
	free_parsestate(state);
}

static void
after_parsing(ParseState *state, Query *query, JumbleState *jumble)
{
	if (next_hook != NULL)
		next_hook(state, query, jumble);
	if (state->p_paramref_hook != NULL && state->p_sourcetext != NULL &&
		strcmp(state->p_sourcetext, BODY) == 0 && ActiveSnapshotSet())
		replace_body(state, query);
}

Datum
scd_as_of_support(PG_FUNCTION_ARGS)
{
	static bool is_hooked;

	if (!is_hooked)
	{
		next_hook = post_parse_analyze_hook;
		post_parse_analyze_hook = after_parsing;
		is_hooked = true;
	}
	PG_RETURN_POINTER(NULL);
}

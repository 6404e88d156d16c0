/*
 * fragments.c
 *		Checks the pieces of SQL that a load takes as arguments.
 *
 * Each must parse by itself, so none can reach beyond its parentheses.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "source/source.h"

typedef struct Fragment
{
	const char *argument;
	const char *text;
} Fragment;

typedef struct Names
{
	List **columns;
	List **fields;
} Names;

static void
point_into_fragment(void *context)
{
	const Fragment *fragment = context;
	int position = geterrposition();

	errposition(0);
	internalerrposition(position);
	internalerrquery(fragment->text);
	errcontext("argument \"%s\"", fragment->argument);
}

static List *
parse(Fragment fragment, RawParseMode mode)
{
	ErrorContextCallback callback = {error_context_stack, point_into_fragment, &fragment};
	List *statements;

	error_context_stack = &callback;
	statements = raw_parser(fragment.text, mode);
	error_context_stack = callback.previous;
	return statements;
}

static bool
only_reads(const Node *statement)
{
	const SelectStmt *select = (const SelectStmt *) statement;
	ListCell *cell;

	if (!IsA(statement, SelectStmt) || select->intoClause || select->lockingClause)
		return false;
	foreach (cell, select->withClause ? select->withClause->ctes : NIL)
		if (!only_reads(lfirst_node(CommonTableExpr, cell)->ctequery))
			return false;
	return true;
}

char *
scd_fragment_query(const char *query)
{
	List *statements = parse((Fragment){"query", query}, RAW_PARSE_DEFAULT);
	const RawStmt *statement = list_length(statements) == 1 ? linitial(statements) : NULL;

	if (statement == NULL || !only_reads(statement->stmt))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"query\" must be one read-only SELECT"),
				errhint("Run any other statement before the load."));
	query += statement->stmt_location;
	return statement->stmt_len > 0 ? pnstrdup(query, statement->stmt_len) : pstrdup(query);
}

static void
note_field(Names *names, Node *operand)
{
	if (operand != NULL && IsA(operand, A_Const) && !castNode(A_Const, operand)->isnull &&
		IsA(&castNode(A_Const, operand)->val, String))
		*names->fields = lappend(*names->fields, castNode(A_Const, operand)->val.sval.sval);
}

static bool
collect_names(Node *node, void *context)
{
	Names *names = context;

	if (node == NULL)
		return false;
	if (IsA(node, ColumnRef) && IsA(llast(castNode(ColumnRef, node)->fields), String))
		*names->columns =
			lappend(*names->columns, strVal(llast(castNode(ColumnRef, node)->fields)));
	else if (IsA(node, A_Indices))
		note_field(names, castNode(A_Indices, node)->uidx);
	else if (IsA(node, A_Expr))
	{
		const char *symbol = strVal(llast(castNode(A_Expr, node)->name));

		if (strcmp(symbol, "->") == 0 || strcmp(symbol, "->>") == 0 || strcmp(symbol, "?") == 0)
			note_field(names, castNode(A_Expr, node)->rexpr);
	}
	return raw_expression_tree_walker(node, collect_names, context);
}

void
scd_fragment_condition(const char *argument, const char *condition, List **columns, List **fields)
{
	Names names = {columns, fields};
	const RawStmt *statement;
	List *expressions;

	if (condition == NULL)
		return;
	statement = linitial(parse((Fragment){argument, condition}, RAW_PARSE_PLPGSQL_EXPR));
	expressions = castNode(SelectStmt, statement->stmt)->targetList;
	if (list_length(expressions) != 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"%s\" must be one condition", argument),
				errhint("Write it as in a WHERE clause, such as $$op = 'D'$$."));
	(void) collect_names((Node *) expressions, &names);
}

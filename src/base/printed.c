/*
 * printed.c
 *		An expression as PostgreSQL prints it, to recognise it in the catalogs.
 */
#include "postgres.h"

#include "access/relation.h"
#include "base/release.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

SCD_FUNCTION_INFO(scd_as_printed);

Datum
scd_as_printed(PG_FUNCTION_ARGS)
{
	Relation table = relation_open(PG_GETARG_OID(0), AccessShareLock);
	const char *sql =
		psprintf("CREATE INDEX ON t (c) WHERE %s", text_to_cstring(PG_GETARG_TEXT_PP(1)));
	const RawStmt *raw = linitial(raw_parser(sql, RAW_PARSE_DEFAULT));
	ParseState *state = make_parsestate(NULL);
	Node *expression;
	const char *printed;

	addNSItemToQuery(state,
					 addRangeTableEntryForRelation(state, table, AccessShareLock, NULL, false,
												   true),
					 false, true, true);
	expression = transformExpr(state, castNode(IndexStmt, raw->stmt)->whereClause,
							   EXPR_KIND_INDEX_PREDICATE);
	assign_expr_collations(state, expression);
	printed = deparse_expression(expression,
								 deparse_context_for(RelationGetRelationName(table),
													 RelationGetRelid(table)),
								 false, false);
	relation_close(table, AccessShareLock);
	PG_RETURN_TEXT_P(cstring_to_text(printed));
}

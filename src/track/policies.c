/*
 * policies.c
 *		Applies the row security policies of a live table to the versions in its history.
 *
 * A version shows if the policies pass both it and its key's newest version. So
 * a role sees neither what a row held before it became theirs, nor the past of a
 * row that is hidden from them now.
 *
 * The rewriter gives the live table's conditions for the caller, once for each
 * query. Copies of the policies would have to follow DDL, and would block it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "base/compat.h"
#include "base/release.h"
#include "base/support.h"
#include "layout/dimension.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/analyze.h"
#include "rewrite/rewriteManip.h"
#include "tcop/tcopprot.h"
#include "track/live.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

SCD_FUNCTION_INFO(scd_live_shows);

typedef struct Verdict
{
	Oid user;
	Oid row_type;
	bool is_tracked;
	const char *sql;
	PlannedStmt *plan; /* NULL if no policy restricts the user */
} Verdict;

typedef struct Tables
{
	const ScdDimension *history;
	Relation live;
	StringInfo read; /* a comma and a literal for each column that the policies read */
} Tables;

static Query *
analyzed(const char *sql, Oid row_type)
{
	return parse_analyze_fixedparams(linitial(pg_parse_query(sql)), sql, &row_type, 1, NULL);
}

char *
scd_same_key_sql(const ScdDimension *history)
{
	StringInfo sql = makeStringInfo();

	for (int i = 0; i < history->key.count; i++)
	{
		const ScdColumn *column = &history->columns[history->key.positions[i]];
		const char *name = quote_identifier(column->name);

		appendStringInfoString(sql, i > 0 ? " AND " : "");
		generate_operator_clause(sql, name, column->type,
								 lookup_type_cache(column->type, TYPECACHE_EQ_OPR)->eq_opr,
								 psprintf("($1).%s", name), column->type);
	}
	return sql->data;
}

/* Of the version $1 and the newest one of its key, the tracked columns of those that can be judged. */
static char *
judged_rows_sql(const Tables *tables)
{
	const ScdDimension *history = tables->history;
	StringInfo stored = makeStringInfo();
	const char *known = "true";

	for (int i = 0; i < history->tracked.count; i++)
		appendStringInfo(stored, "%s%s", i > 0 ? ", " : "",
						 quote_identifier(history->columns[history->tracked.positions[i]].name));
	if (history->tracked.count + history->masked.count < history->key.count + history->loaded.count)
		known = scd_first_field(scd_query(SCD_READ_ACTIVE,
										  "SELECT scd_internal.judgeable_test(%u, ARRAY[NULL%s])",
										  history->relid, tables->read->data));
	return psprintf("SELECT FROM (SELECT %s FROM (SELECT ($1).*) v WHERE %s UNION ALL SELECT %s "
					"FROM (SELECT * FROM %s WHERE %s ORDER BY %s DESC LIMIT 1) v WHERE %s) judged",
					stored->data, known, stored->data, scd_relation_sql(history->relid),
					scd_same_key_sql(history),
					quote_identifier(history->columns[history->period.from].name), known);
}

/* A history has the base type in place of a domain. */
static Node *
judged_column(const Tables *tables, AttrNumber number, Index levels_up)
{
	const char *name = get_attname(RelationGetRelid(tables->live), number, false);

	appendStringInfo(tables->read, ", %s", quote_literal_cstr(name));
	for (int i = 0; number > 0 && i < tables->history->tracked.count; i++)
	{
		const ScdColumn *stored = &tables->history->columns[tables->history->tracked.positions[i]];
		Form_pg_attribute live = TupleDescAttr(RelationGetDescr(tables->live), number - 1);

		if (strcmp(stored->name, name) == 0 && stored->type == getBaseType(live->atttypid))
			return (Node *) makeRelabelType((Expr *) makeVar(1, (AttrNumber) (i + 1), stored->type,
															 -1, stored->collation, levels_up),
											live->atttypid, live->atttypmod, live->attcollation,
											COERCE_IMPLICIT_CAST);
	}
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("row security of table \"%s\" reads column \"%s\", which history %s does not "
				   "record",
				   RelationGetRelationName(tables->live), name, tables->history->name),
			errhint("Track that column, or use a role that bypasses the table's policies."));
}

static Node *
replace_live_column(Var *var, replace_rte_variables_context *context)
{
	const Tables *tables = context->callback_arg;
	TupleDesc desc = RelationGetDescr(tables->live);
	RowExpr *row;

	if (var->varattno != InvalidAttrNumber)
		return judged_column(tables, var->varattno, var->varlevelsup);
	row = makeNode(RowExpr);
	row->row_typeid = var->vartype;
	row->row_format = COERCE_IMPLICIT_CAST;
	for (int i = 0; i < desc->natts; i++)
		row->args =
			lappend(row->args, TupleDescAttr(desc, i)->attisdropped
								   ? (Node *) makeNullConst(INT4OID, -1, InvalidOid)
								   : judged_column(tables, (AttrNumber) (i + 1), var->varlevelsup));
	return (Node *) row;
}

/* The query on the history is not rewritten, so the policy that called does not apply to it. */
static void
plan_verdict(Verdict *verdict, const ScdDimension *history)
{
	Tables tables = {history, table_open(history->live_table, AccessShareLock), makeStringInfo()};
	char *scan = psprintf("SELECT FROM ONLY %s", scd_relation_sql(history->live_table));
	Query *secured = linitial(pg_rewrite_query(analyzed(scan, verdict->row_type)));
	List *conditions = linitial_node(RangeTblEntry, secured->rtable)->securityQuals;

	if (conditions != NIL)
	{
		bool has_sublinks = secured->hasSubLinks;
		Node *test = replace_rte_variables((Node *) make_ands_explicit(conditions), 1, 0,
										   replace_live_column, &tables, &has_sublinks);
		Query *query;

		verdict->sql = judged_rows_sql(&tables);
		query = analyzed(verdict->sql, verdict->row_type);
		query->hasSubLinks = has_sublinks;
		query->jointree->quals = test;
		verdict->plan = pg_plan_query(query, verdict->sql, 0, NULL);
		compat_waive_privileges(verdict->plan, history->relid);
	}
	table_close(tables.live, NoLock);
}

static const Verdict *
verdict_for(FmgrInfo *function, Oid row_type)
{
	Verdict *verdict = function->fn_extra;
	const ScdDimension *history;
	MemoryContext caller;
	Oid relid;

	if (verdict != NULL && verdict->user == GetUserId() && verdict->row_type == row_type)
		return verdict;
	relid = get_typ_typrelid(row_type);
	if (!OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("a row of a history is needed"));
	history = scd_dimension(scd_root_of(relid));
	caller = MemoryContextSwitchTo(function->fn_mcxt);
	verdict = palloc(sizeof(Verdict));
	*verdict = (Verdict){GetUserId(), row_type, OidIsValid(history->live_table)};
	if (verdict->is_tracked)
		plan_verdict(verdict, history);
	MemoryContextSwitchTo(caller);
	function->fn_extra = verdict;
	return verdict;
}

/* Once the live table is gone, nothing says who may see what, so nothing shows. */
Datum
scd_live_shows(PG_FUNCTION_ARGS)
{
	HeapTupleHeader version = PG_GETARG_HEAPTUPLEHEADER(0);
	const Verdict *verdict = verdict_for(fcinfo->flinfo, HeapTupleHeaderGetTypeId(version));
	ParamListInfo parameters;

	if (verdict->plan == NULL)
		PG_RETURN_BOOL(verdict->is_tracked);
	parameters = makeParamList(1);
	parameters->params[0] =
		(ParamExternData){PointerGetDatum(version), false, PARAM_FLAG_CONST, verdict->row_type};
	PG_RETURN_BOOL(scd_run_plan(verdict->plan, verdict->sql, parameters) == 2);
}

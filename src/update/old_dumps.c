/*
 * old_dumps.c
 *		Points the statements of a dump at the current routines.
 *
 * A dump names a routine in GRANT with all the arguments that it had, and a view
 * or a function body may call a wrapper, scd_internal.NAME_1_0. No update script
 * sees those statements, so their parse trees are mended before they run.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_proc.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "common/string.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_func.h"
#include "utils/guc.h"
#include "utils/memutils.h"

SCD_FUNCTION_INFO(scd_read_old_names);

#define WRAPPER_SUFFIX "_1_0"

static bool
is_in(const List *name, const char *schema)
{
	return list_length(name) == 2 && strcmp(strVal(linitial(name)), schema) == 0;
}

/* The schema of the public routines. */
static char *
home(void)
{
	return scd_first_field(scd_query(
		SCD_READ_ACTIVE,
		"SELECT nspname FROM pg_catalog.pg_extension, pg_catalog.pg_namespace n WHERE "
		"extname OPERATOR(pg_catalog.=) 'scd' AND n.oid OPERATOR(pg_catalog.=) extnamespace"));
}

/* An internal routine that is gone needs no protection. */
static void
mend_grant(GrantStmt *grant)
{
	ListCell *cell;

	if (grant->targtype != ACL_TARGET_OBJECT ||
		(grant->objtype != OBJECT_FUNCTION && grant->objtype != OBJECT_PROCEDURE))
		return;
	foreach (cell, grant->objects)
	{
		ObjectWithArgs *routine = lfirst(cell);
		Oid successor;

		if (strncmp(strVal(llast(routine->objname)), "scd_", strlen("scd_")) != 0 &&
			!is_in(routine->objname, "scd_internal"))
			continue;
		if (OidIsValid(LookupFuncWithArgs(OBJECT_ROUTINE, routine, true)))
			continue;
		successor = LookupFuncWithArgs(OBJECT_ROUTINE,
									   &(ObjectWithArgs){T_ObjectWithArgs, routine->objname,
														 .args_unspecified = true},
									   true);
		if (OidIsValid(successor) &&
			getExtensionOfObject(ProcedureRelationId, successor) == get_extension_oid("scd", false))
			*routine =
				(ObjectWithArgs){T_ObjectWithArgs, routine->objname, .args_unspecified = true};
		else if (is_in(routine->objname, "scd_internal"))
			grant->objects = foreach_delete_current(grant->objects, cell);
	}
}

static bool
mend_calls(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, FuncCall) && is_in(((FuncCall *) node)->funcname, "scd_internal"))
	{
		const char *name = strVal(lsecond(((FuncCall *) node)->funcname));

		if (pg_str_endswith(name, WRAPPER_SUFFIX))
		{
			MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(node));

			((FuncCall *) node)->funcname =
				list_make2(makeString(home()),
						   makeString(pnstrdup(name, strlen(name) - strlen(WRAPPER_SUFFIX))));
			MemoryContextSwitchTo(caller);
		}
	}
	return raw_expression_tree_walker(node, mend_calls, context);
}

/* The walker knows no RETURN, and fails on a utility statement, which PostgreSQL refuses later. */
static void
mend_body(Node *body)
{
	ListCell *cell;

	if (body == NULL)
		return;
	if (IsA(body, List))
		foreach (cell, (List *) body)
			mend_body(lfirst(cell));
	else if (IsA(body, ReturnStmt))
		(void) mend_calls(((ReturnStmt *) body)->returnval, NULL);
	else if (IsA(body, SelectStmt) || IsA(body, InsertStmt) || IsA(body, UpdateStmt) ||
			 IsA(body, DeleteStmt) || IsA(body, MergeStmt))
		(void) mend_calls(body, NULL);
}

Datum
scd_read_old_names(PG_FUNCTION_ARGS)
{
	Node *statement;

	/* Every dump turns the setting off. */
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo) || check_function_bodies)
		PG_RETURN_VOID();
	statement = ((EventTriggerData *) fcinfo->context)->parsetree;
	if (IsA(statement, GrantStmt))
		mend_grant((GrantStmt *) statement);
	else if (IsA(statement, ViewStmt))
		mend_body(((ViewStmt *) statement)->query);
	else if (IsA(statement, CreateFunctionStmt))
		mend_body(((CreateFunctionStmt *) statement)->sql_body);
	else if (IsA(statement, RefreshMatViewStmt))
		(void) scd_query(SCD_MAY_WRITE, "SELECT scd_internal.migrate_restored()");
	PG_RETURN_VOID();
}

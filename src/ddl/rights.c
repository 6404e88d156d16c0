/*
 * rights.c
 *		Following the commands that change who can read a table.
 *
 * Other commands pass on a look at the parse tree. admin/follow_rights.sql has the steps.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "admin/locks.h"
#include "base/settings.h"
#include "base/support.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "ddl/ddl.h"
#include "executor/spi.h"
#include "tcop/deparse_utility.h"
#include "utils/guc.h"
#include "utils/syscache.h"

/* As every live table, history and private table has. */
bool
scd_has_triggers(Oid relid)
{
	HeapTuple table = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	return HeapTupleIsValid(table) && ((Form_pg_class) GETSTRUCT(table))->relhastriggers;
}

/*
 * A dump brings its own grants and policies, in an order in which they are not
 * yet in line. The target's default privileges, and ALL TABLES, are no part of it.
 */
static bool
is_being_restored(Oid relid)
{
	return scd_restores_dump() &&
		   scd_query(SCD_MAY_WRITE, "SELECT WHERE scd_internal.is_in_service(%u)", relid) == NIL;
}

static void
run_step(const char *sql, Oid relid)
{
	if (OidIsValid(relid) && !is_being_restored(relid))
		(void) scd_query(SCD_MAY_WRITE, sql, relid);
}

/* A table without triggers may be getting them. Its row in pg_class keeps a grant on all of it waiting. */
static void
follow_grant(bool is_wholesale)
{
	StringInfo tables = makeStringInfo();
	SPITupleTable *commands;

	SPI_execute("SELECT command FROM pg_catalog.pg_event_trigger_ddl_commands()", true, 0);
	commands = SPI_tuptable;
	for (uint64 i = 0; i < commands->numvals; i++)
	{
		bool isnull;
		const CollectedCommand *command = (const CollectedCommand *)
			DatumGetPointer(SPI_getbinval(commands->vals[i], commands->tupdesc, 1, &isnull));
		ListCell *cell;

		foreach (cell, command->type == SCT_Grant ? command->d.grant.istmt->objects : NIL)
		{
			Oid relid = lfirst_oid(cell);

			if ((!scd_has_triggers(relid) && command->d.grant.istmt->col_privs == NIL) ||
				(!is_wholesale && is_being_restored(relid)))
				continue;
			scd_lock_grants(relid);
			if (scd_has_triggers(relid))
				appendStringInfo(tables, ",%u", relid);
		}
	}
	if (tables->len > 0)
		(void) scd_query(SCD_MAY_WRITE, "SELECT scd_internal.follow_grants('{%s}', '%d')",
						 tables->data + 1, is_wholesale);
}

static void
follow_alter(const AlterTableStmt *statement)
{
	Oid relid = scd_named(statement->relation);
	bool loosens = false;
	bool matters = false;
	ListCell *cell;

	foreach (cell, statement->cmds)
	{
		AlterTableType kind = lfirst_node(AlterTableCmd, cell)->subtype;

		loosens |= kind == AT_DisableRowSecurity || kind == AT_NoForceRowSecurity;
		matters |= kind == AT_EnableRowSecurity || kind == AT_ForceRowSecurity ||
				   ((kind == AT_AddColumn || kind == AT_DropColumn || kind == AT_AlterColumnType ||
					 kind == AT_AttachPartition) &&
					scd_has_triggers(relid));
	}
	if (loosens)
		run_step("SELECT scd_internal.require_followed_rights(%u)", relid);
	else if (matters)
		run_step("SELECT scd_internal.follow_rights(%u)", relid);
}

static void
follow(const Node *statement)
{
	const GrantStmt *grant = (const GrantStmt *) statement;

	/* Nobody means private tables by ALL TABLES, so those are left out without a word. */
	if (IsA(statement, GrantStmt) && grant->objtype == OBJECT_TABLE)
		follow_grant(grant->targtype == ACL_TARGET_ALL_IN_SCHEMA);
	else if (IsA(statement, AlterTableStmt))
		follow_alter((const AlterTableStmt *) statement);
	else if (IsA(statement, CreateStmt) && ((const CreateStmt *) statement)->partbound != NULL)
	{
		Oid parent = scd_named(linitial(((const CreateStmt *) statement)->inhRelations));

		if (scd_has_triggers(parent))
			run_step("SELECT scd_internal.follow_rights(%u)", parent);
	}
	/* pg_restore --clean drops the policies first. A history without its own is closed. */
	else if (IsA(statement, DropStmt) && !scd_restores_dump())
	{
		List *name = list_copy(linitial(((const DropStmt *) statement)->objects));

		run_step("SELECT scd_internal.require_followed_rights(%u)",
				 scd_named(makeRangeVarFromNameList(list_delete_last(name))));
	}
}

void
scd_follow_rights(const Node *statement)
{
	const char *following = GetConfigOption("scd_ddl.following_rights", true, false);

	if (IsA(statement, CreateTrigStmt) &&
		strcmp(strVal(llast(((const CreateTrigStmt *) statement)->funcname)),
			   "protect_side_table") == 0)
		(void) scd_query(SCD_MAY_WRITE, "SELECT scd_internal.trim_grants(%u, true)",
						 scd_named(((const CreateTrigStmt *) statement)->relation));
	else if (following == NULL || strcmp(following, "on") != 0)
		follow(statement);
}

/*
 * rights.c
 *		Following the commands that change who can read a table.
 *
 * Other commands pass on a look at the parse tree. admin/follow_rights.sql has the steps.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "base/statement.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/event_trigger.h"
#include "ddl/rights.h"
#include "executor/spi.h"
#include "tcop/deparse_utility.h"
#include "utils/array.h"
#include "utils/guc.h"
#include "utils/syscache.h"

/* As every live table, history and private table has. */
static bool
has_triggers(Oid relid)
{
	HeapTuple table = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	return HeapTupleIsValid(table) && ((Form_pg_class) GETSTRUCT(table))->relhastriggers;
}

static Oid
named(const RangeVar *table)
{
	return RangeVarGetRelid(table, NoLock, true);
}

static void
run_step(const char *sql, Oid relid)
{
	Oid type = REGCLASSOID;
	Datum argument = ObjectIdGetDatum(relid);

	if (OidIsValid(relid))
		SPI_execute_with_args(sql, 1, &type, &argument, NULL, false, 0);
}

/* Nobody means private tables by ALL TABLES, so those are left out without a word. */
static bool
is_wholesale(const Node *statement)
{
	return IsA(statement, GrantStmt) &&
		   ((const GrantStmt *) statement)->targtype == ACL_TARGET_ALL_IN_SCHEMA;
}

static void
follow_grant(bool quietly)
{
	ArrayBuildState *tables = initArrayResult(REGCLASSOID, CurrentMemoryContext, false);
	Oid types[] = {REGCLASSARRAYOID, BOOLOID};
	Datum arguments[] = {0, BoolGetDatum(quietly)};

	SPI_execute("SELECT command FROM pg_catalog.pg_event_trigger_ddl_commands()", true, 0);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		bool isnull;
		const CollectedCommand *command =
			(const CollectedCommand *) DatumGetPointer(SPI_getbinval(SPI_tuptable->vals[i],
																	 SPI_tuptable->tupdesc, 1,
																	 &isnull));
		ListCell *cell;

		foreach (cell, command->type == SCT_Grant ? command->d.grant.istmt->objects : NIL)
			if (has_triggers(lfirst_oid(cell)))
				accumArrayResult(tables, ObjectIdGetDatum(lfirst_oid(cell)), false, REGCLASSOID,
								 CurrentMemoryContext);
	}
	arguments[0] = makeArrayResult(tables, CurrentMemoryContext);
	if (tables->nelems > 0)
		SPI_execute_with_args("SELECT scd_internal.follow_grants($1, $2)", lengthof(types), types,
							  arguments, NULL, false, 0);
}

static void
follow_alter(const AlterTableStmt *statement)
{
	Oid relid = named(statement->relation);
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
					has_triggers(relid));
	}
	if (loosens)
		run_step("SELECT scd_internal.require_followed_rights($1)", relid);
	else if (matters)
		run_step("SELECT scd_internal.follow_rights($1)", relid);
}

static void
follow(const Node *statement)
{
	if (IsA(statement, GrantStmt) && ((const GrantStmt *) statement)->objtype == OBJECT_TABLE)
		follow_grant(is_wholesale(statement));
	else if (IsA(statement, AlterTableStmt))
		follow_alter((const AlterTableStmt *) statement);
	else if (IsA(statement, CreateStmt) && ((const CreateStmt *) statement)->partbound != NULL)
	{
		Oid parent = named(linitial(((const CreateStmt *) statement)->inhRelations));

		if (has_triggers(parent))
			run_step("SELECT scd_internal.follow_rights($1)", parent);
	}
	else if (IsA(statement, DropStmt))
	{
		List *name = list_copy(linitial(((const DropStmt *) statement)->objects));

		run_step("SELECT scd_internal.require_followed_rights($1)",
				 named(makeRangeVarFromNameList(list_delete_last(name))));
	}
}

/*
 * A dump brings its own grants and policies, in an order in which they are not
 * yet in line. The target's default privileges, and ALL TABLES, are no part of it.
 */
void
scd_follow_rights(void *event)
{
	const char *following = GetConfigOption("scd_ddl.following_rights", true, false);
	const Node *statement = ((const EventTriggerData *) event)->parsetree;

	if (IsA(statement, CreateTrigStmt) &&
		strcmp(strVal(llast(((const CreateTrigStmt *) statement)->funcname)),
			   "protect_side_table") == 0)
		run_step("SELECT scd_internal.trim_grants($1, true)",
				 named(((const CreateTrigStmt *) statement)->relation));
	else if (is_wholesale(statement) ||
			 (!scd_restores_dump() && (following == NULL || strcmp(following, "on") != 0)))
		follow(statement);
}

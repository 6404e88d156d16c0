/*
 * before.c
 *		What can be known or done only before a command runs.
 */
#include "postgres.h"

#include "base/compat.h"
#include "base/support.h"
#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "ddl/ddl.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

/* Whether a USING clause is just the column, perhaps cast to its new type, as migration tools write it. */
static bool
only_converts(const Node *expression, const char *column, Oid type, int32 typmod)
{
	const List *fields;

	if (expression == NULL)
		return true;
	if (IsA(expression, TypeCast))
	{
		Oid cast_type;
		int32 cast_typmod;

		typenameTypeIdAndMod(NULL, ((const TypeCast *) expression)->typeName, &cast_type,
							 &cast_typmod);
		if (cast_type != type || (cast_typmod != typmod && cast_typmod != -1))
			return false;
		expression = ((const TypeCast *) expression)->arg;
	}
	if (!IsA(expression, ColumnRef))
		return false;
	fields = ((const ColumnRef *) expression)->fields;
	return list_length(fields) == 1 && IsA(linitial(fields), String) &&
		   strcmp(strVal(linitial(fields)), column) == 0;
}

static void
judge_retype(Oid relid, const AlterTableCmd *retype)
{
	int32 typmod = 0;
	Oid type = InvalidOid;
	bool converts = false;

	if (retype->subtype == AT_AlterColumnType)
	{
		const ColumnDef *definition = castNode(ColumnDef, retype->def);

		/* The command itself reports an unknown type, with its position. */
		if (!OidIsValid(LookupTypeNameOid(NULL, definition->typeName, true)))
			return;
		typenameTypeIdAndMod(NULL, definition->typeName, &type, &typmod);
		converts = only_converts(definition->raw_default, retype->name, type, typmod);
	}
	(void) scd_query(SCD_MAY_WRITE, "SELECT scd_internal.before_retype(%u, %s, %u, %d, '%d')",
					 relid, quote_literal_cstr(retype->name), type, typmod, converts);
}

/* The command itself reports a table that is missing or another role's. */
static void
prepare_readers(const char *step, const RangeVar *table)
{
	Oid relid = scd_named(table);
	char kind = get_rel_relkind(relid);

	if ((kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE) &&
		get_rel_persistence(relid) != RELPERSISTENCE_TEMP && compat_owns_relation(relid))
		(void) scd_query(SCD_MAY_WRITE, "SELECT scd_internal.%s(%u)", step, relid);
}

static bool
has_part(const AlterTableStmt *statement, AlterTableType kind)
{
	ListCell *cell;

	foreach (cell, statement->cmds)
		if (lfirst_node(AlterTableCmd, cell)->subtype == kind)
			return true;
	return false;
}

/* With the checks and the lock of the command. */
Oid
scd_lock_for_conversion(Node *statement)
{
	ListCell *cell;

	foreach (cell, IsA(statement, AlterTableStmt) ? ((AlterTableStmt *) statement)->cmds : NIL)
		if (compat_converts_column(lfirst(cell)))
			return AlterTableLookupRelation((AlterTableStmt *) statement, AccessExclusiveLock);
	return InvalidOid;
}

static void
before_alter(AlterTableStmt *statement)
{
	ListCell *cell;
	Oid relid;

	if (has_part(statement, AT_AddColumn) || has_part(statement, AT_DropColumn) ||
		has_part(statement, AT_AlterColumnType))
		prepare_readers("hollow_readers", statement->relation);
	else if (has_part(statement, AT_ChangeOwner))
		prepare_readers("lock_readers", statement->relation);

	relid = scd_lock_for_conversion((Node *) statement);
	foreach (cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);

		if (OidIsValid(relid) && compat_converts_column(command))
			judge_retype(relid, command);
		else if (command->subtype == AT_DetachPartition &&
				 castNode(PartitionCmd, command->def)->concurrent)
			prepare_readers("refuse_concurrent_detach", statement->relation);
	}
}

static void
before_drop(const DropStmt *statement)
{
	StringInfo tables = makeStringInfo();
	ListCell *cell;

	foreach (cell, statement->objects)
	{
		RangeVar *table = makeRangeVarFromNameList(lfirst(cell));

		prepare_readers(statement->behavior == DROP_CASCADE ? "lock_readers" : "drop_readers",
						table);
		appendStringInfo(tables, ",%u", scd_named(table));
	}
	(void) scd_query(SCD_MAY_WRITE, "SELECT scd_internal.before_dropping_partitions('{%s}')",
					 tables->data + 1);
}

void
scd_prepare_for_ddl(Node *statement)
{
	if (IsA(statement, AlterTableStmt))
		before_alter((AlterTableStmt *) statement);
	else if (IsA(statement, DropStmt))
		before_drop((DropStmt *) statement);
	else if (IsA(statement, RenameStmt) &&
			 ((RenameStmt *) statement)->renameType != OBJECT_TABCONSTRAINT)
		prepare_readers("lock_readers", ((RenameStmt *) statement)->relation);
	else if (IsA(statement, AlterObjectSchemaStmt))
		prepare_readers("lock_readers", ((AlterObjectSchemaStmt *) statement)->relation);
}

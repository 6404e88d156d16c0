/*
 * commands.c
 *		What the event triggers must know of a DDL command and SQL cannot see.
 */
#include "postgres.h"

#include "access/attmap.h"
#include "access/sysattr.h"
#include "base/compat.h"
#include "base/support.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "tcop/deparse_utility.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

PG_FUNCTION_INFO_V1(scd_moves_object);
PG_FUNCTION_INFO_V1(scd_renamed_from);
PG_FUNCTION_INFO_V1(scd_extends_text_form);
PG_FUNCTION_INFO_V1(scd_changes_text_form);
PG_FUNCTION_INFO_V1(scd_renamed_label);
PG_FUNCTION_INFO_V1(scd_adds_index);
PG_FUNCTION_INFO_V1(scd_retyped_columns);
PG_FUNCTION_INFO_V1(scd_conversion);
PG_FUNCTION_INFO_V1(scd_moved_from);

#define PG_GETARG_COMMAND(n) ((const CollectedCommand *) PG_GETARG_POINTER(n))

/* The parts of an ALTER TABLE that are of this kind, as AlterTableCmd nodes. */
static List *
subcommands(const CollectedCommand *command, AlterTableType kind)
{
	List *found = NIL;
	ListCell *cell;

	if (command->type != SCT_AlterTable)
		return NIL;
	foreach (cell, command->d.alterTable.subcmds)
	{
		Node *part = ((CollectedATSubcmd *) lfirst(cell))->parsetree;

		if (IsA(part, AlterTableCmd) && ((AlterTableCmd *) part)->subtype == kind)
			found = lappend(found, part);
	}
	return found;
}

Datum
scd_moves_object(PG_FUNCTION_ARGS)
{
	const Node *statement = PG_GETARG_COMMAND(0)->parsetree;

	PG_RETURN_BOOL(statement != NULL &&
				   (IsA(statement, RenameStmt) || IsA(statement, AlterObjectSchemaStmt)));
}

/* By parse node, because ALTER VIEW and ALTER TYPE can rename a table's column too. */
Datum
scd_renamed_from(PG_FUNCTION_ARGS)
{
	const RenameStmt *rename = (const RenameStmt *) PG_GETARG_COMMAND(0)->parsetree;

	if (rename == NULL || !IsA(rename, RenameStmt) ||
		(rename->renameType != OBJECT_COLUMN && rename->renameType != OBJECT_ATTRIBUTE))
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(rename->subname));
}

Datum
scd_extends_text_form(PG_FUNCTION_ARGS)
{
	const CollectedCommand *command = PG_GETARG_COMMAND(0);

	if (command->parsetree != NULL && IsA(command->parsetree, AlterEnumStmt))
		PG_RETURN_BOOL(((const AlterEnumStmt *) command->parsetree)->oldVal != NULL);
	PG_RETURN_BOOL(subcommands(command, COMPAT_AT_ADD_COLUMN_RECURSE) != NIL ||
				   subcommands(command, AT_AddColumn) != NIL ||
				   subcommands(command, AT_AddColumnToView) != NIL);
}

/* Until the update, the event trigger of 1.0 calls this in every ALTER TABLE. */
Datum
scd_changes_text_form(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(DatumGetBool(scd_extends_text_form(fcinfo)) ||
				   subcommands(PG_GETARG_COMMAND(0), AT_DropColumn) != NIL);
}

Datum
scd_renamed_label(PG_FUNCTION_ARGS)
{
	const AlterEnumStmt *rename = (const AlterEnumStmt *) PG_GETARG_COMMAND(0)->parsetree;

	if (rename == NULL || !IsA(rename, AlterEnumStmt) || rename->oldVal == NULL)
		PG_RETURN_NULL();
	return scd_text_array(list_make2(rename->oldVal, rename->newVal));
}

Datum
scd_adds_index(PG_FUNCTION_ARGS)
{
	const CollectedCommand *command = PG_GETARG_COMMAND(0);

	if (command->parsetree != NULL && IsA(command->parsetree, IndexStmt))
		PG_RETURN_BOOL(((const IndexStmt *) command->parsetree)->unique);
	PG_RETURN_BOOL(subcommands(command, AT_AddIndex) != NIL);
}

Datum
scd_retyped_columns(PG_FUNCTION_ARGS)
{
	List *names = NIL;
	List *retypes = subcommands(PG_GETARG_COMMAND(0), AT_AlterColumnType);
	ListCell *cell;

	foreach (cell, retypes)
		names = lappend(names, lfirst_node(AlterTableCmd, cell)->name);
	return scd_text_array(names);
}

static Node *
using_clause(const CollectedCommand *command, const char *column)
{
	List *retypes = subcommands(command, AT_AlterColumnType);
	ListCell *cell;

	foreach (cell, retypes)
	{
		const AlterTableCmd *retype = lfirst_node(AlterTableCmd, cell);

		if (strcmp(retype->name, column) == 0)
			return castNode(ColumnDef, retype->def)->cooked_default;
	}
	return NULL;
}

/* The expression with the n-th key column as column n, or NULL if it reads any other. */
static Node *
over_key_positions(Node *expression, ArrayType *key)
{
	AttrMap *positions = make_attrmap(MaxHeapAttributeNumber);
	Bitmapset *others = NULL;
	Datum *numbers;
	int count;
	bool whole_row;

	pull_varattnos(expression, 1, &others);
	deconstruct_array(key, INT2OID, sizeof(int16), true, TYPALIGN_SHORT, &numbers, NULL, &count);
	for (int i = 0; i < count; i++)
	{
		AttrNumber number = DatumGetInt16(numbers[i]);

		if (number < 1 || number > positions->maplen)
			return NULL;
		positions->attnums[number - 1] = (AttrNumber) (i + 1);
		others = bms_del_member(others, number - FirstLowInvalidHeapAttributeNumber);
	}
	if (!bms_is_empty(others))
		return NULL;
	return map_variable_attnos(expression, 1, 0, positions, InvalidOid, &whole_row);
}

/* (command, column, key column numbers, marks table) */
Datum
scd_conversion(PG_FUNCTION_ARGS)
{
	Node *expression = using_clause(PG_GETARG_COMMAND(0), text_to_cstring(PG_GETARG_TEXT_PP(1)));

	if (expression == NULL)
		PG_RETURN_NULL();
	expression = over_key_positions(expression, PG_GETARG_ARRAYTYPE_P(2));
	if (expression == NULL)
		PG_RETURN_TEXT_P(cstring_to_text(""));
	PG_RETURN_TEXT_P(cstring_to_text(deparse_expression(expression,
														deparse_context_for("marks",
																			PG_GETARG_OID(3)),
														false, false)));
}

/* The name before the command: (schema, relation), with NULL for the part that the command left alone. */
Datum
scd_moved_from(PG_FUNCTION_ARGS)
{
	const CollectedCommand *command = PG_GETARG_COMMAND(0);
	const char *former[2] = {NULL, NULL};
	Datum values[2];
	bool nulls[2];

	if (command->type != SCT_Simple || command->parsetree == NULL)
		PG_RETURN_NULL();

	if (IsA(command->parsetree, RenameStmt))
	{
		const RenameStmt *rename = (const RenameStmt *) command->parsetree;

		if (rename->renameType == OBJECT_SCHEMA)
			former[0] = rename->subname;
		else if (rename->relation != NULL && rename->subname == NULL)
			former[1] = rename->relation->relname;
	}
	else if (IsA(command->parsetree, AlterObjectSchemaStmt) &&
			 command->d.simple.secondaryObject.classId == NamespaceRelationId)
		former[0] = get_namespace_name(command->d.simple.secondaryObject.objectId);

	for (size_t i = 0; i < lengthof(former); i++)
	{
		nulls[i] = former[i] == NULL;
		values[i] = nulls[i] ? (Datum) 0 : CStringGetTextDatum(former[i]);
	}
	return scd_result_row(fcinfo, values, nulls);
}

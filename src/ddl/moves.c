/*
 * moves.c
 *		The name that a relation or a schema had before a DDL command.
 */
#include "postgres.h"

#include "base/support.h"
#include "catalog/pg_namespace.h"
#include "tcop/deparse_utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

PG_FUNCTION_INFO_V1(scd_moved_from);

/* Returns (schema, relation), with NULL for the part that the command left alone. */
Datum
scd_moved_from(PG_FUNCTION_ARGS)
{
	const CollectedCommand *command = (const CollectedCommand *) PG_GETARG_POINTER(0);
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

/*
 * foreign_keys.c
 *		Refuses the foreign keys that cannot live with versioning triggers.
 *
 * A closed version leaves the table and comes back within the statement. Only
 * NO ACTION waits for that; any other action would move or delete its facts.
 * In the other direction, an action would have to change closed versions, which
 * the triggers pass over, and so would leave them dangling.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "base/release.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "dml/dml.h"
#include "nodes/parsenodes.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

SCD_FUNCTION_INFO(scd_check_foreign_keys);

static bool
is_safe(char action, bool onto_dimension)
{
	return action == FKCONSTR_ACTION_NOACTION ||
		   (action == FKCONSTR_ACTION_RESTRICT && !onto_dimension);
}

static void
check_constraint(Relation table, Oid constraint)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));
	Form_pg_constraint key;
	bool onto;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for constraint %u", constraint);
	key = (Form_pg_constraint) GETSTRUCT(tuple);
	onto = key->confrelid == RelationGetRelid(table);
	if (!is_safe(key->confupdtype, onto) || !is_safe(key->confdeltype, onto))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("foreign key \"%s\" of table \"%s\" has an action that versioning triggers "
					   "do not allow",
					   NameStr(key->conname), get_rel_name(key->conrelid)),
				onto ? errdetail("Closing a version in \"%s\" would set the action off.",
								 RelationGetRelationName(table))
					 : errdetail("The action would have to change closed versions."),
				errhint("Declare the foreign key with NO ACTION, or do without the triggers: "
						"scd_disable_triggers turns them off."));
	ReleaseSysCache(tuple);
}

/* Each foreign key has triggers at both ends, so the relcache knows them all. */
void
scd_require_safe_foreign_keys(Relation table)
{
	for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &table->trigdesc->triggers[i];

		if (RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_NONE &&
			OidIsValid(trigger->tgconstraint))
			check_constraint(table, trigger->tgconstraint);
	}
}

Datum
scd_check_foreign_keys(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	foreach (cell, find_all_inheritors(PG_GETARG_OID(0), AccessShareLock, NULL))
	{
		Relation table = table_open(lfirst_oid(cell), AccessShareLock);

		scd_require_safe_foreign_keys(table);
		table_close(table, AccessShareLock);
	}
	PG_RETURN_VOID();
}

/*
 * restoring.c
 *		Recognises the rows that pg_restore copies into partitions.
 *
 * pg_restore makes a table's triggers after that table's own rows, and a
 * partitioned table has none. So the row triggers that partitions inherit may be
 * there before their rows, whose history the dump brings too. A partition's own
 * statement triggers always come later: while one is missing, rows are due.
 *
 * --disable-triggers likewise reaches only the partition that rows came from. If
 * they are loaded through the root, they meet its triggers and the other partitions'.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "base/support.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "dml/dml.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

/* From the catalog, because another worker may have the table locked. */
static bool
awaits_rows(Oid table, const char *end_function)
{
	Relation triggers;
	SysScanDesc scan;
	ScanKeyData key;
	HeapTuple tuple;
	bool awaits = true;

	if (get_rel_relkind(table) != RELKIND_RELATION)
		return false;
	ScanKeyInit(&key, Anum_pg_trigger_tgrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(table));
	triggers = table_open(TriggerRelationId, AccessShareLock);
	scan = systable_beginscan(triggers, TriggerRelidNameIndexId, true, NULL, 1, &key);
	while (awaits && HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT(tuple);

		awaits = trigger->tgenabled == TRIGGER_DISABLED ||
				 !scd_is_own_function(trigger->tgfoid, end_function);
	}
	systable_endscan(scan);
	table_close(triggers, AccessShareLock);
	return awaits;
}

bool
scd_is_restoring(FunctionCallInfo fcinfo, const char *end_function)
{
	const TriggerData *call = (TriggerData *) fcinfo->context;
	Relation table = call->tg_relation;
	Oid root;
	ListCell *member;

	/* Every dump has these two settings. A trigger with state has recorded a row already. */
	if (check_function_bodies || *namespace_search_path != '\0' ||
		fcinfo->flinfo->fn_extra != NULL || !TRIGGER_FIRED_BY_INSERT(call->tg_event))
		return false;
	root = scd_root_of(RelationGetRelid(table));
	if (get_rel_relkind(root) != RELKIND_PARTITIONED_TABLE)
		return false;
	if (awaits_rows(RelationGetRelid(table), end_function))
		return true;
	/* Rows that are loaded through the root may land in another partition than they came from. */
	foreach (member, find_all_inheritors(root, NoLock, NULL))
		if (awaits_rows(lfirst_oid(member), end_function))
			return true;
	return false;
}

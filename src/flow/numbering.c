/*
 * numbering.c
 *		The sequence behind a flow's checkpoint column.
 *
 * nextval() locks its sequence until the transaction ends. So once those who
 * hold that lock now are gone, every number drawn so far is either committed
 * or lost for good, and a flow can safely move its checkpoint past it. Waiting
 * for the table's lockers instead would miss a number drawn ahead of its
 * INSERT, and would wait for VACUUM.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/tableam.h"
#include "base/release.h"
#include "base/support.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_numbering);
SCD_FUNCTION_INFO(scd_stray_numbering);
SCD_FUNCTION_INFO(scd_await_writers);

/* Opens the table whose column the views pass through unchanged, or returns NULL. */
static Relation
open_origin(Oid relid, AttrNumber *column)
{
	Relation relation;
	TargetEntry *output;

	check_stack_depth();
	if (!OidIsValid(relid) || *column <= 0)
		return NULL;

	relation = relation_open(relid, AccessShareLock);
	if (relation->rd_rel->relkind == RELKIND_RELATION ||
		relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		return relation;

	relid = InvalidOid;
	if (relation->rd_rel->relkind == RELKIND_VIEW)
	{
		output = get_tle_by_resno(get_view_query(relation)->targetList, *column);
		relid = output->resorigtbl;
		*column = output->resorigcol;
	}
	relation_close(relation, NoLock);
	return open_origin(relid, column);
}

/*
 * pg_sequence_last_value() would take the writers' lock, so that runs waited
 * for each other, and needs a privilege that readers of the source lack.
 */
static Datum
last_drawn(Oid sequence_id, bool *isnull)
{
	Relation sequence = relation_open(sequence_id, AccessShareLock);
	TupleTableSlot *row = table_slot_create(sequence, NULL);
	TableScanDesc scan = table_beginscan(sequence, GetActiveSnapshot(), 0, NULL);
	int64 last = 0;

	*isnull = true;
	if (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		slot_getallattrs(row);
		last = DatumGetInt64(row->tts_values[0]);	 /* last_value */
		*isnull = !DatumGetBool(row->tts_values[2]); /* is_called */
	}
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	relation_close(sequence, AccessShareLock);
	return Int64GetDatum(last);
}

Datum
scd_numbering(PG_FUNCTION_ARGS)
{
	Oid source = PG_GETARG_OID(0);
	AttrNumber column = get_attnum(source, text_to_cstring(PG_GETARG_TEXT_PP(1)));
	Relation origin;
	Oid sequence;
	Datum values[4];
	bool nulls[4] = {false};

	if (pg_class_aclcheck(source, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(get_rel_relkind(source)),
					   get_rel_name(source));

	origin = open_origin(source, &column);
	if (origin == NULL)
		PG_RETURN_NULL();
	sequence = scd_default_sequence(origin, column);
	values[0] = ObjectIdGetDatum(RelationGetRelid(origin));
	values[1] =
		CStringGetTextDatum(NameStr(TupleDescAttr(RelationGetDescr(origin), column - 1)->attname));
	relation_close(origin, NoLock);
	if (!OidIsValid(sequence) || get_rel_relkind(sequence) != RELKIND_SEQUENCE)
		PG_RETURN_NULL();
	values[2] = ObjectIdGetDatum(sequence);
	values[3] = last_drawn(sequence, &nulls[3]);

	return scd_result_row(fcinfo, values, nulls);
}

Datum
scd_stray_numbering(PG_FUNCTION_ARGS)
{
	const char *name = text_to_cstring(PG_GETARG_TEXT_PP(1));
	Oid shared = InvalidOid;
	ListCell *cell;

	/* The origin itself comes first. */
	foreach (cell, find_all_inheritors(PG_GETARG_OID(0), AccessShareLock, NULL))
	{
		Relation member = relation_open(lfirst_oid(cell), AccessShareLock);
		AttrNumber column = get_attnum(lfirst_oid(cell), name);
		bool has_default = column > 0 && build_column_default(member, column) != NULL;
		Oid sequence = has_default ? scd_default_sequence(member, column) : InvalidOid;

		relation_close(member, NoLock);
		if (foreach_current_index(cell) == 0)
			shared = sequence;
		else if (has_default && sequence != shared)
			PG_RETURN_OID(lfirst_oid(cell));
	}
	PG_RETURN_NULL();
}

/* Takes no lock itself, so new writers are never held up. */
Datum
scd_await_writers(PG_FUNCTION_ARGS)
{
	LOCKTAG sequence;

	SET_LOCKTAG_RELATION(sequence, MyDatabaseId, PG_GETARG_OID(0));
	WaitForLockers(sequence, ShareLock, false);
	PG_RETURN_VOID();
}

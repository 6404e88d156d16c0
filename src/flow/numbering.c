/*
 * numbering.c
 *		The table and the sequence behind a flow's checkpoint column.
 *
 * nextval() locks its sequence until the transaction ends. So once those who
 * hold that lock now are gone, every number drawn so far is either committed
 * or lost for good, and a flow can safely move its checkpoint past it. Waiting
 * for the table's lockers instead would miss a number drawn ahead of its
 * INSERT, and would wait for VACUUM.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/tableam.h"
#include "base/release.h"
#include "base/settings.h"
#include "base/support.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "link/links.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_numbering);
SCD_FUNCTION_INFO(scd_stray_numbering);
SCD_FUNCTION_INFO(scd_await_writers);
SCD_FUNCTION_INFO(scd_inserters);

/*
 * Of the source and column in the first two arguments: opens the table that views pass it through
 * from unchanged. Returns NULL unless a sequence fills it there.
 */
static Relation
open_origin(FunctionCallInfo fcinfo, AttrNumber *column)
{
	Oid relid = PG_GETARG_OID(0);

	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(get_rel_relkind(relid)),
					   get_rel_name(relid));
	/* A view can be made over tables that its owner cannot read, or over itself. */
	if (get_rel_relkind(relid) == RELKIND_VIEW)
		(void) scd_query(SCD_MAY_WRITE, "TABLE %s LIMIT 0", scd_relation_sql(relid));
	*column = get_attnum(relid, scd_text_argument(fcinfo, 1));
	while (OidIsValid(relid) && *column > 0)
	{
		Relation relation = relation_open(relid, AccessShareLock);
		char kind = relation->rd_rel->relkind;

		CHECK_FOR_INTERRUPTS();
		if ((kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE) &&
			get_rel_relkind(scd_default_sequence(relation, *column)) == RELKIND_SEQUENCE)
			return relation;
		relid = InvalidOid;
		if (kind == RELKIND_VIEW)
		{
			TargetEntry *output = get_tle_by_resno(get_view_query(relation)->targetList, *column);

			relid = output->resorigtbl;
			*column = output->resorigcol;
		}
		relation_close(relation, NoLock);
	}
	return NULL;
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
	AttrNumber column;
	Relation origin = open_origin(fcinfo, &column);
	Oid sequence;
	Datum values[4];
	bool nulls[4] = {false};

	if (origin == NULL)
		PG_RETURN_NULL();
	sequence = scd_default_sequence(origin, column);
	values[0] = ObjectIdGetDatum(RelationGetRelid(origin));
	values[1] = CStringGetTextDatum(NameStr(*attnumAttName(origin, column)));
	relation_close(origin, NoLock);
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

/*
 * A sequence that was set back gives the checkpoint's number out again. Only the
 * tuple's header tells that new row from an update of the old one.
 */
static TransactionId
inserter_of(Oid relid, ItemPointer place)
{
	Relation table = table_open(relid, AccessShareLock);
	TupleTableSlot *slot = table_slot_create(table, NULL);
	TransactionId inserter = InvalidTransactionId;

	if (table->rd_tableam == GetHeapamTableAmRoutine() &&
		table_tuple_fetch_row_version(table, place, GetActiveSnapshot(), slot))
	{
		HeapTupleHeader header = ExecFetchSlotHeapTuple(slot, false, NULL)->t_data;

		if ((header->t_infomask & HEAP_UPDATED) == 0)
			inserter = HeapTupleHeaderGetRawXmin(header);
	}
	ExecDropSingleTupleTableSlot(slot);
	table_close(table, AccessShareLock);
	return inserter;
}

/* As the table's owner. A role that reads only a view learns no more than the gaps in its numbers show. */
Datum
scd_inserters(PG_FUNCTION_ARGS)
{
	AttrNumber column;
	Relation origin = open_origin(fcinfo, &column);
	ArrayBuildState *inserters = initArrayResult(OIDOID, CurrentMemoryContext, false);
	ScdOwnership ownership;
	ListCell *cell;

	if (origin == NULL)
		PG_RETURN_NULL();
	ownership = scd_ownership_begin(RelationGetRelid(origin));
	scd_set_nested("search_path", "pg_catalog, pg_temp");
	/* ALTER TABLE inserts the rows that it rewrites. */
	foreach (
		cell,
		scd_query(
			SCD_READ_ACTIVE,
			"SELECT r.tableoid, r.ctid FROM %s r WHERE r.%s = " INT64_FORMAT " AND NOT EXISTS ("
			"SELECT FROM pg_attribute a WHERE a.attrelid = r.tableoid AND a.attnum > 0 AND a.xmin = r.xmin)",
			scd_relation_sql(RelationGetRelid(origin)),
			quote_identifier(NameStr(*attnumAttName(origin, column))), PG_GETARG_INT64(2)))
	{
		char **row = lfirst(cell);
		TransactionId inserter =
			inserter_of(atooid(row[0]),
						(ItemPointer) DatumGetPointer(scd_text_value(TIDOID, -1, row[1])));

		if (TransactionIdIsValid(inserter))
			accumArrayResult(inserters, ObjectIdGetDatum(inserter), false, OIDOID,
							 CurrentMemoryContext);
	}
	scd_ownership_end(ownership);
	relation_close(origin, NoLock);
	return makeArrayResult(inserters, CurrentMemoryContext);
}

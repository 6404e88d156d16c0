/*
 * inserter.c
 *		The transaction that inserted a row, as opposed to one that updated it.
 *
 * A sequence that was set back gives the checkpoint's number out again. Only the
 * tuple's header tells that new row from an update of the old one.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "base/release.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_inserter);

Datum
scd_inserter(PG_FUNCTION_ARGS)
{
	ItemPointerData place = *(ItemPointer) PG_GETARG_POINTER(1);
	Relation table = table_open(PG_GETARG_OID(0), AccessShareLock);
	TransactionId inserter = InvalidTransactionId;

	if (pg_class_aclcheck(RelationGetRelid(table), GetUserId(), ACL_SELECT) == ACLCHECK_OK &&
		table->rd_tableam == GetHeapamTableAmRoutine() && ItemPointerIsValid(&place) &&
		ItemPointerGetBlockNumber(&place) < table_relation_size(table, MAIN_FORKNUM) / BLCKSZ)
	{
		TupleTableSlot *slot = table_slot_create(table, NULL);

		if (table_tuple_fetch_row_version(table, &place, GetActiveSnapshot(), slot))
		{
			HeapTupleHeader header = ExecFetchSlotHeapTuple(slot, false, NULL)->t_data;

			if ((header->t_infomask & HEAP_UPDATED) == 0)
				inserter = HeapTupleHeaderGetRawXmin(header);
		}
		ExecDropSingleTupleTableSlot(slot);
	}
	table_close(table, AccessShareLock);
	PG_RETURN_OID(inserter);
}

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
#include "base/support.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_inserter);
SCD_FUNCTION_INFO(scd_inserters);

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

/* A role that reads only a view learns no more than the gaps in its numbers show. */
Datum
scd_inserters(PG_FUNCTION_ARGS)
{
	LOCAL_FCINFO(of_origin, 3);
	Oid types[] = {REGCLASSOID, TEXTOID};
	bool isnull = false;
	Datum inserters;

	memcpy(of_origin, fcinfo, SizeForFunctionCallInfo(3));
	SPI_connect();
	SPI_execute_with_args(
		"SELECT origin, origin_column FROM scd_internal.numbering_of($1, scd_internal.required_column($1, $2))",
		lengthof(types), types, (Datum[]){PG_GETARG_DATUM(0), PG_GETARG_DATUM(1)}, NULL, true, 1);
	for (int i = 0; i < 2; i++)
		of_origin->args[i].value =
			SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, i + 1, &isnull);
	if (!isnull)
		of_origin->args[1].value = SPI_datumTransfer(of_origin->args[1].value, false, -1);
	SPI_finish();
	if (isnull)
		PG_RETURN_NULL();
	inserters = scd_ask_as_owner(of_origin, "SELECT scd_internal.inserters_in($1, $2, $3)");
	fcinfo->isnull = of_origin->isnull;
	return inserters;
}

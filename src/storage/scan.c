/*
 * scan.c
 *		Reads every row of a table and its partitions.
 */
#include "postgres.h"

#include "access/table.h"
#include "base/compat.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "layout/sharded.h"
#include "storage/bufmgr.h"
#include "storage/scan.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

struct ScdScan
{
	MemoryContext context;
	MemoryContext scratch;
	TupleDesc root_desc;
	Snapshot snapshot;
	List *remaining;

	Tuplestorestate *store;
	Relation leaf;
	TableScanDesc rows;
	TupleTableSlot *slot;
	AttrMap *to_root;
	ScdRow in_slot;
	ScdRow *mapped;
};

ScdScan *
scd_scan_begin(Oid relid, TupleDesc root_desc, Snapshot snapshot)
{
	ScdScan *scan = palloc0(sizeof(ScdScan));

	scan->context = CurrentMemoryContext;
	scan->root_desc = root_desc;
	scan->snapshot = snapshot;
	scan->remaining = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE
						  ? find_all_inheritors(relid, AccessShareLock, NULL)
						  : list_make1_oid(relid);
	scan->mapped = scd_row_make(root_desc->natts);
	return scan;
}

ScdScan *
scd_scan_store(Tuplestorestate *store, TupleDesc desc)
{
	ScdScan *scan = palloc0(sizeof(ScdScan));

	scan->context = CurrentMemoryContext;
	scan->store = store;
	scan->slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	scan->in_slot = (ScdRow){scan->slot->tts_values, scan->slot->tts_isnull};
	return scan;
}

static void
close_leaf(ScdScan *scan)
{
	if (scan->leaf == NULL)
		return;
	ExecDropSingleTupleTableSlot(scan->slot);
	table_endscan(scan->rows);
	table_close(scan->leaf, NoLock);
	scan->leaf = NULL;
}

static bool
open_next_leaf(ScdScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->context);

	close_leaf(scan);
	while (scan->leaf == NULL && scan->remaining != NIL)
	{
		Oid relid = linitial_oid(scan->remaining);

		scan->remaining = list_delete_first(scan->remaining);
		if (get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE)
			scd_report_sharded(llast_oid(get_partition_ancestors(relid)), "work on stored rows");
		if (get_rel_relkind(relid) != RELKIND_RELATION)
			continue;
		scan->leaf = table_open(relid, AccessShareLock);
		scan->slot = table_slot_create(scan->leaf, NULL);
		scan->to_root = compat_column_map(RelationGetDescr(scan->leaf), scan->root_desc);
		/* From the first block, so that a source in the same order stays in step. */
		scan->rows = table_beginscan_strat(scan->leaf, scan->snapshot, 0, NULL, true, false);
		scan->in_slot.values = scan->slot->tts_values;
		scan->in_slot.isnull = scan->slot->tts_isnull;
	}
	MemoryContextSwitchTo(caller);
	return scan->leaf != NULL;
}

static bool
fetch(ScdScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->context);
	bool found = scan->store ? tuplestore_gettupleslot(scan->store, true, false, scan->slot)
							 : table_scan_getnextslot(scan->rows, ForwardScanDirection, scan->slot);

	MemoryContextSwitchTo(caller);
	return found;
}

const ScdRow *
scd_scan_next(ScdScan *scan)
{
	ScdRow *row = scan->mapped;

	CHECK_FOR_INTERRUPTS();
	while ((scan->leaf == NULL && scan->store == NULL) || !fetch(scan))
		if (!open_next_leaf(scan))
			return NULL;

	scd_deform_in_scan(scan->slot);
	if (scan->to_root == NULL)
		row = &scan->in_slot;
	else
		for (int i = 0; i < scan->to_root->maplen; i++)
		{
			int from = scan->to_root->attnums[i] - 1;

			row->isnull[i] = from < 0 || scan->slot->tts_isnull[from];
			row->values[i] = from < 0 ? (Datum) 0 : scan->slot->tts_values[from];
		}
	row->tid = scan->slot->tts_tid;
	return row;
}

void
scd_scan_end(ScdScan *scan)
{
	close_leaf(scan);
	if (scan->store == NULL)
		return;
	ExecDropSingleTupleTableSlot(scan->slot);
	tuplestore_end(scan->store);
}

ScdRow *
scd_scan_step(ScdScan *scan)
{
	const ScdRow *row;

	if (scan->scratch == NULL)
		scan->scratch =
			AllocSetContextCreate(scan->context, "scd scanned row", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(scan->scratch);
	row = scd_scan_next(scan);
	MemoryContextSwitchTo(row ? scan->scratch : scan->context);
	if (row == NULL)
	{
		MemoryContextDelete(scan->scratch);
		scd_scan_end(scan);
	}
	return unconstify(ScdRow *, row);
}

int64
scd_count_blocks(Oid relid)
{
	int64 blocks = 0;
	ListCell *cell;

	foreach (cell, find_all_inheritors(relid, AccessShareLock, NULL))
	{
		Relation table = table_open(lfirst_oid(cell), AccessShareLock);

		if (table->rd_rel->relkind == RELKIND_RELATION)
			blocks += RelationGetNumberOfBlocks(table);
		table_close(table, NoLock);
	}
	return blocks;
}

/*
 * table.c
 *		Opens a table for the executor, and routes rows to its partitions.
 *
 * A dimension is partitioned by its business key alone, so a key's versions
 * share a partition and only the partitions that a load touches are opened.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "base/compat.h"
#include "executor/execPartition.h"
#include "layout/instants.h"
#include "storage/bufmgr.h"
#include "storage/table.h"
#include "utils/rel.h"

const ScdTableKind scd_stores[SCD_STORES] = {SCD_TABLE_DIMENSION, SCD_TABLE_MARKS,
											 SCD_TABLE_MEMBERS, SCD_TABLE_STATE};

ScdLocator
scd_table_locator(const ScdDimension *dim, ScdTableKind kind)
{
	static int state_key[] = {SCD_STATE_NAME, SCD_STATE_SCOPE};
	ScdLocator locator = {dim->key, dim->period.from};

	if (kind == SCD_TABLE_DIMENSION)
		return locator;
	if (kind == SCD_TABLE_STATE)
		return (ScdLocator){{lengthof(state_key), state_key}, SCD_STATE_AT};
	locator.key.count = kind == SCD_TABLE_MARKS || kind == SCD_TABLE_MEMBERS ? dim->key.count : 1;
	locator.key.positions = palloc(locator.key.count * sizeof(int));
	for (int i = 0; i < locator.key.count; i++)
		locator.key.positions[i] = i;
	locator.time = kind == SCD_TABLE_MARKS ? locator.key.count : SCD_NO_COLUMN;
	return locator;
}

static ScdLeaf
make_leaf(ScdTable *table, ResultRelInfo *info)
{
	ScdLeaf leaf = {info};
	TupleDesc desc = RelationGetDescr(info->ri_RelationDesc);

	/* While no column counts as updated, so that every generated one gets its expression. */
	if (info->ri_TrigDesc != NULL)
		(void) ExecGetExtraUpdatedCols(info, table->estate);
	leaf.write_slot = ExecInitExtraTupleSlot(table->estate, desc, &TTSOpsVirtual);
	if (info != table->root)
	{
		leaf.to_root = compat_column_map(desc, RelationGetDescr(table->rel));
		/* Built on first use otherwise, in whatever memory is current then. */
		(void) ExecGetChildToRootMap(info);
		scd_choose_triggers(info, table->firing);
		/* AFTER triggers may be looked up through a second entry for the partition. */
		scd_choose_triggers(ExecGetTriggerResultRel(table->estate,
													RelationGetRelid(info->ri_RelationDesc), NULL),
							table->firing);
	}
	return leaf;
}

static void
set_up_routing(ScdTable *table)
{
	HASHCTL control = {.keysize = sizeof(ResultRelInfo *),
					   .entrysize = sizeof(ScdLeaf),
					   .hcxt = table->context};

	table->leaves = hash_create("scd leaves", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	table->router = makeNode(ModifyTableState);
	table->router->ps.state = table->estate;
	table->router->operation = CMD_INSERT;
	table->router->mt_nrels = 1;
	table->router->resultRelInfo = table->root;
	table->router->rootResultRelInfo = table->root;
	table->routing = ExecSetupPartitionTupleRouting(table->estate, table->rel);
	table->routing_slot =
		ExecInitExtraTupleSlot(table->estate, RelationGetDescr(table->rel), &TTSOpsVirtual);
}

ScdTable *
scd_table_open(const ScdDimension *dim, ScdTableKind kind, ScdFiring firing)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	ScdTable *table = palloc0(sizeof(ScdTable));
	RangeTblEntry *entry = makeNode(RangeTblEntry);

	table->dim = dim;
	table->kind = kind;
	table->firing = firing;
	table->locator = scd_table_locator(dim, kind);
	table->rel = scd_open_sound_table(dim, kind, RowExclusiveLock);
	table->ncolumns = RelationGetNumberOfAttributes(table->rel);
	table->context = estate->es_query_cxt;
	table->estate = estate;

	entry->rtekind = RTE_RELATION;
	entry->relid = RelationGetRelid(table->rel);
	entry->relkind = table->rel->rd_rel->relkind;
	entry->rellockmode = RowExclusiveLock;
	table->updated_columns = compat_init_range_table(estate, entry);
	table->root = makeNode(ResultRelInfo);
	ExecInitResultRelation(estate, table->root, 1);
	scd_choose_triggers(table->root, firing);

	if (entry->relkind == RELKIND_PARTITIONED_TABLE)
		set_up_routing(table);
	else
	{
		table->only_leaf = palloc(sizeof(ScdLeaf));
		*table->only_leaf = make_leaf(table, table->root);
	}
	MemoryContextSwitchTo(caller);
	return table;
}

void
scd_table_close(ScdTable *table)
{
	EState *estate = table->estate;
	ListCell *cell;

	if (table->seeking != NULL)
		index_endscan(table->scan);
	foreach (cell, table->indexes)
		index_close(lfirst(cell), NoLock);
	if (table->bulk_state)
		FreeBulkInsertState(table->bulk_state);
	ExecResetTupleTable(estate->es_tupleTable, false);
	if (table->routing)
		ExecCleanupTupleRouting(table->router, table->routing);
	ExecCloseResultRelations(estate);
	ExecCloseRangeTableRelations(estate);
	table_close(table->rel, NoLock);
	FreeExecutorState(estate);
}

/* Where a row with this key is, or belongs. */
ScdLeaf *
scd_table_leaf(ScdTable *table, const ScdRow *row)
{
	MemoryContext caller;
	ResultRelInfo *info;
	ScdLeaf *leaf;

	if (table->only_leaf)
		return table->only_leaf;

	caller = MemoryContextSwitchTo(table->context);
	ResetPerTupleExprContext(table->estate);
	scd_row_to_slot(row, table->routing_slot, NULL);
	info = ExecFindPartition(table->router, table->root, table->routing, table->routing_slot,
							 table->estate);
	leaf = hash_search(table->leaves, &info, HASH_FIND, NULL);
	if (leaf == NULL)
	{
		ScdLeaf made = make_leaf(table, info);

		leaf = hash_search(table->leaves, &info, HASH_ENTER, NULL);
		*leaf = made;
	}
	MemoryContextSwitchTo(caller);
	return leaf;
}

bool
scd_table_shows(ScdTable *table, ScdRow *row, Snapshot snapshot)
{
	Relation leaf = scd_table_leaf(table, row)->info->ri_RelationDesc;
	TupleTableSlot *slot = table_slot_create(leaf, NULL);
	bool shows = table_tuple_fetch_row_version(leaf, &row->tid, snapshot, slot);

	ExecDropSingleTupleTableSlot(slot);
	return shows;
}

/* True only if that is certain without reading: it saves a first load its look-ups. */
bool
scd_table_is_empty(ScdTable *table)
{
	return table->only_leaf != NULL && RelationGetNumberOfBlocks(table->rel) == 0;
}

TimestampTz
scd_table_time_of(const ScdTable *table, const ScdRow *row)
{
	Assert(table->kind == SCD_TABLE_DIMENSION || table->locator.time != SCD_NO_COLUMN);
	return table->kind == SCD_TABLE_DIMENSION
			   ? scd_row_start(table->dim, row)
			   : DatumGetTimestampTz(row->values[table->locator.time]);
}

/*
 * seek.c
 *		Reads one key's rows through the B-tree on (key, time).
 *
 * No planner is involved, so the cost of a look-up depends neither on
 * statistics nor on how many versions the key has.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "base/compat.h"
#include "storage/table.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

static int
indexed_columns(const ScdTable *table)
{
	return table->locator.key.count + (table->locator.time != SCD_NO_COLUMN);
}

static bool
serves_seeks(const ScdTable *table, const ScdLeaf *leaf, Relation index)
{
	if (index->rd_rel->relam != BTREE_AM_OID || !index->rd_index->indisvalid ||
		index->rd_index->indnkeyatts < indexed_columns(table) ||
		!heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL))
		return false;
	for (int i = 0; i < indexed_columns(table); i++)
	{
		int position =
			i < table->locator.key.count ? table->locator.key.positions[i] : table->locator.time;
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table->rel), position);

		if (index->rd_index->indkey.values[i] !=
				(leaf->to_root ? leaf->to_root->attnums[position] : position + 1) ||
			index->rd_indoption[i] != 0 || index->rd_indcollation[i] != column->attcollation ||
			index->rd_opfamily[i] !=
				lookup_type_cache(column->atttypid, TYPECACHE_BTREE_OPFAMILY)->btree_opf)
			return false;
	}
	return true;
}

static Relation
open_index(const ScdTable *table, const ScdLeaf *leaf)
{
	ListCell *cell;

	foreach (cell, RelationGetIndexList(leaf->info->ri_RelationDesc))
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		if (serves_seeks(table, leaf, index))
			return index;
		index_close(index, NoLock);
	}
	return NULL;
}

static void
prepare_leaf(ScdTable *table, ScdLeaf *leaf)
{
	int nkeys = table->locator.key.count;
	Relation index = open_index(table, leaf);
	bool is_date = table->kind == SCD_TABLE_DIMENSION && scd_period_is_date(table->dim);

	if (index == NULL)
		return;
	leaf->index = index;
	table->indexes = lappend(table->indexes, index);
	leaf->read_slot = table_slot_create(leaf->info->ri_RelationDesc, &table->estate->es_tupleTable);
	leaf->scan_keys = palloc((nkeys + 1) * sizeof(ScanKeyData));
	for (int i = 0; i < nkeys; i++)
	{
		Oid type = index->rd_opcintype[i];
		Oid equal = get_opfamily_member(index->rd_opfamily[i], type, type, BTEqualStrategyNumber);

		ScanKeyEntryInitialize(&leaf->scan_keys[i], 0, (AttrNumber) (i + 1), BTEqualStrategyNumber,
							   InvalidOid, index->rd_indcollation[i], get_opcode(equal), (Datum) 0);
	}
	ScanKeyInit(&leaf->time_keys[false], (AttrNumber) (nkeys + 1), BTLessEqualStrategyNumber,
				is_date ? F_DATE_LE : F_TIMESTAMPTZ_LE, (Datum) 0);
	ScanKeyInit(&leaf->time_keys[true], (AttrNumber) (nkeys + 1), BTGreaterEqualStrategyNumber,
				is_date ? F_DATE_GE : F_TIMESTAMPTZ_GE, (Datum) 0);
}

bool
scd_table_can_seek(ScdTable *table, const ScdRow *like)
{
	ScdLeaf *leaf = scd_table_leaf(table, like);
	MemoryContext caller = MemoryContextSwitchTo(table->context);

	if (leaf->index == NULL)
		prepare_leaf(table, leaf);
	MemoryContextSwitchTo(caller);
	return leaf->index != NULL;
}

void
scd_table_seek(ScdTable *table, const ScdRow *like, TimestampTz at, ScanDirection direction,
			   Snapshot snapshot)
{
	ScdLeaf *leaf = scd_table_leaf(table, like);
	int nkeys = table->locator.key.count;
	MemoryContext caller = MemoryContextSwitchTo(table->context);

	/* Only one scan stays open, or a thousand partitions would pin a thousand buffers. */
	if (table->seeking && (table->seeking != leaf || table->scan->xs_snapshot != snapshot))
		scd_table_end_seek(table);
	if (leaf->index == NULL && !scd_table_can_seek(table, like))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" lacks the index by which scd finds a key",
					   RelationGetRelationName(leaf->info->ri_RelationDesc)),
				errhint("Repeat scd_register for dimension %s to build it.", table->dim->name));
	if (table->seeking == NULL)
		table->scan = compat_index_beginscan(leaf->info->ri_RelationDesc, leaf->index, snapshot,
											 indexed_columns(table));
	table->seeking = leaf;
	table->direction = direction;

	for (int i = 0; i < nkeys; i++)
		leaf->scan_keys[i].sk_argument = like->values[table->locator.key.positions[i]];
	leaf->scan_keys[nkeys] = leaf->time_keys[ScanDirectionIsForward(direction)];
	leaf->scan_keys[nkeys].sk_argument =
		table->kind == SCD_TABLE_DIMENSION
			? scd_period_bound(table->dim, at, ScanDirectionIsForward(direction))
			: TimestampTzGetDatum(at);
	index_rescan(table->scan, leaf->scan_keys, indexed_columns(table), NULL, 0);
	MemoryContextSwitchTo(caller);
}

ScdRow *
scd_table_next(ScdTable *table)
{
	ScdLeaf *leaf = table->seeking;
	/* The index allocates for the life of the scan, not of the row. */
	MemoryContext caller = MemoryContextSwitchTo(table->context);
	bool found = index_getnext_slot(table->scan, table->direction, leaf->read_slot);

	MemoryContextSwitchTo(caller);
	return found ? scd_row_from_slot(leaf->read_slot, leaf->to_root) : NULL;
}

void
scd_table_end_seek(ScdTable *table)
{
	ScdLeaf *leaf = table->seeking;

	if (leaf == NULL)
		return;
	ExecClearTuple(leaf->read_slot);
	index_endscan(table->scan);
	table->seeking = NULL;
}

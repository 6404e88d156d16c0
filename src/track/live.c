/*
 * live.c
 *		A tracked table, seen as rows of its history.
 *
 * Columns are matched by name. A unique index holds every column of a partition
 * key, so all rows with one business key lie in one partition.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/xact.h"
#include "base/compat.h"
#include "base/settings.h"
#include "base/support.h"
#include "dml/dml.h"
#include "track/live.h"
#include "utils/datum.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

typedef struct CacheEntry
{
	Oid live;
	Oid history;
} CacheEntry;

/* A change to a catalog row invalidates every table that it names. */
static HTAB *histories;

static void
invalidate(Datum unused, Oid relid)
{
	HASH_SEQ_STATUS scan;
	CacheEntry *entry;

	if (OidIsValid(relid))
	{
		(void) hash_search(histories, &relid, HASH_REMOVE, NULL);
		return;
	}
	hash_seq_init(&scan, histories);
	while ((entry = hash_seq_search(&scan)) != NULL)
		(void) hash_search(histories, &entry->live, HASH_REMOVE, NULL);
}

static Oid
read_history(Oid live)
{
	const char *history =
		scd_first_field(scd_query(SCD_READ_LATEST,
								  "SELECT scd_internal.history_of(%u)::pg_catalog.oid", live));

	return history != NULL ? atooid(history) : InvalidOid;
}

Oid
scd_history_of(Relation table)
{
	CacheEntry found = {scd_root_of(RelationGetRelid(table))};
	const CacheEntry *entry;

	if (histories == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(CacheEntry)};

		histories = hash_create("scd histories", 16, &control, HASH_ELEM | HASH_BLOBS);
		CacheRegisterRelcacheCallback(invalidate, (Datum) 0);
	}
	entry = hash_search(histories, &found.live, HASH_FIND, NULL);
	if (entry != NULL)
		return entry->history;
	found.history = read_history(found.live);
	*(CacheEntry *) hash_search(histories, &found.live, HASH_ENTER, NULL) = found;
	return found.history;
}

Oid
scd_required_history_of(Relation table)
{
	Oid history = scd_history_of(table);

	if (!OidIsValid(history))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("table \"%s\" has the triggers of scd_track, but no history",
				   RelationGetRelationName(table)),
			errdetail("It may have been restored without the catalog of scd."),
			errhint("After a partial restore, call scd_reattach for its history. Otherwise call "
					"scd_track to record its changes again, or scd_untrack."));
	return history;
}

static AttrMap *
map_columns(Relation table, const ScdDimension *history)
{
	AttrMap *map = make_attrmap(history->desc->natts);

	for (int i = 0; i < history->tracked.count; i++)
	{
		int position = history->tracked.positions[i];
		const ScdColumn *column = &history->columns[position];
		AttrNumber number = get_attnum(RelationGetRelid(table), column->name);
		Oid type =
			number > 0 ? TupleDescAttr(RelationGetDescr(table), number - 1)->atttypid : InvalidOid;

		if (number <= 0 || (type != column->type && getBaseType(type) != column->type))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("table \"%s\" and its history %s disagree about column \"%s\"",
						   RelationGetRelationName(table), history->name, column->name),
					errhint("Repeat scd_track to bring the history in step."));
		map->attnums[position] = number;
	}
	return map;
}

/* The key column that is this column of the live table, or SCD_NO_COLUMN. */
static int
key_position(const ScdLive *live, AttrNumber number)
{
	ScdColumnList key = live->history->key;

	for (int i = 0; i < key.count; i++)
		if (live->to_history->attnums[key.positions[i]] == number)
			return key.positions[i];
	return SCD_NO_COLUMN;
}

static bool
is_on_key(const ScdLive *live, HeapTuple tuple)
{
	Form_pg_index index = (Form_pg_index) GETSTRUCT(tuple);
	bool on_key = index->indisunique && index->indisvalid &&
				  index->indnkeyatts == live->history->key.count &&
				  heap_attisnull(tuple, Anum_pg_index_indpred, NULL);

	for (int i = 0; on_key && i < index->indnkeyatts; i++)
		on_key = key_position(live, index->indkey.values[i]) != SCD_NO_COLUMN;
	return on_key;
}

static void
find_key_index(ScdLive *live)
{
	ListCell *cell;

	foreach (cell, RelationGetIndexList(live->table))
	{
		HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));

		if (!HeapTupleIsValid(tuple))
			continue;
		if (is_on_key(live, tuple) && (live->defers_key || !OidIsValid(live->key_index)))
		{
			live->key_index = lfirst_oid(cell);
			live->defers_key = !((Form_pg_index) GETSTRUCT(tuple))->indimmediate;
		}
		ReleaseSysCache(tuple);
	}
}

ScdLive *
scd_live_describe(Relation table, const ScdDimension *history)
{
	ScdLive *live = palloc0(sizeof(ScdLive));

	live->history = history;
	live->table = table;
	live->to_history = map_columns(table, history);
	live->masked = palloc(history->masked.count * sizeof(AttrNumber));
	for (int i = 0; i < history->masked.count; i++)
		live->masked[i] = get_attnum(RelationGetRelid(table),
									 history->columns[history->masked.positions[i]].name);
	if (history->actor_column != NULL)
		live->actor = get_attnum(RelationGetRelid(table), history->actor_column);
	find_key_index(live);
	return live;
}

ScdRow *
scd_live_row(const ScdLive *live, TupleTableSlot *slot)
{
	ScdRow *row = scd_row_from_slot(slot, live->to_history);

	if (scd_row_key_is_null(live->history, row))
		ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
				errmsg("a row of tracked table \"%s\" has a null in its key",
					   RelationGetRelationName(live->table)),
				errhint("A history needs the whole key. To do without one, call scd_untrack."),
				errtable(live->table));
	return row;
}

static bool
differs_at(TupleTableSlot *before, TupleTableSlot *after, AttrNumber number)
{
	Form_pg_attribute column = TupleDescAttr(after->tts_tupleDescriptor, number - 1);
	NullableDatum a;
	NullableDatum b;

	a.value = slot_getattr(before, number, &a.isnull);
	b.value = slot_getattr(after, number, &b.isnull);
	if (a.isnull || b.isnull)
		return a.isnull != b.isnull;
	return !datum_image_eq(a.value, b.value, column->attbyval, column->attlen);
}

ScdWrite
scd_live_write(const ScdLive *live, int event, TupleTableSlot *before, TupleTableSlot *after)
{
	ScdWrite write = {event};
	bool isnull = true;
	Datum actor = 0;

	if (after != NULL && live->actor > 0 && scd_actor_setting[0] == '\0')
		actor = slot_getattr(after, live->actor, &isnull);
	write.actor =
		isnull
			? scd_actor()
			: scd_value_text(TupleDescAttr(after->tts_tupleDescriptor, live->actor - 1)->atttypid,
							 actor);
	for (int i = 0; after != NULL && i < live->history->masked.count; i++)
		if (live->masked[i] > 0 && (before == NULL || differs_at(before, after, live->masked[i])))
			write.masked = bms_add_member(write.masked, live->history->masked.positions[i]);
	return write;
}

static void
add_holder(ScdHolders *holders, ScdRow *row, TupleTableSlot *slot)
{
	bool isnull;
	Datum xmin = slot_getsysattr(slot, MinTransactionIdAttributeNumber, &isnull);

	holders->count++;
	holders->is_own = TransactionIdIsCurrentTransactionId(DatumGetTransactionId(xmin));
	holders->row = row;
}

void
scd_live_begin_search(ScdLive *live)
{
	int count = live->history->key.count;
	Relation index;

	if (!OidIsValid(live->key_index))
		return;
	index = index_open(live->key_index, AccessShareLock);
	live->slot = table_slot_create(live->table, NULL);
	live->scan = compat_index_beginscan(live->table, index, SnapshotSelf, count);
	live->scan_keys = palloc(count * sizeof(ScanKeyData));
	for (int i = 0; i < count; i++)
	{
		Oid type = index->rd_opcintype[i];
		Oid equal = get_opfamily_member(index->rd_opfamily[i], type, type, BTEqualStrategyNumber);

		ScanKeyEntryInitialize(&live->scan_keys[i], 0, (AttrNumber) (i + 1), BTEqualStrategyNumber,
							   InvalidOid, index->rd_indcollation[i], get_opcode(equal), (Datum) 0);
	}
}

void
scd_live_end_search(ScdLive *live)
{
	Relation index;

	if (live->scan == NULL)
		return;
	index = live->scan->indexRelation;
	index_endscan(live->scan);
	ExecDropSingleTupleTableSlot(live->slot);
	index_close(index, NoLock);
}

/* The scan allocates what it keeps on first use, so it runs in its own memory. */
static bool
next_in_index(const ScdLive *live, bool restart)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(live->scan));
	bool found;

	if (restart)
		index_rescan(live->scan, live->scan_keys, live->history->key.count, NULL, 0);
	found = index_getnext_slot(live->scan, ForwardScanDirection, live->slot);
	MemoryContextSwitchTo(caller);
	return found;
}

static void
search_index(ScdHolders *holders, const ScdLive *live, const ScdRow *key, Snapshot snapshot)
{
	const int16 *columns = live->scan->indexRelation->rd_index->indkey.values;

	for (int i = 0; i < live->history->key.count; i++)
		live->scan_keys[i].sk_argument = key->values[key_position(live, columns[i])];
	live->scan->xs_snapshot = snapshot;
	for (bool restart = true; next_in_index(live, restart); restart = false)
	{
		ScdRow *row = scd_live_row(live, live->slot);

		if (scd_rows_equal(live->history, live->history->key, key, row))
			add_holder(holders, row, live->slot);
	}
	live->scan->xs_snapshot = SnapshotSelf;
}

/* With a key, collects its holders. Without, visits every row. */
static void
scan_table(const ScdLive *live, Snapshot snapshot, const ScdRow *key, ScdLiveVisitor visit,
		   void *argument)
{
	TupleTableSlot *slot = table_slot_create(live->table, NULL);
	TableScanDesc scan = table_beginscan(live->table, snapshot, 0, NULL);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd live row", ALLOCSET_DEFAULT_SIZES);

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		ScdRow *row = scd_live_row(live, slot);
		bool holds = key && scd_rows_equal(live->history, live->history->key, key, row);

		CHECK_FOR_INTERRUPTS();
		if (key == NULL)
			visit(row, argument);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
		if (holds)
			add_holder(argument, scd_live_row(live, slot), slot);
	}
	MemoryContextDelete(scratch);
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
}

ScdHolders
scd_live_holders(const ScdLive *live, const ScdRow *key, bool in_flight)
{
	ScdHolders holders = {0};
	SnapshotData dirty;
	Snapshot snapshot = in_flight ? &dirty : SnapshotSelf;

	InitDirtySnapshot(dirty);
	/* A migration can be between one primary key and the next. */
	if (OidIsValid(live->key_index))
		search_index(&holders, live, key, snapshot);
	else
		scan_table(live, snapshot, key, NULL, &holders);
	return holders;
}

void
scd_live_scan(const ScdLive *live, Snapshot snapshot, ScdLiveVisitor visit, void *argument)
{
	scan_table(live, snapshot, NULL, visit, argument);
}

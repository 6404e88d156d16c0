/*
 * keys.c
 *		Turns for the writers of a key.
 *
 * An exclusion constraint stores a row first and waits for its rivals then, so
 * two writers of a key can each wait for the other. Writers therefore take
 * turns, from the BEFORE trigger of a row until it is stored. An insertion looks
 * at the key within its turn, and gives the turn up to wait for a transaction.
 * So what it saw is still true when its row arrives.
 *
 * An update or deletion has its row locked before it asks for the turn. Whoever
 * may want that lock, as an upsert does, must get it outside a turn.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "dml/dml.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

/* A turn is a tuple lock on a place that no page has. */
#define TURN_OFFSET PG_UINT16_MAX

void
scd_take_turn(ScdStatement *statement, const ScdRow *row)
{
	const ScdDimension *dim = statement->frame->dim;

	Assert(!statement->has_turn);
	SET_LOCKTAG_TUPLE(statement->turn, MyDatabaseId, dim->relid, scd_key_hash(dim, row),
					  TURN_OFFSET);
	(void) LockAcquire(&statement->turn, ExclusiveLock, false, false);
	statement->has_turn = true;
}

void
scd_end_turn(ScdStatement *statement)
{
	if (statement->has_turn)
		(void) LockRelease(&statement->turn, ExclusiveLock, false);
	statement->has_turn = false;
}

bool
scd_wait_for_writer(ScdStatement *statement, const SnapshotData *dirty, ScdRow *row)
{
	ScdTable *table = scd_writer_versions(statement->writer);
	TransactionId writer = TransactionIdIsValid(dirty->xmin) ? dirty->xmin : dirty->xmax;
	Relation leaf = table->seeking->info->ri_RelationDesc;

	if (!TransactionIdIsValid(writer))
		return false;
	scd_end_turn(statement);
	scd_table_end_seek(table);
	/* An upsert that loses its race withdraws its row long before it commits. */
	if (dirty->speculativeToken != 0)
		SpeculativeInsertionWait(dirty->xmin, dirty->speculativeToken);
	else
		XactLockTableWait(writer, leaf, &row->tid, XLTW_RecheckExclusionConstr);
	return true;
}

ScdRow *
scd_await_last_version(ScdStatement *statement, const ScdRow *row)
{
	ScdTable *table = scd_writer_versions(statement->writer);
	SnapshotData dirty;
	ScdRow *last;

	InitDirtySnapshot(dirty);
	do
	{
		CHECK_FOR_INTERRUPTS();
		scd_take_turn(statement, row);
		scd_table_seek(table, row, SCD_FOREVER, BackwardScanDirection, &dirty);
		last = scd_table_next(table);
	} while (last != NULL && scd_wait_for_writer(statement, &dirty, last));
	scd_table_end_seek(table);
	return last;
}

/* False if another transaction has changed the version since it was read. */
static bool
lock_version(ScdStatement *statement, ScdRow *version)
{
	ScdTable *table = scd_writer_versions(statement->writer);
	ScdLeaf *leaf = scd_table_leaf(table, version);
	TM_FailureData failure;
	TM_Result result = table_tuple_lock(leaf->info->ri_RelationDesc, &version->tid, SnapshotSelf,
										leaf->read_slot, GetCurrentCommandId(true),
										LockTupleNoKeyExclusive, LockWaitBlock, 0, &failure);

	ExecClearTuple(leaf->read_slot);
	return result != TM_Updated && result != TM_Deleted;
}

ScdRow *
scd_lock_last_version(ScdStatement *statement, const ScdRow *row)
{
	for (;;)
	{
		ScdRow *last = scd_await_last_version(statement, row);

		if (last == NULL || !scd_row_is_open(statement->frame->dim, last))
			return last;
		scd_end_turn(statement);
		if (lock_version(statement, last))
			return last;
	}
}

/*
 * locks.c
 *		How loads, restores and plain writers of a dimension take turns.
 *
 * Two object locks on the table's OID do what a table lock would, without
 * cancelling autovacuum. Both last until the transaction ends.
 *
 * The queue lock orders loads, restores and configuration changes. It comes
 * before any table lock, so a load that adds a column cannot deadlock with the
 * load behind it.
 *
 * The writer lock is shared by DML statements and exclusive for a load, which
 * can therefore read a key and write it later without locking rows. A statement
 * takes it after its snapshot, though, and would miss the versions that the
 * load opened. Where DML makes versions that would lose an update, so there a
 * load also takes a table lock, which statements wait for before their snapshot.
 *
 * A transaction that has written may go on to write more, or to load. So a load
 * holds nothing but the queue lock while it waits for one, and that transaction
 * passes the queue: whoever is at its head cannot have started.
 */
#include "postgres.h"

#include "access/xact.h"
#include "base/compat.h"
#include "base/release.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "executor/spi.h"
#include "layout/rights.h"
#include "layout/sharded.h"
#include "storage/lmgr.h"
#include "storage/locks.h"
#include "utils/builtins.h"
#include "utils/inval.h"

#define QUEUE_LOCK 1
#define WRITER_LOCK 2

/* Writers of different partitions could keep a load yielding for ever. */
#define MOST_YIELDS 10

SCD_FUNCTION_INFO(scd_queue);
SCD_FUNCTION_INFO(scd_check_isolation);
SCD_FUNCTION_INFO(scd_commit_if_allowed);

void (*scd_before_queue)(Oid relid);

void
scd_require_read_committed(const char *operation)
{
	if (IsolationUsesXactSnapshot())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s needs the READ COMMITTED isolation level", operation),
				errdetail("It must see what the writers before it have committed."),
				errhint("Use BEGIN ISOLATION LEVEL READ COMMITTED."));
}

static LOCKTAG
object_lock(Oid relid, uint16 which)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, relid, which);
	return tag;
}

static LOCKTAG
table_lock(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return tag;
}

static bool
keeps_loads_waiting(Oid relid)
{
	LOCKTAG writer = object_lock(relid, WRITER_LOCK);
	LOCKTAG table = table_lock(relid);

	return compat_holds_lock(&writer, RowExclusiveLock) || compat_holds_lock(&table, ShareLock);
}

bool
scd_try_lock_queue(Oid relid)
{
	LOCKTAG queue = object_lock(relid, QUEUE_LOCK);

	if (scd_before_queue != NULL)
		scd_before_queue(relid);
	if (LockAcquire(&queue, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return keeps_loads_waiting(relid);
	AcceptInvalidationMessages();
	return true;
}

void
scd_lock_queue(Oid relid)
{
	if (!scd_try_lock_queue(relid))
		LockDatabaseObject(RelationRelationId, relid, QUEUE_LOCK, ExclusiveLock);
}

void
scd_unlock_queue(Oid relid)
{
	LOCKTAG queue = object_lock(relid, QUEUE_LOCK);

	if (compat_holds_lock(&queue, ExclusiveLock))
		(void) LockRelease(&queue, ExclusiveLock, false);
}

typedef struct Claim
{
	LOCKTAG tag;
	LOCKMODE mode;
} Claim;

/* Waits for one, and takes the others if they are free. Else returns a busy one, holding none. */
static int
claim_all(const Claim *claims, int count, int awaited)
{
	int taken = 0;

	(void) LockAcquire(&claims[awaited].tag, claims[awaited].mode, false, false);
	while (taken < count && LockAcquire(&claims[taken].tag, claims[taken].mode, false, true) !=
								LOCKACQUIRE_NOT_AVAIL)
		taken++;
	for (int i = 0; taken < count && i < taken; i++)
		(void) LockRelease(&claims[i].tag, claims[i].mode, false);
	(void) LockRelease(&claims[awaited].tag, claims[awaited].mode, false);
	return taken;
}

static void
wait_for_writers(const ScdDimension *dim)
{
	List *tables = dim->versions_dml ? find_all_inheritors(dim->relid, NoLock, NULL)
									 : list_make1_oid(dim->relid);
	int count = list_length(tables) + 1;
	Claim *claims = palloc(count * sizeof(Claim));
	int busy = 0;

	for (int i = 0; i < count - 1; i++)
		claims[i] = (Claim){table_lock(list_nth_oid(tables, i)),
							dim->versions_dml ? ShareRowExclusiveLock : RowExclusiveLock};
	claims[count - 1] = (Claim){object_lock(dim->relid, WRITER_LOCK), ExclusiveLock};
	for (int yields = 0; busy < count && yields < MOST_YIELDS; yields++)
		busy = claim_all(claims, count, busy);
	pfree(claims);
	list_free(tables);
}

/* The caller has queued. Returns the dimension as it is after the wait. */
const ScdDimension *
scd_lock_out_writers(Oid relid)
{
	wait_for_writers(scd_dimension(relid));
	/* These wait only if the dimension has changed meanwhile, or the writers never paused. */
	LockRelationOid(relid, RowExclusiveLock);
	if (scd_dimension(relid)->versions_dml)
	{
		LockRelationOid(relid, ShareRowExclusiveLock);
		list_free(find_all_inheritors(relid, ShareRowExclusiveLock, NULL));
	}
	LockDatabaseObject(RelationRelationId, relid, WRITER_LOCK, ExclusiveLock);
	return scd_dimension(relid);
}

void
scd_lock_as_writer(const ScdDimension *dim, bool alone)
{
	if (dim->is_sharded)
		scd_report_sharded(dim->relid, "plain DML");
	LockDatabaseObject(RelationRelationId, dim->relid, WRITER_LOCK,
					   alone ? ExclusiveLock : RowExclusiveLock);
}

Datum
scd_queue(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);

	/* Whoever may insert could hold up a load anyway. */
	if (pg_class_aclcheck(relid, GetUserId(), ACL_INSERT) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(relid, GetUserId(), ACL_INSERT, ACLMASK_ALL) != ACLCHECK_OK)
		scd_require_ownership(relid);
	scd_lock_queue(relid);
	PG_RETURN_VOID();
}

Datum
scd_check_isolation(PG_FUNCTION_ARGS)
{
	scd_require_read_committed(TextDatumGetCString(PG_GETARG_DATUM(0)));
	PG_RETURN_VOID();
}

/* PL/pgSQL cannot ask whether its COMMIT would be refused. */
Datum
scd_commit_if_allowed(PG_FUNCTION_ARGS)
{
	if (!castNode(CallContext, fcinfo->context)->atomic && !IsSubTransaction())
	{
		SPI_connect_ext(SPI_OPT_NONATOMIC);
		SPI_commit();
		SPI_finish();
	}
	PG_RETURN_VOID();
}

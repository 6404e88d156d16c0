/*
 * isolation.c
 *		Working at READ COMMITTED within a transaction of any level.
 *
 * DDL works on the latest catalogs and rewrites the latest rows, whatever its
 * transaction can see, and so must whatever follows it. SPI can give one query
 * another snapshot, but not the queries of the functions that it calls. So the
 * level is lowered for a while, and the snapshot put back afterwards.
 */
#include "postgres.h"

#include "access/xact.h"
#include "internals/internals.h"
#include "utils/snapmgr.h"

/* The server's arrays have room for any snapshot. The first one stays registered, and holds xmin back. */
static void
put_back(Snapshot current, const SnapshotData *own)
{
	current->xmin = own->xmin;
	current->xmax = own->xmax;
	current->suboverflowed = own->suboverflowed;
	current->xcnt = own->xcnt;
	current->subxcnt = own->subxcnt;
	for (uint32 i = 0; i < own->xcnt; i++)
		current->xip[i] = own->xip[i];
	for (int32 i = 0; i < own->subxcnt; i++)
		current->subxip[i] = own->subxip[i];
	/* Or the next transaction could take it for up to date. */
	current->snapXactCompletionCount = 0;
}

void
scd_at_read_committed(void (*work)(void *), void *argument)
{
	int level = XactIsoLevel;
	Snapshot current;
	Snapshot own;
	char *serialized;

	if (!IsolationUsesXactSnapshot())
	{
		work(argument);
		return;
	}
	serialized = palloc(EstimateSnapshotSpace(GetTransactionSnapshot()));
	SerializeSnapshot(GetTransactionSnapshot(), serialized);
	own = RestoreSnapshot(serialized);

	XactIsoLevel = XACT_READ_COMMITTED;
	current = GetTransactionSnapshot();
	PG_TRY();
	{
		PushActiveSnapshot(current);
		work(argument);
		PopActiveSnapshot();
	}
	PG_FINALLY();
	{
		put_back(current, own);
		XactIsoLevel = level;
	}
	PG_END_TRY();
}

/*
 * retime.c
 *		Gives all that a transaction's DML wrote one time.
 *
 * A write needs its time at once, and that can prove too early: another transaction
 * has since written a key that this one writes next, or a history was recorded long
 * before the commit. As-of reads would then show half of the transaction. So the new
 * instants are noted, and before the commit the earlier ones move to the latest. That
 * is safe because the transaction still holds their keys, and nobody has seen them.
 *
 * Histories share one time, and other dimensions another. A coarser grain does not
 * tell transactions apart, so nothing moves there. Notes spill past work_mem.
 */
#include "postgres.h"

#include "access/xact.h"
#include "base/settings.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "dml/dml.h"
#include "history/history.h"
#include "miscadmin.h"
#include "replication/logicalworker.h"
#include "replication/origin.h"
#include "storage/sort.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

/* The new instants of one dimension: each a key's columns, its time and its subtransaction. */
typedef struct Instants
{
	const ScdDimension *dim; /* as it was at the first */
	TimestampTz *goal;
	TupleDesc desc;
	Tuplestorestate *store;
	TimestampTz earliest;
	TimestampTz moved_to;
} Instants;

typedef struct Transaction
{
	List *instants; /* in TopTransactionContext */
	TimestampTz of_histories;
	TimestampTz of_others;
	bool is_committing;
} Transaction;

static Transaction transaction = {NIL, SCD_NEVER, SCD_NEVER};

bool (*scd_record_at_commit)(void);

/*
 * A subscription knows its source's commit time just before its own commit. Its first
 * copy of a table has none, and began before every change that the copy lacks.
 */
static TimestampTz
commit_time(void)
{
	if (!IsLogicalWorker())
		return GetCurrentTimestamp();
	return replorigin_session_origin_timestamp != 0 ? replorigin_session_origin_timestamp
													: GetCurrentTransactionStartTimestamp();
}

TimestampTz
scd_usual_time(const ScdDimension *dim)
{
	if (!OidIsValid(dim->live_table))
		return GetCurrentTransactionStartTimestamp();
	if (scd_recording_time() == SCD_NEVER)
		scd_set_recording_time(commit_time());
	return scd_recording_time();
}

static void
on_transaction_event(XactEvent event, void *unused)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		scd_finish_writes();
	else
		transaction = (Transaction){NIL, SCD_NEVER, SCD_NEVER};
}

static void
watch_transactions(void)
{
	static bool registered;

	if (!registered)
		RegisterXactCallback(on_transaction_event, NULL);
	registered = true;
}

static bool
has_same_key(const ScdDimension *a, const ScdDimension *b)
{
	return scd_same_key_types(a, b) &&
		   memcmp(a->key.positions, b->key.positions, a->key.count * sizeof(int)) == 0;
}

static Instants *
instants_of(const ScdDimension *dim)
{
	TimestampTz *goal =
		OidIsValid(dim->live_table) ? &transaction.of_histories : &transaction.of_others;
	ResourceOwner owner = CurrentResourceOwner;
	MemoryContext caller;
	Instants *instants;
	ListCell *cell;

	foreach (cell, transaction.instants)
	{
		instants = lfirst(cell);
		if (instants->dim->relid == dim->relid && instants->goal == goal &&
			has_same_key(instants->dim, dim))
			return instants;
	}
	watch_transactions();
	caller = MemoryContextSwitchTo(TopTransactionContext);
	CurrentResourceOwner = TopTransactionResourceOwner;
	instants = palloc(sizeof(Instants));
	*instants = (Instants){dim,
						   goal,
						   scd_key_desc(dim, list_make2_oid(TIMESTAMPTZOID, XIDOID)),
						   tuplestore_begin_heap(false, false, work_mem),
						   SCD_FOREVER,
						   SCD_NEVER};
	transaction.instants = lappend(transaction.instants, instants);
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(caller);
	return instants;
}

void
scd_retime_note(const ScdDimension *dim, const ScdRow *key, TimestampTz at)
{
	Datum values[INDEX_MAX_KEYS + 2];
	bool nulls[INDEX_MAX_KEYS + 2] = {0};
	Instants *instants;

	if (scd_period_has_grain(dim))
		return;
	instants = instants_of(dim);
	instants->earliest = Min(instants->earliest, at);
	*instants->goal = Max(*instants->goal, at);
	scd_key_values(dim, key, values);
	values[dim->key.count] = TimestampTzGetDatum(at);
	values[dim->key.count + 1] = TransactionIdGetDatum(GetCurrentTransactionId());
	tuplestore_putvalues(instants->store, instants->desc, values, nulls);
}

/* It keeps its writer, and an identity key. */
static void
move_version(ScdWriter *writer, ScdEdits *edits, ScdRow *version, TimestampTz from, TimestampTz to)
{
	const ScdDimension *dim = writer->dim;
	ScdRow *moved = scd_row_copy(version, dim->desc->natts);
	bool is_open = scd_row_is_open(dim, version);

	scd_row_set_period(dim, moved, is_open ? to : scd_row_start(dim, version),
					   is_open ? SCD_FOREVER : to);
	if (!is_open && dim->surrogate != SCD_SURROGATE_NONE)
		scd_row_set(moved, dim->surrogate_key, version->values[dim->surrogate_key]);
	for (int i = 0; i < dim->masked.count; i++)
		if (DatumGetTimestampTz(moved->values[dim->masked.positions[i]]) == from)
			moved->values[dim->masked.positions[i]] = TimestampTzGetDatum(to);
	if (writer->deriver != NULL)
		moved =
			scd_row_copy(scd_derive_restored(writer->deriver, version, moved), dim->desc->natts);
	scd_edits_add(edits, version, moved);
}

/* Only the key's newest instant moves, and not once a load has built on it. */
static void
move_instant(ScdStatement *statement, ScdTimelineEdits *edits, const ScdRow *key, TimestampTz from,
			 TimestampTz to)
{
	ScdWriter *writer = statement->writer;
	const ScdDimension *dim = writer->dim;
	ScdRow *last = scd_version_from(writer, key, SCD_FOREVER);
	ScdRow *previous = last ? scd_table_next(scd_writer_versions(writer)) : NULL;
	TimestampTz end = scd_row_last_end(dim, last);
	ScdRow *mark;

	if (from >= to || Max(end, scd_history_newest_instant(writer, key, from, &mark)) != from ||
		scd_times_newest(writer, key) >= from)
		return;
	if (previous != NULL && scd_row_end(dim, previous) == from)
		move_version(writer, &edits->versions, previous, from, to);
	if (last != NULL && end == from)
		move_version(writer, &edits->versions, last, from, to);
	if (scd_mark_time(dim, mark) == from)
	{
		scd_edits_add(&edits->marks, mark, NULL);
		scd_edits_add(&edits->marks, NULL, scd_mark_make(dim, key, to));
	}
	if (dim->versions_dml)
		scd_written_note(statement->frame, key, to);
}

/* If DDL has changed the key, the notes give only the times, which most keys share. */
static void
sort_keys_at(ScdWriter *writer, ScdSort *sort, TimestampTz at)
{
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS] = {0};
	Datum time = TimestampTzGetDatum(at);
	const ScdRow *version;

	foreach_row (version, scd_writer_rows(writer, SCD_TABLE_DIMENSION))
		if (scd_row_last_end(writer->dim, version) == at)
		{
			scd_key_values(writer->dim, version, values);
			scd_sort_put(sort, &(ScdRow){values, nulls}, &time, 1);
		}
}

/* By key and time. */
static ScdSort *
sort_instants(ScdWriter *writer, const Instants *instants)
{
	const ScdDimension *dim = writer->dim;
	TupleTableSlot *slot = MakeSingleTupleTableSlot(instants->desc, &TTSOpsMinimalTuple);
	const Datum *rest = slot->tts_values + instants->dim->key.count;
	TimestampTz last = SCD_NEVER;
	ScdSort *sort;
	List *order = NIL;

	for (int i = 0; i <= dim->key.count; i++)
		order = lappend_int(order, i);
	sort = scd_sort_begin(scd_key_desc(dim, list_make1_oid(TIMESTAMPTZOID)), order);
	tuplestore_rescan(instants->store);
	while (tuplestore_gettupleslot(instants->store, true, false, slot))
	{
		TimestampTz searched = last;
		Datum at;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		if (!TransactionIdIsCurrentTransactionId(DatumGetTransactionId(rest[1])))
			continue;
		last = Max(DatumGetTimestampTz(rest[0]), instants->moved_to);
		at = TimestampTzGetDatum(last);
		if (has_same_key(instants->dim, dim))
			scd_sort_put(sort, &(ScdRow){slot->tts_values, slot->tts_isnull}, &at, 1);
		else if (last != searched)
			sort_keys_at(writer, sort, last);
	}
	ExecDropSingleTupleTableSlot(slot);
	return sort;
}

/* In batches, since the server keeps memory for each command that updates a row of its own. */
static void
move_instants(ScdStatement *statement, void *argument)
{
	Instants *instants = argument;
	const ScdDimension *dim = statement->frame->dim;
	ScdSort *sort = sort_instants(statement->writer, instants);
	const ScdRow *next = scd_sort_next(sort);
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext batch = AllocSetContextCreate(caller, "scd moved keys", ALLOCSET_DEFAULT_SIZES);
	ScdTimelineEdits edits = {0};

	statement->writer->follows_live = true;
	instants->earliest = *instants->goal;
	instants->moved_to = *instants->goal;
	MemoryContextSwitchTo(batch);
	for (const ScdRow *note = next; note != NULL; note = next)
	{
		next = scd_sort_next(sort);
		if (next != NULL && scd_sort_ties(sort, dim->key.count, note, next))
			continue;
		move_instant(statement, &edits, scd_key_row(dim, note->values),
					 DatumGetTimestampTz(note->values[dim->key.count]), instants->moved_to);
		if (next == NULL || MemoryContextMemAllocated(batch, false) > scd_batch_bytes())
		{
			scd_writer_put(statement->writer, &edits);
			edits = (ScdTimelineEdits){0};
			MemoryContextReset(batch);
		}
	}
	MemoryContextSwitchTo(caller);
	scd_sort_end(sort);
}

/* False if it is a dimension no more. */
static bool
retime_catalog(const Instants *instants)
{
	Oid relid = instants->dim->relid;
	ScdIdentity caller;
	const List *found;

	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		return false;
	caller = scd_become_owner(relid);
	PushActiveSnapshot(GetLatestSnapshot());
	found = scd_query(SCD_MAY_WRITE, "SELECT 1 WHERE scd_internal.retime_catalog(%u, '%s', '%s')",
					  relid, scd_time_text(instants->earliest), scd_time_text(*instants->goal));
	PopActiveSnapshot();
	scd_resume_identity(caller);
	return found != NIL;
}

static bool
retime(void)
{
	bool moved = false;
	ListCell *cell;

	if (scd_recording_time() != SCD_NEVER)
		scd_set_recording_time(Max(scd_recording_time(), transaction.of_histories));
	foreach (cell, transaction.instants)
	{
		Instants *instants = lfirst(cell);

		if (instants->earliest >= *instants->goal)
			continue;
		scd_allow_writes();
		if (!retime_catalog(instants))
			continue;
		scd_statement_apart(instants->dim->relid, "RETIME", move_instants, instants);
		moved = true;
	}
	return moved;
}

void
scd_finish_writes(void)
{
	watch_transactions();
	if (!transaction.is_committing && scd_recording_time() != SCD_NEVER)
		transaction.of_histories = Max(transaction.of_histories, commit_time());
	transaction.is_committing = true;
	/* The server has fired deferred triggers already, and a dimension may have some. */
	while (retime() || (scd_record_at_commit != NULL && scd_record_at_commit()))
		AfterTriggerFireDeferred();
	for (; transaction.instants != NIL;
		 transaction.instants = list_delete_last(transaction.instants))
		tuplestore_end(((Instants *) llast(transaction.instants))->store);
}

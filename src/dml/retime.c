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
#include "base/owner.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "dml/keys.h"
#include "dml/retime.h"
#include "dml/written.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "history/history.h"
#include "miscadmin.h"
#include "replication/logicalworker.h"
#include "replication/origin.h"
#include "storage/lmgr.h"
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

/* It is void once the subtransaction that chose it has rolled back or the transaction has ended. */
static TimestampTz recording_time;
static TransactionId recording_chooser;

bool (*scd_record_at_commit)(void);

TimestampTz
scd_recording_time(void)
{
	return TransactionIdIsCurrentTransactionId(recording_chooser) ? recording_time : SCD_NEVER;
}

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
	{
		recording_chooser = GetCurrentTransactionId();
		recording_time = commit_time();
	}
	return recording_time;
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

/* It keeps its surrogate key, which the application may have been told, and its writer. */
static void
move_version(ScdWriter *writer, ScdRow *version, TimestampTz from, TimestampTz to)
{
	const ScdDimension *dim = writer->dim;
	ScdRow *moved = scd_row_copy(version, dim->desc->natts);

	if (scd_row_is_open(dim, version))
		scd_row_set_period(dim, moved, to, SCD_FOREVER);
	else
		scd_row_set_period(dim, moved, scd_row_start(dim, version), to);
	if (dim->surrogate != SCD_SURROGATE_NONE)
		scd_row_set(moved, dim->surrogate_key, version->values[dim->surrogate_key]);
	for (int i = 0; i < dim->masked.count; i++)
		if (DatumGetTimestampTz(moved->values[dim->masked.positions[i]]) == from)
			moved->values[dim->masked.positions[i]] = TimestampTzGetDatum(to);
	if (writer->deriver != NULL)
		moved = scd_derive_restored(writer->deriver, version, moved);
	scd_writer_write_one(writer, SCD_TABLE_DIMENSION, version, moved);
}

/* Only the key's newest instant moves, and not once a load has built on it. */
static void
move_instant(ScdStatement *statement, const ScdRow *key, TimestampTz from, TimestampTz to)
{
	ScdWriter *writer = statement->writer;
	const ScdDimension *dim = writer->dim;
	ScdRow *last = scd_version_from(writer, key, SCD_FOREVER);
	ScdRow *previous = last ? scd_table_next(scd_writer_versions(writer)) : NULL;
	TimestampTz end = scd_row_last_end(dim, last);
	ScdTimelineEdits edits = {0};
	ScdRow *mark;

	if (from >= to || Max(end, scd_history_newest_instant(writer, key, from, &mark)) != from ||
		scd_times_newest(writer, key) >= from)
		return;
	if (last != NULL && end == from)
		move_version(writer, last, from, to);
	if (previous != NULL && scd_row_end(dim, previous) == from)
		move_version(writer, previous, from, to);
	if (scd_mark_time(dim, mark) == from)
	{
		scd_edits_add(&edits.marks, mark, NULL);
		scd_edits_add(&edits.marks, NULL, scd_mark_make(dim, key, to));
		scd_writer_put_marks(writer, &edits);
	}
	if (dim->versions_dml)
		scd_written_note(statement->frame, key, to);
}

typedef struct Search
{
	ScdStatement *statement;
	TimestampTz from;
	TimestampTz to;
} Search;

static void
move_if_found(void *argument, ScdRow *version)
{
	const Search *search = argument;

	if (scd_row_last_end(search->statement->frame->dim, version) == search->from)
		move_instant(search->statement, version, search->from, search->to);
}

/* If DDL has changed the key, the notes give only the times, which nearly all of them share. */
static void
move_instants(ScdStatement *statement, void *argument)
{
	Instants *instants = argument;
	const ScdDimension *dim = statement->frame->dim;
	int nkeys = instants->dim->key.count;
	TupleTableSlot *slot = MakeSingleTupleTableSlot(instants->desc, &TTSOpsMinimalTuple);
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "scd moved key", ALLOCSET_DEFAULT_SIZES);
	Search search = {statement, SCD_NEVER, *instants->goal};

	statement->writer->follows_live = true;
	tuplestore_rescan(instants->store);
	while (tuplestore_gettupleslot(instants->store, true, false, slot))
	{
		TimestampTz searched = search.from;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		if (!TransactionIdIsCurrentTransactionId(DatumGetTransactionId(slot->tts_values[nkeys +
																						1])))
			continue;
		search.from = Max(DatumGetTimestampTz(slot->tts_values[nkeys]), instants->moved_to);
		MemoryContextSwitchTo(scratch);
		if (has_same_key(instants->dim, dim))
			move_instant(statement, scd_key_row(dim, slot->tts_values), search.from, search.to);
		else if (search.from != searched)
			scd_writer_scan(statement->writer, SCD_TABLE_DIMENSION, move_if_found, &search);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	ExecDropSingleTupleTableSlot(slot);
	instants->earliest = instants->moved_to = search.to;
}

/* False if it is a dimension no more. */
static bool
retime_catalog(const Instants *instants)
{
	Oid types[] = {REGCLASSOID, TIMESTAMPTZOID, TIMESTAMPTZOID};
	Datum values[] = {ObjectIdGetDatum(instants->dim->relid),
					  TimestampTzGetDatum(instants->earliest),
					  TimestampTzGetDatum(*instants->goal)};
	ScdIdentity caller;
	bool is_registered;

	if (!SearchSysCacheExists1(RELOID, values[0]))
		return false;
	caller = scd_become_owner(instants->dim->relid);
	PushActiveSnapshot(GetLatestSnapshot());
	SPI_connect();
	SPI_execute_with_args("SELECT WHERE scd_internal.retime_catalog($1, $2, $3)", lengthof(types),
						  types, values, NULL, false, 0);
	is_registered = SPI_processed > 0;
	SPI_finish();
	PopActiveSnapshot();
	scd_resume_identity(caller);
	return is_registered;
}

static bool
retime(void)
{
	bool moved = false;
	ListCell *cell;

	if (scd_recording_time() != SCD_NEVER)
		recording_time = Max(recording_time, transaction.of_histories);
	foreach (cell, transaction.instants)
	{
		Instants *instants = lfirst(cell);

		if (instants->earliest >= *instants->goal)
			continue;
		XactReadOnly = false;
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

void
scd_statement_apart(Oid relid, const char *operation,
					void (*work)(ScdStatement *statement, void *argument), void *argument)
{
	ResourceOwner caller = CurrentResourceOwner;
	EState *estate = CreateExecutorState();
	ScdStatement *statement;

	CurrentResourceOwner = CurTransactionResourceOwner;
	/* Before the writer lock, as if a statement had named the dimension. */
	LockRelationOid(relid, RowExclusiveLock);
	statement = scd_statement_begin(relid, TRIGGER_EVENT_UPDATE);
	if (statement->outer == NULL)
		statement->frame->operation = operation;
	PushActiveSnapshot(GetLatestSnapshot());
	AfterTriggerBeginQuery();
	work(statement, argument);
	if (statement->frame->details != NULL && !statement->frame->dim->versions_dml)
		statement->frame->details->changed_at = scd_recording_time();
	AfterTriggerEndQuery(estate);
	ExecCloseResultRelations(estate);
	ExecResetTupleTable(estate->es_tupleTable, false);
	scd_statement_end(statement);
	PopActiveSnapshot();
	CurrentResourceOwner = caller;
	FreeExecutorState(estate);
}

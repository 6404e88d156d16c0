/*
 * pending.c
 *		The keys of live tables that this transaction has written, and not yet recorded.
 *
 * They are recorded just before the commit. The transaction then holds all its row
 * locks, so the clock is past the time of every transaction whose writes it saw.
 * What needs the history sooner, or changes either table, has them recorded first,
 * and dml/retime.c later moves those to the time of the commit.
 *
 * Notes spill past work_mem, and are never removed singly: each names its
 * subtransaction. If a savepoint could undo a recording and leave the writes, their
 * notes are kept until that is decided.
 */
#include "postgres.h"

#include "access/xact.h"
#include "base/release.h"
#include "base/settings.h"
#include "base/support.h"
#include "catalog/namespace.h"
#include "commands/trigger.h"
#include "dml/dml.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/locks.h"
#include "tcop/utility.h"
#include "track/record.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/syscache.h"

SCD_FUNCTION_INFO(scd_sql_record_pending);

typedef struct Pending
{
	ScdNotes notes;
	MemoryContext context;
	SubTransactionId begun_in;
	SubTransactionId recorded_in; /* invalid until then */
	int events;					  /* bits numbered by TRIGGER_EVENT_* */

	/* The last writer, in whose name the revision is made. */
	Oid user;
	int security;
	char *actor;
	char *comment;
} Pending;

/* In TopTransactionContext, oldest first. */
static List *pendings;
static ProcessUtility_hook_type next_utility_hook;

static const char *
operation_of(int events)
{
	if (events == 1 << TRIGGER_EVENT_INSERT)
		return "INSERT";
	if (events == 1 << TRIGGER_EVENT_UPDATE)
		return "UPDATE";
	if (events == 1 << TRIGGER_EVENT_DELETE)
		return "DELETE";
	return events == 1 << TRIGGER_EVENT_TRUNCATE ? "TRUNCATE" : "MERGE";
}

/* Takes the writer's locks. False if either table has been dropped. */
static bool
lock_history(const Pending *pending)
{
	const ScdDimension *dim = pending->notes.history;

	LockRelationOid(dim->relid, RowExclusiveLock);
	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(dim->relid)) ||
		!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(dim->live_table)))
		return false;
	dim = scd_dimension(dim->relid);
	scd_lock_as_writer(dim, scd_derived_needs_turns(dim));
	return true;
}

static void
record_as_writer(Pending *pending)
{
	int level = NewGUCNestLevel();
	Oid user;
	int security;

	if (strcmp(pending->actor, scd_actor_setting) != 0)
		scd_set_nested("scd.actor", pending->actor);
	if (strcmp(pending->comment, scd_comment) != 0)
		scd_set_nested("scd.comment", pending->comment);
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(pending->user, pending->security | SECURITY_LOCAL_USERID_CHANGE);
	scd_statement_apart(pending->notes.history->relid, operation_of(pending->events),
						scd_record_notes, &pending->notes);
	SetUserIdAndSecContext(user, security);
	AtEOXact_GUC(true, level);
}

static int
compare_histories(const ListCell *a, const ListCell *b)
{
	Oid first = ((const Pending *) lfirst(a))->notes.history->relid;
	Oid second = ((const Pending *) lfirst(b))->notes.history->relid;

	return (first > second) - (first < second);
}

static void
discard(Pending *pending)
{
	pendings = list_delete_ptr(pendings, pending);
	tuplestore_end(pending->notes.store);
	MemoryContextDelete(pending->context);
}

static void
record_all(bool at_commit)
{
	SubTransactionId current = GetCurrentSubTransactionId();
	List *due = NIL;
	ListCell *cell;

	foreach (cell, pendings)
		if (((Pending *) lfirst(cell))->recorded_in == InvalidSubTransactionId)
		{
			((Pending *) lfirst(cell))->recorded_in = current;
			due = lappend(due, lfirst(cell));
		}
	/* In one order, and before the clock is read, since a load may have to be waited for. */
	list_sort(due, compare_histories);
	foreach (cell, due)
		if (!lock_history(lfirst(cell)))
			due = foreach_delete_current(due, cell);
	foreach (cell, due)
	{
		Pending *pending = lfirst(cell);
		MemoryContext work =
			AllocSetContextCreate(CurrentMemoryContext, "scd recording", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(work);

		pending->notes.at_commit = at_commit;
		record_as_writer(pending);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(work);
		if (pending->notes.has_rivals)
			pending->recorded_in = InvalidSubTransactionId;
		else if (pending->begun_in >= current)
			discard(pending);
	}
	list_free(due);
}

void
scd_record_pending(void)
{
	record_all(false);
}

Datum
scd_sql_record_pending(PG_FUNCTION_ARGS)
{
	scd_record_pending();
	PG_RETURN_VOID();
}

/* The newest that awaits recording for a history or a live table; for InvalidOid, of any. */
static Pending *
find_due(Oid relid)
{
	for (int i = list_length(pendings) - 1; i >= 0; i--)
	{
		Pending *pending = list_nth(pendings, i);
		const ScdDimension *history = pending->notes.history;

		if (pending->recorded_in == InvalidSubTransactionId &&
			(!OidIsValid(relid) || relid == history->relid || relid == history->live_table))
			return pending;
	}
	return NULL;
}

static void
record_if_due(Oid relid)
{
	if (find_due(relid) != NULL)
		scd_record_pending();
}

static void
record_before_change_of(const RangeVar *relation)
{
	Oid relid = relation ? RangeVarGetRelid(relation, NoLock, true) : InvalidOid;

	if (OidIsValid(relid))
		record_if_due(scd_root_of(relid));
}

/* A deferred trigger would hear of SET CONSTRAINTS too, but its events block ALTER and TRUNCATE. */
static void
record_before(const Node *statement)
{
	if (IsA(statement, AlterTableStmt))
		record_before_change_of(((const AlterTableStmt *) statement)->relation);
	else if (IsA(statement, RenameStmt))
		record_before_change_of(((const RenameStmt *) statement)->relation);
	else if (IsA(statement, ConstraintsSetStmt))
	{
		const ConstraintsSetStmt *set = (const ConstraintsSetStmt *) statement;

		if (set->constraints == NIL && !set->deferred)
			scd_record_pending();
	}
	else if (IsA(statement, DropStmt) && ((const DropStmt *) statement)->removeType == OBJECT_TABLE)
	{
		ListCell *cell;

		foreach (cell, ((const DropStmt *) statement)->objects)
			record_before_change_of(makeRangeVarFromNameList(lfirst(cell)));
	}
	else if (IsA(statement, DropOwnedStmt) ||
			 (IsA(statement, DropStmt) && ((const DropStmt *) statement)->behavior == DROP_CASCADE))
		scd_record_pending();
}

static void
on_utility(PlannedStmt *statement, const char *text, bool read_only_tree,
		   ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment *environment,
		   DestReceiver *receiver, QueryCompletion *completion)
{
	if (find_due(InvalidOid) != NULL)
		record_before(statement->utilityStmt);
	(next_utility_hook ? next_utility_hook
					   : standard_ProcessUtility)(statement, text, read_only_tree, context,
												  parameters, environment, receiver, completion);
}

static bool
record_at_commit(void)
{
	if (find_due(InvalidOid) == NULL)
		return false;
	scd_allow_writes();
	record_all(true);
	return true;
}

static void
on_transaction_event(XactEvent event, void *unused)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		scd_finish_writes();
		while (pendings != NIL)
			discard(linitial(pendings));
	}
	pendings = NIL;
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
						void *unused)
{
	for (int i = list_length(pendings) - 1; event == SUBXACT_EVENT_ABORT_SUB && i >= 0; i--)
	{
		Pending *pending = list_nth(pendings, i);

		/* Closing a file can fail, so that waits for the end. */
		if (pending->begun_in >= own && tuplestore_in_memory(pending->notes.store))
			discard(pending);
		else if (pending->begun_in >= own)
			pending->recorded_in = TopSubTransactionId;
		else if (pending->recorded_in >= own)
			pending->recorded_in = InvalidSubTransactionId;
	}
}

static void
install_hooks(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
	scd_before_queue = record_if_due;
	scd_record_at_commit = record_at_commit;
}

static Pending *
begin_pending(const ScdDimension *history)
{
	MemoryContext context =
		AllocSetContextCreate(TopTransactionContext, "scd pending keys", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ResourceOwner owner = CurrentResourceOwner;
	Pending *pending = palloc0(sizeof(Pending));

	if (scd_before_queue == NULL)
		install_hooks();
	pending->context = context;
	pending->begun_in = GetCurrentSubTransactionId();
	CurrentResourceOwner = TopTransactionResourceOwner;
	scd_notes_begin(&pending->notes, history);
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(TopTransactionContext);
	pendings = lappend(pendings, pending);
	MemoryContextSwitchTo(caller);
	return pending;
}

static void
keep_setting(const Pending *pending, char **kept, const char *setting)
{
	char *former = *kept;

	if (former != NULL && strcmp(former, setting) == 0)
		return;
	*kept = MemoryContextStrdup(pending->context, setting);
	if (former != NULL)
		pfree(former);
}

void
scd_pending_add(const ScdLive *live, const ScdRow *row, ScdWrite write)
{
	Pending *pending = find_due(live->history->relid);

	if (pending == NULL)
		pending = begin_pending(live->history);
	pending->events |= 1 << write.event;
	GetUserIdAndSecContext(&pending->user, &pending->security);
	keep_setting(pending, &pending->actor, scd_actor_setting);
	keep_setting(pending, &pending->comment, scd_comment);
	scd_notes_add(&pending->notes, live, row, write);
}

/*
 * frame.c
 *		Groups the writes of an outermost statement into one revision.
 *
 * Statement triggers push and pop a stack per dimension. Some rows arrive
 * without them: from logical replication, and from a foreign key action that
 * runs a second time. Such a row pushes a statement of its own.
 *
 * Nothing outlives the subtransaction that began it, whose memory and resource
 * owner it uses: what is still open at its commit is ended then, and an abort
 * has only to forget it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "audit/net.h"
#include "commands/trigger.h"
#include "dml/dml.h"
#include "history/marks.h"
#include "replication/logicalworker.h"
#include "storage/lmgr.h"
#include "storage/locks.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

/* In TopTransactionContext. */
static List *frames;

/* It is void once the subtransaction that chose it has rolled back or the transaction has ended. */
static TimestampTz recording_time;
static TransactionId recording_chooser;

TimestampTz
scd_recording_time(void)
{
	return TransactionIdIsCurrentTransactionId(recording_chooser) ? recording_time : SCD_NEVER;
}

void
scd_set_recording_time(TimestampTz at)
{
	if (scd_recording_time() == SCD_NEVER)
		recording_chooser = GetCurrentTransactionId();
	recording_time = at;
}

static ScdFrame *
find_frame(Oid relid)
{
	ListCell *cell;

	foreach (cell, frames)
		if (((ScdFrame *) lfirst(cell))->dim->relid == relid)
			return lfirst(cell);
	return NULL;
}

static int
trigger_depth(void)
{
	return DatumGetInt32(DirectFunctionCall1(pg_trigger_depth, (Datum) 0));
}

static CommandId
running_command(void)
{
	return ActiveSnapshotSet() ? GetActiveSnapshot()->curcid : GetCurrentCommandId(false);
}

/* Triggers are told of INSERT, UPDATE and DELETE only, and of each that a statement may do. */
static const char *
operation_of(const ScdFrame *frame)
{
	CommandTag tag = frame->trigger_depth == 1 ? scd_running_tag() : CMDTAG_UNKNOWN;

	if (frame->operation != NULL)
		return frame->operation;
	if (tag == CMDTAG_MERGE)
		return "MERGE";
	if (frame->events & (1 << TRIGGER_EVENT_TRUNCATE))
		return "TRUNCATE";
	if (frame->events == 1 << TRIGGER_EVENT_UPDATE)
		return "UPDATE";
	if (frame->events == 1 << TRIGGER_EVENT_DELETE)
		return "DELETE";
	return frame->events == 1 << TRIGGER_EVENT_INSERT || tag == CMDTAG_INSERT ? "INSERT" : "MERGE";
}

/* WHEN NOT MATCHED BY SOURCE reaches every closed version, without meaning any. */
static bool
sweeps_table(const ScdFrame *frame)
{
	return frame->trigger_depth == 1 && scd_merges_by_source();
}

static void
finish_frame(ScdFrame *frame)
{
	MemoryContext caller = MemoryContextSwitchTo(frame->context);
	ScdMoves *moves = frame->moves;
	ScdTrail *trail = NULL;

	frames = list_delete_ptr(frames, frame);
	if (frame->passed_closed_version && !frame->reached_open_version && !sweeps_table(frame))
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("the statement reached only closed versions of dimension %s, and left them "
					   "as they were",
					   frame->dim->name),
				errhint("To edit history directly, call scd_disable_triggers first."));
	if (frame->nets != NULL && !scd_nets_are_empty(frame->nets))
		trail = scd_nets_finish(frame->nets, frame->trail, !frame->may_overlap);
	if (frame->rekeyed != NULL)
		scd_nets_finish_moves(frame->rekeyed, trail);
	if (trail != NULL)
		scd_trail_finish(trail, operation_of(frame), frame->details);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(frame->context);
	scd_moves_end(moves);
}

/* It must be the innermost. */
void
scd_statement_end(ScdStatement *statement)
{
	ScdFrame *frame = statement->frame;
	ResourceOwner caller = CurrentResourceOwner;

	CurrentResourceOwner = CurTransactionResourceOwner;
	scd_history_end_moves(statement->writer);
	if (statement->touched != NULL)
		scd_derived_finish(statement);
	scd_end_turn(statement);
	scd_writer_end(statement->writer);
	frame->innermost = statement->outer;
	MemoryContextDelete(statement->context);
	if (frame->innermost == NULL)
		finish_frame(frame);
	CurrentResourceOwner = caller;
}

static void
end_leftovers(SubTransactionId committing)
{
	for (int i = list_length(frames) - 1; i >= 0; i--)
	{
		ScdFrame *frame = list_nth(frames, i);
		bool remains = true;

		while (remains && frame->innermost->subtransaction == committing)
		{
			remains = frame->innermost->outer != NULL;
			PushActiveSnapshot(GetTransactionSnapshot());
			scd_statement_end(frame->innermost);
			PopActiveSnapshot();
		}
	}
}

static void
forget_aborted(SubTransactionId aborted)
{
	for (int i = list_length(frames) - 1; i >= 0; i--)
	{
		ScdFrame *frame = list_nth(frames, i);

		while (frame->innermost != NULL && frame->innermost->subtransaction >= aborted)
			frame->innermost = frame->innermost->outer;
		if (frame->innermost == NULL)
			frames = list_delete_nth_cell(frames, i);
	}
}

static void
on_transaction_event(XactEvent event, void *unused)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		end_leftovers(TopSubTransactionId);
	else
		frames = NIL;
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
						void *unused)
{
	if (event == SUBXACT_EVENT_PRE_COMMIT_SUB)
		end_leftovers(own);
	else if (event == SUBXACT_EVENT_ABORT_SUB)
		forget_aborted(own);
}

static ScdFrame *
open_frame(Oid relid)
{
	static bool registered;
	const ScdDimension *dim = scd_dimension(relid);
	MemoryContext caller = CurrentMemoryContext;
	ScdFrame *frame;

	scd_require_idle(dim, SCD_PLAIN_DML);
	if (!registered)
	{
		RegisterXactCallback(on_transaction_event, NULL);
		RegisterSubXactCallback(on_subtransaction_event, NULL);
		registered = true;
	}
	/* Writers that change every version of a key would lock those in different orders. */
	scd_lock_as_writer(dim, (dim->versions_dml && dim->type1_everywhere) ||
								scd_derived_needs_turns(dim) || scd_links_of(dim).is_child);
	dim = scd_dimension(relid);

	MemoryContextSwitchTo(scd_activity_begin(dim, SCD_PLAIN_DML, running_command()));
	frame = palloc0(sizeof(ScdFrame));
	frame->dim = dim;
	frame->context = CurrentMemoryContext;
	frame->owner = CurTransactionResourceOwner;
	frame->command = running_command();
	frame->trigger_depth = trigger_depth();
	if (dim->audit)
	{
		ResourceOwner owner = CurrentResourceOwner;

		frame->details = scd_details_begin();
		CurrentResourceOwner = CurTransactionResourceOwner;
		frame->nets = scd_nets_begin(dim);
		CurrentResourceOwner = owner;
	}
	frame->moves = scd_moves_begin(dim);
	scd_derived_begin(frame);
	MemoryContextSwitchTo(TopTransactionContext);
	frames = lappend(frames, frame);
	MemoryContextSwitchTo(caller);
	return frame;
}

static ScdStatement *
push_statement(Oid relid, int event, bool announced)
{
	ScdFrame *frame = find_frame(relid);
	int statement_depth = trigger_depth();
	MemoryContext context;
	MemoryContext caller;
	ScdStatement *statement;

	if (frame == NULL)
		frame = open_frame(relid);
	else if (event != TRIGGER_EVENT_TRUNCATE)
		frame->may_overlap = true;
	/* The statements of a function that the outermost one calls are at its depth too. */
	if (statement_depth == frame->trigger_depth && running_command() == frame->command)
		frame->events |= 1 << event;

	context = AllocSetContextCreate(CurTransactionContext, "scd statement", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(context);
	statement = palloc0(sizeof(ScdStatement));
	statement->writer = scd_writer_begin(frame->dim, SCD_WRITE_ROWS, NULL);
	MemoryContextSwitchTo(caller);
	statement->writer->nets = frame->nets;
	statement->writer->deriver = frame->deriver;
	statement->writer->moves = frame->moves;
	if (event == TRIGGER_EVENT_TRUNCATE)
		scd_moves_add_all(frame->moves);
	statement->frame = frame;
	statement->outer = frame->innermost;
	statement->subtransaction = GetCurrentSubTransactionId();
	statement->event = event;
	statement->trigger_depth = statement_depth;
	statement->announced = announced;
	statement->context = context;
	frame->innermost = statement;
	return statement;
}

ScdStatement *
scd_statement_begin(Oid relid, int event)
{
	ScdStatement *last = scd_statement_innermost(relid);

	/* The rows that a subscription applied before have left the indexes open. */
	if (event == TRIGGER_EVENT_TRUNCATE && last != NULL && !last->announced && IsLogicalWorker())
		scd_statement_end(last);
	return push_statement(relid, event, true);
}

/* NULL if this subtransaction has begun none. */
ScdStatement *
scd_statement_innermost(Oid relid)
{
	const ScdFrame *frame = find_frame(relid);

	return frame && frame->innermost->subtransaction == GetCurrentSubTransactionId()
			   ? frame->innermost
			   : NULL;
}

ScdStatement *
scd_statement_of_row(Oid relid, int event)
{
	ScdStatement *statement = scd_statement_innermost(relid);
	ScdFrame *frame;

	if (statement == NULL)
		statement = push_statement(relid, event, false);
	frame = statement->frame;
	if (!statement->announced && statement->outer == NULL)
		frame->events |= 1 << event;
	/* A row that moves between partitions is deleted and inserted. */
	if (!statement->announced || frame->events != 1 << event)
		frame->may_overlap = true;
	return statement;
}

HeapTuple
scd_statement_keep_row(const ScdStatement *statement, const ScdRow *row)
{
	MemoryContext caller = MemoryContextSwitchTo(statement->context);
	HeapTuple tuple = heap_form_tuple(statement->frame->dim->desc, row->values, row->isnull);

	MemoryContextSwitchTo(caller);
	return tuple;
}

void
scd_statement_apart(Oid relid, const char *operation,
					void (*work)(ScdStatement *statement, void *argument), void *argument)
{
	ResourceOwner caller = CurrentResourceOwner;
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
	scd_fire_after_triggers();
	scd_statement_end(statement);
	PopActiveSnapshot();
	CurrentResourceOwner = caller;
}

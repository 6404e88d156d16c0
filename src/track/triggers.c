/*
 * triggers.c
 *		The entry points of a tracked table's three triggers.
 *
 * The live table's own locks order the writers of a key, so each finds the
 * history as the one before left it. A row trigger reaches every write, also of
 * a subscription or to a partition. A statement's first changed row opens its
 * frame, and the statement trigger ends that, or else the commit does.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "base/release.h"
#include "dml/keys.h"
#include "dml/restoring.h"
#include "dml/triggers.h"
#include "layout/mirror.h"
#include "track/holders.h"
#include "track/record.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_track_row);
SCD_FUNCTION_INFO(scd_track_end);
SCD_FUNCTION_INFO(scd_track_truncate);

static const ScdLive *
live_of(FunctionCallInfo fcinfo, const ScdDimension *history)
{
	Relation table = ((TriggerData *) fcinfo->context)->tg_relation;
	const ScdLive *live = fcinfo->flinfo->fn_extra;

	if (live == NULL || live->history != history)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		live = fcinfo->flinfo->fn_extra = scd_live_describe(table, history);
		MemoryContextSwitchTo(caller);
	}
	return live;
}

static ScdEdit
edit_of(const TriggerData *call, const ScdLive *live)
{
	ScdRow *row = scd_live_row(live, call->tg_trigslot);

	if (TRIGGER_FIRED_BY_INSERT(call->tg_event))
		return (ScdEdit){NULL, row};
	return (ScdEdit){row, TRIGGER_FIRED_BY_DELETE(call->tg_event)
							  ? NULL
							  : scd_live_row(live, call->tg_newslot)};
}

/* A nested statement has one of its own, so that its end leaves the outer one's open. */
static ScdStatement *
statement_for(Oid history, int event)
{
	ScdStatement *statement = scd_statement_innermost(history);

	if (statement == NULL || statement->trigger_depth != scd_trigger_depth())
		statement = scd_record_begin(history, event);
	if (statement->outer == NULL)
		statement->frame->events |= 1 << event;
	return statement;
}

Datum
scd_track_row(PG_FUNCTION_ARGS)
{
	TriggerData *call =
		scd_trigger_call(fcinfo, "0_scd_track", TRIGGER_EVENT_ROW | TRIGGER_EVENT_AFTER);
	ResourceOwner caller = CurrentResourceOwner;
	const ScdLive *live = fcinfo->flinfo->fn_extra;
	const ScdDimension *dim;
	ScdStatement *statement;
	ScdEdit edit;

	if (scd_is_mirroring() || scd_is_restoring(fcinfo, "~scd_track_end"))
		return PointerGetDatum(NULL);
	if (live == NULL)
		live = live_of(fcinfo, scd_dimension(scd_required_history_of(call->tg_relation)));
	edit = edit_of(call, live);
	if (edit.before && edit.after &&
		scd_rows_equal(live->history, live->history->tracked, edit.before, edit.after))
		return PointerGetDatum(NULL);

	CurrentResourceOwner = CurTransactionResourceOwner;
	statement = statement_for(live->history->relid, (int) (call->tg_event & TRIGGER_EVENT_OPMASK));
	dim = statement->frame->dim;
	if (dim != live->history)
	{
		live = live_of(fcinfo, dim);
		edit = edit_of(call, live);
	}
	if (edit.before && !(edit.after && scd_rows_equal(dim, dim->key, edit.before, edit.after)))
		scd_record_holder(statement, live, edit.before);
	if (edit.after && !live->defers_key &&
		table_tuple_satisfies_snapshot(live->table,
									   edit.before ? call->tg_newslot : call->tg_trigslot,
									   SnapshotSelf))
		scd_record(statement, scd_await_last_version(statement, edit.after), edit.after, false);
	else if (edit.after)
		scd_record_holder(statement, live, edit.after);
	CurrentResourceOwner = caller;
	return PointerGetDatum(NULL);
}

Datum
scd_track_end(PG_FUNCTION_ARGS)
{
	TriggerData *call = scd_trigger_call(fcinfo, "~scd_track_end", TRIGGER_EVENT_AFTER);
	Oid history = scd_history_of(call->tg_relation);
	ScdStatement *statement;

	while ((statement = scd_statement_innermost(history)) != NULL &&
		   statement->trigger_depth >= scd_trigger_depth())
		scd_statement_end(statement);
	return PointerGetDatum(NULL);
}

static void
record_gone(ScdRow *row, void *statement)
{
	scd_record(statement, scd_await_last_version(statement, row), row, true);
}

static void
record_all_gone(ScdStatement *statement, void *table)
{
	scd_live_scan(scd_live_describe(table, statement->frame->dim), GetActiveSnapshot(), record_gone,
				  statement);
}

/* It fires for each table of a partition tree. */
Datum
scd_track_truncate(PG_FUNCTION_ARGS)
{
	TriggerData *call = scd_trigger_call(fcinfo, "~scd_track_truncate", TRIGGER_EVENT_BEFORE);
	const ScdStatement *running;
	Oid history;

	if (scd_is_mirroring() || call->tg_relation->rd_rel->relkind != RELKIND_RELATION)
		return PointerGetDatum(NULL);
	history = scd_required_history_of(call->tg_relation);
	running = scd_statement_innermost(history);
	/* Unless the history is about to go too. */
	if (running == NULL || running->event != TRIGGER_EVENT_TRUNCATE)
		scd_record_apart(history, "TRUNCATE", record_all_gone, call->tg_relation);
	return PointerGetDatum(NULL);
}

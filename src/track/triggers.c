/*
 * triggers.c
 *		The entry points of a tracked table's three triggers.
 *
 * A row trigger reaches every write, also of a subscription or to a partition. It
 * only notes the key, for pending.c.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/settings.h"
#include "dml/frame.h"
#include "dml/restoring.h"
#include "dml/triggers.h"
#include "layout/mirror.h"
#include "track/pending.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_track_row);
SCD_FUNCTION_INFO(scd_track_end);
SCD_FUNCTION_INFO(scd_track_truncate);

/* A publisher that merely has scd sends its catalogs, but not this history. */
static bool
receives_history(Relation table)
{
	return scd_is_mirroring() &&
		   (!OidIsValid(scd_history_of(table)) ||
			scd_is_subscribed(scd_dimension(scd_history_of(table))->log_table));
}

static ScdLive *
describe(Relation table)
{
	return scd_live_describe(table, scd_dimension(scd_required_history_of(table)));
}

/* A chosen time is known already, and may be another in the next statement. */
static void
record_if_time_is_chosen(void)
{
	if (scd_effective_time[0] != '\0')
		scd_record_pending();
}

Datum
scd_track_row(PG_FUNCTION_ARGS)
{
	TriggerData *call =
		scd_trigger_call(fcinfo, "0_scd_track", TRIGGER_EVENT_ROW | TRIGGER_EVENT_AFTER);
	int event = (int) (call->tg_event & TRIGGER_EVENT_OPMASK);
	const ScdLive *live = fcinfo->flinfo->fn_extra;
	ScdRow *row;

	if (live == NULL)
	{
		MemoryContext caller;

		if (receives_history(call->tg_relation) || scd_is_restoring(fcinfo, "~scd_track_end"))
			return PointerGetDatum(NULL);
		caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
		live = fcinfo->flinfo->fn_extra = describe(call->tg_relation);
		MemoryContextSwitchTo(caller);
	}
	row = scd_live_row(live, call->tg_trigslot);
	if (event == TRIGGER_EVENT_UPDATE)
	{
		const ScdRow *before = row;

		row = scd_live_row(live, call->tg_newslot);
		if (scd_rows_equal(live->history, live->history->tracked, before, row))
			return PointerGetDatum(NULL);
		if (!scd_rows_equal(live->history, live->history->key, before, row))
			scd_pending_add(live, before, event);
	}
	scd_pending_add(live, row, event);
	return PointerGetDatum(NULL);
}

Datum
scd_track_end(PG_FUNCTION_ARGS)
{
	(void) scd_trigger_call(fcinfo, "~scd_track_end", TRIGGER_EVENT_AFTER);
	record_if_time_is_chosen();
	return PointerGetDatum(NULL);
}

static void
note_truncated(ScdRow *row, void *live)
{
	scd_pending_add(live, row, TRIGGER_EVENT_TRUNCATE);
}

/* It fires for each table of a partition tree. */
Datum
scd_track_truncate(PG_FUNCTION_ARGS)
{
	TriggerData *call = scd_trigger_call(fcinfo, "~scd_track_truncate", TRIGGER_EVENT_BEFORE);
	const ScdStatement *running;
	ScdLive *live;

	if (call->tg_relation->rd_rel->relkind != RELKIND_RELATION ||
		receives_history(call->tg_relation))
		return PointerGetDatum(NULL);
	live = describe(call->tg_relation);
	running = scd_statement_innermost(live->history->relid);
	/* The history is about to go too. */
	if (running != NULL && running->event == TRIGGER_EVENT_TRUNCATE)
		return PointerGetDatum(NULL);
	PushActiveSnapshot(GetLatestSnapshot());
	scd_live_scan(live, GetActiveSnapshot(), note_truncated, live);
	PopActiveSnapshot();
	record_if_time_is_chosen();
	return PointerGetDatum(NULL);
}

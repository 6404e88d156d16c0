/*
 * triggers.c
 *		The entry points of a tracked table's three triggers.
 *
 * A row trigger reaches every write, also of a subscription or to a partition. It
 * only notes the key, for pending.c.
 */
#include "postgres.h"

#include "access/xact.h"
#include "base/release.h"
#include "base/settings.h"
#include "dml/dml.h"
#include "layout/mirror.h"
#include "track/record.h"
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

static void
note_update(const ScdLive *live, const TriggerData *call, const ScdRow *before)
{
	const ScdDimension *dim = live->history;
	const ScdRow *after = scd_live_row(live, call->tg_newslot);
	bool keeps_key = scd_rows_equal(dim, dim->key, before, after);
	ScdWrite write = scd_live_write(live, TRIGGER_EVENT_UPDATE,
									keeps_key ? call->tg_trigslot : NULL, call->tg_newslot);

	/* Only its tuples tell a row that this transaction wrote from another with the same key. */
	if (!keeps_key ||
		(live->defers_key &&
		 TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(call->tg_trigtuple->t_data))))
	{
		ScdWrite departure = write;

		departure.tuple = &call->tg_trigslot->tts_tid;
		departure.moves_on = true;
		scd_pending_add(live, before, departure);
		write.tuple = &call->tg_newslot->tts_tid;
		write.arrives = true;
	}
	if (write.arrives || write.masked != NULL || !scd_rows_equal(dim, dim->tracked, before, after))
		scd_pending_add(live, after, write);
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

		if (receives_history(call->tg_relation) || scd_is_restoring(fcinfo, "track_end"))
			return PointerGetDatum(NULL);
		caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
		live = fcinfo->flinfo->fn_extra = describe(call->tg_relation);
		MemoryContextSwitchTo(caller);
	}
	row = scd_live_row(live, call->tg_trigslot);
	if (event == TRIGGER_EVENT_UPDATE)
		note_update(live, call, row);
	else
	{
		bool arrives = event == TRIGGER_EVENT_INSERT;
		ScdWrite write = scd_live_write(live, event, NULL, arrives ? call->tg_trigslot : NULL);

		write.tuple = &call->tg_trigslot->tts_tid;
		write.arrives = arrives;
		/* An update that leads to another partition is a deletion and then an insertion. */
		write.moves_on =
			!arrives && HeapTupleHeaderIndicatesMovedPartitions(call->tg_trigtuple->t_data);
		scd_pending_add(live, row, write);
	}
	return PointerGetDatum(NULL);
}

Datum
scd_track_end(PG_FUNCTION_ARGS)
{
	scd_require_certain_arrivals(scd_trigger_call(fcinfo, "~scd_track_end", TRIGGER_EVENT_AFTER));
	record_if_time_is_chosen();
	return PointerGetDatum(NULL);
}

static void
note_truncated(ScdRow *row, void *live)
{
	scd_pending_add(live, row, scd_live_write(live, TRIGGER_EVENT_TRUNCATE, NULL, NULL));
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

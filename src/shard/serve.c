/*
 * serve.c
 *		A shard's end of the channel.
 *
 * What is inserted into scd_internal.shard_channel waits here until the view is
 * read, or the transaction ends. A request names a function serve_REQUEST, which
 * runs with the rights of the connected role. So a channel lets nobody do more
 * than scd's functions would let that role.
 */
#include "postgres.h"

#include "access/xact.h"
#include "base/release.h"
#include "base/settings.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "shard/revisions.h"
#include "shard/serve.h"
#include "storage/locks.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

SCD_FUNCTION_INFO(scd_answer_request);
SCD_FUNCTION_INFO(scd_receive_request);

enum
{
	CHANNEL_SHARD,
	CHANNEL_REQUEST,
	CHANNEL_BODY,
	CHANNEL_COLUMNS
};

/* In TopTransactionContext. */
static char *waiting[CHANNEL_COLUMNS];
static Tuplestorestate *sent_rows;

/* Of the request that is being served. */
static Oid derived_by_coordinator;
static bool is_underived;

bool
scd_defer_derivation(Oid relid)
{
	if (!scd_serves_coordinator || relid != derived_by_coordinator)
		return false;
	is_underived = true;
	return true;
}

static TupleDesc
part_desc(void)
{
	TupleDesc desc = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(desc, 1, NULL, TEXTOID, -1, 0);
	return desc;
}

static void
drop_sent_rows(void)
{
	if (sent_rows != NULL)
		tuplestore_end(sent_rows);
	sent_rows = NULL;
}

static void
on_transaction_event(XactEvent event, void *unused)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		drop_sent_rows();
	sent_rows = NULL;
	memset(waiting, 0, sizeof(waiting));
}

static void
keep_rows(Datum part)
{
	bool isnull = false;

	if (sent_rows == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
		ResourceOwner owner = CurrentResourceOwner;

		CurrentResourceOwner = TopTransactionResourceOwner;
		sent_rows = tuplestore_begin_heap(false, false, work_mem);
		CurrentResourceOwner = owner;
		MemoryContextSwitchTo(caller);
	}
	tuplestore_putvalues(sent_rows, part_desc(), &part, &isnull);
}

char *
scd_next_sent_rows(void)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(part_desc(), &TTSOpsMinimalTuple);
	char *part = NULL;
	bool isnull;

	if (sent_rows != NULL && tuplestore_gettupleslot(sent_rows, true, false, slot))
		part = TextDatumGetCString(slot_getattr(slot, 1, &isnull));
	ExecDropSingleTupleTableSlot(slot);
	if (part == NULL)
		drop_sent_rows();
	return part;
}

static Datum
channel_column(const TriggerData *call, int column)
{
	TupleDesc desc = call->tg_trigslot->tts_tupleDescriptor;
	bool isnull = true;
	Datum value = 0;

	if (desc->natts == CHANNEL_COLUMNS && TupleDescAttr(desc, column)->atttypid == TEXTOID)
		value = slot_getattr(call->tg_trigslot, column + 1, &isnull);
	if (isnull)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("a message to a shard must be three texts"));
	return value;
}

Datum
scd_receive_request(PG_FUNCTION_ARGS)
{
	static bool registered;
	const TriggerData *call = (TriggerData *) fcinfo->context;
	const char *request;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_INSTEAD(call->tg_event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function must be called as an INSTEAD OF trigger"));
	if (!registered)
		RegisterXactCallback(on_transaction_event, NULL);
	registered = true;

	request = TextDatumGetCString(channel_column(call, CHANNEL_REQUEST));
	/* A load that was rolled back to a savepoint may have left some. */
	if (strcmp(request, "begin") == 0)
		drop_sent_rows();
	if (strcmp(request, "rows") == 0)
		keep_rows(channel_column(call, CHANNEL_BODY));
	else
		for (int i = 0; i < CHANNEL_COLUMNS; i++)
			waiting[i] = MemoryContextStrdup(TopTransactionContext,
											 TextDatumGetCString(channel_column(call, i)));
	return PointerGetDatum(call->tg_trigtuple);
}

static void
name_shard(void *label)
{
	errcontext("on shard %s", (const char *) label);
}

static void
adopt_setting(const char *setting, const char *value)
{
	if (value != NULL)
		scd_set_nested(setting, value);
}

static void
add_answer(const ReturnSetInfo *result, const char *shard, const char *body)
{
	Datum row[CHANNEL_COLUMNS] = {[CHANNEL_SHARD] = CStringGetTextDatum(shard),
								  [CHANNEL_BODY] = body ? CStringGetTextDatum(body) : 0};
	bool nulls[CHANNEL_COLUMNS] = {[CHANNEL_REQUEST] = true, [CHANNEL_BODY] = body == NULL};

	tuplestore_putvalues(result->setResult, result->setDesc, row, nulls);
}

static void
serve(const ReturnSetInfo *result, char *const *message)
{
	Datum body = DirectFunctionCall1(jsonb_in, CStringGetDatum(message[CHANNEL_BODY]));
	int64 revision = scd_member_integer(DatumGetJsonbP(body), "revision");
	Oid types[] = {JSONBOID, REGCLASSOID};
	Datum values[] = {body, 0};
	bool defers_derivation = strcmp(message[CHANNEL_REQUEST], "alter") == 0 ||
							 strcmp(message[CHANNEL_REQUEST], "restore") == 0;
	int level = NewGUCNestLevel();
	bool isnull;

	adopt_setting("scd.actor", scd_member_text(DatumGetJsonbP(body), "actor"));
	adopt_setting("scd.comment", scd_member_text(DatumGetJsonbP(body), "comment"));
	SPI_connect();
	SPI_execute_with_args("SELECT scd_internal.addressed_table($1)", 1, types, values, NULL, false,
						  0);
	values[1] = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &isnull);
	derived_by_coordinator = defers_derivation ? DatumGetObjectId(values[1]) : InvalidOid;
	is_underived = false;
	if (revision != SCD_NO_REVISION)
		scd_adopt_revision(scd_dimension(DatumGetObjectId(values[1])), revision);
	SPI_execute_with_args(psprintf("SELECT answer::text FROM scd_internal.%s($2, "
								   "($1 -> 'arguments') || ($1 -> 'address')) answer",
								   quote_identifier(psprintf("serve_%s",
															 message[CHANNEL_REQUEST]))),
						  lengthof(types), types, values, NULL, false, 0);
	for (uint64 i = 0; i < SPI_processed; i++)
		add_answer(result, message[CHANNEL_SHARD],
				   SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1));
	if (is_underived)
		add_answer(result, message[CHANNEL_SHARD], "{\"underived\": 1}");
	SPI_finish();
	AtEOXact_GUC(true, level);
}

Datum
scd_answer_request(PG_FUNCTION_ARGS)
{
	char *message[CHANNEL_COLUMNS];
	ErrorContextCallback callback = {error_context_stack, name_shard, waiting[CHANNEL_SHARD]};

	InitMaterializedSRF(fcinfo, 0);
	memcpy(message, waiting, sizeof(waiting));
	memset(waiting, 0, sizeof(waiting));
	if (message[CHANNEL_BODY] == NULL)
		return (Datum) 0;

	error_context_stack = &callback;
	scd_serves_coordinator = true;
	PG_TRY();
	{
		serve((ReturnSetInfo *) fcinfo->resultinfo, message);
	}
	PG_FINALLY();
	{
		scd_serves_coordinator = false;
	}
	PG_END_TRY();
	error_context_stack = callback.previous;
	return (Datum) 0;
}

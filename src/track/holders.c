/*
 * holders.c
 *		Records keys by whichever live row has each now.
 *
 * A trigger's rows do not always say that: keys can be swapped, and a nested
 * statement reports before the outer one. So a note has only the key, and the
 * notes are sorted to visit each key once.
 *
 * The live table's locks keep other writers from a noted key, unless its constraint
 * is deferred. Then a key with rivals is left until commit, when the constraint has
 * waited for them and chosen. Its open version is locked before the live table is
 * read, so the two agree except in what this transaction did.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "base/release.h"
#include "base/settings.h"
#include "catalog/index.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "dml/dml.h"
#include "layout/rights.h"
#include "storage/sort.h"
#include "track/handovers.h"
#include "track/record.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_return_to);

/* The columns of a note that follow those of the key. */
enum
{
	NOTE_TABLE,
	NOTE_WRITER, /* the subtransaction */
	NOTE_IS_TRUNCATED,
	NOTE_ACTOR,
	NOTE_MASKED, /* one such column that changed, or a negative number */
	NOTE_CHOSEN_TIME,
	NOTE_RETURNS_TO,
	NOTE_ARRIVES, /* these three are a ScdPassage, or null */
	NOTE_MOVE,
	NOTE_TUPLE,
	NOTE_COLUMNS
};

/* While scd_undo or scd_revert writes. Void once the subtransaction that set it has rolled back. */
static TimestampTz returns_to;
static TransactionId returner;

typedef struct Recording
{
	ScdStatement *statement;
	ScdNotes *notes;
	MemoryContext context;
	List *tables; /* ScdLive, for each partition met */
	ScdEdits batch;
	Bitmapset *masked;		 /* of the present key */
	List *passages[2];		 /* likewise: its departures, and its arrivals */
	ScdHandovers *handovers; /* NULL if no key was changed */
} Recording;

Datum
scd_return_to(PG_FUNCTION_ARGS)
{
	returner = PG_ARGISNULL(0) ? InvalidTransactionId : GetCurrentTransactionId();
	returns_to = PG_ARGISNULL(0) ? SCD_NEVER : PG_GETARG_TIMESTAMPTZ(0);
	PG_RETURN_VOID();
}

void
scd_notes_begin(ScdNotes *notes, const ScdDimension *history)
{
	notes->history = history;
	notes->desc =
		scd_key_desc(history, list_concat(list_make5_oid(OIDOID, XIDOID, BOOLOID, TEXTOID, INT4OID),
										  list_make5_oid(TIMESTAMPTZOID, TIMESTAMPTZOID, BOOLOID,
														 INT4OID, INT8OID)));
	notes->store = tuplestore_begin_heap(false, false, work_mem);
}

/* A trigger may skip the insertion into another partition, or run statements before it is reported. */
static int32
move_of(ScdNotes *notes, ScdWrite write)
{
	int32 move = notes->moving;

	notes->moves += write.moves_on;
	if (write.event == TRIGGER_EVENT_UPDATE)
		return notes->moves;
	if (write.moves_on)
	{
		notes->moving_in = GetActiveSnapshot()->curcid;
		return notes->moving = notes->moves;
	}
	if (move == 0 || notes->moving_in != GetActiveSnapshot()->curcid)
		return 0;
	notes->moving = 0;
	if (!write.arrives)
		return 0;
	scd_note_arrival(notes->history->live_table);
	return move;
}

void
scd_notes_add(ScdNotes *notes, const ScdLive *live, const ScdRow *row, ScdWrite write)
{
	const ScdDimension *dim = live->history;
	Datum values[INDEX_MAX_KEYS + NOTE_COLUMNS];
	bool nulls[INDEX_MAX_KEYS + NOTE_COLUMNS] = {0};
	Datum *rest = values + dim->key.count;
	bool *lacks = nulls + dim->key.count;
	int masked = bms_next_member(write.masked, -1);
	NullableDatum chosen = scd_read_effective_time(dim);

	scd_key_values(dim, row, values);
	rest[NOTE_TABLE] = ObjectIdGetDatum(RelationGetRelid(live->table));
	rest[NOTE_WRITER] = TransactionIdGetDatum(GetCurrentTransactionId());
	rest[NOTE_IS_TRUNCATED] = BoolGetDatum(write.event == TRIGGER_EVENT_TRUNCATE);
	rest[NOTE_ACTOR] = CStringGetTextDatum(write.actor);
	rest[NOTE_CHOSEN_TIME] = chosen.value;
	lacks[NOTE_CHOSEN_TIME] = chosen.isnull;
	rest[NOTE_RETURNS_TO] = TimestampTzGetDatum(returns_to);
	lacks[NOTE_RETURNS_TO] = !TransactionIdIsCurrentTransactionId(returner);
	lacks[NOTE_ARRIVES] = lacks[NOTE_MOVE] = lacks[NOTE_TUPLE] = write.tuple == NULL;
	if (write.tuple != NULL)
	{
		rest[NOTE_ARRIVES] = BoolGetDatum(write.arrives);
		rest[NOTE_MOVE] = Int32GetDatum(move_of(notes, write));
		rest[NOTE_TUPLE] = Int64GetDatum(itemptr_encode(write.tuple));
	}
	do
	{
		rest[NOTE_MASKED] = Int32GetDatum(masked);
		tuplestore_putvalues(notes->store, notes->desc, values, nulls);
		lacks[NOTE_TUPLE] = true;
	} while (masked >= 0 && (masked = bms_next_member(write.masked, masked)) >= 0);
}

/* By key and then by age, without those that were rolled back. */
static ScdSort *
sort_notes(const ScdNotes *notes)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(notes->desc, &TTSOpsMinimalTuple);
	int nkeys = notes->history->key.count;
	List *order = NIL;
	ScdSort *sort;

	for (int i = 0; i < nkeys; i++)
		order = lappend_int(order, i);
	sort = scd_sort_begin(scd_widen_desc(notes->desc, list_make1_oid(INT8OID)),
						  lappend_int(order, notes->desc->natts));
	tuplestore_rescan(notes->store);
	for (int64 age = 0; tuplestore_gettupleslot(notes->store, true, false, slot); age++)
	{
		Datum last = Int64GetDatum(age);

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		if (TransactionIdIsCurrentTransactionId(DatumGetTransactionId(slot->tts_values
																		  [nkeys + NOTE_WRITER])))
			scd_sort_put(sort, &(ScdRow){slot->tts_values, slot->tts_isnull}, &last, 1);
	}
	ExecDropSingleTupleTableSlot(slot);
	return sort;
}

/* NULL for a partition that was dropped, since the history catches up with that. */
static ScdLive *
live_table(Recording *recording, Oid relid)
{
	MemoryContext caller;
	Relation table;
	ScdLive *live = NULL;
	ListCell *cell;

	foreach (cell, recording->tables)
		if (RelationGetRelid(((ScdLive *) lfirst(cell))->table) == relid)
			return lfirst(cell);
	caller = MemoryContextSwitchTo(recording->context);
	table = try_table_open(relid, AccessShareLock);
	if (table != NULL)
	{
		live = scd_live_describe(table, recording->statement->frame->dim);
		scd_live_begin_search(live);
		recording->tables = lcons(live, recording->tables);
	}
	MemoryContextSwitchTo(caller);
	return live;
}

/* See scd_record. */
static ScdRow *
with_masked(const Recording *recording, ScdRow *row)
{
	for (int i = -1; (i = bms_next_member(recording->masked, i)) >= 0;)
		scd_row_set(row, i, TimestampTzGetDatum(SCD_NEVER));
	return row;
}

static bool
has_rivals(const ScdLive *live, const ScdRow *key)
{
	ScdHolders holders = scd_live_holders(live, key, true);

	return holders.count > (holders.is_own ? 1 : 0);
}

/* "row" is NULL if no live row has the key. */
static void
record_holder(Recording *recording, const ScdRow *note, ScdRow *key, ScdRow *last, ScdRow *row,
			  ScdEdits *batch)
{
	ScdStatement *statement = recording->statement;
	int earlier = statement->frame->dim->key.count + NOTE_RETURNS_TO;
	bool changes_hands =
		recording->handovers != NULL &&
		scd_handovers_record(recording->handovers, recording->passages, key, last, row == NULL);

	if (row != NULL && !note->isnull[earlier])
		scd_record_return(statement, key, last, DatumGetTimestampTz(note->values[earlier]));
	if (row != NULL && changes_hands)
		scd_record_other_row(statement, last, with_masked(recording, row), batch);
	else
		scd_record(statement, last, row ? with_masked(recording, row) : key, row == NULL, batch);
}

static void
record_contested(Recording *recording, const ScdLive *live, const ScdRow *note, ScdRow *key)
{
	ScdStatement *statement = recording->statement;
	ScdHolders holders;
	ScdRow *last;

	if (!recording->notes->at_commit && has_rivals(live, key))
	{
		recording->notes->has_rivals = true;
		return;
	}
	last = scd_lock_last_version(statement, key);
	holders = scd_live_holders(live, key, false);
	if (holders.count > 1)
		ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
				errmsg("the table tracked in %s has more than one row with a key",
					   live->history->name),
				scd_errdetail_key(live->history, key),
				errhint("Keep the key unique, or call scd_untrack and track into a new history."));
	if (holders.count == 0 || holders.is_own || (last && scd_row_is_open(live->history, last)))
		record_holder(recording, note, key, last, holders.row, NULL);
	scd_end_turn(statement);
}

static void
record_note(Recording *recording, const ScdRow *note)
{
	ScdWriter *writer = recording->statement->writer;
	const ScdDimension *dim = writer->dim;
	const Datum *rest = note->values + dim->key.count;
	const ScdLive *live = live_table(recording, DatumGetObjectId(rest[NOTE_TABLE]));
	bool is_truncated = DatumGetBool(rest[NOTE_IS_TRUNCATED]);
	ScdRow *key = scd_key_row(dim, note->values);
	ScdRow *row;

	if (live == NULL)
		return;
	recording->statement->knows_effective_time = true;
	recording->statement->effective_time =
		(NullableDatum){rest[NOTE_CHOSEN_TIME], note->isnull[dim->key.count + NOTE_CHOSEN_TIME]};
	if (writer->deriver != NULL)
		writer->deriver->actor = TextDatumGetCString(rest[NOTE_ACTOR]);
	if (!is_truncated && (live->defers_key || !OidIsValid(live->key_index)))
	{
		record_contested(recording, live, note, key);
		return;
	}
	row = is_truncated ? NULL : scd_live_holders(live, key, false).row;
	record_holder(recording, note, key, scd_version_from(writer, key, SCD_FOREVER), row,
				  &recording->batch);
}

/* Moves are recorded once, so a key with rivals makes all wait. */
static void
match_note(Recording *recording, const ScdRow *note)
{
	const ScdDimension *dim = recording->statement->frame->dim;
	const ScdLive *live =
		live_table(recording, DatumGetObjectId(note->values[dim->key.count + NOTE_TABLE]));
	ScdRow *key = scd_key_row(dim, note->values);
	const ScdRow *last = scd_version_from(recording->statement->writer, key, SCD_FOREVER);

	scd_handovers_match(recording->handovers, recording->passages,
						last != NULL && scd_row_is_open(dim, last),
						live == NULL || live->defers_key);
	if (live != NULL && !recording->notes->at_commit && live->defers_key)
		recording->notes->has_rivals |= has_rivals(live, key);
}

/* Visits the last note of each key. */
static void
visit_keys(Recording *recording, void (*visit)(Recording *recording, const ScdRow *note))
{
	const ScdDimension *dim = recording->statement->frame->dim;
	ScdSort *sort = sort_notes(recording->notes);
	MemoryContext batch =
		AllocSetContextCreate(CurrentMemoryContext, "scd noted keys", ALLOCSET_DEFAULT_SIZES);
	const ScdRow *note = scd_sort_next(sort);

	MemoryContextSwitchTo(batch);
	while (note != NULL)
	{
		const ScdRow *next = scd_sort_next(sort);
		const Datum *rest = note->values + dim->key.count;
		int masked = DatumGetInt32(rest[NOTE_MASKED]);
		bool ends_key = next == NULL || !scd_sort_ties(sort, dim->key.count, note, next);

		if (masked >= 0)
			recording->masked = bms_add_member(recording->masked, masked);
		if (recording->handovers != NULL && !note->isnull[dim->key.count + NOTE_TUPLE])
		{
			ScdPassage *passage = palloc(sizeof(ScdPassage));

			*passage =
				(ScdPassage){DatumGetBool(rest[NOTE_ARRIVES]), DatumGetInt32(rest[NOTE_MOVE]),
							 DatumGetInt64(rest[NOTE_TUPLE])};
			recording->passages[passage->arrives] =
				lappend(recording->passages[passage->arrives], passage);
		}
		if (ends_key)
		{
			visit(recording, note);
			recording->masked = NULL;
			recording->passages[false] = recording->passages[true] = NIL;
		}
		if (next == NULL ||
			(ends_key && MemoryContextMemAllocated(batch, false) > scd_batch_bytes()))
		{
			scd_writer_write(recording->statement->writer, SCD_TABLE_DIMENSION, &recording->batch);
			recording->batch = (ScdEdits){0};
			MemoryContextReset(batch);
		}
		note = next;
	}
	MemoryContextSwitchTo(recording->context);
	scd_sort_end(sort);
}

void
scd_record_notes(ScdStatement *statement, void *notes)
{
	Recording recording = {statement, notes, CurrentMemoryContext};
	const ScdDimension *dim = statement->frame->dim;
	ListCell *cell;

	if (!scd_same_key_types(recording.notes->history, dim))
		elog(ERROR, "the key of history %s changed before its writes were recorded", dim->name);
	recording.notes->has_rivals = false;
	if (recording.notes->moves > 0)
	{
		recording.handovers = scd_handovers_begin(statement, recording.notes->moves);
		visit_keys(&recording, match_note);
	}
	if (!recording.notes->has_rivals)
		visit_keys(&recording, record_note);
	if (recording.handovers != NULL)
		scd_handovers_end(recording.handovers);
	foreach (cell, recording.tables)
	{
		scd_live_end_search(lfirst(cell));
		table_close(((ScdLive *) lfirst(cell))->table, NoLock);
	}
}

/*
 * stream.c
 *		Takes the events of an envelope on to the diff.
 *
 * An event becomes an entry for each key that it concerns, with its position as
 * the tiebreak. They are sorted by key, and log_order.c gives them their times.
 */
#include "postgres.h"

#include "audit/trail.h"
#include "common/hashfn.h"
#include "history/marks.h"
#include "layout/instants.h"
#include "layout/sharded.h"
#include "load/changes.h"
#include "load/stages.h"
#include "source/entries.h"
#include "utils/datum.h"
#include "utils/memutils.h"

/* The reads of one snapshot share a position. */
typedef struct Reading
{
	Datum before; /* the tiebreak just below theirs */
	TimestampTz since;
	int64 sent_ms;
	bool is_complete;
} Reading;

struct ScdStream
{
	ScdPast past;
	const ScdBinding *binding;
	ScdEntrySink sink;
	MemoryContext context;
	const char *table;
	ScdSort *sort;
	ScdTruncations *truncations;
	ScdKeyChanges *key_changes;
	uint64 last_deletion; /* its pair */
	List *readings;
	TimestampTz last_read; /* of a whole table */
};

ScdStream *
scd_stream_begin(ScdLoad *load, const ScdBinding *binding, ScdEntrySink sink)
{
	ScdStream *stream;

	if (load->options.envelope == SCD_NO_ENVELOPE)
		return NULL;
	stream = palloc(sizeof(ScdStream));
	*stream = (ScdStream){scd_past_begin(load),
						  binding,
						  sink,
						  CurrentMemoryContext,
						  .sort = scd_entry_sort_begin(load),
						  .last_read = SCD_NEVER};
	stream->truncations = scd_truncations_begin(&stream->past);
	stream->key_changes = scd_key_changes_begin(&stream->past);
	return stream;
}

static void
require_one_table(ScdStream *stream, const ScdIntakeRow *row)
{
	const char *table = row->event->table.data;

	if (*table == '\0')
		return;
	if (stream->table == NULL)
		stream->table = MemoryContextStrdup(stream->context, table);
	if (strcmp(stream->table, table) != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the source has events of two tables, \"%s\" and \"%s\"", stream->table,
					   table),
				errdetail("Source row %lld.", (long long) row->number),
				errhint("Pick the events of one table in a query or a view."));
}

/* A coordinator passes it on, since only the shards know the keys' past. */
void
scd_stream_put(void *context, const ScdRow *entry)
{
	const ScdStream *stream = context;

	if (stream->past.load->dim->is_sharded)
		stream->sink.add(stream->sink.context, entry);
	else
		scd_sort_put(stream->sort, entry, NULL, 0);
}

static void
require_unsharded(const ScdStream *stream, const char *event)
{
	if (stream->past.load->dim->is_sharded)
		scd_report_sharded(stream->past.load->dim->relid, event);
}

static void
add_entry(ScdStream *stream, const ScdIntakeRow *row, ScdRow *entry, ScdPosition position)
{
	const ScdDimension *dim = stream->past.load->dim;

	scd_row_set(entry, SCD_ENTRY_TIEBREAK(dim), scd_position_tiebreak(&position));
	scd_row_set(entry, SCD_ENTRY_ARRIVAL(dim), Int64GetDatum(row->number));
	scd_stream_put(stream, entry);
}

/* Of the values that the dimension takes, as the event spells them. Never 0. */
static uint32
hash_row(const ScdBinding *binding, const ScdField *fields)
{
	uint32 sum = 0;

	for (int i = binding->first_value; i < binding->ntargets; i++)
	{
		const JsonbValue *value = &fields[i].value;
		uint32 hash = binding->load->dim->columns[binding->targets[i].position].slot;

		if (value->type == jbvBinary)
			hash = hash_combine(hash, hash_bytes((const unsigned char *) value->val.binary.data,
												 value->val.binary.len));
		else if (value->type != jbvNull)
			JsonbHashScalarValue(value, &hash);
		sum += value->type == jbvNull ? 0 : murmurhash32(hash);
	}
	return sum | 1;
}

/* What an old row says of the row that it ends. "new" is NULL for a deletion. */
static void
describe_old_row(const ScdBinding *binding, const ScdField *old, const ScdField *new,
				 ScdPosition *position)
{
	int given = 0;
	bool is_partial = old == NULL;

	position->flags |= SCD_POSITION_ENDS;
	for (int i = binding->first_value; !is_partial && i < binding->ntargets; i++)
	{
		if (old[i].name == NULL)
			is_partial = new != NULL &&new[i].name != NULL;
		else
			is_partial = binding->envelope->is_placeholder &&
						 binding->envelope->is_placeholder(&old[i].value);
		given += old[i].name != NULL;
		if (old[i].name == NULL ? new == NULL
								: binding->envelope->is_placeholder && scd_field_is_filler(&old[i]))
			position->flags |= SCD_POSITION_DOUBTFUL;
		else if (old[i].name != NULL)
			position->flags |= SCD_POSITION_HAS_VALUES;
	}
	if (is_partial || (given == 0 && binding->first_value < binding->ntargets))
		position->flags |= SCD_POSITION_RESETS;
	else
		position->old_row = hash_row(binding, old);
}

/* Debezium's halves of a changed key are two events with one time and place. Never 0. */
static uint64
pair_of(const ScdEvent *event)
{
	const bytea *offset = event->position.offset;

	return hash_bytes_extended(offset ? (const unsigned char *) VARDATA_ANY(offset)
									  : (const unsigned char *) "",
							   offset ? (int) VARSIZE_ANY_EXHDR(offset) - event->serial_size : 0,
							   event->at) |
		   1;
}

static void
note_read(ScdStream *stream, const ScdEvent *event, ScdPosition position)
{
	MemoryContext caller;
	Reading *reading = NULL;
	Datum before;
	ListCell *cell;

	position.flags |= SCD_POSITION_ENDS | SCD_POSITION_RESETS | SCD_POSITION_ALL_KEYS;
	position.sent_ms = 0;
	before = scd_position_tiebreak(&position);
	foreach (cell, stream->readings)
		if (datum_image_eq(((Reading *) lfirst(cell))->before, before, false, -1))
			reading = lfirst(cell);
	caller = MemoryContextSwitchTo(stream->context);
	if (reading == NULL)
	{
		reading = palloc(sizeof(Reading));
		*reading = (Reading){datumCopy(before, false, -1), event->at, event->position.sent_ms};
		stream->readings = lappend(stream->readings, reading);
	}
	MemoryContextSwitchTo(caller);
	reading->since = Min(reading->since, event->at);
	reading->is_complete |= event->ends_snapshot;
}

static void
add_row(ScdStream *stream, const ScdIntakeRow *row, ScdPosition position)
{
	const ScdDimension *dim = stream->past.load->dim;
	const ScdEvent *event = row->event;
	bool is_partial = !row->entry->isnull[SCD_ENTRY_KEPT(dim)];

	if (event->kind == SCD_EVENT_UPDATE && row->former_key == NULL)
		describe_old_row(stream->binding, row->old_fields, row->fields, &position);
	/* Only an insertion that is half of a key's change has a placeholder. */
	if (is_partial &&
		(row->former_key != NULL || (event->kind == SCD_EVENT_INSERT && row->has_placeholder &&
									 !(position.flags & SCD_POSITION_SNAPSHOT))))
	{
		require_unsharded(stream, "a change of key that leaves values out");
		position.flags |= SCD_POSITION_INHERITS;
		position.pair = row->former_key ? 2 * row->number : pair_of(event);
		scd_key_changes_expect(stream->key_changes, position.pair, event->at,
							   row->former_key != NULL || position.pair == stream->last_deletion);
	}
	if (!is_partial && !(position.flags & SCD_POSITION_RESETS))
		position.new_row = hash_row(stream->binding, row->fields);
	if (is_partial || position.flags & SCD_POSITION_SNAPSHOT)
		position.flags |= SCD_POSITION_RESETS;
	position.flags |= SCD_POSITION_BEGINS;
	add_entry(stream, row, row->entry, position);
}

/* Only the mark of its own instant can have it, unless it was overtaken. */
static bool
is_loaded(const ScdPast *past, ScdRow *entry)
{
	const ScdDimension *dim = past->load->dim;
	const ScdChange *change = scd_change_of(dim, entry);
	const ScdRow *mark =
		dim->is_sharded ? NULL : scd_marks_from(past->load->writer, entry, change->time);
	ListCell *cell;

	foreach (cell, mark ? scd_past_changes(past, mark, entry) : NIL)
		if (scd_changes_are_one_event(lfirst(cell), change))
			return true;
	return false;
}

/*
 * For an erasure; see audit/format.h. Debezium's halves of a changed key can come in any order and
 * in different loads, so each of its deletions and insertions counts as one.
 */
static void
record_halves(const ScdStream *stream, const ScdIntakeRow *row)
{
	const ScdEvent *event = row->event;
	ScdTrail *trail = stream->past.load->trail;
	bool is_half = stream->binding->envelope->is_placeholder != NULL &&
				   event->position.offset != NULL &&
				   !(event->position.flags & SCD_POSITION_SNAPSHOT) &&
				   (event->kind == SCD_EVENT_INSERT || event->kind == SCD_EVENT_DELETE);
	int64 number;

	if (trail == NULL || !(is_half || row->former_key != NULL) ||
		(is_loaded(&stream->past, row->entry) &&
		 (row->former_key == NULL || is_loaded(&stream->past, row->former_key))))
		return;
	number = (int64) (pair_of(event) >> 2) + (row->former_key ? row->number : 1);
	if (row->former_key != NULL)
		scd_trail_record_half(trail, row->former_key, event->at, -number);
	scd_trail_record_half(trail, row->entry, event->at,
						  event->kind == SCD_EVENT_DELETE ? -number : number);
}

void
scd_stream_add(ScdStream *stream, const ScdIntakeRow *row)
{
	const ScdLoad *load = stream->past.load;
	const ScdDimension *dim = load->dim;
	const ScdEvent *event = row->event;
	ScdPosition position;

	if (event == NULL)
		return;
	position = event->position;
	position.time = position.flags & SCD_POSITION_SNAPSHOT ? 0 : event->at;
	if (load->options.mode == SCD_MODE_SNAPSHOT && event->is_of_whole_table)
		note_read(stream, event, position);
	if (row->fault != NULL)
		return;
	require_one_table(stream, row);
	if (!row->entry->isnull[SCD_ENTRY_TIEBREAK(dim)])
		position = (ScdPosition){position.flags & SCD_POSITION_SNAPSHOT, SCD_LOG_TIEBREAK,
								 DatumGetByteaPP(row->entry->values[SCD_ENTRY_TIEBREAK(dim)]),
								 .time = position.time};
	if (event->is_of_whole_table)
		stream->last_read = Max(stream->last_read, event->at);
	if (row->former_key != NULL)
	{
		ScdPosition end = position;

		describe_old_row(stream->binding, row->old_fields, row->fields, &end);
		end.pair = row->entry->isnull[SCD_ENTRY_KEPT(dim)] ? 0 : 2 * row->number;
		end.flags |= row->key_may_be_filler ? SCD_POSITION_KEY_DOUBTFUL : 0;
		scd_entry_stamp(dim, row->former_key, event->at, SCD_ENTRY_GONE);
		add_entry(stream, row, row->former_key, end);
	}
	if (event->kind == SCD_EVENT_TRUNCATE)
	{
		require_unsharded(stream, "a truncation in a stream");
		position.flags |= SCD_POSITION_ENDS | SCD_POSITION_RESETS | SCD_POSITION_ALL_KEYS;
		scd_truncations_add(stream->truncations, event->at, scd_position_tiebreak(&position),
							row->number);
	}
	else if (scd_entry_kind(dim, row->entry) == SCD_ENTRY_GONE)
	{
		describe_old_row(stream->binding, event->kind == SCD_EVENT_DELETE ? row->fields : NULL,
						 NULL, &position);
		/* Only a schema tells a column's default, which is a filler too, from a value. */
		if (event->old_row_has_fillers && event->row_schema.type == jbvNull)
			position.flags |= SCD_POSITION_DOUBTFUL;
		position.flags |= row->key_may_be_filler ? SCD_POSITION_KEY_DOUBTFUL : 0;
		if (stream->binding->envelope->is_placeholder != NULL)
			stream->last_deletion = position.pair = pair_of(event);
		add_entry(stream, row, row->entry, position);
	}
	else
		add_row(stream, row, position);
	record_halves(stream, row);
}

static void
end_absent_keys(const ScdStream *stream)
{
	const ScdLoad *load = stream->past.load;
	ListCell *cell;

	foreach (cell, stream->readings)
	{
		const Reading *reading = lfirst(cell);
		ScdPosition before = scd_position_of(reading->before);

		require_unsharded(stream, "a snapshot in a stream");
		/* Also if its last read is still to come, which would end the keys of the bad rows. */
		if (load->rejected > 0)
			ereport(
				ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg(
					"the snapshot has bad rows, so it cannot tell which keys of dimension %s are gone",
					load->dim->name),
				errdetail("The first bad row: %s.", load->first_rejection),
				errhint("Mend the rows, or load the events with mode => 'upsert'."));
		before.sent_ms = reading->sent_ms;
		if (reading->is_complete)
			scd_truncations_add(stream->truncations, reading->since, scd_position_tiebreak(&before),
								0);
		else
			ereport(
				NOTICE,
				errmsg("the snapshot of %s ends no key, because its last read is not in the source",
					   scd_time_text(reading->since)));
	}
}

void
scd_stream_finish(ScdStream *stream)
{
	const ScdDimension *dim = stream->past.load->dim;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd events of a key", ALLOCSET_DEFAULT_SIZES);
	const ScdRow *entry;
	List *held;
	ListCell *cell;

	stream->past.has_snapshot |= stream->last_read != SCD_NEVER;
	end_absent_keys(stream);
	scd_truncations_probe(stream->truncations, (ScdEntrySink){scd_stream_put, stream});
	scd_key_changes_recall(stream->key_changes, (ScdEntrySink){scd_stream_put, stream});
	for (entry = scd_sort_next(stream->sort); entry != NULL; MemoryContextReset(scratch))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		List *changes = NIL;

		do
		{
			changes = lappend(changes, scd_change_of(dim, scd_entry_copy(dim, entry)));
			entry = scd_sort_next(stream->sort);
		} while (entry != NULL &&
				 scd_rows_equal(dim, dim->key, ((ScdChange *) linitial(changes))->entry, entry));
		if (!scd_key_changes_hold(stream->key_changes, changes))
			scd_log_order(&stream->past, stream->truncations, changes, stream->sink);
		MemoryContextSwitchTo(caller);
	}
	scd_sort_end(stream->sort);
	held = scd_key_changes_complete(stream->key_changes);
	foreach (cell, held)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		if (lfirst(cell) != NIL)
			scd_log_order(&stream->past, stream->truncations, list_copy(lfirst(cell)),
						  stream->sink);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	scd_truncations_finish(stream->truncations);
	scd_times_advance(stream->past.load->writer, SCD_LAST_READ, NULL, stream->last_read);
}

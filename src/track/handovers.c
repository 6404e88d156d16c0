/*
 * handovers.c
 *		Works out which rows a transaction's writes took from one key to another.
 *
 * An erasure needs that; see audit/format.h. Rows leave a key in the order in which they
 * came, unless a deferred constraint let two have it: then the tuples tell. So each move
 * goes on from an earlier one, and only a chain's first and last key are recorded.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "storage/sort.h"
#include "track/handovers.h"
#include "utils/memutils.h"

typedef struct Move
{
	int32 previous; /* the move that had brought the row */
	int32 origin;	/* the key's number, if the row had it from the start */
	int32 goal;		/* likewise, if the row is the last to get it */
	int32 chain;	/* set in the first and the last move of one that is recorded */
} Move;

struct ScdHandovers
{
	ScdStatement *statement;
	int32 count;
	Move *moves; /* from 1 */
	int32 keys;
	ScdSort *ends; /* a key, twice its chain plus one for the last, and the time */
};

ScdHandovers *
scd_handovers_begin(ScdStatement *statement, int32 moves)
{
	ScdHandovers *handovers = palloc(sizeof(ScdHandovers));

	*handovers = (ScdHandovers){statement, moves,
								palloc_extended((moves + (Size) 1) * sizeof(Move),
												MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO)};
	return handovers;
}

static const ScdPassage *
take_arrival(List **arrivals, int index)
{
	const ScdPassage *arrival = list_nth(*arrivals, index);

	*arrivals = list_delete_nth_cell(*arrivals, index);
	return arrival;
}

void
scd_handovers_match(ScdHandovers *handovers, List *const passages[2], bool had_row,
					bool is_deferred)
{
	List *arrivals = passages[true];
	int32 key = ++handovers->keys;
	int32 last = 0; /* a move whose row was deleted counts, if none stays */
	ListCell *cell;

	foreach (cell, passages[false])
	{
		const ScdPassage *departure = lfirst(cell);
		const ScdPassage *arrival = NULL;

		for (int i = 0; is_deferred && arrival == NULL && i < list_length(arrivals); i++)
			if (((const ScdPassage *) list_nth(arrivals, i))->tuple == departure->tuple)
				arrival = take_arrival(&arrivals, i);
		if (arrival == NULL && had_row)
		{
			handovers->moves[departure->move].origin = key;
			had_row = false;
		}
		else if (arrival == NULL && arrivals != NIL && !is_deferred)
			arrival = take_arrival(&arrivals, 0);
		if (arrival != NULL && departure->move == 0)
			last = arrival->move;
		else if (arrival != NULL)
			handovers->moves[departure->move].previous = arrival->move;
	}
	if (arrivals != NIL)
		last = ((const ScdPassage *) llast(arrivals))->move;
	if (!had_row)
		handovers->moves[last].goal = key;
}

static void
find_chains(ScdHandovers *handovers)
{
	const ScdDimension *dim = handovers->statement->frame->dim;
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(handovers));
	Move *moves = handovers->moves;

	for (int32 last = 1; last <= handovers->count; last++)
	{
		int32 first = last;

		while (moves[last].goal != 0 && moves[first].previous != 0)
			first = moves[first].previous;
		if (moves[last].goal != 0 && moves[first].origin != 0 &&
			moves[first].origin != moves[last].goal)
			moves[first].chain = moves[last].chain = last;
	}
	handovers->ends = scd_sort_begin(scd_key_desc(dim, list_make2_oid(INT8OID, TIMESTAMPTZOID)),
									 list_make1_int(dim->key.count));
	MemoryContextSwitchTo(caller);
}

static TimestampTz
time_of_write(ScdStatement *statement, const ScdRow *key, const ScdRow *last)
{
	return scd_choose_moment(statement, key, scd_row_last_end(statement->frame->dim, last), NULL)
		.at;
}

bool
scd_handovers_record(ScdHandovers *handovers, List *const passages[2], const ScdRow *key,
					 const ScdRow *last, bool gone)
{
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS] = {0};
	bool changes_hands = false;
	ListCell *cell;

	if (handovers->ends == NULL)
		find_chains(handovers);
	scd_key_values(handovers->statement->frame->dim, key, values);
	foreach (cell, list_concat(passages[false], passages[true]))
	{
		const ScdPassage *passage = lfirst(cell);
		const Move *move = &handovers->moves[passage->move];
		Datum rest[] = {Int64GetDatum(2 * (int64) move->chain + passage->arrives),
						TimestampTzGetDatum(SCD_FOREVER)};

		if (move->chain == 0 || (passage->arrives ? move->goal : move->origin) == 0)
			continue;
		if (!passage->arrives || !gone)
			rest[1] = TimestampTzGetDatum(time_of_write(handovers->statement, key, last));
		scd_sort_put(handovers->ends, &(ScdRow){values, nulls}, rest, lengthof(rest));
		changes_hands = true;
	}
	return changes_hands;
}

/* SCD_FOREVER leaves the start null. */
static ScdRow *
key_at(const ScdDimension *dim, const ScdRow *key, TimestampTz at)
{
	ScdRow *row = scd_row_project(dim, key, dim->key);

	if (at != SCD_FOREVER)
		scd_row_set_period(dim, row, at, SCD_FOREVER);
	return row;
}

void
scd_handovers_end(ScdHandovers *handovers)
{
	ScdFrame *frame = handovers->statement->frame;
	int count = frame->dim->key.count;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd handover", ALLOCSET_DEFAULT_SIZES);
	ScdRow *ends[2] = {NULL};
	const ScdRow *end;

	while (handovers->ends != NULL && (end = scd_sort_next(handovers->ends)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		bool is_last = DatumGetInt64(end->values[count]) % 2;

		ends[is_last] = key_at(frame->dim, scd_key_row(frame->dim, end->values),
							   DatumGetTimestampTz(end->values[count + 1]));
		MemoryContextSwitchTo(caller);
		if (!is_last)
			continue;
		if (ends[0] != NULL)
			scd_note_move(frame, &(ScdEdit){ends[0], ends[1]});
		ends[0] = NULL;
		MemoryContextReset(scratch);
	}
	if (handovers->ends != NULL)
		scd_sort_end(handovers->ends);
}

void
scd_record_return(ScdStatement *statement, const ScdRow *key, const ScdRow *last,
				  TimestampTz earlier)
{
	const ScdDimension *dim = statement->frame->dim;
	const ScdRow *then = scd_version_from(statement->writer, key, earlier);

	if (then != NULL && scd_row_end(dim, then) > earlier)
		scd_note_move(statement->frame,
					  &(ScdEdit){key_at(dim, key, scd_row_start(dim, then)),
								 key_at(dim, key, time_of_write(statement, key, last))});
}

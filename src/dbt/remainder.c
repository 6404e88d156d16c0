/*
 * remainder.c
 *		Drops the rows of a dbt source that are as stored, so that SQL joins only the rest.
 *
 * Both queries run once, side by side, with the caller's rights. A pair that is
 * missed here, as for a toasted value, only gives that join more to do.
 */
#include "postgres.h"

#include "base/release.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "load/hash_join.h"
#include "tcop/pquery.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

/* Few beside the rows that a join keeps at hand. */
#define STORED_BATCH_ROWS 32

typedef struct Remainder Remainder;

typedef struct Side
{
	DestReceiver methods;
	Remainder *remainder;
	List *types;
	ScdPacker *packer;
} Side;

struct Remainder
{
	Side source;
	Side stored;
	List *compared;
	ScdHashJoin *join;
	MemoryContext scratch;

	Portal cursor;
	int rows_until_fetch;
	bool stored_is_behind;

	const ReturnSetInfo *result;
	ScdRow *stored_row; /* NULL but for the compared columns */
	ScdRow *source_row;
};

static void
require_fit(bool fits)
{
	if (!fits)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the queries and the compared columns do not fit the result's columns"));
}

static void
keep(const Remainder *remainder, const ScdPacked *packed)
{
	MemoryContext caller = MemoryContextSwitchTo(remainder->scratch);
	TupleDesc desc = remainder->result->setDesc;
	ScdRow *row = packed->is_stored ? remainder->stored_row : remainder->source_row;

	scd_unpack(packed->is_stored ? remainder->stored.packer : remainder->source.packer, packed,
			   row);
	scd_row_set(row, desc->natts - 1, BoolGetDatum(!packed->is_stored));
	tuplestore_putvalues(remainder->result->setResult, desc, row->values, row->isnull);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(remainder->scratch);
}

/* A source row is packed with the compared columns first, and a stored row with no others. */
static bool
is_as_stored(const ScdPacked *source, const ScdPacked *stored)
{
	return !source->is_stored && stored->is_stored && source->size >= stored->size &&
		   memcmp(source->values, stored->values, stored->size - offsetof(ScdPacked, values)) == 0;
}

static void
handle_pair(void *remainder, const ScdPacked *first, const ScdPacked *second)
{
	if (second != NULL && (is_as_stored(first, second) || is_as_stored(second, first)))
		return;
	keep(remainder, first);
	if (second != NULL)
		keep(remainder, second);
}

static const ScdPacked *
pack(const Side *side, const ScdRow *row)
{
	MemoryContext caller = MemoryContextSwitchTo(side->remainder->scratch);
	const ScdPacked *packed = scd_pack(side->packer, row, side == &side->remainder->stored);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(side->remainder->scratch);
	return packed;
}

static bool
receive_stored(TupleTableSlot *slot, DestReceiver *methods)
{
	Remainder *remainder = ((Side *) methods)->remainder;
	int count = list_length(remainder->compared);
	const ScdPacked *packed;

	slot_getallattrs(slot);
	for (int i = 0; i < count; i++)
	{
		int position = list_nth_int(remainder->compared, i);

		remainder->stored_row->values[position] = slot->tts_values[i];
		remainder->stored_row->isnull[position] = slot->tts_isnull[i];
	}
	packed = pack(&remainder->stored, remainder->stored_row);
	if (!slot->tts_isnull[count] && DatumGetBool(slot->tts_values[count]))
		keep(remainder, packed);
	else
		remainder->stored_is_behind = scd_hash_join_add(remainder->join, packed);
	return true;
}

static void
fetch_stored(Remainder *remainder, long count)
{
	remainder->stored_is_behind = false;
	(void) PortalRunFetch(remainder->cursor, FETCH_FORWARD, count, &remainder->stored.methods);
}

/* Keeps the two sides abreast, so that rows in much the same order meet at once. */
static bool
receive_source(TupleTableSlot *slot, DestReceiver *methods)
{
	Remainder *remainder = ((Side *) methods)->remainder;
	ScdRow row = {slot->tts_values, slot->tts_isnull};

	slot_getallattrs(slot);
	if (remainder->rows_until_fetch > 0)
		remainder->rows_until_fetch--;
	if (scd_hash_join_add(remainder->join, pack(&remainder->source, &row)) ||
		remainder->rows_until_fetch > 0)
		return true;
	do
		fetch_stored(remainder, STORED_BATCH_ROWS);
	while (remainder->stored_is_behind);
	remainder->rows_until_fetch = STORED_BATCH_ROWS;
	return true;
}

static void
check_columns(DestReceiver *methods, int operation, TupleDesc desc)
{
	const List *types = ((Side *) methods)->types;

	require_fit(desc->natts == list_length(types));
	for (int i = 0; i < desc->natts; i++)
		require_fit(TupleDescAttr(desc, i)->atttypid == list_nth_oid(types, i));
}

static void
begin_sides(Remainder *remainder, ArrayType *numbers, int nkeys)
{
	TupleDesc desc = remainder->result->setDesc;
	int width = desc->natts - 1;
	ArrayIterator iterator = array_create_iterator(numbers, 0, NULL);
	Side *source = &remainder->source;
	Side *stored = &remainder->stored;
	List *positions;
	Datum number;
	bool isnull;

	*source = (Side){{receive_source, check_columns, None_Receiver->rShutdown,
					  None_Receiver->rDestroy, DestTuplestore},
					 remainder};
	*stored = *source;
	stored->methods.receiveSlot = receive_stored;

	require_fit(width > 0 && TupleDescAttr(desc, width)->atttypid == BOOLOID);
	while (array_iterate(iterator, &number, &isnull))
	{
		int position = DatumGetInt16(number) - 1;

		require_fit(!isnull && position >= 0 && position < width);
		remainder->compared = lappend_int(remainder->compared, position);
		stored->types = lappend_oid(stored->types, TupleDescAttr(desc, position)->atttypid);
	}
	stored->types = lappend_oid(stored->types, BOOLOID);
	stored->packer = scd_packer_make(desc, remainder->compared, nkeys);

	positions = list_copy(remainder->compared);
	for (int i = 0; i < width; i++)
	{
		source->types = lappend_oid(source->types, TupleDescAttr(desc, i)->atttypid);
		positions = list_append_unique_int(positions, i);
	}
	source->packer = scd_packer_make(desc, positions, nkeys);
	remainder->source_row = scd_row_make(desc->natts);
	remainder->stored_row = scd_row_make(desc->natts);
	memset(remainder->stored_row->isnull, true, desc->natts * sizeof(bool));
}

SCD_FUNCTION_INFO(scd_dbt_remainder);

Datum
scd_dbt_remainder(PG_FUNCTION_ARGS)
{
	const char *source_query = text_to_cstring(PG_GETARG_TEXT_PP(0));
	const char *stored_query = text_to_cstring(PG_GETARG_TEXT_PP(1));
	Remainder remainder = {.result = (ReturnSetInfo *) fcinfo->resultinfo};
	SPIParseOpenOptions opening = {.cursorOptions = CURSOR_OPT_NO_SCROLL, .read_only = true};
	SPIExecuteOptions execution = {.dest = &remainder.source.methods};

	InitMaterializedSRF(fcinfo, 0);
	SPI_connect();
	begin_sides(&remainder, PG_GETARG_ARRAYTYPE_P(2), PG_GETARG_INT32(3));
	remainder.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd dbt row", ALLOCSET_DEFAULT_SIZES);
	remainder.join = scd_hash_join_begin(handle_pair, &remainder);
	remainder.cursor = SPI_cursor_parse_open(NULL, stored_query, &opening);
	PinPortal(remainder.cursor);
	if (SPI_execute_extended(source_query, &execution) < 0)
		elog(ERROR, "could not read the source");
	fetch_stored(&remainder, FETCH_ALL);
	/* The join's file may belong to the cursor. */
	scd_hash_join_finish(remainder.join);
	UnpinPortal(remainder.cursor);
	SPI_cursor_close(remainder.cursor);
	SPI_finish();
	return (Datum) 0;
}

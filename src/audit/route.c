/*
 * route.c
 *		Sends each line of a trail to the shard of its key. route.sql has the steps.
 *
 * A chain has one locator, and so stays whole. An update that took a row to a key of
 * another shard becomes a removal in one shard and an insertion in the other.
 */
#include "postgres.h"

#include "audit/past.h"
#include "audit/range.h"
#include "audit/trail.h"
#include "base/release.h"
#include "base/support.h"
#include "funcapi.h"
#include "layout/pack.h"
#include "shard/call.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_mark_stays);
SCD_FUNCTION_INFO(scd_routed_changes);

static void
refuse(const ScdDimension *dim, int64 revision, const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("the audit of %s cannot be distributed", dim->name),
			errdetail("Revision %lld %s.", (long long) revision, reason),
			errhint("Give up the revisions until then with scd_prune."));
}

static void
return_values(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

typedef struct Stays
{
	FunctionCallInfo fcinfo;
	const ScdDimension *dim;
	ScdFormat *format;
	const ScdStay *pack; /* the latest; NULL while there was none */
} Stays;

static void
return_stay(const Stays *stays, const ScdStay *stay, const ScdRow *mark)
{
	Datum values[] = {CStringGetTextDatum(scd_format_text(stays->format, stays->format->locator,
														  mark)),
					  BoolGetDatum(mark != stay->row),
					  Int64GetDatum(stay->began ? stay->began->revision : 0),
					  Int64GetDatum(stay->ended ? stay->ended->revision : 0)};
	bool nulls[] = {false, false, stay->began == NULL, stay->ended == NULL};

	return_values(stays->fcinfo, values, nulls);
}

static void
return_pack(void *argument)
{
	const Stays *stays = argument;
	ScdPackReader reader =
		scd_pack_open(stays->pack->row->values[SCD_STATE_PACKED], stays->dim->key.count);

	while (scd_pack_read(&reader))
		return_stay(stays, stays->pack, scd_pack_mark(stays->dim, &reader, NULL));
}

/* A pack spells its keys as the type of its day did. */
static void
visit_pack(const ScdStay *stay, void *argument)
{
	Stays *stays = argument;
	bool fits = stay->misfits == NULL;

	if (scd_is_pack(stay->row))
	{
		stays->pack = stay;
		if (stay->ended == NULL)
			return_pack(stays);
		else if (fits)
			fits = scd_try(return_pack, stays) == NULL;
	}
	if (!fits && stay->ended != NULL)
		refuse(stays->dim, stay->ended->revision,
			   "holds packed marks that today's key does not fit");
}

static void
visit_mark(const ScdStay *stay, void *stays)
{
	return_stay(stays, stay, stay->row);
}

Datum
scd_mark_stays(PG_FUNCTION_ARGS)
{
	ScdReading reading = scd_reading_begin(PG_GETARG_OID(0));
	const ScdDimension *dim = reading.dim;
	const ScdAlteration *gap = scd_alterations_after(reading, dim->audit_from).incomplete;
	int64 oldest = gap ? gap->revision : dim->audit_from;
	Stays stays = {fcinfo, dim, scd_format_make(dim, SCD_TABLE_MARKS)};
	int level = scd_format_pin_settings();

	scd_require_ownership(dim->relid);
	InitMaterializedSRF(fcinfo, 0);
	scd_visit_past(reading, (ScdPast){SCD_TABLE_STATE, oldest, SCD_ALL_ROWS}, visit_pack, &stays);
	if (stays.pack != NULL)
		scd_visit_past(reading, (ScdPast){SCD_TABLE_MARKS, oldest, SCD_ALL_ROWS}, visit_mark,
					   &stays);
	scd_format_unpin_settings(level);
	scd_reading_end(reading);
	return (Datum) 0;
}

typedef struct Router
{
	FunctionCallInfo fcinfo;
	const ScdShards *shards;
	int spare;			 /* the place for keys that today's type cannot read */
	int64 without_moves; /* up to here, only the lines tell of former keys */
	MemoryContext scratch;
	ScdChunk *pieces; /* by place */

	/* Of the latest chunk, whose number a piece takes. */
	ScdTableKind kind;
	int64 revision;
	int32 number;
	int width;

	/* Of the latest B line. */
	StringInfo origin;
	int origin_at;
	const ScdRow *origin_key;
} Router;

static int
place_of(const Router *router, const ScdRow *row)
{
	const ScdShards *shards = router->shards;
	ScdRow *key = unconstify(ScdRow *, row);

	if (router->kind != SCD_TABLE_DIMENSION)
	{
		key = scd_row_make(shards->dim->desc->natts);
		scd_side_row_key(shards->dim, row, key);
	}
	return shards->count > 1 && key->isnull[shards->column] ? router->spare
															: scd_shard_of(shards, key);
}

/* An erasure on another shard would not hear of such a former key. */
static void
require_recorded_move(Router *router, const ScdLine *line)
{
	const ScdDimension *dim = router->shards->dim;
	MemoryContext caller = MemoryContextSwitchTo(router->scratch);

	if (line->letter == SCD_LINE_BEFORE)
		router->origin_key = scd_row_project(dim, line->row, dim->key);
	else if (line->letter == SCD_LINE_AFTER &&
			 !scd_rows_equal(dim, dim->key, router->origin_key, line->row))
		refuse(dim, line->revision, "changed a key before scd 2.0");
	MemoryContextSwitchTo(caller);
}

static void
route_line(const ScdLine *line, void *argument)
{
	Router *router = argument;
	StringInfo lines = &router->pieces[place_of(router, line->row)].lines;
	char letter = line->letter;

	if (router->kind == SCD_TABLE_DIMENSION && line->revision <= router->without_moves)
		require_recorded_move(router, line);
	if (letter == SCD_LINE_BEFORE)
	{
		router->origin = lines;
		router->origin_at = lines->len;
	}
	else if (letter == SCD_LINE_AFTER && lines != router->origin)
	{
		router->origin->data[router->origin_at] = SCD_LINE_DELETED;
		letter = SCD_LINE_INSERTED;
	}
	appendStringInfoChar(lines, letter);
	appendBinaryStringInfo(lines, line->fields, line->length + 1);
}

static void
return_pieces(const Router *router, int least_bytes)
{
	for (int place = 0; place < router->shards->count; place++)
	{
		ScdChunk *piece = &router->pieces[place];
		Datum values[SCD_CHANGES_COLUMNS + 1] = {Int32GetDatum(place)};
		bool nulls[lengthof(values)] = {false};

		if (piece->lines.len < least_bytes)
			continue;
		piece->relation = (char) router->kind;
		piece->width = router->width;
		memcpy(values + 1, scd_chunk_row(piece, router->revision, router->number)->values,
			   SCD_CHANGES_COLUMNS * sizeof(Datum));
		return_values(router->fcinfo, values, nulls);
		resetStringInfo(&piece->lines);
	}
}

static void
route_chunks(Router *router, ScdReading reading)
{
	const ScdDimension *dim = reading.dim;
	ScdParser *parser = scd_parser_make(dim, router->kind, true);
	ScdRange *chunks =
		scd_range_begin(dim->changes_table, dim->audit_from + 1, PG_INT64_MAX, reading.snapshot);
	MemoryContext caller = MemoryContextSwitchTo(router->scratch);
	const ScdRow *chunk;

	while ((chunk = scd_range_next(chunks, ForwardScanDirection)) != NULL)
	{
		int64 revision = DatumGetInt64(chunk->values[SCD_CHANGES_REVISION]);
		int width = DatumGetInt32(chunk->values[SCD_CHANGES_FIELDS]);

		if (DatumGetChar(chunk->values[SCD_CHANGES_RELATION]) != (char) router->kind)
			continue;
		return_pieces(router,
					  revision == router->revision && width == router->width ? SCD_CHUNK_BYTES : 1);
		router->revision = revision;
		router->number = DatumGetInt32(chunk->values[SCD_CHANGES_CHUNK]);
		router->width = width;
		scd_parse_chunk(parser, chunk, route_line, router);
		MemoryContextReset(router->scratch);
	}
	return_pieces(router, 1);
	MemoryContextSwitchTo(caller);
	scd_range_end(chunks);
}

/* (dimension, spare place, the last revision without moves) */
Datum
scd_routed_changes(PG_FUNCTION_ARGS)
{
	const ScdShards *shards = scd_shards_find(scd_dimension_argument(fcinfo, 0));
	/* A reader's snapshot would leave out what the running call has just gathered. */
	ScdReading reading = {shards->dim, RegisterSnapshot(GetLatestSnapshot())};
	Router router = {fcinfo,
					 shards,
					 Max(0, Min(PG_GETARG_INT32(1), shards->count - 1)),
					 PG_GETARG_INT64(2),
					 AllocSetContextCreate(CurrentMemoryContext, "scd route",
										   ALLOCSET_DEFAULT_SIZES),
					 palloc(shards->count * sizeof(ScdChunk))};
	int level = scd_format_pin_settings();

	InitMaterializedSRF(fcinfo, 0);
	for (int place = 0; place < shards->count; place++)
		initStringInfo(&router.pieces[place].lines);
	for (int i = 0; i < SCD_STORES && reading.dim->audit_from < PG_INT64_MAX; i++)
		if ((router.kind = scd_stores[i]) != SCD_TABLE_STATE)
			route_chunks(&router, reading);
	scd_format_unpin_settings(level);
	scd_reading_end(reading);
	return (Datum) 0;
}

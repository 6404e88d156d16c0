/*
 * trail.c
 *		Writes one revision: its changes, and its row in the log.
 *
 * The changes table is locked before the number is drawn. Whoever waits for its
 * lockers has therefore seen the end of every revision numbered so far.
 */
#include "postgres.h"

#include "audit/trail.h"
#include "base/support.h"
#include "layout/instants.h"
#include "layout/sharded.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

static void
count_change(ScdCounts *counts, bool existed, bool exists, bool was_open, bool is_open)
{
	if (!existed)
		counts->inserted++;
	else if (!exists)
		counts->deleted++;
	else if (was_open && !is_open)
		counts->closed++;
	else
		counts->updated++;
}

void
scd_counts_add(ScdCounts *counts, const ScdDimension *dim, const ScdEdit *edit)
{
	count_change(counts, edit->before != NULL, edit->after != NULL,
				 edit->before && scd_row_is_open(dim, edit->before),
				 edit->after && scd_row_is_open(dim, edit->after));
}

ScdTrail *
scd_trail_begin(const ScdDimension *dim)
{
	ScdTrail *trail = palloc0(sizeof(ScdTrail));

	trail->dim = dim;
	trail->context = CurrentMemoryContext;
	LockRelationOid(dim->log_table, RowExclusiveLock);
	LockRelationOid(dim->changes_table, RowExclusiveLock);
	scd_require_unaltered(dim);
	trail->revision =
		dim->is_shard ? scd_served->revision : scd_sequence_draw(dim->revision_sequence);
	return trail;
}

static ScdChunk *
chunk_for(ScdTrail *trail, ScdTableKind kind)
{
	ScdChunk *chunk = &trail->chunks[scd_store_index(kind)];

	if (chunk->format == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(trail->context);

		chunk->relation = (char) kind;
		chunk->format = scd_format_make(trail->dim, kind);
		chunk->width = chunk->format->image.count;
		initStringInfo(&chunk->lines);
		if (trail->changes == NULL)
			trail->changes = scd_table_open(trail->dim, SCD_TABLE_CHANGES, SCD_FIRE_CONSTRAINTS);
		MemoryContextSwitchTo(caller);
	}
	return chunk;
}

ScdFormat *
scd_trail_format(ScdTrail *trail, ScdTableKind kind)
{
	return chunk_for(trail, kind)->format;
}

static ScdChunk *
extra_chunk(ScdTrail *trail, char relation, int width)
{
	ScdChunk *chunk = &trail->chunks[SCD_STORES + (relation != SCD_TABLE_DIMENSION)];

	if (chunk->width == 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(trail->context);

		*chunk = (ScdChunk){.relation = relation, .width = width};
		initStringInfo(&chunk->lines);
		MemoryContextSwitchTo(caller);
	}
	return chunk;
}

ScdRow *
scd_chunk_row(const ScdChunk *chunk, int64 revision, int32 number)
{
	ScdRow *row = scd_row_make(SCD_CHANGES_COLUMNS);

	scd_row_set(row, SCD_CHANGES_REVISION, Int64GetDatum(revision));
	scd_row_set(row, SCD_CHANGES_CHUNK, Int32GetDatum(number));
	scd_row_set(row, SCD_CHANGES_RELATION, CharGetDatum(chunk->relation));
	scd_row_set(row, SCD_CHANGES_FIELDS, Int32GetDatum(chunk->width));
	scd_row_set(row, SCD_CHANGES_LINES,
				PointerGetDatum(cstring_to_text_with_len(chunk->lines.data, chunk->lines.len)));
	return row;
}

static void
store_chunk(ScdTrail *trail, ScdChunk *chunk)
{
	ScdRow *row = scd_chunk_row(chunk, trail->revision, trail->stored_chunks++);
	Pointer lines = DatumGetPointer(row->values[SCD_CHANGES_LINES]);

	scd_table_write_one(trail->changes, NULL, row);
	resetStringInfo(&chunk->lines);
	pfree(lines);
}

static void
append_row(ScdChunk *chunk, char letter, ScdColumnList fields, const ScdRow *row)
{
	appendStringInfoChar(&chunk->lines, letter);
	scd_format_fields(chunk->format, &chunk->lines, fields, row);
	appendStringInfoChar(&chunk->lines, '\n');
}

/* A redaction needs all of an image to generate columns anew. */
static bool
closes_in_history(const ScdDimension *dim, ScdTableKind kind, const ScdEdit *edit)
{
	bool closes = kind == SCD_TABLE_DIMENSION && OidIsValid(dim->live_table) && edit->before &&
				  edit->after && scd_row_is_open(dim, edit->before) &&
				  !scd_row_is_open(dim, edit->after) &&
				  scd_row_start(dim, edit->before) == scd_row_start(dim, edit->after) &&
				  scd_rows_identical_in(dim, dim->key, edit->before, edit->after);

	for (int i = 0; closes && i < dim->desc->natts; i++)
		closes = dim->columns[i].role != SCD_ROLE_GENERATED;
	return closes;
}

void
scd_trail_record(ScdTrail *trail, ScdTableKind kind, const ScdEdit *edits, int count)
{
	MemoryContext scratch;
	MemoryContext caller;
	ScdChunk *chunk;
	int level;

	for (int i = 0; kind == SCD_TABLE_DIMENSION && i < count; i++)
		scd_counts_add(&trail->counts, trail->dim, &edits[i]);
	if (count == 0 || !trail->dim->captures_changes)
		return;

	chunk = chunk_for(trail, kind);
	level = chunk->format->needs_settings ? scd_format_pin_settings() : 0;
	scratch = AllocSetContextCreate(CurrentMemoryContext, "scd line", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	for (const ScdEdit *edit = edits; edit < edits + count; edit++)
	{
		if (closes_in_history(trail->dim, kind, edit))
		{
			appendStringInfoChar(&chunk->lines, SCD_LINE_BEFORE);
			scd_format_closing(chunk->format, &chunk->lines, trail->dim, edit);
			appendStringInfoChar(&chunk->lines, '\n');
		}
		else if (edit->before)
			append_row(chunk, edit->after ? SCD_LINE_BEFORE : SCD_LINE_DELETED,
					   chunk->format->image, edit->before);
		if (edit->after)
			append_row(chunk, edit->before ? SCD_LINE_AFTER : SCD_LINE_INSERTED,
					   chunk->format->locator, edit->after);
		if (chunk->lines.len >= SCD_CHUNK_BYTES)
			store_chunk(trail, chunk);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	if (level != 0)
		scd_format_unpin_settings(level);
}

void
scd_trail_record_text(ScdTrail *trail, ScdTableKind kind, const ScdRowText *image_before,
					  const ScdRowText *locator_after)
{
	ScdChunk *chunk;

	if (kind == SCD_TABLE_DIMENSION)
		count_change(&trail->counts, image_before != NULL, locator_after != NULL,
					 image_before && image_before->is_open,
					 locator_after && locator_after->is_open);
	if (!trail->dim->captures_changes)
		return;
	chunk = chunk_for(trail, kind);
	if (kind == SCD_TABLE_DIMENSION && image_before && image_before->width > 0 &&
		image_before->width < chunk->width)
		chunk = extra_chunk(trail, SCD_TABLE_DIMENSION, image_before->width);
	if (image_before)
		appendStringInfo(&chunk->lines, "%c%s\n",
						 locator_after ? SCD_LINE_BEFORE : SCD_LINE_DELETED, image_before->fields);
	if (locator_after)
		appendStringInfo(&chunk->lines, "%c%s\n", image_before ? SCD_LINE_AFTER : SCD_LINE_INSERTED,
						 locator_after->fields);
	if (chunk->lines.len >= SCD_CHUNK_BYTES)
		store_chunk(trail, chunk);
}

void
scd_trail_record_move_text(ScdTrail *trail, char relation, const char *from, const char *to)
{
	ScdChunk *chunk =
		extra_chunk(trail, relation, trail->dim->key.count + (relation == SCD_HANDOVERS));

	Assert(trail->changes != NULL && chunk->relation == relation);
	appendStringInfo(&chunk->lines, "%c%s\n%c%s\n", SCD_LINE_BEFORE, from, SCD_LINE_AFTER, to);
	if (chunk->lines.len >= SCD_CHUNK_BYTES)
		store_chunk(trail, chunk);
}

void
scd_trail_record_move(ScdTrail *trail, char relation, const ScdRow *from, const ScdRow *to)
{
	ScdFormat *format = scd_trail_format(trail, SCD_TABLE_DIMENSION);
	int level = scd_format_pin_settings();

	scd_trail_record_move_text(trail, relation, scd_format_text(format, trail->dim->key, from),
							   scd_format_text(format, trail->dim->key, to));
	scd_format_unpin_settings(level);
}

void
scd_trail_record_half(ScdTrail *trail, const ScdRow *key, TimestampTz at, int64 number)
{
	ScdFormat *format = scd_trail_format(trail, SCD_TABLE_MARKS);
	ScdChunk *chunk = extra_chunk(trail, SCD_HALVES, format->locator.count + 1);
	int level = format->needs_settings ? scd_format_pin_settings() : 0;

	appendStringInfoChar(&chunk->lines, SCD_LINE_DELETED);
	scd_format_fields(format, &chunk->lines, format->locator, scd_mark_make(trail->dim, key, at));
	appendStringInfo(&chunk->lines, "\t" INT64_FORMAT "\n", number);
	if (level != 0)
		scd_format_unpin_settings(level);
	if (chunk->lines.len >= SCD_CHUNK_BYTES)
		store_chunk(trail, chunk);
}

void
scd_trail_flush(ScdTrail *trail)
{
	for (size_t i = 0; i < lengthof(trail->chunks); i++)
		if (trail->chunks[i].lines.len > 0)
			store_chunk(trail, &trail->chunks[i]);
	if (trail->changes)
		scd_table_close(trail->changes);
}

void
scd_trail_finish(ScdTrail *trail, const char *operation, ScdDetails *details)
{
	ScdTable *log = scd_table_open(trail->dim, SCD_TABLE_LOG, SCD_FIRE_CONSTRAINTS);
	ScdRow *row = scd_row_make(SCD_LOG_COLUMNS);
	NameData username;

	scd_trail_flush(trail);
	namestrcpy(&username, GetUserNameFromId(GetUserId(), false));
	scd_row_set(row, SCD_LOG_REVISION, Int64GetDatum(trail->revision));
	scd_row_set(row, SCD_LOG_CHANGED_AT,
				TimestampTzGetDatum(details->changed_at == DT_NOBEGIN ? GetCurrentTimestamp()
																	  : details->changed_at));
	scd_row_set(row, SCD_LOG_USERNAME, NameGetDatum(&username));
	scd_row_set(row, SCD_LOG_OPERATION, CStringGetTextDatum(operation));
	scd_row_set(row, SCD_LOG_INSERTED, Int64GetDatum(trail->counts.inserted));
	scd_row_set(row, SCD_LOG_CLOSED, Int64GetDatum(trail->counts.closed));
	scd_row_set(row, SCD_LOG_UPDATED, Int64GetDatum(trail->counts.updated));
	scd_row_set(row, SCD_LOG_DELETED, Int64GetDatum(trail->counts.deleted));
	scd_row_set(row, SCD_LOG_DETAILS,
				scd_details_finish(details,
								   trail->dim->captures_changes ? trail->stored_chunks : -1));
	scd_table_write_one(log, NULL, row);
	scd_table_close(log);
}

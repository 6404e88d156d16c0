/*
 * changes.c
 *		Erases a subject from the stored changes, line by line.
 *
 * An origin is a row as it was before its revision, and a result as it was
 * after. Fields that stay are copied as text, so they need not be readable.
 * Those of dropped columns go for every key: nothing could name them any more.
 */
#include "postgres.h"

#include "audit/parse.h"
#include "erase/erasure.h"
#include "history/history.h"
#include "layout/instants.h"
#include "storage/sort.h"
#include "utils/builtins.h"

/* One audited table, whose chunks go through the filter one by one. */
typedef struct Filter
{
	ScdErasure *erasure;
	ScdTableKind kind;
	ScdParser *parser;
	ScdFormat *format;
	StringInfoData kept;
	char relation;
	int before_at; /* where the latest B line is in "kept"; -1 if it was erased */
} Filter;

static ScdRow *
cut_pack(const ScdErasure *erasure, ScdRow *row, int64 revision)
{
	const ScdSubject *subject = &erasure->subject;

	for (int i = 0; i < list_length(subject->aliases); i++)
	{
		const ScdAlias *alias = list_nth(subject->aliases, i);

		if (scd_alias_holds(alias, revision, scd_state_time(row)))
			row = scd_pack_without(subject->dim, row, alias->key);
	}
	return row;
}

/* The line's own row, a changed copy, or NULL. */
static ScdRow *
what_remains(const Filter *filter, const ScdLine *line)
{
	ScdErasure *erasure = filter->erasure;
	bool is_version = filter->kind == SCD_TABLE_DIMENSION;
	bool is_origin = scd_line_is_origin(line->letter);
	ScdOverwriter overwrite = is_version						? erasure->overwrite_version
							  : filter->kind == SCD_TABLE_MARKS ? erasure->overwrite_mark
																: NULL;
	int64 revision = line->revision - is_origin;
	TimestampTz at = scd_time_of_line(erasure->subject.dim, line, filter->kind);

	/* The handover of a row that was deleted at once. */
	if (filter->kind == SCD_TABLE_MARKS && line->letter == SCD_LINE_AFTER && at == SCD_ANY_TIME &&
		erasure->subject.has_stretches)
		return filter->before_at < 0 ? NULL : line->row;
	if (filter->kind == SCD_TABLE_STATE)
	{
		if (scd_erasure_takes_cell(erasure, line->row))
			return NULL;
		return scd_erasure_removes(erasure) ? cut_pack(erasure, line->row, revision) : line->row;
	}
	if (!scd_subject_owns(&erasure->subject,
						  scd_key_of_line(erasure->subject.dim, line, !is_version), revision, at))
		return line->row;
	scd_erasure_touch(erasure, line->revision);
	if (scd_erasure_removes(erasure))
		return NULL;
	return is_origin && overwrite != NULL ? overwrite(erasure, line->row) : line->row;
}

static void
append_image(Filter *filter, const ScdLine *line, const ScdRow *row)
{
	const char *field = line->fields;

	for (int i = 0; i < line->width; i++)
	{
		int position = filter->format->image.positions[i];
		int length = 1 + (int) strcspn(field + 1, "\t\n");

		if (position == SCD_NO_COLUMN ||
			(row != line->row && (filter->kind != SCD_TABLE_DIMENSION ||
								  bms_is_member(position, filter->erasure->columns))))
			scd_format_fields(filter->format, &filter->kept, (ScdColumnList){1, &position}, row);
		else
			appendBinaryStringInfo(&filter->kept, field, length);
		field += length;
	}
}

/* Of an update that changed the key, the other key keeps a removal or an insertion. A move goes whole. */
static void
filter_line(const ScdLine *line, void *argument)
{
	Filter *filter = argument;
	const ScdRow *rest = what_remains(filter, line);
	char letter = line->letter;

	if (letter == SCD_LINE_BEFORE)
		filter->before_at = rest ? filter->kept.len : -1;
	else if (scd_holds_moves(filter->relation) && (filter->before_at < 0 || rest == NULL))
	{
		if (filter->before_at >= 0)
			filter->kept.data[filter->kept.len = filter->before_at] = '\0';
		return;
	}
	else if (letter == SCD_LINE_AFTER && filter->before_at < 0)
		letter = SCD_LINE_INSERTED;
	else if (letter == SCD_LINE_AFTER && rest == NULL)
		filter->kept.data[filter->before_at] = SCD_LINE_DELETED;
	if (rest == NULL)
		return;
	appendStringInfoChar(&filter->kept, letter);
	if (scd_line_is_origin(letter))
		append_image(filter, line, rest);
	else
		appendBinaryStringInfo(&filter->kept, line->fields, line->length);
	appendStringInfoChar(&filter->kept, '\n');
}

static ScdRow *
filter_chunk(ScdErasure *erasure, ScdRow *chunk, void *filters)
{
	const ScdDimension *dim = erasure->reading.dim;
	char relation = DatumGetChar(chunk->values[SCD_CHANGES_RELATION]);
	bool ties_keys = scd_holds_moves(relation) || scd_holds_handovers(relation);
	int kind = !ties_keys				   ? relation
			   : scd_holds_moves(relation) ? SCD_TABLE_MEMBERS
										   : SCD_TABLE_MARKS;
	Filter *filter = filters;
	ScdRow *rest;

	if (relation == SCD_MOVES_UNDONE || relation == SCD_KEYS_REDEFINED ||
		(ties_keys && !scd_erasure_removes(erasure)))
		return chunk;
	/* Nothing else is read behind the horizon, and it may no longer parse. */
	if (!ties_keys && DatumGetInt64(chunk->values[SCD_CHANGES_REVISION]) <= dim->audit_from)
		return NULL;
	while (filter->kind != SCD_TABLE_DIMENSION && (int) filter->kind != kind)
		filter++;
	filter->relation = relation;
	filter->before_at = -1;
	initStringInfo(&filter->kept);
	if (!scd_parse_chunk(filter->parser, chunk, filter_line, filter) ||
		strcmp(filter->kept.data, TextDatumGetCString(chunk->values[SCD_CHANGES_LINES])) == 0)
		return chunk;
	/* An emptied chunk stays, so that a lost one can be told from it. */
	rest = scd_row_copy(chunk, SCD_CHANGES_COLUMNS);
	scd_row_set(rest, SCD_CHANGES_LINES, CStringGetTextDatum(filter->kept.data));
	return rest;
}

void
scd_erase_changes(ScdErasure *erasure)
{
	const ScdDimension *dim = erasure->reading.dim;
	const List *aliases = erasure->subject.aliases;
	Filter filters[] = {{erasure, SCD_TABLE_MARKS},
						{erasure, SCD_TABLE_MEMBERS},
						{erasure, SCD_TABLE_STATE},
						{erasure, SCD_TABLE_DIMENSION}};

	for (Filter *filter = filters; filter < filters + lengthof(filters); filter++)
	{
		filter->parser =
			scd_parser_make(dim, filter->kind,
							scd_erasure_removes(erasure) && filter->kind != SCD_TABLE_STATE &&
								!erasure->subject.has_stretches);
		filter->format = scd_format_make(dim, filter->kind);
		/* Packs hide their keys, and the fields of a dropped column go for every key. */
		if (filter->kind != SCD_TABLE_STATE &&
			!list_member_int(scd_positions(filter->format->image), SCD_NO_COLUMN))
			for (int i = 0; i < list_length(aliases); i++)
				scd_parser_seek(filter->parser, ((const ScdAlias *) list_nth(aliases, i))->key);
	}
	scd_erasure_filter(erasure, SCD_TABLE_CHANGES, filter_chunk, filters);
}

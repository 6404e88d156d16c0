/*
 * parse.c
 *		Reads the stored form of changes, which format.h describes.
 *
 * An owner can write to the changes table, so nothing in it is taken on trust.
 * A line that is older than some DDL is read with care: its values may not fit.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/transam.h"
#include "audit/parse.h"
#include "audit/range.h"
#include "audit/trail.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "storage/sort.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

typedef struct Input
{
	bool wanted;
	int slot; /* of the dimension's column that holds such values */
	Oid type;
	FmgrInfo function;
	Oid parameter;
	int32 typmod;
	NameData last_text; /* of a timestamptz: a load gives most of its rows the same */
	Datum last_value;
} Input;

struct ScdParser
{
	const ScdDimension *dim;
	ScdTableKind kind;
	const ScdFormat *format;
	TupleDesc desc;
	Input *inputs; /* by position */
	bool reads_fields;
	bool may_fail; /* some input function depends on other objects */
	MemoryContext context;
	MemoryContext scratch;
	List *sought; /* for each key, the fields after their tabs that a chunk with it holds */

	Snapshot snapshot;
	int64 oldest; /* the alterations from this revision on are known */
	ScdAlterations alterations;

	ScdLine line;
	int64 changes; /* in the current revision; -1 if some were passed over */
	int position;  /* of the column being read */
};

/* A line that is read with care. */
typedef struct Fields
{
	ScdParser *parser;
	ScdColumnList columns;
	char **texts;
	List *later; /* the alterations since it was written */
	int next;
} Fields;

static int
slot_for(const ScdParser *parser, int position)
{
	const ScdDimension *dim = parser->dim;

	if (parser->kind == SCD_TABLE_DIMENSION)
		return dim->columns[position].slot;
	return parser->kind != SCD_TABLE_STATE && position < dim->key.count
			   ? dim->columns[dim->key.positions[position]].slot
			   : SCD_NO_COLUMN;
}

static void
want_columns(ScdParser *parser, ScdColumnList columns)
{
	for (int i = 0; i < columns.count; i++)
	{
		int position = columns.positions[i];
		Input *input;
		Oid function;
		Oid element;

		if (position == SCD_NO_COLUMN)
			continue;
		input = &parser->inputs[position];
		input->wanted = true;
		input->slot = slot_for(parser, position);
		input->typmod = TupleDescAttr(parser->desc, position)->atttypmod;
		/* A domain may have been narrowed since the value was stored. */
		input->type = getBaseTypeAndTypmod(parser->format->types[position], &input->typmod);
		getTypeInputInfo(input->type, &function, &input->parameter);
		fmgr_info(function, &input->function);

		/* So may one inside an array or a row, and what a regclass names may be gone. */
		element = type_is_array(input->type) ? input->parameter : input->type;
		parser->may_fail |= element >= FirstUnpinnedObjectId
								? get_typtype(element) != TYPTYPE_BASE && !type_is_enum(element)
								: IsBinaryCoercible(element, OIDOID) && element != INT4OID;
	}
}

ScdParser *
scd_parser_of_lines(const ScdDimension *dim, ScdTableKind kind)
{
	ScdParser *parser = palloc0(sizeof(ScdParser));
	Relation table = table_open(scd_table_relid(dim, kind), AccessShareLock);

	parser->dim = dim;
	parser->kind = kind;
	parser->format = scd_format_make(dim, kind);
	parser->desc = CreateTupleDescCopy(RelationGetDescr(table));
	parser->inputs = palloc0(parser->desc->natts * sizeof(Input));
	parser->context = CurrentMemoryContext;
	parser->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd parse", ALLOCSET_DEFAULT_SIZES);
	parser->oldest = PG_INT64_MAX;
	table_close(table, NoLock);
	return parser;
}

ScdParser *
scd_parser_make(const ScdDimension *dim, ScdTableKind kind, bool only_keys)
{
	ScdParser *parser = scd_parser_of_lines(dim, kind);

	parser->reads_fields = true;
	want_columns(parser, only_keys ? scd_table_locator(dim, kind).key : parser->format->image);
	return parser;
}

static void
learn_alterations(ScdParser *parser, int64 oldest)
{
	MemoryContext caller = MemoryContextSwitchTo(parser->context);
	ScdReading reading = {parser->dim, parser->snapshot ? parser->snapshot : GetActiveSnapshot()};

	if (oldest < parser->oldest)
	{
		parser->alterations = scd_alterations_after(reading, Max(oldest, 0) - 1);
		parser->oldest = oldest;
	}
	MemoryContextSwitchTo(caller);
}

const ScdAlterations *
scd_parser_alterations(const ScdParser *parser)
{
	return &parser->alterations;
}

/* Whether equal values are always written alike. */
static bool
has_one_spelling(const ScdColumn *column)
{
	Oid type = getBaseType(column->type);

	if (type == TEXTOID || type == VARCHAROID)
		return get_collation_isdeterministic(column->collation);
	return type == INT2OID || type == INT4OID || type == INT8OID || type == UUIDOID ||
		   type == DATEOID;
}

void
scd_parser_seek(ScdParser *parser, const ScdRow *key)
{
	const ScdDimension *dim = parser->dim;
	MemoryContext caller = MemoryContextSwitchTo(parser->context);
	ScdFormat *format = scd_format_make(dim, SCD_TABLE_DIMENSION);
	int level = scd_format_pin_settings();
	List *fields = NIL;

	for (int i = 0; i < dim->key.count; i++)
		if (has_one_spelling(&dim->columns[dim->key.positions[i]]))
			fields =
				lappend(fields,
						scd_format_text(format, (ScdColumnList){1, &dim->key.positions[i]}, key));
	parser->sought = lappend(parser->sought, fields);
	scd_format_unpin_settings(level);
	MemoryContextSwitchTo(caller);
}

static bool
holds_fields(const char *lines, const List *fields)
{
	ListCell *cell;

	foreach (cell, fields)
	{
		const char *field = lfirst(cell);
		size_t length = strlen(field);
		const char *at = strstr(lines, field);

		while (at != NULL && at[length] != '\t' && at[length] != '\n')
			at = strstr(at + 1, field);
		if (at == NULL)
			return false;
	}
	return true;
}

/* DDL may have given a key another spelling. */
static bool
may_hold_sought_key(const ScdParser *parser, const char *lines)
{
	bool may =
		parser->sought == NIL || parser->alterations.items != NIL || parser->dim->paused_at > 0;

	for (int i = 0; !may && i < list_length(parser->sought); i++)
		may = holds_fields(lines, list_nth(parser->sought, i));
	return may;
}

static void
require_well_formed(const ScdParser *parser, bool well_formed)
{
	if (!well_formed)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the stored changes of revision %lld of dimension %s are malformed",
					   (long long) parser->line.revision, parser->dim->name),
				errhint("scd_prune removes them."));
}

static void
name_column(void *argument)
{
	const ScdParser *parser = argument;

	errcontext("column \"%s\" as stored in revision %lld of dimension %s",
			   NameStr(TupleDescAttr(parser->desc, parser->position)->attname),
			   (long long) parser->line.revision, parser->dim->name);
}

/* NULL for a null. */
static char *
unescape(const ScdParser *parser, const char *field, const char *end)
{
	char *text;
	char *out;

	if (end - field == 2 && field[0] == '\\' && field[1] == 'N')
		return NULL;
	out = text = palloc(end - field + 1);
	for (; field < end; field++)
	{
		if (*field != '\\')
		{
			*out++ = *field;
			continue;
		}
		field++;
		require_well_formed(parser,
							field < end && (*field == 't' || *field == 'n' || *field == '\\'));
		*out++ = (char) (*field == 't' ? '\t' : *field == 'n' ? '\n' : '\\');
	}
	*out = '\0';
	return text;
}

static void
read_field(ScdParser *parser, int position, char *text)
{
	ErrorContextCallback context = {error_context_stack, name_column, parser};
	Input *input = &parser->inputs[position];
	bool is_time = input->type == TIMESTAMPTZOID && text != NULL && text[0] != '\0';

	parser->position = position;
	error_context_stack = &context;
	if (!is_time || strcmp(text, NameStr(input->last_text)) != 0)
	{
		NameStr(input->last_text)[0] = '\0';
		input->last_value =
			InputFunctionCall(&input->function, text, input->parameter, input->typmod);
		if (is_time)
			strlcpy(NameStr(input->last_text), text, NAMEDATALEN);
	}
	parser->line.row->values[position] = input->last_value;
	parser->line.row->isnull[position] = text == NULL;
	error_context_stack = context.previous;
}

static bool
is_read(const ScdParser *parser, int position)
{
	return position != SCD_NO_COLUMN && parser->inputs[position].wanted;
}

static bool
is_in_locator(const ScdParser *parser, int position)
{
	return list_member_int(scd_positions(parser->format->locator), position);
}

/* Whether the field fits. If an input function fails, it does not either. */
static bool
read_altered_field(const Fields *fields, int position, char *text)
{
	ScdParser *parser = fields->parser;
	const Input *input = &parser->inputs[position];
	bool may_be_retyped = parser->dim->paused_at > 0;
	bool is_utc = !may_be_retyped;
	ListCell *cell;

	foreach (cell, fields->later)
	{
		const ScdAlteration *alteration = lfirst(cell);

		if (parser->kind == SCD_TABLE_STATE
				? !scd_respell_state(alteration, parser->dim, position, &text)
				: !scd_respell(alteration, input->slot, input->type, &text))
			return false;
		may_be_retyped |= alteration->resumes;
		is_utc &= !alteration->shifts_times;
	}
	read_field(parser, position, text);
	return !may_be_retyped ||
		   scd_reads_alike(input->type, text,
						   OutputFunctionCall(&parser->format->outputs[position],
											  parser->line.row->values[position]),
						   is_utc || is_in_locator(parser, position));
}

static void
set_aside(const Fields *fields, int number)
{
	ScdLine *line = &fields->parser->line;
	int position = fields->columns.positions[number];

	line->row->isnull[position] = true;
	line->misfits = scd_misfits_add(line->misfits, position, fields->texts[number]);
}

static void
read_altered_fields(void *argument)
{
	Fields *fields = argument;

	for (; fields->next < fields->columns.count; fields->next++)
	{
		int position = fields->columns.positions[fields->next];
		char *text = fields->texts[fields->next];

		if (text != NULL && is_read(fields->parser, position) &&
			!read_altered_field(fields, position, text))
			set_aside(fields, fields->next);
	}
}

static char *
alias_of(const Fields *fields, const ScdAlteration *boundary)
{
	const ScdParser *parser = fields->parser;
	ScdColumnList locator = parser->format->locator;
	int count = boundary ? list_length(boundary->former_locator) : locator.count;
	bool is_needed = boundary != NULL;
	StringInfoData alias;

	for (int i = 0; i < locator.count; i++)
		is_needed |= scd_misfit_at(parser->line.misfits, locator.positions[i]) != NULL;
	if (!is_needed)
		return NULL;
	initStringInfo(&alias);
	appendStringInfo(&alias, INT64_FORMAT, boundary ? boundary->revision : 0);
	for (int i = 0; i < count; i++)
	{
		int number = !scd_line_is_origin(parser->line.letter) ? i
					 : boundary ? list_nth_int(boundary->former_locator, i)
					 : parser->kind == SCD_TABLE_DIMENSION ? slot_for(parser, locator.positions[i])
														   : locator.positions[i];
		char *text = number < fields->columns.count ? fields->texts[number] : NULL;
		int position = text ? fields->columns.positions[number] : SCD_NO_COLUMN;
		ListCell *cell;

		foreach (cell, is_read(parser, position) ? fields->later : NIL)
			(void) scd_respell(lfirst(cell), slot_for(parser, position), InvalidOid, &text);
		text = text ? scd_plainest_time(text, true) : "";
		appendStringInfo(&alias, " %zu:%s", strlen(text), text);
	}
	return alias.data;
}

/* An origin is older than its own revision, and a result is not. */
static List *
later_alterations(const ScdParser *parser)
{
	const ScdLine *line = &parser->line;
	List *later = NIL;
	ListCell *cell;

	foreach (cell, parser->alterations.items)
	{
		int64 revision = ((const ScdAlteration *) lfirst(cell))->revision;

		if (revision > line->revision ||
			(revision == line->revision && scd_line_is_origin(line->letter)))
			later = lappend(later, lfirst(cell));
	}
	return later;
}

/* The first of them that gave the dimension another locator. */
static const ScdAlteration *
boundary_among(const ScdParser *parser, const List *later)
{
	ListCell *cell;

	foreach (cell, parser->kind == SCD_TABLE_DIMENSION ? later : NIL)
		if (((const ScdAlteration *) lfirst(cell))->former_locator != NIL)
			return lfirst(cell);
	return NULL;
}

static ScdColumnList
columns_of_line(const ScdParser *parser, const ScdAlteration *boundary)
{
	const int *by_slot = parser->format->image.positions;
	ScdColumnList locator = {0};
	ListCell *cell;

	if (scd_line_is_origin(parser->line.letter))
		return (ScdColumnList){parser->line.width, unconstify(int *, by_slot)};
	if (boundary == NULL)
		return parser->format->locator;
	locator.positions = palloc(list_length(boundary->former_locator) * sizeof(int));
	foreach (cell, boundary->former_locator)
		locator.positions[locator.count++] = by_slot[lfirst_int(cell)];
	return locator;
}

static void
read_fields(ScdParser *parser)
{
	ScdLine *line = &parser->line;
	const char *next = line->fields;
	const char *end = line->fields + line->length;
	Fields fields = {parser, .later = later_alterations(parser)};
	const ScdAlteration *boundary = boundary_among(parser, fields.later);
	bool needs_care = fields.later != NIL || parser->may_fail || parser->dim->paused_at > 0 ||
					  line->revision <= parser->dim->audit_from;

	fields.columns = columns_of_line(parser, boundary);
	fields.texts = needs_care ? palloc0(fields.columns.count * sizeof(char *)) : NULL;
	line->row = scd_row_make(parser->desc->natts);
	line->misfits = line->kept = NULL;
	line->alias = NULL;
	for (int i = 0; i < fields.columns.count; i++)
	{
		const char *field = next + 1;
		int position = fields.columns.positions[i];

		require_well_formed(parser, next < end && *next == '\t');
		next = memchr(field, '\t', end - field);
		if (next == NULL)
			next = end;
		if (line->letter == SCD_LINE_BEFORE && next - field == 2 &&
			memcmp(field, SCD_FIELD_KEPT, 2) == 0)
			line->kept = scd_misfits_add(line->kept, position, "");
		else if (needs_care)
			fields.texts[i] = unescape(parser, field, next);
		else if (is_read(parser, position))
			read_field(parser, position, unescape(parser, field, next));
	}
	require_well_formed(parser, next == end);
	if (!needs_care)
		return;
	while (fields.next < fields.columns.count && scd_try(read_altered_fields, &fields) != NULL)
		set_aside(&fields, fields.next++);
	line->alias = alias_of(&fields, boundary);
}

static bool
may_follow(char previous, char letter)
{
	if (previous == SCD_LINE_BEFORE)
		return letter == SCD_LINE_AFTER;
	return letter == SCD_LINE_INSERTED || scd_line_is_origin(letter);
}

static char *
open_chunk(ScdParser *parser, const ScdRow *chunk)
{
	ScdLine *line = &parser->line;

	*line = (ScdLine){.revision = DatumGetInt64(chunk->values[SCD_CHANGES_REVISION]),
					  .width = DatumGetInt32(chunk->values[SCD_CHANGES_FIELDS]),
					  .chunk = chunk->tid};
	learn_alterations(parser, line->revision);
	require_well_formed(parser, !chunk->isnull[SCD_CHANGES_LINES] && line->width > 0 &&
									line->width <= parser->format->image.count);
	return TextDatumGetCString(chunk->values[SCD_CHANGES_LINES]);
}

static void
read_line(ScdParser *parser, const char *lines, int offset)
{
	ScdLine *line = &parser->line;
	const char *end = strchr(lines + offset, '\n');

	CHECK_FOR_INTERRUPTS();
	require_well_formed(parser, end != NULL && may_follow(line->letter, lines[offset]));
	line->offset = offset;
	line->letter = lines[offset];
	line->fields = lines + offset + 1;
	line->length = (int) (end - line->fields);
	if (parser->changes >= 0 && line->letter != SCD_LINE_AFTER)
		parser->changes++;
	if (parser->reads_fields)
		read_fields(parser);
}

bool
scd_parse_chunk(ScdParser *parser, const ScdRow *chunk, ScdLineVisitor visit, void *argument)
{
	const ScdLine *line = &parser->line;
	char *lines = open_chunk(parser, chunk);
	bool reads = line->revision <= parser->dim->audit_from || may_hold_sought_key(parser, lines);

	if (!reads)
		parser->changes = -1;
	for (int offset = 0; reads && lines[offset] != '\0'; offset += line->length + 2)
	{
		MemoryContext caller = MemoryContextSwitchTo(parser->scratch);

		read_line(parser, lines, offset);
		visit(line, argument);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(parser->scratch);
	}
	require_well_formed(parser, line->letter != SCD_LINE_BEFORE);
	pfree(lines);
	return reads;
}

const ScdLine *
scd_parse_again(ScdParser *parser, Snapshot snapshot, ItemPointerData chunk, int offset)
{
	MemoryContext caller = MemoryContextSwitchTo(parser->scratch);
	Relation changes = table_open(parser->dim->changes_table, AccessShareLock);
	int level = scd_format_pin_settings();
	TupleTableSlot *slot;

	MemoryContextReset(parser->scratch);
	slot = table_slot_create(changes, NULL);
	require_well_formed(parser, table_tuple_fetch_row_version(changes, &chunk, snapshot, slot));
	read_line(parser, open_chunk(parser, scd_row_from_slot(slot, NULL)), offset);
	ExecDropSingleTupleTableSlot(slot);
	scd_format_unpin_settings(level);
	table_close(changes, NoLock);
	MemoryContextSwitchTo(caller);
	return &parser->line;
}

static void
report_loss(const ScdParser *parser, int64 revision, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("the stored changes of revision %lld of dimension %s are incomplete",
				   (long long) revision, parser->dim->name),
			errdetail_internal("%s", detail),
			errhint("Nothing older can be read or restored. Bring the side tables back from a "
					"backup, or drop the audit so far with scd_prune."));
}

static void
require_complete(const ScdParser *parser, const ScdRow *entry, int chunks)
{
	int64 revision = DatumGetInt64(entry->values[SCD_LOG_REVISION]);
	const char *stored = scd_logged_text(scd_logged_details(entry), "chunks");
	int64 logged = 0;

	if (stored == NULL && scd_lacks_changes(entry))
		return;
	if (stored != NULL && strtoi64(stored, NULL, 10) != chunks)
		report_loss(parser, revision,
					psprintf("Chunks in the log: %s. In the changes table: %d.", stored, chunks));
	if (parser->kind != SCD_TABLE_DIMENSION || parser->changes < 0 ||
		strcmp(TextDatumGetCString(entry->values[SCD_LOG_OPERATION]), "PAUSE") == 0)
		return;
	for (int i = SCD_LOG_INSERTED; i <= SCD_LOG_DELETED; i++)
		logged += DatumGetInt64(entry->values[i]);
	if (parser->changes > logged ||
		(parser->changes < logged && revision > parser->alterations.last_erasure))
		report_loss(parser, revision,
					psprintf("It changed %lld rows, but the audit holds %lld.", (long long) logged,
							 (long long) parser->changes));
}

static int64
revision_of(const ScdRow *row)
{
	StaticAssertStmt((int) SCD_LOG_REVISION == (int) SCD_CHANGES_REVISION, "one position");
	return DatumGetInt64(row->values[SCD_CHANGES_REVISION]);
}

void
scd_parse_revisions(ScdParser *parser, Snapshot snapshot, int64 after, int64 last,
					ScdLineVisitor visit, void *argument)
{
	int64 first = Min(after, PG_INT64_MAX - 1) + 1;
	ScdRange *log = scd_range_begin(parser->dim->log_table, first, last, snapshot);
	ScdRange *chunks = scd_range_begin(parser->dim->changes_table, first, last, snapshot);
	const ScdRow *chunk = scd_range_next(chunks, ForwardScanDirection);
	int level = scd_format_pin_settings();
	const ScdRow *entry;

	parser->snapshot = snapshot;
	learn_alterations(parser, first);
	while ((entry = scd_range_next(log, ForwardScanDirection)) != NULL &&
		   (chunk == NULL || revision_of(chunk) >= revision_of(entry)))
	{
		MemoryContext caller;
		int count = 0;

		parser->changes = 0;
		for (; chunk != NULL && revision_of(chunk) == revision_of(entry); count++)
		{
			if (DatumGetChar(chunk->values[SCD_CHANGES_RELATION]) == (char) parser->kind)
				scd_parse_chunk(parser, chunk, visit, argument);
			chunk = scd_range_next(chunks, ForwardScanDirection);
		}
		caller = MemoryContextSwitchTo(parser->scratch);
		require_complete(parser, entry, count);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(parser->scratch);
	}
	if (chunk != NULL)
		report_loss(parser, revision_of(chunk), "The log has no row for it.");
	scd_format_unpin_settings(level);
	scd_range_end(chunks);
	scd_range_end(log);
}

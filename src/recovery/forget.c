/*
 * forget.c
 *		scd_forget: erases one business key from a dimension and its side tables.
 *
 * Every line of the key leaves the trail, and a chain concerns one key only. So
 * each revision can still be rebuilt, as if the key had never been there.
 */
#include "postgres.h"

#include "audit/parse.h"
#include "audit/range.h"
#include "audit/sharded.h"
#include "audit/trail.h"
#include "base/release.h"
#include "base/settings.h"
#include "base/try.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "layout/instants.h"
#include "recovery/recovery.h"
#include "shard/channel.h"
#include "storage/locks.h"
#include "storage/packs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "values/arguments.h"

SCD_FUNCTION_INFO(scd_forget);
SCD_FUNCTION_INFO(scd_forget_as_shard);

/* Reads a key column's text with neither domain nor length, which could round it. */
typedef struct KeyInput
{
	FmgrInfo function;
	Oid parameter;
	Datum value; /* text, converted in place */
} KeyInput;

typedef struct Erasure
{
	const ScdDimension *dim;
	Snapshot snapshot;
	KeyInput *inputs; /* in the order of the key */
	ScdRow *key;	  /* in the layout of the dimension */
	MemoryContext scratch;
	bool found;
} Erasure;

/* One chunk on its way through the filter. */
typedef struct Filter
{
	Erasure *erasure;
	ScdTableKind kind;
	StringInfoData kept;
	bool changed;
	int before_at; /* where the latest B line is in "kept"; -1 if it was erased */
} Filter;

static Datum *
key_texts(const ScdDimension *dim, Datum object)
{
	Oid types[] = {REGCLASSOID, JSONBOID};
	Datum arguments[] = {ObjectIdGetDatum(dim->relid), object};
	Datum *texts = palloc(dim->key.count * sizeof(Datum));
	bool isnull;

	SPI_connect();
	SPI_execute_with_args("SELECT * FROM scd_internal.key_texts($1, $2)", lengthof(types), types,
						  arguments, NULL, false, 0);
	if (SPI_processed != (uint64) dim->key.count)
		elog(ERROR, "the business key of dimension %s has changed", dim->name);
	for (int i = 0; i < dim->key.count; i++)
		texts[i] = SPI_datumTransfer(SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1,
												   &isnull),
									 false, -1);
	SPI_finish();
	return texts;
}

static void
convert(void *argument)
{
	KeyInput *input = argument;

	input->value = InputFunctionCall(&input->function, TextDatumGetCString(input->value),
									 input->parameter, -1);
}

/* As in a load, a time without a zone is in the dimension's. */
static void
read_key(Erasure *erasure, Datum object)
{
	const ScdDimension *dim = erasure->dim;
	Datum *texts = key_texts(dim, object);
	/* A coordinator writes the key under these settings; see request_arguments. */
	int level = scd_serves_coordinator ? scd_format_pin_settings() : NewGUCNestLevel();

	scd_set_nested("TimeZone", pg_get_timezone_name(dim->time_zone));
	erasure->inputs = palloc(dim->key.count * sizeof(KeyInput));
	erasure->key = scd_row_make(dim->desc->natts);
	for (int i = 0; i < dim->key.count; i++)
	{
		int position = dim->key.positions[i];
		KeyInput *input = &erasure->inputs[i];
		Oid function;

		getTypeInputInfo(getBaseType(dim->columns[position].type), &function, &input->parameter);
		fmgr_info(function, &input->function);
		scd_row_set(erasure->key, position,
					scd_convert_argument(&dim->columns[position], SCD_TO_FIND,
										 (NullableDatum){texts[i]})
						.value);
	}
	AtEOXact_GUC(true, level);
}

/* "values" are in the order of the key. */
static bool
is_the_key(const Erasure *erasure, const Datum *values, const bool *isnull)
{
	const ScdDimension *dim = erasure->dim;
	ScdRow *row = scd_row_make(dim->desc->natts);

	for (int i = 0; i < dim->key.count; i++)
		if (!isnull[i])
			scd_row_set(row, dim->key.positions[i], values[i]);
	return scd_rows_equal(dim, dim->key, row, erasure->key);
}

static void
erase_rows(Erasure *erasure, ScdTableKind kind, ScdFiring firing, const ScdRow *like)
{
	ScdTable *table = scd_table_open(erasure->dim, kind, firing);
	MemoryContext caller;
	ScdRow *row;

	scd_table_begin_statement(table);
	scd_table_seek(table, like, SCD_NEVER, ForwardScanDirection, erasure->snapshot);
	caller = MemoryContextSwitchTo(erasure->scratch);
	while ((row = scd_table_next(table)) != NULL)
	{
		scd_table_write_one(table, row, NULL);
		erasure->found = true;
		MemoryContextReset(erasure->scratch);
	}
	MemoryContextSwitchTo(caller);
	scd_table_end_seek(table);
	scd_table_end_statement(table);
	scd_table_close(table);
}

static void
write_pack(void *state, ScdRow *before, ScdRow *after)
{
	scd_table_write_one(state, before, after);
}

static void
erase_packed_marks(const Erasure *erasure)
{
	ScdTable *state = scd_table_open(erasure->dim, SCD_TABLE_STATE, SCD_FIRE_CONSTRAINTS);

	scd_packs_cut(state, &(ScdPackCut){erasure->key, SCD_NEVER, NULL, write_pack, state});
	scd_table_close(state);
}

/* Of an update that changed the key, the other key keeps a removal or an insertion. */
static void
filter_line(const ScdLine *line, void *argument)
{
	Filter *filter = argument;
	const Erasure *erasure = filter->erasure;
	bool erased = filter->kind == SCD_TABLE_MARKS
					  ? is_the_key(erasure, line->row->values, line->row->isnull)
					  : scd_rows_equal(erasure->dim, erasure->dim->key, line->row, erasure->key);
	char letter = line->letter;

	if (letter == SCD_LINE_BEFORE)
		filter->before_at = erased ? -1 : filter->kept.len;
	else if (letter == SCD_LINE_AFTER && filter->before_at < 0)
		letter = SCD_LINE_INSERTED;
	else if (letter == SCD_LINE_AFTER && erased)
		filter->kept.data[filter->before_at] = SCD_LINE_DELETED;

	filter->changed |= erased;
	if (!erased)
		appendStringInfo(&filter->kept, "%c%.*s\n", letter, line->length, line->fields);
}

/* Of the state, only the image of a pack can hold a key. */
static void
filter_state_line(const ScdLine *line, void *argument)
{
	Filter *filter = argument;
	const Erasure *erasure = filter->erasure;
	const ScdRow *rest =
		scd_pack_without(erasure->dim, line->row, &(ScdPackCut){erasure->key, SCD_NEVER});

	appendStringInfoChar(&filter->kept, line->letter);
	if (rest == line->row)
		appendBinaryStringInfo(&filter->kept, line->fields, line->length);
	else
	{
		ScdFormat *format = scd_format_make(erasure->dim, SCD_TABLE_STATE);

		scd_format_fields(format, &filter->kept, format->image, rest);
		filter->changed = true;
	}
	appendStringInfoChar(&filter->kept, '\n');
}

/* Returns the chunk itself, or what is left of it: another row, or NULL. */
static ScdRow *
filter_chunk(Erasure *erasure, ScdParser *parser, ScdTableKind kind, ScdRow *chunk)
{
	Filter filter = {erasure, kind};
	ScdRow *rest;

	initStringInfo(&filter.kept);
	scd_parse_chunk(parser, chunk, kind == SCD_TABLE_STATE ? filter_state_line : filter_line,
					&filter);
	if (!filter.changed)
		return chunk;
	erasure->found = true;
	if (filter.kept.len == 0)
		return NULL;
	rest = scd_row_copy(chunk, SCD_CHANGES_COLUMNS);
	scd_row_set(rest, SCD_CHANGES_LINES, CStringGetTextDatum(filter.kept.data));
	return rest;
}

static void
erase_changes(Erasure *erasure)
{
	const ScdDimension *dim = erasure->dim;
	ScdTable *table = scd_table_open(dim, SCD_TABLE_CHANGES, SCD_FIRE_CONSTRAINTS);
	ScdRange *chunks = scd_range_begin(dim->changes_table, 0, PG_INT64_MAX, erasure->snapshot);
	ScdParser *versions = scd_parser_make(dim, SCD_TABLE_DIMENSION, true);
	ScdParser *marks = scd_parser_make(dim, SCD_TABLE_MARKS, true);
	ScdParser *state = scd_parser_make(dim, SCD_TABLE_STATE, false);
	MemoryContext caller = MemoryContextSwitchTo(erasure->scratch);
	ScdRow *chunk;

	while ((chunk = scd_range_next(chunks, ForwardScanDirection)) != NULL)
	{
		ScdTableKind kind = (ScdTableKind) DatumGetChar(chunk->values[SCD_CHANGES_RELATION]);
		ScdRow *rest;

		/* Nothing reads what lies behind the horizon, and it may no longer parse. */
		if (!dim->captures_changes ||
			DatumGetInt64(chunk->values[SCD_CHANGES_REVISION]) <= dim->audit_from)
			rest = NULL;
		else if (kind == SCD_TABLE_STATE)
			rest = filter_chunk(erasure, state, kind, chunk);
		else
			rest = filter_chunk(erasure, kind == SCD_TABLE_MARKS ? marks : versions, kind, chunk);
		if (rest != chunk)
			scd_table_write_one(table, chunk, rest);
		MemoryContextReset(erasure->scratch);
	}
	MemoryContextSwitchTo(caller);
	scd_range_end(chunks);
	scd_table_close(table);
}

/* A rejected row's key is text, and that may be why it was rejected. */
static bool
is_reject_of_the_key(Erasure *erasure, const ScdRow *reject)
{
	Datum *values;
	bool *isnull;
	int count;

	if (reject->isnull[SCD_REJECTS_KEY])
		return false;
	deconstruct_array(DatumGetArrayTypeP(reject->values[SCD_REJECTS_KEY]), TEXTOID, -1, false,
					  TYPALIGN_INT, &values, &isnull, &count);
	if (count != erasure->dim->key.count)
		return false;
	for (int i = 0; i < count; i++)
	{
		erasure->inputs[i].value = values[i];
		if (isnull[i] || scd_try(convert, &erasure->inputs[i]) != NULL)
			return false;
		values[i] = erasure->inputs[i].value;
	}
	return is_the_key(erasure, values, isnull);
}

static void
erase_rejects(Erasure *erasure)
{
	const ScdDimension *dim = erasure->dim;
	ScdTable *table = scd_table_open(dim, SCD_TABLE_REJECTS, SCD_FIRE_CONSTRAINTS);
	ScdRange *rejects = scd_range_begin(dim->rejects_table, 0, PG_INT64_MAX, erasure->snapshot);
	MemoryContext caller = MemoryContextSwitchTo(erasure->scratch);
	ScdRow *reject;

	while ((reject = scd_range_next(rejects, ForwardScanDirection)) != NULL)
	{
		if (is_reject_of_the_key(erasure, reject))
		{
			scd_table_write_one(table, reject, NULL);
			erasure->found = true;
		}
		MemoryContextReset(erasure->scratch);
	}
	MemoryContextSwitchTo(caller);
	scd_range_end(rejects);
	scd_table_close(table);
}

/* The key as it was read here, since the caller's text could mean another key on a shard. */
static char *
request_arguments(const Erasure *erasure)
{
	const ScdDimension *dim = erasure->dim;
	int level = scd_format_pin_settings();
	StringInfoData members;

	initStringInfo(&members);
	for (int i = 0; i < dim->key.count; i++)
	{
		const ScdColumn *column = &dim->columns[dim->key.positions[i]];
		const char *value =
			scd_value_text(column->type, erasure->key->values[dim->key.positions[i]]);

		appendStringInfoString(&members, i > 0 ? ", " : "");
		escape_json(&members, column->name);
		appendStringInfoString(&members, ": ");
		/* As key_texts reads it. */
		if (column->type == JSONBOID)
			appendStringInfoString(&members, value);
		else
			escape_json(&members, value);
	}
	scd_format_unpin_settings(level);
	return psprintf("{\"business_key\": {%s}}", members.data);
}

/* Returns whether any server held something about the key. */
static bool
forget(FunctionCallInfo fcinfo)
{
	ScdRecovery recovery =
		scd_recovery_begin_anywhere(scd_dimension_argument(fcinfo, 0)->relid, "an erasure");
	ScdReading reading = recovery.reading;
	ScdDetails *details = scd_details_begin();
	Erasure erasure = {reading.dim, reading.snapshot};
	List *answers;
	int level;

	if (PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"business_key\" must not be null"));
	erasure.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd erasure", ALLOCSET_DEFAULT_SIZES);
	read_key(&erasure, PG_GETARG_DATUM(1));

	if (!reading.dim->is_sharded)
		erase_rows(&erasure, SCD_TABLE_DIMENSION, SCD_FIRE_OBSERVERS, erasure.key);
	erase_rows(&erasure, SCD_TABLE_MARKS, SCD_FIRE_CONSTRAINTS,
			   scd_mark_make(reading.dim, erasure.key, SCD_NEVER));
	erase_packed_marks(&erasure);
	level = scd_format_pin_settings();
	erase_changes(&erasure);
	erase_rejects(&erasure);
	scd_format_unpin_settings(level);

	scd_trail_finish(scd_trail_begin_everywhere(reading.dim, "forget", request_arguments(&erasure),
												&answers),
					 "FORGET", details);
	erasure.found |= scd_answers_sum(answers, "found") > 0;
	if (!erasure.found && !scd_serves_coordinator)
		ereport(WARNING, errmsg("dimension %s held nothing about that key", reading.dim->name));
	scd_recovery_end(recovery);
	return erasure.found;
}

Datum
scd_forget(PG_FUNCTION_ARGS)
{
	(void) forget(fcinfo);
	PG_RETURN_VOID();
}

Datum
scd_forget_as_shard(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(forget(fcinfo));
}

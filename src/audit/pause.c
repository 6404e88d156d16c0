/*
 * pause.c
 *		Records the changes that no trigger sees.
 *
 * Before DDL converts a column, or takes the triggers away, every row is stored
 * as if it were removed. That image ends each chain of the trail, so the past
 * stays readable whatever happens to the table. Afterwards a sort-merge join of
 * the image with the rows makes one ordinary revision, and the image goes.
 *
 * The join compares text, since the image may not fit today's types. Where rows have an
 * identity key, a second one finds those that have only got another business key.
 */
#include "postgres.h"

#include "access/table.h"
#include "audit/parse.h"
#include "audit/trail.h"
#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "storage/locks.h"
#include "storage/scan.h"
#include "storage/sort.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_store_image);
SCD_FUNCTION_INFO(scd_record_difference);

/* A row on either side of the join. */
enum
{
	SIDE_LOCATOR,
	SIDE_IS_PRESENT,
	SIDE_IMAGE,
	SIDE_COLUMNS
};

typedef struct Comparison
{
	ScdTrail *trail;
	ScdTableKind kind;
	ScdFormat *format;
	int *slots;		  /* by position */
	bool *is_time;	  /* likewise */
	bool pairs;		  /* else the locator has other columns now */
	int stored_width; /* columns may have been added since */
	const char *open_end;
	ScdSort *sort;
	ScdSort *unpaired; /* NULL unless moves are looked for */
	int64 paired;
	bool has_twins;
	bool shifts_times;
} Comparison;

/* The caller has locked out the writers. */
static ScdTrail *
begin_revision(Oid relid)
{
	ScdDimension *dim;

	scd_require_ownership(relid);
	dim = scd_dimension_describe(relid);
	scd_require_idle(dim, "a change of its definition");
	if (!dim->captures_changes)
		elog(ERROR, "changes to dimension %s are not being recorded", dim->name);
	return scd_trail_begin(dim);
}

/* Gives each row's image, on the latest snapshot: DDL converts rows that its transaction cannot see. */
static void
visit_rows(Comparison *join, void (*visit)(Comparison *join, const char *image))
{
	Relation table = table_open(scd_table_relid(join->trail->dim, join->kind), AccessShareLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	ScdScan *scan = scd_scan_begin(RelationGetRelid(table), RelationGetDescr(table), snapshot);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd image", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int level = scd_format_pin_settings();
	const ScdRow *row;

	while ((row = scd_scan_next(scan)) != NULL)
	{
		visit(join, scd_format_text(join->format, join->format->image, row));
		MemoryContextReset(scratch);
	}
	scd_format_unpin_settings(level);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	scd_scan_end(scan);
	UnregisterSnapshot(snapshot);
	table_close(table, NoLock);
}

static void
record_removal(Comparison *join, const char *image)
{
	scd_trail_record_text(join->trail, join->kind, &(ScdRowText){image}, NULL);
}

/* (dimension, arguments) */
Datum
scd_store_image(PG_FUNCTION_ARGS)
{
	ScdDetails *details = scd_details_from(PG_GETARG_JSONB_P(1));
	ScdTrail *trail = begin_revision(PG_GETARG_OID(0));

	for (int i = 0; i < SCD_STORES; i++)
		visit_rows(&(Comparison){trail, scd_stores[i], scd_trail_format(trail, scd_stores[i])},
				   record_removal);
	trail->counts = (ScdCounts){0};
	scd_trail_finish(trail, "PAUSE", details);
	PG_RETURN_INT64(trail->revision);
}

/* The fields of an image, as they are stored. Those that it lacks are null. */
static char **
split(const Comparison *join, const char *image)
{
	char **fields = palloc(join->format->image.count * sizeof(char *));

	for (int i = 0; i < join->format->image.count; i++)
	{
		size_t length = *image == '\t' ? 1 + strcspn(image + 1, "\t") : 0;

		fields[i] = length > 0 ? pnstrdup(image + 1, length - 1) : "\\N";
		image += length;
	}
	return fields;
}

static char *
compared_field(const Comparison *join, char **fields, int position)
{
	char *field = fields[join->slots[position]];

	return join->is_time[position] ? scd_plainest_time(field, true) : field;
}

static char *
joined(const Comparison *join, char **fields, ScdColumnList columns, bool to_compare)
{
	StringInfoData locator;

	initStringInfo(&locator);
	for (int i = 0; i < columns.count; i++)
	{
		int position = columns.positions[i];

		appendStringInfoChar(&locator, '\t');
		appendStringInfoString(&locator, to_compare ? compared_field(join, fields, position)
													: fields[join->slots[position]]);
	}
	return locator.data;
}

static ScdSort *
sort_of_sides(void)
{
	return scd_sort_begin(scd_widen_desc(CreateTemplateTupleDesc(0),
										 list_make3_oid(BYTEAOID, BOOLOID, BYTEAOID)),
						  list_make2_int(SIDE_LOCATOR, SIDE_IS_PRESENT));
}

static void
put_side(ScdSort *sort, const char *locator, bool is_present, const char *image)
{
	Datum side[] = {CStringGetTextDatum(locator), BoolGetDatum(is_present),
					CStringGetTextDatum(image)};

	scd_sort_put(sort, NULL, side, SIDE_COLUMNS);
}

static void
add_side(Comparison *join, const char *image, bool is_present)
{
	put_side(join->sort, joined(join, split(join, image), join->format->locator, true), is_present,
			 image);
}

static void
add_present_row(Comparison *join, const char *image)
{
	add_side(join, image, true);
}

static void
add_stored_line(const ScdLine *line, void *argument)
{
	Comparison *join = argument;

	join->stored_width = line->width;
	add_side(join, pnstrdup(line->fields, line->length), false);
}

static bool
is_open(const Comparison *join, char **fields)
{
	return join->open_end != NULL &&
		   strcmp(fields[join->slots[join->trail->dim->period.to]], join->open_end) == 0;
}

/* The identity alone would not do: TRUNCATE may have restarted it. */
static void
add_unpaired(const Comparison *join, char **fields, bool is_present)
{
	const ScdDimension *dim = join->trail->dim;
	ScdColumnList others = {0, palloc(join->stored_width * sizeof(int))};

	for (int i = 0; i < join->stored_width; i++)
	{
		int position = join->format->image.positions[i];

		if (position != SCD_NO_COLUMN && dim->columns[position].role != SCD_ROLE_KEY &&
			!TupleDescAttr(dim->desc, position)->attgenerated)
			others.positions[others.count++] = position;
	}
	put_side(join->unpaired, joined(join, fields, others, true), is_present,
			 joined(join, fields, dim->key, false));
}

/* Either side may be NULL. */
static void
record_change(Comparison *join, const ScdRow *stored, const ScdRow *present)
{
	ScdRowText before = {stored ? TextDatumGetCString(stored->values[SIDE_IMAGE]) : NULL};
	char **old = stored ? split(join, before.fields) : NULL;
	char **now = present ? split(join, TextDatumGetCString(present->values[SIDE_IMAGE])) : NULL;
	ScdRowText after = {now ? joined(join, now, join->format->locator, false) : NULL,
						now && is_open(join, now)};
	bool differs = !stored || !present;

	for (int i = 0; old && now && i < join->stored_width; i++)
	{
		int position = join->format->image.positions[i];

		if (position == SCD_NO_COLUMN ||
			strcmp(compared_field(join, old, position), compared_field(join, now, position)) == 0)
			continue;
		differs = true;
		join->shifts_times |= join->is_time[position] && *old[i] != '\\' && *now[i] != '\\' &&
							  !strchr(old[i], '+') != !strchr(now[i], '+');
	}
	if (join->unpaired != NULL && (!stored || !present))
		add_unpaired(join, old ? old : now, present != NULL);
	before.is_open = old && is_open(join, old);
	before.width = join->stored_width;
	if (differs)
		scd_trail_record_text(join->trail, join->kind, old ? &before : NULL, now ? &after : NULL);
}

static void
merge(Comparison *join)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd join", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	const ScdRow *row = scd_sort_next(join->sort);
	bool is_done = false;

	for (const ScdRow *next; row != NULL; row = next)
	{
		bool is_present = DatumGetBool(row->values[SIDE_IS_PRESENT]);
		bool ties = (next = scd_sort_next(join->sort)) && scd_sort_ties(join->sort, 1, row, next);
		bool is_pair = ties && is_present != DatumGetBool(next->values[SIDE_IS_PRESENT]);

		join->has_twins |= ties && !is_pair && (is_present || join->pairs);
		is_pair &= join->pairs;
		if (is_pair)
			record_change(join, row, next);
		else if (!is_done)
			record_change(join, is_present ? NULL : row, is_present ? row : NULL);
		join->paired += is_pair;
		is_done = is_pair;
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static void
record_moves(ScdTrail *trail, ScdSort *unpaired)
{
	const ScdRow *row;

	for (const ScdRow *last = NULL; (row = scd_sort_next(unpaired)) != NULL; last = row)
		if (last != NULL && scd_sort_ties(unpaired, 1, last, row) &&
			!scd_sort_ties(unpaired, 2, last, row))
		{
			char *from = TextDatumGetCString(last->values[SIDE_IMAGE]);
			char *to = TextDatumGetCString(row->values[SIDE_IMAGE]);

			if (strcmp(from, to) != 0)
				scd_trail_record_move_text(trail, SCD_MOVES_BY_EDIT, from, to);
			pfree(from);
			pfree(to);
		}
	scd_sort_end(unpaired);
}

static Comparison
join_with_image(ScdTrail *trail, ScdTableKind kind, int64 image, bool pairs, ScdSort *unpaired)
{
	const ScdDimension *dim = trail->dim;
	Comparison join = {trail, kind, scd_trail_format(trail, kind), .pairs = pairs,
					   .unpaired = unpaired};
	ScdParser *parser = scd_parser_of_lines(dim, kind);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());

	join.slots = palloc(Max(dim->desc->natts, join.format->image.count) * sizeof(int));
	join.is_time = palloc(Max(dim->desc->natts, join.format->image.count) * sizeof(bool));
	for (int i = 0; i < join.format->image.count; i++)
	{
		int position = join.format->image.positions[i];

		if (position == SCD_NO_COLUMN)
			continue;
		join.slots[position] = i;
		join.is_time[position] = TypeCategory(join.format->types[position]) == TYPCATEGORY_DATETIME;
	}
	if (kind == SCD_TABLE_DIMENSION && dim->has_history)
	{
		ScdRow *open = scd_row_make(dim->desc->natts);
		ScdColumnList end = {1, unconstify(int *, &dim->period.to)};
		int level = scd_format_pin_settings();

		if (!dim->period.open_end.isnull)
			scd_row_set(open, dim->period.to, dim->period.open_end.value);
		join.open_end = scd_format_text(join.format, end, open) + 1;
		scd_format_unpin_settings(level);
	}
	join.sort = sort_of_sides();
	scd_parse_revisions(parser, snapshot, image - 1, image, add_stored_line, &join);
	UnregisterSnapshot(snapshot);
	visit_rows(&join, add_present_row);
	merge(&join);
	scd_sort_end(join.sort);
	return join;
}

/*
 * (dimension, the image's revision, whether rows can be told by their locator,
 * operation, arguments). Returns whether it has lost every row of the image.
 */
Datum
scd_record_difference(PG_FUNCTION_ARGS)
{
	ScdDetails *details = scd_details_from(PG_GETARG_JSONB_P(4));
	ScdTrail *trail = begin_revision(PG_GETARG_OID(0));
	bool has_same_keys =
		PG_GETARG_BOOL(2) && !DatumGetBool(DirectFunctionCall2(jsonb_exists, PG_GETARG_DATUM(4),
															   CStringGetTextDatum("rekeyed")));
	ScdSort *unpaired =
		has_same_keys && trail->dim->surrogate == SCD_SURROGATE_IDENTITY ? sort_of_sides() : NULL;
	Comparison rows = join_with_image(trail, SCD_TABLE_DIMENSION, PG_GETARG_INT64(1),
									  PG_GETARG_BOOL(2), unpaired);

	if (unpaired != NULL)
		record_moves(trail, unpaired);
	for (int i = 1; i < SCD_STORES; i++)
		(void) join_with_image(trail, scd_stores[i], PG_GETARG_INT64(1), true, NULL);
	if (rows.shifts_times)
		scd_details_add_json(details, "shifts_times", "true");
	if (rows.has_twins)
		scd_details_add_json(details, "incomplete", "true");
	scd_trail_finish(trail, TextDatumGetCString(PG_GETARG_DATUM(3)), details);
	PG_RETURN_BOOL(rows.pairs && rows.paired == 0 && trail->counts.deleted > 0);
}

/*
 * clocks.c
 *		The times of scoped loads, as the state table keeps them.
 *
 * Each cell has state rows of its own, named by its values as text. A key column
 * goes by its number in the key and any other by its slot in audit_columns, which
 * both outlast a renaming and a dump:
 *
 *	snapshot 2="EU"			a row for each snapshot of the cell
 *	as_of c2="EU"			the last as_of of a load that needs order
 *	scope 1					its value has a bit for each key column of some cell
 *
 * The last are numbered from 1, and list the shapes in use. For each shape, a key
 * spells the name of the one cell that it lies in. So a snapshot's time is stored
 * once for all of its keys, and for those that have not come yet.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "audit/format.h"
#include "base/try.h"
#include "catalog/pg_type.h"
#include "layout/instants.h"
#include "scope/clocks.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/numeric.h"
#include "utils/typcache.h"

#define SHAPE_NAME "scope %d"
#define MOST_NAME_BYTES 2000

/* What is known of the chosen key's cell. Keys that follow each other often share one. */
typedef struct Clock
{
	MemoryContext context;
	ScdCell cell;
	ScdRow *like; /* a state row with the cell's name */
	TimestampTz newest;
	TimestampTz from; /* there is a snapshot at "next", and none from here until then */
	TimestampTz next;
} Clock;

struct ScdClocks
{
	ScdTable *state;
	Snapshot snapshot;
	List *clocks;
};

/* From 1; 0 for another column. */
static int
number_in_key(const ScdDimension *dim, int position)
{
	for (int i = 0; i < dim->key.count; i++)
		if (dim->key.positions[i] == position)
			return i + 1;
	return 0;
}

static const char *
value_text(const ScdColumn *column, Datum value)
{
	Oid type = getBaseType(column->type);
	const char *text;
	int level;

	if (type == NUMERICOID)
		return numeric_normalize(DatumGetNumeric(value));
	if (type == TEXTOID || type == VARCHAROID || type == INT4OID || type == INT8OID)
		return scd_value_text(type, value);
	level = scd_format_pin_settings();
	text = scd_value_text(type, value);
	scd_format_unpin_settings(level);
	return text;
}

static void
append_value(StringInfo name, const ScdDimension *dim, const ScdCell *cell, int position)
{
	appendStringInfoChar(name, '=');
	if (cell->values->isnull[position])
		appendStringInfoString(name, "null");
	else
		escape_json(name, value_text(&dim->columns[position], cell->values->values[position]));
}

static char *
spell_name(const ScdDimension *dim, const ScdCell *cell, const char *kind)
{
	StringInfoData name;

	initStringInfo(&name);
	appendStringInfoString(&name, kind);
	for (int i = 0; i < cell->columns.count; i++)
	{
		int position = cell->columns.positions[i];

		appendStringInfoChar(&name, ' ');
		if (number_in_key(dim, position) > 0)
			appendStringInfo(&name, "%d", number_in_key(dim, position));
		else
			appendStringInfo(&name, "c%d", dim->columns[position].slot);
		append_value(&name, dim, cell, position);
	}
	return name.data;
}

char *
scd_clock_name(const ScdDimension *dim, const ScdCell *cell, const char *kind)
{
	char *name = spell_name(dim, cell, kind);

	if (strlen(name) > MOST_NAME_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a combination of values in a scope can have at most %d bytes",
					   MOST_NAME_BYTES),
				errhint("Choose columns with shorter values."));
	return name;
}

typedef struct Spelled
{
	const ScdDimension *dim;
	const char *next; /* at the space before a column */
	ScdCell *cell;
} Spelled;

static void
read_values(void *argument)
{
	Spelled *name = argument;
	const ScdDimension *dim = name->dim;

	while (*name->next != '\0')
	{
		ScdColumnList among = name->next[1] == 'c' ? dim->audited : dim->key;
		char *value;
		long number = name->next[1] == 'c' ? strtol(name->next + 2, &value, 10)
										   : strtol(name->next + 1, &value, 10) - 1;
		int position =
			number >= 0 && number < among.count ? among.positions[number] : SCD_NO_COLUMN;
		bool is_quoted = false;
		JsonbValue string;
		Oid input;
		Oid parameter;

		if (position == SCD_NO_COLUMN || *value++ != '=' ||
			name->cell->columns.count == dim->desc->natts)
			elog(ERROR, "a scope names no column of the dimension");
		for (name->next = value; *name->next != '\0' && (is_quoted || *name->next != ' ');
			 name->next += name->next[0] == '\\' && name->next[1] != '\0' ? 2 : 1)
			is_quoted ^= *name->next == '"';
		name->cell->columns.positions[name->cell->columns.count++] = position;
		value = pnstrdup(value, name->next - value);
		if (!JsonbExtractScalar(&DatumGetJsonbP(DirectFunctionCall1(jsonb_in,
																	CStringGetDatum(value)))
									 ->root,
								&string) ||
			string.type != jbvString)
			continue;
		getTypeInputInfo(getBaseType(dim->columns[position].type), &input, &parameter);
		scd_row_set(name->cell->values, position,
					OidInputFunctionCall(input,
										 pnstrdup(string.val.string.val, string.val.string.len),
										 parameter, -1));
	}
}

ScdCell *
scd_clock_cell(const ScdDimension *dim, const ScdRow *state)
{
	const char *name =
		state->isnull[SCD_STATE_NAME] ? "" : TextDatumGetCString(state->values[SCD_STATE_NAME]);
	ScdCell *cell;

	if ((strstr(name, SCD_SNAPSHOTS " ") != name && strstr(name, SCD_LAST_AS_OF " ") != name) ||
		strchr(name, '=') == NULL)
		return NULL;
	cell = palloc(sizeof(ScdCell));
	*cell = (ScdCell){{0, palloc(dim->desc->natts * sizeof(int))}, scd_row_make(dim->desc->natts)};
	if (scd_try(read_values, &(Spelled){dim, strchr(name, ' '), cell}) != NULL)
		cell->values = NULL;
	return cell;
}

/* Whether equal values give equal text. A B-tree asks the same before it deduplicates. */
static bool
has_one_spelling(const ScdColumn *column)
{
	Oid type = getBaseType(column->type);
	const TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY);
	Oid test = get_opfamily_proc(entry->btree_opf, entry->btree_opintype, entry->btree_opintype,
								 BTEQUALIMAGE_PROC);

	return type == NUMERICOID ||
		   (OidIsValid(test) &&
			DatumGetBool(OidFunctionCall1Coll(test, column->collation,
											  ObjectIdGetDatum(entry->btree_opintype))));
}

bool
scd_clocks_can_serve(const ScdScope *scope)
{
	ListCell *cell;

	if (!scope->is_in_key)
		return false;
	foreach (cell, scope->cells)
	{
		ScdColumnList columns = ((const ScdCell *) lfirst(cell))->columns;

		for (int i = 0; i < columns.count; i++)
			if (!has_one_spelling(&scope->dim->columns[columns.positions[i]]))
				return false;
	}
	return true;
}

/* 0 after the last. */
static int64
read_shape(ScdTable *state, Snapshot snapshot, int number)
{
	const ScdRow *row = scd_state_newest(state, psprintf(SHAPE_NAME, number), snapshot);

	return row && !row->isnull[SCD_STATE_VALUE] ? DatumGetInt64(row->values[SCD_STATE_VALUE]) : 0;
}

ScdRow *
scd_clocks_missing_shape(ScdTable *state, Snapshot snapshot, const ScdCell *cell)
{
	int64 wanted = 0;
	int64 shape;
	int number = 1;
	ScdRow *row;

	for (int i = 0; i < cell->columns.count; i++)
		wanted |= INT64CONST(1) << number_in_key(state->dim, cell->columns.positions[i]);
	for (; (shape = read_shape(state, snapshot, number)) != 0; number++)
		if (shape == wanted)
			return NULL;
	row = scd_state_make(psprintf(SHAPE_NAME, number), SCD_NEVER);
	scd_row_set(row, SCD_STATE_VALUE, Int64GetDatum(wanted));
	return row;
}

static Clock *
make_clock(const ScdDimension *dim, int64 shape)
{
	Clock *clock = palloc0(sizeof(Clock));
	ScdColumnList *columns = &clock->cell.columns;

	clock->context = AllocSetContextCreate(CurrentMemoryContext, "scd clock", ALLOCSET_SMALL_SIZES);
	columns->positions = palloc(dim->key.count * sizeof(int));
	for (int i = 0; i < dim->desc->natts; i++)
		if (number_in_key(dim, i) > 0 && (shape >> number_in_key(dim, i)) & 1)
			columns->positions[columns->count++] = i;
	return clock;
}

ScdClocks *
scd_clocks_open(ScdTable *state, Snapshot snapshot)
{
	ScdClocks clocks = {state, snapshot};
	int64 shape;

	while ((shape = read_shape(state, snapshot, list_length(clocks.clocks) + 1)) != 0)
		clocks.clocks = lappend(clocks.clocks, make_clock(state->dim, shape));
	return clocks.clocks ? memcpy(palloc(sizeof(clocks)), &clocks, sizeof(clocks)) : NULL;
}

static void
set_clock(const ScdClocks *clocks, Clock *clock, const ScdRow *key)
{
	const ScdDimension *dim = clocks->state->dim;
	MemoryContext caller = MemoryContextSwitchTo(clock->context);
	const char *name;

	MemoryContextReset(clock->context);
	clock->cell.values = scd_row_make(dim->desc->natts);
	for (int i = 0; i < clock->cell.columns.count; i++)
	{
		int position = clock->cell.columns.positions[i];

		scd_row_set(clock->cell.values, position,
					datumCopy(key->values[position], dim->columns[position].by_value,
							  dim->columns[position].length));
	}
	name = spell_name(dim, &clock->cell, SCD_SNAPSHOTS);
	clock->like = scd_state_make(name, SCD_NEVER);
	clock->newest = scd_state_time(scd_state_newest(clocks->state, name, clocks->snapshot));
	clock->from = clock->next = SCD_FOREVER;
	MemoryContextSwitchTo(caller);
}

void
scd_clocks_choose_key(ScdClocks *clocks, const ScdRow *key)
{
	ListCell *cell;

	foreach (cell, clocks ? clocks->clocks : NIL)
	{
		Clock *clock = lfirst(cell);

		if (clock->like == NULL ||
			!scd_rows_equal(clocks->state->dim, clock->cell.columns, clock->cell.values, key))
			set_clock(clocks, clock, key);
	}
}

TimestampTz
scd_clocks_snapshot_from(ScdClocks *clocks, TimestampTz at)
{
	TimestampTz earliest = SCD_FOREVER;
	ListCell *cell;

	foreach (cell, clocks ? clocks->clocks : NIL)
	{
		Clock *clock = lfirst(cell);

		if (at > clock->newest || clock->newest == SCD_NEVER)
			continue;
		if (at < clock->from || at > clock->next)
		{
			scd_table_seek(clocks->state, clock->like, at, ForwardScanDirection, clocks->snapshot);
			clock->from = at;
			clock->next = scd_state_time(scd_table_next(clocks->state));
		}
		earliest = Min(earliest, clock->next);
	}
	return earliest;
}

TimestampTz
scd_clocks_newest_snapshot(ScdClocks *clocks, const ScdRow *key)
{
	TimestampTz newest = SCD_NEVER;
	ListCell *cell;

	scd_clocks_choose_key(clocks, key);
	foreach (cell, clocks ? clocks->clocks : NIL)
		newest = Max(newest, ((const Clock *) lfirst(cell))->newest);
	return newest;
}

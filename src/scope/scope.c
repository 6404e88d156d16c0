/*
 * scope.c
 *		The part of a dimension that a load covers.
 *
 * However the argument is written, it becomes a list of cells with one value for
 * each column. So ["EU", "US"] today and "EU" tomorrow share the times of the EU.
 */
#include "postgres.h"

#include "scope/scope.h"
#include "values/arguments.h"
#include "values/convert.h"
#include "values/names.h"

#define MOST_CELLS 1000

static void
report_shape(const char *problem)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("invalid value for argument \"scope\": %s", problem),
		errhint("Give an object such as {\"region\": \"EU\"} or {\"region\": [\"EU\", \"UK\"]}, "
				"or an array of objects."));
}

static void
require_few(int64 cells)
{
	if (cells > MOST_CELLS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a scope can have at most %d combinations of values", MOST_CELLS),
				errhint("Split the load, or choose a column with fewer values."));
}

static int
column_named(const ScdDimension *dim, const char *name)
{
	int position = scd_column_like(dim, name);

	if (position != SCD_NO_COLUMN && scd_column_traits(dim, position)->origin == SCD_FROM_SOURCE)
		return position;
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("dimension %s loads no column \"%s\"", dim->name, name),
			errhint("Argument \"scope\" takes key, type 2 and type 1 columns, by their names in "
					"the dimension."));
}

static void
name_column(void *name)
{
	errcontext("column \"%s\" of argument \"scope\"", (const char *) name);
}

static void
set_value(const ScdDimension *dim, ScdRow *row, int position, const JsonbValue *value)
{
	const ScdColumn *column = &dim->columns[position];
	ErrorContextCallback context = {error_context_stack, name_column,
									unconstify(char *, column->name)};
	NullableDatum read;

	if ((value->type == jbvBinary && scd_is_text(column->type)) ||
		(value->type == jbvNull && column->role == SCD_ROLE_KEY))
		report_shape(psprintf("column \"%s\" needs a string, number or boolean", column->name));
	if (value->type == jbvNull)
		return;
	error_context_stack = &context;
	read = scd_read_argument(dim, position, SCD_TO_MATCH, value);
	if (!read.isnull)
		scd_row_set(row, position, read.value);
	error_context_stack = context.previous;
}

/* Each of the rows with each of the values. */
static List *
multiply(const ScdDimension *dim, const List *rows, int position, const JsonbValue *given)
{
	JsonbContainer *array = given->type == jbvBinary && JsonContainerIsArray(given->val.binary.data)
								? given->val.binary.data
								: NULL;
	int count = array ? (int) JsonContainerSize(array) : 1;
	List *product = NIL;

	if (count == 0)
		report_shape(psprintf("column \"%s\" has no values", dim->columns[position].name));
	require_few((int64) count * list_length(rows));
	for (int i = 0; i < count * list_length(rows); i++)
	{
		ScdRow *row = scd_row_copy(list_nth(rows, i / count), dim->desc->natts);

		set_value(dim, row, position,
				  array ? getIthJsonbValueFromContainer(array, i % count) : given);
		product = lappend(product, row);
	}
	return product;
}

static void
add_cells(ScdScope *scope, JsonbContainer *object)
{
	const ScdDimension *dim = scope->dim;
	JsonbIterator *members = JsonbIteratorInit(object);
	List *rows = list_make1(scd_row_make(dim->desc->natts));
	ScdColumnList columns = {0, palloc(JsonContainerSize(object) * sizeof(int))};
	Bitmapset *named = NULL;
	JsonbValue value;
	ListCell *row;

	if (JsonbIteratorNext(&members, &value, true) != WJB_BEGIN_OBJECT ||
		JsonContainerSize(object) == 0)
		report_shape("it must name a column");
	while (JsonbIteratorNext(&members, &value, true) == WJB_KEY)
	{
		int position = column_named(dim, pnstrdup(value.val.string.val, value.val.string.len));

		if (bms_is_member(position, named))
			report_shape(psprintf("it names column \"%s\" twice", dim->columns[position].name));
		(void) JsonbIteratorNext(&members, &value, true);
		rows = multiply(dim, rows, position, &value);
		named = bms_add_member(named, position);
		scope->is_in_key &= dim->columns[position].role == SCD_ROLE_KEY;
	}
	for (int position = -1; (position = bms_next_member(named, position)) >= 0;)
		columns.positions[columns.count++] = position;
	foreach (row, rows)
	{
		ScdCell *cell = palloc(sizeof(ScdCell));

		*cell = (ScdCell){columns, lfirst(row)};
		scope->cells = lappend(scope->cells, cell);
	}
	require_few(list_length(scope->cells));
}

ScdScope *
scd_scope_read(const ScdDimension *dim, Jsonb *argument)
{
	ScdScope *scope = palloc(sizeof(ScdScope));

	*scope = (ScdScope){dim, .is_in_key = true};
	if (JB_ROOT_IS_OBJECT(argument))
		add_cells(scope, &argument->root);
	for (uint32 i = 0; JB_ROOT_IS_ARRAY(argument) && i < JB_ROOT_COUNT(argument); i++)
	{
		const JsonbValue *element = getIthJsonbValueFromContainer(&argument->root, i);

		if (element->type != jbvBinary)
			report_shape("it must name a column");
		add_cells(scope, element->val.binary.data);
	}
	if (scope->cells == NIL)
		report_shape("it must name a column");
	scope->last_match = linitial(scope->cells);
	return scope;
}

static bool
cell_covers(const ScdScope *scope, const ScdCell *cell, const ScdRow *row, const Bitmapset *unknown)
{
	for (int i = 0; i < cell->columns.count; i++)
		if (!scd_rows_match_at(scope->dim, cell->columns.positions[i], cell->values, row) &&
			!bms_is_member(cell->columns.positions[i], unknown))
			return false;
	return true;
}

bool
scd_scope_covers(ScdScope *scope, const ScdRow *row, const Bitmapset *unknown)
{
	ListCell *cell;

	if (scope == NULL || cell_covers(scope, scope->last_match, row, unknown))
		return true;
	foreach (cell, scope->cells)
		if (lfirst(cell) != scope->last_match && cell_covers(scope, lfirst(cell), row, unknown))
		{
			scope->last_match = lfirst(cell);
			return true;
		}
	return false;
}

/*
 * cells.c
 *		How the state table names the cell of a scope.
 *
 * Its column "scope" is an object with each of the cell's values as text. A key
 * column goes by its number in the key, as in {"2": "EU"}, and any other by its
 * slot in audit_columns, as in {"c2": "EU"}. Both outlast a renaming and a dump.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "base/json.h"
#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "history/times.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/typcache.h"

SCD_FUNCTION_INFO(scd_cell_text);

#define MOST_SCOPE_BYTES 2000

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
value_text(Oid given_type, Datum value)
{
	Oid type = getBaseType(given_type);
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

Datum
scd_cell_text(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(value_text(get_fn_expr_argtype(fcinfo->flinfo, 0),
												PG_GETARG_DATUM(0))));
}

static char *
label_of(const ScdDimension *dim, int position)
{
	return number_in_key(dim, position) > 0 ? psprintf("%d", number_in_key(dim, position))
											: psprintf("c%d", dim->columns[position].slot);
}

ScdRow *
scd_cell_state(const ScdDimension *dim, const char *name, const ScdCell *cell, TimestampTz at)
{
	ScdRow *row = scd_state_make(name, at);
	StringInfoData scope;

	if (cell == NULL || cell->columns.count == 0)
		return row;
	initStringInfo(&scope);
	for (int i = 0; i < cell->columns.count; i++)
	{
		int position = cell->columns.positions[i];

		appendStringInfo(&scope, "%c\"%s\":", i > 0 ? ',' : '{', label_of(dim, position));
		if (cell->values->isnull[position])
			appendStringInfoString(&scope, "null");
		else
			escape_json(&scope,
						value_text(dim->columns[position].type, cell->values->values[position]));
	}
	appendStringInfoChar(&scope, '}');
	scd_row_set(row, SCD_STATE_SCOPE, DirectFunctionCall1(jsonb_in, CStringGetDatum(scope.data)));
	return row;
}

ScdRow *
scd_cell_state_to_store(const ScdDimension *dim, const char *name, const ScdCell *cell,
						TimestampTz at)
{
	ScdRow *row = scd_cell_state(dim, name, cell, at);

	if (VARSIZE(DatumGetPointer(row->values[SCD_STATE_SCOPE])) > MOST_SCOPE_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a combination of values in a scope can have at most %d bytes",
					   MOST_SCOPE_BYTES),
				errhint("Choose columns with shorter values."));
	return row;
}

typedef struct Reading
{
	const ScdDimension *dim;
	JsonbContainer *scope;
	ScdCell *cell;
} Reading;

static void
read_values(void *argument)
{
	const Reading *reading = argument;
	const ScdDimension *dim = reading->dim;
	ScdCell *cell = reading->cell;

	for (int position = 0; position < dim->desc->natts; position++)
	{
		const char *label = label_of(dim, position);
		const JsonbValue *value =
			getKeyJsonValueFromContainer(reading->scope, label, (int) strlen(label), NULL);

		if (value != NULL)
			cell->columns.positions[cell->columns.count++] = position;
		if (value == NULL || value->type != jbvString)
			continue;
		scd_row_set(cell->values, position,
					scd_text_value(getBaseType(dim->columns[position].type), -1,
								   text_to_cstring(scd_json_text(value))));
	}
}

ScdCell *
scd_cell_of_state(const ScdDimension *dim, const ScdRow *state)
{
	Jsonb *scope =
		state->isnull[SCD_STATE_SCOPE] ? NULL : DatumGetJsonbP(state->values[SCD_STATE_SCOPE]);
	ScdCell *cell;

	if (scope == NULL || !JB_ROOT_IS_OBJECT(scope) || JB_ROOT_COUNT(scope) == 0)
		return NULL;
	cell = palloc(sizeof(ScdCell));
	*cell = (ScdCell){{0, palloc(dim->desc->natts * sizeof(int))}, scd_row_make(dim->desc->natts)};
	if (scd_try(read_values, &(Reading){dim, &scope->root, cell}) != NULL ||
		cell->columns.count != (int) JB_ROOT_COUNT(scope))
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
scd_cells_serve(const ScdScope *scope)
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

int64
scd_cell_shape(const ScdDimension *dim, const ScdCell *cell)
{
	int64 shape = 0;

	for (int i = 0; i < cell->columns.count; i++)
		shape |= INT64CONST(1) << number_in_key(dim, cell->columns.positions[i]);
	return shape;
}

ScdCell
scd_cell_of_shape(const ScdDimension *dim, int64 shape)
{
	ScdCell cell = {{0, palloc(dim->key.count * sizeof(int))}};

	for (int i = 0; i < dim->key.count; i++)
		if ((shape >> (i + 1)) & 1)
			cell.columns.positions[cell.columns.count++] = dim->key.positions[i];
	return cell;
}

/*
 * derived.c
 *		Describes the columns that scd works out. What each holds is up to derive/kinds.c.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "layout/dimension.h"

static void
add_column(ScdDimension *dim, const char *kind, int position, int source)
{
	if (position == SCD_NO_COLUMN || dim->derived.count == dim->desc->natts)
		scd_report_damage(dim, "A listed column is null or listed twice.");
	dim->columns[position].in_every_version = position == source;
	dim->derived.items[dim->derived.count++] = (ScdDerivedColumn){kind, position, source};
}

static char *
string_of(const ScdDimension *dim, const JsonbValue *value)
{
	if (value->type != jbvString)
		scd_report_damage(dim, "Its derived columns are malformed.");
	return pnstrdup(value->val.string.val, value->val.string.len);
}

/* Its numbers are drawn without a privilege check, so it must belong to the column. */
static Oid
sequence_of(const ScdDimension *dim, int position)
{
	ListCell *cell;

	foreach (cell, getOwnedSequences(dim->relid))
	{
		Oid table;
		int32 column;

		if ((sequenceIsOwned(lfirst_oid(cell), DEPENDENCY_AUTO, &table, &column) ||
			 sequenceIsOwned(lfirst_oid(cell), DEPENDENCY_INTERNAL, &table, &column)) &&
			column == position + 1)
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

/* The value is "kind", or {"kind": "source"}. */
static void
add_derived(ScdDimension *dim, const char *name, JsonbValue *value)
{
	ScdDerivedColumns *derived = &dim->derived;
	int position = scd_described_column(dim, name);
	int source = SCD_NO_COLUMN;
	const char *kind;

	if (value->type == jbvBinary)
	{
		JsonbIterator *iterator = JsonbIteratorInit(value->val.binary.data);
		JsonbValue of;

		(void) JsonbIteratorNext(&iterator, value, true);
		if (JsonbIteratorNext(&iterator, value, true) == WJB_KEY &&
			JsonbIteratorNext(&iterator, &of, true) == WJB_VALUE)
			source = scd_described_column(dim, string_of(dim, &of));
	}
	kind = string_of(dim, value);
	scd_assign_role(dim, position, SCD_ROLE_DERIVED);
	add_column(dim, kind, position, source);
	derived->columns.positions[derived->columns.count++] = position;

	if (strcmp(kind, "entity") == 0)
		derived->items[derived->count - 1].sequence = sequence_of(dim, position);
	else if (strcmp(kind, "version") == 0)
		derived->version = position;
	else if (strcmp(kind, "revision") == 0 || strcmp(kind, "opened_revision") == 0)
		derived->revision = position;
	else if (strcmp(kind, "opened_by") == 0)
		derived->opened_by = position;
	else if (strcmp(kind, "inferred") == 0)
		derived->inferred = position;
}

static void
add_all_derived(ScdDimension *dim, Jsonb *derived)
{
	JsonbIterator *iterator = JsonbIteratorInit(&derived->root);
	JsonbValue name;
	JsonbValue value;

	(void) JsonbIteratorNext(&iterator, &name, true);
	while (JsonbIteratorNext(&iterator, &name, true) == WJB_KEY)
	{
		(void) JsonbIteratorNext(&iterator, &value, true);
		add_derived(dim, string_of(dim, &name), &value);
	}
}

void
scd_describe_derived(ScdDimension *dim, ScdColumnList type1_all, Jsonb *given)
{
	ScdDerivedColumns *derived = &dim->derived;

	derived->version = derived->revision = derived->opened_by = derived->inferred = SCD_NO_COLUMN;
	derived->items = palloc(dim->desc->natts * sizeof(ScdDerivedColumn));
	derived->columns.positions = palloc(dim->desc->natts * sizeof(int));
	for (int i = 0; dim->type1_everywhere && i < dim->type1.count; i++)
		dim->columns[dim->type1.positions[i]].in_every_version = true;
	if (dim->type0.count + type1_all.count == 0 && JB_ROOT_COUNT(given) == 0)
		return;

	/* One hand rewrites a key's earlier versions, so this takes over type1_scope 'all'. */
	if (dim->type1_everywhere)
		type1_all = dim->type1;
	dim->type1_everywhere = false;
	for (int i = 0; i < dim->type0.count; i++)
		add_column(dim, "type0", dim->type0.positions[i], dim->type0.positions[i]);
	for (int i = 0; i < type1_all.count; i++)
		add_column(dim, "type1_all", type1_all.positions[i], type1_all.positions[i]);
	add_all_derived(dim, given);
}

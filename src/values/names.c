/*
 * names.c
 *		Matching the names of columns, and the arguments that are keyed by them.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/varlena.h"
#include "values/names.h"

char *
scd_fold_name(const char *name)
{
	return str_tolower(name, strlen(name), DEFAULT_COLLATION_OID);
}

static int
index_of(const List *names, const char *name)
{
	for (int i = 0; i < list_length(names); i++)
		if (strcmp(list_nth(names, i), name) == 0)
			return i;
	return -1;
}

int
scd_column_named(const ScdDimension *dim, const char *name)
{
	for (int i = 0; i < dim->desc->natts; i++)
		if (dim->columns[i].role != SCD_ROLE_DROPPED && strcmp(dim->columns[i].name, name) == 0)
			return i;
	return SCD_NO_COLUMN;
}

int
scd_column_like(const ScdDimension *dim, const char *name)
{
	int position = scd_column_named(dim, name);
	const char *folded = scd_fold_name(name);

	for (int i = 0; position == SCD_NO_COLUMN && i < dim->desc->natts; i++)
		if (dim->columns[i].role != SCD_ROLE_DROPPED &&
			strcmp(scd_fold_name(dim->columns[i].name), folded) == 0)
			position = i;
	return position;
}

List *
scd_names_of(NullableDatum array)
{
	List *names = NIL;
	Datum *elements;
	int count = 0;

	if (!array.isnull)
		deconstruct_array(DatumGetArrayTypeP(array.value), TEXTOID, -1, false, TYPALIGN_INT,
						  &elements, NULL, &count);
	for (int i = 0; i < count; i++)
		names = lappend(names, TextDatumGetCString(elements[i]));
	return names;
}

bool
scd_names_include(const List *names, const char *name)
{
	return index_of(names, name) >= 0;
}

char *
scd_quoted_names(const List *names)
{
	StringInfoData list;
	ListCell *cell;

	initStringInfo(&list);
	foreach (cell, names)
		appendStringInfo(&list, "%s\"%s\"", list.len > 0 ? ", " : "", (const char *) lfirst(cell));
	return list.data;
}

static char *
next_string(JsonbIterator **iterator, const char *argument)
{
	JsonbValue value;
	JsonbIteratorToken token = JsonbIteratorNext(iterator, &value, true);

	if (token == WJB_END_OBJECT)
		return NULL;
	if ((token != WJB_KEY && token != WJB_VALUE) || value.type != jbvString)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"%s\" must be a JSON object of strings", argument),
				errhint("Write it as '{\"column\": \"...\"}'."));
	return pnstrdup(value.val.string.val, value.val.string.len);
}

ScdNameMap
scd_name_map(const char *argument, NullableDatum object)
{
	ScdNameMap map = {0};
	JsonbIterator *iterator;
	JsonbValue start;
	char *name;

	if (object.isnull)
		return map;
	iterator = JsonbIteratorInit(&DatumGetJsonbP(object.value)->root);
	(void) JsonbIteratorNext(&iterator, &start, true);
	while ((name = next_string(&iterator, argument)) != NULL)
	{
		map.names = lappend(map.names, name);
		map.folded_names = lappend(map.folded_names, scd_fold_name(name));
		map.values = lappend(map.values, next_string(&iterator, argument));
	}
	return map;
}

const char *
scd_name_map_find(const ScdNameMap *map, const char *name)
{
	int index = index_of(map->names, name);

	if (index < 0 && map->names != NIL)
		index = index_of(map->folded_names, scd_fold_name(name));
	return index < 0 ? NULL : list_nth(map->values, index);
}

void
scd_name_map_require(const ScdNameMap *map, const char *argument, const List *columns)
{
	List *folded = NIL;

	for (int i = 0; map->names != NIL && i < list_length(columns); i++)
		folded = lappend(folded, scd_fold_name(list_nth(columns, i)));
	for (int i = 0; i < list_length(map->names); i++)
		if (!scd_names_include(folded, list_nth(map->folded_names, i)))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("argument \"%s\" names an unknown column \"%s\"", argument,
						   (const char *) list_nth(map->names, i)),
					errdetail("It can name %s.", scd_quoted_names(columns)));
}

/* An entry that has a column's exact name leaves those alone that differ from it in letter case. */
List *
scd_renamed(const ScdNameMap *rename, const List *columns)
{
	List *renamed = list_copy(columns);
	ListCell *cell;

	for (int i = 0; i < list_length(rename->names); i++)
	{
		const char *from = list_nth(rename->names, i);
		bool is_exact = scd_names_include(columns, from);

		foreach (cell, columns)
			if (is_exact
					? strcmp(lfirst(cell), from) == 0
					: strcmp(scd_fold_name(lfirst(cell)), list_nth(rename->folded_names, i)) == 0)
				lfirst(list_nth_cell(renamed, foreach_current_index(cell))) =
					list_nth(rename->values, i);
	}
	return renamed;
}

/* Added letters cost little, so "Home Region" is nearer to "region" than "reason" is. */
static int
distance(const char *wanted, const char *candidate)
{
	const char *from = scd_fold_name(wanted);
	const char *to = scd_fold_name(candidate);

	return varstr_levenshtein(from, (int) strlen(from), to, (int) strlen(to), 1, 4, 5, true);
}

char *
scd_name_map_literal(const char *name, const char *value)
{
	StringInfoData entry;

	initStringInfo(&entry);
	escape_json(&entry, name);
	appendStringInfoString(&entry, ": ");
	escape_json(&entry, value);
	return quote_literal_cstr(psprintf("{%s}", entry.data));
}

char *
scd_rename_advice(const char *wanted, const List *candidates)
{
	const char *nearest = NULL;
	ListCell *cell;

	foreach (cell, candidates)
		if (nearest == NULL || distance(wanted, lfirst(cell)) < distance(wanted, nearest))
			nearest = lfirst(cell);
	if (nearest == NULL)
		return "";
	return psprintf("If \"%s\" is meant, give rename => %s. ", nearest,
					scd_name_map_literal(nearest, wanted));
}

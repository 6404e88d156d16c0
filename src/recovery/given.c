/*
 * given.c
 *		Reads the keys and values that a caller gives as JSON objects.
 */
#include "postgres.h"

#include "audit/format.h"
#include "base/release.h"
#include "base/support.h"
#include "recovery/given.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "values/arguments.h"
#include "values/names.h"

SCD_FUNCTION_INFO(scd_given_key_texts);

Datum
scd_given_argument(FunctionCallInfo fcinfo, int argument, const char *name)
{
	if (PG_ARGISNULL(argument))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" must not be null", name));
	return PG_GETARG_DATUM(argument);
}

static int
position_of(const ScdDimension *dim, const char *name)
{
	int position = scd_column_named(dim, name);
	const char *names = NULL;
	List *similar = NIL;

	for (int i = 0; position == SCD_NO_COLUMN && i < dim->desc->natts; i++)
	{
		char *candidate = unconstify(char *, dim->columns[i].name);

		if (dim->columns[i].role == SCD_ROLE_DROPPED)
			continue;
		names =
			psprintf("%s%s%s", names ? names : "", names ? ", " : "", quote_identifier(candidate));
		if (strcmp(scd_fold_name(candidate), scd_fold_name(name)) == 0)
			similar = lappend(similar, candidate);
	}
	if (position == SCD_NO_COLUMN && similar == NIL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of %s does not exist", name, scd_relation_sql(dim->relid)),
				errhint("Its columns are %s.", names));
	if (list_length(similar) > 1)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
				errmsg("column name \"%s\" is ambiguous in %s", name, scd_relation_sql(dim->relid)),
				errdetail("It matches %s.", scd_quoted_names(similar)),
				errhint("Write the name in its exact letter case."));
	return scd_column_like(dim, name);
}

/* By position; NULL for a column that it does not name. NULL as a whole if it is no object. */
static JsonbValue **
members_of(const ScdDimension *dim, Jsonb *object, const char *argument)
{
	JsonbValue **members = palloc0(dim->desc->natts * sizeof(JsonbValue *));
	JsonbIterator *iterator = JsonbIteratorInit(&object->root);
	JsonbValue name;

	if (JsonbIteratorNext(&iterator, &name, true) != WJB_BEGIN_OBJECT || JB_ROOT_COUNT(object) == 0)
		return NULL;
	while (JsonbIteratorNext(&iterator, &name, true) == WJB_KEY)
	{
		int position = position_of(dim, pnstrdup(name.val.string.val, name.val.string.len));

		if (members[position] != NULL)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("argument \"%s\" names column \"%s\" twice", argument,
						   dim->columns[position].name),
					errhint("Leave out all spellings but one."));
		members[position] = palloc(sizeof(JsonbValue));
		(void) JsonbIteratorNext(&iterator, members[position], true);
	}
	return members;
}

static void
name_argument(void *argument)
{
	errcontext("reading argument \"%s\"", (const char *) argument);
}

static ScdRow *
read_members(const ScdDimension *dim, JsonbValue **members, const char *argument, bool is_to_store)
{
	ErrorContextCallback context = {error_context_stack, name_argument,
									unconstify(char *, argument)};
	ScdRow *row = scd_row_make(dim->desc->natts);

	error_context_stack = &context;
	for (int i = 0; i < dim->desc->natts; i++)
	{
		ScdPurpose purpose = !is_to_store							? SCD_TO_FIND
							 : dim->columns[i].role == SCD_ROLE_KEY ? SCD_TO_MATCH
																	: SCD_TO_STORE;
		NullableDatum value = {.isnull = true};

		if (members[i] != NULL && (is_to_store || members[i]->type != jbvNull))
			value = scd_read_argument(dim, i, purpose, members[i]);
		if (!value.isnull)
			scd_row_set(row, i, value.value);
	}
	error_context_stack = context.previous;
	return row;
}

ScdRow *
scd_given_key(const ScdDimension *dim, Datum object, const char *argument)
{
	JsonbValue **members = members_of(dim, DatumGetJsonbP(object), argument);
	bool is_key = members != NULL;
	StringInfoData example;

	for (int i = 0; is_key && i < dim->desc->natts; i++)
		is_key =
			(members[i] && members[i]->type != jbvNull) == (dim->columns[i].role == SCD_ROLE_KEY);
	if (is_key)
		return read_members(dim, members, argument, false);
	initStringInfo(&example);
	for (int i = 0; i < dim->key.count; i++)
	{
		appendStringInfoString(&example, i > 0 ? ", " : "");
		escape_json(&example, dim->columns[dim->key.positions[i]].name);
		appendStringInfoString(&example, ": ...");
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("argument \"%s\" must be an object with a value for each key column of %s, and "
				   "no others",
				   argument, scd_relation_sql(dim->relid)),
			errhint("Write it as '{%s}'.", example.data));
}

ScdRow *
scd_given_values(const ScdDimension *dim, Datum object, const char *argument,
				 ScdColumnList *columns)
{
	JsonbValue **members = members_of(dim, DatumGetJsonbP(object), argument);

	if (members == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"%s\" must be an object that names columns of %s", argument,
					   scd_relation_sql(dim->relid)),
				errhint("Write it as '{\"column\": value}'."));
	*columns = (ScdColumnList){0, palloc(dim->desc->natts * sizeof(int))};
	for (int i = 0; i < dim->desc->natts; i++)
		if (members[i] != NULL)
			columns->positions[columns->count++] = i;
	return read_members(dim, members, argument, true);
}

Datum
scd_key_texts(const ScdDimension *dim, const ScdRow *key)
{
	int level = scd_format_pin_settings();
	List *texts = NIL;

	for (int i = 0; i < dim->key.count; i++)
		texts = lappend(texts, scd_value_text(dim->columns[dim->key.positions[i]].type,
											  key->values[dim->key.positions[i]]));
	scd_format_unpin_settings(level);
	return scd_text_array(texts);
}

Datum
scd_given_key_texts(PG_FUNCTION_ARGS)
{
	const ScdDimension *dim = scd_dimension_argument(fcinfo, 0);
	const ScdRow *key =
		scd_given_key(dim, scd_given_argument(fcinfo, 1, "business_key"), "business_key");

	return scd_key_texts(dim, key);
}

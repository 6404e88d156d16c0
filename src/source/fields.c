/*
 * fields.c
 *		The top-level fields of a JSON document, taken as source columns.
 */
#include "postgres.h"

#include "source/fields.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/hsearch.h"

/* Documents can have any number of names, as when they are keyed by an id. */
#define REMEMBERED_NAMES 4096
#define RECENT_NAMES 64

/* What fields of one name are for. */
typedef struct Meaning
{
	NameData name;
	int length;
	const char *new_name; /* NULL unless "rename" gives one */
	List *exact_targets;
	List *other_targets;
	bool is_new;
} Meaning;

struct ScdFieldNames
{
	const ScdBinding *binding;
	MemoryContext context;
	char **folded_targets;
	HTAB *meanings;
	const Meaning *recent[RECENT_NAMES]; /* by position: documents tend to be alike */
};

ScdFieldNames *
scd_field_names_make(const ScdBinding *binding)
{
	ScdFieldNames *names = palloc0(sizeof(ScdFieldNames));
	HASHCTL control = {.keysize = NAMEDATALEN,
					   .entrysize = sizeof(Meaning),
					   .hcxt = CurrentMemoryContext};

	names->binding = binding;
	names->context = CurrentMemoryContext;
	names->meanings =
		hash_create("scd field names", 64, &control, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
	names->folded_targets = palloc(binding->ntargets * sizeof(char *));
	for (int i = 0; i < binding->ntargets; i++)
		names->folded_targets[i] = scd_fold_name(binding->targets[i].name);
	return names;
}

static Meaning
interpret(const ScdFieldNames *names, const char *given_name)
{
	const ScdBinding *binding = names->binding;
	const char *new_name = scd_name_map_find(&binding->source->rename, given_name);
	const char *name = new_name ? new_name : given_name;
	const ScdDimension *dim = binding->load->dim;
	const char *folded = scd_fold_name(name);
	int position = scd_column_like(dim, name);
	bool names_a_column =
		position != SCD_NO_COLUMN && strcmp(dim->columns[position].name, name) == 0;
	bool is_used = scd_names_include(binding->source->condition_fields, given_name);
	Meaning meaning = {.length = (int) strlen(given_name), .new_name = new_name};

	namestrcpy(&meaning.name, given_name);
	for (int i = 0; i < binding->ntargets; i++)
	{
		const ScdTarget *target = &binding->targets[i];
		bool is_exact = strcmp(target->name, name) == 0;
		bool is_overridden = target->column != SCD_NO_COLUMN && target->from_field == NULL;

		if (!is_exact && (strcmp(names->folded_targets[i], folded) != 0 ||
						  (names_a_column && target->position < dim->desc->natts)))
			continue;
		is_used = true;
		if (is_overridden && binding->is_survey)
			continue;
		if (is_overridden)
			ereport(NOTICE,
					errmsg("JSON field \"%s\" is ignored, because the source has a "
						   "column for \"%s\"",
						   name, target->name),
					errhint("To use the field, leave that column out of the query."));
		else if (is_exact)
			meaning.exact_targets = lappend_int(meaning.exact_targets, i);
		else
			meaning.other_targets = lappend_int(meaning.other_targets, i);
	}
	meaning.is_new = !is_used && position == SCD_NO_COLUMN;
	if (!is_used && !meaning.is_new && !binding->is_survey)
		scd_report_unloaded(binding->load, name);
	return meaning;
}

static const Meaning *
meaning_of(ScdFieldNames *names, const JsonbValue *key, int ordinal)
{
	const Meaning **recent = &names->recent[ordinal % RECENT_NAMES];
	int length = key->val.string.len;
	Meaning *meaning;
	char *name;

	if (*recent && (*recent)->length == length &&
		memcmp(NameStr((*recent)->name), key->val.string.val, length) == 0)
		return *recent;
	name = pnstrdup(key->val.string.val, length);
	meaning = length < NAMEDATALEN ? hash_search(names->meanings, name, HASH_FIND, NULL) : NULL;
	if (meaning == NULL)
	{
		Meaning *fresh = palloc(sizeof(Meaning));
		MemoryContext caller;

		*fresh = interpret(names, name);
		if (length >= NAMEDATALEN ||
			(fresh->is_new && hash_get_num_entries(names->meanings) >= REMEMBERED_NAMES))
			return fresh;
		caller = MemoryContextSwitchTo(names->context);
		fresh->exact_targets = list_copy(fresh->exact_targets);
		fresh->other_targets = list_copy(fresh->other_targets);
		meaning = hash_search(names->meanings, name, HASH_ENTER, NULL);
		*meaning = *fresh;
		MemoryContextSwitchTo(caller);
	}
	*recent = meaning;
	return meaning;
}

static void
note_new(List **new_fields, const ScdField *field)
{
	ScdField *copy = palloc(sizeof(ScdField));

	*copy = *field;
	*new_fields = lappend(*new_fields, copy);
}

/* Of two fields for one target, the one whose name is not exact is left over. */
static void
offer(ScdField *held, const ScdField *field, List **new_fields)
{
	if (held->name == NULL)
		*held = *field;
	else if (field->is_exact && !held->is_exact)
	{
		note_new(new_fields, held);
		*held = *field;
	}
	else
	{
		note_new(new_fields, field);
		if (held->is_exact == field->is_exact)
			held->rival = field->name;
	}
}

static bool
next_field(JsonbIterator **iterator, JsonbValue *key, JsonbValue *value, JsonbContainer **column)
{
	JsonbIteratorToken token = JsonbIteratorNext(iterator, key, true);

	if (token == WJB_KEY)
		(void) JsonbIteratorNext(iterator, value, true);
	else if (token == WJB_ELEM)
	{
		*column = key->type == jbvBinary ? key->val.binary.data : NULL;
		*key = scd_json_member(*column, "name");
		if (key->type != jbvString ||
			!getKeyJsonValueFromContainer(*column, "value", (int) strlen("value"), value))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("a column of the event has no name or no value"));
	}
	return token == WJB_KEY || token == WJB_ELEM;
}

ScdField *
scd_fields_match(ScdFieldNames *names, JsonbContainer *row, const List *schema, List **new_fields)
{
	ScdField *fields = palloc0(names->binding->ntargets * sizeof(ScdField));
	JsonbIterator *iterator = row ? JsonbIteratorInit(row) : NULL;
	ScdField field = {.row = row};
	JsonbValue key;

	(void) JsonbIteratorNext(&iterator, &key, true);
	for (int ordinal = 0; next_field(&iterator, &key, &field.value, &field.column); ordinal++)
	{
		const Meaning *meaning = meaning_of(names, &key, ordinal);
		ListCell *cell;

		field.name = meaning->new_name ? meaning->new_name
					 : meaning->length < NAMEDATALEN
						 ? NameStr(meaning->name)
						 : pnstrdup(key.val.string.val, key.val.string.len);
		field.type = scd_connect_type(schema, &key, ordinal);
		field.is_exact = false;
		if (meaning->is_new)
			note_new(new_fields, &field);
		foreach (cell, meaning->other_targets)
			offer(&fields[lfirst_int(cell)], &field, new_fields);
		field.is_exact = true;
		foreach (cell, meaning->exact_targets)
			offer(&fields[lfirst_int(cell)], &field, new_fields);
	}
	return fields;
}

bool
scd_fields_alike(const ScdField *a, const ScdField *b)
{
	if (a->value.type == jbvNumeric && b->value.type == jbvNumeric)
		return datum_image_eq(NumericGetDatum(a->value.val.numeric),
							  NumericGetDatum(b->value.val.numeric), false, -1);
	return a->value.type == jbvString && b->value.type == jbvString &&
		   a->value.val.string.len == b->value.val.string.len &&
		   memcmp(a->value.val.string.val, b->value.val.string.val, a->value.val.string.len) == 0;
}

NullableDatum
scd_field_convert(const ScdField *field, const ScdTarget *target, const ScdEnvelope *envelope)
{
	ScdConversion *conversion = target->from_field ? target->from_field : target->conversion;
	JsonbValue value = field->value;

	if (value.type == jbvNull && envelope != NULL && envelope->check_null != NULL &&
		conversion->manner.format == NULL)
		envelope->check_null(field->row, field->column);
	if (envelope != NULL && envelope->encodes_numbers)
		value = scd_connect_decode(field->type, value, conversion);
	return scd_convert_json(conversion, &value);
}

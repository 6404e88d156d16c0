/*
 * rejects.c
 *		Erases a subject from the rejected rows of a dimension and of its linked facts.
 *
 * A rejected row is as its source gave it, and may have no readable key. Whose it
 * is, the best evidence at hand decides: the key that the load read, else the
 * fields that are named like the key's columns, else the key's text anywhere in it.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "base/json.h"
#include "base/settings.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "erase/erasure.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/scan.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "values/envelope.h"
#include "values/spelling.h"

/* The values that a row gives for each column of the key, as rows of the dimension. */
typedef struct Clues
{
	const ScdDimension *dim;
	const char *const *names;
	List *values[INDEX_MAX_KEYS];
	int nknown; /* columns with a value */
} Clues;

static void
add_clue(Clues *clues, int part, char *value)
{
	char *spellings[] = {value, scd_trim(pstrdup(value))};

	for (int i = 0; i < (strcmp(spellings[0], spellings[1]) == 0 ? 1 : 2); i++)
	{
		ScdRow *row = scd_row_make(clues->dim->desc->natts);

		if (spellings[i][0] == '\0' || !scd_key_take_text(clues->dim, row, part, spellings[i]))
			continue;
		clues->nknown += clues->values[part] == NIL;
		clues->values[part] = lappend(clues->values[part], row);
	}
}

static bool
is_named(const JsonbValue *string, const char *name)
{
	return string->type == jbvString && (size_t) string->val.string.len == strlen(name) &&
		   pg_strncasecmp(string->val.string.val, name, strlen(name)) == 0;
}

static void
add_field(Clues *clues, const JsonbValue *name, const JsonbValue *value)
{
	for (int i = 0; value->type != jbvNull && i < clues->dim->key.count; i++)
		if (is_named(name, clues->names[i]))
			add_clue(clues, i, text_to_cstring(scd_json_text(value)));
}

static void
parse_document(void *argument)
{
	*(Datum *) argument = DirectFunctionCall1(jsonb_in, *(Datum *) argument);
}

/* A column of text can hold a document, and wal2json gives each field as a name and a value. */
static void
search_fields(Clues *clues, JsonbContainer *container, bool only_nested)
{
	JsonbIterator *iterator = JsonbIteratorInit(container);
	JsonbValue name = scd_json_member(container, "name");
	JsonbValue value = scd_json_member(container, "value");
	JsonbIteratorToken token;

	check_stack_depth();
	if (!only_nested)
		add_field(clues, &name, &value);
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			name = value;
		if (token != WJB_VALUE && token != WJB_ELEM)
			continue;
		if (token == WJB_VALUE && !only_nested)
			add_field(clues, &name, &value);
		if (value.type == jbvBinary)
			search_fields(clues, value.val.binary.data, false);
		else if (value.type == jbvString && value.val.string.len > 0 &&
				 *value.val.string.val == '{')
		{
			Datum document = CStringGetDatum(pnstrdup(value.val.string.val, value.val.string.len));

			if (scd_try(parse_document, &document) == NULL)
				search_fields(clues, &DatumGetJsonbP(document)->root, false);
		}
	}
}

/* A column without a value can have been any. */
static bool
fits(const Clues *clues, const ScdRow *key)
{
	for (int i = 0; i < clues->dim->key.count; i++)
	{
		bool agrees = clues->values[i] == NIL;

		for (int k = 0; !agrees && k < list_length(clues->values[i]); k++)
			agrees = scd_rows_equal_at(clues->dim, clues->dim->key.positions[i], key,
									   list_nth(clues->values[i], k));
		if (!agrees)
			return false;
	}
	return true;
}

/* "read" has the key that the load read, if any. Facts have no revision of the dimension. */
static bool
is_subjects(const ScdSubject *subject, const Clues *read, int64 revision, TimestampTz at,
			Datum reason, Datum data)
{
	Clues fields = {subject->dim, read->names};
	Jsonb *row = DatumGetJsonbP(data);
	const char *whole = NULL;

	if (subject->aliases == NIL)
		return true;
	/* Beside the key that was read, an event can have a former one. */
	search_fields(&fields, &row->root, read->nknown > 0);
	if (read->nknown == 0 && fields.nknown == 0)
		whole = psprintf("%s %s", TextDatumGetCString(reason),
						 JsonbToCString(NULL, &row->root, (int) VARSIZE(row)));
	for (int i = 0; i < list_length(subject->aliases); i++)
	{
		const ScdAlias *alias = list_nth(subject->aliases, i);

		if (alias->is_taken && !scd_alias_holds(alias, revision, at))
			continue;
		if (whole != NULL ? scd_text_mentions(whole, alias->words)
			: read->nknown == 0
				? fits(&fields, alias->key)
				: fits(read, alias->key) ||
					  (fields.nknown == subject->dim->key.count && fits(&fields, alias->key)))
			return true;
	}
	return false;
}

/* The row with null in each field that is named like an erased column; "missing" are those with no field. */
static Datum
blank_fields(const ScdErasure *erasure, Datum data, Bitmapset **missing)
{
	JsonbIterator *iterator = JsonbIteratorInit(&DatumGetJsonbP(data)->root);
	JsonbParseState *state = NULL;
	JsonbValue *result = NULL;
	JsonbIteratorToken token;
	JsonbValue value;

	*missing = bms_copy(erasure->given);
	while ((token = JsonbIteratorNext(&iterator, &value, false)) != WJB_DONE)
	{
		bool is_erased = false;

		result = pushJsonbValue(&state, token, token <= WJB_BEGIN_ARRAY ? &value : NULL);
		for (int i = -1; token == WJB_KEY && (i = bms_next_member(erasure->columns, i)) >= 0;)
			if (is_named(&value, erasure->subject.dim->columns[i].name))
			{
				*missing = bms_del_member(*missing, i);
				is_erased = true;
			}
		if (is_erased)
		{
			(void) JsonbIteratorNext(&iterator, &value, true);
			(void) pushJsonbValue(&state, WJB_VALUE, &(JsonbValue){jbvNull});
		}
	}
	return JsonbPGetDatum(JsonbValueToJsonb(result));
}

/* NULL if the row may have a value under another name. A reason quotes values after its first part. */
static ScdRow *
redacted(const ScdErasure *erasure, const ScdRow *reject)
{
	ScdRow *row = scd_row_copy(reject, SCD_REJECTS_COLUMNS);
	const char *reason = TextDatumGetCString(reject->values[SCD_REJECTS_REASON]);
	const char *rest = strstr(reason, ": ");
	Bitmapset *missing;

	scd_row_set(row, SCD_REJECTS_DATA,
				blank_fields(erasure, reject->values[SCD_REJECTS_DATA], &missing));
	if (rest != NULL)
		scd_row_set(row, SCD_REJECTS_REASON,
					PointerGetDatum(cstring_to_text_with_len(reason, (int) (rest - reason))));
	return bms_is_empty(missing) ? row : NULL;
}

/* A key of no columns is one that a change of type has outdated, and can be anybody's. */
static ScdRow *
filter_reject(ScdErasure *erasure, ScdRow *reject, void *names)
{
	const ScdDimension *dim = erasure->subject.dim;
	int64 revision = DatumGetInt64(reject->values[SCD_REJECTS_REVISION]);
	Clues read = {dim, names};
	bool has_key = !reject->isnull[SCD_REJECTS_KEY];
	List *texts = has_key ? scd_texts_of(reject->values[SCD_REJECTS_KEY]) : NIL;

	for (int i = 0; list_length(texts) == dim->key.count && i < dim->key.count; i++)
		if (list_nth(texts, i) != NULL)
			add_clue(&read, i, list_nth(texts, i));
	if (is_subjects(&erasure->subject, &read, revision, SCD_ANY_TIME,
					reject->values[SCD_REJECTS_REASON], reject->values[SCD_REJECTS_DATA]))
		scd_erasure_touch(erasure, revision);
	else if (has_key && texts == NIL)
		(void) hash_search(erasure->touched, &revision, HASH_ENTER, NULL);
	else
		return reject;
	return scd_erasure_removes(erasure) ? NULL : redacted(erasure, reject);
}

void
scd_lock_fact_rejects(const ScdDimension *dim)
{
	ListCell *cell;

	foreach (cell, scd_erasure_links("linked_rejects", dim))
		LockRelationOid(atooid(linitial(lfirst(cell))), ShareRowExclusiveLock);
}

static Datum
column_value(const ScdRow *row, TupleDesc desc, const char *name, Oid type)
{
	int number = SPI_fnumber(desc, name);

	if (number <= 0 || SPI_gettypeid(desc, number) != type || row->isnull[number - 1])
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("column \"%s\" of the rejects of a linked table was altered", name),
				errhint("Undo the change, or drop the table of rejects."));
	return row->values[number - 1];
}

/* Not by SQL: the table can be another role's, whose triggers and policies must not run here. */
static void
erase_fact_rejects(ScdErasure *erasure, const List *link)
{
	const ScdSubject *subject = &erasure->subject;
	Relation table = table_open(atooid(linitial(link)), ShareRowExclusiveLock);
	TupleDesc desc = RelationGetDescr(table);
	const char *names[INDEX_MAX_KEYS];
	const ScdRow *row;

	for (int i = 0; i < subject->dim->key.count; i++)
		names[i] = i + 1 < list_length(link) ? list_nth(link, i + 1) : "";
	foreach_row (row, scd_scan_begin(RelationGetRelid(table), desc, SnapshotSelf))
	{
		Datum data = column_value(row, desc, "data", JSONBOID);
		TimestampTz at =
			DatumGetTimestampTz(column_value(row, desc, "rejected_at", TIMESTAMPTZOID));
		Bitmapset *missing = NULL;
		ItemPointerData tid = row->tid;

		/* A fact need not have the dimension's columns. */
		if (!scd_erasure_removes(erasure))
			(void) blank_fields(erasure, data, &missing);
		if (scd_erasure_removes(erasure) || !bms_equal(missing, erasure->given))
		{
			bool is_theirs = is_subjects(subject, &(Clues){subject->dim, names}, PG_INT64_MAX, at,
										 column_value(row, desc, "reason", TEXTOID), data);

			if (is_theirs || at < subject->keys_from)
				simple_table_tuple_delete(table, &tid, SnapshotSelf);
			erasure->found |= is_theirs;
		}
	}
	table_close(table, NoLock);
}

void
scd_erase_rejects(ScdErasure *erasure)
{
	const ScdDimension *dim = erasure->subject.dim;
	const char *names[INDEX_MAX_KEYS];
	int level = NewGUCNestLevel();
	ListCell *cell;

	/* As in a load, a time without a zone is in the dimension's. */
	scd_set_nested("TimeZone", pg_get_timezone_name(dim->time_zone));
	for (int i = 0; i < dim->key.count; i++)
		names[i] = dim->columns[dim->key.positions[i]].name;
	scd_erasure_filter(erasure, SCD_TABLE_REJECTS, filter_reject, names);
	foreach (cell, scd_erasure_links("linked_rejects", dim))
		erase_fact_rejects(erasure, lfirst(cell));
	AtEOXact_GUC(true, level);
}

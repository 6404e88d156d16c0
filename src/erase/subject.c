/*
 * subject.c
 *		Whom an erasure is about: a key, and the keys that its rows had before.
 *
 * The revisions are read backward. A move onto one of the subject's keys makes its
 * origin a former key until then. A rekey away from one shows that it was
 * somebody else's before. A restore can undo and redo a move, so both keys of a
 * move that one went back across are the subject's up to the last restore. That
 * can bring in later moves, so they are then read again.
 *
 * A key's lines can therefore leave the audit only from its start, or from where
 * the key was empty. What remains still leads to the present rows.
 */
#include "postgres.h"

#include "audit/parse.h"
#include "audit/range.h"
#include "audit/trail.h"
#include "catalog/pg_type.h"
#include "erase/subject.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "values/envelope.h"

typedef struct Search
{
	ScdSubject subject;
	MemoryContext context;
	int fixed;			/* how many aliases, from the first, no rekey cuts short */
	int64 last_restore; /* -1 if there was none */
	int64 oldest_restored;
	bool must_repeat;
	bool has_handovers;

	int64 revision;
	bool is_rekey;
	bool reads_moves;
	ScdParser *versions;
	ScdParser *moves; /* their lines begin with the key, as those of members do */
	MemoryContext origin_context;
	const ScdRow *origin; /* the key of the latest B line */
} Search;

/* Each run of quotes and escapes becomes one space. */
static char *
unquoted(const char *text)
{
	char *plain = palloc(strlen(text) + 1);
	char *out = plain;

	for (; *text != '\0'; text++)
		if (strchr("'\"\\ \t\r\n", *text) == NULL)
			*out++ = (char) pg_ascii_tolower(*text);
		else
		{
			text += text[0] == '\\' && text[1] != '\0' && strchr("nrt", text[1]) != NULL;
			if (out > plain && out[-1] != ' ')
				*out++ = ' ';
		}
	out -= out > plain && out[-1] == ' ';
	*out = '\0';
	return plain;
}

static bool
is_one_word(const char *left, const char *right)
{
	return isalnum((unsigned char) *left) && isalnum((unsigned char) *right);
}

static bool
has_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	if (length == 0)
		return true;
	for (const char *at = strstr(text, word); at != NULL; at = strstr(at + 1, word))
		if ((at == text || !is_one_word(at - 1, at)) && !is_one_word(at + length - 1, at + length))
			return true;
	return false;
}

bool
scd_text_mentions(const char *text, const List *words)
{
	const char *plain = unquoted(text);

	for (int i = 0; i < list_length(words); i++)
		if (!has_word(plain, unquoted(list_nth(words, i))))
			return false;
	return true;
}

bool
scd_subject_is_mentioned(const ScdSubject *subject, const char *text)
{
	for (int i = 0; i < list_length(subject->aliases); i++)
		if (scd_text_mentions(text, ((const ScdAlias *) list_nth(subject->aliases, i))->words))
			return true;
	return subject->aliases == NIL;
}

/* A time has too many spellings to look for, unless the key has nothing else. */
static List *
words_of(const ScdDimension *dim, const ScdRow *key)
{
	List *words = NIL;
	List *times = NIL;

	for (int i = 0; i < dim->key.count; i++)
	{
		Oid type = dim->columns[dim->key.positions[i]].type;
		char *text = scd_value_text(type, key->values[dim->key.positions[i]]);
		bool is_preferred;
		char category;

		get_type_category_preferred(type, &category, &is_preferred);
		if (category == TYPCATEGORY_DATETIME)
			times = lappend(times, text);
		else
			words = lappend(words, text);
	}
	return words ? words : times;
}

static void
add_alias(Search *search, const ScdRow *key, int64 last)
{
	const ScdDimension *dim = search->subject.dim;
	MemoryContext caller;
	ScdAlias *alias;

	if (scd_row_key_is_null(dim, key))
		return;
	for (int i = 0; i < list_length(search->subject.aliases); i++)
	{
		alias = list_nth(search->subject.aliases, i);
		if (alias->first < search->revision && scd_rows_equal(dim, dim->key, alias->key, key))
		{
			search->must_repeat |= last > Max(alias->last, search->revision - 1);
			alias->last = Max(alias->last, last);
			return;
		}
	}
	search->must_repeat |= last >= search->revision;
	caller = MemoryContextSwitchTo(search->context);
	alias = palloc(sizeof(ScdAlias));
	*alias = SCD_ALIAS(scd_row_project(dim, key, dim->key), last);
	search->subject.aliases = lappend(search->subject.aliases, alias);
	scd_parser_seek(search->versions, key);
	MemoryContextSwitchTo(caller);
}

static void
follow_move(Search *search, const ScdRow *from, const ScdRow *to)
{
	const ScdSubject *subject = &search->subject;
	int64 revision = search->revision;
	bool is_undone = search->oldest_restored < revision;

	if (scd_rows_equal(subject->dim, subject->dim->key, from, to))
		return;
	/* Handovers keep their keys, and so no longer lead to versions that were moved. */
	if (subject->has_stretches && (scd_subject_owns(subject, from, revision, SCD_ANY_TIME) ||
								   scd_subject_owns(subject, to, revision, SCD_ANY_TIME)))
		scd_refuse_to_follow(subject->dim, "Its key changed in the source, and scd_rekey or an "
										   "UPDATE moved the versions of one of its keys.");
	if (scd_subject_owns(subject, to, revision, SCD_ANY_TIME))
		add_alias(search, from, (is_undone ? search->last_restore : revision) - 1);
	else if (is_undone && scd_subject_owns(subject, from, revision, SCD_ANY_TIME))
		add_alias(search, to, search->last_restore - 1);
	else if (search->is_rekey)
		for (int i = search->fixed; i < list_length(subject->aliases); i++)
		{
			ScdAlias *alias = list_nth(subject->aliases, i);

			if (scd_alias_holds(alias, revision, SCD_ANY_TIME) &&
				scd_rows_equal(subject->dim, subject->dim->key, alias->key, from))
				alias->first = revision;
		}
}

static void
follow_line(const ScdLine *line, void *argument)
{
	Search *search = argument;
	const ScdDimension *dim = search->subject.dim;
	const ScdRow *key = scd_key_of_line(dim, line, search->reads_moves);

	if (line->letter == SCD_LINE_BEFORE)
	{
		MemoryContext caller = MemoryContextSwitchTo(search->origin_context);

		MemoryContextReset(search->origin_context);
		search->origin = scd_row_project(dim, key, dim->key);
		MemoryContextSwitchTo(caller);
	}
	else if (line->letter == SCD_LINE_AFTER)
		follow_move(search, search->origin, key);
}

static void
follow_restore(Search *search, const char *target)
{
	search->last_restore = Max(search->last_restore, search->revision);
	search->oldest_restored = Min(search->oldest_restored, strtoi64(target, NULL, 10));
}

/* "logged" is the revision's row in the log, unless that was pruned. */
static void
follow_chunk(Search *search, const ScdRow *chunk, const ScdRow *logged)
{
	char relation = DatumGetChar(chunk->values[SCD_CHANGES_RELATION]);
	const char *operation = logged ? TextDatumGetCString(logged->values[SCD_LOG_OPERATION]) : "";
	bool is_restore = strcmp(operation, "RESTORE") == 0;

	search->is_rekey = relation == SCD_MOVES_BY_REKEY || strcmp(operation, "REKEY") == 0;
	search->reads_moves = scd_holds_moves(relation);
	search->has_handovers |= scd_holds_handovers(relation);
	if (relation == SCD_MOVES_UNDONE && !chunk->isnull[SCD_CHANGES_LINES])
		follow_restore(search, TextDatumGetCString(chunk->values[SCD_CHANGES_LINES]));
	else if (relation == SCD_KEYS_REDEFINED && !chunk->isnull[SCD_CHANGES_LINES])
		search->subject.keys_from =
			strtoi64(TextDatumGetCString(chunk->values[SCD_CHANGES_LINES]), NULL, 10);
	else if (search->reads_moves)
		scd_parse_chunk(search->moves, chunk, follow_line, search);
	/* Releases before 2.0 recorded no moves. */
	else if (relation == SCD_TABLE_DIMENSION && logged != NULL && !is_restore &&
			 search->revision > search->subject.dim->audit_from && strcmp(operation, "LOAD") != 0)
		scd_parse_chunk(search->versions, chunk, follow_line, search);
}

static void
follow_logged(Search *search, const ScdRow *logged)
{
	const char *target = scd_logged_text(scd_logged_arguments(logged), "revision");

	if (target && strcmp(TextDatumGetCString(logged->values[SCD_LOG_OPERATION]), "RESTORE") == 0)
		follow_restore(search, target);
}

static int64
revision_of(const ScdRow *row)
{
	return row ? DatumGetInt64(row->values[SCD_CHANGES_REVISION]) : -1;
}

static void
follow_revisions(Search *search, ScdReading reading)
{
	ScdRange *log = scd_range_begin(reading.dim->log_table, 0, PG_INT64_MAX, reading.snapshot);
	ScdRange *chunks =
		scd_range_begin(reading.dim->changes_table, 0, PG_INT64_MAX, reading.snapshot);
	const ScdRow *logged = scd_range_next(log, BackwardScanDirection);
	const ScdRow *chunk = scd_range_next(chunks, BackwardScanDirection);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd subject", ALLOCSET_DEFAULT_SIZES);

	search->last_restore = -1;
	search->oldest_restored = PG_INT64_MAX;
	search->must_repeat = false;
	MemoryContextSwitchTo(scratch);
	while ((search->revision = Max(revision_of(logged), revision_of(chunk))) >= 0)
	{
		if (revision_of(chunk) == search->revision)
		{
			follow_chunk(search, chunk, revision_of(logged) == search->revision ? logged : NULL);
			chunk = scd_range_next(chunks, BackwardScanDirection);
		}
		else
		{
			follow_logged(search, logged);
			logged = scd_range_next(log, BackwardScanDirection);
		}
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(search->context);
	scd_range_end(chunks);
	scd_range_end(log);
}

static void
find_taken_keys(const ScdSubject *subject, Snapshot snapshot)
{
	const ScdDimension *dim = subject->dim;
	const ScdAlias *given = linitial(subject->aliases);
	ScdTable *versions = scd_table_open(dim, SCD_TABLE_DIMENSION, SCD_FIRE_CONSTRAINTS);

	for (int i = 1; i < list_length(subject->aliases); i++)
	{
		ScdAlias *alias = list_nth(subject->aliases, i);

		scd_table_seek(versions, alias->key, SCD_NEVER, ForwardScanDirection, snapshot);
		alias->is_taken = scd_table_next(versions) != NULL &&
						  !scd_rows_equal(dim, dim->key, alias->key, given->key);
	}
	scd_table_close(versions);
}

static void
follow_handovers(Search *search, ScdReading reading)
{
	ScdSubject *subject = &search->subject;
	List *stretches = NIL;

	for (int i = 0; stretches == NIL && i < list_length(subject->aliases); i++)
		stretches = scd_stretches_find(reading, ((ScdAlias *) list_nth(subject->aliases, i))->key);
	if (stretches == NIL)
		return;
	subject->aliases = stretches;
	subject->has_stretches = true;
	for (int i = 0; i < list_length(stretches); i++)
		scd_parser_seek(search->versions, ((ScdAlias *) list_nth(stretches, i))->key);
	follow_revisions(search, reading);
}

ScdSubject
scd_subject_find(ScdReading reading, const ScdRow *key, bool for_all_time, bool whole_key)
{
	Search search = {{reading.dim, .keys_from = SCD_NEVER}, CurrentMemoryContext, for_all_time};
	ListCell *cell;
	int level;

	if (key == NULL)
		return search.subject;
	search.versions = scd_parser_make(reading.dim, SCD_TABLE_DIMENSION, true);
	search.moves = scd_parser_make(reading.dim, SCD_TABLE_MEMBERS, true);
	search.origin_context =
		AllocSetContextCreate(CurrentMemoryContext, "scd origin", ALLOCSET_SMALL_SIZES);
	level = scd_format_pin_settings();
	add_alias(&search, key, PG_INT64_MAX);
	do
		follow_revisions(&search, reading);
	while (search.must_repeat);
	if (list_length(search.subject.aliases) > 1)
		find_taken_keys(&search.subject, reading.snapshot);
	if (search.has_handovers && !whole_key)
		follow_handovers(&search, reading);
	foreach (cell, search.subject.aliases)
		((ScdAlias *) lfirst(cell))->words =
			words_of(reading.dim, ((ScdAlias *) lfirst(cell))->key);
	scd_format_unpin_settings(level);
	return search.subject;
}

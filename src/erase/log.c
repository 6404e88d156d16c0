/*
 * log.c
 *		Erases from the log what may tell of a subject, or of an actor.
 *
 * Comments, and what chose a load's rows, go from each revision that touched the
 * subject, or whose changes are not there to show. Any free text goes wherever it
 * has the key in it.
 */
#include "postgres.h"

#include "base/json.h"
#include "catalog/pg_type.h"
#include "erase/erasure.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "values/envelope.h"

typedef enum TextKind
{
	CHOOSES_ROWS,
	COMMENTS,
	NAMES_KEY,
	NAMES_ACTOR,
	OTHER_TEXT
} TextKind;

/* A member of a revision's details, or of their "arguments". */
typedef struct Member
{
	const char *name;
	bool is_argument;
	TextKind kind;
} Member;

static const Member members[] = {
	{"query", true, CHOOSES_ROWS},
	{"delete_when", true, CHOOSES_ROWS},
	{"reject_when", true, CHOOSES_ROWS},
	{"scope", true, CHOOSES_ROWS},
	{"old_key", true, NAMES_KEY},
	{"new_key", true, NAMES_KEY},
	{"missing_values", true, OTHER_TEXT},
	{"file", true, OTHER_TEXT},
	{"application_name", false, OTHER_TEXT},
	{"comment", false, COMMENTS},
	{"actor", false, NAMES_ACTOR},
	{"session_user", false, NAMES_ACTOR},
};

typedef struct Renaming
{
	const char *actor;
	const char *replacement;
} Renaming;

static const char *
text_of(const ScdRow *logged, const Member *member)
{
	return scd_logged_text(member->is_argument ? scd_logged_arguments(logged)
											   : scd_logged_details(logged),
						   member->name);
}

/* A NULL replacement removes the member. */
static ScdRow *
replaced(const ScdRow *logged, const Member *member, const char *replacement)
{
	Datum names[] = {CStringGetTextDatum("arguments"), CStringGetTextDatum(member->name)};
	Datum path =
		PointerGetDatum(construct_array(names + !member->is_argument, 1 + member->is_argument,
										TEXTOID, -1, false, TYPALIGN_INT));
	ScdRow *row = scd_row_copy(logged, SCD_LOG_COLUMNS);
	Datum *details = &row->values[SCD_LOG_DETAILS];

	if (replacement == NULL)
		*details = DirectFunctionCall2(jsonb_delete_path, *details, path);
	else
	{
		JsonbValue string = scd_json_string(replacement);

		*details =
			DirectFunctionCall4(jsonb_set, *details, path,
								JsonbPGetDatum(JsonbValueToJsonb(&string)), BoolGetDatum(false));
	}
	return row;
}

static bool
has_touched(const ScdErasure *erasure, const ScdRow *logged)
{
	int64 revision = DatumGetInt64(logged->values[SCD_LOG_REVISION]);

	return hash_search(erasure->touched, &revision, HASH_FIND, NULL) != NULL;
}

/* Without audit and in a pause, nothing shows whose rows a revision changed. */
static bool
may_have_touched(const ScdErasure *erasure, const ScdRow *logged)
{
	const ScdDimension *dim = erasure->reading.dim;
	int64 revision = DatumGetInt64(logged->values[SCD_LOG_REVISION]);
	const char *operation = TextDatumGetCString(logged->values[SCD_LOG_OPERATION]);

	return has_touched(erasure, logged) ||
		   ((revision <= dim->audit_from || dim->is_shard || scd_lacks_changes(logged)) &&
			revision > 0 && strcmp(operation, "FORGET") != 0);
}

static bool
tells_of_subject(const ScdErasure *erasure, const ScdRow *logged, const Member *member,
				 const char *text)
{
	const ScdSubject *subject = &erasure->subject;
	int64 revision = DatumGetInt64(logged->values[SCD_LOG_REVISION]);

	switch (member->kind)
	{
		case CHOOSES_ROWS:
			return may_have_touched(erasure, logged) || scd_subject_is_mentioned(subject, text) ||
				   scd_erased_cell_is_mentioned(erasure, text);
		/* Redacting every key is about a column, and not about anybody. */
		case COMMENTS:
			return subject->aliases != NIL &&
				   (revision != erasure->revision || scd_erasure_removes(erasure)) &&
				   (may_have_touched(erasure, logged) || scd_subject_is_mentioned(subject, text));
		case NAMES_KEY:
			return scd_erasure_removes(erasure) &&
				   (has_touched(erasure, logged) ||
					(may_have_touched(erasure, logged) && scd_subject_is_mentioned(subject, text)));
		case NAMES_ACTOR:
			return false;
		default:
			return scd_erasure_removes(erasure) && scd_subject_is_mentioned(subject, text);
	}
}

static ScdRow *
without_subject(ScdErasure *erasure, ScdRow *logged, void *unused)
{
	for (const Member *member = members; member < members + lengthof(members); member++)
	{
		const char *text = text_of(logged, member);

		if (text != NULL && tells_of_subject(erasure, logged, member, text))
			logged = replaced(logged, member, NULL);
	}
	return logged;
}

void
scd_erase_log(ScdErasure *erasure)
{
	scd_erasure_filter(erasure, SCD_TABLE_LOG, without_subject, NULL);
}

static ScdRow *
without_actor(ScdErasure *erasure, ScdRow *logged, void *argument)
{
	const Renaming *renaming = argument;
	List *words = list_make1(unconstify(char *, renaming->actor));
	ScdRow *row = logged;

	if (namestrcmp(DatumGetName(logged->values[SCD_LOG_USERNAME]), renaming->actor) == 0)
	{
		row = scd_row_copy(logged, SCD_LOG_COLUMNS);
		scd_row_set(row, SCD_LOG_USERNAME,
					DirectFunctionCall1(namein, CStringGetDatum(renaming->replacement)));
	}
	for (const Member *member = members; member < members + lengthof(members); member++)
	{
		const char *text = member->kind == NAMES_KEY ? NULL : text_of(row, member);

		if (text != NULL && member->kind == NAMES_ACTOR && strcmp(text, renaming->actor) == 0)
			row = replaced(row, member, renaming->replacement);
		else if (text != NULL && member->kind != NAMES_ACTOR && scd_text_mentions(text, words))
			row = replaced(row, member, NULL);
	}
	erasure->found |= row != logged;
	return row;
}

void
scd_erase_actor_in_log(ScdErasure *erasure, const char *actor, const char *replacement)
{
	scd_erasure_filter(erasure, SCD_TABLE_LOG, without_actor, &(Renaming){actor, replacement});
}

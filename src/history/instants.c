/*
 * instants.c
 *		Lists a key's known instants, for people.
 *
 * An instant can pass from one form to another, as from a mark to a version's start.
 * So every row that ever stood for it is taken from the audit, and the instant is
 * known since the first of an unbroken chain of them.
 */
#include "postgres.h"

#include "audit/past.h"
#include "history/history.h"
#include "history/times.h"
#include "layout/pack.h"
#include "utils/builtins.h"

#define BEFORE_AUDIT (-1)
#define STILL PG_INT64_MAX

/* The first that an instant has names it. */
typedef enum Kind
{
	START,
	END,
	MARK,
	SNAPSHOT,
	TRUNCATION
} Kind;

static const char *const kind_names[] = {"start", "end", "mark", "snapshot", "truncation"};

typedef struct Form
{
	TimestampTz at;
	Kind kind;
	int64 began;
	int64 ended;
	ScdRow *version; /* for the start of a present one */
} Form;

typedef struct Search
{
	const ScdDimension *dim;
	const ScdRow *key;
	MemoryContext context;
	List *forms;
} Search;

static void
add_form(Search *search, const ScdStay *stay, TimestampTz at, Kind kind)
{
	const ScdDimension *dim = search->dim;
	MemoryContext caller = MemoryContextSwitchTo(search->context);
	Form *form = palloc(sizeof(Form));

	*form =
		(Form){scd_period_cut(dim, at), kind, stay->began ? stay->began->revision : BEFORE_AUDIT,
			   stay->ended ? stay->ended->revision : STILL};
	if (kind == START && stay->ended == NULL)
		form->version = scd_row_project(dim, stay->row, dim->loaded);
	search->forms = lappend(search->forms, form);
	MemoryContextSwitchTo(caller);
}

static void
visit_version(const ScdStay *stay, void *argument)
{
	Search *search = argument;

	add_form(search, stay, scd_row_start(search->dim, stay->row), START);
	if (!scd_row_is_open(search->dim, stay->row))
		add_form(search, stay, scd_row_end(search->dim, stay->row), END);
}

static void
visit_mark(const ScdStay *stay, void *argument)
{
	Search *search = argument;
	const ScdDimension *dim = search->dim;
	ScdRow *key = scd_row_make(dim->desc->natts);

	scd_side_row_key(dim, stay->row, key);
	if (scd_rows_equal(dim, dim->key, key, search->key))
		add_form(search, stay, scd_mark_time(dim, stay->row), MARK);
}

static void
visit_state(const ScdStay *stay, void *argument)
{
	Search *search = argument;
	const ScdDimension *dim = search->dim;
	const char *name = TextDatumGetCString(stay->row->values[SCD_STATE_NAME]);

	if (strcmp(name, SCD_TRUNCATIONS) == 0)
		add_form(search, stay, scd_state_time(stay->row), TRUNCATION);
	else if (strcmp(name, SCD_SNAPSHOTS) == 0)
	{
		const ScdCell *cell = scd_cell_of_state(dim, stay->row);

		if (cell == NULL ||
			(cell->values && scd_rows_equal(dim, cell->columns, cell->values, search->key)))
			add_form(search, stay, scd_state_time(stay->row), SNAPSHOT);
	}
	else if (scd_is_pack(stay->row) && scd_can_pack(dim))
	{
		ScdPackKey key = scd_pack_key(dim, search->key);
		ScdPackReader reader = scd_pack_open(stay->row->values[SCD_STATE_PACKED], dim->key.count);

		while (scd_pack_read(&reader))
			if (scd_pack_keys_equal(reader.key, key))
				add_form(search, stay, reader.time, MARK);
	}
}

/* By time, and then from the present backward. */
static int
compare_forms(const ListCell *first, const ListCell *second)
{
	const Form *a = lfirst(first);
	const Form *b = lfirst(second);

	if (a->at != b->at)
		return a->at < b->at ? -1 : 1;
	if (a->ended != b->ended)
		return a->ended > b->ended ? -1 : 1;
	return (int) a->kind - (int) b->kind;
}

List *
scd_known_instants(ScdReading reading, const ScdRow *key)
{
	const ScdDimension *dim = reading.dim;
	Search search = {dim, key, CurrentMemoryContext};
	int64 horizon = dim->captures_changes || dim->paused_at > 0 ? dim->audit_from : STILL - 1;
	const ScdRow *version = NULL;
	List *instants = NIL;

	scd_visit_past(reading, (ScdPast){SCD_TABLE_DIMENSION, horizon, SCD_ALL_ROWS, key},
				   visit_version, &search);
	scd_visit_past(reading, (ScdPast){SCD_TABLE_MARKS, horizon, SCD_ALL_ROWS}, visit_mark, &search);
	scd_visit_past(reading, (ScdPast){SCD_TABLE_STATE, horizon, SCD_ALL_ROWS}, visit_state,
				   &search);
	list_sort(search.forms, compare_forms);
	for (int next = 0; next < list_length(search.forms);)
	{
		const Form *first = list_nth(search.forms, next);
		int64 since = STILL;
		ScdInstant *instant;

		for (; next < list_length(search.forms); next++)
		{
			const Form *form = list_nth(search.forms, next);

			if (form->at != first->at)
				break;
			if (form->ended >= since)
				since = Min(since, form->began);
		}
		if (first->ended != STILL)
			continue;
		instant = palloc(sizeof(ScdInstant));
		instant->kind =
			first->kind == START && version != NULL ? "change" : kind_names[first->kind];
		instant->version = version = first->kind <= END ? first->version : version;
		instant->at = first->at;
		instant->revision = (NullableDatum){Int64GetDatum(since), since == BEFORE_AUDIT};
		instants = lappend(instants, instant);
	}
	return instants;
}

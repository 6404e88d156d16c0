/*
 * scopes.c
 *		Erases the values by which scoped loads keep their times.
 *
 * A cell goes if the subject's rows can have lain in it, and no version lies in
 * it now. One that others share says nothing of the subject, and they need it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "erase/erasure.h"
#include "history/marks.h"
#include "layout/sharded.h"
#include "storage/scan.h"
#include "utils/fmgrprotos.h"
#include "utils/snapmgr.h"

typedef struct Verdict
{
	const char *scope;
	bool goes;
	List *words; /* the cell's values */
} Verdict;

static bool
may_hold_key(const ScdDimension *dim, const ScdCell *cell, const ScdRow *key)
{
	for (int i = 0; i < cell->columns.count; i++)
		if (dim->columns[cell->columns.positions[i]].role == SCD_ROLE_KEY &&
			!scd_rows_equal_at(dim, cell->columns.positions[i], cell->values, key))
			return false;
	return true;
}

static bool
concerns_subject(const ScdErasure *erasure, const ScdCell *cell)
{
	const ScdSubject *subject = &erasure->subject;
	bool has_erased_column = scd_erasure_removes(erasure);

	for (int i = 0; i < cell->columns.count; i++)
		has_erased_column |= bms_is_member(cell->columns.positions[i], erasure->columns);
	for (int i = 0; has_erased_column && i < list_length(subject->aliases); i++)
		if (may_hold_key(subject->dim, cell, ((ScdAlias *) list_nth(subject->aliases, i))->key))
			return true;
	return has_erased_column && subject->aliases == NIL;
}

static bool
holds_a_version(ScdReading reading, const ScdCell *cell)
{
	ScdScan *scan = scd_scan_begin(reading.dim->relid, reading.dim->desc, reading.snapshot);
	const ScdRow *version;

	do
		version = scd_scan_next(scan);
	while (version != NULL && !scd_rows_equal(reading.dim, cell->columns, cell->values, version));
	scd_scan_end(scan);
	return version != NULL;
}

bool
scd_erasure_takes_cell(ScdErasure *erasure, const ScdRow *state)
{
	const ScdCell *cell = scd_cell_of_state(erasure->reading.dim, state);
	const char *scope;
	MemoryContext caller;
	Verdict *verdict;

	/* The values of a column that is gone serve no load. */
	if (cell == NULL || cell->values == NULL)
		return cell != NULL;
	if (!concerns_subject(erasure, cell))
		return false;
	scope = scd_value_text(JSONBOID, state->values[SCD_STATE_SCOPE]);
	for (int i = 0; i < list_length(erasure->cells); i++)
	{
		verdict = list_nth(erasure->cells, i);
		if (strcmp(verdict->scope, scope) == 0)
			return verdict->goes;
	}
	verdict = MemoryContextAllocZero(erasure->context, sizeof(Verdict));
	verdict->goes = !holds_a_version(erasure->reading, cell);
	if (erasure->reading.dim->is_shard)
	{
		JsonbParseState *remark = NULL;

		verdict->goes &= scd_member_text(scd_served->request, psprintf("holds %s", scope)) == NULL;
		scd_member_add_text(&remark, "cell", scope);
		scd_member_add(&remark, "goes", verdict->goes);
		scd_served_remark(remark);
	}
	caller = MemoryContextSwitchTo(erasure->context);
	verdict->scope = pstrdup(scope);
	for (int i = 0; i < cell->columns.count; i++)
	{
		int position = cell->columns.positions[i];

		if (!cell->values->isnull[position])
			verdict->words =
				lappend(verdict->words, scd_value_text(erasure->reading.dim->columns[position].type,
													   cell->values->values[position]));
	}
	erasure->cells = lappend(erasure->cells, verdict);
	MemoryContextSwitchTo(caller);
	return verdict->goes;
}

bool
scd_erased_cell_is_mentioned(const ScdErasure *erasure, const char *text)
{
	for (int i = 0; i < list_length(erasure->cells); i++)
	{
		const Verdict *verdict = list_nth(erasure->cells, i);

		if (verdict->goes && verdict->words != NIL && scd_text_mentions(text, verdict->words))
			return true;
	}
	return false;
}

static bool
takes_cell(void *erasure, const ScdRow *state)
{
	return scd_erasure_takes_cell(erasure, state);
}

void
scd_erase_scopes(ScdErasure *erasure)
{
	/* A coordinator has no cells, but its log may name those that the shards have erased. */
	for (int i = 0; i < list_length(erasure->answers); i++)
		if (scd_member_integer(list_nth(erasure->answers, i), "goes"))
		{
			ScdRow *state = scd_row_make(SCD_STATE_COLUMNS);
			char *scope = scd_member_text(list_nth(erasure->answers, i), "cell");

			scd_row_set(state, SCD_STATE_SCOPE,
						DirectFunctionCall1(jsonb_in, CStringGetDatum(scope)));
			(void) scd_erasure_takes_cell(erasure, state);
		}
	PushActiveSnapshot(erasure->reading.snapshot);
	scd_history_forget_cells(erasure->reading.dim, takes_cell, erasure);
	PopActiveSnapshot();
}

/*
 * follow.c
 *		Keeps a dimension's versions the temporal join of its own history and its parents'.
 *
 * Reading coalesces touching versions that have equal type 2 values, so the rule
 * never takes a parent's boundary for an observation. Writing splits each edited
 * version again wherever a link's value changes. The stored rows thus depend on
 * the two histories alone, and not on the order in which they were loaded.
 *
 * Without history, a key has one version and its links go by their "at". A member
 * stays one row too, and holds the latest versions of its parents.
 */
#include "postgres.h"

#include "history/history.h"
#include "link/links.h"
#include "utils/datum.h"

/* A stored row that an edit replaces, or a row that it brings. */
typedef struct Piece
{
	ScdRow *row;
	TimestampTz start;
	TimestampTz end;
	const ScdEdit *edit;
	struct Piece *partner;
} Piece;

static ScdRow *
with_links(const ScdWriter *writer, const ScdRow *version, TupleTableSlot *found)
{
	ScdRow *row = scd_row_copy(version, writer->dim->desc->natts);

	for (int i = 0; i < writer->links.outputs.count; i++)
	{
		int position = writer->links.outputs.positions[i];
		const ScdColumn *column = &writer->dim->columns[position];
		Datum value = slot_getattr(found, i + 2, &row->isnull[position]);

		if (!row->isnull[position])
			row->values[position] = column->length == -1
										? PointerGetDatum(PG_DETOAST_DATUM_COPY(value))
										: datumCopy(value, column->by_value, column->length);
	}
	return row;
}

/* Of a parent's changes within one grain the last counts, as it does of observations. */
static List *
split(ScdWriter *writer, const ScdRow *version)
{
	const ScdDimension *dim = writer->dim;
	TimestampTz start = scd_row_start(dim, version);
	TimestampTz end = scd_row_end(dim, version);
	TimestampTz next = end;
	TupleTableSlot *found;
	List *rows = NIL;

	if (writer->lookup == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->context);

		writer->lookup = scd_parents_begin(dim);
		MemoryContextSwitchTo(caller);
	}
	scd_parents_seek(writer->lookup, dim, version);
	while ((found = scd_plan_next(writer->lookup)) != NULL)
	{
		bool isnull;
		TimestampTz at = DatumGetTimestampTz(slot_getattr(found, 1, &isnull));
		ScdRow *row;

		at = at == start ? at : scd_period_holds(dim, at) ? scd_period_cut(dim, at) : SCD_FOREVER;
		if (at >= next)
			continue;
		row = with_links(writer, version, found);
		if (rows != NIL && scd_rows_identical_in(dim, writer->links.outputs, row, llast(rows)))
			rows = list_delete_last(rows);
		else
			end = next;
		if (dim->has_history)
			scd_row_set_period(dim, row, at, end);
		rows = lappend(rows, row);
		next = at;
	}
	return rows;
}

static List *
add_piece(const ScdDimension *dim, List *pieces, ScdRow *row, const ScdEdit *edit)
{
	Piece *piece = palloc(sizeof(Piece));

	*piece = (Piece){row, scd_row_start(dim, row), scd_row_end(dim, row), edit};
	return lappend(pieces, piece);
}

static bool
overlap(const ScdDimension *dim, const ScdRow *a, const ScdRow *b)
{
	return scd_row_start(dim, a) < scd_row_end(dim, b) &&
		   scd_row_start(dim, b) < scd_row_end(dim, a);
}

static int
compare_starts(const ListCell *a, const ListCell *b)
{
	return timestamptz_cmp_internal(((Piece *) lfirst(a))->start, ((Piece *) lfirst(b))->start);
}

/* A merge join. A row whose start stays keeps its surrogate key, and else one that its edit moves. */
static void
pair(const ScdDimension *dim, const List *olds, const List *news, bool by_start)
{
	for (int o = 0, n = 0; o < list_length(olds) && n < list_length(news);)
	{
		Piece *old = list_nth(olds, o);
		Piece *new = list_nth(news, n);

		if (old->partner == NULL && new->partner == NULL &&
			(by_start ? old->start == new->start &&scd_rows_equal(dim, dim->key, old->row, new->row)
					  : old->edit == new->edit &&overlap(dim, old->row, new->row)))
		{
			old->partner = new;
			new->partner = old;
		}
		if (by_start ? old->start <= new->start : old->end <= new->end)
			o++;
		else
			n++;
	}
}

/* What belongs to a stored row, and not to the whole of its run, stays with that row. */
static void
continue_row(const ScdWriter *writer, const Piece *new)
{
	const ScdDimension *dim = writer->dim;
	const ScdRow *before = new->edit->before;
	const ScdRow *old = new->partner ? new->partner->row : NULL;

	for (int i = 0; i < dim->desc->natts; i++)
	{
		ScdRole role = dim->columns[i].role;
		bool is_own = role == SCD_ROLE_DERIVED ||
					  (i == dim->surrogate_key && dim->surrogate == SCD_SURROGATE_IDENTITY);
		bool is_untouched = role == SCD_ROLE_UNMANAGED && before != NULL &&
							scd_rows_identical_at(dim, i, before, new->edit->after);

		for (int j = 0; j < writer->links.outputs.count; j++)
			is_untouched &= writer->links.outputs.positions[j] != i;
		if (old != NULL && (is_own || is_untouched))
			scd_row_take(new->row, old, (ScdColumnList){1, &i});
		else if (is_own && (before != NULL || new->start != scd_row_start(dim, new->edit->after)))
			new->row->isnull[i] = true;
	}
}

static void
split_edits(ScdWriter *writer, ScdKeyChange *change, const List *stored)
{
	const ScdDimension *dim = writer->dim;
	int count = change->edits->count - change->from;
	ScdEdit *edits = palloc(count * sizeof(ScdEdit));
	List *olds = NIL;
	List *news = NIL;
	ListCell *cell;

	memcpy(edits, change->edits->items + change->from, count * sizeof(ScdEdit));
	change->edits->count = change->from;
	for (const ScdEdit *edit = edits; edit < edits + count; edit++)
	{
		const List *rows = edit->before == NULL ? NIL
						   : stored && scd_rows_equal(dim, dim->key, edit->before, linitial(stored))
							   ? stored
							   : scd_history_stored(writer, edit->before);
		const List *pieces = edit->after ? split(writer, edit->after) : NIL;

		foreach (cell, rows)
			if (overlap(dim, lfirst(cell), edit->before))
				olds = add_piece(dim, olds, lfirst(cell), edit);
		foreach (cell, pieces)
			news = add_piece(dim, news, lfirst(cell), edit);
	}
	list_sort(olds, compare_starts);
	list_sort(news, compare_starts);
	pair(dim, olds, news, true);
	pair(dim, olds, news, false);

	foreach (cell, olds)
		if (((Piece *) lfirst(cell))->partner == NULL)
			scd_edits_add(change->edits, ((Piece *) lfirst(cell))->row, NULL);
	foreach (cell, news)
	{
		const Piece *new = lfirst(cell);
		ScdRow *old = new->partner ? new->partner->row : NULL;

		continue_row(writer, new);
		if (old == NULL || !scd_rows_identical(dim, old, new->row))
			scd_edits_add(change->edits, old, new->row);
	}
}

static ScdRow *
with_latest_links(ScdWriter *writer, const ScdRow *version)
{
	ScdRow *row = scd_row_copy(version, writer->dim->desc->natts);

	scd_row_take(row, linitial(split(writer, version)), writer->links.outputs);
	return row;
}

/* Nothing is split, and a row whose links look up the same values keeps their results. */
static void
fill_edits(ScdWriter *writer, const ScdKeyChange *change)
{
	for (ScdEdit *edit = change->edits->items + change->from;
		 edit < change->edits->items + change->edits->count; edit++)
		if (edit->after != NULL &&
			(edit->before == NULL ||
			 !scd_rows_identical_in(writer->dim, writer->links.inputs, edit->before, edit->after)))
			edit->after = with_latest_links(writer, edit->after);
}

void
scd_follow_split(ScdWriter *writer, ScdKeyChange *change)
{
	ScdTimeline *timeline;

	if (change->edits->count == change->from)
		return;
	if (!writer->dim->has_history || change->is_member)
	{
		fill_edits(writer, change);
		return;
	}
	change->versions = scd_history_stored(writer, change->key);
	change->knows_versions = true;
	split_edits(writer, change, change->versions);
	if (change->timeline == NULL)
		return;
	timeline = palloc(sizeof(ScdTimeline));
	*timeline = *change->timeline;
	timeline->versions = timeline->versions ? change->versions : NIL;
	change->timeline = timeline;
}

ScdKeyChange
scd_follow_plan(ScdWriter *writer, const ScdRow *key)
{
	ScdKeyChange change = {key, palloc0(sizeof(ScdEdits)), .knows_versions = true,
						   .versions = scd_history_stored(writer, key)};
	List *runs = scd_follow_coalesce(writer->dim, change.versions);
	ListCell *cell;

	if (runs != NIL && scd_member_of(writer, key) != SCD_MEMBER_NONE)
	{
		ScdRow *row = with_latest_links(writer, linitial(runs));

		if (!scd_rows_identical(writer->dim, row, linitial(runs)))
			scd_edits_add(change.edits, linitial(runs), row);
		return change;
	}
	foreach (cell, runs)
		scd_edits_add(change.edits, lfirst(cell), lfirst(cell));
	split_edits(writer, &change, change.versions);
	return change;
}

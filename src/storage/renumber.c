/*
 * renumber.c
 *		Orders the writes that change version numbers.
 *
 * A unique index on the key and the number checks row by row, as the guard does,
 * and the two can ask for opposite orders. So the periods are changed first, under
 * the old numbers. Then rising numbers are written backward in time, falling ones
 * forward, and last the new rows.
 */
#include "postgres.h"

#include "storage/table.h"

/* Positive if the number rises. A null stands above all numbers. */
static int
renumbering(const ScdDimension *dim, const ScdEdit *edit)
{
	int position = dim->derived.version;
	int64 before;
	int64 after;

	if (edit->before == NULL || edit->after == NULL)
		return 0;
	before = edit->before->isnull[position] ? PG_INT64_MAX
											: scd_row_integer(dim, edit->before, position);
	after =
		edit->after->isnull[position] ? PG_INT64_MAX : scd_row_integer(dim, edit->after, position);
	return (after > before) - (after < before);
}

static bool
renumbers(const ScdTable *table, const ScdEdit *edits, int count)
{
	if (table->kind != SCD_TABLE_DIMENSION || table->dim->derived.version == SCD_NO_COLUMN)
		return false;
	for (int i = 0; i < count; i++)
		if (renumbering(table->dim, &edits[i]) != 0)
			return true;
	return false;
}

/* Some of the edits, with the place of each among all. */
typedef struct Stage
{
	ScdEdits edits;
	List *places;
} Stage;

static void
add_to_stage(Stage *stage, int place, ScdRow *before, ScdRow *after)
{
	scd_edits_add(&stage->edits, before, after);
	stage->places = lappend_int(stage->places, place);
}

/* Leaves each written row in its place in "written". */
static void
write_stage(ScdTable *table, Stage *stage, ScdRow **written)
{
	scd_table_write_steps(table, stage->edits.items, stage->edits.count);
	for (int i = 0; i < stage->edits.count; i++)
		written[list_nth_int(stage->places, i)] = stage->edits.items[i].after;
	*stage = (Stage){0};
}

static void
write_in_stages(ScdTable *table, ScdEdit *edits, int count)
{
	const ScdDimension *dim = table->dim;
	ScdColumnList number = {1, unconstify(int *, &dim->derived.version)};
	ScdRow **rows = palloc(count * sizeof(ScdRow *));
	Stage stage = {0};

	for (int i = 0; i < count; i++)
	{
		ScdEdit edit = edits[i];

		rows[i] = edit.before;
		if (renumbering(dim, &edit) != 0)
		{
			if (scd_row_start(dim, edit.before) == scd_row_start(dim, edit.after) &&
				scd_row_end(dim, edit.before) == scd_row_end(dim, edit.after))
				continue;
			edit.after = scd_row_copy(edit.after, table->ncolumns);
			scd_row_take(edit.after, edit.before, number);
		}
		if (edit.before != NULL)
			add_to_stage(&stage, i, edit.before, edit.after);
	}
	write_stage(table, &stage, rows);

	for (int i = count - 1; i >= 0; i--)
		if (renumbering(dim, &edits[i]) > 0)
			add_to_stage(&stage, i, rows[i], edits[i].after);
	for (int i = 0; i < count; i++)
		if (renumbering(dim, &edits[i]) < 0 || edits[i].before == NULL)
			add_to_stage(&stage, i, rows[i], edits[i].after);
	write_stage(table, &stage, rows);

	for (int i = 0; i < count; i++)
		edits[i].after = rows[i];
}

void
scd_table_write(ScdTable *table, ScdEdit *edits, int count)
{
	bool own_statement = !table->in_statement;

	if (!renumbers(table, edits, count))
	{
		scd_table_write_steps(table, edits, count);
		return;
	}
	if (own_statement)
		scd_table_begin_statement(table);
	write_in_stages(table, edits, count);
	if (own_statement)
		scd_table_end_statement(table);
}

void
scd_table_write_one(ScdTable *table, ScdRow *before, ScdRow *after)
{
	ScdEdit edit = {before, after};

	scd_table_write(table, &edit, 1);
}

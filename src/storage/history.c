/*
 * history.c
 *		Keeps the open versions of a tracked table's history for that table alone.
 */
#include "postgres.h"

#include "layout/rights.h"
#include "storage/table.h"
#include "utils/lsyscache.h"

void
scd_refuse_history_write(const ScdDimension *dim, const ScdRow *row)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			row ? errmsg("cannot change an open version of history %s", dim->name)
				: errmsg("cannot write to history %s directly", dim->name),
			row ? scd_errdetail_key(dim, row) : 0,
			errhint("Its open versions are the rows of \"%s\". Write to that table, or call "
					"scd_untrack first.",
					get_rel_name(dim->live_table)));
}

static const ScdRow *
open_side(const ScdDimension *dim, const ScdEdit *edit, bool after)
{
	const ScdRow *row = after ? edit->after : edit->before;

	return row && scd_row_is_open(dim, row) ? row : NULL;
}

/* Where equal neighbours merge or part, another edit of the key has the counterpart. */
static bool
has_counterpart(const ScdDimension *dim, const ScdEdit *edits, int count, int own, bool after)
{
	const ScdRow *row = open_side(dim, &edits[own], after);

	for (int i = 0; row != NULL && i < count; i++)
	{
		const ScdRow *other = open_side(dim, &edits[(own + i) % count], !after);

		if (other != NULL && scd_rows_equal(dim, dim->tracked, row, other))
			return true;
	}
	return row == NULL;
}

/* An open version may start earlier or later, and its derived columns may change. */
void
scd_require_same_present(const ScdDimension *dim, const ScdEdit *edits, int count)
{
	for (int i = 0; i < count; i++)
	{
		if (!has_counterpart(dim, edits, count, i, false))
			scd_refuse_history_write(dim, edits[i].before);
		if (!has_counterpart(dim, edits, count, i, true))
			scd_refuse_history_write(dim, edits[i].after);
	}
}

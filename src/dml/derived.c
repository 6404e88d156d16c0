/*
 * derived.c
 *		Derived columns under plain DML.
 *
 * Where DML makes versions, a row gets its values before it is written, so that
 * constraints and RETURNING see them. Direct edits can reach any versions of a key
 * in any order, so those keys are worked out when the statement has written all.
 */
#include "postgres.h"

#include "dml/dml.h"
#include "history/history.h"

/*
 * Writers that rewrite other versions would lock those in different orders. And a
 * revision that is numbered before its statement runs must not be overtaken.
 */
bool
scd_derived_needs_turns(const ScdDimension *dim)
{
	const ScdDeriver *deriver;

	if (!scd_derives(dim))
		return false;
	if (dim->derived.revision != SCD_NO_COLUMN)
		return true;
	if (!dim->versions_dml && OidIsValid(dim->live_table))
		return false;
	deriver = scd_deriver_begin(dim, 0);
	return dim->versions_dml ? scd_derive_rewrites(deriver) : deriver->reads_neighbours;
}

void
scd_derived_begin(ScdFrame *frame)
{
	if (frame->dim->derived.revision != SCD_NO_COLUMN)
		frame->trail = scd_trail_begin(frame->dim);
	frame->deriver = scd_deriver_begin(frame->dim, frame->trail ? frame->trail->revision : 0);
	if (frame->deriver != NULL)
		frame->deriver->keeps_lastval = true;
}

void
scd_derived_prepare(ScdStatement *statement, const ScdEdit *edit)
{
	const ScdDimension *dim = statement->frame->dim;
	const ScdDeriver *deriver = statement->frame->deriver;
	ScdRow *row = edit->after;
	ScdAround around = {.row = row, .last = row};
	bool is_new;

	if (row == NULL || scd_row_key_is_null(dim, row))
		return;
	if (edit->before)
		scd_row_take(row, edit->before, dim->type0);
	if (edit->before && scd_rows_identical(dim, edit->before, row))
		return;

	/* A row that is not new has the derived values of the version that it stands for. */
	is_new = edit->before ? scd_row_start(dim, row) > scd_row_start(dim, edit->before)
						  : statement->displaced == NULL;
	for (int i = 0; is_new && i < dim->derived.columns.count; i++)
		row->isnull[dim->derived.columns.positions[i]] = true;
	around.stored = is_new ? NULL : row;
	if (is_new && edit->before)
		around.previous = edit->before;
	else if (deriver->reads_neighbours)
		around.previous =
			scd_version_from(statement->writer, row, scd_time_before(dim, scd_row_start(dim, row)));
	around.earliest = around.previous ? around.previous : row;
	/* The row will conflict, and ON CONFLICT must see the values that it was given. */
	if (edit->before == NULL && scd_row_is_open(dim, around.earliest))
		around.earliest = row;
	for (ScdBasis basis = 0; basis < SCD_BASES; basis++)
		scd_derive_row(deriver, basis, &around);
}

void
scd_derived_close(ScdStatement *statement, const ScdEdit *edit, ScdRow *closed)
{
	ScdAround around = {.row = closed,
						.stored = edit->before,
						.last = edit->after ? edit->after : closed,
						.earliest = closed};

	scd_derive_row(statement->frame->deriver, SCD_BY_KEY, &around);
	scd_derive_row(statement->frame->deriver, SCD_BY_WRITE, &around);
}

void
scd_derived_follow(ScdStatement *statement, const ScdEdit *edit)
{
	const ScdDimension *dim = statement->frame->dim;
	ScdEdits edits = {0};
	const ScdRow *row = edit->before ? edit->before : edit->after;
	TimestampTz start = scd_row_start(dim, row);

	if (!scd_derive_rewrites(statement->frame->deriver))
		return;
	if (edit->after)
		start = Min(start, scd_row_start(dim, edit->after));
	scd_history_complete(statement->writer, (ScdKeyChange){row, &edits, .suspect_from = &start});
	statement->frame->may_overlap |= edits.count > 0;
	scd_writer_write(statement->writer, SCD_TABLE_DIMENSION, &edits);
}

void
scd_derived_note(ScdStatement *statement, const ScdEdit *edit)
{
	const ScdDimension *dim = statement->frame->dim;
	ScdEdit noted = *edit;

	if (statement->touched == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(statement->context);

		statement->touched = scd_touched_begin(statement->frame->deriver);
		MemoryContextSwitchTo(caller);
	}
	if (edit->after != NULL && scd_edit_ends_member(statement->writer, edit))
		scd_row_set_inferred(dim, noted.after = scd_row_copy(edit->after, dim->desc->natts), false);
	scd_touched_add(statement->touched, statement->writer, &noted);
}

/* By a writer of its own: the statement's would leave foreign keys to a query that may be over. */
void
scd_derived_finish(ScdStatement *statement)
{
	MemoryContext caller = MemoryContextSwitchTo(statement->context);
	ScdWriter *writer = scd_writer_begin(statement->frame->dim, SCD_WRITE_QUIETLY, NULL);

	writer->nets = statement->frame->nets;
	statement->frame->may_overlap = true;
	scd_touched_finish(statement->touched, writer);
	scd_writer_end(writer);
	MemoryContextSwitchTo(caller);
}

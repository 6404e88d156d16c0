/*
 * edits.c
 *		What follows an edit of the stored rows, while DML makes no versions.
 *
 * The flag follows the period. That is a second write, so that RETURNING and the
 * user's triggers see the row as the statement gave it.
 *
 * Marks follow a version to its new key: those within its period, and all that
 * are left once the old key has no version.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "audit/net.h"
#include "dml/dml.h"
#include "history/marks.h"
#include "layout/rights.h"
#include "replication/logicalworker.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

static void
follow_period(ScdStatement *statement, const ScdEdit *edit, bool assigns_flag)
{
	const ScdDimension *dim = statement->frame->dim;
	ScdRow *row = edit->after;
	NullableDatum flag = scd_row_flag(dim, row);
	bool is_open = scd_row_is_open(dim, row);
	ScdRow *model;
	ScdRow *flagged;

	if (dim->period.flag == SCD_NO_COLUMN || (!flag.isnull && DatumGetBool(flag.value) == is_open))
		return;
	/* In an insertion, "open" cannot be told from the column's default. */
	if (edit->before ? assigns_flag : is_open && !flag.isnull)
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("column \"%s\" of dimension %s was set against the period of its row",
					   dim->columns[dim->period.flag].name, dim->name),
				scd_errdetail_key(dim, row),
				errhint("scd goes by the period. Set \"%s\", and the flag follows.",
						dim->columns[dim->period.to].name));
	/* A nested statement may have changed the row again, and has then seen to it. */
	if ((edit->before && scd_row_is_open(dim, edit->before) == is_open) ||
		!scd_table_shows(scd_writer_versions(statement->writer), row, SnapshotSelf))
		return;
	model = scd_row_copy(row, dim->desc->natts);
	flagged = scd_row_copy(row, dim->desc->natts);
	scd_row_set_period(dim, model, scd_row_start(dim, row), scd_row_end(dim, row));
	scd_row_take(flagged, model, (ScdColumnList){1, unconstify(int *, &dim->period.flag)});
	statement->frame->may_overlap = true;
	/* A command cannot update a row that it wrote. */
	CommandCounterIncrement();
	scd_writer_write_one(statement->writer, SCD_TABLE_DIMENSION, row, flagged);
}

void
scd_note_move(ScdFrame *frame, const ScdEdit *edit)
{
	MemoryContext caller = MemoryContextSwitchTo(frame->context);
	ResourceOwner owner = CurrentResourceOwner;

	CurrentResourceOwner = frame->owner;
	if (frame->rekeyed == NULL)
		frame->rekeyed = scd_nets_begin(frame->dim);
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(caller);
	scd_nets_add(frame->rekeyed, SCD_TABLE_DIMENSION, edit, 1);
}

static void
follow_row(ScdStatement *statement, const ScdEdit *edit)
{
	const ScdDimension *dim = statement->frame->dim;
	const ScdRow *before = edit->before;
	ScdExtent extent = SCD_ALL_OF(before);

	if (scd_edit_ends_member(statement->writer, edit))
	{
		statement->frame->may_overlap = true;
		scd_member_set(statement->writer, before ? before : edit->after, SCD_MEMBER_NONE);
	}
	/* A dimension that follows another merges the versions that an edit makes equal. */
	if (before != NULL && edit->after != NULL && statement->frame->moves != NULL &&
		dim->has_history && !scd_rows_equal(dim, dim->type2, before, edit->after) &&
		scd_links_of(dim).is_child)
	{
		statement->frame->may_overlap = true;
		scd_history_mark_ends(statement->writer, edit->after);
	}
	if (before == NULL || edit->after == NULL ||
		scd_rows_equal(dim, dim->key, before, edit->after) || scd_row_key_is_null(dim, before) ||
		scd_row_key_is_null(dim, edit->after))
		return;
	if (scd_version_from(statement->writer, before, SCD_FOREVER) != NULL)
		extent = (ScdExtent){before, scd_row_start(dim, before), scd_row_end(dim, before)};
	statement->frame->may_overlap = true;
	scd_note_move(statement->frame, edit);
	scd_history_move(statement->writer, extent, edit->after);
}

/* An update that leads to another partition is reported as a deletion, and then an insertion. */
void
scd_follow_edit(ScdStatement *statement, ScdEdit edit, bool departs, bool assigns_flag)
{
	const ScdDimension *dim = statement->frame->dim;
	HeapTuple departed = statement->departed;

	/* A subscriber receives what followed on the publisher. */
	if (IsLogicalWorker())
		return;
	statement->departed = departs ? scd_statement_keep_row(statement, edit.before) : NULL;
	if (departed != NULL && edit.before == NULL)
	{
		scd_note_arrival(dim->relid);
		edit.before = scd_row_make(dim->desc->natts);
		heap_deform_tuple(departed, dim->desc, edit.before->values, edit.before->isnull);
		assigns_flag = dim->period.flag != SCD_NO_COLUMN &&
					   !scd_rows_identical_at(dim, dim->period.flag, edit.before, edit.after);
	}
	if (statement->frame->deriver != NULL)
		scd_derived_note(statement, &edit);
	if (!departs)
		follow_row(statement, &edit);
	if (edit.after != NULL && dim->has_history)
		follow_period(statement, &edit, assigns_flag);
	if (departed != NULL)
		heap_freetuple(departed);
}

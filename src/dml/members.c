/*
 * members.c
 *		Reserved and inferred members, under plain DML.
 *
 * As in a load, new values take an inferred member over, and "gone" leaves any
 * member alone. A reserved one is overwritten. Where DML makes no versions, a
 * member lasts only as long as its row stays what it was made for.
 */
#include "postgres.h"

#include "dml/members.h"
#include "dml/refusals.h"
#include "dml/version.h"
#include "dml/when.h"
#include "dml/written.h"
#include "history/history.h"

bool
scd_member_before(ScdStatement *statement, const ScdEdit *edit)
{
	const ScdFrame *frame = statement->frame;
	const ScdDimension *dim = frame->dim;
	ScdMember member =
		edit->before ? scd_member_of(statement->writer, edit->before) : SCD_MEMBER_NONE;
	ScdEdits edits = {0};

	if (member == SCD_MEMBER_NONE || edit->after == NULL)
		return member != SCD_MEMBER_NONE;
	scd_require_same_version(dim, edit);
	if (member == SCD_MEMBER_INFERRED &&
		!scd_rows_equal(dim, dim->loaded, edit->before, edit->after))
	{
		ScdMoment moment =
			scd_choose_moment(statement, edit->before, scd_row_start(dim, edit->before), NULL);
		ScdTimelineEdits first = scd_consult_timeline(statement, NULL, edit->after, false, &moment);

		scd_written_note(statement->frame, edit->before, moment.exact);
		scd_writer_put_marks(statement->writer, &first);
		scd_row_set_period(dim, edit->after, moment.at, SCD_FOREVER);
		scd_row_set_inferred(dim, edit->after, false);
	}
	scd_edits_add(&edits, edit->before, edit->after);
	scd_history_complete(statement->writer,
						 (ScdKeyChange){edit->before, &edits, .knows_versions = true,
										.versions = list_make1(edit->before)});
	return true;
}

bool
scd_member_after(ScdStatement *statement, const ScdEdit *edit)
{
	const ScdDimension *dim = statement->frame->dim;

	if (edit->before == NULL || edit->after == NULL ||
		scd_member_of(statement->writer, edit->before) == SCD_MEMBER_NONE)
		return false;
	scd_writer_audit(statement->writer, edit->before, edit->after);
	if (scd_row_start(dim, edit->after) != scd_row_start(dim, edit->before))
		scd_member_set(statement->writer, edit->before, SCD_MEMBER_NONE);
	return true;
}

bool
scd_edit_ends_member(ScdStatement *statement, const ScdEdit *edit)
{
	const ScdDimension *dim = statement->frame->dim;
	const ScdRow *row = edit->before ? edit->before : edit->after;
	ScdMember member =
		scd_row_key_is_null(dim, row) ? SCD_MEMBER_NONE : scd_member_listed(statement->writer, row);

	if (member == SCD_MEMBER_NONE || edit->before == NULL || edit->after == NULL)
		return member != SCD_MEMBER_NONE;
	return !scd_row_is_open(dim, edit->after) ||
		   (member == SCD_MEMBER_INFERRED &&
			(scd_row_start(dim, edit->after) != scd_row_start(dim, edit->before) ||
			 !scd_rows_equal(dim, dim->loaded, edit->before, edit->after)));
}

/*
 * members.c
 *		Where DML makes no versions, a member lasts only as long as its row stays what it was made for.
 */
#include "postgres.h"

#include "dml/members.h"
#include "history/history.h"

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

/*
 * refusals.c
 *		The writes that would edit history rather than add to it.
 */
#include "postgres.h"

#include "dml/refusals.h"
#include "layout/period.h"
#include "layout/rights.h"

void
scd_require_open_period(const ScdDimension *dim, const ScdRow *inserted)
{
	NullableDatum flag = scd_row_flag(dim, inserted);

	if (!scd_row_is_open(dim, inserted) || (!flag.isnull && !DatumGetBool(flag.value)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot insert a closed version into dimension %s", dim->name),
				scd_errdetail_key(dim, inserted),
				errhint("Leave the period columns out, or load past events with scd_merge. To "
						"edit history directly, call scd_disable_triggers first."));
}

void
scd_require_same_version(const ScdDimension *dim, const ScdEdit *update)
{
	for (int i = 0; i < dim->desc->natts; i++)
	{
		if (scd_column_traits(dim, i)->freedom == SCD_SET_NOWHERE &&
			!scd_rows_equal_at(dim, i, update->before, update->after))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot change column \"%s\" of dimension %s", dim->columns[i].name,
						   dim->name),
					scd_errdetail_key(dim, update->before),
					errhint("%s To edit history directly, call scd_disable_triggers first.",
							dim->columns[i].role == SCD_ROLE_KEY
								? "Delete the old key and insert the new one."
								: "The versioning triggers set this column."));
	}
}

/*
 * derived.c
 *		Finds the derived, type 0 and type1_all values that do not follow from the rows.
 *
 * The rows are sorted by key, and each key is derived afresh as in a dry run.
 */
#include "postgres.h"

#include "base/compat.h"
#include "base/release.h"
#include "derive/derive.h"
#include "funcapi.h"
#include "layout/rights.h"
#include "storage/scan.h"
#include "storage/sort.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_misderived);

static ScdSort *
sorted_rows(const ScdDimension *dim)
{
	List *order = scd_positions(dim->key);
	ScdSort *sort =
		scd_sort_begin(dim->desc, dim->has_history ? lappend_int(order, dim->period.from) : order);
	const ScdRow *row;

	/* Other rules report a row without a key or a start. */
	foreach_row (row, scd_scan_begin(dim->relid, dim->desc, GetActiveSnapshot()))
		if (!scd_row_key_is_null(dim, row) && !(dim->has_history && row->isnull[dim->period.from]))
			scd_sort_put(sort, row, NULL, 0);
	return sort;
}

/* A dry run draws no number, and so leaves a missing one as it is. */
static bool
is_wrong(const ScdDeriver *deriver, int number, const List *versions, const ScdEdits *edits)
{
	int position = deriver->dim->derived.items[number].position;
	ListCell *cell;

	foreach (cell, deriver->kinds[number]->lasts ? versions : NIL)
		if (((const ScdRow *) lfirst(cell))->isnull[position])
			return true;
	for (int i = 0; deriver->kinds[number]->basis != SCD_BY_WRITE && i < edits->count; i++)
		if (!scd_rows_identical_at(deriver->dim, position, edits->items[i].before,
								   edits->items[i].after))
			return true;
	return false;
}

static void
check_key(const ScdDeriver *deriver, List *versions, const ReturnSetInfo *result)
{
	const ScdDimension *dim = deriver->dim;
	const ScdRow *key = linitial(versions);
	TimestampTz from = SCD_NEVER;
	ScdEdits edits = {0};
	StringInfoData text;

	scd_derive(deriver, (ScdKeyChange){key, &edits, .knows_versions = true, .versions = versions,
									   .suspect_from = &from});
	for (int number = 0; number < dim->derived.count; number++)
	{
		if (!is_wrong(deriver, number, versions, &edits))
			continue;
		initStringInfo(&text);
		for (int i = 0; i < dim->key.count; i++)
			appendStringInfo(&text, "%s%s", i > 0 ? ", " : "",
							 scd_value_text(dim->columns[dim->key.positions[i]].type,
											key->values[dim->key.positions[i]]));
		tuplestore_putvalues(result->setResult, result->setDesc,
							 (Datum[]){CStringGetTextDatum(text.data),
									   CStringGetTextDatum(dim->columns[dim->derived.items[number]
																			.position]
															   .name)},
							 (bool[]){false, false});
	}
}

Datum
scd_misderived(PG_FUNCTION_ARGS)
{
	const ScdDimension *dim = scd_dimension_argument(fcinfo, 0);
	const ScdDeriver *deriver = scd_deriver_begin(dim, SCD_DRY_RUN);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd derived", ALLOCSET_DEFAULT_SIZES);
	const ScdRow *row;
	ScdSort *sort;

	if (!compat_owns_relation(dim->relid))
		scd_require_privileges(dim, ACL_SELECT);
	InitMaterializedSRF(fcinfo, 0);
	if (deriver == NULL)
		return (Datum) 0;
	sort = sorted_rows(dim);
	row = scd_sort_next(sort);
	while (row != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		List *versions = NIL;

		do
			versions = lappend(versions, scd_row_materialize(dim, row));
		while ((row = scd_sort_next(sort)) != NULL &&
			   scd_rows_equal(dim, dim->key, linitial(versions), row));
		check_key(deriver, versions, (ReturnSetInfo *) fcinfo->resultinfo);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	scd_sort_end(sort);
	return (Datum) 0;
}

/*
 * derived.c
 *		Derives afresh for keys whose rows were written without it.
 *
 * That is so after a direct edit of stored versions, and when a table gains a
 * derived column. The rows are sorted by key, and each key is worked out once.
 */
#include "postgres.h"

#include "access/xact.h"
#include "audit/sharded.h"
#include "base/release.h"
#include "catalog/pg_type.h"
#include "history/history.h"
#include "history/members.h"
#include "link/links.h"
#include "storage/locks.h"
#include "storage/sort.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#define BATCH_BYTES (1024 * 1024UL)

SCD_FUNCTION_INFO(scd_derive_all);

/* A sorted row has the key and the derived columns, and then these. */
enum
{
	TOUCHED_START,
	TOUCHED_HAS_VALUES,
	TOUCHED_IS_STRANGER,
	TOUCHED_COLUMNS
};

struct ScdTouched
{
	ScdDeriver deriver;
	const ScdDimension *dim;
	ScdSort *sort;
	ScdRow *scratch;
};

ScdTouched *
scd_touched_begin(const ScdDeriver *deriver)
{
	const ScdDimension *dim = deriver->dim;
	ScdTouched *touched = palloc(sizeof(ScdTouched));

	touched->deriver = *deriver;
	touched->dim = dim;
	touched->sort =
		scd_sort_begin(scd_widen_desc(dim->desc, list_make3_oid(TIMESTAMPTZOID, BOOLOID, BOOLOID)),
					   lappend_int(scd_positions(dim->key), dim->desc->natts + TOUCHED_START));
	touched->scratch = scd_row_make(dim->desc->natts);
	return touched;
}

static void
put(ScdTouched *touched, const ScdRow *row, bool has_values, bool is_stranger)
{
	const ScdDimension *dim = touched->dim;
	Datum rest[] = {TimestampTzGetDatum(scd_row_start(dim, row)), BoolGetDatum(has_values),
					BoolGetDatum(is_stranger)};

	memset(touched->scratch->isnull, true, dim->desc->natts);
	scd_row_take(touched->scratch, row, dim->key);
	if (has_values)
		scd_row_take(touched->scratch, row, dim->derived.columns);
	scd_sort_put(touched->sort, touched->scratch, rest, TOUCHED_COLUMNS);
}

/* Whether a version has moved to another key, while one with its entity number stays behind. */
static bool
leaves_entity(ScdWriter *writer, const ScdEdit *edit)
{
	const ScdDimension *dim = writer->dim;
	int entity = SCD_NO_COLUMN;

	for (int i = 0; i < dim->derived.count; i++)
		if (OidIsValid(dim->derived.items[i].sequence))
			entity = dim->derived.items[i].position;
	if (entity == SCD_NO_COLUMN || edit->before == NULL ||
		scd_rows_equal(dim, dim->key, edit->before, edit->after))
		return false;
	for (const ScdRow *left = scd_version_from(writer, edit->before, SCD_FOREVER); left != NULL;
		 left = scd_table_next(scd_writer_versions(writer)))
		if (scd_rows_identical_at(dim, entity, left, edit->after))
			return true;
	return false;
}

void
scd_touched_add(ScdTouched *touched, ScdWriter *writer, const ScdEdit *edit)
{
	const ScdDimension *dim = touched->dim;
	ScdAround around = {.stored = edit->before};

	if (edit->before && edit->after && scd_rows_identical(dim, edit->before, edit->after))
		return;
	if (edit->before)
		put(touched, edit->before, false, false);
	if (edit->after == NULL)
		return;

	around.row = scd_row_copy(edit->after, dim->desc->natts);
	if (!dim->has_history && edit->before)
	{
		around.replaced = list_make1(edit->before);
		scd_derive_row(&touched->deriver, SCD_BY_PREVIOUS, &around);
	}
	scd_derive_row(&touched->deriver, SCD_BY_WRITE, &around);
	for (int i = 0; i < dim->derived.columns.count; i++)
	{
		int *position = &dim->derived.columns.positions[i];

		if (edit->before ? !scd_rows_identical_at(dim, *position, edit->before, edit->after)
						 : !edit->after->isnull[*position])
			scd_row_take(around.row, edit->after, (ScdColumnList){1, position});
	}
	put(touched, around.row, true, leaves_entity(writer, edit));
}

static TimestampTz
start_of(const ScdTouched *touched, const ScdRow *sorted)
{
	return DatumGetTimestampTz(sorted->values[touched->dim->desc->natts + TOUCHED_START]);
}

/* A trigger may have moved or removed the row since. */
static void
add_values(const ScdTouched *touched, const ScdRow *sorted, ScdEdits *edits)
{
	const ScdDimension *dim = touched->dim;
	ScdTable *table = touched->deriver.table;
	ScdRow *stored;
	ScdRow *row;

	scd_table_seek(table, sorted, start_of(touched, sorted), ForwardScanDirection, SnapshotSelf);
	stored = scd_table_next(table);
	if (stored == NULL || scd_row_start(dim, stored) != start_of(touched, sorted))
		return;
	row = scd_row_copy(stored, dim->desc->natts);
	scd_row_take(row, scd_row_materialize(dim, sorted), dim->derived.columns);
	scd_edits_add(edits, stored, row);
}

/* Returns the first row of the next key. */
static const ScdRow *
derive_key(ScdTouched *touched, const ScdRow *sorted, ScdEdits *edits)
{
	const ScdDimension *dim = touched->dim;
	TimestampTz first = start_of(touched, sorted);
	TimestampTz done = SCD_FOREVER;
	ScdKeyChange change = {scd_row_materialize(dim, sorted), edits, edits->count,
						   .suspect_from = &first};

	touched->deriver.strangers = NIL;
	for (; sorted && scd_rows_equal(dim, dim->key, change.key, sorted);
		 sorted = scd_sort_next(touched->sort))
	{
		if (DatumGetBool(sorted->values[dim->desc->natts + TOUCHED_IS_STRANGER]))
			touched->deriver.strangers =
				lappend(touched->deriver.strangers, scd_row_materialize(dim, sorted));
		if (!DatumGetBool(sorted->values[dim->desc->natts + TOUCHED_HAS_VALUES]) ||
			start_of(touched, sorted) == done)
			continue;
		done = start_of(touched, sorted);
		add_values(touched, sorted, edits);
	}
	scd_derive(&touched->deriver, change);
	return sorted;
}

void
scd_touched_finish(ScdTouched *touched, ScdWriter *writer)
{
	MemoryContext batch =
		AllocSetContextCreate(CurrentMemoryContext, "scd derived", ALLOCSET_DEFAULT_SIZES);
	const ScdRow *sorted = scd_sort_next(touched->sort);

	touched->deriver.table = scd_writer_versions(writer);
	touched->deriver.snapshot = SnapshotSelf;
	CommandCounterIncrement();
	while (sorted != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(batch);
		ScdEdits edits = {0};

		while (sorted != NULL && MemoryContextMemAllocated(batch, false) < BATCH_BYTES)
			sorted = derive_key(touched, sorted, &edits);
		scd_writer_write(writer, SCD_TABLE_DIMENSION, &edits);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(batch);
	}
	MemoryContextDelete(batch);
	scd_sort_end(touched->sort);
}

static void
derive_table(const ScdDimension *dim)
{
	ScdDetails *details = scd_details_begin();
	ScdWriter *writer = scd_writer_begin(dim, SCD_WRITE_QUIETLY, scd_trail_begin(dim));
	ScdTouched *touched = scd_touched_begin(writer->deriver);
	ScdRow *row;

	CommandCounterIncrement();
	PushCopiedSnapshot(GetLatestSnapshot());
	foreach_row (row, scd_writer_rows(writer, SCD_TABLE_DIMENSION))
	{
		bool is_inferred = dim->derived.inferred != SCD_NO_COLUMN && scd_is_member(writer, row) &&
						   scd_member_listed(writer, row) == SCD_MEMBER_INFERRED;

		if (is_inferred)
			scd_row_set_inferred(dim, row = scd_row_copy(row, dim->desc->natts), true);
		put(touched, row, is_inferred, false);
	}
	scd_touched_finish(touched, writer);
	scd_writer_end(writer);
	scd_trail_finish(writer->trail, "DERIVE", details);
	PopActiveSnapshot();
}

static void
derive_shards(const ScdDimension *dim)
{
	ScdDetails *details = scd_details_begin();
	ScdTrail *trail = scd_trail_begin(scd_shards_open(dim)->dim);

	(void) scd_trail_spread(trail,
							"SELECT 'null'::pg_catalog.jsonb FROM scd_internal.derive_all($1)",
							SCD_ALL_SHARDS);
	scd_trail_finish(trail, "DERIVE", details);
	scd_restate_distributed(trail->dim, trail->counts, 0, false);
}

/* Derives afresh for every key, as one revision. */
Datum
scd_derive_all(PG_FUNCTION_ARGS)
{
	const ScdDimension *dim = scd_dimension_argument(fcinfo, 0);
	const char *operation = "filling derived columns";
	MemoryContext activity;

	scd_require_ownership(dim->relid);
	scd_require_idle(dim, operation);
	scd_lock_queue(dim->relid);
	dim = scd_lock_out_writers(dim->relid);
	activity = scd_activity_begin(dim, operation, GetCurrentCommandId(false));
	if (dim->is_sharded)
		derive_shards(dim);
	else if (scd_derives(dim))
		derive_table(dim);
	MemoryContextDelete(activity);
	PG_RETURN_VOID();
}

/*
 * restore.c
 *		Makes the stores of a dimension what they were at a revision.
 *
 * Rows that have come since the revision must go, and those that have gone must
 * come back. One of each with the same identity key, or else the same locator,
 * make an update, or nothing if they are identical.
 */
#include "postgres.h"

#include "access/table.h"
#include "audit/past.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "derive/derive.h"
#include "history/history.h"
#include "storage/sort.h"
#include "utils/rel.h"

/* A difference is the row's columns, then these. */
enum
{
	DIFFERENCE_IS_WANTED,
	DIFFERENCE_TID,
	DIFFERENCE_COLUMNS
};

typedef struct Differences
{
	const ScdDimension *dim;
	ScdDefaults *defaults; /* NULL for a side table */
	ScdDeriver *deriver;   /* likewise, and if no column is derived */
	ScdMoves *moves;	   /* likewise, and without links */
	int64 revision;
	TupleDesc desc;
	ScdSort *sort;
	int ncolumns;
	int identity_columns; /* at the head of the sort's order */
} Differences;

static void
add_difference(const ScdStay *stay, void *argument)
{
	Differences *differences = argument;
	const ScdRow *row = stay->row;
	Datum rest[DIFFERENCE_COLUMNS] = {[DIFFERENCE_IS_WANTED] = BoolGetDatum(stay->is_original),
									  [DIFFERENCE_TID] = PointerGetDatum(&row->tid)};

	/* It came and went. */
	if (!stay->is_original && stay->ended)
		return;
	if (stay->is_original)
		scd_refuse_misfits(stay->misfits, differences->desc, differences->dim,
						   differences->revision);
	if (stay->is_original && differences->defaults)
		row = scd_defaults_fill(differences->defaults, stay, differences->dim->audited.count);
	scd_sort_put(differences->sort, row, rest, DIFFERENCE_COLUMNS);
}

static Differences
find_differences(ScdReading reading, ScdTableKind kind, int64 revision)
{
	const ScdDimension *dim = reading.dim;
	Relation table = table_open(scd_table_relid(dim, kind), AccessShareLock);
	TupleDesc desc = scd_widen_desc(RelationGetDescr(table), list_make2_oid(BOOLOID, TIDOID));
	List *order = scd_positions(scd_format_locator(dim, kind));
	Differences differences = {.dim = dim,
							   .revision = revision,
							   .desc = desc,
							   .ncolumns = RelationGetNumberOfAttributes(table),
							   .identity_columns = list_length(order)};

	table_close(table, NoLock);
	if (kind == SCD_TABLE_DIMENSION)
		differences.defaults = scd_defaults_begin(dim, SCD_TO_STORE);
	if (kind == SCD_TABLE_DIMENSION && dim->surrogate == SCD_SURROGATE_IDENTITY)
	{
		order = lcons_int(dim->surrogate_key, order);
		differences.identity_columns = 1;
	}
	differences.sort = scd_sort_begin(desc, order);
	scd_visit_past(reading, (ScdPast){kind, revision, SCD_CHANGED_ROWS_WITH_TIDS}, add_difference,
				   &differences);
	if (differences.defaults)
		scd_defaults_end(differences.defaults);
	return differences;
}

static bool
is_wanted(const Differences *differences, const ScdRow *row)
{
	return DatumGetBool(row->values[differences->ncolumns + DIFFERENCE_IS_WANTED]);
}

/* "other" is NULL, or the same row on the other side of the edit. */
static void
undo_difference(const Differences *differences, ScdTransition *transition, const ScdRow *row,
				const ScdRow *other)
{
	const ScdRow *wanted = is_wanted(differences, row) ? row : other;
	const ScdRow *unwanted = wanted == row ? other : row;
	ScdRow stored;

	if (unwanted)
	{
		Datum tid = unwanted->values[differences->ncolumns + DIFFERENCE_TID];

		stored = (ScdRow){unwanted->values, unwanted->isnull, *(ItemPointer) DatumGetPointer(tid)};
	}
	if (differences->deriver && wanted)
		wanted = scd_derive_restored(differences->deriver, unwanted, wanted);
	scd_moves_add(differences->moves,
				  &(ScdEdit){unwanted ? &stored : NULL, unconstify(ScdRow *, wanted)}, false);
	scd_transition_edit(transition, unwanted ? &stored : NULL, wanted);
}

static void
restore_table(ScdReading reading, ScdTrail *trail, ScdTableKind kind, int64 revision,
			  ScdMoves *moves, ScdKeyRestorer restore_keys)
{
	Differences differences = find_differences(reading, kind, revision);
	ScdTransition *transition =
		scd_transition_begin(trail, kind,
							 kind == SCD_TABLE_DIMENSION ? SCD_FIRE_OBSERVERS
														 : SCD_FIRE_CONSTRAINTS);
	const ScdRow *row = scd_sort_next(differences.sort);

	differences.moves = moves;
	if (kind == SCD_TABLE_DIMENSION)
		differences.deriver = scd_deriver_begin(reading.dim, trail->revision);
	while (row != NULL)
	{
		const ScdRow *next = scd_sort_next(differences.sort);
		bool paired = next && is_wanted(&differences, row) != is_wanted(&differences, next) &&
					  scd_sort_ties(differences.sort, differences.identity_columns, row, next);

		undo_difference(&differences, transition, row, paired ? next : NULL);
		row = paired ? scd_sort_next(differences.sort) : next;
	}
	scd_sort_end(differences.sort);
	scd_transition_write(transition);
	if (moves != NULL && moves->links.is_parent)
	{
		scd_lock_links(reading.dim->relid, RowExclusiveLock);
		restore_keys(reading.dim, revision);
	}
	(void) scd_moves_restate(moves, false);
	scd_transition_end(transition);
}

/* Foreign keys onto the dimension have their own advice. */
static void
explain_constraint(void *unused)
{
	if (ERRCODE_TO_CATEGORY(geterrcode()) == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION &&
		geterrcode() != ERRCODE_FOREIGN_KEY_VIOLATION)
		errhint("Restored rows must meet today's constraints, also in columns that were added "
				"since, and need a partition. Drop the constraint for the restore, create the "
				"partition, or choose a later revision.");
}

void
scd_history_restore(ScdReading reading, ScdTrail *trail, int64 revision, ScdMoves *moves,
					ScdKeyRestorer restore_keys)
{
	ErrorContextCallback advice = {error_context_stack, explain_constraint};

	error_context_stack = &advice;
	if (!reading.dim->is_sharded)
		restore_table(reading, trail, SCD_TABLE_DIMENSION, revision, moves, restore_keys);
	error_context_stack = advice.previous;
	for (int i = 1; i < SCD_STORES; i++)
		restore_table(reading, trail, scd_stores[i], revision, NULL, NULL);
}

void
scd_derive_after_restore(const ScdDimension *dim, int64 revision)
{
	if (scd_derives(dim))
		(void) scd_query(SCD_MAY_WRITE, "SELECT scd_internal.derive_restored(%u, " INT64_FORMAT ")",
						 dim->relid, revision);
}

/*
 * moves.c
 *		Notes the keys and periods in which a writer's edits may have made links wrong.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "history/restate.h"
#include "layout/mirror.h"
#include "layout/period.h"
#include "miscadmin.h"
#include "replication/logicalworker.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

static ScdMoved
begin_notes(void)
{
	return (ScdMoved){tuplestore_begin_heap(false, false, work_mem),
					  .memory = AllocSetContextCreate(CurrentMemoryContext, "scd moved key",
													  ALLOCSET_SMALL_SIZES)};
}

ScdMoves *
scd_moves_begin(const ScdDimension *dim)
{
	ScdLinks links = scd_links_of(dim);
	int count = dim->key.count;
	ResourceOwner owner = CurrentResourceOwner;
	MemoryContext caller;
	ScdMoves *moves;

	/* A subscriber receives what followed on the publisher. */
	if (!(links.is_parent || links.is_child) || dim->is_sharded || IsLogicalWorker() ||
		scd_is_mirroring())
		return NULL;
	/* It outlasts the writer's own memory, and the portal of a trigger's statement. */
	caller = MemoryContextSwitchTo(AllocSetContextCreate(CurTransactionContext, "scd moves",
														 ALLOCSET_SMALL_SIZES));
	CurrentResourceOwner = CurTransactionResourceOwner;
	moves = palloc(sizeof(ScdMoves));
	*moves = (ScdMoves){dim,
						scd_links_of(dim),
						CurrentMemoryContext,
						scd_key_desc(dim, list_make2_oid(TIMESTAMPTZOID, TIMESTAMPTZOID)),
						false,
						begin_notes(),
						begin_notes()};
	namestrcpy(&TupleDescAttr(moves->desc, count)->attname, "scd_since");
	namestrcpy(&TupleDescAttr(moves->desc, count + 1)->attname, "scd_until");
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(caller);
	return moves;
}

void
scd_moves_store(const ScdMoves *moves, ScdMoved *notes)
{
	ScdColumnList key = moves->dim->key;
	Datum values[INDEX_MAX_KEYS + 2];
	bool nulls[INDEX_MAX_KEYS + 2] = {false};

	if (notes->last == NULL)
		return;
	for (int i = 0; i < key.count; i++)
		values[i] = notes->last->values[key.positions[i]];
	values[key.count] = TimestampTzGetDatum(notes->since);
	values[key.count + 1] = TimestampTzGetDatum(notes->until);
	tuplestore_putvalues(notes->rows, moves->desc, values, nulls);
	notes->last = NULL;
	MemoryContextReset(notes->memory);
}

/* Facts from before a key's first version point at that, so any may move when it comes or goes. */
static void
note(const ScdMoves *moves, ScdMoved *notes, const ScdRow *row, TimestampTz since,
	 TimestampTz until, bool may_be_first)
{
	const ScdDimension *dim = moves->dim;

	if (scd_row_key_is_null(dim, row))
		return;
	if (notes->last == NULL || !scd_rows_equal(dim, dim->key, notes->last, row))
	{
		MemoryContext caller;

		scd_moves_store(moves, notes);
		caller = MemoryContextSwitchTo(notes->memory);
		notes->last = scd_row_project(dim, row, dim->key);
		MemoryContextSwitchTo(caller);
		notes->since = SCD_FOREVER;
		notes->until = SCD_NEVER;
	}
	may_be_first &= since < notes->since;
	notes->since = may_be_first ? SCD_NEVER : Min(notes->since, since);
	notes->until = may_be_first ? SCD_FOREVER : Max(notes->until, until);
}

static bool
keeps(const ScdDimension *dim, const ScdEdit *edit, ScdColumnList columns)
{
	return scd_rows_identical_in(dim, columns, edit->before, edit->after);
}

/* An edit may be noted before its generated values are computed. */
static bool
keeps_copies(const ScdMoves *moves, const ScdEdit *edit)
{
	for (int i = 0; i < moves->links.copied.count; i++)
		if (moves->dim->columns[moves->links.copied.positions[i]].role == SCD_ROLE_GENERATED)
			return false;
	return keeps(moves->dim, edit, moves->links.copied);
}

void
scd_moves_add(ScdMoves *moves, const ScdEdit *edit, bool has_own_links)
{
	const ScdDimension *dim = moves ? moves->dim : NULL;
	const ScdRow *rows[] = {edit->before, edit->after};
	TimestampTz ends[2];
	bool stays;

	if (moves == NULL)
		return;
	for (int i = 0; i < 2; i++)
		ends[i] = rows[i] ? scd_row_end(dim, rows[i]) : SCD_NEVER;
	stays = edit->before && edit->after && keeps(dim, edit, dim->key) &&
			scd_row_start(dim, edit->before) == scd_row_start(dim, edit->after);
	if (moves->links.is_child && !has_own_links && edit->after != NULL &&
		!(stays && ends[0] == ends[1] && keeps(dim, edit, moves->links.inputs) &&
		  keeps(dim, edit, moves->links.outputs) && keeps(dim, edit, dim->type2)))
		note(moves, &moves->unlinked, edit->after, SCD_NEVER, SCD_FOREVER, false);
	if (!moves->links.is_parent || dim->surrogate == SCD_SURROGATE_NONE)
		return;
	if (stays && scd_rows_identical_at(dim, dim->surrogate_key, edit->before, edit->after) &&
		keeps_copies(moves, edit))
	{
		if (ends[0] != ends[1])
			note(moves, &moves->moved, edit->after, Min(ends[0], ends[1]), Max(ends[0], ends[1]),
				 false);
		return;
	}
	for (int i = 0; i < 2; i++)
		if (rows[i] != NULL)
			note(moves, &moves->moved, rows[i], scd_row_start(dim, rows[i]), ends[i], true);
}

void
scd_moves_add_all(ScdMoves *moves)
{
	if (moves != NULL)
		moves->is_all = true;
}

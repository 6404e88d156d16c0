/*
 * restate.c
 *		Incremental maintenance of links.
 *
 * A writer notes the key and the period of each edit. At its end, one statement for
 * each link joins those notes to the linked table, through the index on its business
 * key and time. A linked dimension has a writer too, so changes pass down a chain.
 *
 * Whoever looks up a version must either see a change, or be seen by its restating.
 * Loads of plain facts therefore hold the dimension's links lock, and a linked
 * dimension's writers are locked out before it is read. Both last until commit.
 */
#include "postgres.h"

#include "access/xact.h"
#include "base/compat.h"
#include "base/release.h"
#include "base/support.h"
#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "history/history.h"
#include "layout/rights.h"
#include "miscadmin.h"
#include "storage/locks.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

/* What the planner is told where an index serves: it cannot know how few rows lie in each period. */
#define FEW_KEYS 10

SCD_FUNCTION_INFO(scd_follow);
SCD_FUNCTION_INFO(scd_restate_linked);

/* The columns of scd_internal.restatements. */
enum
{
	STEP_FACT,
	STEP_KIND,
	STEP_IS_MANUAL,
	STEP_CAN_SEEK,
	STEP_MOVED_SQL,
	STEP_ALL_SQL,
	STEP_NEEDS_ALL_SQL,
	STEP_REACHES_SQL
};

/*
 * Brings distinct keys of a linked dimension in line with its parents, and counts the
 * rows. There is a revision only if some row changes.
 */
static int64
follow_keys(const ScdDimension *dim, Tuplestorestate *keys, bool dry_run)
{
	MemoryContext activity = scd_activity_begin(dim, "a restatement", GetCurrentCommandId(false));
	MemoryContext caller = MemoryContextSwitchTo(activity);
	ScdDetails *details = scd_details_begin();
	ScdOwnership ownership = scd_ownership_begin(dim->relid);
	ScdRow *key = scd_row_make(dim->desc->natts);
	ScdWriter *reader;
	ScdWriter *writer = NULL;
	const ScdRow *found;
	int64 count = 0;

	CommandCounterIncrement();
	PushCopiedSnapshot(GetLatestSnapshot());
	reader = scd_writer_begin(dim, SCD_WRITE_NOTHING, NULL);
	foreach_row (found, scd_scan_store(keys, scd_key_desc(dim, NIL)))
	{
		ScdKeyChange change;

		scd_side_row_key(dim, found, key);
		change = scd_follow_plan(reader, key);
		count += change.edits->count;
		if (change.edits->count == 0 || dry_run)
			continue;
		if (writer == NULL)
		{
			MemoryContext scratch = MemoryContextSwitchTo(activity);

			writer = scd_writer_begin(dim, SCD_WRITE_TRANSITION, scd_trail_begin(dim));
			MemoryContextSwitchTo(scratch);
		}
		scd_history_derive(writer, change);
		scd_writer_write(writer, SCD_TABLE_DIMENSION, change.edits);
	}
	scd_writer_end(reader);
	if (writer != NULL)
	{
		scd_writer_flush(writer);
		scd_trail_finish(writer->trail, "RESTATE", details);
		scd_ownership_relax(ownership, dim->relid);
		scd_writer_end(writer);
	}
	PopActiveSnapshot();
	scd_ownership_end(ownership);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(activity);
	return count;
}

/* Within SPI. The query gives distinct keys of the dimension. */
static int64
follow_query(const ScdDimension *dim, const char *sql, bool dry_run)
{
	Tuplestorestate *keys = tuplestore_begin_heap(false, false, work_mem);
	SPIExecuteOptions options = {.read_only = true, .dest = CreateDestReceiver(DestTuplestore)};
	ScdOwnership ownership = scd_ownership_begin(dim->relid);

	SetTuplestoreDestReceiverParams(options.dest, keys, CurrentMemoryContext, true, NULL, NULL);
	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	SPI_execute_extended(sql, &options);
	PopActiveSnapshot();
	scd_ownership_end(ownership);
	if (tuplestore_tuple_count(keys) > 0)
		return follow_keys(dim, keys, dry_run);
	tuplestore_end(keys);
	return 0;
}

static const ScdDimension *
lock_child(Oid relid)
{
	scd_lock_queue(relid);
	return scd_lock_out_writers(relid);
}

/* Connects to SPI, where the notes are the table "moved". */
static EphemeralNamedRelation
connect_with(const ScdMoves *moves, const ScdMoved *notes)
{
	EphemeralNamedRelation moved = palloc0(sizeof(EphemeralNamedRelationData));

	SPI_connect();
	moved->md.name = "moved";
	moved->md.tupdesc = moves->desc;
	moved->md.enrtype = ENR_NAMED_TUPLESTORE;
	moved->md.enrtuples = (double) tuplestore_tuple_count(notes->rows);
	moved->reldata = notes->rows;
	SPI_register_relation(moved);
	return moved;
}

static void
name_link(void *fact)
{
	errcontext("restating linked table \"%s\"", (char *) fact);
}

static int64
restate(const ScdMoves *moves, char **step)
{
	Oid fact = atooid(step[STEP_FACT]);
	const ScdDimension *child = strcmp(step[STEP_KIND], "plain") != 0 ? lock_child(fact) : NULL;
	EphemeralNamedRelation moved = connect_with(moves, &moves->moved);
	const char *sql = step[STEP_MOVED_SQL];
	ErrorContextCallback context = {error_context_stack, name_link, get_rel_name(fact)};
	int64 count = 0;

	error_context_stack = &context;
	if (step[STEP_CAN_SEEK][0] == 't')
		moved->md.enrtuples = Min(moved->md.enrtuples, FEW_KEYS);
	if (moves->is_all ||
		(step[STEP_NEEDS_ALL_SQL] && scd_link_execute(fact, step[STEP_NEEDS_ALL_SQL]) > 0))
		sql = step[STEP_ALL_SQL];
	else if (step[STEP_REACHES_SQL] && scd_link_execute(fact, step[STEP_REACHES_SQL]) == 0)
		sql = NULL;
	if (sql != NULL)
		count = child && child->has_history ? follow_query(child, sql, false)
											: (int64) scd_link_execute(fact, sql);
	error_context_stack = context.previous;
	SPI_finish();
	return count;
}

int64
scd_moves_restate(ScdMoves *moves, bool manual_links_too)
{
	int64 count = 0;
	ListCell *cell;

	if (moves == NULL || !moves->links.is_parent || (moves->moved.last == NULL && !moves->is_all))
		return 0;
	check_stack_depth();
	scd_moves_store(moves, &moves->moved);
	CommandCounterIncrement();
	foreach (cell, scd_link_rows("SELECT * FROM scd_internal.restatements(%u)", moves->dim->relid))
	{
		char **step = lfirst(cell);

		if ((step[STEP_IS_MANUAL][0] == 't' && !manual_links_too) ||
			(OidIsValid(moves->only_fact) && moves->only_fact != atooid(step[STEP_FACT])))
			continue;
		scd_lock_links(moves->dim->relid, RowExclusiveLock);
		count += restate(moves, step);
	}
	tuplestore_clear(moves->moved.rows);
	moves->is_all = false;
	return count;
}

void
scd_moves_end(ScdMoves *moves)
{
	if (moves == NULL)
		return;
	(void) scd_moves_restate(moves, false);
	if (moves->unlinked.last != NULL)
	{
		char **sql = linitial(scd_link_rows("SELECT scd_internal.distinct_keys_sql(%u, 'moved')",
											moves->dim->relid));

		scd_moves_store(moves, &moves->unlinked);
		(void) connect_with(moves, &moves->unlinked);
		(void) follow_query(moves->dim, sql[0], false);
		SPI_finish();
	}
	tuplestore_end(moves->moved.rows);
	tuplestore_end(moves->unlinked.rows);
	MemoryContextDelete(moves->context);
}

void
scd_writer_end(ScdWriter *writer)
{
	scd_writer_close(writer);
	if (writer->writing != SCD_WRITE_ROWS)
		scd_moves_end(writer->moves);
	if (writer->transition != NULL)
		scd_transition_end(writer->transition);
}

Datum
scd_follow(PG_FUNCTION_ARGS)
{
	const ScdDimension *dim = scd_dimension_argument(fcinfo, 0);
	bool dry_run = PG_GETARG_BOOL(1);
	int64 count;

	scd_require_privileges(dim, dry_run ? ACL_SELECT : ACL_SELECT | ACL_UPDATE);
	if (!dry_run)
		dim = lock_child(dim->relid);
	SPI_connect();
	count = follow_query(dim,
						 scd_first_field(scd_query(SCD_MAY_WRITE,
												   "SELECT scd_internal.doubtful_keys_sql(%u)",
												   dim->relid)),
						 dry_run);
	SPI_finish();
	PG_RETURN_INT64(count);
}

Datum
scd_restate_linked(PG_FUNCTION_ARGS)
{
	Oid fact = PG_GETARG_OID(1);
	ScdMoves *moves;

	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(fact)) || !compat_owns_relation(fact))
		scd_require_ownership(PG_GETARG_OID(0));
	moves = scd_moves_begin(scd_dimension_argument(fcinfo, 0));
	if (moves == NULL)
		PG_RETURN_VOID();
	if (PG_GETARG_BOOL(2))
		(void) scd_link_execute_rows(scd_query(SCD_MAY_WRITE,
											   "SELECT * FROM scd_internal.parted_facts(%u, %u)",
											   moves->dim->relid, fact));
	moves->only_fact = fact;
	scd_moves_add_all(moves);
	scd_moves_end(moves);
	PG_RETURN_VOID();
}

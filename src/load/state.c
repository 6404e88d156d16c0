/*
 * state.c
 *		A load's times: which it may have, and which it leaves for later loads.
 */
#include "postgres.h"

#include "load/stages.h"
#include "source/intake.h"

/* A load without a scope has one cell, which is NULL. */
static List *
cells_of(const ScdLoad *load)
{
	return load->scope ? load->scope->cells : list_make1(NULL);
}

void
scd_load_read_state(ScdLoad *load)
{
	const ScdOptions *options = &load->options;
	const char *fault = scd_load_time_fault(load, load->as_of);

	if (fault != NULL && !options->as_of.isnull)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("as_of %s %s", scd_time_text(load->as_of), fault),
				errhint("Check the time and its zone, or raise max_future."));
	if (options->kind == SCD_LOAD_PERIODS && !load->dim->has_history)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot load periods into dimension %s, which has scd_type 1",
					   load->dim->name),
				errhint("Select each key's present row with a query, and load that."));
	if (!options->scope.isnull)
		load->scope = scd_scope_read(load->dim, DatumGetJsonbP(options->scope.value));
	load->needs_order = options->kind == SCD_LOAD_SNAPSHOT
							? load->scope != NULL && !scd_cells_serve(load->scope)
							: options->kind != SCD_LOAD_EVENTS && options->kind != SCD_LOAD_PERIODS;
}

static void
require_order(const ScdLoad *load)
{
	TimestampTz last = SCD_NEVER;
	ListCell *cell;

	if (load->options.kind != SCD_LOAD_SNAPSHOT)
		last = scd_times_last(load->writer, load->scope ? SCD_LAST_AS_OF : SCD_LAST_SCOPED_AS_OF,
							  NULL);
	foreach (cell, cells_of(load))
	{
		TimestampTz time = scd_times_last(load->writer, SCD_LAST_AS_OF, lfirst(cell));

		last = Max(last, time);
	}
	if (load->as_of < last)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("as_of %s is earlier than that of a previous load of dimension %s",
					   scd_time_text(load->as_of), load->dim->name),
				errdetail("That load had as_of %s, and left no trace of its unchanged rows.",
						  scd_time_text(last)),
				load->options.kind == SCD_LOAD_SNAPSHOT
					? errhint("Give a later as_of. The snapshots of a scope can come in any order "
							  "only if its columns are in the business key.")
					: errhint("Give a later as_of. Only upserts with \"effective\" and snapshots "
							  "without it can come in any order."));
}

void
scd_load_read_times(ScdLoad *load)
{
	load->newest_snapshot = scd_times(load->writer)->newest_snapshot;
	load->marks_before = scd_times(load->writer)->marks_before;
	if (load->needs_order)
		require_order(load);
	else if (load->scope != NULL && load->options.kind == SCD_LOAD_SNAPSHOT)
	{
		TimestampTz shared = SCD_FOREVER;
		ListCell *cell;

		foreach (cell, cells_of(load))
		{
			TimestampTz time = scd_times_last(load->writer, SCD_SNAPSHOTS, lfirst(cell));

			shared = Min(shared, time);
		}
		load->newest_snapshot = Max(load->newest_snapshot, shared);
	}
}

void
scd_load_write_snapshot(ScdLoad *load, const ScdCell *cell, TimestampTz at)
{
	if (at >= load->marks_before &&
		(load->options.late != SCD_POLICY_SKIP ||
		 (at >= load->newest_snapshot && at >= scd_times_last(load->writer, SCD_SNAPSHOTS, cell))))
		scd_times_add_snapshot(load->writer, cell, at);
}

void
scd_load_write_times(ScdLoad *load)
{
	bool is_snapshot = load->options.kind == SCD_LOAD_SNAPSHOT;
	ListCell *cell;

	foreach (cell, cells_of(load))
		if (load->needs_order)
			scd_times_advance(load->writer, SCD_LAST_AS_OF, lfirst(cell), load->as_of);
		else if (is_snapshot)
			scd_load_write_snapshot(load, lfirst(cell), load->as_of);
	if (load->needs_order && load->scope != NULL && !is_snapshot)
		scd_times_advance(load->writer, SCD_LAST_SCOPED_AS_OF, NULL, load->as_of);
}

/*
 * merge.c
 *		scd_merge and scd_apply.
 *
 *	source.c	reads the source once
 *	intake.c	converts each row to an entry, by the names that binding.c matched
 *	diff.c		drops the entries that change nothing, and sorts the others
 *	settle.c	gives each key's history and entries to policy.c and the timeline
 *	batch.c		writes and audits the resulting edits
 *
 * The last three are a round (round.c). With as_of_column, stack.c runs many.
 * periods.c takes the place of settle.c where the rows are the history itself, and
 * lists.c adds the entries that complete_by implies.
 * On Citus, sharded.c has each shard run the load for its own keys.
 *
 * Other writers are locked out (see locks.c) before the clock is read and the
 * snapshot taken. So what a load reads stays true until it commits, and it
 * locks no rows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "base/release.h"
#include "internals/internals.h"
#include "layout/rights.h"
#include "layout/time_argument.h"
#include "load/stages.h"
#include "shard/call.h"
#include "source/intake.h"
#include "storage/lmgr.h"
#include "storage/locks.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_apply);
SCD_FUNCTION_INFO(scd_load);
SCD_FUNCTION_INFO(scd_merge);

typedef struct Call
{
	ScdLoad load;
	ScdDetails *details;
	ScdBinding *binding; /* NULL on a shard that is sent its entries */
	ScdStream *stream;
	ScdStack *stack;
	ScdLists *lists;
	ScdDiff *diff;		 /* NULL with a stack */
	ScdScatter *scatter; /* takes the place of both on a coordinator */
	NullableDatum revision;
	const char *plan;
	bool commits_next;
} Call;

static void
add_entry(void *context, const ScdRow *entry)
{
	Call *call = context;

	if (call->scatter != NULL)
		scd_scatter_add(call->scatter, entry);
	else if (call->stack != NULL)
		scd_stack_add(call->stack, entry);
	else
		scd_diff_add(call->diff, entry);
}

/* From the source, or from the coordinator. */
static void
take_entry(void *context, const ScdRow *entry)
{
	Call *call = context;

	if (call->lists != NULL)
		scd_lists_add(call->lists, entry);
	if (call->lists == NULL || scd_entry_kind(call->load.dim, entry) != SCD_ENTRY_REJECTED)
		add_entry(call, entry);
}

/* A bad row keeps its key from counting as absent. Without its time, it could be in any list. */
static void
take_bad_row(Call *call, const ScdIntakeRow *row)
{
	ScdLoad *load = &call->load;
	const ScdDimension *dim = load->dim;
	bool has_lists = !load->options.complete_by.isnull;

	if (row->nconverted < dim->key.count || !(has_lists || scd_covers_all_keys(&load->options) ||
											  load->options.kind == SCD_LOAD_PERIODS))
		return;
	if (has_lists && load->options.effective != NULL && row->nconverted == dim->key.count)
	{
		load->keyless++;
		return;
	}
	scd_entry_stamp(dim, row->entry, has_lists ? scd_entry_time(dim, row->entry) : load->as_of,
					SCD_ENTRY_REJECTED);
	take_entry(call, row->entry);
}

/* What a rewind left alone may have been corrected, rekeyed or erased since, and must stay so. */
static bool
outlived_rewind(const ScdLoad *load, const ScdIntakeRow *row)
{
	const ScdDimension *dim = load->dim;
	/* A snapshot is forgotten whole. A bad row may fail before its time, which follows the key. */
	int time = load->options.as_of_column ? SCD_ENTRY_AS_OF(dim) : SCD_ENTRY_AT(dim);

	return (row->event != NULL || row->nconverted > dim->key.count) &&
		   DatumGetTimestampTz(row->entry->values[time]) <
			   scd_time_instant(dim, load->options.replay_from.value);
}

static void
take_row(void *context, ScdIntakeRow *row)
{
	Call *call = context;
	ScdLoad *load = &call->load;

	if (!load->options.replay_from.isnull && outlived_rewind(load, row))
		return;
	if (row->fault == NULL && row->new_fields != NIL)
		row->fault = scd_drift_check_fields(call->binding, row);
	if (row->fault == NULL && load->scope != NULL)
		row->fault = scd_scoping_fault(load, row->entry);
	if (row->fault != NULL)
		scd_refuse_row(load, call->binding, row);
	if (call->stream != NULL)
		scd_stream_add(call->stream, row);
	else if (row->fault == NULL)
		take_entry(call, row->entry);
	else
		take_bad_row(call, row);
}

static void
read_clock(ScdLoad *load)
{
	Datum clock = TimestampTzGetDatum(GetCurrentTimestamp());

	if (scd_is_part(load))
	{
		load->as_of = scd_member_integer(DatumGetJsonbP(load->options.part.value), "as_of");
		load->latest_allowed =
			scd_member_integer(DatumGetJsonbP(load->options.part.value), "latest_allowed");
		return;
	}
	load->as_of = load->options.as_of.isnull
					  ? DatumGetTimestampTz(clock)
					  : scd_time_instant(load->dim, load->options.as_of.value);
	load->latest_allowed = DatumGetTimestampTz(DirectFunctionCall2(timestamptz_pl_interval, clock,
																   load->options.max_future.value));
}

static void
push_new_snapshot(void)
{
	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
}

static List *
add_columns(ScdLoad *load, ScdSource *source)
{
	List *fields;

	read_clock(load);
	push_new_snapshot();
	fields = scd_drift_add_columns(load, source);
	PopActiveSnapshot();
	load->added_columns = scd_dimension(load->dim->relid)->desc->natts - load->dim->desc->natts;
	load->dim = scd_dimension(load->dim->relid);
	return fields;
}

static void
read_source(Call *call, ScdSource *source)
{
	ScdLoad *load = &call->load;

	if (scd_is_part(load))
		scd_part_begin(load, call->stack);
	if (source != NULL)
	{
		call->binding = scd_bind(load, source);
		scd_drift_check_columns(call->binding);
	}
	call->stream = scd_stream_begin(load, call->binding, (ScdEntrySink){add_entry, call});
	if (source == NULL)
		scd_part_read(load, call->stream ? (ScdEntrySink){scd_stream_put, call->stream}
										 : (ScdEntrySink){take_entry, call});
	else if (call->scatter == NULL || !scd_scatter_in_place(call->scatter, call->binding))
		load->source_rows = scd_intake_run(call->binding, (ScdIntakeHooks){NULL, take_row, call});
	if (source != NULL)
		scd_drift_report_ignored(call->binding);
	scd_rejects_check_share(load);
	if (call->stream != NULL)
		scd_stream_finish(call->stream);
}

static void
merge_source(Call *call, ScdSource *source)
{
	ScdLoad *load = &call->load;

	if (load->options.as_of_column != NULL)
		call->stack = scd_stack_begin(load);
	else
		call->diff = scd_round_begin(load);
	call->lists = scd_lists_begin(load);
	read_source(call, source);
	if (call->lists != NULL)
		scd_lists_find_absent(call->lists, (ScdEntrySink){add_entry, call});

	scd_settle_prepare(load);
	if (call->stack != NULL)
		scd_details_add_json(call->details, "snapshots",
							 psprintf("%d", scd_stack_load(call->stack)));
	else
		scd_round_finish(load, call->diff, call->commits_next);
	if (call->lists != NULL)
		scd_lists_end(call->lists);
}

static void
finish_revision(Call *call)
{
	ScdLoad *load = &call->load;

	if (load->options.flow != NULL && !load->options.checkpoint.isnull)
		scd_checkpoint_store(load->writer,
							 scd_checkpoint_of_file(load->options.flow, load->options.file),
							 load->options.checkpoint);
	if (load->options.effective == NULL || load->options.kind == SCD_LOAD_DATED_SNAPSHOT)
		scd_details_add_time(call->details, "as_of", load->as_of);
	load->counts = load->trail->counts;
	call->revision = (NullableDatum){Int64GetDatum(load->trail->revision), false};
	scd_trail_finish(load->trail, "LOAD", call->details);
}

static char *
describe_plan(const Call *call, const ScdSource *source)
{
	const ScdLoad *load = &call->load;

	if (call->scatter != NULL)
		return scd_scatter_plan(call->scatter);
	return psprintf("%s\n%s", scd_source_explain(source),
					scd_covers_all_keys(&load->options)
						? "Then: compare with one scan of the dimension, sort the differences, and "
						  "look up each changed key in the index."
						: "Then: sort the rows, and look up each key in the index.");
}

static void
run(void *context)
{
	Call *call = context;
	ScdLoad *load = &call->load;
	bool dry_run = load->options.dry_run;
	List *added_fields = NIL;
	ScdSource *source = scd_is_part(load) && !OidIsValid(load->options.source)
							? NULL
							: scd_source_describe(load->dim, &load->options);

	if (!scd_is_part(load) && load->options.new_columns == SCD_POLICY_ACCEPT)
		added_fields = add_columns(load, source);
	if (dry_run)
		LockRelationOid(load->dim->relid, RowExclusiveLock);
	load->dim = dry_run ? scd_dimension(load->dim->relid) : scd_lock_out_writers(load->dim->relid);
	call->scatter = scd_scatter_begin(load);
	read_clock(load);
	push_new_snapshot();
	load->writer =
		scd_writer_begin(load->dim, dry_run ? SCD_WRITE_NOTHING : SCD_WRITE_BATCHES, NULL);
	load->writer->ranks_truncations = load->options.envelope != SCD_NO_ENVELOPE;
	(void) scd_writer_versions(load->writer);
	scd_load_read_state(load);
	if (!dry_run)
		load->trail = scd_writer_begin_revision(load->writer);

	if (call->scatter != NULL)
	{
		read_source(call, source);
		scd_scatter_finish(call->scatter, call->details);
	}
	else
		merge_source(call, source);
	scd_rejects_finish(load);

	if (!dry_run)
		finish_revision(call);
	if (scd_is_part(load))
		scd_part_report(load);
	else if (dry_run)
		call->plan = describe_plan(call, source);
	if (source != NULL)
		scd_source_end(source);
	scd_writer_end(load->writer);
	PopActiveSnapshot();
	scd_drift_require_sound_rows(load, added_fields);
}

/* A dry run writes no rows, but it may add columns and it takes locks. */
static void
run_and_roll_back(Call *call)
{
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *error;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(call->load.context);
	error = scd_catch(run, call);
	RollbackAndReleaseCurrentSubTransaction();
	CurrentResourceOwner = owner;
	if (error != NULL)
		ReThrowError(error);
}

/* The result is in the caller's memory; of its load, only the counts and options may be used. */
static Call *
perform_load(FunctionCallInfo fcinfo, bool options_in_object)
{
	Call *call = palloc0(sizeof(Call));
	ScdLoad *load = &call->load;
	MemoryContext caller = CurrentMemoryContext;

	call->revision.isnull = true;
	call->commits_next = scd_call_commits_next(fcinfo);
	call->details = scd_details_begin();
	load->options = options_in_object ? scd_options_of_object(PG_GETARG_JSONB_P(1), call->details)
									  : scd_options_of_call(fcinfo, call->details);
	load->dim = scd_dimension_argument(fcinfo, 0);
	scd_require_privileges(load->dim, ACL_SELECT | ACL_INSERT | ACL_UPDATE);
	if (scd_is_part(load) != load->dim->is_shard)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"part\" is for shards"));
	scd_require_read_committed("a load");
	scd_require_idle(load->dim, "a load");
	PreventCommandDuringRecovery("a load");
	if (!load->options.dry_run)
	{
		PreventCommandIfReadOnly("a load");
		scd_report_progress("waiting for other writers", 0);
		scd_lock_queue(load->dim->relid);
		load->dim = scd_dimension(load->dim->relid);
	}

	load->context = scd_activity_begin(load->dim, "a load", GetCurrentCommandId(false));
	MemoryContextSwitchTo(load->context);
	if (load->options.dry_run)
		run_and_roll_back(call);
	else
		run(call);
	MemoryContextSwitchTo(caller);
	call->plan = call->plan ? pstrdup(call->plan) : NULL;
	MemoryContextDelete(load->context);
	scd_report_progress(NULL, 0);
	return call;
}

static Datum
result_of(FunctionCallInfo fcinfo, const Call *call)
{
	const ScdLoad *load = &call->load;
	Datum values[] = {call->revision.value,
					  Int64GetDatum(load->source_rows),
					  Int64GetDatum(load->counts.inserted),
					  Int64GetDatum(load->counts.closed),
					  Int64GetDatum(load->counts.updated),
					  Int64GetDatum(load->counts.deleted),
					  Int64GetDatum(load->late),
					  Int64GetDatum(load->corrections),
					  Int64GetDatum(load->rejected),
					  call->plan ? CStringGetTextDatum(call->plan) : (Datum) 0};
	bool nulls[lengthof(values)] = {call->revision.isnull};

	nulls[lengthof(values) - 1] = call->plan == NULL;
	return scd_result_row(fcinfo, values, nulls);
}

Datum
scd_apply(PG_FUNCTION_ARGS)
{
	return result_of(fcinfo, perform_load(fcinfo, false));
}

Datum
scd_load(PG_FUNCTION_ARGS)
{
	return result_of(fcinfo, perform_load(fcinfo, true));
}

static void
append_count(StringInfo summary, int64 count, const char *what)
{
	if (count > 0)
		appendStringInfo(summary, ", %lld %s", (long long) count, what);
}

Datum
scd_merge(PG_FUNCTION_ARGS)
{
	const Call *call = perform_load(fcinfo, false);
	const ScdLoad *load = &call->load;
	StringInfoData summary;

	initStringInfo(&summary);
	append_count(&summary, load->counts.inserted, "inserted");
	append_count(&summary, load->counts.closed, "closed");
	append_count(&summary, load->counts.updated, "updated");
	append_count(&summary, load->counts.deleted, "deleted");
	if (summary.len == 0)
		appendStringInfoString(&summary, ", no change");
	append_count(&summary, load->late, "late");
	append_count(&summary, load->corrections,
				 load->corrections == 1 ? "correction" : "corrections");
	append_count(&summary, load->rejected, "rejected");
	ereport(NOTICE,
			errmsg("%s of dimension %s: %lld source %s%s",
				   call->revision.isnull
					   ? "dry run"
					   : psprintf("revision %lld", (long long) DatumGetInt64(call->revision.value)),
				   load->dim->name, (long long) load->source_rows,
				   load->source_rows == 1 ? "row" : "rows", summary.data),
			call->plan ? errdetail_internal("%s", call->plan) : 0);
	PG_RETURN_VOID();
}

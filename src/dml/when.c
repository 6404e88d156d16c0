/*
 * when.c
 *		Chooses the time at which plain DML changes a key.
 *
 * It is never before the key's newest known instant, and at that instant only
 * if this transaction wrote it. So DML appends to a history, and amends nothing
 * but its own last step, or with a coarse grain whatever began in that grain.
 * Where that parts a transaction's keys, retime.c brings them together again.
 *
 * Instants are read as they are now, whatever the isolation level. None is in
 * flight: loads are locked out, and the caller holds or has waited for the key.
 */
#include "postgres.h"

#include "access/xact.h"
#include "base/settings.h"
#include "dml/dml.h"
#include "history/history.h"
#include "layout/instants.h"
#include "layout/rights.h"
#include "layout/time_argument.h"
#include "replication/logicalworker.h"

/* How far another machine's clock, or this one before it was set back, may have been ahead. */
#define CLOCK_SKEW USECS_PER_MINUTE

static void
name_setting(void *unused)
{
	errcontext("setting scd.effective_time");
}

/* A mistyped year would date every later change of the key. */
static void
require_near(TimestampTz at)
{
	if (at > GetCurrentTimestamp() + USECS_PER_DAY)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("scd.effective_time %s is more than a day ahead", scd_time_text(at)),
				errhint("To announce a change, load it with scd_merge and a larger max_future."));
}

NullableDatum
scd_read_effective_time(const ScdDimension *dim)
{
	ErrorContextCallback context = {error_context_stack, name_setting, NULL};
	NullableDatum time = {.isnull = scd_effective_time[0] == '\0'};

	error_context_stack = &context;
	if (!time.isnull)
		time.value = TimestampTzGetDatum(scd_time_instant(dim, scd_time_parse(scd_effective_time)));
	error_context_stack = context.previous;
	return time;
}

static ScdMoment
make_moment(const ScdDimension *dim, TimestampTz exact, ScdRow *mark)
{
	TimestampTz at = scd_period_cut(dim, exact);

	return (ScdMoment){exact, at, scd_mark_instant(dim, mark) == at ? mark : NULL};
}

ScdMoment
scd_moment_at(ScdStatement *statement, const ScdRow *row, TimestampTz exact)
{
	ScdRow *mark;

	(void) scd_history_newest_instant(statement->writer, row, SCD_FOREVER, &mark);
	return make_moment(statement->frame->dim, exact, mark);
}

static void
report_too_early(const ScdDimension *dim, const ScdRow *row, const char *source, TimestampTz at,
				 TimestampTz newest)
{
	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("%s %s is not after the key's newest known instant in dimension %s", source,
				   scd_time_text(at), dim->name),
			scd_can_read_key(dim) ? errdetail("Key %s is known up to %s.",
											  scd_row_key_text(dim, row), scd_time_text(newest))
								  : 0,
			errhint("Use a later time, or load the change with scd_merge, which splices late "
					"rows in."));
}

static void
report_no_time_left(const ScdDimension *dim, const ScdRow *row, TimestampTz at)
{
	ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
			errmsg("no time is left after the key's newest known instant in dimension %s",
				   dim->name),
			scd_can_read_key(dim) ? errdetail("Key %s could change only at %s.",
											  scd_row_key_text(dim, row), scd_time_text(at))
								  : 0,
			errhint("Mend the key's periods or marks by hand, or take them back with scd_rewind."));
}

static void
require_usable(const ScdDimension *dim, const char *source, TimestampTz at)
{
	if (!scd_period_holds(dim, at))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("%s %s is out of range for dimension %s", source, scd_time_text(at),
					   dim->name),
				errhint("Use a finite time before the end of an open version."));
}

static void
require_unpruned(const ScdDimension *dim, TimestampTz marks_before, const char *source,
				 TimestampTz at)
{
	if (at < marks_before)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("%s %s is older than the marks that scd_prune has kept for dimension %s",
					   source, scd_time_text(at), dim->name),
				errdetail("They begin at %s, and the key may have been known until then.",
						  scd_time_text(marks_before)),
				errhint("Use a later time."));
}

TimestampTz
scd_explicit_time(ScdStatement *statement, const TimestampTz *supplied, TimestampTz otherwise)
{
	if (!statement->knows_effective_time)
		statement->effective_time = scd_read_effective_time(statement->frame->dim);
	statement->knows_effective_time = true;
	if (supplied)
		return *supplied;
	return statement->effective_time.isnull ? otherwise
											: DatumGetTimestampTz(statement->effective_time.value);
}

void
scd_require_unannounced(ScdStatement *statement, const ScdRow *row, TimestampTz announced,
						const TimestampTz *supplied)
{
	const ScdDimension *dim = statement->frame->dim;

	if (announced > Max(GetCurrentTransactionStartTimestamp(), scd_recording_time()) &&
		announced > GetCurrentTimestamp() + CLOCK_SKEW &&
		announced > scd_explicit_time(statement, supplied, SCD_NEVER))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("cannot change a key of dimension %s now, because its future is announced",
					   dim->name),
				scd_can_read_key(dim)
					? errdetail("Key %s could change only from %s on.", scd_row_key_text(dim, row),
								scd_time_text(announced))
					: 0,
				errhint("Load the change with scd_merge, which splices it in, or withdraw the "
						"announcement with scd_rewind."));
}

ScdMoment
scd_choose_moment(ScdStatement *statement, const ScdRow *row, TimestampTz newest_end,
				  const TimestampTz *supplied)
{
	const ScdDimension *dim = statement->frame->dim;
	const char *source = supplied ? dim->columns[dim->period.from].name : "scd.effective_time";
	const ScdSharedTimes *shared = scd_times(statement->writer);
	ScdDetails *details = statement->frame->details;
	ScdRow *mark;
	TimestampTz chosen = scd_explicit_time(statement, supplied, SCD_NEVER);
	bool is_chosen = supplied || !statement->effective_time.isnull;
	TimestampTz at = is_chosen ? chosen : scd_usual_time(dim);
	TimestampTz known = scd_history_newest_instant(statement->writer, row, at, &mark);
	TimestampTz stored = Max(newest_end, known);
	TimestampTz own = OidIsValid(dim->live_table) && stored == scd_recording_time()
						  ? stored
						  : scd_written_standing(statement->frame, row, stored);
	TimestampTz newest = Max(stored, own);
	bool is_own = own == newest && own != SCD_NEVER;

	if (is_chosen)
	{
		require_usable(dim, source, at);
		require_unpruned(dim, shared->marks_before, source, at);
		if (at < newest || (at == newest && !is_own))
			report_too_early(dim, row, source, at, newest);
		if (!supplied)
			require_near(at);
	}
	else if (newest >= at)
		at = is_own ? own
					: Max(IsLogicalWorker() ? at : GetCurrentTimestamp(),
						  newest + (newest != SCD_FOREVER));
	/* A prune can be younger than the transaction. */
	at = Max(at, shared->marks_before);
	if (at != GetCurrentTransactionStartTimestamp() && !scd_period_holds(dim, at))
		report_no_time_left(dim, row, at);
	scd_require_unannounced(statement, row, scd_period_cut(dim, at), supplied);
	Assert(at >= newest);
	if (!is_chosen && at != own)
		scd_retime_note(dim, row, at);
	/* By this, scd_undo tells how many transactions have a time that is not their commit's. */
	if (OidIsValid(dim->live_table) && (is_chosen || at != scd_recording_time()) &&
		details != NULL && details->arguments.len == 1)
		scd_details_add_time(details, "effective_time", at);

	return make_moment(dim, at, mark);
}

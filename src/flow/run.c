/*
 * run.c
 *		scd_run: makes the record of a failure outlast the failure.
 *
 * Where the procedure may end transactions, it rolls the failed one back, commits
 * the record alone, and raises the same error. So nothing is kept that the error
 * would have undone, not even the earlier work of a calling procedure.
 */
#include "postgres.h"

#include "access/xact.h"
#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

SCD_FUNCTION_INFO(scd_run);

typedef struct Run
{
	NullableDatum name;
	Oid role;
	TimestampTz started_at;
	ErrorData *error;
} Run;

static void
run_steps(void *argument)
{
	Run *run = argument;
	Oid type = TEXTOID;

	SPI_execute_with_args("SELECT scd_internal.run_steps($1)", 1, &type, &run->name.value,
						  run->name.isnull ? "n" : " ", false, 0);
}

static void
log_failure(void *argument)
{
	const Run *run = argument;
	const ErrorData *error = run->error;
	const char *message =
		error->detail ? psprintf("%s. %s", error->message, error->detail) : error->message;
	Oid types[] = {TEXTOID, REGROLEOID, TIMESTAMPTZOID, TEXTOID, TEXTOID};
	Datum values[] = {run->name.value, ObjectIdGetDatum(run->role),
					  TimestampTzGetDatum(run->started_at),
					  CStringGetTextDatum(unpack_sql_state(error->sqlerrcode)),
					  CStringGetTextDatum(message)};

	SPI_execute_with_args("SELECT scd_internal.log_failure($1, $2, $3, $4, $5)", lengthof(types),
						  types, values, run->name.isnull ? "n    " : NULL, false, 0);
}

Datum
scd_run(PG_FUNCTION_ARGS)
{
	bool may_commit = fcinfo->context != NULL && IsA(fcinfo->context, CallContext) &&
					  !((CallContext *) fcinfo->context)->atomic && !IsSubTransaction();
	Run run = {.name.isnull = PG_ARGISNULL(0),
			   .role = GetUserId(),
			   .started_at = GetCurrentTimestamp()};

	SPI_connect_ext(may_commit ? SPI_OPT_NONATOMIC : 0);
	if (!run.name.isnull)
		run.name.value = PointerGetDatum(PG_GETARG_TEXT_P_COPY(0));
	if (may_commit)
		run.error = scd_catch(run_steps, &run);
	else
		run_steps(&run);
	if (run.error != NULL)
	{
		SPI_rollback();
		/*
		 * A cancel signals the backend and then its process group, so it can strike twice.
		 * On a standby or a full disk, the first error is still the one to raise.
		 */
		if (scd_catch(log_failure, &run) != NULL && run.error->sqlerrcode == ERRCODE_QUERY_CANCELED)
			(void) scd_catch(log_failure, &run);
		SPI_commit();
		ReThrowError(run.error);
	}
	SPI_finish();
	PG_RETURN_VOID();
}

/*
 * correction.c
 *		What corrections do before and after their edits, on one server or on shards.
 *
 * Fact loads are waited for before the first write. One that ran on could wait
 * for a version that is being removed, while it holds what restating needs.
 */
#include "postgres.h"

#include "audit/sharded.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "correct/correction.h"
#include "layout/time_argument.h"
#include "link/links.h"
#include "recovery/recovery.h"
#include "utils/builtins.h"

static const char *
key_literal(const ScdDimension *dim, const ScdRow *key)
{
	return key ? quote_literal_cstr(scd_value_text(TEXTARRAYOID, scd_key_texts(dim, key))) : "NULL";
}

/* Runs the statements that a function gives for the dimension and these further arguments. */
static int64
run_on_facts(const ScdRewrite *rewrite, const char *function, const char *arguments)
{
	return scd_link_execute_rows(scd_query(SCD_MAY_WRITE, "SELECT * FROM %s(%u, %s)", function,
										   rewrite->dim->relid, arguments));
}

static void
log_facts(const ScdRewrite *rewrite, const char *name, const char *key)
{
	scd_details_add_json(rewrite->details, name,
						 psprintf(INT64_FORMAT,
								  run_on_facts(rewrite, "scd_internal.facts_with_key", key)));
}

static void
report_revision(const ScdTrail *trail, const char *more)
{
	ereport(NOTICE,
			errmsg("revision %lld of dimension %s: %lld inserted, %lld closed, %lld "
				   "updated, %lld deleted%s",
				   (long long) trail->revision, trail->dim->name,
				   (long long) trail->counts.inserted, (long long) trail->counts.closed,
				   (long long) trail->counts.updated, (long long) trail->counts.deleted, more));
}

ScdRewrite *
scd_correction_begin(FunctionCallInfo fcinfo, const char *operation)
{
	ScdRecovery recovery = scd_recovery_begin(scd_dimension_argument(fcinfo, 0)->relid, operation);

	scd_lock_links(recovery.reading.dim->relid, RowExclusiveLock);
	return scd_rewrite_begin(recovery);
}

void
scd_correction_end(ScdRewrite *rewrite, const char *operation, const ScdRow *key,
				   const ScdRow *new_key)
{
	const ScdCounts *counts = &rewrite->trail->counts;
	const char *old = key_literal(rewrite->dim, key);
	const char *new = key_literal(rewrite->dim, new_key);
	const char *both = psprintf("%s, %s", old, new);
	int64 restated = 0;

	if (new_key != NULL && rewrite->writer->links.is_parent)
	{
		log_facts(rewrite, "facts", old);
		log_facts(rewrite, "other_facts", new);
		(void) run_on_facts(rewrite, "scd_internal.notes_of_facts",
							psprintf("%s, " INT64_FORMAT, old, rewrite->trail->revision));
	}
	scd_rewrite_finish(rewrite, operation);
	if (new_key != NULL)
	{
		(void) run_on_facts(rewrite, "scd_internal.rekeys_of_children", both);
		restated = run_on_facts(rewrite, "scd_internal.rekeys_of_facts", both);
	}
	else if (counts->inserted + counts->closed + counts->updated + counts->deleted > 0)
		(void) run_on_facts(rewrite, "scd_internal.members_for_facts", old);
	restated += scd_moves_restate(rewrite->writer->moves, true);
	scd_rewrite_end(rewrite);
	report_revision(rewrite->trail, psprintf("; %lld %s restated", (long long) restated,
											 restated == 1 ? "fact" : "facts"));
}

static const ScdRow *
key_argument(const ScdDimension *dim, FunctionCallInfo fcinfo, int argument)
{
	return argument == 0 || PG_ARGISNULL(argument)
			   ? NULL
			   : scd_given_key(dim, PG_GETARG_DATUM(argument), "business_key");
}

static void
run_on_shards(ScdRecovery recovery, FunctionCallInfo fcinfo, ScdCorrector corrector)
{
	const ScdDimension *dim = recovery.shards->dim;
	const ScdRow *key = key_argument(dim, fcinfo, corrector.key_argument);
	int only = key ? scd_shard_of(recovery.shards, key) : SCD_ALL_SHARDS;
	ScdTrail *trail = scd_trail_begin(dim);
	Jsonb *logged = llast(scd_trail_spread(trail, scd_call_on_shard(fcinfo), only));
	Datum arguments =
		DirectFunctionCall1(jsonb_in, CStringGetDatum(scd_member_text(logged, "arguments")));

	if (corrector.edit_coordinator != NULL && key == NULL)
	{
		ScdWriter *writer = scd_writer_begin(dim, SCD_WRITE_QUIETLY, trail);

		corrector.edit_coordinator(writer, fcinfo);
		scd_writer_close(writer);
	}
	scd_trail_finish(trail, corrector.operation, scd_details_from(DatumGetJsonbP(arguments)));
	scd_restate_distributed(dim, trail->counts, trail->revision, true);
	scd_recovery_end(recovery);
	report_revision(trail, "");
}

Datum
scd_correction_run(FunctionCallInfo fcinfo, ScdCorrector corrector)
{
	const ScdDimension *dim = scd_dimension_argument(fcinfo, 0);

	if (dim->is_sharded)
		run_on_shards(scd_recovery_begin_anywhere(dim->relid, corrector.name), fcinfo, corrector);
	else
	{
		ScdRewrite *rewrite = scd_correction_begin(fcinfo, corrector.name);
		const ScdRow *key = key_argument(rewrite->dim, fcinfo, corrector.key_argument);

		corrector.edit(rewrite, key, fcinfo);
		scd_correction_end(rewrite, corrector.operation, key, NULL);
	}
	PG_RETURN_VOID();
}

ScdKeyPlan *
scd_correction_read(ScdRewrite *rewrite, const ScdRow *key)
{
	ScdKeyPlan *plan = scd_rewrite_read(rewrite, key);

	if (plan->versions == NIL && plan->marks == NIL)
		ereport(ERROR, errcode(ERRCODE_NO_DATA_FOUND),
				errmsg("dimension %s has no key %s", rewrite->dim->name,
					   scd_row_key_text(rewrite->dim, key)),
				errhint("Check the key's spelling. A load adds a new key."));
	return plan;
}

TimestampTz
scd_correction_time(ScdRewrite *rewrite, const char *name, Datum given)
{
	TimestampTz at = scd_time_instant(rewrite->dim, given);

	scd_details_add_time(rewrite->details, name, at);
	if (at == SCD_NEVER)
		return at;
	if (!scd_period_holds(rewrite->dim, at))
		return SCD_FOREVER;
	return scd_period_cut(rewrite->dim, at);
}

/* A prune of versions takes the marks as far, so only that limit needs a look at the catalog. */
bool
scd_pruned_versions_at(ScdWriter *writer, TimestampTz at)
{
	return at != SCD_NEVER && at == scd_times(writer)->marks_before &&
		   scd_query(SCD_MAY_WRITE,
					 "SELECT FROM scd_internal.registered(%u) d WHERE greatest(versions_from, "
					 "pruned_before) OPERATOR(pg_catalog.>=) scd_internal.marks_before(d)",
					 writer->dim->relid) != NIL;
}

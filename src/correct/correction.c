/*
 * correction.c
 *		What scd_correct, scd_rekey and scd_rewind do before and after their edits.
 *
 * Fact loads are waited for before the first write. One that ran on could wait
 * for a version that is being removed, while it holds what restating needs.
 */
#include "postgres.h"

#include "correct/correction.h"
#include "layout/time_argument.h"
#include "recovery/facts.h"

static void
log_facts(const ScdRewrite *rewrite, const char *name, Datum key)
{
	scd_details_add_json(rewrite->details, name,
						 psprintf(INT64_FORMAT,
								  scd_facts_run("facts_with_key($1, $2)", rewrite->dim, key, 0)));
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
	Datum old = key ? scd_key_texts(rewrite->dim, key) : 0;
	Datum new = new_key ? scd_key_texts(rewrite->dim, new_key) : 0;
	int64 restated = 0;

	if (new_key != NULL && rewrite->writer->links.is_parent)
	{
		log_facts(rewrite, "facts", old);
		log_facts(rewrite, "other_facts", new);
		(void) scd_facts_run(psprintf("notes_of_facts($1, $2, " INT64_FORMAT ")",
									  rewrite->trail->revision),
							 rewrite->dim, old, 0);
	}
	scd_rewrite_finish(rewrite, operation);
	if (new_key != NULL)
	{
		(void) scd_facts_run("rekeys_of_children($1, $2, $3)", rewrite->dim, old, new);
		restated = scd_facts_run("rekeys_of_facts($1, $2, $3)", rewrite->dim, old, new);
	}
	else if (counts->inserted + counts->closed + counts->updated + counts->deleted > 0)
		(void) scd_facts_run("members_for_facts($1, $2)", rewrite->dim, old, 0);
	restated += scd_moves_restate(rewrite->writer->moves, true);
	scd_rewrite_end(rewrite);
	ereport(NOTICE, errmsg("revision %lld of dimension %s: %lld inserted, %lld closed, %lld "
						   "updated, %lld deleted; %lld %s restated",
						   (long long) rewrite->trail->revision, rewrite->dim->name,
						   (long long) counts->inserted, (long long) counts->closed,
						   (long long) counts->updated, (long long) counts->deleted,
						   (long long) restated, restated == 1 ? "fact" : "facts"));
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

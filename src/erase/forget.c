/*
 * forget.c
 *		scd_forget: erases one business key from a dimension and all that is kept beside it.
 *
 * Every line of the key leaves the trail, and a chain concerns one key only. So
 * each revision can still be rebuilt, as if the key had never been there.
 */
#include "postgres.h"

#include "audit/sharded.h"
#include "base/release.h"
#include "catalog/pg_type.h"
#include "erase/erasure.h"
#include "history/marks.h"
#include "recovery/given.h"
#include "shard/channel.h"
#include "storage/locks.h"
#include "utils/guc.h"
#include "utils/json.h"

SCD_FUNCTION_INFO(scd_forget);
SCD_FUNCTION_INFO(scd_forget_as_shard);

static const ScdRow *
read_key(const ScdDimension *dim, Datum object)
{
	/* A coordinator writes the key under these settings; see request_arguments. */
	int level = scd_serves_coordinator ? scd_format_pin_settings() : NewGUCNestLevel();
	const ScdRow *key = scd_given_key(dim, object, "business_key");

	AtEOXact_GUC(true, level);
	return key;
}

/* The key as it was read here, since the caller's text could mean another key on a shard. */
static char *
request_arguments(const ScdDimension *dim, const ScdRow *key)
{
	int level = scd_format_pin_settings();
	StringInfoData members;

	initStringInfo(&members);
	for (int i = 0; i < dim->key.count; i++)
	{
		const ScdColumn *column = &dim->columns[dim->key.positions[i]];
		const char *value = scd_value_text(column->type, key->values[dim->key.positions[i]]);

		appendStringInfoString(&members, i > 0 ? ", " : "");
		escape_json(&members, column->name);
		appendStringInfoString(&members, ": ");
		/* As scd_given_key reads it. */
		if (column->type == JSONBOID)
			appendStringInfoString(&members, value);
		else
			escape_json(&members, value);
	}
	scd_format_unpin_settings(level);
	return psprintf("{\"business_key\": {%s}}", members.data);
}

/* Returns whether any server held something about the key. */
static bool
forget(FunctionCallInfo fcinfo)
{
	ScdRecovery recovery = scd_recovery_begin_anywhere(scd_erasure_target(fcinfo, 0), "an erasure");
	const ScdDimension *dim = recovery.reading.dim;
	ScdDetails *details = scd_details_begin();
	const ScdRow *key = read_key(dim, scd_given_argument(fcinfo, 1, "business_key"));
	ScdErasure erasure = {scd_subject_find(recovery.reading, key, true)};
	List *answers;

	scd_lock_fact_rejects(dim);
	erasure.found = scd_history_forget(dim, key);
	scd_trail_finish(scd_trail_begin_everywhere(dim, "forget", request_arguments(dim, key),
												&answers),
					 "FORGET", details);
	scd_recovery_end(recovery);
	scd_erasure_run(&erasure);
	erasure.found |= scd_answers_sum(answers, "found") > 0;
	if (!scd_serves_coordinator)
		scd_erasure_require_found(&erasure, fcinfo, 2);
	return erasure.found;
}

Datum
scd_forget(PG_FUNCTION_ARGS)
{
	(void) forget(fcinfo);
	PG_RETURN_VOID();
}

Datum
scd_forget_as_shard(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(forget(fcinfo));
}

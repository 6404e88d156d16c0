/*
 * forget.c
 *		scd_forget: erases one business key from a dimension and all that is kept beside it.
 *
 * Every line of the key leaves the trail, and a chain concerns one key only. So
 * each revision can still be rebuilt, as if the key had never been there.
 */
#include "postgres.h"

#include "base/release.h"
#include "erase/erasure.h"
#include "history/marks.h"
#include "recovery/given.h"

SCD_FUNCTION_INFO(scd_forget);

Datum
scd_forget(PG_FUNCTION_ARGS)
{
	ScdRecovery recovery = scd_recovery_begin_anywhere(scd_erasure_target(fcinfo, 0), "an erasure");
	const ScdDimension *dim = recovery.reading.dim;
	ScdDetails *details = scd_details_begin();
	const ScdRow *key =
		scd_given_key(dim, scd_given_argument(fcinfo, 1, "business_key"), "business_key");
	ScdErasure erasure = {
		scd_subject_find(recovery.reading, key, true,
						 DatumGetBool(scd_given_argument(fcinfo, 3, "whole_key")))};

	scd_require_shared_shard(dim, key);
	scd_lock_fact_rejects(dim);
	for (int i = 0; i < list_length(erasure.subject.aliases); i++)
	{
		const ScdAlias *alias = list_nth(erasure.subject.aliases, i);

		if (scd_alias_is_stored(alias))
			erasure.found |=
				scd_history_forget(dim, (ScdExtent){alias->key, alias->since.at, alias->until.at,
													alias->until.at == SCD_FOREVER});
	}
	scd_trail_finish(scd_trail_begin(dim), "FORGET", details);
	scd_recovery_end(recovery);
	scd_erase_on_shards(&erasure, fcinfo);
	scd_erasure_run(&erasure);
	scd_erasure_require_found(&erasure, fcinfo, 2);
	PG_RETURN_VOID();
}

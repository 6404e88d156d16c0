/*
 * restore.c
 *		scd_restore: makes a dimension, its marks and its state what they were.
 */
#include "postgres.h"

#include "audit/sharded.h"
#include "base/release.h"
#include "base/support.h"
#include "history/history.h"
#include "link/links.h"
#include "recovery/recovery.h"

SCD_FUNCTION_INFO(scd_restore);

static void
restore_keys_of_facts(const ScdDimension *dim, int64 revision)
{
	(void) scd_link_execute_rows(scd_query(
		SCD_MAY_WRITE, "SELECT * FROM scd_internal.restores_of_facts(%u, " INT64_FORMAT ")",
		dim->relid, revision));
}

Datum
scd_restore(PG_FUNCTION_ARGS)
{
	Oid relid = scd_dimension_argument(fcinfo, 0)->relid;
	int64 revision = scd_revision_argument(fcinfo, 1, "revision");
	ScdRecovery recovery = scd_recovery_begin_anywhere(relid, "a restore");
	ScdReading reading = recovery.reading;
	ScdDetails *details = scd_details_begin();
	ScdTrail *trail;
	ScdMoves *moves = scd_moves_begin(reading.dim);

	if (reading.dim->paused_at > 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot restore dimension %s while a trigger of scd is disabled or missing",
					   reading.dim->name),
				errhint("Enable its triggers, or repeat scd_register."));
	scd_require_state_at(reading, revision);
	trail = scd_trail_begin(reading.dim);
	if (reading.dim->is_sharded)
		(void) scd_trail_spread(trail, scd_call_on_shard(fcinfo), SCD_ALL_SHARDS);
	scd_history_restore(reading, trail, revision, moves, restore_keys_of_facts);
	(void) scd_query(SCD_MAY_WRITE,
					 "SELECT scd_internal.require_sound_restore(%u, " INT64_FORMAT ")", relid,
					 revision);
	/* TRUNCATE may have restarted the sequence. */
	if (!reading.dim->is_shard &&
		(reading.dim->surrogate == SCD_SURROGATE_IDENTITY || scd_derives(reading.dim)))
		(void) scd_query(SCD_MAY_WRITE,
						 "SELECT scd_internal.advance_surrogate(scd_internal.registered(%u))",
						 relid);
	scd_details_add_json(details, "revision", psprintf(INT64_FORMAT, revision));
	scd_trail_finish(trail, "RESTORE", details);
	ereport(NOTICE, errmsg("restored dimension %s to revision %lld, as revision %lld: %lld "
						   "inserted, %lld closed, %lld updated, %lld deleted",
						   reading.dim->name, (long long) revision, (long long) trail->revision,
						   (long long) trail->counts.inserted, (long long) trail->counts.closed,
						   (long long) trail->counts.updated, (long long) trail->counts.deleted));
	scd_restate_distributed(reading.dim, trail->counts, trail->revision, false);
	scd_recovery_end(recovery);
	scd_moves_end(moves);
	if (!reading.dim->is_shard)
		scd_derive_after_restore(reading.dim, revision);
	PG_RETURN_VOID();
}

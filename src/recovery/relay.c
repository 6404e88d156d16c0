/*
 * relay.c
 *		A correction of a distributed dimension, which its shards carry out.
 */
#include "postgres.h"

#include "audit/sharded.h"
#include "link/links.h"
#include "recovery/given.h"
#include "recovery/recovery.h"
#include "utils/fmgrprotos.h"

bool
scd_relay(FunctionCallInfo fcinfo, const char *operation, int key)
{
	return scd_relay_beside(fcinfo, operation, key, NULL);
}

bool
scd_relay_beside(FunctionCallInfo fcinfo, const char *operation, int key,
				 void (*own_part)(FunctionCallInfo fcinfo, ScdWriter *writer))
{
	const ScdDimension *dim = scd_dimension_argument(fcinfo, 0);
	ScdRecovery recovery;
	const ScdShards *shards;
	ScdTrail *trail;
	Jsonb *logged;
	int only = SCD_ALL_SHARDS;

	if (!dim->is_sharded)
		return false;
	recovery = scd_recovery_begin_anywhere(dim->relid, operation);
	shards = recovery.shards;
	if (key != 0 && !PG_ARGISNULL(key))
		only =
			scd_shard_of(shards, scd_given_key(shards->dim, PG_GETARG_DATUM(key), "business_key"));
	trail = scd_trail_begin(shards->dim);
	logged = llast(scd_trail_spread(trail, scd_call_on_shard(fcinfo), only));
	if (own_part != NULL && only == SCD_ALL_SHARDS)
	{
		ScdWriter *writer = scd_writer_begin(shards->dim, SCD_WRITE_QUIETLY, trail);

		own_part(fcinfo, writer);
		scd_writer_close(writer);
	}
	scd_trail_finish(trail, scd_member_text(logged, "operation"),
					 scd_details_from(DatumGetJsonbP(DirectFunctionCall1(
						 jsonb_in, CStringGetDatum(scd_member_text(logged, "arguments"))))));
	scd_restate_distributed(shards->dim, trail->counts, trail->revision, true);
	scd_recovery_end(recovery);
	ereport(NOTICE, errmsg("revision %lld of dimension %s: %lld inserted, %lld closed, %lld "
						   "updated, %lld deleted",
						   (long long) trail->revision, dim->name,
						   (long long) trail->counts.inserted, (long long) trail->counts.closed,
						   (long long) trail->counts.updated, (long long) trail->counts.deleted));
	return true;
}

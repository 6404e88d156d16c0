/*
 * sharded.c
 *		An erasure in a distributed dimension.
 *
 * Each shard erases as a dimension does, since any may hold a reject or a scope of the key.
 * The coordinator erases in its own side tables, by the revisions that the shards name.
 */
#include "postgres.h"

#include "audit/sharded.h"
#include "base/support.h"
#include "erase/erasure.h"
#include "executor/spi.h"
#include "link/links.h"
#include "shard/call.h"
#include "source/source.h"

void
scd_require_shared_shard(const ScdDimension *dim, const ScdRow *key)
{
	int position = dim->key.positions[0];

	if (!dim->is_sharded || dim->key.count > 1)
		return;
	SPI_connect();
	SPI_execute_with_args(psprintf("SELECT scd_internal.require_no_anchor(%u, $1)", dim->relid), 1,
						  &(Oid){dim->columns[position].type}, &key->values[position], NULL, false,
						  0);
	SPI_finish();
}

void
scd_erase_on_shards(ScdErasure *erasure, FunctionCallInfo fcinfo)
{
	const ScdDimension *dim = erasure->subject.dim;
	const char *call;
	int64 revision;
	ScdCounts counts;

	if (!dim->is_sharded)
		return;
	call = scd_call_on_shard(fcinfo);
	revision = scd_sequence_last(dim->revision_sequence);
	erasure->answers =
		scd_shards_call("erase_on_shards", dim,
						fcinfo->context ? call : psprintf("SELECT pg_catalog.to_jsonb(%s)", call),
						revision, SCD_ALL_SHARDS);
	counts = scd_counts_of_shards(erasure->answers);
	SPI_connect();
	SPI_execute(psprintf("UPDATE %s SET updated = " INT64_FORMAT
						 " WHERE revision OPERATOR(pg_catalog.=) " INT64_FORMAT,
						 scd_qualified_name(dim->log_table), counts.updated, revision),
				false, 0);
	SPI_finish();
	/* scd_forget counts nothing. */
	scd_restate_distributed(dim, (ScdCounts){.deleted = 1}, 0, true);
}

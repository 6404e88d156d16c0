/*
 * distributed.c
 *		Restating the facts of a distributed dimension.
 */
#include "postgres.h"

#include "base/support.h"
#include "link/links.h"

/* Beyond this, a scan of the facts on all workers is no slower than a list of keys. */
#define MOST_LISTED_CHANGES 20000

void
scd_restate_distributed(const ScdDimension *dim, ScdCounts counts, int64 revision,
						bool manual_links_too)
{
	int64 changes = counts.inserted + counts.closed + counts.updated + counts.deleted;

	if (!dim->is_sharded || changes == 0 || !scd_links_of(dim).is_parent)
		return;
	if (!dim->captures_changes || changes > MOST_LISTED_CHANGES)
		revision = 0;
	scd_lock_links(dim->relid, RowExclusiveLock);
	(void) scd_query(
		SCD_MAY_WRITE,
		"SELECT scd_internal.restate_distributed(l, scd_internal.revised_keys_test(l, " INT64_FORMAT
		")) "
		"FROM scd_internal.links l WHERE dimension OPERATOR(pg_catalog.=) %u "
		"AND (%s OR restate OPERATOR(pg_catalog.=) 'always')",
		revision, dim->relid, manual_links_too ? "true" : "false");
}

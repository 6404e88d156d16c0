/*
 * distributed.h
 *		Restating the facts of a distributed dimension.
 */
#ifndef SCD_LINK_DISTRIBUTED_H
#define SCD_LINK_DISTRIBUTED_H

#include "audit/trail.h"

/* After the shards have made these changes. Without a revision, its trail does not name their keys. */
extern void scd_restate_distributed(const ScdDimension *dim, ScdCounts counts, int64 revision,
									bool manual_links_too);

#endif

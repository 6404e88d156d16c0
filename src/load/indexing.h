/*
 * indexing.h
 *		Indexes the rows of a large first load after they are stored, not one by one.
 */
#ifndef SCD_INDEXING_H
#define SCD_INDEXING_H

#include "storage/table.h"

typedef struct ScdIndexing ScdIndexing;

/*
 * Call it before the first write. "commits_next" says that the transaction ends
 * with the load. Returns NULL if the indexes are to be kept up as usual.
 */
extern ScdIndexing *scd_indexing_defer(ScdTable *table, int64 rows, bool commits_next);

/* Both accept NULL. Resume before a load looks for its own rows, or does more than insert. */
extern void scd_indexing_resume(ScdIndexing *indexing);
extern void scd_indexing_finish(ScdIndexing *indexing);

#endif

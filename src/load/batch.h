/*
 * batch.h
 *		Collects the edits of many keys, and writes and audits them together.
 */
#ifndef SCD_BATCH_H
#define SCD_BATCH_H

#include "source/load.h"
#include "timeline/timeline.h"

typedef struct ScdBatch
{
	ScdLoad *load;
	MemoryContext rows; /* holds the edits and the stored rows that they replace */
	ScdTimelineEdits edits;

	bool in_parts;
	bool owns_nets;
} ScdBatch;

extern ScdBatch *scd_batch_begin(ScdLoad *load);
extern void scd_batch_flush(ScdBatch *batch);

/* Between these two a row may be edited again. Both need a flushed batch. */
extern void scd_batch_begin_parts(ScdBatch *batch);
extern void scd_batch_end_parts(ScdBatch *batch);

#endif

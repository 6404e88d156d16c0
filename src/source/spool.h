/*
 * spool.h
 *		Keeps packed rows in several queues, in memory and beyond that in one file.
 */
#ifndef SCD_SPOOL_H
#define SCD_SPOOL_H

#include "source/packed.h"

typedef struct ScdSpool ScdSpool;
typedef struct ScdQueue ScdQueue;

/* Beyond "memory", each queue that is being filled holds one block. */
extern ScdSpool *scd_spool_begin(Size memory, Size block_bytes);
extern ScdQueue *scd_spool_add_queue(ScdSpool *spool);
extern void scd_spool_end(ScdSpool *spool);

extern void scd_queue_put(ScdQueue *queue, const ScdPacked *packed);
extern Size scd_queue_bytes(const ScdQueue *queue);

/* Ends the input. A row lasts until the next call. After the NULL at the end it starts over. */
extern const ScdPacked *scd_queue_next(ScdQueue *queue);

#endif

/*
 * packed.h
 *		Some columns of a row as a string of bytes, and queues of those.
 */
#ifndef SCD_PACKED_H
#define SCD_PACKED_H

#include "layout/row.h"
#include "lib/stringinfo.h"

/* packed.c */

typedef struct ScdPacked
{
	uint32 size : 30;	  /* of the whole */
	uint32 is_stored : 1; /* it is from a table of the dimension, not from the source */
	uint32 has_met : 1;	  /* for hash_join.c */
	uint32 hash;
	char values[FLEXIBLE_ARRAY_MEMBER];
} ScdPacked;

/* Which columns are packed, and how. */
typedef struct ScdPacker ScdPacker;

/* The hash is of the first "hashed" among the positions. */
extern ScdPacker *scd_packer_make(TupleDesc desc, List *positions, int hashed);

/* The result lasts until the packer's next. */
extern const ScdPacked *scd_pack(ScdPacker *packer, const ScdRow *row, bool is_stored);
/* Sets the packed columns of the row. They last until the next call, and may point into "packed". */
extern void scd_unpack(const ScdPacker *packer, const ScdPacked *packed, ScdRow *row);

/* The bytes that it takes among others. */
static inline Size
scd_packed_stride(const ScdPacked *packed)
{
	return INTALIGN(packed->size);
}

/* False proves nothing where a value is toasted. */
static inline bool
scd_packed_alike(const ScdPacked *a, const ScdPacked *b)
{
	return a->size == b->size &&
		   memcmp(a->values, b->values, a->size - offsetof(ScdPacked, values)) == 0;
}

/* spool.c */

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

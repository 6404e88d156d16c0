/*
 * recovery.h
 *		What a restore, an erasure and a prune do before and after their work.
 */
#ifndef SCD_RECOVERY_H
#define SCD_RECOVERY_H

#include "audit/sharded.h"

typedef struct ScdRecovery
{
	ScdReading reading;
	MemoryContext activity;
	const ScdShards *shards; /* NULL unless the dimension is distributed */
} ScdRecovery;

/* For the owner: keeps all other writers out. "operation" is such as "a restore". */
extern ScdRecovery scd_recovery_begin(Oid relid, const char *operation);
/* The same for any role that may read and insert. */
extern ScdRecovery scd_recovery_begin_inserting(Oid relid, const char *operation);
/* The only one that accepts the coordinator of a sharded dimension. */
extern ScdRecovery scd_recovery_begin_anywhere(Oid relid, const char *operation);
extern void scd_recovery_end(ScdRecovery recovery);

#endif

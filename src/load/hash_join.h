/*
 * hash_join.h
 *		A symmetric hash join of packed rows, in bounded memory.
 */
#ifndef SCD_HASH_JOIN_H
#define SCD_HASH_JOIN_H

#include "source/packed.h"

typedef struct ScdHashJoin ScdHashJoin;

/* Gets two rows with the same hash, or one that found no partner and NULL. */
typedef void (*ScdPairHandler)(void *context, const ScdPacked *first, const ScdPacked *second);

extern ScdHashJoin *scd_hash_join_begin(ScdPairHandler handler, void *context);

/* Returns true if a recent row was its partner. Both have then gone to the handler. */
extern bool scd_hash_join_add(ScdHashJoin *join, const ScdPacked *row);
/* Cheaper, for rows whose partner is unlikely to be near. */
extern void scd_hash_join_add_for_later(ScdHashJoin *join, const ScdPacked *row);

/* Gives every row that is still waiting to the handler. */
extern void scd_hash_join_finish(ScdHashJoin *join);

#endif

/*
 * round.h
 *		Takes the entries of one as_of from the diff to the tables.
 */
#ifndef SCD_ROUND_H
#define SCD_ROUND_H

#include "load/diff.h"

extern ScdDiff *scd_round_begin(ScdLoad *load);
/* Call it after the diff's last entry. It ends the diff. */
extern void scd_round_finish(ScdLoad *load, ScdDiff *diff, bool commits_next);
/* A shard leaves its limits to the coordinator, and notes what they go by. */
extern void scd_round_tally(ScdLoad *load, int64 absent, int64 alive);

#endif

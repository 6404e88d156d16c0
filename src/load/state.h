/*
 * state.h
 *		What a load reads from, and leaves in, the dimension's state table.
 */
#ifndef SCD_STATE_H
#define SCD_STATE_H

#include "source/load.h"

/* Once for a load. */
extern void scd_load_read_state(ScdLoad *load);

/* Once for each as_of. Reading refuses one that is out of order. */
extern void scd_load_read_times(ScdLoad *load);
extern void scd_load_write_times(ScdLoad *load);

/* Stores the time at which a cell was seen whole, unless the load skipped its rows. */
extern void scd_load_write_snapshot(ScdLoad *load, const ScdCell *cell, TimestampTz at);

#endif

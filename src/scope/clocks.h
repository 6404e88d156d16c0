/*
 * clocks.h
 *		The times of scoped loads, as the state table keeps them.
 */
#ifndef SCD_CLOCKS_H
#define SCD_CLOCKS_H

#include "scope/scope.h"
#include "storage/table.h"

typedef struct ScdClocks ScdClocks;

/* The name of the cell's state rows of a kind: SCD_SNAPSHOTS or SCD_LAST_AS_OF. */
extern char *scd_clock_name(const ScdDimension *dim, const ScdCell *cell, const char *kind);
/*
 * The cell whose time a state row keeps, or NULL. Its values are NULL if they
 * no longer fit the dimension's columns. The caller pins the settings.
 */
extern ScdCell *scd_clock_cell(const ScdDimension *dim, const ScdRow *state);

/* Whether a key can find the times of these cells, so that they stand for its observations. */
extern bool scd_clocks_can_serve(const ScdScope *scope);

/* NULL if no such scope had a snapshot. The other functions accept that. */
extern ScdClocks *scd_clocks_open(ScdTable *state, Snapshot snapshot);
/* The state row that a snapshot of this cell must add, or NULL if there is one already. */
extern ScdRow *scd_clocks_missing_shape(ScdTable *state, Snapshot snapshot, const ScdCell *cell);

extern void scd_clocks_choose_key(ScdClocks *clocks, const ScdRow *key);
/* Of the scoped snapshots that covered the chosen key. SCD_FOREVER or SCD_NEVER if there is none. */
extern TimestampTz scd_clocks_snapshot_from(ScdClocks *clocks, TimestampTz at);
/* Also chooses the key. */
extern TimestampTz scd_clocks_newest_snapshot(ScdClocks *clocks, const ScdRow *key);

#endif

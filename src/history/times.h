/*
 * times.h
 *		The times that keys share: of snapshots, of truncations, and of loads that need order.
 */
#ifndef SCD_TIMES_H
#define SCD_TIMES_H

#include "history/writer.h"
#include "layout/instants.h"
#include "scope/scope.h"

#define SCD_REMEMBERED_GAPS 4

/* A cache of look-ups. Each says that "next" is a known time, and none lies from "from" until then. */
typedef struct ScdGaps
{
	TimestampTz from[SCD_REMEMBERED_GAPS];
	TimestampTz next[SCD_REMEMBERED_GAPS];
	uint64 count;
} ScdGaps;

extern bool scd_gaps_find(const ScdGaps *gaps, TimestampTz at, TimestampTz *next);
extern TimestampTz scd_gaps_add(ScdGaps *gaps, TimestampTz at, TimestampTz next);

extern void scd_times_read(ScdWriter *writer);

static inline const ScdSharedTimes *
scd_times(ScdWriter *writer)
{
	if (!writer->times->known)
		scd_times_read(writer);
	return writer->times;
}

/* Of the shared instants that cover a key: the first from "at" on or SCD_FOREVER, and the newest. */
extern TimestampTz scd_times_first(ScdWriter *writer, const ScdRow *key, TimestampTz at);
extern TimestampTz scd_times_newest(ScdWriter *writer, const ScdRow *key);

/* A NULL cell is the whole dimension. SCD_NEVER if there is no such time. */
extern TimestampTz scd_times_last(ScdWriter *writer, const char *name, const ScdCell *cell);
/* False if no scope was loaded at that time or later. True also where the marks are quicker to search. */
extern bool scd_times_may_reach(ScdWriter *writer, TimestampTz at);
/* For a name that has one time: moves that forward. */
extern void scd_times_advance(ScdWriter *writer, const char *name, const ScdCell *cell,
							  TimestampTz at);
/* The cell must be one that scd_cells_serve accepts. */
extern void scd_times_add_snapshot(ScdWriter *writer, const ScdCell *cell, TimestampTz at);
/* Forgets what was observed from a time on. Loads that need order may go back as far as that. */
extern void scd_times_rewind(ScdWriter *writer, TimestampTz at);

/* A stream's truncation, and its place in the log: a tiebreak, or null. */
typedef struct ScdTruncation
{
	TimestampTz at;
	NullableDatum position;
} ScdTruncation;

/* Those since the marks begin, in order of time. */
extern List *scd_times_truncations(ScdWriter *writer);
extern void scd_times_add_truncation(ScdWriter *writer, TimestampTz at, Datum position);

/*
 * A flow's checkpoint lies here too, so that a restore or TRUNCATE takes it back with the rows.
 * Until it is stored again, its time is that from which a rewind has forgotten the flow's rows.
 */
extern void scd_checkpoint_store(ScdWriter *writer, const char *flow, NullableDatum value);
/* What stands for the flow there, if it has one for each file. The folder is no part of it, and so can move. */
extern const char *scd_checkpoint_of_file(const char *flow, const char *path);

/* cells.c. Whether a key can find the times of these cells, so that they stand for its observations. */
extern bool scd_cells_serve(const ScdScope *scope);
extern ScdRow *scd_cell_state(const ScdDimension *dim, const char *name, const ScdCell *cell,
							  TimestampTz at);
/* The same, but refuses values that are too long for the index. */
extern ScdRow *scd_cell_state_to_store(const ScdDimension *dim, const char *name,
									   const ScdCell *cell, TimestampTz at);
/* NULL for a row of the whole dimension. Its values are NULL if one of its columns is gone. */
extern ScdCell *scd_cell_of_state(const ScdDimension *dim, const ScdRow *state);
/* A bit for each key column of a cell, and a cell without values for such bits. */
extern int64 scd_cell_shape(const ScdDimension *dim, const ScdCell *cell);
extern ScdCell scd_cell_of_shape(const ScdDimension *dim, int64 shape);

#endif

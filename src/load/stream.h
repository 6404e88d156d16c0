/*
 * stream.h
 *		Takes the events of an envelope on to the diff.
 */
#ifndef SCD_STREAM_H
#define SCD_STREAM_H

#include "load/changes.h"
#include "source/intake_row.h"

typedef struct ScdStream ScdStream;

/* NULL for a load without an envelope. */
extern ScdStream *scd_stream_begin(ScdLoad *load, const ScdBinding *binding, ScdEntrySink sink);
extern void scd_stream_add(ScdStream *stream, const ScdIntakeRow *row);
/* Call it after the last row. It hands on the entries. */
extern void scd_stream_finish(ScdStream *stream);
/* On a shard: an entry that its coordinator has made of an event. */
extern void scd_stream_put(void *context, const ScdRow *entry);

#endif

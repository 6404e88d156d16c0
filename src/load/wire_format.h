/*
 * wire_format.h
 *		Entries as text, on their way from a coordinator to a shard.
 */
#ifndef SCD_WIRE_FORMAT_H
#define SCD_WIRE_FORMAT_H

#include "load/changes.h"

typedef struct ScdWireFormat ScdWireFormat;

/* Both ends agree in their columns' names and types, but not in their positions. */
extern ScdWireFormat *scd_wire_format(const ScdDimension *dim);

extern void scd_wire_encode(const ScdWireFormat *format, StringInfo message, const ScdRow *entry);
/* Overwrites the message. Returns how many entries it had. */
extern int64 scd_wire_decode(ScdWireFormat *format, char *message, ScdEntrySink sink);

#endif

/*
 * parcels.h
 *		Entries as text, on their way from a coordinator to a shard.
 */
#ifndef SCD_PARCELS_H
#define SCD_PARCELS_H

#include "load/changes.h"

typedef struct ScdParcelFormat ScdParcelFormat;

/* Both ends agree in their columns' names and types, but not in their positions. */
extern ScdParcelFormat *scd_parcel_format(const ScdDimension *dim);

extern void scd_parcel_add(const ScdParcelFormat *format, StringInfo parcel, const ScdRow *entry);
/* Overwrites the parcel. Returns how many entries it had. */
extern int64 scd_parcel_open(ScdParcelFormat *format, char *parcel, ScdEntrySink sink);

#endif

/*
 * held.h
 *		Holds an upsert's first entries back, until it shows whether a scan of the dimension pays.
 */
#ifndef SCD_HELD_H
#define SCD_HELD_H

#include "load/changes.h"
#include "source/entries.h"

typedef struct ScdHeld ScdHeld;

extern ScdHeld *scd_held_begin(const ScdDimension *dim, ScdPacker *packer);
/* For a plain entry. Returns whether the scan pays now. */
extern bool scd_held_add(ScdHeld *held, const ScdRow *entry);
/* Hands the entries on, and frees them. */
extern void scd_held_release(ScdHeld *held, ScdEntrySink sink);

#endif

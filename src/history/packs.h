/*
 * packs.h
 *		Finds, writes and removes packed marks, whose form layout/pack.h describes.
 */
#ifndef SCD_PACKS_H
#define SCD_PACKS_H

#include "history/times.h"
#include "layout/pack.h"

/* Of a key's packed marks from a time on: the first or SCD_FOREVER, and the last or SCD_NEVER. */
extern TimestampTz scd_packs_first(ScdWriter *writer, const ScdRow *key, TimestampTz from);
extern TimestampTz scd_packs_last(ScdWriter *writer, const ScdRow *key, TimestampTz from);

/*
 * Removes the packed marks of a key, or with NULL of all, from a time on, as far as
 * "takes" agrees. It is given each as a short-lived row of the marks table.
 */
extern void scd_packs_cut(ScdWriter *writer, const ScdRow *key, TimestampTz from,
						  bool (*takes)(void *context, ScdRow *mark), void *context);
/* One row of the state table without a key's marks; the same pointer if it has none of them. */
extern ScdRow *scd_pack_without(const ScdDimension *dim, ScdRow *row, const ScdRow *key);

/* Gives the marks of the packs that hold one of these sorted times, each of which stands for "weight". */
extern void scd_packs_visit(ScdWriter *writer, const TimestampTz *times, int count, int64 weight,
							void (*visit)(void *context, ScdRow *mark), void *context);

#endif

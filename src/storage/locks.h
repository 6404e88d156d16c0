/*
 * locks.h
 *		How loads, restores and plain writers of a dimension take turns.
 */
#ifndef SCD_LOCKS_H
#define SCD_LOCKS_H

#include "layout/dimension.h"

/* Set once a tracked table is written: its history must be whole before anything else changes it. */
extern void (*scd_before_queue)(Oid relid);

extern void scd_require_read_committed(const char *operation);
extern void scd_lock_queue(Oid relid);
extern bool scd_try_lock_queue(Oid relid);
extern void scd_unlock_queue(Oid relid);
extern const ScdDimension *scd_lock_out_writers(Oid relid);
extern void scd_lock_as_writer(const ScdDimension *dim, bool alone);

#endif

/*
 * locks.h
 *		How loads, restores and plain writers of a dimension take turns.
 */
#ifndef SCD_LOCKS_H
#define SCD_LOCKS_H

#include "layout/dimension.h"

/* locks.c */

/* Set once a tracked table is written: its history must be whole before anything else changes it. */
extern void (*scd_before_queue)(Oid relid);

extern void scd_require_read_committed(const char *operation);
extern void scd_lock_queue(Oid relid);
extern bool scd_try_lock_queue(Oid relid);
extern void scd_unlock_queue(Oid relid);
extern const ScdDimension *scd_lock_out_writers(Oid relid);
extern void scd_lock_as_writer(const ScdDimension *dim, bool alone);

/*
 * activity.c
 *
 * A load or restore reads rows and writes them later, and a statement's writes
 * reach the audit only at its end. So nothing that one of them calls, such as a
 * user's trigger, may start another on the same dimension.
 */

#define SCD_PLAIN_DML "a statement"

/*
 * "operation" is SCD_PLAIN_DML, or a constant such as "a load". It lasts until
 * the returned context is deleted, or until an error aborts the (sub)transaction.
 */
extern MemoryContext scd_activity_begin(const ScdDimension *dim, const char *operation,
										CommandId command);
/* Raises 55006. Call it before waiting for a lock; scd_activity_begin does so too. */
extern void scd_require_idle(const ScdDimension *dim, const char *operation);
/* From this command on, writes may not be in the trail yet. Else InvalidCommandId. */
extern CommandId scd_unrecorded_command(Oid relid);

#endif

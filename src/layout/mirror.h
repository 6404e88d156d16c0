/*
 * mirror.h
 *		Recognises logical replication that copies the whole of scd's state.
 */
#ifndef SCD_MIRROR_H
#define SCD_MIRROR_H

/* Whether this is a worker of a subscription that brings the table. */
extern bool scd_is_subscribed(Oid relid);
extern bool scd_is_mirroring(void);

#endif

/*
 * locks.h
 *		The locks for a change of configuration, or of rights.
 */
#ifndef SCD_ADMIN_LOCKS_H
#define SCD_ADMIN_LOCKS_H

/* GRANT and REVOKE lock no table, so they would miss each other, and a registration. */
extern void scd_lock_grants(Oid relid);

#endif

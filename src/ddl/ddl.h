/*
 * ddl.h
 *		The steps of the event triggers that are written in C.
 */
#ifndef SCD_DDL_H
#define SCD_DDL_H

#include "catalog/namespace.h"

static inline Oid
scd_named(const RangeVar *table)
{
	return table != NULL ? RangeVarGetRelid(table, NoLock, true) : InvalidOid;
}

/* before.c */
extern void scd_prepare_for_ddl(Node *statement);
/* Locks the table whose values a command is to convert. InvalidOid for any other command. */
extern Oid scd_lock_for_conversion(Node *statement);

/* rights.c. Or has had some since its last vacuum. */
extern bool scd_has_triggers(Oid relid);
/* Needs SPI. */
extern void scd_follow_rights(const Node *statement);

#endif

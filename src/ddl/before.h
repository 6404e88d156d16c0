/*
 * before.h
 *		What can be known or done only before a command runs.
 */
#ifndef SCD_DDL_BEFORE_H
#define SCD_DDL_BEFORE_H

#include "nodes/nodes.h"

extern void scd_prepare_for_ddl(Node *statement);
/* Locks the table whose values a command is to convert. InvalidOid for any other command. */
extern Oid scd_lock_for_conversion(Node *statement);

#endif

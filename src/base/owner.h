/*
 * owner.h
 *		Whether the caller owns a relation.
 */
#ifndef SCD_OWNER_H
#define SCD_OWNER_H

#include "fmgr.h"

/* Raises 42501. */
extern void scd_require_ownership(Oid relid);

typedef struct ScdIdentity
{
	Oid user;
	int security;
} ScdIdentity;

/* Borrows the rights of a relation's owner, until the result is resumed or an error occurs. */
extern ScdIdentity scd_become_owner(Oid relid);
extern void scd_resume_identity(ScdIdentity identity);

/*
 * The one value of a query over a strict function's arguments, for the owner of the table
 * that the first names. FORCE ROW LEVEL SECURITY hides nothing from it.
 */
extern Datum scd_ask_as_owner(FunctionCallInfo fcinfo, const char *sql);

#endif

/*
 * statement.h
 *		What the client's statement says about a call.
 */
#ifndef SCD_STATEMENT_H
#define SCD_STATEMENT_H

#include "fmgr.h"

/* Whether this call is all that the client's statement does, and the commit follows it. */
extern bool scd_call_commits_next(FunctionCallInfo fcinfo);

/* Whether the session has the settings with which every dump begins. */
extern bool scd_restores_dump(void);

#endif

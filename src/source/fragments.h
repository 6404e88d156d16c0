/*
 * fragments.h
 *		Checks the pieces of SQL that a load takes as arguments.
 */
#ifndef SCD_FRAGMENTS_H
#define SCD_FRAGMENTS_H

#include "nodes/pg_list.h"

/* Returns the query without its semicolon. */
extern char *scd_fragment_query(const char *query);

/* Appends the names of the columns and JSON fields that the condition, if any, uses. */
extern void scd_fragment_condition(const char *argument, const char *condition, List **columns,
								   List **fields);

#endif

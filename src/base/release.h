/*
 * release.h
 *		The library serves the SQL of its own release, and one stored format.
 */
#ifndef SCD_RELEASE_H
#define SCD_RELEASE_H

#include "fmgr.h"

/* Of what a dimension has stored. scd_internal.migrate brings older ones here. */
#define SCD_FORMAT 2

#define SCD_UPDATE_HINT "As a superuser, run ALTER EXTENSION scd UPDATE; CALL scd_maintain();"

extern bool scd_awaits_update(void);
extern void scd_require_update(void);
extern const Pg_finfo_record *scd_function_info(void);

/*
 * In place of PG_FUNCTION_INFO_V1. The server asks for this record before a
 * session's first call, so the SQL of another release, which may pass other
 * arguments, is refused before it gets in.
 *
 * The plain macro is for what a released event trigger names even in DDL that has
 * nothing to do with scd. Such a function keeps its symbol and its arguments.
 */
#define SCD_FUNCTION_INFO(name)                                                                    \
	extern PGDLLEXPORT Datum name(PG_FUNCTION_ARGS);                                               \
	extern PGDLLEXPORT const Pg_finfo_record *pg_finfo_##name(void);                               \
	const Pg_finfo_record *pg_finfo_##name(void)                                                   \
	{                                                                                              \
		return scd_function_info();                                                                \
	}                                                                                              \
	extern int no_such_variable

#endif

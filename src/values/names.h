/*
 * names.h
 *		Matching the names of columns, and the arguments that are keyed by them.
 */
#ifndef SCD_NAMES_H
#define SCD_NAMES_H

#include "layout/row.h"
#include "nodes/pg_list.h"

/* An argument such as "rename": a JSON object from names to strings. */
typedef struct ScdNameMap
{
	List *names;
	List *folded_names;
	List *values;
} ScdNameMap;

extern char *scd_fold_name(const char *name);
/* Of a text array without nulls, which may be null. */
extern List *scd_names_of(NullableDatum array);
extern bool scd_names_include(const List *names, const char *name);
extern char *scd_quoted_names(const List *names);

/* Both give SCD_NO_COLUMN if there is none. The second also finds one that differs in letter case. */
extern int scd_column_named(const ScdDimension *dim, const char *name);
extern int scd_column_like(const ScdDimension *dim, const char *name);

/* A null object gives an empty map. */
extern ScdNameMap scd_name_map(const char *argument, NullableDatum object);
/* The value for that name, else for one that differs only in letter case, else NULL. */
extern const char *scd_name_map_find(const ScdNameMap *map, const char *name);

/* Raises 42703 if an entry of the argument matches none of these columns. */
extern void scd_name_map_require(const ScdNameMap *map, const char *argument, const List *columns);
/* A source's column names after "rename". */
extern List *scd_renamed(const ScdNameMap *rename, const List *columns);

/* The SQL literal of such a map with one entry. */
extern char *scd_name_map_literal(const char *name, const char *value);
/* A hint that says how to rename the candidate that is most like the wanted name. */
extern char *scd_rename_advice(const char *wanted, const List *candidates);

#endif

/*
 * source.h
 *		The one query by which a load reads its source.
 */
#ifndef SCD_SOURCE_H
#define SCD_SOURCE_H

#include "executor/tuptable.h"
#include "file/file.h"
#include "nodes/pg_list.h"
#include "source/options.h"
#include "utils/tuplestore.h"
#include "values/names.h"

/* source.c */

typedef struct ScdSource
{
	const ScdOptions *options;
	const ScdFile *file; /* may be NULL */
	const char *from_item;
	TupleDesc desc;
	ScdNameMap rename;
	List *given_names;		 /* of its columns ... */
	List *names;			 /* ... and those after "rename" */
	List *condition_columns; /* names that the conditions use as columns ... */
	List *condition_fields;	 /* ... and as JSON fields */
	Bitmapset *needed;		 /* positions to read; the others come as nulls */

	Tuplestorestate *spool;
	TupleDesc spool_desc;
} ScdSource;

/* A row has the source's columns, and then the value of each condition that is given. That of a file ends with its line and its fault. */
#define SCD_SOURCE_DELETE_WHEN(source) ((source)->desc->natts)
#define SCD_SOURCE_REJECT_WHEN(source)                                                             \
	((source)->desc->natts + ((source)->options->delete_when != NULL))
#define SCD_SOURCE_LINE(source)                                                                    \
	(SCD_SOURCE_REJECT_WHEN(source) + ((source)->options->reject_when != NULL))
#define SCD_SOURCE_FAULT(source) (SCD_SOURCE_LINE(source) + 1)

typedef void (*ScdSourceReader)(void *context, TupleTableSlot *slot);

extern ScdSource *scd_source_describe(const ScdDimension *dim, const ScdOptions *options);
extern void scd_source_need_all(ScdSource *source);

/* Uses the active snapshot. A source can be read only once, unless it is spooled first. */
extern void scd_source_read(ScdSource *source, ScdSourceReader reader, void *context);
extern void scd_source_spool(ScdSource *source);
extern void scd_source_end(ScdSource *source);

extern char *scd_source_explain(const ScdSource *source);

/* Locks the relation, so that the name stays right. */
extern char *scd_qualified_name(Oid relid);

/* fragments.c */

/* Returns the query without its semicolon. */
extern char *scd_fragment_query(const char *query);

/* Appends the names of the columns and JSON fields that the condition, if any, uses. */
extern void scd_fragment_condition(const char *argument, const char *condition, List **columns,
								   List **fields);

#endif

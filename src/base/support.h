/*
 * support.h
 *		Small things that every layer asks of PostgreSQL.
 */
#ifndef SCD_SUPPORT_H
#define SCD_SUPPORT_H

#include "fmgr.h"
#include "nodes/params.h"
#include "nodes/plannodes.h"
#include "storage/lockdefs.h"
#include "utils/relcache.h"

typedef enum ScdQuerying
{
	SCD_MAY_WRITE,
	SCD_READ_ACTIVE, /* by the active snapshot */
	SCD_READ_LATEST	 /* whatever the transaction can see */
} ScdQuerying;

#define SCD_QUERY_FIELDS 8

/* query.c. Each row is an array of that many strings, with NULL for a null. */
extern List *scd_query(ScdQuerying how, const char *format, ...) pg_attribute_printf(2, 3);
/* The first field of such rows, or NULL. */
extern char *scd_first_field(const List *rows);
/* By the active snapshot. Returns the number of rows. */
extern uint64 scd_run_plan(PlannedStmt *plan, const char *sql, ParamListInfo parameters);

/* support.c. NULL for a null. */
extern char *scd_text_argument(FunctionCallInfo fcinfo, int argument);
extern Datum scd_result_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls);
/* Between a text[] and a list of strings, in which a null is NULL. */
extern List *scd_texts_of(Datum array);
extern Datum scd_text_array(const List *texts);
extern Datum scd_text_value(Oid type, int32 typmod, const char *text);
/* Its name as SQL, on any search_path. */
extern char *scd_relation_sql(Oid relid);
/* The partitioned table that a partition belongs to, or else the table itself. */
extern Oid scd_root_of(Oid relid);
/* Whether a function is the one of this name in scd_internal. NULL stands for any name. */
extern bool scd_is_own_function(Oid function, const char *name);
/* Locks a table that may be dropped during the wait. */
extern void scd_hold(Oid relid, LOCKMODE mode);

/* equality.c. Neither value is null. */
extern bool scd_values_same(Oid type, Datum a, Datum b);

/* owner.c */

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

/* progress.c */

/* A NULL phase ends the report. */
extern void scd_report_progress(const char *phase, int64 rows);

static inline void
scd_count_progress(const char *phase, int64 rows)
{
	if (rows % 8192 == 0)
		scd_report_progress(phase, rows);
}

/* try.c */
/* Runs the work in a subtransaction. Returns its error, if bad data can have caused that. */
extern ErrorData *scd_try(void (*work)(void *), void *context);
/* The same for every error, a cancellation included. */
extern ErrorData *scd_catch(void (*work)(void *), void *context);

/* sequence.c */

/* Numbers that were drawn ahead. It starts as zeros. */
typedef struct ScdNumbers
{
	int64 used;
	int64 spare;
	int64 last;
	int64 increment;
} ScdNumbers;

/* Neither checks a privilege. Nobody may be calling nextval on the sequence meanwhile. */
extern int64 scd_sequence_draw(Oid sequence);
/* For many numbers: it leaves up to an eighth as many unused. */
extern int64 scd_sequence_next(Oid sequence, ScdNumbers *numbers);
/* The last number drawn, or 0. Checks no privilege either. */
extern int64 scd_sequence_last(Oid sequence);
/* The sequence whose next number is all of a column's default or identity, or InvalidOid. */
extern Oid scd_default_sequence(Relation table, AttrNumber column);

#endif

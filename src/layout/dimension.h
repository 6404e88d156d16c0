/*
 * dimension.h
 *		A registered dimension, as the catalog describes it.
 */
#ifndef SCD_DIMENSION_H
#define SCD_DIMENSION_H

#include "access/tupdesc.h"
#include "datatype/timestamp.h"
#include "fmgr.h"
#include "layout/clock.h"
#include "layout/roles.h"
#include "pgtime.h"
#include "utils/jsonb.h"

/* dimension.c */

/* Stands for a column that the dimension does not have. */
#define SCD_NO_COLUMN (-1)

typedef enum ScdSurrogate
{
	SCD_SURROGATE_NONE,
	SCD_SURROGATE_IDENTITY, /* from the column's identity or default, and kept for life */
	SCD_SURROGATE_DETERMINISTIC
} ScdSurrogate;

typedef struct ScdColumn
{
	const char *name;
	ScdRole role;
	Oid type;
	int32 typmod;
	Oid collation;
	int16 length;
	bool by_value;
	bool not_null;
	int slot; /* in audit_columns, which outlasts renames and dumps; or SCD_NO_COLUMN */
	bool in_every_version; /* type 0, type1_all, or type 1 with type1_scope 'all' */
	FmgrInfo *equal;	   /* NULL if the type is compared by bytes */
	FmgrInfo *hash;		   /* NULL if the type has no hash function */
} ScdColumn;

/* Columns are named by position: the attribute number in the root table, less one. */
typedef struct ScdColumnList
{
	int count;
	int *positions;
} ScdColumnList;

/* A column that derive/ works out: a derived, type 0 or type1_all one. */
typedef struct ScdDerivedColumn
{
	const char *kind;
	int position;
	int source;
	Oid sequence;
} ScdDerivedColumn;

typedef struct ScdDerivedColumns
{
	int count;
	ScdDerivedColumn *items;
	ScdColumnList columns; /* those with the role "derived" */

	/* The ones that other code reads; each may be SCD_NO_COLUMN. */
	int version;
	int revision;
	int opened_by;
	int inferred;
} ScdDerivedColumns;

/*
 * What all keys share, read on first use. Plain DML keeps it here. Whoever writes the
 * state or the members invalidates the revision sequence while other writers are locked out.
 * That resets this alone: a replaced description would stay until the transaction ends.
 */
typedef struct ScdSharedTimes
{
	bool known;
	bool has_scopes;
	TimestampTz newest_snapshot;
	TimestampTz newest_truncation;
	TimestampTz marks_before; /* SCD_NEVER if no marks were pruned */
	TimestampTz packs_bound;  /* no packed mark is later */
	int64 pack_levels;		  /* the sum of the numbers of buckets that are in use */
	bool has_members;
} ScdSharedTimes;

/* Found on first use: see storage/guards.c. */
typedef struct ScdGuards
{
	bool known;
	List *indexes;
} ScdGuards;

/* Only period.c interprets the values in these columns. */
typedef struct ScdPeriod
{
	int from;
	int to;
	int flag;
	Oid type;
	ScdClock clock;
	bool inclusive_end;
	NullableDatum open_end; /* as stored */
	Datum flag_values[2];	/* for a closed version, and for an open one */
} ScdPeriod;

typedef struct ScdDimension
{
	Oid relid;
	const char *name; /* quoted, for messages */
	TupleDesc desc;
	ScdColumn *columns;
	ScdColumnList key;
	ScdColumnList type0;
	ScdColumnList type1;
	ScdColumnList type2;
	ScdColumnList loaded;	 /* what a source gives besides the key; type 2 columns come first */
	ScdColumnList inherited; /* what a new version takes from the one before it */
	ScdDerivedColumns derived;

	bool has_history;
	bool is_sharded;	   /* this is its coordinator, whose table is empty */
	bool is_shard;		   /* see sharded.h */
	bool type1_everywhere; /* type1_scope is 'all', and derive/ does not see to that */
	ScdPeriod period;
	ScdSurrogate surrogate;
	int surrogate_key;
	Oid surrogate_sequence; /* if a sequence of its own is all that fills an identity key */
	bool guarded_by_trigger;
	bool versions_dml;
	Oid live_table;			  /* valid for the history of a tracked table */
	ScdColumnList tracked;	  /* what that gives, with the key */
	ScdColumnList masked;	  /* say when the live column of their name last changed */
	const char *actor_column; /* of the live table, or NULL */
	pg_tz *time_zone;
	ScdSharedTimes *shared_times;
	ScdGuards *guards;

	bool audit;
	bool captures_changes; /* audit is on and nothing has interrupted it */
	ScdColumnList audited; /* SCD_NO_COLUMN for a dropped column's slot */
	int64 paused_at; /* the revision that holds an image of the table, or 0; see audit/pause.c */
	int64 audit_from;
	TimestampTz audit_from_at;
	const char *audit_from_reason;

	Oid marks_table;
	Oid members_table;
	Oid state_table;
	Oid log_table;
	Oid changes_table;
	Oid rejects_table;
	Oid revision_sequence;
} ScdDimension;

/* The result lasts until the transaction ends. Ask again after waiting for a lock. */
extern const ScdDimension *scd_dimension(Oid relid);
extern const ScdDimension *scd_dimension_argument(FunctionCallInfo fcinfo, int argument);
extern const ScdDimension *scd_dimension_of_row_type(FunctionCallInfo fcinfo, int argument);

/* In describe.c: builds the description in the current memory context. */
extern ScdDimension *scd_dimension_describe(Oid relid);
/* For the parts of a description that other files build. */
extern void scd_report_damage(const ScdDimension *dim, const char *detail);
extern int scd_described_column(const ScdDimension *dim, const char *name);
extern void scd_assign_role(ScdDimension *dim, int position, ScdRole role);

static inline bool
scd_derives(const ScdDimension *dim)
{
	return dim->derived.count > 0;
}

static inline const ScdRoleTraits *
scd_column_traits(const ScdDimension *dim, int position)
{
	return &scd_roles[dim->columns[position].role];
}

/* derived.c */
/* For describe.c, once the lists are known. "given" is NULL in a catalog that lacks it. */
extern void scd_describe_derived(ScdDimension *dim, ScdColumnList type1_all, Jsonb *given);

#endif

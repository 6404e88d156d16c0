/*
 * table.h
 *		Reading and writing a dimension or one of its side tables, without SQL.
 *
 * Nothing here checks privileges: the entry points do.
 */
#ifndef SCD_TABLE_H
#define SCD_TABLE_H

#include "access/genam.h"
#include "access/relscan.h"
#include "internals/internals.h"
#include "layout/period.h"
#include "nodes/execnodes.h"

/* The first four are audited, and their letters are stored. */
typedef enum ScdTableKind
{
	SCD_TABLE_DIMENSION = 'd',
	SCD_TABLE_MARKS = 'm',
	SCD_TABLE_MEMBERS = 'k',
	SCD_TABLE_STATE = 's',
	SCD_TABLE_LOG = 'l',
	SCD_TABLE_CHANGES = 'c',
	SCD_TABLE_REJECTS = 'r'
} ScdTableKind;

/* The audited tables, which hold all that is known of the keys. The versions come first. */
#define SCD_STORES 4
extern const ScdTableKind scd_stores[SCD_STORES];

static inline int
scd_store_index(ScdTableKind kind)
{
	Assert(kind != SCD_TABLE_LOG && kind != SCD_TABLE_CHANGES && kind != SCD_TABLE_REJECTS);
	return kind == SCD_TABLE_DIMENSION ? 0
		   : kind == SCD_TABLE_MARKS   ? 1
		   : kind == SCD_TABLE_MEMBERS ? 2
									   : 3;
}

/* The columns that tell a table's rows apart, and that its look-up index holds. */
typedef struct ScdLocator
{
	ScdColumnList key;
	int time; /* SCD_NO_COLUMN in a type 1 dimension, and for members */
} ScdLocator;

/* A table that holds rows: the root itself, or one of its partitions. */
typedef struct ScdLeaf
{
	ResultRelInfo *info; /* the key of the table's "leaves" */
	AttrMap *to_root;
	TupleTableSlot *write_slot;
	TupleTableSlot *read_slot;
	Relation index;
	ScanKey scan_keys;
	ScanKeyData time_keys[2]; /* for seeking backward and forward */
} ScdLeaf;

typedef struct ScdTable
{
	const ScdDimension *dim;
	ScdTableKind kind;
	ScdFiring firing;
	ScdLocator locator;
	Relation rel;
	int ncolumns;
	MemoryContext context;

	EState *estate;
	ResultRelInfo *root;
	Bitmapset **updated_columns;
	ScdLeaf *only_leaf;
	HTAB *leaves;
	ModifyTableState *router;
	struct PartitionTupleRouting *routing;
	TupleTableSlot *routing_slot;

	List *indexes; /* those that the leaves have opened for seeks */
	ScdLeaf *seeking;
	IndexScanDesc scan;
	ScanDirection direction;

	bool in_statement; /* its own, or for a trigger the one that is running */
	bool as_running_command;
	bool trusts_periods; /* the writer holds each key, and goes by the timeline */
	bool follows_live;	 /* the writer is the tracked table itself */
	TupleTableSlot **insert_slots;
	struct BulkInsertStateData *bulk_state;
} ScdTable;

/* table.c. Opening takes RowExclusiveLock, until the transaction ends. */
extern Oid scd_table_relid(const ScdDimension *dim, ScdTableKind kind);
extern ScdLocator scd_table_locator(const ScdDimension *dim, ScdTableKind kind);
extern ScdTable *scd_table_open(const ScdDimension *dim, ScdTableKind kind, ScdFiring firing);
extern void scd_table_close(ScdTable *table);
extern ScdLeaf *scd_table_leaf(ScdTable *table, const ScdRow *row);
extern bool scd_table_is_empty(ScdTable *table);
/* Whether a snapshot shows a row that was read from the table. */
extern bool scd_table_shows(ScdTable *table, ScdRow *row, Snapshot snapshot);
/* A version's start, or the time of a mark or state row. */
extern TimestampTz scd_table_time_of(const ScdTable *table, const ScdRow *row);

/*
 * seek.c. Finds the rows with the same key as "like", in order of time, from
 * "at" on (inclusive) in either direction. A table has one seek at a time.
 */
extern void scd_table_seek(ScdTable *table, const ScdRow *like, TimestampTz at,
						   ScanDirection direction, Snapshot snapshot);
extern ScdRow *scd_table_next(ScdTable *table);
extern bool scd_table_can_seek(ScdTable *table, const ScdRow *like);
extern void scd_table_end_seek(ScdTable *table);

/*
 * write.c. Each key's edits must be given in order of time, and "before" must
 * be a stored row. Triggers and generated columns can replace an edit's "after".
 * Foreign keys are checked when the call ends or, if it lies between
 * scd_table_begin_statement and scd_table_end_statement, by the latter.
 */
extern void scd_table_write(ScdTable *table, ScdEdit *edits, int count);
extern void scd_table_write_one(ScdTable *table, ScdRow *before, ScdRow *after);
extern void scd_table_begin_statement(ScdTable *table);
extern void scd_table_end_statement(ScdTable *table);
/* For BEFORE triggers: removes a row that the running query may still come across. */
extern void scd_table_remove_in_query(ScdTable *table, ScdRow *row);

/* soundness.c. Raises 55000 for a table that C cannot rely on. */
extern Relation scd_open_sound_table(const ScdDimension *dim, ScdTableKind kind, LOCKMODE mode);
extern void scd_require_unaltered(const ScdDimension *dim);
extern bool scd_same_key_types(const ScdDimension *a, const ScdDimension *b);

/* history.c. Both raise 55000; "row" is NULL for plain DML. */
extern void scd_refuse_history_write(const ScdDimension *dim, const ScdRow *row);
extern void scd_require_same_present(const ScdDimension *dim, const ScdEdit *edits, int count);

/* guards.c */

/* The OIDs of the indexes that only keep a key's versions apart. The first call runs a query. */
extern List *scd_guard_indexes(const ScdDimension *dim);
/* The first of them that still checks what is written to this leaf, or NULL. */
extern IndexInfo *scd_checking_guard(const ScdTable *table, const ScdLeaf *leaf);

#endif

/*
 * partitions.c
 *		Rows that come or go by the table: in TRUNCATE, or with a partition.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "base/compat.h"
#include "base/release.h"
#include "base/support.h"
#include "catalog/partition.h"
#include "history/marks.h"
#include "storage/locks.h"
#include "storage/scan.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_record_partitions);

/* Tells whether a mark's key belongs to a partition. */
typedef struct PartitionTest
{
	const ScdDimension *dim;
	EState *estate;
	ResultRelInfo *info;
	AttrMap *to_root;
	TupleTableSlot *slot;
} PartitionTest;

static bool
belongs(void *context, const ScdRow *mark)
{
	const PartitionTest *test = context;
	ScdRow *row = scd_row_make(test->dim->desc->natts);

	scd_side_row_key(test->dim, mark, row);
	scd_row_to_slot(row, test->slot, test->to_root);
	ResetPerTupleExprContext(test->estate);
	return ExecPartitionCheck(test->info, test->slot, test->estate, false);
}

void
scd_history_drop_partition(ScdWriter *writer, Relation partition)
{
	PartitionTest test = {writer->dim, CreateExecutorState(), makeNode(ResultRelInfo)};

	InitResultRelInfo(test.info, partition, 0, NULL, 0);
	test.to_root = compat_column_map(RelationGetDescr(partition), test.dim->desc);
	test.slot = MakeSingleTupleTableSlot(RelationGetDescr(partition), &TTSOpsVirtual);
	(void) scd_history_drop(writer,
							(ScdExtent){NULL, SCD_NEVER, SCD_FOREVER, true, belongs, &test});
	ExecDropSingleTupleTableSlot(test.slot);
	FreeExecutorState(test.estate);
}

void
scd_history_audit_table(ScdWriter *writer, Oid leaf, bool arrives)
{
	const ScdRow *row;

	foreach_row (row, scd_scan_begin(leaf, writer->dim->desc, GetActiveSnapshot()))
		scd_writer_audit(writer, arrives ? NULL : row, arrives ? row : NULL);
}

static bool
is_partition_of(Oid relid, Oid dimension)
{
	return get_rel_relispartition(relid) &&
		   list_member_oid(get_partition_ancestors(relid), dimension);
}

/* The catalog's list of partitions could name any table. */
static bool
may_copy(Oid relid, Oid dimension)
{
	Relation table = table_open(dimension, AccessShareLock);
	Oid owner = table->rd_rel->relowner;

	table_close(table, NoLock);
	if (get_rel_relkind(relid) != RELKIND_RELATION)
		return false;
	if (is_partition_of(relid, dimension))
		return true;
	return pg_class_aclcheck(relid, owner, ACL_SELECT) == ACLCHECK_OK &&
		   check_enable_rls(relid, owner, true) != RLS_ENABLED;
}

/*
 * (dimension, leaf partitions, whether they come or go, arguments). One that goes
 * while it is attached is being dropped. A detached one leaves its marks, as it may return.
 */
Datum
scd_record_partitions(PG_FUNCTION_ARGS)
{
	ArrayIterator leaves = array_create_iterator(PG_GETARG_ARRAYTYPE_P(1), 0, NULL);
	ScdDetails *details = scd_details_from(PG_GETARG_JSONB_P(3));
	bool arrive = PG_GETARG_BOOL(2);
	const ScdDimension *dim;
	ScdWriter *writer;
	ScdTrail *trail;
	Datum leaf;
	bool isnull;

	scd_require_ownership(PG_GETARG_OID(0));
	dim = scd_dimension_describe(PG_GETARG_OID(0));
	scd_require_idle(dim, "a change of its partitions");
	trail = scd_trail_begin(dim);
	writer = scd_writer_begin(dim, SCD_WRITE_QUIETLY, trail);
	/* The caller leaves the links to the commit. */
	scd_moves_end(writer->moves);
	writer->moves = NULL;
	PushCopiedSnapshot(GetLatestSnapshot());
	while (array_iterate(leaves, &leaf, &isnull))
	{
		Relation table;

		if (isnull || !may_copy(DatumGetObjectId(leaf), dim->relid))
		{
			if (!isnull && dim->captures_changes)
				ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("the owner of dimension %s cannot read the rows that it loses",
							   dim->name),
						errdetail("Its audit must record them."),
						errhint("Give the partition the same owner first."));
			continue;
		}
		table = table_open(DatumGetObjectId(leaf), AccessShareLock);
		if (dim->captures_changes)
			scd_history_audit_table(writer, RelationGetRelid(table), arrive);
		if (!arrive && is_partition_of(RelationGetRelid(table), dim->relid))
			scd_history_drop_partition(writer, table);
		table_close(table, NoLock);
		CommandCounterIncrement();
		UpdateActiveSnapshotCommandId();
	}
	scd_writer_end(writer);
	PopActiveSnapshot();
	scd_trail_finish(trail, "ALTER", details);
	PG_RETURN_VOID();
}

/*
 * rejects.c
 *		Reads the bad rows of a fact table, which SQL shows only to the owner.
 */
#include "postgres.h"

#include "access/table.h"
#include "audit/range.h"
#include "audit/reading.h"
#include "base/compat.h"
#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_fact_rejects);

enum
{
	REVISION,
	SOURCE_ROW,
	REJECTED_AT,
	REASON,
	DATA,
	USERNAME,
	COLUMNS
};

/* The caller names the table, and its owner can have altered it. */
static void
require_rejects_table(Relation table)
{
	static const Oid types[] = {INT8OID, INT8OID, TIMESTAMPTZOID, TEXTOID, JSONBOID, NAMEOID};
	TupleDesc desc = RelationGetDescr(table);
	bool is_private = false;
	bool fits = table->rd_rel->relkind == RELKIND_RELATION && desc->natts == COLUMNS;

	for (int i = 0; fits && i < COLUMNS; i++)
		fits = TupleDescAttr(desc, i)->atttypid == types[i];
	for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
		is_private |=
			scd_is_own_function(table->trigdesc->triggers[i].tgfoid, "protect_side_table");
	if (!fits || !is_private)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" is not as scd keeps the bad rows of facts",
					   RelationGetRelationName(table)),
				errhint("Have its owner run CALL scd_maintain(), or undo the change to it."));
}

/* (table of bad rows, first revision, last revision) */
Datum
scd_fact_rejects(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	Relation table = table_open(relid, AccessShareLock);
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	bool sees_all =
		compat_owns_relation(relid) && check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED;
	ScdRange *range;
	const ScdRow *row;

	require_rejects_table(table);
	InitMaterializedSRF(fcinfo, 0);
	range = scd_range_begin(relid, PG_GETARG_INT64(1), PG_GETARG_INT64(2), GetActiveSnapshot());
	while ((row = scd_range_next(range, ForwardScanDirection)) != NULL)
	{
		Datum values[] = {row->values[REVISION], row->values[REASON], row->values[DATA]};
		bool nulls[] = {row->isnull[REVISION], row->isnull[REASON], row->isnull[DATA]};

		if (sees_all || (!row->isnull[USERNAME] && scd_acts_for(row->values[USERNAME])))
			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	scd_range_end(range);
	table_close(table, NoLock);
	return (Datum) 0;
}

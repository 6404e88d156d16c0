/*
 * checkpoint.c
 *		Reads and drops a flow's checkpoint, or the one that it has for each of its files.
 *
 * It is stored in the dimension's state, by the load that reached it. That is
 * how a restore or TRUNCATE takes it back together with the rows.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "base/release.h"
#include "funcapi.h"
#include "history/times.h"
#include "layout/rights.h"
#include "miscadmin.h"
#include "storage/locks.h"
#include "storage/scan.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_checkpoints);
SCD_FUNCTION_INFO(scd_drop_checkpoint);

/* Whether a row of the state is one of the flow's checkpoints. "file" gets its file, or NULL. */
static bool
is_checkpoint(const ScdRow *state, const char *flow, const char **file)
{
	const char *name = TextDatumGetCString(state->values[SCD_STATE_NAME]);
	const char *of_files = scd_checkpoint_name(scd_checkpoint_of_file(flow, ""));

	*file = strncmp(name, of_files, strlen(of_files)) == 0 ? name + strlen(of_files) : NULL;
	return *file != NULL || strcmp(name, scd_checkpoint_name(flow)) == 0;
}

/* By a scan, which a standby can do too. */
Datum
scd_checkpoints(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const ScdDimension *dim = scd_dimension_argument(fcinfo, 0);
	const char *flow = TextDatumGetCString(PG_GETARG_DATUM(1));
	const ScdRow *row;
	const char *file;
	Relation table;

	if (pg_class_aclcheck(dim->relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		scd_require_privileges(dim, ACL_INSERT);
	table = table_open(dim->state_table, AccessShareLock);
	InitMaterializedSRF(fcinfo, 0);
	foreach_row (row,
				 scd_scan_begin(dim->state_table, RelationGetDescr(table), GetActiveSnapshot()))
		if (is_checkpoint(row, flow, &file))
		{
			Datum values[] = {file ? CStringGetTextDatum(file) : (Datum) 0,
							  row->values[SCD_STATE_VALUE], row->values[SCD_STATE_AT]};
			bool nulls[] = {file == NULL, row->isnull[SCD_STATE_VALUE],
							scd_state_time(row) == SCD_NEVER};

			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		}
	table_close(table, NoLock);
	return (Datum) 0;
}

/* A revision, so that the trail stays whole. */
Datum
scd_drop_checkpoint(PG_FUNCTION_ARGS)
{
	const ScdDimension *dim = scd_dimension_argument(fcinfo, 0);
	const char *flow = TextDatumGetCString(PG_GETARG_DATUM(1));
	ScdDetails *details = scd_details_begin();
	ScdWriter *writer;
	ScdRow *row;
	const char *file;

	scd_require_privileges(dim, ACL_INSERT);
	scd_lock_queue(dim->relid);
	writer = scd_writer_begin(scd_dimension(dim->relid), SCD_WRITE_QUIETLY, NULL);
	CommandCounterIncrement();
	PushCopiedSnapshot(GetLatestSnapshot());
	foreach_row (row, scd_writer_rows(writer, SCD_TABLE_STATE))
		if (is_checkpoint(row, flow, &file))
		{
			if (writer->trail == NULL)
				(void) scd_writer_begin_revision(writer);
			scd_writer_write_one(writer, SCD_TABLE_STATE, row, NULL);
		}
	PopActiveSnapshot();
	if (writer->trail != NULL)
	{
		scd_details_add_text(details, "dropped_flow", flow);
		scd_trail_finish(writer->trail, "LOAD", details);
	}
	scd_writer_end(writer);
	PG_RETURN_VOID();
}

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
#include "storage/locks.h"
#include "storage/scan.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_checkpoints);
SCD_FUNCTION_INFO(scd_drop_checkpoint);

typedef struct Checkpoint
{
	const char *file; /* may be NULL */
	NullableDatum value;
	TimestampTz rewound_to;
} Checkpoint;

/* By a scan, which a standby can do too. */
static List *
checkpoints_of(const ScdDimension *dim, const char *flow)
{
	const char *own = scd_checkpoint_name(flow);
	const char *of_files = scd_checkpoint_name(scd_checkpoint_of_file(flow, ""));
	Relation table = table_open(dim->state_table, AccessShareLock);
	ScdScan *scan = scd_scan_begin(dim->state_table, RelationGetDescr(table), GetActiveSnapshot());
	const ScdRow *row;
	List *checkpoints = NIL;

	while ((row = scd_scan_next(scan)) != NULL)
	{
		char *name = TextDatumGetCString(row->values[SCD_STATE_NAME]);
		bool is_of_file = strncmp(name, of_files, strlen(of_files)) == 0;

		if (is_of_file || strcmp(name, own) == 0)
		{
			Checkpoint *checkpoint = palloc(sizeof(Checkpoint));

			*checkpoint = (Checkpoint){is_of_file ? name + strlen(of_files) : NULL,
									   scd_row_value(row, SCD_STATE_VALUE), scd_state_time(row)};
			checkpoints = lappend(checkpoints, checkpoint);
		}
		else
			pfree(name);
	}
	scd_scan_end(scan);
	table_close(table, NoLock);
	return checkpoints;
}

Datum
scd_checkpoints(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const ScdDimension *dim = scd_dimension_argument(fcinfo, 0);
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach (cell, checkpoints_of(dim, TextDatumGetCString(PG_GETARG_DATUM(1))))
	{
		const Checkpoint *checkpoint = lfirst(cell);
		Datum values[] = {checkpoint->file ? CStringGetTextDatum(checkpoint->file) : (Datum) 0,
						  checkpoint->value.value, TimestampTzGetDatum(checkpoint->rewound_to)};
		bool nulls[] = {checkpoint->file == NULL, checkpoint->value.isnull,
						checkpoint->rewound_to == SCD_NEVER};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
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
	List *checkpoints;
	ListCell *cell;

	scd_require_privileges(dim, ACL_INSERT);
	scd_lock_queue(dim->relid);
	dim = scd_dimension(dim->relid);
	writer = scd_writer_begin(dim, SCD_WRITE_QUIETLY, NULL);
	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	checkpoints = checkpoints_of(dim, flow);
	PopActiveSnapshot();
	if (checkpoints != NIL)
	{
		(void) scd_writer_begin_revision(writer);
		foreach (cell, checkpoints)
			scd_checkpoint_store(writer,
								 scd_checkpoint_of_file(flow,
														((const Checkpoint *) lfirst(cell))->file),
								 (NullableDatum){.isnull = true});
		scd_details_add_text(details, "dropped_flow", flow);
		scd_trail_finish(writer->trail, "LOAD", details);
	}
	scd_writer_end(writer);
	PG_RETURN_VOID();
}

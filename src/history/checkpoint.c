/*
 * checkpoint.c
 *		Reads and drops a flow's checkpoint.
 *
 * It is stored in the dimension's state, by the load that reached it. That is
 * how a restore or TRUNCATE takes it back together with the rows.
 */
#include "postgres.h"

#include "access/table.h"
#include "base/compat.h"
#include "base/release.h"
#include "history/times.h"
#include "layout/rights.h"
#include "storage/locks.h"
#include "storage/scan.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

SCD_FUNCTION_INFO(scd_checkpoint);
SCD_FUNCTION_INFO(scd_drop_checkpoint);

/* By a scan, which a standby can do too. */
Datum
scd_checkpoint(PG_FUNCTION_ARGS)
{
	const ScdDimension *dim = scd_dimension_argument(fcinfo, 0);
	Datum name = CStringGetTextDatum(scd_checkpoint_name(TextDatumGetCString(PG_GETARG_DATUM(1))));
	Relation table = table_open(dim->state_table, AccessShareLock);
	ScdScan *scan = scd_scan_begin(dim->state_table, RelationGetDescr(table), GetActiveSnapshot());
	const ScdRow *row;
	int64 checkpoint;

	do
		row = scd_scan_next(scan);
	while (row != NULL && !datum_image_eq(row->values[SCD_STATE_NAME], name, false, -1));
	fcinfo->isnull = row == NULL || row->isnull[SCD_STATE_VALUE];
	checkpoint = fcinfo->isnull ? 0 : DatumGetInt64(row->values[SCD_STATE_VALUE]);
	scd_scan_end(scan);
	table_close(table, NoLock);
	PG_RETURN_INT64(checkpoint);
}

/* A revision, so that the trail stays whole. */
Datum
scd_drop_checkpoint(PG_FUNCTION_ARGS)
{
	const ScdDimension *dim = scd_dimension_argument(fcinfo, 0);
	const char *flow = TextDatumGetCString(PG_GETARG_DATUM(1));
	ScdDetails *details = scd_details_begin();
	ScdWriter *writer;

	scd_require_privileges(dim, ACL_INSERT);
	scd_lock_queue(dim->relid);
	dim = scd_dimension(dim->relid);
	writer = scd_writer_begin(dim, SCD_WRITE_QUIETLY, NULL);
	if (scd_checkpoint_is_stored(writer, flow))
	{
		(void) scd_writer_begin_revision(writer);
		scd_checkpoint_store(writer, flow, (NullableDatum){.isnull = true});
		scd_details_add_text(details, "dropped_flow", flow);
		scd_trail_finish(writer->trail, "LOAD", details);
	}
	scd_writer_end(writer);
	PG_RETURN_VOID();
}

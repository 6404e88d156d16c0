/*
 * reading.c
 *		One consistent view of a dimension and its trail, and how far back it reaches.
 *
 * The snapshot is always a new one. An older one would find a truncated table
 * empty, yet not see the revision that says what it held. Within a
 * statement or load that is changing the dimension, it leaves out that work,
 * whose revision is still to be written.
 */
#include "postgres.h"

#include "access/table.h"
#include "audit/range.h"
#include "audit/reading.h"
#include "audit/trail.h"
#include "base/support.h"
#include "catalog/pg_inherits.h"
#include "layout/rights.h"
#include "storage/lmgr.h"
#include "storage/locks.h"
#include "utils/snapmgr.h"

const ScdDimension *
scd_reading_argument(FunctionCallInfo fcinfo)
{
	const char *history =
		PG_ARGISNULL(0)
			? NULL
			: scd_first_field(scd_query(SCD_READ_ACTIVE,
										"SELECT scd_internal.history_of(%u)::pg_catalog.oid",
										PG_GETARG_OID(0)));

	if (history != NULL)
		fcinfo->args[0].value = ObjectIdGetDatum(atooid(history));
	return scd_dimension_argument(fcinfo, 0);
}

ScdReading
scd_reading_begin(Oid relid)
{
	CommandId unrecorded = scd_unrecorded_command(relid);
	ScdReading reading;

	scd_require_privileges(scd_dimension(relid), ACL_SELECT);
	LockRelationOid(relid, AccessShareLock);
	reading.members = find_all_inheritors(relid, AccessShareLock, NULL);
	reading.snapshot = scd_snapshot_before(unrecorded);
	/* Not from the cache, which hears of a prune only after the snapshot can see it. */
	reading.dim = scd_dimension_describe(relid);
	scd_require_privileges(reading.dim, ACL_SELECT);
	table_close(scd_open_sound_table(reading.dim, SCD_TABLE_LOG, AccessShareLock), NoLock);
	table_close(scd_open_sound_table(reading.dim, SCD_TABLE_CHANGES, AccessShareLock), NoLock);
	table_close(scd_open_sound_table(reading.dim, SCD_TABLE_REJECTS, AccessShareLock), NoLock);
	return reading;
}

void
scd_reading_end(ScdReading reading)
{
	UnregisterSnapshot(reading.snapshot);
}

void
scd_require_same_partitions(ScdReading reading)
{
	if (!equal(reading.members, find_all_inheritors(reading.dim->relid, NoLock, NULL)))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the partitions of dimension %s changed while its audit was read",
					   reading.dim->name),
				errhint("Try again."));
}

int64
scd_newest_revision(ScdReading reading, int64 limit, TimestampTz at)
{
	const ScdDimension *dim = reading.dim;
	ScdRange *log = scd_range_begin(dim->log_table, 0, limit, reading.snapshot);
	int64 newest = -1;
	const ScdRow *row;

	while (newest < 0 && (row = scd_range_next(log, BackwardScanDirection)) != NULL)
		if (DatumGetTimestampTz(row->values[SCD_LOG_CHANGED_AT]) <= at)
			newest = DatumGetInt64(row->values[SCD_LOG_REVISION]);
	scd_range_end(log);
	/* The horizon is a revision too, though the log may have no row for it. */
	return dim->audit_from_at <= at && dim->audit_from < PG_INT64_MAX ? Max(newest, dim->audit_from)
																	  : newest;
}

/* Scans leave such a partition out, though no revision says that its rows went. */
static void
refuse_pending_detach(const ScdDimension *dim)
{
	ListCell *cell;

	foreach (cell, find_all_inheritors(dim->relid, NoLock, NULL))
	{
		bool pending = false;

		(void) find_inheritance_children_extended(lfirst_oid(cell), false, NoLock, &pending, NULL);
		if (pending)
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("a partition of dimension %s is half detached", dim->name),
					errhint("Finish with ALTER TABLE ... DETACH PARTITION ... FINALIZE; scd_check "
							"names it."));
	}
}

static void
require_capture(const ScdDimension *dim)
{
	refuse_pending_detach(dim);
	if (!dim->captures_changes && dim->paused_at == 0)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("changes to dimension %s are not being recorded", dim->name),
				errdetail("Recording stopped because %s.", dim->audit_from_reason),
				dim->audit ? errhint("scd_check says what to mend.")
						   : errhint("Turn it on with scd_alter(..., audit => true)."));
}

/* The changes of a revision in a pause are part of the one that ends it. */
static bool
lies_in_pause(ScdReading reading, int64 revision)
{
	const ScdDimension *dim = reading.dim;
	ScdRange *log =
		scd_range_begin(dim->log_table, dim->audit_from + 1, revision, reading.snapshot);
	const ScdRow *entry = scd_range_next(log, BackwardScanDirection);
	bool lacks_changes = entry != NULL && scd_lacks_changes(entry);

	scd_range_end(log);
	return lacks_changes || (dim->paused_at > 0 && revision >= dim->paused_at);
}

void
scd_require_state_at(ScdReading reading, int64 revision)
{
	const ScdDimension *dim = reading.dim;
	int64 newest;

	/* Its coordinator has checked, and knows revisions that left this shard alone. */
	if (dim->is_shard)
		return;
	require_capture(dim);
	newest = scd_newest_revision(reading, PG_INT64_MAX, SCD_FOREVER);
	if (revision < 0 || revision > newest)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("dimension %s has no revision %lld", dim->name, (long long) revision),
				errhint("Revisions %lld to %lld can be rebuilt. scd_log lists them.",
						(long long) dim->audit_from, (long long) newest));
	if (revision < dim->audit_from)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("revision %lld of dimension %s cannot be rebuilt", (long long) revision,
					   dim->name),
				errdetail("Nothing older than revision %lld can be rebuilt because %s.",
						  (long long) dim->audit_from, dim->audit_from_reason));
	if (lies_in_pause(reading, revision))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("revision %lld of dimension %s cannot be rebuilt", (long long) revision,
					   dim->name),
				errdetail("A trigger of scd was disabled or missing then."),
				errhint("Choose a revision from before the PAUSE in scd_log, or after its end."));
}

void
scd_require_changes_from(ScdReading reading, int64 revision)
{
	const ScdDimension *dim = reading.dim;

	require_capture(dim);
	/* Revision 0 changed nothing. */
	if (Max(revision, 1) <= dim->audit_from)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the changes to dimension %s from revision %lld on are not all known",
					   dim->name, (long long) revision),
				errdetail("Nothing older than revision %lld can be rebuilt because %s.",
						  (long long) dim->audit_from, dim->audit_from_reason),
				errhint("Read that revision with scd_at_revision, and the changes from the next "
						"one on."));
}

int64
scd_revision_argument(FunctionCallInfo fcinfo, int argument, const char *name)
{
	if (PG_ARGISNULL(argument))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" must not be null", name));
	return PG_GETARG_INT64(argument);
}

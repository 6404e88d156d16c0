/*
 * revisions.c
 *		One revision of a sharded dimension, under one number on all servers.
 *
 * The coordinator draws a number above all that its shards have used, and they
 * make their revision under it. So a restore goes to the same number everywhere,
 * also where a shard has revisions of its own in between.
 *
 * Each server keeps the last such number in its state table, outside the audit.
 * One that holds a lower number than another has missed a commit.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "base/release.h"
#include "base/sequence.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "layout/instants.h"
#include "layout/rights.h"
#include "shard/commit.h"
#include "shard/revisions.h"
#include "storage/locks.h"
#include "storage/scan.h"
#include "storage/table.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#define COORDINATED "coordinated"

SCD_FUNCTION_INFO(scd_align_shards);
SCD_FUNCTION_INFO(scd_ask_shards);
SCD_FUNCTION_INFO(scd_coordinated_revision);
SCD_FUNCTION_INFO(scd_lock_as_shard);

/* The dimension's writers are locked out. */
static void
skip_numbers_to(const ScdDimension *dim, int64 last)
{
	ScdIdentity caller;

	if (last <= scd_sequence_last(dim->revision_sequence))
		return;
	caller = scd_become_owner(dim->revision_sequence);
	(void) DirectFunctionCall2(setval_oid, ObjectIdGetDatum(dim->revision_sequence),
							   Int64GetDatum(last));
	scd_resume_identity(caller);
}

/* By a scan, which a standby can do too. */
static int64
coordinated_revision(const ScdDimension *dim, Snapshot snapshot)
{
	Datum name = CStringGetTextDatum(COORDINATED);
	Relation table = table_open(dim->state_table, AccessShareLock);
	Snapshot held = RegisterSnapshot(snapshot);
	ScdScan *scan = scd_scan_begin(dim->state_table, RelationGetDescr(table), held);
	int64 revision = 0;
	const ScdRow *row;

	while ((row = scd_scan_next(scan)) != NULL)
		if (!row->isnull[SCD_STATE_NAME] && !row->isnull[SCD_STATE_VALUE] &&
			datum_image_eq(row->values[SCD_STATE_NAME], name, false, -1))
			revision = DatumGetInt64(row->values[SCD_STATE_VALUE]);
	scd_scan_end(scan);
	UnregisterSnapshot(held);
	table_close(table, NoLock);
	return revision;
}

static void
note_revision(const ScdDimension *dim, int64 revision)
{
	ScdTable *state = scd_table_open(dim, SCD_TABLE_STATE, SCD_FIRE_CONSTRAINTS);
	ScdRow *row = scd_state_make(COORDINATED, SCD_NEVER);

	scd_row_set(row, SCD_STATE_VALUE, Int64GetDatum(revision));
	scd_table_seek(state, row, SCD_NEVER, ForwardScanDirection, SnapshotSelf);
	scd_table_write_one(state, scd_table_next(state), row);
	scd_table_close(state);
}

static char *
shape_of(const ScdDimension *dim, bool dry_run)
{
	Oid types[] = {REGCLASSOID, BOOLOID};
	Datum values[] = {ObjectIdGetDatum(dim->relid), BoolGetDatum(dry_run)};
	MemoryContext caller = CurrentMemoryContext;
	char *arguments;

	SPI_connect();
	SPI_execute_with_args("SELECT pg_catalog.jsonb_build_object('dry_run', $2,"
						  " 'shape', scd_internal.shape(scd_internal.registered($1)))",
						  lengthof(types), types, values, NULL, false, 0);
	MemoryContextSwitchTo(caller);
	arguments = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);
	SPI_finish();
	return arguments;
}

static void
warn_of_shards_behind(const ScdDimension *dim, const List *answers)
{
	int64 newest = coordinated_revision(dim, GetLatestSnapshot());

	for (int i = 0; i < list_length(answers); i++)
		newest = Max(newest,
					 scd_member_integer(((ScdAnswer *) list_nth(answers, i))->body, COORDINATED));
	for (int i = 0; i < list_length(answers); i++)
	{
		const ScdAnswer *answer = list_nth(answers, i);
		int64 own = scd_member_integer(answer->body, COORDINATED);

		if (own < newest)
			ereport(WARNING,
					errmsg("shard %s has missed revision %lld of dimension %s", answer->shard,
						   (long long) newest, dim->name),
					errhint("Unless you are repeating that work now, do so, or restore the "
							"dimension to revision %lld.",
							(long long) own));
	}
}

static List *
begin(const ScdDimension *dim, List *shards, bool dry_run)
{
	List *answers = scd_shards_ask(shards, "begin", shape_of(dim, dry_run), SCD_NO_REVISION);

	for (int i = 0; i < list_length(answers); i++)
		skip_numbers_to(dim,
						scd_member_integer(((ScdAnswer *) list_nth(answers, i))->body, "drawn"));
	return answers;
}

List *
scd_shards_begin(const ScdDimension *dim, bool dry_run)
{
	List *shards = dim->is_sharded ? scd_shards_of(dim->relid) : NIL;

	if (shards != NIL)
		warn_of_shards_behind(dim, begin(dim, shards, dry_run));
	return shards;
}

List *
scd_shards_revise(const ScdDimension *dim, List *shards, const char *request, const char *arguments,
				  int64 revision)
{
	List *answers = scd_shards_ask(shards, request, arguments, revision);

	if (revision != SCD_NO_REVISION)
	{
		note_revision(dim, revision);
		scd_watch_commit(shards);
	}
	return answers;
}

static const ScdDimension *
lock_as_shard(const ScdDimension *dim)
{
	scd_require_privileges(dim, ACL_SELECT | ACL_INSERT | ACL_UPDATE);
	scd_lock_queue(dim->relid);
	return scd_lock_out_writers(dim->relid);
}

void
scd_adopt_revision(const ScdDimension *dim, int64 revision)
{
	dim = lock_as_shard(dim);
	skip_numbers_to(dim, revision - 1);
	note_revision(dim, revision);
}

/*
 * postgres_fdw's transactions are REPEATABLE READ. scd writes by the latest
 * snapshot, but later reads would mix its rows with those of before the last load.
 */
Datum
scd_lock_as_shard(PG_FUNCTION_ARGS)
{
	const ScdDimension *dim = lock_as_shard(scd_dimension_argument(fcinfo, 0));

	if (coordinated_revision(dim, GetLatestSnapshot()) !=
		coordinated_revision(dim, GetTransactionSnapshot()))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("dimension %s has changed since this transaction first used its shard",
					   dim->name),
				errhint("The transaction might succeed if retried."));
	PG_RETURN_INT64(scd_sequence_last(dim->revision_sequence));
}

Datum
scd_coordinated_revision(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(coordinated_revision(scd_dimension_argument(fcinfo, 0), GetActiveSnapshot()));
}

/* After a registration, every server's present state is that of one number. */
Datum
scd_align_shards(PG_FUNCTION_ARGS)
{
	const ScdDimension *dim = scd_dimension_argument(fcinfo, 0);
	List *shards;
	int64 revision;

	scd_require_ownership(dim->relid);
	shards = scd_shards_of(dim->relid);
	(void) begin(dim, shards, false);
	revision = scd_sequence_last(dim->revision_sequence);
	if (revision == 0)
		PG_RETURN_INT64(revision);
	skip_numbers_to(dim, ++revision);
	(void) scd_shards_revise(dim, shards, "align", "{}", revision);
	PG_RETURN_INT64(revision);
}

/* Whoever may read the dimension may make these requests. All others are for its owner. */
static bool
only_reads(const char *request)
{
	static const char *const readings[] = {"check", "knows_changes", "changed_keys"};

	for (size_t i = 0; i < lengthof(readings); i++)
		if (strcmp(request, readings[i]) == 0)
			return true;
	return false;
}

Datum
scd_ask_shards(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Oid relid = PG_GETARG_OID(0);
	const char *request = TextDatumGetCString(PG_GETARG_DATUM(1));
	List *shards;
	List *answers;

	if (only_reads(request))
		scd_require_privileges(scd_dimension(relid), ACL_SELECT);
	else
		scd_require_ownership(relid);
	shards = scd_shards_of(relid);
	answers = scd_shards_ask(shards, request, JsonbToCString(NULL, &PG_GETARG_JSONB_P(2)->root, 0),
							 SCD_NO_REVISION);
	if (shards != NIL && !only_reads(request))
		scd_watch_commit(shards);

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < list_length(answers); i++)
	{
		const ScdAnswer *answer = list_nth(answers, i);
		Datum values[] = {CStringGetTextDatum(answer->shard), JsonbPGetDatum(answer->body)};
		bool nulls[lengthof(values)] = {false};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

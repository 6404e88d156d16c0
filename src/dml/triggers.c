/*
 * triggers.c
 *		The entry points of a dimension's triggers.
 *
 * A statement keeps tables open from one trigger call to the next, so the work
 * is done under the (sub)transaction's resource owner, not the portal's.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "base/compat.h"
#include "base/release.h"
#include "base/support.h"
#include "dml/dml.h"
#include "layout/mirror.h"
#include "replication/logicalworker.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/resowner.h"

SCD_FUNCTION_INFO(scd_begin_statement);
SCD_FUNCTION_INFO(scd_end_statement);
SCD_FUNCTION_INFO(scd_before_truncate);
SCD_FUNCTION_INFO(scd_await_turn);
SCD_FUNCTION_INFO(scd_version_row);
SCD_FUNCTION_INFO(scd_after_row);

/* What a trigger keeps about its table for the length of a statement. */
typedef struct Site
{
	Oid root;
	AttrMap *to_root;
} Site;

/* The order of firing depends on the names. */
TriggerData *
scd_trigger_call(FunctionCallInfo fcinfo, const char *name, TriggerEvent timing)
{
	TriggerData *call = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function must be called as a trigger"));
	if (strcmp(call->tg_trigger->tgname, name) != 0 ||
		(call->tg_event & (TRIGGER_EVENT_ROW | TRIGGER_EVENT_TIMINGMASK)) != timing)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("trigger \"%s\" on table \"%s\" is not as scd made it", call->tg_trigger->tgname,
				   RelationGetRelationName(call->tg_relation)),
			errhint(
				"Drop it, then repeat scd_register or scd_track to restore the triggers of scd."));
	/*
	 * 18.6 warns of a leak for each routed row that has an AFTER trigger. A parallel apply
	 * worker would send that to its leader, which drops it, or is waiting and lets both hang.
	 */
	if (call->tg_relation->rd_rel->relispartition && client_min_messages < ERROR &&
		IsLogicalWorker())
		SetConfigOption("client_min_messages", "error", PGC_USERSET, PGC_S_OVERRIDE);
	return call;
}

static int
event_of(const TriggerData *call)
{
	return (int) (call->tg_event & TRIGGER_EVENT_OPMASK);
}

/* The audit of such rows arrives with them. */
static bool
is_copy(FunctionCallInfo fcinfo)
{
	return scd_is_mirroring() || scd_is_restoring(fcinfo, "end_statement");
}

/* A subscriber receives versions that the publisher has made already. */
static bool
makes_versions(const ScdDimension *dim)
{
	return dim->versions_dml && !IsLogicalWorker();
}

static void
require_plain_dimension(const ScdDimension *dim)
{
	if (OidIsValid(dim->live_table))
		scd_refuse_history_write(dim, NULL);
}

static const Site *
site_of(FunctionCallInfo fcinfo, const TriggerData *call)
{
	Relation table = call->tg_relation;
	const ScdDimension *dim;
	MemoryContext caller;
	Site *site = fcinfo->flinfo->fn_extra;

	if (site != NULL)
		return site;
	dim = scd_dimension(scd_root_of(RelationGetRelid(table)));
	require_plain_dimension(dim);
	if (makes_versions(dim))
	{
		scd_require_trigger_order(table);
		if (TRIGGER_FIRED_BEFORE(call->tg_event))
			scd_require_safe_foreign_keys(table);
	}

	caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	site = palloc0(sizeof(Site));
	site->root = dim->relid;
	if (site->root != RelationGetRelid(table))
		site->to_root = compat_column_map(RelationGetDescr(table), dim->desc);
	fcinfo->flinfo->fn_extra = site;
	MemoryContextSwitchTo(caller);
	return site;
}

static ScdEdit
edit_of(const TriggerData *call, const Site *site)
{
	ScdRow *row = scd_row_from_slot(call->tg_trigslot, site->to_root);

	if (TRIGGER_FIRED_BY_INSERT(call->tg_event))
		return (ScdEdit){NULL, row};
	if (TRIGGER_FIRED_BY_DELETE(call->tg_event))
		return (ScdEdit){row, NULL};
	return (ScdEdit){row, scd_row_from_slot(call->tg_newslot, site->to_root)};
}

static HeapTuple
tuple_of(const ScdRow *row, const TriggerData *call, const Site *site)
{
	TupleDesc desc = RelationGetDescr(call->tg_relation);
	ScdRow *local;

	if (site->to_root == NULL)
		return heap_form_tuple(desc, row->values, row->isnull);
	local = scd_row_make(desc->natts);
	for (int i = 0; i < site->to_root->maplen; i++)
		if (!row->isnull[i])
			scd_row_set(local, site->to_root->attnums[i] - 1, row->values[i]);
	return heap_form_tuple(desc, local->values, local->isnull);
}

Datum
scd_begin_statement(PG_FUNCTION_ARGS)
{
	TriggerData *call = scd_trigger_call(fcinfo, "0_scd_begin", TRIGGER_EVENT_BEFORE);

	if (!is_copy(fcinfo))
		require_plain_dimension(
			scd_statement_begin(scd_root_of(RelationGetRelid(call->tg_relation)), event_of(call))
				->frame->dim);
	return PointerGetDatum(NULL);
}

Datum
scd_end_statement(PG_FUNCTION_ARGS)
{
	TriggerData *call = scd_trigger_call(fcinfo, "~scd_end", TRIGGER_EVENT_AFTER);
	ScdStatement *statement =
		scd_statement_innermost(scd_root_of(RelationGetRelid(call->tg_relation)));
	ResourceOwner caller = CurrentResourceOwner;

	scd_require_certain_arrivals(call);
	if (statement == NULL)
		return PointerGetDatum(NULL);
	CurrentResourceOwner = CurTransactionResourceOwner;
	scd_version_put_back(statement);
	if (TRIGGER_FIRED_BY_TRUNCATE(call->tg_event))
		scd_end_truncation(statement);
	else
		scd_statement_end(statement);
	CurrentResourceOwner = caller;
	return PointerGetDatum(NULL);
}

Datum
scd_before_truncate(PG_FUNCTION_ARGS)
{
	TriggerData *call = scd_trigger_call(fcinfo, "~scd_truncate", TRIGGER_EVENT_BEFORE);
	ResourceOwner caller = CurrentResourceOwner;
	ScdStatement *statement;

	if (scd_is_mirroring())
		return PointerGetDatum(NULL);
	statement =
		scd_statement_begin(scd_root_of(RelationGetRelid(call->tg_relation)), event_of(call));
	if (makes_versions(statement->frame->dim))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("TRUNCATE would erase the history of dimension %s",
					   statement->frame->dim->name),
				errhint("DELETE closes the open versions. To start afresh, call "
						"scd_disable_triggers first."));
	CurrentResourceOwner = CurTransactionResourceOwner;
	scd_prepare_truncation(statement, call->tg_relation);
	CurrentResourceOwner = caller;
	return PointerGetDatum(NULL);
}

Datum
scd_await_turn(PG_FUNCTION_ARGS)
{
	TriggerData *call =
		scd_trigger_call(fcinfo, "~scd_turn", TRIGGER_EVENT_ROW | TRIGGER_EVENT_BEFORE);
	ResourceOwner caller = CurrentResourceOwner;
	const Site *site = is_copy(fcinfo) ? NULL : site_of(fcinfo, call);

	/* Versioning takes its own turns. */
	if (site != NULL && !scd_dimension(site->root)->versions_dml)
	{
		ScdStatement *statement = scd_statement_of_row(site->root, event_of(call));
		ScdEdit edit = edit_of(call, site);

		CurrentResourceOwner = CurTransactionResourceOwner;
		scd_await_rivals(statement, &edit);
		CurrentResourceOwner = caller;
	}
	return PointerGetDatum(call->tg_newtuple ? call->tg_newtuple : call->tg_trigtuple);
}

Datum
scd_version_row(PG_FUNCTION_ARGS)
{
	TriggerData *call =
		scd_trigger_call(fcinfo, "~scd_version", TRIGGER_EVENT_ROW | TRIGGER_EVENT_BEFORE);
	HeapTuple unchanged = call->tg_newtuple ? call->tg_newtuple : call->tg_trigtuple;
	ResourceOwner caller = CurrentResourceOwner;
	const Site *site;
	ScdStatement *statement;
	ScdEdit edit;
	bool proceed;

	if (is_copy(fcinfo))
		return PointerGetDatum(unchanged);
	site = site_of(fcinfo, call);
	statement = scd_statement_of_row(site->root, event_of(call));
	if (!makes_versions(statement->frame->dim))
		return PointerGetDatum(unchanged);

	edit = edit_of(call, site);
	CurrentResourceOwner = CurTransactionResourceOwner;
	proceed = scd_version_before(statement, &edit);
	CurrentResourceOwner = caller;
	if (!proceed)
		return PointerGetDatum(NULL);
	return PointerGetDatum(edit.after ? tuple_of(edit.after, call, site) : call->tg_trigtuple);
}

static bool
assigns_flag(const TriggerData *call, const Site *site, const ScdDimension *dim)
{
	int flag = dim->period.flag;

	return flag != SCD_NO_COLUMN &&
		   bms_is_member((site->to_root ? site->to_root->attnums[flag] : flag + 1) -
							 FirstLowInvalidHeapAttributeNumber,
						 call->tg_updatedcols);
}

Datum
scd_after_row(PG_FUNCTION_ARGS)
{
	TriggerData *call =
		scd_trigger_call(fcinfo, "0_scd_row", TRIGGER_EVENT_ROW | TRIGGER_EVENT_AFTER);
	ResourceOwner caller = CurrentResourceOwner;
	const Site *site;
	ScdStatement *statement;
	const ScdDimension *dim;
	ScdEdit edit;

	if (is_copy(fcinfo))
		return PointerGetDatum(NULL);
	site = site_of(fcinfo, call);
	statement = scd_statement_of_row(site->root, event_of(call));
	dim = statement->frame->dim;
	edit = edit_of(call, site);

	/* Two foreign key actions can reach one row without announcing a second statement. */
	if (edit.before &&
		TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(call->tg_trigtuple->t_data)))
		statement->frame->may_overlap = true;

	CurrentResourceOwner = CurTransactionResourceOwner;
	if (makes_versions(dim))
		scd_version_after(statement, &edit);
	else
	{
		scd_end_turn(statement);
		scd_writer_audit(statement->writer, edit.before, edit.after);
	}
	if (dim->guarded_by_trigger)
		scd_guard_edit(statement, &edit);
	if (!dim->versions_dml)
		scd_follow_edit(statement, edit,
						edit.after == NULL &&
							HeapTupleHeaderIndicatesMovedPartitions(call->tg_trigtuple->t_data),
						assigns_flag(call, site, dim));
	CurrentResourceOwner = caller;
	return PointerGetDatum(NULL);
}

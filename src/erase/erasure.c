/*
 * erasure.c
 *		Takes out of a dimension's side tables what was just erased from its rows.
 *
 * No revision records these writes, or it would keep what they remove. Instead
 * the past is made to agree: each revision reads as if it had never been there.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "audit/range.h"
#include "base/support.h"
#include "erase/erasure.h"
#include "executor/spi.h"
#include "layout/instants.h"
#include "layout/rights.h"
#include "recovery/given.h"
#include "shard/call.h"
#include "track/live.h"
#include "utils/memutils.h"
#include "utils/rel.h"

Oid
scd_erasure_target(FunctionCallInfo fcinfo, int argument)
{
	Relation table =
		PG_ARGISNULL(argument) ? NULL : try_relation_open(PG_GETARG_OID(argument), AccessShareLock);
	/* A partition must not stand for all keys of its live table. */
	Oid history = table && !table->rd_rel->relispartition ? scd_history_of(table) : InvalidOid;

	if (table != NULL)
		relation_close(table, AccessShareLock);
	return OidIsValid(history) ? history : scd_dimension_argument(fcinfo, argument)->relid;
}

/* As in a restore, only the columns that tell of the last write follow: the versions stay whose they are. */
static void
overwrite_key(ScdRewrite *rewrite, ScdKeyPlan *plan, void *context)
{
	ScdErasure *erasure = context;
	ListCell *cell;

	erasure->found |= plan->versions != NIL || plan->marks != NIL;
	foreach (cell, plan->versions)
	{
		ScdRow *row;

		if (!scd_subject_owns(&erasure->subject, plan->key, PG_INT64_MAX,
							  scd_row_start(rewrite->dim, lfirst(cell))))
			continue;
		row = erasure->overwrite_version(erasure, lfirst(cell));
		if (erasure->deriver != NULL)
			row = scd_row_copy(scd_derive_restored(erasure->deriver, lfirst(cell), row),
							   rewrite->dim->desc->natts);
		scd_edits_add(&plan->edits.versions, lfirst(cell), row);
	}
	foreach (cell, erasure->overwrite_mark ? plan->marks : NIL)
	{
		ScdRow *mark = erasure->overwrite_mark(erasure, lfirst(cell));

		if (mark != lfirst(cell) && scd_subject_owns(&erasure->subject, plan->key, PG_INT64_MAX,
													 scd_mark_instant(rewrite->dim, mark)))
			scd_edits_add(&plan->edits.marks, lfirst(cell), mark);
	}
}

ScdRewrite *
scd_erasure_overwrite(ScdErasure *erasure, ScdRecovery recovery)
{
	ScdRewrite *rewrite = scd_rewrite_begin(recovery);
	ScdSubject done = {rewrite->dim};

	erasure->revision = rewrite->trail->revision;
	erasure->deriver = rewrite->writer->deriver;
	rewrite->writer->deriver = NULL;
	rewrite->writer->follows_live = true;
	rewrite->writer->follows_parents = false;
	for (int i = 0; i < list_length(erasure->subject.aliases); i++)
	{
		ScdAlias *alias = list_nth(erasure->subject.aliases, i);
		ScdKeyPlan *plan;

		if (!scd_alias_is_stored(alias) ||
			(i > 0 && scd_subject_owns(&done, alias->key, PG_INT64_MAX, SCD_ANY_TIME)))
			continue;
		done.aliases = lappend(done.aliases, alias);
		plan = scd_rewrite_read(rewrite, alias->key);
		overwrite_key(rewrite, plan, erasure);
		scd_rewrite_write(rewrite, plan);
	}
	if (erasure->subject.aliases == NIL && erasure->columns != NULL)
		scd_rewrite_all_keys(rewrite, SCD_NEVER, overwrite_key, erasure);
	scd_rewrite_finish(rewrite, "REDACT");
	return rewrite;
}

void
scd_erasure_begin(ScdErasure *erasure)
{
	HASHCTL control = {.keysize = sizeof(int64),
					   .entrysize = sizeof(int64),
					   .hcxt = CurrentMemoryContext};

	CommandCounterIncrement();
	erasure->reading = scd_reading_begin(erasure->subject.dim->relid);
	erasure->context = CurrentMemoryContext;
	erasure->touched =
		hash_create("scd touched revisions", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	for (int i = 0; i < list_length(erasure->answers); i++)
		if (scd_member_text(list_nth(erasure->answers, i), "touched") != NULL)
			scd_erasure_touch(erasure,
							  scd_member_integer(list_nth(erasure->answers, i), "touched"));
	for (int i = 0; i < list_length(erasure->subject.aliases); i++)
		((ScdAlias *) list_nth(erasure->subject.aliases, i))->is_taken |=
			scd_answers_sum(erasure->answers, psprintf("taken %d", i)) > 0;
	erasure->found |= scd_answers_sum(erasure->answers, "found") > 0;
	erasure->settings = scd_format_pin_settings();
}

void
scd_erasure_end(ScdErasure *erasure)
{
	if (erasure->reading.dim->is_shard)
	{
		HASH_SEQ_STATUS scan;
		const int64 *revision;
		JsonbParseState *remark = NULL;

		scd_member_add(&remark, "found", erasure->found);
		for (int i = 0; i < list_length(erasure->subject.aliases); i++)
			scd_member_add(&remark, psprintf("taken %d", i),
						   ((ScdAlias *) list_nth(erasure->subject.aliases, i))->is_taken);
		scd_served_remark(remark);
		hash_seq_init(&scan, erasure->touched);
		while ((revision = hash_seq_search(&scan)) != NULL)
		{
			remark = NULL;
			scd_member_add(&remark, "touched", *revision);
			scd_served_remark(remark);
		}
	}
	scd_format_unpin_settings(erasure->settings);
	scd_reading_end(erasure->reading);
	CommandCounterIncrement();
}

void
scd_erasure_touch(ScdErasure *erasure, int64 revision)
{
	(void) hash_search(erasure->touched, &revision, HASH_ENTER, NULL);
	erasure->found = true;
}

/* The message leaves the key out, since the server's log would keep it. */
void
scd_erasure_require_found(const ScdErasure *erasure, FunctionCallInfo fcinfo, int argument)
{
	if (!DatumGetBool(scd_given_argument(fcinfo, argument, "missing_ok")) && !erasure->found &&
		erasure->subject.aliases != NIL && !erasure->subject.dim->is_shard)
		ereport(ERROR, errcode(ERRCODE_NO_DATA_FOUND),
				errmsg("dimension %s holds nothing about that key", erasure->subject.dim->name),
				errhint("Check its spelling. If it may be absent, or erased already, give "
						"missing_ok => true."));
}

void
scd_erasure_filter(ScdErasure *erasure, ScdTableKind kind,
				   ScdRow *(*filter)(ScdErasure *, ScdRow *, void *), void *argument)
{
	const ScdDimension *dim = erasure->reading.dim;
	ScdTable *table = scd_table_open(dim, kind, SCD_FIRE_CONSTRAINTS);
	ScdRange *rows =
		scd_range_begin(scd_table_relid(dim, kind), 0, PG_INT64_MAX, erasure->reading.snapshot);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd erasure", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ScdRow *row;

	while ((row = scd_range_next(rows, ForwardScanDirection)) != NULL)
	{
		ScdRow *rest = filter(erasure, row, argument);

		if (rest != row)
			scd_table_write_one(table, row, rest);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	scd_range_end(rows);
	scd_table_close(table);
}

List *
scd_erasure_links(const char *function, const ScdDimension *dim)
{
	MemoryContext caller = CurrentMemoryContext;
	List *links = NIL;

	SPI_connect();
	SPI_execute(psprintf("SELECT scd_internal.%s(%u)", function, dim->relid), false, 0);
	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		bool isnull;
		Datum array = SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &isnull);

		links = lappend(links, scd_texts_of(array));
	}
	SPI_finish();
	return links;
}

/*
 * forget.c
 *		scd_forget: erases one business key from a dimension and all that is kept beside it.
 *
 * Every line of the key leaves the trail, and a chain concerns one key only. So
 * each revision can still be rebuilt, as if the key had never been there.
 */
#include "postgres.h"

#include "audit/sharded.h"
#include "base/release.h"
#include "catalog/pg_type.h"
#include "erase/erasure.h"
#include "layout/instants.h"
#include "recovery/given.h"
#include "shard/channel.h"
#include "storage/locks.h"
#include "storage/packs.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/memutils.h"

SCD_FUNCTION_INFO(scd_forget);
SCD_FUNCTION_INFO(scd_forget_as_shard);

static const ScdRow *
read_key(const ScdDimension *dim, Datum object)
{
	/* A coordinator writes the key under these settings; see request_arguments. */
	int level = scd_serves_coordinator ? scd_format_pin_settings() : NewGUCNestLevel();
	const ScdRow *key = scd_given_key(dim, object, "business_key");

	AtEOXact_GUC(true, level);
	return key;
}

/* Returns whether there were any. */
static bool
erase_rows(ScdReading reading, ScdTableKind kind, ScdFiring firing, const ScdRow *like)
{
	ScdTable *table = scd_table_open(reading.dim, kind, firing);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd erased row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	bool found = false;
	ScdRow *row;

	scd_table_begin_statement(table);
	scd_table_seek(table, like, SCD_NEVER, ForwardScanDirection, reading.snapshot);
	caller = MemoryContextSwitchTo(scratch);
	while ((row = scd_table_next(table)) != NULL)
	{
		scd_table_write_one(table, row, NULL);
		found = true;
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	scd_table_end_seek(table);
	scd_table_end_statement(table);
	scd_table_close(table);
	return found;
}

static void
write_pack(void *state, ScdRow *before, ScdRow *after)
{
	scd_table_write_one(state, before, after);
}

static bool
erase_history(ScdReading reading, const ScdRow *key)
{
	const ScdDimension *dim = reading.dim;
	bool found =
		!dim->is_sharded && erase_rows(reading, SCD_TABLE_DIMENSION, SCD_FIRE_OBSERVERS, key);
	ScdTable *state;

	found |= erase_rows(reading, SCD_TABLE_MARKS, SCD_FIRE_CONSTRAINTS,
						scd_mark_make(dim, key, SCD_NEVER));
	state = scd_table_open(dim, SCD_TABLE_STATE, SCD_FIRE_CONSTRAINTS);
	scd_packs_cut(state, &(ScdPackCut){key, SCD_NEVER, NULL, write_pack, state});
	scd_table_close(state);
	return found;
}

/* The key as it was read here, since the caller's text could mean another key on a shard. */
static char *
request_arguments(const ScdDimension *dim, const ScdRow *key)
{
	int level = scd_format_pin_settings();
	StringInfoData members;

	initStringInfo(&members);
	for (int i = 0; i < dim->key.count; i++)
	{
		const ScdColumn *column = &dim->columns[dim->key.positions[i]];
		const char *value = scd_value_text(column->type, key->values[dim->key.positions[i]]);

		appendStringInfoString(&members, i > 0 ? ", " : "");
		escape_json(&members, column->name);
		appendStringInfoString(&members, ": ");
		/* As scd_given_key reads it. */
		if (column->type == JSONBOID)
			appendStringInfoString(&members, value);
		else
			escape_json(&members, value);
	}
	scd_format_unpin_settings(level);
	return psprintf("{\"business_key\": {%s}}", members.data);
}

/* Returns whether any server held something about the key. */
static bool
forget(FunctionCallInfo fcinfo)
{
	ScdRecovery recovery = scd_recovery_begin_anywhere(scd_erasure_target(fcinfo, 0), "an erasure");
	const ScdDimension *dim = recovery.reading.dim;
	ScdDetails *details = scd_details_begin();
	const ScdRow *key = read_key(dim, scd_given_argument(fcinfo, 1, "business_key"));
	ScdErasure erasure = {scd_subject_find(recovery.reading, key, true)};
	List *answers;

	scd_lock_fact_rejects(dim);
	erasure.found = erase_history(recovery.reading, key);
	scd_trail_finish(scd_trail_begin_everywhere(dim, "forget", request_arguments(dim, key),
												&answers),
					 "FORGET", details);
	scd_recovery_end(recovery);
	scd_erasure_run(&erasure);
	erasure.found |= scd_answers_sum(answers, "found") > 0;
	if (!erasure.found && !scd_serves_coordinator)
		ereport(WARNING, errmsg("dimension %s held nothing about that key", dim->name));
	return erasure.found;
}

Datum
scd_forget(PG_FUNCTION_ARGS)
{
	(void) forget(fcinfo);
	PG_RETURN_VOID();
}

Datum
scd_forget_as_shard(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(forget(fcinfo));
}

/*
 * actor.c
 *		scd_forget_actor: replaces an actor's name in a dimension's rows, log and audit.
 */
#include "postgres.h"

#include "base/release.h"
#include "catalog/pg_type.h"
#include "erase/erasure.h"
#include "recovery/given.h"
#include "shard/call.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

SCD_FUNCTION_INFO(scd_forget_actor);

typedef struct Renaming
{
	const char *actor;
	const char *replacement;
	bool found;
} Renaming;

static Datum
stored(Oid type, int32 typmod, const char *name)
{
	return DirectFunctionCall3(type == NAMEOID ? namein : varcharin, CStringGetDatum(name),
							   ObjectIdGetDatum(InvalidOid), Int32GetDatum(typmod));
}

static ScdRow *
rename_actor(ScdErasure *erasure, ScdRow *version)
{
	const ScdDimension *dim = erasure->subject.dim;
	Renaming *renaming = erasure->argument;
	ScdRow *row = version;

	for (int i = -1; (i = bms_next_member(erasure->columns, i)) >= 0;)
	{
		const ScdColumn *column = &dim->columns[i];

		if (row->isnull[i] || !scd_values_identical(column, row->values[i],
													stored(column->type, -1, renaming->actor)))
			continue;
		row = scd_row_copy(row, dim->desc->natts);
		scd_row_set(row, i, stored(column->type, column->typmod, renaming->replacement));
		renaming->found = true;
	}
	return row;
}

/* Returns whether the dimension had the name. */
Datum
scd_forget_actor(PG_FUNCTION_ARGS)
{
	ScdRecovery recovery = scd_recovery_begin_anywhere(scd_erasure_target(fcinfo, 0), "an erasure");
	const ScdDimension *dim = recovery.reading.dim;
	Renaming renaming = {text_to_cstring(PG_GETARG_TEXT_PP(1)),
						 text_to_cstring(PG_GETARG_TEXT_PP(2))};
	ScdErasure erasure = {{dim}, .overwrite_version = rename_actor, .argument = &renaming};
	ScdRewrite *rewrite;

	for (int i = 0; i < dim->derived.count; i++)
		if (strcmp(dim->derived.items[i].kind, "opened_by") == 0 ||
			strcmp(dim->derived.items[i].kind, "closed_by") == 0)
			erasure.columns = bms_add_member(erasure.columns, dim->derived.items[i].position);
	rewrite = scd_erasure_overwrite(&erasure, recovery);
	scd_erase_on_shards(&erasure, fcinfo);
	scd_erasure_begin(&erasure);
	scd_erase_changes(&erasure);
	erasure.found = renaming.found || scd_answers_sum(erasure.answers, "found") > 0;
	scd_erase_actor_in_log(&erasure, renaming.actor, renaming.replacement);
	scd_erasure_end(&erasure);
	scd_rewrite_end(rewrite);
	PG_RETURN_BOOL(erasure.found);
}

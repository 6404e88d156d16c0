/*
 * correction.c
 *		What scd_correct, scd_rekey and scd_rewind do before and after their edits.
 *
 * Fact loads are waited for before the first write. One that ran on could wait
 * for a version that is being removed, while it holds what restating needs.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "correct/correction.h"
#include "executor/spi.h"
#include "layout/time_argument.h"
#include "utils/array.h"
#include "utils/builtins.h"

/* Returns how many facts got the new key. */
static int64
correct_facts(const ScdDimension *dim, const ScdRow *key, const ScdRow *new_key)
{
	const ScdRow *keys[] = {key, new_key};
	Oid types[] = {REGCLASSOID, TEXTARRAYOID, TEXTARRAYOID};
	Datum arguments[lengthof(types)] = {ObjectIdGetDatum(dim->relid)};
	char nulls[] = {' ', key ? ' ' : 'n', new_key ? ' ' : 'n'};
	int level = scd_format_pin_settings();
	int64 count;

	for (size_t k = 0; k < lengthof(keys) && keys[k] != NULL; k++)
	{
		Datum *texts = palloc(dim->key.count * sizeof(Datum));

		for (int i = 0; i < dim->key.count; i++)
			texts[i] = CStringGetTextDatum(scd_value_text(dim->columns[dim->key.positions[i]].type,
														  keys[k]->values[dim->key.positions[i]]));
		arguments[k + 1] = PointerGetDatum(construct_array(texts, dim->key.count, TEXTOID, -1,
														   false, TYPALIGN_INT));
	}
	scd_format_unpin_settings(level);

	SPI_connect();
	SPI_execute_with_args("SELECT * FROM scd_internal.corrections_of_facts($1, $2, $3)",
						  lengthof(types), types, arguments, nulls, false, 0);
	count = (int64) scd_link_execute_rows();
	SPI_finish();
	return new_key != NULL ? count : 0;
}

ScdRewrite *
scd_correction_begin(FunctionCallInfo fcinfo, const char *operation)
{
	ScdRecovery recovery = scd_recovery_begin(scd_dimension_argument(fcinfo, 0)->relid, operation);

	scd_lock_links(recovery.reading.dim->relid, RowExclusiveLock);
	return scd_rewrite_begin(recovery);
}

void
scd_correction_end(ScdRewrite *rewrite, const char *operation, const ScdRow *key,
				   const ScdRow *new_key)
{
	const ScdCounts *counts = &rewrite->trail->counts;
	int64 restated = 0;

	scd_rewrite_finish(rewrite, operation);
	if (new_key != NULL ||
		counts->inserted + counts->closed + counts->updated + counts->deleted > 0)
		restated = correct_facts(rewrite->dim, key, new_key);
	restated += scd_moves_restate(rewrite->writer->moves, true);
	scd_rewrite_end(rewrite);
	ereport(NOTICE, errmsg("revision %lld of dimension %s: %lld inserted, %lld closed, %lld "
						   "updated, %lld deleted; %lld %s restated",
						   (long long) rewrite->trail->revision, rewrite->dim->name,
						   (long long) counts->inserted, (long long) counts->closed,
						   (long long) counts->updated, (long long) counts->deleted,
						   (long long) restated, restated == 1 ? "fact" : "facts"));
}

ScdKeyPlan *
scd_correction_read(ScdRewrite *rewrite, const ScdRow *key)
{
	ScdKeyPlan *plan = scd_rewrite_read(rewrite, key);

	if (plan->versions == NIL && plan->marks == NIL)
		ereport(ERROR, errcode(ERRCODE_NO_DATA_FOUND),
				errmsg("dimension %s has no key %s", rewrite->dim->name,
					   scd_row_key_text(rewrite->dim, key)),
				errhint("Check the key's spelling. A load adds a new key."));
	return plan;
}

TimestampTz
scd_correction_time(ScdRewrite *rewrite, const char *name, Datum given)
{
	TimestampTz at = scd_time_instant(rewrite->dim, given);

	scd_details_add_time(rewrite->details, name, at);
	if (at == SCD_NEVER)
		return at;
	if (!scd_period_holds(rewrite->dim, at))
		return SCD_FOREVER;
	return scd_period_cut(rewrite->dim, at);
}

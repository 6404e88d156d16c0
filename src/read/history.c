/*
 * history.c
 *		scd_history: a key's versions and absences, what changed, and a bar for each.
 *
 * The versions are read by a query, which obeys column privileges and row security.
 */
#include "postgres.h"

#include <math.h>

#include "audit/lookup.h"
#include "base/release.h"
#include "base/support.h"
#include "funcapi.h"
#include "layout/period.h"
#include "recovery/given.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "values/convert.h"

SCD_FUNCTION_INFO(scd_key_history);

#define SCALE_WIDTH 30
#define OPEN_BAR_WIDTH 3

typedef struct Step
{
	TimestampTz at;
	const ScdRow *earlier; /* NULL if the key was absent */
	const ScdRow *later;   /* NULL if it goes */
	int place;
} Step;

static int
by_start(const void *a, const void *b, void *dim)
{
	return timestamp_cmp_internal(scd_row_start(dim, a), scd_row_start(dim, b));
}

/* There are at most two for each version. */
static int
find_steps(const ScdDimension *dim, const ScdRow *versions, int count, Step *steps)
{
	const ScdRow *earlier = NULL;
	int n = 0;

	for (const ScdRow *version = versions; version < versions + count; version++)
	{
		TimestampTz end = scd_row_end(dim, version);

		steps[n++] = (Step){scd_row_start(dim, version), earlier, version};
		earlier = version + 1 < versions + count && scd_row_start(dim, version + 1) == end ? version
																						   : NULL;
		if (earlier == NULL && end != SCD_FOREVER)
			steps[n++] = (Step){end, version, NULL};
	}
	return n;
}

/*
 * Each step gets a place of its own, and the width that is left is shared out by time. A start
 * that only means "from the beginning" would squeeze all else into a corner, so it takes no share.
 */
static void
place_steps(Step *steps, int count, TimestampTz beginning)
{
	int reserved = Min(count, SCALE_WIDTH);
	double first = INFINITY;
	double share = 0;

	for (int i = 0; i < count; i++)
	{
		if (!TIMESTAMP_NOT_FINITE(steps[i].at) && steps[i].at != beginning)
			first = Min(first, (double) steps[i].at);
		if ((double) steps[i].at > first && steps[i].at != beginning)
			share = ((double) steps[i].at - first) * (SCALE_WIDTH - reserved) /
					((double) steps[count - 1].at - first);
		steps[i].place = (int) ((int64) i * reserved / count + lround(share));
	}
}

static Datum
bar_of(const Step *step, const Step *next)
{
	int width = next ? Max(next->place - step->place, 1) : OPEN_BAR_WIDTH;
	char *bar = psprintf("%*s%s", step->place + width, "", next ? "" : ">");

	memset(bar + step->place, step->later ? '=' : '.', width);
	return CStringGetTextDatum(bar);
}

static Datum
changes_of(const ScdDimension *dim, ScdToJson *converters, const Step *step)
{
	JsonbParseState *object = NULL;

	pushJsonbValue(&object, WJB_BEGIN_OBJECT, NULL);
	for (int i = 0; i < dim->type2.count; i++)
	{
		int position = dim->type2.positions[i];
		JsonbValue name = scd_json_string(dim->columns[position].name);

		if (step->earlier && step->later
				? scd_rows_equal_at(dim, position, step->earlier, step->later)
				: (step->later ? step->later : step->earlier)->isnull[position])
			continue;
		pushJsonbValue(&object, WJB_KEY, &name);
		pushJsonbValue(&object, WJB_BEGIN_OBJECT, NULL);
		scd_json_push_member(&object, "old", scd_to_json(converters, step->earlier, position));
		scd_json_push_member(&object, "new", scd_to_json(converters, step->later, position));
		pushJsonbValue(&object, WJB_END_OBJECT, NULL);
	}
	return JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&object, WJB_END_OBJECT, NULL)));
}

static int
closed_by(const ScdDimension *dim)
{
	for (int i = 0; i < dim->derived.count; i++)
		if (strcmp(dim->derived.items[i].kind, "closed_by") == 0)
			return dim->derived.items[i].position;
	return SCD_NO_COLUMN;
}

static void
return_step(ReturnSetInfo *result, const ScdDimension *dim, ScdToJson *converters, const Step *step,
			const Step *next)
{
	const ScdRow *row = step->later ? step->later : step->earlier;
	int by = step->later ? dim->derived.opened_by : closed_by(dim);
	bool has_actor = by != SCD_NO_COLUMN && !row->isnull[by];
	Datum values[] = {TimestampTzGetDatum(step->at),
					  TimestampTzGetDatum(step->later ? scd_row_end(dim, row)
										  : next	  ? next->at
													  : SCD_FOREVER),
					  CStringGetTextDatum(!step->earlier ? "added"
										  : step->later	 ? "changed"
														 : "removed"),
					  changes_of(dim, converters, step),
					  CStringGetTextDatum(has_actor ? scd_value_text(dim->columns[by].type,
																	 row->values[by])
													: ""),
					  bar_of(step, next)};
	bool nulls[lengthof(values)] =
		{[1] = DatumGetTimestampTz(values[1]) == SCD_FOREVER, [4] = !has_actor};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/* To the look-up, the other columns are dropped ones. */
static TupleDesc
compared_columns(const ScdDimension *dim)
{
	TupleDesc desc = CreateTupleDescCopy(dim->desc);

	for (int i = 0; i < desc->natts; i++)
		TupleDescAttr(desc, i)->attisdropped = dim->columns[i].role != SCD_ROLE_KEY &&
											   dim->columns[i].role != SCD_ROLE_TYPE2 &&
											   i != dim->period.from && i != dim->period.to &&
											   i != dim->derived.opened_by && i != closed_by(dim);
	return desc;
}

/* (dimension, business_key, the time that initial_from stands for) */
Datum
scd_key_history(PG_FUNCTION_ARGS)
{
	const ScdDimension *dim;
	const ScdRow *row;
	ScdToJson *converters;
	ScdLookup *lookup;
	ScdRow *versions;
	Step *steps;
	int count;

	scd_hold(PG_GETARG_OID(0), AccessShareLock);
	dim = scd_dimension_argument(fcinfo, 0);
	row = scd_given_key(dim, scd_given_argument(fcinfo, 1, "business_key"), "business_key");
	InitMaterializedSRF(fcinfo, 0);
	lookup =
		scd_lookup_begin(dim->relid, compared_columns(dim), dim->key, false, GetActiveSnapshot());
	count = dim->has_history ? scd_lookup(lookup, row) : 0;
	versions = palloc(count * sizeof(ScdRow));
	for (int i = 0; i < count; i++)
		versions[i] = *scd_row_copy(scd_lookup_row(lookup, i), dim->desc->natts);
	qsort_arg(versions, count, sizeof(ScdRow), by_start, unconstify(ScdDimension *, dim));
	steps = palloc(2 * sizeof(Step) * count);
	count = find_steps(dim, versions, count, steps);
	place_steps(steps, count, PG_GETARG_TIMESTAMPTZ(2));
	converters = scd_to_json_begin(dim);
	for (int i = 0; i < count; i++)
	{
		MemoryContext scratch =
			AllocSetContextCreate(CurrentMemoryContext, "scd step", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		return_step((ReturnSetInfo *) fcinfo->resultinfo, dim, converters, &steps[i],
					i + 1 < count ? &steps[i + 1] : NULL);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(scratch);
	}
	scd_lookup_end(lookup);
	return (Datum) 0;
}

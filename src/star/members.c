/*
 * members.c
 *		scd_reserve, and adding inferred members.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "base/release.h"
#include "executor/executor.h"
#include "recovery/given.h"
#include "recovery/recovery.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

SCD_FUNCTION_INFO(scd_infer);
SCD_FUNCTION_INFO(scd_reserve);

typedef struct Enrolment
{
	ScdRewrite *rewrite;
	TimestampTz start;
} Enrolment;

/* The first two arguments are the dimension, and the time from which new members are valid. */
static Enrolment
begin_enrolment(FunctionCallInfo fcinfo, ScdRecovery recovery)
{
	const ScdDimension *dim = recovery.reading.dim;

	if (OidIsValid(dim->live_table))
		scd_refuse_history_write(dim, NULL);
	return (Enrolment){scd_rewrite_begin(recovery), scd_period_cut(dim, PG_GETARG_TIMESTAMPTZ(1))};
}

static void
end_enrolment(Enrolment enrolment, const char *operation)
{
	scd_rewrite_finish(enrolment.rewrite, operation);
	scd_rewrite_end(enrolment.rewrite);
}

static ScdRow *
default_row(Enrolment enrolment, const ScdRow *key)
{
	const ScdDimension *dim = enrolment.rewrite->dim;
	ScdRow *row = scd_row_make(dim->desc->natts);

	for (int i = 0; i < dim->desc->natts; i++)
		if (key->isnull[i] && scd_column_traits(dim, i)->origin != SCD_FROM_ELSEWHERE)
			scd_writer_fill_default(enrolment.rewrite->writer, row, i);
	scd_row_take(row, key, dim->key);
	scd_row_set_period(dim, row, enrolment.start, SCD_FOREVER);
	return row;
}

static void
enrol(Enrolment enrolment, ScdKeyPlan *plan, ScdRow *before, ScdRow *after, ScdMember kind)
{
	const ScdDimension *dim = enrolment.rewrite->dim;

	scd_row_set_inferred(dim, after, kind == SCD_MEMBER_INFERRED);
	scd_edits_add(&plan->edits.versions, before, after);
	scd_member_set(enrolment.rewrite->writer, after, kind);
	plan->member = kind;
	scd_rewrite_write(enrolment.rewrite, plan);
}

/* Anyone can call this, so the record must prove to hold what the key columns can store. */
static ScdRow *
key_in_record(const ScdDimension *dim, HeapTupleHeader record)
{
	TupleDesc desc =
		lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(record), HeapTupleHeaderGetTypMod(record));
	ScdRow *key = scd_row_make(dim->desc->natts);

	for (int i = 0; i < dim->key.count; i++)
	{
		int position = dim->key.positions[i];
		int32 typmod = dim->columns[position].typmod;
		Oid type = getBaseTypeAndTypmod(dim->columns[position].type, &typmod);

		if (i < desc->natts && TupleDescAttr(desc, i)->atttypid == type &&
			(typmod < 0 || TupleDescAttr(desc, i)->atttypmod == typmod))
			key->values[position] =
				GetAttributeByNum(record, (AttrNumber) (i + 1), &key->isnull[position]);
		if (key->isnull[position])
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("a record is not a key of dimension %s", dim->name));
	}
	ReleaseTupleDesc(desc);
	return key;
}

Datum
scd_infer(PG_FUNCTION_ARGS)
{
	Enrolment enrolment =
		begin_enrolment(fcinfo,
						scd_recovery_begin_inserting(PG_GETARG_OID(0), "inferring a member"));
	const ScdDimension *dim = enrolment.rewrite->dim;
	ArrayIterator keys = array_create_iterator(PG_GETARG_ARRAYTYPE_P(2), 0, NULL);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd member", ALLOCSET_DEFAULT_SIZES);
	Datum record;
	bool isnull;

	if (!type_is_rowtype(ARR_ELEMTYPE(PG_GETARG_ARRAYTYPE_P(2))))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH), errmsg("keys must be records"));
	while (array_iterate(keys, &record, &isnull) && !isnull)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		ScdKeyPlan *plan = scd_rewrite_read(enrolment.rewrite,
											key_in_record(dim, DatumGetHeapTupleHeader(record)));

		/* Plain DML may have brought the key in the meantime. */
		if (plan->versions == NIL)
			enrol(enrolment, plan, NULL, default_row(enrolment, plan->key), SCD_MEMBER_INFERRED);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	end_enrolment(enrolment, "INFER");
	PG_RETURN_VOID();
}

static void
require_settable(const ScdDimension *dim, const ScdRow *given, ScdColumnList named)
{
	for (int i = 0; i < named.count; i++)
	{
		const ScdRoleTraits *traits = scd_column_traits(dim, named.positions[i]);

		if (traits->origin == SCD_FROM_ELSEWHERE && named.positions[i] != dim->surrogate_key)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("a member cannot give column \"%s\", which is %s",
						   dim->columns[named.positions[i]].name, traits->description),
					errhint("Leave it out."));
	}
	for (int i = 0; i < dim->key.count; i++)
		if (given->isnull[dim->key.positions[i]])
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("the member has no value for key column \"%s\"",
						   dim->columns[dim->key.positions[i]].name),
					errhint("Give it one that no source uses, such as -1."));
}

/* A load may have closed it, when nothing yet told that it is reserved. */
static ScdRow *
adopted_row(const ScdDimension *dim, const ScdKeyPlan *plan, const ScdRow *given)
{
	const ScdRow *stored = linitial(plan->versions);
	ScdRow *row = scd_row_copy(stored, dim->desc->natts);
	int surrogate = dim->surrogate_key;

	if (list_length(plan->versions) > 1)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot reserve key %s of dimension %s, which has %d versions",
					   scd_row_key_text(dim, stored), dim->name, list_length(plan->versions)),
				errhint("Choose another key, or take this one back to its first version with "
						"scd_rewind."));
	scd_row_set_period(dim, row, scd_row_start(dim, stored), SCD_FOREVER);
	if (surrogate == SCD_NO_COLUMN)
		return row;
	if (!given->isnull[surrogate] && !scd_rows_equal_at(dim, surrogate, given, stored))
		ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
				errmsg("key %s is in dimension %s already, with surrogate key %s",
					   scd_row_key_text(dim, stored), dim->name,
					   scd_value_text(dim->columns[surrogate].type, stored->values[surrogate])),
				errhint("Leave out \"%s\" to adopt that row.", dim->columns[surrogate].name));
	scd_row_take(row, stored, (ScdColumnList){1, &surrogate});
	return row;
}

Datum
scd_reserve(PG_FUNCTION_ARGS)
{
	Enrolment enrolment =
		begin_enrolment(fcinfo, scd_recovery_begin(PG_GETARG_OID(0), "reserving a member"));
	const ScdDimension *dim = enrolment.rewrite->dim;
	ScdColumnList named;
	const ScdRow *given = scd_given_values(dim, PG_GETARG_DATUM(2), "member", &named);
	ScdKeyPlan *plan;
	ScdRow *stored;
	ScdRow *row;

	require_settable(dim, given, named);
	plan = scd_rewrite_read(enrolment.rewrite, given);
	stored = plan->versions ? linitial(plan->versions) : NULL;
	row = stored ? adopted_row(dim, plan, given) : default_row(enrolment, given);
	for (int i = 0; i < named.count; i++)
		if (dim->columns[named.positions[i]].role != SCD_ROLE_KEY &&
			(named.positions[i] != dim->surrogate_key || !given->isnull[dim->surrogate_key]))
			scd_row_take(row, given, (ScdColumnList){1, &named.positions[i]});
	enrol(enrolment, plan, stored, row, SCD_MEMBER_RESERVED);
	end_enrolment(enrolment, "RESERVE");
	PG_RETURN_VOID();
}

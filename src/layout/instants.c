/*
 * instants.c
 *		Rows of the side tables for marks, members and state.
 */
#include "postgres.h"

#include "layout/instants.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"

/* A mark, without a tiebreak, for the version's key. */
ScdRow *
scd_mark_make(const ScdDimension *dim, const ScdRow *version, TimestampTz at)
{
	ScdRow *mark = scd_row_make(SCD_MARK_COLUMNS(dim));

	for (int i = 0; i < dim->key.count; i++)
		scd_row_set(mark, i, version->values[dim->key.positions[i]]);
	scd_row_set(mark, SCD_MARK_AT(dim), TimestampTzGetDatum(at));
	return mark;
}

ScdRow *
scd_member_make(const ScdDimension *dim, const ScdRow *version, bool is_reserved)
{
	ScdRow *member = scd_mark_make(dim, version, SCD_NEVER);

	scd_row_set(member, SCD_MEMBER_IS_RESERVED(dim), BoolGetDatum(is_reserved));
	return member;
}

ScdRow *
scd_side_row_for(const ScdDimension *dim, const ScdRow *row, int ncolumns, const ScdRow *key)
{
	ScdRow *copy = scd_row_copy(row, ncolumns);

	for (int i = 0; i < dim->key.count; i++)
		scd_row_set(copy, i, key->values[dim->key.positions[i]]);
	return copy;
}

void
scd_side_row_key(const ScdDimension *dim, const ScdRow *row, ScdRow *key)
{
	for (int i = 0; i < dim->key.count; i++)
	{
		key->values[dim->key.positions[i]] = row->values[i];
		key->isnull[dim->key.positions[i]] = row->isnull[i];
	}
}

TimestampTz
scd_mark_time(const ScdDimension *dim, const ScdRow *mark)
{
	return mark ? DatumGetTimestampTz(mark->values[SCD_MARK_AT(dim)]) : SCD_NEVER;
}

TimestampTz
scd_mark_instant(const ScdDimension *dim, const ScdRow *mark)
{
	return scd_period_cut(dim, scd_mark_time(dim, mark));
}

ScdRow *
scd_state_make(const char *name, TimestampTz at)
{
	static Jsonb no_scope = {.root.header = JB_FOBJECT};
	ScdRow *row = scd_row_make(SCD_STATE_COLUMNS);

	SET_VARSIZE(&no_scope, sizeof(no_scope));
	scd_row_set(row, SCD_STATE_SCOPE, PointerGetDatum(&no_scope));
	scd_row_set(row, SCD_STATE_NAME, CStringGetTextDatum(name));
	scd_row_set(row, SCD_STATE_AT, TimestampTzGetDatum(at));
	return row;
}

TimestampTz
scd_state_time(const ScdRow *row)
{
	return row ? DatumGetTimestampTz(row->values[SCD_STATE_AT]) : SCD_NEVER;
}

/*
 * instants.c
 *		Rows of the marks and state side tables.
 */
#include "postgres.h"

#include "layout/instants.h"
#include "utils/builtins.h"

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
	ScdRow *row = scd_row_make(SCD_STATE_COLUMNS);

	scd_row_set(row, SCD_STATE_NAME, CStringGetTextDatum(name));
	scd_row_set(row, SCD_STATE_AT, TimestampTzGetDatum(at));
	return row;
}

TimestampTz
scd_state_time(const ScdRow *row)
{
	return row ? DatumGetTimestampTz(row->values[SCD_STATE_AT]) : SCD_NEVER;
}

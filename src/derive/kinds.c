/*
 * kinds.c
 *		The kinds of column that scd works out from a key's versions.
 *
 * Each kind sets one column of one version from its surroundings. Type 0 and
 * type1_all columns are among them: to the timeline the first are nothing and
 * the second are type 1, and here one version's value is given to all.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "commands/sequence.h"
#include "derive/derive.h"
#include "funcapi.h"
#include "layout/sharded.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

SCD_FUNCTION_INFO(scd_derived_kinds);

static void
copy_value(ScdRow *row, int position, const ScdRow *from, int from_position)
{
	row->isnull[position] = from == NULL || from->isnull[from_position];
	if (!row->isnull[position])
		row->values[position] = from->values[from_position];
}

static void
set_name(const ScdDimension *dim, ScdRow *row, int position, const char *name)
{
	const ScdColumn *column = &dim->columns[position];

	scd_row_set(row, position,
				DirectFunctionCall3(column->type == NAMEOID ? namein : varcharin,
									CStringGetDatum(name), ObjectIdGetDatum(InvalidOid),
									Int32GetDatum(column->typmod)));
}

static void
fill_from_earliest(const ScdDeriver *deriver, const ScdDerivedColumn *column,
				   const ScdAround *around)
{
	copy_value(around->row, column->position, around->earliest, column->source);
}

static void
fill_from_last(const ScdDeriver *deriver, const ScdDerivedColumn *column, const ScdAround *around)
{
	/* As in any overwrite, an equal value keeps its spelling. */
	if (column->source != column->position ||
		!scd_rows_equal_at(deriver->dim, column->position, around->row, around->last))
		copy_value(around->row, column->position, around->last, column->source);
}

/* The slower way leaves lastval() alone, but cannot share the sequence with a default. */
static int64
draw_number(const ScdDeriver *deriver, const ScdDerivedColumn *column)
{
	Form_pg_attribute attribute = TupleDescAttr(deriver->dim->desc, column->position);

	if (deriver->dim->is_shard)
		return scd_stride_next(&scd_served->entities);
	return deriver->keeps_lastval && !attribute->atthasdef && !attribute->attidentity
			   ? scd_sequence_draw(column->sequence)
			   : nextval_internal(column->sequence, false);
}

static bool
has_own_number(const ScdDeriver *deriver, int position, const ScdRow *row)
{
	ListCell *cell;

	if (row == NULL || row->isnull[position])
		return false;
	foreach (cell, deriver->strangers)
		if (scd_rows_identical_at(deriver->dim, position, lfirst(cell), row))
			return false;
	return true;
}

/* Where versions disagree, the lowest number is the one that the key had first. */
static void
fill_entity(const ScdDeriver *deriver, const ScdDerivedColumn *column, const ScdAround *around)
{
	const ScdDimension *dim = deriver->dim;
	int position = column->position;
	const ScdRow *lowest = around->previous;

	if (!has_own_number(deriver, position, lowest))
	{
		ListCell *cell;

		lowest = NULL;
		foreach (cell, around->namesakes)
			if (has_own_number(deriver, position, lfirst(cell)) &&
				(lowest == NULL || scd_row_integer(dim, lfirst(cell), position) <
									   scd_row_integer(dim, lowest, position)))
				lowest = lfirst(cell);
	}
	if (lowest == NULL && has_own_number(deriver, position, around->stored))
		lowest = around->stored;
	if (lowest != NULL)
		copy_value(around->row, position, lowest, position);
	else if (!has_own_number(deriver, position, around->row) && deriver->revision != SCD_DRY_RUN)
		scd_row_set_integer(dim, around->row, position, draw_number(deriver, column));
}

static void
fill_version(const ScdDeriver *deriver, const ScdDerivedColumn *column, const ScdAround *around)
{
	const ScdRow *previous = around->previous;
	int64 before = previous ? scd_row_integer(deriver->dim, previous, column->position) : 0;

	scd_row_set_integer(deriver->dim, around->row, column->position,
						DatumGetInt64(DirectFunctionCall2(int8pl, Int64GetDatum(before),
														  Int64GetDatum(1))));
}

static void
fill_previous(const ScdDeriver *deriver, const ScdDerivedColumn *column, const ScdAround *around)
{
	const ScdRow *before = around->previous;

	for (int i = list_length(around->replaced) - 1; i >= 0; i--)
	{
		before = list_nth(around->replaced, i);
		if (!scd_rows_equal_at(deriver->dim, column->source, before, around->row))
			break;
	}
	if (before && !scd_rows_equal_at(deriver->dim, column->source, before, around->row))
		copy_value(around->row, column->position, before, column->source);
	else if (before != around->stored || before == NULL)
		copy_value(around->row, column->position, before, column->position);
}

static void
fill_changed_at(const ScdDeriver *deriver, const ScdDerivedColumn *column, const ScdAround *around)
{
	Datum value = TimestampTzGetDatum(deriver->now);

	if (deriver->dim->columns[column->position].type == TIMESTAMPOID)
	{
		struct pg_tm wall_clock;
		fsec_t fraction;
		int offset;
		Timestamp local;

		(void) timestamp2tm(deriver->now, &offset, &wall_clock, &fraction, NULL,
							deriver->dim->time_zone);
		(void) tm2timestamp(&wall_clock, fraction, NULL, &local);
		value = TimestampGetDatum(local);
	}
	scd_row_set(around->row, column->position, value);
}

static void
fill_revision(const ScdDeriver *deriver, const ScdDerivedColumn *column, const ScdAround *around)
{
	scd_row_set_integer(deriver->dim, around->row, column->position, deriver->revision);
}

/* Whoever moves a version's start, corrects its values or builds it afresh has started it anew. */
static bool
opens(const ScdDimension *dim, const ScdDerivedColumn *column, const ScdAround *around)
{
	const ScdRow *stored = around->stored;

	return stored == NULL || scd_row_start(dim, stored) != scd_row_start(dim, around->row) ||
		   !scd_rows_equal(dim, dim->type2, stored, around->row) ||
		   (around->row->isnull[column->position] && !stored->isnull[column->position]);
}

static void
fill_opened_revision(const ScdDeriver *deriver, const ScdDerivedColumn *column,
					 const ScdAround *around)
{
	if (opens(deriver->dim, column, around))
		fill_revision(deriver, column, around);
}

static void
fill_opened_by(const ScdDeriver *deriver, const ScdDerivedColumn *column, const ScdAround *around)
{
	if (opens(deriver->dim, column, around))
		set_name(deriver->dim, around->row, column->position, deriver->actor);
}

/* An end that a late version inherits stays the work of whoever set it. */
static void
fill_closed_by(const ScdDeriver *deriver, const ScdDerivedColumn *column, const ScdAround *around)
{
	const ScdDimension *dim = deriver->dim;
	TimestampTz end = scd_row_end(dim, around->row);
	const ScdRow *next = around->next;
	int opener = dim->derived.opened_by;

	if (end == SCD_FOREVER)
		around->row->isnull[column->position] = true;
	else if (around->stored && scd_row_end(dim, around->stored) == end)
		return;
	else if (around->ended_here)
		copy_value(around->row, column->position, around->ended_here, column->position);
	else if (next && scd_row_start(dim, next) == end && opener != SCD_NO_COLUMN &&
			 !next->isnull[opener])
		set_name(dim, around->row, column->position,
				 scd_value_text(dim->columns[opener].type, next->values[opener]));
	else
		set_name(dim, around->row, column->position, deriver->actor);
}

/* Only the writer knows of an inferred member, and sets the column itself. */
static void
fill_inferred(const ScdDeriver *deriver, const ScdDerivedColumn *column, const ScdAround *around)
{
	if (around->row->isnull[column->position])
		scd_row_set(around->row, column->position, BoolGetDatum(false));
}

/* A column that registration adds gets the first type. */
static const Oid counts[] = {INT4OID, INT8OID, INT2OID, InvalidOid};
static const Oid numbers[] = {INT8OID, INT4OID, InvalidOid};
static const Oid times[] = {TIMESTAMPTZOID, TIMESTAMPOID, InvalidOid};
static const Oid names[] = {TEXTOID, VARCHAROID, NAMEOID, InvalidOid};
static const Oid flags[] = {BOOLOID, InvalidOid};

static const ScdKind kinds[] = {
	{"type0", SCD_BY_KEY, fill_from_earliest, .is_list = true},
	{"type1_all", SCD_BY_KEY, fill_from_last, .is_list = true, .rewrites = true},
	{"current", SCD_BY_KEY, fill_from_last, .needs_history = true, .rewrites = true},
	{"entity", SCD_BY_KEY, fill_entity, numbers, .lasts = true},
	{"version", SCD_BY_PREVIOUS, fill_version, counts, .needs_history = true},
	{"previous", SCD_BY_PREVIOUS, fill_previous},
	{"changed_at", SCD_BY_WRITE, fill_changed_at, times, .tells_write = true},
	{"revision", SCD_BY_WRITE, fill_revision, numbers, .tells_write = true},
	{"opened_revision", SCD_BY_WRITE, fill_opened_revision, numbers},
	{"opened_by", SCD_BY_WRITE, fill_opened_by, names},
	{"closed_by", SCD_BY_WRITE, fill_closed_by, names, .needs_history = true},
	{"inferred", SCD_BY_WRITE, fill_inferred, flags},
};

static bool
fits(const ScdDimension *dim, const ScdDerivedColumn *column, const ScdKind *kind)
{
	Oid type = dim->columns[column->position].type;

	if (kind->types == NULL)
		return column->source != SCD_NO_COLUMN &&
			   getBaseType(dim->columns[column->source].type) == getBaseType(type);
	for (const Oid *allowed = kind->types; OidIsValid(*allowed); allowed++)
		if (*allowed == type)
			return kind->fill != fill_entity || dim->is_shard || OidIsValid(column->sequence);
	return false;
}

const ScdKind *
scd_kind_of(const ScdDimension *dim, const ScdDerivedColumn *column)
{
	for (const ScdKind *kind = kinds; kind < kinds + lengthof(kinds); kind++)
		if (strcmp(kind->name, column->kind) == 0 && fits(dim, column, kind))
			return kind;
	scd_report_damage(dim, psprintf("Column \"%s\" cannot hold \"%s\", or has lost its sequence.",
									dim->columns[column->position].name, column->kind));
	pg_unreachable();
}

Datum
scd_derived_kinds(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	for (const ScdKind *kind = kinds; kind < kinds + lengthof(kinds); kind++)
	{
		Datum values[] = {CStringGetTextDatum(kind->name), 0, BoolGetDatum(kind->needs_history),
						  BoolGetDatum(kind->basis == SCD_BY_WRITE)};
		bool nulls[] = {false, kind->types == NULL, false, false};
		ArrayBuildState *types = initArrayResult(REGTYPEOID, CurrentMemoryContext, false);

		for (const Oid *type = kind->types; type && OidIsValid(*type); type++)
			accumArrayResult(types, ObjectIdGetDatum(*type), false, REGTYPEOID,
							 CurrentMemoryContext);
		values[1] = makeArrayResult(types, CurrentMemoryContext);
		if (!kind->is_list)
			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

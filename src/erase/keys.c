/*
 * keys.c
 *		Reads the key and the time of a stored line, and tells whether those are the subject's.
 */
#include "postgres.h"

#include "base/support.h"
#include "erase/subject.h"
#include "layout/instants.h"
#include "utils/builtins.h"
#include "values/arguments.h"

typedef struct Input
{
	const ScdColumn *column;
	NullableDatum value; /* text, converted in place */
} Input;

static void
read_input(void *argument)
{
	Input *input = argument;

	input->value = scd_convert_argument(input->column, SCD_TO_FIND, input->value);
}

bool
scd_key_take_text(const ScdDimension *dim, ScdRow *key, int part, const char *text)
{
	Input input = {&dim->columns[dim->key.positions[part]], {CStringGetTextDatum(text)}};

	if (scd_try(read_input, &input) != NULL)
		return false;
	scd_row_set(key, dim->key.positions[part], input.value.value);
	return true;
}

ScdRow *
scd_key_of_mark(const ScdDimension *dim, const ScdRow *mark)
{
	ScdRow *key = scd_row_make(dim->desc->natts);

	scd_side_row_key(dim, mark, key);
	return key;
}

/* A key that its type reads otherwise today, such as 007, is that key still. */
const ScdRow *
scd_key_of_line(const ScdDimension *dim, const ScdLine *line, bool is_side_row)
{
	ScdRow *key = is_side_row	  ? scd_key_of_mark(dim, line->row)
				  : line->misfits ? scd_row_copy(line->row, dim->desc->natts)
								  : line->row;

	for (int i = 0; line->misfits != NULL && i < dim->key.count; i++)
	{
		const char *text = scd_misfit_at(line->misfits, is_side_row ? i : dim->key.positions[i]);

		if (text != NULL)
			(void) scd_key_take_text(dim, key, i, text);
	}
	return key;
}

TimestampTz
scd_time_of_line(const ScdDimension *dim, const ScdLine *line, ScdTableKind kind)
{
	if (kind == SCD_TABLE_DIMENSION && dim->has_history && !line->row->isnull[dim->period.from])
		return scd_row_start(dim, line->row);
	if (kind == SCD_TABLE_MARKS && !line->row->isnull[SCD_MARK_AT(dim)] &&
		scd_mark_time(dim, line->row) != SCD_FOREVER)
		return scd_mark_instant(dim, line->row);
	return SCD_ANY_TIME;
}

bool
scd_subject_owns(const ScdSubject *subject, const ScdRow *row, int64 revision, TimestampTz at)
{
	for (int i = 0; i < list_length(subject->aliases); i++)
	{
		const ScdAlias *alias = list_nth(subject->aliases, i);

		if (scd_alias_holds(alias, revision, at) &&
			scd_rows_equal(subject->dim, subject->dim->key, alias->key, row))
			return true;
	}
	return subject->aliases == NIL;
}

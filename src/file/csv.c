/*
 * csv.c
 *		Splits CSV text into records, by RFC 4180.
 *
 * COPY's parser lets a quote in mid-field open a quoted part, and cannot go back
 * once that has swallowed the following rows. Here a quote counts only at the start
 * of a field. A record that turns out unsound ends with its first line, and the
 * lines after that are read afresh.
 */
#include "postgres.h"

#include "file/rows.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

ScdRecord *
scd_record_make(void)
{
	ScdRecord *record = palloc0(sizeof(ScdRecord));

	initStringInfo(&record->values);
	return record;
}

static int
after_spaces(ScdInput *input, int at)
{
	while (scd_input_peek(input, at) == ' ')
		at++;
	return at;
}

static int
read_plain(ScdInput *input, char delimiter, int start, StringInfo value)
{
	int at = start;
	int c;

	while ((c = scd_input_peek(input, at)) != delimiter && !scd_ends_line(c))
		at++;
	appendBinaryStringInfo(value, scd_input_window(input) + start, at - start);
	return at;
}

/* Starts after the opening quote. Returns the end of the field, or -1 if no quote closes it. */
static int
read_quoted(ScdInput *input, char delimiter, int at, StringInfo value, bool *spans_lines)
{
	int c;

	while ((c = scd_input_peek(input, at++)) != '"' || scd_input_peek(input, at) == '"')
	{
		*spans_lines |= scd_ends_line(c);
		if (c == EOF || (*spans_lines && at >= SCD_MAX_ROW_BYTES - 1))
			return -1;
		at += c == '"';
		appendStringInfoCharMacro(value, (char) c);
	}
	at = after_spaces(input, at);
	c = scd_input_peek(input, at);
	return c == delimiter || scd_ends_line(c) ? at : -1;
}

/* Two stray quotes in one column make valid CSV. But prose has spaces after its commas, and no fixed number. */
static bool
is_several_rows(const char *text, int length, char delimiter, int width)
{
	int count = 1;

	for (int i = 0; i <= length; i++)
		if (i == length || scd_ends_line(text[i]))
		{
			if (count != width && !scd_ends_line(text[i - 1]))
				return false;
			count = 1;
		}
		else if (text[i] == delimiter && text[i + 1] != ' ')
			count++;
	return width > 2;
}

static void
split(ScdRecord *record, ScdInput *input, char delimiter, int width)
{
	StringInfo values = &record->values;
	bool spans_lines = false;
	int in_first_line = 0;
	int at = -1;

	resetStringInfo(values);
	record->line = input->line;
	record->count = record->filled = 0;
	do
	{
		int start = values->len;
		int first = after_spaces(input, ++at);
		bool is_quoted = scd_input_peek(input, first) == '"';

		at = is_quoted ? read_quoted(input, delimiter, first + 1, values, &spans_lines)
					   : read_plain(input, delimiter, input->file->is_spaced ? first : at, values);
		if (at < 0 || (spans_lines && record->count >= (width ? width : SCD_MAX_FIELDS)))
		{
			at = -1;
			break;
		}
		if (record->count < SCD_MAX_FIELDS)
			record->starts[record->count] = is_quoted || values->len > start ? start : -1;
		record->count++;
		in_first_line += !spans_lines;
		if (start + (int) strspn(values->data + start, " \t") < values->len)
			record->filled = record->count;
		appendStringInfoCharMacro(values, '\0');
	} while (scd_input_peek(input, at) == delimiter);

	record->has_stray_quote =
		at < 0 || (spans_lines && width > 0 &&
				   (record->count < list_length(input->file->header) ||
					is_several_rows(scd_input_window(input), at, delimiter, record->count)));
	record->length = record->has_stray_quote ? scd_input_line_length(input) : at;
	if (record->has_stray_quote)
		record->count = record->filled = in_first_line;
}

bool
scd_record_next(ScdRecord *record, ScdInput *input, char delimiter, int width, int64 last_line)
{
	do
	{
		if (record->line > 0)
			scd_input_skip_line(input, record->length);
		record->length = 0;
		if (input->line > last_line || scd_input_peek(input, 0) == EOF)
			return false;
		split(record, input, delimiter, width);
	} while (record->filled == 0 && !record->has_stray_quote);
	return true;
}

static bool
is_name(const char *field, const char *name)
{
	return pg_strcasecmp(field ? field + strspn(field, " ") : "", name + strspn(name, " ")) == 0;
}

/* As where files were joined. With one column it may well be a value. */
static bool
repeats_header(const ScdFile *file, const ScdRecord *record)
{
	bool is_in_order = true;

	if (record->filled != list_length(file->header) || record->filled == 1)
		return false;
	for (int i = 0; i < record->filled; i++)
	{
		int found = 0;

		while (found < record->filled &&
			   !is_name(scd_record_field(record, found), list_nth(file->header, i)))
			found++;
		if (found == record->filled)
			return false;
		is_in_order &= is_name(scd_record_field(record, i), list_nth(file->header, i));
	}
	if (!is_in_order)
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("%s repeats the header with its columns in another order",
					   scd_file_place(file, record->line)),
				errhint("Load the parts as separate files."));
	return true;
}

/* An empty field at the end may be a value that a surplus separator has pushed there, so the count must be exact. */
static void
find_fault(const ScdFile *file, const ScdRecord *record, ScdFileRow *row)
{
	int named = list_length(file->header);

	if (record->has_stray_quote)
	{
		row->fault = "a field begins with a quote, but does not end with one";
		row->hint = "Put the whole field in quotes, and double each quote inside it.";
	}
	else if (record->filled > named || record->count > file->width ||
			 (record->count < file->width && record->filled < named))
	{
		int count = record->count == file->width ? record->filled : record->count;

		row->fault = psprintf("the row has %d %s, but the header has %d", count,
							  count == 1 ? "field" : "fields",
							  record->count == file->width ? named : file->width);
		row->hint =
			"Give it a field for each column, and put those that hold the separator in quotes.";
	}
}

void
scd_csv_put_rows(ScdInput *input, const ReturnSetInfo *result)
{
	const ScdFile *file = input->file;
	int named = list_length(file->header);
	ScdRecord *record = scd_record_make();
	ScdRow *fields = scd_row_make(named + 2);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd file row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	while (scd_record_next(record, input, file->delimiter, 0, file->header_line) &&
		   record->line < file->header_line)
		continue;
	while (scd_record_next(record, input, file->delimiter, file->width, PG_INT64_MAX))
	{
		ScdFileRow row = {record->line, fields->values, fields->isnull};

		if (!record->has_stray_quote && repeats_header(file, record))
			continue;
		find_fault(file, record, &row);
		/* Any field of a bad row may be out of its place, but for a key at the very start. */
		for (int i = 0; i < named; i++)
		{
			const char *field =
				row.fault && i >= file->leading_key ? NULL : scd_record_field(record, i);

			row.isnull[i] = field == NULL;
			row.values[i] = field ? CStringGetTextDatum(field) : (Datum) 0;
		}
		if (row.fault != NULL)
			row.text = pnstrdup(scd_input_window(input), record->length);
		scd_file_put_row(file, result, row);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

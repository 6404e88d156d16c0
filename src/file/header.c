/*
 * header.c
 *		Finds the header of a CSV file, and with it the delimiter.
 *
 * The top of the file is read once with each delimiter. The earliest header wins,
 * and of those in one line the widest.
 */
#include "postgres.h"

#include "file/rows.h"
#include "mb/pg_wchar.h"

#define DELIMITERS ",;\t|"
#define MAX_LINES_ABOVE 100
#define ROWS_SAMPLED 20

typedef struct Candidate
{
	char delimiter;
	int64 line;
	List *fields;
	int width;
	bool is_header;
} Candidate;

static char *
name_of(const char *field)
{
	const char *start = field + strspn(field, " \t");
	int length = (int) strlen(start);

	while (length > 0 && (start[length - 1] == ' ' || start[length - 1] == '\t'))
		length--;
	return pnstrdup(start, pg_mbcliplen(start, length, NAMEDATALEN - 1));
}

static bool
names_column(const ScdFile *file, const List *fields, const char *column)
{
	const char *wanted = scd_fold_name(column);
	ListCell *cell;

	foreach (cell, fields)
	{
		const char *name = name_of(lfirst(cell));
		const char *new_name = scd_name_map_find(&file->request.rename, name);

		if (strcmp(scd_fold_name(new_name ? new_name : name), wanted) == 0)
			return true;
	}
	return false;
}

static const char *
lacking_key(const ScdFile *file, const List *fields)
{
	ListCell *cell;

	foreach (cell, file->request.key)
		if (!names_column(file, fields, lfirst(cell)))
			return lfirst(cell);
	return NULL;
}

/* Some programs end each row with a separator, but not the header. One row alone proves nothing. */
static bool
rows_end_with_delimiter(ScdRecord *record, ScdInput *input, const Candidate *header)
{
	int rows = 0;

	for (;
		 rows < ROWS_SAMPLED && scd_record_next(record, input, header->delimiter, 0, PG_INT64_MAX);
		 rows++)
		if (record->count != header->width + 1 || record->filled > header->width)
			return false;
	return rows > 1;
}

/* The header by that delimiter, or else the first of the widest lines. */
static Candidate
search(const ScdFile *file, char delimiter, int64 last_line)
{
	ScdInput *input = scd_input_begin(file);
	ScdRecord *record = scd_record_make();
	Candidate best = {delimiter};

	while (!best.is_header && scd_record_next(record, input, delimiter, 0, last_line))
	{
		Candidate line = {delimiter, record->line, NIL, record->count};

		if (record->has_stray_quote)
			continue;
		for (int i = 0; i < Min(record->filled, SCD_MAX_FIELDS); i++)
		{
			const char *field = scd_record_field(record, i);

			line.fields = lappend(line.fields, pstrdup(field ? field : ""));
		}
		line.is_header = file->request.key != NIL && lacking_key(file, line.fields) == NULL;
		/* Without a key, it is the first line of several names that is as wide as the next. */
		if (file->request.key == NIL && list_length(best.fields) > 1 && record->count == best.width)
			best.is_header = true;
		else if (line.is_header || list_length(line.fields) > list_length(best.fields))
			best = line;
		else
			list_free_deep(line.fields);
	}
	if (best.is_header && rows_end_with_delimiter(record, input, &best))
		best.width++;
	scd_input_end(input);
	return best;
}

static bool
is_better(const Candidate *a, const Candidate *b)
{
	if (a->is_header != b->is_header)
		return a->is_header;
	return a->is_header && a->line != b->line ? a->line < b->line
											  : list_length(a->fields) > list_length(b->fields);
}

static void
report_no_header(const ScdFile *file, const Candidate *widest)
{
	const char *lacking = lacking_key(file, widest->fields);
	List *names = NIL;
	ListCell *cell;

	if (widest->fields == NIL)
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("%s is empty, or has no header in its first %d lines",
					   scd_file_place(file, 0), MAX_LINES_ABOVE + 1),
				errhint("A CSV file needs a line that names its columns, even if it has no rows."));
	foreach (cell, widest->fields)
		names = lappend(names, name_of(lfirst(cell)));
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("%s has no header that names column \"%s\"", scd_file_place(file, 0), lacking),
			errdetail("Line %lld has %s.", (long long) widest->line, scd_quoted_names(names)),
			strspn(name_of(linitial(widest->fields)), "{[") > 0
				? errhint("For JSON, give file_format => 'json'.")
				: errhint("%sThe header must name the business key, below %d lines at most.",
						  scd_rename_advice(lacking, names), MAX_LINES_ABOVE));
}

/* A column without a name of its own is called by its position. */
static void
name_columns(ScdFile *file)
{
	List *taken = list_make2(SCD_FILE_LINE, SCD_FILE_FAULT);
	ListCell *cell;

	foreach (cell, file->header)
	{
		char *name = name_of(lfirst(cell));

		if (scd_names_include(file->names, name) && scd_file_uses(file, name))
			ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
					errmsg("the header in %s names column \"%s\" twice",
						   scd_file_place(file, file->header_line), name),
					errhint("Rename or remove one of them in the file."));
		for (int n = foreach_current_index(cell) + 1;
			 name[0] == '\0' || scd_names_include(taken, name); n++)
			name = psprintf("column %d", n);
		file->names = lappend(file->names, name);
		taken = lappend(taken, name);
	}
}

void
scd_csv_find_header(ScdFile *file)
{
	Candidate best = {0};

	for (const char *delimiter = DELIMITERS; *delimiter != '\0'; delimiter++)
	{
		Candidate found =
			search(file, *delimiter,
				   best.is_header && file->request.key != NIL ? best.line : MAX_LINES_ABOVE + 1);

		if (is_better(&found, &best))
			best = found;
	}
	if (!best.is_header && (file->request.key != NIL || best.fields == NIL))
		report_no_header(file, &best);
	if (best.width > SCD_MAX_FIELDS)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("the header in %s has more than %d columns", scd_file_place(file, best.line),
					   SCD_MAX_FIELDS));
	file->delimiter = best.delimiter;
	file->header_line = best.line;
	file->header = best.fields;
	file->width = best.width;
	file->is_spaced = list_length(best.fields) > 1;
	for (int i = 1; i < list_length(best.fields); i++)
		file->is_spaced &= *(const char *) list_nth(best.fields, i) == ' ';
	if (lacking_key(file, list_truncate(list_copy(best.fields), list_length(file->request.key))) ==
		NULL)
		file->leading_key = list_length(file->request.key);
	name_columns(file);
}

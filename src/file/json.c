/*
 * json.c
 *		Splits JSON Lines, or one array, into documents.
 *
 * Only the bounds of each document are found here; jsonb's own input function reads
 * it. That reports failure by an error, so documents share a subtransaction in groups.
 */
#include "postgres.h"

#include "base/support.h"
#include "file/rows.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#define GROUP_ROWS 256
#define GROUP_BYTES (256 * 1024)
#define SPACE " \t\r\n"

typedef struct Document
{
	int64 line;
	const char *text;
	Datum value;
	const ErrorData *error;
} Document;

typedef struct Documents
{
	const ScdFile *file;
	const ReturnSetInfo *result;
	Document documents[GROUP_ROWS];
	int count;
	int parsed;
	int bytes;
} Documents;

typedef struct Nesting
{
	int depth;
	bool in_string;
	bool is_escaped;
} Nesting;

/* Whether that character ends a member of the array or object in which the nesting began. */
static bool
ends_member(Nesting *nesting, int c)
{
	if (nesting->is_escaped)
		nesting->is_escaped = false;
	else if (c == '"')
		nesting->in_string = !nesting->in_string;
	else if (nesting->in_string)
		nesting->is_escaped = c == '\\';
	else if (c == '{' || c == '[')
		nesting->depth++;
	else if (c == '}' || c == ']')
		return nesting->depth-- == 0;
	else if (c == ',')
		return nesting->depth == 0;
	return false;
}

/* jsonb cannot hold \u0000, which must not spoil a row in a field that nothing reads. */
static const char *
without_unused_zeros(const ScdFile *file, const char *document)
{
	const char *at = document + strspn(document, SPACE);
	StringInfoData kept;

	if (*at != '{' || strstr(at, "\\u0000") == NULL)
		return document;
	initStringInfo(&kept);
	appendStringInfoChar(&kept, '{');
	do
	{
		const char *start = ++at;
		Nesting nesting = {0};
		char *member;
		char *name;

		while (*at != '\0' && !ends_member(&nesting, *at))
			at++;
		member = pnstrdup(start, at - start);
		name = member + strspn(member, SPACE);
		name = *name == '"' ? pnstrdup(name + 1, strcspn(name + 1, "\"")) : NULL;
		if (name != NULL && strchr(name, '\\') == NULL && !scd_file_uses(file, name))
			for (char *zero = member; (zero = strstr(zero, "\\u0000")) != NULL; zero++)
				zero[strlen("\\u00")] = '2';
		appendStringInfo(&kept, "%s%s", member, *at == ',' ? "," : at);
	} while (*at == ',');
	return kept.data;
}

static void
parse_group(void *context)
{
	Documents *group = context;

	for (; group->parsed < group->count; group->parsed++)
	{
		Document *document = &group->documents[group->parsed];

		document->value =
			DirectFunctionCall1(jsonb_in,
								CStringGetDatum(without_unused_zeros(group->file, document->text)));
	}
}

/* Resets the current memory context. */
static void
flush_group(Documents *group)
{
	while (group->parsed < group->count)
	{
		const ErrorData *error = scd_try(parse_group, group);

		if (error != NULL)
			group->documents[group->parsed++].error = error;
	}
	for (const Document *document = group->documents; document < group->documents + group->count;
		 document++)
	{
		const ErrorData *error = document->error;
		Datum values[3] = {document->value};
		bool isnull[3] = {error != NULL};

		scd_file_put_row(group->file, group->result,
						 (ScdFileRow){document->line, values, isnull,
									  error
										  ? psprintf("the document cannot be read: %s",
													 error->detail ? error->detail : error->message)
										  : NULL,
									  "Give one JSON object on each line, or one array of them.",
									  document->text});
	}
	group->count = group->parsed = group->bytes = 0;
	MemoryContextReset(CurrentMemoryContext);
}

static void
take_document(Documents *group, ScdInput *input, int length)
{
	group->documents[group->count++] =
		(Document){input->line, pnstrdup(scd_input_window(input), length)};
	group->bytes += length;
	scd_input_skip(input, length);
	if (group->count == GROUP_ROWS || group->bytes >= GROUP_BYTES)
		flush_group(group);
}

static int
skip_space(ScdInput *input)
{
	int c;

	while ((c = scd_input_peek(input, 0)) != EOF && strchr(SPACE, c) != NULL)
		scd_input_skip(input, 1);
	return c;
}

/* Nothing tells where the next document would begin, so no row can be set aside. */
static void
report_broken_array(const ScdInput *input, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			errmsg("the JSON array is malformed in %s", scd_file_place(input->file, input->line)),
			errdetail("%s", detail),
			errhint("Give one JSON object on each line, or one array of them."));
}

static int
element_length(ScdInput *input)
{
	Nesting nesting = {0};

	for (int length = 0;; length++)
	{
		int c = scd_input_peek(input, length);

		if (c == EOF || (nesting.in_string && scd_ends_line(c)))
			report_broken_array(input, "An element does not end.");
		if (ends_member(&nesting, c))
			return length;
		if (c == '}' && nesting.depth == 0 && !nesting.in_string)
			return length + 1;
	}
}

static void
read_array(Documents *group, ScdInput *input)
{
	int c;

	do
	{
		scd_input_skip(input, 1);
		if (skip_space(input) != ']')
			take_document(group, input, element_length(input));
	} while ((c = skip_space(input)) == ',');
	if (c != ']')
		report_broken_array(input, "A comma or the closing bracket is missing.");
	scd_input_skip(input, 1);
	if (skip_space(input) != EOF)
		report_broken_array(input, "There is more text after it.");
}

void
scd_json_put_rows(ScdInput *input, const ReturnSetInfo *result)
{
	Documents *group = palloc0(sizeof(Documents));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd file rows", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	group->file = input->file;
	group->result = result;
	if (skip_space(input) == '[')
		read_array(group, input);
	while (skip_space(input) != EOF)
		take_document(group, input, scd_input_line_length(input));
	flush_group(group);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

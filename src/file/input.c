/*
 * input.c
 *		A file's text in the server's encoding, through a window that moves forward.
 *
 * A line ends with LF, CRLF or CR, in any mix. The window holds one row and one
 * chunk at most, whatever the size of the file.
 */
#include "postgres.h"

#include <unistd.h>

#include "base/compat.h"
#include "file/rows.h"
#include "mb/pg_wchar.h"

#define CHUNK_BYTES 65536
#define UTF8_MARK "\xEF\xBB\xBF"

static int
read_chunk(ScdInput *input)
{
	const ScdFileRequest *request = &input->file->request;
	const bytea *content;
	int length;

	CHECK_FOR_INTERRUPTS();
	if (request->path != NULL)
		return scd_server_read(request->path, input->descriptor, input->chunk, CHUNK_BYTES,
							   input->offset);
	content = (const bytea *) DatumGetPointer(request->content.value);
	length = (int) Min((int64) VARSIZE_ANY_EXHDR(content) - input->offset, CHUNK_BYTES);
	memcpy(input->chunk, VARDATA_ANY(content) + input->offset, length);
	return length;
}

static void
skip_byte_order_mark(ScdInput *input)
{
	int length = read_chunk(input);
	const char *start = input->chunk;

	if (length >= 2 && (memcmp(start, "\xFF\xFE", 2) == 0 || memcmp(start, "\xFE\xFF", 2) == 0))
		ereport(
			ERROR, errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
			errmsg("%s begins with the byte-order mark of UTF-16", scd_file_place(input->file, 1)),
			errhint("PostgreSQL has no such encoding. Save the file as UTF-8, or convert it with "
					"iconv -f UTF-16 -t UTF-8."));
	if (length < 3 || memcmp(start, UTF8_MARK, 3) != 0)
		return;
	if (input->file->encoding != PG_UTF8)
		ereport(ERROR, errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
				errmsg("%s begins with the byte-order mark of UTF-8",
					   scd_file_place(input->file, 1)),
				errhint("Leave out the argument \"encoding\"."));
	input->offset = 3;
}

ScdInput *
scd_input_begin(const ScdFile *file)
{
	ScdInput *input = palloc(sizeof(ScdInput));
	struct stat status;

	*input = (ScdInput){file, .line = 1, .descriptor = -1, .chunk = palloc(CHUNK_BYTES + 1)};
	initStringInfo(&input->text);
	if (file->request.path != NULL)
		input->descriptor = scd_server_open(file->request.path, &status);
	skip_byte_order_mark(input);
	return input;
}

void
scd_input_end(ScdInput *input)
{
	if (input->descriptor >= 0)
		scd_server_close(input->file->request.path, input->descriptor, &input->file->status);
	pfree(input->chunk);
	pfree(input->text.data);
	pfree(input);
}

static void
report_invalid_byte(ScdInput *input, unsigned char byte)
{
	scd_input_skip(input, input->text.len - input->text.cursor);
	ereport(ERROR, errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
			errmsg("%s has the byte 0x%02x, which is no text in encoding \"%s\"",
				   scd_file_place(input->file, input->line), byte,
				   pg_encoding_to_char(input->file->encoding)),
			byte == 0 ? errhint("If the file is compressed, a workbook or UTF-16, save it as plain "
								"text in UTF-8.")
					  : errhint("Name the file's encoding, as in encoding => 'WIN1252'."));
}

/* A character that the chunk's end cuts through is read again with the next. */
static bool
append_chunk(ScdInput *input)
{
	int length = read_chunk(input);
	int valid = pg_encoding_verifymbstr(input->file->encoding, input->chunk, length);
	char *converted;

	if (length == 0)
		return false;
	if (valid == 0)
		report_invalid_byte(input, input->chunk[0]);
	input->chunk[valid] = '\0';
	input->offset += valid;
	converted = pg_any_to_server(input->chunk, valid, input->file->encoding);
	appendStringInfoString(&input->text, converted);
	if (converted != input->chunk)
		pfree(converted);
	return true;
}

bool
scd_input_extend(ScdInput *input, int ahead)
{
	StringInfo window = &input->text;

	if (ahead > SCD_MAX_ROW_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the row in %s is longer than %d MB",
					   scd_file_place(input->file, input->line), SCD_MAX_ROW_BYTES >> 20),
				errhint("Check \"file_format\". A JSON file must have an object on each line, or "
						"be one array of objects."));
	window->len -= window->cursor;
	memmove(window->data, window->data + window->cursor, window->len + 1);
	window->cursor = 0;
	while (ahead >= window->len)
		if (!append_chunk(input))
			return false;
	return true;
}

void
scd_input_skip(ScdInput *input, int length)
{
	const char *window = scd_input_window(input);

	for (int i = 0; i < length; i++)
	{
		input->line += window[i] == '\r' || (window[i] == '\n' && input->previous != '\r');
		input->previous = window[i];
	}
	input->text.cursor += length;
}

int
scd_input_line_length(ScdInput *input)
{
	int length = 0;

	while (!scd_ends_line(scd_input_peek(input, length)))
		length += (int) strcspn(scd_input_window(input) + length, "\r\n");
	return length;
}

void
scd_input_skip_line(ScdInput *input, int length)
{
	scd_input_skip(input, length);
	if (scd_input_peek(input, 0) == '\r')
		scd_input_skip(input, 1);
	if (scd_input_peek(input, 0) == '\n')
		scd_input_skip(input, 1);
	/* Where files were joined, each may have brought its byte-order mark. */
	if (scd_input_peek(input, 0) == 0xEF && GetDatabaseEncoding() == PG_UTF8 &&
		strncmp(scd_input_window(input), UTF8_MARK, 3) == 0)
		scd_input_skip(input, 3);
}

/*
 * rows.h
 *		The parts of the reader of files.
 */
#ifndef SCD_ROWS_H
#define SCD_ROWS_H

#include "access/htup_details.h"
#include "file/file.h"
#include "lib/stringinfo.h"
#include "nodes/execnodes.h"
#include <sys/stat.h>

/* input.c */

#define SCD_MAX_ROW_BYTES (16 * 1024 * 1024)

typedef struct ScdInput
{
	const ScdFile *file;
	StringInfoData text; /* its cursor is the start of the window */
	int64 line;			 /* at the cursor */
	char previous;		 /* the byte before the cursor */

	int descriptor; /* -1 with content */
	int64 offset;	/* of the first byte that is not yet in the text */
	char *chunk;
} ScdInput;

extern ScdInput *scd_input_begin(const ScdFile *file);
extern void scd_input_end(ScdInput *input);

extern bool scd_input_extend(ScdInput *input, int ahead);
extern void scd_input_skip(ScdInput *input, int length);

/* The byte at that distance from the cursor, or EOF. Fails beyond the length of the longest row. */
static inline int
scd_input_peek(ScdInput *input, int ahead)
{
	if (unlikely(input->text.cursor + ahead >= input->text.len) && !scd_input_extend(input, ahead))
		return EOF;
	return (unsigned char) input->text.data[input->text.cursor + ahead];
}

/* Valid until the next peek. */
static inline const char *
scd_input_window(const ScdInput *input)
{
	return input->text.data + input->text.cursor;
}

static inline bool
scd_ends_line(int c)
{
	return c == '\n' || c == '\r' || c == EOF;
}

extern int scd_input_line_length(ScdInput *input);

/* Skips that many bytes, and the line end after them. */
extern void scd_input_skip_line(ScdInput *input, int length);

/* server.c */

/* Checks the role's right, and gives a transient descriptor. */
extern int scd_server_open(const char *path, struct stat *status);
extern int scd_server_read(const char *path, int descriptor, char *buffer, int size, int64 offset);

/* Fails if the file is no longer as it was. */
extern void scd_server_close(const char *path, int descriptor, const struct stat *was);

/* csv.c */

/* The line and the fault are columns too. */
#define SCD_MAX_FIELDS (MaxHeapAttributeNumber - 2)

typedef struct ScdRecord
{
	int64 line;
	int length;			  /* of its text, which lies at the input's cursor */
	int count;			  /* of its fields */
	int filled;			  /* the same, up to the last that is not blank */
	bool has_stray_quote; /* then it is one line, and has only the fields before the quote */
	StringInfoData values;
	int starts[SCD_MAX_FIELDS]; /* in the values; -1 for null */
} ScdRecord;

extern ScdRecord *scd_record_make(void);

/* Goes on to the next record that is not blank. The width is that of a sound one, or 0 if it is not known. */
extern bool scd_record_next(ScdRecord *record, ScdInput *input, char delimiter, int width,
							int64 last_line);

static inline const char *
scd_record_field(const ScdRecord *record, int i)
{
	return i >= record->count || record->starts[i] < 0 ? NULL
													   : record->values.data + record->starts[i];
}

/* What the readers of both formats give. */

typedef struct ScdFileRow
{
	int64 line;
	Datum *values; /* with room for the line and the fault */
	bool *isnull;
	const char *fault; /* NULL if the row is sound */
	const char *hint;
	const char *text; /* of a bad row */
} ScdFileRow;

/* A bad row fails the read, unless the request keeps those. */
extern void scd_file_put_row(const ScdFile *file, const ReturnSetInfo *result, ScdFileRow row);

extern void scd_csv_find_header(ScdFile *file);
extern void scd_csv_put_rows(ScdInput *input, const ReturnSetInfo *result);
extern void scd_json_put_rows(ScdInput *input, const ReturnSetInfo *result);

#endif

/*
 * input.h
 *		A file's text in the server's encoding, through a window that moves forward.
 */
#ifndef SCD_INPUT_H
#define SCD_INPUT_H

#include "file/file.h"
#include "lib/stringinfo.h"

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

#endif

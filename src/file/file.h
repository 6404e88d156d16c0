/*
 * file.h
 *		A CSV or JSON file as a source of rows.
 */
#ifndef SCD_FILE_H
#define SCD_FILE_H

#include <sys/stat.h>

#include "values/names.h"

/* These two follow the file's own columns. */
#define SCD_FILE_LINE "scd_line"
#define SCD_FILE_FAULT "scd_fault" /* why the row is bad, a line break, and its text; else null */

typedef enum ScdFileFormat
{
	SCD_FILE_CSV,
	SCD_FILE_JSON
} ScdFileFormat;

typedef struct ScdFileRequest
{
	NullableDatum content; /* must last as long as the file is open */
	const char *path;	   /* NULL with content */
	ScdFileFormat format;
	const char *encoding;
	const char *document; /* the name of a JSON file's one column */
	ScdNameMap rename;
	List *key;	/* the names that tell the header; NIL to go by its shape */
	List *used; /* all names that the reader may want; NIL for any */
	bool keeps_bad_rows;
} ScdFileRequest;

typedef struct ScdFile
{
	ScdFileRequest request;
	int encoding;
	struct stat status; /* when it was opened */
	List *names;		/* of its columns */

	char delimiter;
	int64 header_line;
	List *header; /* the names as they are written, up to the last that is not empty */
	int width;	  /* of a row, with the empty fields that trailing separators add */
	bool
		is_spaced; /* a space follows each delimiter in the header, and so is no part of any field */
	int leading_key; /* how many columns the key has if they come first, and else 0 */

	const char *from_item; /* SQL for its rows, which is valid while it is open */
} ScdFile;

/* It stays open as long as the current memory context. */
extern ScdFile *scd_file_open(ScdFileRequest request);

/* Such as: line 5 of file "a.csv" */
extern char *scd_file_place(const ScdFile *file, int64 line);

extern bool scd_file_uses(const ScdFile *file, const char *name);

#endif

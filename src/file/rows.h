/*
 * rows.h
 *		What the readers of both formats give.
 */
#ifndef SCD_ROWS_H
#define SCD_ROWS_H

#include "file/input.h"
#include "nodes/execnodes.h"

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

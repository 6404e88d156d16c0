/*
 * file.c
 *		What the readers of both formats share.
 */
#include "postgres.h"

#include "file/rows.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#define BYTES_SHOWN 200

char *
scd_file_place(const ScdFile *file, int64 line)
{
	char *name = file->request.path ? psprintf("file \"%s\"", file->request.path) : "the file";

	return line > 0 ? psprintf("line %lld of %s", (long long) line, name) : name;
}

bool
scd_file_uses(const ScdFile *file, const char *name)
{
	const char *new_name = scd_name_map_find(&file->request.rename, name);
	const char *folded = scd_fold_name(name);
	ListCell *cell;

	foreach (cell, file->request.used)
		if (strcmp(scd_fold_name(lfirst(cell)), folded) == 0)
			return true;
	return file->request.used == NIL || new_name != NULL;
}

void
scd_file_put_row(const ScdFile *file, const ReturnSetInfo *result, ScdFileRow row)
{
	int count = list_length(file->names);

	if (row.fault != NULL && !file->request.keeps_bad_rows)
		ereport(
			ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			errmsg("%s: %s", scd_file_place(file, row.line), row.fault),
			errdetail("It begins: %.*s",
					  pg_mbcliplen(row.text, (int) strlen(row.text), BYTES_SHOWN), row.text),
			errhint("%s With on_error => 'reject', such rows are set aside and the others load.",
					row.hint));
	row.values[count] = Int64GetDatum(row.line);
	row.isnull[count] = false;
	row.isnull[count + 1] = row.fault == NULL;
	if (row.fault != NULL)
		row.values[count + 1] = CStringGetTextDatum(psprintf("%s\n%s", row.fault, row.text));
	tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.isnull);
}

/*
 * open.c
 *		Opens a file, and serves its rows to a query.
 *
 * Opening a file finds its columns, and gives a FROM item that calls file_rows with
 * the file's handle. So whatever reads a query reads a file too, and the content is
 * never a part of any SQL text. The rows spill to disk past work_mem.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "file/rows.h"
#include "funcapi.h"
#include "lib/ilist.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

SCD_FUNCTION_INFO(scd_open_file);
SCD_FUNCTION_INFO(scd_close_file);
SCD_FUNCTION_INFO(scd_file_rows);

typedef struct OpenFile
{
	ScdFile file;
	int64 handle;
	Oid role;
	MemoryContext own_memory; /* NULL unless SQL opened it */
	dlist_node node;
	MemoryContextCallback on_reset;
} OpenFile;

static dlist_head open_files = DLIST_STATIC_INIT(open_files);
static int64 last_handle = 0;

static Oid
column_type(const ScdFile *file, int column)
{
	int count = list_length(file->names);

	return column == count											 ? INT8OID
		   : column < count && file->request.format == SCD_FILE_JSON ? JSONBOID
																	 : TEXTOID;
}

static char *
from_item(const OpenFile *open)
{
	List *names = list_concat_copy(open->file.names, list_make2(SCD_FILE_LINE, SCD_FILE_FAULT));
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "scd_internal.file_rows(%lld) AS source(", (long long) open->handle);
	for (int i = 0; i < list_length(names); i++)
		appendStringInfo(&sql, "%s%s %s", i > 0 ? ", " : "", quote_identifier(list_nth(names, i)),
						 format_type_be_qualified(column_type(&open->file, i)));
	appendStringInfoChar(&sql, ')');
	return sql.data;
}

static void
forget_file(void *open)
{
	dlist_delete(&((OpenFile *) open)->node);
}

ScdFile *
scd_file_open(ScdFileRequest request)
{
	OpenFile *open = palloc(sizeof(OpenFile));
	ScdFile *file = &open->file;

	*open = (OpenFile){{request, pg_char_to_encoding(request.encoding)},
					   ++last_handle,
					   GetUserId(),
					   .on_reset = {forget_file, open}};
	if (file->encoding < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for argument \"encoding\": %s",
					   quote_literal_cstr(request.encoding)),
				errhint("Give one of PostgreSQL's names, such as 'UTF8' or 'WIN1252'. It has none "
						"for UTF-16, so save such a file as UTF-8."));
	if (request.path != NULL)
		scd_server_close(request.path, scd_server_open(request.path, &file->status), &file->status);
	else
		file->request.content.value = PointerGetDatum(PG_DETOAST_DATUM(request.content.value));
	if (request.format == SCD_FILE_CSV)
		scd_csv_find_header(file);
	else
		file->names = list_make1(pstrdup(request.document));
	file->from_item = from_item(open);
	dlist_push_head(&open_files, &open->node);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &open->on_reset);
	return file;
}

static OpenFile *
file_of_handle(int64 handle)
{
	dlist_iter iterator;

	dlist_foreach (iterator, &open_files)
	{
		OpenFile *open = dlist_container(OpenFile, node, iterator.cur);

		if (open->handle == handle && open->role == GetUserId())
			return open;
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("file %lld is not open", (long long) handle));
}

Datum
scd_file_rows(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const ScdFile *file = &file_of_handle(PG_GETARG_INT64(0))->file;
	bool fits;
	ScdInput *input;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	fits = result->setDesc->natts == list_length(file->names) + 2;
	for (int i = 0; fits && i < result->setDesc->natts; i++)
		fits = TupleDescAttr(result->setDesc, i)->atttypid == column_type(file, i);
	if (!fits)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the columns are not those of the file"));

	input = scd_input_begin(file);
	if (file->request.format == SCD_FILE_CSV)
		scd_csv_put_rows(input, result);
	else
		scd_json_put_rows(input, result);
	scd_input_end(input);
	return (Datum) 0;
}

Datum
scd_open_file(PG_FUNCTION_ARGS)
{
	MemoryContext memory =
		AllocSetContextCreate(CurTransactionContext, "scd file", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	ScdFileRequest request = {{PG_ARGISNULL(0) ? (Datum) 0
											   : PointerGetDatum(PG_GETARG_BYTEA_P_COPY(0)),
							   PG_ARGISNULL(0)},
							  scd_text_argument(fcinfo, 1),
							  !PG_ARGISNULL(2) && PG_GETARG_BOOL(2) ? SCD_FILE_JSON : SCD_FILE_CSV,
							  PG_ARGISNULL(3) ? "" : text_to_cstring(PG_GETARG_TEXT_PP(3)),
							  "doc",
							  scd_name_map("rename", fcinfo->args[4]),
							  scd_names_of(fcinfo->args[5]),
							  scd_names_of(fcinfo->args[6]),
							  !PG_ARGISNULL(7) && PG_GETARG_BOOL(7)};
	OpenFile *open;
	Datum values[2];

	if (PG_ARGISNULL(0) == PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("exactly one of \"content\" and \"file\" must be given"));
	open = (OpenFile *) scd_file_open(request);
	open->own_memory = memory;
	MemoryContextSwitchTo(caller);

	values[0] = Int64GetDatum(open->handle);
	values[1] = CStringGetTextDatum(open->file.from_item);
	return scd_result_row(fcinfo, values, (bool[2]){0});
}

Datum
scd_close_file(PG_FUNCTION_ARGS)
{
	const OpenFile *open = file_of_handle(PG_GETARG_INT64(0));

	if (open->own_memory != NULL)
		MemoryContextDelete(open->own_memory);
	PG_RETURN_VOID();
}

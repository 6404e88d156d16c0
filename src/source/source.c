/*
 * source.c
 *		The one query by which a load reads its source.
 *
 * It is a plain scan with no join, so no estimate can make it slow. Only the
 * user's own query and conditions in it depend on search_path.
 */
#include "postgres.h"

#include "base/settings.h"
#include "base/support.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "source/source.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"

typedef struct Receiver
{
	DestReceiver methods;
	ScdSourceReader reader;
	void *context;
	MemoryContext memory;
} Receiver;

char *
scd_qualified_name(Oid relid)
{
	LockRelationOid(relid, AccessShareLock);
	if (get_rel_name(relid) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	return scd_relation_sql(relid);
}

static List *
add_names(List *names, const ScdDimension *dim, ScdColumnList columns)
{
	for (int i = 0; i < columns.count; i++)
		names = lappend(names, pstrdup(dim->columns[columns.positions[i]].name));
	return names;
}

static const ScdFile *
open_file(const ScdSource *source, const ScdDimension *dim)
{
	const ScdOptions *options = source->options;
	List *key = options->json_column ? list_make1(pstrdup(options->json_column))
									 : add_names(NIL, dim, dim->key);
	List *used = list_concat_copy(options->named_columns, source->condition_columns);

	used = add_names(add_names(list_concat(used, source->condition_fields), dim, dim->key), dim,
					 dim->loaded);
	if (options->new_columns != SCD_POLICY_SKIP || options->envelope != SCD_NO_ENVELOPE)
		used = NIL;
	return scd_file_open((ScdFileRequest){options->content, options->file, options->file_format,
										  options->encoding, options->json_column, source->rename,
										  key, used, options->on_error == SCD_ON_ERROR_REJECT});
}

ScdSource *
scd_source_describe(const ScdDimension *dim, const ScdOptions *options)
{
	ScdSource *source = palloc0(sizeof(ScdSource));
	MemoryContext caller = CurrentMemoryContext;
	const CachedPlanSource *described;

	source->options = options;
	source->rename = scd_name_map("rename", options->rename);
	scd_fragment_condition("delete_when", options->delete_when, &source->condition_columns,
						   &source->condition_fields);
	scd_fragment_condition("reject_when", options->reject_when, &source->condition_columns,
						   &source->condition_fields);
	if (scd_loads_file(options))
		source->file = open_file(source, dim);
	source->from_item = source->file ? source->file->from_item
						: options->query
							? psprintf("(%s\n) AS source", scd_fragment_query(options->query))
							: scd_qualified_name(options->source);

	SPI_connect();
	described = linitial(SPI_plan_get_plan_sources(SPI_prepare(psprintf("SELECT * FROM %s",
																		source->from_item),
															   0, NULL)));
	MemoryContextSwitchTo(caller);
	source->desc = CreateTemplateTupleDesc(source->file ? list_length(source->file->names)
														: described->resultDesc->natts);
	for (int i = 1; i <= source->desc->natts; i++)
		TupleDescCopyEntry(source->desc, (AttrNumber) i, described->resultDesc, (AttrNumber) i);
	SPI_finish();

	for (int i = 0; i < source->desc->natts; i++)
		source->given_names =
			lappend(source->given_names, NameStr(TupleDescAttr(source->desc, i)->attname));
	if (options->json_column == NULL && options->missing_columns == SCD_MISSING_ERROR)
		scd_name_map_require(&source->rename, "rename", source->given_names);
	source->names = scd_renamed(&source->rename, source->given_names);
	return source;
}

static void
append_item(StringInfo list, const char *item)
{
	appendStringInfo(list, "%s%s", list->len > 0 ? ", " : "", item);
}

/* The cast lets a condition be a column of text or of integers. */
static void
append_condition(StringInfo list, const char *condition)
{
	if (condition != NULL)
		append_item(list, psprintf("(%s\n)::pg_catalog.bool IS TRUE", condition));
}

/* SELECT a, NULL, c, (<delete_when>)::bool IS TRUE, (<reject_when>)::bool IS TRUE FROM <source> */
static char *
source_sql(const ScdSource *source)
{
	StringInfoData list;

	initStringInfo(&list);
	if (bms_num_members(source->needed) == source->desc->natts && source->file == NULL)
		append_item(&list, "*");
	else
		for (int i = 0; i < source->desc->natts; i++)
			append_item(&list, bms_is_member(i, source->needed)
								   ? quote_identifier(list_nth(source->given_names, i))
								   : "NULL");
	append_condition(&list, source->options->delete_when);
	append_condition(&list, source->options->reject_when);
	if (source->file != NULL)
		append_item(&list, SCD_FILE_LINE ", " SCD_FILE_FAULT);
	return psprintf("SELECT %s FROM %s", list.data, source->from_item);
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *methods)
{
	const Receiver *receiver = (const Receiver *) methods;
	MemoryContext executor = MemoryContextSwitchTo(receiver->memory);

	scd_deform_in_scan(slot);
	receiver->reader(receiver->context, slot);
	MemoryContextSwitchTo(executor);
	return true;
}

static void
explain_fields(void *json_column)
{
	if (json_column != NULL && geterrcode() == ERRCODE_UNDEFINED_COLUMN)
		errhint("A condition reaches a JSON field through its document, as in %s->>'name'.",
				quote_identifier(json_column));
}

static SPIPlanPtr
prepare_with_conditions(const ScdSource *source)
{
	ErrorContextCallback callback = {error_context_stack, explain_fields,
									 unconstify(char *, source->options->json_column)};
	SPIPlanPtr plan;

	error_context_stack = &callback;
	/* Such a plan is never parallel, which would not go with the load's writes. */
	plan = SPI_prepare(source_sql(source), 0, NULL);
	error_context_stack = callback.previous;
	return plan;
}

static void
run_query(const ScdSource *source, ScdSourceReader reader, void *context)
{
	Receiver receiver = {{receive_row, None_Receiver->rStartup, None_Receiver->rShutdown,
						  None_Receiver->rDestroy, DestTuplestore},
						 reader,
						 context,
						 CurrentMemoryContext};
	SPIExecuteOptions execution = {.read_only = true, .dest = &receiver.methods};
	int level = NewGUCNestLevel();

	/* Rows that a policy hid would count as absent, so that must be an error. */
	scd_set_nested("row_security", "off");
	/* The diff is fastest if source and dimension are both read from their start. */
	scd_set_nested("synchronize_seqscans", "off");
	SPI_connect();
	if (SPI_execute_plan_extended(prepare_with_conditions(source), &execution) < 0)
		elog(ERROR, "could not read the source");
	SPI_finish();
	AtEOXact_GUC(true, level);
}

static void
spool_row(void *context, TupleTableSlot *slot)
{
	ScdSource *source = context;

	if (source->spool_desc == NULL)
		source->spool_desc = CreateTupleDescCopy(slot->tts_tupleDescriptor);
	tuplestore_puttupleslot(source->spool, slot);
}

void
scd_source_need_all(ScdSource *source)
{
	source->needed = bms_add_range(source->needed, 0, source->desc->natts - 1);
}

void
scd_source_spool(ScdSource *source)
{
	scd_source_need_all(source);
	source->spool = tuplestore_begin_heap(false, false, work_mem);
	run_query(source, spool_row, source);
}

void
scd_source_read(ScdSource *source, ScdSourceReader reader, void *context)
{
	TupleTableSlot *slot;

	if (source->spool == NULL)
		run_query(source, reader, context);
	if (source->spool_desc == NULL)
		return;
	slot = MakeSingleTupleTableSlot(source->spool_desc, &TTSOpsMinimalTuple);
	tuplestore_rescan(source->spool);
	while (tuplestore_gettupleslot(source->spool, true, false, slot))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		reader(context, slot);
	}
	ExecDropSingleTupleTableSlot(slot);
}

void
scd_source_end(ScdSource *source)
{
	if (source->spool != NULL)
		tuplestore_end(source->spool);
}

char *
scd_source_explain(const ScdSource *source)
{
	const char *sql = source_sql(source);
	List *lines = scd_query(SCD_MAY_WRITE, "EXPLAIN %s", sql);
	StringInfoData plan;

	initStringInfo(&plan);
	appendStringInfoString(&plan, sql);
	for (int i = 0; i < list_length(lines); i++)
		appendStringInfo(&plan, "\n  %s", *(char **) list_nth(lines, i));
	return plan.data;
}

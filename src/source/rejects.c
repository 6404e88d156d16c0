/*
 * rejects.c
 *		What happens to a bad row: it fails the load, or it is set aside.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "base/json.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "shard/call.h"
#include "source/intake.h"
#include "utils/builtins.h"
#include "utils/json.h"

#define REASONS_COUNTED 100
#define REASONS_SHOWN 3

/* Faults of one SQLSTATE whose messages first name the same column or constraint. */
typedef struct Reason
{
	int sqlstate;
	const char *subject;
	const char *first_message;
	int64 count;
} Reason;

typedef struct Reject
{
	TupleDesc desc;
	const ScdRow *row;
	Datum data;
} Reject;

static void
fail_load(const ScdFault *fault, const char *which_row)
{
	ereport(
		ERROR, errcode(fault->sqlstate), errmsg("%s", fault->message),
		errdetail("%s%s%s", which_row, fault->detail ? " " : "",
				  fault->detail ? fault->detail : ""),
		errhint("%s%s", fault->hint,
				fault->fails_load
					? ""
					: " With on_error => 'reject', such rows are set aside and the others load."));
}

static void
convert_to_jsonb(void *context)
{
	Reject *reject = context;
	HeapTuple tuple = heap_form_tuple(reject->desc, reject->row->values, reject->row->isnull);
	Datum json = DirectFunctionCall1(row_to_json, HeapTupleGetDatum(tuple));

	reject->data = DirectFunctionCall1(jsonb_in, CStringGetDatum(TextDatumGetCString(json)));
}

static char *
column_text(TupleDesc desc, const ScdRow *row, int column)
{
	return row->isnull[column]
			   ? NULL
			   : scd_value_text(TupleDescAttr(desc, column)->atttypid, row->values[column]);
}

static Datum
texts_as_jsonb(TupleDesc desc, const ScdRow *row)
{
	JsonbParseState *object = NULL;

	for (int i = 0; i < desc->natts; i++)
		if (!row->isnull[i])
			scd_member_add_text(&object, NameStr(TupleDescAttr(desc, i)->attname),
								column_text(desc, row, i));
	return JsonbPGetDatum(scd_members_end(object));
}

/* Some json, such as \u0000, is no jsonb. Then every column is kept as its text. */
Datum
scd_row_as_jsonb(TupleDesc desc, const ScdRow *row)
{
	Reject reject = {BlessTupleDesc(desc), row};
	int level = scd_format_pin_settings();

	if (scd_try(convert_to_jsonb, &reject) != NULL)
		reject.data = texts_as_jsonb(desc, row);
	scd_format_unpin_settings(level);
	return reject.data;
}

static char *
unconverted_text(const ScdBinding *binding, const ScdIntakeRow *row, int target)
{
	int column = binding->targets[target].column;
	const text *value;

	if (column != SCD_NO_COLUMN)
		return column_text(binding->source->desc, &row->source, column);
	if (row->fields == NULL || row->fields[target].name == NULL)
		return NULL;
	value = scd_json_text(&row->fields[target].value);
	return value ? text_to_cstring(value) : NULL;
}

/* By this scd_forget finds the row. The binding is needed only if the key did not convert. */
static Datum
key_as_texts(const ScdDimension *dim, const ScdBinding *binding, const ScdIntakeRow *row)
{
	int level = scd_format_pin_settings();
	List *texts = NIL;

	for (int i = 0; i < dim->key.count; i++)
		texts = lappend(texts, i < row->nconverted
								   ? column_text(dim->desc, row->entry, dim->key.positions[i])
								   : unconverted_text(binding, row, i));
	scd_format_unpin_settings(level);
	return scd_text_array(texts);
}

static void
count_reason(ScdLoad *load, const ScdFault *fault, int64 count)
{
	const char *quote = strchr(fault->message, '"');
	const char *subject = quote ? pnstrdup(quote + 1, strcspn(quote + 1, "\"")) : "";
	MemoryContext caller;
	Reason *reason;
	ListCell *cell;

	foreach (cell, load->reasons)
	{
		reason = lfirst(cell);
		if (reason->sqlstate == fault->sqlstate && strcmp(reason->subject, subject) == 0)
		{
			reason->count += count;
			return;
		}
	}
	if (list_length(load->reasons) == REASONS_COUNTED)
		return;
	caller = MemoryContextSwitchTo(load->context);
	reason = palloc(sizeof(Reason));
	*reason = (Reason){fault->sqlstate, pstrdup(subject), pstrdup(fault->message), count};
	load->reasons = lappend(load->reasons, reason);
	MemoryContextSwitchTo(caller);
}

void
scd_rejects_report_reasons(const ScdLoad *load)
{
	for (int i = 0; i < list_length(load->reasons); i++)
	{
		const Reason *reason = list_nth(load->reasons, i);
		JsonbParseState *remark = NULL;

		scd_member_add_text(&remark, "reason", reason->first_message);
		scd_member_add(&remark, "sqlstate", reason->sqlstate);
		scd_member_add(&remark, "count", reason->count);
		scd_served_remark(remark);
	}
}

void
scd_rejects_hear_reasons(ScdLoad *load, const List *answers)
{
	for (int i = 0; i < list_length(answers); i++)
	{
		Jsonb *body = list_nth(answers, i);
		ScdFault fault = {.sqlstate = (int) scd_member_integer(body, "sqlstate"),
						  .message = scd_member_text(body, "reason")};

		if (fault.message != NULL)
			count_reason(load, &fault, scd_member_integer(body, "count"));
	}
}

/* Returns whether the row is also to be stored. */
static bool
count_reject(ScdLoad *load, const ScdFault *fault)
{
	if (load->options.max_reject_fraction >= 0 || scd_is_part(load))
		count_reason(load, fault, 1);
	if (load->rejected++ == 0)
		load->first_rejection = MemoryContextStrdup(load->context, fault->message);
	if (load->rejected == 1 && fault->hint_is_particular)
		load->first_advice = MemoryContextStrdup(load->context, fault->hint);
	return load->trail != NULL;
}

static void
store_reject(ScdLoad *load, const ScdFault *fault, const char *place, Datum data, Datum key)
{
	ScdRow *row = scd_row_make(SCD_REJECTS_COLUMNS);
	const char *reason =
		fault->detail ? psprintf("%s: %s", fault->message, fault->detail) : fault->message;

	if (place != NULL)
		reason = psprintf("%s (%s)", reason, place);
	if (load->rejects == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(load->context);

		load->rejects = scd_table_open(load->dim, SCD_TABLE_REJECTS, SCD_FIRE_CONSTRAINTS);
		MemoryContextSwitchTo(caller);
	}
	scd_row_set(row, SCD_REJECTS_REVISION, Int64GetDatum(load->trail->revision));
	scd_row_set(row, SCD_REJECTS_ORDINAL, Int64GetDatum(load->rejected));
	scd_row_set(row, SCD_REJECTS_REASON, CStringGetTextDatum(reason));
	scd_row_set(row, SCD_REJECTS_DATA, data);
	scd_row_set(row, SCD_REJECTS_KEY, key);
	scd_table_write_one(load->rejects, NULL, row);
}

/* NULL unless the source is a file. */
static const char *
place_in_file(const ScdSource *source, const ScdIntakeRow *row)
{
	return source->file ? scd_file_place(source->file,
										 DatumGetInt64(row->source.values[SCD_SOURCE_LINE(source)]))
						: NULL;
}

/* A flow's user knows a row by its checkpoint value, and not by its place in one run. */
static const char *
row_name(const ScdBinding *binding, const ScdIntakeRow *row)
{
	int column = binding->checkpoint_column;
	Form_pg_attribute attribute;

	if (binding->source->file != NULL)
		return psprintf("in %s", place_in_file(binding->source, row));
	if (column == SCD_NO_COLUMN || row->source.isnull[column])
		return psprintf("%lld", (long long) row->number);
	attribute = TupleDescAttr(binding->source->desc, column);
	return psprintf("with %s = %s", NameStr(attribute->attname),
					scd_value_text(attribute->atttypid, row->source.values[column]));
}

void
scd_refuse_row(ScdLoad *load, const ScdBinding *binding, const ScdIntakeRow *row)
{
	const ScdDimension *dim = load->dim;

	if (load->options.on_error == SCD_ON_ERROR_ABORT || row->fault->fails_load)
		fail_load(row->fault, row->nconverted < dim->key.count
								  ? psprintf("Source row %s.", row_name(binding, row))
								  : psprintf("Source row %s, key %s.", row_name(binding, row),
											 scd_row_key_text(dim, row->entry)));
	load->keyless += row->nconverted < dim->key.count;
	if (count_reject(load, row->fault))
		store_reject(load, row->fault, place_in_file(binding->source, row),
					 scd_row_as_jsonb(binding->source->desc, &row->source),
					 key_as_texts(dim, binding, row));
}

/* The source row is gone by now, so its converted values stand in for it. */
static Datum
entry_as_jsonb(const ScdLoad *load, const ScdRow *entry)
{
	const ScdDimension *dim = load->dim;
	const char *effective = load->options.effective;
	TupleDesc desc =
		CreateTemplateTupleDesc(dim->key.count + dim->loaded.count + (effective != NULL));
	ScdRow *row = scd_row_make(desc->natts);
	AttrNumber count = 0;

	for (int i = 0; i < dim->desc->natts; i++)
		if (scd_column_traits(dim, i)->origin == SCD_FROM_SOURCE)
		{
			row->values[count] = entry->values[i];
			row->isnull[count++] = entry->isnull[i];
			TupleDescInitEntry(desc, count, dim->columns[i].name, dim->columns[i].type, -1, 0);
		}
	if (effective != NULL)
	{
		scd_row_set(row, count++, entry->values[SCD_ENTRY_AT(dim)]);
		TupleDescInitEntry(desc, count, effective, TIMESTAMPTZOID, -1, 0);
	}
	return scd_row_as_jsonb(desc, row);
}

void
scd_refuse_entry(ScdLoad *load, const ScdRow *entry, const ScdFault *fault)
{
	const ScdDimension *dim = load->dim;
	ScdIntakeRow row = {.entry = unconstify(ScdRow *, entry), .nconverted = dim->key.count};

	if (load->options.on_error == SCD_ON_ERROR_ABORT)
		fail_load(fault, psprintf("Key %s.", scd_row_key_text(dim, entry)));
	if (count_reject(load, fault))
		store_reject(load, fault, NULL, entry_as_jsonb(load, entry), key_as_texts(dim, NULL, &row));
}

static int
commonest_first(const ListCell *a, const ListCell *b)
{
	const Reason *left = lfirst(a);
	const Reason *right = lfirst(b);

	return left->count != right->count ? (left->count < right->count) - (left->count > right->count)
									   : strcmp(left->first_message, right->first_message);
}

void
scd_rejects_check_share(const ScdLoad *load)
{
	double limit = load->options.max_reject_fraction;
	StringInfoData reasons;

	if (limit < 0 || load->rejected == 0 || scd_is_part(load) ||
		(double) load->rejected / (double) load->source_rows <= limit)
		return;
	initStringInfo(&reasons);
	list_sort(load->reasons, commonest_first);
	for (int i = 0; i < Min(list_length(load->reasons), REASONS_SHOWN); i++)
	{
		const Reason *reason = list_nth(load->reasons, i);

		appendStringInfo(&reasons, "%s%lld like this: %s.", i ? "\n" : "",
						 (long long) reason->count, reason->first_message);
	}
	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("%lld of %lld source rows for dimension %s are bad", (long long) load->rejected,
				   (long long) load->source_rows, load->dim->name),
			errdetail("%s", reasons.data),
			errhint("Mend the source, or raise max_reject_fraction from %g.", limit));
}

void
scd_rejects_finish(ScdLoad *load)
{
	scd_rejects_check_share(load);
	if (load->rejects != NULL)
		scd_table_close(load->rejects);
	if (load->rejected > 0)
		ereport(WARNING,
				errmsg("%lld of %lld source rows for dimension %s were rejected",
					   (long long) load->rejected, (long long) load->source_rows, load->dim->name),
				errdetail("The first reason: %s.", load->first_rejection),
				load->trail
					? errhint("scd_rejects shows them under revision %lld.%s%s",
							  (long long) load->trail->revision, load->first_advice ? " " : "",
							  load->first_advice ? load->first_advice : "")
					: 0);
}

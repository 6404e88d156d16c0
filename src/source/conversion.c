/*
 * conversion.c
 *		Turns a source row into an entry, or says why it is a bad row.
 */
#include "postgres.h"

#include "base/json.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "layout/position.h"
#include "source/binding.h"
#include "source/intake.h"
#include "source/load.h"
#include "utils/builtins.h"
#include "utils/date.h"

static bool
condition_holds(const ScdIntakeRow *row, const char *condition, int column)
{
	return condition != NULL && DatumGetBool(row->source.values[column]);
}

/* If the replica identity has other columns, it may lack the key. */
static bool
key_may_be_filler(const ScdBinding *binding, const ScdField *fields, const List *unused)
{
	bool has_filler = false;
	bool has_other = false;
	ListCell *cell;

	for (int i = 0; i < binding->load->dim->key.count; i++)
		has_filler |= fields[i].value.type != jbvNull && scd_field_is_filler(&fields[i]);
	for (int i = binding->first_value; has_filler && i < binding->ntargets; i++)
		has_other |= !scd_field_is_filler(&fields[i]);
	foreach (cell, has_filler ? unused : NIL)
		has_other |= !scd_field_is_filler(lfirst(cell));
	return has_other;
}

static void
read_event(const ScdBinding *binding, ScdIntakeRow *row, Jsonb *document)
{
	const ScdDimension *dim = binding->load->dim;
	const ScdEnvelope *envelope = binding->envelope;
	ScdEvent *event = scd_envelope_unpack(envelope, document);
	bool is_deletion = event->kind == SCD_EVENT_DELETE;
	const List *schema = scd_connect_schema(binding->schemas, &event->row_schema);
	List *unused = NIL;

	row->fields =
		scd_fields_match(binding->field_names, is_deletion ? event->old_row : event->new_row,
						 schema, &row->new_fields);
	if (event->kind == SCD_EVENT_UPDATE && event->old_row != NULL)
		row->old_fields = scd_fields_match(binding->field_names, event->old_row, schema, &unused);
	if (event->old_row_has_fillers && (is_deletion || row->old_fields != NULL))
		row->key_may_be_filler = is_deletion
									 ? key_may_be_filler(binding, row->fields, row->new_fields)
									 : key_may_be_filler(binding, row->old_fields, unused);
	/* Under REPLICA IDENTITY FULL, the old row has the values that the new one leaves out. */
	for (int i = 0; row->old_fields && envelope->omits_unchanged && i < binding->ntargets; i++)
		if (row->fields[i].name == NULL)
			row->fields[i] = row->old_fields[i];
	row->event = event;
	scd_entry_stamp(dim, row->entry, event->at,
					is_deletion ? SCD_ENTRY_GONE : scd_entry_kind(dim, row->entry));
}

static ScdFault *
read_document(const ScdBinding *binding, ScdIntakeRow *row, bool gone)
{
	NullableDatum value =
		scd_cast_apply(binding->to_document, scd_row_value(&row->source, binding->json_column));
	Jsonb *document = value.isnull ? NULL : DatumGetJsonbP(value.value);
	bool is_object = document != NULL && JB_ROOT_IS_OBJECT(document);

	if (binding->envelope != NULL)
		read_event(binding, row, document);
	else
		row->fields = scd_fields_match(binding->field_names, is_object ? &document->root : NULL,
									   NIL, &row->new_fields);
	if (gone || is_object || binding->envelope != NULL)
		return NULL;
	return scd_fault(ERRCODE_INVALID_PARAMETER_VALUE,
					 psprintf("the document in column \"%s\" is %s, not a JSON object",
							  binding->load->options.json_column,
							  document == NULL				? "null"
							  : JB_ROOT_IS_SCALAR(document) ? "a single value"
															: "an array"),
					 "Give one object per row; jsonb_array_elements unpacks an array of them.");
}

static ScdFault *
check_time(const ScdLoad *load, const char *name, NullableDatum value)
{
	const char *problem;

	if (value.isnull)
		return scd_fault(ERRCODE_NULL_VALUE_NOT_ALLOWED,
						 psprintf("the time in column \"%s\" is null", name),
						 "Give every row a time.");
	problem = scd_load_time_fault(load, DatumGetTimestampTz(value.value));
	if (problem == NULL)
		return NULL;
	return scd_fault(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE,
					 psprintf("the time %s in column \"%s\" %s",
							  scd_time_text(DatumGetTimestampTz(value.value)), name, problem),
					 "Check the time and its zone, or raise max_future.");
}

/* For the target in hand: whether the source spells out a time of day. */
static bool
shows_time_of_day(const ScdBinding *binding, const ScdIntakeRow *row)
{
	int column = binding->targets[row->nconverted].column;

	return strchr(column == SCD_NO_COLUMN
					  ? text_to_cstring(scd_json_text(&row->fields[row->nconverted].value))
					  : scd_value_text(TupleDescAttr(binding->source->desc, column)->atttypid,
									   row->source.values[column]),
				  ':') != NULL;
}

/* A date means all of its day. Without a grain, so do midnight and 23:59:59, as sources write a last day. */
static TimestampTz
after_inclusive_end(const ScdBinding *binding, const ScdIntakeRow *row, TimestampTz last)
{
	const ScdDimension *dim = binding->load->dim;
	ScdClock days = {dim->time_zone, USECS_PER_DAY, dim->period.clock.on_wall};
	TimestampTz today = scd_clock_cut(&days, last);
	TimestampTz tomorrow = scd_clock_next(&days, today);

	if (dim->period.clock.grain == 1
			? last == today || last == tomorrow - USECS_PER_SEC || last == tomorrow - 1000
			: last == today && dim->period.clock.grain < USECS_PER_DAY &&
				  !shows_time_of_day(binding, row))
		return tomorrow;
	return scd_time_after(dim, scd_period_cut(dim, last));
}

/* Gives the entry its period as a version would have it: cut to the grain, and without its end. */
static ScdFault *
read_period(const ScdBinding *binding, ScdIntakeRow *row, NullableDatum given)
{
	/* Wherever on earth the year 9999 begins. */
	static const TimestampTz far = (5373119 - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY;
	const ScdDimension *dim = binding->load->dim;
	TimestampTz start = scd_entry_time(dim, row->entry);
	TimestampTz last = given.isnull ? SCD_FOREVER : DatumGetTimestampTz(given.value);
	TimestampTz end = last >= far ? SCD_FOREVER : last;

	if (binding->load->options.effective_to_inclusive > 0 && !TIMESTAMP_NOT_FINITE(end))
		end = after_inclusive_end(binding, row, end);
	if (end < start)
		return scd_fault(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE,
						 psprintf("the end %s in column \"%s\" is before the start %s",
								  scd_time_text(last), binding->load->options.effective_to,
								  scd_time_text(start)),
						 "Mend the period. An open one ends with NULL.");
	/* A row that the grain leaves no room for only names its key, and outranks no other. */
	scd_entry_stamp(dim, row->entry, scd_period_cut(dim, start),
					end > start && scd_period_cut(dim, end) == scd_period_cut(dim, start)
						? SCD_ENTRY_TOUCHED
						: scd_entry_kind(dim, row->entry));
	scd_row_set(row->entry, SCD_ENTRY_END(dim),
				TimestampTzGetDatum(scd_period_holds(dim, end) ? scd_period_cut(dim, end)
															   : SCD_FOREVER));
	return NULL;
}

/* For the target in hand. A field that is there but null needs no other name. */
static const char *
advise_on_missing(const ScdBinding *binding, const ScdIntakeRow *row, const char *hint)
{
	const ScdTarget *target = &binding->targets[row->nconverted];
	List *unused = scd_unused_names(binding);
	ListCell *cell;

	if (target->column != SCD_NO_COLUMN || (row->fields && row->fields[row->nconverted].name))
		return hint;
	if (row->event != NULL && row->event->kind == SCD_EVENT_DELETE)
		return "The source table's replica identity must include the business key.";
	foreach (cell, row->new_fields)
		unused = lappend(unused, unconstify(char *, ((const ScdField *) lfirst(cell))->name));
	return psprintf("%s%s", scd_rename_advice(target->name, unused), hint);
}

/* For a value that the row does not give. An update that omits it did not change it. */
static ScdFault *
leave_out(const ScdBinding *binding, ScdIntakeRow *row, bool is_there)
{
	const ScdTarget *target = &binding->targets[row->nconverted];
	const ScdEnvelope *envelope = binding->envelope;
	ScdMissing policy = binding->load->options.missing_columns;

	if (envelope != NULL && envelope->omits_unchanged && !is_there && row->event != NULL &&
		row->event->kind == SCD_EVENT_UPDATE)
		policy = SCD_MISSING_KEEP;
	if (policy == SCD_MISSING_ERROR && is_there)
		return scd_fault(ERRCODE_UNDEFINED_COLUMN,
						 psprintf("column \"%s\" has a value that counts as missing", target->name),
						 "Give missing_columns => 'keep' or 'null' beside missing_values.");
	if (policy == SCD_MISSING_ERROR)
		return scd_fault(ERRCODE_UNDEFINED_COLUMN,
						 psprintf("the source row has no column \"%s\"", target->name),
						 advise_on_missing(binding, row, SCD_MISSING_COLUMN_HINT));
	if (policy == SCD_MISSING_KEEP)
	{
		scd_entry_keep(binding->load->dim, row->entry, target->position);
		return NULL;
	}
	/* A domain may refuse it. */
	(void) scd_convert(target->conversion, (NullableDatum){.isnull = true});
	return target->not_null ? scd_null_fault(target->name) : NULL;
}

/* Which of the two is meant, only the user knows. */
static ScdFault *
check_namesake(const ScdBinding *binding, const ScdTarget *target, const ScdField *field,
			   NullableDatum value)
{
	NullableDatum other = scd_field_convert(field, target, binding->envelope);
	ScdFault *fault;

	if (value.isnull || other.isnull ? value.isnull == other.isnull
									 : scd_values_same(target->type.oid, value.value, other.value))
		return NULL;
	fault = scd_fault(
		ERRCODE_AMBIGUOUS_COLUMN,
		psprintf("the source has a column and a JSON field for \"%s\", which differ", target->name),
		"Say which is meant with a query: its column overrides the field, and without that column the field counts.");
	fault->fails_load = true;
	return fault;
}

static inline NullableDatum
start_of_day(const ScdDimension *dim, NullableDatum day)
{
	int overflow;

	if (!day.isnull)
		day.value = TimestampTzGetDatum(scd_wall_instant(
			dim->time_zone, date2timestamp_opt_overflow(DatumGetDateADT(day.value), &overflow)));
	return day;
}

static ScdFault *
convert_target(const ScdBinding *binding, ScdIntakeRow *row)
{
	const ScdLoad *load = binding->load;
	const ScdTarget *target = &binding->targets[row->nconverted];
	const ScdField *field = row->fields ? &row->fields[row->nconverted] : NULL;
	bool is_value = row->nconverted >= binding->first_value;
	const ScdMissingValues *missing = is_value ? binding->missing_values : NULL;
	NullableDatum value = {.isnull = true};
	ScdFault *fault;

	if (target->column != SCD_NO_COLUMN)
	{
		value = scd_row_value(&row->source, target->column);
		if (missing != NULL && scd_column_is_missing(missing, target->column, value))
			return leave_out(binding, row, true);
		value = target->takes_day ? start_of_day(load->dim, value)
								  : scd_convert(target->conversion, value);
		if (field != NULL && field->name != NULL &&
			(fault = check_namesake(binding, target, field, value)) != NULL)
			return fault;
	}
	else if (field == NULL || field->name == NULL)
	{
		if (is_value)
			return leave_out(binding, row, false);
		value = scd_convert(target->conversion, value);
	}
	else if (field->rival != NULL)
		return scd_fault(ERRCODE_AMBIGUOUS_COLUMN,
						 psprintf("JSON fields \"%s\" and \"%s\" both match \"%s\"", field->name,
								  field->rival, target->name),
						 "Remove or rename one of them.");
	else if (is_value && binding->envelope && binding->envelope->is_placeholder &&
			 binding->envelope->is_placeholder(&field->value))
	{
		row->has_placeholder = true;
		scd_entry_keep(load->dim, row->entry, target->position);
		return NULL;
	}
	else if (missing != NULL && scd_field_is_missing(missing, &field->value))
		return leave_out(binding, row, true);
	else
		value = scd_field_convert(field, target, binding->envelope);

	if (value.isnull && missing != NULL && missing->has_null)
		return leave_out(binding, row, true);
	if (value.isnull && row->nconverted < load->dim->key.count)
		return scd_fault(ERRCODE_NOT_NULL_VIOLATION,
						 psprintf("key column \"%s\" is null", target->name),
						 advise_on_missing(binding, row, "Give every row its whole key."));
	if (value.isnull && target->not_null)
		return scd_null_fault(target->name);
	if (target->position == SCD_ENTRY_TIEBREAK(load->dim) && !value.isnull)
		value.value =
			scd_tiebreak_of(target->type.oid == TIMEOID ? INT8OID : target->type.oid, value.value);
	if (target->position == SCD_ENTRY_END(load->dim) && load->options.effective_to != NULL)
		return read_period(binding, row, value);
	row->entry->values[target->position] = value.value;
	row->entry->isnull[target->position] = value.isnull;
	return target->position == SCD_ENTRY_AT(load->dim) ||
				   target->position == SCD_ENTRY_AS_OF(load->dim)
			   ? check_time(load, target->name, value)
			   : NULL;
}

static inline ScdFault *
convert_targets(const ScdBinding *binding, ScdIntakeRow *row, int until)
{
	const ScdTarget *targets = binding->targets;

	for (; row->nconverted < until; row->nconverted++)
	{
		const ScdTarget *target = &targets[row->nconverted];
		ScdFault *fault;

		if (target->passes_as_given && !row->source.isnull[target->column])
		{
			scd_row_set(row->entry, target->position, row->source.values[target->column]);
			continue;
		}
		fault = convert_target(binding, row);
		if (fault != NULL)
			return fault;
	}
	return NULL;
}

/* An old row that lacks a part of the key says nothing about it. */
static ScdRow *
former_key(const ScdBinding *binding, const ScdIntakeRow *row)
{
	const ScdDimension *dim = binding->load->dim;
	ScdIntakeRow old = {.source = row->source, .fields = row->old_fields};
	bool may_differ = false;

	for (int i = 0; i < dim->key.count; i++)
		may_differ |= !scd_fields_alike(&row->fields[i], &row->old_fields[i]);
	if (!may_differ)
		return NULL;
	old.entry = scd_row_make(SCD_ENTRY_COLUMNS(dim));
	if (convert_targets(binding, &old, dim->key.count) != NULL)
		return NULL;
	old.nconverted = binding->first_value;
	if (row->key_may_be_filler)
		(void) convert_targets(binding, &old, binding->ntargets);
	return old.entry;
}

bool
scd_converter_open(const ScdBinding *binding, ScdIntakeRow *row)
{
	const ScdLoad *load = binding->load;
	bool gone =
		condition_holds(row, load->options.delete_when, SCD_SOURCE_DELETE_WHEN(binding->source));

	scd_entry_stamp(load->dim, row->entry, load->as_of, gone ? SCD_ENTRY_GONE : SCD_ENTRY_PRESENT);
	if (binding->json_column != SCD_NO_COLUMN && row->fault == NULL)
		row->fault = read_document(binding, row, gone);
	return row->event == NULL || row->event->kind != SCD_EVENT_NONE;
}

static ScdFault *
convert_rest(const ScdBinding *binding, ScdIntakeRow *row)
{
	const ScdLoad *load = binding->load;
	bool gone = scd_entry_kind(load->dim, row->entry) == SCD_ENTRY_GONE;
	ScdFault *fault = NULL;

	if (condition_holds(row, load->options.reject_when, SCD_SOURCE_REJECT_WHEN(binding->source)))
		return scd_fault(ERRCODE_CHECK_VIOLATION, "the row meets the condition reject_when",
						 "Mend the row.");
	if (row->event != NULL)
		fault = check_time(load, load->options.json_column,
						   scd_row_value(row->entry, SCD_ENTRY_AT(load->dim)));
	if (fault != NULL)
		return fault;
	if (row->event != NULL && row->event->kind == SCD_EVENT_TRUNCATE)
	{
		row->nconverted = load->dim->key.count;
		gone = true;
	}
	fault = convert_targets(binding, row, gone ? binding->first_value : binding->ntargets);
	if (fault == NULL && row->event != NULL && load->options.tiebreak != NULL &&
		row->entry->isnull[SCD_ENTRY_TIEBREAK(load->dim)])
		return scd_fault(ERRCODE_NULL_VALUE_NOT_ALLOWED,
						 psprintf("the tiebreak in column \"%s\" is null", load->options.tiebreak),
						 "Give every event its place in the order.");
	if (fault == NULL && row->event != NULL && row->key_may_be_filler &&
		row->event->kind == SCD_EVENT_DELETE &&
		convert_targets(binding, row, binding->ntargets) != NULL)
		return scd_filler_key_fault();
	if (fault != NULL || gone || binding->checks == NULL)
		return fault;
	return scd_checks_fault(binding->checks, row->entry, scd_entry_kept(load->dim, row->entry));
}

/* The key and its snapshot come first, so that even a bad row does not count as absent. */
void
scd_converter_fill(const ScdBinding *binding, ScdIntakeRow *row)
{
	const ScdDimension *dim = binding->load->dim;
	const ScdOptions *options = &binding->load->options;
	bool has_snapshot =
		options->as_of_column || (options->effective && !options->complete_by.isnull);
	ScdRow *former = row->old_fields ? former_key(binding, row) : NULL;
	ScdFault *fault = NULL;

	if (row->event == NULL || row->event->kind != SCD_EVENT_TRUNCATE)
		fault = convert_targets(binding, row, dim->key.count + has_snapshot);
	if (row->fault == NULL)
		row->fault = fault ? fault : convert_rest(binding, row);
	if (row->fault == NULL && former != NULL && !scd_rows_equal(dim, dim->key, former, row->entry))
		row->former_key = former;
}

bool
scd_converter_blame(const ScdBinding *binding, ScdIntakeRow *row, const ErrorData *error)
{
	const ScdTarget *target = &binding->targets[row->nconverted];
	bool in_document = binding->json_column != SCD_NO_COLUMN && row->fields == NULL;

	if (row->fault == NULL && row->key_may_be_filler && row->event->kind == SCD_EVENT_DELETE)
		row->fault = scd_filler_key_fault();
	if (row->fault != NULL)
		return true;
	row->fault =
		scd_fault(error->sqlerrcode,
				  row->nconverted == binding->ntargets
					  ? psprintf("a check constraint fails on the row: %s", error->message)
					  : psprintf("column \"%s\" cannot be converted: %s",
								 in_document ? binding->load->options.json_column : target->name,
								 error->message),
				  error->hint ? error->hint : "Mend the value or the column's type.");
	row->fault->detail = error->detail;
	row->fault->hint_is_particular = error->hint != NULL;
	row->fault->fails_load =
		scd_error_is_ambiguity(error) ||
		(error->funcname && strcmp(error->funcname, "scd_report_unloaded") == 0);
	return !in_document;
}

const char *
scd_load_time_fault(const ScdLoad *load, TimestampTz at)
{
	if (TIMESTAMP_NOT_FINITE(at))
		return "is infinite";
	if (!scd_period_holds(load->dim, at))
		return "is not before the dimension's open_end";
	if (load->options.kind == SCD_LOAD_PERIODS)
		return NULL;
	return at > load->latest_allowed ? "is more than max_future ahead of the clock" : NULL;
}

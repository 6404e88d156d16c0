/*
 * intake.c
 *		Reads the source, and hands each row on once it is converted.
 *
 * A conversion reports failure by raising an error, which only a subtransaction
 * survives. One per row would be slow, so rows are converted in groups. After an
 * error the next subtransaction goes on with the following row. Rows are handed
 * on outside of it, because a rollback would close the diff's temporary files.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "base/support.h"
#include "source/intake.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#define GROUP_ROWS 256
#define GROUP_BYTES (256 * 1024)

typedef struct Intake
{
	const ScdLoad *load;
	ScdIntakeHooks hooks;
	const ScdBinding *binding;
	ScdKeyRules *key_rules; /* may be NULL */
	MemoryContext scratch;
	int64 source_rows;
	ScdRow *reused_entry;

	ScdIntakeRow group[GROUP_ROWS];
	int ngrouped;
	Size grouped_bytes;
	int nconverted;
} Intake;

static ScdFault *
file_fault(Datum value)
{
	char *message = TextDatumGetCString(value);
	char *text = strchr(message, '\n');
	ScdFault *fault = scd_fault(ERRCODE_BAD_COPY_FILE_FORMAT, message, "Mend the row.");

	*text = '\0';
	fault->detail = text + 1;
	return fault;
}

static inline void
convert_row(const Intake *intake, ScdIntakeRow *row)
{
	const ScdSource *source = intake->binding->source;

	if (source->file != NULL && !row->source.isnull[SCD_SOURCE_FAULT(source)])
		row->fault = file_fault(row->source.values[SCD_SOURCE_FAULT(source)]);
	if (scd_converter_open(intake->binding, row) &&
		(intake->hooks.wants == NULL || intake->hooks.wants(intake->hooks.context, row)))
		scd_converter_fill(intake->binding, row);
	else
		row->entry = NULL;
}

/* A key that is refused counts as unreadable, since it may stand for another. */
static inline void
hand_on(const Intake *intake, ScdIntakeRow *row)
{
	ScdFault *fault = intake->key_rules && row->nconverted >= intake->load->dim->key.count &&
							  !scd_row_key_is_null(intake->load->dim, row->entry)
						  ? scd_new_key_fault(intake->key_rules, row->entry)
						  : NULL;

	if (fault != NULL)
	{
		if (row->key_may_be_filler && row->event->kind == SCD_EVENT_DELETE)
			fault = scd_filler_key_fault();
		row->fault = row->fault ? row->fault : fault;
		row->nconverted = 0;
	}
	intake->hooks.take(intake->hooks.context, row);
}

static void
convert_group(void *context)
{
	Intake *intake = context;

	for (; intake->nconverted < intake->ngrouped; intake->nconverted++)
		convert_row(intake, &intake->group[intake->nconverted]);
}

static void
flush_group(Intake *intake)
{
	MemoryContext caller = MemoryContextSwitchTo(intake->scratch);

	while (intake->nconverted < intake->ngrouped)
	{
		const ErrorData *error = scd_try(convert_group, intake);

		if (error != NULL &&
			scd_converter_blame(intake->binding, &intake->group[intake->nconverted], error))
			intake->nconverted++;
	}
	for (int i = 0; i < intake->ngrouped; i++)
		if (intake->group[i].entry != NULL)
			hand_on(intake, &intake->group[i]);
	intake->ngrouped = intake->nconverted = 0;
	intake->grouped_bytes = 0;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(intake->scratch);
}

/* As a conversion will see the values: neither compressed nor stored elsewhere. */
static Size
expanded_size(const TupleTableSlot *slot)
{
	Size size = 0;

	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
		if (!slot->tts_isnull[i] && TupleDescAttr(slot->tts_tupleDescriptor, i)->attlen == -1)
			size += toast_raw_datum_size(slot->tts_values[i]);
	return size;
}

static void
group_row(void *context, TupleTableSlot *slot)
{
	Intake *intake = context;
	MemoryContext caller = MemoryContextSwitchTo(intake->scratch);

	intake->group[intake->ngrouped++] =
		(ScdIntakeRow){.number = ++intake->source_rows,
					   .source = *scd_row_from_slot(slot, NULL),
					   .entry = scd_row_make(SCD_ENTRY_COLUMNS(intake->load->dim))};
	intake->grouped_bytes += expanded_size(slot);
	MemoryContextSwitchTo(caller);
	if (intake->ngrouped == GROUP_ROWS || intake->grouped_bytes >= GROUP_BYTES)
		flush_group(intake);
	scd_count_progress("reading the source", intake->source_rows);
}

static void
pass_row(void *context, TupleTableSlot *slot)
{
	Intake *intake = context;
	MemoryContext caller = MemoryContextSwitchTo(intake->scratch);
	ScdIntakeRow row = {.number = ++intake->source_rows,
						.source = {slot->tts_values, slot->tts_isnull},
						.entry = intake->reused_entry};

	memset(row.entry->isnull, true, SCD_ENTRY_COLUMNS(intake->load->dim));
	convert_row(intake, &row);
	hand_on(intake, &row);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(intake->scratch);
	scd_count_progress("reading the source", intake->source_rows);
}

int64
scd_intake_run(ScdBinding *binding, ScdIntakeHooks hooks)
{
	Intake *intake = palloc0(sizeof(Intake));
	ScdConnectSchemas schemas = {CurrentMemoryContext};

	intake->load = binding->load;
	intake->hooks = hooks;
	intake->binding = binding;
	binding->field_names =
		binding->json_column == SCD_NO_COLUMN ? NULL : scd_field_names_make(binding);
	binding->checks = scd_checks_prepare(binding->load);
	binding->schemas = &schemas;
	intake->key_rules = scd_key_rules_make(intake->load);
	intake->reused_entry = scd_row_make(SCD_ENTRY_COLUMNS(intake->load->dim));
	intake->scratch = AllocSetContextCreate(CurrentMemoryContext, "scd intake", 0,
											(Size) GROUP_BYTES, (Size) GROUP_BYTES);

	scd_report_progress("reading the source", 0);
	scd_source_read(binding->source, binding->can_fail || binding->checks ? group_row : pass_row,
					intake);
	flush_group(intake);
	MemoryContextDelete(intake->scratch);
	return intake->source_rows;
}

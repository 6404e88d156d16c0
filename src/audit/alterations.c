/*
 * alterations.c
 *		What the log says about how older changes are to be read.
 */
#include "postgres.h"

#include "audit/range.h"
#include "audit/reading.h"
#include "audit/trail.h"
#include "base/json.h"
#include "utils/builtins.h"
#include "values/envelope.h"

JsonbContainer *
scd_logged_details(const ScdRow *entry)
{
	return &DatumGetJsonbP(entry->values[SCD_LOG_DETAILS])->root;
}

JsonbContainer *
scd_logged_arguments(const ScdRow *entry)
{
	return scd_json_container(scd_logged_details(entry), "arguments");
}

char *
scd_logged_text(JsonbContainer *object, const char *name)
{
	JsonbValue value = scd_json_member(object, name);

	return value.type == jbvNull ? NULL : text_to_cstring(scd_json_text(&value));
}

/* Releases before 2.0 logged no number of chunks. */
bool
scd_lacks_changes(const ScdRow *entry)
{
	Jsonb *details = DatumGetJsonbP(entry->values[SCD_LOG_DETAILS]);

	return DatumGetBool(DirectFunctionCall2(jsonb_exists, JsonbPGetDatum(details),
											CStringGetTextDatum("chunks"))) &&
		   scd_logged_text(&details->root, "chunks") == NULL;
}

static List *
slots_of(const ScdDimension *dim, JsonbContainer *arguments, const char *name)
{
	JsonbContainer *array = scd_json_container(arguments, name);
	List *slots = NIL;

	for (uint32 i = 0; array && JsonContainerIsArray(array) && i < JsonContainerSize(array); i++)
	{
		const text *number = scd_json_text(getIthJsonbValueFromContainer(array, i));
		int slot = number != NULL ? pg_strtoint32(text_to_cstring(number)) : -1;

		if (slot >= 0 && slot < dim->audited.count)
			slots = lappend_int(slots, slot);
	}
	return slots;
}

static void
add_alteration(ScdAlterations *all, const ScdDimension *dim, const ScdRow *entry)
{
	JsonbContainer *arguments = scd_logged_arguments(entry);
	const char *cause = scd_logged_text(arguments, "cause");
	ScdAlteration *one = palloc(sizeof(ScdAlteration));

	*one = (ScdAlteration){.revision = DatumGetInt64(entry->values[SCD_LOG_REVISION]),
						   .cause = cause ? cause : "it was altered",
						   .resumes = scd_logged_text(arguments, "resumes") != NULL,
						   .rekeyed = scd_logged_text(arguments, "rekeyed") != NULL,
						   .shifts_times = scd_logged_text(arguments, "shifts_times") != NULL,
						   .unpadded = slots_of(dim, arguments, "unpadded"),
						   .former_locator = slots_of(dim, arguments, "former_locator"),
						   .from = scd_logged_text(arguments, "from"),
						   .to = scd_logged_text(arguments, "to")};
	if (one->from != NULL)
		one->slots = slots_of(dim, arguments, "slots");
	if (scd_logged_text(arguments, "incomplete") != NULL)
		all->incomplete = one;
	all->items = lappend(all->items, one);
}

ScdAlterations
scd_alterations_after(ScdReading reading, int64 revision)
{
	ScdAlterations all = {.last_erasure = -1};
	ScdRange *log = scd_range_begin(reading.dim->log_table, Min(revision, PG_INT64_MAX - 1) + 1,
									PG_INT64_MAX, reading.snapshot);
	const ScdRow *entry;

	while ((entry = scd_range_next(log, ForwardScanDirection)) != NULL)
	{
		char *operation = TextDatumGetCString(entry->values[SCD_LOG_OPERATION]);

		if (strcmp(operation, "ALTER") == 0 || strcmp(operation, "REGISTER") == 0)
			add_alteration(&all, reading.dim, entry);
		else if (strcmp(operation, "FORGET") == 0)
			all.last_erasure = DatumGetInt64(entry->values[SCD_LOG_REVISION]);
		pfree(operation);
	}
	scd_range_end(log);
	return all;
}

/*
 * alterations.c
 *		What the log says about how older changes are to be read.
 */
#include "postgres.h"

#include "audit/alterations.h"
#include "audit/range.h"
#include "audit/trail.h"
#include "base/json.h"
#include "utils/builtins.h"

static const JsonbValue *
member(const JsonbValue *object, const char *name)
{
	if (object == NULL || object->type != jbvBinary ||
		!JsonContainerIsObject(object->val.binary.data))
		return NULL;
	return getKeyJsonValueFromContainer(object->val.binary.data, name, (int) strlen(name), NULL);
}

const JsonbValue *
scd_logged_detail(const ScdRow *entry, const char *name)
{
	JsonbValue details;

	JsonbToJsonbValue(DatumGetJsonbP(entry->values[SCD_LOG_DETAILS]), &details);
	return member(&details, name);
}

static char *
string_of(const JsonbValue *value)
{
	text *string = value != NULL ? scd_json_text(value) : NULL;

	return string != NULL ? text_to_cstring(string) : NULL;
}

static List *
slots_of(const ScdDimension *dim, const JsonbValue *array)
{
	List *slots = NIL;

	if (array == NULL || array->type != jbvBinary || !JsonContainerIsArray(array->val.binary.data))
		return NIL;
	for (uint32 i = 0; i < JsonContainerSize(array->val.binary.data); i++)
	{
		const char *text = string_of(getIthJsonbValueFromContainer(array->val.binary.data, i));
		int slot = text != NULL ? pg_strtoint32(text) : -1;

		if (slot >= 0 && slot < dim->audited.count)
			slots = lappend_int(slots, slot);
	}
	return slots;
}

static void
add_alteration(ScdAlterations *all, const ScdDimension *dim, const ScdRow *entry)
{
	const JsonbValue *arguments = scd_logged_detail(entry, "arguments");
	const char *cause = string_of(member(arguments, "cause"));
	ScdAlteration *one = palloc(sizeof(ScdAlteration));

	*one = (ScdAlteration){.revision = DatumGetInt64(entry->values[SCD_LOG_REVISION]),
						   .cause = cause ? cause : "it was altered",
						   .resumes = member(arguments, "resumes") != NULL,
						   .rekeyed = member(arguments, "rekeyed") != NULL,
						   .shifts_times = member(arguments, "shifts_times") != NULL,
						   .unpadded = slots_of(dim, member(arguments, "unpadded")),
						   .former_locator = slots_of(dim, member(arguments, "former_locator")),
						   .from = string_of(member(arguments, "from")),
						   .to = string_of(member(arguments, "to"))};
	if (one->from != NULL)
		one->slots = slots_of(dim, member(arguments, "slots"));
	if (member(arguments, "incomplete") != NULL)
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

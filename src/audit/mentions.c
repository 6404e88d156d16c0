/*
 * mentions.c
 *		Searches the stored changes for the name of a relation.
 *
 * Not in SQL, because the caller is a superuser's definer function, and planning
 * a query on another role's table can run that role's code.
 */
#include "postgres.h"

#include "audit/format.h"
#include "audit/range.h"
#include "audit/reading.h"
#include "base/release.h"
#include "utils/builtins.h"

SCD_FUNCTION_INFO(scd_audit_mentions);

static bool
mentions(const char *lines, const char *name)
{
	size_t length = strlen(name);

	/* A quoted name is escaped in arrays and in the lines, so any quote could be its own. */
	if (strchr(name, '"') != NULL)
		return strchr(lines, '"') != NULL;
	for (const char *at = strstr(lines, name); at != NULL; at = strstr(at + 1, name))
		if (name[length - 1] == '.' || strchr("\t\n,}", at[length]) != NULL)
			return true;
	return false;
}

Datum
scd_audit_mentions(PG_FUNCTION_ARGS)
{
	ScdReading reading = scd_reading_begin(PG_GETARG_OID(0));
	const char *name = text_to_cstring(PG_GETARG_TEXT_PP(1));
	int64 first = reading.dim->audit_from;
	ScdRange *chunks =
		scd_range_begin(reading.dim->changes_table, first, PG_INT64_MAX, reading.snapshot);
	const ScdRow *chunk;
	bool found = name[0] == '\0';

	while (!found && (chunk = scd_range_next(chunks, ForwardScanDirection)) != NULL)
		if (!chunk->isnull[SCD_CHANGES_LINES])
		{
			char *lines = TextDatumGetCString(chunk->values[SCD_CHANGES_LINES]);

			found = mentions(lines, name);
			pfree(lines);
		}
	scd_range_end(chunks);
	scd_reading_end(reading);
	PG_RETURN_BOOL(found);
}

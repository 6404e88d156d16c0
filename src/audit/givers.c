/*
 * givers.c
 *		What a load was given shows only to the table's owner, and to the role that gave it.
 *
 * A source has columns that the table lacks, and a query can hold a password.
 */
#include "postgres.h"

#include "audit/range.h"
#include "audit/reading.h"
#include "audit/trail.h"
#include "base/support.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"

bool
scd_acts_for(Datum username)
{
	Oid role = get_role_oid(NameStr(*DatumGetName(username)), true);

	return OidIsValid(role) && has_privs_of_role(GetUserId(), role);
}

bool
scd_gave_revision(ScdReading reading, int64 revision)
{
	ScdRange *log = scd_range_begin(reading.dim->log_table, revision, revision, reading.snapshot);
	const ScdRow *row = scd_range_next(log, ForwardScanDirection);
	bool gave = row != NULL && scd_acts_for(row->values[SCD_LOG_USERNAME]);

	scd_range_end(log);
	return gave;
}

Datum
scd_details_without_texts(Datum details)
{
	static const char *const texts[] = {"query", "delete_when", "reject_when"};

	for (size_t i = 0; i < lengthof(texts); i++)
	{
		Datum path = scd_text_array(list_make2("arguments", unconstify(char *, texts[i])));

		details = DirectFunctionCall2(jsonb_delete_path, details, path);
	}
	return details;
}

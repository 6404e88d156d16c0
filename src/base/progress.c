/*
 * progress.c
 *		Shows a load's phase in pg_stat_activity.
 *
 * The pg_stat_progress views are closed to extensions, so the phase goes in a
 * comment before the statement's text.
 */
#include "postgres.h"

#include "base/support.h"
#include "lib/stringinfo.h"
#include "tcop/tcopprot.h"
#include "utils/backend_status.h"

void
scd_report_progress(const char *phase, int64 rows)
{
	const char *statement = debug_query_string ? debug_query_string : "";
	uint64 query_id = pgstat_get_my_query_id();
	StringInfoData text;

	initStringInfo(&text);
	if (phase != NULL)
		appendStringInfo(&text, "/* scd: %s, %lld rows */ ", phase, (long long) rows);
	appendBinaryStringInfo(&text, statement,
						   (int) strnlen(statement, pgstat_track_activity_query_size));
	pgstat_report_activity(STATE_RUNNING, text.data);
	pgstat_report_query_id(query_id, true);
	pfree(text.data);
}

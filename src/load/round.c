/*
 * round.c
 *		Takes the entries of one as_of from the diff to the tables.
 *
 * A load is one round, unless its source is a stack of snapshots.
 */
#include "postgres.h"

#include "load/stages.h"
#include "shard/call.h"

/* A shard leaves its limits to the coordinator, and notes what they go by. */
static void
report_tally(ScdLoad *load, int64 absent, int64 alive)
{
	JsonbParseState *tally = NULL;

	scd_member_add(&tally, "round", ++load->tallies);
	scd_member_add(&tally, "rows", load->source_rows);
	scd_member_add(&tally, "absent", absent);
	scd_member_add(&tally, "alive", alive);
	scd_member_add(&tally, "is_late", load->as_of < load->newest_snapshot);
	if (load->churn != NULL)
		scd_churn_tally(load->churn, &tally);
	scd_served_remark(tally);
}

ScdDiff *
scd_round_begin(ScdLoad *load)
{
	scd_load_read_times(load);
	return scd_diff_begin(load);
}

void
scd_round_finish(ScdLoad *load, ScdDiff *diff, bool commits_next)
{
	bool has_periods = load->options.kind == SCD_LOAD_PERIODS;
	bool covers_all = scd_covers_all_keys(&load->options);
	int64 alive;
	int64 absent;

	if (has_periods)
		scd_periods_add_marked(load, diff);
	alive = scd_diff_sort(diff);
	if (covers_all)
		scd_policy_check_absences(load, alive - load->source_rows, alive, load->source_rows == 0);
	if (!load->options.dry_run)
		load->indexing =
			scd_indexing_defer(scd_writer_versions(load->writer), load->source_rows, commits_next);
	load->churn = scd_churn_begin(load);
	/* Only a snapshot has a limit on the versions that it removes. */
	absent = has_periods ? scd_periods_settle(load, diff, covers_all ? alive : PG_INT64_MAX)
						 : scd_settle(load, diff);
	if (scd_is_part(load))
		report_tally(load, absent, alive);
	scd_churn_end(load->churn);
	if (covers_all)
		scd_policy_check_absences(load, absent, alive, true);
	scd_diff_end(diff);
	if (!load->options.dry_run)
		scd_load_write_times(load);
	scd_indexing_finish(load->indexing);
	load->indexing = NULL;
	load->churn = NULL;
}

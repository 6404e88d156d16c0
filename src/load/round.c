/*
 * round.c
 *		Takes the entries of one as_of from the diff to the tables.
 *
 * A load is one round, unless its source is a stack of snapshots.
 */
#include "postgres.h"

#include "load/stages.h"
#include "shard/call.h"

void
scd_round_tally(ScdLoad *load, int64 absent, int64 alive)
{
	JsonbParseState *tally = NULL;

	if (!scd_is_part(load))
		return;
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
	bool judges_absences = scd_covers_all_keys(&load->options);
	int64 alive = scd_diff_sort(diff);
	int64 absent;

	if (judges_absences)
		scd_policy_check_absences(load, alive - load->source_rows, alive, load->source_rows == 0);
	if (!load->options.dry_run)
		load->indexing =
			scd_indexing_defer(scd_writer_versions(load->writer), load->source_rows, commits_next);
	load->churn = scd_churn_begin(load);
	absent = scd_settle(load, diff);
	scd_round_tally(load, absent, alive);
	scd_churn_end(load->churn);
	if (judges_absences)
		scd_policy_check_absences(load, absent, alive, true);
	scd_diff_end(diff);
	if (!load->options.dry_run)
		scd_load_write_times(load);
	scd_indexing_finish(load->indexing);
	load->indexing = NULL;
	load->churn = NULL;
}

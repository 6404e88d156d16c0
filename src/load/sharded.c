/*
 * sharded.c
 *		The two halves of a load of a sharded dimension.
 *
 * The coordinator reads the source, converts its rows and sets the bad ones aside.
 * It routes each entry as an INSERT would, and sends it on. When all are sent, the
 * shards compare, settle and write at the same time, each with the load's options
 * and as_of. Limits are for the whole, so the coordinator judges them afterwards.
 */
#include "postgres.h"

#include "audit/sharded.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "load/churn.h"
#include "load/policy.h"
#include "load/sharded.h"
#include "load/wire_format.h"
#include "shard/revisions.h"
#include "shard/serve.h"
#include "source/rejects.h"
#include "utils/json.h"
#include "utils/rel.h"

#define MESSAGE_BYTES (512 * 1024)

struct ScdScatter
{
	ScdLoad *load;
	List *shards;
	ScdWireFormat *format;
	StringInfoData *messages; /* for each shard */
	ScdStack *stack;		  /* with as_of_column: only the times of the snapshots */
};

static void
add_columns_to_shards(const ScdLoad *load)
{
	Oid type = REGCLASSOID;
	Datum relid = ObjectIdGetDatum(load->dim->relid);

	SPI_connect();
	SPI_execute_with_args("SELECT scd_internal.add_columns_to_shards($1)", 1, &type, &relid, NULL,
						  false, 0);
	SPI_finish();
}

ScdScatter *
scd_scatter_begin(ScdLoad *load)
{
	ScdScatter *scatter;

	if (!load->dim->is_sharded)
		return NULL;
	if (load->added_columns > 0)
		add_columns_to_shards(load);
	scatter = palloc(sizeof(ScdScatter));
	scatter->load = load;
	scatter->shards = scd_shards_begin(load->dim, load->options.dry_run);
	scatter->stack = load->options.as_of_column ? scd_stack_begin(load) : NULL;
	scatter->format = scd_wire_format(load->dim);
	scatter->messages = palloc(list_length(scatter->shards) * sizeof(StringInfoData));
	for (int i = 0; i < list_length(scatter->shards); i++)
		initStringInfo(&scatter->messages[i]);
	return scatter;
}

static int
shard_of(const ScdScatter *scatter, const ScdRow *entry)
{
	const ResultRelInfo *partition =
		scd_table_route(scd_writer_versions(scatter->load->writer), entry);

	for (int i = 0; i < list_length(scatter->shards); i++)
		if (((const ScdShard *) list_nth(scatter->shards, i))->partition ==
			RelationGetRelid(partition->ri_RelationDesc))
			return i;
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("partition \"%s\" of dimension %s is not one of its shards",
				   RelationGetRelationName(partition->ri_RelationDesc), scatter->load->dim->name));
}

static void
send_message(ScdScatter *scatter, int shard)
{
	if (scatter->messages[shard].len > 0)
		scd_shard_send_rows(list_nth(scatter->shards, shard), &scatter->messages[shard]);
	resetStringInfo(&scatter->messages[shard]);
}

void
scd_scatter_add(ScdScatter *scatter, const ScdRow *entry)
{
	int shard = shard_of(scatter, entry);

	if (scatter->stack != NULL && !scd_stack_admit(scatter->stack, entry))
		return;
	scd_wire_encode(scatter->format, &scatter->messages[shard], entry);
	if (scatter->messages[shard].len >= MESSAGE_BYTES)
		send_message(scatter, shard);
}

/*
 * The log has the options in the session's styles, which a shard would read otherwise.
 * Those that depend on them are given again: of two members with one name, the last counts.
 */
static char *
options_for_shards(const ScdLoad *load, const ScdDetails *details)
{
	ScdDetails *options = scd_details_begin();
	int level = scd_format_pin_settings();

	appendStringInfoString(&options->arguments, details->arguments.data + strlen("{"));
	scd_details_add_text(options, "max_future",
						 scd_value_text(INTERVALOID, load->options.max_future.value));
	if (load->scope != NULL)
		scd_details_add_json(options, "scope", scd_scope_json(load->scope));
	scd_format_unpin_settings(level);
	return psprintf("%s}", options->arguments.data);
}

static char *
request_arguments(const ScdScatter *scatter, const ScdDetails *details, int snapshots,
				  bool commits_next)
{
	ScdDetails *request = scd_details_begin();
	StringInfoData part;

	initStringInfo(&part);
	appendStringInfo(&part, "{\"commits_next\": %d", commits_next);
	scd_member_add(&part, "added_columns", scatter->load->added_columns);
	scd_member_add(&part, "snapshots", snapshots);
	for (int i = 0; i < snapshots; i++)
		scd_member_add(&part, psprintf("%d", i), scd_stack_time(scatter->stack, i));
	scd_details_add_json(request, "part", psprintf("%s}", part.data));
	scd_details_add_json(request, "options", options_for_shards(scatter->load, details));
	if (scatter->stack == NULL)
		scd_details_add_time(request, "as_of", scatter->load->as_of);
	return psprintf("%s}", request->arguments.data);
}

static void
name_round(void *round)
{
	if (((const ScdLoad *) round)->options.as_of_column != NULL)
		errcontext("rows as of %s", scd_time_text(((const ScdLoad *) round)->as_of));
}

static void
judge_round(const ScdScatter *scatter, int index, const List *tallies)
{
	ScdLoad round = *scatter->load;
	ErrorContextCallback context = {error_context_stack, name_round, &round};
	ScdChurn *churn = scd_churn_begin(&round);

	if (scatter->stack != NULL)
	{
		round.as_of = scd_stack_time(scatter->stack, index);
		round.source_rows = scd_answers_sum(tallies, "rows");
	}
	round.newest_snapshot = scd_answers_sum(tallies, "is_late") > 0 ? SCD_FOREVER : SCD_NEVER;
	error_context_stack = &context;
	if (churn != NULL)
		scd_churn_judge_tallies(churn, tallies);
	if (scd_covers_all_keys(&round.options))
		scd_policy_check_absences(&round, scd_answers_sum(tallies, "absent"),
								  scd_answers_sum(tallies, "alive"), true);
	error_context_stack = context.previous;
}

static void
judge_rounds(const ScdScatter *scatter, const List *answers, int rounds)
{
	List **tallies = palloc0(rounds * sizeof(List *));

	for (int i = 0; i < list_length(answers); i++)
	{
		int64 round = scd_member_integer(((const ScdAnswer *) list_nth(answers, i))->body, "round");

		if (round > 0 && round <= rounds)
			tallies[round - 1] = lappend(tallies[round - 1], list_nth(answers, i));
	}
	for (int i = 0; i < rounds; i++)
		judge_round(scatter, i, tallies[i]);
}

void
scd_scatter_finish(ScdScatter *scatter, ScdDetails *details, bool commits_next)
{
	ScdLoad *load = scatter->load;
	int snapshots = 0;
	List *answers;

	for (int i = 0; i < list_length(scatter->shards); i++)
		send_message(scatter, i);
	while (scatter->stack != NULL && scd_stack_time(scatter->stack, snapshots) != SCD_FOREVER)
		snapshots++;
	scd_report_progress("waiting for the shards", load->source_rows);
	answers = scd_shards_revise(load->dim, scatter->shards, "load",
								request_arguments(scatter, details, snapshots, commits_next),
								load->trail ? load->trail->revision : SCD_NO_REVISION);

	*(load->trail ? &load->trail->counts : &load->counts) = scd_counts_of_shards(answers);
	load->late = scd_answers_sum(answers, "late");
	load->corrections = scd_answers_sum(answers, "corrections");
	load->rejected += scd_answers_sum(answers, "rejected");
	for (int i = 0; i < list_length(answers) && load->first_rejection == NULL; i++)
		load->first_rejection =
			scd_member_text(((const ScdAnswer *) list_nth(answers, i))->body, "first_rejection");
	scd_rejects_hear_reasons(load, answers);
	judge_rounds(scatter, answers, scatter->stack ? snapshots : 1);
	if (scatter->stack != NULL)
		scd_details_add_json(details, "snapshots", psprintf("%d", snapshots));
	if (snapshots > 0)
		load->as_of = scd_stack_time(scatter->stack, snapshots - 1);
}

bool
scd_part_read(ScdLoad *load, ScdStack *stack, ScdEntrySink sink)
{
	Jsonb *part = DatumGetJsonbP(load->options.part.value);
	ScdWireFormat *format = scd_wire_format(load->dim);
	char *message;

	load->added_columns = (int) scd_member_integer(part, "added_columns");
	for (int i = 0; stack != NULL && i < scd_member_integer(part, "snapshots"); i++)
		scd_stack_expect(stack, scd_member_integer(part, psprintf("%d", i)));
	while ((message = scd_next_sent_rows()) != NULL)
	{
		load->source_rows += scd_wire_decode(format, message, sink);
		scd_report_progress("reading the source", load->source_rows);
		pfree(message);
	}
	return scd_member_integer(part, "commits_next") != 0;
}

char *
scd_part_report(const ScdLoad *load)
{
	StringInfoData report;

	initStringInfo(&report);
	appendStringInfoString(&report, "[{\"first_rejection\": ");
	if (load->first_rejection != NULL)
		escape_json(&report, load->first_rejection);
	appendStringInfo(&report, "%s}", load->first_rejection ? "" : "null");
	for (int i = 0; i < list_length(load->tallies); i++)
		appendStringInfo(&report, ", %s", (const char *) list_nth(load->tallies, i));
	scd_rejects_report_reasons(load, &report);
	appendStringInfoChar(&report, ']');
	return report.data;
}

/*
 * sharded.c
 *		The two halves of a load of a distributed dimension.
 *
 * Each shard runs the load on its part of the source, with the same options and as_of.
 * A co-located source is read where it lies. Any other is read by the coordinator, which
 * converts its rows, sets the bad ones aside, and puts the entries into the table of calls.
 * Limits are for the whole, so the shards only count, and the coordinator judges.
 */
#include "postgres.h"

#include "audit/sharded.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "layout/sharded.h"
#include "link/links.h"
#include "load/changes.h"
#include "load/stages.h"
#include "source/intake.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#define BUFFERED_BYTES (8 * 1024 * 1024)

struct ScdScatter
{
	ScdLoad *load;
	const ScdShards *shards;
	ScdStack *stack; /* with as_of_column: only the times of the snapshots */
	bool in_place;
	ScdWireFormat *format;
	int64 sent;

	/* For each shard: its entries, and the key of one, by which Citus routes them. */
	MemoryContext buffer;
	StringInfoData *messages;
	Datum *anchors;
	Size bytes;
};

/* Other shards would not hear of a group's list. */
static void
require_whole_groups(const ScdLoad *load, const ScdShards *shards)
{
	List *names = scd_texts_of(load->options.complete_by.value);
	ListCell *cell;

	foreach (cell, names)
		if (lfirst(cell) != NULL && scd_column_like(load->dim, lfirst(cell)) == shards->column)
			return;
	scd_report_sharded(load->dim->relid, "\"complete_by\" without the distribution column");
}

ScdScatter *
scd_scatter_begin(ScdLoad *load)
{
	ScdScatter *scatter;

	if (!load->dim->is_sharded)
		return NULL;
	scatter = palloc0(sizeof(ScdScatter));
	scatter->load = load;
	scatter->shards = scd_shards_open(load->dim);
	load->dim = scatter->shards->dim;
	if (!load->options.complete_by.isnull && scatter->shards->column != SCD_NO_COLUMN)
		require_whole_groups(load, scatter->shards);
	scatter->stack = load->options.as_of_column ? scd_stack_begin(load) : NULL;
	scatter->format = scd_wire_format(load->dim);
	scatter->buffer =
		AllocSetContextCreate(CurrentMemoryContext, "scd scatter", ALLOCSET_DEFAULT_SIZES);
	scatter->messages = palloc0(scatter->shards->count * sizeof(StringInfoData));
	scatter->anchors = palloc(scatter->shards->count * sizeof(Datum));
	return scatter;
}

/* A worker has neither the coordinator's tables nor a table of the source's name. */
static bool
may_name_tables(const char *condition, Oid source)
{
	return condition != NULL &&
		   (strcasestr(condition, "select") || strcasestr(condition, "table") ||
			strcasestr(condition, psprintf("%s.", get_rel_name(source))));
}

/* The key must be stored as it is given, or it could belong to another shard. */
bool
scd_scatter_in_place(ScdScatter *scatter, const ScdBinding *binding)
{
	const ScdOptions *options = &scatter->load->options;
	const ScdSource *source = binding->source;
	const ScdTarget *key = binding->targets;
	const ScdColumn *column;
	Form_pg_attribute given;

	if (!OidIsValid(options->source) || scatter->shards->column == SCD_NO_COLUMN ||
		options->json_column != NULL || scatter->stack != NULL || source->spool != NULL ||
		!options->complete_by.isnull || may_name_tables(options->delete_when, options->source) ||
		may_name_tables(options->reject_when, options->source))
		return false;
	while (key->position != scatter->shards->column)
		key++;
	column = &scatter->load->dim->columns[key->position];
	given = TupleDescAttr(source->desc, key->column);
	if (given->atttypid != column->type ||
		(column->typmod != -1 && column->typmod != given->atttypmod) ||
		(scd_is_text(column->type) &&
		 (options->trim_text == SCD_TRIM_YES || !options->formats.isnull)))
		return false;
	scatter->in_place =
		scd_query(SCD_READ_ACTIVE, "SELECT WHERE scd_internal.is_colocated(%u, %u, %s)",
				  scatter->load->dim->relid, options->source,
				  quote_literal_cstr(NameStr(given->attname))) != NIL;
	return scatter->in_place;
}

static void
send_messages(ScdScatter *scatter)
{
	const ScdShards *shards = scatter->shards;
	Oid type =
		shards->column == SCD_NO_COLUMN ? INT4OID : shards->dim->columns[shards->column].type;
	MemoryContext caller = MemoryContextSwitchTo(scatter->buffer);
	ArrayBuildState *messages = initArrayResult(TEXTOID, scatter->buffer, false);
	ArrayBuildState *anchors = initArrayResult(type, scatter->buffer, false);
	Oid types[] = {INT8OID, TEXTARRAYOID, get_array_type(type)};
	Datum values[lengthof(types)] = {Int64GetDatum(++scatter->sent)};
	int level;

	for (int i = 0; i < shards->count; i++)
		if (scatter->messages[i].len > 0)
		{
			accumArrayResult(messages,
							 PointerGetDatum(cstring_to_text_with_len(scatter->messages[i].data,
																	  scatter->messages[i].len)),
							 false, TEXTOID, scatter->buffer);
			accumArrayResult(anchors, scatter->anchors[i], false, type, scatter->buffer);
			scatter->messages[i].len = 0;
		}
	values[1] = makeArrayResult(messages, scatter->buffer);
	values[2] = makeArrayResult(anchors, scatter->buffer);
	level = scd_format_pin_settings();
	SPI_connect();
	SPI_execute_with_args(psprintf("INSERT INTO %s SELECT $1, * FROM ROWS FROM "
								   "(pg_catalog.unnest($2), pg_catalog.unnest($3)) sent(a, b)",
								   shards->calls),
						  lengthof(types), types, values, NULL, false, 0);
	SPI_finish();
	scd_format_unpin_settings(level);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scatter->buffer);
	scatter->bytes = 0;
}

void
scd_scatter_add(ScdScatter *scatter, const ScdRow *entry)
{
	const ScdShards *shards = scatter->shards;
	int shard = scd_shard_of(shards, entry);
	StringInfo message = &scatter->messages[shard];
	int before = message->len;

	if (scatter->stack != NULL && !scd_stack_admit(scatter->stack, entry))
		return;
	if (before == 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(scatter->buffer);

		initStringInfo(message);
		scatter->anchors[shard] = shards->column == SCD_NO_COLUMN
									  ? Int32GetDatum(0)
									  : datumTransfer(entry->values[shards->column],
													  shards->dim->columns[shards->column].by_value,
													  shards->dim->columns[shards->column].length);
		MemoryContextSwitchTo(caller);
	}
	scd_wire_encode(scatter->format, message, entry);
	scatter->bytes += message->len - before;
	if (scatter->bytes >= BUFFERED_BYTES)
		send_messages(scatter);
}

static char *
statement_for_shards(const ScdScatter *scatter, const ScdDetails *details, int snapshots)
{
	const ScdLoad *load = scatter->load;
	JsonbParseState *part = NULL;

	scd_member_add(&part, "as_of", load->as_of);
	scd_member_add(&part, "latest_allowed", load->latest_allowed);
	scd_member_add(&part, "added_columns", load->added_columns);
	scd_member_add(&part, "keyless", load->options.complete_by.isnull ? 0 : load->keyless);
	scd_member_add(&part, "snapshots", snapshots);
	for (int i = 0; i < snapshots; i++)
		scd_member_add(&part, psprintf("%d", i), scd_stack_time(scatter->stack, i));
	scd_member_add_text(&part, "first_rejection", load->first_rejection);
	return psprintf("SELECT scd_internal.load_part($1, %s, %s, scd_internal.shard_of(%s, $2), %s)",
					scd_shard_literal(psprintf("%s}", details->arguments.data)),
					scd_shard_literal(JsonbToCString(NULL, &scd_members_end(part)->root, 0)),
					scd_shard_literal(scatter->in_place ? scd_qualified_name(load->options.source)
														: scatter->shards->calls),
					scatter->in_place ? "true" : "false");
}

static void
judge_round(const ScdScatter *scatter, int index, const List *tallies)
{
	ScdLoad round = *scatter->load;
	ErrorContextCallback context = {error_context_stack, scd_stack_name_round, &round};
	ScdChurn *churn = scd_churn_begin(&round);

	if (scatter->stack != NULL)
	{
		round.as_of = scd_stack_time(scatter->stack, index);
		round.source_rows = scd_answers_sum(tallies, "rows");
		error_context_stack = &context;
	}
	round.newest_snapshot = scd_answers_sum(tallies, "is_late") > 0 ? SCD_FOREVER : SCD_NEVER;
	if (churn != NULL)
		scd_churn_judge_tallies(churn, tallies);
	scd_policy_check_absences(&round, scd_answers_sum(tallies, "absent"),
							  scd_covers_all_keys(&round.options)
								  ? scd_answers_sum(tallies, "alive")
								  : PG_INT64_MAX,
							  true);
	error_context_stack = context.previous;
}

static void
judge_rounds(const ScdScatter *scatter, const List *answers, int rounds)
{
	List **tallies = palloc0(rounds * sizeof(List *));

	for (int i = 0; i < list_length(answers); i++)
	{
		int64 round = scd_member_integer(list_nth(answers, i), "round");

		if (round > 0 && round <= rounds)
			tallies[round - 1] = lappend(tallies[round - 1], list_nth(answers, i));
	}
	for (int i = 0; i < rounds; i++)
		judge_round(scatter, i, tallies[i]);
}

void
scd_scatter_finish(ScdScatter *scatter, ScdDetails *details)
{
	ScdLoad *load = scatter->load;
	int snapshots = 0;
	List *answers;

	if (scatter->bytes > 0)
		send_messages(scatter);
	while (scatter->stack != NULL && scd_stack_time(scatter->stack, snapshots) != SCD_FOREVER)
		snapshots++;
	scd_report_progress("waiting for the shards", load->source_rows);
	answers =
		scd_shards_write(load->dim, statement_for_shards(scatter, details, snapshots),
						 load->trail ? load->trail->revision : SCD_NO_REVISION, SCD_ALL_SHARDS);

	/* A shard that has written gives its counts twice: in its log, and as the result. */
	for (int i = list_length(answers) - 1; i >= 0; i--)
		if (scd_member_text(list_nth(answers, i), "operation") != NULL)
			answers = list_delete_nth_cell(answers, i);
	*(load->trail ? &load->trail->counts : &load->counts) = scd_counts_of_shards(answers);
	if (scatter->in_place)
	{
		load->source_rows = scd_answers_sum(answers, "source_rows");
		load->keyless = scd_answers_sum(answers, "keyless");
	}
	load->late = scd_answers_sum(answers, "late");
	load->corrections = scd_answers_sum(answers, "corrections");
	load->rejected += scd_answers_sum(answers, "rejected");
	for (int i = 0; i < list_length(answers) && load->first_rejection == NULL; i++)
		load->first_rejection = scd_member_text(list_nth(answers, i), "first_rejection");
	scd_rejects_hear_reasons(load, answers);
	scd_rejects_check_share(load);
	judge_rounds(scatter, answers, scatter->stack ? snapshots : 1);
	if (load->trail != NULL)
		scd_restate_distributed(load->dim, load->trail->counts, load->trail->revision, false);
	if (scatter->stack != NULL)
		scd_details_add_json(details, "snapshots", psprintf("%d", snapshots));
	if (snapshots > 0)
		load->as_of = scd_stack_time(scatter->stack, snapshots - 1);
}

char *
scd_scatter_plan(const ScdScatter *scatter)
{
	return scatter->in_place ? "Each shard reads its own part of the source."
							 : "The coordinator reads the source, and sends each shard its rows.";
}

void
scd_part_begin(ScdLoad *load, ScdStack *stack)
{
	Jsonb *part = DatumGetJsonbP(load->options.part.value);

	load->added_columns = (int) scd_member_integer(part, "added_columns");
	load->keyless = scd_member_integer(part, "keyless");
	if (load->keyless > 0)
		load->first_rejection = scd_member_text(part, "first_rejection");
	for (int i = 0; stack != NULL && i < scd_member_integer(part, "snapshots"); i++)
		scd_stack_expect(stack, scd_member_integer(part, psprintf("%d", i)));
}

void
scd_part_read(ScdLoad *load, ScdEntrySink sink)
{
	ScdWireFormat *format = scd_wire_format(load->dim);
	int64 calls = scd_member_integer(DatumGetJsonbP(load->options.part.value), "calls");
	char *message;

	while ((message =
				scd_first_field(scd_query(SCD_MAY_WRITE,
										  "SELECT scd_internal.take_message(" INT64_FORMAT ")",
										  calls))) != NULL)
	{
		load->source_rows += scd_wire_decode(format, message, sink);
		scd_report_progress("reading the source", load->source_rows);
		pfree(message);
	}
}

void
scd_part_report(const ScdLoad *load)
{
	JsonbParseState *remark = NULL;

	scd_member_add_text(&remark, "first_rejection", load->first_rejection);
	scd_member_add(&remark, "keyless", load->keyless);
	scd_served_remark(remark);
	scd_rejects_report_reasons(load);
}

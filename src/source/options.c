/*
 * options.c
 *		The table of a load's options, for the procedures, flows and the log alike.
 *
 * Arguments are found by name. A new option is an entry here, a field in
 * options.h, and an argument in load.sql.
 */
#include "postgres.h"

#include "base/json.h"
#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "layout/row.h"
#include "layout/time_argument.h"
#include "source/options.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

SCD_FUNCTION_INFO(scd_load_options);

enum
{
	IN_FLOWS = 1 << 0,	   /* a flow may store it */
	FOR_FACTS = 1 << 1,	   /* fact loads take it too */
	NAMES_COLUMN = 1 << 2, /* of the source, so a flow follows its renaming */
	IS_CONDITION = 1 << 3, /* SQL, which depends on search_path */
	UNLOGGED = 1 << 4,
	OF_FILE = 1 << 5 /* logged only with one */
};

/*
 * The type decides the field's: Oid, bool, double for a share (-1 for null), an
 * enum for a choice or a boolean that may be null (-1 too), const char * for other text, and else NullableDatum.
 * TIMESTAMPTZOID stands for scd_time, which has no fixed OID.
 */
typedef struct Option
{
	const char *name;
	Size offset;
	Oid type;
	const char *by_default; /* NULL if the option may be null */
	int traits;
	const char *const *choices; /* in the order of the field's enum */
} Option;

#define FIELD(name) #name, offsetof(ScdOptions, name)
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

static const Option table[] = {
	{FIELD(source), REGCLASSOID},
	{FIELD(query), TEXTOID},
	{FIELD(mode), TEXTOID, "upsert", IN_FLOWS, CHOICES("upsert", "snapshot", "replace")},
	{FIELD(effective), TEXTOID, NULL, IN_FLOWS | NAMES_COLUMN},
	{FIELD(as_of), TIMESTAMPTZOID, NULL, IN_FLOWS | UNLOGGED},
	{FIELD(delete_when), TEXTOID, NULL, IN_FLOWS | IS_CONDITION},
	{FIELD(tiebreak), TEXTOID, NULL, IN_FLOWS | NAMES_COLUMN},
	{FIELD(late), TEXTOID, "splice", IN_FLOWS, CHOICES("splice", "skip", "error")},
	{FIELD(corrections), TEXTOID, "error", IN_FLOWS, CHOICES("apply", "skip", "error")},
	{FIELD(max_delete_fraction), FLOAT8OID, "0.2", IN_FLOWS},
	{FIELD(max_future), INTERVALOID, "1 day", IN_FLOWS},
	{FIELD(new_columns), TEXTOID, "ignore", IN_FLOWS, CHOICES("add", "ignore", "error")},
	{FIELD(missing_columns), TEXTOID, "error", IN_FLOWS | FOR_FACTS,
	 CHOICES("error", "null", "keep")},
	{FIELD(json_column), TEXTOID, NULL, IN_FLOWS | NAMES_COLUMN},
	{FIELD(reject_when), TEXTOID, NULL, IN_FLOWS | FOR_FACTS | IS_CONDITION},
	{FIELD(on_error), TEXTOID, "abort", IN_FLOWS | FOR_FACTS, CHOICES("abort", "reject")},
	{FIELD(dry_run), BOOLOID, "false"},
	{FIELD(rename), JSONBOID, NULL, IN_FLOWS | FOR_FACTS},
	{FIELD(formats), JSONBOID, NULL, IN_FLOWS | FOR_FACTS},
	{FIELD(trim_text), BOOLOID, NULL, IN_FLOWS | FOR_FACTS},
	{FIELD(backfill), TEXTARRAYOID, NULL, IN_FLOWS},
	{FIELD(envelope), TEXTOID, NULL, IN_FLOWS, CHOICES("debezium", "wal2json")},
	{FIELD(missing_values), TEXTARRAYOID, NULL, IN_FLOWS},
	{FIELD(max_reject_fraction), FLOAT8OID, NULL, IN_FLOWS},
	{FIELD(scope), JSONBOID, NULL, IN_FLOWS},
	{FIELD(as_of_column), TEXTOID, NULL, IN_FLOWS | NAMES_COLUMN},
	{FIELD(max_change_fraction), FLOAT8OID, NULL, IN_FLOWS},
	{FIELD(effective_to), TEXTOID, NULL, IN_FLOWS | NAMES_COLUMN},
	{FIELD(effective_to_inclusive), BOOLOID, NULL, IN_FLOWS},
	{FIELD(complete_by), TEXTARRAYOID, NULL, IN_FLOWS},
	{FIELD(content), BYTEAOID, NULL, UNLOGGED},
	{FIELD(file), TEXTOID, NULL, IN_FLOWS | FOR_FACTS},
	{FIELD(file_format), TEXTOID, "csv", IN_FLOWS | FOR_FACTS | OF_FILE, CHOICES("csv", "json")},
	{FIELD(encoding), TEXTOID, "UTF8", IN_FLOWS | FOR_FACTS | OF_FILE},

	/* What a flow says of itself. */
	{FIELD(flow), TEXTOID},
	{FIELD(checkpoint_column), TEXTOID},
	{FIELD(checkpoint), INT8OID},
	{FIELD(replay_from), TIMESTAMPTZOID, NULL, UNLOGGED},
	/* What the coordinator of a distributed dimension says to a shard. */
	{FIELD(part), JSONBOID, NULL, UNLOGGED},
};

static NullableDatum
from_text(const Option *option, const char *value)
{
	if (value == NULL)
		return (NullableDatum){.isnull = true};
	if (option->type == TIMESTAMPTZOID)
		return (NullableDatum){scd_time_parse(value), false};
	return (NullableDatum){scd_text_value(option->type, -1, value), false};
}

static int
choice_of(const Option *option, const char *value)
{
	const char *const *choices = option->choices;
	StringInfoData valid;

	for (int i = 0; value != NULL && choices[i] != NULL; i++)
		if (pg_strcasecmp(value, choices[i]) == 0)
			return i;
	initStringInfo(&valid);
	for (int i = 0; choices[i] != NULL; i++)
		appendStringInfo(&valid, "%s'%s'",
						 i == 0			  ? ""
						 : choices[i + 1] ? ", "
										  : " and ",
						 choices[i]);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for argument \"%s\": %s", option->name,
				   value ? quote_literal_cstr(value) : "NULL"),
			errhint("The valid values are %s.", valid.data));
}

static double
share_of(const Option *option, double share)
{
	if (!(share >= 0 && share <= 1))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for argument \"%s\": %g", option->name, share),
				errhint("Give a share between 0 and 1, such as 0.2 for 20%%."));
	return share;
}

static void
note_for_log(const Option *option, Datum value, ScdDetails *details)
{
	if (option->type == BOOLOID)
	{
		if (DatumGetBool(value) || option->by_default == NULL)
			scd_details_add_json(details, option->name, DatumGetBool(value) ? "true" : "false");
	}
	else if (option->type == FLOAT8OID || option->type == INT8OID || option->type == JSONBOID)
		scd_details_add_json(details, option->name, scd_value_text(option->type, value));
	else
		scd_details_add_text(details, option->name, scd_value_text(option->type, value));
}

static void
set_option(ScdOptions *options, const Option *option, NullableDatum given, ScdDetails *details)
{
	void *field = (char *) options + option->offset;
	const char *string =
		option->type == TEXTOID && !given.isnull ? TextDatumGetCString(given.value) : NULL;

	if (option->choices != NULL)
		*(int *) field =
			given.isnull && option->by_default == NULL ? -1 : choice_of(option, string);
	else if (given.isnull && option->by_default != NULL)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" must not be null", option->name),
				errhint("Leave it out to get its default."));
	else if (option->type == TEXTOID)
		*(const char **) field = string;
	else if (option->type == REGCLASSOID)
		*(Oid *) field = given.isnull ? InvalidOid : DatumGetObjectId(given.value);
	else if (option->type == BOOLOID && option->by_default == NULL)
		*(int *) field = given.isnull ? -1 : DatumGetBool(given.value);
	else if (option->type == BOOLOID)
		*(bool *) field = DatumGetBool(given.value);
	else if (option->type == FLOAT8OID)
		*(double *) field = given.isnull ? -1 : share_of(option, DatumGetFloat8(given.value));
	else
		*(NullableDatum *) field = given;
	if (string != NULL && (option->traits & NAMES_COLUMN))
		options->named_columns = lappend(options->named_columns, unconstify(char *, string));
	if (!given.isnull && !(option->traits & UNLOGGED) &&
		(!(option->traits & OF_FILE) || scd_loads_file(options)))
		note_for_log(option, given.value, details);
}

const ScdEnvelope *
scd_envelope_of(const ScdOptions *options)
{
	static const ScdEnvelope *const envelopes[] =
		{[SCD_ENVELOPE_DEBEZIUM] = &scd_debezium, [SCD_ENVELOPE_WAL2JSON] = &scd_wal2json};

	return options->envelope == SCD_NO_ENVELOPE ? NULL : envelopes[options->envelope];
}

static void
refuse_beside(const char *argument, bool is_given, const char *rival, const char *hint)
{
	if (is_given)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s cannot go with %s", argument, rival), errhint("%s", hint));
}

static void
require_beside(const char *argument, const char *column, const char *needed, const char *content)
{
	if (column == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s needs \"%s\"", argument, needed),
				errhint("Name the source column that holds %s.", content));
}

/* To the stages after the intake, events are rows with a time and a tiebreak. */
static void
complete_envelope(ScdOptions *options)
{
	const char *name = "argument \"envelope\"";
	const char *hint = "Leave that out: the events give their own times, order and deletions.";
	bool is_snapshot = options->mode == SCD_MODE_SNAPSHOT;

	require_beside(name, options->json_column, "json_column", "the events");
	refuse_beside(name, options->effective != NULL, "\"effective\"", hint);
	refuse_beside(name, options->as_of_column != NULL, "\"as_of_column\"", hint);
	refuse_beside(name, !options->scope.isnull, "\"scope\"", hint);
	refuse_beside(name, is_snapshot && options->tiebreak != NULL,
				  "both \"tiebreak\" and mode => 'snapshot'", hint);
	refuse_beside(name, is_snapshot && options->envelope == SCD_ENVELOPE_WAL2JSON,
				  "mode => 'snapshot' for wal2json", hint);
	options->effective = "time of the event";
}

static void
check_periods(const ScdOptions *options)
{
	const char *name = options->effective_to ? "argument \"effective_to\"" : "mode => 'replace'";
	const char *hint =
		"Leave that out: whole rows say what the history is, and the later load wins.";

	refuse_beside(name, options->envelope != SCD_NO_ENVELOPE, "\"envelope\"", hint);
	refuse_beside(name, options->as_of_column != NULL, "\"as_of_column\"", hint);
	refuse_beside(name, !options->complete_by.isnull, "\"complete_by\"", hint);
	refuse_beside(name, !options->backfill.isnull, "\"backfill\"", hint);
	refuse_beside(name, options->missing_columns == SCD_MISSING_KEEP, "missing_columns => 'keep'",
				  hint);
	refuse_beside(name, options->late != SCD_POLICY_ACCEPT, "\"late\"", hint);
	refuse_beside(name, options->corrections == SCD_POLICY_SKIP, "corrections => 'skip'", hint);
	require_beside(name, options->effective, "effective", "each row's start");
}

static void
check_lists(const ScdOptions *options)
{
	const char *name = "argument \"complete_by\"";
	const char *hint =
		"Leave that out: each group is complete at the times in \"effective\", or else at as_of.";

	refuse_beside(name, options->envelope != SCD_NO_ENVELOPE, "\"envelope\"", hint);
	refuse_beside(name, options->as_of_column != NULL, "\"as_of_column\"", hint);
	refuse_beside(name, options->mode == SCD_MODE_SNAPSHOT, "mode => 'snapshot'", hint);
}

static ScdOptions
completed(ScdOptions options)
{
	int sources = OidIsValid(options.source) + (options.query != NULL) + !options.content.isnull +
				  (options.file != NULL);

	if (sources != 1 && options.part.isnull)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("a load needs exactly one of \"source\", \"query\", \"content\" and \"file\""),
			errhint(
				"Give a table or view, a SELECT, the bytes of a file, or a path on the server."));
	if (options.file_format == SCD_FILE_JSON && options.json_column == NULL &&
		(scd_loads_file(&options) || !options.part.isnull))
		options.json_column = "doc";
	if (options.as_of_column != NULL && !options.as_of.isnull)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a load cannot have both \"as_of\" and \"as_of_column\""),
				errhint("Leave out \"as_of\"; each snapshot takes its time from the column."));
	if (options.effective_to_inclusive > 0)
		require_beside("argument \"effective_to_inclusive\"", options.effective_to, "effective_to",
					   "each row's end");
	if (options.envelope != SCD_NO_ENVELOPE)
		complete_envelope(&options);
	if (options.effective_to != NULL || options.mode == SCD_MODE_REPLACE)
	{
		check_periods(&options);
		options.kind = SCD_LOAD_PERIODS;
	}
	else if (!options.complete_by.isnull)
	{
		check_lists(&options);
		options.kind = SCD_LOAD_EVENTS;
	}
	else if (options.mode == SCD_MODE_SNAPSHOT && options.envelope == SCD_NO_ENVELOPE)
		options.kind = options.effective ? SCD_LOAD_DATED_SNAPSHOT : SCD_LOAD_SNAPSHOT;
	else
		options.kind = options.effective ? SCD_LOAD_EVENTS : SCD_LOAD_UPSERT;
	return options;
}

ScdOptions
scd_options_of_call(FunctionCallInfo fcinfo, ScdDetails *details)
{
	HeapTuple routine = SearchSysCache1(PROCOID, ObjectIdGetDatum(fcinfo->flinfo->fn_oid));
	ScdOptions options = {0};
	Oid *types;
	char **names;
	char *modes;

	(void) get_func_arg_info(routine, &types, &names, &modes);
	ReleaseSysCache(routine);
	for (const Option *option = table; option < table + lengthof(table); option++)
	{
		int i = 0;

		while (i < PG_NARGS() && strcmp(names[i], option->name) != 0)
			i++;
		Assert(i == PG_NARGS() || types[i] == option->type || option->type == TIMESTAMPTZOID);
		set_option(&options, option,
				   i < PG_NARGS() ? fcinfo->args[i] : from_text(option, option->by_default),
				   details);
	}
	return completed(options);
}

static NullableDatum
from_json(const Option *option, JsonbValue *value)
{
	if (value == NULL || value->type == jbvNull)
		return from_text(option, option->by_default);
	if (option->type == TEXTARRAYOID && value->type == jbvBinary &&
		JsonContainerIsArray(value->val.binary.data))
		return (NullableDatum){scd_json_elements(value->val.binary.data), false};
	return from_text(option, text_to_cstring(scd_json_text(value)));
}

ScdOptions
scd_options_of_object(Jsonb *object, ScdDetails *details)
{
	ScdOptions options = {0};

	if (!JB_ROOT_IS_OBJECT(object))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options must be a JSON object"));
	for (const Option *option = table; option < table + lengthof(table); option++)
		set_option(&options, option,
				   from_json(option,
							 getKeyJsonValueFromContainer(&object->root, option->name,
														  (int) strlen(option->name), NULL)),
				   details);
	return completed(options);
}

Datum
scd_load_options(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	for (const Option *option = table; option < table + lengthof(table); option++)
	{
		Datum values[] = {CStringGetTextDatum(option->name),
						  ObjectIdGetDatum(option->type),
						  BoolGetDatum((option->traits & IN_FLOWS) != 0),
						  BoolGetDatum((option->traits & FOR_FACTS) != 0),
						  BoolGetDatum((option->traits & NAMES_COLUMN) != 0),
						  BoolGetDatum((option->traits & IS_CONDITION) != 0)};
		bool nulls[lengthof(values)] = {false};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

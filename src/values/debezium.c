/*
 * debezium.c
 *		Change events of Debezium, as Kafka Connect's JSON converter writes them.
 *
 * The time is that of the change, in "source". The one beside it only says when
 * the connector came across the change.
 */
#include "postgres.h"

#include "base/json.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "layout/position.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"
#include "values/envelope.h"

#define UNAVAILABLE "__debezium_unavailable_value"
#define POSITION_PART_WIDTH 24

/* The placeholder as text, as bytes, as a UUID and as hstore. */
static const char *const placeholders[] = {UNAVAILABLE, "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
										   "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
										   "{\"" UNAVAILABLE "\":\"" UNAVAILABLE "\"}"};

/* Where others say what PostgreSQL says in "lsn", the greatest part first. */
static const char *const position_parts[] = {
	/* MySQL */
	"file", "pos", "row",
	/* SQL Server */
	"commit_lsn", "change_lsn", "event_serial_no",
	/* Oracle, where many changes can share an SCN: by LogMiner, and by XStream */
	"scn", "rs_id", "ssn", "lcr_position"};

static int64
integer_of(JsonbValue number)
{
	return DatumGetInt64(DirectFunctionCall1(numeric_int8, NumericGetDatum(number.val.numeric)));
}

static bool
is_placeholder_string(const JsonbValue *value)
{
	for (size_t i = 0; value->type == jbvString && i < lengthof(placeholders); i++)
		if (scd_json_is(*value, placeholders[i]))
			return true;
	return false;
}

/* A map holds it as its one pair, and an array as its one element, or one byte of it in each. */
static bool
is_placeholder(const JsonbValue *value)
{
	JsonbContainer *array = value->type == jbvBinary ? value->val.binary.data : NULL;

	if (array == NULL)
		return is_placeholder_string(value);
	if (JsonContainerIsObject(array))
		return JsonContainerSize(array) == 1 &&
			   scd_json_is(scd_json_member(array, UNAVAILABLE), UNAVAILABLE);
	if (JsonContainerSize(array) == 1)
		return is_placeholder_string(getIthJsonbValueFromContainer(array, 0));
	if (JsonContainerSize(array) != strlen(UNAVAILABLE))
		return false;
	for (uint32 i = 0; i < JsonContainerSize(array); i++)
	{
		const JsonbValue *element = getIthJsonbValueFromContainer(array, i);

		if (element->type != jbvNumeric ||
			!DatumGetBool(DirectFunctionCall2(numeric_eq, NumericGetDatum(element->val.numeric),
											  NumericGetDatum(int64_to_numeric(UNAVAILABLE[i])))))
			return false;
	}
	return true;
}

/* A heartbeat has only times, a transaction's bound a status, and a change of schema its DDL. */
static bool
is_about_no_row(JsonbContainer *payload)
{
	uint32 times = (scd_json_member(payload, "ts_ms").type != jbvNull) +
				   (scd_json_member(payload, "ts_us").type != jbvNull) +
				   (scd_json_member(payload, "ts_ns").type != jbvNull);
	JsonbValue status = scd_json_member(payload, "status");

	return (times > 0 && times == JsonContainerSize(payload)) || scd_json_is(status, "BEGIN") ||
		   scd_json_is(status, "END") || scd_json_container(payload, "tableChanges") != NULL;
}

static ScdEventKind
kind_of(JsonbContainer *payload)
{
	switch (scd_json_letter(payload, "op"))
	{
		case 'c':
		case 'r':
			return SCD_EVENT_INSERT;
		case 'u':
			return SCD_EVENT_UPDATE;
		case 'd':
			return SCD_EVENT_DELETE;
		case 't':
			return SCD_EVENT_TRUNCATE;
		case 'm':
			return SCD_EVENT_NONE;
		default:
			if (!is_about_no_row(payload))
				ereport(
					ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("the document has no \"op\" of Debezium"),
					errhint(
						"Load events that a transformation has flattened without \"envelope\"."));
			return SCD_EVENT_NONE;
	}
}

static TimestampTz
time_of(JsonbContainer *source)
{
	JsonbValue time = scd_json_member(source, "ts_us");
	int64 unit = time.type == jbvNumeric ? 1 : 1000;
	int64 count;

	if (time.type != jbvNumeric)
		time = scd_json_member(source, "ts_ms");
	if (time.type != jbvNumeric)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("the Debezium event has no \"ts_ms\" in its \"source\""));
	count = integer_of(time);
	if (count < 0 || count > END_TIMESTAMP / unit)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("the event's time is out of range"));
	return count * unit + SetEpochTimestamp();
}

/* A binary log is one server's. A snapshot read names none, and so goes with any. */
static uint16
log_of(JsonbContainer *source)
{
	JsonbValue file = scd_json_member(source, "file");
	int64 server = scd_json_integer(source, "server_id");
	int length = file.type == jbvString ? file.val.string.len : 0;

	if (length == 0)
		return SCD_LOG_OTHERS;
	if (server == 0)
		return SCD_LOG_ANY;
	while (length > 0 && isdigit((unsigned char) file.val.string.val[length - 1]))
		length--;
	return SCD_LOG_OTHERS +
		   hash_bytes_extended((unsigned char *) file.val.string.val, length, server) %
			   (PG_UINT16_MAX - SCD_LOG_OTHERS);
}

/* The parts are padded, so that their bytes compare as their numbers do. */
static void
read_position_parts(JsonbContainer *source, ScdPosition *position)
{
	int64 scn = scd_json_integer(source, "scn");
	int64 commit_scn = scd_json_integer(source, "commit_scn");
	StringInfoData offset;

	initStringInfo(&offset);
	for (size_t i = 0; i < lengthof(position_parts); i++)
	{
		JsonbValue part = scd_json_member(source, position_parts[i]);

		if (part.type != jbvNull)
			appendStringInfo(&offset, "%*s", POSITION_PART_WIDTH,
							 text_to_cstring(scd_json_text(&part)));
	}
	if (offset.len == 0)
		return;
	position->log = log_of(source);
	position->visible = Max(scn, commit_scn);
	/* A read that names only a commit has seen it. */
	if (position->flags & SCD_POSITION_SNAPSHOT &&
		(scn != 0 ? commit_scn == 0 : offset.len == POSITION_PART_WIDTH))
	{
		appendStringInfoChar(&offset, '~');
		position->visible += 0 < position->visible && position->visible < PG_INT64_MAX;
	}
	position->offset = DatumGetByteaPP(scd_tiebreak_of(BYTEAOID, CStringGetTextDatum(offset.data)));
}

/*
 * PostgreSQL's "sequence" is a text like ["10","20"]: the last commit that the connector
 * passed, or null, and the LSN. An incremental read has no other position.
 */
static void
read_sequence(JsonbValue sequence, ScdEvent *event)
{
	const char *text = pnstrdup(sequence.val.string.val, sequence.val.string.len);
	const char *second = strchr(text, ',');
	int64 last_commit = strtoll(text + strspn(text, "[\" "), NULL, 10);
	int64 lsn = second ? strtoll(second + strspn(second, ",\" "), NULL, 10) : 0;

	if (lsn == 0)
		return;
	if (event->position.offset == NULL)
		scd_event_set_lsn(event, lsn);
	event->position.visible = Max(last_commit, lsn);
	if (last_commit == 0 && !(event->position.flags & SCD_POSITION_SNAPSHOT))
		event->position.flags |= SCD_POSITION_FIRST;
}

static void
read_position(JsonbContainer *source, ScdEvent *event)
{
	JsonbValue lsn = scd_json_member(source, "lsn");
	JsonbValue sequence = scd_json_member(source, "sequence");

	if (lsn.type == jbvNumeric)
		scd_event_set_lsn(event, integer_of(lsn));
	else
		read_position_parts(source, &event->position);
	if (event->position.log != SCD_LOG_WAL &&
		scd_json_member(source, "event_serial_no").type != jbvNull)
		event->serial_size = POSITION_PART_WIDTH;
	if (sequence.type == jbvString && event->position.log != SCD_LOG_ANY &&
		event->position.log < SCD_LOG_OTHERS)
		read_sequence(sequence, event);
	if (event->position.offset == NULL && event->position.flags & SCD_POSITION_SNAPSHOT)
		event->position.log = SCD_LOG_ANY;
	event->old_row_has_fillers =
		event->position.log == SCD_LOG_WAL || event->position.log == SCD_LOG_NONE;
}

static void
read_snapshot_marker(JsonbContainer *source, ScdEvent *event)
{
	JsonbValue marker = scd_json_member(source, "snapshot");

	event->position.flags = SCD_POSITION_SNAPSHOT;
	event->is_of_whole_table = !scd_json_is(marker, "incremental");
	event->ends_snapshot =
		scd_json_is(marker, "last") || scd_json_is(marker, "last_in_data_collection");
}

static JsonbContainer *
row_of(JsonbContainer *payload, const char *name)
{
	JsonbValue row = scd_json_member(payload, name);

	if (row.type == jbvString ||
		(row.type == jbvNull &&
		 scd_json_is(scd_json_member(scd_json_container(payload, "source"), "connector"),
					 "mongodb")))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("events of Debezium's MongoDB connector are not supported"),
			errhint(
				"Take the document, the time and the order out of each event in a query, and load that without \"envelope\"."));
	return row.type == jbvBinary ? row.val.binary.data : NULL;
}

/* The rows before and after share one. */
static JsonbValue
row_schema_of(JsonbContainer *document)
{
	JsonbContainer *members = scd_json_container(scd_json_container(document, "schema"), "fields");

	for (uint32 i = 0; members && JsonContainerIsArray(members) && i < JsonContainerSize(members);
		 i++)
	{
		const JsonbValue *member = getIthJsonbValueFromContainer(members, i);
		JsonbValue name =
			scd_json_member(member->type == jbvBinary ? member->val.binary.data : NULL, "field");

		if (scd_json_is(name, "before") || scd_json_is(name, "after"))
			return scd_json_member(member->val.binary.data, "fields");
	}
	return (JsonbValue){jbvNull};
}

/* NULL for a tombstone. */
static JsonbContainer *
payload_of(JsonbContainer *document)
{
	JsonbValue payload;

	if (getKeyJsonValueFromContainer(document, "payload", (int) strlen("payload"), &payload) ==
		NULL)
		return document;
	return payload.type == jbvBinary ? payload.val.binary.data
		   : payload.type == jbvNull ? NULL
									 : document;
}

static void
unpack(JsonbContainer *document, ScdEvent *event)
{
	JsonbContainer *payload = payload_of(document);
	JsonbContainer *source;
	JsonbValue sent;

	event->kind = payload ? kind_of(payload) : SCD_EVENT_NONE;
	if (event->kind == SCD_EVENT_NONE)
		return;
	event->old_row = row_of(payload, "before");
	event->new_row = row_of(payload, "after");
	if (payload != document)
		event->row_schema = row_schema_of(document);
	source = scd_json_container(payload, "source");
	event->at = time_of(source);
	if (scd_json_letter(payload, "op") == 'r')
		read_snapshot_marker(source, event);
	read_position(source, event);
	sent = scd_json_member(payload, "ts_ms");
	event->position.sent_ms = sent.type == jbvNumeric ? integer_of(sent) : 0;
	scd_event_name_table(event, source, "db");
	scd_event_name_table(event, source, "schema");
	scd_event_name_table(event, source, "table");
}

const ScdEnvelope scd_debezium = {unpack, "base64", .is_placeholder = is_placeholder,
								  .encodes_numbers = true};

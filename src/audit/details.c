/*
 * details.c
 *		The JSON object that describes a revision in the log.
 */
#include "postgres.h"

#include "access/xact.h"
#include "audit/details.h"
#include "base/json.h"
#include "base/release.h"
#include "base/settings.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

SCD_FUNCTION_INFO(scd_details);

static void
append_name(StringInfo object, const char *name)
{
	appendStringInfo(object, "%s\"%s\": ", object->len > 1 ? ", " : "", name);
}

ScdDetails *
scd_details_begin(void)
{
	ScdDetails *details = palloc(sizeof(ScdDetails));

	details->started_at = GetCurrentTimestamp();
	details->changed_at = DT_NOBEGIN;
	initStringInfo(&details->arguments);
	appendStringInfoChar(&details->arguments, '{');
	return details;
}

ScdDetails *
scd_details_from(Jsonb *arguments)
{
	ScdDetails *details = scd_details_begin();
	const char *text = JsonbToCString(NULL, &arguments->root, 0);

	if (JB_ROOT_IS_OBJECT(arguments))
		appendBinaryStringInfo(&details->arguments, text + 1, (int) strlen(text) - 2);
	return details;
}

void
scd_details_add_text(ScdDetails *details, const char *name, const char *value)
{
	if (value == NULL)
		return;
	append_name(&details->arguments, name);
	escape_json(&details->arguments, value);
}

void
scd_details_add_json(ScdDetails *details, const char *name, const char *value)
{
	append_name(&details->arguments, name);
	appendStringInfoString(&details->arguments, value);
}

void
scd_details_add_time(ScdDetails *details, const char *name, TimestampTz value)
{
	int utc = 0;

	scd_details_add_text(details, name,
						 JsonEncodeDateTime(NULL, TimestampTzGetDatum(value), TIMESTAMPTZOID,
											&utc));
}

static JsonbValue
json_number(Numeric number)
{
	return (JsonbValue){.type = jbvNumeric, .val.numeric = number};
}

static void
push_text(JsonbParseState **object, const char *name, const char *text)
{
	if (text != NULL)
		scd_json_push_member(object, name, scd_json_string(text));
}

/* Built, not parsed, because every statement of plain DML needs one. */
static Datum
describe(JsonbValue arguments, TimestampTz started_at, int chunks)
{
	int64 elapsed = Max(0, GetCurrentTimestamp() - started_at);
	int64 xid = (int64) U64FromFullTransactionId(GetTopFullTransactionId());
	JsonbParseState *object = NULL;

	(void) pushJsonbValue(&object, WJB_BEGIN_OBJECT, NULL);
	scd_json_push_member(&object, "xid", json_number(int64_to_numeric(xid)));
	push_text(&object, "actor", scd_actor_setting[0] ? scd_actor_setting : NULL);
	scd_json_push_member(&object, "chunks",
						 chunks < 0 ? (JsonbValue){.type = jbvNull}
									: json_number(int64_to_numeric(chunks)));
	push_text(&object, "comment", scd_comment[0] ? scd_comment : NULL);
	scd_json_push_member(&object, "arguments", arguments);
	scd_json_push_member(&object, "duration_ms",
						 json_number(int64_div_fast_to_numeric(elapsed, 3)));
	push_text(&object, "session_user", GetUserNameFromId(GetSessionUserId(), true));
	push_text(&object, "application_name", application_name);
	return JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&object, WJB_END_OBJECT, NULL)));
}

static JsonbValue
json_document(Datum jsonb)
{
	JsonbValue document;

	JsonbToJsonbValue(DatumGetJsonbP(jsonb), &document);
	return document;
}

Datum
scd_details_finish(ScdDetails *details, int chunks)
{
	if (details->arguments.len == 1)
		return describe((JsonbValue){.type = jbvObject}, details->started_at, chunks);
	appendStringInfoChar(&details->arguments, '}');
	return describe(json_document(DirectFunctionCall1(jsonb_in,
													  CStringGetDatum(details->arguments.data))),
					details->started_at, chunks);
}

Datum
scd_details(PG_FUNCTION_ARGS)
{
	return describe(json_document(PG_GETARG_DATUM(0)), GetCurrentStatementStartTimestamp(), 0);
}

/*
 * envelope.c
 *		The documents in which a change stream wraps each row.
 */
#include "postgres.h"

#include "base/json.h"
#include "catalog/pg_type.h"
#include "layout/position.h"
#include "utils/builtins.h"
#include "values/envelope.h"

ScdEvent *
scd_envelope_unpack(const ScdEnvelope *envelope, Jsonb *document)
{
	ScdEvent *event = palloc0(sizeof(ScdEvent));

	if (document == NULL || (JB_ROOT_IS_SCALAR(document) &&
							 getIthJsonbValueFromContainer(&document->root, 0)->type == jbvNull))
		return event;
	if (!JB_ROOT_IS_OBJECT(document))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a change event must be a JSON object"));
	event->table.maxlen = NAMEDATALEN;
	event->table.data = palloc0(event->table.maxlen);
	envelope->unpack(&document->root, event);
	return event;
}

JsonbValue
scd_json_member(JsonbContainer *object, const char *name)
{
	JsonbValue value = {jbvNull};

	if (object != NULL && JsonContainerIsObject(object))
		(void) getKeyJsonValueFromContainer(object, name, (int) strlen(name), &value);
	return value;
}

JsonbContainer *
scd_json_container(JsonbContainer *object, const char *name)
{
	JsonbValue value = scd_json_member(object, name);

	return value.type == jbvBinary ? value.val.binary.data : NULL;
}

char
scd_json_letter(JsonbContainer *object, const char *name)
{
	JsonbValue value = scd_json_member(object, name);

	return (char) (value.type == jbvString && value.val.string.len == 1 ? *value.val.string.val
																		: '\0');
}

int64
scd_json_integer(JsonbContainer *object, const char *name)
{
	JsonbValue value = scd_json_member(object, name);

	return value.type == jbvNull ? 0 : pg_strtoint64(text_to_cstring(scd_json_text(&value)));
}

bool
scd_json_is(JsonbValue value, const char *string)
{
	return value.type == jbvString && (size_t) value.val.string.len == strlen(string) &&
		   memcmp(value.val.string.val, string, value.val.string.len) == 0;
}

void
scd_event_set_lsn(ScdEvent *event, int64 lsn)
{
	if (lsn < 0)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("the event's position in the log is out of range"));
	event->position.log = SCD_LOG_WAL;
	event->position.offset = DatumGetByteaPP(scd_tiebreak_of(INT8OID, Int64GetDatum(lsn)));
}

void
scd_event_name_table(ScdEvent *event, JsonbContainer *object, const char *part)
{
	JsonbValue name = scd_json_member(object, part);

	if (name.type != jbvString)
		return;
	if (event->table.len > 0)
		appendStringInfoChar(&event->table, '.');
	appendBinaryStringInfo(&event->table, name.val.string.val, name.val.string.len);
}

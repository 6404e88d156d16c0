/*
 * connect_schema.c
 *		The schema that Kafka Connect's JSON converter puts in each message.
 */
#include "postgres.h"

#include "base/json.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "values/envelope.h"

#define CONNECT "org.apache.kafka.connect.data."
#define DATA "io.debezium.data."
#define TIME "io.debezium.time."

/* The logical types, and then those that they are made of. */
static const ScdConnectType known_types[] = {
	{NUMERICOID, SCD_ENCODING_DECIMAL, .field = CONNECT "Decimal"},
	{DATEOID, SCD_ENCODING_EPOCH, "epoch_days", .field = CONNECT "Date"},
	{TIMEOID, SCD_ENCODING_EPOCH, "epoch_ms", .field = CONNECT "Time"},
	{TIMESTAMPOID, SCD_ENCODING_EPOCH, "epoch_ms", .field = CONNECT "Timestamp"},
	{NUMERICOID, SCD_ENCODING_DECIMAL, .field = DATA "VariableScaleDecimal"},
	{VARBITOID, SCD_ENCODING_BITS, .field = DATA "Bits"},
	{JSONBOID, .field = DATA "Json"},
	{UUIDOID, .field = DATA "Uuid"},
	{DATEOID, SCD_ENCODING_EPOCH, "epoch_days", .field = TIME "Date"},
	{TIMEOID, SCD_ENCODING_EPOCH, "epoch_ms", .field = TIME "Time"},
	{TIMEOID, SCD_ENCODING_EPOCH, "epoch_us", .field = TIME "MicroTime"},
	{TIMEOID, SCD_ENCODING_EPOCH, "epoch_ns", .field = TIME "NanoTime"},
	{TIMESTAMPOID, SCD_ENCODING_EPOCH, "epoch_ms", .field = TIME "Timestamp"},
	{TIMESTAMPOID, SCD_ENCODING_EPOCH, "epoch_us", .field = TIME "MicroTimestamp"},
	{TIMESTAMPOID, SCD_ENCODING_EPOCH, "epoch_ns", .field = TIME "NanoTimestamp"},
	{INTERVALOID, SCD_ENCODING_EPOCH, "epoch_us", .field = TIME "MicroDuration"},
	{INTERVALOID, SCD_ENCODING_EPOCH, "epoch_ns", .field = TIME "NanoDuration"},
	{INTERVALOID, .field = TIME "Interval"},
	{TIMETZOID, .field = TIME "ZonedTime"},
	{TIMESTAMPTZOID, .field = TIME "ZonedTimestamp"},
	{DATEOID, SCD_ENCODING_WALL, .field = TIME "IsoDate"},
	{TIMEOID, SCD_ENCODING_WALL, .field = TIME "IsoTime"},
	{TIMESTAMPOID, SCD_ENCODING_WALL, .field = TIME "IsoTimestamp"},
	{DATEOID, SCD_ENCODING_PARTS, .field = TIME "StructuredDate"},
	{TIMEOID, SCD_ENCODING_PARTS, .field = TIME "StructuredTime"},
	{TIMETZOID, SCD_ENCODING_PARTS, .field = TIME "StructuredZonedTime"},
	{TIMESTAMPOID, SCD_ENCODING_PARTS, .field = TIME "StructuredTimestamp"},
	{TIMESTAMPTZOID, SCD_ENCODING_PARTS, .field = TIME "StructuredZonedTimestamp"},
	{INTERVALOID, SCD_ENCODING_PARTS, .field = TIME "StructuredDuration"},
	{BOOLOID, .field = "boolean"},
	{INT2OID, .field = "int8"},
	{INT2OID, .field = "int16"},
	{INT4OID, .field = "int32"},
	{INT8OID, .field = "int64"},
	{FLOAT4OID, .field = "float"},
	{FLOAT8OID, .field = "double"},
	{TEXTOID, .field = "string"},
	{BYTEAOID, SCD_ENCODING_BYTES, .field = "bytes"},
};

typedef struct Known
{
	void *bytes;
	int size;
	List *types;
} Known;

static ScdConnectType *
read_type(JsonbContainer *schema)
{
	JsonbValue name = scd_json_member(schema, "name");
	JsonbValue base = scd_json_member(schema, "type");
	JsonbValue field = scd_json_member(schema, "field");
	ScdConnectType *type = palloc(sizeof(ScdConnectType));
	size_t i = 0;

	check_stack_depth();
	while (i < lengthof(known_types) && !scd_json_is(name, known_types[i].field) &&
		   !scd_json_is(base, known_types[i].field))
		i++;
	*type = i < lengthof(known_types) ? known_types[i] : (ScdConnectType){JSONBOID};
	type->field = field.type == jbvString ? text_to_cstring(scd_json_text(&field)) : "";
	type->preset = scd_json_member(schema, "default");
	if (type->encoding == SCD_ENCODING_DECIMAL || type->encoding == SCD_ENCODING_BITS)
		type->parameter =
			scd_json_integer(scd_json_container(schema, "parameters"),
							 type->encoding == SCD_ENCODING_BITS ? "length" : "scale");
	if (scd_json_is(base, "array"))
	{
		type->items = read_type(scd_json_container(schema, "items"));
		type->type = type->items->items ? type->items->type : get_array_type(type->items->type);
	}
	return type;
}

static int
compare_as_keys(const ListCell *a, const ListCell *b)
{
	const char *left = ((const ScdConnectType *) lfirst(a))->field;
	const char *right = ((const ScdConnectType *) lfirst(b))->field;

	return strlen(left) != strlen(right) ? (strlen(left) > strlen(right) ? 1 : -1)
										 : strcmp(left, right);
}

List *
scd_connect_schema(ScdConnectSchemas *schemas, const JsonbValue *fields)
{
	MemoryContext caller;
	Known *known;

	if (fields->type != jbvBinary || !JsonContainerIsArray(fields->val.binary.data))
		return NIL;
	for (int i = list_length(schemas->known) - 1; i >= 0; i--)
	{
		known = list_nth(schemas->known, i);
		if (known->size == fields->val.binary.len &&
			memcmp(known->bytes, fields->val.binary.data, known->size) == 0)
			return known->types;
	}
	caller = MemoryContextSwitchTo(schemas->context);
	known = palloc(sizeof(Known));
	*known = (Known){palloc(fields->val.binary.len), fields->val.binary.len};
	memcpy(known->bytes, fields->val.binary.data, known->size);
	for (uint32 i = 0; i < JsonContainerSize(fields->val.binary.data); i++)
	{
		const JsonbValue *field = getIthJsonbValueFromContainer(known->bytes, i);

		known->types = lappend(known->types,
							   read_type(field->type == jbvBinary ? field->val.binary.data : NULL));
	}
	list_sort(known->types, compare_as_keys);
	schemas->known = lappend(schemas->known, known);
	MemoryContextSwitchTo(caller);
	return known->types;
}

const ScdConnectType *
scd_connect_type(const List *schema, const JsonbValue *name, int ordinal)
{
	for (int i = 0; i < list_length(schema); i++)
	{
		const ScdConnectType *type = list_nth(schema, (ordinal + i) % list_length(schema));

		if (scd_json_is(*name, type->field))
			return type;
	}
	return NULL;
}

/*
 * connect_values.c
 *		The values that Debezium encodes, as JSON that the reader of values takes.
 *
 * A number becomes a JSON number, and a time its ISO text. So a column may have any
 * type that the source's own value would fit. A column's format outranks the schema.
 */
#include "postgres.h"

#include <math.h>

#include "base/json.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "values/connect.h"
#include "values/envelope.h"

#define SCHEMA_HINT "Have the connector's converter write the schema (schemas.enable)"
#define MILLISECOND_DIGITS 13
/* As days since 1970, a smaller number is hardly a date. */
#define LEAST_EPOCH 1000

static char *
text_of(const JsonbValue *value)
{
	return text_to_cstring(scd_json_text(value));
}

static bool
is_base64(const JsonbValue *value)
{
	int length = value->type == jbvString ? value->val.string.len : 0;

	if (length == 0 || length % 4 != 0)
		return false;
	for (int i = 0; i < length; i++)
	{
		unsigned char c = value->val.string.val[i];

		if (IS_HIGHBIT_SET(c) ||
			(!isalnum(c) && c != '+' && c != '/' && (c != '=' || i < length - 2)))
			return false;
	}
	return true;
}

static const bytea *
bytes_of(JsonbValue value)
{
	if (value.type != jbvString)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("the value is not in base64"));
	return DatumGetByteaPP(DirectFunctionCall2(binary_decode,
											   PointerGetDatum(scd_json_text(&value)),
											   CStringGetTextDatum("base64")));
}

static Datum
number(int64 value)
{
	return NumericGetDatum(int64_to_numeric(value));
}

static JsonbValue
decimal_of(const bytea *bytes, int64 scale)
{
	const uint8 *digits = (const uint8 *) VARDATA_ANY(bytes);
	Size size = VARSIZE_ANY_EXHDR(bytes);
	int64 head = size > 0 && digits[0] > PG_INT8_MAX ? -1 : 0;
	Size done = 0;
	Datum value;

	for (; done < Min(size, sizeof(int64) - 1); done++)
		head = head * 256 + digits[done];
	for (value = number(head); done < size; done++)
	{
		CHECK_FOR_INTERRUPTS();
		value =
			DirectFunctionCall2(numeric_add, DirectFunctionCall2(numeric_mul, value, number(256)),
								number(digits[done]));
	}
	value = DirectFunctionCall2(numeric_mul, value,
								scd_number_read(psprintf("1e%s%llu", scale > 0 ? "-" : "",
														 (unsigned long long) (scale > 0
																				   ? (uint64) scale
																				   : -(uint64)
																						 scale))));
	return (JsonbValue){jbvNumeric, .val.numeric = DatumGetNumeric(value)};
}

/* A string of bits without a declared length has lost its leading zeros. */
static JsonbValue
bits_of(const bytea *bytes, int64 length)
{
	const uint8 *bits = (const uint8 *) VARDATA_ANY(bytes);
	int64 given = (int64) VARSIZE_ANY_EXHDR(bytes) * BITS_PER_BYTE;
	bool is_varying = length <= 0 || length >= PG_INT32_MAX;
	StringInfoData text;

	initStringInfo(&text);
	for (int64 i = (is_varying ? given : length) - 1; i >= 0; i--)
	{
		bool is_set = i < given && (bits[i / BITS_PER_BYTE] & 1 << i % BITS_PER_BYTE) != 0;

		if (is_set || text.len > 0 || !is_varying)
			appendStringInfoChar(&text, is_set ? '1' : '0');
	}
	return scd_json_string(text.data);
}

/* MySQL's TIME is a duration too. */
static JsonbValue
epoch_of(const ScdConnectType *type, const JsonbValue *value, Oid wanted)
{
	ScdNotation *format = scd_notation_named(type->unit, type->field);
	Oid kind = type->type == TIMEOID && wanted == INTERVALOID ? INTERVALOID : type->type;
	Datum time;

	scd_notation_aim(format, kind, true);
	time = format->read(format, text_of(value));
	if (kind == INTERVALOID)
		return scd_json_string(psprintf("%lld microseconds",
										(long long) DatumGetIntervalP(time)->time));
	return scd_json_string(JsonEncodeDateTime(NULL,
											  kind == DATEOID
												  ? DirectFunctionCall1(timestamp_date, time)
												  : time,
											  kind, NULL));
}

#define PART(name) ((long long) scd_json_integer(parts, name))

static JsonbValue
time_of_parts(Oid type, JsonbContainer *parts)
{
	JsonbValue special = scd_json_member(parts, "specialValue");
	long long offset = PART("offsetSeconds") % SECS_PER_DAY;
	long long year = PART("year");
	StringInfoData text;

	if (special.type != jbvNull)
		return scd_json_is(special, "POSITIVE_INFINITY")   ? scd_json_string("infinity")
			   : scd_json_is(special, "NEGATIVE_INFINITY") ? scd_json_string("-infinity")
														   : special;
	if (type == INTERVALOID)
		return scd_json_string(psprintf(
			"%+lld years %+lld months %+lld days %+lld hours %+lld minutes %+lld seconds %+lld microseconds",
			PART("years"), PART("months"), PART("days"), PART("hours"), PART("minutes"),
			PART("seconds"), PART("nanos") / 1000));
	initStringInfo(&text);
	if (type != TIMEOID && type != TIMETZOID)
		appendStringInfo(&text, "%04llu-%02lld-%02lld%s",
						 year > 0 ? year : 1 - (unsigned long long) year, PART("month"),
						 PART("day"), type == DATEOID ? "" : "T");
	if (type != DATEOID)
		appendStringInfo(&text, "%02lld:%02lld:%02lld.%09lld", PART("hour"), PART("minute"),
						 PART("second"), PART("nanos"));
	if (type == TIMETZOID || type == TIMESTAMPTZOID)
		appendStringInfo(&text, "%c%02lld:%02lld:%02lld", offset < 0 ? '-' : '+',
						 llabs(offset) / SECS_PER_HOUR,
						 llabs(offset) / SECS_PER_MINUTE % MINS_PER_HOUR,
						 llabs(offset) % SECS_PER_MINUTE);
	if (type != TIMEOID && type != TIMETZOID && year <= 0)
		appendStringInfoString(&text, " BC");
	return scd_json_string(text.data);
}

static void
append_quoted(StringInfo text, const JsonbValue *value)
{
	appendStringInfoChar(text, '"');
	for (const char *c = text_of(value); *c != '\0'; c++)
		appendStringInfo(text, *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
	appendStringInfoChar(text, '"');
}

/* It comes as a map, or as the text of one. */
static JsonbValue
hstore_of(JsonbValue value)
{
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	StringInfoData text;

	if (value.type == jbvString && value.val.string.len > 0 && *value.val.string.val == '{')
		JsonbToJsonbValue(DatumGetJsonbP(DirectFunctionCall1(jsonb_in,
															 CStringGetDatum(text_of(&value)))),
						  &value);
	if (value.type != jbvBinary || !JsonContainerIsObject(value.val.binary.data))
		return value;
	initStringInfo(&text);
	iterator = JsonbIteratorInit(value.val.binary.data);
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		if (token != WJB_KEY && token != WJB_VALUE)
			continue;
		appendStringInfoString(&text, token == WJB_VALUE ? "=>" : text.len > 0 ? "," : "");
		if (value.type == jbvNull)
			appendStringInfoString(&text, "NULL");
		else
			append_quoted(&text, &value);
	}
	return scd_json_string(text.data);
}

/* PostgreSQL would read some of these, as seconds or as digits of a date. */
static void
refuse_bare_time(Oid type, const JsonbValue *value)
{
	const char *unit = type == DATEOID ? "epoch_days" : "epoch_us";

	/* In microseconds, it would be before May 1970. */
	if ((type == TIMESTAMPOID || type == TIMESTAMPTZOID) &&
		strlen(text_of(value)) <= MILLISECOND_DIGITS)
		unit = "epoch_ms";
	ereport(
		ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT),
		errmsg("a number does not tell its unit of time"),
		errhint(
			SCHEMA_HINT
			", or give the column \"%s\" in \"formats\", or the unit that the connector is set to.",
			unit));
}

/* What the column's type, with that of its elements, needs to know. */
typedef struct Wanted
{
	Oid type;
	char category;
	bool has_format;
} Wanted;

static JsonbValue
decode_number(const ScdConnectType *type, JsonbValue value, Wanted wanted)
{
	if (value.type == jbvBinary &&
		scd_json_member(value.val.binary.data, "scale").type == jbvNumeric)
		return decimal_of(bytes_of(scd_json_member(value.val.binary.data, "value")),
						  scd_json_integer(value.val.binary.data, "scale"));
	if (value.type == jbvString && type != NULL && type->encoding == SCD_ENCODING_DECIMAL)
		return decimal_of(bytes_of(value), type->parameter);
	if (scd_json_is(value, "POSITIVE_INFINITY") || scd_json_is(value, "NEGATIVE_INFINITY"))
		return scd_json_string(*value.val.string.val == 'P' ? "Infinity" : "-Infinity");
	if (!wanted.has_format && (type == NULL || type->encoding != SCD_ENCODING_PLAIN) &&
		is_base64(&value) && !scd_json_is(value, "Infinity"))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
			errmsg("\"%s\" may be a number's bytes in base64", text_of(&value)),
			errhint(
				SCHEMA_HINT
				". Or set its decimal.handling.mode to string, and give the column \"decimal_point\" in \"formats\"."));
	return value;
}

static JsonbValue
decode(const ScdConnectType *type, JsonbValue value, Wanted wanted)
{
	ScdEncoding encoding = type ? type->encoding : SCD_ENCODING_PLAIN;

	if (value.type == jbvNull || wanted.type == BYTEAOID)
		return value;
	if (value.type == jbvBinary && JsonContainerIsArray(value.val.binary.data))
	{
		JsonbParseState *array = NULL;

		check_stack_depth();
		(void) pushJsonbValue(&array, WJB_BEGIN_ARRAY, NULL);
		for (uint32 i = 0; i < JsonContainerSize(value.val.binary.data); i++)
		{
			JsonbValue item =
				decode(type ? type->items : NULL,
					   *getIthJsonbValueFromContainer(value.val.binary.data, i), wanted);

			(void) pushJsonbValue(&array, WJB_ELEM, &item);
		}
		JsonbToJsonbValue(JsonbValueToJsonb(pushJsonbValue(&array, WJB_END_ARRAY, NULL)), &value);
		return value;
	}
	if (encoding == SCD_ENCODING_DECIMAL || wanted.category == TYPCATEGORY_NUMERIC)
		return decode_number(type, value, wanted);
	if (wanted.has_format)
		return value;
	if (encoding == SCD_ENCODING_EPOCH && value.type == jbvNumeric)
		return epoch_of(type, &value, wanted.type);
	if (encoding == SCD_ENCODING_PARTS && value.type == jbvBinary)
		return time_of_parts(type->type, value.val.binary.data);
	if (encoding == SCD_ENCODING_BITS)
		return bits_of(bytes_of(value), type->parameter);
	if (encoding == SCD_ENCODING_WALL && value.type == jbvString && value.val.string.len > 0)
		value.val.string.len -= value.val.string.val[value.val.string.len - 1] == 'Z';
	if (value.type == jbvNumeric &&
		(wanted.category == TYPCATEGORY_DATETIME || wanted.category == TYPCATEGORY_TIMESPAN))
		refuse_bare_time(wanted.type, &value);
	if (wanted.category == TYPCATEGORY_BITSTRING && value.type == jbvBool)
		return scd_json_string(value.val.boolean ? "1" : "0");
	if (wanted.category == TYPCATEGORY_BITSTRING && type == NULL && is_base64(&value))
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("\"%s\" may be bits in base64", text_of(&value)), errhint(SCHEMA_HINT "."));
	/* An extension's type has no fixed OID. */
	if (wanted.category == TYPCATEGORY_USER && wanted.type >= FirstNormalObjectId)
	{
		Oid input;
		Oid parameter;

		getTypeInputInfo(wanted.type, &input, &parameter);
		if (strcmp(get_func_name(input), "hstore_in") == 0)
			return hstore_of(value);
	}
	return value;
}

JsonbValue
scd_connect_decode(const ScdConnectType *type, JsonbValue value, const ScdConversion *conversion)
{
	Wanted wanted = {conversion->type, conversion->category, conversion->manner.format != NULL};
	bool is_preferred;

	if (wanted.category == TYPCATEGORY_ARRAY && value.type == jbvBinary)
	{
		wanted.type = getBaseType(get_element_type(wanted.type));
		get_type_category_preferred(wanted.type, &wanted.category, &is_preferred);
	}
	return decode(type, value, wanted);
}

bool
scd_connect_may_be_encoded(const JsonbValue *value)
{
	const char *text = value->type == jbvString || value->type == jbvNumeric ? text_of(value) : "";

	if (value->type == jbvNumeric)
		return strchr(text, '.') == NULL && fabs(strtod(text, NULL)) >= LEAST_EPOCH;
	if (value->type == jbvBinary && JsonContainerIsArray(value->val.binary.data))
	{
		check_stack_depth();
		return JsonContainerSize(value->val.binary.data) > 0 &&
			   scd_connect_may_be_encoded(getIthJsonbValueFromContainer(value->val.binary.data, 0));
	}
	if (value->type == jbvBinary)
		return scd_json_member(value->val.binary.data, "scale").type == jbvNumeric;
	/* A word is base64 too, but bytes seldom spell one. */
	return is_base64(value) && text[1 + strspn(text + 1, "abcdefghijklmnopqrstuvwxyz")] != '\0';
}

bool
scd_connect_is_filler(const ScdConnectType *type, const JsonbValue *value)
{
	static const char *const fillers[] = {"",
										  "0",
										  "false",
										  "[]",
										  "{}",
										  "0.0",
										  "AA==",
										  "1970-01-01Z",
										  "00:00:00Z",
										  "1970-01-01T00:00:00Z",
										  "1970-01-01T00:00:00.000000Z",
										  "{\"scale\": 0, \"value\": \"AA==\"}"};
	const char *text = value->type == jbvNull ? "" : text_of(value);

	for (size_t i = 0; i < lengthof(fillers); i++)
		if (strcmp(text, fillers[i]) == 0)
			return true;
	return type != NULL && type->preset.type != jbvNull &&
		   strcmp(text, text_of(&type->preset)) == 0;
}

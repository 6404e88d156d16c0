/*
 * tiebreak.c
 *		Tiebreaks of every type, as bytea values that sort as the tiebreaks do.
 *
 * Marks store this form, so it never changes. It is a class, and then:
 *
 *	BELOW, ABOVE	the count and the digits of the floor, inverted if that is negative
 *	NARROW			the floor as a bigint, in network order, with its sign inverted
 *	BYTES			the bytes
 *	POSITION		see position.c
 *
 * A number ends with the digits by which it exceeds its floor. Times and
 * positions in the log are narrow numbers.
 */
#include "postgres.h"

#include "base/compat.h"
#include "catalog/pg_type.h"
#include "layout/position.h"
#include "libpq/pqformat.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"
#include "utils/numeric.h"
#include "utils/pg_lsn.h"

#define CLASS_BELOW '<'
#define CLASS_NARROW '='
#define CLASS_ABOVE '>'
#define CLASS_BYTES 'b'

#define SIGN_BIT (UINT64CONST(1) << 63)
#define NARROW_SIZE (1 + sizeof(uint64))
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define SPACE " \t\n\r\f\v"

typedef struct Bytes
{
	const char *data;
	Size size;
} Bytes;

static Bytes
bytes_of(Datum value)
{
	const bytea *bytes = DatumGetByteaPP(value);

	return (Bytes){VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes)};
}

static Datum
make(char class, Bytes rest)
{
	bytea *result = palloc(VARHDRSZ + 1 + rest.size);

	SET_VARSIZE(result, VARHDRSZ + 1 + rest.size);
	*VARDATA(result) = class;
	memcpy(VARDATA(result) + 1, rest.data, rest.size);
	return PointerGetDatum(result);
}

static Datum
of_unsigned(uint64 value)
{
	uint64 bytes = pg_hton64(value);

	return make(CLASS_NARROW, (Bytes){(char *) &bytes, sizeof(bytes)});
}

static bool
is_less(Datum a, Datum b)
{
	return DatumGetBool(DirectFunctionCall2(numeric_lt, a, b));
}

static Datum
of_numeric(Datum value)
{
	Datum floor = DirectFunctionCall1(numeric_floor, value);
	const char *fraction;
	char class = CLASS_NARROW;
	StringInfoData rest;

	if (numeric_is_nan(DatumGetNumeric(value)) || numeric_is_inf(DatumGetNumeric(value)))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("a tiebreak must be a finite number"));
	if (is_less(floor, NumericGetDatum(int64_to_numeric(PG_INT64_MIN))))
		class = CLASS_BELOW;
	else if (is_less(NumericGetDatum(int64_to_numeric(PG_INT64_MAX)), floor))
		class = CLASS_ABOVE;

	initStringInfo(&rest);
	if (class == CLASS_NARROW)
		pq_sendint64(&rest,
					 (uint64) DatumGetInt64(DirectFunctionCall1(numeric_int8, floor)) ^ SIGN_BIT);
	else
	{
		const char *digits = numeric_normalize(DatumGetNumeric(floor)) + (class == CLASS_BELOW);

		pq_sendint32(&rest, strlen(digits));
		appendStringInfoString(&rest, digits);
		for (int i = 0; class == CLASS_BELOW && i < rest.len; i++)
			rest.data[i] = (char) ~rest.data[i];
	}
	fraction = numeric_normalize(DatumGetNumeric(DirectFunctionCall2(numeric_sub, value, floor)));
	if (strcmp(fraction, "0") != 0)
		appendStringInfoString(&rest, fraction + strlen("0."));
	return make(class, (Bytes){rest.data, rest.len});
}

/* Returns what follows one or more of these characters; NULL if there is none, or no text. */
static const char *
skip(const char *text, const char *characters, Size most)
{
	Size count = text ? strspn(text, characters) : 0;

	return count > 0 && count <= most ? text + count : NULL;
}

static Datum
of_text(Datum value)
{
	const char *string = TextDatumGetCString(value);
	const char *start = string + strspn(string, SPACE);
	const char *digits = start + (*start == '-' || *start == '+');
	const char *end = skip(digits, DIGITS, SIZE_MAX);

	/* Any 18 digits fit a bigint. */
	if (end != NULL && *end == '\0' && end - digits <= 18)
		return of_unsigned((uint64) strtoll(start, NULL, 10) ^ SIGN_BIT);
	if (end != NULL && *end == '.')
		end = skip(end + 1, DIGITS, SIZE_MAX);
	if (end != NULL && end[strspn(end, SPACE)] == '\0')
		return of_numeric(DirectFunctionCall3(numeric_in, CStringGetDatum(string),
											  ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
	end = skip(string, HEX_DIGITS, 8);
	end = end != NULL && *end == '/' ? skip(end + 1, HEX_DIGITS, 8) : NULL;
	if (end != NULL && *end == '\0')
		return of_unsigned(DatumGetLSN(DirectFunctionCall1(pg_lsn_in, CStringGetDatum(string))));
	return make(CLASS_BYTES, bytes_of(value));
}

Datum
scd_tiebreak_of(Oid type, Datum value)
{
	switch (type)
	{
		case INT8OID:
		case TIMESTAMPTZOID:
			return of_unsigned((uint64) DatumGetInt64(value) ^ SIGN_BIT);
		case PG_LSNOID:
			return of_unsigned(DatumGetLSN(value));
		case NUMERICOID:
			return of_numeric(value);
		case TEXTOID:
			return of_text(value);
		case BYTEAOID:
			return make(CLASS_BYTES, bytes_of(value));
		default:
			elog(ERROR, "type %u is no tiebreak", type);
	}
}

NullableDatum
scd_tiebreak_narrow(NullableDatum tiebreak)
{
	Bytes bytes = tiebreak.isnull ? (Bytes){0} : bytes_of(tiebreak.value);
	uint64 value;

	if (bytes.size != NARROW_SIZE || *bytes.data != CLASS_NARROW)
		return (NullableDatum){.isnull = true};
	memcpy(&value, bytes.data + 1, sizeof(value));
	return (NullableDatum){Int64GetDatum((int64) (pg_ntoh64(value) ^ SIGN_BIT)), false};
}

/* Hexadecimal text of a fixed width now and then has no letter, and was taken for a number. */
static Bytes
as_text_like(NullableDatum number, Bytes text)
{
	NullableDatum narrow = scd_tiebreak_narrow(number);
	Bytes digits = bytes_of(number.value);
	const Size head = 1 + sizeof(uint32);
	StringInfoData padded;

	if (!narrow.isnull && DatumGetInt64(narrow.value) >= 0)
	{
		digits.data = psprintf(INT64_FORMAT, DatumGetInt64(narrow.value));
		digits.size = strlen(digits.data);
	}
	else if (digits.size > head && *digits.data == CLASS_ABOVE)
		digits = (Bytes){digits.data + head, digits.size - head};
	else
		return digits;
	initStringInfo(&padded);
	appendStringInfoChar(&padded, CLASS_BYTES);
	while (padded.len + digits.size < text.size)
		appendStringInfoChar(&padded, '0');
	appendBinaryStringInfo(&padded, digits.data, (int) digits.size);
	return (Bytes){padded.data, padded.len};
}

static bool
is_bytes(Bytes tiebreak)
{
	return tiebreak.size > 0 && *tiebreak.data == CLASS_BYTES;
}

bool
scd_tiebreak_is_text(Datum tiebreak)
{
	return is_bytes(bytes_of(tiebreak));
}

int
scd_tiebreak_compare_plain(Datum first, Datum second)
{
	NullableDatum a = {first};
	NullableDatum b = {second};
	Bytes left = bytes_of(first);
	Bytes right = bytes_of(second);
	int order;

	if (is_bytes(left) && !is_bytes(right))
		right = as_text_like(b, left);
	else if (is_bytes(right) && !is_bytes(left))
		left = as_text_like(a, right);
	order = memcmp(left.data, right.data, Min(left.size, right.size));
	return order != 0 ? (order > 0) - (order < 0)
					  : (left.size > right.size) - (left.size < right.size);
}

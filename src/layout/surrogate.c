/*
 * surrogate.c
 *		Deterministic surrogate keys.
 *
 * The key is its parts, encoded one after the other. Users store it, so the
 * encoding never changes:
 *
 *	integers, dates, times	8 bytes, big-endian, with the sign bit flipped
 *	uuid					its 16 bytes
 *	text					its UTF-8 bytes and a zero byte
 *
 * No part is a prefix of another of its type, so keys sort as their parts do.
 */
#include "postgres.h"

#include "base/release.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "layout/surrogate.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

SCD_FUNCTION_INFO(scd_surrogate);

static void
append_integer(StringInfo key, int64 value)
{
	pq_sendint64(key, (uint64) value ^ (UINT64CONST(1) << 63));
}

static void
append_text(StringInfo key, Datum value)
{
	const char *string = TextDatumGetCString(value);
	const char *utf8 = GetDatabaseEncoding() == PG_SQL_ASCII
						   ? string
						   : pg_server_to_any(string, (int) strlen(string), PG_UTF8);

	appendStringInfoString(key, utf8);
	appendStringInfoChar(key, '\0');
}

static void
append_part(StringInfo key, Oid type, Datum value)
{
	Oid base_type;

	switch (type)
	{
		case INT2OID:
			append_integer(key, DatumGetInt16(value));
			break;
		case INT4OID:
		case DATEOID:
			append_integer(key, DatumGetInt32(value));
			break;
		case INT8OID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			append_integer(key, DatumGetInt64(value));
			break;
		case UUIDOID:
			appendBinaryStringInfo(key, (const char *) DatumGetUUIDP(value)->data, UUID_LEN);
			break;
		case TEXTOID:
		case VARCHAROID:
			append_text(key, value);
			break;
		case BPCHAROID:
			append_text(key, DirectFunctionCall1(rtrim1, value));
			break;
		default:
			base_type = getBaseType(type);
			if (base_type == type)
				ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("a deterministic surrogate key cannot be made from type %s",
							   format_type_be(type)),
						errhint("Use integers, text, uuid, date or timestamptz, or register the "
								"dimension with surrogate => 'identity'."));
			append_part(key, base_type, value);
	}
}

Datum
scd_surrogate_of(const ScdDimension *dim, const ScdRow *row)
{
	StringInfoData key;
	bytea *encoded;
	Datum result;

	pq_begintypsend(&key);
	for (int i = 0; i < dim->key.count; i++)
		append_part(&key, dim->columns[dim->key.positions[i]].type,
					row->values[dim->key.positions[i]]);
	if (dim->has_history)
		append_part(&key, dim->period.type, row->values[dim->period.from]);

	/* The buffer is a kilobyte, and a batch holds thousands of keys. */
	encoded = pq_endtypsend(&key);
	result = PointerGetDatum(DatumGetByteaPCopy(PointerGetDatum(encoded)));
	pfree(encoded);
	return result;
}

Datum
scd_surrogate(PG_FUNCTION_ARGS)
{
	Datum *values;
	Oid *types;
	bool *nulls;
	int count = extract_variadic_args(fcinfo, 0, true, &values, &types, &nulls);
	StringInfoData key;

	pq_begintypsend(&key);
	for (int i = 0; i < count; i++)
	{
		if (nulls[i])
			PG_RETURN_NULL();
		append_part(&key, types[i], values[i]);
	}
	PG_RETURN_BYTEA_P(pq_endtypsend(&key));
}

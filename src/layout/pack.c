/*
 * pack.c
 *		Writes and reads packed marks, whose form pack.h describes.
 *
 * An owner can write to the state table, so nothing in a pack is taken on trust.
 */
#include "postgres.h"

#include "base/release.h"
#include "catalog/pg_type.h"
#include "common/string.h"
#include "funcapi.h"
#include "layout/pack.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

SCD_FUNCTION_INFO(scd_marks_of_pack);

#define FNV_OFFSET 2166136261U
#define FNV_PRIME 16777619U

/* A byte of a number has seven bits, and says whether more follow. */
#define GROUP_BITS 7
#define HAS_MORE 0x80

typedef struct KeyType
{
	Oid type;
	PGFunction input;
	PGFunction output; /* NULL where that would depend on a setting, or on the scale */
} KeyType;

static const KeyType key_types[] = {{INT8OID, int8in, int8out},	  {INT4OID, int4in, int4out},
									{TEXTOID, textin, textout},	  {VARCHAROID, textin, textout},
									{UUIDOID, uuid_in, uuid_out}, {INT2OID, int2in, int2out},
									{NUMERICOID, numeric_in},	  {DATEOID, date_in},
									{TIMESTAMPOID, timestamp_in}, {TIMESTAMPTZOID, timestamptz_in}};

static char *
spell(const KeyType *type, Datum value)
{
	if (type->output != NULL)
		return DatumGetCString(DirectFunctionCall1(type->output, value));
	if (type->type == NUMERICOID)
		return numeric_normalize(DatumGetNumeric(value));
	return JsonEncodeDateTime(NULL, value, type->type, &(int){0});
}

/* Another type than the column's if that is never packed. */
static const KeyType *
key_type(const ScdDimension *dim, int index)
{
	const KeyType *type = key_types;

	while (type->type != dim->columns[dim->key.positions[index]].type &&
		   type < key_types + lengthof(key_types) - 1)
		type++;
	return type;
}

bool
scd_can_pack(const ScdDimension *dim)
{
	for (int i = 0; i < dim->key.count; i++)
	{
		const ScdColumn *column = &dim->columns[dim->key.positions[i]];

		if (key_type(dim, i)->type != column->type ||
			(OidIsValid(column->collation) && !get_collation_isdeterministic(column->collation)))
			return false;
	}
	return true;
}

/* Other text than ASCII would change in a dump to another encoding, and the pack would not. */
ScdPackKey
scd_pack_key(const ScdDimension *dim, const ScdRow *row)
{
	char *key = NULL;
	int size = 0;

	for (int i = 0; i < dim->key.count; i++)
	{
		char *column = spell(key_type(dim, i), row->values[dim->key.positions[i]]);
		int length = (int) strlen(column) + 1;

		if (!pg_is_ascii(column))
			return (ScdPackKey){"", 0};
		if (key != NULL)
		{
			key = repalloc(key, size + length);
			memcpy(key + size, column, length);
		}
		else
			key = column;
		size += length;
	}
	return (ScdPackKey){key, size};
}

static void
require_well_formed(bool well_formed)
{
	if (!well_formed)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION), errmsg("packed marks are malformed"),
				errhint("scd_prune removes marks."));
}

ScdRow *
scd_pack_mark(const ScdDimension *dim, const ScdPackReader *reader, ScdRow *mark)
{
	const char *column = reader->key.text;

	mark = mark ? mark : scd_row_make(SCD_MARK_COLUMNS(dim));
	for (int i = 0; i < dim->key.count; column += strlen(column) + 1, i++)
	{
		const KeyType *type = key_type(dim, i);

		require_well_formed(type->type == dim->columns[dim->key.positions[i]].type &&
							pg_is_ascii(column));
		scd_row_set(mark, i,
					DirectFunctionCall3(type->input, CStringGetDatum(column),
										ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
	}
	scd_row_set(mark, SCD_MARK_AT(dim), TimestampTzGetDatum(reader->time));
	return mark;
}

int
scd_pack_bucket(ScdPackKey key, int buckets)
{
	uint32 hash = FNV_OFFSET;

	for (int i = 0; i < key.size; i++)
		hash = (hash ^ (uint8) key.text[i]) * FNV_PRIME;
	return (int) (hash % (uint32) buckets);
}

char *
scd_pack_name(int buckets, int bucket)
{
	return buckets == SCD_MOST_BUCKETS ? psprintf(SCD_PACKED ":%d", bucket)
									   : psprintf(SCD_PACKED ":%d/%d", bucket, buckets);
}

bool
scd_pack_is_empty(const ScdRow *pack)
{
	return VARSIZE_ANY_EXHDR(DatumGetByteaPP(pack->values[SCD_STATE_PACKED])) == 0;
}

ScdPackReader
scd_pack_open(Datum packed, int key_columns)
{
	const bytea *bytes = DatumGetByteaPP(packed);

	CHECK_FOR_INTERRUPTS();
	return (ScdPackReader){key_columns, VARDATA_ANY(bytes),
						   VARDATA_ANY(bytes) + VARSIZE_ANY_EXHDR(bytes)};
}

bool
scd_pack_read(ScdPackReader *reader)
{
	uint64 zigzag = 0;
	uint8 byte = HAS_MORE;

	if (reader->next == reader->end)
		return false;
	reader->key.text = reader->next;
	for (int i = 0; i < reader->key_columns; i++)
	{
		Size left = reader->end - reader->next;
		Size length = strnlen(reader->next, left);

		require_well_formed(length < left);
		reader->next += length + 1;
	}
	reader->key.size = (int) (reader->next - reader->key.text);
	for (int shift = 0; byte & HAS_MORE; shift += GROUP_BITS)
	{
		require_well_formed(reader->next < reader->end && shift < 64);
		byte = (uint8) *reader->next++;
		zigzag |= (uint64) (byte & ~HAS_MORE) << shift;
	}
	reader->time = (TimestampTz) ((uint64) reader->time + (zigzag >> 1 ^ -(zigzag & 1)));
	require_well_formed(IS_VALID_TIMESTAMP(reader->time));
	return true;
}

void
scd_pack_append(ScdPackBuilder *builder, ScdPackKey key, TimestampTz time)
{
	uint64 step = (uint64) time - (uint64) builder->previous;
	uint64 zigzag = step << 1 ^ -(step >> 63);

	if (builder->bytes.data == NULL)
	{
		initStringInfo(&builder->bytes);
		builder->earliest = builder->latest = time;
	}
	appendBinaryStringInfo(&builder->bytes, key.text, key.size);
	for (; zigzag >= HAS_MORE; zigzag >>= GROUP_BITS)
		appendStringInfoCharMacro(&builder->bytes, (char) (zigzag | HAS_MORE));
	appendStringInfoCharMacro(&builder->bytes, (char) zigzag);
	builder->previous = time;
	builder->earliest = Min(builder->earliest, time);
	builder->latest = Max(builder->latest, time);
}

Datum
scd_pack_bytes(const ScdPackBuilder *builder)
{
	return PointerGetDatum(cstring_to_text_with_len(builder->bytes.data ? builder->bytes.data : "",
													builder->bytes.len));
}

/* (pack, number of key columns) */
Datum
scd_marks_of_pack(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ScdPackReader reader = scd_pack_open(PG_GETARG_DATUM(0), PG_GETARG_INT32(1));

	InitMaterializedSRF(fcinfo, 0);
	while (scd_pack_read(&reader))
	{
		ArrayBuildState *key = initArrayResult(TEXTOID, CurrentMemoryContext, true);
		const char *column = reader.key.text;

		for (int i = 0; i < reader.key_columns; column += strlen(column) + 1, i++)
		{
			require_well_formed(pg_is_ascii(column));
			accumArrayResult(key, CStringGetTextDatum(column), false, TEXTOID,
							 CurrentMemoryContext);
		}
		tuplestore_putvalues(result->setResult, result->setDesc,
							 (Datum[]){makeArrayResult(key, CurrentMemoryContext),
									   TimestampTzGetDatum(reader.time)},
							 (bool[]){false, false});
	}
	return (Datum) 0;
}

/*
 * packed.c
 *		Some columns of a row, as a string of bytes.
 *
 * Unlike a tuple, this is cheap to make, and equal values give equal bytes
 * whether they come from memory or from disk. A short varlena is stored with its
 * one-byte header, and can be used where it lies. Any other value follows a tag,
 * which is no such header in either byte order. Nothing is aligned.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "source/packed.h"
#include "utils/memutils.h"

#define TAG_NULL 0x00
#define TAG_VALUE 0x02
#define HEADER_BYTES ((int) offsetof(ScdPacked, values))

typedef struct Field
{
	int position;
	int16 length;
	bool by_value;
	bool may_be_short;
} Field;

struct ScdPacker
{
	StringInfoData buffer;
	MemoryContext unpacked;
	int small_row_bytes; /* enough unless a varlena is long */
	int hashed;
	int count;
	Field fields[FLEXIBLE_ARRAY_MEMBER];
};

ScdPacker *
scd_packer_make(TupleDesc desc, List *positions, int hashed)
{
	ScdPacker *packer =
		palloc(offsetof(ScdPacker, fields) + list_length(positions) * sizeof(Field));

	packer->small_row_bytes = HEADER_BYTES;
	packer->unpacked =
		AllocSetContextCreate(CurrentMemoryContext, "scd unpacked", ALLOCSET_SMALL_SIZES);
	packer->hashed = hashed;
	packer->count = list_length(positions);
	for (int i = 0; i < packer->count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, list_nth_int(positions, i));

		Assert(column->attlen >= -1);
		packer->fields[i] = (Field){list_nth_int(positions, i), column->attlen, column->attbyval,
									column->attstorage != TYPSTORAGE_PLAIN};
		packer->small_row_bytes += 1 + Max(column->attlen, VARATT_SHORT_MAX);
	}
	initStringInfo(&packer->buffer);
	enlargeStringInfo(&packer->buffer, packer->small_row_bytes);
	return packer;
}

static pg_noinline char *
put_long_varlena(ScdPacker *packer, const char *end, struct varlena *value)
{
	StringInfo buffer = &packer->buffer;

	/* Such a pointer leads to memory that does not last. */
	if (VARATT_IS_EXTERNAL(value) && !VARATT_IS_EXTERNAL_ONDISK(value))
		value = detoast_external_attr(value);
	buffer->len = (int) (end - buffer->data);
	if (!VARATT_IS_1B(value))
		appendStringInfoChar(buffer, TAG_VALUE);
	appendBinaryStringInfo(buffer, (char *) value, (int) VARSIZE_ANY(value));
	enlargeStringInfo(buffer, packer->small_row_bytes);
	return buffer->data + buffer->len;
}

/* For a size that it knows to be small, gcc makes memcpy a string instruction, which is slow. */
static inline void
copy_short(char *to, const char *from, int size)
{
	const int word = sizeof(uint64);
	const int half = sizeof(uint32);

	if (size >= word)
	{
		for (int done = 0; done + word < size; done += word)
			memcpy(to + done, from + done, word);
		memcpy(to + size - word, from + size - word, word);
	}
	else if (size >= half)
	{
		memcpy(to, from, half);
		memcpy(to + size - half, from + size - half, half);
	}
	else if (size > 0)
	{
		to[0] = from[0];
		to[size / 2] = from[size / 2];
		to[size - 1] = from[size - 1];
	}
}

static inline char *
put_varlena(ScdPacker *packer, char *end, const Field *field, char *value)
{
	if (VARATT_IS_SHORT(value) && !VARATT_IS_EXTERNAL(value))
		copy_short(end, value, VARSIZE_SHORT(value));
	else if (field->may_be_short && VARATT_CAN_MAKE_SHORT(value))
	{
		SET_VARSIZE_SHORT(end, VARATT_CONVERTED_SHORT_SIZE(value));
		copy_short(VARDATA_SHORT(end), VARDATA(value), (int) VARSIZE(value) - VARHDRSZ);
	}
	else
		return put_long_varlena(packer, end, (struct varlena *) value);
	return end + VARSIZE_SHORT(end);
}

const ScdPacked *
scd_pack(ScdPacker *packer, const ScdRow *row, bool is_stored)
{
	char *end = packer->buffer.data + HEADER_BYTES;
	ScdPacked header = {.is_stored = is_stored};

	for (int i = 0; i < packer->count; i++)
	{
		const Field *field = &packer->fields[i];
		Datum value = row->values[field->position];

		if (row->isnull[field->position])
			*end++ = TAG_NULL;
		else if (field->length == -1)
			end = put_varlena(packer, end, field, DatumGetPointer(value));
		else if (field->by_value)
		{
			*end++ = TAG_VALUE;
			end = (char *) memcpy(end, &value, sizeof(value)) + sizeof(value);
		}
		else
		{
			*end++ = TAG_VALUE;
			end = (char *) memcpy(end, DatumGetPointer(value), field->length) + field->length;
		}
		if (i + 1 == packer->hashed)
			header.hash = hash_bytes((unsigned char *) packer->buffer.data + HEADER_BYTES,
									 (int) (end - packer->buffer.data) - HEADER_BYTES);
	}
	header.size = end - packer->buffer.data;
	return memcpy(packer->buffer.data, &header, HEADER_BYTES);
}

/* "bytes" follow a tag. */
static Size
tagged_size(const Field *field, const char *bytes)
{
	varattrib_4b header;

	if (field->length != -1)
		return field->by_value ? sizeof(Datum) : field->length;
	memcpy(&header, bytes, VARHDRSZ);
	return VARSIZE(&header);
}

void
scd_unpack(const ScdPacker *packer, const ScdPacked *packed, ScdRow *row)
{
	const char *next = packed->values;

	MemoryContextReset(packer->unpacked);
	for (const Field *field = packer->fields; field < packer->fields + packer->count; field++)
	{
		Datum *value = &row->values[field->position];

		row->isnull[field->position] = *next == TAG_NULL;
		if (*next == TAG_NULL)
			next++;
		else if (*next != TAG_VALUE)
		{
			*value = PointerGetDatum(next);
			next += VARSIZE_ANY(next);
		}
		else
		{
			Size size = tagged_size(field, ++next);

			if (field->by_value)
				memcpy(value, next, sizeof(Datum));
			else
				*value =
					PointerGetDatum(memcpy(MemoryContextAlloc(packer->unpacked, size), next, size));
			next += size;
		}
	}
}

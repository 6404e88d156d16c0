/*
 * connect_schema.h
 *		The schema that Kafka Connect's JSON converter puts in each message.
 */
#ifndef SCD_CONNECT_SCHEMA_H
#define SCD_CONNECT_SCHEMA_H

#include "utils/jsonb.h"

/* How JSON spells a value. */
typedef enum ScdEncoding
{
	SCD_ENCODING_PLAIN,
	SCD_ENCODING_BYTES,
	SCD_ENCODING_DECIMAL, /* base64 of the unscaled two's complement */
	SCD_ENCODING_BITS,	  /* base64, with the lowest bit first */
	SCD_ENCODING_EPOCH,	  /* a count of some unit */
	SCD_ENCODING_WALL,	  /* ISO 8601, with a Z that means nothing */
	SCD_ENCODING_PARTS	  /* an object with a time's parts */
} ScdEncoding;

typedef struct ScdConnectType
{
	Oid type; /* for a new column */
	ScdEncoding encoding;
	const char *unit; /* of an epoch, as a format */
	int64 parameter;  /* a decimal's scale, or the number of bits */
	struct ScdConnectType *items;
	const char *field;
	JsonbValue preset; /* the column's default, or a JSON null */
} ScdConnectType;

/* Each schema that a load meets is read once. */
typedef struct ScdConnectSchemas
{
	MemoryContext context;
	List *known;
} ScdConnectSchemas;

/* Takes a struct's "fields". Returns their types in the order of a jsonb object's keys. */
extern List *scd_connect_schema(ScdConnectSchemas *schemas, const JsonbValue *fields);
/* NULL if the schema lacks it. "ordinal" is its place in the row. */
extern const ScdConnectType *scd_connect_type(const List *schema, const JsonbValue *name,
											  int ordinal);

#endif

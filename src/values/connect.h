/*
 * connect.h
 *		The types and values of Kafka Connect's JSON.
 */
#ifndef SCD_CONNECT_H
#define SCD_CONNECT_H

#include "utils/jsonb.h"
#include "values/convert.h"

/* connect_schema.c */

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

/* connect_values.c */

/* In all of these, the type is NULL without a schema. */

/* Raises an error for a value that may be encoded, where nothing says how. */
extern JsonbValue scd_connect_decode(const ScdConnectType *type, JsonbValue value,
									 const ScdConversion *conversion);
/* Whether a column of the JSON value's own type might hold it unread. */
extern bool scd_connect_may_be_encoded(const JsonbValue *value);
/* Whether it is what Debezium puts in an old row for a column that the replica identity lacks. */
extern bool scd_connect_is_filler(const ScdConnectType *type, const JsonbValue *value);

#endif

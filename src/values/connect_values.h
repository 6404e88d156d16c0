/*
 * connect_values.h
 *		The values that Debezium encodes, as JSON that the reader of values takes.
 */
#ifndef SCD_CONNECT_VALUES_H
#define SCD_CONNECT_VALUES_H

#include "values/connect_schema.h"
#include "values/convert.h"

/* In all of these, the type is NULL without a schema. */

/* Raises an error for a value that may be encoded, where nothing says how. */
extern JsonbValue scd_connect_decode(const ScdConnectType *type, JsonbValue value,
									 const ScdConversion *conversion);
/* Whether a column of the JSON value's own type might hold it unread. */
extern bool scd_connect_may_be_encoded(const JsonbValue *value);
/* Whether it is what Debezium puts in an old row for a column that the replica identity lacks. */
extern bool scd_connect_is_filler(const ScdConnectType *type, const JsonbValue *value);

#endif

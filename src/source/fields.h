/*
 * fields.h
 *		The top-level fields of a JSON document, taken as source columns.
 */
#ifndef SCD_FIELDS_H
#define SCD_FIELDS_H

#include "source/binding.h"
#include "values/connect.h"

typedef struct ScdFieldNames ScdFieldNames;

typedef struct ScdField
{
	const char *name; /* NULL if the document has no such field */
	JsonbValue value;
	const ScdConnectType *type; /* NULL without a schema */
	JsonbContainer *row;
	JsonbContainer *column; /* its element, if the row is an array */
	bool is_exact;
	const char *rival; /* another field that matches the target as well */
} ScdField;

extern ScdFieldNames *scd_field_names_make(const ScdBinding *binding);

/*
 * Returns a field for each target, and appends those that nothing uses to new_fields.
 * The row is an object, an array of objects with a name and a value, or NULL.
 */
extern ScdField *scd_fields_match(ScdFieldNames *names, JsonbContainer *row, const List *schema,
								  List **new_fields);

extern NullableDatum scd_field_convert(const ScdField *field, const ScdTarget *target,
									   const ScdEnvelope *envelope);
/* False proves nothing about their converted values. */
extern bool scd_fields_alike(const ScdField *a, const ScdField *b);

static inline bool
scd_field_is_filler(const ScdField *field)
{
	return field->name == NULL || scd_connect_is_filler(field->type, &field->value);
}

#endif

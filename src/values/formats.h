/*
 * formats.h
 *		The ways to read a text that the argument "formats" names.
 */
#ifndef SCD_FORMATS_H
#define SCD_FORMATS_H

typedef struct ScdNotation
{
	const char *name;
	Oid type; /* of what it reads */
	Datum (*read)(const struct ScdNotation *format, const char *value);
	int64 nanoseconds; /* in a unit of an epoch */
	bool needs_locale;
} ScdNotation;

/* Raises an error for a pattern that cannot work. */
extern ScdNotation *scd_notation_named(const char *name, const char *column);
/* Makes an epoch count from midnight, from nothing, or on the wall clock, if the type needs that. */
extern void scd_notation_aim(ScdNotation *format, Oid type, bool epochs_are_local);
/* The type for a column that is added to hold such values. */
extern Oid scd_notation_column_type(const ScdNotation *format);

/* A hint that names the formats by which a text would fit a number or a time, or NULL. */
extern char *scd_notation_advice(const char *column, Oid type, const char *value);
/* Raises the error for a text that has two readings. */
extern void scd_report_ambiguity(int sqlstate, const char *message);

extern Datum scd_number_read(const char *value);

#endif

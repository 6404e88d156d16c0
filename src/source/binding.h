/*
 * binding.h
 *		Which column of the source gives which value of an entry.
 */
#ifndef SCD_BINDING_H
#define SCD_BINDING_H

#include "source/load.h"
#include "source/options.h"
#include "source/source.h"
#include "values/connect.h"
#include "values/convert.h"

/* missing.c */

typedef struct ScdMissingValues
{
	bool has_null;
	bool trims_text;
	List *texts;
	ScdConversion **to_text; /* by source column */
} ScdMissingValues;

/* NULL if the load lists none. */
extern ScdMissingValues *scd_missing_values_make(const ScdOptions *options, TupleDesc source,
												 pg_tz *zone);

/* Both judge a value by its text, before it is converted. */
extern bool scd_column_is_missing(const ScdMissingValues *missing, int column, NullableDatum value);
extern bool scd_field_is_missing(const ScdMissingValues *missing, const JsonbValue *value);

/* binding.c */

/* A value that the load wants from each source row. */
typedef struct ScdTarget
{
	const char *name;
	const char *if_missing; /* a hint; NULL if the source may lack it */
	int position;			/* in the entry */
	ScdType type;
	bool not_null;
	bool passes_as_given;	   /* any value of its column but a null does */
	bool takes_day;			   /* a date for one of the load's times, which cannot fail */
	int column;				   /* of the source; SCD_NO_COLUMN if it is a JSON field or missing */
	ScdConversion *conversion; /* from that column, or else from text */
	ScdConversion *from_field; /* from text, if a JSON field must agree with the column */
} ScdTarget;

typedef struct ScdBinding
{
	const ScdLoad *load;
	ScdSource *source;
	ScdTarget *targets; /* the key, the time and tiebreak if given, and then the values */
	int ntargets;
	int first_value;
	int json_column;
	int checkpoint_column;
	ScdCast *to_document;
	const ScdEnvelope *envelope;	  /* may be NULL */
	ScdMissingValues *missing_values; /* likewise */
	ScdNameMap formats;
	List *new_columns;		/* positions in the source */
	List *unloaded_columns; /* likewise: the dimension has them, but not from a source */
	List *ignored;			/* names of new columns and fields */

	bool is_survey; /* another pass follows, and sends the notices */
	bool can_fail;	/* converting a row can raise an error */

	/* What the intake adds for its conversions. */
	struct ScdFieldNames *field_names; /* NULL without a document */
	struct ScdChecks *checks;		   /* may be NULL */
	ScdConnectSchemas *schemas;
} ScdBinding;

/* Also tells the source which columns to read. */
extern ScdBinding *scd_bind(const ScdLoad *load, ScdSource *source);

/* The names of the source's columns that are new to the dimension, before "rename". */
extern List *scd_unused_names(const ScdBinding *binding);

/*
 * Tells that a source column or field is named like a column that no load writes from it.
 * A period's end is refused, and scd_converter_blame knows that error by this function's name.
 */
extern void scd_report_unloaded(const ScdLoad *load, const char *name);

#define SCD_MISSING_COLUMN_HINT "Add it to the source, or give missing_columns => 'null' or 'keep'."

#endif

/*
 * options.h
 *		The arguments of a load.
 */
#ifndef SCD_OPTIONS_H
#define SCD_OPTIONS_H

#include "audit/details.h"
#include "file/file.h"
#include "fmgr.h"
#include "values/envelope.h"

/* What to do with a late row, a correction or a new column. */
typedef enum ScdPolicy
{
	SCD_POLICY_ACCEPT,
	SCD_POLICY_SKIP,
	SCD_POLICY_ERROR
} ScdPolicy;

typedef enum ScdMissing
{
	SCD_MISSING_ERROR,
	SCD_MISSING_NULL,
	SCD_MISSING_KEEP
} ScdMissing;

/* What "mode" and "effective" together make of a source. */
typedef enum ScdLoadKind
{
	SCD_LOAD_EVENTS,		 /* any number of rows for a key, each at its own time */
	SCD_LOAD_UPSERT,		 /* some keys at as_of */
	SCD_LOAD_SNAPSHOT,		 /* all keys at as_of */
	SCD_LOAD_DATED_SNAPSHOT, /* all keys, each with the time of its last change */
	SCD_LOAD_PERIODS		 /* the history itself, of as much as the mode says */
} ScdLoadKind;

typedef enum ScdMode
{
	SCD_MODE_UPSERT,
	SCD_MODE_SNAPSHOT,
	SCD_MODE_REPLACE
} ScdMode;

typedef enum ScdOnError
{
	SCD_ON_ERROR_ABORT,
	SCD_ON_ERROR_REJECT
} ScdOnError;

typedef enum ScdTrim
{
	SCD_TRIM_UNSAID = -1,
	SCD_TRIM_NO,
	SCD_TRIM_YES
} ScdTrim;

typedef enum ScdEnvelopeChoice
{
	SCD_NO_ENVELOPE = -1,
	SCD_ENVELOPE_DEBEZIUM,
	SCD_ENVELOPE_WAL2JSON
} ScdEnvelopeChoice;

/* Each field but the first two is an entry of the table in options.c. A text that was not given is NULL. */
typedef struct ScdOptions
{
	ScdLoadKind kind;
	List *named_columns; /* of the source, by the options that name one */

	Oid source;
	const char *query;
	ScdMode mode;
	const char *effective;
	NullableDatum as_of;
	const char *delete_when;
	const char *tiebreak;
	ScdPolicy late;
	ScdPolicy corrections;
	double max_delete_fraction;
	NullableDatum max_future;
	ScdPolicy new_columns;
	ScdMissing missing_columns;
	const char *json_column;
	const char *reject_when;
	ScdOnError on_error;
	bool dry_run;
	NullableDatum rename;
	NullableDatum formats;
	ScdTrim trim_text;
	NullableDatum backfill;
	ScdEnvelopeChoice envelope;
	NullableDatum missing_values;
	double max_reject_fraction;
	NullableDatum scope;
	const char *as_of_column;
	double max_change_fraction;
	const char *effective_to;
	int effective_to_inclusive; /* -1 if it was not given */
	NullableDatum complete_by;
	NullableDatum content;
	const char *file;
	ScdFileFormat file_format;
	const char *encoding;

	const char *flow;
	const char *checkpoint_column;
	NullableDatum checkpoint;
	NullableDatum replay_from; /* an scd_time, if the rows were loaded before a rewind to it */
	NullableDatum part;
} ScdOptions;

/* Both check the options, and note them for the log. One that is not there has its default. */
extern ScdOptions scd_options_of_call(FunctionCallInfo fcinfo, ScdDetails *details);
extern ScdOptions scd_options_of_object(Jsonb *object, ScdDetails *details);

/* NULL if the load has none. */
extern const ScdEnvelope *scd_envelope_of(const ScdOptions *options);

static inline bool
scd_loads_file(const ScdOptions *options)
{
	return !options->content.isnull || options->file != NULL;
}

static inline bool
scd_rows_have_times(const ScdOptions *options)
{
	return options->kind == SCD_LOAD_EVENTS || options->kind == SCD_LOAD_DATED_SNAPSHOT;
}

/* If so, a stored time stands for whole rows, and a partial one must say otherwise in its mark. */
static inline bool
scd_rows_share_times(const ScdOptions *options)
{
	return options->kind == SCD_LOAD_SNAPSHOT || !options->complete_by.isnull;
}

/* If so, a key without a row is gone. Unless the rows are periods, a key has one at most. */
static inline bool
scd_covers_all_keys(const ScdOptions *options)
{
	return options->mode == SCD_MODE_SNAPSHOT && options->kind != SCD_LOAD_EVENTS;
}

#endif

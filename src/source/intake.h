/*
 * intake.h
 *		Reads the source, and hands each row on once it is converted.
 */
#ifndef SCD_INTAKE_H
#define SCD_INTAKE_H

#include "source/binding.h"
#include "source/fault.h"
#include "source/intake_row.h"
#include "source/load.h"
#include "timeline/timeline.h"

/* checks.c */

typedef struct ScdChecks ScdChecks;

/* NULL if there is nothing to try, or if a bad row fails the load anyway. */
extern ScdChecks *scd_checks_prepare(const ScdLoad *load);

/* Passes over the constraints that use one of these positions. A constraint may raise an error. */
extern ScdFault *scd_checks_fault(ScdChecks *checks, const ScdRow *entry, const Bitmapset *unknown);

/* conversion.c */

/* Reads the row's document. Returns false if it says nothing about the dimension. */
extern bool scd_converter_open(const ScdBinding *binding, ScdIntakeRow *row);
extern void scd_converter_fill(const ScdBinding *binding, ScdIntakeRow *row);

/*
 * Makes an error of either the row's fault. Returns whether the row is done with:
 * after a broken document, columns may still give a key.
 */
extern bool scd_converter_blame(const ScdBinding *binding, ScdIntakeRow *row,
								const ErrorData *error);

/* Why a load cannot use this time, or NULL. */
extern const char *scd_load_time_fault(const ScdLoad *load, TimestampTz at);

/* new_keys.c */

typedef struct ScdKeyRules ScdKeyRules;

/* NULL if no key of the dimension's types can be refused. */
extern ScdKeyRules *scd_key_rules_make(const ScdLoad *load);
extern ScdFault *scd_new_key_fault(const ScdKeyRules *rules, const ScdRow *entry);

/* intake.c */

/* Both get a row that lasts until they return, and may leave garbage behind. */
typedef struct ScdIntakeHooks
{
	bool (*wants)(void *context, const ScdIntakeRow *row); /* optional; sees only the fields */
	void (*take)(void *context, ScdIntakeRow *row);
	void *context;
} ScdIntakeHooks;

/* Reads the whole source. Returns the number of its rows. */
extern int64 scd_intake_run(ScdBinding *binding, ScdIntakeHooks hooks);

/* drift.c */

/*
 * For new_columns => 'add'. It may spool the source, and leaves load->dim out of date.
 * Returns the names of the columns that it added for JSON fields.
 */
extern List *scd_drift_add_columns(const ScdLoad *load, ScdSource *source);
/* Once the rows are written: a row can turn out bad only against the stored history. */
extern void scd_drift_require_sound_rows(const ScdLoad *load, const List *added_fields);

/* Whatever is still new after that is ignored, or is an error. */
extern void scd_drift_check_columns(ScdBinding *binding);
extern ScdFault *scd_drift_check_fields(ScdBinding *binding, const ScdIntakeRow *row);
extern void scd_drift_report_ignored(const ScdBinding *binding);

/* rejects.c */

extern void scd_refuse_row(ScdLoad *load, const ScdBinding *binding, const ScdIntakeRow *row);
/* For a row that proves bad only beside its key's history. */
extern void scd_refuse_entry(ScdLoad *load, const ScdRow *entry, const ScdFault *fault);
/* Refuses the load if it is past max_reject_fraction. Finishing checks that again. */
extern void scd_rejects_check_share(const ScdLoad *load);
extern void scd_rejects_finish(ScdLoad *load);

/* A shard appends its reasons to a JSON array, and the coordinator adds them to its own. */
extern void scd_rejects_report_reasons(const ScdLoad *load);
extern void scd_rejects_hear_reasons(ScdLoad *load, const List *answers);

extern Datum scd_row_as_jsonb(TupleDesc desc, const ScdRow *row);

/* scoping.c */

/* NULL if the entry lies in the load's scope, as far as it tells. */
extern ScdFault *scd_scoping_fault(const ScdLoad *load, const ScdRow *entry);

/* The same, where only these positions say nothing. */
extern ScdFault *scd_scoping_fault_of_row(const ScdLoad *load, const ScdRow *entry,
										  const Bitmapset *unknown);

/* Whether the key in hand is in another scope at that time, so that this one cannot delete it. */
extern bool scd_scoping_lies_elsewhere(const ScdLoad *load, const ScdTimeline *timeline,
									   TimestampTz at);

/* For a snapshot's row whose key would end at another scope's later snapshot. */
extern ScdFault *scd_scoping_fault_of_late_move(const ScdLoad *load, const ScdTimeline *timeline,
												TimestampTz at);

/* If it brings a key into the scope at the instant at which it left another: its version there. */
extern const ScdRow *scd_scoping_moved_from(const ScdLoad *load, const ScdTimeline *timeline,
											const ScdObservation *observation);
/* Makes such an observation outrank the stored absence, and keep the values that it leaves out. */
extern void scd_scoping_bridge_move(const ScdLoad *load, const ScdTimeline *timeline,
									ScdObservation *observation, const ScdObservation *stored);

#endif

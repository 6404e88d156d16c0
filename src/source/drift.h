/*
 * drift.h
 *		Source columns and JSON fields that the dimension lacks.
 */
#ifndef SCD_DRIFT_H
#define SCD_DRIFT_H

#include "source/intake.h"

typedef struct ScdDrift
{
	const ScdLoad *load;
	const ScdNameMap *formats;
	List *ignored; /* names */
	bool ignored_more;
} ScdDrift;

/*
 * For new_columns => 'add'. It may spool the source, and leaves load->dim out of date.
 * Returns the names of the columns that it added for JSON fields.
 */
extern List *scd_drift_add_columns(const ScdLoad *load, ScdSource *source);
/* Once the rows are written: a row can turn out bad only against the stored history. */
extern void scd_drift_require_sound_rows(const ScdLoad *load, const List *added_fields);

/* Whatever is still new after that is ignored, or is an error. */
extern ScdDrift *scd_drift_begin(const ScdBinding *binding);
extern ScdFault *scd_drift_check_fields(ScdDrift *drift, const ScdIntakeRow *row);
extern void scd_drift_finish(const ScdDrift *drift);

#endif

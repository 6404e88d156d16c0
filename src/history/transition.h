/*
 * transition.h
 *		Applies any edits that lead from one valid state of a table to another.
 */
#ifndef SCD_TRANSITION_H
#define SCD_TRANSITION_H

#include "audit/trail.h"

typedef struct ScdTransition ScdTransition;

/* The edits are recorded in the trail as they are given, however they get written. */
extern ScdTransition *scd_transition_begin(ScdTrail *trail, ScdTableKind kind, ScdFiring firing);
extern ScdTable *scd_transition_table(const ScdTransition *transition);
/* Copies the rows. Either may be NULL, and identical ones are passed over. */
extern void scd_transition_edit(ScdTransition *transition, const ScdRow *before,
								const ScdRow *after);
/* Once all edits are given. */
extern void scd_transition_write(ScdTransition *transition);
/* Checks the foreign keys, and fires the AFTER triggers. */
extern void scd_transition_end(ScdTransition *transition);

#endif

/*
 * members.h
 *		Reserved and inferred members, under edits by hand.
 */
#ifndef SCD_DML_MEMBERS_H
#define SCD_DML_MEMBERS_H

#include "dml/frame.h"

/* For an edit by hand: whether its key was a member, and is none with this row. */
extern bool scd_edit_ends_member(ScdStatement *statement, const ScdEdit *edit);

#endif

/*
 * members.h
 *		Reserved and inferred members, where plain DML makes versions.
 */
#ifndef SCD_DML_MEMBERS_H
#define SCD_DML_MEMBERS_H

#include "dml/frame.h"

/* Each returns whether the edit's "before" is a member, which makes no closed version. */
extern bool scd_member_before(ScdStatement *statement, const ScdEdit *edit);
extern bool scd_member_after(ScdStatement *statement, const ScdEdit *edit);
/* For an edit by hand: whether its key was a member, and is none with this row. */
extern bool scd_edit_ends_member(ScdStatement *statement, const ScdEdit *edit);

#endif

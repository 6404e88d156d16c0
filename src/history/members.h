/*
 * members.h
 *		Reserved and inferred members: rows that stand for a key that no source has given.
 */
#ifndef SCD_MEMBERS_H
#define SCD_MEMBERS_H

#include "history/times.h"

typedef enum ScdMember
{
	SCD_MEMBER_NONE,
	SCD_MEMBER_INFERRED,
	SCD_MEMBER_RESERVED
} ScdMember;

extern ScdMember scd_member_of(ScdWriter *writer, const ScdRow *key);
/* What the key was, for a caller whose row has changed already. */
extern ScdMember scd_member_listed(ScdWriter *writer, const ScdRow *key);
/* For an edit by hand: whether its key was a member, and is none with this row. */
extern bool scd_edit_ends_member(ScdWriter *writer, const ScdEdit *edit);
/* The caller sees to the row itself. */
extern void scd_member_set(ScdWriter *writer, const ScdRow *version, ScdMember kind);
/* Ends a listed member along with these edits. */
extern void scd_member_plan_end(ScdWriter *writer, const ScdRow *version, ScdTimelineEdits *edits);
/* For a scan of the versions, which it spares most look-ups. */
extern bool scd_members_include(ScdWriter *writer, const ScdRow *version);

/* Does nothing in a dimension without a derived column "inferred". */
extern void scd_row_set_inferred(const ScdDimension *dim, ScdRow *row, bool inferred);

static inline bool
scd_is_member(ScdWriter *writer, const ScdRow *version)
{
	return scd_times(writer)->has_members && scd_members_include(writer, version);
}

#endif

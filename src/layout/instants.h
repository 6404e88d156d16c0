/*
 * instants.h
 *		The marks, the members and the state: what is known of a dimension
 *		beyond its rows.
 */
#ifndef SCD_INSTANTS_H
#define SCD_INSTANTS_H

#include "layout/period.h"

/* Marks are (key columns, at, tiebreak, detail). The time is exact, whatever the grain. */
#define SCD_MARK_AT(dim) ((dim)->key.count)
#define SCD_MARK_TIEBREAK(dim) ((dim)->key.count + 1)
#define SCD_MARK_DETAIL(dim) ((dim)->key.count + 2)
#define SCD_MARK_COLUMNS(dim) ((dim)->key.count + 3)

/* Members are (key columns, reserved). */
#define SCD_MEMBER_IS_RESERVED(dim) ((dim)->key.count)

enum
{
	SCD_STATE_NAME,
	SCD_STATE_AT,
	SCD_STATE_VALUE,
	SCD_STATE_PACKED,
	SCD_STATE_SCOPE, /* see history/cells.c */
	SCD_STATE_COLUMNS
};

/* One row for each truncation in a change stream. Its position is packed, or from scd 1.1 the value. */
#define SCD_TRUNCATIONS "truncation"
/* Up to this time, the marks' tiebreaks are positions that scd 1.1 stored. */
#define SCD_FORMER_POSITIONS "positions"

/* One row for the time of each snapshot. The other names have one row at most. */
#define SCD_SNAPSHOTS "snapshot"
#define SCD_LAST_READ "read" /* of a change stream's snapshot */
#define SCD_LAST_AS_OF "as_of"
#define SCD_LAST_SCOPED_AS_OF "as_of *" /* among all scopes */
#define SCD_MARKS_BEFORE "marks_before"
#define SCD_PRUNED_BEFORE "pruned_before" /* see version_limit.sql */
#define SCD_CHECKPOINT_PREFIX "checkpoint:"

extern ScdRow *scd_mark_make(const ScdDimension *dim, const ScdRow *version, TimestampTz at);
extern ScdRow *scd_member_make(const ScdDimension *dim, const ScdRow *version, bool is_reserved);
/* For a mark or a member: a copy with the key of a version, and its key in the columns of one. */
extern ScdRow *scd_side_row_for(const ScdDimension *dim, const ScdRow *row, int ncolumns,
								const ScdRow *key);
extern void scd_side_row_key(const ScdDimension *dim, const ScdRow *row, ScdRow *key);

extern TimestampTz scd_mark_time(const ScdDimension *dim, const ScdRow *mark);

/* Its time, cut down to the grain. */
extern TimestampTz scd_mark_instant(const ScdDimension *dim, const ScdRow *mark);

static inline bool
scd_mark_has_detail(const ScdDimension *dim, const ScdRow *mark)
{
	return !mark->isnull[SCD_MARK_DETAIL(dim)];
}

static inline char *
scd_checkpoint_name(const char *flow)
{
	return psprintf(SCD_CHECKPOINT_PREFIX "%s", flow);
}

extern ScdRow *scd_state_make(const char *name, TimestampTz at);
/* SCD_NEVER for a missing row. */
extern TimestampTz scd_state_time(const ScdRow *row);

#endif

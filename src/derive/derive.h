/*
 * derive.h
 *		Keeps derived, type 0 and type1_all columns right when a key's versions change.
 */
#ifndef SCD_DERIVE_H
#define SCD_DERIVE_H

#include "derive/kinds.h"
#include "storage/table.h"
#include "timeline/timeline.h"

/* One key's edits, decided but not yet written. */
typedef struct ScdKeyChange
{
	const ScdRow *key;
	ScdEdits *edits;
	int from; /* the key's edits are those from this one on */

	/* A caller that holds all of the key's stored versions, in order, spares the table a look. */
	bool knows_versions;
	List *versions;

	/* Optional: a stored version that starts at or after this time may be wrong. */
	const TimestampTz *suspect_from;

	/* Optional: what the timeline made the edits from. */
	const ScdTimeline *timeline;
	const ScdObservation *observations;
	int count;
	const ScdRow *earliest; /* has the type 0 values, if the first observation may lack some */

	bool is_member; /* after the edits */
} ScdKeyChange;

/* NULL if the dimension has no such columns. A caller that does not know the versions sets its table. */
extern ScdDeriver *scd_deriver_begin(const ScdDimension *dim, int64 revision);

/*
 * Fills the columns in the edits' new rows, drops the edits that then change
 * nothing, and adds one for each other version that must follow. They come out
 * in order of time. An edit's "before" may have another key.
 */
extern void scd_derive(const ScdDeriver *deriver, ScdKeyChange change);

/* For writers that go row by row: fills the columns with one basis. */
extern void scd_derive_row(const ScdDeriver *deriver, ScdBasis basis, const ScdAround *around);

/*
 * A past row that says, if it differs from the stored one, that it is written now.
 * The result lasts until the next call.
 */
extern ScdRow *scd_derive_restored(const ScdDeriver *deriver, const ScdRow *stored,
								   const ScdRow *past);

/* Whether a write to one version can change a key's earlier ones. */
extern bool scd_derive_rewrites(const ScdDeriver *deriver);

#endif

/*
 * derive.h
 *		Keeps derived, type 0 and type1_all columns right when a key's versions change.
 */
#ifndef SCD_DERIVE_H
#define SCD_DERIVE_H

#include "layout/period.h"
#include "nodes/pg_list.h"
#include "storage/table.h"
#include "timeline/timeline.h"

/* kinds.c */

/* What a value depends on, and so which versions a change reaches. Worked out in this order. */
typedef enum ScdBasis
{
	SCD_BY_KEY,		 /* all versions share it */
	SCD_BY_PREVIOUS, /* it follows from the version before */
	SCD_BY_WRITE,	 /* it describes the writing of the row */
	SCD_BASES
} ScdBasis;

/* A version and its surroundings. Each row is NULL if there is none. */
typedef struct ScdAround
{
	ScdRow *row;
	const ScdRow *stored;	  /* what it replaces */
	const ScdRow *previous;	  /* of the resulting versions */
	const ScdRow *next;		  /* likewise */
	const ScdRow *last;		  /* likewise */
	const ScdRow *earliest;	  /* has the key's type 0 values */
	const ScdRow *ended_here; /* the stored version with the same end */
	List *namesakes;		  /* rows that may have the key's entity number */
	List *replaced;			  /* without history: the key's states since it came, oldest first */
} ScdAround;

/* As a revision: nothing will be written, so no sequence may move. */
#define SCD_DRY_RUN (-1)

/* What the rows that one revision writes have in common. */
typedef struct ScdDeriver
{
	const ScdDimension *dim;
	const struct ScdKind **kinds; /* for each of dim->derived */
	bool reads_neighbours;
	bool keeps_lastval;

	struct ScdTable *table;
	struct SnapshotData *snapshot;
	int64 revision;
	TimestampTz now;
	const char *actor;
	ScdRow *restored;
	List *strangers; /* rows whose entity number is that of another key than the one at hand */
} ScdDeriver;

typedef struct ScdKind
{
	const char *name;
	ScdBasis basis;
	void (*fill)(const ScdDeriver *deriver, const ScdDerivedColumn *column,
				 const ScdAround *around);
	const Oid *types; /* up to InvalidOid; NULL if the column is like its source */
	bool needs_history;
	bool is_list;	  /* named by a list of its own, not in "derived" */
	bool rewrites;	  /* a new version changes those before it */
	bool tells_write; /* it changes with every write, even a restore */
	bool lasts;		  /* a restore to before it was derived leaves it */
} ScdKind;

/* Fails unless the column fits its kind. */
extern const ScdKind *scd_kind_of(const ScdDimension *dim, const ScdDerivedColumn *column);

/* derive.c */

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

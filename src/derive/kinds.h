/*
 * kinds.h
 *		The kinds of column that scd works out from a key's versions.
 */
#ifndef SCD_KINDS_H
#define SCD_KINDS_H

#include "layout/period.h"
#include "nodes/pg_list.h"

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

#endif

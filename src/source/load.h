/*
 * load.h
 *		What the stages of a load share. merge.c shows how they fit together.
 */
#ifndef SCD_LOAD_H
#define SCD_LOAD_H

#include "base/compat.h"
#include "base/settings.h"
#include "base/support.h"
#include "history/marks.h"
#include "miscadmin.h"
#include "source/options.h"

typedef struct ScdLoad
{
	ScdOptions options;
	const ScdDimension *dim;
	MemoryContext context;

	TimestampTz as_of;
	TimestampTz latest_allowed;
	TimestampTz newest_snapshot; /* that covered all of the load's keys; else SCD_NEVER */
	TimestampTz marks_before;	 /* as the load found it; each write of the state drops the cache */
	ScdScope *scope;			 /* NULL for the whole dimension */
	bool
		needs_order; /* it leaves no trace of some keys that it covers, so no earlier load can follow */

	ScdWriter *writer;
	ScdTable *rejects;
	struct ScdIndexing *indexing; /* NULL but in a large first load */
	struct ScdChurn *churn;
	ScdTrail *trail; /* NULL in a dry run */

	int added_columns;		  /* by this load; they come last */
	struct ScdChecks *checks; /* for partial rows, once they are complete */

	int64 source_rows;
	int64 late;
	int64 corrections;
	int64 rejected;
	int64 keyless; /* rejected rows whose key could not be read */
	const char *first_rejection;
	List *reasons;			  /* see rejects.c */
	const char *first_advice; /* may be NULL */
	ScdCounts counts;
	int tallies; /* on a shard: how many rounds it has reported */
} ScdLoad;

/*
 * Between reading the source and settling each key, a row is an entry: a row of
 * the dimension with these further columns.
 */
#define SCD_ENTRY_AT(dim) ((dim)->desc->natts)
#define SCD_ENTRY_KIND(dim) ((dim)->desc->natts + 1)
#define SCD_ENTRY_TIEBREAK(dim) ((dim)->desc->natts + 2) /* bytea: see layout/tiebreak.c */
#define SCD_ENTRY_KEPT(dim) ((dim)->desc->natts + 3)	 /* bytea: the int positions to keep */
#define SCD_ENTRY_AS_OF(dim) ((dim)->desc->natts + 4)	 /* only until stack.c has read it */
#define SCD_ENTRY_END(dim) SCD_ENTRY_AS_OF(dim)			 /* of a period; those come in no stack */
#define SCD_ENTRY_ARRIVAL(dim) SCD_ENTRY_AS_OF(dim)		 /* of an event: its row's number */
#define SCD_ENTRY_COLUMNS(dim) ((dim)->desc->natts + 5)

typedef enum ScdEntryKind
{
	SCD_ENTRY_PRESENT,
	SCD_ENTRY_GONE,
	SCD_ENTRY_REJECTED, /* only says that the key is not absent */
	SCD_ENTRY_STORED,	/* only says that the key is alive in the dimension */
	SCD_ENTRY_TOUCHED	/* has no values: they are as stored, at the key's newest instant so far */
} ScdEntryKind;

static inline ScdEntryKind
scd_entry_kind(const ScdDimension *dim, const ScdRow *entry)
{
	return (ScdEntryKind) DatumGetInt32(entry->values[SCD_ENTRY_KIND(dim)]);
}

static inline TimestampTz
scd_entry_time(const ScdDimension *dim, const ScdRow *entry)
{
	return DatumGetTimestampTz(entry->values[SCD_ENTRY_AT(dim)]);
}

static inline TimestampTz
scd_entry_end(const ScdDimension *dim, const ScdRow *entry)
{
	return DatumGetTimestampTz(entry->values[SCD_ENTRY_END(dim)]);
}

static inline void
scd_entry_stamp(const ScdDimension *dim, ScdRow *entry, TimestampTz at, ScdEntryKind kind)
{
	scd_row_set(entry, SCD_ENTRY_AT(dim), TimestampTzGetDatum(at));
	scd_row_set(entry, SCD_ENTRY_KIND(dim), Int32GetDatum(kind));
}

/* Keys can leave a scope outside the key, so the time of its snapshot stands for none of them. */
static inline bool
scd_rows_leave_marks(const ScdLoad *load)
{
	return scd_rows_have_times(&load->options) ||
		   (load->options.kind == SCD_LOAD_SNAPSHOT && load->needs_order);
}

/* On a shard, whose load has the option "part". */
static inline bool
scd_is_part(const ScdLoad *load)
{
	return !load->options.part.isnull;
}

/* The columns that an entry gives no value. */

/* The entry must have none yet, or only such as this gave it. */
static inline void
scd_entry_keep(const ScdDimension *dim, ScdRow *entry, int position)
{
	int column = SCD_ENTRY_KEPT(dim);
	bytea *kept;

	if (entry->isnull[column])
	{
		kept = palloc(VARHDRSZ + dim->desc->natts * sizeof(int));
		SET_VARSIZE(kept, VARHDRSZ);
		scd_row_set(entry, column, PointerGetDatum(kept));
	}
	kept = (bytea *) DatumGetPointer(entry->values[column]);
	memcpy((char *) kept + VARSIZE(kept), &position, sizeof(int));
	SET_VARSIZE(kept, VARSIZE(kept) + sizeof(int));
}

static inline Bitmapset *
scd_entry_kept(const ScdDimension *dim, const ScdRow *entry)
{
	const char *kept = DatumGetPointer(entry->values[SCD_ENTRY_KEPT(dim)]);
	Bitmapset *positions = NULL;

	if (entry->isnull[SCD_ENTRY_KEPT(dim)])
		return NULL;
	for (Size offset = 0; offset < VARSIZE_ANY_EXHDR(kept); offset += sizeof(int))
	{
		int position;

		memcpy(&position, VARDATA_ANY(kept) + offset, sizeof(int));
		positions = bms_add_member(positions, position);
	}
	return positions;
}

#endif

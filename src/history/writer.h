/*
 * writer.h
 *		The one way to all that is known of a dimension's keys.
 *
 * That lies in four stores: the versions, their marks, the members, and the state
 * that keys share. A writer opens them, and audits whatever it writes. Only this
 * layer names the last three.
 */
#ifndef SCD_WRITER_H
#define SCD_WRITER_H

#include "audit/net.h"
#include "base/support.h"
#include "derive/derive.h"
#include "history/restate.h"
#include "storage/scan.h"
#include "utils/tuplestore.h"

/* How versions reach their table. */
typedef enum ScdWriting
{
	SCD_WRITE_NOTHING,	  /* a dry run */
	SCD_WRITE_BATCHES,	  /* each write is a statement, with the user's triggers */
	SCD_WRITE_OBSERVED,	  /* the same with only those that cannot alter a row */
	SCD_WRITE_QUIETLY,	  /* the same with none */
	SCD_WRITE_ROWS,		  /* as part of a running DML statement, which holds each key */
	SCD_WRITE_TRANSITION, /* in any order, as one statement; see transition.c */
} ScdWriting;

typedef struct ScdWriter
{
	const ScdDimension *dim;
	ScdWriting writing;
	MemoryContext context;
	Snapshot snapshot; /* for versions. SnapshotSelf, unless each key is written just once. */
	ScdDeriver *deriver;

	/* The audit goes to the nets while there are any, since a row may then be written again. */
	ScdTrail *trail;
	ScdNets *nets;

	/* Optional: sees each batch of versions before it is written, also in a dry run. */
	void (*review)(void *context, const ScdEdits *edits);
	void *review_context;

	/* NULL without links. A DML statement is given those of its frame. */
	ScdMoves *moves;
	bool follows_parents; /* it reads and writes through follow.c */

	ScdColumnList backfill; /* see timeline/backfill.c */
	bool ranks_truncations; /* so they are not plain instants to it */
	bool follows_live;		/* it does to a history what is done to the live table */

	/* The rest is this layer's own, and made on first use. */
	ScdTable *tables[SCD_STORES];
	bool is_empty[SCD_STORES];
	struct ScdTransition *transition;
	ScdSharedTimes *times;
	List *clocks; /* in a memory context of their own */
	uint8 *member_filter;
	Tuplestorestate *moving[SCD_STORES];
	ExprContext *evaluation;
	ExprState **defaults;
	ScdNumbers identities;
	ScdLinks links;
	struct QueryDesc *lookup;
} ScdWriter;

/* In the current memory context. Without a trail, and until it is given nets, it audits nothing. */
extern ScdWriter *scd_writer_begin(const ScdDimension *dim, ScdWriting writing, ScdTrail *trail);
/* For one that began without a trail, so that what fails before draws no number. */
extern ScdTrail *scd_writer_begin_revision(ScdWriter *writer);
/* Lets go of the tables. They are opened again if they are needed. */
extern void scd_writer_close(ScdWriter *writer);
/* For a transition: writes what is left. Foreign keys and AFTER triggers wait for the second. */
extern void scd_writer_flush(ScdWriter *writer);
/* Restates the linked tables. */
extern void scd_writer_end(ScdWriter *writer);

extern ScdTable *scd_writer_table(ScdWriter *writer, ScdTableKind kind);
extern ScdRow *scd_writer_seek(ScdWriter *writer, ScdTableKind kind, const ScdRow *like,
							   TimestampTz at, ScanDirection direction);
/* All rows of a store, as the active snapshot shows them. */
extern ScdScan *scd_writer_rows(ScdWriter *writer, ScdTableKind kind);

/* Each key's edits must be in order of time. */
extern void scd_writer_write(ScdWriter *writer, ScdTableKind kind, const ScdEdits *edits);
extern void scd_writer_write_one(ScdWriter *writer, ScdTableKind kind, ScdRow *before,
								 ScdRow *after);
extern void scd_writer_put_marks(ScdWriter *writer, const ScdTimelineEdits *edits);
extern void scd_writer_put(ScdWriter *writer, const ScdTimelineEdits *edits);
/* For a version that the executor writes itself. */
extern void scd_writer_audit(ScdWriter *writer, const ScdRow *before, const ScdRow *after);
/* Stores anew a version whose row the executor has taken for its successor. */
extern void scd_writer_put_back(ScdWriter *writer, ScdRow *before, ScdRow *after);
/* Removes a version that the running query may still come across. */
extern void scd_writer_remove_in_query(ScdWriter *writer, ScdRow *version);

/* Spares the look-ups in stores that are empty now, if no key that is written is read again. */
extern void scd_writer_skip_empty(ScdWriter *writer, bool skip);

/* A dry run leaves nulls, so that no sequence moves. */
extern void scd_writer_fill_default(ScdWriter *writer, ScdRow *row, int position);
extern void scd_writer_fill_unmanaged(ScdWriter *writer, ScdRow *row);
extern void scd_writer_draw_identity(ScdWriter *writer, ScdRow *row);

static inline ScdTable *
scd_writer_versions(ScdWriter *writer)
{
	return scd_writer_table(writer, SCD_TABLE_DIMENSION);
}

/* The key's last version that starts at or before a time. scd_table_next gives the earlier ones. */
static inline ScdRow *
scd_version_from(ScdWriter *writer, const ScdRow *key, TimestampTz at)
{
	return scd_writer_seek(writer, SCD_TABLE_DIMENSION, key, at, BackwardScanDirection);
}

#endif

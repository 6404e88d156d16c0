/*
 * frame.h
 *		The DML statements that are running on each dimension.
 */
#ifndef SCD_FRAME_H
#define SCD_FRAME_H

#include "history/writer.h"
#include "storage/lock.h"
#include "utils/resowner.h"

/* An outermost statement, with everything that it sets off on the same dimension. */
typedef struct ScdFrame
{
	const ScdDimension *dim;
	MemoryContext context;
	ResourceOwner owner; /* of the subtransaction in which it began */
	struct ScdStatement *innermost;

	CommandId command; /* of the outermost statement */
	int trigger_depth;
	int events;			   /* of the outermost statement: bits numbered by TRIGGER_EVENT_* */
	const char *operation; /* for the log, if the events do not tell */
	ScdDetails *details;
	ScdNets *nets;				/* NULL while audit is off */
	struct ScdNet *rekeyed;		/* the updates that changed a key, audit or not */
	bool may_overlap;			/* two writes may concern one row */
	ScdTrail *trail;			/* begun early if rows hold their revision */
	struct ScdDeriver *deriver; /* NULL if no column is derived */

	ScdMoves *moves;

	bool reached_open_version;
	bool passed_closed_version;

	/* For truncate.c */
	bool truncates_all;
	bool had_log;
	bool had_changes;
} ScdFrame;

typedef struct ScdStatement
{
	ScdFrame *frame;
	struct ScdStatement *outer;
	SubTransactionId subtransaction;
	int event;
	int trigger_depth;
	bool announced; /* by a statement trigger */
	MemoryContext context;
	ScdWriter *writer; /* use it with CurTransactionResourceOwner current */

	/* For when.c */
	bool knows_effective_time;
	NullableDatum effective_time;

	/* For version.c: a closed version that made way for the row being inserted. */
	HeapTuple displaced;

	/* For keys.c */
	bool has_turn;
	LOCKTAG turn;

	/* For edits.c */
	HeapTuple departed; /* on its way to another partition */

	/* For derived.c */
	struct ScdTouched *touched;
} ScdStatement;

extern int scd_trigger_depth(void);
extern ScdStatement *scd_statement_begin(Oid relid, int event);
extern ScdStatement *scd_statement_of_row(Oid relid, int event);
extern ScdStatement *scd_statement_innermost(Oid relid);
extern void scd_statement_end(ScdStatement *statement);

/* Gives the work a statement and a query of its own. */
extern void scd_statement_apart(Oid relid, const char *operation,
								void (*work)(ScdStatement *statement, void *argument),
								void *argument);
/* A copy that lasts until the statement ends. */
extern HeapTuple scd_statement_keep_row(const ScdStatement *statement, const ScdRow *row);

/* The time of what this transaction records in histories. SCD_NEVER until it needs one. */
extern TimestampTz scd_recording_time(void);
extern void scd_set_recording_time(TimestampTz at);

#endif

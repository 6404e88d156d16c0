/*
 * dml.h
 *		Versions from plain DML, and what follows an edit by hand.
 */
#ifndef SCD_DML_H
#define SCD_DML_H

#include "commands/trigger.h"
#include "fmgr.h"
#include "history/writer.h"
#include "storage/lock.h"
#include "timeline/timeline.h"
#include "utils/relcache.h"
#include "utils/resowner.h"

/* frame.c */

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
	ScdNets *rekeyed;			/* the updates that changed a key, audit or not */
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

/* when.c */

typedef struct ScdMoment
{
	TimestampTz exact;
	TimestampTz at; /* cut down to the grain */
	ScdRow *mark;	/* the key's mark in that grain, if it has one */
} ScdMoment;

/* For a time that has been chosen already. */
extern ScdMoment scd_moment_at(ScdStatement *statement, const ScdRow *row, TimestampTz exact);

extern NullableDatum scd_read_effective_time(const ScdDimension *dim);

/* "supplied" is a time that the row brings, or NULL. It comes before scd.effective_time. */
extern TimestampTz scd_explicit_time(ScdStatement *statement, const TimestampTz *supplied,
									 TimestampTz otherwise);

/* Refuses a write that is meant for an earlier time than a future instant of its key. */
extern void scd_require_unannounced(ScdStatement *statement, const ScdRow *row,
									TimestampTz announced, const TimestampTz *supplied);

/* newest_end is the last end of the key's versions. */
extern ScdMoment scd_choose_moment(ScdStatement *statement, const ScdRow *row,
								   TimestampTz newest_end, const TimestampTz *supplied);

/* keys.c */

/* A statement has one key's turn at most. Use both with CurTransactionResourceOwner current. */
extern void scd_take_turn(ScdStatement *statement, const ScdRow *row);
extern void scd_end_turn(ScdStatement *statement);

/* The key's last version, or NULL, once no other transaction is writing it. Has the turn then. */
extern ScdRow *scd_await_last_version(ScdStatement *statement, const ScdRow *row);
/* The same, but an open version is locked as for an update. */
extern ScdRow *scd_lock_last_version(ScdStatement *statement, const ScdRow *row);

/* If the row just found by a dirty seek is being written: ends the turn and the seek, and waits. */
extern bool scd_wait_for_writer(ScdStatement *statement, const SnapshotData *dirty, ScdRow *row);

/* written.c */
extern void scd_written_note(const ScdFrame *frame, const ScdRow *row, TimestampTz at);
/* SCD_NEVER if there is none. */
extern TimestampTz scd_written_newest(const ScdFrame *frame, const ScdRow *row);
/*
 * The same, after forgetting what a restore, an erasure or a direct edit has taken back:
 * instants past the newest stored one, written before this frame.
 */
extern TimestampTz scd_written_standing(const ScdFrame *frame, const ScdRow *row,
										TimestampTz newest_stored);

/* retime.c */

/* The time of a write that chooses none, unless its key is known until later. */
extern TimestampTz scd_usual_time(const ScdDimension *dim);
/* For each new instant that the user did not choose. */
extern void scd_retime_note(const ScdDimension *dim, const ScdRow *key, TimestampTz at);

/* Call it before the commit, as often as is convenient. */
extern void scd_finish_writes(void);
/* Records what has waited for the commit, and says whether anything had. */
extern bool (*scd_record_at_commit)(void);

/* version.c */

/* Completes the edit's "after". Returns false if the row is to be passed over. */
extern bool scd_version_before(ScdStatement *statement, ScdEdit *edit);
/* Stores and audits what goes with the edit. */
extern void scd_version_after(ScdStatement *statement, const ScdEdit *edit);
/* For an erasure: a row went from one key to another. */
extern void scd_note_move(ScdFrame *frame, const ScdEdit *edit);
/* Call it when the statement has no more rows. */
extern void scd_version_put_back(ScdStatement *statement);

/* The steps that a tracked table's history shares. */
extern ScdTimelineEdits scd_consult_timeline(ScdStatement *statement, ScdRow *last, ScdRow *row,
											 bool gone, const ScdMoment *moment);
extern void scd_spread_type1(ScdStatement *statement, const ScdRow *row);

/* derived.c */

/* Whether statements must take turns. */
extern bool scd_derived_needs_turns(const ScdDimension *dim);

/* Gives the frame its deriver, if the dimension needs one. */
extern void scd_derived_begin(ScdFrame *frame);

/* The rest need a deriver. With versioning: for the row about to be written, the version that it closes, and afterwards. */
extern void scd_derived_prepare(ScdStatement *statement, const ScdEdit *edit);
extern void scd_derived_close(ScdStatement *statement, const ScdEdit *edit, ScdRow *closed);
extern void scd_derived_follow(ScdStatement *statement, const ScdEdit *edit);

/* Without: for each edited row, and at the end of the statement. */
extern void scd_derived_note(ScdStatement *statement, const ScdEdit *edit);
extern void scd_derived_finish(ScdStatement *statement);

/* edits.c. Call it once the edit is stored and audited. A row that "departs" goes to another partition. */
extern void scd_follow_edit(ScdStatement *statement, ScdEdit edit, bool departs, bool assigns_flag);

/* guard.c */

/* Call it before an edit by hand is stored. It may leave the statement with the key's turn. */
extern void scd_await_rivals(ScdStatement *statement, const ScdEdit *edit);

/* Call it once the edit is stored. Raises 23P01. */
extern void scd_guard_edit(ScdStatement *statement, const ScdEdit *edit);

/* foreign_keys.c. For a dimension or one of its partitions. Raises 55000. */
extern void scd_require_safe_foreign_keys(Relation table);

/* order.c. Raises 55000. */
extern void scd_require_trigger_order(Relation table);
/* Call the first when an insertion is taken for a row from another partition, and the second after each statement. */
extern void scd_note_arrival(Oid root);
extern void scd_require_certain_arrivals(const TriggerData *call);

/* restoring.c */
/* For a trigger's call. Each partition of a complete table has a trigger that calls end_function. */
extern bool scd_is_restoring(FunctionCallInfo fcinfo, const char *end_function);

/* triggers.c */
extern TriggerData *scd_trigger_call(FunctionCallInfo fcinfo, const char *name,
									 TriggerEvent timing);

/* truncate.c */
extern void scd_prepare_truncation(ScdStatement *statement, Relation truncated);
extern void scd_end_truncation(ScdStatement *statement);

#endif

/*
 * position.h
 *		An event's place in the log of its source, kept as a tiebreak.
 */
#ifndef SCD_POSITION_H
#define SCD_POSITION_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* tiebreak.c */

/* Takes int8, numeric, pg_lsn, timestamptz, bytea and text. */
extern Datum scd_tiebreak_of(Oid type, Datum value);

/* For two that are no positions; position.c compares any. */
extern int scd_tiebreak_compare_plain(Datum first, Datum second);

/* The bigint that scd_tiebreak_of turns into this tiebreak. Null if it is wide, and has none. */
extern NullableDatum scd_tiebreak_narrow(NullableDatum tiebreak);

/* Whether it is kept as the bytes of a value, rather than as a number. */
extern bool scd_tiebreak_is_text(Datum tiebreak);

/* position.c */

/* Only positions in one log can be compared. Each server's binary log has a number of its own. */
#define SCD_LOG_NONE 0	   /* the event has no position */
#define SCD_LOG_ANY 1	   /* the event does not say, or scd 1.1 stored it */
#define SCD_LOG_TIEBREAK 2 /* the user's column */
#define SCD_LOG_WAL 3
#define SCD_LOG_OTHERS 4 /* and above */

/* What the event does to the key. An update does both. */
#define SCD_POSITION_ENDS 0x0001
#define SCD_POSITION_BEGINS 0x0002
/* It tells no rows apart, and so speaks for whichever has the key. */
#define SCD_POSITION_RESETS 0x0004
/* Its old row may be the whole row, or just the replica identity. */
#define SCD_POSITION_DOUBTFUL 0x0008
/* Such an old row has more than fillers beside its key. */
#define SCD_POSITION_HAS_VALUES 0x1000
/* A redaction took the hashes of its instant. */
#define SCD_POSITION_REDACTED 0x2000
#define SCD_POSITION_KEY_DOUBTFUL 0x0010
#define SCD_POSITION_SNAPSHOT 0x0020
#define SCD_POSITION_ALL_KEYS 0x0040
/* It is of the first transaction that a connector streamed. */
#define SCD_POSITION_FIRST 0x0080
/* It ends a version in the instant in which that got its values, so no row has them. */
#define SCD_POSITION_OVERWRITES 0x0100
/* It takes the values that it lacks from the row's former key. */
#define SCD_POSITION_INHERITS 0x0800
/* Of an outcome: a row has the key after the instant, and one had it before. */
#define SCD_POSITION_HELD 0x0200
#define SCD_POSITION_WAS_HELD 0x0400

typedef struct ScdPosition
{
	uint16 flags;
	uint16 log;
	const bytea *offset; /* a tiebreak of another class; NULL if the event has none */
	/*
	 * Changes of a row are logged in order, but a snapshot sees them by their commits.
	 * A change follows a read if this is at least the read's. 0 if the offset tells.
	 */
	int64 visible;
	TimestampTz time; /* of a change; it decides where the offsets are equal. 0 if unknown */
	int64 sent_ms;	  /* when the connector passed the event on, by its own clock; 0 if unknown */
	uint32 old_row;	  /* hashes of the values; 0 if unknown */
	uint32 new_row;
	uint64 pair;	  /* the same for both halves of a changed key; even if only within one load */
	uint32 passed_on; /* the slots, modulo 32, of the values that a changed key took along */

	/* Of two with one position, the higher stands: 0 as it came, else twice the load's revision, plus 1 for an outcome. */
	int64 revision;
	/* The outcome of an instant with several events: see load/swaps.c. */
	uint32 holder; /* hashes of the rows that have the key after it, and before */
	uint32 former;
	TimestampTz held_since;
	const char *earlier;
	int earlier_size;
} ScdPosition;

static inline bool
scd_position_is_outcome(const ScdPosition *position)
{
	return position->revision % 2 != 0;
}

extern Datum scd_position_tiebreak(const ScdPosition *position);
extern bool scd_tiebreak_is_position(Datum tiebreak);
/* Any other tiebreak is read as scd 1.1 wrote a position. */
extern ScdPosition scd_position_of(Datum tiebreak);

/* The events that an outcome lists, as tiebreaks. */
extern List *scd_position_earlier(const ScdPosition *outcome);
extern void scd_position_set_earlier(ScdPosition *outcome, const List *tiebreaks);

extern bool scd_positions_comparable(const ScdPosition *a, const ScdPosition *b);
/* Of comparable ones, whatever their revisions. */
extern int scd_position_compare(const ScdPosition *a, const ScdPosition *b);
extern bool scd_positions_share_offset(const ScdPosition *a, const ScdPosition *b);

/* Of any classes. 0 also if either is null, or they are of two logs: then nothing decides. */
extern int scd_tiebreak_compare(NullableDatum a, NullableDatum b);

#endif

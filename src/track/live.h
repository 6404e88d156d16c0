/*
 * live.h
 *		A tracked table, seen as rows of its history.
 */
#ifndef SCD_LIVE_H
#define SCD_LIVE_H

#include "layout/row.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

/* The tracked table, or one of its partitions. */
typedef struct ScdLive
{
	const ScdDimension *history;
	Relation table;
	AttrMap *to_history;
	AttrNumber *masked; /* for each of the history's */
	AttrNumber actor;	/* invalid if there is none */
	Oid key_index;		/* InvalidOid if it was dropped */
	bool defers_key;

	/* While it is searched by the index. */
	struct IndexScanDescData *scan;
	struct ScanKeyData *scan_keys;
	TupleTableSlot *slot;
} ScdLive;

/* What a trigger knows of a write, beside the row's values. */
typedef struct ScdWrite
{
	int event; /* TRIGGER_EVENT_* */
	char *actor;
	Bitmapset *masked; /* those that may have changed, by position in the history */
	ItemPointer tuple; /* NULL unless the row comes to the key, or leaves it */
	bool arrives;
	bool moves_on; /* to the key of its statement's next arrival */
} ScdWrite;

/* The rows that have a key. */
typedef struct ScdHolders
{
	int count;
	ScdRow *row; /* one of them, if any */
	bool is_own; /* this transaction wrote it */
} ScdHolders;

/* The history of a table or of the table that it is a partition of; InvalidOid if there is none. */
extern Oid scd_history_of(Relation table);
extern Oid scd_required_history_of(Relation table);

extern ScdLive *scd_live_describe(Relation table, const ScdDimension *history);
/* Null in the columns that are not tracked. */
extern ScdRow *scd_live_row(const ScdLive *live, TupleTableSlot *slot);
/* Either slot may be NULL. */
extern ScdWrite scd_live_write(const ScdLive *live, int event, TupleTableSlot *before,
							   TupleTableSlot *after);

/* Searches lie between the first two. "in_flight" counts what others have not committed. */
extern void scd_live_begin_search(ScdLive *live);
extern void scd_live_end_search(ScdLive *live);
extern ScdHolders scd_live_holders(const ScdLive *live, const ScdRow *key, bool in_flight);

/* What it allocates in the current memory context is freed after the call. */
typedef void (*ScdLiveVisitor)(ScdRow *row, void *argument);
extern void scd_live_scan(const ScdLive *live, Snapshot snapshot, ScdLiveVisitor visit,
						  void *argument);

/* policies.c. The condition that a row has the key of $1, which is a row of the history. */
extern char *scd_same_key_sql(const ScdDimension *history);

#endif

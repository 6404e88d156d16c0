/*
 * trail.h
 *		Writes one revision: its changes, and its row in the log.
 */
#ifndef SCD_TRAIL_H
#define SCD_TRAIL_H

#include "audit/details.h"
#include "audit/format.h"

/* Columns of the log table. */
enum
{
	SCD_LOG_REVISION,
	SCD_LOG_CHANGED_AT,
	SCD_LOG_USERNAME,
	SCD_LOG_OPERATION,
	SCD_LOG_INSERTED,
	SCD_LOG_CLOSED,
	SCD_LOG_UPDATED,
	SCD_LOG_DELETED,
	SCD_LOG_DETAILS,
	SCD_LOG_COLUMNS
};

/* Columns of the rejects table. */
enum
{
	SCD_REJECTS_REVISION,
	SCD_REJECTS_ORDINAL,
	SCD_REJECTS_REASON,
	SCD_REJECTS_DATA,
	SCD_REJECTS_KEY,
	SCD_REJECTS_COLUMNS
};

typedef struct ScdCounts
{
	int64 inserted;
	int64 closed;
	int64 updated;
	int64 deleted;
} ScdCounts;

/* Many changes share a stored row, which is what makes the trail cheap. */
#define SCD_CHUNK_BYTES (64 * 1024)

/* The lines of one audited table that are not stored yet. */
typedef struct ScdChunk
{
	char relation;
	ScdFormat *format;
	int width;
	StringInfoData lines;
} ScdChunk;

typedef struct ScdTrail
{
	const ScdDimension *dim;
	MemoryContext context;
	int64 revision;
	ScdCounts counts;
	ScdTable *changes;
	int32 stored_chunks;
	/* The last two are for images of the dimension that lack some columns, and for moves. */
	ScdChunk chunks[SCD_STORES + 2];
} ScdTrail;

/* A row's part in a change, as text: the fields that format.h describes. */
typedef struct ScdRowText
{
	const char *fields;
	bool is_open;
	int width; /* of an image, if it may lack the newest columns */
} ScdRowText;

extern void scd_counts_add(ScdCounts *counts, const ScdDimension *dim, const ScdEdit *edit);
/* As the changes table holds it. */
extern ScdRow *scd_chunk_row(const ScdChunk *chunk, int64 revision, int32 number);

/* Draws the revision's number, so call it once no writer can get in between. */
extern ScdTrail *scd_trail_begin(const ScdDimension *dim);

extern ScdFormat *scd_trail_format(ScdTrail *trail, ScdTableKind kind);

/* The edits of a revision must be net. Those of the dimension are counted, even without audit. */
extern void scd_trail_record(ScdTrail *trail, ScdTableKind kind, const ScdEdit *edits, int count);

/* The same for a change that is text already. An absent side is NULL. */
extern void scd_trail_record_text(ScdTrail *trail, ScdTableKind kind,
								  const ScdRowText *image_before, const ScdRowText *locator_after);

/* Rows went from one key to another; see format.h. The keys are text, or those of two rows. */
extern void scd_trail_record_move_text(ScdTrail *trail, char relation, const char *from,
									   const char *to);
extern void scd_trail_record_move(ScdTrail *trail, char relation, const ScdRow *from,
								  const ScdRow *to);
extern void scd_trail_record_half(ScdTrail *trail, const ScdRow *key, TimestampTz at, int64 number);

/* Either ends the trail. Only the second gives it a row in the log. */
extern void scd_trail_flush(ScdTrail *trail);
extern void scd_trail_finish(ScdTrail *trail, const char *operation, ScdDetails *details);

#endif

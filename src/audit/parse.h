/*
 * parse.h
 *		Reads the stored form of changes, which format.h describes.
 */
#ifndef SCD_PARSE_H
#define SCD_PARSE_H

#include "audit/format.h"
#include "audit/reading.h"

typedef struct ScdParser ScdParser;

typedef struct ScdLine
{
	int64 revision;
	int width; /* how many fields an image had in that revision */
	char letter;
	const char *fields; /* as stored, from the first tab to the newline */
	int length;
	ItemPointerData chunk; /* the row of the changes table that holds it */
	int offset;
	ScdRow *row; /* null in the columns that the line lacks, and in its misfits */
	ScdMisfits *misfits;
	ScdMisfits *kept; /* the positions of its SCD_FIELD_KEPT, without texts */
	char *alias;	  /* its locator as text, if that is no locator of today's table; else NULL */
} ScdLine;

/* What it allocates in the current memory context is freed after the call. */
typedef void (*ScdLineVisitor)(const ScdLine *line, void *argument);

extern ScdParser *scd_parser_make(const ScdDimension *dim, ScdTableKind kind, bool only_keys);
/* This one leaves the fields unread. */
extern ScdParser *scd_parser_of_lines(const ScdDimension *dim, ScdTableKind kind);

/* Visits the lines of a chunk, or returns false if it is passed over. The caller pins the settings. */
extern bool scd_parse_chunk(ScdParser *parser, const ScdRow *chunk, ScdLineVisitor visit,
							void *argument);

/*
 * Visits, in order and with the settings pinned, each line of the revisions after one, up to "last".
 * Raises 22000 for a revision whose stored changes are not what its log row says.
 */
extern void scd_parse_revisions(ScdParser *parser, Snapshot snapshot, int64 after, int64 last,
								ScdLineVisitor visit, void *argument);

/* What the log says about the revisions that the parser has read. */
extern const ScdAlterations *scd_parser_alterations(const ScdParser *parser);

/* A line that was visited with this snapshot. It lasts until the next call. */
extern const ScdLine *scd_parse_again(ScdParser *parser, Snapshot snapshot, ItemPointerData chunk,
									  int offset);

/* Whether the line is the image of a row that a change replaced or removed. */
static inline bool
scd_line_is_origin(char letter)
{
	return letter == SCD_LINE_DELETED || letter == SCD_LINE_BEFORE;
}

/* Lets the parser pass over chunks that concern neither this key nor one sought before. */
extern void scd_parser_seek(ScdParser *parser, const ScdRow *key);

#endif

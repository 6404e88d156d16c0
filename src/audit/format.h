/*
 * format.h
 *		The stored form of changes. Released trails use it, so it never changes.
 *
 * The trail is an undo log: it holds what is needed to go back from the
 * table's present rows. A change is one or two lines of text:
 *
 *	I <locator>		the row with this locator was inserted
 *	D <image>		this row was removed
 *	B <image>		this row was updated ...
 *	A <locator>		... and then had this locator; always follows its B
 *
 * A line is its letter, then each field after a tab, then a newline. A field is
 * \N for null, or the type's text output with backslash, tab and newline written
 * as \\, \t and \n. An image has one field per slot of the catalog's
 * audit_columns, or per column of a side table. A locator is the key's fields,
 * then the time's if there is one. A revision's changes are net: no locator
 * occurs twice as a result (I, A), nor twice as an origin (D, B).
 */
#ifndef SCD_FORMAT_H
#define SCD_FORMAT_H

#include "lib/stringinfo.h"
#include "storage/table.h"

/* A field of a B line that closed a version: the value is that of the row's next image. */
#define SCD_FIELD_KEPT "\\="

#define SCD_LINE_INSERTED 'I'
#define SCD_LINE_DELETED 'D'
#define SCD_LINE_BEFORE 'B'
#define SCD_LINE_AFTER 'A'

/*
 * Chunks of these relations tie keys to their former ones, for an erasure. They are written
 * without audit too, and outlast a prune. A move is B and the old key, then A and the new one.
 * A half is D, a key, a time and a number, which is negative where a row ends. Two halves with
 * opposite numbers are a handover.
 */
#define SCD_MOVES_BY_REKEY 'w'
#define SCD_MOVES_BY_EDIT 'e'
#define SCD_HANDOVERS 't'	   /* of tracked rows, whose versions stay: each key has a time */
#define SCD_HALVES 'h'		   /* of a stream's handovers */
#define SCD_MOVES_UNDONE 'u'   /* stands for a pruned restore, and holds just its target */
#define SCD_KEYS_REDEFINED 'x' /* under revision 0: when that last happened, in microseconds */

/* Columns of the changes table. */
enum
{
	SCD_CHANGES_REVISION,
	SCD_CHANGES_CHUNK,
	SCD_CHANGES_RELATION,
	SCD_CHANGES_FIELDS,
	SCD_CHANGES_LINES,
	SCD_CHANGES_COLUMNS
};

/* How the rows of one audited table are written. */
typedef struct ScdFormat
{
	ScdColumnList image;
	ScdColumnList locator;
	Oid *types;			 /* by position */
	FmgrInfo *outputs;	 /* by position */
	bool needs_settings; /* else writing can do without pinning them, which is slow */
	TimestampTz last_time;
	StringInfoData last_time_text;
} ScdFormat;

extern ScdColumnList scd_format_locator(const ScdDimension *dim, ScdTableKind kind);
extern ScdFormat *scd_format_make(const ScdDimension *dim, ScdTableKind kind);

/* Text is written and read only between these two, which pin what it depends on. */
extern int scd_format_pin_settings(void);
extern void scd_format_unpin_settings(int level);

extern void scd_format_fields(ScdFormat *format, StringInfo out, ScdColumnList fields,
							  const ScdRow *row);
/* The image of a version before an edit that closed it, without the values that it kept. */
extern void scd_format_closing(ScdFormat *format, StringInfo out, const ScdDimension *dim,
							   const ScdEdit *edit);

static inline char *
scd_format_text(ScdFormat *format, ScdColumnList fields, const ScdRow *row)
{
	StringInfoData text;

	initStringInfo(&text);
	scd_format_fields(format, &text, fields, row);
	return text.data;
}

#endif

/*
 * csv.h
 *		Splits CSV text into records.
 */
#ifndef SCD_CSV_H
#define SCD_CSV_H

#include "access/htup_details.h"
#include "file/input.h"

/* The line and the fault are columns too. */
#define SCD_MAX_FIELDS (MaxHeapAttributeNumber - 2)

typedef struct ScdRecord
{
	int64 line;
	int length;			  /* of its text, which lies at the input's cursor */
	int count;			  /* of its fields */
	int filled;			  /* the same, up to the last that is not blank */
	bool has_stray_quote; /* then it is one line, and has only the fields before the quote */
	StringInfoData values;
	int starts[SCD_MAX_FIELDS]; /* in the values; -1 for null */
} ScdRecord;

extern ScdRecord *scd_record_make(void);

/* Goes on to the next record that is not blank. The width is that of a sound one, or 0 if it is not known. */
extern bool scd_record_next(ScdRecord *record, ScdInput *input, char delimiter, int width,
							int64 last_line);

static inline const char *
scd_record_field(const ScdRecord *record, int i)
{
	return i >= record->count || record->starts[i] < 0 ? NULL
													   : record->values.data + record->starts[i];
}

#endif

/*
 * details.h
 *		The JSON object that describes a revision in the log.
 */
#ifndef SCD_DETAILS_H
#define SCD_DETAILS_H

#include "datatype/timestamp.h"
#include "lib/stringinfo.h"
#include "utils/jsonb.h"

typedef struct ScdDetails
{
	TimestampTz started_at;
	TimestampTz changed_at; /* for the log; DT_NOBEGIN for the clock */
	StringInfoData arguments;
} ScdDetails;

/* Starts the clock for the revision's duration. */
extern ScdDetails *scd_details_begin(void);

/* The same, with the members of an object as its first arguments. */
extern ScdDetails *scd_details_from(Jsonb *arguments);

/* Each adds a member to "arguments". A NULL text is left out. */
extern void scd_details_add_text(ScdDetails *details, const char *name, const char *value);
extern void scd_details_add_json(ScdDetails *details, const char *name, const char *value);
extern void scd_details_add_time(ScdDetails *details, const char *name, TimestampTz value);

/* As jsonb, with the facts about the session. "chunks" is -1 if the changes were not stored. */
extern Datum scd_details_finish(ScdDetails *details, int chunks);

#endif

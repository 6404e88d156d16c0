/*
 * instants.h
 *		Lists a key's known instants, for people.
 */
#ifndef SCD_HISTORY_INSTANTS_H
#define SCD_HISTORY_INSTANTS_H

#include "audit/reading.h"
#include "layout/row.h"

typedef struct ScdInstant
{
	TimestampTz at;
	const char *kind;
	const ScdRow *version;	/* valid then, with only its loaded columns; or NULL */
	NullableDatum revision; /* since which it is known; null if the audit does not tell */
} ScdInstant;

/* In order of time. It locks as a reader does. */
extern List *scd_known_instants(ScdReading reading, const ScdRow *key);

#endif

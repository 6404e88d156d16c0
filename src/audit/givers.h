/*
 * givers.h
 *		What a load was given shows only to the table's owner, and to the role that gave it.
 */
#ifndef SCD_GIVERS_H
#define SCD_GIVERS_H

#include "audit/reading.h"

/* Whether the caller has the rights of the role with this name. */
extern bool scd_acts_for(Datum username);
extern bool scd_gave_revision(ScdReading reading, int64 revision);
/* A log row's details without the texts of its query and conditions. */
extern Datum scd_details_without_texts(Datum details);

#endif

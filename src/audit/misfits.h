/*
 * misfits.h
 *		Stored values that do not fit their column as it is today.
 */
#ifndef SCD_MISFITS_H
#define SCD_MISFITS_H

#include "audit/alterations.h"

/* The misfits of one row: each is a position, and the stored text. NULL if there is none. */
typedef bytea ScdMisfits;

extern ScdMisfits *scd_misfits_add(ScdMisfits *misfits, int position, const char *text);
extern const char *scd_misfit_at(const ScdMisfits *misfits, int position);
/* Raises 22000 for the first. */
extern void scd_refuse_misfits(const ScdMisfits *misfits, TupleDesc desc, const ScdDimension *dim,
							   int64 revision);

/* Without what a wider type adds to the same time: midnight, and if wanted the offset of UTC. */
extern char *scd_plainest_time(const char *text, bool without_offset);
/* Whether a type, which reads "stored" and prints it as "printed", has kept the value. */
extern bool scd_reads_alike(Oid type, const char *stored, const char *printed, bool is_utc);
/* Spells a slot's text as after the alteration. False if it may mean something else now. */
extern bool scd_respell(const ScdAlteration *alteration, int slot, Oid type, char **text);
/* The same for a field of a state row, whose scopes and packs spell the values of other columns. */
extern bool scd_respell_state(const ScdAlteration *alteration, const ScdDimension *dim,
							  int position, char **field);

#endif

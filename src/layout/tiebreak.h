/*
 * tiebreak.h
 *		Tiebreaks of every type, as bytea values that sort as the tiebreaks do.
 */
#ifndef SCD_TIEBREAK_H
#define SCD_TIEBREAK_H

/* Takes int8, numeric, pg_lsn, timestamptz, bytea and text. */
extern Datum scd_tiebreak_of(Oid type, Datum value);

/* For two that are no positions; position.h compares any. */
extern int scd_tiebreak_compare_plain(Datum first, Datum second);

/* The bigint that scd_tiebreak_of turns into this tiebreak. Null if it is wide, and has none. */
extern NullableDatum scd_tiebreak_narrow(NullableDatum tiebreak);

/* Whether it is kept as the bytes of a value, rather than as a number. */
extern bool scd_tiebreak_is_text(Datum tiebreak);

#endif

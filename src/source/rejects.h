/*
 * rejects.h
 *		What happens to a bad row: it fails the load, or it is set aside.
 */
#ifndef SCD_REJECTS_H
#define SCD_REJECTS_H

#include "source/intake_row.h"

extern void scd_refuse_row(ScdLoad *load, const ScdBinding *binding, const ScdIntakeRow *row);
/* For a row that proves bad only beside its key's history. */
extern void scd_refuse_entry(ScdLoad *load, const ScdRow *entry, const ScdFault *fault);
/* Refuses the load if it is past max_reject_fraction. Finishing checks that again. */
extern void scd_rejects_check_share(const ScdLoad *load);
extern void scd_rejects_finish(ScdLoad *load);

/* A shard appends its reasons to a JSON array, and the coordinator adds them to its own. */
extern void scd_rejects_report_reasons(const ScdLoad *load);
extern void scd_rejects_hear_reasons(ScdLoad *load, const List *answers);

extern Datum scd_row_as_jsonb(TupleDesc desc, const ScdRow *row);

#endif

/*
 * run.c
 *		Takes an erasure through each place that can hold a person's data.
 */
#include "postgres.h"

#include "base/support.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "erase/erasure.h"
#include "executor/spi.h"
#include "layout/rights.h"
#include "utils/lsyscache.h"

/* The flows may be another role's, and no role but the extension's owner can update their runs. */
static void
erase_run_messages(const ScdSubject *subject)
{
	List *keys = NIL;
	Oid types[] = {REGCLASSOID, TEXTARRAYOID};
	Datum arguments[lengthof(types)] = {ObjectIdGetDatum(subject->dim->relid)};
	ScdIdentity caller;

	for (int i = 0; i < list_length(subject->aliases); i++)
		keys = lappend(keys, scd_row_key_text(subject->dim,
											  ((ScdAlias *) list_nth(subject->aliases, i))->key));
	arguments[1] = scd_text_array(keys);
	caller = scd_become_owner(get_relname_relid("runs", get_namespace_oid("scd_internal", false)));
	SPI_connect();
	SPI_execute_with_args("SELECT scd_internal.erase_run_messages($1, $2)", lengthof(types), types,
						  arguments, NULL, false, 0);
	SPI_finish();
	scd_resume_identity(caller);
}

void
scd_erasure_run(ScdErasure *erasure)
{
	if (erasure->subject.aliases != NIL && !erasure->subject.dim->is_shard)
		(void) scd_query(SCD_MAY_WRITE, "SELECT scd_internal.require_searchable_changes(%u)",
						 erasure->subject.dim->relid);
	scd_erasure_begin(erasure);
	scd_erase_changes(erasure);
	scd_erase_scopes(erasure);
	scd_erase_rejects(erasure);
	scd_erase_log(erasure);
	erase_run_messages(&erasure->subject);
	scd_erasure_end(erasure);
	if (scd_erasure_removes(erasure))
		scd_erase_copies(erasure, NULL);
}

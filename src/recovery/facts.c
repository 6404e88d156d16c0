/*
 * facts.c
 *		Giving linked facts another business key, and taking that back.
 */
#include "postgres.h"

#include "audit/format.h"
#include "base/support.h"
#include "link/links.h"
#include "recovery/recovery.h"

Datum
scd_key_texts(const ScdDimension *dim, const ScdRow *key)
{
	int level = scd_format_pin_settings();
	List *texts = NIL;

	for (int i = 0; i < dim->key.count; i++)
		texts = lappend(texts, scd_value_text(dim->columns[dim->key.positions[i]].type,
											  key->values[dim->key.positions[i]]));
	scd_format_unpin_settings(level);
	return scd_text_array(texts);
}

void
scd_facts_restore(const ScdDimension *dim, int64 revision)
{
	(void) scd_link_execute_rows(scd_query(
		SCD_MAY_WRITE, "SELECT * FROM scd_internal.restores_of_facts(%u, " INT64_FORMAT ")",
		dim->relid, revision));
}

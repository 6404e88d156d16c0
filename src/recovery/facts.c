/*
 * facts.c
 *		Giving linked facts another business key, and taking that back.
 */
#include "postgres.h"

#include "audit/format.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "link/links.h"
#include "recovery/facts.h"
#include "utils/array.h"
#include "utils/builtins.h"

Datum
scd_key_texts(const ScdDimension *dim, const ScdRow *key)
{
	Datum texts[INDEX_MAX_KEYS];
	int level = scd_format_pin_settings();

	for (int i = 0; i < dim->key.count; i++)
		texts[i] = CStringGetTextDatum(scd_value_text(dim->columns[dim->key.positions[i]].type,
													  key->values[dim->key.positions[i]]));
	scd_format_unpin_settings(level);
	return PointerGetDatum(construct_array(texts, dim->key.count, TEXTOID, -1, false,
										   TYPALIGN_INT));
}

void
scd_facts_restore(const ScdDimension *dim, int64 revision)
{
	(void) scd_link_execute_rows(scd_query(
		SCD_MAY_WRITE, "SELECT * FROM scd_internal.restores_of_facts(%u, " INT64_FORMAT ")",
		dim->relid, revision));
}

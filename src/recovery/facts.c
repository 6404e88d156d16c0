/*
 * facts.c
 *		Giving linked facts another business key, and taking that back.
 */
#include "postgres.h"

#include "audit/format.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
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

int64
scd_facts_run(const char *call, const ScdDimension *dim, Datum key, Datum new_key)
{
	Oid types[] = {REGCLASSOID, TEXTARRAYOID, TEXTARRAYOID};
	Datum arguments[] = {ObjectIdGetDatum(dim->relid), key, new_key};
	char nulls[] = {' ', key ? ' ' : 'n', new_key ? ' ' : 'n'};
	int64 count;

	SPI_connect();
	SPI_execute_with_args(psprintf("SELECT * FROM scd_internal.%s", call), lengthof(types), types,
						  arguments, nulls, false, 0);
	count = (int64) scd_link_execute_rows();
	SPI_finish();
	return count;
}

void
scd_facts_restore(const ScdDimension *dim, int64 revision)
{
	(void) scd_facts_run(psprintf("restores_of_facts($1, " INT64_FORMAT ")", revision), dim, 0, 0);
}

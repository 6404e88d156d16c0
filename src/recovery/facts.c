/*
 * facts.c
 *		Giving linked facts another business key, and taking that back.
 *
 * Facts have no identity, so the log holds only how many a change of key moved, and
 * how many had the new key before. It is taken back if no others have joined those.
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
scd_facts_run(const char *function, const ScdDimension *dim, Datum key, Datum new_key)
{
	Oid types[] = {REGCLASSOID, TEXTARRAYOID, TEXTARRAYOID};
	Datum arguments[] = {ObjectIdGetDatum(dim->relid), key, new_key};
	char nulls[] = {' ', key ? ' ' : 'n', new_key ? ' ' : 'n'};
	int64 count;

	SPI_connect();
	SPI_execute_with_args(psprintf("SELECT * FROM scd_internal.%s($1, $2, $3)", function),
						  lengthof(types), types, arguments, nulls, false, 0);
	count = (int64) scd_link_execute_rows();
	SPI_finish();
	return count;
}

void
scd_facts_restore(const ScdDimension *dim, int64 revision)
{
	const SPITupleTable *moves;

	SPI_connect();
	SPI_execute(psprintf("SELECT * FROM scd_internal.key_moves(%u, " INT64_FORMAT ")", dim->relid,
						 revision),
				false, 0);
	moves = SPI_tuptable;
	for (uint64 i = 0; i < moves->numvals; i++)
	{
		Datum move[4]; /* the two keys, the number of facts, and the revision */
		bool nulls[4];
		int64 count;

		heap_deform_tuple(moves->vals[i], moves->tupdesc, move, nulls);
		count = scd_facts_run("facts_with_key", dim, move[0], 0);
		if (count == 0)
			continue;
		if (count != DatumGetInt64(move[2]))
			ereport(
				ERROR, errcode(ERRCODE_FOREIGN_KEY_VIOLATION),
				errmsg("cannot take facts past the change of key in revision %lld of %s",
					   (long long) DatumGetInt64(move[3]), dim->name),
				errdetail("The linked rows that have the key are not just those that it moved."),
				errhint("Change the key back with scd_rekey first. After a merge, unlink the "
						"tables, restore, give their rows the right keys, and link them again."));
		(void) scd_facts_run("rekeys_of_facts", dim, move[0], move[1]);
	}
	SPI_finish();
}

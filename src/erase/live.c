/*
 * live.c
 *		Carries a redaction from a history to its live table.
 *
 * It is a plain UPDATE, so the table's constraints and triggers have their say.
 * Those run in here, and search_path stays as it is.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "base/settings.h"
#include "base/support.h"
#include "erase/erasure.h"
#include "executor/spi.h"
#include "storage/sort.h"
#include "track/live.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

void
scd_redact_live_rows(const ScdDimension *history, const ScdRow *key, const ScdRow *values,
					 ScdColumnList named)
{
	const char *live = scd_relation_sql(history->live_table);
	ScdRow *row = scd_row_copy(values, history->desc->natts);
	Oid type = get_rel_type_id(history->relid);
	StringInfo columns = makeStringInfo();
	StringInfo given = makeStringInfo();
	const char *differs;
	Datum argument;
	int level;

	for (int i = 0; i < named.count; i++)
		if (list_member_int(scd_positions(history->tracked), named.positions[i]))
		{
			const char *name = quote_identifier(history->columns[named.positions[i]].name);
			const char *comma = given->len > 0 ? ", " : "";

			appendStringInfo(columns, "%s%s", comma, name);
			appendStringInfo(given, "%s($1).%s", comma, name);
		}
	if (given->len == 0)
		return;
	if (key != NULL)
		scd_row_take(row, key, history->key);
	argument = heap_copy_tuple_as_datum(heap_form_tuple(history->desc, row->values, row->isnull),
										history->desc);
	/* As text, since not every type has an equality. */
	differs =
		psprintf("ROW(%s)::pg_catalog.text OPERATOR(pg_catalog.<>) ROW(%s)::pg_catalog.text AND %s",
				 columns->data, given->data, key ? scd_same_key_sql(history) : "true");

	/* A row that a policy hid would keep its values, and disagree with its history. */
	level = NewGUCNestLevel();
	scd_set_nested("row_security", "off");
	SPI_connect();
	SPI_execute_with_args(psprintf("UPDATE %s SET (%s) = ROW(%s) WHERE %s", live, columns->data,
								   given->data, differs),
						  1, &type, &argument, NULL, false, 0);
	SPI_execute_with_args(psprintf("SELECT FROM %s WHERE %s LIMIT 1", live, differs), 1, &type,
						  &argument, NULL, false, 0);
	if (SPI_processed > 0)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("a trigger or rule kept %s from taking the redacted values", live),
				errhint("Give values that it lets pass as they are."));
	SPI_finish();
	AtEOXact_GUC(true, level);
}

/*
 * live.c
 *		Carries a redaction from a history to its live table.
 *
 * It is a plain UPDATE, so the table's constraints and triggers have their say.
 * Those run in here, and search_path stays as it is.
 */
#include "postgres.h"

#include "base/settings.h"
#include "base/support.h"
#include "erase/live.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

typedef struct Parameters
{
	int count;
	Oid *types;
	Datum *values;
	char *nulls;
} Parameters;

static const char *
add_parameter(Parameters *parameters, const ScdDimension *dim, const ScdRow *row, int position)
{
	parameters->types[parameters->count] = getBaseType(dim->columns[position].type);
	parameters->values[parameters->count] = row->values[position];
	parameters->nulls[parameters->count] = row->isnull[position] ? 'n' : ' ';
	return psprintf("$%d", ++parameters->count);
}

static void
append_key(StringInfo condition, Parameters *parameters, const ScdDimension *dim, const ScdRow *key)
{
	for (int i = 0; i < dim->key.count; i++)
	{
		const ScdColumn *column = &dim->columns[dim->key.positions[i]];
		Oid type = getBaseType(column->type);

		appendStringInfoString(condition, " AND ");
		generate_operator_clause(condition, quote_identifier(column->name), column->type,
								 lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr,
								 add_parameter(parameters, dim, key, dim->key.positions[i]), type);
	}
}

static bool
is_tracked(const ScdDimension *dim, int position)
{
	for (int i = 0; i < dim->tracked.count; i++)
		if (dim->tracked.positions[i] == position)
			return true;
	return false;
}

static uint64
run(const Parameters *parameters, const char *sql)
{
	SPI_execute_with_args(sql, parameters->count, parameters->types, parameters->values,
						  parameters->nulls, false, 0);
	return SPI_processed;
}

void
scd_redact_live_rows(const ScdDimension *history, const ScdRow *key, const ScdRow *values,
					 ScdColumnList named)
{
	int most = history->desc->natts;
	Parameters parameters = {0, palloc(most * sizeof(Oid)), palloc(most * sizeof(Datum)),
							 palloc(most)};
	const char *live = scd_relation_sql(history->live_table);
	StringInfo columns = makeStringInfo();
	StringInfo given = makeStringInfo();
	StringInfo differs = makeStringInfo();
	int level;

	for (int i = 0; i < named.count; i++)
		if (is_tracked(history, named.positions[i]))
		{
			const char *comma = parameters.count > 0 ? ", " : "";

			appendStringInfo(columns, "%s%s", comma,
							 quote_identifier(history->columns[named.positions[i]].name));
			appendStringInfo(given, "%s%s", comma,
							 add_parameter(&parameters, history, values, named.positions[i]));
		}
	if (parameters.count == 0)
		return;
	/* As text, since not every type has an equality. */
	appendStringInfo(differs,
					 "ROW(%s)::pg_catalog.text OPERATOR(pg_catalog.<>) ROW(%s)::pg_catalog.text",
					 columns->data, given->data);
	if (key != NULL)
		append_key(differs, &parameters, history, key);

	/* A row that a policy hid would keep its values, and disagree with its history. */
	level = NewGUCNestLevel();
	scd_set_nested("row_security", "off");
	SPI_connect();
	(void) run(&parameters, psprintf("UPDATE %s SET (%s) = ROW(%s) WHERE %s", live, columns->data,
									 given->data, differs->data));
	if (run(&parameters, psprintf("SELECT FROM %s WHERE %s LIMIT 1", live, differs->data)) > 0)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("a trigger or rule kept %s from taking the redacted values", live),
				errhint("Give values that it lets pass as they are."));
	SPI_finish();
	AtEOXact_GUC(true, level);
}

/*
 * lookup.c
 *		Finds a table's present row for a locator, with a reader's locks.
 *
 * Through SQL, because routing a row to its partition takes a writer's locks,
 * and a reader of the audit must neither wait for a load nor hold one up.
 */
#include "postgres.h"

#include "audit/lookup.h"
#include "base/support.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

struct ScdLookup
{
	ScdColumnList locator;
	Snapshot snapshot;
	SPIPlanPtr plan;
	SPITupleTable *result;
	int ncolumns;
	ScdRow *row; /* the table's columns, then the ctid */
};

static bool
is_stored(Form_pg_attribute column)
{
	return !column->attisdropped &&
		   (!column->attgenerated || column->attgenerated == ATTRIBUTE_GENERATED_STORED);
}

/* Returns the parameter's type. A domain is cast away, as operators on enums accept none. */
static Oid
append_condition(StringInfo sql, Form_pg_attribute column, int parameter)
{
	Oid type = getBaseType(column->atttypid);
	const char *operand = quote_identifier(NameStr(column->attname));

	if (type != column->atttypid)
		operand = psprintf("%s::%s", operand, format_type_with_typemod(type, -1));
	appendStringInfoString(sql, parameter == 1 ? " WHERE " : " AND ");
	generate_operator_clause(sql, operand, type, lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr,
							 psprintf("$%d", parameter), type);
	return type;
}

/* SELECT k, NULL, v, valid_from, ctid FROM s.t WHERE k = $1 AND valid_from = $2 */
static SPIPlanPtr
prepare(Oid relid, TupleDesc desc, ScdColumnList locator, bool with_tid)
{
	Oid types[INDEX_MAX_KEYS];
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT ");
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		appendStringInfo(&sql, "%s, ",
						 is_stored(column) ? quote_identifier(NameStr(column->attname)) : "NULL");
	}
	/* Privileges on every column do not cover ctid. */
	appendStringInfo(&sql, "%s FROM %s", with_tid ? "ctid" : "NULL", scd_relation_sql(relid));
	for (int i = 0; i < locator.count; i++)
		types[i] = append_condition(&sql, TupleDescAttr(desc, locator.positions[i]), i + 1);
	return SPI_prepare(sql.data, locator.count, types);
}

ScdLookup *
scd_lookup_begin(Oid relid, TupleDesc desc, ScdColumnList locator, bool with_tid, Snapshot snapshot)
{
	ScdLookup *lookup = palloc0(sizeof(ScdLookup));
	MemoryContext caller = CurrentMemoryContext;

	lookup->locator = locator;
	lookup->snapshot = snapshot;
	lookup->ncolumns = desc->natts;
	lookup->row = scd_row_make(desc->natts + 1);
	SPI_connect();
	lookup->plan = prepare(relid, desc, locator, with_tid);
	MemoryContextSwitchTo(caller);
	return lookup;
}

const ScdRow *
scd_lookup_row(ScdLookup *lookup, int number)
{
	ScdRow *row = lookup->row;

	heap_deform_tuple(lookup->result->vals[number], lookup->result->tupdesc, row->values,
					  row->isnull);
	if (!row->isnull[lookup->ncolumns])
		row->tid = *(ItemPointer) DatumGetPointer(row->values[lookup->ncolumns]);
	return row;
}

int
scd_lookup(ScdLookup *lookup, const ScdRow *like)
{
	MemoryContext caller = CurrentMemoryContext;
	Datum values[INDEX_MAX_KEYS];
	char nulls[INDEX_MAX_KEYS];

	for (int i = 0; i < lookup->locator.count; i++)
	{
		values[i] = like->values[lookup->locator.positions[i]];
		nulls[i] = like->isnull[lookup->locator.positions[i]] ? 'n' : ' ';
	}
	SPI_freetuptable(lookup->result);
	if (SPI_execute_snapshot(lookup->plan, values, nulls, lookup->snapshot, InvalidSnapshot, true,
							 false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not look up a row");
	MemoryContextSwitchTo(caller);
	lookup->result = SPI_tuptable;
	return (int) SPI_processed;
}

void
scd_lookup_end(ScdLookup *lookup)
{
	SPI_finish();
}

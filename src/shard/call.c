/*
 * call.c
 *		The coordinator's end of a call to the shards. calls.sql tells how Citus carries it.
 */
#include "postgres.h"

#include "base/json.h"
#include "base/support.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "layout/sharded.h"
#include "nodes/execnodes.h"
#include "shard/call.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

ScdShards *
scd_shards_find(const ScdDimension *dim)
{
	ScdShards *shards = palloc0(sizeof(ScdShards));
	const List *rows =
		scd_query(SCD_MAY_WRITE, "SELECT * FROM scd_internal.shards(%u)", dim->relid);
	char **row = linitial(rows);
	const char *column = row[1];

	shards->calls = row[0];
	deconstruct_array(DatumGetArrayTypeP(scd_text_value(INT4ARRAYOID, -1, row[2])), INT4OID,
					  sizeof(int32), true, TYPALIGN_INT, &shards->bounds, NULL, &shards->count);
	shards->dim = scd_dimension(dim->relid);
	shards->column = column ? scd_described_column(shards->dim, column) : SCD_NO_COLUMN;
	if (column != NULL)
		shards->hash =
			&lookup_type_cache(shards->dim->columns[shards->column].type, TYPECACHE_HASH_PROC_FINFO)
				 ->hash_proc_finfo;
	return shards;
}

int
scd_shard_of(const ScdShards *shards, const ScdRow *key)
{
	int low = 0;
	int32 hash;

	if (shards->count == 1)
		return 0;
	hash = DatumGetInt32(FunctionCall1Coll(shards->hash,
										   shards->dim->columns[shards->column].collation,
										   key->values[shards->column]));
	for (int high = shards->count; high - low > 1;)
	{
		int middle = (low + high) / 2;

		*(DatumGetInt32(shards->bounds[middle]) <= hash ? &low : &high) = middle;
	}
	return low;
}

List *
scd_shards_call(const char *function, const ScdDimension *dim, const char *statement,
				int64 revision, int only)
{
	List *answers =
		scd_query(SCD_MAY_WRITE,
				  "SELECT scd_internal.%s(%u, %s, scd_internal.shard_settings(), " INT64_FORMAT
				  ", %d)",
				  function, dim->relid, quote_literal_cstr(statement), revision, only);
	ListCell *cell;

	foreach (cell, answers)
		lfirst(cell) = DatumGetJsonbP(scd_text_value(JSONBOID, -1, *(char **) lfirst(cell)));
	return answers;
}

char *
scd_shards_reading(const ScdDimension *dim, const char *statement, int64 revision,
				   const ScdRow *key)
{
	return psprintf("scd_internal.read_shards(%u, %s, scd_internal.shard_settings(), " INT64_FORMAT
					", %d)",
					dim->relid, quote_literal_cstr(statement), revision,
					key ? scd_shard_of(scd_shards_find(dim), key) : SCD_ALL_SHARDS);
}

char *
scd_shard_literal(const char *text)
{
	StringInfoData literal;

	initStringInfo(&literal);
	for (const char *c = quote_literal_cstr(text); *c != '\0'; c++)
		appendBinaryStringInfo(&literal, *c == '%' ? "%%" : c, 1 + (*c == '%'));
	return literal.data;
}

char *
scd_call_on_shard(FunctionCallInfo fcinfo)
{
	Oid routine = fcinfo->flinfo->fn_oid;
	StringInfoData call;
	Oid *types;
	int count;

	(void) get_func_signature(routine, &types, &count);
	initStringInfo(&call);
	appendStringInfo(&call, "%s.%s(%s",
					 quote_identifier(get_namespace_name(get_func_namespace(routine))),
					 get_func_name(routine), types[0] == REGCLASSOID ? "$1" : "NULL::%1$s");
	for (int i = 1; i < count; i++)
	{
		Oid output;
		bool is_varlena;
		const char *text = NULL;

		getTypeOutputInfo(types[i], &output, &is_varlena);
		if (!PG_ARGISNULL(i))
			text = types[i] == TIMESTAMPTZOID
					   ? JsonEncodeDateTime(NULL, PG_GETARG_DATUM(i), types[i], NULL)
					   : OidOutputFunctionCall(output, PG_GETARG_DATUM(i));
		appendStringInfo(&call, ", %s", text ? scd_shard_literal(text) : "NULL");
	}
	return psprintf(get_func_prokind(routine) == PROKIND_PROCEDURE ? "CALL %s)" : "%s)", call.data);
}

char *
scd_member_text(Jsonb *object, const char *name)
{
	const JsonbValue *value =
		JB_ROOT_IS_OBJECT(object)
			? getKeyJsonValueFromContainer(&object->root, name, (int) strlen(name), NULL)
			: NULL;
	const text *result = value ? scd_json_text(value) : NULL;

	return result ? text_to_cstring(result) : NULL;
}

int64
scd_member_integer(Jsonb *object, const char *name)
{
	const char *digits = scd_member_text(object, name);

	return digits ? pg_strtoint64(digits) : 0;
}

static void
add_member(JsonbParseState **object, const char *name, JsonbValue value)
{
	if (*object == NULL)
		(void) pushJsonbValue(object, WJB_BEGIN_OBJECT, NULL);
	scd_json_push_member(object, name, value);
}

void
scd_member_add(JsonbParseState **object, const char *name, int64 value)
{
	add_member(object, name,
			   (JsonbValue){.type = jbvNumeric, .val.numeric = int64_to_numeric(value)});
}

void
scd_member_add_text(JsonbParseState **object, const char *name, const char *text)
{
	add_member(object, name, text ? scd_json_string(text) : (JsonbValue){.type = jbvNull});
}

Jsonb *
scd_members_end(JsonbParseState *object)
{
	return JsonbValueToJsonb(pushJsonbValue(&object, WJB_END_OBJECT, NULL));
}

void
scd_served_remark(JsonbParseState *object)
{
	const ReturnSetInfo *result = scd_served->result;

	tuplestore_putvalues(result->setResult, result->setDesc,
						 &(Datum){JsonbPGetDatum(scd_members_end(object))}, &(bool){false});
}

int64
scd_answers_sum(const List *answers, const char *name)
{
	int64 sum = 0;

	for (int i = 0; i < list_length(answers); i++)
		sum += scd_member_integer(list_nth(answers, i), name);
	return sum;
}

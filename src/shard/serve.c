/*
 * serve.c
 *		Runs one statement with a Citus shard taken for a dimension.
 *
 * The catalog row comes with the request, so only the shard's owner may give one:
 * it is then no more trusted than a row that the owner has stored.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/settings.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "funcapi.h"
#include "layout/sharded.h"
#include "miscadmin.h"
#include "shard/call.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

SCD_FUNCTION_INFO(scd_as_shard);

static void
adopt_settings(Jsonb *settings)
{
	JsonbIterator *iterator = JsonbIteratorInit(&settings->root);
	JsonbIteratorToken token;
	JsonbValue member;

	while ((token = JsonbIteratorNext(&iterator, &member, true)) != WJB_DONE)
		if (token == WJB_KEY)
		{
			const char *name = pnstrdup(member.val.string.val, member.val.string.len);

			scd_set_nested(name, scd_member_text(settings, name));
		}
}

static ScdStride
stride_of(Jsonb *request, const char *name)
{
	if (scd_member_text(request, name) == NULL)
		return (ScdStride){0};
	return (ScdStride){scd_member_integer(request, name) + scd_member_integer(request, "place"),
					   scd_member_integer(request, "places")};
}

/* The coordinator commits before its workers do, so a revision that it shows may be on its way. */
static void
await_writer(const ScdDimension *dim)
{
	LOCKTAG log;

	SET_LOCKTAG_RELATION(log, MyDatabaseId, dim->log_table);
	WaitForLockers(log, ShareLock, false);
}

static void
run(FunctionCallInfo fcinfo)
{
	const ReturnSetInfo *result = scd_served->result;
	JsonbParseState *numbers = NULL;
	SPIExecuteOptions options = {makeParamList(2), .dest = CreateDestReceiver(DestTuplestore)};

	scd_served->dim = scd_dimension_describe(scd_served->relid);
	if (scd_member_text(scd_served->request, "reads") != NULL)
		await_writer(scd_served->dim);
	options.params->params[0] =
		(ParamExternData){ObjectIdGetDatum(scd_served->relid), false, 0, REGCLASSOID};
	options.params->params[1] =
		(ParamExternData){scd_served->anchor, false, 0, get_fn_expr_argtype(fcinfo->flinfo, 1)};
	SetTuplestoreDestReceiverParams(options.dest, result->setResult, CurrentMemoryContext, true,
									result->setDesc, "a shard must answer with one jsonb column");
	SPI_connect();
	SPI_execute_extended(TextDatumGetCString(PG_GETARG_DATUM(4)), &options);
	SPI_finish();
	if (scd_served->surrogates.last == 0 && scd_served->entities.last == 0)
		return;
	scd_member_add(&numbers, "surrogate", scd_served->surrogates.last);
	scd_member_add(&numbers, "entity", scd_served->entities.last);
	scd_served_remark(numbers);
}

/* Its arguments are the catalog row, the anchor, the request, its settings and the statement. */
Datum
scd_as_shard(PG_FUNCTION_ARGS)
{
	HeapTupleHeader entry = PG_GETARG_HEAPTUPLEHEADER(0);
	Jsonb *request = PG_GETARG_JSONB_P(2);
	ScdServed *served = palloc(sizeof(ScdServed));
	ScdServed *outer = scd_served;
	int level = NewGUCNestLevel();
	bool isnull;

	*served = (ScdServed){DatumGetObjectId(GetAttributeByName(entry, "dimension", &isnull)),
						  PointerGetDatum(entry),
						  request,
						  .anchor = PG_GETARG_DATUM(1),
						  .revision = scd_member_integer(request, "revision"),
						  .now = scd_member_integer(request, "now"),
						  .surrogates = stride_of(request, "surrogate"),
						  .entities = stride_of(request, "entity"),
						  .result = (ReturnSetInfo *) fcinfo->resultinfo};
	if (get_typlen(get_fn_expr_argtype(fcinfo->flinfo, 1)) == -1)
		served->anchor = PointerGetDatum(PG_DETOAST_DATUM(served->anchor));
	scd_require_ownership(served->relid);
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	adopt_settings(PG_GETARG_JSONB_P(3));
	scd_served = served;
	PG_TRY();
	{
		run(fcinfo);
	}
	PG_FINALLY();
	{
		scd_served = outer;
	}
	PG_END_TRY();
	AtEOXact_GUC(true, level);
	return (Datum) 0;
}

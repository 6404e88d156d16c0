/*
 * span.c
 *		A version's key and period as one value, which the exclusion guard indexes.
 *
 * The index holds only the period and the key's place: an integer itself, so
 * that neighbouring keys share pages, and else a hash. It is lossy, and PostgreSQL
 * rechecks each match with the operator, which compares the keys by their own
 * equality and collation.
 *
 * Users' indexes call these functions, also while an update is pending, so they
 * keep their symbols and arguments.
 */
#include "postgres.h"

#include "base/compat.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "layout/span.h"
#include "lib/stringinfo.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

PG_FUNCTION_INFO_V1(scd_span);
PG_FUNCTION_INFO_V1(scd_span_in);
PG_FUNCTION_INFO_V1(scd_span_out);
PG_FUNCTION_INFO_V1(scd_span_takes);
PG_FUNCTION_INFO_V1(scd_spans_overlap);

enum
{
	ARG_START,
	ARG_END,
	ARG_INCLUSIVE,
	ARG_KEY
};

typedef struct Label
{
	Oid type;
	Oid collation;
} Label;

typedef struct Argument
{
	Label label;
	TypeCacheEntry *type;
} Argument;

/* These have no hash function, and their equal values have equal bytes. */
static bool
is_hashed_as_bytes(Oid type)
{
	return type == MONEYOID || type == BITOID || type == VARBITOID;
}

/* ALTER TYPE changes the hash of a composite, and rebuilds no index. */
static bool
holds_fields(Oid type)
{
	type = getBaseType(type);
	switch (get_typtype(type))
	{
		case TYPTYPE_BASE:
			return type_is_array(type) && holds_fields(get_element_type(type));
		case TYPTYPE_ENUM:
			return false;
		case TYPTYPE_RANGE:
			return holds_fields(get_range_subtype(type));
		case TYPTYPE_MULTIRANGE:
			return holds_fields(get_multirange_range(type));
		default:
			return true;
	}
}

static bool
takes_key(Oid type)
{
	return is_hashed_as_bytes(type) ||
		   (!holds_fields(type) &&
			OidIsValid(lookup_type_cache(type, TYPECACHE_HASH_PROC)->hash_proc));
}

static bool
takes_argument(const Argument *arguments, int n)
{
	Oid type = arguments[n].label.type;

	if (n == ARG_START)
		return type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == DATEOID;
	if (n == ARG_END)
		return type == arguments[ARG_START].label.type;
	return takes_key(type);
}

static const Argument *
describe_arguments(FmgrInfo *function)
{
	const List *expressions;
	Argument *arguments;

	if (function->fn_extra != NULL)
		return function->fn_extra;
	expressions = castNode(FuncExpr, function->fn_expr)->args;
	arguments = MemoryContextAlloc(function->fn_mcxt, list_length(expressions) * sizeof(Argument));
	for (int n = 0; n < list_length(expressions); n++)
	{
		const Node *expression = list_nth(expressions, n);
		Oid type = getBaseType(exprType(expression));

		arguments[n] = (Argument){{type, exprCollation(expression)},
								  lookup_type_cache(type, TYPECACHE_HASH_PROC_FINFO)};
		if (!takes_argument(arguments, n))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("the exclusion guard cannot index a %s column of type %s",
						   n < ARG_KEY ? "period" : "key", format_type_be(type)),
					errhint("Drop the constraint first. For a dimension, call scd_alter with "
							"guard => 'trigger'."));
	}
	return function->fn_extra = arguments;
}

static uint32
place_of(const Argument *key, Datum value)
{
	switch (key->label.type)
	{
		case INT2OID:
			return DatumGetInt16(value);
		case INT4OID:
			return DatumGetInt32(value);
		case INT8OID:
			return (uint32) DatumGetInt64(value) + murmurhash32(DatumGetInt64(value) >> 32);
		default:
			if (is_hashed_as_bytes(key->label.type))
				return datum_image_hash(value, key->type->typbyval, key->type->typlen);
			return DatumGetUInt32(FunctionCall1Coll(&key->type->hash_proc_finfo,
													key->label.collation, value));
	}
}

static int64
bound_of(const Argument *argument, NullableDatum bound, int64 unbounded)
{
	if (bound.isnull)
		return unbounded;
	return argument->label.type == DATEOID ? DatumGetDateADT(bound.value)
										   : DatumGetTimestamp(bound.value);
}

/* (start, end, whether the end is inclusive, key…). NULL for an empty period or a NULL key. */
Datum
scd_span(PG_FUNCTION_ARGS)
{
	const Argument *arguments = describe_arguments(fcinfo->flinfo);
	int64 first = bound_of(&arguments[ARG_START], fcinfo->args[ARG_START], PG_INT64_MIN);
	int64 end = bound_of(&arguments[ARG_END], fcinfo->args[ARG_END], PG_INT64_MAX);
	bool covers_end = PG_ARGISNULL(ARG_END) || PG_GETARG_BOOL(ARG_INCLUSIVE);
	Size size = offsetof(ScdSpan, arguments);
	Datum values[FUNC_MAX_ARGS];
	uint32 place = 0;
	ScdSpan *span;
	char *position;

	if (covers_end ? first > end : first >= end)
		PG_RETURN_NULL();
	for (int n = 0; n < PG_NARGS(); n++)
	{
		const TypeCacheEntry *type = arguments[n].type;

		if (n > ARG_END && PG_ARGISNULL(n))
			PG_RETURN_NULL();
		values[n] =
			type->typlen == -1 ? PointerGetDatum(PG_GETARG_VARLENA_PP(n)) : PG_GETARG_DATUM(n);
		size += sizeof(Label) +
				datumEstimateSpace(values[n], PG_ARGISNULL(n), type->typbyval, type->typlen);
		if (n >= ARG_KEY)
			place = murmurhash32(place) + place_of(&arguments[n], values[n]);
	}

	span = palloc(size);
	*span = (ScdSpan){.place = (int32) place, .first = first, .last = covers_end ? end : end - 1};
	SET_VARSIZE(span, size);
	position = span->arguments;
	for (int n = 0; n < PG_NARGS(); n++)
	{
		memcpy(position, &arguments[n].label, sizeof(Label));
		position += sizeof(Label);
		datumSerialize(values[n], PG_ARGISNULL(n), arguments[n].type->typbyval,
					   arguments[n].type->typlen, &position);
	}
	PG_RETURN_POINTER(span);
}

/* Start with a position of NULL. */
static bool
next_argument(const ScdSpan *span, char **position, Label *label, NullableDatum *argument)
{
	if (*position == NULL)
		*position = (char *) span->arguments;
	if (*position == (const char *) span + VARSIZE(span))
		return false;
	memcpy(label, *position, sizeof(Label));
	*position += sizeof(Label);
	argument->value = datumRestore(position, &argument->isnull);
	return true;
}

Datum
scd_spans_overlap(PG_FUNCTION_ARGS)
{
	const ScdSpan *a = DatumGetScdSpan(PG_GETARG_DATUM(0));
	const ScdSpan *b = DatumGetScdSpan(PG_GETARG_DATUM(1));
	char *positions[2] = {NULL, NULL};
	NullableDatum values[2];
	Label labels[2];

	if (a->place != b->place || a->first > b->last || b->first > a->last)
		PG_RETURN_BOOL(false);
	for (int n = 0; next_argument(a, &positions[0], &labels[0], &values[0]); n++)
	{
		if (!next_argument(b, &positions[1], &labels[1], &values[1]) ||
			labels[0].type != labels[1].type)
			PG_RETURN_BOOL(false);
		if (n >= ARG_KEY &&
			!DatumGetBool(FunctionCall2Coll(&lookup_type_cache(labels[0].type,
															   TYPECACHE_EQ_OPR_FINFO)
												 ->eq_opr_finfo,
											labels[0].collation, values[0].value, values[1].value)))
			PG_RETURN_BOOL(false);
	}
	PG_RETURN_BOOL(!next_argument(b, &positions[1], &labels[1], &values[1]));
}

Datum
scd_span_in(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot accept a value of type scd_internal.span"));
}

/* The arguments, as the message of a violated constraint lists values. */
Datum
scd_span_out(PG_FUNCTION_ARGS)
{
	const ScdSpan *span = DatumGetScdSpan(PG_GETARG_DATUM(0));
	StringInfo text = makeStringInfo();
	char *position = NULL;
	NullableDatum argument;
	Label label;

	while (next_argument(span, &position, &label, &argument))
	{
		Oid output;
		bool is_varlena;

		getTypeOutputInfo(label.type, &output, &is_varlena);
		appendStringInfo(text, "%s%s", text->len > 0 ? ", " : "",
						 argument.isnull ? "null" : OidOutputFunctionCall(output, argument.value));
	}
	PG_RETURN_CSTRING(text->data);
}

Datum
scd_span_takes(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(takes_key(getBaseType(PG_GETARG_OID(0))));
}

/*
 * equality.c
 *		Tells whether a value has changed.
 *
 * A type's equality can overlook what users see: letter case under citext or a
 * loose collation, and the difference between a month and 30 days. So text and
 * intervals are compared by their bytes, also inside arrays and composites.
 *
 * The bytes of a composite depend on where it has been: on its padding, its
 * compressed fields and the fields that its type had then. So composites and
 * arrays are always taken apart.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

SCD_FUNCTION_INFO(scd_is_unchanged);

static bool
parts_equal(Oid type, NullableDatum a, NullableDatum b)
{
	if (a.isnull || b.isnull)
		return a.isnull == b.isnull;
	return scd_values_same(type, a.value, b.value);
}

static bool
fields_equal(Oid type, HeapTupleHeader a, HeapTupleHeader b)
{
	TupleDesc desc = lookup_rowtype_tupdesc(type, -1);
	bool equal = true;

	for (int i = 0; equal && i < desc->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(desc, i);
		NullableDatum left;
		NullableDatum right;

		if (field->attisdropped)
			continue;
		left.value = GetAttributeByNum(a, field->attnum, &left.isnull);
		right.value = GetAttributeByNum(b, field->attnum, &right.isnull);
		equal = parts_equal(field->atttypid, left, right);
	}
	ReleaseTupleDesc(desc);
	return equal;
}

static bool
elements_equal(ArrayType *a, ArrayType *b)
{
	Size shape = ARR_NDIM(a) * sizeof(int);
	ArrayIterator lefts;
	ArrayIterator rights;
	NullableDatum left;
	NullableDatum right;

	if (ARR_NDIM(a) != ARR_NDIM(b) || memcmp(ARR_DIMS(a), ARR_DIMS(b), shape) != 0 ||
		memcmp(ARR_LBOUND(a), ARR_LBOUND(b), shape) != 0)
		return false;
	lefts = array_create_iterator(a, 0, NULL);
	rights = array_create_iterator(b, 0, NULL);
	while (array_iterate(lefts, &left.value, &left.isnull) &&
		   array_iterate(rights, &right.value, &right.isnull))
		if (!parts_equal(ARR_ELEMTYPE(a), left, right))
			return false;
	return true;
}

bool
scd_values_same(Oid type, Datum a, Datum b)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_EQ_OPR_FINFO);

	check_stack_depth();
	if (entry->typtype == TYPTYPE_DOMAIN)
		return scd_values_same(getBaseType(type), a, b);
	if (entry->typtype == TYPTYPE_COMPOSITE)
		return fields_equal(type, DatumGetHeapTupleHeader(a), DatumGetHeapTupleHeader(b));
	if (OidIsValid(entry->typelem) && type_is_array(type))
		return elements_equal(DatumGetArrayTypeP(a), DatumGetArrayTypeP(b));
	/* The built-in text types go by bytes under this collation, but for the padding of char(n). */
	if (!OidIsValid(entry->eq_opr) || type == INTERVALOID ||
		(type >= FirstNormalObjectId && TypeCategory(type) == TYPCATEGORY_STRING))
		return datum_image_eq(a, b, entry->typbyval, entry->typlen);
	return DatumGetBool(FunctionCall2Coll(&entry->eq_opr_finfo, C_COLLATION_OID, a, b));
}

Datum
scd_is_unchanged(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(parts_equal(get_fn_expr_argtype(fcinfo->flinfo, 0), fcinfo->args[0],
							   fcinfo->args[1]));
}

/*
 * digest.c
 *		A hash of the rows that a fact load reads, whatever their order.
 *
 * It is the sum of the rows' hashes. The sum only runs on, so a load takes the
 * difference between its end and its start.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "base/release.h"
#include "common/hashfn.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

SCD_FUNCTION_INFO(scd_digest_row);
SCD_FUNCTION_INFO(scd_digest_since);
SCD_FUNCTION_INFO(scd_watch_digests);

static uint64 digest;
static uint64 watched_from;
static int64 *watched; /* ascending */
static int nwatched;
static bool has_passed;

/* A dump changes how a value is compressed, and the OIDs that values of a user's type hold. */
static uint64
hash_value(Form_pg_attribute column, Datum value, uint64 seed)
{
	const struct varlena *whole;

	if (column->atttypid >= FirstNormalObjectId &&
		getBaseType(column->atttypid) >= FirstNormalObjectId)
	{
		Oid output;
		bool is_varlena;
		const char *printed;

		getTypeOutputInfo(column->atttypid, &output, &is_varlena);
		printed = OidOutputFunctionCall(output, value);
		return hash_bytes_extended((const unsigned char *) printed, (int) strlen(printed), seed);
	}
	if (column->attbyval)
		return hash_bytes_extended((const unsigned char *) &value, sizeof(value), seed);
	if (column->attlen != -1)
		return hash_bytes_extended((const unsigned char *) DatumGetPointer(value),
								   (int) datumGetSize(value, false, column->attlen), seed);
	whole = PG_DETOAST_DATUM_PACKED(value);
	return hash_bytes_extended((const unsigned char *) VARDATA_ANY(whole),
							   (int) VARSIZE_ANY_EXHDR(whole), seed);
}

static int
compare_digests(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

Datum
scd_digest_row(PG_FUNCTION_ARGS)
{
	HeapTupleHeader row = PG_GETARG_HEAPTUPLEHEADER(0);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};
	TupleDesc desc =
		lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(row), HeapTupleHeaderGetTypMod(row));
	Datum values[MaxTupleAttributeNumber];
	bool nulls[MaxTupleAttributeNumber];
	uint64 hash = 1;
	uint64 so_far;

	heap_deform_tuple(&tuple, desc, values, nulls);
	for (int i = 0; i < desc->natts; i++)
		hash = nulls[i] ? hash + 1 : hash_value(TupleDescAttr(desc, i), values[i], hash);
	ReleaseTupleDesc(desc);

	digest += hash_bytes_uint32_extended(0, hash);
	so_far = digest - watched_from;
	if (nwatched > 0 && bsearch(&so_far, watched, nwatched, sizeof(int64), compare_digests))
		has_passed = true;
	PG_RETURN_BOOL(true);
}

Datum
scd_digest_since(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64((int64) (digest - (uint64) PG_GETARG_INT64(0)));
}

Datum
scd_watch_digests(PG_FUNCTION_ARGS)
{
	ArrayType *digests = PG_GETARG_ARRAYTYPE_P(0);
	int count = ARR_HASNULL(digests) ? 0 : ArrayGetNItems(ARR_NDIM(digests), ARR_DIMS(digests));
	int64 *copy = MemoryContextAlloc(TopMemoryContext, count * sizeof(int64));
	bool had_passed = has_passed;

	if (watched != NULL)
		pfree(watched);
	watched = memcpy(copy, ARR_DATA_PTR(digests), count * sizeof(int64));
	nwatched = count;
	watched_from = digest;
	has_passed = false;
	PG_RETURN_BOOL(had_passed);
}

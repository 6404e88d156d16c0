/*
 * digest.c
 *		The hashes by which a fact load is known again.
 *
 * The digest of some rows is the sum of their hashes, whatever their order. A source
 * that has only grown passes through the digest of an earlier load as it is read.
 *
 * The sample is the rows with the least hashes, so that loads which overlap tend to
 * pick the same ones. Its hashes are negative, and digests are not.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "base/release.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#define SAMPLE_ROWS 64

SCD_FUNCTION_INFO(scd_begin_digest);
SCD_FUNCTION_INFO(scd_digest_row);
SCD_FUNCTION_INFO(scd_digest);

typedef struct Digest
{
	Oid fact;
	int64 sum;
	int64 *earlier; /* ascending */
	int nearlier;
	bool is_known;
	int64 sample[SAMPLE_ROWS + 1]; /* ascending */
	int sampled;
} Digest;

/* One for each table, since a trigger of one may load another. */
static Digest *
digest_of(Oid fact)
{
	static List *digests;
	MemoryContext caller;
	Digest *digest;
	ListCell *cell;

	foreach (cell, digests)
		if (((Digest *) lfirst(cell))->fact == fact)
			return lfirst(cell);
	caller = MemoryContextSwitchTo(TopMemoryContext);
	digest = palloc(sizeof(Digest));
	*digest = (Digest){fact, .earlier = palloc(0)};
	digests = lcons(digest, digests);
	MemoryContextSwitchTo(caller);
	return digest;
}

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

static uint64
hash_row(HeapTupleHeader row)
{
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};
	TupleDesc desc =
		lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(row), HeapTupleHeaderGetTypMod(row));
	Datum values[MaxTupleAttributeNumber];
	bool nulls[MaxTupleAttributeNumber];
	uint64 hash = 1;

	heap_deform_tuple(&tuple, desc, values, nulls);
	for (int i = 0; i < desc->natts; i++)
		hash = nulls[i] ? hash + 1 : hash_value(TupleDescAttr(desc, i), values[i], hash);
	ReleaseTupleDesc(desc);
	return hash_bytes_uint32_extended(0, hash);
}

Datum
scd_begin_digest(PG_FUNCTION_ARGS)
{
	Digest *digest = digest_of(PG_GETARG_OID(0));
	ArrayType *earlier = PG_GETARG_ARRAYTYPE_P(1);
	int count = ARR_HASNULL(earlier) ? 0 : ArrayGetNItems(ARR_NDIM(earlier), ARR_DIMS(earlier));
	int64 *copy = repalloc(digest->earlier, count * sizeof(int64));

	memcpy(copy, ARR_DATA_PTR(earlier), count * sizeof(int64));
	*digest = (Digest){digest->fact, .earlier = copy, .nearlier = count};
	PG_RETURN_VOID();
}

Datum
scd_digest_row(PG_FUNCTION_ARGS)
{
	Digest *digest = digest_of(PG_GETARG_OID(0));
	uint64 hash = hash_row(PG_GETARG_HEAPTUPLEHEADER(1));
	int64 sampled = (int64) hash | PG_INT64_MIN;
	int64 *sample = digest->sample;
	int place = digest->sampled;

	while (place > 0 && sample[place - 1] >= sampled)
		place--;
	if (PG_GETARG_BOOL(2))
	{
		/* A rejected row may come again. */
		if (place < digest->sampled && sample[place] == sampled)
			memmove(sample + place, sample + place + 1,
					(--digest->sampled - place) * sizeof(int64));
		PG_RETURN_BOOL(true);
	}
	memmove(sample + place + 1, sample + place, (digest->sampled - place) * sizeof(int64));
	sample[place] = sampled;
	digest->sampled = Min(digest->sampled + 1, SAMPLE_ROWS);

	digest->sum = (int64) (digest->sum + hash) & PG_INT64_MAX;
	if (bsearch(&digest->sum, digest->earlier, digest->nearlier, sizeof(int64), compare_digests))
		digest->is_known = true;
	PG_RETURN_BOOL(true);
}

Datum
scd_digest(PG_FUNCTION_ARGS)
{
	const Digest *digest = digest_of(PG_GETARG_OID(0));
	ArrayBuildState *sample = initArrayResult(INT8OID, CurrentMemoryContext, false);
	Datum values[3] = {Int64GetDatum(digest->sum), BoolGetDatum(digest->is_known)};

	for (int i = 0; i < digest->sampled; i++)
		accumArrayResult(sample, Int64GetDatum(digest->sample[i]), false, INT8OID,
						 CurrentMemoryContext);
	values[2] = makeArrayResult(sample, CurrentMemoryContext);
	return scd_result_row(fcinfo, values, (bool[3]){false});
}

/*
 * digest.c
 *		A hash of the rows that a fact load reads, whatever their order.
 *
 * It is the sum of the rows' hashes. The sum only runs on, so a load takes the
 * difference between its end and its start.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "base/release.h"
#include "common/hashfn.h"

SCD_FUNCTION_INFO(scd_digest_row);
SCD_FUNCTION_INFO(scd_digest_since);
SCD_FUNCTION_INFO(scd_watch_digest);

static uint64 digest;
static uint64 watched;
static bool has_passed;

Datum
scd_digest_row(PG_FUNCTION_ARGS)
{
	HeapTupleHeader row = PG_GETARG_HEAPTUPLEHEADER(0);
	int nulls = (row->t_infomask & HEAP_HASNULL) ? BITMAPLEN(HeapTupleHeaderGetNatts(row)) : 0;

	digest += hash_bytes_extended((unsigned char *) row + row->t_hoff,
								  (int) (HeapTupleHeaderGetDatumLength(row) - row->t_hoff),
								  hash_bytes(row->t_bits, nulls));
	has_passed |= digest == watched;
	PG_RETURN_BOOL(true);
}

Datum
scd_digest_since(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64((int64) (digest - (uint64) PG_GETARG_INT64(0)));
}

Datum
scd_watch_digest(PG_FUNCTION_ARGS)
{
	bool had_passed = has_passed;

	watched = digest + (uint64) PG_GETARG_INT64(0);
	has_passed = false;
	PG_RETURN_BOOL(had_passed);
}

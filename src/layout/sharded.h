/*
 * sharded.h
 *		Dimensions whose rows lie on other servers, and the shard that this backend is serving.
 */
#ifndef SCD_SHARDED_H
#define SCD_SHARDED_H

#include "layout/dimension.h"
#include "utils/jsonb.h"

/* The numbers of a shard: those that leave its place when divided by the number of shards. */
typedef struct ScdStride
{
	int64 next;
	int64 step; /* 0 if the coordinator gave none */
	int64 last; /* that was used; 0 if none was */
} ScdStride;

/* A worker stores no registration, so each request brings all that a shard needs. */
typedef struct ScdServed
{
	Oid relid;
	Datum entry;
	Jsonb *request;
	const ScdDimension *dim;
	Datum anchor;	/* fills the last column of the side tables that have no key */
	int64 revision; /* to write, or to read up to */
	TimestampTz now;
	ScdStride surrogates;
	ScdStride entities;
	struct ReturnSetInfo *result; /* takes the answers */
} ScdServed;

/* NULL between requests. */
extern ScdServed *scd_served;

extern int64 scd_stride_next(ScdStride *stride);

/* The coordinator of 1.1 had them. */
extern bool scd_has_foreign_partitions(Oid relid);
/* Raises 0A000, saying that "operation" does not work where the rows lie on shards. */
extern void scd_report_sharded(Oid relid, const char *operation);
extern void scd_require_not_citus(Oid relid);

#endif

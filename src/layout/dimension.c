/*
 * dimension.c
 *		Each backend's cache of dimensions.
 *
 * A change to a catalog row invalidates its table's relcache entry, so one
 * callback covers configuration and DDL alike.
 */
#include "postgres.h"

#include "layout/sharded.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

typedef struct CacheEntry
{
	Oid relid;
	bool valid;
	MemoryContext context;
	ScdDimension *dimension;
} CacheEntry;

static HTAB *cache;
static uint64 invalidations;

static bool
depends_on(const ScdDimension *dim, Oid relid)
{
	return relid == InvalidOid || relid == dim->relid || relid == dim->marks_table ||
		   relid == dim->members_table || relid == dim->state_table || relid == dim->log_table ||
		   relid == dim->changes_table || relid == dim->rejects_table;
}

static void
invalidate(Datum unused, Oid relid)
{
	HASH_SEQ_STATUS scan;
	CacheEntry *entry;

	invalidations++;
	hash_seq_init(&scan, cache);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		entry->valid = entry->valid && !depends_on(entry->dimension, relid);
		if (relid == entry->dimension->revision_sequence)
			entry->dimension->shared_times->known = false;
	}
}

static void
create_cache(void)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(CacheEntry)};

	cache = hash_create("scd dimensions", 16, &control, HASH_ELEM | HASH_BLOBS);
	CacheRegisterRelcacheCallback(invalidate, (Datum) 0);
}

static const ScdDimension *
refresh(Oid relid)
{
	uint64 seen = invalidations;
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "scd dimension", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ScdDimension *dim = scd_dimension_describe(relid);
	CacheEntry *entry;
	bool found;

	MemoryContextSwitchTo(caller);
	entry = hash_search(cache, &relid, HASH_ENTER, &found);
	/* Callers further up may still hold the old description. */
	if (found)
		MemoryContextSetParent(entry->context, TopTransactionContext);
	MemoryContextSetParent(context, CacheMemoryContext);
	entry->context = context;
	entry->dimension = dim;
	entry->valid = seen == invalidations;
	return dim;
}

const ScdDimension *
scd_dimension(Oid relid)
{
	const CacheEntry *entry;

	if (scd_served != NULL && scd_served->relid == relid)
		return scd_served->dim;
	if (cache == NULL)
		create_cache();
	entry = hash_search(cache, &relid, HASH_FIND, NULL);
	return entry != NULL && entry->valid ? entry->dimension : refresh(relid);
}

const ScdDimension *
scd_dimension_argument(FunctionCallInfo fcinfo, int argument)
{
	if (PG_ARGISNULL(argument))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"dimension\" must not be null"));
	AcceptInvalidationMessages();
	return scd_dimension(PG_GETARG_OID(argument));
}

/* For functions that are called with NULL::dimension. The table stays locked. */
const ScdDimension *
scd_dimension_of_row_type(FunctionCallInfo fcinfo, int argument)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, argument);
	Oid relid = get_typ_typrelid(type);

	if (!OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("type %s is not the row type of a table", format_type_be(type)),
				errhint("Name the dimension as a type, as in NULL::dim_customer."));
	LockRelationOid(relid, AccessShareLock);
	return scd_dimension(relid);
}

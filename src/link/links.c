/*
 * links.c
 *		The links to and from a dimension, and running the statements that keep them.
 *
 * SQL functions write those statements. That takes longer than a small change
 * does, so their results are cached.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "base/release.h"
#include "base/settings.h"
#include "base/support.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "internals/internals.h"
#include "link/links.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

/* An object lock on the dimension, beside those of storage/locks.c. */
#define LINKS_LOCK 9

SCD_FUNCTION_INFO(scd_hold_dimension);
SCD_FUNCTION_INFO(scd_links_changed);

typedef struct Answer
{
	const char *query;
	Oid relid;
	List *rows;
} Answer;

static MemoryContext cache;
static List *answers;
/* What the answers name. Other tables come and go with every load, and spoil none. */
static List *named_relations;
static List *named_types;
static bool is_stale;
static uint64 invalidations;

static void
invalidate_relation(Datum unused, Oid relid)
{
	invalidations++;
	is_stale |= !OidIsValid(relid) || list_member_oid(named_relations, relid);
}

static void
invalidate_name(Datum unused, int id, uint32 hash)
{
	invalidations++;
	is_stale |= id != TYPEOID || hash == 0 || list_member_oid(named_types, hash);
}

static List *
copy_rows(const List *rows)
{
	List *copies = NIL;
	ListCell *cell;

	foreach (cell, rows)
	{
		char **row = lfirst(cell);
		char **copy = palloc(SCD_QUERY_FIELDS * sizeof(char *));

		for (int i = 0; i < SCD_QUERY_FIELDS; i++)
			copy[i] = row[i] ? pstrdup(row[i]) : NULL;
		copies = lappend(copies, copy);
	}
	return copies;
}

static void
watch(const List *columns)
{
	ListCell *cell;

	foreach (cell, columns)
	{
		char **column = lfirst(cell);
		Oid types[] = {atooid(column[1]), getBaseType(atooid(column[1]))};

		named_relations = list_append_unique_oid(named_relations, atooid(column[0]));
		for (size_t i = 0; i < lengthof(types); i++)
			named_types =
				list_append_unique_oid(named_types, GetSysCacheHashValue1(TYPEOID, types[i]));
	}
}

List *
scd_link_rows(const char *query, Oid relid)
{
	uint64 seen = invalidations;
	MemoryContext caller;
	ListCell *cell;
	Answer *answer;
	List *columns;
	List *rows;

	if (cache == NULL)
	{
		cache = AllocSetContextCreate(CacheMemoryContext, "scd links", ALLOCSET_SMALL_SIZES);
		CacheRegisterRelcacheCallback(invalidate_relation, (Datum) 0);
		CacheRegisterSyscacheCallback(NAMESPACEOID, invalidate_name, (Datum) 0);
		CacheRegisterSyscacheCallback(COLLOID, invalidate_name, (Datum) 0);
		CacheRegisterSyscacheCallback(TYPEOID, invalidate_name, (Datum) 0);
	}
	if (is_stale)
	{
		answers = named_relations = named_types = NIL;
		MemoryContextReset(cache);
		is_stale = false;
	}
	foreach (cell, answers)
	{
		answer = lfirst(cell);
		if (answer->query == query && answer->relid == relid)
			return copy_rows(answer->rows);
	}

	CommandCounterIncrement();
	rows = scd_query(SCD_READ_LATEST, query, relid);
	columns = scd_query(SCD_READ_LATEST, "SELECT * FROM scd_internal.columns_near(%u)", relid);
	caller = MemoryContextSwitchTo(cache);
	watch(columns);
	answer = palloc(sizeof(Answer));
	*answer = (Answer){query, relid, copy_rows(rows)};
	answers = lappend(answers, answer);
	is_stale |= seen != invalidations;
	MemoryContextSwitchTo(caller);
	return rows;
}

ScdLinks
scd_links_of(const ScdDimension *dim)
{
	List *rows = scd_link_rows("SELECT * FROM scd_internal.link_roles(%u)", dim->relid);
	ScdLinks links = {0};
	ListCell *cell;

	foreach (cell, rows)
	{
		char **row = lfirst(cell);
		ScdColumnList *list = strcmp(row[0], "copied") == 0	 ? &links.copied
							  : strcmp(row[0], "input") == 0 ? &links.inputs
															 : &links.outputs;

		links.is_parent |= list == &links.copied;
		links.is_child |= list != &links.copied;
		if (list->positions == NULL)
			list->positions = palloc(list_length(rows) * sizeof(int));
		if (row[1] != NULL)
			list->positions[list->count++] = scd_described_column(dim, row[1]);
	}
	return links;
}

void
scd_lock_links(Oid dimension, LOCKMODE mode)
{
	LockDatabaseObject(RelationRelationId, dimension, LINKS_LOCK, mode);
}

/* A writer that began before a new link does not know of it, so that waits for all writers. */
Datum
scd_hold_dimension(PG_FUNCTION_ARGS)
{
	Oid dimension = PG_GETARG_OID(0);
	AclMode needed = PG_GETARG_BOOL(1) ? ACL_REFERENCES : ACL_SELECT;

	if (pg_class_aclcheck(dimension, GetUserId(), needed) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(dimension, GetUserId(), needed, ACLMASK_ANY) != ACLCHECK_OK)
		scd_require_ownership(dimension);
	if (PG_GETARG_BOOL(1))
		LockRelationOid(dimension, ShareLock);
	else
		scd_lock_links(dimension, ShareLock);
	PG_RETURN_VOID();
}

Datum
scd_links_changed(PG_FUNCTION_ARGS)
{
	if (SearchSysCacheExists1(RELOID, PG_GETARG_DATUM(0)))
		CacheInvalidateRelcacheByRelid(PG_GETARG_OID(0));
	PG_RETURN_VOID();
}

ScdOwnership
scd_ownership_begin(Oid relid)
{
	ScdOwnership ownership = {scd_become_owner(relid), NewGUCNestLevel()};
	int security = ownership.caller.security | SECURITY_LOCAL_USERID_CHANGE | SECURITY_NOFORCE_RLS;

	if (!has_privs_of_role(GetUserId(), ownership.caller.user) ||
		!has_privs_of_role(GetUserId(), GetOuterUserId()))
		security |= SECURITY_RESTRICTED_OPERATION;
	SetUserIdAndSecContext(GetUserId(), security);
	/* The planner charges every row for probes that few rows need. */
	scd_set_nested("jit", "off");
	/* A version that a policy hides would count as missing. */
	scd_set_nested("row_security", "off");
	return ownership;
}

void
scd_ownership_end(ScdOwnership ownership)
{
	AtEOXact_GUC(false, ownership.settings);
	scd_resume_identity(ownership.caller);
}

/* A deferred trigger of the owner's would run as the caller, so PostgreSQL refuses to queue it. */
void
scd_ownership_relax(ScdOwnership ownership, Oid relid)
{
	bool has_own = false;
	ListCell *cell;

	foreach (cell, find_all_inheritors(relid, AccessShareLock, NULL))
	{
		Relation table = table_open(lfirst_oid(cell), AccessShareLock);

		for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
			has_own |= !table->trigdesc->triggers[i].tgisinternal &&
					   !scd_is_own_function(table->trigdesc->triggers[i].tgfoid, NULL);
		table_close(table, NoLock);
	}
	if (!has_own)
		SetUserIdAndSecContext(GetUserId(), ownership.caller.security |
												SECURITY_LOCAL_USERID_CHANGE |
												SECURITY_NOFORCE_RLS);
}

uint64
scd_link_execute(Oid relid, const char *sql)
{
	ScdOwnership ownership = scd_ownership_begin(relid);
	SPIPlanPtr plan = SPI_prepare(sql, 0, NULL);
	uint64 rows;

	AfterTriggerBeginQuery();
	SPI_execute_snapshot(plan, NULL, NULL, GetLatestSnapshot(), InvalidSnapshot, false, false, 0);
	rows = SPI_processed;
	scd_ownership_relax(ownership, relid);
	scd_fire_after_triggers();
	scd_ownership_end(ownership);
	CommandCounterIncrement();
	return rows;
}

int64
scd_link_execute_rows(const List *steps)
{
	int64 rows = 0;
	ListCell *cell;

	SPI_connect();
	foreach (cell, steps)
		rows += (int64) scd_link_execute(atooid(((char **) lfirst(cell))[0]),
										 ((char **) lfirst(cell))[1]);
	SPI_finish();
	return rows;
}

/*
 * guards.c
 *		Tells a dimension's exclusion guard from its other constraints.
 */
#include "postgres.h"

#include "base/support.h"
#include "catalog/pg_constraint.h"
#include "storage/table.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

static List *
find_guards(const ScdDimension *dim)
{
	List *names =
		scd_query(SCD_READ_ACTIVE,
				  "SELECT scd_internal.exclusion_guards(scd_internal.registered(%u))", dim->relid);
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(dim->guards));
	List *indexes = NIL;
	ListCell *cell;

	foreach (cell, names)
		indexes =
			lappend_oid(indexes,
						get_constraint_index(get_relation_constraint_oid(dim->relid,
																		 *(char **) lfirst(cell),
																		 false)));
	MemoryContextSwitchTo(caller);
	return indexes;
}

List *
scd_guard_indexes(const ScdDimension *dim)
{
	if (!dim->has_history || dim->guarded_by_trigger)
		return NIL;
	/* A correction has a description of its own, and would ask again each time. */
	if (!dim->guards->known)
		dim = scd_dimension(dim->relid);
	if (!dim->guards->known)
		*dim->guards = (ScdGuards){true, find_guards(dim)};
	return dim->guards->indexes;
}

IndexInfo *
scd_checking_guard(const ScdTable *table, const ScdLeaf *leaf)
{
	const ResultRelInfo *info = leaf->info;

	for (int i = 0; table->kind == SCD_TABLE_DIMENSION && i < info->ri_NumIndices; i++)
		if (info->ri_IndexRelationInfo[i]->ii_ExclusionOps != NULL &&
			list_member_oid(scd_guard_indexes(table->dim),
							RelationGetRelid(info->ri_IndexRelationDescs[i])))
			return info->ri_IndexRelationInfo[i];
	return NULL;
}

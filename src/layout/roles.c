/*
 * roles.c
 *		The kinds of column in a dimension, and what each does.
 *
 * Reading a source, comparing, packing and checking all go by this table. Only
 * the timeline asks for a role by name, to decide which versions a value reaches.
 */
#include "postgres.h"

#include "layout/dimension.h"

const ScdRoleTraits scd_roles[SCD_ROLES] = {
	[SCD_ROLE_DROPPED] = {"dropped", NULL, SCD_FROM_ELSEWHERE, SCD_SET_ANYWHERE},
	[SCD_ROLE_KEY] = {"part of the key", "business_key", SCD_FROM_SOURCE, SCD_SET_NOWHERE},
	[SCD_ROLE_TYPE2] = {"type 2", "type2", SCD_FROM_SOURCE, SCD_SET_IN_NEW_VERSION},
	[SCD_ROLE_TYPE1] = {"type 1", "type1", SCD_FROM_SOURCE, SCD_SET_ANYWHERE},
	[SCD_ROLE_TYPE0] = {"type 0", "type0", SCD_FROM_SOURCE, SCD_SET_ANYWHERE},
	[SCD_ROLE_DERIVED] = {"derived", NULL, SCD_FROM_ELSEWHERE, SCD_SET_NOWHERE},
	[SCD_ROLE_UNMANAGED] = {"unmanaged", NULL, SCD_FROM_PREDECESSOR, SCD_SET_ANYWHERE},
	[SCD_ROLE_GENERATED] = {"generated", NULL, SCD_FROM_ELSEWHERE, SCD_SET_ANYWHERE},
	[SCD_ROLE_BOOKKEEPING] = {"maintained by scd", NULL, SCD_FROM_ELSEWHERE, SCD_SET_NOWHERE},
};

void
scd_report_damage(const ScdDimension *dim, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the registration of dimension %s is damaged", dim->name),
			errdetail_internal("%s", detail),
			errhint("Repeat scd_register to repair it, or call scd_unregister."));
}

int
scd_described_column(const ScdDimension *dim, const char *name)
{
	for (int i = 0; i < dim->desc->natts; i++)
		if (dim->columns[i].role != SCD_ROLE_DROPPED && strcmp(dim->columns[i].name, name) == 0)
			return i;
	scd_report_damage(dim, psprintf("Column \"%s\" does not exist.", name));
	return SCD_NO_COLUMN;
}

void
scd_assign_role(ScdDimension *dim, int position, ScdRole role)
{
	if (position == SCD_NO_COLUMN || dim->columns[position].role != SCD_ROLE_UNMANAGED)
		scd_report_damage(dim, "A listed column is null, generated or listed twice.");
	dim->columns[position].role = role;
}

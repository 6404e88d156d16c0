/*
 * nets.c
 *		Collects writes to a dimension and its side tables that may concern a row again.
 */
#include "postgres.h"

#include "audit/net.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

struct ScdNets
{
	const ScdDimension *dim;
	MemoryContext context;
	ResourceOwner owner;
	ScdNet *of[SCD_STORES]; /* made on first use */
};

ScdNets *
scd_nets_begin(const ScdDimension *dim)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "scd nets", ALLOCSET_DEFAULT_SIZES);
	ScdNets *nets = MemoryContextAlloc(context, sizeof(ScdNets));

	*nets = (ScdNets){dim, context, CurrentResourceOwner};
	return nets;
}

void
scd_nets_add(ScdNets *nets, ScdTableKind kind, const ScdEdit *edits, int count)
{
	ScdNet **net = &nets->of[scd_store_index(kind)];

	if (*net == NULL && count > 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(nets->context);
		ResourceOwner owner = CurrentResourceOwner;

		CurrentResourceOwner = nets->owner;
		*net = kind == SCD_TABLE_DIMENSION ? scd_net_begin(nets->dim)
										   : scd_net_begin_side(nets->dim, kind);
		CurrentResourceOwner = owner;
		MemoryContextSwitchTo(caller);
	}
	for (int i = 0; i < count; i++)
		scd_net_add(*net, edits[i].before, edits[i].after);
}

bool
scd_nets_are_empty(const ScdNets *nets)
{
	for (int i = 0; i < SCD_STORES; i++)
		if (nets->of[i] != NULL)
			return false;
	return true;
}

void
scd_nets_roll_back(ScdNets *nets, SubTransactionId aborted)
{
	for (int i = 0; nets != NULL && i < SCD_STORES; i++)
		if (nets->of[i] != NULL)
			scd_net_roll_back(nets->of[i], aborted);
}

ScdTrail *
scd_nets_finish(ScdNets *nets, ScdTrail *trail, bool are_disjoint)
{
	bool holds_trail = trail == NULL;

	for (int i = 0; i < SCD_STORES; i++)
		if (nets->of[i] != NULL)
			trail = (are_disjoint ? scd_net_finish_disjoint : scd_net_finish)(nets->of[i], trail);
	if (!holds_trail)
		MemoryContextDelete(nets->context);
	return trail;
}

/*
 * firing.c
 *		Chooses the triggers that scd's own writes fire.
 *
 * The executor works from a private copy of the table's triggers, and scd
 * edits that copy. No setting or flag switches scd's triggers off, so there is
 * none that a user could set.
 *
 * Tools that copy a table, such as pg_repack, follow it with an AFTER trigger for
 * each row that is enabled ALWAYS. Every write fires those, in the order of writing.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "base/support.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "internals/internals.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

static bool
alters_rows(const Trigger *trigger)
{
	return TRIGGER_FOR_ROW(trigger->tgtype) && TRIGGER_FOR_BEFORE(trigger->tgtype);
}

static bool
copies_rows(const Trigger *trigger)
{
	return TRIGGER_FOR_ROW(trigger->tgtype) && TRIGGER_FOR_AFTER(trigger->tgtype) &&
		   trigger->tgenabled == TRIGGER_FIRES_ALWAYS && trigger->tgoldtable == NULL &&
		   trigger->tgnewtable == NULL;
}

static bool
fires(const Trigger *trigger, ScdFiring firing)
{
	if (trigger->tgisinternal)
		return true;
	if (scd_is_own_function(trigger->tgfoid, NULL))
		return false;
	if (firing == SCD_FIRE_CONSTRAINTS)
		return copies_rows(trigger);
	return firing == SCD_FIRE_ALL || !alters_rows(trigger);
}

/* Rewriting history must never cascade into facts: every action becomes a check. */
static Oid
without_cascade(Oid function)
{
	switch (function)
	{
		case F_RI_FKEY_CASCADE_DEL:
		case F_RI_FKEY_RESTRICT_DEL:
		case F_RI_FKEY_SETNULL_DEL:
		case F_RI_FKEY_SETDEFAULT_DEL:
			return F_RI_FKEY_NOACTION_DEL;
		case F_RI_FKEY_CASCADE_UPD:
		case F_RI_FKEY_RESTRICT_UPD:
		case F_RI_FKEY_SETNULL_UPD:
		case F_RI_FKEY_SETDEFAULT_UPD:
			return F_RI_FKEY_NOACTION_UPD;
		default:
			return function;
	}
}

/*
 * UPDATE OF a generated column means an update of what it is computed from. The
 * executor would settle that once, but here each row updates other columns.
 */
static void
watch_inputs(Trigger *trigger, Relation table)
{
	Bitmapset *watched = NULL;
	int member = -1;

	for (int i = 0; i < trigger->tgnattr; i++)
		if (trigger->tgattr[i] > 0 &&
			TupleDescAttr(RelationGetDescr(table), trigger->tgattr[i] - 1)->attgenerated)
			pull_varattnos(build_column_default(table, trigger->tgattr[i]), 1, &watched);
		else
			watched =
				bms_add_member(watched, trigger->tgattr[i] - FirstLowInvalidHeapAttributeNumber);
	/* No column would mean every column. An update never sets column 0. */
	watched = bms_add_member(watched, -FirstLowInvalidHeapAttributeNumber);
	trigger->tgattr = palloc(bms_num_members(watched) * sizeof(int16));
	trigger->tgnattr = 0;
	while ((member = bms_next_member(watched, member)) >= 0)
		trigger->tgattr[trigger->tgnattr++] = (int16) (member + FirstLowInvalidHeapAttributeNumber);
}

void
scd_choose_triggers(ResultRelInfo *info, ScdFiring firing)
{
	TriggerDesc *triggers = info->ri_TrigDesc;
	bool any_alters_rows = false;
	int kept = 0;

	if (triggers == NULL)
		return;
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];

		if (!fires(trigger, firing))
			continue;
		trigger->tgfoid = without_cascade(trigger->tgfoid);
		if (trigger->tgnattr > 0)
			watch_inputs(trigger, info->ri_RelationDesc);
		any_alters_rows |= alters_rows(trigger);
		triggers->triggers[kept++] = *trigger;
	}
	triggers->numtriggers = kept;

	if (!any_alters_rows)
		triggers->trig_insert_before_row = triggers->trig_update_before_row =
			triggers->trig_delete_before_row = false;
	if (firing == SCD_FIRE_CONSTRAINTS)
	{
		triggers->trig_insert_new_table = triggers->trig_update_old_table =
			triggers->trig_update_new_table = triggers->trig_delete_old_table = false;
		/* Even with none to fire, these would cancel the statement triggers of a joined query. */
		triggers->trig_insert_before_statement = triggers->trig_update_before_statement =
			triggers->trig_delete_before_statement = false;
		triggers->trig_insert_after_statement = triggers->trig_update_after_statement =
			triggers->trig_delete_after_statement = false;
	}
	if (kept == 0)
		info->ri_TrigDesc = NULL;
}

/*
 * order.c
 *		Checks that versioning sees every row as it will be stored.
 *
 * Its two row triggers are halves of one job, so neither may run without the
 * other. And a BEFORE trigger that came after scd's could change a type 2 value
 * unseen, or cancel a write that scd has begun to record.
 */
#include "postgres.h"

#include "base/support.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "dml/dml.h"
#include "utils/rel.h"

static bool
is_enabled(const Trigger *trigger)
{
	return trigger->tgenabled == TRIGGER_FIRES_ALWAYS ||
		   trigger->tgenabled == (SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA
									  ? TRIGGER_FIRES_ON_REPLICA
									  : TRIGGER_FIRES_ON_ORIGIN);
}

void
scd_require_trigger_order(Relation table)
{
	bool has_before = false;
	bool has_after = false;

	for (int i = 0; i < table->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &table->trigdesc->triggers[i];

		if (!is_enabled(trigger) || !TRIGGER_FOR_ROW(trigger->tgtype))
			continue;
		if (has_before && TRIGGER_FOR_BEFORE(trigger->tgtype))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("trigger \"%s\" on table \"%s\" fires after the versioning trigger",
						   trigger->tgname, RelationGetRelationName(table)),
					errdetail("What it changed would go unversioned."),
					errhint("Give it a name that sorts before \"~scd_version\", such as one that "
							"begins with an ASCII letter."));
		has_before |= scd_is_own_function(trigger->tgfoid, "version_row");
		has_after |= scd_is_own_function(trigger->tgfoid, "after_row");
	}
	if (!has_before || !has_after)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("versioning trigger \"%s\" on table \"%s\" is missing or disabled",
					   has_before ? "0_scd_row" : "~scd_version", RelationGetRelationName(table)),
				errhint("Call scd_enable_triggers to restore it, or scd_disable_triggers to edit "
						"history directly."));
}

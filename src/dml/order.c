/*
 * order.c
 *		Checks that the user's triggers hide nothing from scd's.
 *
 * Versioning's two row triggers are halves of one job, so neither may run without the
 * other. And a BEFORE trigger that came after scd's could change a type 2 value
 * unseen, or cancel a write that scd has begun to record.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "base/support.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "dml/dml.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

/* The last statement in which a row came from another partition. */
static Oid arrival_root;
static TransactionId arrival_transaction;
static CommandId arrival_command;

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

void
scd_note_arrival(Oid root)
{
	arrival_root = root;
	arrival_transaction = GetCurrentTransactionId();
	arrival_command = GetActiveSnapshot()->curcid;
}

/* If a trigger skips a moved row's insertion, nothing tells the statement's next new row from it. */
void
scd_require_certain_arrivals(const TriggerData *call)
{
	ListCell *cell;

	if (!TRIGGER_FIRED_BY_INSERT(call->tg_event) ||
		!TransactionIdIsCurrentTransactionId(arrival_transaction) ||
		arrival_command != GetActiveSnapshot()->curcid ||
		arrival_root != scd_root_of(RelationGetRelid(call->tg_relation)))
		return;
	foreach (cell, find_all_inheritors(arrival_root, AccessShareLock, NULL))
	{
		Relation table = table_open(lfirst_oid(cell), AccessShareLock);

		for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
		{
			const Trigger *trigger = &table->trigdesc->triggers[i];

			if (is_enabled(trigger) &&
				TRIGGER_TYPE_MATCHES(trigger->tgtype, TRIGGER_TYPE_ROW, TRIGGER_TYPE_BEFORE,
									 TRIGGER_TYPE_INSERT) &&
				!scd_is_own_function(trigger->tgfoid, "await_turn"))
				ereport(
					ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg(
						"cannot both insert rows into \"%s\" and move rows between its partitions",
						RelationGetRelationName(call->tg_relation)),
					errdetail(
						"Trigger \"%s\" may skip a moved row, and a new row would be taken for it.",
						trigger->tgname),
					errhint("Move the rows in a statement of their own."));
		}
		table_close(table, NoLock);
	}
}

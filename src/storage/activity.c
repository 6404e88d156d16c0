/*
 * activity.c
 *		What this backend is in the middle of doing to each dimension.
 */
#include "postgres.h"

#include "internals/internals.h"
#include "lib/ilist.h"
#include "storage/locks.h"
#include "utils/memutils.h"

typedef struct Activity
{
	dlist_node node;
	Oid relid;
	const char *operation;
	CommandId command;
	MemoryContextCallback on_end;
} Activity;

static dlist_head activities = DLIST_STATIC_INIT(activities);

static void
forget_activity(void *activity)
{
	dlist_delete(&((Activity *) activity)->node);
}

static const Activity *
find_activity(Oid relid)
{
	dlist_iter each;

	dlist_foreach (each, &activities)
		if (dlist_container(Activity, node, each.cur)->relid == relid)
			return dlist_container(Activity, node, each.cur);
	return NULL;
}

void
scd_require_idle(const ScdDimension *dim, const char *operation)
{
	const Activity *running = find_activity(dim->relid);

	if (running == NULL)
		return;
	if (strcmp(operation, SCD_PLAIN_DML) == 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot change dimension %s during a load or restore of it", dim->name),
				errhint("Move the statement out of the trigger or function that runs it. A BEFORE "
						"trigger can set columns of NEW instead."));
	if (strcmp(running->operation, SCD_PLAIN_DML) == 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("%s cannot run inside a statement that is changing dimension %s", operation,
					   dim->name),
				errhint("Run it as a statement of its own, not from a trigger on the dimension."));
	ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
			errmsg("cannot start %s of dimension %s during %s of it", operation, dim->name,
				   running->operation),
			errhint("Move the call out of the trigger or function that makes it."));
}

MemoryContext
scd_activity_begin(const ScdDimension *dim, const char *operation, CommandId command)
{
	MemoryContext context;
	Activity *activity;

	scd_require_idle(dim, operation);
	scd_release_subtransaction_memory();
	context = AllocSetContextCreate(CurTransactionContext, "scd activity", ALLOCSET_DEFAULT_SIZES);
	activity = MemoryContextAlloc(context, sizeof(Activity));
	*activity = (Activity){.relid = dim->relid,
						   .operation = operation,
						   .command = command,
						   .on_end = {forget_activity, activity}};
	MemoryContextRegisterResetCallback(context, &activity->on_end);
	dlist_push_head(&activities, &activity->node);
	return context;
}

CommandId
scd_unrecorded_command(Oid relid)
{
	const Activity *activity = find_activity(relid);

	return activity ? activity->command : InvalidCommandId;
}

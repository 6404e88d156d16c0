/*
 * memory.c
 *		Gives back what a subtransaction no longer uses.
 *
 * PostgreSQL keeps a committed subtransaction's 8 kB context until the end of
 * the transaction, unless nothing was ever allocated in it. Firing a statement
 * trigger allocates there and frees it again, so a loop of EXCEPTION blocks over
 * a dimension would grow without bound. Resetting a context in which nothing is
 * in use harms nobody, and lets PostgreSQL delete it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "internals/internals.h"
#include "utils/memutils.h"

/* What a context uses when it holds nothing; 0 until the callback is registered. */
static Size overhead;

static Size
bytes_in_use(MemoryContext context)
{
	MemoryContextCounters counters = {0};

	context->methods->stats(context, NULL, NULL, &counters, false);
	return counters.totalspace - counters.freespace;
}

static void
release_if_unused(SubXactEvent event, SubTransactionId own, SubTransactionId parent, void *unused)
{
	MemoryContext context = CurTransactionContext;

	if (event == SUBXACT_EVENT_COMMIT_SUB && !context->isReset && context->firstchild == NULL &&
		context->reset_cbs == NULL && bytes_in_use(context) == overhead)
		MemoryContextReset(context);
}

void
scd_release_subtransaction_memory(void)
{
	MemoryContext empty;

	if (overhead != 0)
		return;
	empty = AllocSetContextCreate(CurrentMemoryContext, "scd empty", ALLOCSET_DEFAULT_SIZES);
	overhead = bytes_in_use(empty);
	MemoryContextDelete(empty);
	RegisterSubXactCallback(release_if_unused, NULL);
}

/*
 * stack.c
 *		as_of_column: loads the many snapshots in one source, one by one.
 *
 * The source is read once, in any order, into a queue for each as_of. Each queue
 * is then a round of the load, from the oldest on, and sees what the rounds before
 * it wrote. Since a row can be written in many rounds, the revision is their net.
 */
#include "postgres.h"

#include "access/xact.h"
#include "load/stages.h"
#include "source/entries.h"
#include "source/intake.h"
#include "source/packed.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

/* Each holds a block of memory. */
#define MOST_SNAPSHOTS 10000
#define BLOCK_BYTES (8 * 1024UL)

typedef struct Layer
{
	TimestampTz as_of;
	ScdQueue *entries;
	int64 rows;
} Layer;

struct ScdStack
{
	ScdLoad *load;
	ScdPacker *packer;
	ScdSpool *spool;
	Layer *layers; /* in order of time */
	int count;
	int last_used;
};

ScdStack *
scd_stack_begin(ScdLoad *load)
{
	const ScdDimension *dim = load->dim;
	ScdStack *stack = palloc0(sizeof(ScdStack));
	List *positions = list_delete_int(scd_entry_positions(dim), SCD_ENTRY_AS_OF(dim));

	if (!scd_rows_have_times(&load->options))
		positions = list_delete_int(positions, SCD_ENTRY_AT(dim));
	stack->load = load;
	stack->packer = scd_entry_packer(dim, NIL, positions);
	stack->spool = scd_spool_begin(work_mem * 1024UL, BLOCK_BYTES);
	stack->layers = palloc(MOST_SNAPSHOTS * sizeof(Layer));
	return stack;
}

static void
insert_layer(ScdStack *stack, int index, TimestampTz as_of)
{
	const ScdOptions *options = &stack->load->options;

	if (stack->count == MOST_SNAPSHOTS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("column \"%s\" has more than %d different times", options->as_of_column,
					   MOST_SNAPSHOTS),
				errhint("Load fewer snapshots at once. If each row has a time of its own, give the "
						"column as \"effective\"."));
	if (stack->count == 1 && options->dry_run)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("\"dry_run\" cannot be used with several snapshots in \"as_of_column\""),
				errdetail("Each snapshot must see what the one before it wrote."),
				errhint("Run the load between BEGIN and ROLLBACK."));
	memmove(&stack->layers[index + 1], &stack->layers[index],
			(stack->count++ - index) * sizeof(Layer));
	stack->layers[index] = (Layer){as_of, scd_spool_add_queue(stack->spool)};
}

static Layer *
layer_at(ScdStack *stack, TimestampTz as_of)
{
	int low = 0;
	int high = stack->count;

	if (stack->count > 0 && stack->layers[stack->last_used].as_of == as_of)
		return &stack->layers[stack->last_used];
	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (stack->layers[middle].as_of < as_of)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == stack->count || stack->layers[low].as_of != as_of)
		insert_layer(stack, low, as_of);
	stack->last_used = low;
	return &stack->layers[low];
}

bool
scd_stack_admit(ScdStack *stack, const ScdRow *entry)
{
	ScdLoad *load = stack->load;
	int column = SCD_ENTRY_AS_OF(load->dim);

	if (scd_entry_kind(load->dim, entry) == SCD_ENTRY_REJECTED &&
		(entry->isnull[column] ||
		 scd_load_time_fault(load, DatumGetTimestampTz(entry->values[column])) != NULL))
	{
		load->keyless++;
		return false;
	}
	layer_at(stack, DatumGetTimestampTz(entry->values[column]))->rows++;
	return true;
}

void
scd_stack_add(ScdStack *stack, const ScdRow *entry)
{
	if (scd_stack_admit(stack, entry))
		scd_queue_put(stack->layers[stack->last_used].entries,
					  scd_pack(stack->packer, entry, false));
}

void
scd_stack_expect(ScdStack *stack, TimestampTz as_of)
{
	(void) layer_at(stack, as_of);
}

TimestampTz
scd_stack_time(const ScdStack *stack, int index)
{
	return index < stack->count ? stack->layers[index].as_of : SCD_FOREVER;
}

void
scd_stack_name_round(void *load)
{
	errcontext("rows as of %s", scd_time_text(((const ScdLoad *) load)->as_of));
}

static void
load_layer(const ScdStack *stack, const Layer *layer)
{
	ScdLoad *load = stack->load;
	MemoryContext round = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(round, "scd layer", ALLOCSET_DEFAULT_SIZES);
	ScdRow *entry = scd_entry_make(load->dim, NULL, layer->as_of, SCD_ENTRY_PRESENT);
	const ScdPacked *packed;
	ScdDiff *diff;

	load->as_of = layer->as_of;
	load->source_rows = layer->rows;
	diff = scd_round_begin(load);
	MemoryContextSwitchTo(scratch);
	while ((packed = scd_queue_next(layer->entries)) != NULL)
	{
		scd_unpack(stack->packer, packed, entry);
		scd_diff_add(diff, entry);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(round);
	scd_round_finish(load, diff, false);
}

int
scd_stack_load(ScdStack *stack)
{
	ScdLoad *load = stack->load;
	int64 source_rows = load->source_rows;
	ErrorContextCallback context = {error_context_stack, scd_stack_name_round, load};
	MemoryContext round = AllocSetContextCreate(load->context, "scd round", ALLOCSET_DEFAULT_SIZES);

	if (stack->count > 1)
		load->writer->nets = scd_nets_begin(load->dim);
	error_context_stack = &context;
	for (int i = 0; i < stack->count; i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(round);

		CommandCounterIncrement();
		PushCopiedSnapshot(GetActiveSnapshot());
		UpdateActiveSnapshotCommandId();
		load_layer(stack, &stack->layers[i]);
		PopActiveSnapshot();
		MemoryContextSwitchTo(caller);
		MemoryContextReset(round);
	}
	error_context_stack = context.previous;
	scd_spool_end(stack->spool);
	if (load->writer->nets != NULL)
		(void) scd_nets_finish(load->writer->nets, load->trail, false);
	load->writer->nets = NULL;
	load->source_rows = source_rows;
	return stack->count;
}

/*
 * entries.c
 *		The layout and the order of a load's entries.
 *
 * A table often gives its rows in the order of its key. So entries are only queued
 * for as long as they ascend, and go to a real sort with the first that does not.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "source/entries.h"
#include "source/packed.h"
#include "storage/sort.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#define RUN_BLOCK_BYTES (32 * 1024UL)

struct ScdEntrySort
{
	const ScdDimension *dim;
	Tuplesortstate *state;
	SortSupport keys;
	TupleTableSlot *input;
	TupleTableSlot *output;
	ScdRow *key_only;
	bool sorted;

	ScdSpool *spool; /* NULL once an entry was out of order */
	ScdQueue *run;
	ScdPacker *packer;
	ScdRow *last; /* it points into the packer and the scratch memory */
	MemoryContext scratch;
	bool is_exhausted;
};

TupleDesc
scd_entry_desc(const ScdDimension *dim)
{
	TupleDesc desc = scd_widen_desc(dim->desc, list_make5_oid(TIMESTAMPTZOID, INT4OID, BYTEAOID,
															  BYTEAOID, TIMESTAMPTZOID));

	Assert(desc->natts == SCD_ENTRY_COLUMNS(dim));
	return desc;
}

ScdPacker *
scd_entry_packer(const ScdDimension *dim, bool with_time)
{
	List *positions = list_concat(scd_positions(dim->key), scd_positions(dim->loaded));

	return scd_packer_make(scd_entry_desc(dim),
						   with_time ? lappend_int(positions, SCD_ENTRY_AT(dim)) : positions,
						   dim->key.count);
}

ScdPacker *
scd_period_packer(const ScdDimension *dim)
{
	List *positions = list_concat(lappend_int(scd_positions(dim->key), SCD_ENTRY_AT(dim)),
								  scd_positions(dim->loaded));

	return scd_packer_make(scd_entry_desc(dim), lappend_int(positions, SCD_ENTRY_END(dim)),
						   dim->key.count + 1);
}

List *
scd_entry_positions(const ScdDimension *dim)
{
	List *positions = list_concat(scd_positions(dim->key), scd_positions(dim->loaded));

	for (int i = SCD_ENTRY_AT(dim); i < SCD_ENTRY_AS_OF(dim); i++)
		positions = lappend_int(positions, i);
	return positions;
}

/* Only equal keys must meet, and for ordinary text the order of bytes is much the fastest. */
static Oid
sort_collation(Form_pg_attribute column)
{
	return (column->atttypid == TEXTOID || column->atttypid == VARCHAROID) &&
				   get_collation_isdeterministic(column->attcollation)
			   ? C_COLLATION_OID
			   : column->attcollation;
}

ScdEntrySort *
scd_entry_sort_begin(const ScdLoad *load)
{
	const ScdDimension *dim = load->dim;
	ScdEntrySort *sort = palloc0(sizeof(ScdEntrySort));
	TupleDesc desc = scd_entry_desc(dim);
	List *order = lappend_int(scd_positions(dim->key), SCD_ENTRY_AT(dim));
	List *positions = scd_entry_positions(dim);
	AttrNumber columns[INDEX_MAX_KEYS + 2];
	Oid operators[INDEX_MAX_KEYS + 2];
	Oid collations[INDEX_MAX_KEYS + 2];
	bool nulls_first[INDEX_MAX_KEYS + 2] = {false};

	if (load->options.tiebreak != NULL)
		order = lappend_int(order, SCD_ENTRY_TIEBREAK(dim));
	if (load->options.effective_to != NULL || load->options.envelope != SCD_NO_ENVELOPE)
		positions = lappend_int(positions, SCD_ENTRY_END(dim));
	sort->dim = dim;
	sort->keys = palloc0(list_length(order) * sizeof(SortSupportData));
	for (int i = 0; i < list_length(order); i++)
	{
		int position = list_nth_int(order, i);
		Form_pg_attribute column = TupleDescAttr(desc, position);
		const TypeCacheEntry *type =
			lookup_type_cache(column->atttypid, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

		columns[i] = sort->keys[i].ssup_attno = (AttrNumber) (position + 1);
		operators[i] = position == SCD_ENTRY_TIEBREAK(dim) ? type->gt_opr : type->lt_opr;
		collations[i] = sort->keys[i].ssup_collation = sort_collation(column);
		sort->keys[i].ssup_cxt = CurrentMemoryContext;
		PrepareSortSupportFromOrderingOp(operators[i], &sort->keys[i]);
	}
	sort->state = tuplesort_begin_heap(desc, list_length(order), columns, operators, collations,
									   nulls_first, work_mem, NULL, TUPLESORT_NONE);
	sort->input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	sort->output = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	sort->spool = scd_spool_begin(work_mem * 1024UL, RUN_BLOCK_BYTES);
	sort->run = scd_spool_add_queue(sort->spool);
	sort->packer = scd_packer_make(desc, positions, 0);
	sort->last = scd_row_make(desc->natts);
	sort->key_only = scd_row_make(desc->natts);
	sort->scratch = AllocSetContextCreate(CurrentMemoryContext, "scd run", ALLOCSET_DEFAULT_SIZES);
	return sort;
}

static bool
set_last(ScdEntrySort *sort, const ScdPacked *packed)
{
	MemoryContext caller = MemoryContextSwitchTo(sort->scratch);

	MemoryContextReset(sort->scratch);
	if (packed != NULL)
		scd_unpack(sort->packer, packed, sort->last);
	MemoryContextSwitchTo(caller);
	return packed != NULL;
}

static bool
extends_run(const ScdEntrySort *sort, const ScdRow *entry)
{
	int order =
		scd_queue_bytes(sort->run) == 0 ? 1 : scd_entry_sort_compare_keys(sort, entry, sort->last);

	return order > 0 ||
		   (order == 0 && scd_entry_time(sort->dim, entry) > scd_entry_time(sort->dim, sort->last));
}

static void
put_in_sort(const ScdEntrySort *sort, const ScdRow *entry)
{
	scd_row_to_slot(entry, sort->input, NULL);
	tuplesort_puttupleslot(sort->state, sort->input);
}

void
scd_entry_sort_put(ScdEntrySort *sort, const ScdRow *entry)
{
	if (sort->spool != NULL && extends_run(sort, entry))
	{
		const ScdPacked *packed = scd_pack(sort->packer, entry, false);

		scd_queue_put(sort->run, packed);
		(void) set_last(sort, packed);
		return;
	}
	if (sort->spool != NULL)
	{
		while (set_last(sort, scd_queue_next(sort->run)))
			put_in_sort(sort, sort->last);
		scd_spool_end(sort->spool);
		sort->spool = NULL;
	}
	put_in_sort(sort, entry);
}

void
scd_entry_sort_put_key(ScdEntrySort *sort, const ScdRow *row, TimestampTz at, ScdEntryKind kind)
{
	scd_row_take(sort->key_only, row, sort->dim->key);
	scd_entry_stamp(sort->dim, sort->key_only, at, kind);
	scd_entry_sort_put(sort, sort->key_only);
}

TupleTableSlot *
scd_entry_sort_next(ScdEntrySort *sort)
{
	if (sort->spool != NULL)
	{
		sort->is_exhausted = sort->is_exhausted || !set_last(sort, scd_queue_next(sort->run));
		if (sort->is_exhausted)
			return NULL;
		scd_row_to_slot(sort->last, sort->input, NULL);
		return sort->input;
	}
	if (!sort->sorted)
		tuplesort_performsort(sort->state);
	sort->sorted = true;
	if (!tuplesort_gettupleslot(sort->state, true, false, sort->output, NULL))
		return NULL;
	slot_getallattrs(sort->output);
	return sort->output;
}

int
scd_entry_sort_compare_keys(const ScdEntrySort *sort, const ScdRow *a, const ScdRow *b)
{
	int order = 0;

	for (SortSupport key = sort->keys; order == 0 && key < sort->keys + sort->dim->key.count; key++)
	{
		int i = key->ssup_attno - 1;

		order = ApplySortComparator(a->values[i], a->isnull[i], b->values[i], b->isnull[i], key);
	}
	return order;
}

void
scd_entry_sort_end(ScdEntrySort *sort)
{
	ExecClearTuple(sort->output);
	tuplesort_end(sort->state);
	if (sort->spool != NULL)
		scd_spool_end(sort->spool);
}

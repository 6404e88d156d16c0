/*
 * sort.c
 *		Sorts rows within work_mem, by the default order of their columns' types.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "parser/parse_oper.h"
#include "storage/sort.h"
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"

struct ScdSort
{
	MemoryContext context;
	Tuplesortstate *state;
	SortSupport keys;
	TupleTableSlot *input;

	bool sorted;
	int turn;
	TupleTableSlot *outputs[2];
	ScdRow rows[2];
};

List *
scd_positions(ScdColumnList columns)
{
	List *positions = NIL;

	for (int i = 0; i < columns.count; i++)
		positions = lappend_int(positions, columns.positions[i]);
	return positions;
}

ScdSort *
scd_sort_begin(TupleDesc desc, List *order)
{
	ScdSort *sort = palloc0(sizeof(ScdSort));
	int count = list_length(order);
	AttrNumber *columns = palloc(count * sizeof(AttrNumber));
	Oid *operators = palloc(count * sizeof(Oid));
	Oid *collations = palloc(count * sizeof(Oid));

	sort->context = CurrentMemoryContext;
	sort->keys = palloc0(count * sizeof(SortSupportData));
	for (int i = 0; i < count; i++)
	{
		int given = list_nth_int(order, i);
		int position = given < 0 ? SCD_DESCENDING(given) : given;
		Form_pg_attribute column = TupleDescAttr(desc, position);
		SortSupport key = &sort->keys[i];
		Oid greater;

		get_sort_group_operators(column->atttypid, true, false, false, &operators[i], NULL,
								 &greater, NULL);
		operators[i] = given < 0 ? greater : operators[i];
		key->ssup_cxt = sort->context;
		key->ssup_attno = columns[i] = (AttrNumber) (position + 1);
		key->ssup_collation = collations[i] = column->attcollation;
		PrepareSortSupportFromOrderingOp(operators[i], key);
	}
	sort->state =
		tuplesort_begin_heap(desc, count, columns, operators, collations,
							 palloc0(count * sizeof(bool)), work_mem, NULL, TUPLESORT_NONE);
	sort->input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	for (size_t i = 0; i < lengthof(sort->outputs); i++)
	{
		sort->outputs[i] = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
		sort->rows[i].values = sort->outputs[i]->tts_values;
		sort->rows[i].isnull = sort->outputs[i]->tts_isnull;
	}
	return sort;
}

void
scd_sort_put(ScdSort *sort, const ScdRow *row, const Datum *rest, int nrest)
{
	TupleTableSlot *slot = sort->input;
	int ncolumns = slot->tts_tupleDescriptor->natts - nrest;

	ExecClearTuple(slot);
	for (int i = 0; i < ncolumns + nrest; i++)
	{
		slot->tts_values[i] = i < ncolumns ? row->values[i] : rest[i - ncolumns];
		slot->tts_isnull[i] = i < ncolumns && row->isnull[i];
	}
	tuplesort_puttupleslot(sort->state, ExecStoreVirtualTuple(slot));
}

const ScdRow *
scd_sort_next(ScdSort *sort)
{
	MemoryContext caller = MemoryContextSwitchTo(sort->context);
	bool found;

	CHECK_FOR_INTERRUPTS();
	if (!sort->sorted)
		tuplesort_performsort(sort->state);
	sort->sorted = true;
	sort->turn = !sort->turn;
	found = tuplesort_gettupleslot(sort->state, true, true, sort->outputs[sort->turn], NULL);
	MemoryContextSwitchTo(caller);
	if (!found)
		return NULL;
	slot_getallattrs(sort->outputs[sort->turn]);
	return &sort->rows[sort->turn];
}

int
scd_sort_compare(const ScdSort *sort, int count, const ScdRow *a, const ScdRow *b)
{
	int order = 0;

	for (SortSupport key = sort->keys; order == 0 && key < sort->keys + count; key++)
	{
		int i = key->ssup_attno - 1;

		order = ApplySortComparator(a->values[i], a->isnull[i], b->values[i], b->isnull[i], key);
	}
	return order;
}

void
scd_sort_end(ScdSort *sort)
{
	ExecDropSingleTupleTableSlot(sort->input);
	for (size_t i = 0; i < lengthof(sort->outputs); i++)
		ExecDropSingleTupleTableSlot(sort->outputs[i]);
	tuplesort_end(sort->state);
}

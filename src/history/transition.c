/*
 * transition.c
 *		Applies any edits that lead from one valid state of a table to another.
 *
 * Unique indexes and the guard check row by row, so the writes go in two
 * phases. The first only takes away: it removes rows and shortens periods. That
 * leaves a part of the final state, which the second completes by lengthening
 * periods and adding rows. An update that would both take and give, because it
 * shifts a period or changes a uniquely indexed value, is written as a removal
 * in the first phase and an insertion in the second. Foreign keys are checked
 * after both, so the facts of such a row are none the worse.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "history/history.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#define BATCH_EDITS 1000

struct ScdTransition
{
	MemoryContext context;
	ScdTrail *trail;
	ScdTable *table;
	Bitmapset *pinned;	/* positions that an update in place must not change */
	Bitmapset *domains; /* positions whose type is a domain */
	void **domain_states;

	MemoryContext batch_context;
	ScdEdits batch;

	/* The second phase. Each row has one more column: the tid of a "before", else null. */
	Tuplestorestate *postponed;
	TupleDesc postponed_desc;
};

static Bitmapset *
indexed_columns(Relation index)
{
	Bitmapset *columns = NULL;

	for (int i = 0; i < index->rd_index->indnkeyatts; i++)
		if (index->rd_index->indkey.values[i] != InvalidAttrNumber)
			columns = bms_add_member(columns, index->rd_index->indkey.values[i] -
												  FirstLowInvalidHeapAttributeNumber);
	pull_varattnos((Node *) RelationGetIndexExpressions(index), 1, &columns);
	pull_varattnos((Node *) RelationGetIndexPredicate(index), 1, &columns);
	return columns;
}

/* The phases take care of periods, except where a start must be unique. */
static void
pin_columns_of(ScdTransition *transition, Relation index)
{
	const ScdDimension *dim = transition->trail->dim;
	Bitmapset *columns = indexed_columns(index);

	for (int i = 0; i < dim->desc->natts; i++)
	{
		AttrNumber number = get_attnum(index->rd_index->indrelid, dim->columns[i].name);

		if (i == dim->period.to || i == dim->period.flag ||
			(i == dim->period.from && !index->rd_index->indisunique))
			continue;
		if (bms_is_member(number - FirstLowInvalidHeapAttributeNumber, columns))
			transition->pinned = bms_add_member(transition->pinned, i);
	}
}

static void
pin_columns(ScdTransition *transition)
{
	const ScdDimension *dim = transition->trail->dim;
	ListCell *member;

	/* The key decides the partition. */
	for (int i = 0; i < dim->key.count; i++)
		transition->pinned = bms_add_member(transition->pinned, dim->key.positions[i]);
	foreach (member, find_all_inheritors(dim->relid, AccessShareLock, NULL))
	{
		Relation table = table_open(lfirst_oid(member), AccessShareLock);
		ListCell *cell;

		foreach (cell, RelationGetIndexList(table))
		{
			Relation index = index_open(lfirst_oid(cell), AccessShareLock);

			if (index->rd_index->indisunique || index->rd_index->indisexclusion)
				pin_columns_of(transition, index);
			index_close(index, AccessShareLock);
		}
		table_close(table, NoLock);
	}
}

static void
find_domains(ScdTransition *transition)
{
	TupleDesc desc = RelationGetDescr(transition->table->rel);

	transition->domain_states = palloc0(desc->natts * sizeof(void *));
	for (int i = 0; i < desc->natts; i++)
		if (get_typtype(TupleDescAttr(desc, i)->atttypid) == TYPTYPE_DOMAIN)
			transition->domains = bms_add_member(transition->domains, i);
}

ScdTransition *
scd_transition_begin(ScdTrail *trail, ScdTableKind kind, ScdFiring firing)
{
	ScdTransition *transition = palloc0(sizeof(ScdTransition));

	transition->context = CurrentMemoryContext;
	transition->trail = trail;
	transition->table = scd_table_open(trail->dim, kind, firing);
	if (kind == SCD_TABLE_DIMENSION)
		pin_columns(transition);
	find_domains(transition);
	transition->batch_context =
		AllocSetContextCreate(transition->context, "scd transition", ALLOCSET_DEFAULT_SIZES);
	transition->postponed = tuplestore_begin_heap(false, false, work_mem);
	transition->postponed_desc =
		scd_widen_desc(RelationGetDescr(transition->table->rel), list_make1_oid(TIDOID));
	scd_table_begin_statement(transition->table);
	return transition;
}

ScdTable *
scd_transition_table(const ScdTransition *transition)
{
	return transition->table;
}

static bool
differs_at(const ScdTransition *transition, int position, const ScdRow *a, const ScdRow *b)
{
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(transition->table->rel), position);

	if (column->attisdropped)
		return false;
	if (a->isnull[position] || b->isnull[position])
		return a->isnull[position] != b->isnull[position];
	return !datum_image_eq(a->values[position], b->values[position], column->attbyval,
						   column->attlen);
}

static bool
differs(const ScdTransition *transition, const ScdRow *a, const ScdRow *b)
{
	for (int i = 0; i < transition->table->ncolumns; i++)
		if (differs_at(transition, i, a, b))
			return true;
	return false;
}

static bool
is_flagged(const ScdDimension *dim, const ScdRow *row)
{
	return DatumGetBool(scd_row_flag(dim, row).value);
}

/* Whether one row collides with nothing that the other would not. */
static bool
fits_within(const ScdTransition *transition, const ScdRow *inner, const ScdRow *outer)
{
	const ScdDimension *dim = transition->trail->dim;

	if (transition->table->kind != SCD_TABLE_DIMENSION)
		return true;
	for (int i = -1; (i = bms_next_member(transition->pinned, i)) >= 0;)
		if (differs_at(transition, i, inner, outer))
			return false;
	return scd_row_start(dim, inner) >= scd_row_start(dim, outer) &&
		   scd_row_end(dim, inner) <= scd_row_end(dim, outer) &&
		   is_flagged(dim, inner) <= is_flagged(dim, outer);
}

static void
postpone(ScdTransition *transition, ScdRow *row, bool is_before)
{
	int ncolumns = transition->table->ncolumns;
	ScdRow *wide = scd_row_make(ncolumns + 1);

	memcpy(wide->values, row->values, ncolumns * sizeof(Datum));
	memcpy(wide->isnull, row->isnull, ncolumns * sizeof(bool));
	if (is_before)
		scd_row_set(wide, ncolumns, PointerGetDatum(&row->tid));
	tuplestore_putvalues(transition->postponed, transition->postponed_desc, wide->values,
						 wide->isnull);
}

static bool
batch_is_full(const ScdTransition *transition)
{
	return transition->batch.count >= BATCH_EDITS ||
		   MemoryContextMemAllocated(transition->batch_context, false) > (Size) work_mem * 1024;
}

static void
write_and_reset(ScdTransition *transition, ScdEdits edits)
{
	scd_table_write(transition->table, edits.items, edits.count);
	MemoryContextReset(transition->batch_context);
	transition->batch = (ScdEdits){0};
}

/* Neither the trail's parser nor the executor's write checks them. */
static void
check_domains(ScdTransition *transition, const ScdRow *row)
{
	TupleDesc desc = RelationGetDescr(transition->table->rel);

	for (int i = -1; (i = bms_next_member(transition->domains, i)) >= 0;)
		domain_check(row->values[i], row->isnull[i], TupleDescAttr(desc, i)->atttypid,
					 &transition->domain_states[i], transition->context);
}

static void
write_first_phase(ScdTransition *transition)
{
	ScdEdits now = {0};

	scd_trail_record(transition->trail, transition->table->kind, transition->batch.items,
					 transition->batch.count);
	for (int i = 0; i < transition->batch.count; i++)
	{
		ScdEdit edit = transition->batch.items[i];
		bool is_update = edit.before && edit.after;

		if (edit.after)
			check_domains(transition, edit.after);
		if (is_update && fits_within(transition, edit.after, edit.before))
		{
			scd_edits_add(&now, edit.before, edit.after);
			continue;
		}
		if (is_update && fits_within(transition, edit.before, edit.after))
			postpone(transition, edit.before, true);
		else if (edit.before)
			scd_edits_add(&now, edit.before, NULL);
		if (edit.after)
			postpone(transition, edit.after, false);
	}
	write_and_reset(transition, now);
}

static ScdRow *
copy_with_values(const ScdTransition *transition, const ScdRow *row)
{
	ScdRow *copy = row ? scd_row_copy(row, transition->table->ncolumns) : NULL;

	for (int i = 0; copy && i < transition->table->ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(transition->table->rel), i);

		copy->isnull[i] |= column->attisdropped;
		if (!copy->isnull[i])
			copy->values[i] = datumCopy(row->values[i], column->attbyval, column->attlen);
	}
	return copy;
}

void
scd_transition_edit(ScdTransition *transition, const ScdRow *before, const ScdRow *after)
{
	MemoryContext caller = MemoryContextSwitchTo(transition->batch_context);

	if (before == NULL || after == NULL || differs(transition, before, after))
		scd_edits_add(&transition->batch, copy_with_values(transition, before),
					  copy_with_values(transition, after));
	if (batch_is_full(transition))
		write_first_phase(transition);
	MemoryContextSwitchTo(caller);
}

void
scd_transition_write(ScdTransition *transition)
{
	ScdScan *postponed = scd_scan_store(transition->postponed, transition->postponed_desc);
	MemoryContext caller = MemoryContextSwitchTo(transition->batch_context);
	int tid = transition->table->ncolumns;
	ScdRow *before = NULL;
	const ScdRow *row;

	write_first_phase(transition);
	while ((row = scd_scan_next(postponed)) != NULL)
		if (!row->isnull[tid])
		{
			before = copy_with_values(transition, row);
			before->tid = *(ItemPointer) DatumGetPointer(row->values[tid]);
		}
		else
		{
			scd_edits_add(&transition->batch, before, copy_with_values(transition, row));
			before = NULL;
			if (batch_is_full(transition))
				write_and_reset(transition, transition->batch);
		}
	write_and_reset(transition, transition->batch);
	MemoryContextSwitchTo(caller);
	scd_scan_end(postponed);
}

void
scd_transition_end(ScdTransition *transition)
{
	scd_table_end_statement(transition->table);
	scd_table_close(transition->table);
	MemoryContextDelete(transition->batch_context);
}

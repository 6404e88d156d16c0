/*
 * net.c
 *		Reduces any number of writes to a dimension and its side tables to their net effect.
 *
 * AFTER triggers report nested statements before the outer one, so the order of
 * arrival says nothing. Instead each write takes one image away and adds
 * another. Equal images cancel. What remains is paired by the row's identity: its
 * identity key where the dimension has one, else its locator.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/table.h"
#include "access/xact.h"
#include "audit/net.h"
#include "catalog/pg_type.h"
#include "layout/instants.h"
#include "miscadmin.h"
#include "storage/sort.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/tuplestore.h"

#define BATCH_EDITS 256

/* A spooled image is the row's columns, then these. */
enum
{
	SPOOLED_PART,
	SPOOLED_XID, /* of the subtransaction that wrote it */
	SPOOLED_COLUMNS
};

typedef enum Part
{
	PART_ADDED,
	PART_REMOVED,
	PART_REPLACED /* by the next image */
} Part;

enum
{
	SORTED_IDENTITY,
	SORTED_IMAGE,
	SORTED_LOCATOR,
	SORTED_IS_OPEN,
	SORTED_IS_ADDED,
	SORTED_COLUMNS
};

/* The writes to one table. */
typedef struct Net
{
	ScdTableKind kind;
	int ncolumns;
	ScdColumnList identity;
	TupleDesc desc;
	TupleTableSlot *slot;
	Tuplestorestate *spool;
} Net;

struct ScdNets
{
	const ScdDimension *dim;
	MemoryContext context;
	MemoryContext scratch;
	ResourceOwner owner;
	Net *of[SCD_STORES]; /* made on first use */
	ScdTrail *trail;
	MemoryContext trail_context;
};

ScdNets *
scd_nets_begin(const ScdDimension *dim)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "scd nets", ALLOCSET_DEFAULT_SIZES);
	ScdNets *nets = MemoryContextAlloc(context, sizeof(ScdNets));

	*nets = (ScdNets){dim, context,
					  AllocSetContextCreate(context, "scd net rows", ALLOCSET_DEFAULT_SIZES),
					  CurrentResourceOwner};
	return nets;
}

static Net *
make_net(const ScdNets *nets, ScdTableKind kind)
{
	const ScdDimension *dim = nets->dim;
	MemoryContext caller = MemoryContextSwitchTo(nets->context);
	ResourceOwner owner = CurrentResourceOwner;
	Relation side = kind == SCD_TABLE_DIMENSION
						? NULL
						: table_open(scd_table_relid(dim, kind), RowExclusiveLock);
	Net *net = palloc(sizeof(Net));

	net->kind = kind;
	net->desc =
		scd_widen_desc(side ? RelationGetDescr(side) : dim->desc, list_make2_oid(CHAROID, XIDOID));
	if (side)
		table_close(side, NoLock);
	net->ncolumns = net->desc->natts - SPOOLED_COLUMNS;
	net->identity = kind == SCD_TABLE_DIMENSION && dim->surrogate == SCD_SURROGATE_IDENTITY
						? (ScdColumnList){1, unconstify(int *, &dim->surrogate_key)}
						: scd_format_locator(dim, kind);
	net->slot = MakeSingleTupleTableSlot(net->desc, &TTSOpsMinimalTuple);
	CurrentResourceOwner = nets->owner;
	net->spool = tuplestore_begin_heap(false, false, work_mem);
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(caller);
	return net;
}

static void
spool_image(const Net *net, const ScdRow *row, Part part)
{
	ScdRow *wide = scd_row_make(net->desc->natts);

	memcpy(wide->values, row->values, net->ncolumns * sizeof(Datum));
	memcpy(wide->isnull, row->isnull, net->ncolumns * sizeof(bool));
	scd_row_set(wide, net->ncolumns + SPOOLED_PART, CharGetDatum((char) part));
	scd_row_set(wide, net->ncolumns + SPOOLED_XID,
				TransactionIdGetDatum(GetCurrentTransactionId()));
	/* Flat, because a TRUNCATE takes the toasted values with it. */
	for (int i = 0; i < net->ncolumns; i++)
		if (!wide->isnull[i] && TupleDescAttr(net->desc, i)->attlen == -1 &&
			VARATT_IS_EXTERNAL(DatumGetPointer(wide->values[i])))
			wide->values[i] =
				PointerGetDatum(detoast_external_attr((struct varlena *)
														  DatumGetPointer(wide->values[i])));
	tuplestore_putvalues(net->spool, net->desc, wide->values, wide->isnull);
}

void
scd_nets_add(ScdNets *nets, ScdTableKind kind, const ScdEdit *edits, int count)
{
	Net **net = &nets->of[scd_store_index(kind)];
	MemoryContext caller = MemoryContextSwitchTo(nets->scratch);

	for (const ScdEdit *edit = edits; edit < edits + count; edit++)
	{
		if (*net == NULL)
			*net = make_net(nets, kind);
		if (edit->before)
			spool_image(*net, edit->before, edit->after ? PART_REPLACED : PART_REMOVED);
		if (edit->after)
			spool_image(*net, edit->after, PART_ADDED);
		MemoryContextReset(nets->scratch);
	}
	MemoryContextSwitchTo(caller);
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
scd_nets_clear(ScdNets *nets)
{
	for (int i = 0; i < SCD_STORES; i++)
	{
		if (nets->of[i] != NULL)
			tuplestore_end(nets->of[i]->spool);
		nets->of[i] = NULL;
	}
}

/* A copy of the next image that was not rolled back, or NULL. */
static ScdRow *
next_image(const ScdNets *nets, const Net *net)
{
	for (;;)
	{
		MemoryContext caller = MemoryContextSwitchTo(nets->context);
		bool found = tuplestore_gettupleslot(net->spool, true, false, net->slot);
		bool isnull;

		MemoryContextSwitchTo(caller);
		CHECK_FOR_INTERRUPTS();
		if (!found)
			return NULL;
		if (TransactionIdIsCurrentTransactionId(DatumGetTransactionId(slot_getattr(net->slot,
																				   net->ncolumns +
																					   SPOOLED_XID +
																					   1,
																				   &isnull))))
			return scd_row_from_slot(net->slot, NULL);
	}
}

static Part
part_of(const Net *net, const ScdRow *image)
{
	return (Part) DatumGetChar(image->values[net->ncolumns + SPOOLED_PART]);
}

/* A statement that changes nothing draws no number. */
static ScdTrail *
trail_of(ScdNets *nets)
{
	MemoryContext caller = MemoryContextSwitchTo(nets->trail_context);

	if (nets->trail == NULL)
		nets->trail = scd_trail_begin(nets->dim);
	MemoryContextSwitchTo(caller);
	return nets->trail;
}

static ScdColumnList
all_columns(const ScdDimension *dim)
{
	ScdColumnList list = {0, palloc(dim->desc->natts * sizeof(int))};

	for (int i = 0; i < dim->desc->natts; i++)
		if (dim->columns[i].role != SCD_ROLE_DROPPED)
			list.positions[list.count++] = i;
	return list;
}

static ScdSort *
sort_images(const ScdNets *nets, const Net *net)
{
	MemoryContext caller = MemoryContextSwitchTo(nets->context);
	List *types = list_make5_oid(BYTEAOID, BYTEAOID, BYTEAOID, BOOLOID, BOOLOID);
	ScdSort *sort = scd_sort_begin(scd_widen_desc(CreateTemplateTupleDesc(0), types),
								   list_make2_int(SORTED_IDENTITY, SORTED_IMAGE));
	ScdFormat *format = scd_format_make(nets->dim, net->kind);
	bool is_version = net->kind == SCD_TABLE_DIMENSION;
	int level = scd_format_pin_settings();
	const ScdRow *row;

	/* Without audit the changes are still counted, so images must still cancel. */
	if (is_version && !nets->dim->captures_changes)
		format->image = all_columns(nets->dim);
	MemoryContextSwitchTo(caller);
	while ((row = next_image(nets, net)) != NULL)
	{
		Datum sorted[] = {CStringGetTextDatum(scd_format_text(format, net->identity, row)),
						  CStringGetTextDatum(scd_format_text(format, format->image, row)),
						  CStringGetTextDatum(scd_format_text(format, format->locator, row)),
						  BoolGetDatum(is_version && scd_row_is_open(nets->dim, row)),
						  BoolGetDatum(part_of(net, row) == PART_ADDED)};

		scd_sort_put(sort, NULL, sorted, SORTED_COLUMNS);
		MemoryContextReset(nets->scratch);
	}
	scd_format_unpin_settings(level);
	return sort;
}

static ScdRowText *
row_text(const ScdRow *sorted, int column)
{
	ScdRowText *part = palloc(sizeof(ScdRowText));

	*part = (ScdRowText){TextDatumGetCString(sorted->values[column]),
						 DatumGetBool(sorted->values[SORTED_IS_OPEN])};
	return part;
}

static void
record_sorted(ScdNets *nets, const Net *net)
{
	ScdSort *sort = sort_images(nets, net);
	int64 balance = 0; /* how many more times an image was added than taken away */
	List *removed = NIL;
	List *added = NIL;
	const ScdRow *next;

	for (const ScdRow *row = scd_sort_next(sort); row != NULL; row = next)
	{
		next = scd_sort_next(sort);
		balance += DatumGetBool(row->values[SORTED_IS_ADDED]) ? 1 : -1;
		if (next != NULL && scd_sort_ties(sort, SORTED_IMAGE + 1, row, next))
			continue;
		for (; balance < 0; balance++)
			removed = lappend(removed, row_text(row, SORTED_IMAGE));
		for (; balance > 0; balance--)
			added = lappend(added, row_text(row, SORTED_LOCATOR));
		if (next != NULL && scd_sort_ties(sort, SORTED_IDENTITY + 1, row, next))
			continue;
		for (int i = 0; i < Max(list_length(removed), list_length(added)); i++)
			scd_trail_record_text(trail_of(nets), net->kind,
								  i < list_length(removed) ? list_nth(removed, i) : NULL,
								  i < list_length(added) ? list_nth(added, i) : NULL);
		removed = added = NIL;
		MemoryContextReset(nets->scratch);
	}
	scd_sort_end(sort);
}

static bool
identical_at(const Net *net, int position, const ScdRow *a, const ScdRow *b)
{
	Form_pg_attribute column = TupleDescAttr(net->desc, position);

	if (a->isnull[position] || b->isnull[position])
		return a->isnull[position] == b->isnull[position];
	return datum_image_eq(a->values[position], b->values[position], column->attbyval,
						  column->attlen);
}

static void
add_replacement(const Net *net, ScdEdits *edits, ScdRow *before, ScdRow *after)
{
	for (int i = 0; i < net->identity.count; i++)
		if (!identical_at(net, net->identity.positions[i], before, after))
		{
			scd_edits_add(edits, before, NULL);
			scd_edits_add(edits, NULL, after);
			return;
		}
	/* From the end, where the period columns usually are. */
	for (int i = net->ncolumns - 1; i >= 0; i--)
		if (!identical_at(net, i, before, after))
		{
			scd_edits_add(edits, before, after);
			return;
		}
}

static void
record_disjoint(ScdNets *nets, const Net *net)
{
	ScdRow *row;

	do
	{
		ScdEdits edits = {0};

		while ((row = next_image(nets, net)) != NULL)
		{
			Part part = part_of(net, row);

			if (part == PART_REPLACED)
				add_replacement(net, &edits, row, next_image(nets, net));
			else
				scd_edits_add(&edits, part == PART_REMOVED ? row : NULL,
							  part == PART_ADDED ? row : NULL);
			if (edits.count >= BATCH_EDITS ||
				MemoryContextMemAllocated(nets->scratch, false) > (Size) work_mem * 1024)
				break;
		}
		if (edits.count > 0)
			scd_trail_record(trail_of(nets), net->kind, edits.items, edits.count);
		MemoryContextReset(nets->scratch);
	} while (row != NULL);
}

static void
free_nets(ScdNets *nets)
{
	scd_nets_clear(nets);
	MemoryContextDelete(nets->context);
}

ScdTrail *
scd_nets_finish(ScdNets *nets, ScdTrail *trail, bool are_disjoint)
{
	nets->trail = trail;
	nets->trail_context = MemoryContextSwitchTo(nets->scratch);
	for (int i = 0; i < SCD_STORES; i++)
		if (nets->of[i] != NULL)
			(are_disjoint ? record_disjoint : record_sorted)(nets, nets->of[i]);
	MemoryContextSwitchTo(nets->trail_context);
	trail = nets->trail;
	free_nets(nets);
	return trail;
}

static const char *
key_and_start(ScdTrail *trail, const ScdRow *row)
{
	const ScdDimension *dim = trail->dim;
	ScdFormat *format = scd_trail_format(trail, SCD_TABLE_MARKS);
	ScdRow *mark =
		scd_mark_make(dim, row,
					  row->isnull[dim->period.from] ? SCD_FOREVER : scd_row_start(dim, row));
	int level = scd_format_pin_settings();
	const char *text = scd_format_text(format, format->locator, mark);

	scd_format_unpin_settings(level);
	return text;
}

void
scd_nets_finish_moves(ScdNets *nets, ScdTrail *trail)
{
	const Net *net = nets->of[scd_store_index(SCD_TABLE_DIMENSION)];
	ScdTrail *unlogged = trail == NULL && !nets->dim->audit ? scd_trail_begin(nets->dim) : NULL;
	MemoryContext caller = MemoryContextSwitchTo(nets->scratch);
	const ScdRow *from;

	trail = trail ? trail : unlogged;
	while (trail != NULL && net != NULL && (from = next_image(nets, net)) != NULL)
	{
		const ScdRow *to = next_image(nets, net);

		if (OidIsValid(nets->dim->live_table))
			scd_trail_record_move_text(trail, SCD_HANDOVERS, key_and_start(trail, from),
									   key_and_start(trail, to));
		else
			scd_trail_record_move(trail, SCD_MOVES_BY_EDIT, from, to);
		MemoryContextReset(nets->scratch);
	}
	if (unlogged != NULL)
		scd_trail_flush(unlogged);
	MemoryContextSwitchTo(caller);
	free_nets(nets);
}

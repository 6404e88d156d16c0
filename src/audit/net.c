/*
 * net.c
 *		Reduces any number of writes to a dimension to their net effect.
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
#include "base/compat.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "layout/instants.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/tuplesort.h"
#include "utils/tuplestore.h"

#define BATCH_EDITS 256

/* A spooled image is the row and one more column, which holds one of these. */
typedef enum Part
{
	PART_ADDED,
	PART_REMOVED,
	PART_REPLACED /* by the next image */
} Part;

struct ScdNet
{
	const ScdDimension *dim;
	ScdTableKind kind;
	int ncolumns;
	ScdColumnList identity;
	MemoryContext context;
	MemoryContext scratch;
	TupleDesc spool_desc;
	Tuplestorestate *spool;
	List *spans;
};

/* Consecutive images that one subtransaction wrote. */
typedef struct Span
{
	SubTransactionId subtransaction;
	int64 count;
	bool rolled_back;
} Span;

enum
{
	SORTED_IDENTITY,
	SORTED_IMAGE,
	SORTED_LOCATOR,
	SORTED_IS_OPEN,
	SORTED_IS_ADDED,
	SORTED_COLUMNS
};

/* One distinct image, and how many more times it was added than taken away. */
typedef struct Image
{
	char *identity;
	ScdRowText image;
	ScdRowText locator;
	int64 balance;
} Image;

static ScdNet *
make_net(const ScdDimension *dim, ScdTableKind kind, TupleDesc desc)
{
	ScdNet *net = palloc0(sizeof(ScdNet));

	net->dim = dim;
	net->kind = kind;
	net->ncolumns = desc->natts;
	net->identity = kind == SCD_TABLE_DIMENSION && dim->surrogate == SCD_SURROGATE_IDENTITY
						? (ScdColumnList){1, unconstify(int *, &dim->surrogate_key)}
						: scd_format_locator(dim, kind);
	net->context = CurrentMemoryContext;
	net->scratch = AllocSetContextCreate(net->context, "scd net", ALLOCSET_DEFAULT_SIZES);
	net->spool_desc = scd_widen_desc(desc, list_make1_oid(CHAROID));
	net->spool = tuplestore_begin_heap(false, false, work_mem);
	return net;
}

ScdNet *
scd_net_begin(const ScdDimension *dim)
{
	return make_net(dim, SCD_TABLE_DIMENSION, dim->desc);
}

ScdNet *
scd_net_begin_side(const ScdDimension *dim, ScdTableKind kind)
{
	Relation table = table_open(scd_table_relid(dim, kind), RowExclusiveLock);
	ScdNet *net = make_net(dim, kind, RelationGetDescr(table));

	table_close(table, NoLock);
	return net;
}

static void
spool_image(ScdNet *net, const ScdRow *row, Part part)
{
	ScdRow *wide = scd_row_make(net->ncolumns + 1);

	memcpy(wide->values, row->values, net->ncolumns * sizeof(Datum));
	memcpy(wide->isnull, row->isnull, net->ncolumns * sizeof(bool));
	scd_row_set(wide, net->ncolumns, CharGetDatum((char) part));
	/* Flat, because a TRUNCATE takes the toasted values with it. */
	for (int i = 0; i < net->ncolumns; i++)
		if (!wide->isnull[i] && TupleDescAttr(net->spool_desc, i)->attlen == -1 &&
			VARATT_IS_EXTERNAL(DatumGetPointer(wide->values[i])))
			wide->values[i] =
				PointerGetDatum(detoast_external_attr((struct varlena *)
														  DatumGetPointer(wide->values[i])));
	tuplestore_putvalues(net->spool, net->spool_desc, wide->values, wide->isnull);
	((Span *) llast(net->spans))->count++;
}

void
scd_net_add(ScdNet *net, const ScdRow *before, const ScdRow *after)
{
	MemoryContext caller = MemoryContextSwitchTo(net->context);
	Span *span = net->spans ? llast(net->spans) : NULL;

	if (span == NULL || span->subtransaction != GetCurrentSubTransactionId())
	{
		span = palloc0(sizeof(Span));
		span->subtransaction = GetCurrentSubTransactionId();
		net->spans = lappend(net->spans, span);
	}
	MemoryContextSwitchTo(net->scratch);
	if (before)
		spool_image(net, before, after ? PART_REPLACED : PART_REMOVED);
	if (after)
		spool_image(net, after, PART_ADDED);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(net->scratch);
}

/* Subtransactions are numbered as they start, so the later ones were its children. */
void
scd_net_roll_back(ScdNet *net, SubTransactionId aborted)
{
	for (int i = list_length(net->spans) - 1; i >= 0; i--)
	{
		Span *span = list_nth(net->spans, i);

		if (span->subtransaction < aborted)
			break;
		span->rolled_back = true;
	}
}

static Datum
fields_as_text(ScdFormat *format, ScdColumnList fields, const ScdRow *row)
{
	return CStringGetTextDatum(scd_format_text(format, fields, row));
}

static void
describe_image(const ScdNet *net, ScdFormat *format, TupleTableSlot *spooled,
			   TupleTableSlot *sorted)
{
	ScdRow row = {.values = spooled->tts_values, .isnull = spooled->tts_isnull};
	Datum *values = sorted->tts_values;

	slot_getallattrs(spooled);
	ExecClearTuple(sorted);
	memset(sorted->tts_isnull, false, SORTED_COLUMNS);
	values[SORTED_LOCATOR] = fields_as_text(format, format->locator, &row);
	values[SORTED_IDENTITY] = fields_as_text(format, net->identity, &row);
	values[SORTED_IMAGE] = fields_as_text(format, format->image, &row);
	values[SORTED_IS_OPEN] =
		BoolGetDatum(net->kind == SCD_TABLE_DIMENSION && scd_row_is_open(net->dim, &row));
	values[SORTED_IS_ADDED] = BoolGetDatum(DatumGetChar(row.values[net->ncolumns]) == PART_ADDED);
	ExecStoreVirtualTuple(sorted);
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

static Tuplesortstate *
sort_images(ScdNet *net, TupleDesc desc)
{
	AttrNumber keys[] = {SORTED_IDENTITY + 1, SORTED_IMAGE + 1};
	Oid operators[] = {TextLessOperator, TextLessOperator};
	Oid collations[] = {C_COLLATION_OID, C_COLLATION_OID};
	bool nulls_first[] = {false, false};
	Tuplesortstate *sort = tuplesort_begin_heap(desc, lengthof(keys), keys, operators, collations,
												nulls_first, work_mem, NULL, TUPLESORT_NONE);
	TupleTableSlot *spooled = MakeSingleTupleTableSlot(net->spool_desc, &TTSOpsMinimalTuple);
	TupleTableSlot *sorted = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	ScdFormat *format = scd_format_make(net->dim, net->kind);
	int level = scd_format_pin_settings();
	ListCell *cell;

	/* Without audit the changes are still counted, so images must still cancel. */
	if (net->kind == SCD_TABLE_DIMENSION && !net->dim->captures_changes)
		format->image = all_columns(net->dim);
	foreach (cell, net->spans)
	{
		const Span *span = lfirst(cell);

		for (int64 i = 0; i < span->count; i++)
		{
			CHECK_FOR_INTERRUPTS();
			(void) tuplestore_gettupleslot(net->spool, true, false, spooled);
			if (span->rolled_back)
				continue;
			MemoryContextSwitchTo(net->scratch);
			describe_image(net, format, spooled, sorted);
			tuplesort_puttupleslot(sort, sorted);
			MemoryContextSwitchTo(net->context);
			MemoryContextReset(net->scratch);
		}
	}
	scd_format_unpin_settings(level);
	ExecDropSingleTupleTableSlot(spooled);
	ExecDropSingleTupleTableSlot(sorted);
	tuplesort_performsort(sort);
	return sort;
}

static Image *
read_image(TupleTableSlot *slot)
{
	Image *image = palloc0(sizeof(Image));
	const Datum *values = slot->tts_values;

	slot_getallattrs(slot);
	image->identity = TextDatumGetCString(values[SORTED_IDENTITY]);
	image->image.fields = TextDatumGetCString(values[SORTED_IMAGE]);
	image->locator.fields = TextDatumGetCString(values[SORTED_LOCATOR]);
	image->image.is_open = image->locator.is_open = DatumGetBool(values[SORTED_IS_OPEN]);
	image->balance = DatumGetBool(values[SORTED_IS_ADDED]) ? 1 : -1;
	return image;
}

static void
free_image(Image *image)
{
	pfree(image->identity);
	pfree((char *) image->image.fields);
	pfree((char *) image->locator.fields);
	pfree(image);
}

/* Uses up one image whose balance has this sign. */
static const Image *
take(List *images, int sign)
{
	ListCell *cell;

	foreach (cell, images)
	{
		Image *image = lfirst(cell);

		if (image->balance * sign > 0)
		{
			image->balance -= sign;
			return image;
		}
	}
	return NULL;
}

static ScdTrail *
record_identity(ScdNet *net, List *images, ScdTrail *trail)
{
	for (;;)
	{
		const Image *before = take(images, -1);
		const Image *after = take(images, 1);

		if (before == NULL && after == NULL)
			return trail;
		if (trail == NULL)
			trail = scd_trail_begin(net->dim);
		scd_trail_record_text(trail, net->kind, before ? &before->image : NULL,
							  after ? &after->locator : NULL);
	}
}

ScdTrail *
scd_net_finish(ScdNet *net, ScdTrail *trail)
{
	MemoryContext caller = MemoryContextSwitchTo(net->context);
	TupleDesc desc = scd_widen_desc(CreateTemplateTupleDesc(0),
									list_make5_oid(TEXTOID, TEXTOID, TEXTOID, BOOLOID, BOOLOID));
	Tuplesortstate *sort = sort_images(net, desc);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	List *images = NIL;
	Image *next;

	tuplestore_end(net->spool);
	do
	{
		Image *last = images ? llast(images) : NULL;

		CHECK_FOR_INTERRUPTS();
		next = tuplesort_gettupleslot(sort, true, false, slot, NULL) ? read_image(slot) : NULL;
		if (last && next && strcmp(last->image.fields, next->image.fields) == 0)
		{
			last->balance += next->balance;
			free_image(next);
			if (last->balance != 0)
				continue;
			free_image(last);
			images = list_delete_last(images);
			continue;
		}
		if (last && (next == NULL || strcmp(last->identity, next->identity) != 0))
		{
			trail = record_identity(net, images, trail);
			for (; images != NIL; images = list_delete_last(images))
				free_image(llast(images));
		}
		if (next)
			images = lappend(images, next);
	} while (next != NULL);

	ExecDropSingleTupleTableSlot(slot);
	tuplesort_end(sort);
	MemoryContextDelete(net->scratch);
	MemoryContextSwitchTo(caller);
	return trail;
}

static bool
identical_at(const ScdNet *net, int position, const ScdRow *a, const ScdRow *b)
{
	Form_pg_attribute column = TupleDescAttr(net->spool_desc, position);

	if (a->isnull[position] || b->isnull[position])
		return a->isnull[position] == b->isnull[position];
	return datum_image_eq(a->values[position], b->values[position], column->attbyval,
						  column->attlen);
}

static void
add_replacement(const ScdNet *net, ScdEdits *edits, ScdRow *before, ScdRow *after)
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

static ScdRow *
next_spooled(ScdNet *net, TupleTableSlot *slot)
{
	MemoryContext caller = MemoryContextSwitchTo(net->context);
	bool found = tuplestore_gettupleslot(net->spool, true, false, slot);

	MemoryContextSwitchTo(caller);
	return found ? scd_row_from_slot(slot, NULL) : NULL;
}

/* Reads edits into the scratch memory. Returns false once the spool is exhausted. */
static bool
read_batch(ScdNet *net, TupleTableSlot *slot, ScdEdits *edits)
{
	for (int i = 0; i < BATCH_EDITS; i++)
	{
		ScdRow *row = next_spooled(net, slot);
		Part part;

		if (row == NULL)
			return false;
		part = (Part) DatumGetChar(row->values[net->ncolumns]);
		if (part == PART_REPLACED)
			add_replacement(net, edits, row, next_spooled(net, slot));
		else
			scd_edits_add(edits, part == PART_REMOVED ? row : NULL,
						  part == PART_ADDED ? row : NULL);
		if (MemoryContextMemAllocated(net->scratch, false) > (Size) work_mem * 1024)
			break;
	}
	return true;
}

ScdTrail *
scd_net_finish_disjoint(ScdNet *net, ScdTrail *trail)
{
	MemoryContext caller;
	TupleTableSlot *slot;
	bool more = true;

	if (list_length(net->spans) != 1 || ((Span *) linitial(net->spans))->rolled_back)
		return scd_net_finish(net, trail);

	caller = MemoryContextSwitchTo(net->context);
	slot = MakeSingleTupleTableSlot(net->spool_desc, &TTSOpsMinimalTuple);
	while (more)
	{
		ScdEdits edits = {0};

		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(net->scratch);
		more = read_batch(net, slot, &edits);
		MemoryContextSwitchTo(net->context);
		if (edits.count > 0)
		{
			if (trail == NULL)
				trail = scd_trail_begin(net->dim);
			scd_trail_record(trail, net->kind, edits.items, edits.count);
		}
		MemoryContextReset(net->scratch);
	}
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(net->spool);
	MemoryContextDelete(net->scratch);
	MemoryContextSwitchTo(caller);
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
scd_net_finish_moves(ScdNet *net, ScdTrail *trail)
{
	MemoryContext caller = MemoryContextSwitchTo(net->context);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(net->spool_desc, &TTSOpsMinimalTuple);
	ScdTrail *unlogged = trail == NULL && !net->dim->audit ? scd_trail_begin(net->dim) : NULL;
	ListCell *cell;

	trail = trail ? trail : unlogged;
	MemoryContextSwitchTo(net->scratch);
	foreach (cell, trail ? net->spans : NIL)
		for (int64 i = 0; i < ((Span *) lfirst(cell))->count; i += 2)
		{
			const ScdRow *from = next_spooled(net, slot);
			const ScdRow *to = next_spooled(net, slot);

			CHECK_FOR_INTERRUPTS();
			if (((Span *) lfirst(cell))->rolled_back)
				continue;
			if (OidIsValid(net->dim->live_table))
				scd_trail_record_move_text(trail, SCD_HANDOVERS, key_and_start(trail, from),
										   key_and_start(trail, to));
			else
				scd_trail_record_move(trail, SCD_MOVES_BY_EDIT, from, to);
			MemoryContextReset(net->scratch);
		}
	if (unlogged != NULL)
		scd_trail_flush(unlogged);
	MemoryContextSwitchTo(caller);
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(net->spool);
}

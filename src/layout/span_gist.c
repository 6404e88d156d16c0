/*
 * span_gist.c
 *		The GiST operator class of the exclusion guard.
 *
 * An entry is a box, with the key's place as x and time as y. Rounding a time to
 * a double keeps its order, so it can only add matches, which are rechecked.
 * Builds, insertions and splits all go by place first and time second. So pages
 * hardly overlap, and a search descends as in a B-tree.
 *
 * Users' indexes call these functions, so they keep their symbols and arguments.
 */
#include "postgres.h"

#include <math.h>

#include "access/gist.h"
#include "layout/span.h"
#include "utils/geo_decls.h"
#include "utils/sortsupport.h"

PG_FUNCTION_INFO_V1(scd_span_compress);
PG_FUNCTION_INFO_V1(scd_span_consistent);
PG_FUNCTION_INFO_V1(scd_span_penalty);
PG_FUNCTION_INFO_V1(scd_span_picksplit);
PG_FUNCTION_INFO_V1(scd_span_sortsupport);

#define PG_GETARG_ENTRY_BOX(n) DatumGetBoxP(((const GISTENTRY *) PG_GETARG_POINTER(n))->key)

static BOX
box_of(const ScdSpan *span)
{
	return (BOX){.low = {span->place, (double) span->first},
				 .high = {span->place, (double) span->last}};
}

Datum
scd_span_compress(PG_FUNCTION_ARGS)
{
	GISTENTRY *entry = (GISTENTRY *) PG_GETARG_POINTER(0);
	GISTENTRY *compressed;
	BOX *box;

	if (!entry->leafkey)
		PG_RETURN_POINTER(entry);
	box = palloc(sizeof(BOX));
	*box = box_of(DatumGetScdSpan(entry->key));
	compressed = palloc(sizeof(GISTENTRY));
	gistentryinit(*compressed, BoxPGetDatum(box), entry->rel, entry->page, entry->offset, false);
	PG_RETURN_POINTER(compressed);
}

Datum
scd_span_consistent(PG_FUNCTION_ARGS)
{
	const BOX *box = PG_GETARG_ENTRY_BOX(0);
	BOX sought = box_of(DatumGetScdSpan(PG_GETARG_DATUM(1)));

	*(bool *) PG_GETARG_POINTER(4) = true;
	PG_RETURN_BOOL(box->low.x <= sought.high.x && sought.low.x <= box->high.x &&
				   box->low.y <= sought.high.y && sought.low.y <= box->high.y);
}

/* Growth in time stays below 1, and so below any growth in place. */
Datum
scd_span_penalty(PG_FUNCTION_ARGS)
{
	const BOX *page = PG_GETARG_ENTRY_BOX(0);
	const BOX *added = PG_GETARG_ENTRY_BOX(1);
	float *penalty = (float *) PG_GETARG_POINTER(2);
	double places = Max(page->low.x - added->low.x, added->high.x - page->high.x);
	double time = Max(page->low.y - added->low.y, added->low.y - page->high.y);

	*penalty = (float) (places > 0 ? places : time > 0 ? log1p(time) / 64 : 0);
	PG_RETURN_POINTER(penalty);
}

static int
compare_boxes(Datum left, Datum right, SortSupport sort)
{
	const Point *a = &DatumGetBoxP(left)->low;
	const Point *b = &DatumGetBoxP(right)->low;

	return a->x != b->x ? (a->x > b->x) - (a->x < b->x) : (a->y > b->y) - (a->y < b->y);
}

static int
compare_offsets(const void *a, const void *b, void *entries)
{
	const GISTENTRY *vector = entries;

	return compare_boxes(vector[*(const OffsetNumber *) a].key,
						 vector[*(const OffsetNumber *) b].key, NULL);
}

static Datum
union_of(const GISTENTRY *vector, const OffsetNumber *offsets, int count)
{
	BOX *all = palloc(sizeof(BOX));

	*all = *DatumGetBoxP(vector[offsets[0]].key);
	for (int i = 1; i < count; i++)
	{
		const BOX *box = DatumGetBoxP(vector[offsets[i]].key);

		*all = (BOX){.low = {Min(all->low.x, box->low.x), Min(all->low.y, box->low.y)},
					 .high = {Max(all->high.x, box->high.x), Max(all->high.y, box->high.y)}};
	}
	return BoxPGetDatum(all);
}

Datum
scd_span_picksplit(PG_FUNCTION_ARGS)
{
	GistEntryVector *entries = (GistEntryVector *) PG_GETARG_POINTER(0);
	GIST_SPLITVEC *split = (GIST_SPLITVEC *) PG_GETARG_POINTER(1);
	int count = entries->n - FirstOffsetNumber;
	Size size = entries->n * sizeof(OffsetNumber);

	/* GiST may add to either side, so each has room for all. */
	split->spl_left = palloc(size);
	split->spl_right = palloc(size);
	for (int i = 0; i < count; i++)
		split->spl_left[i] = FirstOffsetNumber + i;
	qsort_arg(split->spl_left, count, sizeof(OffsetNumber), compare_offsets, entries->vector);
	split->spl_nleft = count / 2;
	split->spl_nright = count - split->spl_nleft;
	memcpy(split->spl_right, split->spl_left + split->spl_nleft,
		   split->spl_nright * sizeof(OffsetNumber));
	split->spl_ldatum = union_of(entries->vector, split->spl_left, split->spl_nleft);
	split->spl_rdatum = union_of(entries->vector, split->spl_right, split->spl_nright);
	PG_RETURN_POINTER(split);
}

static Datum
abbreviate(Datum box, SortSupport sort)
{
	return Int32GetDatum((int32) DatumGetBoxP(box)->low.x);
}

static bool
never_abort(int count, SortSupport sort)
{
	return false;
}

Datum
scd_span_sortsupport(PG_FUNCTION_ARGS)
{
	SortSupport sort = (SortSupport) PG_GETARG_POINTER(0);

	sort->comparator = sort->abbreviate ? ssup_datum_int32_cmp : compare_boxes;
	sort->abbrev_converter = sort->abbreviate ? abbreviate : NULL;
	sort->abbrev_abort = never_abort;
	sort->abbrev_full_comparator = compare_boxes;
	PG_RETURN_VOID();
}

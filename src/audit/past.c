/*
 * past.c
 *		Works out, from the trail and the present rows, each row that a table
 *		has held since some revision.
 *
 * The later lines are sorted by locator, and from the present backward. For one locator
 * they form a chain in which origins (D, B) and results (I, A) take turns, and the present
 * row counts as the first origin. So an origin has the values of the result that follows
 * it, and a chain that ends with an origin ends with the row at the revision. The B line of
 * an update takes what it lacks from the row that the update made.
 *
 * A dimension's chain that does not alternate shows a write that the audit
 * missed, and is refused. Marks and state are not held to that, because
 * scd_prune removes some without a revision. Their oldest link still says what
 * there was.
 *
 * A Bloom filter of the lines' locators lets most present rows bypass the sort.
 *
 * Lines whose locator today's table cannot have are sorted apart, by its text.
 * Their chains start in the revision that redefined it.
 */
#include "postgres.h"

#include "access/table.h"
#include "audit/lookup.h"
#include "audit/past.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "storage/scan.h"
#include "storage/sort.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/typcache.h"

/* Scanning a page of present rows costs about as much as this many look-ups. */
#define LOOKUPS_PER_PAGE 1

#define FILTER_BITS (1 << 21)

/* A longer line is sorted without its values, and read again if they are needed. */
#define LONGEST_SORTED_LINE (32 * 1024)

/* The letter of a link that is a present row. */
#define PRESENT 'P'

/* A link is the row's columns, then these. */
enum
{
	LINK_AGE, /* the revision, negated */
	LINK_IS_ORIGIN,
	LINK_ORDINAL,
	LINK_WIDTH,
	LINK_LETTER,
	LINK_OFFSET, /* of a long line in its chunk; else -1 */
	LINK_TID,	 /* of that chunk, or of a present row */
	LINK_MISFITS,
	LINK_KEPT,
	LINK_ALIAS,
	LINK_COLUMNS
};

typedef struct Link
{
	ScdRow row;
	ScdEvent event;
	int offset;
	const ScdMisfits *misfits;
	const ScdMisfits *kept;
	int inherited;
} Link;

typedef struct Walk
{
	ScdReading reading;
	ScdPast past;
	ScdStayVisitor visit;
	void *argument;

	TupleDesc desc;
	const ScdFormat *format;
	ScdParser *parser;
	ScdSort *links;
	ScdSort *aliased;
	MemoryContext context;
	Datum empty; /* a bytea */
	int64 lines;
	bool has_kept;	   /* some origin leaves out the values that its row kept */
	uint8 *filter;	   /* NULL for one key */
	FmgrInfo **hashes; /* for each column of the locator; NULL where its type has none */

	/* Of the current chain. */
	int present_rows;
	bool has_origin; /* whose result is still to come */
	Link origin;
	Link *later; /* with the event that made it, if the next origin may need its values */
} Walk;

static ScdSort *
sort_for_links(const Walk *walk, List *order)
{
	List *types = list_concat(list_make5_oid(INT8OID, BOOLOID, INT8OID, INT4OID, CHAROID),
							  list_make5_oid(INT4OID, TIDOID, BYTEAOID, BYTEAOID, BYTEAOID));

	order = lappend_int(order, walk->desc->natts + LINK_AGE);
	order = lappend_int(order, walk->desc->natts + LINK_IS_ORIGIN);
	return scd_sort_begin(scd_widen_desc(walk->desc, types), order);
}

/* "line" is NULL for a present row. */
static void
add_link(Walk *walk, const ScdRow *row, ScdEvent event, const ScdLine *line, int offset)
{
	const char *alias = line ? line->alias : NULL;
	const void *misfits = line && offset < 0 ? line->misfits : NULL;
	const void *kept = line ? line->kept : NULL;
	Datum rest[LINK_COLUMNS] = {[LINK_AGE] = Int64GetDatum(-event.revision),
								[LINK_IS_ORIGIN] = BoolGetDatum(scd_line_is_origin(event.letter)),
								[LINK_ORDINAL] = Int64GetDatum(event.ordinal),
								[LINK_WIDTH] = Int32GetDatum(event.width),
								[LINK_LETTER] = CharGetDatum(event.letter),
								[LINK_OFFSET] = Int32GetDatum(offset),
								[LINK_TID] = PointerGetDatum(&row->tid),
								[LINK_MISFITS] = misfits ? PointerGetDatum(misfits) : walk->empty,
								[LINK_KEPT] = kept ? PointerGetDatum(kept) : walk->empty,
								[LINK_ALIAS] = alias ? CStringGetTextDatum(alias) : walk->empty};

	scd_sort_put(alias ? walk->aliased : walk->links, row, rest, LINK_COLUMNS);
}

static bool
is_sought(const Walk *walk, const ScdRow *row)
{
	return walk->past.key == NULL ||
		   scd_rows_equal(walk->reading.dim, walk->reading.dim->key, walk->past.key, row);
}

static void
begin_filter(Walk *walk)
{
	ScdColumnList locator = walk->format->locator;

	walk->filter = palloc0(FILTER_BITS / BITS_PER_BYTE);
	walk->hashes = palloc0(locator.count * sizeof(FmgrInfo *));
	for (int i = 0; i < locator.count; i++)
	{
		TypeCacheEntry *type =
			lookup_type_cache(walk->format->types[locator.positions[i]], TYPECACHE_HASH_PROC_FINFO);

		walk->hashes[i] = OidIsValid(type->hash_proc) ? &type->hash_proc_finfo : NULL;
	}
}

static uint32
filter_bit(const Walk *walk, const ScdRow *row)
{
	uint32 hash = 0;

	for (int i = 0; i < walk->format->locator.count; i++)
	{
		int position = walk->format->locator.positions[i];
		Oid collation = TupleDescAttr(walk->desc, position)->attcollation;

		if (walk->hashes[i] != NULL && !row->isnull[position])
			hash = hash_combine(hash, DatumGetUInt32(FunctionCall1Coll(walk->hashes[i], collation,
																	   row->values[position])));
	}
	return hash % FILTER_BITS;
}

static ScdRow *
locator_of(const Walk *walk, const ScdRow *row)
{
	ScdRow *locator = scd_row_make(walk->desc->natts);

	scd_row_take(locator, row, walk->format->locator);
	return locator;
}

static void
add_line(const ScdLine *line, void *argument)
{
	Walk *walk = argument;
	ScdEvent event = {line->revision, walk->lines++, line->width, line->letter};
	ScdRow *locator;

	if (line->alias == NULL && !is_sought(walk, line->row))
		return;
	walk->has_kept |= line->kept != NULL;
	if (walk->filter != NULL)
	{
		uint32 bit = filter_bit(walk, line->row);

		walk->filter[bit / BITS_PER_BYTE] |= 1 << (bit % BITS_PER_BYTE);
	}
	if (line->length <= LONGEST_SORTED_LINE)
	{
		add_link(walk, line->row, event, line, -1);
		return;
	}
	locator = locator_of(walk, line->row);
	locator->tid = line->chunk;
	add_link(walk, locator, event, line, line->offset);
}

static ScdEvent
presence(const Walk *walk)
{
	return (ScdEvent){PG_INT64_MAX, 0, walk->format->image.count, PRESENT};
}

static void
pass_over(const ScdStay *stay, void *unused)
{
}

static void
add_present_rows(Walk *walk, Oid relid)
{
	const ScdRow *row;

	foreach_row (row, scd_scan_begin(relid, walk->desc, walk->reading.snapshot))
	{
		uint32 bit = filter_bit(walk, row);

		if (walk->filter[bit / BITS_PER_BYTE] & (1 << (bit % BITS_PER_BYTE)))
			add_link(walk, walk->visit == pass_over ? locator_of(walk, row) : row, presence(walk),
					 NULL, -1);
		else if (walk->past.extent == SCD_ALL_ROWS)
			walk->visit(&(ScdStay){row, walk->format->image.count, .is_original = true},
						walk->argument);
	}
}

static void
add_rows_of_key(Walk *walk, Oid relid)
{
	ScdLookup *lookup =
		scd_lookup_begin(relid, walk->desc, walk->reading.dim->key, false, walk->reading.snapshot);
	int count = scd_lookup(lookup, walk->past.key);

	for (int i = 0; i < count; i++)
		add_link(walk, scd_lookup_row(lookup, i), presence(walk), NULL, -1);
	scd_lookup_end(lookup);
}

/* The feed goes on where the log explains the break: rows were lost, or their keys renamed. */
static bool
is_excused(const Walk *walk)
{
	const ScdAlterations *alterations = scd_parser_alterations(walk->parser);
	bool excused = alterations->incomplete != NULL;
	ListCell *cell;

	foreach (cell, alterations->items)
		excused |= ((const ScdAlteration *) lfirst(cell))->slots != NIL;
	return walk->past.extent == SCD_CHANGES && excused;
}

static void
require_sound_chain(const Walk *walk, const Link *link, bool sound)
{
	const ScdDimension *dim = walk->reading.dim;

	if (sound || walk->past.kind != SCD_TABLE_DIMENSION || is_excused(walk))
		return;
	/* No present row has a locator that does not fit. */
	if (!scd_line_is_origin(link->event.letter))
		scd_refuse_misfits(link->misfits, walk->desc, dim, walk->past.revision);
	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("the audit of dimension %s does not agree with its rows", dim->name),
			errdetail("Key %s was written without a record after revision %lld.",
					  scd_row_key_text(dim, &link->row), (long long) link->event.revision),
			errhint("Only revisions after that write can be rebuilt."));
}

static ScdMisfits *
copy_misfits(const ScdMisfits *misfits)
{
	return misfits ? DatumGetByteaPCopy(PointerGetDatum(misfits)) : NULL;
}

/* The values that it kept, and those that it got when columns were added. */
static void
take_later_values(const Walk *walk, Link *origin)
{
	const Link *later = walk->later;
	ScdMisfits *misfits = copy_misfits(origin->misfits);

	origin->row = *scd_row_copy(&origin->row, walk->desc->natts);
	origin->inherited = later->misfits == NULL ? later->inherited : 0;
	for (int slot = 0; slot < walk->format->image.count; slot++)
	{
		int position = walk->format->image.positions[slot];
		const char *misfit = scd_misfit_at(later->misfits, position);

		if (position == SCD_NO_COLUMN ||
			(slot < origin->event.width ? scd_misfit_at(origin->kept, position) == NULL
										: slot >= origin->inherited))
			continue;
		scd_row_take(&origin->row, &later->row, (ScdColumnList){1, &position});
		if (misfit != NULL)
			misfits = scd_misfits_add(misfits, position, misfit);
	}
	origin->misfits = misfits;
}

/* The link may hold values of the row that it replaces as the later one. */
static void
hand_down(Walk *walk, const Link *link, const ScdEvent *began)
{
	Link *replaced = walk->later;

	walk->later = NULL;
	if (link != NULL)
	{
		MemoryContext caller =
			MemoryContextSwitchTo(AllocSetContextCreate(walk->context, "scd later",
														ALLOCSET_DEFAULT_SIZES));

		walk->later = palloc(sizeof(Link));
		*walk->later = (Link){*scd_row_materialize(walk->reading.dim, &link->row), *began,
							  .misfits = copy_misfits(link->misfits),
							  .inherited = Max(link->inherited, link->event.width)};
		MemoryContextSwitchTo(caller);
	}
	if (replaced != NULL)
		MemoryContextDelete(GetMemoryChunkContext(replaced));
}

static bool
is_wanted(const Walk *walk, const ScdEvent *event)
{
	return walk->past.extent != SCD_CHANGES || event->revision <= walk->past.last;
}

/* Visits the stay that the chain's latest origin ended. */
static void
visit_origin(Walk *walk, const ScdEvent *began, bool is_original)
{
	Link *origin = &walk->origin;
	const ScdEvent *ended = origin->event.letter == PRESENT ? NULL : &origin->event;
	bool shows = began || ended ? is_wanted(walk, began ? began : ended)
								: !is_original || walk->past.extent == SCD_ALL_ROWS;
	bool hands_down = began != NULL && began->letter == SCD_LINE_AFTER &&
					  walk->past.kind == SCD_TABLE_DIMENSION &&
					  (walk->has_kept || began->width < walk->format->image.count);
	bool made_later = walk->later != NULL && origin->event.letter == SCD_LINE_BEFORE &&
					  origin->event.ordinal + 1 == walk->later->event.ordinal;
	bool is_lost = origin->kept != NULL && !made_later;

	if (origin->offset >= 0 && (shows || hands_down))
	{
		const ScdLine *line =
			scd_parse_again(walk->parser, walk->reading.snapshot, origin->row.tid, origin->offset);

		origin->row = *line->row;
		origin->misfits = line->misfits;
	}
	require_sound_chain(walk, origin, !is_lost);
	if (made_later)
		take_later_values(walk, origin);
	if (shows && is_sought(walk, &origin->row))
		walk->visit(&(ScdStay){&origin->row, origin->event.width, is_original, began, ended,
							   origin->misfits, is_lost, origin->inherited},
					walk->argument);
	hand_down(walk, hands_down && !is_lost ? origin : NULL, began);
}

static void
follow_link(Walk *walk, const Link *link)
{
	const ScdEvent *event = &link->event;
	bool is_present = event->letter == PRESENT;
	bool is_origin = is_present || scd_line_is_origin(event->letter);

	/* Twins that a dropped guard let in are no obstacle, unless a line concerns them. */
	walk->present_rows += is_present;
	require_sound_chain(walk, link,
						is_present || (walk->present_rows <= 1 && is_origin != walk->has_origin));
	if (walk->has_origin)
		visit_origin(walk, is_origin ? NULL : event, is_present);
	else if (!is_origin && walk->past.extent == SCD_CHANGES && is_wanted(walk, event))
		walk->visit(&(ScdStay){&link->row, .began = event, .misfits = link->misfits,
							   .is_lost = true},
					walk->argument);
	walk->has_origin = is_origin;
	walk->origin = *link;
}

static Link
read_link(const Walk *walk, const ScdRow *sorted)
{
	const Datum *rest = sorted->values + walk->desc->natts;
	const ScdMisfits *misfits = DatumGetByteaPP(rest[LINK_MISFITS]);
	const ScdMisfits *kept = DatumGetByteaPP(rest[LINK_KEPT]);

	return (Link){{sorted->values, sorted->isnull, *(ItemPointer) DatumGetPointer(rest[LINK_TID])},
				  {-DatumGetInt64(rest[LINK_AGE]), DatumGetInt64(rest[LINK_ORDINAL]),
				   DatumGetInt32(rest[LINK_WIDTH]), DatumGetChar(rest[LINK_LETTER])},
				  DatumGetInt32(rest[LINK_OFFSET]),
				  VARSIZE_ANY_EXHDR(misfits) > 0 ? misfits : NULL,
				  VARSIZE_ANY_EXHDR(kept) > 0 ? kept : NULL};
}

/* The links of a chain tie in the first "identity" columns of the order. */
static void
follow_chains(Walk *walk, ScdSort *links, int identity, ScdLookup *lookup)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd stay", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	const ScdRow *sorted = scd_sort_next(links);

	while (sorted != NULL)
	{
		const ScdRow *last;

		walk->present_rows = 0;
		for (int i = lookup ? scd_lookup(lookup, sorted) : 0; i > 0; i--)
			follow_link(walk, &(Link){*scd_lookup_row(lookup, i - 1), presence(walk), -1});
		do
		{
			Link link = read_link(walk, last = sorted);

			follow_link(walk, &link);
			MemoryContextReset(scratch);
			sorted = scd_sort_next(links);
		} while (sorted != NULL && scd_sort_ties(links, identity, last, sorted));
		if (walk->has_origin)
			visit_origin(walk, NULL, true);
		walk->has_origin = false;
		hand_down(walk, NULL, NULL);
	}
	MemoryContextSwitchTo(caller);
	scd_sort_end(links);
}

/* Returns NULL if it has put the present rows among the links, or none is needed. */
static ScdLookup *
find_present_rows(Walk *walk, Oid relid)
{
	/* The image of a pause stands for them. */
	if (walk->reading.dim->paused_at > 0)
		return NULL;
	if (walk->past.key != NULL)
		add_rows_of_key(walk, relid);
	else if (walk->past.extent == SCD_ALL_ROWS ||
			 walk->lines > LOOKUPS_PER_PAGE * scd_count_blocks(relid))
		add_present_rows(walk, relid);
	else if (walk->lines > 0)
		return scd_lookup_begin(relid, walk->desc, walk->format->locator,
								walk->past.extent == SCD_CHANGED_ROWS_WITH_TIDS,
								walk->reading.snapshot);
	return NULL;
}

void
scd_visit_past(ScdReading reading, ScdPast past, ScdStayVisitor visit, void *argument)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "scd past", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Oid relid = scd_table_relid(reading.dim, past.kind);
	Relation table = table_open(relid, AccessShareLock);
	Walk walk = {.reading = reading,
				 .past = past,
				 .context = context,
				 .visit = visit ? visit : pass_over,
				 .argument = argument,
				 .empty = CStringGetTextDatum(""),
				 .desc = RelationGetDescr(table),
				 .format = scd_format_make(reading.dim, past.kind)};
	const ScdAlteration *incomplete;
	ScdLookup *lookup;

	walk.parser = scd_parser_make(reading.dim, past.kind, false);
	if (past.key != NULL)
		scd_parser_seek(walk.parser, past.key);
	else
		begin_filter(&walk);
	walk.links = sort_for_links(&walk, scd_positions(walk.format->locator));
	walk.aliased = sort_for_links(&walk, list_make1_int(walk.desc->natts + LINK_ALIAS));
	scd_parse_revisions(walk.parser, reading.snapshot, past.revision, PG_INT64_MAX, add_line,
						&walk);
	incomplete = scd_parser_alterations(walk.parser)->incomplete;
	if (incomplete != NULL && past.extent != SCD_CHANGES)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("revision %lld of dimension %s cannot be rebuilt", (long long) past.revision,
					   reading.dim->name),
				errdetail("Nothing older than revision %lld can be rebuilt because %s.",
						  (long long) incomplete->revision, incomplete->cause));

	follow_chains(&walk, walk.aliased, 1, NULL);
	lookup = find_present_rows(&walk, relid);
	follow_chains(&walk, walk.links, walk.format->locator.count, lookup);
	if (lookup)
		scd_lookup_end(lookup);
	scd_require_same_partitions(reading);
	table_close(table, NoLock);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

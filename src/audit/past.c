/*
 * past.c
 *		Works out, from the trail and the present rows, each row that a table
 *		has held since some revision.
 *
 * The later lines are sorted by locator and revision. For one locator they form
 * a chain in which results (I, A) and origins (D, B) take turns, and the present
 * row counts as a last origin. So a result's values are those of the next link,
 * and a chain that starts with an origin starts with the row at the revision.
 * An origin that leaves out the values which its row kept waits for the next one.
 *
 * A dimension's chain that does not alternate shows a write that the audit
 * missed, and is refused. Marks and state are not held to that, because
 * scd_prune removes some without a revision. Their first link still says what
 * there was.
 *
 * A Bloom filter of the lines' locators lets most present rows bypass the sort.
 *
 * Lines whose locator today's table cannot have are sorted apart, by its text.
 * Their chains end in the revision that redefined it.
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
	LINK_REVISION,
	LINK_IS_RESULT,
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
} Link;

typedef struct Waiting
{
	ScdStay stay;
	ScdEvent began;
	Link link;
} Waiting;

typedef struct Walk
{
	ScdReading reading;
	ScdTableKind kind;
	ScdExtent extent;
	int64 last_revision; /* stays that no revision up to it began or ended are left out */
	const ScdRow *key;	 /* NULL for every key */
	ScdStayVisitor visit;
	void *argument;

	TupleDesc desc;
	const ScdFormat *format;
	ScdParser *parser;
	ScdSort *links;
	ScdSort *aliased; /* NULL until a line needs it */
	MemoryContext context;
	Datum empty; /* a bytea */
	int64 lines;
	uint8 *filter;	   /* NULL for one key */
	FmgrInfo **hashes; /* for each column of the locator; NULL where its type has none */

	bool in_chain;
	ScdEvent last; /* the chain's latest link */
	Waiting *waiting;
	MemoryContext waiting_context;
} Walk;

static ScdSort *
sort_for_links(const Walk *walk, List *order)
{
	List *types = list_concat(list_make5_oid(INT8OID, BOOLOID, INT8OID, INT4OID, CHAROID),
							  list_make5_oid(INT4OID, TIDOID, BYTEAOID, BYTEAOID, BYTEAOID));

	order = lappend_int(order, walk->desc->natts + LINK_REVISION);
	order = lappend_int(order, walk->desc->natts + LINK_IS_RESULT);
	return scd_sort_begin(scd_widen_desc(walk->desc, types), order);
}

/* "line" is NULL for a present row. */
static void
add_link(Walk *walk, const ScdRow *row, ScdEvent event, const ScdLine *line, int offset)
{
	const char *alias = line ? line->alias : NULL;
	const void *misfits = line && offset < 0 ? line->misfits : NULL;
	const void *kept = line ? line->kept : NULL;
	Datum rest[LINK_COLUMNS] = {[LINK_REVISION] = Int64GetDatum(event.revision),
								[LINK_IS_RESULT] = BoolGetDatum(!scd_line_is_origin(event.letter)),
								[LINK_ORDINAL] = Int64GetDatum(event.ordinal),
								[LINK_WIDTH] = Int32GetDatum(event.width),
								[LINK_LETTER] = CharGetDatum(event.letter),
								[LINK_OFFSET] = Int32GetDatum(offset),
								[LINK_TID] = PointerGetDatum(&row->tid),
								[LINK_MISFITS] = misfits ? PointerGetDatum(misfits) : walk->empty,
								[LINK_KEPT] = kept ? PointerGetDatum(kept) : walk->empty,
								[LINK_ALIAS] = alias ? CStringGetTextDatum(alias) : walk->empty};

	if (alias != NULL && walk->aliased == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(walk->context);

		walk->aliased = sort_for_links(walk, list_make1_int(walk->desc->natts + LINK_ALIAS));
		MemoryContextSwitchTo(caller);
	}
	scd_sort_put(alias ? walk->aliased : walk->links, row, rest, LINK_COLUMNS);
}

static bool
is_sought(const Walk *walk, const ScdRow *row)
{
	return walk->key == NULL ||
		   scd_rows_equal(walk->reading.dim, walk->reading.dim->key, walk->key, row);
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
	ScdEvent event = {line->revision, walk->lines, line->width, line->letter};
	ScdRow *locator;

	if (line->alias == NULL && !is_sought(walk, line->row))
		return;
	walk->lines++;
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
	ScdScan *scan = scd_scan_begin(relid, walk->desc, walk->reading.snapshot);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	const ScdRow *row;

	while ((row = scd_scan_next(scan)) != NULL)
	{
		uint32 bit = filter_bit(walk, row);

		if (walk->filter[bit / BITS_PER_BYTE] & (1 << (bit % BITS_PER_BYTE)))
			add_link(walk, walk->visit == pass_over ? locator_of(walk, row) : row, presence(walk),
					 NULL, -1);
		else if (walk->extent == SCD_ALL_ROWS)
			walk->visit(&(ScdStay){row, walk->format->image.count, .is_original = true},
						walk->argument);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	scd_scan_end(scan);
}

static void
add_rows_of_key(Walk *walk, Oid relid)
{
	ScdLookup *lookup =
		scd_lookup_begin(relid, walk->desc, walk->reading.dim->key, false, walk->reading.snapshot);
	const ScdRow *first;
	int count = scd_lookup(lookup, walk->key, &first);

	for (int i = 0; i < count; i++)
		add_link(walk, scd_lookup_row(lookup, i), presence(walk), NULL, -1);
	scd_lookup_end(lookup);
}

static bool
awaits_origin(const Walk *walk)
{
	return walk->in_chain && walk->last.letter != PRESENT && !scd_line_is_origin(walk->last.letter);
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
	return walk->extent == SCD_CHANGES && excused;
}

static void
require_sound_chain(const Walk *walk, const ScdRow *row, bool sound)
{
	const ScdDimension *dim = walk->reading.dim;

	if (!sound && walk->kind == SCD_TABLE_DIMENSION && !is_excused(walk))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the audit of dimension %s does not agree with its rows", dim->name),
				errdetail("Key %s was written without a record after revision %lld.",
						  scd_row_key_text(dim, row), (long long) walk->last.revision),
				errhint("Only revisions after that write can be rebuilt."));
}

static ScdMisfits *
copy_misfits(const ScdMisfits *misfits)
{
	return misfits ? DatumGetByteaPCopy(PointerGetDatum(misfits)) : NULL;
}

static void
make_wait(Walk *walk, const ScdStay *stay, const Link *link)
{
	MemoryContext caller = MemoryContextSwitchTo(walk->waiting_context);
	Waiting *waiting = walk->waiting = palloc(sizeof(Waiting));

	*waiting = (Waiting){*stay,
						 walk->last,
						 {*scd_row_materialize(walk->reading.dim, stay->row), link->event, -1,
						  copy_misfits(stay->misfits), copy_misfits(link->kept)}};
	waiting->stay.row = &waiting->link.row;
	waiting->stay.began = stay->began ? &waiting->began : NULL;
	waiting->stay.ended = &waiting->link.event;
	MemoryContextSwitchTo(caller);
}

static void
end_wait(Walk *walk, const ScdRow *next, const ScdMisfits *next_misfits)
{
	Waiting *waiting = walk->waiting;
	ScdMisfits *misfits = copy_misfits(waiting->link.misfits);

	for (int i = 0; i < walk->desc->natts; i++)
		if (scd_misfit_at(waiting->link.kept, i) != NULL)
		{
			scd_row_take(&waiting->link.row, next, (ScdColumnList){1, &i});
			if (scd_misfit_at(next_misfits, i) != NULL)
				misfits = scd_misfits_add(misfits, i, scd_misfit_at(next_misfits, i));
		}
	waiting->stay.misfits = misfits;
	walk->visit(&waiting->stay, walk->argument);
	walk->waiting = NULL;
	MemoryContextReset(walk->waiting_context);
}

/* The row that the latest link brought is gone without a trace. */
static void
lose_result(Walk *walk, const Link *link)
{
	require_sound_chain(walk, &link->row, false);
	if (walk->waiting != NULL)
	{
		walk->waiting->stay.is_lost = true;
		end_wait(walk, scd_row_make(walk->desc->natts), NULL);
	}
	if (walk->extent == SCD_CHANGES && walk->last.revision <= walk->last_revision)
		walk->visit(&(ScdStay){&link->row, .began = &walk->last, .misfits = link->misfits,
							   .is_lost = true},
					walk->argument);
}

static void
follow_link(Walk *walk, const Link *link)
{
	const ScdEvent *event = &link->event;
	bool is_present = event->letter == PRESENT;

	if (is_present || scd_line_is_origin(event->letter))
	{
		ScdStay stay = {.row = &link->row,
						.width = event->width,
						.is_original = !walk->in_chain,
						.began = awaits_origin(walk) ? &walk->last : NULL,
						.ended = is_present ? NULL : event,
						.misfits = link->misfits};
		bool is_wanted;

		require_sound_chain(walk, &link->row, stay.is_original || stay.began);
		if (stay.is_original && is_present)
		{
			/* No chain begins, so twins that a dropped guard let in are no obstacle. */
			if (walk->extent == SCD_ALL_ROWS)
				walk->visit(&stay, walk->argument);
			return;
		}
		is_wanted = (stay.began ? stay.began : event)->revision <= walk->last_revision;
		if (link->offset >= 0 && (is_wanted || walk->waiting != NULL))
		{
			const ScdLine *line =
				scd_parse_again(walk->parser, walk->reading.snapshot, link->row.tid, link->offset);

			stay.row = line->row;
			stay.misfits = line->misfits;
		}
		if (walk->waiting != NULL)
			end_wait(walk, stay.row, stay.misfits);
		if (is_wanted && is_sought(walk, stay.row))
		{
			if (link->kept != NULL && walk->kind == SCD_TABLE_DIMENSION)
				make_wait(walk, &stay, link);
			else
				walk->visit(&stay, walk->argument);
		}
	}
	else if (awaits_origin(walk))
		lose_result(walk, link);
	walk->in_chain = true;
	walk->last = *event;
}

static void
end_chain(Walk *walk, const Link *last, ScdLookup *lookup)
{
	if (lookup)
	{
		const ScdRow *present;
		int count = scd_lookup(lookup, &last->row, &present);

		require_sound_chain(walk, &last->row, count <= 1);
		if (count > 0)
			follow_link(walk, &(Link){*present, presence(walk), -1});
	}
	if (awaits_origin(walk) || walk->waiting != NULL)
		lose_result(walk, last);
	walk->in_chain = false;
}

static Link
read_link(const Walk *walk, const ScdRow *sorted)
{
	const Datum *rest = sorted->values + walk->desc->natts;
	const ScdMisfits *misfits = DatumGetByteaPP(rest[LINK_MISFITS]);
	const ScdMisfits *kept = DatumGetByteaPP(rest[LINK_KEPT]);

	return (Link){{sorted->values, sorted->isnull, *(ItemPointer) DatumGetPointer(rest[LINK_TID])},
				  {DatumGetInt64(rest[LINK_REVISION]), DatumGetInt64(rest[LINK_ORDINAL]),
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
	const ScdRow *next;

	for (const ScdRow *sorted = scd_sort_next(links); sorted != NULL; sorted = next)
	{
		Link link = read_link(walk, sorted);

		follow_link(walk, &link);
		next = scd_sort_next(links);
		if (next == NULL || !scd_sort_ties(links, identity, sorted, next))
			end_chain(walk, &link, lookup);
		MemoryContextReset(scratch);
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
	if (walk->key != NULL)
		add_rows_of_key(walk, relid);
	else if (walk->extent == SCD_ALL_ROWS ||
			 walk->lines > LOOKUPS_PER_PAGE * scd_count_blocks(relid))
		add_present_rows(walk, relid);
	else if (walk->lines > 0)
		return scd_lookup_begin(relid, walk->desc, walk->format->locator,
								walk->extent == SCD_CHANGED_ROWS_WITH_TIDS, walk->reading.snapshot);
	return NULL;
}

static void
visit_past(ScdReading reading, ScdTableKind kind, int64 revision, int64 last, ScdExtent extent,
		   const ScdRow *key, ScdStayVisitor visit, void *argument)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "scd past", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Oid relid = scd_table_relid(reading.dim, kind);
	Relation table = table_open(relid, AccessShareLock);
	Walk walk = {.reading = reading,
				 .kind = kind,
				 .key = key,
				 .extent = extent,
				 .last_revision = last,
				 .visit = visit ? visit : pass_over,
				 .argument = argument,
				 .context = context,
				 .empty = CStringGetTextDatum(""),
				 .desc = RelationGetDescr(table),
				 .format = scd_format_make(reading.dim, kind)};
	const ScdAlteration *incomplete;
	ScdLookup *lookup;

	walk.waiting_context = AllocSetContextCreate(context, "scd waiting", ALLOCSET_DEFAULT_SIZES);
	walk.parser = scd_parser_make(reading.dim, kind, false);
	if (key != NULL)
		scd_parser_seek(walk.parser, key);
	else
		begin_filter(&walk);
	walk.links = sort_for_links(&walk, scd_positions(walk.format->locator));
	scd_parse_after(walk.parser, reading.snapshot, revision, add_line, &walk);
	incomplete = scd_parser_alterations(walk.parser)->incomplete;
	if (incomplete != NULL && extent != SCD_CHANGES)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("revision %lld of dimension %s cannot be rebuilt", (long long) revision,
					   reading.dim->name),
				errdetail("Nothing older than revision %lld can be rebuilt because %s.",
						  (long long) incomplete->revision, incomplete->cause));

	if (walk.aliased)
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

void
scd_visit_past(ScdReading reading, ScdTableKind kind, int64 revision, ScdExtent extent,
			   ScdStayVisitor visit, void *argument)
{
	visit_past(reading, kind, revision, PG_INT64_MAX, extent, NULL, visit, argument);
}

void
scd_visit_key_past(ScdReading reading, int64 revision, const ScdRow *key, ScdStayVisitor visit,
				   void *argument)
{
	visit_past(reading, SCD_TABLE_DIMENSION, revision, PG_INT64_MAX, SCD_ALL_ROWS, key, visit,
			   argument);
}

void
scd_visit_changes(ScdReading reading, int64 revision, int64 last, ScdStayVisitor visit,
				  void *argument)
{
	visit_past(reading, SCD_TABLE_DIMENSION, revision, last, SCD_CHANGES, NULL, visit, argument);
}

/*
 * lists.c
 *		complete_by: the rows of one group and time are all of its keys then.
 *
 * A list is a snapshot whose scope is its group. Its rows are loaded as events,
 * each key that it lacks gets an event "gone", and its time is stored for the
 * group. That time cuts short the keys that only an older list will bring.
 *
 * One sort brings together, group by group, the times of the lists and then, key
 * by key, the stored versions and the listed rows.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "load/stages.h"
#include "scope/scope.h"
#include "storage/sort.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "values/names.h"

/* The versions of this many groups are read by one query. */
#define QUERY_GROUPS 20000

/* The columns of a sorted row after the dimension's. A listed row ends at SCD_NEVER. */
enum
{
	IS_KEY,
	FROM,
	TO,
	FURTHER_COLUMNS
};

struct ScdLists
{
	ScdLoad *load;
	const ScdDimension *dim;
	ScdColumnList group;
	ScdSort *row_times;	 /* by group and time */
	ScdSort *list_times; /* the same without repeats */
	ScdSort *all;
	ScdRow *sorted;
	MemoryContext scratch;
};

/* In the table's order, as the columns of a cell are. */
static ScdColumnList
group_columns(const ScdLoad *load)
{
	const ScdDimension *dim = load->dim;
	ScdColumnList group = {0, palloc(dim->key.count * sizeof(int))};
	List *names = scd_texts_of(load->options.complete_by.value);
	Bitmapset *positions = NULL;
	ListCell *cell;

	foreach (cell, names)
	{
		const char *given = lfirst(cell) ? lfirst(cell) : "";
		int position = scd_column_like(dim, given);

		if (position == SCD_NO_COLUMN || dim->columns[position].role != SCD_ROLE_KEY)
			ereport(ERROR,
					errcode(position == SCD_NO_COLUMN ? ERRCODE_UNDEFINED_COLUMN
													  : ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("the business key of dimension %s has no column \"%s\"", dim->name,
						   given),
					errhint("Argument \"complete_by\" takes the key columns that name a group."));
		positions = bms_add_member(positions, position);
	}
	for (int position = -1; (position = bms_next_member(positions, position)) >= 0;)
		group.positions[group.count++] = position;
	if (group.count == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"complete_by\" is empty"),
				errhint("Name the key columns of a group. For all keys, give mode => 'snapshot'."));
	if (!scd_cells_serve(&(ScdScope){dim, list_make1(&(ScdCell){group}), true}))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"a column in \"complete_by\" has a type or collation with several spellings of one value"),
			errhint("Load each group as a snapshot with \"scope\", in order of time."));
	for (int i = 0; load->scope && i < ((ScdCell *) linitial(load->scope->cells))->columns.count;
		 i++)
		if (!bms_is_member(((ScdCell *) linitial(load->scope->cells))->columns.positions[i],
						   positions))
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the scope has a column that \"complete_by\" lacks"),
				errhint(
					"A group must lie in the scope as a whole. Add the column to \"complete_by\"."));
	return group;
}

ScdLists *
scd_lists_begin(ScdLoad *load)
{
	const ScdDimension *dim = load->dim;
	int further = dim->desc->natts;
	ScdLists *lists;
	TupleDesc desc;
	List *order;

	if (load->options.complete_by.isnull)
		return NULL;
	lists = palloc(sizeof(ScdLists));
	*lists = (ScdLists){load, dim, group_columns(load),
						.sorted = scd_row_make(further + FURTHER_COLUMNS),
						.scratch = AllocSetContextCreate(CurrentMemoryContext, "scd lists",
														 ALLOCSET_DEFAULT_SIZES)};
	desc = scd_widen_desc(dim->desc, list_make3_oid(BOOLOID, TIMESTAMPTZOID, TIMESTAMPTZOID));
	order = lappend_int(scd_positions(lists->group), further + FROM);
	lists->row_times = scd_sort_begin(desc, order);
	lists->list_times = scd_sort_begin(desc, order);
	order = list_concat_unique_int(lappend_int(scd_positions(lists->group), further + IS_KEY),
								   scd_positions(dim->key));
	lists->all = scd_sort_begin(desc, lappend_int(order, further + FROM));
	return lists;
}

static void
put(const ScdLists *lists, ScdSort *sort, const ScdRow *row, bool is_key, TimestampTz from,
	TimestampTz to)
{
	Datum further[] = {BoolGetDatum(is_key), TimestampTzGetDatum(from), TimestampTzGetDatum(to)};

	memset(lists->sorted->isnull, true, lists->dim->desc->natts);
	scd_row_take(lists->sorted, row, is_key ? lists->dim->key : lists->group);
	scd_sort_put(sort, lists->sorted, further, FURTHER_COLUMNS);
}

static TimestampTz
time_of(const ScdLists *lists, const ScdRow *row, int column)
{
	return DatumGetTimestampTz(row->values[lists->dim->desc->natts + column]);
}

void
scd_lists_add(ScdLists *lists, const ScdRow *entry)
{
	TimestampTz at = scd_entry_time(lists->dim, entry);

	if (!scd_scope_covers(lists->load->scope, entry, NULL))
		return;
	put(lists, lists->row_times, entry, false, at, at);
	put(lists, lists->all, entry, true, at, SCD_NEVER);
}

static void
sort_versions(const ScdLists *lists, List *cells)
{
	const ScdDimension *dim = lists->dim;
	MemoryContext caller = MemoryContextSwitchTo(lists->scratch);
	ScdScan *scan = scd_scope_scan(dim, &(ScdScope){dim, cells, true}, GetActiveSnapshot());
	const ScdRow *version;

	while ((version = scd_scan_next(scan)) != NULL)
		if (!scd_is_member(lists->load->writer, version))
			put(lists, lists->all, version, true, scd_row_start(dim, version),
				scd_row_end(dim, version));
	scd_scan_end(scan);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(lists->scratch);
}

static void
sort_lists(const ScdLists *lists)
{
	const ScdDimension *dim = lists->dim;
	List *cells = NIL;
	const ScdRow *row;

	for (const ScdRow *last = NULL; (row = scd_sort_next(lists->row_times)) != NULL; last = row)
	{
		TimestampTz at = time_of(lists, row, FROM);
		bool is_new_group =
			last == NULL || !scd_sort_ties(lists->row_times, lists->group.count, last, row);
		MemoryContext caller;
		ScdCell *cell;

		if (!is_new_group && at == time_of(lists, last, FROM))
			continue;
		put(lists, lists->list_times, row, false, at, at);
		put(lists, lists->all, row, false, at, at);
		if (!is_new_group)
			continue;
		caller = MemoryContextSwitchTo(lists->scratch);
		if (list_length(cells) == QUERY_GROUPS)
		{
			sort_versions(lists, cells);
			cells = NIL;
		}
		cell = palloc(sizeof(ScdCell));
		*cell = (ScdCell){lists->group, scd_row_project(dim, row, lists->group)};
		cells = lappend(cells, cell);
		MemoryContextSwitchTo(caller);
	}
	if (cells != NIL)
		sort_versions(lists, cells);
}

/* The walk through one group. */
typedef struct Walk
{
	const ScdLists *lists;
	ScdEntrySink sink;
	TimestampTz *times; /* of its lists */
	int count;
	int capacity;

	ScdRow *entry; /* has the key in hand */
	int next;	   /* the first list that is not judged for it */
	TimestampTz stored_until;
	bool was_listed; /* in the list before that */
	int64 absent;
} Walk;

static void
add_gone(Walk *walk, int list)
{
	scd_entry_stamp(walk->lists->dim, walk->entry, walk->times[list], SCD_ENTRY_GONE);
	walk->sink.add(walk->sink.context, walk->entry);
}

/* The lists before a time lack the key. That matters only where it could be there. */
static void
pass_lists(Walk *walk, TimestampTz until)
{
	const ScdDimension *dim = walk->lists->dim;
	int high = walk->count;
	int judged;

	for (; walk->next < walk->count && walk->times[walk->next] < until &&
		   (walk->was_listed || walk->times[walk->next] < walk->stored_until);
		 walk->next++)
	{
		add_gone(walk, walk->next);
		walk->was_listed = false;
		walk->absent++;
	}
	judged = walk->next;
	while (walk->next < high)
	{
		int middle = walk->next + (high - walk->next) / 2;

		if (walk->times[middle] < until)
			walk->next = middle + 1;
		else
			high = middle;
	}
	/* A partial row must learn of an absence earlier in its grain, whose time it hides. */
	if (walk->next > judged && walk->times[walk->next - 1] >= scd_period_cut(dim, until))
		add_gone(walk, walk->next - 1);
}

static void
walk_row(Walk *walk, const ScdRow *row)
{
	const ScdLists *lists = walk->lists;
	TimestampTz from = time_of(lists, row, FROM);
	TimestampTz to = time_of(lists, row, TO);

	if (!DatumGetBool(row->values[lists->dim->desc->natts + IS_KEY]))
	{
		if (walk->count == walk->capacity)
			walk->times = repalloc(walk->times, (Size) (walk->capacity *= 2) * sizeof(TimestampTz));
		walk->times[walk->count++] = from;
		return;
	}
	if (walk->entry == NULL)
		walk->entry = scd_entry_make(lists->dim, scd_row_project(lists->dim, row, lists->dim->key),
									 from, SCD_ENTRY_GONE);
	pass_lists(walk, from);
	if (to != SCD_NEVER)
		walk->stored_until = to;
	else if (walk->next < walk->count && walk->times[walk->next] == from)
	{
		walk->was_listed = true;
		walk->next++;
	}
}

static void
end_key(Walk *walk)
{
	if (walk->entry == NULL)
		return;
	pass_lists(walk, SCD_FOREVER);
	walk->entry = NULL;
	walk->next = 0;
	walk->stored_until = SCD_NEVER;
	walk->was_listed = false;
	MemoryContextReset(walk->lists->scratch);
}

void
scd_lists_find_absent(ScdLists *lists, ScdEntrySink sink)
{
	const ScdLoad *load = lists->load;
	Walk walk = {lists, sink, palloc(sizeof(TimestampTz)), .capacity = 1,
				 .stored_until = SCD_NEVER};
	const ScdRow *row;

	sort_lists(lists);
	scd_sort_end(lists->row_times);
	for (const ScdRow *last = NULL; (row = scd_sort_next(lists->all)) != NULL; last = row)
	{
		MemoryContext caller = MemoryContextSwitchTo(lists->scratch);

		if (last != NULL && !scd_sort_ties(lists->all, lists->dim->key.count + 1, last, row))
			end_key(&walk);
		if (last != NULL && !scd_sort_ties(lists->all, lists->group.count, last, row))
			walk.count = 0;
		walk_row(&walk, row);
		MemoryContextSwitchTo(caller);
	}
	end_key(&walk);
	scd_sort_end(lists->all);
	if (walk.absent > 0 && load->keyless > 0)
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("the lists lack keys of dimension %s, which their bad rows may stand for",
				   load->dim->name),
			errdetail(
				"The key or the time could not be read in %lld of the source's rows. The first bad row: %s.",
				(long long) load->keyless, load->first_rejection),
			errhint("Mend those rows, or leave them out with a query."));
}

void
scd_lists_end(ScdLists *lists)
{
	const ScdRow *row;

	while (!lists->load->options.dry_run && (row = scd_sort_next(lists->list_times)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(lists->scratch);

		scd_load_write_snapshot(lists->load, &(ScdCell){lists->group, unconstify(ScdRow *, row)},
								time_of(lists, row, FROM));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(lists->scratch);
	}
	scd_sort_end(lists->list_times);
}

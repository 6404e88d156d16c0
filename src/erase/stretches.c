/*
 * stretches.c
 *		Follows a row through the keys that a tracked table or a stream gave it.
 *
 * Its versions stay under each of those, beside those of other rows. So a key's history is
 * cut into stretches: at each handover, and wherever it had no row. Handovers join the
 * stretches of one row. A key means the rows that have it or ended with it, so no repeat
 * of an erasure can reach another. Whatever is in doubt is refused.
 */
#include "postgres.h"

#include "audit/range.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "derive/derive.h"
#include "erase/subject.h"
#include "miscadmin.h"
#include "utils/memutils.h"

typedef enum Evidence
{
	STORED,
	AUDITED,
	ARRIVAL,
	EARLY_ARRIVAL, /* the commit may have moved its version to a later time */
	DEPARTURE
} Evidence;

/* A time in which a key had a row. */
typedef struct Period
{
	Evidence evidence;
	ScdPoint start;
	TimestampTz end;
} Period;

typedef struct Key
{
	const ScdDimension *dim;
	const ScdRow *row;
	List *handovers;
	List *periods; /* in order */
	List *cuts;	   /* of ScdPoint, in no order */
	List *holes;   /* the cuts that may only be where versions were dropped */
} Key;

typedef struct Walk
{
	ScdReading reading;
	TimestampTz pruned_before;
	List *keys;			/* the given one first */
	ScdSubject found;	/* its aliases are the stretches */
	ScdPoint last_left; /* when the row that is being followed last left the given key */
} Walk;

#define COPY_OF(value) memcpy(palloc(sizeof(value)), &(value), sizeof(value))

/* The messages leave the keys out, since the server's log would keep them. */
void
scd_refuse_to_follow(const ScdDimension *dim, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot tell which versions in %s belong to that key's row", dim->name),
			errdetail_internal("%s", detail),
			errhint("Erase each key that the row has had with whole_key => true, which takes "
					"all that is stored under one key, whichever rows had it."));
}

static bool
leaves(const ScdHandover *handover, const Key *key)
{
	return scd_is_key(key->dim, handover->from, key->row) &&
		   !scd_is_key(key->dim, handover->to, key->row);
}

static ScdPoint
just_before(ScdPoint point)
{
	return (ScdPoint){point.at, point.revision - 1};
}

static void
add_period(Key *key, Period period)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(key));

	key->periods = lappend(key->periods, COPY_OF(period));
	MemoryContextSwitchTo(caller);
}

/*
 * A past state shows that the key had a row. If it was changed, that is all in a stream, where a late
 * event can take back how long it lasted. Elsewhere, one whose start was moved lasted until then.
 */
static void
read_audited(const ScdLine *line, void *argument)
{
	Key *key = argument;
	ScdPoint start = {scd_time_of_line(key->dim, line, SCD_TABLE_DIMENSION), line->revision - 1};
	TimestampTz end = scd_row_end(key->dim, line->row);
	bool lasted = line->letter == SCD_LINE_DELETED ||
				  !((ScdHandover *) linitial(key->handovers))->is_streamed;
	Period *last = key->periods ? llast(key->periods) : NULL;

	if (start.at == SCD_ANY_TIME ||
		!scd_is_key(key->dim, scd_key_of_line(key->dim, line, false), key->row))
		return;
	if (scd_line_is_origin(line->letter))
		add_period(key, (Period){AUDITED, start, lasted && end != SCD_FOREVER ? end : start.at});
	else if (line->letter == SCD_LINE_AFTER && lasted && last != NULL &&
			 last->start.revision == start.revision)
		last->end = Max(last->end, start.at);
}

static void
read_versions(Key *key, ScdReading reading)
{
	const ScdDimension *dim = key->dim;
	ScdParser *parser = scd_parser_make(dim, SCD_TABLE_DIMENSION, false);
	ScdRange *chunks =
		scd_range_begin(dim->changes_table, dim->audit_from + 1, PG_INT64_MAX, reading.snapshot);
	ScdTable *versions = scd_table_open(dim, SCD_TABLE_DIMENSION, SCD_FIRE_CONSTRAINTS);
	const ScdRow *row;

	scd_parser_seek(parser, key->row);
	while ((row = scd_range_next(chunks, ForwardScanDirection)) != NULL)
		if (DatumGetChar(row->values[SCD_CHANGES_RELATION]) == SCD_TABLE_DIMENSION)
			scd_parse_chunk(parser, row, read_audited, key);
	scd_range_end(chunks);
	scd_table_seek(versions, key->row, SCD_NEVER, ForwardScanDirection, reading.snapshot);
	while ((row = scd_table_next(versions)) != NULL)
		add_period(key, (Period){STORED,
								 {scd_row_start(dim, row), PG_INT64_MAX},
								 scd_row_end(dim, row)});
	scd_table_close(versions);
}

static int
compare_starts(const ListCell *left, const ListCell *right)
{
	const Period *a = lfirst(left);
	const Period *b = lfirst(right);

	return scd_point_precedes(b->start, a->start) - scd_point_precedes(a->start, b->start);
}

/* A version that a fact keeps outlasts its neighbours, whose absence then looks like a gap. */
static void
cut_at_gaps(Key *key, TimestampTz pruned_before)
{
	TimestampTz end = SCD_NEVER;

	list_sort(key->periods, compare_starts);
	for (int i = 1; i < list_length(key->periods); i++)
	{
		const Period *previous = list_nth(key->periods, i - 1);
		const Period *period = list_nth(key->periods, i);
		ScdPoint cut = {period->start.at, -1};
		bool is_pruned = previous->end <= pruned_before;

		end = Max(end, previous->end);
		if (cut.at <= end || (previous->evidence == EARLY_ARRIVAL && !is_pruned))
			continue;
		key->cuts = lappend(key->cuts, COPY_OF(cut));
		if (cut.at <= pruned_before && previous->evidence != DEPARTURE &&
			previous->evidence != AUDITED && period->evidence != ARRIVAL &&
			period->evidence != EARLY_ARRIVAL)
			key->holes = lappend(key->holes, llast(key->cuts));
	}
}

static const Key *
key_named(Walk *walk, const ScdRow *row)
{
	const ScdDimension *dim = walk->reading.dim;
	Key *key;
	ListCell *cell;

	foreach (cell, walk->keys)
		if (scd_is_key(dim, row, ((Key *) lfirst(cell))->row))
			return lfirst(cell);
	key = palloc(sizeof(Key));
	*key = (Key){dim, row, scd_handovers_of(walk->reading, row)};
	walk->keys = lappend(walk->keys, key);
	if (key->handovers == NIL)
		return key;
	if (!dim->has_history || dim->is_sharded)
		scd_refuse_to_follow(dim, "A row came to that key from another, or left it for one.");
	read_versions(key, walk->reading);
	foreach (cell, key->handovers)
	{
		ScdHandover *each = lfirst(cell);
		bool is_exact = each->was_deleted || each->is_streamed || scd_period_has_grain(dim);

		if (leaves(each, key))
			add_period(key, (Period){DEPARTURE, just_before(each->left), each->left.at});
		else
			add_period(key,
					   (Period){is_exact ? ARRIVAL : EARLY_ARRIVAL, each->came, each->came.at});
		key->cuts = lappend(key->cuts, leaves(each, key) ? &each->left : &each->came);
	}
	cut_at_gaps(key, walk->pruned_before);
	return key;
}

/* The first reaches back for ever, and the last ahead, so that no mark of the key is left. */
static ScdAlias
stretch_at(const Key *key, ScdPoint point)
{
	ScdAlias stretch = SCD_ALIAS(key->row, PG_INT64_MAX);
	ListCell *cell;

	stretch.is_taken = true;
	foreach (cell, key->cuts)
	{
		ScdPoint cut = *(ScdPoint *) lfirst(cell);

		if (!scd_point_precedes(((Period *) linitial(key->periods))->start, cut) ||
			scd_point_precedes(((Period *) llast(key->periods))->start, cut))
			continue;
		if (!scd_point_precedes(point, cut) && scd_point_precedes(stretch.since, cut))
			stretch.since = cut;
		else if (scd_point_precedes(point, cut) && scd_point_precedes(cut, stretch.until))
			stretch.until = cut;
	}
	return stretch;
}

static bool
is_found(const Walk *walk, const ScdRow *key, ScdPoint point)
{
	return walk->found.aliases != NIL &&
		   scd_subject_owns(&walk->found, key, point.revision, point.at);
}

/* Adds the stretch at a point, and all others of its row. */
static void
follow(Walk *walk, const ScdRow *row, ScdPoint point)
{
	const Key *key;
	ScdAlias stretch;
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (row == NULL || is_found(walk, row, point))
		return;
	key = key_named(walk, row);
	stretch = stretch_at(key, point);
	walk->found.aliases = lappend(walk->found.aliases, COPY_OF(stretch));
	foreach (cell, key->handovers)
	{
		const ScdHandover *each = lfirst(cell);
		ScdPoint left = just_before(each->left);

		if (scd_is_key(key->dim, each->to, row) &&
			scd_alias_holds(&stretch, each->came.revision, each->came.at))
			follow(walk, each->from, left);
		if (each->to == NULL || !scd_is_key(key->dim, each->from, row) ||
			!scd_alias_holds(&stretch, left.revision, left.at))
			continue;
		if (key == linitial(walk->keys) && leaves(each, key) &&
			scd_point_precedes(walk->last_left, each->left))
			walk->last_left = each->left;
		follow(walk, each->to, each->came);
	}
}

static bool
is_border(const Walk *walk, const Key *key, ScdPoint cut)
{
	return is_found(walk, key->row, cut) != is_found(walk, key->row, just_before(cut));
}

static bool
has_version(const Key *key, TimestampTz start)
{
	for (int i = 0; i < list_length(key->periods); i++)
		if (((const Period *) list_nth(key->periods, i))->start.at == start)
			return true;
	return false;
}

/*
 * Equal versions of two rows can have been merged, and a stream's clock can be wrong. But a
 * commit moves both ends of a tracked row's handover alike.
 */
static void
require_clean_cut(Walk *walk, const Key *key, const ScdHandover *handover)
{
	ScdPoint cut = leaves(handover, key) ? handover->left : handover->came;
	ListCell *cell;

	if (!is_found(walk, key->row, cut) && !is_found(walk, key->row, just_before(cut)))
		return;
	foreach (cell, handover->is_streamed ? key->handovers : NIL)
		if (lfirst(cell) != handover && ((ScdHandover *) lfirst(cell))->left.at == cut.at)
			scd_refuse_to_follow(key->dim,
								 psprintf("At %s, one of its keys changed hands more than once.",
										  scd_time_text(cut.at)));
	if (handover->to == NULL || (!handover->is_streamed && !leaves(handover, key)))
		return;
	foreach (cell, key->periods)
	{
		const Period *period = lfirst(cell);

		if (period->evidence == STORED && period->start.at < cut.at && cut.at < period->end &&
			(handover->is_streamed || !has_version(key_named(walk, handover->to), period->end)))
			scd_refuse_to_follow(key->dim,
								 psprintf("A version lasts beyond %s, when its key changed hands.",
										  scd_time_text(cut.at)));
	}
}

/* Returns whether another row stays under the key. */
static bool
require_apart(Walk *walk, const Key *key)
{
	const ScdDeriver *deriver = scd_deriver_begin(key->dim, SCD_DRY_RUN);
	bool has_own = false;
	bool has_others = false;
	ListCell *cell;

	foreach (cell, key->handovers)
		require_clean_cut(walk, key, lfirst(cell));
	foreach (cell, key->holes)
		if (is_border(walk, key, *(ScdPoint *) lfirst(cell)))
			scd_refuse_to_follow(key->dim,
								 psprintf("Versions that ended by %s may have been dropped.",
										  scd_time_text(((ScdPoint *) lfirst(cell))->at)));
	foreach (cell, key->periods)
		if (((Period *) lfirst(cell))->evidence == STORED)
			*(is_found(walk, key->row, ((Period *) lfirst(cell))->start) ? &has_own : &has_others) =
				true;
	if (has_own && has_others &&
		(key->dim->type1_everywhere || (deriver != NULL && deriver->reads_neighbours)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot erase one of the rows that have had the same key in %s",
					   key->dim->name),
				errdetail("Some columns take their values from the key's other versions."),
				errhint("Drop those columns first, or prune the earlier row's versions."));
	return has_others;
}

List *
scd_stretches_find(ScdReading reading, const ScdRow *given)
{
	char *limit = scd_first_field(scd_query(
		SCD_READ_LATEST,
		"SELECT greatest(versions_from, pruned_before, '-infinity') FROM scd_internal.dimensions "
		"WHERE dimension = %u::regclass",
		reading.dim->relid));
	Walk walk = {reading, DatumGetTimestampTz(scd_text_value(TIMESTAMPTZOID, -1, limit)),
				 .found = {reading.dim}};
	const Key *key = key_named(&walk, given);
	ListCell *cell;

	foreach (cell, key->periods)
	{
		ScdPoint start = ((Period *) lfirst(cell))->start;
		int count = list_length(walk.found.aliases);

		walk.last_left = (ScdPoint){SCD_NEVER, PG_INT64_MIN};
		follow(&walk, given, start);
		if (scd_point_precedes(stretch_at(key, start).since, walk.last_left))
			walk.found.aliases = list_truncate(walk.found.aliases, count);
	}
	if (key->handovers != NIL && walk.found.aliases == NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s has that key only as the former key of a row that went on to another",
					   reading.dim->name),
				errhint("To erase that row, give its last key. To erase just what is stored under "
						"this one, give whole_key => true."));
	foreach (cell, walk.found.aliases ? list_copy(walk.keys) : NIL)
		if (require_apart(&walk, lfirst(cell)) && lfirst(cell) == key)
			ereport(WARNING,
					errmsg("that key stays in %s as the former key of another row",
						   reading.dim->name),
					errhint("To erase that row too, give its last key."));
	return walk.found.aliases;
}

/*
 * stretches.c
 *		Follows a tracked row through the keys that it had.
 *
 * Its versions stay under each of those, beside those of other rows. So a key's history is
 * cut into stretches: at each handover, and wherever it had no row. Handovers join the
 * stretches of one row. A key means the rows that ended with it, or else the one that left it.
 */
#include "postgres.h"

#include "audit/range.h"
#include "base/support.h"
#include "derive/derive.h"
#include "erase/subject.h"
#include "layout/instants.h"
#include "miscadmin.h"
#include "utils/builtins.h"

/* Either key is NULL once it was erased. */
typedef struct Handover
{
	const ScdRow *from;
	const ScdRow *to;
	ScdPoint left;
	ScdPoint came;
	bool was_deleted; /* in the same transaction */
} Handover;

typedef struct Period
{
	TimestampTz start;
	TimestampTz end;
	const char *surrogate;
} Period;

typedef struct Key
{
	const ScdRow *row;
	List *handovers;
	List *periods;
	List *cuts;		  /* of ScdPoint, in no order */
	List *departures; /* likewise */
} Key;

typedef struct Walk
{
	ScdReading reading;
	const ScdDimension *dim;
	MemoryContext context;
	List *keys;
	List *found;   /* of ScdAlias */
	Handover read; /* from the lines so far */
} Walk;

#define COPY_OF(value) memcpy(palloc(sizeof(value)), &(value), sizeof(value))

static bool
is_key(const Walk *walk, const ScdRow *row, const ScdRow *key)
{
	return row != NULL && scd_rows_equal(walk->dim, walk->dim->key, row, key);
}

static bool
leaves(const Walk *walk, const Handover *handover, const Key *key)
{
	return is_key(walk, handover->from, key->row) && !is_key(walk, handover->to, key->row);
}

static void
read_handover(const ScdLine *line, void *argument)
{
	Walk *walk = argument;
	Key *key = llast(walk->keys);
	Handover *read = &walk->read;
	const ScdRow *row = scd_key_of_line(walk->dim, line, true);
	ScdPoint point = {scd_time_of_line(walk->dim, line, SCD_TABLE_MARKS), line->revision};
	MemoryContext caller = MemoryContextSwitchTo(walk->context);

	if (line->letter != SCD_LINE_AFTER)
		*read = (Handover){.left = point};
	if (scd_line_is_origin(line->letter))
		read->from = scd_row_project(walk->dim, row, walk->dim->key);
	else
	{
		read->to = scd_row_project(walk->dim, row, walk->dim->key);
		read->was_deleted = point.at == SCD_FOREVER;
		read->came = read->was_deleted ? read->left : point;
	}
	if (line->letter != SCD_LINE_BEFORE && read->came.at != SCD_FOREVER &&
		(is_key(walk, read->from, key->row) || is_key(walk, read->to, key->row)))
		key->handovers = lappend(key->handovers, COPY_OF(*read));
	MemoryContextSwitchTo(caller);
}

static void
read_handovers(Walk *walk, const Key *key)
{
	ScdParser *parser = scd_parser_make(walk->dim, SCD_TABLE_MARKS, false);
	ScdRange *chunks =
		scd_range_begin(walk->dim->changes_table, 0, PG_INT64_MAX, walk->reading.snapshot);
	const ScdRow *chunk;

	scd_parser_seek(parser, key->row);
	while ((chunk = scd_range_next(chunks, ForwardScanDirection)) != NULL)
		if (DatumGetChar(chunk->values[SCD_CHANGES_RELATION]) == SCD_HANDOVERS)
			scd_parse_chunk(parser, chunk, read_handover, walk);
	scd_range_end(chunks);
}

/* A version can start later than its handover says, where the commit moved it. */
static void
cut_at_gaps(Walk *walk, Key *key)
{
	ScdTable *versions = scd_table_open(walk->dim, SCD_TABLE_DIMENSION, SCD_FIRE_CONSTRAINTS);
	TimestampTz end = SCD_NEVER;
	const ScdRow *row;

	scd_table_seek(versions, key->row, SCD_NEVER, ForwardScanDirection, walk->reading.snapshot);
	while ((row = scd_table_next(versions)) != NULL)
	{
		Period period = {scd_row_start(walk->dim, row), scd_row_end(walk->dim, row),
						 scd_key_text_at(walk->dim, row, walk->dim->surrogate_key)};
		ScdPoint start = {period.start};
		bool follows_row = key->periods != NIL;
		bool is_cut = false;

		for (int i = 0; i < list_length(key->handovers); i++)
		{
			const Handover *each = list_nth(key->handovers, i);

			if (is_key(walk, each->to, key->row) && each->came.at >= end &&
				each->came.at <= period.start)
				*(each->was_deleted ? &follows_row : &is_cut) = true;
		}
		if (follows_row && !is_cut && end < period.start)
			key->cuts = lappend(key->cuts, COPY_OF(start));
		key->periods = lappend(key->periods, COPY_OF(period));
		end = period.end;
	}
	scd_table_close(versions);
}

static bool
has_version_from(const Key *key, TimestampTz at)
{
	return key->periods != NIL && ((const Period *) llast(key->periods))->start >= at;
}

static const Key *
key_named(Walk *walk, const ScdRow *row)
{
	Key *key;
	ListCell *cell;

	foreach (cell, walk->keys)
		if (is_key(walk, row, ((Key *) lfirst(cell))->row))
			return lfirst(cell);
	key = palloc0(sizeof(Key));
	key->row = row;
	walk->keys = lappend(walk->keys, key);
	read_handovers(walk, key);
	cut_at_gaps(walk, key);
	foreach (cell, key->handovers)
	{
		Handover *handover = lfirst(cell);

		if (leaves(walk, handover, key))
			key->departures = lappend(key->departures, &handover->left);
		if (is_key(walk, handover->to, row))
			key->cuts = lappend(key->cuts, &handover->came);
		else if (has_version_from(key, handover->left.at))
			key->cuts = lappend(key->cuts, &handover->left);
	}
	return key;
}

static bool
has_anything_before(const Key *key, ScdPoint point)
{
	for (int i = 0; i < list_length(key->cuts); i++)
		if (scd_point_precedes(*(ScdPoint *) list_nth(key->cuts, i), point))
			return true;
	/* The row that left may have no version any more. */
	for (int i = 0; i < list_length(key->departures); i++)
		if (!scd_point_precedes(point, *(ScdPoint *) list_nth(key->departures, i)))
			return true;
	return key->periods != NIL && ((const Period *) linitial(key->periods))->start < point.at;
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

		if (!has_anything_before(key, cut))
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
	return key != NULL && walk->found != NIL &&
		   scd_subject_owns(&(ScdSubject){walk->dim, walk->found}, key, point.revision, point.at);
}

static bool
has_version(const Walk *walk, const Key *key, const Period *period)
{
	return is_found(walk, key->row, (ScdPoint){period->start, PG_INT64_MAX});
}

static ScdPoint
just_before(ScdPoint point)
{
	return (ScdPoint){point.at, point.revision - 1};
}

/* Adds a stretch and all others of its row that came before a limit. Returns the last that came. */
static const Handover *
follow(Walk *walk, const ScdRow *row, ScdPoint point, ScdPoint limit, const Handover *last)
{
	const Key *key;
	ScdAlias stretch;
	ListCell *cell;

	check_stack_depth();
	if (row == NULL || is_found(walk, row, point))
		return last;
	key = key_named(walk, row);
	stretch = stretch_at(key, point);
	walk->found = lappend(walk->found, COPY_OF(stretch));
	foreach (cell, key->handovers)
	{
		const Handover *each = lfirst(cell);
		ScdPoint left = just_before(each->left);

		if (is_key(walk, each->to, row) &&
			scd_alias_holds(&stretch, each->came.revision, each->came.at))
			last = follow(walk, each->from, left, limit, last);
		if (is_key(walk, each->from, row) && scd_alias_holds(&stretch, left.revision, left.at) &&
			each->to != NULL && scd_point_precedes(each->came, limit))
			last = follow(walk, each->to, each->came, limit,
						  last && scd_point_precedes(each->came, last->came) ? last : each);
	}
	return last;
}

static bool
starts_elsewhere(const Walk *walk, const Key *key, TimestampTz at)
{
	for (int i = 0; i < list_length(walk->keys); i++)
	{
		const Key *other = list_nth(walk->keys, i);

		for (int k = 0; other != key && k < list_length(other->periods); k++)
			if (((const Period *) list_nth(other->periods, k))->start == at)
				return true;
	}
	return false;
}

/* Equal versions of two rows can have been merged. The messages leave the keys out of the log. */
static void
require_apart(const Walk *walk, const Key *key)
{
	const ScdDeriver *deriver = scd_deriver_begin(walk->dim, SCD_DRY_RUN);
	int own = 0;
	ListCell *cell;

	foreach (cell, key->periods)
	{
		const Period *period = lfirst(cell);

		own += has_version(walk, key, period);
		for (int i = 0; i < list_length(key->handovers); i++)
		{
			const Handover *each = list_nth(key->handovers, i);

			if (leaves(walk, each, key) && period->start < each->left.at &&
				each->left.at < period->end && is_found(walk, each->to, each->came) &&
				!starts_elsewhere(walk, key, period->end))
				ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("a version in %s is both that row's and another's", walk->dim->name),
						errdetail("It lasts beyond %s, when the row left a former key.",
								  scd_time_text(each->left.at)),
						errhint("With scd_correct, give it other values up to that time."));
		}
	}
	if (own > 0 && own < list_length(key->periods) &&
		(walk->dim->type1_everywhere || (deriver != NULL && deriver->reads_neighbours)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot erase one of the rows that have had the same key in %s",
					   walk->dim->name),
				errdetail("Some columns take their values from the key's other versions."),
				errhint("Drop those columns first, or prune the earlier row's versions."));
}

/* Versions that facts use outlast their neighbours, whose absence then looks like that of a row. */
static void
require_no_hole(const Walk *walk, const Key *key)
{
	for (int i = 0; i < list_length(key->periods); i++)
	{
		const Period *period = list_nth(key->periods, i);
		const Period *next = period != llast(key->periods) ? list_nth(key->periods, i + 1) : NULL;
		bool is_doubtful = next ? next->start > period->end &&
									  has_version(walk, key, period) != has_version(walk, key, next)
								: key != linitial(walk->keys) && has_version(walk, key, period);

		for (int k = 0; k < list_length(key->departures); k++)
		{
			const ScdPoint *left = list_nth(key->departures, k);

			is_doubtful &= left->at <= period->start || left->at > period->end;
		}
		if (is_doubtful &&
			scd_query(
				SCD_READ_LATEST,
				"SELECT FROM scd_internal.dimensions WHERE dimension = %u::regclass AND versions_from > '%s'",
				walk->dim->relid,
				scd_time_text(has_version(walk, key, period) ? period->end : next->start - 1)) !=
				NIL)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot tell whose an expired version in %s is", walk->dim->name),
					errdetail("It ended at %s, and what came next may have been dropped.",
							  scd_time_text(period->end)),
					errhint("Delete the facts that keep it, and prune the versions again."));
	}
}

/* Of the versions that stay under a key. A row that left may have only its handover. */
static List *
others_of(const Walk *walk, const Key *key)
{
	List *others = NIL;
	ListCell *cell;

	foreach (cell, key->periods)
		if (!has_version(walk, key, lfirst(cell)))
			others = lappend(others, unconstify(char *, ((Period *) lfirst(cell))->surrogate));
	foreach (cell, key->departures)
		if (!is_found(walk, key->row, just_before(*(ScdPoint *) lfirst(cell))))
			others = lappend(others, "");
	return others;
}

static bool
has_found_a_version(const Walk *walk)
{
	ListCell *cell;

	foreach (cell, walk->keys)
		for (int i = 0; i < list_length(((Key *) lfirst(cell))->periods); i++)
			if (has_version(walk, lfirst(cell), list_nth(((Key *) lfirst(cell))->periods, i)))
				return true;
	return false;
}

List *
scd_stretches_find(ScdReading reading, const ScdAlias *given)
{
	Walk walk = {reading, reading.dim, CurrentMemoryContext};
	const Key *key = key_named(&walk, given->key);
	const ScdPoint end = {SCD_FOREVER - 1};
	ScdPoint point = end;
	ListCell *cell;

	if (key->handovers == NIL)
		return NIL;
	for (;;)
	{
		ScdAlias stretch = stretch_at(key, point);
		int count = list_length(walk.found);
		const Handover *last = follow(&walk, key->row, point, given->until, NULL);

		if (last != NULL && !is_key(&walk, last->to, key->row))
			walk.found = list_truncate(walk.found, count);
		if (!scd_point_precedes(given->since, stretch.since))
			break;
		point = just_before(stretch.since);
	}
	if (!has_found_a_version(&walk))
	{
		ScdPoint since = stretch_at(key, end).since;

		(void) follow(&walk, key->row, end, (ScdPoint){since.at, since.revision + 1}, NULL);
		if (others_of(&walk, key) != NIL)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("several rows in %s have had that key, and each went on to another",
						   walk.dim->name),
					errhint("Give the last key of the row that you mean."));
	}
	foreach (cell, walk.found)
	{
		ScdAlias *stretch = lfirst(cell);

		stretch->others = others_of(&walk, key_named(&walk, stretch->key));
	}
	foreach (cell, walk.keys)
	{
		require_apart(&walk, lfirst(cell));
		require_no_hole(&walk, lfirst(cell));
	}
	return walk.found;
}

/* An edit by hand moves versions away from the handovers that lead to their earlier keys. */
void
scd_stretches_require_none(ScdReading reading, const ScdAlias *former)
{
	Walk walk = {reading, reading.dim, CurrentMemoryContext};
	ListCell *cell;

	foreach (cell, key_named(&walk, former->key)->handovers)
	{
		const Handover *each = lfirst(cell);

		if (each->from != NULL && !is_key(&walk, each->from, former->key) &&
			former->first <= each->came.revision && each->came.revision <= former->last)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot follow that row in %s to its earlier keys", walk.dim->name),
				errdetail("Its key changed while it was tracked, and was then edited by hand."),
				errhint(
					"Give its versions their former key again with an UPDATE, and erase that key."));
	}
}

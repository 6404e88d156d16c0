/*
 * periods.c
 *		Loads rows that say what the history is: effective_to, and mode => 'replace'.
 *
 * A key's rows become statements. Where the load clears a time that no row fills,
 * the statement is "gone". A key's rows and history are held in memory together.
 *
 * In a snapshot or a large load, compare.c drops each row together with the version that
 * it equals, so only keys with a difference or a mark are looked up. Their dropped rows
 * are made again from the versions that the comparison did not hand on.
 */
#include "postgres.h"

#include "load/stages.h"
#include "source/intake.h"
#include "utils/memutils.h"

typedef struct Periods
{
	ScdLoad *load;
	const ScdDimension *dim;
	ScdDiff *diff;
	ScdRow *marked_key;
	const ScdRow *next; /* the first entry that is not read yet */
	int64 entries_read;
	int64 removed; /* versions */
	int64 pairs;   /* of a row and its key's next */
	int64 short_pairs;
} Periods;

typedef struct Key
{
	ScdRow *key;
	List *rows;		 /* entries from the source */
	List *unmatched; /* entries of kind STORED, in order of time */
	bool is_whole;	 /* the rows are all of its history */
	bool is_named;	 /* by an entry from the source */
	ScdHistory *history;
} Key;

/* Whether the load may speak of a key although it has no entry of it left. */
static bool
may_be_covered(const Periods *periods, const ScdRow *key)
{
	return scd_covers_all_keys(&periods->load->options) ||
		   scd_diff_may_have_dropped(periods->diff, key);
}

/* Only brings the mark's key up, and drops nothing. */
static bool
add_marked_key(void *context, const ScdRow *mark)
{
	const Periods *periods = context;
	ScdScope *scope = periods->load->scope;

	scd_side_row_key(periods->dim, mark, periods->marked_key);
	if ((scope == NULL || !scope->is_in_key ||
		 scd_scope_covers(scope, periods->marked_key, NULL)) &&
		may_be_covered(periods, periods->marked_key))
		scd_diff_add(periods->diff, periods->marked_key);
	return false;
}

void
scd_periods_add_marked(ScdLoad *load, ScdDiff *diff)
{
	Periods periods = {load, load->dim, diff,
					   .marked_key = scd_entry_make(load->dim, NULL, SCD_NEVER, SCD_ENTRY_TOUCHED)};

	if (may_be_covered(&periods, NULL))
		(void) scd_history_drop(load->writer, (ScdExtent){NULL, SCD_NEVER, SCD_FOREVER, false,
														  add_marked_key, &periods});
}

/* A key with a bad row only has its good rows set, since nothing tells what else is gone. */
static Key
read_key(Periods *periods)
{
	const ScdDimension *dim = periods->dim;
	Key key = {.is_whole = periods->load->options.mode != SCD_MODE_UPSERT};

	do
	{
		ScdRow *entry = scd_entry_copy(dim, periods->next);
		ScdEntryKind kind = scd_entry_kind(dim, entry);

		key.key = key.key ? key.key : entry;
		key.is_named |= kind != SCD_ENTRY_STORED &&
						(kind != SCD_ENTRY_TOUCHED || scd_entry_time(dim, entry) != SCD_NEVER);
		if (kind == SCD_ENTRY_STORED)
			key.unmatched = lappend(key.unmatched, entry);
		else if (kind == SCD_ENTRY_REJECTED)
			key.is_whole = false;
		else if (kind != SCD_ENTRY_TOUCHED)
			key.rows = lappend(key.rows, entry);
		scd_count_progress("writing", ++periods->entries_read);
		periods->next = scd_diff_next(periods->diff);
	} while (periods->next && scd_rows_equal(dim, dim->key, key.key, periods->next));
	return key;
}

/* Puts the rows that the comparison dropped back among the others, in order of time. */
static void
remake_dropped(const Periods *periods, Key *key)
{
	const ScdDimension *dim = periods->dim;
	List *rows = NIL;
	int nrows = 0;
	int unmatched = 0;
	ListCell *cell;

	foreach (cell, key->history->timeline.versions)
	{
		const ScdRow *version = lfirst(cell);
		TimestampTz start = scd_row_start(dim, version);
		ScdRow *entry;

		if (!scd_scope_covers(periods->load->scope, version, NULL))
			continue;
		if (unmatched < list_length(key->unmatched) &&
			scd_entry_time(dim, list_nth(key->unmatched, unmatched)) == start)
		{
			unmatched++;
			continue;
		}
		while (nrows < list_length(key->rows) &&
			   scd_entry_time(dim, list_nth(key->rows, nrows)) < start)
			rows = lappend(rows, list_nth(key->rows, nrows++));
		entry = scd_entry_make(dim, version, start, SCD_ENTRY_PRESENT);
		scd_row_set(entry, SCD_ENTRY_END(dim), TimestampTzGetDatum(scd_row_end(dim, version)));
		rows = lappend(rows, entry);
	}
	key->rows = list_concat(rows, list_copy_tail(key->rows, nrows));
}

static bool
is_gone(const ScdDimension *dim, const ScdRow *entry)
{
	return scd_entry_kind(dim, entry) == SCD_ENTRY_GONE;
}

static bool
outranks(const ScdDimension *dim, const ScdRow *first, const ScdRow *second)
{
	return scd_entry_time(dim, first) == scd_entry_time(dim, second) &&
		   scd_tiebreak_compare(scd_row_value(first, SCD_ENTRY_TIEBREAK(dim)),
								scd_row_value(second, SCD_ENTRY_TIEBREAK(dim))) > 0;
}

static ScdObservation
as_event(const ScdDimension *dim, ScdRow *entry)
{
	return (ScdObservation){scd_entry_time(dim, entry), entry, is_gone(dim, entry),
							.tiebreak.isnull = true};
}

/* Leaves out the rows that another of the same start outranks. Without ends, each lasts until the next. */
static void
rank_rows(const Periods *periods, Key *key)
{
	const ScdDimension *dim = periods->dim;
	bool has_ends = periods->load->options.effective_to != NULL;
	List *rows = NIL;
	ListCell *cell;

	foreach (cell, key->rows)
	{
		ScdRow *row = lfirst(cell);
		ScdRow *last = rows ? llast(rows) : NULL;

		if (last != NULL && outranks(dim, last, row))
			continue;
		if (last != NULL && !has_ends && scd_entry_time(dim, last) == scd_entry_time(dim, row))
		{
			ScdObservation first = as_event(dim, last);
			ScdObservation second = as_event(dim, row);

			scd_policy_require_agreement(periods->load, &first, &second);
			continue;
		}
		rows = lappend(rows, row);
	}
	key->rows = rows;
	for (int i = list_length(rows) - 1; i >= 0 && !has_ends; i--)
	{
		ScdRow *row = list_nth(rows, i);

		scd_entry_stamp(dim, row, scd_period_cut(dim, scd_entry_time(dim, row)),
						scd_entry_kind(dim, row));
		scd_row_set(row, SCD_ENTRY_END(dim),
					TimestampTzGetDatum(i + 1 < list_length(rows)
											? scd_entry_time(dim, list_nth(rows, i + 1))
											: SCD_FOREVER));
	}
}

static char *
period_text(const ScdStated *statement)
{
	return psprintf("from %s %s%s", scd_time_text(statement->from),
					statement->to == SCD_FOREVER ? "on" : "to ",
					statement->to == SCD_FOREVER ? "" : scd_time_text(statement->to));
}

/* Returns whether the second only repeats the first. */
static bool
require_no_overlap(const ScdDimension *dim, const ScdStated *first, const ScdStated *second)
{
	if (first->to <= second->from)
		return false;
	if (first->from != second->from || first->to != second->to ||
		!scd_rows_equal(dim, dim->loaded, first->row, second->row))
		ereport(
			ERROR, errcode(ERRCODE_EXCLUSION_VIOLATION),
			errmsg("the source has rows for the same key whose periods overlap"),
			errdetail("Key %s has a row %s, and one %s.", scd_row_key_text(dim, first->row),
					  period_text(first), period_text(second)),
			errhint(
				"Mend the periods, or check effective_to_inclusive. \"tiebreak\" ranks rows that have the same start."));
	return true;
}

static int
compare_starts(const void *a, const void *b)
{
	return timestamptz_cmp_internal(((const ScdStated *) a)->from, ((const ScdStated *) b)->from);
}

/* The rows that hold, and the times that are cleared; the latter in any order. */
typedef struct Said
{
	ScdStated *present;
	int npresent;
	ScdStated *cleared;
	int ncleared;
	TimestampTz *instants;
	int ninstants;
} Said;

static Said
what_is_said(const Periods *periods, const Key *key)
{
	const ScdDimension *dim = periods->dim;
	ScdScope *scope = periods->load->scope;
	const List *versions = key->history->timeline.versions;
	Size nrows = list_length(key->rows);
	Said said = {palloc(nrows * sizeof(ScdStated)), 0,
				 palloc((nrows + list_length(versions) + 1) * sizeof(ScdStated)), 0,
				 palloc(nrows * sizeof(TimestampTz))};
	/* In a whole history, a deleted period is as good as not there. */
	bool skips_gone = periods->load->options.effective_to != NULL &&
					  periods->load->options.mode != SCD_MODE_UPSERT;
	ListCell *cell;

	foreach (cell, key->rows)
	{
		ScdRow *row = lfirst(cell);
		ScdStated statement = {scd_entry_time(dim, row), scd_entry_end(dim, row),
							   is_gone(dim, row) ? NULL : row};

		if (statement.from == statement.to || (statement.row == NULL && skips_gone))
			continue;
		if (statement.row == NULL)
			said.cleared[said.ncleared++] = statement;
		else if (said.npresent == 0 ||
				 !require_no_overlap(dim, &said.present[said.npresent - 1], &statement))
			said.present[said.npresent++] = statement;
		/* Where a deleted row lies under another, it is not heard of. */
		if ((said.ninstants == 0 || said.instants[said.ninstants - 1] < statement.from) &&
			(statement.row != NULL || said.npresent == 0 ||
			 said.present[said.npresent - 1].to <= statement.from))
			said.instants[said.ninstants++] = statement.from;
	}
	if (key->is_whole && (scope == NULL || scope->is_in_key))
		said.cleared[said.ncleared++] = (ScdStated){SCD_NEVER, SCD_FOREVER};
	else if (key->is_whole)
		foreach (cell, versions)
			if (scd_scope_covers(scope, lfirst(cell), NULL))
				said.cleared[said.ncleared++] =
					(ScdStated){scd_row_start(dim, lfirst(cell)), scd_row_end(dim, lfirst(cell))};
	return said;
}

static void
count_pairs(Periods *periods, const Said *said)
{
	for (int i = 1; i < said->npresent; i++, periods->pairs++)
	{
		TimestampTz end = said->present[i - 1].to;
		int64 gap = said->present[i].from - end;

		/* A change of the clocks makes a day an hour shorter or longer. */
		periods->short_pairs += (gap >= 23 * USECS_PER_HOUR && gap <= 25 * USECS_PER_HOUR) ||
								(gap > 0 && gap <= USECS_PER_SEC) ||
								said->present[i].from == scd_time_after(periods->dim, end);
	}
}

static void
require_exclusive_ends(const Periods *periods)
{
	const ScdOptions *options = &periods->load->options;

	if (options->effective_to != NULL && options->effective_to_inclusive < 0 &&
		periods->short_pairs > Max(1, periods->pairs / 2))
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("the ends in column \"%s\" seem to be inclusive", options->effective_to),
			errdetail(
				"%lld of %lld rows end just short of their key's next, so no version would be valid in between.",
				(long long) periods->short_pairs, (long long) periods->pairs),
			errhint(
				"If a row is still valid at its end, give effective_to_inclusive => true. If the gaps are real, give false."));
}

/* Lays the rows over the cleared times. */
static ScdReplacement
replacement_of(Said said)
{
	ScdStated *statements = palloc((2 * (Size) said.npresent + said.ncleared) * sizeof(ScdStated));
	TimestampTz done = SCD_NEVER;
	int count = 0;
	int next = 0;

	qsort(said.cleared, said.ncleared, sizeof(ScdStated), compare_starts);
	for (int i = 0; i <= said.npresent; i++)
	{
		TimestampTz until = i < said.npresent ? said.present[i].from : SCD_FOREVER;

		for (; next < said.ncleared && said.cleared[next].from < until; next++)
		{
			ScdStated gap = {Max(done, said.cleared[next].from), Min(until, said.cleared[next].to)};

			if (gap.from < gap.to)
			{
				statements[count++] = gap;
				done = gap.to;
			}
			if (said.cleared[next].to > until)
				break;
		}
		if (i < said.npresent)
		{
			statements[count++] = said.present[i];
			done = said.present[i].to;
		}
	}
	return (ScdReplacement){statements, count, said.instants, said.ninstants};
}

/* The first row gives the type 0 values, unless an earlier version stays. */
static const ScdRow *
earliest_row(const ScdDimension *dim, const Key *key, const Said *said, ScdReplacement replacement)
{
	ListCell *cell;

	if (said->npresent == 0)
		return NULL;
	foreach (cell, key->history->timeline.versions)
	{
		TimestampTz start = scd_row_start(dim, lfirst(cell));

		if (start < said->present[0].from && !scd_replacement_covers(replacement, start))
			return NULL;
	}
	return said->present[0].row;
}

static void
settle_key(Periods *periods, ScdTimelineEdits *edits)
{
	Key key = read_key(periods);
	int first = edits->versions.count;
	ScdReplacement replacement;
	Said said;
	ListCell *cell;

	/* Without ends, the row before a bad one would last through that one's time. */
	if (!key.is_whole && periods->load->options.effective_to == NULL)
		return;
	if (!key.is_named && !may_be_covered(periods, key.key))
		return;
	key.history = scd_history_read_whole(periods->load->writer, key.key);
	if (key.history->member == SCD_MEMBER_RESERVED)
	{
		foreach (cell, key.rows)
			scd_refuse_entry(periods->load, lfirst(cell), scd_reserved_key_fault());
		return;
	}
	if (scd_diff_may_have_dropped(periods->diff, NULL))
		remake_dropped(periods, &key);
	if (!key.is_named && key.rows == NIL && !scd_covers_all_keys(&periods->load->options))
		return;
	rank_rows(periods, &key);
	said = what_is_said(periods, &key);
	count_pairs(periods, &said);
	replacement = replacement_of(said);
	scd_history_replace(key.history, replacement,
						earliest_row(periods->dim, &key, &said, replacement), edits);
	for (int i = first; i < edits->versions.count && key.is_whole; i++)
		periods->removed += edits->versions.items[i].after == NULL;
}

int64
scd_periods_settle(ScdLoad *load, ScdDiff *diff, int64 stored)
{
	Periods periods = {load, load->dim, diff, .next = scd_diff_next(diff)};
	ScdBatch *batch = scd_batch_begin(load);
	MemoryContext caller;

	/* Many keys share a pack, so it is written again and again. */
	if (!load->options.dry_run && scd_times(load->writer)->pack_levels != 0)
		scd_batch_begin_parts(batch);
	scd_writer_skip_empty(load->writer, true);
	caller = MemoryContextSwitchTo(batch->rows);
	while (periods.next != NULL)
	{
		settle_key(&periods, &batch->edits);
		if (periods.next == NULL ||
			MemoryContextMemAllocated(batch->rows, false) > scd_batch_bytes())
		{
			scd_policy_check_absences(load, periods.removed, stored, periods.next == NULL);
			scd_batch_flush(batch);
		}
	}
	MemoryContextSwitchTo(caller);
	require_exclusive_ends(&periods);
	scd_writer_skip_empty(load->writer, false);
	if (batch->in_parts)
		scd_batch_end_parts(batch);
	return periods.removed;
}

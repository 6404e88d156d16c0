/*
 * compare.c
 *		Holds a load's entries against one scan of the dimension.
 *
 * An entry vanishes together with an open version that has the same bytes. Both
 * sides often come in the same order, so each entry is first held against the
 * next version. Those that miss wait for their partner by the hash of their key.
 *
 * This is only a shortcut: a pair that it fails to recognise, say by a collision
 * or another spelling of the key, is settled like any change. A live version that
 * did not vanish goes on as an entry of kind STORED, timed to sort first.
 *
 * Where the entries are periods, every version takes part, is found by its start as
 * well, and keeps that time.
 */
#include "postgres.h"

#include "base/settings.h"
#include "load/hash_join.h"
#include "load/stages.h"
#include "scope/scope.h"

/* How many rows in a row one side may miss before the other moves on, too. */
#define PATIENCE 4

struct ScdComparison
{
	const ScdLoad *load;
	const ScdDimension *dim;
	bool drops;
	bool by_period;
	bool start_is_replay; /* an entry with the time of its version's start says nothing new */
	ScdSort *changes;
	ScdTouches *touches;

	ScdScan *scan;
	const ScdRow *version; /* the next to compare */
	TimestampTz version_end;
	int64 alive;
	int entries_missed;

	ScdHashJoin *join;
	ScdRow *stored_key;
	ScdRow *version_as_entry;
	/* Both by is_stored. */
	ScdPacker *packers[2];
	ScdRow *unpacked[2];
};

bool
scd_compare_can_drop(const ScdLoad *load)
{
	if (scd_shortcuts == SCD_SHORTCUTS_OFF || load->options.tiebreak != NULL ||
		load->options.envelope != SCD_NO_ENVELOPE)
		return false;
	/* The start of the open version may be a parent's boundary, which is no known instant. */
	if (load->writer->follows_parents && load->dim->has_history)
		return false;
	if (load->options.kind == SCD_LOAD_PERIODS)
		return load->options.effective_to != NULL;
	if (scd_rows_have_times(&load->options))
		return true;
	if (load->options.late != SCD_POLICY_ACCEPT || load->as_of < load->newest_snapshot)
		return false;
	if (load->as_of > load->newest_snapshot &&
		(!scd_rows_share_times(&load->options) || scd_rows_leave_marks(load) ||
		 !scd_times_may_reach(load->writer, load->as_of)))
		return true;
	/* The marks of a partial snapshot, of any scope, must learn of a whole one in their grain. */
	return !scd_marks_may_have_detail(load->writer, load->as_of,
									  load->scope ? 0 : scd_count_blocks(load->dim->relid));
}

static inline bool
is_alive(const ScdComparison *comparison, const ScdRow *version, TimestampTz end)
{
	const ScdLoad *load = comparison->load;

	if ((load->scope != NULL && !scd_scope_covers(load->scope, version, NULL)) ||
		scd_is_member(load->writer, version))
		return false;
	if (comparison->by_period)
		return true;
	if (scd_rows_have_times(&load->options))
		return end == SCD_FOREVER;
	return load->as_of < end && scd_row_start(comparison->dim, version) <= load->as_of;
}

bool
scd_compare_was_offered(const ScdComparison *comparison, const ScdRow *version)
{
	return scd_row_is_open(comparison->dim, version) && is_alive(comparison, version, SCD_FOREVER);
}

static void
sort_version(const ScdComparison *comparison, const ScdRow *version, TimestampTz start)
{
	scd_row_take(comparison->stored_key, version, comparison->dim->key);
	scd_entry_stamp(comparison->dim, comparison->stored_key,
					comparison->by_period ? start : SCD_NEVER, SCD_ENTRY_STORED);
	scd_sort_put(comparison->changes, comparison->stored_key, NULL, 0);
}

/* Finds the next version that an entry could vanish with. */
static void
advance(ScdComparison *comparison)
{
	while ((comparison->version = scd_scan_next(comparison->scan)) != NULL)
	{
		TimestampTz end = scd_row_end(comparison->dim, comparison->version);

		if (!is_alive(comparison, comparison->version, end))
			continue;
		comparison->alive++;
		comparison->version_end = end;
		if (comparison->drops && (end == SCD_FOREVER || comparison->by_period))
			return;
		if (scd_covers_all_keys(&comparison->load->options))
			sort_version(comparison, comparison->version,
						 scd_row_start(comparison->dim, comparison->version));
	}
}

/* For an entry with the values of a version that has this period. */
static bool
try_to_drop(const ScdComparison *comparison, const ScdRow *entry, TimestampTz start,
			TimestampTz end)
{
	const ScdLoad *load = comparison->load;
	TimestampTz at = scd_entry_time(comparison->dim, entry);
	bool is_event = load->options.kind == SCD_LOAD_EVENTS;

	if (comparison->by_period)
		return at == start && scd_entry_end(comparison->dim, entry) == end;
	if (comparison->touches == NULL || (at == start && comparison->start_is_replay))
		return true;
	if (is_event && at < start)
		return false;
	/* In a snapshot, a time that is not its key's newest says nothing. */
	scd_touches_add(comparison->touches, entry,
					is_event || (at > start && at > load->newest_snapshot));
	return true;
}

static void
hold_against(const ScdComparison *comparison, const ScdRow *entry, const ScdRow *version,
			 TimestampTz start, TimestampTz end)
{
	if (scd_rows_identical_in(comparison->dim, comparison->dim->loaded, entry, version) &&
		try_to_drop(comparison, entry, start, end))
		return;
	scd_sort_put(comparison->changes, entry, NULL, 0);
	sort_version(comparison, version, start);
}

/* A version's time is its start. */
static ScdRow *
unpack(const ScdComparison *comparison, const ScdPacked *packed)
{
	ScdRow *row = comparison->unpacked[packed->is_stored];

	scd_unpack(comparison->packers[packed->is_stored], packed, row);
	return row;
}

static void
sort_packed(const ScdComparison *comparison, const ScdPacked *packed)
{
	const ScdRow *row = unpack(comparison, packed);

	if (packed->is_stored)
		sort_version(comparison, row, scd_entry_time(comparison->dim, row));
	else
		scd_sort_put(comparison->changes, row, NULL, 0);
}

static void
handle_pair(void *context, const ScdPacked *first, const ScdPacked *second)
{
	const ScdComparison *comparison = context;
	const ScdDimension *dim = comparison->dim;

	if (second != NULL && first->is_stored != second->is_stored)
	{
		const ScdRow *entry;
		const ScdRow *version;

		if (scd_packed_alike(first, second) && comparison->start_is_replay)
			return;
		entry = unpack(comparison, first->is_stored ? second : first);
		version = unpack(comparison, first->is_stored ? first : second);
		if (scd_rows_identical_in(dim, dim->key, entry, version))
		{
			hold_against(comparison, entry, version, scd_entry_time(dim, version),
						 scd_entry_end(dim, version));
			return;
		}
	}
	sort_packed(comparison, first);
	if (second != NULL)
		sort_packed(comparison, second);
}

/* Returns whether an entry was waiting for it. */
static bool
pass_over_version(ScdComparison *comparison)
{
	const ScdDimension *dim = comparison->dim;
	const ScdRow *row = comparison->version;
	bool has_met;

	if (comparison->touches != NULL || comparison->by_period)
	{
		ScdRow *entry = comparison->version_as_entry;

		memcpy(entry->values, row->values, dim->desc->natts * sizeof(Datum));
		memcpy(entry->isnull, row->isnull, dim->desc->natts * sizeof(bool));
		scd_entry_stamp(dim, entry, scd_row_start(dim, row), SCD_ENTRY_STORED);
		scd_row_set(entry, SCD_ENTRY_END(dim), TimestampTzGetDatum(comparison->version_end));
		row = entry;
	}
	has_met = scd_hash_join_add(comparison->join, scd_pack(comparison->packers[true], row, true));
	advance(comparison);
	return has_met;
}

static inline bool
meet_next_version(ScdComparison *comparison, const ScdRow *entry)
{
	const ScdDimension *dim = comparison->dim;
	const ScdRow *version = comparison->version;
	TimestampTz start;

	if (version == NULL || !scd_rows_identical_in(dim, dim->key, entry, version))
		return false;
	start = scd_row_start(dim, version);
	if (comparison->by_period && start != scd_entry_time(dim, entry))
		return false;
	hold_against(comparison, entry, version, start, comparison->version_end);
	comparison->entries_missed = 0;
	advance(comparison);
	return true;
}

static bool
precedes_version(const ScdComparison *comparison, const ScdRow *entry)
{
	int order = scd_sort_compare(comparison->changes, comparison->dim->key.count, entry,
								 comparison->version);

	if (order != 0 || !comparison->by_period)
		return order <= 0;
	return scd_entry_time(comparison->dim, entry) <
		   scd_row_start(comparison->dim, comparison->version);
}

/*
 * Loads store keys in order, so after a miss the side with the lower key moves
 * on. Neither waits for long, and in any other common order a late meeting shows
 * which side is behind. So the two find their step again.
 */
void
scd_compare_add(ScdComparison *comparison, const ScdRow *entry)
{
	int patience = PATIENCE;

	/* No partner can turn up for the rows of a first load. */
	if (comparison->alive == 0)
	{
		scd_sort_put(comparison->changes, entry, NULL, 0);
		return;
	}
	while (!meet_next_version(comparison, entry))
	{
		if (comparison->version == NULL || patience == 0 ||
			(comparison->entries_missed < PATIENCE && precedes_version(comparison, entry)))
		{
			if (scd_hash_join_add(comparison->join,
								  scd_pack(comparison->packers[false], entry, false)))
				comparison->entries_missed = 0;
			else
				comparison->entries_missed++;
			return;
		}
		if (pass_over_version(comparison))
			comparison->entries_missed = PATIENCE;
		else
		{
			comparison->entries_missed = 0;
			patience--;
		}
	}
}

ScdComparison *
scd_compare_begin(const ScdLoad *load, Snapshot snapshot, ScdSort *changes, ScdTouches *touches)
{
	const ScdDimension *dim = load->dim;
	ScdComparison *comparison = palloc(sizeof(ScdComparison));
	List *hashed = scd_positions(dim->key);
	List *others = scd_positions(dim->loaded);

	*comparison = (ScdComparison){load,
								  dim,
								  scd_compare_can_drop(load),
								  load->options.kind == SCD_LOAD_PERIODS,
								  .changes = changes,
								  .touches = touches};
	/* A version may have started with a partial row, which an event of that time then completes. */
	comparison->start_is_replay = load->options.kind != SCD_LOAD_EVENTS ||
								  !scd_marks_may_have_detail(load->writer, SCD_NEVER, 0);
	comparison->scan = scd_scope_scan(dim, load->scope, snapshot);
	comparison->join = scd_hash_join_begin(handle_pair, comparison);
	comparison->stored_key = scd_row_make(SCD_ENTRY_COLUMNS(dim));
	comparison->version_as_entry = scd_row_make(SCD_ENTRY_COLUMNS(dim));
	if (comparison->by_period)
		hashed = lappend_int(hashed, SCD_ENTRY_AT(dim));
	if (comparison->by_period || touches != NULL)
		others =
			lappend_int(others, comparison->by_period ? SCD_ENTRY_END(dim) : SCD_ENTRY_AT(dim));
	for (size_t i = 0; i < lengthof(comparison->unpacked); i++)
	{
		comparison->packers[i] = scd_entry_packer(dim, hashed, others);
		comparison->unpacked[i] = scd_entry_make(dim, NULL, load->as_of, SCD_ENTRY_PRESENT);
	}
	advance(comparison);
	return comparison;
}

int64
scd_compare_finish(ScdComparison *comparison)
{
	while (comparison->version != NULL)
	{
		scd_count_progress("reading the dimension", comparison->alive);
		(void) pass_over_version(comparison);
	}
	scd_scan_end(comparison->scan);
	scd_report_progress("comparing", comparison->load->source_rows);
	scd_hash_join_finish(comparison->join);
	return comparison->alive;
}

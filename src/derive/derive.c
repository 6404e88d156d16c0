/*
 * derive.c
 *		Keeps derived, type 0 and type1_all columns right when a key's versions change.
 *
 * The edits are laid over a window of the key's stored versions: from the anchor,
 * which is the last that starts before any edit, to the key's end. The anchor's
 * values are trusted, and the rest follow from them. So a new last version costs
 * the same however long the history is. Only if the anchor itself must change,
 * because a value that all versions share did, is the whole history read.
 */
#include "postgres.h"

#include "base/settings.h"
#include "derive/derive.h"
#include "layout/sharded.h"
#include "miscadmin.h"

typedef struct Version
{
	TimestampTz start;
	ScdRow *stored; /* NULL for a new one */
	ScdRow *row;
} Version;

typedef struct Window
{
	const ScdDeriver *deriver;
	const ScdDimension *dim;
	const ScdKeyChange *change;
	ScdTimeline stored;
	bool has_anchor;
	Version *versions; /* as they will be */
	int count;
} Window;

ScdDeriver *
scd_deriver_begin(const ScdDimension *dim, int64 revision)
{
	ScdDeriver *deriver;

	/* A coordinator writes no version. */
	if (!scd_derives(dim) || dim->is_sharded)
		return NULL;
	deriver = palloc(sizeof(ScdDeriver));
	*deriver = (ScdDeriver){.dim = dim,
							.kinds = palloc(dim->derived.count * sizeof(ScdKind *)),

							.revision = revision,
							.now = dim->is_shard ? scd_served->now : GetCurrentTimestamp(),
							.actor = scd_actor(),
							.restored = scd_row_make(dim->desc->natts)};
	for (int i = 0; i < dim->derived.count; i++)
	{
		deriver->kinds[i] = scd_kind_of(dim, &dim->derived.items[i]);
		deriver->reads_neighbours |= dim->has_history && deriver->kinds[i]->basis != SCD_BY_WRITE;
	}
	return deriver;
}

bool
scd_derive_rewrites(const ScdDeriver *deriver)
{
	for (int i = 0; i < deriver->dim->derived.count; i++)
		if (deriver->kinds[i]->rewrites)
			return deriver->dim->has_history;
	return false;
}

void
scd_derive_row(const ScdDeriver *deriver, ScdBasis basis, const ScdAround *around)
{
	for (int i = 0; i < deriver->dim->derived.count; i++)
		if (deriver->kinds[i]->basis == basis)
			deriver->kinds[i]->fill(deriver, &deriver->dim->derived.items[i], around);
}

/* The first observation of the key, if the timeline knew no earlier version. */
static const ScdObservation *
possibly_earliest(const ScdDimension *dim, const ScdKeyChange *change)
{
	for (int i = 0; dim->type0.count > 0 && i < change->count; i++)
	{
		const ScdObservation *observation = &change->observations[i];
		const List *versions = change->timeline->versions;

		if (!observation->gone)
			return versions == NIL || observation->at <= scd_row_start(dim, linitial(versions))
					   ? observation
					   : NULL;
	}
	return NULL;
}

/* SCD_FOREVER if nothing is to be done. */
static TimestampTz
first_touched(const ScdDimension *dim, const ScdKeyChange *change)
{
	const ScdObservation *earliest = possibly_earliest(dim, change);
	TimestampTz first = change->suspect_from ? *change->suspect_from : SCD_FOREVER;

	if (!dim->has_history)
		return SCD_NEVER;
	if (change->earliest && change->timeline->versions != NIL &&
		!scd_rows_equal(dim, dim->type0, change->earliest, linitial(change->timeline->versions)))
		return SCD_NEVER;
	if (earliest != NULL)
		first = Min(first, earliest->at);
	for (int i = change->from; i < change->edits->count; i++)
	{
		const ScdEdit *edit = &change->edits->items[i];

		if (edit->before)
			first = Min(first, scd_row_start(dim, edit->before));
		if (edit->after)
			first = Min(first, scd_row_start(dim, edit->after));
	}
	return first;
}

static void
read_stored(Window *window, TimestampTz first)
{
	const ScdKeyChange *change = window->change;
	const ScdDeriver *deriver = window->deriver;
	List *backward = NIL;
	ScdRow *version;

	window->has_anchor = false;
	window->stored.versions = change->timeline ? change->timeline->versions : change->versions;
	if (change->knows_versions ||
		(change->timeline && (window->stored.versions == NIL || !deriver->reads_neighbours)))
		return;

	scd_table_seek(deriver->table, change->key, SCD_FOREVER, BackwardScanDirection,
				   deriver->snapshot);
	while (!window->has_anchor && (version = scd_table_next(deriver->table)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		backward = lappend(backward, version);
		window->has_anchor = scd_row_start(window->dim, version) < first;
	}
	window->stored.versions = NIL;
	for (int i = list_length(backward) - 1; i >= 0; i--)
		window->stored.versions = lappend(window->stored.versions, list_nth(backward, i));
}

static int
compare_starts(const void *a, const void *b)
{
	return timestamptz_cmp_internal(((const Version *) a)->start, ((const Version *) b)->start);
}

static void
lay_edits_over(Window *window)
{
	const ScdDimension *dim = window->dim;
	const ScdKeyChange *change = window->change;
	int nstored = list_length(window->stored.versions);
	Version *versions = palloc((nstored + change->edits->count - change->from) * sizeof(Version));
	int count = nstored;

	for (int i = 0; i < nstored; i++)
	{
		ScdRow *stored = list_nth(window->stored.versions, i);

		versions[i] = (Version){scd_row_start(dim, stored), stored, stored};
	}
	for (int i = change->from; i < change->edits->count; i++)
	{
		const ScdEdit *edit = &change->edits->items[i];

		if (edit->before && scd_rows_equal(dim, dim->key, edit->before, change->key))
		{
			Version wanted = {scd_row_start(dim, edit->before)};
			Version *edited = bsearch(&wanted, versions, nstored, sizeof(Version), compare_starts);

			if (edited != NULL)
				edited->row = NULL;
		}
		if (edit->after)
			versions[count++] =
				(Version){scd_row_start(dim, edit->after), edit->before, edit->after};
	}

	window->versions = versions;
	window->count = 0;
	for (const Version *version = versions; version < versions + count; version++)
	{
		if (version->row == NULL)
			continue;
		versions[window->count] = *version;
		if (version->row == version->stored)
			versions[window->count].row = scd_row_copy(version->stored, dim->desc->natts);
		window->count++;
	}
	qsort(versions, window->count, sizeof(Version), compare_starts);
}

/* Without history a row passes through the observations that are newer than it. */
static List *
states_of_only_row(const Window *window)
{
	const ScdKeyChange *change = window->change;
	ScdRow *stored = window->versions->stored;
	List *states = stored && window->stored.versions != NIL ? list_make1(stored) : NIL;

	for (int i = 0; i < change->count; i++)
		if (scd_timeline_next_instant(change->timeline, change->observations[i].at) == SCD_FOREVER)
			states =
				change->observations[i].gone ? NIL : lappend(states, change->observations[i].row);
	return states;
}

static const ScdRow *
earliest_values(const Window *window, const List *states)
{
	const ScdObservation *observation = possibly_earliest(window->dim, window->change);
	const Version *first = window->versions;

	if (window->change->earliest != NULL)
		return window->change->earliest;
	if (window->change->count > 0 && states != NIL)
		return linitial(states);
	if (observation != NULL && observation->at <= first->start)
		return observation->row;
	return first->stored || window->stored.versions == NIL ? first->row
														   : linitial(window->stored.versions);
}

/* Column by column, because one may read what another has set in any version. */
static void
fill_values(const Window *window, ScdBasis basis)
{
	const ScdDimension *dim = window->dim;
	const Version *versions = window->versions;
	ScdAround around = {.last = versions[window->count - 1].row,
						.namesakes = window->stored.versions,
						.replaced = dim->has_history ? NIL : states_of_only_row(window)};

	around.earliest = earliest_values(window, around.replaced);
	for (int column = 0; column < dim->derived.count; column++)
	{
		const ScdKind *kind = window->deriver->kinds[column];

		if (kind->basis != basis)
			continue;
		for (int i = window->has_anchor && basis == SCD_BY_PREVIOUS; i < window->count; i++)
		{
			around.row = versions[i].row;
			around.stored = versions[i].stored;
			around.previous = i > 0 ? versions[i - 1].row : NULL;
			kind->fill(window->deriver, &dim->derived.items[column], &around);
		}
	}
}

static bool
changes(const Window *window, const Version *version)
{
	return version->stored == NULL ||
		   !scd_rows_identical(window->dim, version->stored, version->row);
}

static void
stamp(const Window *window, int index)
{
	const ScdDimension *dim = window->dim;
	ScdAround around = {.row = window->versions[index].row,
						.stored = window->versions[index].stored,
						.next = index + 1 < window->count ? window->versions[index + 1].row : NULL};
	TimestampTz end = scd_row_end(dim, around.row);

	if (end != SCD_FOREVER)
		around.ended_here = scd_timeline_version_at(&window->stored, scd_time_before(dim, end));
	if (around.ended_here && scd_row_end(dim, around.ended_here) != end)
		around.ended_here = NULL;
	scd_derive_row(window->deriver, SCD_BY_WRITE, &around);
}

static void
replace_edits(const Window *window)
{
	ScdEdits *edits = window->change->edits;
	int count = edits->count;

	/* Backward, so that a version's end finds out who started the next. */
	for (int i = window->count - 1; i >= 0; i--)
		if (changes(window, &window->versions[i]))
			stamp(window, i);
		else
			window->versions[i].start = SCD_FOREVER;

	edits->count = window->change->from;
	for (int i = edits->count; i < count; i++)
		if (edits->items[i].after == NULL)
			edits->items[edits->count++] = edits->items[i];
	for (int i = 0; i < window->count; i++)
		if (window->versions[i].start != SCD_FOREVER)
			scd_edits_add(edits, window->versions[i].stored, window->versions[i].row);
}

static void
open_window(Window *window, TimestampTz first)
{
	read_stored(window, first);
	lay_edits_over(window);
	if (window->count > 0)
		fill_values(window, SCD_BY_KEY);
}

void
scd_derive(const ScdDeriver *deriver, ScdKeyChange change)
{
	Window window = {deriver, deriver->dim, &change, .stored.dim = deriver->dim};
	TimestampTz first = first_touched(deriver->dim, &change);

	if (first == SCD_FOREVER)
		return;
	open_window(&window, first);
	if (window.has_anchor && changes(&window, window.versions))
		open_window(&window, SCD_NEVER);
	if (window.count == 0)
		return;
	fill_values(&window, SCD_BY_PREVIOUS);
	replace_edits(&window);
	pfree(window.versions);
}

/*
 * In a restore, past rows come back with the values that they had, which were right
 * then. Only the columns that tell of the last write move on, so that whoever reads
 * changes by them sees the restore.
 */
ScdRow *
scd_derive_restored(const ScdDeriver *deriver, const ScdRow *stored, const ScdRow *past)
{
	const ScdDimension *dim = deriver->dim;
	ScdAround around = {.row = deriver->restored};

	memcpy(around.row->values, past->values, dim->desc->natts * sizeof(Datum));
	memcpy(around.row->isnull, past->isnull, dim->desc->natts * sizeof(bool));
	for (int i = 0; stored != NULL && i < dim->derived.count; i++)
		if (deriver->kinds[i]->tells_write ||
			(deriver->kinds[i]->lasts && past->isnull[dim->derived.items[i].position]))
			scd_row_take(around.row, stored, (ScdColumnList){1, &dim->derived.items[i].position});
	if (stored == NULL || !scd_rows_identical(dim, stored, around.row))
		for (int i = 0; i < dim->derived.count; i++)
			if (deriver->kinds[i]->tells_write)
				deriver->kinds[i]->fill(deriver, &dim->derived.items[i], &around);
	return around.row;
}

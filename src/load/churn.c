/*
 * churn.c
 *		max_change_fraction: refuses a load that gives too many keys a new version.
 *
 * Each batch is judged before it is written, so a faulty load stops at the limit.
 * The open keys are counted only as far as it takes to allow the changes so far,
 * which spares a small load a scan of the whole dimension.
 */
#include "postgres.h"

#include "load/stages.h"
#include "scope/scope.h"
#include "shard/call.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#define NAMED_COLUMNS 3

struct ScdChurn
{
	const ScdLoad *load;
	const ScdDimension *dim;
	MemoryContext context;
	ScdColumnList columns; /* those that make a version; without history, all values */
	int64 *keys_by_column;
	int64 changed;

	ScdScan *scan;
	int64 open;

	/* The last key whose part was decided. A large key's edits span batches. */
	MemoryContext key_context;
	ScdRow *key;
};

ScdChurn *
scd_churn_begin(const ScdLoad *load)
{
	ScdChurn *churn;

	if (load->options.max_change_fraction < 0 || load->options.max_change_fraction == 1)
		return NULL;
	churn = palloc0(sizeof(ScdChurn));
	churn->load = load;
	churn->dim = load->dim;
	churn->context = CurrentMemoryContext;
	churn->columns = load->dim->has_history ? load->dim->type2 : load->dim->loaded;
	churn->keys_by_column = palloc0(churn->columns.count * sizeof(int64));
	churn->key_context = AllocSetContextCreate(churn->context, "scd churn", ALLOCSET_SMALL_SIZES);
	return churn;
}

void
scd_churn_end(ScdChurn *churn)
{
	if (churn != NULL && churn->scan != NULL)
		scd_scan_end(churn->scan);
}

static bool
counts_as_open(const ScdChurn *churn, const ScdRow *version)
{
	return version != NULL && scd_row_is_open(churn->dim, version) &&
		   scd_scope_covers(churn->load->scope, version, NULL) &&
		   !scd_is_member(churn->load->writer, version);
}

/* A version that is rewritten counts as new, unless backfill only fills its nulls. */
static bool
makes_version(const ScdChurn *churn, const ScdEdit *edit)
{
	for (int i = 0; edit->before && edit->after && i < churn->columns.count; i++)
	{
		int position = churn->columns.positions[i];

		if (!scd_rows_equal_at(churn->dim, position, edit->before, edit->after) &&
			(churn->load->options.backfill.isnull || !edit->before->isnull[position]))
			return true;
	}
	return edit->before == NULL;
}

static void
count_edit(ScdChurn *churn, const ScdEdit *edit)
{
	const ScdDimension *dim = churn->dim;
	const ScdRow *former = edit->before;
	const ScdRow *last;
	MemoryContext caller;

	if (!makes_version(churn, edit) ||
		(churn->key != NULL && scd_rows_equal(dim, dim->key, churn->key, edit->after)))
		return;
	caller = MemoryContextSwitchTo(churn->key_context);
	MemoryContextReset(churn->key_context);
	churn->key = scd_row_project(dim, edit->after, dim->key);
	MemoryContextSwitchTo(caller);
	last = scd_version_from(churn->load->writer, edit->after, SCD_FOREVER);
	if (!counts_as_open(churn, last))
		return;
	churn->changed++;
	if (former == NULL)
		former =
			scd_version_from(churn->load->writer, edit->after, scd_row_start(dim, edit->after));
	for (int i = 0; i < churn->columns.count; i++)
		churn->keys_by_column[i] += !scd_rows_equal_at(dim, churn->columns.positions[i],
													   former ? former : last, edit->after);
}

/* Uses up the counts. NULL if no column differs. */
static char *
list_columns(ScdChurn *churn)
{
	int64 *keys = churn->keys_by_column;
	char *list = NULL;

	for (int named = 0; named < Min(NAMED_COLUMNS, churn->columns.count); named++)
	{
		int most = 0;

		for (int i = 1; i < churn->columns.count; i++)
			most = keys[i] > keys[most] ? i : most;
		if (keys[most] > 0)
			list = psprintf("%s%s\"%s\" in %lld", list ? list : "", list ? ", " : "",
							churn->dim->columns[churn->columns.positions[most]].name,
							(long long) keys[most]);
		keys[most] = 0;
	}
	return list;
}

static void
refuse(ScdChurn *churn)
{
	const char *columns = list_columns(churn);

	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("the load would change at least %lld of the %lld open keys of dimension %s",
				   (long long) churn->changed, (long long) churn->open, churn->dim->name),
			columns ? errdetail("The columns that differ most often: %s.", columns) : 0,
			errhint("If those changes are real, raise max_change_fraction from %g.",
					churn->load->options.max_change_fraction));
}

static bool
is_over_limit(const ScdChurn *churn)
{
	return churn->changed > 0 &&
		   (churn->open == 0 || (double) churn->changed / (double) churn->open >
									churn->load->options.max_change_fraction);
}

/* False if all are counted. */
static bool
count_next_version(ScdChurn *churn)
{
	const ScdRow *version;

	if (churn->scan == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(churn->context);

		churn->scan = scd_scope_scan(churn->dim, churn->load->scope, GetActiveSnapshot());
		MemoryContextSwitchTo(caller);
	}
	version = scd_scan_next(churn->scan);
	churn->open += counts_as_open(churn, version);
	return version != NULL;
}

void
scd_churn_judge(ScdChurn *churn, const ScdEdits *edits)
{
	for (int i = 0; i < edits->count; i++)
		count_edit(churn, &edits->items[i]);
	while (!scd_is_part(churn->load) && is_over_limit(churn))
		if (!count_next_version(churn))
			refuse(churn);
}

static char *
tally_name(const ScdChurn *churn, int column)
{
	return psprintf("changed %s", churn->dim->columns[churn->columns.positions[column]].name);
}

void
scd_churn_tally(ScdChurn *churn, JsonbParseState **tally)
{
	while (count_next_version(churn))
		CHECK_FOR_INTERRUPTS();
	scd_member_add(tally, "changed", churn->changed);
	scd_member_add(tally, "open", churn->open);
	for (int i = 0; i < churn->columns.count; i++)
		scd_member_add(tally, tally_name(churn, i), churn->keys_by_column[i]);
}

void
scd_churn_judge_tallies(ScdChurn *churn, const List *tallies)
{
	churn->changed = scd_answers_sum(tallies, "changed");
	churn->open = scd_answers_sum(tallies, "open");
	for (int i = 0; i < churn->columns.count; i++)
		churn->keys_by_column[i] = scd_answers_sum(tallies, tally_name(churn, i));
	if (is_over_limit(churn))
		refuse(churn);
}

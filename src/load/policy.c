/*
 * policy.c
 *		Which of a key's observations a load lets through to the timeline.
 *
 * Each is judged against the history as stored before the load, in this order:
 * scope, rank, the dimension's constraints, pruned marks, lateness, correction.
 */
#include "postgres.h"

#include "layout/position.h"
#include "load/stages.h"
#include "source/intake.h"
#include "timeline/carry.h"

/* A snapshot may always lack this many keys, unless it is empty. */
#define FEW_ABSENCES 10

static const char *
describe_clash(const ScdDimension *dim, int position)
{
	return position == SCD_PRESENCE ? "in whether the key is gone"
									: psprintf("in column \"%s\"", dim->columns[position].name);
}

void
scd_policy_require_agreement(const ScdLoad *load, const ScdObservation *first,
							 const ScdObservation *second)
{
	const ScdDimension *dim = load->dim;
	int clash;

	if (scd_covers_all_keys(&load->options) &&
		scd_observation_time(first) != scd_observation_time(second))
		ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
				errmsg("the snapshot has more than one row for a key"),
				errdetail("Key %s has the times %s and %s.", scd_row_key_text(dim, first->row),
						  scd_time_text(scd_observation_time(first)),
						  scd_time_text(scd_observation_time(second))),
				errhint("Keep one row per key, or load change events with mode => 'upsert'."));
	clash = scd_observation_clash(dim, first, second, dim->loaded, SCD_LEVEL);
	if (clash != SCD_NO_COLUMN)
		ereport(
			ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
			errmsg("the source has different rows for the same key and time"),
			errdetail("Key %s has rows at %s that differ %s.", scd_row_key_text(dim, first->row),
					  scd_time_text(scd_observation_time(second)), describe_clash(dim, clash)),
			errhint("Remove the duplicate, give each row its time with \"effective\", or name a "
					"column that ranks such rows with \"tiebreak\"."));
}

void
scd_policy_check_absences(const ScdLoad *load, int64 absent, int64 alive, bool exact)
{
	bool of_versions = load->options.kind == SCD_LOAD_PERIODS;
	const char *things = of_versions ? "versions" : "live keys";

	if (scd_is_part(load))
		return;
	/* Without history, a late snapshot removes nothing, unless its absences are postponed. */
	if (!load->dim->has_history && load->options.kind == SCD_LOAD_SNAPSHOT &&
		load->as_of < load->newest_snapshot)
		return;
	if (absent > 0 && load->keyless > 0)
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg(
				"the %s lacks %s%lld of the %s of dimension %s, which its bad rows may stand for",
				of_versions ? "source" : "snapshot", exact ? "" : "at least ", (long long) absent,
				things, load->dim->name),
			errdetail(
				"The key%s could not be read in %lld of the source's rows. The first bad row: %s.",
				load->options.as_of_column ? " or the snapshot" : "", (long long) load->keyless,
				load->first_rejection),
			errhint("Mend those rows, or leave them out with a query."));
	/* A product could round below the count: 0.29 * 100 is less than 29. */
	if (absent > (load->source_rows == 0 ? 0 : FEW_ABSENCES) &&
		(double) absent / (double) alive > load->options.max_delete_fraction)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the snapshot lacks %s%lld of the %lld %s of dimension %s",
					   exact ? "" : "at least ", (long long) absent, (long long) alive, things,
					   load->dim->name),
				errdetail("It has %lld %s, and is probably truncated.",
						  (long long) load->source_rows, load->source_rows == 1 ? "row" : "rows"),
				errhint("If those %s are really gone, raise max_delete_fraction from %g; 1 turns "
						"this check off.",
						of_versions ? "versions" : "keys", load->options.max_delete_fraction));
}

void
scd_policy_postpone(const ScdLoad *load, TimestampTz newest, ScdObservation *observation)
{
	const ScdDimension *dim = load->dim;

	scd_observation_set_time(dim, observation, Max(load->as_of, newest + (newest != SCD_FOREVER)));
	observation->tiebreak.isnull = true;
	observation->leaves_mark = false;
	for (int i = 0; observation->givers != NULL && i < dim->desc->natts; i++)
		if (scd_observation_gives(dim, observation, i))
			observation->givers->of[i] = scd_observation_rank(dim, observation, SCD_PRESENCE);
}

/* What the intake could not judge while columns were missing. */
static const ScdFault *
fault_of_completed(const ScdLoad *load, const ScdTimeline *timeline,
				   const ScdObservation *observation)
{
	const ScdDimension *dim = load->dim;
	const ScdRow *row = observation->row;
	/* A replay keeps type 1 values, which may have moved the key since. */
	const ScdFault *outside = load->scope == NULL || scd_timeline_replays(timeline, observation)
								  ? NULL
								  : scd_scoping_fault_of_row(load, row, NULL);

	if (outside != NULL)
		return outside;
	for (int i = 0; i < dim->loaded.count; i++)
		if (row->isnull[dim->loaded.positions[i]] &&
			dim->columns[dim->loaded.positions[i]].not_null)
			return scd_null_fault(dim->columns[dim->loaded.positions[i]].name);
	return load->checks ? scd_checks_fault(load->checks, row, NULL) : NULL;
}

static bool
changes_a_row(const ScdTimeline *timeline, const ScdObservation *observation)
{
	ScdTimelineEdits trial = {0};

	scd_timeline_apply(timeline, observation, 1, &trial);
	return trial.versions.count > 0;
}

/* A type 0 value counts only if it would be taken. */
static bool
is_as_stored(const ScdTimeline *timeline, const ScdObservation *observation)
{
	const ScdDimension *dim = timeline->dim;
	const ScdRow *stored = scd_timeline_version_at(timeline, observation->at);
	const ScdRow *type0;

	if (!scd_timeline_agrees(timeline, observation))
		return false;
	if (observation->gone)
		return true;
	type0 = scd_history_type0(timeline->context, observation, 1);
	return scd_rows_equal(dim, dim->type1, observation->row, stored) &&
		   (type0 == NULL || scd_rows_equal(dim, dim->type0, type0, stored));
}

static bool
admit_late(ScdLoad *load, const ScdObservation *observation, TimestampTz next)
{
	if (load->options.late == SCD_POLICY_ERROR)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("a source row for dimension %s is late", load->dim->name),
				errdetail("Key %s is observed at %s, but its state at %s is known already.",
						  scd_row_key_text(load->dim, observation->row),
						  scd_time_text(scd_observation_time(observation)), scd_time_text(next)),
				errhint("Give late => 'splice' to fit it into the history, or 'skip' to drop it."));
	load->late++;
	return load->options.late == SCD_POLICY_ACCEPT;
}

static void
report_correction(const ScdDimension *dim, const ScdObservation *observation, int clash)
{
	ereport(
		ERROR, errcode(ERRCODE_DATA_EXCEPTION),
		errmsg("the source contradicts the history of dimension %s", dim->name),
		errdetail("Key %s at %s differs from what was recorded for that time %s.",
				  scd_row_key_text(dim, observation->row),
				  scd_time_text(scd_observation_time(observation)), describe_clash(dim, clash)),
		errhint(
			"Give corrections => 'apply' to rewrite the history, or 'skip' to keep it.%s",
			!observation->tiebreak.isnull && scd_tiebreak_is_position(observation->tiebreak.value)
				? " If the events' positions do not tell their order, name a column that does in \"tiebreak\"."
				: ""));
}

/* How an observation stands to what was known of its instant. */
typedef struct Standing
{
	const ScdObservation *stored; /* NULL if the instant is new */
	int clash;					  /* where it contradicts that, and nothing decides */
	bool overrules;				  /* it contradicts that, with a higher tiebreak */
	bool differs;				  /* also by being later in the grain, or by giving more columns */
} Standing;

/* The type 2 columns, but for those that nobody has recorded yet. */
static ScdColumnList
contested_columns(const ScdLoad *load, const Bitmapset *excused)
{
	ScdColumnList type2 = load->dim->type2;
	ScdColumnList contested;

	if (excused == NULL && load->added_columns == 0)
		return type2;
	contested = (ScdColumnList){0, palloc(type2.count * sizeof(int))};
	for (int i = 0; i < type2.count; i++)
		if (!bms_is_member(type2.positions[i], excused) &&
			type2.positions[i] < load->dim->desc->natts - load->added_columns)
			contested.positions[contested.count++] = type2.positions[i];
	return contested;
}

static Standing
standing_of(const ScdLoad *load, const ScdTimeline *timeline, ScdObservation *observation,
			const ScdObservation *stored)
{
	const ScdDimension *dim = load->dim;
	Standing standing = {stored, SCD_NO_COLUMN};
	ScdColumnList columns;

	if (stored == NULL || !dim->has_history || scd_timeline_agrees(timeline, observation))
		return standing;
	if (scd_scoping_moved_from(load, timeline, observation) != NULL)
		return (Standing){stored, SCD_NO_COLUMN, .differs = true};
	columns = contested_columns(load, scd_backfill_excuse(timeline, observation, stored));
	standing.clash = scd_observation_clash(dim, observation, stored, columns, SCD_LEVEL);
	standing.overrules = scd_observation_clash(dim, observation, stored, columns,
											   SCD_AHEAD_BY_TIEBREAK) != SCD_NO_COLUMN;
	standing.differs =
		standing.clash != SCD_NO_COLUMN || standing.overrules ||
		scd_observation_clash(dim, observation, stored, columns, SCD_AHEAD) != SCD_NO_COLUMN;
	return standing;
}

static void
refuse_pruned(ScdLoad *load, const ScdObservation *observation, TimestampTz time)
{
	scd_refuse_entry(
		load, observation->row,
		scd_fault(ERRCODE_DATA_EXCEPTION,
				  psprintf("a change at %s is older than the marks that scd_prune has kept, "
						   "which begin at %s",
						   scd_time_text(time),
						   scd_time_text(scd_times(load->writer)->marks_before)),
				  "Its place in the history can no longer be told; leave the row out."));
}

static bool
admit(ScdLoad *load, const ScdObservation *observation, Standing standing, TimestampTz next)
{
	if ((standing.stored == NULL || standing.differs) && next != SCD_FOREVER &&
		!admit_late(load, observation, next))
		return false;
	if (standing.clash != SCD_NO_COLUMN && load->options.corrections == SCD_POLICY_ERROR)
		report_correction(load->dim, observation, standing.clash);
	load->corrections += standing.clash != SCD_NO_COLUMN || standing.overrules;
	return standing.clash == SCD_NO_COLUMN || load->options.corrections == SCD_POLICY_ACCEPT;
}

/*
 * A row with its own time always leaves a mark. A snapshot's time stands for its
 * rows, if they are whole and cannot leave its scope. Any other row at as_of is remembered only for a change.
 * Returns false if the observation would leave no trace.
 */
static bool
choose_mark(const ScdLoad *load, const ScdTimeline *timeline, ScdObservation *observation,
			const ScdObservation *stored)
{
	ScdLoadKind kind = load->options.kind;

	if (kind == SCD_LOAD_SNAPSHOT && scd_rows_leave_marks(load))
		observation->leaves_mark = true;
	observation->leaves_mark |= !observation->tiebreak.isnull;
	if (scd_rows_share_times(&load->options))
		observation->leaves_mark |= observation->givers != NULL || (stored && stored->givers);
	if (observation->leaves_mark)
		return true;
	if (is_as_stored(timeline, observation))
		return false;
	observation->leaves_mark =
		kind == SCD_LOAD_UPSERT ||
		(kind == SCD_LOAD_DATED_SNAPSHOT && (!load->dim->has_history || stored != NULL ||
											 !scd_timeline_agrees(timeline, observation)));
	return true;
}

static void
judge(ScdLoad *load, ScdCarry *carry, ScdObservation *observation, const ScdObservation *stored)
{
	const ScdTimeline *timeline = carry->timeline;
	TimestampTz time = scd_observation_time(observation);
	TimestampTz next = scd_timeline_next_instant(timeline, observation->at);
	Standing standing = standing_of(load, timeline, observation, stored);
	bool is_partial = observation->givers != NULL;
	int64 elapsed = observation->elapsed;
	Bitmapset *own =
		scd_carry_complete(carry, observation, stored,
						   standing.differs || next == SCD_FOREVER || !load->dim->has_history);
	const ScdFault *fault =
		is_partial && !observation->gone ? fault_of_completed(load, timeline, observation) : NULL;

	if (fault == NULL && load->scope != NULL && !observation->gone)
		fault = scd_scoping_fault_of_late_move(load, timeline, observation->at);
	if (scd_rows_share_times(&load->options) && observation->givers != NULL)
		observation->givers->snapshot = Max(observation->givers->snapshot, elapsed);
	if (fault != NULL)
		scd_refuse_entry(load, observation->row, fault);
	else if (time < scd_times(load->writer)->marks_before)
	{
		if (changes_a_row(timeline, observation))
			refuse_pruned(load, observation, time);
	}
	else if (admit(load, observation, standing, next) &&
			 choose_mark(load, timeline, observation, stored))
		scd_carry_add(carry, observation, own);
}

int
scd_policy_apply(ScdLoad *load, ScdHistory *history, ScdObservation **observations, int count)
{
	ScdTimeline *timeline = &history->timeline;
	ScdCarry carry = scd_carry_begin(timeline, *observations, count);

	for (ScdObservation *next = *observations; next < *observations + count; next++)
	{
		ScdObservation stored;

		CHECK_FOR_INTERRUPTS();
		scd_carry_until(&carry, next->at);
		if (next->gone && scd_scoping_lies_elsewhere(load, timeline, next->at))
			continue;
		if (!scd_timeline_knows(timeline, next->at))
		{
			judge(load, &carry, next, NULL);
			continue;
		}
		stored = scd_timeline_recall(timeline, next->at);
		if (scd_covers_all_keys(&load->options))
			scd_scoping_bridge_move(load, timeline, next, &stored);
		if (stored.givers != NULL ||
			scd_observation_lead(load->dim, next, &stored, SCD_PRESENCE) != SCD_BEHIND)
			judge(load, &carry, next, &stored);
	}
	scd_carry_until(&carry, SCD_FOREVER);
	*observations = carry.observations;
	return carry.count;
}

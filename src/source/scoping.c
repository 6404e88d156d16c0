/*
 * scoping.c
 *		What a scope means for the rows of a load.
 */
#include "postgres.h"

#include "source/intake.h"
#include "source/load.h"

static Bitmapset *
columns_not_given(const ScdDimension *dim, const ScdRow *entry)
{
	Bitmapset *columns = scd_entry_kept(dim, entry);

	for (int i = 0; scd_entry_kind(dim, entry) == SCD_ENTRY_GONE && i < dim->loaded.count; i++)
		columns = bms_add_member(columns, dim->loaded.positions[i]);
	return columns;
}

ScdFault *
scd_scoping_fault_of_row(const ScdLoad *load, const ScdRow *entry, const Bitmapset *unknown)
{
	const ScdDimension *dim = load->dim;
	ScdColumnList columns = ((const ScdCell *) linitial(load->scope->cells))->columns;
	StringInfoData values;

	if (scd_scope_covers(load->scope, entry, unknown))
		return NULL;
	initStringInfo(&values);
	for (int i = 0; i < columns.count; i++)
	{
		const ScdColumn *column = &dim->columns[columns.positions[i]];

		appendStringInfo(&values, "%s\"%s\" is %s", i ? ", " : "", column->name,
						 entry->isnull[columns.positions[i]]
							 ? "null"
							 : scd_value_text(column->type, entry->values[columns.positions[i]]));
	}
	return scd_fault(ERRCODE_CHECK_VIOLATION,
					 psprintf("the row lies outside the scope: %s", values.data),
					 "Leave the row out with a query, or widen the scope.");
}

ScdFault *
scd_scoping_fault(const ScdLoad *load, const ScdRow *entry)
{
	return scd_scoping_fault_of_row(load, entry, columns_not_given(load->dim, entry));
}

bool
scd_scoping_lies_elsewhere(const ScdLoad *load, const ScdTimeline *timeline, TimestampTz at)
{
	const ScdRow *version;

	/* An event may arrive before the one that moved its key. */
	if (load->scope == NULL ||
		(scd_rows_have_times(&load->options) && !scd_covers_all_keys(&load->options)))
		return false;
	version = scd_timeline_version_at(timeline, at);
	return version != NULL && !scd_scope_covers(load->scope, version, NULL);
}

const ScdRow *
scd_scoping_moved_from(const ScdLoad *load, const ScdTimeline *timeline,
					   const ScdObservation *observation)
{
	const ScdRow *left;

	if (load->scope == NULL || observation->gone ||
		scd_timeline_version_at(timeline, observation->at) != NULL)
		return NULL;
	left = scd_timeline_version_at(timeline, scd_time_before(load->dim, observation->at));
	return left != NULL && !scd_scope_covers(load->scope, left, NULL) ? left : NULL;
}

void
scd_scoping_bridge_move(const ScdLoad *load, const ScdTimeline *timeline,
						ScdObservation *observation, const ScdObservation *stored)
{
	const ScdDimension *dim = load->dim;
	const ScdRow *left = scd_scoping_moved_from(load, timeline, observation);
	ScdRow *whole;

	if (left == NULL)
		return;
	whole = scd_row_copy(observation->row, dim->desc->natts);
	for (int i = 0; i < dim->loaded.count; i++)
		if (!scd_observation_gives(dim, observation, dim->loaded.positions[i]))
			scd_row_take(whole, left, (ScdColumnList){1, &dim->loaded.positions[i]});
	if (!scd_scope_covers(load->scope, whole, NULL))
		return;
	scd_row_take(observation->row, whole, dim->loaded);
	observation->givers = NULL;
	observation->elapsed = Max(observation->elapsed, stored->elapsed);
}

/* The other scope may only have lost the key to this one, but its absence is stored as a deletion. */
ScdFault *
scd_scoping_fault_of_late_move(const ScdLoad *load, const ScdTimeline *timeline, TimestampTz at)
{
	TimestampTz next = scd_timeline_next_instant(timeline, at);

	if (next == SCD_FOREVER || !scd_covers_all_keys(&load->options) ||
		!scd_scoping_lies_elsewhere(load, timeline, at) ||
		scd_timeline_version_at(timeline, next) != NULL ||
		scd_timeline_has_snapshot_at(timeline, next))
		return NULL;
	return scd_fault(
		ERRCODE_DATA_EXCEPTION,
		psprintf("the key comes from another scope, in which it ends later, at %s",
				 scd_time_text(next)),
		"If it only moved, take that end back with scd_retract, and load again. "
		"If it really went then, first load its row with \"effective\", as an upsert.");
}

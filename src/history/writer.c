/*
 * writer.c
 *		Opens, reads, writes and audits the stores of a dimension.
 */
#include "postgres.h"

#include "history/history.h"
#include "history/writer.h"
#include "link/links.h"
#include "storage/scan.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

ScdWriter *
scd_writer_begin(const ScdDimension *dim, ScdWriting writing, ScdTrail *trail)
{
	ScdWriter *writer = palloc0(sizeof(ScdWriter));

	writer->dim = dim;
	writer->writing = writing;
	writer->context = CurrentMemoryContext;
	writer->trail = trail;
	writer->snapshot = writing == SCD_WRITE_NOTHING || writing == SCD_WRITE_TRANSITION
						   ? GetActiveSnapshot()
						   : SnapshotSelf;
	if (writing == SCD_WRITE_ROWS)
		writer->times = dim->shared_times;
	else
	{
		writer->times = palloc0(sizeof(ScdSharedTimes));
		writer->deriver = scd_deriver_begin(dim, trail ? trail->revision : SCD_DRY_RUN);
		writer->links = scd_links_of(dim);
		writer->follows_parents = writer->links.is_child && writing != SCD_WRITE_QUIETLY;
		writer->moves = writing != SCD_WRITE_NOTHING ? scd_moves_begin(dim) : NULL;
	}
	if (writing == SCD_WRITE_TRANSITION)
	{
		writer->nets = scd_nets_begin(dim);
		writer->transition = scd_transition_begin(trail, SCD_TABLE_DIMENSION, SCD_FIRE_ALL);
	}
	return writer;
}

ScdTrail *
scd_writer_begin_revision(ScdWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->context);

	writer->trail = scd_trail_begin(writer->dim);
	MemoryContextSwitchTo(caller);
	if (writer->deriver != NULL)
		writer->deriver->revision = writer->trail->revision;
	return writer->trail;
}

void
scd_writer_close(ScdWriter *writer)
{
	for (int i = 0; i < SCD_STORES; i++)
	{
		if (writer->tables[i] != NULL)
			scd_table_close(writer->tables[i]);
		writer->tables[i] = NULL;
	}
	if (writer->lookup != NULL)
		scd_parents_end(writer->lookup);
	writer->lookup = NULL;
}

void
scd_writer_flush(ScdWriter *writer)
{
	scd_writer_close(writer);
	scd_transition_write(writer->transition);
	(void) scd_nets_finish(writer->nets, writer->trail, false);
	writer->nets = NULL;
}

static ScdFiring
firing_of(const ScdWriter *writer)
{
	if (writer->writing == SCD_WRITE_BATCHES)
		return SCD_FIRE_ALL;
	return writer->writing == SCD_WRITE_OBSERVED ? SCD_FIRE_OBSERVERS : SCD_FIRE_CONSTRAINTS;
}

ScdTable *
scd_writer_table(ScdWriter *writer, ScdTableKind kind)
{
	ScdTable **table = &writer->tables[scd_store_index(kind)];

	if (*table == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->context);

		*table =
			scd_table_open(writer->dim, kind,
						   kind == SCD_TABLE_DIMENSION ? firing_of(writer) : SCD_FIRE_CONSTRAINTS);
		if (writer->writing == SCD_WRITE_ROWS)
		{
			(*table)->in_statement = true;
			(*table)->trusts_periods =
				writer->dim->versions_dml || OidIsValid(writer->dim->live_table);
		}
		MemoryContextSwitchTo(caller);
	}
	(*table)->follows_live = writer->follows_live;
	return *table;
}

ScdRow *
scd_writer_seek(ScdWriter *writer, ScdTableKind kind, const ScdRow *like, TimestampTz at,
				ScanDirection direction)
{
	ScdTable *table = scd_writer_table(writer, kind);
	bool is_netted = writer->writing == SCD_WRITE_TRANSITION && kind != SCD_TABLE_DIMENSION;

	if (writer->is_empty[scd_store_index(kind)])
		return NULL;
	scd_table_seek(table, like, at, direction, is_netted ? SnapshotSelf : writer->snapshot);
	return scd_table_next(table);
}

ScdScan *
scd_writer_rows(ScdWriter *writer, ScdTableKind kind)
{
	Relation table = scd_writer_table(writer, kind)->rel;

	return scd_scan_begin(RelationGetRelid(table), RelationGetDescr(table), GetActiveSnapshot());
}

void
scd_writer_skip_empty(ScdWriter *writer, bool skip)
{
	static const ScdTableKind looked_up[] = {SCD_TABLE_DIMENSION, SCD_TABLE_MARKS};

	for (size_t i = 0; i < lengthof(looked_up); i++)
		writer->is_empty[scd_store_index(looked_up[i])] =
			skip && scd_table_is_empty(scd_writer_table(writer, looked_up[i]));
}

static void
audit(const ScdWriter *writer, ScdTableKind kind, const ScdEdit *edits, int count)
{
	for (int i = 0; kind == SCD_TABLE_DIMENSION && writer->moves != NULL && i < count; i++)
		scd_moves_add(writer->moves, &edits[i], writer->follows_parents);
	if (writer->nets != NULL)
		scd_nets_add(writer->nets, kind, edits, count);
	else if (writer->trail != NULL)
		scd_trail_record(writer->trail, kind, edits, count);
}

void
scd_writer_audit(ScdWriter *writer, const ScdRow *before, const ScdRow *after)
{
	audit(writer, SCD_TABLE_DIMENSION,
		  &(ScdEdit){unconstify(ScdRow *, before), unconstify(ScdRow *, after)}, 1);
}

void
scd_writer_put_back(ScdWriter *writer, ScdRow *before, ScdRow *after)
{
	ScdEdit insertion = {NULL, after};

	scd_table_write(scd_writer_versions(writer), &insertion, 1);
	scd_writer_audit(writer, before, insertion.after);
}

void
scd_writer_remove_in_query(ScdWriter *writer, ScdRow *version)
{
	scd_table_remove_in_query(scd_writer_versions(writer), version);
	scd_writer_audit(writer, version, NULL);
}

void
scd_writer_write(ScdWriter *writer, ScdTableKind kind, const ScdEdits *edits)
{
	if (edits->count == 0)
		return;
	if (kind == SCD_TABLE_DIMENSION && writer->review != NULL)
		writer->review(writer->review_context, edits);
	if (writer->writing == SCD_WRITE_NOTHING)
		return;
	if (kind == SCD_TABLE_DIMENSION && writer->transition != NULL)
	{
		/* Here a key's edits are still together. */
		if (OidIsValid(writer->dim->live_table) && !writer->follows_live)
			scd_require_same_present(writer->dim, edits->items, edits->count);
		scd_transition_table(writer->transition)->follows_live = true;
		for (int i = 0; i < edits->count; i++)
		{
			scd_moves_add(writer->moves, &edits->items[i], writer->follows_parents);
			scd_transition_edit(writer->transition, edits->items[i].before, edits->items[i].after);
		}
		return;
	}
	scd_table_write(scd_writer_table(writer, kind), edits->items, edits->count);
	audit(writer, kind, edits->items, edits->count);
	if (kind == SCD_TABLE_STATE)
		writer->times->known = false;
}

void
scd_writer_write_one(ScdWriter *writer, ScdTableKind kind, ScdRow *before, ScdRow *after)
{
	scd_writer_write(writer, kind, &(ScdEdits){1, 1, &(ScdEdit){before, after}});
}

void
scd_writer_put_marks(ScdWriter *writer, const ScdTimelineEdits *edits)
{
	scd_writer_write(writer, SCD_TABLE_MARKS, &edits->marks);
}

void
scd_writer_put(ScdWriter *writer, const ScdTimelineEdits *edits)
{
	scd_writer_write(writer, SCD_TABLE_DIMENSION, &edits->versions);
	scd_writer_put_marks(writer, edits);
	scd_writer_write(writer, SCD_TABLE_MEMBERS, &edits->members);
}

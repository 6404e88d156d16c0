/*
 * marks.c
 *		What the shortcuts of a load ask about marks.
 */
#include "postgres.h"

#include "base/settings.h"
#include "history/history.h"
#include "history/marks.h"
#include "storage/bufmgr.h"

/* Scanning a block of marks costs about as much as this many look-ups. */
#define LOOKUPS_PER_BLOCK 4
#define SEARCHED_BLOCKS 4096

typedef struct Visit
{
	const ScdDimension *dim;
	TimestampTz from;
	TimestampTz newest;
	void (*visit)(void *context, ScdRow *mark);
	void *context;
} Visit;

static bool
is_plain(const ScdDimension *dim, const ScdRow *mark)
{
	return mark->isnull[SCD_MARK_TIEBREAK(dim)] && !scd_mark_has_detail(dim, mark);
}

static int64
blocks_of_marks(ScdWriter *writer)
{
	return RelationGetNumberOfBlocks(scd_writer_table(writer, SCD_TABLE_MARKS)->rel);
}

/* A row is asked for first: to find that a key has no pack, all later ones must be read. */
ScdTouchVerdict
scd_marks_judge(ScdWriter *writer, const ScdRow *key, TimestampTz at, TimestampTz newest_mark)
{
	const ScdDimension *dim = writer->dim;
	const ScdRow *mark = at > newest_mark
							 ? NULL
							 : scd_writer_seek(writer, SCD_TABLE_MARKS, scd_mark_make(dim, key, at),
											   at, ForwardScanDirection);
	TimestampTz packed;

	if (mark != NULL && scd_mark_time(dim, mark) == at)
		return is_plain(dim, mark) ? SCD_TOUCH_IS_REPLAY : SCD_TOUCH_IS_UNCLEAR;
	packed = scd_packs_first(writer, key, at);
	if (packed == at)
		return SCD_TOUCH_IS_REPLAY;
	return mark == NULL && packed == SCD_FOREVER && at >= scd_times(writer)->marks_before &&
				   at > scd_times_newest(writer, key)
			   ? SCD_TOUCH_IS_NEWEST
			   : SCD_TOUCH_IS_UNCLEAR;
}

static void
visit_row(void *context, ScdRow *mark)
{
	Visit *visit = context;
	TimestampTz at = scd_mark_time(visit->dim, mark);

	visit->newest = Max(visit->newest, at);
	if (at >= visit->from && is_plain(visit->dim, mark))
		visit->visit(visit->context, mark);
}

TimestampTz
scd_marks_visit(ScdWriter *writer, const TimestampTz *times, int count, int64 weight,
				void (*visit)(void *context, ScdRow *mark), void *context)
{
	Visit rows = {writer->dim, times[0], SCD_NEVER, visit, context};

	scd_packs_visit(writer, times, count, weight, visit, context);
	if (count * weight <= blocks_of_marks(writer) * LOOKUPS_PER_BLOCK &&
		scd_shortcuts != SCD_SHORTCUTS_ON)
		return SCD_FOREVER;
	scd_writer_scan(writer, SCD_TABLE_MARKS, visit_row, &rows);
	return rows.newest;
}

ScdRow *
scd_marks_back(ScdWriter *writer, const ScdRow *key)
{
	if (key == NULL)
		return scd_table_next(scd_writer_table(writer, SCD_TABLE_MARKS));
	return scd_writer_seek(writer, SCD_TABLE_MARKS, scd_mark_make(writer->dim, key, SCD_FOREVER),
						   SCD_FOREVER, BackwardScanDirection);
}

void
scd_marks_scan(ScdWriter *writer, void (*visit)(void *context, ScdRow *mark), void *context)
{
	scd_writer_scan(writer, SCD_TABLE_MARKS, visit, context);
}

typedef struct Search
{
	const ScdDimension *dim;
	TimestampTz at;
	bool found;
} Search;

static void
look_for_detail(void *context, ScdRow *mark)
{
	Search *search = context;

	search->found |= scd_mark_has_detail(search->dim, mark) &&
					 (search->at == SCD_NEVER || search->at == scd_mark_time(search->dim, mark));
}

bool
scd_marks_may_have_detail(ScdWriter *writer, TimestampTz at, int64 load_blocks)
{
	Search search = {writer->dim, at, blocks_of_marks(writer) > SEARCHED_BLOCKS + load_blocks};

	if (!search.found)
		scd_writer_scan(writer, SCD_TABLE_MARKS, look_for_detail, &search);
	return search.found;
}

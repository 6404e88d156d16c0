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

ScdRow *
scd_marks_from(ScdWriter *writer, const ScdRow *key, TimestampTz at)
{
	return scd_writer_seek(writer, SCD_TABLE_MARKS, scd_mark_make(writer->dim, key, at), at,
						   ForwardScanDirection);
}

/* A row is asked for first: to find that a key has no pack, all later ones must be read. */
ScdTouchVerdict
scd_marks_judge(ScdWriter *writer, const ScdRow *key, TimestampTz at, TimestampTz newest_mark)
{
	const ScdDimension *dim = writer->dim;
	const ScdRow *mark = at > newest_mark ? NULL : scd_marks_from(writer, key, at);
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

TimestampTz
scd_marks_visit(ScdWriter *writer, const TimestampTz *times, int count, int64 weight,
				void (*visit)(void *context, ScdRow *mark), void *context)
{
	TimestampTz newest = SCD_NEVER;
	ScdRow *mark;

	scd_packs_visit(writer, times, count, weight, visit, context);
	if (count * weight <= blocks_of_marks(writer) * LOOKUPS_PER_BLOCK &&
		scd_shortcuts != SCD_SHORTCUTS_ON)
		return SCD_FOREVER;
	foreach_row (mark, scd_writer_rows(writer, SCD_TABLE_MARKS))
	{
		TimestampTz at = scd_mark_time(writer->dim, mark);

		newest = Max(newest, at);
		if (at >= times[0] && is_plain(writer->dim, mark))
			visit(context, mark);
	}
	return newest;
}

ScdRow *
scd_marks_back(ScdWriter *writer, const ScdRow *key)
{
	if (key == NULL)
		return scd_table_next(scd_writer_table(writer, SCD_TABLE_MARKS));
	return scd_writer_seek(writer, SCD_TABLE_MARKS, scd_mark_make(writer->dim, key, SCD_FOREVER),
						   SCD_FOREVER, BackwardScanDirection);
}

ScdScan *
scd_marks_scan(ScdWriter *writer)
{
	return scd_writer_rows(writer, SCD_TABLE_MARKS);
}

bool
scd_marks_may_have_detail(ScdWriter *writer, TimestampTz at, int64 load_blocks)
{
	bool found = blocks_of_marks(writer) > SEARCHED_BLOCKS + load_blocks;
	const ScdRow *mark;

	if (!found)
		foreach_row (mark, scd_writer_rows(writer, SCD_TABLE_MARKS))
			found |= scd_mark_has_detail(writer->dim, mark) &&
					 (at == SCD_NEVER || (scd_mark_instant(writer->dim, mark) <= at &&
										  at <= scd_mark_time(writer->dim, mark)));
	return found;
}

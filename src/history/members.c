/*
 * members.c
 *		Reserved and inferred members: rows that stand for a key that no source has given.
 *
 * A member is its key's only version, and open. The members table lists its key.
 */
#include "postgres.h"

#include "history/members.h"
#include "utils/memutils.h"

#define FILTER_BITS (1 << 20)

static ScdRow *
listed(ScdWriter *writer, const ScdRow *key)
{
	if (!scd_times(writer)->has_members)
		return NULL;
	return scd_writer_seek(writer, SCD_TABLE_MEMBERS, scd_member_make(writer->dim, key, false),
						   SCD_NEVER, ForwardScanDirection);
}

static ScdMember
kind_of(const ScdDimension *dim, const ScdRow *entry)
{
	if (entry == NULL)
		return SCD_MEMBER_NONE;
	return DatumGetBool(entry->values[SCD_MEMBER_IS_RESERVED(dim)]) ? SCD_MEMBER_RESERVED
																	: SCD_MEMBER_INFERRED;
}

/* A write under disabled triggers can leave a key listed that has a history, or no row. */
ScdMember
scd_member_of(ScdWriter *writer, const ScdRow *key)
{
	const ScdRow *entry = listed(writer, key);
	const ScdRow *first =
		entry ? scd_writer_seek(writer, SCD_TABLE_DIMENSION, key, SCD_NEVER, ForwardScanDirection)
			  : NULL;

	return first && scd_row_is_open(writer->dim, first) ? kind_of(writer->dim, entry)
														: SCD_MEMBER_NONE;
}

ScdMember
scd_member_listed(ScdWriter *writer, const ScdRow *key)
{
	return kind_of(writer->dim, listed(writer, key));
}

void
scd_member_plan_end(ScdWriter *writer, const ScdRow *version, ScdTimelineEdits *edits)
{
	scd_edits_add(&edits->members, listed(writer, version), NULL);
}

void
scd_member_set(ScdWriter *writer, const ScdRow *version, ScdMember kind)
{
	ScdRow *before = listed(writer, version);

	if (kind_of(writer->dim, before) == kind)
		return;
	scd_writer_write_one(writer, SCD_TABLE_MEMBERS, before,
						 kind == SCD_MEMBER_NONE
							 ? NULL
							 : scd_member_make(writer->dim, version, kind == SCD_MEMBER_RESERVED));
	writer->times->has_members = true;
}

/* A member lasts only as long as its row stays what it was made for. */
bool
scd_edit_ends_member(ScdWriter *writer, const ScdEdit *edit)
{
	const ScdDimension *dim = writer->dim;
	const ScdRow *row = edit->before ? edit->before : edit->after;
	ScdMember member =
		scd_row_key_is_null(dim, row) ? SCD_MEMBER_NONE : scd_member_listed(writer, row);

	if (member == SCD_MEMBER_NONE || edit->before == NULL || edit->after == NULL)
		return member != SCD_MEMBER_NONE;
	return !scd_row_is_open(dim, edit->after) ||
		   (member == SCD_MEMBER_INFERRED &&
			(scd_row_start(dim, edit->after) != scd_row_start(dim, edit->before) ||
			 !scd_rows_equal(dim, dim->loaded, edit->before, edit->after)));
}

static void
fill_filter(ScdWriter *writer)
{
	ScdRow *key = scd_row_make(writer->dim->desc->natts);
	const ScdRow *entry;

	writer->member_filter = MemoryContextAllocZero(writer->context, FILTER_BITS / BITS_PER_BYTE);
	foreach_row (entry, scd_writer_rows(writer, SCD_TABLE_MEMBERS))
	{
		uint32 bit;

		scd_side_row_key(writer->dim, entry, key);
		bit = scd_key_hash(writer->dim, key) % FILTER_BITS;
		writer->member_filter[bit / BITS_PER_BYTE] |= 1 << (bit % BITS_PER_BYTE);
	}
}

bool
scd_members_include(ScdWriter *writer, const ScdRow *version)
{
	uint32 bit = scd_key_hash(writer->dim, version) % FILTER_BITS;
	MemoryContext scratch;
	MemoryContext caller;
	bool found;

	if (writer->member_filter == NULL)
		fill_filter(writer);
	if (!(writer->member_filter[bit / BITS_PER_BYTE] & (1 << (bit % BITS_PER_BYTE))))
		return false;
	scratch = AllocSetContextCreate(CurrentMemoryContext, "scd member", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	found = scd_member_of(writer, version) != SCD_MEMBER_NONE;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return found;
}

void
scd_row_set_inferred(const ScdDimension *dim, ScdRow *row, bool inferred)
{
	if (dim->derived.inferred != SCD_NO_COLUMN)
		scd_row_set(row, dim->derived.inferred, BoolGetDatum(inferred));
}

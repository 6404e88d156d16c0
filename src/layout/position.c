/*
 * position.c
 *		An event's place in the log of its source, kept as a tiebreak.
 *
 * Marks store this form, so it never changes. After the class come the flags, the
 * log, a byte that says which further parts there are, and those parts, with
 * numbers in network order.
 */
#include "postgres.h"

#include "base/compat.h"
#include "catalog/pg_type.h"
#include "layout/position.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"

#define CLASS_POSITION 'p'

#define HAS_OFFSET 0x01
#define HAS_VISIBLE 0x02
#define HAS_HASHES 0x04
#define HAS_PAIR 0x08
#define HAS_TIME 0x10
#define HAS_REVISION 0x20
#define HAS_SENT 0x40

#define FIXED_SIZE 64

static void
send_tiebreak(StringInfo out, const bytea *tiebreak)
{
	pq_sendint32(out, VARSIZE_ANY_EXHDR(tiebreak));
	appendBinaryStringInfo(out, VARDATA_ANY(tiebreak), (int) VARSIZE_ANY_EXHDR(tiebreak));
}

Datum
scd_position_tiebreak(const ScdPosition *position)
{
	int size = FIXED_SIZE + (position->offset ? (int) VARSIZE_ANY(position->offset) : 0);
	/* The usual buffer would be far larger than the result. */
	StringInfoData out = {palloc(size), VARHDRSZ, size};
	uint8 parts = (position->offset ? HAS_OFFSET : 0) | (position->visible ? HAS_VISIBLE : 0) |
				  (position->old_row || position->new_row ? HAS_HASHES : 0) |
				  (position->pair ? HAS_PAIR : 0) | (position->time ? HAS_TIME : 0) |
				  (position->revision ? HAS_REVISION : 0) | (position->sent_ms ? HAS_SENT : 0);

	pq_sendint8(&out, CLASS_POSITION);
	pq_sendint16(&out, position->flags);
	pq_sendint16(&out, position->log);
	pq_sendint8(&out, parts);
	if (position->offset != NULL)
		send_tiebreak(&out, position->offset);
	if (parts & HAS_VISIBLE)
		pq_sendint64(&out, position->visible);
	if (parts & HAS_HASHES)
		pq_sendint64(&out, (uint64) position->old_row << 32 | position->new_row);
	if (parts & HAS_PAIR)
		pq_sendint64(&out, position->pair);
	if (parts & HAS_TIME)
		pq_sendint64(&out, position->time);
	if (parts & HAS_SENT)
		pq_sendint64(&out, position->sent_ms);
	if (parts & HAS_REVISION)
	{
		pq_sendint64(&out, position->revision);
		pq_sendint32(&out, position->passed_on);
		pq_sendint32(&out, position->holder);
		pq_sendint32(&out, position->former);
		pq_sendint64(&out, position->held_since);
		if (position->earlier_size > 0)
			appendBinaryStringInfo(&out, position->earlier, position->earlier_size);
	}
	return PointerGetDatum(pq_endtypsend(&out));
}

bool
scd_tiebreak_is_position(Datum tiebreak)
{
	const bytea *bytes = DatumGetByteaPP(tiebreak);

	return VARSIZE_ANY_EXHDR(bytes) > 0 && *VARDATA_ANY(bytes) == CLASS_POSITION;
}

/* An owner can write to the marks, so nothing in them is taken on trust. */
static const char *
read_bytes(StringInfo in, uint64 size)
{
	if (size > (uint64) (in->len - in->cursor))
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("a stored position of a change event is malformed"),
				errhint("scd_prune removes marks."));
	in->cursor += (int) size;
	return in->data + in->cursor - size;
}

static inline uint64
read_number(StringInfo in, int size)
{
	const uint8 *bytes = (const uint8 *) read_bytes(in, size);
	uint64 number = 0;

	for (int i = 0; i < size; i++)
		number = number << BITS_PER_BYTE | bytes[i];
	return number;
}

static bytea *
read_tiebreak(StringInfo in)
{
	uint64 size = read_number(in, sizeof(uint32));

	return cstring_to_text_with_len(read_bytes(in, size), (int) size);
}

/* Release 1.1 doubled a number. For what an event begins, it added one, or else a plus sign. */
static ScdPosition
former_position(Datum tiebreak)
{
	NullableDatum narrow = scd_tiebreak_narrow((NullableDatum){tiebreak, false});
	const bytea *offset = DatumGetByteaPP(tiebreak);
	int size = (int) VARSIZE_ANY_EXHDR(offset);
	bool begins = size > 0 && VARDATA_ANY(offset)[size - 1] == '+';

	if (!narrow.isnull)
	{
		begins = DatumGetInt64(narrow.value) % 2 != 0;
		offset = DatumGetByteaPP(scd_tiebreak_of(INT8OID,
												 Int64GetDatum(DatumGetInt64(narrow.value) / 2)));
	}
	else if (begins)
		offset = cstring_to_text_with_len(VARDATA_ANY(offset), size - 1);
	return (ScdPosition){SCD_POSITION_RESETS | (begins ? SCD_POSITION_BEGINS : SCD_POSITION_ENDS),
						 SCD_LOG_ANY, offset};
}

ScdPosition
scd_position_of(Datum tiebreak)
{
	bytea *bytes = DatumGetByteaPP(tiebreak);
	StringInfoData in = {VARDATA_ANY(bytes), (int) VARSIZE_ANY_EXHDR(bytes), .cursor = 1};
	ScdPosition position = {0};
	uint64 parts;

	if (!scd_tiebreak_is_position(tiebreak))
		return former_position(tiebreak);
	position.flags = read_number(&in, sizeof(uint16));
	position.log = read_number(&in, sizeof(uint16));
	parts = read_number(&in, sizeof(uint8));
	if (parts & HAS_OFFSET)
		position.offset = read_tiebreak(&in);
	if (parts & HAS_VISIBLE)
		position.visible = (int64) read_number(&in, sizeof(int64));
	if (parts & HAS_HASHES)
	{
		position.old_row = read_number(&in, sizeof(uint32));
		position.new_row = read_number(&in, sizeof(uint32));
	}
	if (parts & HAS_PAIR)
		position.pair = read_number(&in, sizeof(uint64));
	if (parts & HAS_TIME)
		position.time = (TimestampTz) read_number(&in, sizeof(int64));
	if (parts & HAS_SENT)
		position.sent_ms = (int64) read_number(&in, sizeof(int64));
	if (parts & HAS_REVISION)
	{
		position.revision = (int64) read_number(&in, sizeof(int64));
		position.passed_on = read_number(&in, sizeof(uint32));
		position.holder = read_number(&in, sizeof(uint32));
		position.former = read_number(&in, sizeof(uint32));
		position.held_since = (TimestampTz) read_number(&in, sizeof(int64));
		position.earlier = in.data + in.cursor;
		position.earlier_size = in.len - in.cursor;
	}
	return position;
}

List *
scd_position_earlier(const ScdPosition *outcome)
{
	StringInfoData in = {unconstify(char *, outcome->earlier), outcome->earlier_size};
	List *tiebreaks = NIL;

	while (in.cursor < in.len)
		tiebreaks = lappend(tiebreaks, read_tiebreak(&in));
	return tiebreaks;
}

void
scd_position_set_earlier(ScdPosition *outcome, const List *tiebreaks)
{
	StringInfoData out = {palloc(FIXED_SIZE), .maxlen = FIXED_SIZE};
	ListCell *cell;

	foreach (cell, tiebreaks)
		send_tiebreak(&out, lfirst(cell));
	outcome->earlier = out.data;
	outcome->earlier_size = out.len;
}

static bool
is_number(const bytea *offset)
{
	return !scd_tiebreak_narrow((NullableDatum){PointerGetDatum(offset), false}).isnull;
}

bool
scd_positions_comparable(const ScdPosition *a, const ScdPosition *b)
{
	if (a->log == SCD_LOG_NONE || b->log == SCD_LOG_NONE)
		return false;
	if (a->offset == NULL || b->offset == NULL)
		return a->offset != b->offset;
	if (a->log != SCD_LOG_ANY && b->log != SCD_LOG_ANY)
		return a->log == b->log;
	return a->log != SCD_LOG_TIEBREAK && b->log != SCD_LOG_TIEBREAK &&
		   is_number(a->offset) == is_number(b->offset);
}

/* At one offset: what a snapshot lacks, what it read, what an event ends, what it begins. */
static int
phase_of(const ScdPosition *position)
{
	return (position->flags & SCD_POSITION_SNAPSHOT ? 0 : 2) +
		   (position->flags & SCD_POSITION_BEGINS ? 1 : 0);
}

int
scd_position_compare(const ScdPosition *a, const ScdPosition *b)
{
	int order;

	/* A read without a position can only have seen what the log has too. */
	if (a->offset == NULL || b->offset == NULL)
		return (a->offset != NULL) - (b->offset != NULL);
	if ((a->flags | b->flags) & SCD_POSITION_SNAPSHOT && a->visible != 0 && b->visible != 0)
		order = (a->visible > b->visible) - (a->visible < b->visible);
	else
		order = scd_tiebreak_compare_plain(PointerGetDatum(a->offset), PointerGetDatum(b->offset));
	if (order == 0 && a->time != 0 && b->time != 0)
		order = (a->time > b->time) - (a->time < b->time);
	return order != 0 ? order : phase_of(a) - phase_of(b);
}

bool
scd_positions_share_offset(const ScdPosition *a, const ScdPosition *b)
{
	return a->offset != NULL && b->offset != NULL &&
		   scd_tiebreak_compare_plain(PointerGetDatum(a->offset), PointerGetDatum(b->offset)) == 0;
}

int
scd_tiebreak_compare(NullableDatum a, NullableDatum b)
{
	ScdPosition left;
	ScdPosition right;
	int order;

	if (a.isnull || b.isnull)
		return 0;
	if (!scd_tiebreak_is_position(a.value) && !scd_tiebreak_is_position(b.value))
		return scd_tiebreak_compare_plain(a.value, b.value);
	left = scd_position_of(a.value);
	right = scd_position_of(b.value);
	if (!scd_positions_comparable(&left, &right))
		return 0;
	order = scd_position_compare(&left, &right);
	return order != 0 ? order : (left.revision > right.revision) - (left.revision < right.revision);
}

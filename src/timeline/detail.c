/*
 * detail.c
 *		How a mark stores an observation's rank, and the columns that it gave.
 *
 * A mark has the exact time and the tiebreak of its instant's highest row. Its
 * detail is null unless there is more to say. Released marks use this format,
 * so it never changes. It is a series of items, with numbers in network order:
 *
 *	T size32 bytes	the current rank has this tiebreak, which is no bigint
 *	C size16 bits	the current rank gave the columns in these slots of audit_columns
 *	R time64		a lower rank, with this exact time, becomes the current one
 *	S time64		what the snapshots up to this time gave is included
 *	K				only a correction made this instant known
 *
 * The first current rank is the mark's own. Without a C, it gave every column.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "layout/instants.h"
#include "layout/position.h"
#include "libpq/pqformat.h"
#include "timeline/observation.h"
#include "utils/builtins.h"
#include "utils/datum.h"

#define ITEM_TIEBREAK 'T'
#define ITEM_COLUMNS 'C'
#define ITEM_RANK 'R'
#define ITEM_SNAPSHOT 'S'
#define ITEM_CORRECTION 'K'

static void
write_tiebreak(StringInfo out, NullableDatum tiebreak)
{
	const bytea *bytes = DatumGetByteaPP(tiebreak.value);

	pq_sendbyte(out, ITEM_TIEBREAK);
	pq_sendint32(out, VARSIZE_ANY_EXHDR(bytes));
	pq_sendbytes(out, VARDATA_ANY(bytes), (int) VARSIZE_ANY_EXHDR(bytes));
}

static void
write_time(StringInfo out, char item, TimestampTz time)
{
	pq_sendbyte(out, item);
	pq_sendint64(out, time);
}

/* Lists the columns of one rank, and notes them as written. */
static void
write_columns(StringInfo out, const ScdDimension *dim, const ScdGivers *givers, ScdRank rank,
			  bool *is_written)
{
	StringInfoData bits;

	initStringInfo(&bits);
	for (int i = 0; i < dim->loaded.count; i++)
	{
		int slot = dim->columns[dim->loaded.positions[i]].slot;

		if (!scd_ranks_equal(givers->of[dim->loaded.positions[i]], rank))
			continue;
		is_written[i] = true;
		if (slot == SCD_NO_COLUMN)
			continue;
		while (bits.len <= slot / BITS_PER_BYTE)
			appendStringInfoChar(&bits, 0);
		((uint8 *) bits.data)[slot / BITS_PER_BYTE] |= 1 << slot % BITS_PER_BYTE;
	}
	pq_sendbyte(out, ITEM_COLUMNS);
	pq_sendint16(out, bits.len);
	pq_sendbytes(out, bits.data, bits.len);
	pfree(bits.data);
}

static void
write_givers(StringInfo out, const ScdDimension *dim, const ScdObservation *observation)
{
	const ScdGivers *givers = observation->givers;
	bool *is_written = palloc0(dim->loaded.count * sizeof(bool));

	write_columns(out, dim, givers, scd_observation_rank(dim, observation, SCD_PRESENCE),
				  is_written);
	for (int i = 0; i < dim->loaded.count; i++)
	{
		ScdRank rank = givers->of[dim->loaded.positions[i]];

		if (is_written[i] || rank.elapsed == SCD_NOT_GIVEN)
			continue;
		write_time(out, ITEM_RANK, observation->at + rank.elapsed);
		if (!rank.tiebreak.isnull)
			write_tiebreak(out, rank.tiebreak);
		write_columns(out, dim, givers, rank, is_written);
	}
	if (givers->snapshot != SCD_NOT_GIVEN)
		write_time(out, ITEM_SNAPSHOT, observation->at + givers->snapshot);
	if (givers->is_correction)
		pq_sendbyte(out, ITEM_CORRECTION);
}

ScdRow *
scd_mark_of(const ScdDimension *dim, const ScdObservation *observation)
{
	ScdRow *mark = scd_mark_make(dim, observation->row, scd_observation_time(observation));
	NullableDatum narrow = scd_tiebreak_narrow(observation->tiebreak);
	bool is_wide = narrow.isnull && !observation->tiebreak.isnull;
	StringInfoData out;
	bytea *detail;

	if (!narrow.isnull)
		scd_row_set(mark, SCD_MARK_TIEBREAK(dim), narrow.value);
	if (!is_wide && observation->givers == NULL)
		return mark;
	pq_begintypsend(&out);
	if (is_wide)
		write_tiebreak(&out, observation->tiebreak);
	if (observation->givers != NULL)
		write_givers(&out, dim, observation);
	detail = pq_endtypsend(&out);
	/* The buffer is far larger than a batch can afford for each mark. */
	scd_row_set(mark, SCD_MARK_DETAIL(dim), datumCopy(PointerGetDatum(detail), false, -1));
	pfree(detail);
	return mark;
}

/* An owner can write to the marks, so nothing in them is taken on trust. */
typedef struct Reader
{
	const ScdDimension *dim;
	const uint8 *next;
	Size left;
} Reader;

static void
require_well_formed(const Reader *reader, bool well_formed)
{
	if (!well_formed)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("a mark of dimension %s is malformed", reader->dim->name),
				errhint("scd_prune removes marks."));
}

static const uint8 *
read_bytes(Reader *reader, Size size)
{
	require_well_formed(reader, size <= reader->left);
	reader->left -= size;
	reader->next += size;
	return reader->next - size;
}

static uint64
read_number(Reader *reader, Size size)
{
	const uint8 *bytes = read_bytes(reader, size);
	uint64 number = 0;

	for (Size i = 0; i < size; i++)
		number = number << BITS_PER_BYTE | bytes[i];
	return number;
}

/* A time from before the instant was stored under a coarser grain. */
static int64
read_elapsed(Reader *reader, const ScdObservation *observation)
{
	TimestampTz time = (TimestampTz) read_number(reader, sizeof(int64));

	return Max(Min(time, scd_observation_time(observation)), observation->at) - observation->at;
}

static NullableDatum
read_tiebreak(Reader *reader)
{
	Size size = read_number(reader, sizeof(uint32));
	const char *bytes = (const char *) read_bytes(reader, size);

	return (NullableDatum){PointerGetDatum(cstring_to_text_with_len(bytes, (int) size)), false};
}

static void
read_columns(Reader *reader, ScdObservation *observation, ScdRank rank)
{
	const ScdDimension *dim = reader->dim;
	int size = (int) read_number(reader, sizeof(uint16));
	const uint8 *bits = read_bytes(reader, size);
	bool is_first = observation->givers == NULL;

	for (int i = 0; i < dim->loaded.count; i++)
	{
		int position = dim->loaded.positions[i];
		int slot = dim->columns[position].slot;

		if (is_first)
			scd_observation_leave_out(dim, observation, position);
		if (slot != SCD_NO_COLUMN && slot / BITS_PER_BYTE < size &&
			(bits[slot / BITS_PER_BYTE] & 1 << slot % BITS_PER_BYTE) != 0)
			observation->givers->of[position] = rank;
	}
}

static void
read_detail(const ScdDimension *dim, const bytea *detail, ScdObservation *observation)
{
	Reader reader = {dim, (const uint8 *) VARDATA_ANY(detail), VARSIZE_ANY_EXHDR(detail)};
	ScdRank rank = {observation->elapsed, observation->tiebreak};
	int64 snapshot = SCD_NOT_GIVEN;

	while (reader.left > 0)
	{
		uint64 item = read_number(&reader, 1);

		if (item == ITEM_TIEBREAK)
		{
			rank.tiebreak = read_tiebreak(&reader);
			if (observation->givers == NULL)
				observation->tiebreak = rank.tiebreak;
		}
		else if (item == ITEM_COLUMNS)
			read_columns(&reader, observation, rank);
		else if (item == ITEM_RANK)
			rank = (ScdRank){read_elapsed(&reader, observation), {.isnull = true}};
		else if (item == ITEM_SNAPSHOT)
			snapshot = read_elapsed(&reader, observation);
		else if (item == ITEM_CORRECTION && observation->givers != NULL)
			observation->givers->is_correction = true;
		else
			require_well_formed(&reader, false);
	}
	if (observation->givers != NULL)
		observation->givers->snapshot = snapshot;
}

ScdObservation
scd_observation_of_mark(const ScdDimension *dim, const ScdRow *mark)
{
	ScdObservation observation = {.tiebreak.isnull = mark->isnull[SCD_MARK_TIEBREAK(dim)]};

	scd_observation_set_time(dim, &observation, scd_mark_time(dim, mark));
	if (!observation.tiebreak.isnull)
		observation.tiebreak.value = scd_tiebreak_of(INT8OID, mark->values[SCD_MARK_TIEBREAK(dim)]);
	if (scd_mark_has_detail(dim, mark))
		read_detail(dim, DatumGetByteaPP(mark->values[SCD_MARK_DETAIL(dim)]), &observation);
	return observation;
}

/*
 * ties.c
 *		Reads the handovers of one key; see audit/format.h.
 *
 * A tracked table's are stored whole. A stream's are stored as two halves, since those
 * can come in any order, and in different loads.
 */
#include "postgres.h"

#include "audit/range.h"
#include "erase/subject.h"
#include "layout/instants.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

typedef struct Half
{
	int64 number; /* negative for the key that was left */
	ScdPoint point;
} Half;

typedef struct Ties
{
	const ScdDimension *dim;
	const ScdRow *key;
	MemoryContext context;
	List *handovers;
	HTAB *halves;	  /* of the key, by number */
	ScdHandover read; /* from the lines so far */
	MemoryContext read_keys;
} Ties;

static int64
number_of(const Ties *ties, const ScdLine *half)
{
	return DatumGetInt64(half->row->values[SCD_MARK_TIEBREAK(ties->dim)]);
}

static const ScdRow *
copy_key(const Ties *ties, const ScdRow *key, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);

	key = key ? scd_row_project(ties->dim, key, ties->dim->key) : NULL;
	MemoryContextSwitchTo(caller);
	return key;
}

static ScdPoint
point_of(const Ties *ties, const ScdLine *line)
{
	return (ScdPoint){scd_time_of_line(ties->dim, line, SCD_TABLE_MARKS), line->revision};
}

static void
keep_handover(Ties *ties, ScdHandover handover)
{
	MemoryContext caller = MemoryContextSwitchTo(ties->context);

	handover.from = copy_key(ties, handover.from, ties->context);
	handover.to = copy_key(ties, handover.to, ties->context);
	ties->handovers =
		lappend(ties->handovers, memcpy(palloc(sizeof(handover)), &handover, sizeof(handover)));
	MemoryContextSwitchTo(caller);
}

static void
read_handover(const ScdLine *line, void *argument)
{
	Ties *ties = argument;
	ScdHandover *read = &ties->read;
	const ScdRow *key = scd_key_of_line(ties->dim, line, true);
	ScdPoint point = point_of(ties, line);

	if (line->letter != SCD_LINE_AFTER)
	{
		MemoryContextReset(ties->read_keys);
		*read = (ScdHandover){.left = point};
	}
	if (scd_line_is_origin(line->letter))
		read->from = copy_key(ties, key, ties->read_keys);
	else
	{
		read->to = key;
		read->was_deleted = point.at == SCD_FOREVER;
		read->came = read->was_deleted ? read->left : point;
	}
	if (line->letter != SCD_LINE_BEFORE && read->came.at != SCD_FOREVER &&
		(scd_is_key(ties->dim, read->from, ties->key) ||
		 scd_is_key(ties->dim, read->to, ties->key)))
		keep_handover(ties, *read);
}

static void
read_own_half(const ScdLine *line, void *argument)
{
	Ties *ties = argument;
	Half *half;
	bool found;

	if (!scd_is_key(ties->dim, scd_key_of_line(ties->dim, line, true), ties->key))
		return;
	half = hash_search(ties->halves, &(int64){number_of(ties, line)}, HASH_ENTER, &found);
	if (!found)
		half->point = point_of(ties, line);
}

/* A replay can have stored it again. */
static bool
is_known(const Ties *ties, const ScdHandover *handover)
{
	for (int i = 0; i < list_length(ties->handovers); i++)
	{
		const ScdHandover *known = list_nth(ties->handovers, i);

		if (known->left.at == handover->left.at &&
			scd_is_key(ties->dim, known->from, handover->from) &&
			scd_is_key(ties->dim, known->to, handover->to))
			return true;
	}
	return false;
}

static void
read_other_half(const ScdLine *line, void *argument)
{
	Ties *ties = argument;
	const Half *own = hash_search(ties->halves, &(int64){-number_of(ties, line)}, HASH_FIND, NULL);
	const ScdRow *key;
	ScdHandover handover;

	if (own == NULL)
		return;
	key = scd_key_of_line(ties->dim, line, true);
	handover = own->number < 0 ? (ScdHandover){ties->key, key, own->point, point_of(ties, line)}
							   : (ScdHandover){key, ties->key, point_of(ties, line), own->point};
	handover.is_streamed = true;
	/* The row's next events in that instant may have been loaded first. */
	handover.came.revision = -1;
	if (!scd_is_key(ties->dim, handover.from, handover.to) && !is_known(ties, &handover))
		keep_handover(ties, handover);
}

/* The number ends each line. */
static bool
has_other_half(const Ties *ties, const ScdRow *chunk)
{
	char *lines = TextDatumGetCString(chunk->values[SCD_CHANGES_LINES]);
	bool has = false;
	char *end;

	for (char *line = lines; !has && (end = strchr(line, '\n')) != NULL; line = end + 1)
	{
		const char *tab;

		*end = '\0';
		tab = strrchr(line, '\t');
		has = tab != NULL &&
			  hash_search(ties->halves, &(int64){-strtoi64(tab + 1, NULL, 10)}, HASH_FIND, NULL);
	}
	pfree(lines);
	return has;
}

List *
scd_handovers_of(ScdReading reading, const ScdRow *key)
{
	HASHCTL control = {.keysize = sizeof(int64),
					   .entrysize = sizeof(Half),
					   .hcxt = CurrentMemoryContext};
	Ties ties = {reading.dim, key, CurrentMemoryContext,
				 .halves =
					 hash_create("scd halves", 8, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT),
				 .read_keys = AllocSetContextCreate(CurrentMemoryContext, "scd handover",
													ALLOCSET_SMALL_SIZES)};
	ScdParser *of_key = scd_parser_make(reading.dim, SCD_TABLE_MARKS, false);
	ScdParser *of_all = scd_parser_make(reading.dim, SCD_TABLE_MARKS, false);

	scd_parser_seek(of_key, key);
	for (int round = 1; round <= (hash_get_num_entries(ties.halves) > 0 ? 2 : 1); round++)
	{
		ScdRange *chunks =
			scd_range_begin(reading.dim->changes_table, 0, PG_INT64_MAX, reading.snapshot);
		const ScdRow *chunk;

		while ((chunk = scd_range_next(chunks, ForwardScanDirection)) != NULL)
		{
			char relation = DatumGetChar(chunk->values[SCD_CHANGES_RELATION]);

			if (round == 1 && scd_holds_handovers(relation))
				scd_parse_chunk(of_key, chunk,
								relation == SCD_HALVES ? read_own_half : read_handover, &ties);
			else if (relation == SCD_HALVES && has_other_half(&ties, chunk))
				scd_parse_chunk(of_all, chunk, read_other_half, &ties);
		}
		scd_range_end(chunks);
	}
	return ties.handovers;
}

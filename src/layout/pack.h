/*
 * pack.h
 *		The stored form of packed marks. Released databases use it, so it never changes.
 *
 * A row and an audit line for each mark would soon outweigh a dimension whose
 * source touches every row each night. So a load packs the marks of such
 * rows into rows of the state table:
 *
 *	name	"packed:B/N", where B is the key's FNV-1a hash (32 bits) modulo N
 *	at		no mark in the pack is later
 *	value	nor is any earlier than this many microseconds after 2000-01-01 UTC
 *	packed	the marks
 *
 * A mark is each key column as ASCII text that ends in a zero byte, and then the
 * microseconds since the mark before it, or since 2000, as a zigzag LEB128 number.
 * It stands for a whole row without a tiebreak, as a snapshot's time does.
 *
 * The number of buckets, N, is a power of two, and is left out of the name if it is
 * 1024. One further row, named "packed", has a time that no pack exceeds, and as its
 * value the sum of the numbers in use, or null for 1024.
 */
#ifndef SCD_PACK_H
#define SCD_PACK_H

#include "layout/instants.h"
#include "lib/stringinfo.h"

#define SCD_PACKED "packed"
#define SCD_MOST_BUCKETS 1024

/* Its size is 0 if the key cannot be packed. */
typedef struct ScdPackKey
{
	const char *text;
	int size;
} ScdPackKey;

typedef struct ScdPackReader
{
	int key_columns;
	const char *next;
	const char *end;

	/* The mark that was read last. */
	ScdPackKey key;
	TimestampTz time;
} ScdPackReader;

/* Start with zeros. */
typedef struct ScdPackBuilder
{
	StringInfoData bytes;
	TimestampTz previous;
	TimestampTz earliest;
	TimestampTz latest;
} ScdPackBuilder;

/* Only keys whose text is the same for equal values, under any settings. */
extern bool scd_can_pack(const ScdDimension *dim);
extern ScdPackKey scd_pack_key(const ScdDimension *dim, const ScdRow *row);
/* The mark that was read last, in "mark" or else in a new row. */
extern ScdRow *scd_pack_mark(const ScdDimension *dim, const ScdPackReader *reader, ScdRow *mark);
extern int scd_pack_bucket(ScdPackKey key, int buckets);
extern char *scd_pack_name(int buckets, int bucket);
extern bool scd_pack_is_empty(const ScdRow *pack);

extern ScdPackReader scd_pack_open(Datum packed, int key_columns);
extern bool scd_pack_read(ScdPackReader *reader);

extern void scd_pack_append(ScdPackBuilder *builder, ScdPackKey key, TimestampTz time);
extern Datum scd_pack_bytes(const ScdPackBuilder *builder);

static inline bool
scd_pack_keys_equal(ScdPackKey a, ScdPackKey b)
{
	return a.size == b.size && (a.size == 0 || memcmp(a.text, b.text, a.size) == 0);
}

static inline bool
scd_is_pack(const ScdRow *state_row)
{
	return !state_row->isnull[SCD_STATE_PACKED] && !state_row->isnull[SCD_STATE_VALUE];
}

#endif

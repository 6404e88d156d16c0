/*
 * written.c
 *		Remembers the newest instant that this transaction's DML wrote for each key.
 *
 * Rows cannot tell: a type 1 overwrite changes xmin too, and a load or another
 * transaction can use the very same time.
 *
 * There can be millions of keys, so each costs one 16-byte entry, and its bytes
 * unless they fit in there. The keys of a statement mostly share one Write.
 */
#include "postgres.h"

#include "access/xact.h"
#include "dml/dml.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#define BLOCK_BYTES (8 * 1024)

/* Never changed once made. They are named by number, and 0 is none. */
typedef struct Write
{
	TimestampTz at;
	TransactionId subtransaction;
	CommandId command; /* of the last frame that wrote this instant */
	uint32 earlier;	   /* counts again if the subtransaction aborts */
} Write;

typedef struct KeyEntry
{
	Datum key; /* the value itself, or else its serialized columns */
	uint32 hash;
	uint32 status : 1;
	uint32 newest : 31;
} KeyEntry;

typedef struct KeySet
{
	struct KeySet *next;
	const ScdDimension *dim;
	bool is_inline;
	struct keys_hash *keys;
	const ScdRow *wanted; /* stands for the key in the hash table's calls */
	uint32 wanted_hash;

	Write *writes;
	uint32 last_write;
	uint32 room_for_writes;
	char *block;
	Size room_in_block;
} KeySet;

static bool is_wanted(const KeySet *set, Datum key);

#define SH_PREFIX keys
#define SH_ELEMENT_TYPE KeyEntry
#define SH_KEY_TYPE Datum
#define SH_KEY key
#define SH_HASH_KEY(table, key) (((KeySet *) (table)->private_data)->wanted_hash)
#define SH_EQUAL(table, stored, unused) is_wanted((table)->private_data, stored)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* In TopTransactionContext. */
static KeySet *sets;

static void
forget_sets(void *unused)
{
	sets = NULL;
}

static bool
is_wanted(const KeySet *set, Datum key)
{
	const ScdDimension *dim = set->dim;
	char *serialized = DatumGetPointer(key);
	bool equal = true;

	for (int i = 0; equal && i < dim->key.count; i++)
	{
		const ScdColumn *column = &dim->columns[dim->key.positions[i]];
		bool isnull;
		Datum value = set->is_inline ? key : datumRestore(&serialized, &isnull);

		equal = DatumGetBool(FunctionCall2Coll(column->equal, column->collation, value,
											   set->wanted->values[dim->key.positions[i]]));
	}
	return equal;
}

static Datum
lasting_key(KeySet *set)
{
	const ScdDimension *dim = set->dim;
	Datum values[INDEX_MAX_KEYS];
	Size size = 0;
	char *start;

	if (set->is_inline)
		return set->wanted->values[dim->key.positions[0]];
	for (int i = 0; i < dim->key.count; i++)
	{
		const ScdColumn *column = &dim->columns[dim->key.positions[i]];

		values[i] = set->wanted->values[dim->key.positions[i]];
		if (column->length == -1)
			values[i] = PointerGetDatum(PG_DETOAST_DATUM_PACKED(values[i]));
		size += datumEstimateSpace(values[i], false, column->by_value, column->length);
	}
	if (size > set->room_in_block)
	{
		set->room_in_block = Max(size, BLOCK_BYTES);
		set->block = MemoryContextAlloc(TopTransactionContext, set->room_in_block);
	}
	set->room_in_block -= size;
	start = set->block;
	for (int i = 0; i < dim->key.count; i++)
	{
		const ScdColumn *column = &dim->columns[dim->key.positions[i]];

		datumSerialize(values[i], false, column->by_value, column->length, &set->block);
	}
	return PointerGetDatum(start);
}

static KeySet *
create_set(const ScdDimension *dim)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	MemoryContextCallback *on_end = palloc0(sizeof(MemoryContextCallback));
	KeySet *set = palloc0(sizeof(KeySet));

	set->is_inline = dim->key.count == 1 && dim->columns[dim->key.positions[0]].by_value;
	set->keys = keys_create(TopTransactionContext, 8, set);
	set->room_for_writes = 8;
	set->writes = palloc0(set->room_for_writes * sizeof(Write));

	on_end->func = forget_sets;
	MemoryContextRegisterResetCallback(TopTransactionContext, on_end);
	set->next = sets;
	sets = set;
	MemoryContextSwitchTo(caller);
	return set;
}

/* The dimension's set, ready to look for the row's key. */
static KeySet *
aim_at(const ScdDimension *dim, const ScdRow *row)
{
	KeySet *set = sets;

	/* The transaction itself may have changed the key's type. */
	while (set != NULL && !(set->dim->relid == dim->relid && scd_same_key_types(set->dim, dim)))
		set = set->next;
	if (set == NULL)
		set = create_set(dim);
	set->dim = dim;
	set->wanted = row;
	set->wanted_hash = scd_key_hash(dim, row);
	return set;
}

static uint32
number_of(KeySet *set, Write write)
{
	const Write *last = &set->writes[set->last_write];

	if (last->at == write.at && last->subtransaction == write.subtransaction &&
		last->command == write.command && last->earlier == write.earlier)
		return set->last_write;
	if (set->last_write + 1 == set->room_for_writes)
	{
		set->writes = repalloc(set->writes, 2 * (Size) set->room_for_writes * sizeof(Write));
		set->room_for_writes *= 2;
	}
	set->writes[++set->last_write] = write;
	return set->last_write;
}

/* Drops what was rolled back. NULL if nothing remains. */
static const Write *
newest_write(const KeySet *set, KeyEntry *entry)
{
	while (entry != NULL && entry->newest != 0 &&
		   !TransactionIdIsCurrentTransactionId(set->writes[entry->newest].subtransaction))
		entry->newest = set->writes[entry->newest].earlier;
	return entry != NULL && entry->newest != 0 ? &set->writes[entry->newest] : NULL;
}

static void
supersede(KeySet *set, KeyEntry *entry, const ScdFrame *frame, TimestampTz at)
{
	entry->newest =
		number_of(set, (Write){at, GetCurrentTransactionId(), frame->command, entry->newest});
}

void
scd_written_note(const ScdFrame *frame, const ScdRow *row, TimestampTz at)
{
	KeySet *set = aim_at(frame->dim, row);
	bool found;
	KeyEntry *entry = keys_insert(set->keys, (Datum) 0, &found);
	const Write *newest;

	if (!found)
	{
		entry->newest = 0;
		entry->key = lasting_key(set);
	}
	newest = newest_write(set, entry);
	if (newest != NULL && newest->at >= at)
		entry->newest = number_of(set, (Write){newest->at, newest->subtransaction, frame->command,
											   newest->earlier});
	else
		supersede(set, entry, frame, at);
}

TimestampTz
scd_written_newest(const ScdFrame *frame, const ScdRow *row)
{
	KeySet *set = aim_at(frame->dim, row);
	const Write *newest = newest_write(set, keys_lookup(set->keys, (Datum) 0));

	return newest ? newest->at : SCD_NEVER;
}

TimestampTz
scd_written_standing(const ScdFrame *frame, const ScdRow *row, TimestampTz newest_stored)
{
	KeySet *set = sets ? aim_at(frame->dim, row) : NULL;
	KeyEntry *entry = set ? keys_lookup(set->keys, (Datum) 0) : NULL;
	const Write *newest = newest_write(set, entry);
	uint32 standing;

	if (entry == NULL || newest == NULL)
		return SCD_NEVER;
	/* A running statement may not have put its closed version back yet. */
	if (newest->command >= frame->command)
		return newest->at;
	standing = entry->newest;
	while (standing != 0 && set->writes[standing].at > newest_stored)
		standing = set->writes[standing].earlier;
	if (standing != entry->newest)
		supersede(set, entry, frame, standing ? set->writes[standing].at : SCD_NEVER);
	return set->writes[entry->newest].at;
}

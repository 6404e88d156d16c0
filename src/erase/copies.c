/*
 * copies.c
 *		Erases the values that linked dimensions have copied, from their audit.
 *
 * Restating has seen to their present rows. A copy can be copied on, so the keys
 * of the rows that had one are the subject further down the chain. Such a key can
 * have other rows too, so a copy stays if its parent still has that value, or has it in its audit.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "erase/erasure.h"
#include "link/links.h"
#include "miscadmin.h"
#include "storage/locks.h"
#include "storage/scan.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"
#include "values/names.h"

/* What is erased in one dimension. */
typedef struct Erased
{
	const ScdDimension *dim;
	HTAB *keys;			/* their hashes; NULL for every key */
	Bitmapset *columns; /* NULL for all */
	const ScdRow *values;
	const ScdSubject *subject; /* if only some stretches of the keys are erased */
	HTAB *remains;			   /* of the values that stay under those keys; see hash_value */
} Erased;

typedef struct Link
{
	const Erased *parent;
	ScdColumnList parent_key; /* in the linked dimension */
	int surrogate;			  /* likewise */
	int *sources;			  /* the parent's columns, by the positions of their copies */
	Erased child;
} Link;

static HTAB *
make_set(void)
{
	HASHCTL control = {.keysize = sizeof(uint64),
					   .entrysize = sizeof(uint64),
					   .hcxt = CurrentMemoryContext};

	return hash_create("scd erased hashes", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

/* A link's column may be another integer or text than the key's, which hash alike, or an integer for a numeric. */
static uint64
hash_as(const ScdColumn *key, Oid type, Datum value)
{
	TypeCacheEntry *entry;
	const char *text;

	if (getBaseType(key->type) == NUMERICOID)
	{
		value = DirectFunctionCall3(numeric_in, CStringGetDatum(scd_value_text(type, value)),
									ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
		type = NUMERICOID;
	}
	entry = lookup_type_cache(type, TYPECACHE_HASH_EXTENDED_PROC_FINFO);
	if (OidIsValid(entry->hash_extended_proc))
		return DatumGetUInt64(FunctionCall2Coll(&entry->hash_extended_proc_finfo, key->collation,
												value, UInt64GetDatum(0)));
	text = scd_value_text(type, value);
	return hash_bytes_extended((const unsigned char *) text, (int) strlen(text), 0);
}

static uint64
hash_key(const Erased *erased, const ScdDimension *dim, ScdColumnList key, const ScdRow *row)
{
	uint64 hash = 0;

	for (int i = 0; i < key.count; i++)
		hash = hash_combine64(hash, hash_as(&erased->dim->columns[erased->dim->key.positions[i]],
											dim->columns[key.positions[i]].type,
											row->values[key.positions[i]]));
	return hash;
}

/* Looks up or enters the key that these columns of a row hold, and tells whether it was there. */
static bool
search(const Erased *erased, HASHACTION action, const ScdDimension *dim, ScdColumnList key,
	   const ScdRow *row)
{
	uint64 hash;
	bool found;

	if (erased->keys == NULL)
		return true;
	for (int i = 0; i < key.count; i++)
		if (row->isnull[key.positions[i]])
			return false;
	hash = hash_key(erased, dim, key, row);
	(void) hash_search(erased->keys, &hash, action, &found);
	return found;
}

/* Of a value in a column of the parent, with its row's surrogate key. As text, for any types. */
static uint64
hash_value(const ScdDimension *dim, const ScdRow *row, int surrogate, int position, int source)
{
	uint64 hash = source;

	for (int i = 0, at = surrogate; i < 2; i++, at = position)
	{
		const char *text =
			row->isnull[at] ? "" : scd_value_text(dim->columns[at].type, row->values[at]);

		hash = hash_bytes_extended((const unsigned char *) text,
								   (int) strlen(text) + row->isnull[at], hash);
	}
	return hash;
}

static ScdRow *
note_remains(ScdErasure *erasure, ScdRow *row)
{
	const Erased *erased = erasure->argument;
	const ScdDimension *dim = erased->dim;
	bool has_key = search(erased, HASH_FIND, dim, dim->key, row);

	for (int i = 0; has_key && i < dim->desc->natts; i++)
		if (!TupleDescAttr(dim->desc, i)->attisdropped)
			(void) hash_search(erased->remains,
							   &(uint64){hash_value(dim, row, dim->surrogate_key, i, i)},
							   HASH_ENTER, NULL);
	return row;
}

/* A version has the values that its parent had at its start, even if the parent has dropped them. */
static bool
lies_in_stretch(const Link *link, const ScdRow *row)
{
	const Erased *parent = link->parent;
	const ScdDimension *dim = link->child.dim;

	if (parent->subject == NULL || !dim->has_history || row->isnull[dim->period.from])
		return true;
	for (int i = 0; i < list_length(parent->subject->aliases); i++)
	{
		const ScdAlias *alias = list_nth(parent->subject->aliases, i);

		if (alias->since.at <= scd_row_start(dim, row) &&
			scd_row_start(dim, row) <= alias->until.at &&
			hash_key(parent, parent->dim, parent->dim->key, alias->key) ==
				hash_key(parent, dim, link->parent_key, row))
			return true;
	}
	return false;
}

/* A row without a parent has copied nothing. */
static bool
is_spared(const Link *link, const ScdRow *row, int copy)
{
	uint64 hash = hash_value(link->child.dim, row, link->surrogate, copy, link->sources[copy]);

	return (row->isnull[link->surrogate] && row->isnull[copy]) ||
		   (link->parent->remains && hash_search(link->parent->remains, &hash, HASH_FIND, NULL));
}

static ScdRow *
overwrite_copies(ScdErasure *erasure, ScdRow *row)
{
	const Link *link = erasure->argument;
	const ScdDimension *dim = link->child.dim;

	if (!search(link->parent, HASH_FIND, dim, link->parent_key, row) || !lies_in_stretch(link, row))
		return row;
	(void) search(&link->child, HASH_ENTER, dim, dim->key, row);
	row = scd_row_copy(row, dim->desc->natts);
	for (int i = -1; (i = bms_next_member(link->child.columns, i)) >= 0;)
		if (!is_spared(link, row, i))
			scd_row_take(row, link->child.values, (ScdColumnList){1, &i});
	return row;
}

/* Gives the erasure's function the rows in the audit, which it may change, and perhaps the present ones. */
static void
visit_rows(ScdErasure erasure, bool present_too)
{
	const ScdDimension *dim = erasure.subject.dim;
	ScdRow *row;

	scd_erasure_begin(&erasure);
	scd_erase_changes(&erasure);
	if (present_too)
		foreach_row (row, scd_scan_begin(dim->relid, dim->desc, erasure.reading.snapshot))
			(void) erasure.overwrite_version(&erasure, row);
	scd_erasure_end(&erasure);
}

static int
column_of(const ScdDimension *dim, const char *name)
{
	int position = scd_column_named(dim, name);

	if (position == SCD_NO_COLUMN)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("a link names column \"%s\", which %s lacks", name, dim->name),
				errhint("Drop the link with scd_unlink."));
	return position;
}

/* "names" are the link's business key, its key column, and then each copy before its source. */
static Link
read_link(const Erased *parent, Oid relid, const List *names)
{
	const ScdDimension *dim = scd_dimension(relid);
	int count = parent->dim->key.count;
	ScdRow *values = scd_row_make(dim->desc->natts);
	Link link = {parent,
				 {count, palloc(count * sizeof(int))},
				 column_of(dim, list_nth(names, count)),
				 palloc(dim->desc->natts * sizeof(int)),
				 {dim, parent->keys ? make_set() : NULL, NULL, values}};

	for (int i = 0; i < count; i++)
		link.parent_key.positions[i] = column_of(dim, list_nth(names, i));
	for (int i = count + 1; i + 1 < list_length(names); i += 2)
	{
		int copy = column_of(dim, list_nth(names, i));
		int source = column_of(parent->dim, list_nth(names, i + 1));

		if (parent->columns != NULL && !bms_is_member(source, parent->columns))
			continue;
		link.child.columns = bms_add_member(link.child.columns, copy);
		link.sources[copy] = source;
		if (parent->values != NULL && !parent->values->isnull[source] &&
			dim->columns[copy].type == parent->dim->columns[source].type)
			scd_row_set(values, copy, parent->values->values[source]);
	}
	return link;
}

static void
erase_below(Erased *parent, const List *links)
{
	ListCell *cell;

	check_stack_depth();
	if (links != NIL && parent->keys != NULL)
	{
		parent->remains = make_set();
		visit_rows((ScdErasure){{parent->dim},
								.overwrite_version = note_remains,
								.argument = parent},
				   true);
	}
	foreach (cell, links)
	{
		Oid relid = atooid(linitial(lfirst(cell)));
		Link link = read_link(parent, relid, list_copy_tail(lfirst(cell), 1));
		ScdOwnership ownership;
		List *further;

		if (link.child.columns == NULL)
			continue;
		ownership = scd_ownership_begin(relid);
		scd_lock_queue(relid);
		further = scd_erasure_links("copying_links", link.child.dim);
		/* Without audit, only the present rows tell whose keys the next link must look for. */
		visit_rows((ScdErasure){{link.child.dim},
								.columns = link.child.columns,
								.overwrite_version = overwrite_copies,
								.argument = &link},
				   link.child.keys != NULL && further != NIL);
		erase_below(&link.child, further);
		scd_ownership_end(ownership);
	}
}

void
scd_erase_copies(const ScdErasure *erasure, const ScdRow *values)
{
	const ScdSubject *subject = &erasure->subject;
	Erased erased = {subject->dim, subject->aliases ? make_set() : NULL, erasure->columns, values,
					 subject->has_stretches ? subject : NULL};
	int level = scd_format_pin_settings();

	for (int i = 0; i < list_length(subject->aliases); i++)
		(void) search(&erased, HASH_ENTER, erased.dim, erased.dim->key,
					  ((const ScdAlias *) list_nth(subject->aliases, i))->key);
	scd_format_unpin_settings(level);
	erase_below(&erased, scd_erasure_links("copying_links", erased.dim));
}

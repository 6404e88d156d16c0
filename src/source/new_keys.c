/*
 * new_keys.c
 *		Refuses a new key that is padded, empty, or too long to index.
 *
 * 'A1 ' is probably 'A1', which a snapshot would then close. A key that the
 * dimension has already is meant as it is.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heaptoast.h"
#include "access/toast_internals.h"
#include "catalog/pg_type.h"
#include "source/intake.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "values/convert.h"
#include "values/spelling.h"

/* A B-tree entry takes a third of a page at most. This leaves room for headers and a time. */
#define MOST_KEY_BYTES (BLCKSZ / 3 - 64)

struct ScdKeyRules
{
	const ScdLoad *load;
	Oid text_types[INDEX_MAX_KEYS]; /* invalid for a column that may be padded, or is no text */
};

ScdKeyRules *
scd_key_rules_make(const ScdLoad *load)
{
	ScdKeyRules *rules = palloc0(sizeof(ScdKeyRules));
	bool has_varlena = false;

	rules->load = load;
	for (int i = 0; i < load->dim->key.count; i++)
	{
		const ScdColumn *column = &load->dim->columns[load->dim->key.positions[i]];

		has_varlena |= column->length == -1;
		if (column->length == -1 && scd_is_text(column->type) &&
			load->options.trim_text == SCD_TRIM_UNSAID)
			rules->text_types[i] = getBaseType(column->type);
	}
	return has_varlena ? rules : NULL;
}

/* An index compresses long values. */
static Size
key_bytes(const ScdDimension *dim, const ScdRow *entry, bool compressed)
{
	Size size = 0;

	for (int i = 0; i < dim->key.count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(dim->desc, dim->key.positions[i]);
		Datum value = entry->values[dim->key.positions[i]];
		Datum packed = (Datum) 0;

		if (compressed && column->attlen == -1 && toast_raw_datum_size(value) > TOAST_INDEX_TARGET)
			packed = toast_compress_datum(PointerGetDatum(PG_DETOAST_DATUM(value)),
										  column->attcompression);
		size += MAXALIGN(column->attlen != -1 ? (Size) column->attlen
						 : packed			  ? VARSIZE(DatumGetPointer(packed))
											  : toast_raw_datum_size(value));
	}
	return size;
}

static const char *
spelling_flaw(const ScdKeyRules *rules, const ScdRow *entry)
{
	ScdColumnList key = rules->load->dim->key;
	int empty = 0;

	for (int i = 0; i < key.count; i++)
	{
		text *value;
		int length;

		if (!OidIsValid(rules->text_types[i]))
			continue;
		value = DatumGetTextPP(entry->values[key.positions[i]]);
		length = (int) VARSIZE_ANY_EXHDR(value);
		if (rules->text_types[i] == BPCHAROID)
			length = bpchartruelen(VARDATA_ANY(value), length);
		if (scd_is_padded(VARDATA_ANY(value), length))
			return "has white space around it";
		empty += length == 0;
	}
	return empty == key.count ? "is empty" : NULL;
}

/* The search for new columns comes before the load opens its tables. */
static bool
is_stored(const ScdLoad *load, const ScdRow *entry)
{
	ScdTable *versions;
	bool found;

	versions = load->writer ? scd_writer_versions(load->writer)
							: scd_table_open(load->dim, SCD_TABLE_DIMENSION, SCD_FIRE_ALL);
	scd_table_seek(versions, entry, SCD_FOREVER, BackwardScanDirection, GetActiveSnapshot());
	found = scd_table_next(versions) != NULL;
	scd_table_end_seek(versions);
	if (load->writer == NULL)
		scd_table_close(versions);
	return found;
}

ScdFault *
scd_new_key_fault(const ScdKeyRules *rules, const ScdRow *entry)
{
	const ScdDimension *dim = rules->load->dim;
	bool is_too_long = key_bytes(dim, entry, false) > MOST_KEY_BYTES &&
					   key_bytes(dim, entry, true) > MOST_KEY_BYTES;
	const char *flaw = is_too_long ? "is too long to index" : spelling_flaw(rules, entry);
	ScdFault *fault;

	if (flaw == NULL || is_stored(rules->load, entry))
		return NULL;
	fault = scd_fault(
		is_too_long ? ERRCODE_PROGRAM_LIMIT_EXCEEDED : ERRCODE_INVALID_TEXT_REPRESENTATION,
		psprintf("a new key %s", flaw),
		is_too_long
			? "Mend the row, or use a hash of the value as the key."
			: "Give trim_text => true to cut white space off, or false to store the key as it is.");
	fault->detail = psprintf("It is %s.", scd_row_key_text(dim, entry));
	fault->hint_is_particular = true;
	return fault;
}

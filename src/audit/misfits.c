/*
 * misfits.c
 *		Stored values that do not fit their column as it is today.
 *
 * A value fits if today's type reads its text, and prints the same value again.
 * So nothing is rounded, cut short or taken for another date.
 */
#include "postgres.h"

#include "audit/reading.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "layout/pack.h"
#include "mb/pg_wchar.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#define SHOWN_BYTES 64

ScdMisfits *
scd_misfits_add(ScdMisfits *misfits, int position, const char *text)
{
	size_t used = misfits ? VARSIZE(misfits) : VARHDRSZ;
	size_t size = used + sizeof(position) + strlen(text) + 1;

	misfits = misfits ? repalloc(misfits, size) : palloc(size);
	memcpy((char *) misfits + used, &position, sizeof(position));
	memcpy((char *) misfits + used + sizeof(position), text, strlen(text) + 1);
	SET_VARSIZE(misfits, size);
	return misfits;
}

const char *
scd_misfit_at(const ScdMisfits *misfits, int position)
{
	if (misfits == NULL)
		return NULL;
	for (const char *next = VARDATA_ANY(misfits);
		 next < VARDATA_ANY(misfits) + VARSIZE_ANY_EXHDR(misfits);
		 next += sizeof(position) + strlen(next + sizeof(position)) + 1)
		if (memcmp(next, &position, sizeof(position)) == 0)
			return next + sizeof(position);
	return NULL;
}

void
scd_refuse_misfits(const ScdMisfits *misfits, TupleDesc desc, const ScdDimension *dim,
				   int64 revision)
{
	for (int i = 0; misfits != NULL && i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		const char *text = scd_misfit_at(misfits, i);

		if (text != NULL)
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("revision %lld of dimension %s cannot be rebuilt", (long long) revision,
						   dim->name),
					errdetail("Column \"%s\" held \"%.*s\", which type %s does not hold today.",
							  NameStr(column->attname),
							  pg_mbcliplen(text, (int) strlen(text), SHOWN_BYTES), text,
							  format_type_with_typemod(column->atttypid, column->atttypmod)),
					errhint("Give the column a type that holds the value, or choose a later "
							"revision. scd_changes shows all stored values."));
	}
}

static void
cut_suffix(char *text, const char *suffix)
{
	size_t length = strlen(text);

	if (length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0)
		text[length - strlen(suffix)] = '\0';
}

char *
scd_plainest_time(const char *text, bool without_offset)
{
	char *plain = pstrdup(text);

	if (without_offset)
		cut_suffix(plain, "+00");
	cut_suffix(plain, " 00:00:00");
	return plain;
}

static char *
without_trailing(const char *text, char padding)
{
	size_t length = strlen(text);

	while (length > 0 && text[length - 1] == padding)
		length--;
	return pnstrdup(text, length);
}

static char *
plainest(Oid type, const char *text, bool is_utc)
{
	char category = TypeCategory(type);

	if (category == TYPCATEGORY_DATETIME)
		return scd_plainest_time(text, is_utc);
	if (category == TYPCATEGORY_NUMERIC && strchr(text, '.') && !strchr(text, 'e'))
		return without_trailing(without_trailing(text, '0'), '.');
	return type == BPCHAROID ? without_trailing(text, ' ') : pstrdup(text);
}

bool
scd_reads_alike(Oid type, const char *stored, const char *printed, bool is_utc)
{
	/* These have several spellings, and round nothing. */
	return type == BOOLOID || type == UUIDOID || type == JSONBOID || strcmp(stored, printed) == 0 ||
		   strcmp(plainest(type, stored, is_utc), plainest(type, printed, is_utc)) == 0;
}

static char *
with_element_replaced(const char *array, const char *from, const char *to)
{
	Datum elements = OidInputFunctionCall(F_ARRAY_IN, unconstify(char *, array), TEXTOID, -1);

	return OidOutputFunctionCall(F_ARRAY_OUT,
								 OidFunctionCall3Coll(F_ARRAY_REPLACE, C_COLLATION_OID, elements,
													  CStringGetTextDatum(from),
													  CStringGetTextDatum(to)));
}

bool
scd_respell(const ScdAlteration *alteration, int slot, Oid type, char **text)
{
	const char *from = alteration->from;

	if (list_member_int(alteration->unpadded, slot))
		*text = without_trailing(*text, ' ');
	if (!list_member_int(alteration->slots, slot))
		return true;
	/* Inside another value, such a name is escaped. */
	if (alteration->to == NULL)
		return strpbrk(from, "\"\\") ? strchr(*text, '"') == NULL : strstr(*text, from) == NULL;
	if (type_is_array(type))
		*text = with_element_replaced(*text, from, alteration->to);
	else if (strcmp(*text, from) == 0)
		*text = pstrdup(alteration->to);
	return true;
}

/* One member of a scope, as jsonb prints it; see history/cells.c. */
static Datum
cell_member(const ScdDimension *dim, int slot, const char *value)
{
	char *label = psprintf("c%d", slot);
	StringInfoData member;

	for (int i = 0; i < dim->key.count; i++)
		if (dim->columns[dim->key.positions[i]].slot == slot)
			label = psprintf("%d", i + 1);
	initStringInfo(&member);
	appendStringInfo(&member, "\"%s\": ", label);
	escape_json(&member, value);
	return CStringGetTextDatum(member.data);
}

/* Each type of time has a spelling of its own. */
static bool
reads_older_packs(const ScdDimension *dim)
{
	for (int i = 0; i < dim->key.count; i++)
		if (TypeCategory(dim->columns[dim->key.positions[i]].type) == TYPCATEGORY_DATETIME)
			return false;
	return scd_can_pack(dim);
}

bool
scd_respell_state(const ScdAlteration *alteration, const ScdDimension *dim, int position,
				  char **field)
{
	ListCell *cell;

	foreach (cell, position == SCD_STATE_SCOPE && alteration->to ? alteration->slots : NIL)
		*field = TextDatumGetCString(DirectFunctionCall3Coll(replace_text, C_COLLATION_OID,
															 CStringGetTextDatum(*field),
															 cell_member(dim, lfirst_int(cell),
																		 alteration->from),
															 cell_member(dim, lfirst_int(cell),
																		 alteration->to)));
	return position != SCD_STATE_PACKED || !alteration->rekeyed || reads_older_packs(dim);
}

/*
 * wire_format.c
 *		Entries as text, on their way from a coordinator to a shard.
 *
 * An entry is its key and loaded columns in order of name, and then its own
 * columns. A field is "-" for a null, "=" for a value to keep, or else its length
 * in bytes, ":" and its text. The coordinator writes every row of a load, so nothing is escaped and the
 * commonest types need no function call. The shards check each value as they read.
 */
#include "postgres.h"

#include "base/settings.h"
#include "catalog/pg_type.h"
#include "load/changes.h"
#include "parser/parse_coerce.h"
#include "source/load.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

typedef struct Field
{
	const char *name;
	int position;
	Oid type;
	int32 typmod;
	FmgrInfo output;
	FmgrInfo input;
	Oid input_parameter;
	bool may_name_objects;
} Field;

struct ScdWireFormat
{
	const ScdDimension *dim;
	Field *fields;
	int count;
};

/* The text of a regclass and its kin depends on search_path. */
static bool
may_name_objects(Oid type)
{
	Oid base = getBaseType(type);
	bool found = false;

	if (OidIsValid(get_element_type(base)))
		return may_name_objects(get_element_type(base));
	if (type_is_rowtype(base))
	{
		TupleDesc desc = lookup_rowtype_tupdesc_copy(base, -1);

		for (int i = 0; i < desc->natts && !found; i++)
			found = !TupleDescAttr(desc, i)->attisdropped &&
					may_name_objects(TupleDescAttr(desc, i)->atttypid);
		return found;
	}
	return base != INT4OID && base != OIDOID && IsBinaryCoercible(base, OIDOID);
}

static void
add_field(ScdWireFormat *format, const char *name, int position, Oid type, int32 typmod)
{
	Field *field = &format->fields[format->count++];
	Oid function;
	bool is_varlena;

	*field = (Field){name, position, type, typmod};
	field->may_name_objects = may_name_objects(type);
	getTypeOutputInfo(type, &function, &is_varlena);
	fmgr_info(function, &field->output);
	getTypeInputInfo(type, &function, &field->input_parameter);
	fmgr_info(function, &field->input);
}

static int
compare_names(const void *a, const void *b)
{
	return strcmp(((const Field *) a)->name, ((const Field *) b)->name);
}

ScdWireFormat *
scd_wire_format(const ScdDimension *dim)
{
	ScdWireFormat *format = palloc0(sizeof(ScdWireFormat));

	format->dim = dim;
	format->fields = palloc(SCD_ENTRY_COLUMNS(dim) * sizeof(Field));
	for (int i = 0; i < dim->desc->natts; i++)
		if (scd_column_traits(dim, i)->origin == SCD_FROM_SOURCE)
			add_field(format, dim->columns[i].name, i, dim->columns[i].type,
					  dim->columns[i].typmod);
	qsort(format->fields, format->count, sizeof(Field), compare_names);
	add_field(format, NULL, SCD_ENTRY_AT(dim), TIMESTAMPTZOID, -1);
	add_field(format, NULL, SCD_ENTRY_KIND(dim), INT4OID, -1);
	add_field(format, NULL, SCD_ENTRY_TIEBREAK(dim), BYTEAOID, -1);
	add_field(format, NULL, SCD_ENTRY_AS_OF(dim), TIMESTAMPTZOID, -1);
	Assert(SCD_ENTRY_COLUMNS(dim) == SCD_ENTRY_AS_OF(dim) + 1);
	return format;
}

static inline void
append_bytes(StringInfo message, const char *bytes, int length)
{
	enlargeStringInfo(message, length + MAXINT8LEN + 1);
	message->len += pg_ultoa_n((uint32) length, message->data + message->len);
	message->data[message->len++] = ':';
	memcpy(message->data + message->len, bytes, length);
	message->len += length;
}

static void
append_integer(StringInfo message, int64 value)
{
	char digits[MAXINT8LEN + 1];

	append_bytes(message, digits, pg_lltoa(value, digits));
}

/* In styles that every session reads alike. Not through the settings, which takes far longer. */
static void
append_output(StringInfo message, const Field *field, Datum value)
{
	int callers[] = {DateStyle, IntervalStyle, extra_float_digits};

	DateStyle = USE_ISO_DATES;
	IntervalStyle = INTSTYLE_POSTGRES;
	extra_float_digits = 3;
	PG_TRY();
	{
		const char *output = OutputFunctionCall(unconstify(FmgrInfo *, &field->output), value);

		append_bytes(message, output, (int) strlen(output));
	}
	PG_FINALLY();
	{
		DateStyle = callers[0];
		IntervalStyle = callers[1];
		extra_float_digits = callers[2];
	}
	PG_END_TRY();
}

static void
append_qualified(StringInfo message, const Field *field, Datum value)
{
	int level = NewGUCNestLevel();

	scd_set_nested("search_path", "pg_catalog, pg_temp");
	append_output(message, field, value);
	AtEOXact_GUC(true, level);
}

static void
append_value(StringInfo message, const Field *field, Datum value)
{
	const text *string;

	switch (field->type)
	{
		case INT4OID:
			append_integer(message, DatumGetInt32(value));
			break;
		case INT8OID:
		case TIMESTAMPTZOID:
			append_integer(message, DatumGetInt64(value));
			break;
		case TEXTOID:
		case VARCHAROID:
			string = DatumGetTextPP(value);
			append_bytes(message, VARDATA_ANY(string), (int) VARSIZE_ANY_EXHDR(string));
			break;
		default:
			if (field->may_name_objects)
				append_qualified(message, field, value);
			else
				append_output(message, field, value);
	}
}

void
scd_wire_encode(const ScdWireFormat *format, StringInfo message, const ScdRow *entry)
{
	const Bitmapset *kept = scd_entry_kept(format->dim, entry);

	for (const Field *field = format->fields; field < format->fields + format->count; field++)
		if (entry->isnull[field->position])
			appendStringInfoCharMacro(message, bms_is_member(field->position, kept) ? '=' : '-');
		else
			append_value(message, field, entry->values[field->position]);
}

static void
require_sound(bool is_sound)
{
	if (!is_sound)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("the rows from the coordinator are malformed"),
				errhint("Run the same release of scd on all servers."));
}

static Datum
value_of(Field *field, char *string)
{
	TimestampTz at;

	if (field->type != TIMESTAMPTZOID)
		return InputFunctionCall(&field->input, string, field->input_parameter, field->typmod);
	at = pg_strtoint64(string);
	require_sound(TIMESTAMP_NOT_FINITE(at) || IS_VALID_TIMESTAMP(at));
	return TimestampTzGetDatum(at);
}

/* Returns where the next field starts. */
static char *
read_field(const ScdWireFormat *format, Field *field, char *start, const char *end, ScdRow *entry)
{
	char *string = start;
	Size length = 0;
	char following;

	if (*start == '=' && field->name != NULL)
		scd_entry_keep(format->dim, entry, field->position);
	if (*start == '=' || *start == '-')
		return start + 1;
	while (*string >= '0' && *string <= '9' && length < MaxAllocSize)
		length = length * 10 + (*string++ - '0');
	require_sound(*string++ == ':' && length <= (Size) (end - string));
	following = string[length];
	string[length] = '\0';
	scd_row_set(entry, field->position, value_of(field, string));
	string[length] = following;
	return string + length;
}

static bool
is_entry(const ScdDimension *dim, const ScdRow *entry)
{
	return !scd_row_key_is_null(dim, entry) && !entry->isnull[SCD_ENTRY_AT(dim)] &&
		   !entry->isnull[SCD_ENTRY_KIND(dim)] &&
		   (unsigned) scd_entry_kind(dim, entry) <= SCD_ENTRY_REJECTED &&
		   !TIMESTAMP_NOT_FINITE(scd_entry_time(dim, entry));
}

int64
scd_wire_decode(ScdWireFormat *format, char *message, ScdEntrySink sink)
{
	const char *end = message + strlen(message);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "scd message", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int64 count = 0;

	for (; message < end; count++)
	{
		ScdRow *entry = scd_row_make(SCD_ENTRY_COLUMNS(format->dim));

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < format->count; i++)
			message = read_field(format, &format->fields[i], message, end, entry);
		require_sound(is_entry(format->dim, entry));
		sink.add(sink.context, entry);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return count;
}

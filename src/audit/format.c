/*
 * format.c
 *		Writes rows as the fields of a line.
 *
 * Text, because it is what a dump relies on too: it is exact for every type,
 * and depends neither on OIDs nor on the server's version or architecture.
 */
#include "postgres.h"

#include "audit/format.h"
#include "base/settings.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/datetime.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

static ScdColumnList
first_columns(int count)
{
	ScdColumnList list = {count, palloc(count * sizeof(int))};

	for (int i = 0; i < count; i++)
		list.positions[i] = i;
	return list;
}

ScdColumnList
scd_format_locator(const ScdDimension *dim, ScdTableKind kind)
{
	ScdLocator locator = scd_table_locator(dim, kind);
	ScdColumnList list = first_columns(locator.key.count + (locator.time != SCD_NO_COLUMN));

	for (int i = 0; i < list.count; i++)
		list.positions[i] = i < locator.key.count ? locator.key.positions[i] : locator.time;
	return list;
}

static List *
column_types(const ScdDimension *dim, ScdTableKind kind)
{
	List *types = NIL;

	if (kind == SCD_TABLE_STATE)
		return list_make5_oid(TEXTOID, TIMESTAMPTZOID, INT8OID, BYTEAOID, JSONBOID);
	for (int i = 0; i < (kind == SCD_TABLE_DIMENSION ? dim->desc->natts : dim->key.count); i++)
		types =
			lappend_oid(types,
						dim->columns[kind == SCD_TABLE_DIMENSION ? i : dim->key.positions[i]].type);
	if (kind == SCD_TABLE_MARKS)
		return list_concat(types, list_make3_oid(TIMESTAMPTZOID, INT8OID, BYTEAOID));
	return kind == SCD_TABLE_MEMBERS ? lappend_oid(types, BOOLOID) : types;
}

static bool
ignores_settings(Oid type)
{
	return type == TIMESTAMPTZOID || type == TEXTOID || type == VARCHAROID || type == BPCHAROID ||
		   type == INT2OID || type == INT4OID || type == INT8OID || type == NUMERICOID ||
		   type == BOOLOID || type == UUIDOID || type == JSONOID || type == JSONBOID;
}

ScdFormat *
scd_format_make(const ScdDimension *dim, ScdTableKind kind)
{
	ScdFormat *format = palloc0(sizeof(ScdFormat));
	List *types = column_types(dim, kind);
	int ncolumns = list_length(types);

	format->locator = scd_format_locator(dim, kind);
	format->image = kind == SCD_TABLE_DIMENSION ? dim->audited : first_columns(ncolumns);
	format->types = palloc0(ncolumns * sizeof(Oid));
	format->outputs = palloc0(ncolumns * sizeof(FmgrInfo));
	for (int i = 0; i < ncolumns; i++)
	{
		Oid output;
		bool is_varlena;

		format->types[i] = list_nth_oid(types, i);
		if (!OidIsValid(format->types[i]))
			continue;
		format->needs_settings |= !ignores_settings(format->types[i]);
		getTypeOutputInfo(format->types[i], &output, &is_varlena);
		fmgr_info(output, &format->outputs[i]);
	}
	initStringInfo(&format->last_time_text);
	return format;
}

int
scd_format_pin_settings(void)
{
	static const char *const settings[][2] = {{"DateStyle", "ISO, MDY"},
											  {"IntervalStyle", "postgres"},
											  {"TimeZone", "GMT"},
											  {"extra_float_digits", "1"},
											  {"bytea_output", "hex"},
											  {"lc_monetary", "C"},
											  {"array_nulls", "on"},
											  {"xmloption", "content"},
											  {"quote_all_identifiers", "off"},
											  {"search_path", "pg_catalog, pg_temp"}};
	int level = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(settings); i++)
		scd_set_nested(settings[i][0], settings[i][1]);
	return level;
}

void
scd_format_unpin_settings(int level)
{
	AtEOXact_GUC(true, level);
}

static void
append_escaped(StringInfo out, const char *text)
{
	for (;;)
	{
		size_t plain = strcspn(text, "\\\t\n");

		appendBinaryStringInfo(out, text, (int) plain);
		text += plain;
		if (*text == '\0')
			return;
		appendStringInfoString(out, *text == '\t' ? "\\t" : *text == '\n' ? "\\n" : "\\\\");
		text++;
	}
}

/* What timestamptz_out gives under the pinned settings. */
static void
append_gmt(StringInfo out, TimestampTz at)
{
	char text[MAXDATELEN + 1];
	struct pg_tm parts;
	fsec_t fraction;

	if (TIMESTAMP_NOT_FINITE(at))
		EncodeSpecialTimestamp(at, text);
	else if (timestamp2tm(at, NULL, &parts, &fraction, NULL, NULL) == 0)
	{
		/* Or the zone would count as unknown, and be left out. */
		parts.tm_isdst = 0;
		EncodeDateTime(&parts, fraction, true, 0, NULL, USE_ISO_DATES, text);
	}
	else
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("timestamp out of range"));
	appendStringInfoString(out, text);
}

/* A load gives most of its rows the same time. */
static void
append_time(ScdFormat *format, StringInfo out, Datum value)
{
	StringInfo text = &format->last_time_text;

	if (text->len == 0 || format->last_time != DatumGetTimestampTz(value))
	{
		resetStringInfo(text);
		append_gmt(text, DatumGetTimestampTz(value));
		format->last_time = DatumGetTimestampTz(value);
	}
	appendBinaryStringInfo(out, text->data, text->len);
}

void
scd_format_fields(ScdFormat *format, StringInfo out, ScdColumnList fields, const ScdRow *row)
{
	for (int i = 0; i < fields.count; i++)
	{
		int position = fields.positions[i];

		appendStringInfoCharMacro(out, '\t');
		if (position == SCD_NO_COLUMN || row->isnull[position])
			appendStringInfoString(out, "\\N");
		else if (format->types[position] == TIMESTAMPTZOID)
			append_time(format, out, row->values[position]);
		else
			append_escaped(out,
						   OutputFunctionCall(&format->outputs[position], row->values[position]));
	}
}

void
scd_format_closing(ScdFormat *format, StringInfo out, const ScdDimension *dim, const ScdEdit *edit)
{
	for (int i = 0; i < format->image.count; i++)
	{
		int position = format->image.positions[i];

		if (position != SCD_NO_COLUMN && dim->columns[position].role == SCD_ROLE_TYPE2 &&
			scd_rows_identical_at(dim, position, edit->before, edit->after))
			appendStringInfoString(out, "\t" SCD_FIELD_KEPT);
		else
			scd_format_fields(format, out, (ScdColumnList){1, &position}, edit->before);
	}
}

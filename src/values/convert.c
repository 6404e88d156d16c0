/*
 * convert.c
 *		The one reader: how a source's value, or an argument's, becomes that of a column.
 *
 *	to_text		text is trimmed, and blank text becomes null
 *	read		a format, times.c or containers.c gives a type that holds all that it says
 *	cast		gives that, or a typed value, the column's type
 *	back		tells whether the cast lost anything
 *
 * A conversion has only the steps that it needs, and none for a value that has
 * the column's type already. Every step is a cast or a function of PostgreSQL,
 * and runs under fixed settings. What could be read in two ways is refused.
 */
#include "postgres.h"

#include "base/json.h"
#include "base/settings.h"
#include "base/support.h"
#include "catalog/pg_type.h"
#include "layout/row.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/bytea.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/typcache.h"
#include "utils/xml.h"
#include "values/convert.h"
#include "values/spelling.h"

typedef struct Reading
{
	ScdConversion *conversion;
	const char *text; /* for the hint of an error */
} Reading;

/* What input and output functions go by. */
typedef struct Settings
{
	pg_tz *zone;
	int date_style;
	int date_order;
	int interval_style;
	int float_digits;
	int bytea_output;
	int xml_option;
	bool array_nulls;
} Settings;

static const ScdType text_type = {TEXTOID, -1};

bool
scd_is_text(Oid type)
{
	return TypeCategory(type) == TYPCATEGORY_STRING;
}

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static bool
is_float(Oid type)
{
	return type == FLOAT4OID || type == FLOAT8OID;
}

static bool
is_number(Oid type)
{
	return is_integer(type) || is_float(type) || type == NUMERICOID || type == MONEYOID;
}

static bool
is_json(Oid type)
{
	return type == JSONBOID || type == JSONOID;
}

/* Money, or a type such as regclass. */
static bool
needs_catalogs(Oid type)
{
	Oid scalar = getBaseType(type_is_array(type) ? get_element_type(type) : type);

	return scalar == MONEYOID ||
		   (TypeCategory(scalar) == TYPCATEGORY_NUMERIC && !is_number(scalar) && scalar != OIDOID);
}

/* A format says nothing about a value that is a time or a number already. */
static ScdNotation *
format_for(const ScdConversion *conversion, Oid from)
{
	const ScdManner *manner = &conversion->manner;
	ScdNotation *format = scd_notation_named(manner->format, manner->column);

	scd_notation_aim(format, conversion->type, manner->epochs_are_local);
	if (scd_is_text(conversion->type) ||
		scd_cast_make((ScdType){format->type, -1}, (ScdType){conversion->type, -1}, false) == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("format \"%s\" does not suit column \"%s\" of type %s", format->name,
					   manner->column, format_type_be(conversion->type)),
				errdetail("It reads values of type %s.",
						  format_type_be(scd_notation_column_type(format))));
	return TypeCategory(from) == TypeCategory(format->type) ? NULL : format;
}

/* The type as which text is read: one that keeps what the column's own type may lose. */
static Oid
exact_type_of(const ScdConversion *conversion)
{
	Oid type = conversion->type;

	if (conversion->format != NULL)
		return conversion->format->type;
	if (type == DATEOID)
		return TIMESTAMPOID;
	if (scd_is_time(type) || conversion->parts != NULL)
		return type;
	return type == MONEYOID || (conversion->manner.is_key && (is_float(type) || type == NUMERICOID))
			   ? NUMERICOID
			   : TEXTOID;
}

static bool
watches_loss(const ScdConversion *conversion)
{
	Oid from = conversion->exact_type;

	if (conversion->cast->state == NULL)
		return false;
	if (is_integer(conversion->type))
		return is_number(from) && !is_integer(from);
	return conversion->manner.is_key && ((is_number(from) && is_number(conversion->type)) ||
										 (scd_is_time(from) && scd_is_time(conversion->type)));
}

static ScdCast *
required_cast(const ScdConversion *conversion, ScdType from, ScdType to)
{
	ScdCast *cast = scd_cast_make(from, to, scd_is_text(from.oid));

	if (cast == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("source column \"%s\" of type %s cannot be converted to %s",
					   conversion->manner.column, format_type_be(from.oid), format_type_be(to.oid)),
				is_number(from.oid) && scd_is_time(conversion->type)
					? errhint("Say in \"formats\" how to read it, such as \"epoch\", "
							  "\"epoch_ms\", \"excel_days\" or \"YYYYMMDD\".")
					: errhint("Convert it in a query or a view."));
	return cast;
}

ScdConversion *
scd_conversion_make(ScdType from, ScdType to, ScdManner manner)
{
	ScdConversion *conversion = palloc0(sizeof(ScdConversion));
	Oid given = getBaseType(from.oid);
	ScdType base = to;

	base.oid = getBaseTypeAndTypmod(to.oid, &base.typmod);
	conversion->manner = manner;
	conversion->type = base.oid;
	conversion->category = TypeCategory(base.oid);
	conversion->parts = scd_parts_make(given, base, manner);
	if (manner.format != NULL && conversion->parts == NULL)
		conversion->format = format_for(conversion, given);
	if (conversion->format != NULL ||
		(scd_is_text(given) && (manner.trims_text || !scd_is_text(base.oid))))
		conversion->to_text = scd_cast_make(from, text_type, true);
	if (conversion->to_text != NULL || conversion->parts != NULL)
		from = (ScdType){exact_type_of(conversion), -1};
	conversion->exact_type = getBaseType(from.oid);
	conversion->cast = required_cast(conversion, from, to);
	if (watches_loss(conversion))
	{
		conversion->back = scd_cast_make(base, (ScdType){conversion->exact_type, -1}, false);
		conversion->equal =
			&lookup_type_cache(conversion->exact_type, TYPECACHE_EQ_OPR_FINFO)->eq_opr_finfo;
	}
	if (given == TEXTOID && (is_json(base.oid) || is_number(base.oid)))
		conversion->from_json =
			scd_conversion_make((ScdType){is_json(base.oid) ? JSONBOID : NUMERICOID, -1}, to,
								manner);
	conversion->needs_catalogs = needs_catalogs(given) || needs_catalogs(base.oid) ||
								 (conversion->format && conversion->format->needs_locale);
	conversion->is_needed =
		conversion->to_text != NULL || conversion->parts != NULL || conversion->cast->state != NULL;
	conversion->only_casts = conversion->to_text == NULL && conversion->back == NULL &&
							 !conversion->needs_catalogs &&
							 (given == base.oid || (is_number(given) && is_number(base.oid)) ||
							  (scd_is_text(given) && scd_is_text(base.oid)));
	return conversion;
}

static void
read_empty_text(void *conversion)
{
	(void) scd_text_value(((const ScdConversion *) conversion)->type, -1, pstrdup(""));
}

/* An empty bytea is a value. So is empty money to PostgreSQL, but nobody means zero by it. */
static bool
blank_is_null(ScdConversion *conversion)
{
	if (conversion->manner.trims_text || conversion->category == TYPCATEGORY_NUMERIC ||
		conversion->category == TYPCATEGORY_DATETIME)
		return true;
	if (conversion->blank == SCD_BLANK_UNTRIED)
		conversion->blank =
			scd_try(read_empty_text, conversion) == NULL ? SCD_BLANK_IS_VALUE : SCD_BLANK_IS_NULL;
	return conversion->blank == SCD_BLANK_IS_NULL;
}

static Datum
read_number(const ScdConversion *conversion, char *number)
{
	/* An argument has no format, and may quote money as PostgreSQL prints it. */
	if (conversion->type == MONEYOID && conversion->manner.is_argument && strchr(number, '.') &&
		scd_without_grouping(number, '.'))
		number = scd_without_grouping(number, '.');
	if (strchr(number, ',') != NULL && scd_looks_like_number(number))
		scd_report_ambiguity(ERRCODE_INVALID_TEXT_REPRESENTATION,
							 psprintf("the comma in \"%s\" could be decimal, or separate thousands",
									  number));
	if (is_integer(conversion->type))
		scd_drop_zero_fraction(number);
	return conversion->exact_type == NUMERICOID ? scd_number_read(number)
												: CStringGetTextDatum(number);
}

/* Most text needs no second look, and so no copy. */
static bool
is_plain(const ScdConversion *conversion, const text *given)
{
	const char *start = VARDATA_ANY(given);
	const char *end = start + VARSIZE_ANY_EXHDR(given);

	if (conversion->exact_type != TEXTOID || conversion->manner.trims_text || start == end)
		return false;
	if (!is_number(conversion->type))
		return *start > ' ' && conversion->type != INTERVALOID && !IS_HIGHBIT_SET(*start);
	for (const char *c = start; c < end; c++)
		if ((*c < '0' || *c > '9') && *c != '-' && (*c != '.' || is_integer(conversion->type)))
			return false;
	return true;
}

static NullableDatum
read_text(Reading *reading, const text *given)
{
	ScdConversion *conversion = reading->conversion;
	NullableDatum result = {PointerGetDatum(given), false};
	char *value;

	if (is_plain(conversion, given))
		return result;
	value = scd_trim(text_to_cstring(given));
	if (*value == '\0' && blank_is_null(conversion))
		return (NullableDatum){.isnull = true};
	if (conversion->type == MONEYOID)
		value = scd_without_currency(value);
	if (conversion->type == INTERVALOID && conversion->format == NULL)
		scd_interval_require_one_reading(value);
	reading->text = value;
	if (conversion->format != NULL)
		result.value = conversion->format->read(conversion->format, value);
	else if (conversion->parts != NULL)
		result.value = scd_parts_of_text(conversion->parts, value);
	else if (scd_is_time(conversion->type))
		result.value = scd_time_read(value, conversion->type);
	else if (is_number(conversion->type))
		result.value = read_number(conversion, value);
	else if (conversion->manner.trims_text)
		result.value = CStringGetTextDatum(value);
	return result;
}

/* No float is 0.1, so one holds a decimal if it prints as that to as many digits. */
static Datum
float_like_decimal(Oid type, Datum value, Numeric decimal)
{
	const char *given = numeric_normalize(decimal);
	double number = type == FLOAT4OID ? DatumGetFloat4(value) : DatumGetFloat8(value);
	int seen = 0;
	int digits = 1;

	for (const char *c = given + strspn(given, "-0."); *c != '\0'; c++)
		if (*c != '.' && ++seen > digits && *c != '0')
			digits = seen;
	return scd_number_read(psprintf("%.*e", digits - 1, number));
}

static void
check_loss(const ScdConversion *conversion, NullableDatum exact, NullableDatum converted)
{
	Datum back =
		is_float(conversion->type) && conversion->exact_type == NUMERICOID
			? float_like_decimal(conversion->type, converted.value, DatumGetNumeric(exact.value))
			: scd_cast_apply(conversion->back, converted).value;

	if (!DatumGetBool(FunctionCall2(conversion->equal, exact.value, back)))
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("the %s %s would become %s", conversion->manner.is_key ? "key" : "number",
					   scd_value_text(conversion->exact_type, exact.value),
					   scd_value_text(conversion->type, converted.value)),
				errhint("Give the %scolumn a type that holds it, or round it in a query.",
						conversion->manner.is_key ? "key " : ""));
}

static void
advise_format(void *context)
{
	const Reading *reading = context;
	const ScdConversion *conversion = reading->conversion;
	const char *advice;

	if (reading->text == NULL || ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION ||
		geterrcode() == ERRCODE_INVALID_TIME_ZONE_DISPLACEMENT_VALUE ||
		!(is_number(conversion->type) || scd_is_time(conversion->type) || conversion->format))
		return;
	if (conversion->format != NULL)
		advice =
			psprintf("Mend the value, or the column's format \"%s\".", conversion->format->name);
	else if (conversion->manner.is_argument)
		advice = is_number(conversion->type) ? "Write a number as in 1234.5."
											 : "Write a time as in 2024-03-25 09:30:00+01.";
	else
		advice = scd_notation_advice(conversion->manner.column, conversion->type, reading->text);
	if (advice != NULL)
		errhint("%s", advice);
}

static NullableDatum
convert(ScdConversion *conversion, NullableDatum value)
{
	Reading reading = {conversion};
	ErrorContextCallback callback = {error_context_stack, advise_format, &reading};
	NullableDatum converted;

	error_context_stack = &callback;
	if (conversion->to_text != NULL)
		value =
			read_text(&reading, DatumGetTextPP(scd_cast_apply(conversion->to_text, value).value));
	else if (conversion->parts != NULL)
		value.value = scd_parts_of_array(conversion->parts, value.value);
	error_context_stack = callback.previous;
	if (!value.isnull && conversion->exact_type == TIMESTAMPOID &&
		conversion->type == TIMESTAMPTZOID)
		scd_time_require_on_clock(value.value, session_timezone);
	converted = scd_cast_apply(conversion->cast, value);
	if (conversion->back != NULL && !value.isnull)
		check_loss(conversion, value, converted);
	return converted;
}

/* Not through the GUCs, which take far longer to set than a value takes to convert. */
static Settings
swap_settings(Settings wanted)
{
	Settings old = {session_timezone,	DateStyle,	  DateOrder, IntervalStyle,
					extra_float_digits, bytea_output, xmloption, Array_nulls};

	session_timezone = wanted.zone;
	DateStyle = wanted.date_style;
	DateOrder = wanted.date_order;
	IntervalStyle = wanted.interval_style;
	extra_float_digits = wanted.float_digits;
	bytea_output = wanted.bytea_output;
	xmloption = wanted.xml_option;
	Array_nulls = wanted.array_nulls;
	return old;
}

/* Money counts the units of the server's currency, so no fixed locale would do. */
static int
pin_slow_settings(void)
{
	static const char *const locales[] = {"lc_monetary", "lc_time"};
	int level = NewGUCNestLevel();

	scd_set_nested("search_path", "pg_catalog, pg_temp");
	scd_set_nested("quote_all_identifiers", "off");
	for (size_t i = 0; i < lengthof(locales); i++)
		if (strcmp(GetConfigOption(locales[i], false, false),
				   GetConfigOptionResetString(locales[i])) != 0)
			scd_set_nested(locales[i], NULL);
	return level;
}

NullableDatum
scd_convert_with_care(ScdConversion *conversion, NullableDatum value)
{
	NullableDatum converted;
	Settings callers;
	int level;

	if (value.isnull)
		return scd_cast_apply(conversion->cast, value);
	level = conversion->needs_catalogs ? pin_slow_settings() : 0;
	callers =
		swap_settings((Settings){conversion->manner.zone, USE_ISO_DATES, DATEORDER_MDY,
								 INTSTYLE_POSTGRES, 1, BYTEA_OUTPUT_HEX, XMLOPTION_CONTENT, true});
	PG_TRY();
	{
		converted = convert(conversion, value);
	}
	PG_FINALLY();
	{
		(void) swap_settings(callers);
	}
	PG_END_TRY();
	if (conversion->needs_catalogs)
		AtEOXact_GUC(true, level);
	return converted;
}

/* A value converts as its text would, unless the column is of its own kind. */
NullableDatum
scd_convert_json(ScdConversion *conversion, const JsonbValue *value)
{
	NullableDatum given = {.isnull = value->type == jbvNull};

	if (given.isnull)
		return scd_convert(conversion, given);
	if (conversion->parts != NULL && scd_parts_fit_json(conversion->parts, value))
	{
		given.value = scd_parts_of_json(conversion->parts, value->val.binary.data);
		return scd_cast_apply(conversion->cast, given);
	}
	if (is_json(conversion->type) && !(conversion->manner.json_is_text && value->type == jbvString))
	{
		given.value = JsonbPGetDatum(JsonbValueToJsonb(unconstify(JsonbValue *, value)));
		return scd_convert(conversion->from_json, given);
	}
	if (is_number(conversion->type) && value->type == jbvNumeric)
	{
		given.value = NumericGetDatum(value->val.numeric);
		return scd_convert(conversion->from_json, given);
	}
	given.value = PointerGetDatum(scd_json_text(value));
	return scd_convert(conversion, given);
}

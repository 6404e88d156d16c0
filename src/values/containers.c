/*
 * containers.c
 *		Arrays, composites and ranges, whose parts are read as single values are.
 *
 * A literal is first read as the same container of texts. Ranges have no such
 * type, so their bounds are respelled in place.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "base/support.h"
#include "funcapi.h"
#include "layout/row.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"
#include "values/convert.h"

struct ScdParts
{
	Oid type;
	Oid element;		  /* of an array */
	ScdConversion *inner; /* of its elements, or of a range's bounds */
	TupleDesc desc;		  /* of a composite ... */
	TupleDesc texts;	  /* ... and the same with text for each field */
	ScdConversion **fields;
};

/* Not for a type such as int2vector, nor for box[], whose literals have a syntax of their own. */
static Oid
element_of(Oid type)
{
	Oid element = get_element_type(type);

	return OidIsValid(element) && get_array_type(element) == type && element != BOXOID ? element
																					   : InvalidOid;
}

static void
prepare_fields(ScdParts *parts, ScdManner manner)
{
	parts->desc = lookup_rowtype_tupdesc_copy(parts->type, -1);
	parts->texts = CreateTupleDescCopy(parts->desc);
	parts->fields = palloc0(parts->desc->natts * sizeof(ScdConversion *));
	for (int i = 0; i < parts->desc->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(parts->desc, i);

		if (field->attisdropped)
			continue;
		TupleDescInitEntry(parts->texts, field->attnum, NameStr(field->attname), TEXTOID, -1, 0);
		parts->fields[i] =
			scd_conversion_make((ScdType){TEXTOID, -1},
								(ScdType){field->atttypid, field->atttypmod}, manner);
	}
	parts->texts->tdtypeid = RECORDOID;
	BlessTupleDesc(parts->texts);
}

ScdParts *
scd_parts_make(Oid from, ScdType to, ScdManner manner)
{
	ScdParts parts = {to.oid, element_of(to.oid)};
	Oid range = type_is_multirange(to.oid) ? get_multirange_range(to.oid) : to.oid;
	Oid bound = type_is_range(range) ? get_range_subtype(range) : InvalidOid;
	Oid given = scd_is_text(from) ? TEXTOID : element_of(from);

	manner.trims_text = false;
	if (OidIsValid(parts.element) && OidIsValid(given) && from != to.oid)
		parts.inner =
			scd_conversion_make((ScdType){given, -1}, (ScdType){parts.element, to.typmod}, manner);
	else if (scd_is_text(from) && OidIsValid(bound) && scd_is_time(getBaseType(bound)))
		parts.inner = scd_conversion_make((ScdType){TEXTOID, -1}, (ScdType){bound, -1}, manner);
	else if (scd_is_text(from) && get_typtype(to.oid) == TYPTYPE_COMPOSITE && manner.format == NULL)
	{
		manner.is_argument = true;
		prepare_fields(&parts, manner);
	}
	else
		return NULL;
	return memcpy(palloc(sizeof(ScdParts)), &parts, sizeof(ScdParts));
}

Datum
scd_parts_of_array(const ScdParts *parts, Datum array)
{
	ArrayType *given = DatumGetArrayTypeP(array);
	ArrayIterator iterator = array_create_iterator(given, 0, NULL);
	ArrayBuildState *elements = initArrayResult(parts->element, CurrentMemoryContext, false);
	NullableDatum element;

	while (array_iterate(iterator, &element.value, &element.isnull))
	{
		element = scd_convert(parts->inner, element);
		(void) accumArrayResult(elements, element.value, element.isnull, parts->element,
								CurrentMemoryContext);
	}
	return makeMdArrayResult(elements, ARR_NDIM(given), ARR_DIMS(given), ARR_LBOUND(given),
							 CurrentMemoryContext, false);
}

/* Its fields are those of a record of texts, or else the members of an object. */
static Datum
composite_of(const ScdParts *parts, HeapTupleHeader texts, JsonbContainer *object)
{
	ScdRow *row = scd_row_make(parts->desc->natts);
	uint32 used = 0;

	for (int i = 0; i < parts->desc->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(parts->desc, i)->attname);
		NullableDatum field = {.isnull = true};
		JsonbValue *member;

		if (parts->fields[i] == NULL)
			continue;
		member =
			object ? getKeyJsonValueFromContainer(object, name, (int) strlen(name), NULL) : NULL;
		if (texts != NULL)
			field.value = GetAttributeByNum(texts, (AttrNumber) (i + 1), &field.isnull);
		field = member ? scd_convert_json(parts->fields[i], member)
					   : scd_convert(parts->fields[i], field);
		used += member != NULL;
		row->values[i] = field.value;
		row->isnull[i] = field.isnull;
	}
	if (object != NULL && used < JsonContainerSize(object))
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("the object has a field that type %s lacks", format_type_be(parts->type)));
	return HeapTupleGetDatum(heap_form_tuple(parts->desc, row->values, row->isnull));
}

static char *
with_iso_bounds(const ScdParts *parts, const char *text)
{
	StringInfoData respelled;

	initStringInfo(&respelled);
	while (*text != '\0')
	{
		bool is_quoted = *text == '"';
		Size length = strcspn(text + is_quoted, is_quoted ? "\"" : "\"{}[](),");
		NullableDatum bound = {
			PointerGetDatum(cstring_to_text_with_len(text + is_quoted, (int) length))};

		if ((length == 0 && !is_quoted) || *text == ' ' || pg_strncasecmp(text, "empty", 5) == 0)
		{
			length = *text == ' ' ? 1 : Max(length, 1);
			appendBinaryStringInfo(&respelled, text, (int) length);
			text += length;
			continue;
		}
		bound = scd_convert(parts->inner, bound);
		appendStringInfo(&respelled, "\"%s\"",
						 bound.isnull ? "" : scd_value_text(parts->inner->type, bound.value));
		text += is_quoted + length;
		text += is_quoted && *text == '"';
	}
	return respelled.data;
}

Datum
scd_parts_of_text(const ScdParts *parts, const char *text)
{
	char *literal = unconstify(char *, text);

	if (OidIsValid(parts->element))
		return scd_parts_of_array(parts, OidInputFunctionCall(F_ARRAY_IN, literal, TEXTOID, -1));
	if (parts->desc != NULL)
		return composite_of(parts,
							DatumGetHeapTupleHeader(OidInputFunctionCall(F_RECORD_IN, literal,
																		 RECORDOID,
																		 parts->texts->tdtypmod)),
							NULL);
	return scd_text_value(parts->type, -1, with_iso_bounds(parts, text));
}

bool
scd_parts_fit_json(const ScdParts *parts, const JsonbValue *value)
{
	if (value->type != jbvBinary)
		return false;
	return JsonContainerIsArray(value->val.binary.data) ? OidIsValid(parts->element)
														: parts->desc != NULL;
}

/* An array of arrays has more dimensions, unless each can be one element. */
static bool
is_nested(const ScdParts *parts, JsonbContainer *array)
{
	Oid type = parts->inner->type;

	for (uint32 i = 0; i < JsonContainerSize(array); i++)
		if (!scd_parts_fit_json(parts, getIthJsonbValueFromContainer(array, i)))
			return false;
	return JsonContainerSize(array) > 0 && type != JSONBOID && type != JSONOID &&
		   !type_is_array(type);
}

Datum
scd_parts_of_json(const ScdParts *parts, JsonbContainer *json)
{
	ArrayBuildStateAny *array;
	bool nested;

	if (parts->desc != NULL)
		return composite_of(parts, NULL, json);
	check_stack_depth();
	nested = is_nested(parts, json);
	array = initArrayResultAny(nested ? parts->type : parts->element, CurrentMemoryContext, false);
	for (uint32 i = 0; i < JsonContainerSize(json); i++)
	{
		const JsonbValue *given = getIthJsonbValueFromContainer(json, i);
		NullableDatum element =
			nested ? (NullableDatum){scd_parts_of_json(parts, given->val.binary.data)}
				   : scd_convert_json(parts->inner, given);

		(void) accumArrayResultAny(array, element.value, element.isnull,
								   nested ? parts->type : parts->element, CurrentMemoryContext);
	}
	return makeArrayResultAny(array, CurrentMemoryContext, false);
}

/*
 * binding.c
 *		Matches the source's columns to the dimension's: by exact name, or else by
 *		the only name that differs in letter case.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "source/binding.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

static const char *
source_name(const ScdSource *source, int column)
{
	return list_nth(source->names, column);
}

static ScdType
source_type(const ScdSource *source, int column)
{
	Form_pg_attribute attribute = TupleDescAttr(source->desc, column);

	return (ScdType){attribute->atttypid, attribute->atttypmod};
}

static int
only_match(const ScdSource *source, const char *name, const List *matches)
{
	if (list_length(matches) > 1)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
				errmsg("more than one source column matches \"%s\"", name),
				errdetail("The source has both \"%s\" and \"%s\".",
						  (char *) list_nth(source->given_names, linitial_int(matches)),
						  (char *) list_nth(source->given_names, lsecond_int(matches))),
				errhint("Select or rename one of them in a query."));
	return matches ? linitial_int(matches) : SCD_NO_COLUMN;
}

/* A column of the dimension never takes a source column that has the exact name of another. */
static int
find_column(ScdBinding *binding, const char *name, bool for_argument)
{
	ScdSource *source = binding->source;
	List *matches = NIL;
	int column;

	for (int i = 0; i < source->desc->natts; i++)
		if (strcmp(source_name(source, i), name) == 0)
			matches = lappend_int(matches, i);
	if (matches == NIL)
	{
		const char *folded = scd_fold_name(name);

		for (int i = 0; i < source->desc->natts; i++)
		{
			char *candidate = scd_fold_name(source_name(source, i));

			if (strcmp(candidate, folded) == 0 &&
				(for_argument ||
				 scd_column_named(binding->load->dim, source_name(source, i)) == SCD_NO_COLUMN))
				matches = lappend_int(matches, i);
			pfree(candidate);
		}
	}
	/* An envelope, or the document of a file, holds the row and is none of its values. */
	if (binding->envelope != NULL ||
		(source->file != NULL && source->options->file_format == SCD_FILE_JSON))
		matches = list_delete_int(matches, binding->json_column);
	column = only_match(source, name, matches);
	if (column != SCD_NO_COLUMN)
		source->needed = bms_add_member(source->needed, column);
	return column;
}

List *
scd_unused_names(const ScdBinding *binding)
{
	List *names = NIL;
	ListCell *cell;

	foreach (cell, binding->new_columns)
		names = lappend(names, list_nth(binding->source->given_names, lfirst_int(cell)));
	return names;
}

static void
report_missing(const ScdSource *source, const char *name, const List *candidates, const char *hint)
{
	ereport(
		ERROR, errcode(ERRCODE_UNDEFINED_COLUMN), errmsg("the source has no column \"%s\"", name),
		source->names ? errdetail("Its columns are %s.", scd_quoted_names(source->names)) : 0,
		errhint("%s%s%s", scd_rename_advice(name, candidates), hint,
				list_length(candidates) > 1 && list_length(candidates) == list_length(source->names)
					? " No column matches: if they come from a file, is its first line the header?"
					: ""));
}

static void
report_mismatch(const char *name, Oid type, const char *wanted)
{
	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("source column \"%s\" of type %s cannot be converted to %s", name,
				   format_type_be(type), wanted),
			errhint("Convert it in a query or a view."));
}

static ScdTarget *
add_target(ScdBinding *binding, const char *name, int position, int column, ScdType type,
		   const char *missing_hint)
{
	const ScdLoad *load = binding->load;
	ScdManner manner = {name, load->dim->time_zone, scd_name_map_find(&binding->formats, name),
						load->options.trim_text == SCD_TRIM_YES,
						.is_key = binding->ntargets < load->dim->key.count};
	ScdTarget *target = &binding->targets[binding->ntargets++];
	ScdType from = {TEXTOID, -1};

	if (column != SCD_NO_COLUMN)
		from = source_type(binding->source, column);
	else if (binding->envelope != NULL)
	{
		manner.epochs_are_local = binding->envelope->encodes_numbers;
		manner.json_is_text = true;
		if (manner.format == NULL &&
			(getBaseType(type.oid) == BYTEAOID || getBaseType(type.oid) == BYTEAARRAYOID))
			manner.format = binding->envelope->binary_format;
	}
	else if (binding->json_column == SCD_NO_COLUMN)
	{
		/* It only ever gets nulls. */
		from = type;
		from.oid = getBaseTypeAndTypmod(type.oid, &from.typmod);
	}
	*target =
		(ScdTarget){name, missing_hint,		position,
					type, .column = column, .conversion = scd_conversion_make(from, type, manner)};
	/* A query may override a field. A flow's query only picks the rows of its table. */
	if (column != SCD_NO_COLUMN && binding->json_column != SCD_NO_COLUMN &&
		(load->options.query == NULL || load->options.flow != NULL))
		target->from_field = scd_conversion_make((ScdType){TEXTOID, -1}, type, manner);
	target->takes_day =
		from.oid == DATEOID && type.oid == TIMESTAMPTZOID && position >= load->dim->desc->natts;
	binding->can_fail |= target->conversion->is_needed && !target->takes_day;
	return target;
}

static void
bind_columns(ScdBinding *binding, ScdColumnList columns, const char *missing_hint)
{
	for (int i = 0; i < columns.count; i++)
	{
		const ScdColumn *column = &binding->load->dim->columns[columns.positions[i]];
		ScdTarget *target = add_target(binding, column->name, columns.positions[i],
									   find_column(binding, column->name, false),
									   (ScdType){column->type, column->typmod}, missing_hint);

		target->not_null = column->not_null;
		target->passes_as_given = target->column != SCD_NO_COLUMN && target->from_field == NULL &&
								  !target->conversion->is_needed && binding->missing_values == NULL;
	}
}

static void
bind_time(ScdBinding *binding, const char *argument, const char *name, int position)
{
	if (name != NULL)
		(void) add_target(binding, name, position, find_column(binding, name, true),
						  (ScdType){TIMESTAMPTZOID, -1},
						  psprintf("Argument \"%s\" must name one.", argument));
}

/* Text ranks as the type that it is read as, by a format or for a column. Else each row tells. */
static Oid
tiebreak_type(const ScdBinding *binding, const char *name, int column)
{
	const ScdLoad *load = binding->load;
	const char *format = scd_name_map_find(&binding->formats, name);
	int position = scd_column_like(load->dim, name);
	Oid type =
		column == SCD_NO_COLUMN ? TEXTOID : getBaseType(source_type(binding->source, column).oid);

	if (format != NULL)
		return scd_notation_named(format, name)->type;
	if (!scd_is_text(type))
		return type;
	if (load->options.effective != NULL &&
		strcmp(scd_fold_name(name), scd_fold_name(load->options.effective)) == 0)
		return TIMESTAMPTZOID;
	if (position == SCD_NO_COLUMN ||
		scd_column_traits(load->dim, position)->origin != SCD_FROM_SOURCE)
		return TEXTOID;
	type = getBaseType(load->dim->columns[position].type);
	return type == UUIDOID ? TEXTOID : type == FLOAT4OID || type == FLOAT8OID ? NUMERICOID : type;
}

static void
bind_tiebreak(ScdBinding *binding, const char *name)
{
	int column = find_column(binding, name, true);
	Oid type = tiebreak_type(binding, name, column);

	if (type == INT2OID || type == INT4OID)
		type = INT8OID;
	else if (type == DATEOID || type == TIMESTAMPOID)
		type = TIMESTAMPTZOID;
	else if (scd_is_text(type))
		type = TEXTOID;
	else if (type != INT8OID && type != PG_LSNOID && type != NUMERICOID && type != TIMESTAMPTZOID &&
			 type != TIMEOID && type != BYTEAOID)
		report_mismatch(name, type,
						"an exact number, pg_lsn, a time, bytea or text, for \"tiebreak\"");
	(void) add_target(binding, name, SCD_ENTRY_TIEBREAK(binding->load->dim), column,
					  (ScdType){type, -1}, "Argument \"tiebreak\" must name one.");
	binding->can_fail |= type == TEXTOID || type == NUMERICOID;
}

static void
bind_document(ScdBinding *binding, const char *name)
{
	ScdType type;

	binding->json_column = find_column(binding, name, true);
	if (binding->json_column == SCD_NO_COLUMN)
		report_missing(binding->source, name, NIL, "Argument \"json_column\" must name one.");
	type = source_type(binding->source, binding->json_column);
	binding->to_document = scd_cast_make(type, (ScdType){JSONBOID, -1}, scd_is_text(type.oid));
	if (binding->to_document == NULL)
		report_mismatch(name, type.oid, "jsonb");
	binding->can_fail = true;
}

void
scd_report_unloaded(const ScdLoad *load, const char *name)
{
	const ScdDimension *dim = load->dim;
	int position = scd_column_like(dim, name);
	const ScdColumn *column = &dim->columns[position];
	bool is_end = position == dim->period.to && load->options.effective_to == NULL;

	if (dim->has_history &&
		(is_end || (position == dim->period.from && load->options.effective == NULL)))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"source column \"%s\" is named like the %s of a version of dimension %s, but no argument uses it",
				name, is_end ? "end" : "start", dim->name),
			errhint("Give %s => %s, or leave the column out with a query.",
					is_end ? "effective_to" : "effective", quote_literal_cstr(name)));
	ereport(NOTICE,
			errmsg("ignoring source column \"%s\": column \"%s\" of dimension %s is %s", name,
				   column->name, dim->name, scd_roles[column->role].description),
			column->role == SCD_ROLE_UNMANAGED
				? errhint("To load it, make it type 1 or type 2 with scd_alter.")
				: 0);
}

static void
note_if_unused(ScdBinding *binding, int column)
{
	const ScdLoad *load = binding->load;
	const char *name = source_name(binding->source, column);
	const char *given_name = list_nth(binding->source->given_names, column);
	int position;

	if (bms_is_member(column, binding->source->needed) ||
		scd_names_include(binding->source->condition_columns, given_name))
		return;
	position = scd_column_like(load->dim, name);
	if (position == SCD_NO_COLUMN ||
		scd_column_traits(load->dim, position)->origin == SCD_FROM_SOURCE)
		binding->new_columns = lappend_int(binding->new_columns, column);
	else
		binding->unloaded_columns = lappend_int(binding->unloaded_columns, column);
}

static void
check_names(const ScdBinding *binding)
{
	const ScdOptions *options = &binding->load->options;
	List *names = NIL;

	for (const ScdTarget *target = binding->targets; target < binding->targets + binding->ntargets;
		 target++)
	{
		if (target->column == SCD_NO_COLUMN && binding->json_column == SCD_NO_COLUMN &&
			target->if_missing != NULL)
			report_missing(binding->source, target->name, scd_unused_names(binding),
						   target->if_missing);
		names = lappend(names, unconstify(char *, target->name));
	}
	/* A column that a later load adds may have its format already. */
	if (options->new_columns != SCD_POLICY_ACCEPT)
		scd_name_map_require(&binding->formats, "formats", names);
}

ScdBinding *
scd_bind(const ScdLoad *load, ScdSource *source)
{
	const ScdOptions *options = &load->options;
	const ScdDimension *dim = load->dim;
	ScdBinding *binding = palloc0(sizeof(ScdBinding));
	/* Rows that say "gone" need no values, so with those it is for each row to complain. */
	const char *missing_value =
		options->missing_columns == SCD_MISSING_ERROR && !options->delete_when
			? SCD_MISSING_COLUMN_HINT
			: NULL;

	binding->load = load;
	binding->source = source;
	binding->targets = palloc((dim->desc->natts + 4) * sizeof(ScdTarget));
	binding->json_column = SCD_NO_COLUMN;
	binding->formats = scd_name_map("formats", options->formats);
	binding->envelope = scd_envelope_of(options);
	binding->missing_values = scd_missing_values_make(options, source->desc, dim->time_zone);
	source->needed = NULL;

	if (options->json_column != NULL)
		bind_document(binding, options->json_column);
	bind_columns(binding, dim->key, "It is part of the business key, so it cannot be missing.");
	bind_time(binding, "as_of_column", options->as_of_column, SCD_ENTRY_AS_OF(dim));
	if (binding->envelope == NULL)
		bind_time(binding, "effective", options->effective, SCD_ENTRY_AT(dim));
	bind_time(binding, "effective_to", options->effective_to, SCD_ENTRY_END(dim));
	if (options->tiebreak != NULL)
		bind_tiebreak(binding, options->tiebreak);
	binding->checkpoint_column = SCD_NO_COLUMN;
	for (int i = 0; options->checkpoint_column != NULL && i < source->desc->natts; i++)
		if (strcmp(list_nth(source->given_names, i), options->checkpoint_column) == 0)
		{
			binding->checkpoint_column = i;
			source->needed = bms_add_member(source->needed, i);
		}
	binding->first_value = binding->ntargets;
	bind_columns(binding, dim->loaded, missing_value);

	for (int i = 0; i < source->desc->natts; i++)
		note_if_unused(binding, i);
	check_names(binding);
	/* A rejected row is kept whole. */
	if (options->on_error == SCD_ON_ERROR_REJECT)
		scd_source_need_all(source);
	return binding;
}

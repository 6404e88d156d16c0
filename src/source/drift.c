/*
 * drift.c
 *		Source columns and JSON fields that the dimension lacks.
 *
 * To add fields as columns, the source is spooled and looked through first. Only
 * a sound row adds a column, whose type follows from the first value that is
 * not null.
 */
#include "postgres.h"

#include "base/support.h"
#include "catalog/heap.h"
#include "catalog/pg_type.h"
#include "source/intake.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#define NAMES_SHOWN 20
#define NEW_COLUMN_HINT "Give new_columns => 'add' to add it, or 'ignore' to leave it out."

/* The columns that are about to be added. */
typedef struct Addition
{
	const ScdLoad *load;
	const ScdBinding *binding;
	ScdNameMap planned; /* from each name to itself */
	List *types;
	StringInfoData clauses;
	int from_columns;		 /* those that come first, and that every row has */
	ScdLoad scoped;			 /* the load, with its scope read ahead of time */
	const ScdIntakeRow *row; /* in hand */
} Addition;

static ScdFault *
name_fault(const ScdDimension *dim, const char *name, const ScdNameMap *others)
{
	int position = scd_column_like(dim, name);
	const char *similar =
		position == SCD_NO_COLUMN ? scd_name_map_find(others, name) : dim->columns[position].name;
	const char *hint = "Rename it in a query, or give new_columns => 'ignore'.";

	if (strlen(name) >= NAMEDATALEN)
		return scd_fault(ERRCODE_NAME_TOO_LONG,
						 psprintf("cannot add column \"%s\": a name has at most %d bytes", name,
								  NAMEDATALEN - 1),
						 hint);
	if (name[0] == '\0' || SystemAttributeByName(name) != NULL)
		return scd_fault(ERRCODE_INVALID_NAME,
						 psprintf("cannot add column \"%s\": no column can have that name", name),
						 hint);
	if (similar == NULL)
		return NULL;
	if (strcmp(similar, name) == 0)
		return scd_fault(ERRCODE_DUPLICATE_COLUMN,
						 psprintf("cannot add column \"%s\": the source has that name twice%s",
								  name,
								  strlen(name) == NAMEDATALEN - 1 ? ", once long names are cut"
																  : ""),
						 hint);
	return scd_fault(ERRCODE_DUPLICATE_COLUMN,
					 psprintf("cannot add column \"%s\": letter case aside, that is also the name "
							  "of \"%s\"",
							  name, similar),
					 hint);
}

static void
add_name(ScdNameMap *map, const char *name)
{
	map->names = map->values = lappend(map->names, pstrdup(name));
	map->folded_names = lappend(map->folded_names, scd_fold_name(name));
}

/* Why a row's new fields cannot each have a column. Past a table's width, plan_column tells. */
static ScdFault *
fields_fault(const ScdBinding *binding, const List *fields)
{
	bool may_encode = binding->envelope != NULL && binding->envelope->encodes_numbers;
	ScdNameMap seen = {0};
	ListCell *cell;

	foreach (cell, fields)
	{
		const ScdField *field = lfirst(cell);
		ScdFault *fault;

		if (field->value.type == jbvNull || list_length(seen.names) > MaxHeapAttributeNumber)
			continue;
		fault = name_fault(binding->load->dim, field->name, &seen);
		if (fault != NULL)
			return fault;
		/* Without a schema, a number or a text of Debezium's may stand for something else. */
		if (may_encode && field->type == NULL &&
			scd_name_map_find(&binding->formats, field->name) == NULL &&
			scd_connect_may_be_encoded(&field->value))
			return scd_fault(
				ERRCODE_INDETERMINATE_DATATYPE,
				psprintf("cannot add column \"%s\": its value may be an encoded number or time",
						 field->name),
				"Have the connector's converter write the schema (schemas.enable), or add the column yourself.");
		add_name(&seen, field->name);
	}
	return NULL;
}

static void
plan_column(Addition *addition, const char *name, ScdType type, Oid collation)
{
	const ScdDimension *dim = addition->load->dim;
	const char *format = scd_name_map_find(&addition->binding->formats, name);
	MemoryContext caller = MemoryContextSwitchTo(addition->load->context);

	if (format != NULL)
	{
		type = (ScdType){scd_notation_column_type(scd_notation_named(format, name)), -1};
		collation = InvalidOid;
	}
	if (dim->desc->natts + list_length(addition->planned.names) >= MaxHeapAttributeNumber)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("cannot add column \"%s\" to dimension %s: a table has at most %d columns",
					   name, dim->name, MaxHeapAttributeNumber),
				errhint("Keep such fields in one jsonb column, and give new_columns => 'ignore'."));
	appendStringInfo(&addition->clauses, "%s ADD COLUMN %s %s", addition->planned.names ? "," : "",
					 quote_identifier(name),
					 format_type_extended(type.oid, type.typmod,
										  FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
	if (OidIsValid(collation) && collation != get_typcollation(type.oid))
		appendStringInfo(&addition->clauses, " COLLATE %s", generate_collation_name(collation));
	add_name(&addition->planned, name);
	addition->types = lappend_oid(addition->types, type.oid);
	MemoryContextSwitchTo(caller);
}

static void
plan_source_columns(Addition *addition, const ScdBinding *binding)
{
	ListCell *cell;

	foreach (cell, binding->new_columns)
	{
		Form_pg_attribute column = TupleDescAttr(binding->source->desc, lfirst_int(cell));
		const char *name = list_nth(binding->source->names, lfirst_int(cell));
		const ScdFault *fault = name_fault(addition->load->dim, name, &addition->planned);
		ScdType type = {column->atttypid, column->atttypmod};

		if (fault != NULL)
			ereport(ERROR, errcode(fault->sqlstate), errmsg("%s", fault->message),
					errhint("%s", fault->hint));
		/* A domain could refuse the stored rows' nulls, or give them its default. */
		type.oid = getBaseTypeAndTypmod(type.oid, &type.typmod);
		plan_column(addition, name, type, column->attcollation);
	}
}

static bool
is_unplanned(const Addition *addition, const ScdField *field)
{
	return field->value.type != jbvNull &&
		   scd_name_map_find(&addition->planned, field->name) == NULL;
}

static bool
has_unplanned_field(void *addition, const ScdIntakeRow *row)
{
	ListCell *cell;

	foreach (cell, row->new_fields)
		if (is_unplanned(addition, lfirst(cell)))
			return true;
	return false;
}

/* Raises an error if the row in hand would not fit the columns that are planned for its fields. */
static void
try_fields(void *context)
{
	const Addition *addition = context;
	int given = addition->from_columns;
	ListCell *cell;

	foreach (cell, addition->row->new_fields)
	{
		const ScdField *field = lfirst(cell);
		ScdManner manner = {field->name, addition->load->dim->time_zone,
							scd_name_map_find(&addition->binding->formats, field->name)};
		Oid type = manner.format ? scd_notation_named(manner.format, field->name)->type : TEXTOID;

		for (int i = addition->from_columns; i < list_length(addition->planned.names); i++)
			if (strcmp(list_nth(addition->planned.folded_names, i), scd_fold_name(field->name)) ==
				0)
			{
				type = list_nth_oid(addition->types, i);
				given++;
			}
		(void) scd_convert_json(scd_conversion_make((ScdType){TEXTOID, -1}, (ScdType){type, -1},
													manner),
								&field->value);
	}
	if (given < list_length(addition->planned.names) &&
		addition->load->options.missing_columns == SCD_MISSING_ERROR)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN), errmsg("the row lacks a new column"));
}

/* A load that aborts on a bad row adds nothing anyway, and should give that row's own reason. */
static bool
will_be_rejected(Addition *addition, const ScdIntakeRow *row)
{
	if (addition->load->options.on_error == SCD_ON_ERROR_ABORT)
		return false;
	addition->row = row;
	return (addition->scoped.scope != NULL &&
			scd_scoping_fault(&addition->scoped, row->entry) != NULL) ||
		   (row->event == NULL && scd_try(try_fields, addition) != NULL);
}

static void
plan_fields(void *context, ScdIntakeRow *row)
{
	Addition *addition = context;
	const ScdDimension *dim = addition->load->dim;
	ListCell *cell;

	if (row->fault != NULL || scd_entry_kind(dim, row->entry) == SCD_ENTRY_GONE ||
		fields_fault(addition->binding, row->new_fields) != NULL || will_be_rejected(addition, row))
		return;
	foreach (cell, row->new_fields)
	{
		const ScdField *field = lfirst(cell);
		enum jbvType kind = field->value.type;

		if (is_unplanned(addition, field))
			plan_column(addition, field->name,
						(ScdType){field->type != NULL  ? field->type->type
								  : kind == jbvBool	   ? BOOLOID
								  : kind == jbvNumeric ? NUMERICOID
								  : kind == jbvString  ? TEXTOID
													   : JSONBOID,
								  -1},
						InvalidOid);
	}
}

static void
explain_addition(void *addition)
{
	errcontext("adding the source's new columns %s",
			   scd_quoted_names(((Addition *) addition)->planned.names));
}

/* Event triggers put the columns in a list, unless the dimension leaves added ones unmanaged. */
static void
add_planned(Addition *addition)
{
	Oid relid = addition->load->dim->relid;
	ErrorContextCallback callback = {error_context_stack, explain_addition, addition};
	ListCell *cell;

	if (addition->planned.names == NIL)
		return;
	error_context_stack = &callback;
	scd_require_ownership(relid);
	(void) scd_query(SCD_MAY_WRITE, "ALTER TABLE %s%s", scd_qualified_name(relid),
					 addition->clauses.data);
	foreach (cell, addition->planned.names)
		(void) scd_query(
			SCD_MAY_WRITE,
			"UPDATE scd_internal.dimensions SET type1 = pg_catalog.array_append(type1, %s)"
			" WHERE dimension OPERATOR(pg_catalog.=) %u"
			" AND added_columns OPERATOR(pg_catalog.=) 'unmanaged'",
			quote_literal_cstr(lfirst(cell)), relid);
	error_context_stack = callback.previous;
	ereport(NOTICE, errmsg("%s to dimension %s: %s",
						   addition->load->options.dry_run ? "would add" : "added",
						   addition->load->dim->name, scd_quoted_names(addition->planned.names)));
}

static void
read_scope(void *context)
{
	ScdLoad *load = context;

	load->scope = scd_scope_read(load->dim, DatumGetJsonbP(load->options.scope.value));
}

List *
scd_drift_add_columns(const ScdLoad *load, ScdSource *source)
{
	ScdBinding *binding = scd_bind(load, source);
	Addition addition = {load, binding, .scoped = *load};

	binding->is_survey = true;
	initStringInfo(&addition.clauses);
	plan_source_columns(&addition, binding);
	addition.from_columns = list_length(addition.planned.names);
	/* It may name a column that is yet to be added. The load reads it again, and reports any error. */
	if (!load->options.scope.isnull)
		(void) scd_try(read_scope, &addition.scoped);
	/* A source that selects * from the dimension would change its shape with it. */
	if (addition.planned.names != NIL || binding->json_column != SCD_NO_COLUMN)
		scd_source_spool(source);
	if (binding->json_column != SCD_NO_COLUMN)
		(void) scd_intake_run(binding,
							  (ScdIntakeHooks){has_unplanned_field, plan_fields, &addition});
	add_planned(&addition);
	return list_copy_tail(addition.planned.names, addition.from_columns);
}

void
scd_drift_require_sound_rows(const ScdLoad *load, const List *added_fields)
{
	ListCell *cell;

	foreach (cell, load->rejected > 0 && !load->options.dry_run ? added_fields : NIL)
		if (scd_query(SCD_MAY_WRITE, "SELECT FROM %s WHERE %s IS NOT NULL LIMIT 1",
					  scd_qualified_name(load->dim->relid), quote_identifier(lfirst(cell))) == NIL)
			ereport(
				ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg(
					"cannot add column \"%s\" to dimension %s: no row that loads has a value for it",
					(char *) lfirst(cell), load->dim->name),
				errdetail("The first bad row: %s.", load->first_rejection),
				errhint(
					"Mend the rows, add the column yourself, or give new_columns => 'ignore'."));
}

/* One more than is shown says that there are more. */
static void
ignore(ScdBinding *binding, const char *name)
{
	MemoryContext caller;

	if (list_length(binding->ignored) > NAMES_SHOWN || scd_names_include(binding->ignored, name))
		return;
	caller = MemoryContextSwitchTo(binding->load->context);
	binding->ignored = lappend(binding->ignored, pstrdup(name));
	MemoryContextSwitchTo(caller);
}

void
scd_drift_check_columns(ScdBinding *binding)
{
	ListCell *cell;

	foreach (cell, binding->new_columns)
	{
		const char *name = list_nth(binding->source->names, lfirst_int(cell));

		if (binding->load->options.new_columns != SCD_POLICY_SKIP)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("dimension %s has no column for source column \"%s\"",
						   binding->load->dim->name, name),
					errhint(NEW_COLUMN_HINT));
		ignore(binding, name);
	}
	foreach (cell, binding->unloaded_columns)
		scd_report_unloaded(binding->load, list_nth(binding->source->names, lfirst_int(cell)));
}

ScdFault *
scd_drift_check_fields(ScdBinding *binding, const ScdIntakeRow *row)
{
	const ScdDimension *dim = binding->load->dim;
	ScdPolicy policy = binding->load->options.new_columns;
	ListCell *cell;

	if (scd_entry_kind(dim, row->entry) == SCD_ENTRY_GONE)
		return NULL;
	foreach (cell, row->new_fields)
	{
		const ScdField *field = lfirst(cell);
		ScdFault *fault;

		if (policy == SCD_POLICY_SKIP)
			ignore(binding, field->name);
		if (policy == SCD_POLICY_SKIP ||
			(policy == SCD_POLICY_ACCEPT && field->value.type == jbvNull))
			continue;
		fault = policy == SCD_POLICY_ACCEPT ? fields_fault(binding, row->new_fields) : NULL;
		return fault ? fault
					 : scd_fault(ERRCODE_UNDEFINED_COLUMN,
								 psprintf("dimension %s has no column for JSON field \"%s\"",
										  dim->name, field->name),
								 NEW_COLUMN_HINT);
	}
	return NULL;
}

void
scd_drift_report_ignored(const ScdBinding *binding)
{
	if (binding->ignored != NIL)
		ereport(NOTICE,
				errmsg("ignoring source columns that dimension %s lacks: %s%s",
					   binding->load->dim->name,
					   scd_quoted_names(list_truncate(list_copy(binding->ignored), NAMES_SHOWN)),
					   list_length(binding->ignored) > NAMES_SHOWN ? " and more" : ""),
				errhint("Give new_columns => 'add' to add them."));
}

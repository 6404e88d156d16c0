/*
 * event_triggers.c
 *		The event triggers, which let unrelated DDL pass at almost no cost.
 *
 * A command on a temporary table passes at once, and one on another table after
 * one query of the catalogs. Whatever is not plainly unrelated goes on to the
 * steps in event_triggers.sql, which run at READ COMMITTED.
 */
#include "postgres.h"

#include "base/release.h"
#include "base/settings.h"
#include "base/support.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "ddl/ddl.h"
#include "executor/spi.h"
#include "internals/internals.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

PG_FUNCTION_INFO_V1(scd_before_ddl);
SCD_FUNCTION_INFO(scd_on_ddl);
SCD_FUNCTION_INFO(scd_on_drop);
SCD_FUNCTION_INFO(scd_on_rewrite);
SCD_FUNCTION_INFO(scd_on_rights);

static bool
has_row(SPIPlanPtr *plan, const char *sql, Oid relid)
{
	Oid type = OIDOID;
	Datum argument = ObjectIdGetDatum(relid);

	if (*plan == NULL)
	{
		SPIPlanPtr prepared = SPI_prepare_cursor(sql, 1, &type, CURSOR_OPT_GENERIC_PLAN);

		SPI_keepplan(prepared);
		*plan = prepared;
	}
	SPI_execute_snapshot(*plan, &argument, NULL, GetLatestSnapshot(), InvalidSnapshot, true, false,
						 1);
	return SPI_processed > 0;
}

static bool
is_temporary(Oid relid)
{
	return OidIsValid(relid) && get_rel_persistence(relid) == RELPERSISTENCE_TEMP &&
		   !has_superclass(relid);
}

static bool
concerns(Oid relid)
{
	static SPIPlanPtr plan;

	if (!OidIsValid(relid) || is_temporary(relid))
		return false;
	return has_row(&plan, "SELECT FROM scd_internal.ties($1)", relid);
}

/* Without foreign keys too, which have triggers. Only a catalog or its row type can tie such a table to scd. */
static bool
is_bare(Oid relid)
{
	return !scd_has_triggers(relid) && !has_superclass(relid);
}

static bool
concerns_new(Oid relid)
{
	static SPIPlanPtr plan;

	return (!is_bare(relid) || has_row(&plan, "SELECT FROM scd_internal.schemas", InvalidOid)) &&
		   concerns(relid);
}

static Oid
named(const RangeVar *relation)
{
	return relation != NULL ? RangeVarGetRelid(relation, NoLock, true) : InvalidOid;
}

static Oid
created(const RangeVar *relation)
{
	return get_relname_relid(relation->relname, RangeVarGetCreationNamespace(relation));
}

/* The tables that a command names, before it runs. */
static List *
subjects_before(const Node *statement)
{
	List *subjects = NIL;
	ListCell *cell;

	if (IsA(statement, AlterTableStmt))
		return list_make1_oid(named(((const AlterTableStmt *) statement)->relation));
	if (IsA(statement, RenameStmt))
		return list_make1_oid(named(((const RenameStmt *) statement)->relation));
	if (IsA(statement, AlterObjectSchemaStmt))
		return list_make1_oid(named(((const AlterObjectSchemaStmt *) statement)->relation));
	if (IsA(statement, DropStmt))
		foreach (cell, ((const DropStmt *) statement)->objects)
			subjects = lappend_oid(subjects, named(makeRangeVarFromNameList(lfirst(cell))));
	return subjects;
}

static bool
names_only_temporary(const Node *statement)
{
	List *subjects = subjects_before(statement);
	ListCell *cell;

	foreach (cell, subjects)
		if (!is_temporary(lfirst_oid(cell)))
			return false;
	return subjects != NIL;
}

/* Without CASCADE, a command on temporary tables reaches no other. */
static bool
is_temporary_affair(const EventTriggerData *event)
{
	static const Node *temporary_drop;
	const Node *statement = event->parsetree;

	if (IsA(statement, CreateStmt))
		return is_temporary(created(((const CreateStmt *) statement)->relation));
	if (IsA(statement, AlterTableStmt))
		return names_only_temporary(statement);
	if (event->tag != CMDTAG_DROP_TABLE ||
		((const DropStmt *) statement)->behavior != DROP_RESTRICT)
		return false;
	/* Afterwards the names find nothing. */
	if (strcmp(event->event, "ddl_command_start") == 0)
		temporary_drop = names_only_temporary(statement) ? statement : NULL;
	return temporary_drop == statement;
}

static Datum
follow_event(FunctionCallInfo fcinfo, void (*follow)(void *event))
{
	int level;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function must be called as an event trigger"));
	if (is_temporary_affair((const EventTriggerData *) fcinfo->context))
		PG_RETURN_VOID();
	/* Under enable_seqscan = off, each small query would be compiled, and its plan kept so. */
	level = NewGUCNestLevel();
	scd_set_nested("jit", "off");
	SPI_connect();
	scd_at_read_committed(follow, fcinfo->context);
	SPI_finish();
	AtEOXact_GUC(true, level);
	PG_RETURN_VOID();
}

static bool
has_trigger_of_scd(Oid relid)
{
	static SPIPlanPtr plan;

	return has_row(
		&plan,
		"SELECT FROM pg_catalog.pg_trigger, "
		"pg_catalog.pg_identify_object('pg_catalog.pg_proc'::pg_catalog.regclass, tgfoid, 0) "
		"WHERE tgrelid OPERATOR(pg_catalog.=) $1 AND schema OPERATOR(pg_catalog.=) 'scd_internal'",
		relid);
}

static bool
is_concerned(const Node *statement, bool converts)
{
	bool (*test)(Oid) = scd_awaits_update() ? has_trigger_of_scd : concerns;
	ListCell *cell;

	foreach (cell, subjects_before(statement))
		if ((converts || !is_bare(lfirst_oid(cell))) && test(lfirst_oid(cell)))
			return true;
	return false;
}

/* Tables keep their guard. Without CASCADE, any dimension makes the command fail anyway. */
static void
before_uninstall(const DropStmt *drop)
{
	static SPIPlanPtr plan;

	if (list_member(drop->objects, makeString("scd")) && superuser() && !scd_awaits_update() &&
		(drop->behavior == DROP_CASCADE ||
		 !has_row(&plan, "SELECT FROM scd_internal.dimensions", InvalidOid)))
		SPI_execute("SELECT scd_internal.make_guards_portable()", false, 0);
}

/* The table may be registered by whoever a conversion has to wait for. */
static void
before_command(void *event)
{
	Node *statement = ((EventTriggerData *) event)->parsetree;

	if (((EventTriggerData *) event)->tag == CMDTAG_DROP_EXTENSION)
		before_uninstall((const DropStmt *) statement);
	else if (is_concerned(statement, false) ||
			 (OidIsValid(scd_lock_for_conversion(statement)) && is_concerned(statement, true)))
	{
		scd_require_update();
		scd_prepare_for_ddl(statement);
	}
}

static bool
alters_concerned(const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach (cell, statement->cmds)
	{
		const AlterTableCmd *part = lfirst(cell);

		if (part->subtype == AT_AttachPartition &&
			concerns(named(castNode(PartitionCmd, part->def)->name)))
			return true;
	}
	return concerns(named(statement->relation));
}

/* Renames are always followed, since flows and regclass values know relations by name. */
static bool
may_have_concerned(const Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_CreateStmt:
			return concerns_new(created(((const CreateStmt *) statement)->relation));
		case T_CreateTableAsStmt:
			return concerns_new(created(((const CreateTableAsStmt *) statement)->into->rel));
		case T_ViewStmt:
			return ((const ViewStmt *) statement)->replace &&
				   concerns(named(((const ViewStmt *) statement)->view));
		case T_IndexStmt:
			return concerns(named(((const IndexStmt *) statement)->relation));
		case T_AlterTableStmt:
			return alters_concerned((const AlterTableStmt *) statement);
		default:
			return true;
	}
}

/* A dump brings its own histories, and an extension's tables are its own affair. */
static void
follow_schemas(const Node *statement)
{
	static SPIPlanPtr plan;
	const RenameStmt *rename = (const RenameStmt *) statement;

	if (IsA(statement, RenameStmt) && rename->renameType == OBJECT_SCHEMA)
		SPI_execute(psprintf("SELECT scd_internal.follow_schema_rename(%s, %s)",
							 quote_literal_cstr(rename->subname),
							 quote_literal_cstr(rename->newname)),
					false, 0);
	else if (!creating_extension &&
			 (!scd_restores_dump() ||
			  has_row(&plan, "SELECT FROM scd_internal.joins_schema_in_service()", InvalidOid)))
		SPI_execute("SELECT scd_internal.follow_schema_tables()", false, 0);
}

static void
after_command(void *argument)
{
	const EventTriggerData *event = argument;

	if (!may_have_concerned(event->parsetree))
		return;
	if (!IsA(event->parsetree, CreateTableAsStmt))
		(void) scd_query(SCD_MAY_WRITE, "SELECT scd_internal.after_ddl('%s')",
						 GetCommandTagName(event->tag));
	follow_schemas(event->parsetree);
}

/* pg_restore --clean drops a dimension without CASCADE, after its triggers and before its facts. */
static bool
spares_dependents(const Node *statement)
{
	static SPIPlanPtr plan;

	if (IsA(statement, DropOwnedStmt))
		return ((const DropOwnedStmt *) statement)->behavior == DROP_RESTRICT;
	return IsA(statement, DropStmt) && ((const DropStmt *) statement)->behavior == DROP_RESTRICT &&
		   (!scd_restores_dump() ||
			has_row(&plan,
					"SELECT FROM pg_catalog.pg_event_trigger_dropped_objects() "
					"WHERE address_names[3] OPERATOR(pg_catalog.=) '0_scd_begin'",
					InvalidOid));
}

static void
after_drop(void *event)
{
	static SPIPlanPtr tied;
	const Node *statement = ((EventTriggerData *) event)->parsetree;

	if (has_row(&tied, "SELECT FROM scd_internal.dropped_ties()", InvalidOid))
	{
		if (spares_dependents(statement))
			SPI_execute("SELECT scd_internal.require_no_links_left()", false, 0);
		SPI_execute("SELECT scd_internal.after_drop()", false, 0);
	}
}

static void
before_rewrite(void *event)
{
	if (concerns(DatumGetObjectId(OidFunctionCall0(F_PG_EVENT_TRIGGER_TABLE_REWRITE_OID))))
		SPI_execute("SELECT scd_internal.note_live_rewrite()", false, 0);
}

Datum
scd_before_ddl(PG_FUNCTION_ARGS)
{
	return follow_event(fcinfo, before_command);
}

Datum
scd_on_ddl(PG_FUNCTION_ARGS)
{
	return follow_event(fcinfo, after_command);
}

Datum
scd_on_drop(PG_FUNCTION_ARGS)
{
	return follow_event(fcinfo, after_drop);
}

Datum
scd_on_rewrite(PG_FUNCTION_ARGS)
{
	return follow_event(fcinfo, before_rewrite);
}

Datum
scd_on_rights(PG_FUNCTION_ARGS)
{
	return follow_event(fcinfo, scd_follow_rights);
}

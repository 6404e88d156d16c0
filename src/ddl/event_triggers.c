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
#include "catalog/pg_proc.h"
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
		return list_make1_oid(scd_named(((const AlterTableStmt *) statement)->relation));
	if (IsA(statement, RenameStmt))
		return list_make1_oid(scd_named(((const RenameStmt *) statement)->relation));
	if (IsA(statement, AlterObjectSchemaStmt))
		return list_make1_oid(scd_named(((const AlterObjectSchemaStmt *) statement)->relation));
	if (IsA(statement, DropStmt))
		foreach (cell, ((const DropStmt *) statement)->objects)
			subjects = lappend_oid(subjects, scd_named(makeRangeVarFromNameList(lfirst(cell))));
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

static bool
has_trigger_of_scd(Oid relid)
{
	return scd_query(
			   SCD_READ_LATEST,
			   "SELECT FROM pg_catalog.pg_trigger, pg_catalog.pg_identify_object(%u, tgfoid, 0) "
			   "WHERE tgrelid OPERATOR(pg_catalog.=) %u AND schema OPERATOR(pg_catalog.=) 'scd_internal'",
			   ProcedureRelationId, relid) != NIL;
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
	if (list_member(drop->objects, makeString("scd")) && superuser() && !scd_awaits_update() &&
		(drop->behavior == DROP_CASCADE ||
		 scd_query(SCD_READ_LATEST, "SELECT FROM scd_internal.dimensions") == NIL))
		SPI_execute("SELECT scd_internal.make_guards_portable()", false, 0);
}

/* The table may be registered by whoever a conversion has to wait for. */
static void
before_command(Node *statement, CommandTag tag)
{
	if (tag == CMDTAG_DROP_EXTENSION)
		before_uninstall((const DropStmt *) statement);
	else if (is_concerned(statement, false) ||
			 (OidIsValid(scd_lock_for_conversion(statement)) && is_concerned(statement, true)))
	{
		scd_require_update();
		scd_prepare_for_ddl(statement);
	}
}

/* The partition that a command attaches or detaches, which is then its only part. */
static Oid
moved_partition(const Node *statement)
{
	const AlterTableCmd *part = IsA(statement, AlterTableStmt)
									? linitial(((const AlterTableStmt *) statement)->cmds)
									: NULL;

	return part != NULL && part->def != NULL && IsA(part->def, PartitionCmd)
			   ? scd_named(((PartitionCmd *) part->def)->name)
			   : InvalidOid;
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
				   concerns(scd_named(((const ViewStmt *) statement)->view));
		case T_IndexStmt:
			return concerns(scd_named(((const IndexStmt *) statement)->relation));
		case T_GrantStmt:
		case T_DropStmt:
			return false;
		case T_AlterTableStmt:
			return concerns(scd_named(((const AlterTableStmt *) statement)->relation)) ||
				   concerns(moved_partition(statement));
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
		(void) scd_query(SCD_MAY_WRITE, "SELECT scd_internal.follow_schema_rename(%s, %s)",
						 quote_literal_cstr(rename->subname), quote_literal_cstr(rename->newname));
	else if (!creating_extension &&
			 (!scd_restores_dump() ||
			  has_row(&plan, "SELECT FROM scd_internal.joins_schema_in_service()", InvalidOid)))
		(void) scd_query(SCD_MAY_WRITE, "SELECT scd_internal.follow_schema_tables(%u)",
						 moved_partition(statement));
}

/* Rights come last, when a history has its new columns. */
static void
after_command(const Node *statement, CommandTag tag)
{
	if (may_have_concerned(statement))
	{
		if (!IsA(statement, CreateTableAsStmt))
			(void) scd_query(SCD_MAY_WRITE, "SELECT scd_internal.after_ddl('%s')",
							 GetCommandTagName(tag));
		follow_schemas(statement);
	}
	scd_follow_rights(statement);
}

static bool
spares_dependents(const Node *statement)
{
	if (IsA(statement, DropOwnedStmt))
		return ((const DropOwnedStmt *) statement)->behavior == DROP_RESTRICT;
	return IsA(statement, DropStmt) && ((const DropStmt *) statement)->behavior == DROP_RESTRICT;
}

static void
after_drop(const Node *statement)
{
	static SPIPlanPtr plan;

	if (has_row(&plan, "SELECT FROM scd_internal.dropped_ties()", InvalidOid))
		(void) scd_query(SCD_MAY_WRITE, "SELECT scd_internal.after_drop('%d', '%d')",
						 spares_dependents(statement), scd_restores_dump());
}

static void
follow(void *argument)
{
	const EventTriggerData *event = argument;

	if (strcmp(event->event, "ddl_command_start") == 0)
		before_command(event->parsetree, event->tag);
	else if (strcmp(event->event, "ddl_command_end") == 0)
		after_command(event->parsetree, event->tag);
	else if (strcmp(event->event, "sql_drop") == 0)
		after_drop(event->parsetree);
	else if (concerns(DatumGetObjectId(OidFunctionCall0(F_PG_EVENT_TRIGGER_TABLE_REWRITE_OID))))
		SPI_execute("SELECT scd_internal.note_live_rewrite()", false, 0);
}

Datum
scd_on_ddl(PG_FUNCTION_ARGS)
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

/* Until the update, the event trigger of 1.1 calls this. */
Datum
scd_before_ddl(PG_FUNCTION_ARGS)
{
	return scd_on_ddl(fcinfo);
}

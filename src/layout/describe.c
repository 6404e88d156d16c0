/*
 * describe.c
 *		Turns a catalog row into an ScdDimension.
 *
 * An owner can write anything into their catalog row, and side tables are
 * written without privilege checks. So nothing is believed here: every column
 * must exist with its type, and every side table must have the dimension's
 * owner and the expected shape.
 */
#include "postgres.h"

#include "access/relation.h"
#include "base/release.h"
#include "base/support.h"
#include "catalog/dependency.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "layout/dimension.h"
#include "layout/period.h"
#include "layout/sharded.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

/* The catalog row, as a composite value. */
typedef HeapTupleHeader Entry;

static void
refuse_unregistered(const ScdDimension *dim)
{
	const char *history =
		scd_first_field(scd_query(SCD_READ_LATEST, "SELECT scd_internal.history_of(%u)",
								  dim->relid));

	scd_require_not_citus(dim->relid);
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("%s is not a registered dimension", dim->name),
			history ? errhint("Name its history, %s.", history)
					: errhint("Register it with scd_register. If it was restored without the "
							  "catalogs, call scd_reattach."));
}

/* The latest snapshot: an old transaction must not write by an old configuration. */
static Entry
read_entry(const ScdDimension *dim)
{
	Oid type = OIDOID;
	Datum relid = ObjectIdGetDatum(dim->relid);
	Entry entry = NULL;
	static SPIPlanPtr plan;

	if (dim->is_shard)
		return (Entry) DatumGetPointer(scd_served->entry);
	SPI_connect();
	if (plan == NULL)
	{
		SPIPlanPtr prepared = SPI_prepare_cursor(
			"SELECT * FROM scd_internal.dimensions WHERE dimension OPERATOR(pg_catalog.=) $1", 1,
			&type, CURSOR_OPT_GENERIC_PLAN);

		SPI_keepplan(prepared);
		plan = prepared;
	}
	SPI_execute_snapshot(plan, &relid, NULL, GetLatestSnapshot(), InvalidSnapshot, true, false, 1);
	if (SPI_processed == 1)
		entry = SPI_returntuple(SPI_tuptable->vals[0], SPI_tuptable->tupdesc);
	SPI_finish();
	if (entry == NULL)
		refuse_unregistered(dim);
	return entry;
}

static NullableDatum
field(Entry entry, const char *name)
{
	NullableDatum result;

	result.value = GetAttributeByName(entry, name, &result.isnull);
	return result;
}

static char *
text_field(Entry entry, const char *name)
{
	NullableDatum value = field(entry, name);

	return value.isnull ? NULL : TextDatumGetCString(value.value);
}

static bool
field_is(Entry entry, const char *name, const char *expected)
{
	const char *value = text_field(entry, name);

	return value != NULL && strcmp(value, expected) == 0;
}

static void
describe_columns(ScdDimension *dim)
{
	dim->columns = palloc0(dim->desc->natts * sizeof(ScdColumn));
	for (int i = 0; i < dim->desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(dim->desc, i);
		ScdColumn *column = &dim->columns[i];
		TypeCacheEntry *type;

		column->name = NameStr(attribute->attname);
		column->length = attribute->attlen;
		column->by_value = attribute->attbyval;
		if (attribute->attisdropped)
			continue;
		column->role = attribute->attgenerated ? SCD_ROLE_GENERATED : SCD_ROLE_UNMANAGED;
		column->type = attribute->atttypid;
		column->typmod = attribute->atttypmod;
		column->collation = attribute->attcollation;
		column->not_null = attribute->attnotnull;
		type = lookup_type_cache(column->type, TYPECACHE_EQ_OPR_FINFO | TYPECACHE_HASH_PROC_FINFO);
		if (OidIsValid(type->eq_opr))
		{
			column->equal = palloc(sizeof(FmgrInfo));
			fmgr_info_copy(column->equal, &type->eq_opr_finfo, CurrentMemoryContext);
		}
		if (OidIsValid(type->hash_proc))
		{
			column->hash = palloc(sizeof(FmgrInfo));
			fmgr_info_copy(column->hash, &type->hash_proc_finfo, CurrentMemoryContext);
		}
	}
}

static ScdColumnList
column_list(const ScdDimension *dim, Entry entry, const char *name)
{
	List *names = scd_texts_of(field(entry, name).value);
	ScdColumnList list = {list_length(names), palloc(list_length(names) * sizeof(int))};

	for (int i = 0; i < list.count; i++)
		list.positions[i] =
			list_nth(names, i) ? scd_described_column(dim, list_nth(names, i)) : SCD_NO_COLUMN;
	return list;
}

static void
describe_lists(ScdDimension *dim, Entry entry)
{
	ScdColumnList lists[SCD_ROLES] = {{0}};

	dim->loaded.positions = palloc(dim->desc->natts * sizeof(int));
	for (ScdRole role = 0; role < SCD_ROLES; role++)
	{
		if (scd_roles[role].listed_in != NULL)
			lists[role] = column_list(dim, entry, scd_roles[role].listed_in);
		for (int i = 0; i < lists[role].count; i++)
		{
			scd_assign_role(dim, lists[role].positions[i], role);
			if (role != SCD_ROLE_KEY && scd_roles[role].origin == SCD_FROM_SOURCE)
				dim->loaded.positions[dim->loaded.count++] = lists[role].positions[i];
		}
	}
	dim->key = lists[SCD_ROLE_KEY];
	dim->type0 = lists[SCD_ROLE_TYPE0];
	dim->type1 = lists[SCD_ROLE_TYPE1];
	dim->type2 = lists[SCD_ROLE_TYPE2];
}

static int
bookkeeping_column(ScdDimension *dim, Entry entry, const char *name, Oid type, bool required)
{
	const char *column = text_field(entry, name);
	int position;

	if (column == NULL)
	{
		if (required)
			scd_report_damage(dim, psprintf("It has no %s column.", name));
		return SCD_NO_COLUMN;
	}
	position = scd_described_column(dim, column);
	if (OidIsValid(type) && dim->columns[position].type != type)
		scd_report_damage(dim, psprintf("Column \"%s\" is not of type %s.", column,
										format_type_be(type)));
	scd_assign_role(dim, position, SCD_ROLE_BOOKKEEPING);
	return position;
}

static void
describe_roles(ScdDimension *dim, Entry entry)
{
	bool deterministic = field_is(entry, "surrogate", "deterministic");

	describe_lists(dim, entry);
	if (dim->key.count == 0 || dim->key.count >= INDEX_MAX_KEYS)
		scd_report_damage(dim, "Its business key has no columns, or too many.");

	dim->period.from = dim->period.to = dim->period.flag = dim->surrogate_key = SCD_NO_COLUMN;
	if (dim->has_history)
	{
		dim->period.from = bookkeeping_column(dim, entry, "valid_from", InvalidOid, true);
		dim->period.to = bookkeeping_column(dim, entry, "valid_to", InvalidOid, true);
		dim->period.flag = bookkeeping_column(dim, entry, "is_current", InvalidOid, false);
	}
	if (!field_is(entry, "surrogate", "none"))
	{
		dim->surrogate = deterministic ? SCD_SURROGATE_DETERMINISTIC : SCD_SURROGATE_IDENTITY;
		dim->surrogate_key = bookkeeping_column(dim, entry, "surrogate_key",
												deterministic ? BYTEAOID : InvalidOid, true);
	}

	scd_describe_derived(dim, column_list(dim, entry, "type1_all"),
						 DatumGetJsonbP(field(entry, "derived").value));

	dim->inherited.positions = palloc(dim->desc->natts * sizeof(int));
	for (int i = 0; i < dim->desc->natts; i++)
		if (scd_column_traits(dim, i)->origin == SCD_FROM_PREDECESSOR)
			dim->inherited.positions[dim->inherited.count++] = i;
}

/* Its numbers are drawn without a privilege check, so it must belong to the table. */
static Oid
surrogate_sequence(const ScdDimension *dim, Relation table)
{
	Oid type = dim->columns[dim->surrogate_key].type;
	Oid sequence = scd_default_sequence(table, (AttrNumber) (dim->surrogate_key + 1));

	return (type == INT8OID || type == INT4OID || type == INT2OID) &&
				   list_member_oid(getOwnedSequences(dim->relid), sequence)
			   ? sequence
			   : InvalidOid;
}

static Oid
side_table(const ScdDimension *dim, Entry entry, const char *name, Oid owner, List *types)
{
	NullableDatum relid = field(entry, name);
	Relation table =
		relid.isnull ? NULL : try_relation_open(DatumGetObjectId(relid.value), AccessShareLock);
	bool has_anchor =
		dim->is_shard && strcmp(name, "marks_table") != 0 && strcmp(name, "members_table") != 0;
	bool sound = table != NULL && table->rd_rel->relkind == RELKIND_RELATION &&
				 table->rd_rel->relowner == owner &&
				 RelationGetNumberOfAttributes(table) == list_length(types) + has_anchor;

	for (int i = 0; sound && i < list_length(types); i++)
		sound = TupleDescAttr(RelationGetDescr(table), i)->atttypid == list_nth_oid(types, i);
	if (!sound)
		scd_report_damage(dim,
						  psprintf("Its %s is missing, altered or owned by another role.", name));
	relation_close(table, AccessShareLock);
	return DatumGetObjectId(relid.value);
}

static void
describe_side_tables(ScdDimension *dim, Entry entry, Oid owner)
{
	List *marks = NIL;
	List *sequences;

	for (int i = 0; i < dim->key.count; i++)
		marks = lappend_oid(marks, dim->columns[dim->key.positions[i]].type);
	dim->members_table =
		side_table(dim, entry, "members_table", owner, lappend_oid(list_copy(marks), BOOLOID));
	marks = list_concat(marks, list_make3_oid(TIMESTAMPTZOID, INT8OID, BYTEAOID));
	dim->marks_table = side_table(dim, entry, "marks_table", owner, marks);
	dim->state_table =
		side_table(dim, entry, "state_table", owner,
				   list_make5_oid(TEXTOID, TIMESTAMPTZOID, INT8OID, BYTEAOID, JSONBOID));
	dim->log_table =
		side_table(dim, entry, "log_table", owner,
				   list_concat(list_make4_oid(INT8OID, TIMESTAMPTZOID, NAMEOID, TEXTOID),
							   list_make5_oid(INT8OID, INT8OID, INT8OID, INT8OID, JSONBOID)));
	dim->changes_table = side_table(dim, entry, "changes_table", owner,
									list_make5_oid(INT8OID, INT4OID, CHAROID, INT4OID, TEXTOID));
	dim->rejects_table =
		side_table(dim, entry, "rejects_table", owner,
				   list_make5_oid(INT8OID, INT8OID, TEXTOID, JSONBOID, TEXTARRAYOID));

	/* A shard draws no numbers, but its writers still invalidate this. */
	sequences = dim->is_shard ? list_make1_oid(dim->log_table) : getOwnedSequences(dim->log_table);
	if (list_length(sequences) != 1)
		scd_report_damage(dim, "Its log_table does not number its revisions.");
	dim->revision_sequence = linitial_oid(sequences);
}

static void
describe_slots(ScdDimension *dim, Entry entry)
{
	List *names = scd_texts_of(field(entry, "audit_columns").value);

	for (int i = 0; i < dim->desc->natts; i++)
		dim->columns[i].slot = SCD_NO_COLUMN;
	for (int slot = 0; slot < list_length(names); slot++)
	{
		AttrNumber number = list_nth(names, slot) ? get_attnum(dim->relid, list_nth(names, slot))
												  : InvalidAttrNumber;

		if (number > 0)
			dim->columns[number - 1].slot = slot;
	}
}

static void
describe_audit(ScdDimension *dim, Entry entry)
{
	NullableDatum from = field(entry, "audit_from");
	NullableDatum from_at = field(entry, "audit_from_at");
	NullableDatum paused_at = field(entry, "audit_paused_at");

	dim->audit = DatumGetBool(field(entry, "audit").value);
	dim->captures_changes = dim->audit && !from.isnull && paused_at.isnull;
	dim->paused_at = from.isnull || paused_at.isnull ? 0 : DatumGetInt64(paused_at.value);
	dim->audit_from = from.isnull ? PG_INT64_MAX : DatumGetInt64(from.value);
	dim->audit_from_at = from_at.isnull ? DT_NOEND : DatumGetTimestampTz(from_at.value);
	dim->audit_from_reason = text_field(entry, "audit_from_reason");
	if (!from.isnull)
	{
		Bitmapset *audited = NULL;

		dim->audited = column_list(dim, entry, "audit_columns");
		for (int i = 0; i < dim->audited.count; i++)
			audited = bms_add_member(audited, dim->audited.positions[i] + 1);
		for (int i = 0; i < dim->desc->natts; i++)
			if (dim->columns[i].role != SCD_ROLE_DROPPED && !bms_is_member(i + 1, audited))
				scd_report_damage(dim,
								  psprintf("Column \"%s\" is not audited.", dim->columns[i].name));
	}
}

static void
describe_tracking(ScdDimension *dim, Entry entry)
{
	NullableDatum live = field(entry, "live_table");
	NullableDatum actor = field(entry, "live_actor");

	if (live.isnull)
		return;
	dim->live_table = DatumGetObjectId(live.value);
	dim->tracked = column_list(dim, entry, "live_columns");
	for (int i = 0; i < dim->tracked.count; i++)
		if (dim->tracked.positions[i] == SCD_NO_COLUMN || !dim->has_history ||
			scd_column_traits(dim, dim->tracked.positions[i])->origin != SCD_FROM_SOURCE)
			scd_report_damage(dim, "A tracked column takes no values from a source.");
	dim->masked = column_list(dim, entry, "live_masked");
	for (int i = 0; i < dim->masked.count; i++)
		if (dim->masked.positions[i] == SCD_NO_COLUMN ||
			dim->columns[dim->masked.positions[i]].type != TIMESTAMPTZOID ||
			scd_column_traits(dim, dim->masked.positions[i])->origin != SCD_FROM_SOURCE)
			scd_report_damage(dim, "A masked column cannot take a time.");
	dim->actor_column = actor.isnull ? NULL : TextDatumGetCString(actor.value);
}

ScdDimension *
scd_dimension_describe(Oid relid)
{
	ScdDimension *dim = palloc0(sizeof(ScdDimension));
	Relation table = try_relation_open(relid, AccessShareLock);
	const char *name;
	Entry entry;

	if (table == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	dim->relid = relid;
	dim->is_shard = scd_served != NULL && scd_served->relid == relid;
	name = RelationGetRelationName(table);
	dim->name = psprintf("\"%.*s\"",
						 (int) (dim->is_shard && strchr(name, '_') ? strrchr(name, '_') - name
																   : NAMEDATALEN),
						 name);
	entry = read_entry(dim);
	if (DatumGetInt32(field(entry, "format").value) != SCD_FORMAT)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("dimension %s is stored in the format of another release", dim->name),
				errhint(SCD_UPDATE_HINT));
	if (table->rd_rel->relkind != RELKIND_RELATION &&
		table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		scd_report_damage(dim, "It is not a table.");

	dim->desc = CreateTupleDescCopyConstr(RelationGetDescr(table));
	dim->has_history = DatumGetInt32(field(entry, "scd_type").value) == 2;
	dim->is_sharded = !field(entry, "shard_tables").isnull || scd_has_foreign_partitions(relid);
	dim->type1_everywhere = field_is(entry, "type1_scope", "all");
	dim->guarded_by_trigger = dim->has_history && field_is(entry, "guard", "trigger");
	dim->versions_dml = dim->has_history && DatumGetBool(field(entry, "triggers").value);
	dim->time_zone = pg_tzset(text_field(entry, "time_zone"));
	if (dim->time_zone == NULL)
		scd_report_damage(dim, "Its time zone is unknown to this server.");
	dim->shared_times = palloc0(sizeof(ScdSharedTimes));
	dim->guards = palloc0(sizeof(ScdGuards));
	describe_columns(dim);
	describe_roles(dim, entry);
	if (!scd_period_describe(dim, field(entry, "open_end"), text_field(entry, "grain"),
							 DatumGetBool(field(entry, "inclusive_end").value),
							 field(entry, "flag_values")))
		scd_report_damage(dim, "Its period or flag columns do not fit its settings.");
	if (dim->surrogate == SCD_SURROGATE_IDENTITY)
		dim->surrogate_sequence = surrogate_sequence(dim, table);
	describe_slots(dim, entry);
	describe_audit(dim, entry);
	describe_tracking(dim, entry);
	describe_side_tables(dim, entry, table->rd_rel->relowner);

	/* Released, so that a load holds no table lock while it queues. */
	relation_close(table, AccessShareLock);
	return dim;
}

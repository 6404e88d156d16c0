/*
 * soundness.c
 *		Checks, as a table is opened, what its owner can have undone.
 *
 * C takes keys, starts and most columns of side tables for non-null, and relies
 * on the table's NOT NULL constraints for that rather than testing every row.
 * And a description is made without keeping the side tables locked, so another
 * session or a user's trigger can have dropped or altered one since.
 */
#include "postgres.h"

#include "access/table.h"
#include "base/compat.h"
#include "layout/instants.h"
#include "storage/lmgr.h"
#include "storage/table.h"
#include "utils/builtins.h"
#include "utils/rel.h"

/* How many of a side table's first columns hold no nulls, but for two of the state. */
static int
required_columns(const ScdDimension *dim, ScdTableKind kind)
{
	switch (kind)
	{
		case SCD_TABLE_MARKS:
		case SCD_TABLE_MEMBERS:
			return dim->key.count + 1;
		case SCD_TABLE_STATE:
			return SCD_STATE_COLUMNS;
		case SCD_TABLE_LOG:
			return 9;
		case SCD_TABLE_CHANGES:
			return 5;
		case SCD_TABLE_REJECTS:
			return 4;
		case SCD_TABLE_DIMENSION:
			break;
	}
	return 0;
}

static void
require_sound_dimension(const ScdDimension *dim, Relation table)
{
	for (int i = 0; i < dim->desc->natts; i++)
		if ((dim->columns[i].role == SCD_ROLE_KEY || i == dim->period.from ||
			 i == dim->surrogate_key) &&
			!compat_has_no_nulls(RelationGetDescr(table), i))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("column \"%s\" of dimension %s lacks a valid NOT NULL constraint",
						   dim->columns[i].name, dim->name),
					errhint("Delete any rows in which it is null, and repeat scd_register."));
}

static void
require_sound_side_table(const ScdDimension *dim, ScdTableKind kind, Relation table)
{
	for (int i = 0; i < required_columns(dim, kind); i++)
	{
		const char *column = NameStr(TupleDescAttr(RelationGetDescr(table), i)->attname);

		if (kind == SCD_TABLE_STATE && (i == SCD_STATE_VALUE || i == SCD_STATE_PACKED))
			continue;
		if (!compat_has_no_nulls(RelationGetDescr(table), i))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("column \"%s\" of side table \"%s\" lacks a valid NOT NULL constraint",
						   column, RelationGetRelationName(table)),
					errhint("Run ALTER TABLE %s ALTER %s SET NOT NULL.",
							quote_identifier(RelationGetRelationName(table)),
							quote_identifier(column)));
	}
}

bool
scd_same_key_types(const ScdDimension *a, const ScdDimension *b)
{
	bool same = a->key.count == b->key.count;

	for (int i = 0; a != b && same && i < a->key.count; i++)
	{
		const ScdColumn *left = &a->columns[a->key.positions[i]];
		const ScdColumn *right = &b->columns[b->key.positions[i]];

		same = left->type == right->type && left->collation == right->collation;
	}
	return same;
}

void
scd_require_unaltered(const ScdDimension *dim)
{
	const ScdDimension *now = scd_dimension(dim->relid);

	if (now->marks_table != dim->marks_table || now->members_table != dim->members_table ||
		now->state_table != dim->state_table || now->log_table != dim->log_table ||
		now->changes_table != dim->changes_table || now->rejects_table != dim->rejects_table ||
		now->revision_sequence != dim->revision_sequence || !scd_same_key_types(dim, now) ||
		now->desc->natts != dim->desc->natts)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("dimension %s or one of its side tables was altered while in use",
					   dim->name),
				errhint("Make the change in a statement of its own."));
}

Relation
scd_open_sound_table(const ScdDimension *dim, ScdTableKind kind, LOCKMODE mode)
{
	Oid relid = scd_table_relid(dim, kind);
	Relation table;

	LockRelationOid(relid, mode);
	scd_require_unaltered(dim);
	table = table_open(relid, NoLock);
	if (kind == SCD_TABLE_DIMENSION)
		require_sound_dimension(dim, table);
	else
		require_sound_side_table(dim, kind, table);
	return table;
}

Oid
scd_table_relid(const ScdDimension *dim, ScdTableKind kind)
{
	switch (kind)
	{
		case SCD_TABLE_DIMENSION:
			return dim->relid;
		case SCD_TABLE_MARKS:
			return dim->marks_table;
		case SCD_TABLE_MEMBERS:
			return dim->members_table;
		case SCD_TABLE_STATE:
			return dim->state_table;
		case SCD_TABLE_LOG:
			return dim->log_table;
		case SCD_TABLE_CHANGES:
			return dim->changes_table;
		case SCD_TABLE_REJECTS:
			return dim->rejects_table;
	}
	elog(ERROR, "unknown kind of table: %d", kind);
}

/*
 * defaults.c
 *		Gives a new version the defaults of its table, and its identity key.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/sequence.h"
#include "executor/executor.h"
#include "history/writer.h"
#include "layout/sharded.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "rewrite/rewriteHandler.h"

/* Without a default it is a null, which the column's domain must allow. */
static ExprState *
prepare_default(ScdWriter *writer, int position)
{
	const ScdColumn *column = &writer->dim->columns[position];
	Node *expression = build_column_default(scd_writer_versions(writer)->rel, position + 1);

	if (expression == NULL)
		expression = coerce_to_target_type(NULL,
										   (Node *) makeConst(UNKNOWNOID, -1, InvalidOid, -2,
															  (Datum) 0, true, false),
										   UNKNOWNOID, column->type, column->typmod,
										   COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	return ExecInitExpr(expression_planner((Expr *) expression), NULL);
}

void
scd_writer_fill_default(ScdWriter *writer, ScdRow *row, int position)
{
	if (writer->writing == SCD_WRITE_NOTHING)
		return;
	if (writer->defaults == NULL || writer->defaults[position] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->context);

		if (writer->defaults == NULL)
		{
			writer->evaluation = CreateStandaloneExprContext();
			writer->defaults = palloc0(writer->dim->desc->natts * sizeof(ExprState *));
		}
		writer->defaults[position] = prepare_default(writer, position);
		MemoryContextSwitchTo(caller);
	}
	row->values[position] =
		ExecEvalExpr(writer->defaults[position], writer->evaluation, &row->isnull[position]);
}

void
scd_writer_fill_unmanaged(ScdWriter *writer, ScdRow *row)
{
	for (int i = 0; i < writer->dim->inherited.count; i++)
		scd_writer_fill_default(writer, row, writer->dim->inherited.positions[i]);
}

/* A tracked table's writer must leave lastval() to the application. */
void
scd_writer_draw_identity(ScdWriter *writer, ScdRow *row)
{
	const ScdDimension *dim = writer->dim;

	if (dim->surrogate != SCD_SURROGATE_IDENTITY || writer->writing == SCD_WRITE_NOTHING)
		return;
	if (dim->is_shard && scd_served->surrogates.step != 0)
		scd_row_set_integer(dim, row, dim->surrogate_key, scd_stride_next(&scd_served->surrogates));
	else if (!OidIsValid(dim->surrogate_sequence))
		scd_writer_fill_default(writer, row, dim->surrogate_key);
	else
		scd_row_set_integer(dim, row, dim->surrogate_key,
							writer->follows_live
								? scd_sequence_next(dim->surrogate_sequence, &writer->identities)
								: nextval_internal(dim->surrogate_sequence, false));
}

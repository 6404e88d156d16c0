/*
 * cast.c
 *		Converts a source's values to the dimension's types.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"
#include "values/convert.h"

ScdCast *
scd_cast_make(ScdType from, ScdType to, bool allow_text)
{
	CaseTestExpr *value = makeNode(CaseTestExpr);
	ScdCast *cast = palloc0(sizeof(ScdCast));
	Node *converted;

	value->typeId = from.oid;
	value->typeMod = from.typmod;
	value->collation = get_typcollation(from.oid);
	converted = coerce_to_target_type(NULL, (Node *) value, from.oid, to.oid, to.typmod,
									  allow_text ? COERCION_PLPGSQL : COERCION_ASSIGNMENT,
									  COERCE_IMPLICIT_CAST, -1);
	if (converted == NULL)
		return NULL;
	converted = (Node *) expression_planner((Expr *) converted);
	while (IsA(converted, RelabelType))
		converted = (Node *) castNode(RelabelType, converted)->arg;
	if (!IsA(converted, CaseTestExpr))
	{
		cast->state = ExecInitExpr((Expr *) converted, NULL);
		cast->input = CreateStandaloneExprContext();
	}
	return cast;
}

/* Nulls are converted too: a domain may forbid them. */
NullableDatum
scd_cast_apply(const ScdCast *cast, NullableDatum value)
{
	if (cast->state != NULL)
	{
		cast->input->caseValue_datum = value.value;
		cast->input->caseValue_isNull = value.isnull;
		value.value = ExecEvalExpr(cast->state, cast->input, &value.isnull);
	}
	return value;
}

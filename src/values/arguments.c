/*
 * arguments.c
 *		Reads a column's value in an argument as a load would read it in a source.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "values/arguments.h"
#include "values/convert.h"

static ScdConversion *
conversion_for(const ScdColumn *column, ScdPurpose purpose, pg_tz *zone)
{
	ScdType type = purpose == SCD_TO_FIND ? (ScdType){getBaseType(column->type), -1}
										  : (ScdType){column->type, column->typmod};

	return scd_conversion_make((ScdType){TEXTOID, -1}, type,
							   (ScdManner){column->name, zone, .is_key = purpose != SCD_TO_STORE,
										   .is_argument = true});
}

NullableDatum
scd_convert_argument(const ScdColumn *column, ScdPurpose purpose, NullableDatum spelled)
{
	return scd_convert(conversion_for(column, purpose, session_timezone), spelled);
}

NullableDatum
scd_read_argument(const ScdDimension *dim, int position, ScdPurpose purpose,
				  const JsonbValue *given)
{
	const ScdColumn *column = &dim->columns[position];
	NullableDatum value = scd_convert_json(conversion_for(column, purpose, dim->time_zone), given);

	if (value.isnull && given->type != jbvNull && column->role == SCD_ROLE_KEY)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("key column \"%s\" cannot be blank", column->name));
	return value;
}

/*
 * wal2json.c
 *		Change events in format 2 of wal2json.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"
#include "values/envelope.h"

#define OPTIONS_HINT                                                                               \
	"Give wal2json the options format-version 2, include-timestamp and include-lsn."
#define INTEGERS ",smallint,integer,bigint,int2,int4,int8"
#define FRACTIONS ",numeric,real,double precision,float4,float8,"

static Datum
required_string(JsonbContainer *document, const char *name)
{
	JsonbValue value = scd_json_member(document, name);

	if (value.type != jbvString)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the wal2json event has no \"%s\"", name), errhint(OPTIONS_HINT));
	return CStringGetDatum(pnstrdup(value.val.string.val, value.val.string.len));
}

static ScdEventKind
kind_of(JsonbContainer *document)
{
	switch (scd_json_letter(document, "action"))
	{
		case 'I':
			return SCD_EVENT_INSERT;
		case 'U':
			return SCD_EVENT_UPDATE;
		case 'D':
			return SCD_EVENT_DELETE;
		case 'T':
			return SCD_EVENT_TRUNCATE;
		case 'B':
		case 'C':
		case 'M':
			return SCD_EVENT_NONE;
		default:
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("the document has no \"action\" of wal2json"), errhint(OPTIONS_HINT));
	}
}

static void
unpack(JsonbContainer *document, ScdEvent *event)
{
	event->kind = kind_of(document);
	if (event->kind == SCD_EVENT_NONE)
		return;
	event->old_row = scd_json_container(document, "identity");
	event->new_row = scd_json_container(document, "columns");
	event->at =
		DatumGetTimestampTz(DirectFunctionCall3(timestamptz_in,
												required_string(document, "timestamp"),
												ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
	scd_event_set_lsn(event,
					  (int64) DatumGetLSN(DirectFunctionCall1(pg_lsn_in,
															  required_string(document, "lsn"))));
	scd_event_name_table(event, document, "schema");
	scd_event_name_table(event, document, "table");
}

/* An array's name ends in brackets, and without include-typmod the names are those of pg_type. */
static bool
has_type(JsonbContainer *column, const char *names)
{
	JsonbValue type = scd_json_member(column, "type");
	const char *name =
		type.type == jbvString ? pnstrdup(type.val.string.val, type.val.string.len) : "";

	return strchr(name, '[') == NULL &&
		   strstr(names, psprintf(",%.*s,", (int) strcspn(name, "("), name));
}

/* NaN and the infinities come as null, unless all numbers come as strings. */
static void
check_null(JsonbContainer *row, JsonbContainer *column)
{
	if (!has_type(column, FRACTIONS))
		return;
	for (uint32 i = 0; i < JsonContainerSize(row); i++)
	{
		JsonbContainer *other = getIthJsonbValueFromContainer(row, i)->val.binary.data;

		if (scd_json_member(other, "value").type == jbvString &&
			has_type(other, INTEGERS FRACTIONS))
			return;
	}
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("wal2json's null may stand for NaN or infinity"),
		errhint(
			"Give wal2json the option numeric-data-types-as-string. If a null is always NULL, give the column the format decimal_point."));
}

const ScdEnvelope scd_wal2json = {unpack, "hex", .omits_unchanged = true, .check_null = check_null};

/*
 * feed.c
 *		scd_changes: each changed row before and after, as jsonb.
 */
#include "postgres.h"

#include "access/toast_internals.h"
#include "audit/past.h"
#include "audit/range.h"
#include "audit/sharded.h"
#include "audit/trail.h"
#include "base/release.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "layout/sharded.h"
#include "storage/sort.h"
#include "utils/builtins.h"
#include "values/convert.h"

SCD_FUNCTION_INFO(scd_changes);

#define LONGEST_PLAIN_ROW (32 * 1024)

/* Changes are found in order of locator, and sorted back into the order of the trail. */
enum
{
	FOUND_ORDINAL,
	FOUND_REVISION,
	FOUND_TYPE,
	FOUND_DATA,
	FOUND_COLUMNS
};

typedef struct Feed
{
	ScdReading reading;
	int64 last;
	ScdToJson *converters;
	List *columns; /* in jsonb's order, which spares it a sort for each row */
	ScdDefaults *defaults;
	ScdSort *found;
} Feed;

static int
compare_names(const ListCell *first, const ListCell *second)
{
	const char *a = ((const ScdColumn *) lfirst(first))->name;
	const char *b = ((const ScdColumn *) lfirst(second))->name;

	return strlen(a) != strlen(b) ? (int) strlen(a) - (int) strlen(b) : strcmp(a, b);
}

/* With the columns that existed then and still do, under their present names. */
static Datum
json_row(const Feed *feed, const ScdStay *stay, int width)
{
	const ScdDimension *dim = feed->reading.dim;
	bool is_whole = !stay->is_lost && stay->misfits == NULL;
	const ScdRow *row = is_whole ? scd_defaults_fill(feed->defaults, stay, width) : stay->row;
	JsonbParseState *object = NULL;
	ListCell *cell;

	pushJsonbValue(&object, WJB_BEGIN_OBJECT, NULL);
	foreach (cell, feed->columns)
	{
		const ScdColumn *column = lfirst(cell);
		int position = (int) (column - dim->columns);
		const char *misfit = scd_misfit_at(stay->misfits, position);

		if (column->slot < width && (misfit || !(stay->is_lost && row->isnull[position])))
			scd_json_push_member(&object, column->name,
								 misfit ? scd_json_string(misfit)
										: scd_to_json(feed->converters, row, position));
	}
	return JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&object, WJB_END_OBJECT, NULL)));
}

/* The result passes through two temporary files. */
static Datum
compressed(Datum value)
{
	Datum smaller = VARSIZE(DatumGetPointer(value)) > LONGEST_PLAIN_ROW
						? toast_compress_datum(value, InvalidCompressionMethod)
						: PointerGetDatum(NULL);

	return DatumGetPointer(smaller) != NULL ? smaller : value;
}

static const char *
change_type(char letter)
{
	switch (letter)
	{
		case SCD_LINE_INSERTED:
			return "insert";
		case SCD_LINE_BEFORE:
			return "update_preimage";
		case SCD_LINE_AFTER:
			return "update_postimage";
		default:
			return "delete";
	}
}

static void
add_change(const Feed *feed, const ScdStay *stay, const ScdEvent *event)
{
	Datum change[FOUND_COLUMNS];

	if (event == NULL || event->revision > feed->last)
		return;
	change[FOUND_ORDINAL] = Int64GetDatum(event->ordinal);
	change[FOUND_REVISION] = Int64GetDatum(event->revision);
	change[FOUND_TYPE] = CStringGetTextDatum(change_type(event->letter));
	change[FOUND_DATA] = compressed(json_row(feed, stay, event->width));
	scd_sort_put(feed->found, NULL, change, FOUND_COLUMNS);
}

static void
add_changes(const ScdStay *stay, void *feed)
{
	add_change(feed, stay, stay->began);
	add_change(feed, stay, stay->ended);
}

static void
return_change(ReturnSetInfo *result, const ScdRow *change, const ScdRow *entry)
{
	Datum values[] = {entry->values[SCD_LOG_REVISION], entry->values[SCD_LOG_CHANGED_AT],
					  entry->values[SCD_LOG_USERNAME], change->values[FOUND_TYPE],
					  change->values[FOUND_DATA]};
	bool nulls[lengthof(values)] = {false, entry->isnull[SCD_LOG_CHANGED_AT],
									entry->isnull[SCD_LOG_USERNAME]};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static void
return_changes(const Feed *feed, int64 first, ReturnSetInfo *result)
{
	const ScdDimension *dim = feed->reading.dim;
	ScdRange *log = scd_range_begin(dim->log_table, first, feed->last, feed->reading.snapshot);
	const ScdRow *entry = scd_range_next(log, ForwardScanDirection);
	const ScdRow *change;

	while ((change = scd_sort_next(feed->found)) != NULL)
	{
		int64 revision = DatumGetInt64(change->values[FOUND_REVISION]);

		while (entry && DatumGetInt64(entry->values[SCD_LOG_REVISION]) != revision)
			entry = scd_range_next(log, ForwardScanDirection);
		if (entry == NULL)
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("revision %lld of dimension %s is missing from its log",
						   (long long) revision, dim->name));
		return_change(result, change, entry);
	}
	scd_range_end(log);
}

Datum
scd_changes(PG_FUNCTION_ARGS)
{
	Feed feed = {scd_reading_begin(scd_reading_argument(fcinfo)->relid),
				 PG_ARGISNULL(2) ? PG_INT64_MAX : PG_GETARG_INT64(2)};
	int64 first = scd_revision_argument(fcinfo, 1, "from_revision");
	List *types = list_make4_oid(INT8OID, INT8OID, TEXTOID, JSONBOID);

	scd_require_changes_from(feed.reading, first);
	if (feed.reading.dim->paused_at > 0)
		feed.last = Min(feed.last, feed.reading.dim->paused_at - 1);
	if (feed.reading.dim->is_shard)
		feed.last = Min(feed.last, scd_served->revision);
	InitMaterializedSRF(fcinfo, 0);
	feed.converters = scd_to_json_begin(feed.reading.dim);
	for (int i = 0; i < feed.reading.dim->desc->natts; i++)
		if (feed.reading.dim->columns[i].slot != SCD_NO_COLUMN)
			feed.columns = lappend(feed.columns, &feed.reading.dim->columns[i]);
	list_sort(feed.columns, compare_names);
	feed.defaults = scd_defaults_begin(feed.reading.dim, SCD_TO_SHOW);
	feed.found = scd_sort_begin(scd_widen_desc(CreateTemplateTupleDesc(0), types),
								list_make1_int(FOUND_ORDINAL));
	if (feed.reading.dim->is_sharded)
		scd_return_from_shards(fcinfo, feed.reading,
							   scd_newest_revision(feed.reading, PG_INT64_MAX, SCD_FOREVER), NULL);
	else if (first <= feed.last)
		scd_visit_past(feed.reading,
					   (ScdPast){SCD_TABLE_DIMENSION, Max(first, 1) - 1, SCD_CHANGES,
								 .last = feed.last},
					   add_changes, &feed);
	return_changes(&feed, first, (ReturnSetInfo *) fcinfo->resultinfo);
	scd_sort_end(feed.found);
	scd_defaults_end(feed.defaults);
	scd_reading_end(feed.reading);
	return (Datum) 0;
}

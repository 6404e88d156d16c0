/*
 * audit.c
 *		Checks that a dimension's log, its stored changes and its rows agree.
 *
 * The log counts each revision's changes, which shows changes that were lost.
 * And the changes must lead to the present rows, which shows rows that were lost.
 * A row that came or went unrecorded, and that no revision mentions, leaves no trace.
 */
#include "postgres.h"

#include "audit/past.h"
#include "audit/range.h"
#include "audit/trail.h"
#include "base/release.h"
#include "utils/builtins.h"

SCD_FUNCTION_INFO(scd_verify_audit);

typedef struct Tally
{
	const ScdDimension *dim;
	ScdRange *log;
	int64 last_erasure; /* up to here, changes may be fewer than the log says */
	int64 revision;
	int64 logged;
	int64 stored;
} Tally;

static int64
last_erasure(ScdReading reading)
{
	ScdRange *log = scd_range_begin(reading.dim->log_table, reading.dim->audit_from, PG_INT64_MAX,
									reading.snapshot);
	int64 revision = -1;
	const ScdRow *row;

	while (revision < 0 && (row = scd_range_next(log, BackwardScanDirection)) != NULL)
	{
		char *operation = TextDatumGetCString(row->values[SCD_LOG_OPERATION]);

		if (strcmp(operation, "FORGET") == 0)
			revision = DatumGetInt64(row->values[SCD_LOG_REVISION]);
		pfree(operation);
	}
	scd_range_end(log);
	return revision;
}

/* Judges the revisions before this one. */
static void
advance_to(Tally *tally, int64 revision)
{
	while (tally->revision < revision)
	{
		const ScdRow *row;

		if (tally->stored > tally->logged ||
			(tally->stored < tally->logged && tally->revision > tally->last_erasure))
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("revision %lld of dimension %s changed %lld rows, but the audit holds "
						   "%lld",
						   (long long) tally->revision, tally->dim->name, (long long) tally->logged,
						   (long long) tally->stored));
		row = scd_range_next(tally->log, ForwardScanDirection);
		tally->revision = row ? DatumGetInt64(row->values[SCD_LOG_REVISION]) : PG_INT64_MAX;
		tally->stored = tally->logged = 0;
		for (int i = SCD_LOG_INSERTED; row != NULL && i <= SCD_LOG_DELETED; i++)
			tally->logged += DatumGetInt64(row->values[i]);
	}
}

static void
count_line(const ScdLine *line, void *argument)
{
	Tally *tally = argument;

	advance_to(tally, line->revision);
	if (tally->revision != line->revision)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the log of dimension %s lacks revision %lld", tally->dim->name,
					   (long long) line->revision));
	tally->stored += line->letter != SCD_LINE_AFTER;
}

static void
compare_counts(ScdReading reading)
{
	const ScdDimension *dim = reading.dim;
	Tally tally = {.dim = dim, .last_erasure = last_erasure(reading), .revision = dim->audit_from};

	tally.log =
		scd_range_begin(dim->log_table, dim->audit_from + 1, PG_INT64_MAX, reading.snapshot);
	scd_parse_after(scd_parser_make(dim, SCD_TABLE_DIMENSION, true), reading.snapshot,
					dim->audit_from, count_line, &tally);
	advance_to(&tally, PG_INT64_MAX);
	scd_range_end(tally.log);
}

static void
pass_over(const ScdStay *stay, void *unused)
{
}

Datum
scd_verify_audit(PG_FUNCTION_ARGS)
{
	ScdReading reading = scd_reading_begin(PG_GETARG_OID(0));

	if (reading.dim->audit_from < PG_INT64_MAX && reading.dim->captures_changes)
	{
		compare_counts(reading);
		scd_visit_past(reading, SCD_TABLE_DIMENSION, reading.dim->audit_from, SCD_CHANGED_ROWS,
					   pass_over, NULL);
	}
	scd_reading_end(reading);
	PG_RETURN_VOID();
}

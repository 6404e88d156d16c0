/*
 * scan.h
 *		Reads every row of a table and its partitions. Works on a standby too.
 */
#ifndef SCD_SCAN_H
#define SCD_SCAN_H

#include "layout/row.h"
#include "utils/snapshot.h"
#include "utils/tuplestore.h"

typedef struct ScdScan ScdScan;

/* relid is a table, or a partition of one, whose rows have the layout root_desc. */
extern ScdScan *scd_scan_begin(Oid relid, TupleDesc root_desc, Snapshot snapshot);
/* Gives the rows of a store instead, and ends that with the scan. */
extern ScdScan *scd_scan_store(Tuplestorestate *store, TupleDesc desc);
/* The row lasts until the next call. */
extern const ScdRow *scd_scan_next(ScdScan *scan);
extern void scd_scan_end(ScdScan *scan);

/* Runs a scan to its end, with short-lived memory for each row. Nothing may leave the loop early. */
#define foreach_row(row, scan)                                                                     \
	for (ScdScan *scan_ = (scan); ((row) = scd_scan_step(scan_)) != NULL;)
extern ScdRow *scd_scan_step(ScdScan *scan);
/* How many blocks a scan would read, in all partitions. */
extern int64 scd_count_blocks(Oid relid);

#endif

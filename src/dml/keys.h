/*
 * keys.h
 *		Business keys as such: their hashes, and turns for their writers.
 */
#ifndef SCD_KEYS_H
#define SCD_KEYS_H

#include "dml/frame.h"

extern uint32 scd_key_hash(const ScdDimension *dim, const ScdRow *row);

/* For tuples that begin with a key's columns, and go on with these types. The row is a copy. */
extern TupleDesc scd_key_desc(const ScdDimension *dim, List *types);
extern void scd_key_values(const ScdDimension *dim, const ScdRow *row, Datum *values);
extern ScdRow *scd_key_row(const ScdDimension *dim, const Datum *values);

/* A statement has one key's turn at most. Use both with CurTransactionResourceOwner current. */
extern void scd_take_turn(ScdStatement *statement, const ScdRow *row);
extern void scd_end_turn(ScdStatement *statement);

/* The key's last version, or NULL, once no other transaction is writing it. Has the turn then. */
extern ScdRow *scd_await_last_version(ScdStatement *statement, const ScdRow *row);
/* The same, but an open version is locked as for an update. */
extern ScdRow *scd_lock_last_version(ScdStatement *statement, const ScdRow *row);

/* Waits for the transaction that is writing the row just found by a dirty seek, if any is. */
extern bool scd_wait_for_writer(ScdTable *table, const SnapshotData *dirty, ScdRow *row);

#endif

"""scd_track beside a PL/pgSQL trigger that only copies the old row to a table with one index."""

from collections.abc import Iterator
from functools import partial

from harness import COLUMNS, Connection, Figure, database, race, require_same_rows, stage

SINGLE_UPDATES = 1000
SETUPS = {"defaults": "", "no activity indexes": ", index_activity => false",
          "nor audit": """, index_activity => false, options => '{"audit": false}'"""}


def set_up(db: Connection, keys: int, arguments: str) -> None:
    stage(db, keys)
    db.execute(f"""
        SET synchronous_commit = off;
        CREATE TABLE ours WITH (fillfactor = 90) AS TABLE staged;
        CREATE TABLE theirs WITH (fillfactor = 90) AS SELECT *, now() AS since FROM staged;
        ALTER TABLE ours ADD PRIMARY KEY (sku);
        ALTER TABLE theirs ADD PRIMARY KEY (sku), ALTER since SET DEFAULT now();
        SELECT scd_track('ours' {arguments});
        CREATE TABLE past (LIKE theirs, until timestamptz);
        CREATE INDEX ON past (sku, since);
        CREATE FUNCTION remember() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO past VALUES (old.*, now());
            new.since := now();
            RETURN new;
        END $$;
        CREATE TRIGGER remember BEFORE UPDATE ON theirs FOR EACH ROW EXECUTE FUNCTION remember()""")
    db.execute("VACUUM ANALYZE")


def compare(db: Connection, keys: int, label: str) -> Iterator[Figure]:
    def one_by_one(table: str, turn: int) -> None:
        for sku in range(1 + turn, keys, keys // SINGLE_UPDATES):
            db.execute(f"UPDATE {table} SET price = price + 1 WHERE sku = %s", [sku])

    def in_bulk(table: str, turn: int) -> None:
        db.execute(f"""UPDATE {table} SET price = price + 1
                       WHERE sku = ANY (ARRAY(SELECT generate_series({10 + turn}, {keys}, 20)))""")

    def add(table: str, turn: int) -> None:
        db.execute(f"""INSERT INTO {table} SELECT {keys * (turn + 1)} + n, 'a', 'b', 'c', 'd', 0
                       FROM generate_series(1, {keys // 20}) n""")

    def wal(table: str) -> float:
        position = "SELECT pg_current_wal_insert_lsn() - '0/0'"
        (before,), = db.execute(position)
        one_by_one(table, 0)
        (after,), = db.execute(position)
        return float(after - before)

    for work, name, target in [(one_by_one, "UPDATE of one row", 1.25),
                               (in_bulk, "UPDATE of 5%", 1.5), (add, "INSERT of 5%", 3)]:
        name = f"tracked, {name} ({label})"
        yield Figure(name, race(name, partial(work, "ours"), partial(work, "theirs"), 7), target)
    yield Figure(f"tracked, WAL of one UPDATE ({label})", wal("ours") / wal("theirs"), 2)


def measure(keys: int) -> Iterator[Figure]:
    for label, arguments in SETUPS.items():
        with database() as db:
            set_up(db, keys, arguments)
            yield from compare(db, keys, label)
            require_same_rows(db, "ours_history WHERE NOT is_current", "past", COLUMNS)

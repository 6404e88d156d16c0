"""scd_track beside triggers that only copy the old row to a table with one index."""

from collections.abc import Iterator
from functools import partial

from harness import COLUMNS, Connection, Figure, database, progress, race, require_same_rows, stage

SINGLE_UPDATES = 1000
SETUPS = {"defaults": "", "no activity indexes": ", index_activity => false",
          "nor audit": """, index_activity => false, options => '{"audit": false}'"""}
PLPGSQL = """
    ALTER TABLE theirs ADD since timestamptz DEFAULT now();
    CREATE TABLE past (LIKE theirs, until timestamptz);
    CREATE INDEX ON past (sku, since);
    CREATE FUNCTION remember() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO past VALUES (old.*, now());
        new.since := now();
        RETURN new;
    END $$;
    CREATE TRIGGER remember BEFORE UPDATE ON theirs FOR EACH ROW EXECUTE FUNCTION remember()"""
TEMPORAL_TABLES = """
    CREATE EXTENSION temporal_tables;
    ALTER TABLE theirs ADD during tstzrange NOT NULL DEFAULT tstzrange(now(), NULL);
    CREATE TABLE past (LIKE theirs);
    CREATE INDEX ON past (sku, lower(during));
    CREATE TRIGGER remember BEFORE INSERT OR UPDATE OR DELETE ON theirs
        FOR EACH ROW EXECUTE FUNCTION versioning('during', 'past', true)"""


def set_up(db: Connection, keys: int, arguments: str, peer: str) -> None:
    stage(db, keys)
    db.execute(f"""
        SET synchronous_commit = off;
        CREATE TABLE ours (LIKE staged, PRIMARY KEY (sku)) WITH (fillfactor = 90);
        CREATE TABLE theirs (LIKE ours INCLUDING ALL) WITH (fillfactor = 90);
        {peer};
        INSERT INTO theirs TABLE staged;
        INSERT INTO ours TABLE staged;
        SELECT scd_track('ours' {arguments})""")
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
    cases = [(label, arguments, PLPGSQL) for label, arguments in SETUPS.items()]
    for label, arguments, peer in [*cases, ("against temporal_tables", "", TEMPORAL_TABLES)]:
        with database() as db:
            if peer is TEMPORAL_TABLES and not db.execute(
                    "SELECT FROM pg_available_extensions WHERE name = 'temporal_tables'").rowcount:
                progress("skipped temporal_tables, which this PostgreSQL lacks")
                return
            set_up(db, keys, arguments, peer)
            yield from compare(db, keys, label)
            require_same_rows(db, "ours_history WHERE NOT is_current", "past", COLUMNS)

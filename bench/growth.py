"""How the cost of a load, a restore or an UPDATE grows with what is stored."""

import re
import statistics
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import (Connection, Figure, database, day, load_snapshot, progress, race, register,
                     seconds, stage)

SMALL_ROUNDS = 41


@contextmanager
def sampling_memory(db: Connection, megabytes: list[float]) -> Iterator[None]:
    """The backend's own memory, without shared buffers."""
    status = Path(f"/proc/{db.info.backend_pid}/status")
    done = threading.Event()

    def sample() -> None:
        while not done.wait(0.05):
            megabytes.append(int(re.findall(r"RssAnon:\s*(\d+)", status.read_text())[0]) / 1024)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield
    finally:
        done.set()
        sampler.join()


def large_loads(keys: int, megabytes: list[float]) -> dict[str, float]:
    times = {}
    with database() as db:
        for night, work in enumerate(["first load", "2% changed", "2% changed, in random order"]):
            progress(f"{work}, {keys:,} keys")
            db.execute("RESET work_mem")
            stage(db, keys, night=night, shuffled=night == 2)
            if night == 0:
                register(db, "product")
            db.execute("VACUUM ANALYZE product")
            with db.connect(dbname=db.info.dbname, autocommit=True) as loader:
                loader.execute("SET work_mem = '4MB'; SET client_min_messages = error")
                with sampling_memory(loader, megabytes):
                    times[work] = seconds(load_snapshot, loader, "product", night)
    return times


def tenfold(keys: int) -> Iterator[Figure]:
    megabytes: list[float] = [0]
    small = [large_loads(keys, []) for _ in range(3)]
    for work, taken in large_loads(10 * keys, megabytes).items():
        yield Figure(f"ten times the keys, {work}",
                     taken / statistics.median(times[work] for times in small), 12)
    yield Figure("the backend's own memory meanwhile", max(megabytes), 200, " MB")


def huge_update(keys: int) -> Figure:
    megabytes: list[float] = [0]
    progress(f"an UPDATE of {keys:,} rows")
    with database() as db:
        stage(db, keys)
        register(db, "product")
        load_snapshot(db, "product", 0)
        db.execute("SELECT scd_enable_triggers('product')")
        with db.connect(dbname=db.info.dbname, autocommit=True) as writer:
            writer.execute("SET work_mem = '4MB'")
            with sampling_memory(writer, megabytes):
                writer.execute("UPDATE product SET supplier = 'another'")
    return Figure(f"memory for each row of an UPDATE of {keys:,}", max(megabytes) * 2**20 / keys,
                  unit=" B")


def events(db: Connection, table: str, skus: str, turn: int) -> None:
    db.execute(f"""
        CALL scd_merge('{table}', effective => 'at', missing_columns => 'keep', query => $$
            SELECT sku, 'turn {turn}' AS supplier, {day(1000 + turn)} AS at FROM {skus} sku$$)""")


def small_loads(keys: int) -> Iterator[Figure]:
    def spread(size: int, turn: int) -> str:
        return f"generate_series({1 + turn}, {size}, {size // 100})"

    def undo_last(table: str) -> None:
        db.execute(f"""
            DO $$ DECLARE previous bigint := (
                SELECT revision FROM scd_log('{table}') ORDER BY 1 DESC OFFSET 1 LIMIT 1);
            BEGIN CALL scd_restore('{table}', previous); END $$""")

    with database() as db:
        for table, size in (("large", keys), ("small", keys // 100)):
            stage(db, size)
            register(db, table)
            load_snapshot(db, table, 0)
        db.execute("VACUUM ANALYZE")
        name = "100 rows into a hundred times the keys"
        yield Figure(name, race(name, lambda turn: events(db, "large", spread(keys, turn), turn),
                                lambda turn: events(db, "small", spread(keys // 100, turn), turn),
                                SMALL_ROUNDS), 2)
        name = "undoing such a load, likewise"
        yield Figure(name, race(name, lambda _: undo_last("large"), lambda _: undo_last("small"),
                                SMALL_ROUNDS), 2)


def long_pasts(keys: int) -> Iterator[Figure]:
    with database() as db:
        stage(db, 100)
        for table in ("versioned", "snapped", "young"):
            register(db, table)
            load_snapshot(db, table, 0)
        progress("making long histories")
        db.execute(f"""
            CALL scd_merge('versioned', effective => 'at', missing_columns => 'keep', query => $$
                SELECT 1 AS sku, 'v' || n AS supplier, {day(0)} + n * interval '1 minute' AS at
                FROM generate_series(1, {keys // 10}) n$$)""")
        for hour in range(1, keys // 100):
            load_snapshot(db, "snapped", 0, options=f" + interval '{hour} hours'")
        db.execute("VACUUM ANALYZE")

        name = f"appending to a key with {keys // 10:,} versions / with few"
        yield Figure(name, race(name, lambda turn: events(db, "versioned", "abs(1)", turn),
                                lambda turn: events(db, "young", "abs(1)", turn), SMALL_ROUNDS), 2)
        name = f"a snapshot after {keys // 100:,} others / after few"
        yield Figure(name, race(name, lambda turn: load_snapshot(db, "snapped", 2000 + turn),
                                lambda turn: load_snapshot(db, "young", 2000 + turn), SMALL_ROUNDS),
                     2)


def aging(keys: int, nights: int = 1000) -> Iterator[Figure]:
    """Each night touches the same 15% of the keys, and changes none."""
    touched = keys * 15 // 100

    def load(table: str, night: int) -> None:
        db.execute(f"""CALL scd_merge('{table}', effective => 't', query => $$
            SELECT k, 0 AS v, {day(0)} + (k <= {touched})::int * interval '{night} days' AS t
            FROM generate_series(1, {keys}) k$$)""")

    with database() as db:
        for table in ("aged", "young"):
            db.execute(f"CREATE TABLE {table} (k int, v int)")
            db.execute(f"SELECT scd_register('{table}', '{{k}}')")
            load(table, 0)
        progress(f"{nights:,} nights")
        for night in range(1, nights + 1):
            load("aged", night)
        db.execute("VACUUM ANALYZE")
        size = db.execute("""SELECT pg_total_relation_size('aged_scd_marks')
                                  + pg_total_relation_size('aged_scd_state')""").fetchall()[0][0]
        name = f"a dated load after {nights:,} nights / in the first nights"
        yield Figure(name, race(name, lambda turn: load("aged", nights + 1 + turn),
                                lambda turn: load("young", 1 + turn), 11), 2)
        yield Figure("marks for each touched row by then", size / (nights * touched), 20, " B")


def measure(keys: int) -> Iterator[Figure]:
    yield from small_loads(keys)
    yield from long_pasts(keys)
    yield from aging(keys // 50)
    yield from tenfold(keys)
    yield huge_update(10 * keys)

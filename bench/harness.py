"""What the benchmarks share: a fresh database, a stopwatch, a product catalog and a report."""

import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

Connection = psycopg.Connection[Any]
Work = Callable[[int], object]

COLUMNS = "sku, title, category, supplier, url, price"
KEYS = {"bigint": "n::bigint", "text": "'SKU-' || to_char(n, 'FM00000000')"}


@dataclass
class Figure:
    name: str
    value: float
    target: float | None = None
    unit: str = ""

    @property
    def is_met(self) -> bool:
        return self.target is None or self.value <= self.target

    def __str__(self) -> str:
        target = "" if self.target is None else f"  at most {self.target:g}"
        missed = "" if self.is_met else "  MISSED"
        return f"{self.name:<68}{self.value:7.2f}{self.unit:3}{target}{missed}"


def progress(message: str) -> None:
    print(f"  ... {message}", file=sys.stderr, flush=True)


@contextmanager
def database() -> Iterator[Connection]:
    with psycopg.connect(dbname="postgres", autocommit=True) as admin:
        admin.execute("DROP DATABASE IF EXISTS scd_bench")
        admin.execute("CREATE DATABASE scd_bench")
        with psycopg.connect(dbname="scd_bench", autocommit=True) as db:
            db.execute("CREATE EXTENSION scd; CREATE EXTENSION btree_gist")
            db.execute("SET client_min_messages = error")
            yield db
        admin.execute("DROP DATABASE scd_bench")


def server_seconds() -> float:
    """The CPU time of all of the server's processes so far, parallel workers included."""
    server = Path(os.environ["PGHOST"], "data", "postmaster.pid").read_text().split()[0]
    total = 0.0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            fields = Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()
            if pid == server:
                total += (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
            elif fields[1] == server:
                total += time.clock_gettime(~int(pid) << 3 | 2)  # clock_getcpuclockid(pid)
    return total


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = server_seconds()
    work(*arguments)
    return server_seconds() - start


def race(name: str, ours: Work, theirs: Work, rounds: int, prepare: Work | None = None) -> float:
    """The median of ours / theirs. The two take turns in going first."""
    progress(name)
    ratios = []
    for turn in range(rounds):
        if prepare:
            prepare(turn)
        order = (theirs, ours) if turn % 2 else (ours, theirs)
        taken = {work: seconds(work, turn) for work in order}
        ratios.append(taken[ours] / taken[theirs])
    return statistics.median(ratios)


def stage(db: Connection, keys: int, key_type: str = "bigint", *, night: int = 0,
          where: str = "true", supplier: str = "", shuffled: bool = False) -> None:
    """Makes the table staged. Each night 1% change a type 2 value, 0.8% a type 1 value, 0.1% go
    and 0.1% come."""
    db.execute(f"""
        DROP TABLE IF EXISTS staged;
        CREATE TABLE staged AS
        SELECT {KEYS[key_type]} AS sku, 'Product ' || md5(n::text) AS title,
               CASE WHEN n % 1000 < 10 * {night} THEN 'moved-' ELSE 'category-' END || n % 40
                   AS category,
               'supplier-' || n % 9 || '{supplier}' AS supplier, '/products/' || n AS url,
               (n % 500 + (n % 1000 BETWEEN 500 AND 499 + 8 * {night})::int)::numeric(8, 2) AS price
        FROM generate_series(1, {keys + night * keys // 1000}) n
        WHERE n % 1000 < 1000 - {night} AND {where}
        {'ORDER BY random()' if shuffled else ''}""")
    db.execute("VACUUM ANALYZE staged")


def register(db: Connection, table: str, options: str = "guard => 'trigger'",
             columns: str = "") -> None:
    db.execute(f"""
        CREATE TABLE {table} AS SELECT {COLUMNS}{columns} FROM staged LIMIT 0;
        SELECT scd_register('{table}', '{{sku}}', '{{category,supplier}}', {options})""")


def day(number: int) -> str:
    return f"timestamptz '2020-01-01' + interval '{number} days'"


def load_snapshot(db: Connection, table: str, at: int, source: str = "staged",
                  options: str = "") -> None:
    db.execute(
        f"CALL scd_merge('{table}', '{source}', mode => 'snapshot', as_of => {day(at)}{options})")


def require_same_rows(db: Connection, first: str, second: str, columns: str) -> None:
    digest = f"SELECT count(*), sum(hashtextextended(ROW({columns})::text, 0)) FROM "
    if db.execute(digest + first).fetchone() != db.execute(digest + second).fetchone():
        sys.exit(f"the tables {first} and {second} ended with different rows")

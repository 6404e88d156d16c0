"""Restores whose rows arrive after triggers do: in parallel, or apart from the schema."""

import re
import subprocess
from random import Random
from typing import NamedTuple

import pytest

import warehouse

TRACKED = """
CREATE TABLE live (k int PRIMARY KEY, n int) PARTITION BY HASH (k);
CREATE TABLE live_0 PARTITION OF live FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE live_1 PARTITION OF live FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO live SELECT k, 0 FROM generate_series(1, 9) k;
SELECT scd_track('live', 'past');
UPDATE live SET n = 1 WHERE k < 5"""


class Entry(NamedTuple):
    line: str
    needs: set

    @property
    def is_data(self):
        return " TABLE DATA " in self.line


def output_of(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout


def entries_of(dump):
    listing = output_of("pg_restore", "--list", "--verbose", dump)
    return {int(number): Entry(line, {int(need) for need in needs.split()})
            for line, number, needs
            in re.findall(r"^((\d+);.*)(?:\n;\tdepends on: (.*))?", listing, re.MULTILINE)}


def possible_order(dump, random, data_last):
    """As in pg_restore, what depends on a table waits for that table's own rows, and no others."""
    pending = entries_of(dump)
    first = output_of("pg_restore", "--list", "--section=pre-data", dump)
    order = [pending.pop(int(number)).line for number in re.findall(r"^\d+", first, re.MULTILINE)]
    rows_of = {table: number for number, entry in pending.items() if entry.is_data
               for table in entry.needs}
    while pending:
        ready = [number for number, entry in pending.items() if not any(
            rows_of.get(need, need) in pending.keys() - {number} for need in entry.needs)]
        random.shuffle(ready)
        chosen = min(ready, key=lambda number: data_last and pending[number].is_data)
        order.append(pending.pop(chosen).line)
    return order


def tracked_rows(db):
    return [warehouse.rows_of(db, source)
            for source in ["live", "past", "scd_log('past')", "scd_check('past')"]]


def assert_same(copy, original):
    assert warehouse.contents(copy) == warehouse.contents(original)
    assert tracked_rows(copy) == tracked_rows(original)
    warehouse.assert_carries_on(copy)
    copy.run("UPDATE live SET n = 2")
    assert copy.one("SELECT count(*) FROM past WHERE is_current AND n = 2") == 9


@pytest.fixture(params=[[], ["--load-via-partition-root"]], ids=["leaf", "root"])
def dump(db, tmp_path, request):
    warehouse.build(db)
    db.run(TRACKED)
    output_of("pg_dump", "-Fc", *request.param, "-f", tmp_path / "dump", db.name)
    return tmp_path / "dump"


def test_any_order_that_parallel_workers_may_take(db, new_db, dump):
    listing = dump.with_name("list")
    for seed in range(3):
        copy = new_db(extension=False)
        listing.write_text("\n".join(possible_order(dump, Random(seed), data_last=seed < 2)))
        output_of("pg_restore", "--use-list", listing, "-d", copy.name, dump)
        assert_same(copy, db)


@pytest.mark.parametrize("catalogs_first", [False, True])
def test_the_data_alone(db, new_db, dump, catalogs_first):
    copy = new_db(extension=False)
    listing = dump.with_name("list")
    lines = output_of("pg_restore", "--list", dump).splitlines()
    lines.sort(key=lambda line: ("SEQUENCE SET" in line, (" scd_dump " in line) != catalogs_first))
    listing.write_text("\n".join(lines))
    output_of("pg_restore", "--schema-only", "-d", copy.name, dump)
    output_of("pg_restore", "--data-only", "--disable-triggers", "--use-list", listing,
              "-d", copy.name, dump)
    assert_same(copy, db)


def test_the_settings_of_a_dump_alone_hide_no_write(db):
    db.run(TRACKED)
    db.run("""SET check_function_bodies = off; SELECT set_config('search_path', '', false);
              INSERT INTO public.live VALUES (10, 7), (11, 7), (12, 7)""")
    assert db.one("SELECT count(*) FROM public.past WHERE n = 7") == 3


def test_enabling_all_triggers_leaves_a_tracked_table_recording_always(db):
    db.run(TRACKED)
    db.run("""ALTER TABLE live DISABLE TRIGGER ALL; ALTER TABLE live ENABLE TRIGGER ALL;
              SET session_replication_role = replica; UPDATE live SET n = 7""")
    assert db.one("SELECT count(*) FROM past WHERE n = 7") == 9
    assert db.rows("SELECT * FROM scd_check('past')") == []


def test_the_rows_of_one_table_are_a_revision_of_a_new_dimension(db, new_db, tmp_path):
    copy = new_db()
    for each in db, copy:
        each.run("CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}')")
    db.run("INSERT INTO d (k, v) VALUES (1, 'a')")
    output_of("pg_dump", "-a", "-t", "d", "--disable-triggers", "-f", tmp_path / "dump", db.name)
    subprocess.run(["psql", "-X", "-f", tmp_path / "dump", copy.name], capture_output=True)
    assert copy.rows("SELECT k, audit_from FROM d, scd_dimensions") == [(1, 0)]
    assert copy.one("SELECT sum(inserted) FROM scd_log('d')") == 1
    assert copy.rows("SELECT * FROM scd_at_revision(NULL::d, 0)") == []

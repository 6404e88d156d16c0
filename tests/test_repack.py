"""Writes that go on while pg_repack copies a table."""

import contextlib
import subprocess

import pytest

from cluster import wait_until

TABLES = ["d", "d_scd_marks", "d_scd_state", "d_scd_log", "d_scd_changes", "d_scd_rejects"]


@pytest.fixture
def repacking(db):
    """A block of `with repacking(table)` runs after the copy is made, and before the swap."""
    if not db.one("SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_repack'"):
        pytest.skip("the server has no pg_repack")
    db.run("CREATE EXTENSION pg_repack")

    @contextlib.contextmanager
    def during(table):
        file = db.one("SELECT pg_relation_filenode(%s)", table)
        older = db.session()
        older.run("BEGIN; SELECT 1")
        with subprocess.Popen(["pg_repack", "-D", "--table", table, db.name]) as repack:
            try:
                wait_until(lambda: db.one("""
                    SELECT count(*) FROM pg_index JOIN pg_class ON oid = indrelid
                    WHERE relname = 'table_' || %s::regclass::oid""", table))
                yield
            finally:
                older.run("COMMIT")
        assert repack.returncode == 0
        assert db.one("SELECT pg_relation_filenode(%s)", table) != file

    return during


def images(db, tables):
    return {table: db.rows(f"SELECT x::text FROM {table} x ORDER BY 1") for table in tables}


def write_by_dml(db):
    db.run("UPDATE d SET v = 'b' WHERE k < 3")
    db.run("UPDATE d SET w = 'q' WHERE k = 1")
    db.run("DELETE FROM d WHERE k = 2")
    db.run("UPDATE d SET v = 'b' WHERE k = 3; UPDATE d SET v = 'a' WHERE k = 3")


def write_by_load(db):
    db.run("""CALL scd_merge('d', mode => 'snapshot', on_error => 'reject', query => $$
              SELECT k, 'c' v, 'r' w FROM generate_series(1, 6) k WHERE k <> 2$$,
              reject_when => 'k = 6')""")
    db.run("""CALL scd_merge('d', effective => 'at',
                             query => $$SELECT 1 k, 'c' v, 's' w, now() AS at$$)""")
    db.run("""CALL scd_forget('d', '{"k": 5}')""")


@pytest.mark.parametrize("write", [write_by_dml, write_by_load])
@pytest.mark.parametrize("table", TABLES)
def test_a_repack_loses_no_write(db, repacking, table, write):
    db.run("""CREATE TABLE d (k int, v text, w text);
        SELECT scd_register('d', '{k}', type2 => '{v}', type1_scope => 'all');
        INSERT INTO d (k, v, w) SELECT k, 'a', 'p' FROM generate_series(1, 4) k""")
    # With triggers on, a load takes a table lock, which pg_repack 1.5 keeps waiting.
    if write is write_by_dml:
        db.run("SELECT scd_enable_triggers('d')")
    first = images(db, ["d"])["d"]
    with repacking(table):
        write(db)
        written = images(db, TABLES)
    assert images(db, TABLES) == written
    assert db.rows("SELECT x::text FROM scd_at_revision(NULL::d, 1) x ORDER BY 1") == first
    assert db.rows("SELECT * FROM scd_check('d') WHERE severity <> 'info'") == []


@pytest.mark.parametrize("table", ["live", "h"])
def test_a_repack_of_a_tracked_table_or_its_history_loses_no_write(db, repacking, table):
    db.run("""CREATE TABLE live (k int PRIMARY KEY, v text);
        INSERT INTO live VALUES (1, 'a'), (2, 'a'); SELECT scd_track('live', 'h')""")
    with repacking(table):
        db.run("UPDATE live SET v = 'b' WHERE k = 1; UPDATE live SET v = 'c' WHERE k = 1")
        db.run("UPDATE live SET k = 3 WHERE k = 2")
        db.run("TRUNCATE live" if table == "h" else "DELETE FROM live")
    db.run("INSERT INTO live VALUES (4, 'd')")
    assert db.rows("SELECT k, v, is_current FROM h ORDER BY k, valid_from") == [
        (1, "a", False), (1, "c", False), (2, "a", False), (3, "a", False), (4, "d", True)]
    assert db.rows("SELECT * FROM scd_check('h')") == []

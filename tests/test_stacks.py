"""A source that holds many snapshots gives what loading them one by one gives."""

import random

import psycopg
import pytest

COLUMNS = "k, v, w, valid_from, valid_to"
STACK = "CALL scd_merge('d', 's', mode => 'snapshot', as_of_column => 'day' {})"
OPTIONS = {
    "snapshots": "mode => 'snapshot'",
    "upserts": "mode => 'upsert', delete_when => 'gone'",
    "dated": "mode => 'snapshot', effective => 't'",
    "tiebreaks": "mode => 'snapshot', tiebreak => 'w', delete_when => 'gone'",
    "rejects": "mode => 'snapshot', reject_when => 'gone', on_error => 'reject'",
    "partial": "mode => 'snapshot', missing_columns => 'keep', missing_values => '{b}'",
    "scope": """mode => 'snapshot', scope => '{"v": "a"}', on_error => 'reject'""",
}


def prepare(db):
    db.run("""CREATE TABLE s (k int, v text, w int, day date, t date, gone bool);
              CREATE TABLE d (k int, v text, w int);
              SELECT scd_register('d', '{k}', '{v}')""")


@pytest.mark.parametrize("options", OPTIONS)
def test_a_stack_equals_its_snapshots_one_by_one(db, options):
    rng = random.Random(options)
    prepare(db)
    db.run("""SET work_mem = '64kB';
              CREATE TABLE e (k int, v text, w int); SELECT scd_register('e', '{k}', '{v}')""")
    rows = [(k, rng.choice("aaaab"), rng.choice([1, 1, 1, 2]), f"2024-01-{day}",
             f"2024-01-{rng.randrange(1, day)}", rng.random() < 0.05)
            for day in range(2, 20, 2) for k in range(120) if rng.random() < 0.95]
    with db.conn.cursor().copy("COPY s FROM STDIN") as copy:
        for row in rng.sample(rows, len(rows)):
            copy.write_row(row)
    for table in "de":
        db.run("""CALL scd_merge(%s, effective => 't', query =>
                  $$SELECT k, 'c' AS v, 0 AS w, date '2024-01-01' + k %% 10 * 2 AS t
                    FROM generate_series(0, 130, 7) k$$)""", table)
    before = set(db.rows("TABLE d"))
    arguments = f"{OPTIONS[options]}, max_delete_fraction => 1, corrections => 'apply'"

    each = [db.rows(f"""SELECT source_rows, rejected, late FROM scd_apply(
                            'e', query => $$SELECT * FROM s WHERE day = '{day}'$$,
                            as_of => '{day}', {arguments})""")[0]
            for day, in db.rows("SELECT DISTINCT day FROM s ORDER BY day")]
    revision, inserted, deleted, *counts = db.rows(f"""
        SELECT revision, inserted, deleted, source_rows, rejected, late
        FROM scd_apply('d', 's', as_of_column => 'day', {arguments})""")[0]

    after = set(db.rows(f"SELECT {COLUMNS} FROM d"))
    assert after == set(db.rows(f"SELECT {COLUMNS} FROM e"))
    assert counts == [sum(column) for column in zip(*each)]
    assert (revision, inserted - deleted) == (2, len(after) - len(before))
    for side in ("marks_table", "state_table"):
        ours, theirs = db.rows(f"SELECT {side} FROM scd_dimensions ORDER BY dimension::text")
        assert (set(db.rows(f"SELECT s::text FROM {ours[0]} s"))
                == set(db.rows(f"SELECT s::text FROM {theirs[0]} s")))
    db.run("CALL scd_restore('d', 1)")
    assert set(db.rows("TABLE d")) == before


def test_one_bad_snapshot_fails_the_load_and_is_named(db):
    prepare(db)
    db.run("""INSERT INTO s SELECT k, 'a', 0, date '2024-01-01' + n
              FROM generate_series(0, 2) n, generate_series(1, 100) k WHERE n <> 1 OR k < 50""")
    with pytest.raises(psycopg.errors.DataException, match="lacks at least 51") as error:
        db.run(STACK.format(""))
    assert "rows as of 2024-01-02" in error.value.diag.context
    assert db.rows("TABLE d") == []


@pytest.mark.parametrize("day, options, sqlstate", [
    ("NULL", "", "22004"), ("'infinity'", "", "22008"),
    ("'2024-01-02'", ", dry_run => true", "0A000"),
    ("'2024-01-02'", ", as_of => '2024-01-01'", "22023"),
    ("date '1990-01-01' + generate_series(0, 10000)", "", "54000")])
def test_refusals(db, day, options, sqlstate):
    prepare(db)
    db.run(f"INSERT INTO s VALUES (1, 'a', 0, '2024-01-01'); INSERT INTO s SELECT 1, 'a', 0, {day}")
    with pytest.raises(psycopg.Error) as error:
        db.run(STACK.format(options))
    assert error.value.sqlstate == sqlstate


def test_a_row_without_a_time_can_be_set_aside(db):
    prepare(db)
    db.run("INSERT INTO s VALUES (1, 'a', 0, '2024-01-01'), (2, 'a', 0, NULL)")
    db.run(STACK.format(", on_error => 'reject'"))
    assert db.rows("SELECT k FROM d") == [(1,)]
    assert db.one("SELECT count(*) FROM scd_rejects('d')") == 1


def test_a_flow_takes_only_the_new_snapshots(db):
    prepare(db)
    db.run("""ALTER TABLE s ADD n serial PRIMARY KEY;
              SELECT scd_create_flow('days', 'd', 's',
                  '{"mode": "snapshot", "as_of_column": "day"}', checkpoint => 'n')""")
    for rows in ["(1, 'a', 0, '2024-01-01'), (2, 'a', 0, '2024-01-01'), (1, 'a', 0, '2024-01-02')",
                 "(1, 'b', 0, '2024-01-03')"]:
        db.run(f"INSERT INTO s VALUES {rows}")
        db.run("CALL scd_run('days')")
        db.run("CALL scd_run('days')")
    assert db.rows("SELECT k, v, extract(day FROM valid_to) FROM d ORDER BY k, v") == [
        (1, "a", 3), (1, "b", None), (2, "a", 2)]

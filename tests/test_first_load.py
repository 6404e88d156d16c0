"""A large load into an empty dimension builds its indexes afterwards, where readers allow it."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cluster import wait_until

KEYS = 10000
LOAD = "CALL scd_merge('d', 's')"
FILES = """SELECT array_agg(relfilenode ORDER BY oid) FROM pg_class
           WHERE oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = 'd'::regclass)"""


def prepare(db, guard="trigger"):
    db.run(f"""CREATE TABLE s AS SELECT k, 'v' || k AS v FROM generate_series(1, {KEYS}) k;
               CREATE TABLE d (LIKE s);
               SELECT scd_register('d', '{{k}}', guard => '{guard}');
               CREATE INDEX ON d (upper(v)) WHERE k > 5""")
    return db.one(FILES)


def assert_indexed(db, versions=KEYS):
    db.run("CREATE EXTENSION amcheck")
    db.run("""SELECT bt_index_parent_check(indexrelid, heapallindexed => true)
              FROM pg_index JOIN pg_class ON oid = indexrelid
              WHERE indrelid = 'd'::regclass AND relam = 403""")
    assert db.one("SELECT count(*) FROM d") == versions
    assert db.rows("SELECT * FROM scd_check('d') WHERE severity = 'error'") == []


@pytest.mark.parametrize("statements, builds", [
    ([LOAD], True),
    (["SELECT * FROM scd_apply('d', 's')"], True),
    (["SELECT (scd_apply('d', 's')).inserted"], True),
    (["SELECT scd_apply('d', 's'), pg_sleep(0)"], False),
    (["SELECT scd_apply('d', source) FROM unnest('{s,s}'::regclass[]) source"], False),
    (["SELECT scd_apply('d', source) FROM (VALUES ('s'::regclass), ('s')) l(source)"], False),
    (["BEGIN", "LOCK d", LOAD, "COMMIT"], True),
    (["BEGIN", LOAD, "COMMIT"], False),
    (["DO $$DECLARE r record; BEGIN FOR r IN SELECT scd_apply('d', 's') LOOP END LOOP; END$$"],
     False),
])
def test_indexes_are_built_only_if_no_reader_will_wait(db, statements, builds):
    files = prepare(db)
    for statement in statements:
        db.run(statement)
    assert (set(db.one(FILES)).isdisjoint(files), db.one(FILES) == files) == (builds, not builds)
    assert_indexed(db)


def test_indexes_are_built_for_a_call_with_parameters(db):
    files = prepare(db)
    psycopg.Cursor(db.conn).execute("CALL scd_merge('d', %s)", ["s"])
    assert set(db.one(FILES)).isdisjoint(files)
    assert_indexed(db)


def test_indexes_are_not_built_before_the_end_of_a_pipeline(db):
    files = prepare(db)
    with db.conn.pipeline():
        for statement in [LOAD, "SELECT 1"]:
            psycopg.Cursor(db.conn).execute(statement)
    assert db.one(FILES) == files
    assert_indexed(db)


@pytest.mark.parametrize("statement", [LOAD, f"BEGIN; {LOAD}; COMMIT"])
def test_the_guard_holds_afterwards(db, statement):
    prepare(db, "exclusion")
    definition = "SELECT * FROM pg_constraint WHERE conrelid = 'd'::regclass AND contype = 'x'"
    before = db.rows(definition)
    db.run(statement)
    assert db.rows(definition) == before
    for k in (1, 4567, KEYS):
        with pytest.raises(psycopg.errors.ExclusionViolation):
            db.run("INSERT INTO d (k, v, valid_from) VALUES (%s, 'x', '2000-01-01')", k)


def test_many_updates_are_spared_only_the_guard(db):
    db.run("""CREATE TABLE s AS SELECT k, k AS v FROM generate_series(1, 600) k;
              CREATE TABLE d (LIKE s); SELECT scd_register('d', '{k}', type1 => '{v}');
              ALTER TABLE d ADD CONSTRAINT own EXCLUDE (v WITH =, valid_from WITH =)""")
    db.run(LOAD)
    db.run("UPDATE s SET v = -least(v, 599)")
    with pytest.raises(psycopg.errors.ExclusionViolation, match='"own"'):
        db.run(LOAD)


def test_a_reader_neither_waits_nor_is_waited_for(db):
    files = prepare(db)
    db.run("""CREATE FUNCTION pause(k int) RETURNS int IMMUTABLE
                  RETURN length(pg_advisory_xact_lock_shared(1)::text) + k;
              CREATE INDEX ON d (pause(k)) WHERE k = 77""")
    reader = db.session()
    reader.run("SET enable_seqscan = off; SELECT pg_advisory_lock(1)")
    lookup = "SELECT v FROM d WHERE k = 42"
    with ThreadPoolExecutor() as pool:
        load = pool.submit(db.run, LOAD)
        wait_until(lambda: reader.rows("""
            SELECT FROM pg_stat_activity
            WHERE pid = %s AND query LIKE '/* scd: indexing%%' AND wait_event = 'advisory'""",
                                       db.conn.info.backend_pid))
        reader.run("BEGIN")
        assert reader.rows(lookup) == []
        reader.run("SELECT pg_advisory_unlock(1)")
        load.result()
    assert reader.rows(lookup) == [("v42",)]
    reader.run("COMMIT")
    assert db.one(FILES)[:-1] == files
    assert_indexed(db)


@pytest.mark.parametrize("constraint, error", [
    ("UNIQUE (v, valid_from)", psycopg.errors.UniqueViolation),
    ("UNIQUE (v, valid_from) DEFERRABLE INITIALLY DEFERRED", psycopg.errors.UniqueViolation),
    ("EXCLUDE (v WITH =, valid_from WITH =)", psycopg.errors.ExclusionViolation),
])
def test_the_users_constraints_are_checked(db, constraint, error):
    prepare(db)
    db.run(f"ALTER TABLE d ADD {constraint}; UPDATE s SET v = 'v1' WHERE k = 9000")
    with pytest.raises(error, match=r"=\(v1, .*\) (already exists|conflicts)"):
        db.run(LOAD)
    db.run("DELETE FROM s WHERE k = 9000")
    db.run(LOAD)
    assert_indexed(db, KEYS - 1)


@pytest.mark.parametrize("key, builds", [(-1, True), (7000, False)])
def test_a_few_stored_rows_do_not_stand_in_the_way(db, key, builds):
    files = prepare(db)
    db.run(f"CALL scd_merge('d', query => $$SELECT {key} AS k, 'old' AS v$$)")
    db.run(LOAD)
    assert (db.one(FILES) != files) == builds
    assert_indexed(db, KEYS + 1)


def test_a_cursor_keeps_its_place_in_an_index(db):
    prepare(db)
    db.run("CREATE INDEX ON d (lpad(k::text, 400, '0'))")
    db.run("CALL scd_merge('d', query => 'SELECT -k AS k, v FROM s WHERE k <= 100')")
    db.run("""BEGIN; LOCK d; SET LOCAL enable_sort = off;
              DECLARE c CURSOR FOR SELECT k FROM d ORDER BY lpad(k::text, 400, '0') DESC; MOVE c""")
    db.run(LOAD)
    assert len(db.rows("FETCH ALL c")) == 99
    db.run("COMMIT")
    assert_indexed(db, KEYS + 100)


def test_a_trigger_finds_its_row_by_an_index(db):
    prepare(db)
    db.run("""CREATE FUNCTION find() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off
                  AS 'BEGIN ASSERT EXISTS (SELECT FROM d WHERE k = new.k); RETURN NULL; END';
              CREATE TRIGGER find AFTER INSERT ON d FOR EACH ROW WHEN (new.k % 500 = 0)
                  EXECUTE FUNCTION find()""")
    db.run(LOAD)
    assert_indexed(db)


def test_a_key_that_is_settled_in_parts_finds_its_own_rows(db):
    prepare(db)
    db.run("SET work_mem = '64kB'")
    db.run("""CALL scd_merge('d', effective => 't', query => $$
                  SELECT *, to_timestamp(0) AS t FROM s
                  UNION ALL
                  SELECT 5000, n::text, to_timestamp(n) FROM generate_series(1, 4000) n$$)""")
    assert_indexed(db, KEYS + 4000)

"""What waits for the next registration, or for the end of a pause, stays with its table."""

import subprocess

import psycopg
import pytest

from star_schema import refused

SIDE_TABLES = "SELECT DISTINCT relowner::regrole::text FROM pg_class WHERE relname ~ '^d_scd_log$'"


def observe(db, value, day, key="k", count=1):
    db.run("CALL scd_merge('d', query => %s, effective => 't')",
           f"SELECT {key} k, '{value}' v, date '2020-01-0{day}' t "
           f"FROM generate_series(1, {count}) k")


def start(db, count=1):
    db.run("CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}')")
    for day in 1, 5:
        observe(db, "a", day, count=count)


def dumped(db, new_db):
    copy = new_db(extension=False)
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", copy.name], check=True,
                   input=subprocess.check_output(["pg_dump", db.name]))
    return copy


@pytest.mark.parametrize("away", ["SELECT scd_unregister('d')",
                                  "ALTER TABLE d DISABLE TRIGGER ALL"])
def test_a_dump_carries_it(db, new_db, away):
    start(db)
    db.run(away)
    db.run("UPDATE d SET v = 'b'")
    copy = dumped(db, new_db)
    copy.run("BEGIN; DROP TABLE d")
    assert copy.rows(SIDE_TABLES) == []
    copy.run("ROLLBACK; SELECT scd_register('d', '{k}')")
    assert copy.rows("SELECT data ->> 'v' FROM scd_changes('d', 0)") == [("a",), ("a",), ("b",)]
    copy.run("CALL scd_restore('d', 2)")
    observe(copy, "late", 3)
    assert copy.one("SELECT v FROM d WHERE is_current") == "a"


def test_it_follows_the_owner_and_row_security(db, new_role):
    first, second = new_role(), new_role()
    db.run(f"CREATE EXTENSION btree_gist; GRANT CREATE ON SCHEMA public TO {first}, {second}")
    owner = db.session(user=first)
    start(owner)
    owner.run("""SELECT scd_unregister('d');
        ALTER TABLE d ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
    assert owner.rows("TABLE d_scd_changes") == []
    db.run(f"ALTER TABLE d OWNER TO {second}, NO FORCE ROW LEVEL SECURITY")
    assert db.rows(SIDE_TABLES) == [(second,)]
    heir = db.session(user=second)
    heir.run("SELECT scd_register('d', '{k}')")
    assert heir.one("SELECT count(*) FROM scd_changes('d', 0)") == 1
    heir.run("SELECT scd_unregister('d'); DROP TABLE d")
    assert db.rows(SIDE_TABLES) == []


@pytest.mark.parametrize("type_", ["numeric", "text", "bigint USING k + 10000"])
def test_packed_marks_come_back_across_a_new_key_type(db, type_):
    start(db, count=2000)
    assert db.one("SELECT count(packed) FROM d_scd_state") > 0
    db.run(f"ALTER TABLE d ALTER k TYPE {type_}")
    db.run("CALL scd_restore('d', 2)")
    observe(db, "late", 3, key=f"k::{type_.split()[0]}", count=2000)
    assert db.rows("SELECT v, count(*) FROM d WHERE is_current GROUP BY v") == [("a", 2000)]


def test_packs_that_a_new_key_type_cannot_read_are_refused(db):
    start(db, count=2000)
    db.run("ALTER TABLE d ALTER k TYPE float8")
    refused(db, "CALL scd_restore('d', 2)", "22000", "packed")
    db.run("ALTER TABLE d ALTER k TYPE int; CALL scd_restore('d', 2)")
    observe(db, "late", 3, count=2000)
    assert db.rows("SELECT v, count(*) FROM d WHERE is_current GROUP BY v") == [("a", 2000)]


@pytest.mark.parametrize("change, settings, fault", [
    ("DELETE FROM d WHERE j = 2", "'{k}'", "overlaps"),
    ("", "'{k,j}', grain => 'day', repair => true", "no day starts"),
    ("UPDATE d SET valid_to = 'infinity'", "'{k,j}', open_end => 'infinity'", "open_end"),
])
def test_a_restore_keeps_the_rules_of_the_new_registration(db, change, settings, fault):
    db.run("""CREATE TABLE d (k text, j int); SELECT scd_register('d', '{k,j}', guard => 'trigger');
              CALL scd_merge('d', query => $$VALUES ('a', 1), ('a', 2)$$,
                             rename => '{"column1": "k", "column2": "j"}',
                             as_of => '2020-01-01 10:00Z')""")
    db.run(f"""SELECT scd_unregister('d'); {change};
               SELECT scd_register('d', {settings}, guard => 'trigger')""")
    rows = db.rows("SELECT d::text FROM d ORDER BY 1")
    refused(db, "CALL scd_restore('d', 1)", "22000", fault)
    assert db.rows("SELECT d::text FROM d ORDER BY 1") == rows


def test_the_limit_of_pruned_versions_outlasts_a_registration(db):
    start(db)
    observe(db, "b", 7)
    db.run("SELECT scd_alter('d', keep_versions => '1 day')")
    db.run("CALL scd_maintain()")
    db.run("SELECT scd_unregister('d'); SELECT scd_register('d', '{k}')")
    with pytest.raises(psycopg.DataError, match="keeps no versions from before"):
        db.run("SELECT * FROM scd_as_of(NULL::d, '2020-01-02')")


def test_a_trigger_of_scd_cannot_be_put_out_of_work_unseen(db):
    start(db)
    with pytest.raises(psycopg.errors.ReservedName):
        db.run("""CREATE OR REPLACE TRIGGER "0_scd_row" BEFORE UPDATE ON d
                  FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()""")
    db.run("""ALTER TRIGGER "0_scd_row" ON d RENAME TO other; ALTER TABLE d DISABLE TRIGGER other;
              UPDATE d SET v = 'b'; SELECT scd_register('d', '{k}')""")
    assert db.rows("SELECT v FROM scd_at_revision(NULL::d, 2)") == [("a",)]


def test_a_pause_ends_in_a_dump_that_lacks_a_side_table(db, new_db):
    start(db)
    db.run("ALTER TABLE d DISABLE TRIGGER ALL")
    copy = new_db(extension=False)
    script = subprocess.check_output(["pg_dump", "-T", "d_scd_changes", db.name])
    subprocess.run(["psql", "-Xq", copy.name], input=script, check=True, capture_output=True)
    copy.run("SELECT scd_register('d', '{k}')")
    before = copy.one("SELECT scd_revision('d')")
    observe(copy, "b", 7)
    assert copy.rows("SELECT v FROM scd_at_revision(NULL::d, %s)", before) == [("a",)]
    assert copy.one("SELECT audit_paused_at FROM scd_dimensions") is None


def test_a_link_keeps_its_column_and_its_dimension(db):
    start(db)
    db.run("""CREATE TABLE child (id int, k int, dk bigint); SELECT scd_register('child', '{id}');
              SELECT scd_link('child', 'dk', 'd', '{k}')""")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="has another use"):
        db.run("""SELECT scd_alter('child', derived => '{"dk": "version"}')""")
    db.run("""ALTER TRIGGER "0_scd_begin" ON d RENAME TO other;
              SET check_function_bodies = off; SET row_security = off""")
    db.run("SELECT pg_catalog.set_config('search_path', '', false)")
    with pytest.raises(psycopg.errors.DependentObjectsStillExist):
        db.run("DROP TABLE public.d")

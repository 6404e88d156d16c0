"""DDL is followed on the latest data at any level, and leaves derived values and setups right."""

import subprocess

import pytest

from star_schema import blocked, refused

DERIVED = """derived => '{"n": "version", "e": "entity", "was": {"previous": "v"}}'"""


@pytest.fixture(params=["REPEATABLE READ", "SERIALIZABLE"])
def stale(db, request):
    """Gives a session whose snapshot is from the time of the call."""
    def begin():
        session = db.session()
        session.run(f"BEGIN ISOLATION LEVEL {request.param}; SELECT 1")
        return session
    return begin


def observe(db, rows):
    db.run("CALL scd_merge('d', query => %s, effective => 't')", f"SELECT {rows}")


def errors(db):
    return db.rows("SELECT problem, business_key FROM scd_check('d') WHERE severity = 'error'")


def test_the_transaction_keeps_its_snapshot(db, stale):
    db.run("CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}'); CREATE TABLE t ()")
    running = db.session()
    running.run("BEGIN; INSERT INTO t DEFAULT VALUES")
    db.run("INSERT INTO t DEFAULT VALUES")
    migration = stale()
    level = migration.one("SHOW transaction_isolation")
    running.run("COMMIT")
    db.run("INSERT INTO t DEFAULT VALUES")
    migration.run("ALTER TABLE d ADD w int; SAVEPOINT s")
    refused(migration, "ALTER TABLE d DROP k", "2BP01")
    migration.run("ROLLBACK TO s; ALTER TABLE d RENAME w TO x")
    assert migration.one("SELECT count(*) FROM t") == 1
    assert migration.one("SHOW transaction_isolation") == level
    migration.run("COMMIT")
    assert migration.one("SELECT count(*) FROM t") == 3


def test_a_history_keeps_what_a_retype_would_round(db, stale):
    db.run("CREATE TABLE n (k int PRIMARY KEY, p numeric); INSERT INTO n VALUES (1, 1)")
    migration = stale()
    db.run("SELECT scd_track('n', 'd')")
    db.run("UPDATE n SET p = 1.4")
    db.run("UPDATE n SET p = 2")
    migration.run("ALTER TABLE n ALTER p TYPE int; ALTER TABLE n ADD q int; COMMIT")
    assert db.one("SELECT count(*) FROM d WHERE p_old = 1.4") == 1


def test_packed_marks_follow_a_key(db, stale):
    db.run("CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}')")
    keys = "FROM generate_series(1, 2000) g"
    observe(db, f"g k, 'a' v, date '2020-01-01' t {keys}")
    migration = stale()
    observe(db, f"g k, 'a' v, date '2020-01-05' t {keys}")
    migration.run("ALTER TABLE d ALTER k TYPE text USING 'c' || k; COMMIT")
    observe(db, f"'c' || g k, 'late' v, date '2020-01-03' t {keys}")
    assert db.rows("SELECT v, count(*) FROM d WHERE is_current GROUP BY v") == [("a", 2000)]


def test_an_attached_overlap_is_seen(db, stale):
    db.run("""CREATE TABLE d (k int, v text) PARTITION BY LIST (k);
        SELECT scd_register('d', '{k}', guard => 'trigger', surrogate => 'none');
        CREATE TABLE p (LIKE d INCLUDING DEFAULTS INCLUDING CONSTRAINTS)""")
    migration = stale()
    db.run("INSERT INTO p (k, valid_from) VALUES (1, '2020-01-01'), (1, '2020-02-01')")
    refused(migration, "ALTER TABLE d ATTACH PARTITION p DEFAULT", "23P01")


def test_a_later_registration_and_link_are_followed(db, stale):
    db.run("""CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE TABLE d (k int, v mood);
        CREATE TABLE f (k int, t date, dk bigint)""")
    migration = stale()
    db.run("SELECT scd_register('d', '{k}'), scd_link('f', 'dk', 'd', '{k}', at => 't')")
    db.run("INSERT INTO d VALUES (1, 'sad'); UPDATE d SET v = 'ok'")
    migration.run("""ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'; ALTER TABLE d ADD w int;
        ALTER TABLE f RENAME t TO day; COMMIT""")
    assert db.one("SELECT v::text FROM scd_at_revision(NULL::d, 1)") == "blue"
    db.run("CALL scd_load_facts('f', query => $$SELECT 1 k, current_date + 1 AS day$$)")
    assert db.rows("SELECT dk FROM f") == [(1,)]


def test_a_retype_that_waits_for_the_registration(db):
    db.run("CREATE TABLE d (k int, v int)")
    db.run("BEGIN; SELECT scd_register('d', '{k}'); INSERT INTO d VALUES (1, 1)")
    with blocked(db, "ALTER TABLE d ALTER v TYPE bigint USING v * 100"):
        db.run("COMMIT")
    assert db.rows("SELECT v FROM scd_at_revision(NULL::d, 1)") == [(1,)]


def test_derived_columns_follow_conversions(db):
    db.run(f"CREATE TABLE d (k text, v text); SELECT scd_register('d', '{{k}}', {DERIVED})")
    db.run("""INSERT INTO d (k, v, valid_from, valid_to)
        VALUES ('A', 'a', '2020-01-01', '2020-02-01'), ('a', 'b', '2020-02-01', NULL)""")
    db.run("ALTER TABLE d ALTER k TYPE text USING lower(k), ALTER v TYPE text USING upper(v)")
    assert db.rows("SELECT v, n, e, was FROM d ORDER BY valid_from") == [
        ("A", 1, 1, None), ("B", 2, 1, "A")]
    refused(db, "ALTER TABLE d ALTER k TYPE text USING v", "23505", "entity number")
    db.run("CALL scd_restore('d', 1)")
    assert errors(db) == []


def test_a_previous_value_without_history_is_converted_too(db):
    db.run("""CREATE TABLE d (k int, v text);
        SELECT scd_register('d', '{k}', scd_type => 1, derived => '{"was": {"previous": "v"}}');
        INSERT INTO d VALUES (1, 'a'); UPDATE d SET v = 'b'""")
    convert = "ALTER TABLE d ALTER v TYPE text USING upper(v)"
    refused(db, convert, "0A000", "Convert both")
    db.run(f"{convert}, ALTER was TYPE text USING upper(was)")
    assert db.rows("SELECT v, was FROM d") == [("B", "A")] and errors(db) == []


def test_attached_rows_are_derived(db):
    db.run(f"""CREATE TABLE d (k int, v text) PARTITION BY LIST (k);
        SELECT scd_register('d', '{{k}}', guard => 'trigger', surrogate => 'none', {DERIVED});
        CREATE TABLE p (LIKE d INCLUDING DEFAULTS INCLUDING CONSTRAINTS);
        INSERT INTO p (k, v, valid_from, valid_to, is_current)
        VALUES (1, 'a', '2020-01-01', '2020-02-01', false), (1, 'b', '2020-02-01', NULL, true);
        ALTER TABLE d ATTACH PARTITION p DEFAULT""")
    assert db.rows("SELECT n, e, was FROM d ORDER BY valid_from") == [(1, 1, None), (2, 1, "a")]


def test_a_check_finds_wrong_derived_values(db):
    db.run(f"CREATE TABLE d (k int, v text); SELECT scd_register('d', '{{k}}', {DERIVED})")
    observe(db, "k, v, date '2020-01-01' + ascii(v) t FROM generate_series(1, 3) k, "
                "unnest('{a,b}'::text[]) v")
    assert errors(db) == []
    db.run("""ALTER TABLE d DISABLE TRIGGER ALL; UPDATE d SET was = 'x' WHERE k = 1 AND is_current;
        UPDATE d SET e = NULL WHERE k = 2; UPDATE d SET e = 1 WHERE k = 3""")
    assert errors(db) == [("derived_mismatch", key) for key in "123"]
    db.run("ALTER TABLE d ENABLE TRIGGER ALL")
    assert errors(db) == [("derived_mismatch", "3")]
    db.run("UPDATE d SET e = NULL WHERE k = 3")
    assert errors(db) == []


def test_setups_stay_up_to_date(db, new_db):
    db.run("""CREATE SCHEMA s; CREATE SCHEMA side; CREATE TABLE s.d (k int, a text, b text);
        SELECT scd_register('s.d', '{k}', type2 => '{a}'); INSERT INTO s.d VALUES (1, 'a', 'b');
        SET session_replication_role = replica;
        SELECT scd_alter('s.d', type2 => '{b}'), scd_enable_triggers('s.d');
        ALTER TABLE s.d ADD c int; SELECT scd_alter('s.d', side_schema => 'side')""")
    copy = new_db()
    copy.run("CREATE EXTENSION btree_gist")
    dump = subprocess.check_output(["pg_dump", "-n", "s", "-n", "side", db.name])
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", copy.name], input=dump, check=True)
    copy.run("SELECT scd_reattach('s.d')")
    settings = "SELECT d::text FROM scd_dimensions d"
    assert copy.rows(settings) == db.rows(settings)
    assert copy.one("SELECT count(*) FROM scd_changes('s.d', 0)") == 1


def test_triggers_are_known_by_their_functions(db):
    db.run("""CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}'); CREATE TABLE seen ();
        CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO seen DEFAULT VALUES; RETURN NEW; END';
        CREATE TRIGGER "~scd_version" AFTER INSERT ON d FOR EACH ROW EXECUTE FUNCTION see();
        ALTER TRIGGER scd_protect ON d_scd_log RENAME TO other""")
    observe(db, "1 k, 'a' v, date '2020-01-01' t")
    assert db.one("SELECT count(*) FROM seen") == 1
    db.run("SELECT scd_unregister('d'); DROP TABLE d")
    assert db.rows("SELECT FROM pg_class WHERE relname ~ '^d_scd'") == []


@pytest.mark.parametrize("audit", [True, False])
def test_a_dropped_partition_takes_its_marks(db, audit):
    partition = "CREATE TABLE d1 PARTITION OF d FOR VALUES IN (1)"
    db.run(f"""CREATE TABLE d (k int, v text) PARTITION BY LIST (k); {partition};
        CREATE TABLE d2 PARTITION OF d DEFAULT;
        SELECT scd_register('d', '{{k}}', audit => {audit})""")
    for day in 1, 5:
        observe(db, f"k, 'a' v, date '2020-01-0{day}' t FROM generate_series(1, 2) k")
    db.run(f"DROP TABLE d1; {partition}")
    observe(db, "k, 'b' v, date '2020-01-03' t FROM generate_series(1, 2) k")
    assert db.rows("SELECT k, v FROM d WHERE is_current ORDER BY k") == [(1, "b"), (2, "a")]
    if audit:
        db.run("CALL scd_restore('d', 2)")
        observe(db, "1 k, 'b' v, date '2020-01-03' t")
        assert db.one("SELECT v FROM d1 WHERE is_current") == "a"


def test_a_version_that_is_moved_by_hand_leaves_its_entity(db):
    db.run(f"CREATE TABLE d (k int, v text); SELECT scd_register('d', '{{k}}', {DERIVED})")
    observe(db, "1 k, v, date '2020-01-01' + ascii(v) t FROM unnest('{a,b,c}'::text[]) v")
    entities = "SELECT k, e, n FROM d ORDER BY v"
    db.run("UPDATE d SET k = 2 WHERE v = 'c'")
    assert db.rows(entities) == [(1, 1, 1), (1, 1, 2), (2, 2, 1)]
    db.run("UPDATE d SET k = 2 WHERE v = 'a'")
    assert db.rows(entities) == [(2, 2, 1), (1, 1, 1), (2, 2, 2)]
    db.run("UPDATE d SET k = 3 - k")
    assert db.rows(entities) == [(1, 2, 1), (2, 1, 1), (1, 2, 2)] and errors(db) == []


@pytest.mark.parametrize("key", ["{k,r}", "{k}"])
@pytest.mark.parametrize("detour", ["none", "no audit", "restore", "unregistered"])
def test_scopes_follow_a_renamed_label(db, key, detour):
    register = f"SELECT scd_register('d', '{key}', audit => {detour != 'no audit'})"
    db.run("CREATE TYPE region AS ENUM ('eu'); CREATE TABLE d (k int, r region, v text)")
    db.run(register)
    for day in "2020-01-01", "2020-01-05":
        db.run("""CALL scd_merge('d', query => $$SELECT 1 k, 'eu' r, 'a' v$$, mode => 'snapshot',
            as_of => %s, scope => '{"r": "eu"}')""", day)
    before, after = {"restore": ("TRUNCATE d", "CALL scd_restore('d', 2)"),
                     "unregistered": ("SELECT scd_unregister('d')", register)}.get(detour, ("", ""))
    db.run(f"""{before}; ALTER TYPE region RENAME VALUE 'eu' TO 'the "EU"'; {after}""")
    observe(db, """1 k, 'the "EU"' r, 'late' v, date '2020-01-03' t""")
    assert db.one("SELECT v FROM d WHERE is_current") == "a" and errors(db) == []

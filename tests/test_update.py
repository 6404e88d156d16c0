"""What each release stored keeps working, and an update equals an installation."""

import psycopg
import pytest

import citus
import releases
import warehouse
import warehouse_features
from conftest import shared_directory
from releases import ROOT, UPDATE
from test_privacy import scans

DATABASES = ["v1_0", "v1_1", "v1_0_by_1_1"]
ALL_ARGUMENTS = """
    CALL scd_merge('colour', NULL, $$SELECT 1 id, 'blue' name$$, 'snapshot', NULL, '2020-01-03',
                   NULL, NULL, 'splice', 'error', 0.2, '1 day', 'ignore', 'error', NULL, NULL,
                   'abort', false)"""

DEFINITIONS = """
    WITH member AS (
        SELECT classid, objid, pg_describe_object(classid, objid, 0) AS name
        FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
        WHERE extname = 'scd' AND deptype = 'e')
    SELECT name, 'comment', obj_description(objid, classid::regclass::name) FROM member
    UNION SELECT name, 'initial privileges ' || objsubid, initprivs::text
          FROM member JOIN pg_init_privs ON (classoid, objoid) = (classid, objid)
    UNION SELECT name, 'routine', concat(pg_get_functiondef(oid), proacl)
          FROM member JOIN pg_proc ON (tableoid, oid) = (classid, objid) AND prokind <> 'a'
    UNION SELECT name, 'relation', concat(pg_get_viewdef(oid), relacl, reloptions, relrowsecurity)
          FROM member JOIN pg_class ON (tableoid, oid) = (classid, objid)
    UNION SELECT name, 'column ' || attnum,
                 concat_ws(' ', attname, format_type(atttypid, atttypmod), attnotnull, attacl,
                           pg_get_expr(adbin, adrelid), col_description(attrelid, attnum))
          FROM member LEFT JOIN pg_type t ON (t.tableoid, t.oid) = (classid, objid)
          JOIN pg_attribute ON attrelid IN (objid, typrelid) AND attnum > 0
          LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    UNION SELECT name, conname, pg_get_constraintdef(oid)
          FROM member JOIN pg_constraint ON objid IN (conrelid, contypid)
    UNION SELECT name, 'index', pg_get_indexdef(indexrelid)
          FROM member JOIN pg_index ON indrelid = objid
    UNION SELECT name, tgname, concat(pg_get_triggerdef(oid), tgenabled)
          FROM member JOIN pg_trigger ON tgrelid = objid
    UNION SELECT name, polname, concat(polcmd, pg_get_expr(polqual, polrelid))
          FROM member JOIN pg_policy ON polrelid = objid
    UNION SELECT name, 'event', concat(evtevent, evtfoid::regproc, evtenabled, evttags)
          FROM member JOIN pg_event_trigger ON (tableoid, oid) = (classid, objid)
    UNION SELECT config::regclass::text, 'dumped', condition
          FROM pg_extension, unnest(extconfig, extcondition) u(config, condition)
          WHERE extname = 'scd'"""


@pytest.fixture(scope="module")
def released():
    if not releases.are_in_history():
        pytest.skip("building the releases takes a clone with its history")
    for directory in shared_directory():
        built = releases.Releases(directory)
        try:
            built.build()
            yield built
        finally:
            built.server.close()


@pytest.mark.parametrize("name", ["empty_1_0", "empty_1_1"])
def test_updated_equals_installed(released, name):
    fresh = released.copy()
    fresh.run('CREATE SCHEMA "My Tools"; CREATE EXTENSION scd SCHEMA "My Tools"')
    installed = set(fresh.rows(DEFINITIONS))
    db = released.copy(name)
    db.run("ALTER EXTENSION scd UPDATE")
    updated = set(db.rows(DEFINITIONS))
    assert len(installed) > 500
    assert (sorted(updated - installed, key=str), sorted(installed - updated, key=str)) == ([], [])
    db.run("""CREATE TABLE d (k int, v int); SELECT "My Tools".scd_register('d', '{k}')""")
    db.run("""CALL "My Tools".scd_merge('d', query => 'SELECT 1 k, 2 v')""")
    assert db.rows("SELECT k, v FROM d") == [(1, 2)]


def assert_privileges_hold(db):
    may = """SELECT has_table_privilege(%s, 'scd_flows', 'SELECT'), ARRAY(
                 SELECT proname::text FROM pg_proc WHERE has_function_privilege(%s, oid, 'EXECUTE')
                 AND proname IN ('scd_merge', 'scd_register', 'scd_alter') ORDER BY proname)"""
    assert db.rows(may, "loader", "loader") == [(True, ["scd_alter", "scd_merge", "scd_register"])]
    assert db.rows(may, "stranger", "stranger") == [(False, ["scd_alter"])]


def assert_works(released, name, db):
    readings = released.readings[name]
    assert {query: warehouse.rows_of(db, query) for query in readings} == readings
    assert_privileges_hold(db)
    warehouse.assert_carries_on(db)
    if name == "v1_1":
        warehouse_features.assert_carries_on(db)

    db.run("SELECT set_up_colour(); INSERT INTO results SELECT paint('green', '2020-01-05')")
    db.run(ALL_ARGUMENTS)
    assert db.one("SELECT array_agg(name ORDER BY valid_from) FROM colour") == [
        "red", "blue", "green"]
    assert db.one("SELECT sum((result).inserted) FROM results") == 2
    assert db.one("TABLE colour_plan") == 1
    assert db.one("INSERT INTO notes (day) VALUES ('2020-01-01') RETURNING seen") == db.one(
        "SELECT scd_revision('colour')")
    db.run("REFRESH MATERIALIZED VIEW kept_customers")
    assert warehouse.rows_of(db, "kept_customers") == ["(1)", "(2)"]
    assert db.one("SELECT reloptions FROM pg_class WHERE relname = 'early_customers'") == [
        "security_barrier=true"]
    assert db.one("SELECT count(*) FROM my_dimensions") >= 4


@pytest.mark.parametrize("name", DATABASES)
def test_update_in_place(released, name):
    db = released.copy(name)
    files = "SELECT pg_relation_filenode(dimension) FROM scd_dimensions ORDER BY dimension"
    before = db.rows(files)
    db.run(UPDATE)
    assert db.rows(files) == before
    released.dump(db.name, "updated")
    assert_works(released, name, db)
    assert_works(released, name, released.restore("updated"))


@pytest.mark.parametrize("name", DATABASES)
def test_restored_dump(released, name):
    db = released.restore(name)
    db.run(UPDATE)
    assert_works(released, name, db)


@pytest.mark.parametrize("way", ["copy", "restore"])
@pytest.mark.parametrize("name", ["exposed_1_0", "exposed_1_1"])
def test_the_migration_closes_leaks(released, name, way):
    db = getattr(released, way)(name)
    db.run(UPDATE)
    assert "secret" in db.one("SELECT options ->> 'delete_when' FROM scd_flows")
    assert db.rows("SELECT * FROM scd_check('d')") == []
    if name == "exposed_1_1":
        assert db.one("SELECT data FROM scd_rejects('f')") == {"k": "secret"}
    db.run("CALL scd_run(); SET ROLE stranger")
    assert "secret" not in str([db.rows(scan) for scan in scans(db)])
    if name == "exposed_1_1":
        assert db.rows("SELECT k, v FROM live_history") == [(1, "a")]
        assert db.rows("SELECT * FROM scd_rejects('f')") == []


def test_a_pause_and_changed_keys_of_1_1(released):
    db = released.copy("interrupted")
    db.run(UPDATE)
    db.run("UPDATE idle SET v = 'b'; ALTER TABLE idle ENABLE TRIGGER ALL")
    db.run("CALL scd_restore('idle', 1)")
    assert db.rows("SELECT v FROM idle") == [("a",)]
    db.run("ALTER TABLE busy ENABLE TRIGGER ALL")
    with pytest.raises(psycopg.errors.DataException, match="cannot be rebuilt"):
        db.run("CALL scd_restore('busy', 1)")

    db.run("""CALL scd_forget('d', '{"k": "no. 7"}'); CALL scd_forget('d', '{"k": "no. 9"}')""")
    assert "secret" not in str([db.rows(f"SELECT r::text FROM ({scan}) r") for scan in scans(db)])
    assert db.rows("SELECT data ->> 'v' FROM scd_rejects('d')") == [("other",)]


def test_the_prunes_of_1_1_limit_reads_until_they_are_undone(released):
    db = released.copy("unrecorded")
    db.run(UPDATE)
    january = "SELECT v FROM scd_as_of(NULL::{}, '2020-01-15')".format
    assert db.rows(january("restored")) == [("a",)]
    assert db.rows(january("emptied")) == []
    db.run("CALL scd_restore('restored', 2); CALL scd_restore('emptied', 2)")
    for table in ("pruned", "restored", "emptied"):
        with pytest.raises(psycopg.errors.DataException, match="no versions from before 2020-03"):
            db.run(january(table))
        db.run(f"CALL scd_restore('{table}', 1)")
        assert db.rows(january(table)) == [("a",)]


def test_the_facts_of_1_1_are_neither_doubled_nor_stranded(released):
    db = released.copy("unrecorded")
    db.run(UPDATE)
    db.run("""SELECT scd_drop_flow('sales'); INSERT INTO feed (k, t) VALUES (2, '2020-04-01');
              SELECT scd_create_flow('sales', 'sale', 'feed', checkpoint => 'n')""")
    db.run("CALL scd_run('sales')")
    assert db.rows("SELECT k, v FROM sale JOIN rekeyed USING (k) WHERE sk = scd_key ORDER BY t"
                   ) == [(2, "a"), (2, "b"), (2, "b")]
    with pytest.raises(psycopg.errors.ForeignKeyViolation, match="past the change of key"):
        db.run("CALL scd_restore('rekeyed', 1)")


def test_each_later_column_of_1_1_is_known_from_its_own_time(released):
    db = released.copy("unrecorded")
    db.run(UPDATE)
    db.run("""CALL scd_revert('live', '{"k": 1}', %s)""",
           db.one("SELECT valid_from FROM live_history WHERE v = 'b'"))
    assert db.rows("SELECT v, early, late FROM live") == [("b", 5, 1)]


def test_a_revert_spares_later_columns_that_the_log_of_1_1_lacks(released):
    db = released.copy("unrecorded")
    db.run(UPDATE)
    db.run("SELECT scd_track('untracked')")
    revert = """CALL scd_revert(%s, '{"k": 1}', '1971-01-01')"""
    for table, row in {"unaudited": (1, "a", 1, None), "untracked": (1, "a", 1)}.items():
        db.run(revert, table)
        assert db.rows(f"TABLE {table}") == [row]
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="has been converted"):
        db.run(revert, "expired")


def test_a_column_that_1_1_lost_is_nobodys_activity(released):
    db = released.copy("unrecorded")
    db.run(UPDATE)
    assert [set(changes) for changes, in db.rows(
        "SELECT changes FROM scd_activity(live => 'narrowed') WHERE change = 'changed'"
    )] == [{"b"}, {"a"}]


def test_a_replay_gives_positions_to_events_whose_log_1_1_has_pruned(released):
    db = released.copy("unrecorded")
    db.run(UPDATE)
    load = "CALL scd_merge('streamed', 'events', json_column => 'e', envelope => 'debezium')"
    db.run(load)
    db.run("""UPDATE events SET e = '{"op": "u", "after": {"k": 1, "v": "b"},
        "source": {"connector": "postgresql", "lsn": 600, "ts_ms": 1600000000000}}'""")
    db.run(load)
    assert db.rows("SELECT v FROM streamed WHERE is_current") == [("b",)]


def test_an_erasure_follows_a_rekey_of_1_1_after_a_prune(released):
    db = released.copy("unrecorded")
    db.run(UPDATE)
    assert db.rows("SELECT k FROM scd_at_revision(NULL::person, 1) ORDER BY k") == [
        ("other",), ("secret",)]
    db.run("CALL scd_prune('person', now())")
    db.run("""CALL scd_forget('person', '{"area": 2, "k": "new"}')""")
    assert "secret" not in str([db.rows(f"SELECT r::text FROM ({scan}) r") for scan in scans(db)])
    assert db.rows("SELECT data ->> 'k' FROM scd_rejects('visit')") == [("other",)]


def test_an_undo_spares_what_1_1_wrote_at_the_same_chosen_time(released):
    db = released.copy("unrecorded")
    db.run(UPDATE)
    db.run("SET scd.effective_time = '2020-06-01 UTC'")
    db.run("INSERT INTO dated VALUES (2)")
    db.run("RESET scd.effective_time")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="does not cover"):
        db.run("CALL scd_undo('20200601-000000-000000')")
    db.run("INSERT INTO dated VALUES (3), (4)")
    newest = db.one("SELECT max(transaction) FROM scd_activity(live => 'dated')")
    db.run("CALL scd_undo(%s)", newest)
    assert db.rows("TABLE dated ORDER BY k") == [(1,), (2,)]


def test_the_open_index_of_1_1_goes_with_its_triggers(released):
    db = released.copy("v1_1")
    db.run(UPDATE)
    indexes = "SELECT count(*) FROM pg_class WHERE relname = 'customer_scd_open'"
    assert db.one(indexes) == 1
    db.run("""SELECT scd_disable_triggers('"Gold".customer')""")
    assert db.one(indexes) == 0


def test_the_migration_can_be_repeated(released):
    db = released.copy("v1_1")
    db.run(UPDATE)
    db.run("UPDATE scd_dimensions SET format = 1; CALL scd_maintain()")
    assert_works(released, "v1_1", db)


def assert_refuses_use(db):
    writes = ["""CALL scd_merge('colour', query => 'SELECT 1 id, 2 AS name')""",
              "SELECT paint('green', '2020-01-05')",
              "SELECT scd_alter('colour', audit => false)",
              "SELECT * FROM scd_changes('colour', 0)",
              "CALL scd_run()",
              """UPDATE "Gold".customer SET tier = 'silver'""",
              'DELETE FROM "Gold".account_0',
              "TRUNCATE colour",
              "ALTER TABLE colour RENAME name TO shade",
              "ALTER TABLE colour ADD shade text"]
    if db.one("SELECT to_regclass('features.live') IS NOT NULL"):
        writes += ["UPDATE features.live SET v = 'lost'", "ALTER TABLE features.live ADD w int"]
    for statement in writes:
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState) as caught:
            db.run(statement)
        assert UPDATE in caught.value.diag.message_hint, statement


@pytest.mark.parametrize("name", ["v1_0", "v1_1"])
def test_between_the_files_and_the_migration(released, name):
    db = released.copy(name)
    for step in ("ALTER EXTENSION scd UPDATE", "CALL scd_maintain()"):
        assert_refuses_use(db)
        assert db.one("SELECT name FROM colour") == "red"
        released.dump(db.name, "between")
        db.run("""CREATE SCHEMA other; CREATE TYPE other.mood AS ENUM ('good');
                  CREATE TABLE other.t (a int PRIMARY KEY); CREATE UNIQUE INDEX ON other.t (a);
                  ALTER TABLE other.t ADD b int; ALTER TABLE other.t ALTER b TYPE bigint;
                  ALTER TABLE other.t RENAME b TO c; ALTER TABLE other.t RENAME TO u;
                  ALTER TABLE other.u DROP c; CREATE VIEW other.v AS TABLE other.u;
                  ALTER TYPE other.mood RENAME VALUE 'good' TO 'fine';
                  ALTER SCHEMA other RENAME TO another; DROP SCHEMA another CASCADE;
                  CREATE TEMPORARY TABLE t (a int); DROP TABLE t""")
        db.run(step)
    assert_works(released, name, db)


def test_a_restored_dump_awaits_its_migration(released):
    db = released.restore("shard_0")
    for statement in ("UPDATE d SET v = 'b'", "ALTER TABLE d RENAME v TO w",
                      "SET check_function_bodies = off; ALTER TABLE d ADD w int"):
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="another release"):
            db.run(statement)
    db.run(UPDATE)
    assert db.run("UPDATE d SET v = 'b'").rowcount > 0


def test_one_schema_of_1_1_is_reattached(released):
    db = released.restore("features", "CREATE EXTENSION scd; CREATE EXTENSION btree_gist")
    for table in ("packed", "partial", "stream", "scoped", "member", "live_history", "snap"):
        db.run("SELECT scd_reattach(%s)", f"features.{table}")
    warehouse_features.assert_carries_on(db)


def test_side_tables_of_1_0_are_adopted(released):
    db = released.restore("v1_0_gold", "CREATE EXTENSION scd; CREATE EXTENSION btree_gist")
    db.run("""SELECT scd_register('"Gold".customer', '{id}', '{tier}', '{name}')""")
    warehouse.customer_events(db, (1, "silver", "Ann", 5))
    assert warehouse.periods(db, "customer", "tier", 1) == "basic@1 silver@5 basic@9"


@pytest.mark.parametrize("way, to_citus", [("copy", False), ("restore", False), ("copy", True)])
def test_shards_are_gathered(released, way, to_citus):
    if to_citus:
        if not citus.is_installed(released.server.bindir):
            pytest.skip("this PostgreSQL has no Citus")
        released.server.disconnect()
        citus.configure(released.server)
        released.server.restart()
    names = [getattr(released, way)(name).name for name in ("shard_0", "shard_1", "coordinator")]
    *shards, db = map(released.server.connect, names)
    for node in (*shards, db):
        node.run(UPDATE)
    for i in range(2):
        db.run(f"ALTER SERVER s{i} OPTIONS (SET dbname '{names[i]}')")
    load = ("CALL scd_merge('d', query => $$SELECT generate_series(1, 8) k, 'b' v$$, "
            "mode => 'snapshot', as_of => '2020-01-0%s UTC')")
    for change in (load % 5, "CALL scd_restore('d', 1)", "DELETE FROM d"):
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="gather.sql"):
            db.run(change)
    kept = "SELECT k, scd_key, valid_from FROM d WHERE valid_from < '2020-01-02 UTC' ORDER BY k"
    rows, log = db.rows(kept), db.rows("SELECT * FROM scd_log('d')")

    db.run((ROOT / "examples/gather.sql").read_text() + "SELECT pg_temp.gather('d')")
    if to_citus:
        db.run("CREATE EXTENSION citus")
        db.run("SELECT scd_distribute('d', 'k')")

    assert db.rows("SELECT * FROM scd_log('d')") == log and len(log) == 4
    assert db.one("SELECT checkpoint FROM scd_flows") == 8
    # One is cut short by the marks of the events, and the other by the second snapshot.
    db.run(load % 5)
    db.run(load % 8)
    assert db.rows("SELECT v, extract(day FROM valid_from), count(DISTINCT scd_key) FROM d "
                   "GROUP BY 1, 2 ORDER BY 2") == [
        ("a", 1, 8), ("b", 5, 8), ("a", 7, 8), ("b", 8, 8), ("a", 9, 8)]
    assert db.rows(kept) == rows and db.rows("SELECT * FROM scd_check('d')") == []
    assert sum(shard.one("SELECT count(*) FROM scd_changes('d', 1)") for shard in shards) == 8

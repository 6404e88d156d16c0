"""Routine migrations keep the audit where they can, and say so where they cannot."""

import psycopg
import pytest

from star_schema import blocked, refused
from warehouse import rows_of

HALVES = """CREATE TABLE d (k int, v text) PARTITION BY LIST (k);
    CREATE TABLE d1 PARTITION OF d FOR VALUES IN (1);
    CREATE TABLE d2 PARTITION OF d FOR VALUES IN (2);
    SELECT scd_register('d', '{k}'); INSERT INTO d VALUES (1, 'a'), (2, 'a');
    UPDATE d SET v = 'b'"""


def version(db):
    return db.conn.info.server_version // 10000


def audit_warnings(db):
    said = [n for n in db.notices if n.startswith("the audit of")]
    db.notices.clear()
    return said


def overwritten(db, column_type, value):
    """Revision 1 holds the value, and revision 2 replaced it."""
    db.run(f"CREATE TABLE d (k int, v {column_type})")
    db.run("SELECT scd_register('d', '{k}', scd_type => 1)")
    db.run(f"INSERT INTO d (k, v) VALUES (1, {value})")
    db.run("UPDATE d SET v = NULL")


def test_type_changes(db):
    db.run("CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN small AS numeric(4, 1)")
    for old, value, new, past in [
        ("int", "7", "bigint", "7"), ("smallint", "7", 'int USING "v"::int', "7"),
        ("int", "7", "numeric(12, 2)", "7.00"), ("small", "1.5", "numeric(6, 2)", "1.50"),
        ("int[]", "'{7}'", "bigint[]", "{7}"), ("mood", "'sad'", "text USING v", "sad"),
        ("varchar(3)", "'abc'", "varchar(4)", "abc"), ("bigint", "7", "text", "7"),
        ("bigint", "7", "int", "7"), ("numeric", "1.5", "bigint", None),
        ("numeric(4, 1)", "1.5", "numeric(4, 2)", "1.50"), ("real", "0.1", "float8", "0.1"),
        ("int", "7", "bigint USING v * 2", "7"), ("text", "'abc'", "varchar(2)", None),
        ("char(3)", "'a'", "text", "a"), ("timestamp", "'2020-01-01'", "date", "2020-01-01"),
        ("timestamp", "'2020-01-01 10:00'", "date", None),
        ("numeric", "1.45", "numeric(3, 1)", None),
        ("text", "'04.03.2024'", "date USING v::date", None),
        ("regclass", "'pg_class'", "oid", None),
    ]:
        overwritten(db, old, value)
        db.run(f"ALTER TABLE d ALTER v TYPE {new}")
        assert db.one("SELECT count(*) FROM scd_changes('d', 0)") == 3, (old, new)
        if past is None:
            refused(db, "CALL scd_restore('d', 1)", "22000", "does not hold today")
        else:
            db.run("CALL scd_restore('d', 1)")
            assert db.one("SELECT v::text FROM d") == past
        db.run("DROP TABLE d")


def test_disabled_triggers_end_the_audit_only_if_it_is_pruned(db):
    for table, meanwhile, ends in [
        ("d", "VACUUM FREEZE d", False), ("d1", "SELECT 1", False),
        ("d", "ALTER TABLE d ALTER k SET STATISTICS 5", False),
        ("d", "UPDATE d SET v = 'c' WHERE k = 1", False), ("d1", "DELETE FROM d1", False),
        ("d1", "UPDATE d2 SET v = 'c'", False), ("d", "ALTER TABLE d ALTER v TYPE char(1)", False),
        ("d", "CALL scd_prune('d', audit_before => now())", True),
    ]:
        db.run(HALVES)
        db.run(f"ALTER TABLE {table} DISABLE TRIGGER ALL")
        db.run(meanwhile)
        db.run(f"ALTER TABLE {table} ENABLE TRIGGER ALL")
        assert len(audit_warnings(db)) == ends, meanwhile
        if ends:
            refused(db, "CALL scd_restore('d', 1)", "22000")
        else:
            db.run("CALL scd_restore('d', 1)")
            assert db.rows("SELECT v FROM d") == [("a",), ("a",)]
        db.run("DROP TABLE d")


def test_a_dropped_side_table_is_announced(db):
    overwritten(db, "int", "1")
    db.run("DROP TABLE d_scd_changes")
    assert db.notices == ["dimension public.d has lost a side table, and takes no writes",
                          "the audit of public.d ends because a side table was dropped"]


def test_an_index_that_forbids_a_second_version(db):
    db.run("CREATE TABLE d (k int, email text UNIQUE, v text)")
    hint = refused(db, "SELECT scd_register('d', '{k}')", "42P16").message_hint
    mend = "CREATE UNIQUE INDEX ON public.d (email) WHERE is_current"
    assert mend in hint
    db.run("ALTER TABLE d DROP CONSTRAINT d_email_key; SELECT scd_register('d', '{k}')")
    db.run(f"{mend}; CREATE INDEX ON d (v)")
    assert db.notices == [] and db.rows("SELECT * FROM scd_check('d')") == []
    for add, drop in [("CREATE UNIQUE INDEX one ON d (v)", "DROP INDEX public.one"),
                      ("ALTER TABLE d ADD CONSTRAINT one UNIQUE (k)", "DROP CONSTRAINT one"),
                      ("ALTER TABLE d ADD code int CONSTRAINT one UNIQUE", "DROP CONSTRAINT one")]:
        refused(db, add, "42P16", "forbids a second version", drop)
        db.run(f"BEGIN; ALTER EVENT TRIGGER scd_on_ddl DISABLE; {add}")
        assert drop in db.one("SELECT hint FROM scd_check('d') WHERE problem = 'blocks_versions'")
        db.run("ROLLBACK")


def test_a_catalog_is_truncated_only_when_empty(db):
    overwritten(db, "int", "1")
    refused(db, "TRUNCATE scd_dimensions", "55000", "scd_unregister")
    db.run("TRUNCATE scd_links; DROP TABLE d; TRUNCATE scd_dimensions")


def test_a_cancelled_detach_is_not_taken_for_missing_rows(db):
    db.run(HALVES)
    reader = db.session()
    reader.run("BEGIN; SELECT FROM d")
    db.run("SET lock_timeout = '50ms'")
    refused(db, "ALTER TABLE d DETACH PARTITION d2 CONCURRENTLY", "55P03")
    reader.run("COMMIT")
    for sql in "SELECT scd_at_revision(NULL::d, 2)", "CALL scd_restore('d', 1)":
        refused(db, sql, "22000", "FINALIZE")
    hint = db.one("SELECT hint FROM scd_check('d') WHERE problem = 'detach_pending'")
    db.run(hint.removeprefix("Run ").rstrip("."))
    assert db.rows("SELECT v FROM scd_at_revision(NULL::d, 1)") == [("a",), ("a",)]
    assert db.rows("SELECT * FROM scd_check('d')") == []


def test_not_null_not_valid_promises_nothing(db):
    if version(db) < 18:
        pytest.skip("only PostgreSQL 18 has such constraints")
    db.run("""CREATE TABLE d (k int, scd_key serial); ALTER TABLE d ALTER scd_key DROP NOT NULL;
        INSERT INTO d VALUES (1, NULL); ALTER TABLE d ADD NOT NULL scd_key NOT VALID;
        CREATE UNIQUE INDEX ON d (scd_key);
        CREATE TABLE e (k int); SELECT scd_register('e', '{k}')""")
    refused(db, "SELECT scd_register('d', '{k}')", "23502")
    refused(db, "SELECT scd_create_flow('f', 'e', 'd', checkpoint => 'scd_key')", "55000", "NULL")


def test_flows_name_a_stray_sequence_and_a_bad_row(db):
    db.run("""CREATE TABLE d (k int); SELECT scd_register('d', '{k}');
        CREATE TABLE s (id serial, k int) PARTITION BY LIST (k);
        CREATE TABLE s1 PARTITION OF s DEFAULT; SELECT setval('s_id_seq', 40);
        SELECT scd_create_flow('f', 'd', 's', checkpoint => 'id');
        INSERT INTO s1 (k) VALUES (1), (NULL)""")
    refused(db, "CALL scd_run()", "23502", "Source row with id = 42.")
    db.run("CREATE TABLE s2 (id serial, k int)")
    db.run("ALTER TABLE s ATTACH PARTITION s2 FOR VALUES IN (2)")
    refused(db, "CALL scd_run()", "55000", "public.s2 numbers its rows")


def test_partitions_that_would_break_a_history(db):
    db.run("CREATE EXTENSION citext; CREATE TABLE c (k citext) PARTITION BY RANGE (k text_ops)")
    refused(db, "SELECT scd_register('c', '{k}')", "0A000", "text_ops")
    if version(db) == 15:
        db.run("""CREATE TABLE d (k int, v int) PARTITION BY LIST (k);
            CREATE TABLE d1 (k int, v int GENERATED ALWAYS AS (k + 1) STORED);
            ALTER TABLE d ATTACH PARTITION d1 DEFAULT""")
        refused(db, "SELECT scd_register('d', '{k}')", "42P16", 'generates column "v"')


def test_a_changed_row_type_holds_no_old_value(db):
    for change in ["ALTER TABLE parent DROP a, ADD c int", "ALTER TABLE parent ADD c int",
                   "DROP DOMAIN part CASCADE"]:
        db.run("""BEGIN; CREATE DOMAIN part AS int; CREATE TABLE parent (a part, b int);
            CREATE TABLE child () INHERITS (parent)""")
        overwritten(db, "child", "'(1,2)'")
        db.run(change)
        assert db.one("SELECT data ->> 'v' FROM scd_changes('d', 1, 1)") == "(1,2)", change
        refused(db, "CALL scd_restore('d', 1)", "22000", "type child")
        db.run("ROLLBACK")


def test_renaming_what_a_regclass_names(db):
    db.run("CREATE TABLE t (); CREATE TABLE t2 ()")
    overwritten(db, "regclass", "'t2'")
    db.run("ALTER TABLE t RENAME TO other")
    assert db.one("SELECT v::text FROM scd_at_revision(NULL::d, 1)") == "t2"
    db.run("ALTER TABLE t2 RENAME TO t3")
    db.run("CREATE TABLE t2 ()")
    assert db.one("SELECT v::text FROM scd_at_revision(NULL::d, 1)") == "t3"
    db.run("DROP TABLE t3")
    assert db.one("SELECT data ->> 'v' FROM scd_changes('d', 1, 1)") == "public.t2"
    refused(db, "SELECT scd_at_revision(NULL::d, 1)", "22000", "does not hold today")


def test_forgetting_an_array_key(db):
    db.run("""CREATE TABLE d (k text[]); SELECT scd_register('d', '{k}');
        INSERT INTO d VALUES ('{"a,b",c}'), ('{a,b,c}')""")
    db.run("""CALL scd_forget('d', '{"k": ["a,b", "c"]}')""")
    assert db.rows("SELECT k FROM d") == [(["a", "b", "c"],)]


def test_a_restore_overtakes_a_waiting_change_of_guard(db):
    db.run("CREATE TABLE d (k int); SELECT scd_register('d', '{k}'); INSERT INTO d VALUES (1)")
    db.run("BEGIN; SELECT scd_revision('d')")
    with blocked(db, "SELECT scd_alter('d', guard => 'trigger')"):
        db.run("CALL scd_restore('d', 0); COMMIT")
    assert rows_of(db, "d") == []


def test_a_check_sees_the_configuration_that_it_waited_for(db):
    db.run("CREATE TABLE d (k int); SELECT scd_register('d', '{k}'), scd_enable_triggers('d')")
    db.run("BEGIN; SELECT scd_alter('d', guard => 'trigger'), scd_disable_triggers('d')")
    with blocked(db, "CREATE TABLE problems AS SELECT * FROM scd_check('d')"):
        db.run("COMMIT")
    assert rows_of(db, "problems") == []


def test_a_table_that_is_dropped_during_the_wait(db):
    for call in "scd_alter('d', audit => false)", "scd_register('d', '{k}')", "scd_check('d')":
        db.run("CREATE TABLE d (k int); SELECT scd_register('d', '{k}')")
        db.run("BEGIN; SELECT scd_alter('d', guard => 'trigger')")
        with pytest.raises(psycopg.errors.UndefinedTable), blocked(db, f"SELECT {call}"):
            db.run("DROP TABLE d; COMMIT")

"""A load packs its marks. Whatever follows, they must act as rows of the marks table do."""

import random

import psycopg
import pytest

KEYS = 1600
PACKED_KEY = 1500


def load(db, table, select, arguments=""):
    db.run("SET scd.shortcuts = " + ("off" if table == "plain" else "DEFAULT"))
    return db.run(f"SELECT inserted, closed, late FROM scd_apply('{table}', effective => 't', "
                  f"query => %s{arguments})", select).fetchone()


def everyone(v, second):
    return f"SELECT k, {v}::text v, to_timestamp({second}) t FROM generate_series(1, {KEYS}) k"


def touch(db, table):
    """Each key starts at second 1, and is touched twice at times of its own."""
    for second in ("1", "10000 + k", "20000 - k"):
        load(db, table, everyone("'a'", second))


def history(db, table):
    return db.rows(f"SELECT k::int, v, extract(epoch FROM valid_from), "
                   f"extract(epoch FROM valid_to) FROM {table} ORDER BY 1, 3")


@pytest.fixture
def twins(db):
    for table in ("packed", "plain"):
        db.run(f"CREATE TABLE {table} (k int, v text)")
        db.run(f"SELECT scd_register('{table}', '{{k}}', guard => 'trigger')")
        touch(db, table)
    assert db.rows("SELECT (SELECT count(*) FROM packed_scd_marks), "
                   "(SELECT count(*) FROM plain_scd_marks)") == [(0, 2 * KEYS)]
    return db


STEPS = {
    "restore": "CALL scd_restore('{0}', 2)",
    "rewind": "CALL scd_rewind('{0}', to_timestamp(11400))",
    "rewind a key and undo": """CALL scd_rewind('{0}', to_timestamp(5), '{{"k": 1500}}');
        CALL scd_rewind('{0}', to_timestamp(5), '{{"k": 1501}}'); CALL scd_restore('{0}', 4)""",
    "rekey": """CALL scd_rekey('{0}', '{{"k": 1500}}', '{{"k": 7}}', merge => true)""",
    "edit keys": "UPDATE {0} SET k = 1600 + 3100 - k WHERE k >= 1500; "
                 "UPDATE {0} SET k = k - 1600 WHERE k > 1600",
    "forget and restore": """TRUNCATE {0}; CALL scd_forget('{0}', '{{"k": 1500}}');
        CALL scd_restore('{0}', 3); CALL scd_forget('{0}', '{{"k": 1501}}')""",
    "widen the key": "ALTER TABLE {0} ALTER k TYPE bigint",
    "convert the key": "ALTER TABLE {0} ALTER k TYPE int USING 1601 - k",
    "make the key unpackable": "ALTER TABLE {0} ALTER k TYPE float8",
    "undo across a retype": "ALTER TABLE {0} ALTER k TYPE text; CALL scd_restore('{0}', 2)",
    "prune": "CALL scd_prune('{0}', marks_before => to_timestamp(3))",
}


@pytest.mark.parametrize("step", STEPS)
def test_late_rows_end_where_they_would_without_packs(twins, step):
    for table in ("packed", "plain"):
        twins.run(STEPS[step].format(table))
        load(twins, table, everyone("'late'", "5") + " UNION ALL " + everyone("'later'", "15000"))
    assert history(twins, "packed") == history(twins, "plain")
    assert twins.rows("SELECT * FROM scd_check('packed') WHERE severity = 'error'") == []


def test_a_restore_brings_back_no_pack_that_the_key_cannot_find(twins):
    twins.run("ALTER TABLE packed ALTER k TYPE float8")
    with pytest.raises(psycopg.errors.DataException, match="cannot be rebuilt"):
        twins.run("CALL scd_restore('packed', 2)")


def test_a_packed_mark_is_a_known_instant(twins):
    for second in ("10000 + k", "20000 - k"):
        assert load(twins, "packed", everyone("'a'", second)) == (0, 0, 0)
    assert twins.one("SELECT count(*) FROM packed_scd_changes WHERE revision > 3") == 0

    row = f"SELECT {PACKED_KEY} k, 'b' v, to_timestamp({{}}) t".format
    with pytest.raises(psycopg.errors.DataException, match="contradicts"):
        load(twins, "packed", row(11500))
    twins.run("SELECT scd_enable_triggers('packed')")
    with pytest.raises(psycopg.errors.DataException, match="newest known instant"):
        twins.run("SET LOCAL scd.effective_time = '1970-01-01 05:00Z'; "
                  f"UPDATE packed SET v = 'b' WHERE k = {PACKED_KEY}")
    load(twins, "packed", row(18000),
         ", mode => 'snapshot', as_of => to_timestamp(30000), max_delete_fraction => 1")
    assert [version for version in history(twins, "packed") if version[0] == PACKED_KEY] == [
        (PACKED_KEY, "a", 1, 30000), (PACKED_KEY, "b", 30000, None)]


@pytest.mark.parametrize("key", ["k", "'c' || k", "date '2000-01-01' + k", "k * 0.5"])
def test_a_touched_row_leaves_few_bytes(db, key, keys=1100):
    source = f"SELECT {key} k, 'a' v, to_timestamp({{}}) t FROM generate_series(1, {keys}) k".format
    db.run(f"CREATE TABLE d AS SELECT k, v FROM ({source(0)}) s WHERE false")
    db.run("SELECT scd_register('d', '{k}', guard => 'trigger')")
    for day in range(4):
        load(db, "d", source(86400 * day))
    assert db.one("SELECT count(*) FROM d_scd_marks") == 0
    assert db.one("SELECT sum(pg_column_size(s)) FROM d_scd_state s") <= 20 * 3 * keys
    assert load(db, "d", source(90000).replace("'a'", "'late'")) == (2 * keys, keys, keys)
    assert db.rows("SELECT DISTINCT extract(epoch FROM valid_to)::int FROM d WHERE v = 'late'") == [
        (2 * 86400,)]


def test_an_unchanged_whole_row_completes_a_partial_mark(db):
    db.run("CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}', guard => 'trigger')")
    load(db, "d", "SELECT 7 k, to_timestamp(5) t", ", missing_columns => 'keep'")
    load(db, "d", everyone("NULL", "5"))
    load(db, "d", "SELECT 7 k, 'late' v, to_timestamp(1) t")
    assert [version for version in history(db, "d") if version[0] == 7] == [
        (7, "late", 1, 5), (7, None, 5, None)]


def test_a_truncated_partition_loses_only_its_own(db):
    db.run("""CREATE TABLE d (k int, v text) PARTITION BY RANGE (k);
        CREATE TABLE low PARTITION OF d FOR VALUES FROM (0) TO (1500);
        CREATE TABLE high PARTITION OF d DEFAULT; SELECT scd_register('d', '{k}')""")
    touch(db, "d")
    db.run("TRUNCATE high")
    load(db, "d", everyone("'late'", "5"))
    assert [version for version in history(db, "d") if version[0] in (1499, 1500)] == [
        (1499, "a", 1, 5), (1499, "late", 5, 11499), (1499, "a", 11499, None),
        (1500, "late", 5, None)]


def test_pruning_drops_packs_and_damage_is_an_error(twins):
    twins.run("CALL scd_prune('packed', marks_before => to_timestamp(15000))")
    assert twins.one("SELECT count(*) FROM packed_scd_state, "
                     "scd_internal.marks_of_pack(packed, 1)") == KEYS
    twins.run("UPDATE packed_scd_state SET packed = packed || 'x' WHERE packed IS NOT NULL")
    with pytest.raises(psycopg.errors.DataException, match="malformed"):
        load(twins, "packed", f"SELECT {PACKED_KEY} k, 'b' v, to_timestamp(16000) t")


def test_a_state_table_of_the_first_release_packs_after_a_repeated_registration(db):
    db.run("""CREATE TABLE d (k int, v text);
        CREATE TABLE d_scd_state (name text COLLATE "C", at timestamptz, value bigint);
        SELECT scd_register('d', '{k}', guard => 'trigger')""")
    touch(db, "d")
    assert db.one("SELECT count(packed) FROM d_scd_state") > 0


def test_garbled_packs_and_details_are_errors_or_harmless(db):
    db.run("CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}', grain => 'minute')")
    touch(db, "d")
    partial = f"SELECT {PACKED_KEY} k, to_timestamp({{}}) t, 1e30 n".format
    arguments = ", missing_columns => 'keep', tiebreak => 'n'"
    load(db, "d", partial(11501), arguments)
    rng = random.Random(0)
    for table, column in [("d_scd_marks", "detail"), ("d_scd_state", "packed")] * 40:
        db.run("BEGIN")
        db.run(f"UPDATE {table} SET {column} = overlay({column} PLACING %s FROM "
               f"1 + %s %% length({column}) FOR %s) WHERE {column} IS NOT NULL",
               rng.randbytes(rng.randrange(4)), rng.randrange(100), rng.randrange(4))
        try:
            load(db, "d", partial(11502), arguments)
        except psycopg.errors.DataException as error:
            assert "malformed" in str(error)
        db.run("ROLLBACK")

"""Links, fact loads and restating: refusals, rights, batches, and a recomputation."""

import random

import pytest

from star_schema import FLOWS, TABLES, change, login, order, refused, seen

LOAD_DIMENSION = "CALL scd_merge('d', 'log', effective => 't')"
MANUAL = TABLES.replace("'sold')", "'sold', restate => 'manual')")


def load(query):
    return f"CALL scd_load_facts('f', query => $${query}$$)"


def test_bad_links_are_refused(db):
    db.run(f"""{TABLES}; CREATE VIEW w AS TABLE f; CREATE TABLE p (k int, v text);
        SELECT scd_register('p', '{{k}}', scd_type => 1);
        ALTER TABLE f ADD other bigint, ADD label text,
            ADD twice int GENERATED ALWAYS AS (k * 2) STORED""")
    for arguments, sqlstate, naming in [
        ("'f', 'nope', 'd', '{k}'", "42703", "nope"),
        ("'f', 'other', 'd', '{k}', 'nope'", "42703", "nope"),
        ("'f', 'other', 'd', '{k,n}'", "22023", "(k, n)"),
        ("'f', 'other', 'd', '{}'", "22023", "(k)"),
        ("'f', 'other', 'd', NULL", "22004", "business_key"),
        ("'f', 'other', 'd', '{NULL}'", "22004", "business_key"),
        ("'f', 'other', 'log', '{k}'", "55000", "scd_register"),
        ("'f', 'other', 'p', '{k}'", "55000", "surrogate => 'identity'"),
        ("'f', 'label', 'd', '{k}'", "42804", "bigint"),
        ("'f', 'other', 'd', '{label}'", "42804", "label"),
        ("'f', 'other', 'd', '{k}', 'label'", "42804", "label"),
        ("'f', 'other', 'd', '{twice}'", "428C9", "twice"),
        ("'f', 'k', 'd', '{n}'", "22023", '"k"'),
        ("'f', 'other', 'd', '{other}'", "22023", '"other"'),
        ("'f', 'other', 'd', '{k}', missing => 'skip'", "22023", "'null', 'error'"),
        ("'f', 'sk', 'd', '{k}'", "42710", "scd_unlink"),
        ("'w', 'sk', 'd', '{k}'", "42809", "permanent table"),
        ("'f', 'other', 'd', '{k}', copy => '[]'", "22023", "JSON object"),
        ("""'f', 'other', 'd', '{k}', copy => '{"n": "v"}'""", "42804", '"n"'),
        ("""'f', 'other', 'd', '{k}', copy => '{"k": "k"}'""", "22023", "another use"),
    ]:
        refused(db, f"SELECT scd_link({arguments})", sqlstate, naming)
    refused(db, "SELECT scd_register('f', '{n}')", "42809", "scd_unlink")
    refused(db, "SELECT scd_unlink('f', 'other')", "42704", "other")
    db.run("SELECT scd_link('f', 'SK', 'd', '{K}', 'sold')")
    assert db.rows("SELECT key_column FROM scd_links") == [("sk",)]


def test_bad_loads_change_nothing(db):
    db.run(TABLES)
    order(db, 1, 1)
    for sql, sqlstate, naming in [
        ("CALL scd_load_facts('f')", "22023", "exactly one"),
        ("CALL scd_load_facts('f', 'orders', 'TABLE orders')", "22023", "exactly one"),
        ("CALL scd_load_facts(NULL, 'orders')", "22004", "fact"),
        ("CALL scd_load_facts('log', 'orders')", "55000", "scd_link"),
        ("SELECT scd_restate('log')", "55000", "scd_link"),
        (load(""), "22023", "read-only SELECT"),
        (load("TABLE orders; TABLE orders"), "22023", "read-only SELECT"),
        (load("DELETE FROM orders RETURNING *"), "22023", "read-only SELECT"),
        (load("WITH x AS (DELETE FROM orders RETURNING *) TABLE x"), "22023", "read-only SELECT"),
        (load("SELECT k FROM orders"), "42703", '"sold"'),
        (load("SELECT 1 AS unrelated"), "42703", '"k"'),
        (load("SELECT k, k, sold FROM orders"), "42702", '"k"'),
        (load("SELECT true AS n, k, sold FROM orders"), "42804", '"n"'),
        (load("SELECT k, 20240101 AS sold FROM orders"), "42804", '"sold"'),
        (load("SELECT gen_random_uuid() AS k, sold FROM orders"), "42804", '"k"'),
    ]:
        refused(db, sql, sqlstate, naming)
    last_row_bad = """SELECT CASE WHEN i < 25000 THEN '1' ELSE 'x' END k, now() sold
        FROM generate_series(1, 25000) i"""
    assert 'column "k"' in refused(db, load(last_row_bad), "22P02", '"x"').context
    assert db.rows("SELECT (SELECT count(*) FROM f), count(*) FROM orders") == [(0, 1)]


def test_foreign_keys_are_checked_batch_by_batch(db):
    db.run(f"""{MANUAL}; ALTER TABLE f ADD FOREIGN KEY (sk) REFERENCES d (scd_key);
        CREATE TABLE batches (size bigint);
        CREATE FUNCTION note_batch() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO batches SELECT count(*) FROM written; RETURN NULL; END';
        CREATE TRIGGER i AFTER INSERT ON f REFERENCING NEW TABLE written
            EXECUTE FUNCTION note_batch();
        CREATE TRIGGER u AFTER UPDATE ON f REFERENCING NEW TABLE written
            EXECUTE FUNCTION note_batch()""")
    db.run(load("SELECT n, 1 k, now() sold FROM generate_series(1, 20000) n"))
    db.run(load("SELECT * FROM f WHERE n <= 15000"))
    change(db, 1, "a", 1)
    db.run(LOAD_DIMENSION)
    assert db.one("SELECT scd_restate('f')") == 35000
    assert db.rows("SELECT max(size), sum(size) FROM batches") == [(10000, 70000)]
    assert db.one("SELECT count(sk) FROM f") == 35000


def test_a_load_shows_its_progress(db):
    db.run(f"""{TABLES}; CREATE TABLE shown (query text);
        CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN
            PERFORM pg_stat_clear_snapshot();
            INSERT INTO shown SELECT query FROM pg_stat_activity WHERE pid = pg_backend_pid();
            RETURN NULL; END';
        CREATE TRIGGER look AFTER INSERT ON f EXECUTE FUNCTION look()""")
    db.run(load("SELECT 1 k, now() sold FROM generate_series(1, 10001)"))
    assert db.rows("SELECT split_part(query, ' CALL', 1) FROM shown ORDER BY 1") == [
        ("/* scd: writing facts, 0 rows */",), ("/* scd: writing facts, 10000 rows */",)]


def test_restating_follows_a_restore(db):
    db.run(MANUAL)
    change(db, 1, "a", 10)
    db.run(LOAD_DIMENSION)
    good = db.one("SELECT scd_revision('d')")
    change(db, 1, "wrong", 20)
    change(db, 2, "wrong", 20)
    order(db, 1, 30)
    order(db, 2, 30)
    db.run(f"{LOAD_DIMENSION}; CALL scd_load_facts('f', 'orders'); CALL scd_restore('d', {good})")
    db.run("""SELECT scd_unlink('f', 'sk'),
        scd_link('f', 'sk', 'd', '{k}', 'sold', missing => 'error', restate => 'manual')""")
    refused(db, "SELECT scd_restate('f')", "23503", "(k)=(2)")
    db.run("SELECT scd_unlink('f', 'sk'), scd_link('f', 'sk', 'd', '{k}', 'sold')")
    assert db.rows("SELECT n FROM f WHERE sk IS NULL") == [(2,)]
    assert seen(db) == ["a", None]


def test_restating_counts_a_fact_once_and_keeps_its_other_links(db):
    db.run(f"""{MANUAL}; ALTER TABLE f ADD loaded bigint;
        SELECT scd_link('f', 'loaded', 'd', '{{k}}', restate => 'manual')""")
    change(db, 1, "a", 10)
    order(db, 1, 30)
    order(db, 2, 30)
    db.run(f"{LOAD_DIMENSION}; CALL scd_load_facts('f', 'orders')")
    change(db, 1, "b", 20)
    change(db, 2, "c", 20)
    db.run(LOAD_DIMENSION)
    assert [db.one("SELECT scd_restate('f')") for _ in range(2)] == [2, 0]
    assert seen(db) == ["b", "c"]
    assert db.rows("SELECT v FROM f JOIN d ON scd_key = loaded ORDER BY n") == [("a",), ("c",)]


def test_a_rounded_time_is_looked_up_as_stored(db):
    db.run(f"{TABLES}; ALTER TABLE f ALTER sold TYPE timestamptz(0)")
    change(db, 1, "a", 10)
    change(db, 1, "b", 20)
    order(db, 1, 19.7)
    db.run(f"{LOAD_DIMENSION}; CALL scd_load_facts('f', 'orders')")
    assert (seen(db), db.one("SELECT scd_restate('f')")) == (["b"], 0)


@pytest.mark.parametrize("zone", ["CET", "Europe/Paris", "2"])
@pytest.mark.parametrize("fact_type", ["timestamptz", "timestamp"])
def test_facts_and_dimensions_read_a_local_time_alike(db, zone, fact_type):
    db.run(TABLES.replace("'trigger'", f"'trigger', time_zone => '{zone}'"))
    db.run(f"""SET timezone = 'Asia/Tokyo'; ALTER TABLE f ALTER sold TYPE {fact_type};
        CREATE TABLE local (n int, k int, v text, sold timestamp);
        INSERT INTO local
        SELECT n, 1, n, timestamp '2024-07-01' + n * interval '1 minute'
        FROM generate_series(1, 3) n;
        CALL scd_merge('d', 'local', effective => 'sold'); CALL scd_load_facts('f', 'local')""")
    db.run(load("SELECT n, k, sold::text FROM local"))
    assert seen(db) == ["1", "1", "2", "2", "3", "3"]


def test_names_are_data_and_the_path_is_not_trusted(new_db):
    db = new_db(extension=False)
    db.run("""
        CREATE SCHEMA ext; CREATE EXTENSION scd SCHEMA ext; CREATE EXTENSION citext SCHEMA ext;
        CREATE TABLE "d'%s" ("K ey" ext.citext, v text);
        CREATE TABLE batch (n int DEFAULT 0, "k%1$s""x" text, "a t" date, "s'k" bigint);
        CREATE TABLE "in""put" ("n'" serial, "k%1$s""x" text, "a t" text);
        INSERT INTO "in""put" VALUES (DEFAULT, 'abc', '2024-01-01');
        SELECT ext.scd_register('"d''%s"', '{"K ey"}', guard => 'trigger');
        SELECT ext.scd_link('batch', 's''k', '"d''%s"', ARRAY['k%1$s"x'], 'a t');
        SELECT ext.scd_create_flow('it''s %s', 'batch', '"in""put"', checkpoint => 'n''');
        ALTER SCHEMA ext RENAME TO moved;
        CREATE SCHEMA trap;
        CREATE DOMAIN trap.text AS int; CREATE DOMAIN trap.int8 AS bool""")
    for kind in ["bigint", "pg_catalog.text", "timestamptz", "oid", "tid"]:
        db.run(f"""CREATE FUNCTION trap.spring({kind}, {kind}) RETURNS bool
            LANGUAGE plpgsql AS 'BEGIN RAISE division_by_zero; END'""")
        for operator in ["=", "<", "<=", ">", "<>"]:
            db.run(f"""CREATE OPERATOR trap.{operator}
                (LEFTARG = {kind}, RIGHTARG = {kind}, FUNCTION = trap.spring)""")
    session = db.session(options="-c search_path=trap,pg_catalog")
    session.run("CALL moved.scd_run()")
    db.run("""CALL moved.scd_merge('"d''%s"', query => $$SELECT 'ABC' "K ey", 'a' v$$)""")
    session.run("""INSERT INTO public."in""put" VALUES (DEFAULT, 'aBc', '2024-01-01');
        CALL moved.scd_run()""")
    session.run("""CALL moved.scd_load_facts('public.batch', 'public."in""put"', again => true,
                                             missing_columns => 'null')""")
    assert session.one("SELECT moved.scd_restate('public.batch')") == 0
    assert db.rows("""SELECT count(*), count("s'k") FROM batch""") == [(4, 4)]


def test_rights(db, new_role):
    owner = login(db, new_role())
    loader_name = new_role()
    loader = login(db, loader_name)
    owner.run(TABLES)
    change(owner, 1, "a", 1)
    owner.run(LOAD_DIMENSION)
    one_fact = load("SELECT 1 k, now() sold")
    for sql in ["SELECT scd_link('f', 'n', 'd', '{k}')", "SELECT scd_unlink('f', 'sk')",
                "DELETE FROM scd_links", "UPDATE scd_links SET early = 'missing'", one_fact]:
        refused(loader, sql, "42501")
    owner.run(f"GRANT INSERT ON f TO {loader_name}")
    refused(loader, one_fact, "42501", "table d")
    owner.run(f"GRANT SELECT ON d TO {loader_name}")
    loader.run(one_fact)
    refused(loader, "SELECT scd_restate('f')", "42501", "table f")
    owner.run("ALTER TABLE d ENABLE ROW LEVEL SECURITY")
    refused(loader, one_fact, "42501", "row security")
    assert seen(owner) == ["a"]

    owner.run(f"GRANT REFERENCES ON d TO {loader_name}")
    loader.run("CREATE TABLE g (k int, sk bigint); SELECT scd_link('g', 'sk', 'd', '{k}')")
    owner.run("DROP TABLE d CASCADE")
    assert db.one("SELECT count(*) FROM scd_links") == 0


@pytest.mark.parametrize("seed, registration, early", [
    (1, "", "first"),
    (2, ", open_end => 'infinity'", "missing"),
    (3, ", surrogate => 'deterministic'", "first"),
    (4, ", audit => false", "first"),
])
def test_flows_agree_with_a_recomputation(db, seed, registration, early):
    tables = TABLES.replace("'trigger'", f"'trigger'{registration}")
    tables = tables.replace("'sold')", f"'sold', early => '{early}')")
    db.run(tables.replace("sk bigint", "sk bytea") if "deterministic" in registration else tables)
    db.run(f"""{FLOWS}; SELECT scd_alter_flow('customers',
        options => '{{"effective": "t", "delete_when": "v IS NULL"}}')""")
    dice = random.Random(seed)
    times = dice.sample(range(200), 100)
    changes, orders = [], []

    def expected(key, time):
        history = sorted((t, v) for k, v, t in changes if k == key)
        first = next(((t, v) for t, v in history if v), None)
        if first and time < first[0]:
            return first[1] if early == "first" else None
        return ([None] + [v for t, v in history if t <= time])[-1]

    for _ in range(25):
        for _ in range(dice.randrange(4)):
            changes.append((dice.randrange(6), dice.choice(["a", "b", "c", None]), times.pop()))
            change(db, *changes[-1])
        for _ in range(dice.randrange(8)):
            orders.append((dice.randrange(7), dice.randrange(200)))
            order(db, *orders[-1])
        db.run("CALL scd_run()")
        assert seen(db) == [expected(*fact) for fact in orders]
        assert db.one("SELECT scd_restate('f')") == 0


def test_backslashes_may_be_escapes(db):
    db.run("SET standard_conforming_strings = off")
    db.run(TABLES.replace("'trigger'", "'trigger', time_zone => 'CET'"))
    db.run("SELECT scd_enable_triggers('d'), scd_disable_triggers('d'); ALTER TABLE d RENAME TO e")
    db.run(load("SELECT 1 k, timestamp '2024-07-01 12:00' sold"))
    assert db.one("SELECT sold = '2024-07-01 10:00Z' FROM f")
    db.run('CREATE TABLE people ("PersonID" int PRIMARY KEY, "LastModified" date)')
    assert "effective => 'LastModified'" in db.one("SELECT scd_suggest('people')")
    assert [notice for notice in db.notices if "escape" in notice] == []

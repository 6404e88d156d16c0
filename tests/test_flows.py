"""Flows: order, checkpoints, failures, rights, renames, dumps and crashes."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from star_schema import FLOWS, TABLES, blocked, change, login, order, refused, run, seen

CHECKPOINTS = "SELECT checkpoint FROM scd_flows ORDER BY name"


def fill(db):
    db.run(f"{TABLES}; {FLOWS}")
    change(db, 1, "a", 10)
    order(db, 1, 20)
    assert run(db) == ["a"]


def fill_in_two_runs(db):
    """Gives the keys other surrogate keys than one load of the whole log would."""
    for key, value in (2, "b"), (1, "a"):
        change(db, key, value, 10)
        order(db, key, 20)
        run(db)
    assert seen(db) == ["b", "a"]


@pytest.fixture
def star(db):
    fill(db)
    return db


def test_bad_flows_are_refused(star):
    star.run("""CREATE TEMP TABLE scratch (LIKE log);
        CREATE VIEW computed AS SELECT n + 1 n, k, v FROM log;
        CREATE VIEW both_logs AS TABLE log UNION ALL TABLE log;
        CREATE MATERIALIZED VIEW stored AS TABLE log""")
    for arguments, sqlstate, naming in [
        ("""'d', 'log', '{"efective": "t"}'""", "22023", "efective"),
        ("""'d', 'log', '{"query": "TABLE log"}'""", "22023", "query"),
        ("""'d', 'log', '{"dry_run": true}'""", "22023", "dry_run"),
        ("""'d', 'log', '{"effective": ["t"]}'""", "22023", "effective"),
        ("""'d', 'log', '{"effective": "nope"}'""", "42703", "nope"),
        ("""'d', 'log', '{"late": "never"}'""", "22023", "splice"),
        ("""'d', 'log', '{"mode": "full"}'""", "22023", "snapshot"),
        ("""'d', 'log', '{"max_future": "soon"}'""", "22007", "soon"),
        ("""'d', 'log', '{"delete_when": "nope"}'""", "42703", "nope"),
        ("""'d', 'log', '{"mode": "snapshot"}', 'n'""", "22023", "checkpoint"),
        ("'d', 'log', '[]'", "22023", "JSON object"),
        ("'d', 'orders'", "42703", '"v"'),
        ("'d', 'scratch'", "42809", "permanent"),
        ("'d', NULL", "22004", "source"),
        ("'d', 'log', checkpoint => 'k'", "55000", "identity"),
        ("'d', 'log', checkpoint => 'nope'", "42703", "nope"),
        ("'d', 'computed', checkpoint => 'n'", "55000", "identity"),
        ("'d', 'both_logs', checkpoint => 'n'", "55000", "identity"),
        ("'d', 'stored', checkpoint => 'n'", "55000", "identity"),
        ("'d', 'log', after => '{nope}'", "42704", "nope"),
        ("'d', 'log', after => '{NULL}'", "22004", "after"),
        ("'d', 'log', after => '{x}'", "42P17", '"x"'),
        ("'d', 'log', after => '{a_sales}'", "42P17", '"a_sales", "x"'),
        ("'f', 'orders'", "22023", "checkpoint"),
        ("'f', 'log', checkpoint => 'n'", "42703", "sold"),
        ("""'f', 'orders', '{"late": "skip"}', 'n'""", "22023", "cannot have the options"),
        ("'orders', 'log'", "55000", "scd_link"),
    ]:
        refused(star, f"SELECT scd_create_flow('x', {arguments})", sqlstate, naming)
    refused(star, "SELECT scd_create_flow('customers', 'd', 'log')", "42710", "scd_alter_flow")
    for length in 0, 1001:
        refused(star, f"SELECT scd_create_flow('{'x' * length}', 'd', 'log')", "22023", "1 to 1000")
    refused(star, "CALL scd_run('x')", "42704", '"x"')
    star.run(FLOWS)
    assert star.rows(CHECKPOINTS) == [(1,), (1,)]


def test_a_link_cannot_close_a_cycle(star):
    star.run("""CREATE TABLE e (k int, v text); SELECT scd_register('e', '{k}', guard => 'trigger');
        SELECT scd_create_flow('last', 'e', 'log', after => '{a_sales}');
        ALTER TABLE f ADD ek bigint""")
    refused(star, "SELECT scd_link('f', 'ek', 'e', '{k}')", "42P17", "last")
    refused(star, "SELECT scd_drop_flow('a_sales')", "2BP01", "last")
    star.run("DROP TABLE f; CALL scd_run('last')")
    assert star.rows("SELECT name, after, last_run_rows FROM scd_flows ORDER BY 1") == [
        ("customers", [], 1), ("last", [], 1)]


def test_a_flow_reads_what_an_earlier_one_wrote_in_the_same_run(star):
    star.run("""ALTER TABLE f ADD id serial; CREATE TABLE g (k int, sold timestamptz, sk bigint);
        SELECT scd_link('g', 'sk', 'd', '{k}', 'sold');
        SELECT scd_create_flow('a_copy', 'g', 'f', checkpoint => 'id', after => '{a_sales}')""")
    order(star, 1, 30)
    star.run("CALL scd_run('a_copy')")
    assert star.one("SELECT count(sk) FROM g") == 2


def test_a_failed_run_changes_nothing_and_names_the_flow(star):
    star.run("ALTER TABLE f ADD CONSTRAINT positive CHECK (k > 0)")
    before = star.rows("SELECT * FROM scd_flows ORDER BY name")
    change(star, 1, "b", 15)
    order(star, -1, 20)
    assert refused(star, "CALL scd_run()", "23514", 'flow "a_sales"').constraint_name == "positive"
    assert (seen(star), star.one("SELECT count(*) FROM d")) == (["a"], 1)
    assert star.rows("SELECT * FROM scd_flows ORDER BY name") == before
    star.run("ALTER TABLE f DROP CONSTRAINT positive")
    assert run(star) == ["b", None]


def test_altering_keeps_the_checkpoint(star):
    change(star, 1, "corrected", 10)
    refused(star, "CALL scd_run()", "22000", 'flow "customers"', "corrections")
    star.run("""SELECT scd_alter_flow('customers',
        options => '{"Effective": "t", "corrections": "apply"}')""")
    star.run("CREATE TABLE sales (LIKE orders INCLUDING IDENTITY); DROP TABLE orders")
    star.run("ALTER TABLE sales ALTER n ADD GENERATED ALWAYS AS IDENTITY (START 2)")
    star.run("INSERT INTO sales (k, sold) VALUES (1, now())")
    refused(star, "CALL scd_run()", "42P01", 'flow "a_sales"', "public.orders")
    star.run("SELECT scd_alter_flow('a_sales', 'sales')")
    assert run(star) == ["corrected", "corrected"]


def test_an_idle_run_makes_no_revision(star):
    revision = star.one("SELECT scd_revision('d')")
    assert run(star) == ["a"]
    assert star.one("SELECT scd_revision('d')") == revision
    assert star.rows("SELECT last_run_rows, checkpoint FROM scd_flows") == [(0, 1), (0, 1)]


def test_runs_need_read_committed(star):
    star.run("SET default_transaction_isolation = 'repeatable read'")
    refused(star, "CALL scd_run('a_sales')", "0A000", "READ COMMITTED")


def test_conditions_keep_their_search_path(star):
    star.run("""CREATE SCHEMA rules; CREATE FUNCTION rules.gone(v text) RETURNS bool RETURN v = 'x';
        SET search_path = rules, public;
        SELECT scd_alter_flow('customers',
            options => '{"effective": "t", "delete_when": "gone(v)"}');
        SET search_path = public""")
    change(star, 1, "x", 15)
    assert run(star) == [None]
    assert star.one("SHOW search_path") == "public"


def test_a_fact_table_must_outlast_a_crash_like_its_checkpoint(star):
    star.run("ALTER TABLE f SET UNLOGGED")
    refused(star, "CALL scd_run()", "55000", 'flow "a_sales"', "SET LOGGED")


@pytest.mark.parametrize("fault, mend", [
    ("CACHE 5", "CACHE 1"), ("CYCLE", "NO CYCLE"), ("INCREMENT -1", "INCREMENT 1"),
    ("SET UNLOGGED", "SET LOGGED")])
def test_the_sequence_is_checked_on_each_run(star, fault, mend):
    order(star, 1, 30)
    star.run(f"ALTER SEQUENCE orders_n_seq {fault}")
    refused(star, "CALL scd_run()", "55000", 'flow "a_sales"', mend)
    star.run(f"ALTER SEQUENCE orders_n_seq {mend}")
    assert run(star) == ["a", "a"]


@pytest.mark.parametrize("new_orders", [1, 5])
@pytest.mark.parametrize("restart", [
    "TRUNCATE orders RESTART IDENTITY",
    "DROP TABLE orders; CREATE TABLE orders (n serial, k int, sold timestamptz)"])
def test_restarted_numbers_are_not_skipped(star, restart, new_orders):
    order(star, 1, 30)
    run(star)
    star.run(restart)
    for _ in range(new_orders):
        order(star, 1, 40)
    refused(star, "CALL scd_run()", "55000", "started again")
    star.run(f"SELECT scd_drop_flow('a_sales'); {FLOWS}")
    refused(star, "CALL scd_run()", "55000", "started again")
    star.run("SELECT scd_alter_flow('a_sales', start_after => 0)")
    assert len(run(star)) == 2 + new_orders


def test_loaded_rows_can_be_purged(star):
    for purge in ["TRUNCATE orders", "DELETE FROM orders", "VACUUM FULL orders"]:
        star.run(purge)
        order(star, 1, 30)
        run(star)
    assert star.rows("SELECT n FROM f ORDER BY 1") == [(1,), (2,), (3,), (4,)]


def test_truncate_is_a_full_refresh(star):
    star.run("TRUNCATE f, d")
    assert star.rows(CHECKPOINTS) == [(None,), (None,)]
    assert run(star) == ["a"]
    star.run("TRUNCATE f; SELECT scd_drop_flow('a_sales')")
    assert star.one("SELECT count(*) FROM pg_trigger WHERE tgrelid = 'f'::regclass") == 0


@pytest.mark.parametrize("event, expected", [
    ("CALL scd_restore('d', 0)", None),
    ("CALL scd_forget('d', '{\"k\": 1}')", None),
    ("UPDATE d SET k = 2", None),
    ("TRUNCATE d", None),
    ("DELETE FROM d; CALL scd_prune('d', now() + '1 hour')", None),
    ("""SELECT scd_alter('d', audit => false); DELETE FROM d;
        SELECT scd_alter('d', audit => true)""", None),
    ("SELECT scd_unregister('d'); DELETE FROM d;"
     "SELECT scd_register('d', '{k}', guard => 'trigger');"
     "INSERT INTO d (k, v, valid_from, is_current) VALUES (5, 'x', 'epoch', true)", None),
    ("""SELECT scd_enable_triggers('d'); SET scd.effective_time = '1970-01-01 00:00:15Z';
        UPDATE d SET v = 'b'""", "b"),
])
def test_a_flow_restates_after_any_change_of_the_dimension(star, event, expected):
    star.run("SELECT scd_drop_flow('customers')")
    star.run(event)
    assert run(star) == [expected]
    assert star.one("SELECT count(sk) FROM f") == (expected is not None)


def test_a_run_reads_only_new_rows_and_the_facts_of_changed_keys(db):
    db.run(f"""{TABLES}; {FLOWS};
        INSERT INTO log (k, v, t) SELECT k, 'a', 'epoch' FROM generate_series(1, 500) k;
        INSERT INTO orders (k, sold) SELECT mod(n, 500) + 1, now() FROM generate_series(1, 30000) n;
        CALL scd_run(); ANALYZE""")
    change(db, 7, "b", 10)
    order(db, 8, 10)
    session = db.session()
    session.run("BEGIN; CALL scd_run()")
    read = dict(session.rows(
        "SELECT relname, seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables"))
    assert 'flow "a_sales": 1 inserted, 0 restated' in session.notices
    assert session.one("SELECT count(*) FROM f JOIN d ON scd_key = sk WHERE v = 'b'") == 60
    assert read["f"] < 200 and read["orders"] < 20 and read["log"] < 20, read


def test_missing_indexes_are_named_and_cost_only_time(db):
    db.run(f"{TABLES}; DROP INDEX f_k_sold_idx; ALTER TABLE log DROP CONSTRAINT log_pkey; {FLOWS}")
    assert [notice for notice in db.notices if "will read all" in notice] == [
        'flow "a_sales" will read all of public.f after each change of public.d',
        'each run of flow "customers" will read all of public.log']
    order(db, 1, 20)
    assert run(db) == [None]
    change(db, 1, "a", 10)
    assert run(db) == ["a"]


def test_a_run_waits_out_a_swap_of_its_source(db):
    db.run(f"""{TABLES}; CREATE TABLE staged AS SELECT 1 k, 'old' v;
        SELECT scd_create_flow('snapshot', 'd', 'staged', '{{"mode": "snapshot"}}')""")
    swapper = db.session()
    swapper.run("""BEGIN; ALTER TABLE staged RENAME TO previous;
        CREATE TABLE staged AS SELECT 'new' v, 1 k""")
    with blocked(db, "CALL scd_run()"):
        swapper.run("COMMIT")
    assert db.rows("SELECT v FROM d") == [("new",)]


def test_a_source_is_followed_until_another_takes_its_name(db):
    db.run(f"""{TABLES}; CREATE SCHEMA attic; CREATE TABLE staged AS SELECT 1 k, 'a' v;
        SELECT scd_create_flow('snapshot', 'd', 'staged')""")
    for ddl, source, value in [
        ("ALTER TABLE staged RENAME TO feed", "public.feed", "a"),
        ("ALTER TABLE feed RENAME TO old; ALTER TABLE old SET SCHEMA attic", "attic.old", "a"),
        ("CREATE VIEW feed AS SELECT 1 k, 'b' v", "public.feed", "b"),
        ("ALTER VIEW feed RENAME TO staged", "public.staged", "b"),
        ("ALTER VIEW staged SET SCHEMA attic; CREATE TABLE staged AS SELECT 1 k, 'c' v",
         "public.staged", "c"),
    ]:
        db.run(f"{ddl}; CALL scd_run()")
        assert db.rows("SELECT source, v FROM scd_flows, d WHERE is_current") == [(source, value)]
    db.run("DROP TABLE staged; ALTER SCHEMA attic RENAME TO cellar")
    refused(db, "CALL scd_run()", "42P01", "public.staged")


def test_renames_are_followed_and_schemas_can_be_swapped(db):
    db.run("CREATE SCHEMA raw; SET search_path = raw, public")
    fill(db)
    db.run("""ALTER TABLE log RENAME n TO number; ALTER TABLE log RENAME t TO changed;
        ALTER TABLE d RENAME TO e;
        ALTER TABLE e SET SCHEMA public;
        ALTER SCHEMA raw RENAME TO older; ALTER SCHEMA older RENAME TO old;
        INSERT INTO old.log (k, v, changed) VALUES (1, 'b', to_timestamp(15)); CALL scd_run()""")
    assert db.one("SELECT v FROM old.f JOIN e ON scd_key = sk") == "b"
    db.run("""CREATE SCHEMA fresh; CREATE VIEW fresh.log AS TABLE old.log;
        ALTER SCHEMA fresh RENAME TO raw""")
    assert db.one("SELECT source FROM scd_flows WHERE name = 'customers'") == "raw.log"
    db.run("DROP SCHEMA old CASCADE; DROP TABLE e")
    assert db.one("SELECT count(*) FROM scd_flows") == 0


@pytest.mark.parametrize("scope", ['{"REGION": "EU"}', '[{"region": "EU"}, {"k": 7}]'])
def test_options_follow_the_renamed_columns_of_the_target(db, scope):
    db.run("""CREATE TABLE d (k int, region text, born date); SELECT scd_register('d', '{k}');
              CREATE TABLE s AS SELECT 1 AS k, 'EU' AS land, '04.03.1980' AS dob""")
    db.run("SELECT scd_create_flow('f', 'd', 's', options => %s)", f"""{{
        "scope": {scope}, "backfill": ["Born"], "formats": {{"born": "DD.MM.YYYY"}},
        "rename": {{"land": "region", "dob": "born"}}}}""")
    db.run("""INSERT INTO d (k, region, valid_from) VALUES (1, 'EU', '2024-01-01');
              ALTER TABLE d RENAME region TO area; ALTER TABLE d RENAME born TO birthday""")
    db.run("CALL scd_run()")
    assert db.rows("SELECT k, area, birthday::text FROM d") == [(1, "EU", "1980-03-04")]


def test_options_follow_a_column_that_is_renamed_on_both_sides(db):
    db.run("""CREATE TABLE d (k int, born date); SELECT scd_register('d', '{k}');
              CREATE TABLE s AS SELECT 1 AS k, '04.03.1980' AS born;
              SELECT scd_create_flow('f', 'd', 's',
                  options => '{"backfill": "{born}", "formats": {"born": "DD.MM.YYYY"}}');
              ALTER TABLE d RENAME born TO birthday; ALTER TABLE s RENAME born TO birthday""")
    db.run("CALL scd_run()")
    assert db.one("SELECT birthday::text FROM d") == "1980-03-04"


@pytest.mark.parametrize("side, other", ["ds", "sd"])
def test_a_column_that_is_renamed_on_one_side_warns(db, side, other):
    db.run("""CREATE TABLE d (k int, v text, w text); SELECT scd_register('d', '{k}');
              CREATE TABLE s (k int, v text, w text);
              SELECT scd_create_flow('f', 'd', 's', options => '{"rename": {"w": "w"}}')""")
    db.notices.clear()
    db.run(f"ALTER TABLE {side} RENAME v TO value; ALTER TABLE {other} RENAME v TO value")
    db.run(f"ALTER TABLE {side} RENAME w TO covered")
    assert db.notices == [
        f'flow "f" no longer matches column "value" of public.{side} with "v" of public.{other}']


def test_a_flow_runs_only_as_its_role(db, new_role):
    owner_name = new_role()
    owner = login(db, owner_name)
    other_name = new_role()
    other = login(db, other_name)
    fill(owner)
    order(owner, 1, 30)
    refused(db, "CALL scd_run('a_sales')", "42501", owner_name)
    refused(db, "SELECT scd_alter_flow('a_sales', after => '{}')", "42501", owner_name)
    refused(db, "CALL scd_run()", "42704", "has no flows")
    assert seen(db) == ["a"]
    for sql in ["CALL scd_run('a_sales')", "SELECT scd_drop_flow('a_sales')",
                "SELECT scd_create_flow('x', 'd', 'log')",
                "SELECT scd_schedule('a_sales', '* * * * *')",
                "DELETE FROM scd_internal.flows"]:
        refused(other, sql, "42501")
    refused(owner, "UPDATE scd_internal.flows SET owner = 'postgres'", "42501", "postgres")
    assert other.rows(CHECKPOINTS) == [(None,), (None,)]

    db.run(f"REASSIGN OWNED BY {owner_name} TO {other_name}")
    other.run("SELECT scd_alter_flow(name) FROM scd_flows")
    assert run(other) == ["a", "a"]


def test_reading_a_view_is_enough_for_its_checkpoint(db, new_role):
    name = new_role()
    owner = login(db, name)
    owner.run(TABLES)
    db.run(f"""CREATE TABLE secret (n serial, k int, sold timestamptz) PARTITION BY HASH (k);
        CREATE TABLE part PARTITION OF secret FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE VIEW inner_view AS SELECT sold, k, n AS m FROM secret WHERE k > 0;
        CREATE VIEW shown AS
            SELECT m AS n, k, sold FROM inner_view JOIN (VALUES (1)) v(k) USING (k);
        GRANT SELECT ON shown TO {name}; INSERT INTO secret (k) VALUES (1), (0), (1)""")
    owner.run("""SELECT scd_create_flow('sales', 'f', 'shown', checkpoint => 'n');
        CALL scd_run(); CALL scd_run()""")
    assert owner.rows("SELECT n FROM f ORDER BY 1") == [(1,), (3,)]
    db.run("""DELETE FROM secret; SELECT setval('secret_n_seq', 1, false);
              INSERT INTO secret (k) SELECT 1 FROM generate_series(1, 4)""")
    refused(owner, "CALL scd_run()", "55000", "set back")


@pytest.mark.parametrize("as_owner", [False, True])
def test_dump_and_restore(new_db, tmp_path, as_owner, new_role):
    db, copy = new_db(), new_db(extension=as_owner)
    name = new_role()
    owner = login(db, name)
    fill(owner)
    change(owner, 1, "b", 15)
    owner.run("ALTER TABLE log RENAME TO renamed; ALTER TABLE renamed RENAME t TO changed")
    order(owner, 1, 12)
    user = f"--username={name if as_owner else 'postgres'}"
    restored = login(copy, name)
    copy.run(f"GRANT CREATE ON DATABASE {copy.name} TO {name}")
    dump = tmp_path / "dump"
    subprocess.run(["pg_dump", user, "-Fc", "-f", dump, db.name], check=True)
    subprocess.run(["pg_restore", user, "-j2", "--no-comments", "--exit-on-error", "-d", copy.name,
                    dump], check=True)
    assert run(restored) == ["b", "a"]
    assert copy.rows(CHECKPOINTS) == [(2,), (2,)]
    restored.run("TRUNCATE f")
    assert run(restored) == ["b", "a"]


def test_pg_upgrade(cluster, newer_bindir):
    fill(cluster.connect())
    db = cluster.upgrade(newer_bindir).connect()
    change(db, 1, "b", 15)
    order(db, 1, 12)
    assert run(db) == ["b", "a"]


def test_a_crash_loses_and_repeats_nothing(cluster):
    db = cluster.connect()
    fill(db)
    change(db, 1, "b", 15)
    order(db, 1, 12)
    db.run("BEGIN; CALL scd_run()")
    cluster.connect().run("CHECKPOINT")
    cluster.kill()
    cluster.start()
    db = cluster.connect()
    assert seen(db) == ["a"]
    assert run(db) == ["b", "a"]


def test_a_run_that_is_overtaken_leaves_the_checkpoints(star):
    def arrive(key, value):
        change(star, key, value, 10)
        order(star, key, 20)

    faster = star.session()
    faster.run("BEGIN; CALL scd_run()")
    with blocked(star, "CALL scd_run()"):
        arrive(2, "b")
        faster.run("CALL scd_run()")
        arrive(3, "c")
        faster.run("COMMIT")
    assert star.rows(CHECKPOINTS) == [(2,), (2,)]
    assert run(star) == ["a", "b", "c"]


def test_racing_writers_and_runs_load_each_row_once(db):
    db.run(f"""{TABLES}; SELECT scd_unlink('f', 'sk'),
        scd_link('f', 'sk', 'd', '{{k}}', 'sold', missing => 'error');
        {FLOWS}""")

    def write(first_key):
        session = db.session()
        for key in range(first_key, first_key + 100):
            session.run("BEGIN")
            order(session, key, 20)
            change(session, key, str(key), 10)
            session.run("SELECT pg_sleep(random() / 50)")
            session.run("ROLLBACK" if key % 10 == 0 else "COMMIT")

    def keep_running(name):
        session = db.session()
        while not all(writer.done() for writer in writers):
            session.run("CALL scd_run(%s)", name)

    with ThreadPoolExecutor(5) as pool:
        writers = [pool.submit(write, first_key) for first_key in (0, 100, 200)]
        for task in writers + [pool.submit(keep_running, name) for name in (None, "a_sales")]:
            task.result()
    assert run(db) == [str(key) for key, in db.rows("SELECT k FROM orders ORDER BY n")]
    assert db.one("SELECT count(*) FROM f") == 270
    assert db.one("SELECT count(*) FROM scd_log('d')") > 3


def test_facts_follow_an_unlogged_dimension_through_a_crash(cluster):
    db = cluster.connect()
    db.run(f"{TABLES}; ALTER TABLE d SET UNLOGGED; {FLOWS}")
    fill_in_two_runs(db)
    cluster.kill()
    cluster.start()
    assert run(cluster.connect()) == ["b", "a"]


@pytest.mark.parametrize("left_out", ["d*", "d(|_scd_marks|_scd_state|_scd_log|_scd_changes)"])
def test_facts_follow_a_dimension_that_was_dumped_without_its_rows(new_db, tmp_path, left_out):
    db, copy = new_db(), new_db(extension=False)
    db.run(f"{TABLES}; {FLOWS}")
    fill_in_two_runs(db)
    dump = tmp_path / "dump"
    subprocess.run(["pg_dump", "-Fc", f"--exclude-table-data={left_out}", "-f", dump, db.name],
                   check=True)
    subprocess.run(["pg_restore", "-d", copy.name, dump], check=True)
    copy.run("SELECT scd_register('d', '{k}'); DELETE FROM log WHERE k = 2")
    assert (run(copy), copy.one("SELECT count(sk) FROM f")) == ([None, "a"], 1)


def test_registering_again_leaves_a_pruned_log_empty(star):
    star.run("CALL scd_prune('d', now() + '1 hour')")
    before = star.rows("TABLE scd_dimensions")
    star.run("SELECT scd_register('d', '{k}')")
    assert star.rows("SELECT * FROM scd_log('d')") == []
    assert star.rows("TABLE scd_dimensions") == before


def test_a_damaged_dimension_hides_no_flow(star):
    star.run("DROP TABLE d_scd_rejects")
    assert star.rows(CHECKPOINTS) == [(1,), (None,)]
    star.run("SELECT scd_register('d', '{k}')")
    assert star.rows(CHECKPOINTS) == [(1,), (1,)]


def test_a_widened_checkpoint_goes_on_once_confirmed(star):
    star.run("ALTER TABLE orders ALTER n TYPE bigint; ALTER SEQUENCE orders_n_seq AS bigint")
    order(star, 1, 30)
    refused(star, "CALL scd_run()", "55000", "scd_alter_flow")
    star.run("SELECT scd_alter_flow('a_sales', 'orders')")
    assert run(star) == ["a", "a"]


def test_flows_outlast_a_new_registration_and_follow_new_keys(star):
    star.run("SELECT scd_unregister('d')")
    refused(star, "CALL scd_run()", "55000", "scd_register")
    star.run("""ALTER TABLE d DROP scd_key; ALTER TABLE f ALTER sk TYPE bytea USING NULL;
        SELECT scd_register('d', '{k}', surrogate => 'deterministic', guard => 'trigger');
        ALTER TABLE f ADD FOREIGN KEY (sk) REFERENCES d DEFERRABLE INITIALLY DEFERRED""")
    assert run(star) == ["a"]
    change(star, 1, "a", 5)
    assert run(star) == ["a"]
    assert star.one("SELECT sk = scd_surrogate(1, to_timestamp(5)) FROM f")


SALES = "SELECT scd_create_flow('{}', 'f', 'orders', checkpoint => 'n')"


def test_a_checkpoint_belongs_to_the_table_and_its_source(star):
    star.run(f"SELECT scd_drop_flow('a_sales'); {SALES.format('x')}; {SALES.format('y')}")
    order(star, 1, 30)
    assert run(star) == ["a", "a"]
    refused(star, "CALL scd_load_facts('f', 'orders')", "55000", "again => true")
    star.run("TRUNCATE f; CALL scd_load_facts('f', 'orders')")
    refused(star, "CALL scd_load_facts('f', 'orders')", "55000", "same rows")
    refused(star, "CALL scd_load_facts('f', query => 'SELECT sold, k, n FROM orders')", "55000")
    order(star, 1, 40)
    refused(star, "CALL scd_run()", "55000", "start_after")
    star.run("SELECT scd_alter_flow('x', start_after => 2)")
    assert run(star) == ["a"] * 3
    star.run("CALL scd_load_facts('f', 'orders', again => true)")
    assert len(seen(star)) == 6


@pytest.mark.parametrize("loss", ["RENAME amount TO total", "DROP amount"])
def test_facts_are_refused_from_a_source_that_lost_a_column(star, loss):
    star.run("ALTER TABLE orders ADD amount int DEFAULT 5; ALTER TABLE f ADD amount int")
    order(star, 1, 30)
    run(star)
    star.run(f"ALTER TABLE orders {loss}")
    order(star, 1, 40)
    refused(star, "CALL scd_run()", "42703", '"amount"', "missing_columns")
    star.run("""SELECT scd_alter_flow('a_sales', options => '{"missing_columns": "null"}')""")
    run(star)
    assert star.rows("SELECT amount FROM f ORDER BY n") == [(None,), (5,), (None,)]


def test_a_flow_loads_again_what_a_rewind_forgot(star):
    change(star, 1, "b", 15)
    run(star)
    star.run("CALL scd_rewind('d', to_timestamp(12))")
    assert seen(star) == ["a"]
    assert run(star) == ["b"]
    star.run("CALL scd_rewind('d', '-infinity'); CALL scd_prune('d', audit_before => 'infinity')")
    assert run(star) == ["b"]


@pytest.mark.parametrize("rewound", ["to_timestamp(12)", "'-infinity'"])
@pytest.mark.parametrize("what", ["marks", "versions"])
def test_pruning_waits_for_the_replay_of_a_rewind(star, what, rewound):
    change(star, 1, "b", 15)
    run(star)
    star.run(f"CALL scd_rewind('d', {rewound})")
    refused(star, f"CALL scd_prune('d', {what}_before => now())", "55000", "rewind")
    star.run(f"SELECT scd_alter('d', keep_{what} => '1 day')")
    star.run("CALL scd_maintain()")
    assert run(star) == ["b"]
    star.run("CALL scd_maintain()")
    refused(star, "CALL scd_rewind('d', to_timestamp(12))", "22000", "cannot rewind")


def test_a_flow_leaves_alone_what_a_rewind_left(star):
    change(star, 1, "b", 15)
    for key in 2, 3, 4:
        change(star, key, "a", 11)
    run(star)
    star.run("""CALL scd_correct('d', '{"k": 2}', '{"v": "mended"}');
        CALL scd_forget('d', '{"k": 3}'); CALL scd_rekey('d', '{"k": 4}', '{"k": 5}');
        CALL scd_rewind('d', to_timestamp(12))""")
    change(star, 6, "late", 5)
    run(star)
    assert star.rows("SELECT k, v FROM d ORDER BY k, valid_from") == [
        (1, "a"), (1, "b"), (2, "mended"), (5, "a"), (6, "late")]


def test_a_restore_takes_back_a_rewind_and_its_replay(star):
    change(star, 1, "b", 15)
    run(star)
    star.run("""CALL scd_correct('d', '{"k": 1}', '{"v": "mended"}', to_timestamp(15))""")
    mended = star.one("SELECT scd_revision('d')")
    star.run("CALL scd_rewind('d', to_timestamp(12))")
    assert run(star) == ["b"]
    for revision, value in (mended + 1, "b"), (mended, "mended"):
        star.run("CALL scd_restore('d', %s); SELECT scd_restate('f')", revision)
        assert run(star) == [value]


@pytest.mark.parametrize("rewound", [1, 12, 99])
def test_snapshots_come_back_after_a_rewind(db, rewound):
    db.run(f"""{TABLES};
        INSERT INTO log (k, v, t) VALUES (1, 'a', to_timestamp(10)), (1, 'b', to_timestamp(15));
        SELECT scd_create_flow('flow', 'd', 'log', '{{"mode": "snapshot", "as_of_column": "t"}}',
                               checkpoint => 'n')""")
    run(db)
    db.run("CALL scd_rewind('d', to_timestamp(%s))", rewound)
    run(db)
    assert db.rows("SELECT v, extract(epoch FROM valid_to)::int FROM d ORDER BY valid_from") == [
        ("a", 15), ("b", None)]


def test_a_flow_of_periods_is_refused_until_a_rewind_is_undone(db):
    db.run(f"""{TABLES}; ALTER TABLE log ADD until timestamptz;
        INSERT INTO log (k, v, t, until) VALUES (1, 'a', to_timestamp(10), to_timestamp(15));
        SELECT scd_create_flow('flow', 'd', 'log', '{{"effective": "t", "effective_to": "until"}}',
                               checkpoint => 'n')""")
    run(db)
    db.run("CALL scd_rewind('d', to_timestamp(12))")
    refused(db, "CALL scd_run()", "55000", "periods", "scd_restore")
    db.run("CALL scd_restore('d', 1); CALL scd_run()")
    assert db.rows("SELECT extract(epoch FROM valid_to)::int FROM d") == [(15,)]


def test_a_row_that_lost_its_time_is_not_passed_over_after_a_rewind(star):
    star.run("CALL scd_rewind('d', '2024-01-01'); UPDATE log SET t = NULL")
    refused(star, "CALL scd_run()", "22004", "is null")


@pytest.mark.parametrize("purge", ["DELETE FROM orders", "TRUNCATE orders"])
def test_a_sequence_that_was_set_back_is_noticed(star, purge):
    star.run("UPDATE orders SET k = k")
    order(star, 1, 30)
    run(star)
    star.run("ALTER TABLE orders ALTER k TYPE bigint")
    run(star)
    star.run(f"{purge}; SELECT setval('orders_n_seq', 1, false)")
    for _ in range(5):
        order(star, 1, 40)
    refused(star, "CALL scd_run()", "55000", "set back")

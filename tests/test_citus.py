"""Dimensions on a Citus coordinator and two workers."""

import json
import os
import shutil
import threading
import uuid
from pathlib import Path

import psycopg
import pytest

import citus
from citus_life import Twins
from cluster import SANITIZER_REPORT, wait_until
from conftest import shared_directory
from test_stream_erasure import events_of, load

REFUSED = psycopg.errors.FeatureNotSupported
LIVES = [("int", False), ("text", False), ("composite", False), ("int", True)]
SEEDS = range(*map(int, os.environ.get("SCD_CITUS_SEEDS", "0 4").split()))


@pytest.fixture(scope="module")
def nodes():
    bindir = Path(shutil.which("initdb")).parent
    if not citus.is_installed(bindir):
        pytest.skip("this PostgreSQL has no Citus")
    for directory in shared_directory():
        started = citus.Citus(bindir, directory)
        try:
            started.start()
            yield started
        finally:
            logs = started.close()
        assert not SANITIZER_REPORT.search(logs), logs[-4000:]


@pytest.fixture
def db(nodes):
    """A connection to the coordinator, in a schema of its own."""
    db = nodes.coordinator.connect()
    db.schema = f"s{uuid.uuid4().hex[:8]}"
    db.run(f"CREATE SCHEMA {db.schema}; SET search_path = {db.schema}, public")
    yield db
    db.close()
    nodes.coordinator.connect().run(f"DROP SCHEMA {db.schema} CASCADE")


def dimension(db, how="'k'", options="type2 => '{v}'"):
    db.run(f"CREATE TABLE d (k int, v text, w text); SELECT scd_register('d', '{{k}}', {options})")
    db.run(f"SELECT scd_distribute('d', {how})")


def snapshot(db, value, day, keys=40, options=""):
    return db.one(f"""SELECT to_jsonb(r) FROM scd_apply('d', mode => 'snapshot', {options}
        query => $$SELECT generate_series(1, {keys}) k, '{value}' v, '' w$$,
        as_of => '2020-01-{day:02} UTC') r""")


def image(db, table="d"):
    return db.rows(f"SELECT x::text FROM {table} x ORDER BY 1")


def values_by_day(db):
    return db.rows("SELECT extract(day FROM valid_from)::int, v, count(*) FROM d GROUP BY 1, 2 "
                   "ORDER BY 1, 2")


def assert_sound(db, table="d"):
    assert db.rows("SELECT * FROM scd_check(%s) WHERE severity <> 'info'", table) == []
    assert db.one(f"SELECT count(DISTINCT scd_key) = count(*) FROM {table}")


@pytest.mark.parametrize("seed", SEEDS)
def test_random_lives(db, seed):
    key, is_reference = LIVES[seed % len(LIVES)]
    db.run("SET timezone = 'Asia/Kolkata'; SET datestyle = 'SQL, DMY'; SET scd.shortcuts = on")
    db.conn.adapters.register_loader("timestamptz", psycopg.types.string.TextLoader)
    twins = Twins(db, seed, key, is_reference)
    twins.live(10)
    twins.distribute()
    twins.live(6)
    if not is_reference:
        twins.split()
    twins.live(6)
    assert_sound(db, "many")
    assert db.one(f"SELECT count(DISTINCT e) = count(DISTINCT ROW({twins.key})::text) FROM many")
    if is_reference:
        assert db.one("""SELECT count(*) = 3 AND count(DISTINCT result) = 1 AND bool_and(success)
            FROM run_command_on_placements('many',
                 'SELECT md5(string_agg(x::text, '''' ORDER BY scd_key)) FROM %s x')""")


def test_a_colocated_source_stays_on_its_workers(db):
    dimension(db)
    db.run("""CREATE TABLE near (k int, v text, w text); CREATE TABLE other (LIKE near);
              SELECT create_distributed_table('near', 'k'), create_distributed_table('other', 'v');
              INSERT INTO near SELECT g, g % 3 FROM generate_series(1, 40) g;
              INSERT INTO other TABLE near""")
    plan = "SELECT plan FROM scd_apply('d', %s, dry_run => true)"
    assert db.one(plan, "near").startswith("Each shard")
    assert db.one(plan, "other").startswith("The coordinator")
    db.run("CALL scd_merge('d', 'other')")
    assert db.rows("SELECT source_rows, inserted FROM scd_apply('d', 'near')") == [(40, 0)]


def test_all_shards_or_none(db):
    dimension(db)
    snapshot(db, "a", 1)
    db.run("ALTER TABLE d ADD CHECK (k <> 7 OR v <> 'c')")
    before = image(db)
    with pytest.raises(psycopg.errors.CheckViolation):
        snapshot(db, "c", 2)
    with pytest.raises(psycopg.errors.DataException, match="lacks 20 of the 40 live keys"):
        snapshot(db, "a", 2, keys=20)
    db.run("BEGIN")
    snapshot(db, "b", 2)
    assert values_by_day(db) == [(1, "a", 40), (2, "b", 40)]
    db.run("ROLLBACK")
    assert image(db) == before
    assert_sound(db)


def test_flows_files_and_streams(db):
    dimension(db)
    db.run("""CREATE TABLE feed (n bigint GENERATED ALWAYS AS IDENTITY, doc jsonb);
              SELECT scd_create_flow('flow', 'd', 'feed',
                  '{"json_column": "doc", "envelope": "debezium"}', checkpoint => 'n')""")

    def event(op, day, lsn, **rows):
        db.run("INSERT INTO feed (doc) VALUES (%s)", json.dumps({"op": op, **rows, "source": {
            "connector": "postgresql", "lsn": lsn, "ts_ms": 1577750400000 + day * 86400000}}))

    for k in range(8):
        event("c", 1, k + 1, after={"k": k, "v": "a", "w": None})
    db.run("CALL scd_run('flow')")
    first = db.one("SELECT scd_revision('d')")
    event("u", 5, 20, after={"k": 1, "v": "b", "w": None})
    event("d", 5, 21, before={"k": 2})
    db.run("CALL scd_run('flow')")
    event("u", 3, 15, after={"k": 1, "v": "c", "w": None})
    for _ in range(2):
        db.run("CALL scd_run('flow')")
        assert values_by_day(db) == [(1, "a", 8), (3, "c", 1), (5, "b", 1)]
        assert db.one("SELECT count(*) FROM d WHERE is_current") == 7
        db.run("CALL scd_restore('d', %s)", first)
    db.run("CALL scd_run('flow')")
    db.run("CALL scd_rewind('d', '2020-01-04'); CALL scd_run('flow')")
    assert values_by_day(db) == [(1, "a", 8), (3, "c", 1), (5, "b", 1)]
    db.run("CALL scd_restore('d', %s)", first)
    event("t", 6, 30)
    with pytest.raises(REFUSED, match="a truncation in a stream"):
        db.run("CALL scd_run('flow')")
    db.run("CALL scd_merge('d', content => %s, as_of => '2020-01-09')", b"k,v,w\n9,f,\n")
    assert values_by_day(db) == [(1, "a", 8), (9, "f", 1)]


def test_a_checkpoint_on_a_distributed_source_is_refused(db):
    db.run("""CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}');
              CREATE TABLE feed (n bigserial, k int, v text);
              SELECT scd_create_flow('flow', 'd', 'feed', checkpoint => 'n')""")
    db.run("SELECT create_distributed_table('feed', 'k'); INSERT INTO feed (k) VALUES (1)")
    with pytest.raises(REFUSED, match="cannot be a checkpoint"):
        db.run("CALL scd_run('flow')")


def test_citus_takes_over_no_local_table(db):
    db.run("""CREATE TABLE r (a int PRIMARY KEY); SELECT create_reference_table('r');
              CREATE TABLE d (k int, a int); SELECT scd_register('d', '{k}');
              CREATE TABLE f (k int, a int, sk bigint); SELECT scd_link('f', 'sk', 'd', '{k}');
              CREATE TABLE live (k int PRIMARY KEY, a int); SELECT scd_track('live')""")
    for command in ["SELECT citus_add_local_table_to_metadata('d')",
                    "CREATE TABLE both_ (a int REFERENCES r, sk bigint REFERENCES d)",
                    *[f"ALTER TABLE {t} ADD FOREIGN KEY (a) REFERENCES r"
                      for t in ("d", "f", "live")]]:
        with pytest.raises(REFUSED, match="would take over"):
            db.run(command)
    db.run("""SET citus.enable_local_reference_table_foreign_keys = off;
              ALTER TABLE d ADD FOREIGN KEY (a) REFERENCES r; INSERT INTO live VALUES (1, 1);
              ALTER TABLE d RENAME TO d_20240101; ALTER TABLE d_20240101 RENAME TO d;
              CALL scd_merge('d', query => 'SELECT 1 k, NULL::int a')""")
    assert_sound(db)


def test_the_rest_is_refused(db):
    dimension(db, options="surrogate => 'deterministic'")
    snapshot(db, "a", 1)
    before = image(db)
    db.run("CREATE TABLE live (k int PRIMARY KEY, v text, w text)")
    for command in ["UPDATE d SET v = 'z'", "DELETE FROM d WHERE k = 1", "TRUNCATE d",
                    "INSERT INTO d (k, valid_from, scd_key) VALUES (0, now(), '')",
                    "SELECT scd_enable_triggers('d')", "SELECT scd_create_views('d')",
                    "SELECT scd_unregister('d')", """SELECT scd_reserve('d', '{"k": 0}')""",
                    """CALL scd_rekey('d', '{"k": 1}', '{"k": 0}')""",
                    "CALL scd_prune('d', versions_before => now())",
                    "ALTER TABLE d ADD n serial", "ALTER TABLE d ALTER scd_key TYPE bytea",
                    "SELECT undistribute_table('d')",
                    "SELECT undistribute_table('d_scd_shard_marks')",
                    "SELECT alter_distributed_table('d', shard_count => 2, "
                    "cascade_to_colocated => false)"]:
        with pytest.raises(REFUSED):
            db.run(command)
            pytest.fail(command)
    assert image(db) == before
    assert_sound(db)
    db.run("SELECT scd_unregister('d', purge => true)")
    assert db.run("UPDATE d SET v = 'z'").rowcount == 40
    assert db.rows("SELECT tablename FROM pg_tables WHERE tablename LIKE 'd\\_%'") == []


def test_schema_changes(db):
    dimension(db)
    first = snapshot(db, "a", 1)["revision"]
    for change in ("ADD x int DEFAULT 5", "RENAME v TO u", "DROP w", "ALTER x TYPE bigint",
                   "RENAME TO e"):
        db.run(f"ALTER TABLE d {change}")
    db.run("""CALL scd_merge('e', query => 'SELECT 1 k, ''b'' u, 6 x, 7 y', new_columns => 'add',
                             as_of => '2020-01-02')""")
    db.run("""SELECT scd_alter('e', derived => '{"n": "version"}')""")
    key = "SELECT u, x, y, n FROM e WHERE k = 1 ORDER BY valid_from"
    assert db.rows(key) == [("a", 5, None, 1), ("b", 6, 7, 2)]
    db.run("CALL scd_restore('e', %s)", first)
    assert db.rows(key) == [("a", 5, None, 1)]
    db.run("SELECT scd_alter('e', guard => 'trigger'), scd_alter('e', guard => 'exclusion')")
    assert_sound(db, "e")
    db.run("DROP TABLE e")
    assert db.rows("SELECT tablename FROM pg_tables WHERE schemaname = %s", db.schema) == []


def test_rights(db):
    owner, reader = f"{db.schema}_owner", f"{db.schema}_reader"
    db.run(f"""CREATE ROLE {owner} LOGIN; CREATE ROLE {reader} LOGIN;
               GRANT ALL ON SCHEMA {db.schema} TO PUBLIC; SET ROLE {owner}""")
    dimension(db, options="guard => 'trigger'")
    snapshot(db, "a", 1)
    db.run(f"GRANT ALL ON ALL TABLES IN SCHEMA {db.schema} TO {reader}; SET ROLE {reader}")
    assert db.one("SELECT count(*) FROM scd_as_of(NULL::d, now())") == 40
    assert db.one("SELECT count(*) FROM d_scd_shard_changes") == 0
    with pytest.raises(REFUSED, match="only its owner"):
        snapshot(db, "b", 2)
    db.run("RESET ROLE")
    db.run(f"ALTER TABLE d OWNER TO {reader}")
    db.run(f"SET ROLE {reader}")
    assert snapshot(db, "b", 2)["inserted"] == 40


def test_erasure_leaves_no_trace(db, nodes):
    db.run("CREATE TABLE d (k text, v text, n int); SELECT scd_register('d', '{k}')")
    db.run("CREATE TABLE s (k text, v text, n text); SELECT create_distributed_table('s', 'k')")
    db.run("INSERT INTO s VALUES ('secret key', 'secret 1', '1'), ('other', 'plain', '1')")
    db.run("CALL scd_merge('d', 's')")
    db.run("SELECT scd_distribute('d', 'k')")
    db.run("SET scd.comment = 'secret 2'; UPDATE s SET v = 'secret 3' WHERE k <> 'other'")
    db.run("CALL scd_merge('d', 's'); SET scd.comment = 'stays'")
    db.run("CALL scd_merge('d', query => $$SELECT 'other' k, 'b' v, 2 n$$); RESET scd.comment")
    db.run("UPDATE s SET n = 'secret 4' WHERE k <> 'other'")
    for source in ("'s'", "query => 'TABLE s'"):
        db.run(f"CALL scd_merge('d', {source}, on_error => 'reject')")
    assert db.one("SELECT count(*) FROM scd_rejects('d')") == 2
    db.run("""DROP TABLE s; CALL scd_forget('d', '{"k": "secret key"}')""")
    db.run("SET citus.enable_ddl_propagation = off")
    assert db.one("SELECT count(*) FROM d") == 3
    dump = nodes.coordinator.tool("pg_dump", "--username=postgres", "--schema", db.schema,
                                  "postgres")
    assert "secret" not in dump and "plain" in dump and "stays" in dump
    with pytest.raises(psycopg.errors.NoDataFound):
        db.run("""CALL scd_forget('d', '{"k": "secret key"}')""")


@pytest.mark.parametrize("key, how, spread_by, copy", [
    ("int", "'k'", "k", None), ("text", "'k'", "k", None), ("text", "NULL", "n", '{"v": "v"}')])
def test_links(db, key, how, spread_by, copy):
    db.run(f"CREATE TABLE d (k {key}, v text, w text)")
    db.run(f"SELECT scd_register('d', '{{k}}'), scd_distribute('d', {how})")
    for table in ("f", "sales"):
        db.run(f"CREATE TABLE {table} (n int, k {key}, t date, v text, sk bigint)")
        db.run(f"SELECT create_distributed_table('{table}', '{spread_by}')")
    db.run("SELECT scd_link('f', 'sk', 'd', '{k}', at => 't', copy => %s)", copy)

    def versions():
        assert db.rows("SELECT * FROM scd_check('f') WHERE severity = 'error'") == []
        assert not copy or db.rows("SELECT 1 FROM f LEFT JOIN d ON scd_key = sk "
                                   "WHERE f.v IS DISTINCT FROM d.v") == []
        return db.rows("SELECT extract(day FROM t)::int, d.v, count(*) FROM f LEFT JOIN d "
                       "ON d.k = f.k AND scd_key = sk GROUP BY 1, 2 ORDER BY 1, 2")

    first = snapshot(db, "a", 3, keys=9)["revision"]
    rows = f"SELECT g n, g::{key} k, date '2020-01-0%s' t FROM generate_series(1, 10) g"
    db.run(f"INSERT INTO sales {rows % 1}")
    db.run("CALL scd_load_facts('f', 'sales')")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="same rows"):
        db.run("CALL scd_load_facts('f', 'sales')")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="same rows"):
        db.run("CALL scd_load_facts('f', query => 'SELECT * FROM sales WHERE n > 5')")
    db.run("CALL scd_load_facts('f', query => %s)", rows % 7)
    loaded = [(1, "a", 9), (1, None, 1), (7, "a", 9), (7, None, 1)]
    assert versions() == loaded
    snapshot(db, "b", 5, keys=10)
    assert versions() == [(1, "a", 9), (1, "b", 1), (7, "b", 10)]
    db.run("""CALL scd_correct('d', '{"k": 1}', '{"v": "c"}', '2020-01-06')""")
    assert versions() == [(1, "a", 9), (1, "b", 1), (7, "b", 9), (7, "c", 1)]
    db.run("CALL scd_restore('d', %s)", first)
    assert versions() == loaded
    db.run("UPDATE f SET sk = NULL")
    assert db.rows("SELECT problem FROM scd_check('f') WHERE severity = 'error'") == [
        ("stale_link",)]
    assert db.one("SELECT scd_restate('f')") == 18
    db.run("""CALL scd_forget('d', '{"k": 2}')""")
    assert db.one("SELECT count(sk) FROM f") == 16

    db.run(f"""CREATE TABLE feed (n serial, k {key}, t date); INSERT INTO feed {rows % 9};
               SELECT setval('feed_n_seq', 10)""")
    db.run("SELECT scd_create_flow(%s, 'f', 'feed', checkpoint => 'n', start_after => 0)",
           db.schema)
    db.run("CALL scd_run(%s)", db.schema)
    assert versions()[-2:] == [(9, "a", 8), (9, None, 2)]
    db.run("TRUNCATE f")
    db.run("CALL scd_run(%s)", db.schema)
    assert versions() == [(9, "a", 8), (9, None, 2)]
    db.run("SELECT scd_drop_flow(%s)", db.schema)
    db.run("CREATE TABLE local (LIKE f)")
    with pytest.raises(REFUSED, match="the facts are not"):
        db.run("SELECT scd_link('local', 'sk', 'd', '{k}')")


def test_a_prune(db):
    dimension(db)
    for day, value in enumerate("aab", 1):
        snapshot(db, value, day)
    db.run("CALL scd_prune('d', audit_before => now(), marks_before => '2020-01-03')")
    assert db.one("SELECT count(*) FROM d_scd_shard_changes") == 0
    with pytest.raises(psycopg.errors.DataException, match="scd_prune"):
        snapshot(db, "c", 2)
    assert snapshot(db, "c", 4)["inserted"] == 40
    assert_sound(db)


def in_background(work):
    outcome = []

    def run():
        try:
            outcome.append(work())
        except psycopg.Error as error:
            outcome.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    return lambda: thread.join() or outcome[0]


def test_a_worker_dies_before_prepare(db, nodes):
    dimension(db)
    snapshot(db, "a", 1)
    db.run("BEGIN")
    snapshot(db, "b", 2)
    nodes.workers[0].kill()
    with pytest.raises(psycopg.Error):
        db.run("COMMIT")
    nodes.workers[0].start()
    db.run("SELECT recover_prepared_transactions()")
    assert values_by_day(db) == [(1, "a", 40)]
    assert snapshot(db, "b", 2)["inserted"] == 40
    assert_sound(db)


def test_a_worker_dies_after_prepare(db, nodes):
    """The coordinator waits for a standby that is not there, after it has committed."""
    dimension(db)
    first = snapshot(db, "a", 1)["revision"]
    admin = nodes.coordinator.connect()
    admin.run("SET synchronous_commit = local")

    def expect_standby(name):
        admin.run(f"ALTER SYSTEM SET synchronous_standby_names = '{name}'")
        nodes.coordinator.tool("pg_ctl", "reload")

    expect_standby("absent")
    try:
        # The checkpointer tells the others of the setting.
        admin.run("CHECKPOINT")
        finish = in_background(lambda: snapshot(db, "b", 2))
        wait_until(lambda: admin.rows("SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep' "
                                      "AND pid = %s", db.conn.info.backend_pid))
        nodes.workers[0].kill()
    finally:
        expect_standby("")
    assert finish()["inserted"] == 40
    nodes.workers[0].start()
    worker = nodes.workers[0].connect()
    assert worker.one("SELECT count(*) FROM pg_prepared_xacts") > 0
    reader = db.session()
    feed = in_background(lambda: reader.one(
        f"SELECT count(*) FROM scd_changes('{db.schema}.d', {first + 1}) "
        "WHERE change_type = 'insert'"))
    wait_until(lambda: worker.rows("SELECT FROM pg_locks WHERE NOT granted"))
    admin.run("SELECT recover_prepared_transactions()")
    assert feed() == 40
    assert values_by_day(db) == [(1, "a", 40), (2, "b", 40)]
    assert_sound(db)


def first_shard(db):
    return db.one("SELECT min(shardid) FROM pg_dist_shard WHERE logicalrelid = 'd'::regclass")


@pytest.mark.parametrize("mode", ["block_writes", "force_logical"])
def test_a_shard_moves_during_loads(db, nodes, mode):
    dimension(db)
    first = snapshot(db, "a", 1)["revision"]
    shard = first_shard(db)
    source = nodes.holder(db, shard)
    (target,) = set(nodes.workers) - {source}
    mover = db.session()
    finish = in_background(lambda: mover.run(
        "SELECT citus_move_shard_placement(%s, %s, %s, %s, %s, %s)",
        shard, *nodes.address(source), *nodes.address(target), mode))
    for day in range(2, 12):
        assert snapshot(db, day, day)["inserted"] == 40
    assert not isinstance(finish(), Exception) and nodes.holder(db, shard) is target
    assert values_by_day(db) == [(1, "a", 40)] + [(day, str(day), 40) for day in range(2, 12)]
    with pytest.raises(REFUSED):
        db.run("DELETE FROM d WHERE get_shard_id_for_distribution_column('d', 1) > 0 AND k = 1")
    db.run("CALL scd_restore('d', %s)", first)
    assert values_by_day(db) == [(1, "a", 40)]
    assert_sound(db)


def test_a_restore_takes_up_a_tenant_that_only_the_audit_has(db):
    db.run("""CREATE TABLE d (k text, v text); SELECT scd_register('d', '{k}', scd_type => 1);
              INSERT INTO d (k, v) SELECT E'{\\t"' || g, 'a' FROM generate_series(1, 50) g""")
    before = image(db)
    db.run("DELETE FROM d WHERE k ~ '7$'")
    db.run("""SELECT scd_distribute('d', 'k'); CREATE TABLE f (k text);
              SELECT create_distributed_table('f', 'k'); INSERT INTO f VALUES (E'{\\t"7')""")
    db.run("SELECT isolate_tenant_to_new_shard('f', %s::text, 'CASCADE', 'block_writes')", '{\t"7')
    with pytest.raises(psycopg.errors.SerializationFailure, match="was split"):
        db.run("SELECT scd_changes('d', 1)")
    db.run("CALL scd_restore('d', 1)")
    assert image(db) == before


def test_packed_marks_come_along(db):
    load = """CALL scd_merge('d', effective => 't', query => format(
              'SELECT generate_series(1, 40) k, %%L v, date %%L t', %s::text, %s::text))"""
    db.run("CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}')")
    db.run("SET scd.shortcuts = on")
    for day in "159":
        db.run(load, "a", f"2020-01-0{day}")
    db.run("CALL scd_rewind('d', '2020-01-07')")
    assert db.one("SELECT count(*) FROM d_scd_marks") == 0
    db.run("SELECT scd_distribute('d', 'k')")
    for revision, late, next_day in [(1, 3, None), (2, 3, 5), (2, 7, None), (3, 7, 9),
                                     (4, 7, None)]:
        db.run("CALL scd_restore('d', %s)", revision)
        db.run(load, "b", f"2020-01-0{late}")
        assert values_by_day(db)[1:] == [(late, "b", 40)] + [(next_day, "a", 40)] * bool(next_day)


@pytest.mark.parametrize("split", [
    "citus_split_shard_by_split_points({shard}, '{{-1700000000}}', ARRAY(SELECT nodeid FROM "
    "pg_dist_node WHERE groupid > 0), 'block_writes')",
    "isolate_tenant_to_new_shard('d', 30000, 'CASCADE', 'block_writes')"])
def test_a_split(db, split):
    dimension(db)
    load = """CALL scd_merge('d', mode => 'snapshot', as_of => %s, query => format(
              'SELECT generate_series(29961, 30000) k, %%L v, 1 w', %s::text))"""
    db.run(load, "2020-01-01", "a")
    db.run(load, "2020-01-09", "a")
    db.run("SELECT " + split.format(shard=first_shard(db)))
    assert db.rows("SELECT problem FROM scd_check('d')") == [("shards_unchecked",)]
    # Each part must still know of the second snapshot.
    db.run(load, "2020-01-05", "b")
    assert values_by_day(db) == [(1, "a", 40), (5, "b", 40), (9, "a", 40)]
    db.run("CALL scd_restore('d', 1)")
    db.run(load, "2020-01-05", "b")
    assert values_by_day(db) == [(1, "a", 40), (5, "b", 40)]
    db.run("""CALL scd_forget('d', '{"k": 29999}')""")
    if "isolate" in split:
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="to itself"):
            db.run("""CALL scd_forget('d', '{"k": 30000}')""")
    assert db.one("SELECT count(DISTINCT k) FROM d") == 39
    assert_sound(db)


def test_a_change_of_key_comes_along(db):
    db.run("""CREATE TABLE d (k text, v text, n int); SELECT scd_register('d', '{k}');
              INSERT INTO d (k, v) SELECT 'old ' || g, 'of ' || g FROM generate_series(1, 8) g""")
    before = image(db)
    for n in range(1, 9):
        db.run(f"""CALL scd_rekey('d', '{{"k": "old {n}"}}', '{{"k": "new {n}"}}')""")
    db.run("SELECT scd_distribute('d', 'k')")
    assert image(db, "scd_at_revision(NULL::d, 1)") == before
    db.run("""CALL scd_merge('d', on_error => 'reject', query => $$
              VALUES ('old 1', 'heir', '1') UNION SELECT 'old 1', 'heir', 'bad'$$,
              rename => '{"column1": "k", "column2": "v", "column3": "n"}')""")
    db.run("""CALL scd_forget('d', '{"k": "new 1"}')""")
    assert db.one("SELECT count(*) FROM scd_rejects('d')") == 1
    db.run("""CREATE TABLE f (k text, sk bigint); SELECT create_distributed_table('f', 'k');
              SELECT scd_link('f', 'sk', 'd', '{k}')""")
    with pytest.raises(REFUSED, match="past the change of key"):
        db.run("CALL scd_restore('d', 1)")
    db.run("DROP TABLE f")
    db.run("CALL scd_restore('d', 1)")
    assert image(db) == [row for row in before if "old 1" not in row[0]]
    assert_sound(db)

    # The former keys outlast a prune.
    db.run("CALL scd_prune('d', audit_before => now())")
    former = "SELECT count(*) FROM d_scd_shard_changes WHERE lines ~ 'new 2'"
    assert db.one(former) == 4
    db.run("""CALL scd_forget('d', '{"k": "old 2"}')""")
    assert db.one(former) == 0


def test_what_the_audit_cannot_carry_is_refused(db):
    db.run("""CREATE TABLE d (k int, v int, w int); SELECT scd_register('d', '{v}');
              INSERT INTO d (k, v) SELECT g, g FROM generate_series(1, 8) g""")
    db.run("SELECT scd_unregister('d')")
    db.run("SELECT scd_register('d', '{k, v}')")
    with pytest.raises(REFUSED, match='column "k" was no part of the key'):
        db.run("SELECT scd_distribute('d', 'k')")
    db.run("SELECT scd_distribute('d', 'v')")
    retype = "ALTER TABLE d ALTER w TYPE smallint"
    with pytest.raises(REFUSED, match="scd_prune"):
        db.run(retype)
    assert db.one("SELECT count(*) FROM scd_at_revision(NULL::d, 1)") == 8
    db.run("CALL scd_prune('d', audit_before => now())")
    db.run(retype)
    db.run("CALL scd_merge('d', query => $$SELECT 1 k, 1 v, 5 w$$)")
    assert db.one("SELECT count(*) FROM scd_changes('d', scd_revision('d'))") == 3
    assert_sound(db)


def test_an_incomplete_audit_is_not_shared_out(db):
    dimension(db)
    snapshot(db, "a", 1)
    db.run("DELETE FROM d_scd_shard_changes")
    db.run("SELECT isolate_tenant_to_new_shard('d', 7, 'CASCADE', 'block_writes')")
    with pytest.raises(psycopg.DataError, match="revision 1 .* incomplete"):
        snapshot(db, "b", 2)
    db.run("CALL scd_prune('d', audit_before => now())")
    snapshot(db, "b", 2)
    assert values_by_day(db) == [(1, "a", 40), (2, "b", 40)]


def test_packs_of_a_former_key_type_are_not_distributed(db):
    db.run("CREATE TABLE d (k text, v text); SELECT scd_register('d', '{k}')")
    db.run("SET scd.shortcuts = on")
    for day in "15":
        db.run("CALL scd_merge('d', effective => 't', query => %s)",
               f"SELECT 'c' || generate_series(1, 40) k, 'a' v, date '2020-01-0{day}' t")
    db.run("CALL scd_rewind('d', '2020-01-03')")
    db.run("ALTER TABLE d ALTER k TYPE int USING substr(k, 2)::int")
    with pytest.raises(REFUSED, match="packed marks that today's key does not fit"):
        db.run("SELECT scd_distribute('d', 'k')")
    db.run("CALL scd_prune('d', audit_before => now())")
    db.run("SELECT scd_distribute('d', 'k')")
    assert_sound(db)


def test_large_revisions_and_checkpoints_come_along(db):
    db.run("""CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}');
              CREATE TABLE feed (n serial, k int, v text);
              SELECT scd_create_flow(current_schema, 'd', 'feed', checkpoint => 'n')""")
    for value in "ab":
        db.run("INSERT INTO feed (k, v) SELECT generate_series(1, 2000), repeat(%s, 200)", value)
        db.run("CALL scd_run(current_schema)")
    feed = "SELECT md5(string_agg(x::text, '' ORDER BY x::text)) FROM scd_changes('d', 1) x"
    before, last = db.one(feed), image(db)
    db.run("SELECT scd_distribute('d', 'k')")
    assert db.one(feed) == before
    assert db.one("SELECT count(*) FROM d_scd_changes WHERE lines !~ 'checkpoint:'") == 0
    db.run("CALL scd_restore('d', 1)")
    assert db.rows("SELECT left(v, 1), count(*) FROM d GROUP BY 1") == [("a", 2000)]
    db.run("CALL scd_run(current_schema)")
    assert db.one("SELECT count(*) FROM d") == len(last)
    assert_sound(db)


def test_erasure_keeps_the_scopes_of_others(db):
    db.run("""CREATE TABLE d (r text, k int, v text);
              SELECT scd_register('d', '{r, k}'), scd_distribute('d', 'k')""")
    load = """CALL scd_merge('d', mode => 'snapshot', scope => jsonb_build_object('r', %s::text),
              as_of => %s,
              query => format('SELECT %%L r, g k, 1 v FROM %%s g', %s::text, %s::text))"""
    db.run(load, "shared", "2020-01-09", "shared", "generate_series(1, 2)")
    for day in ("2020-01-08", "2020-01-09"):
        db.run(load, "secret", day, "secret", "generate_series(1, 1)")
    for region in ("shared", "secret"):
        db.run("CALL scd_forget('d', %s)", json.dumps({"r": region, "k": 1}))
    for table in ("log", "shard_log", "shard_state", "shard_changes"):
        assert db.rows(f"SELECT x::text FROM d_scd_{table} x WHERE x::text ~ 'secret'") == []
    # Each shard must still know that the snapshot lacked these.
    db.run("""CALL scd_merge('d', as_of => '2020-01-01',
              query => $$SELECT 'shared' r, generate_series(3, 30) k, 1 v$$)""")
    assert db.rows("SELECT k FROM d WHERE is_current") == [(2,)]


@pytest.mark.parametrize("spread", ["create_distributed_table('s', 'k')",
                                    "create_reference_table('s')"])
def test_local_facts_from_a_table_of_citus(db, spread):
    db.run(f"""CREATE TABLE d (k int, v text); SELECT scd_register('d', '{{k}}');
               INSERT INTO d (k) VALUES (1), (2);
               CREATE TABLE f (k int, n int, sk bigint); SELECT scd_link('f', 'sk', 'd', '{{k}}');
               CREATE TABLE s (k int, n text); SELECT {spread}""")
    for n, on_error in enumerate(["abort", "abort", "reject", "reject"]):
        db.run("DELETE FROM s; INSERT INTO s VALUES (1, %s), (2, '0')", n)
        db.run("CALL scd_load_facts('f', 's', on_error => %s, reject_when => 'k < 0')", on_error)
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="same rows"):
            db.run("CALL scd_load_facts('f', 's', on_error => %s)", on_error)
    assert db.rows("SELECT count(sk), sum(n) FROM f") == [(8, 6)]


def test_a_dump(db, nodes):
    twins = Twins(db, 1, "composite")
    twins.live(5)
    twins.distribute()
    for step in (twins.load, twins.load, twins.touch, twins.restore):
        step()
        twins.compare()
    nodes.coordinator.tool("pg_dump", "--username=postgres", "--format=custom", "--file=d.dump",
                           "--schema", db.schema, "postgres")
    copy = twins.db = nodes.create(db.schema)
    copy.run("CREATE EXTENSION btree_gist")
    nodes.coordinator.tool("pg_restore", "--username=postgres", "--exit-on-error",
                           "--dbname", db.schema, "d.dump")
    copy.run(f"SET search_path = {db.schema}, public")
    twins.each("SELECT scd_reattach('@')")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="no longer distributed"):
        copy.run("CALL scd_compact('many')")
    copy.run("SELECT scd_distribute('many', 'region', 3)")
    assert image(copy, "many") == image(db, "many")
    twins.compare_past(twins.revisions)
    for step in (twins.restore, twins.stream, twins.erase, twins.restore):
        step()
        twins.compare()
    assert_sound(copy, "many")


def test_an_erasure_refuses_a_key_that_a_stream_changed(db):
    db.run("CREATE TABLE d (k text, v text); SELECT scd_register('d', '{k}')")
    db.run("SELECT scd_distribute('d', 'k')")
    load(db, "postgresql", list(events_of("postgresql", [(1, None, "a", "v"), (2, "a", "b", "v")])))
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="which versions"):
        db.run("""CALL scd_forget('d', '{"k": "b"}')""")
    db.run("""CALL scd_forget('d', '{"k": "b"}', whole_key => true)""")
    db.run("""CALL scd_forget('d', '{"k": "a"}')""")
    assert db.rows("TABLE d") == []
    assert db.rows("SELECT lines FROM d_scd_changes WHERE relation = 'h' AND lines <> ''") == []

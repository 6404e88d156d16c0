"""The log of runs, scd_status and retention, as a DBA uses them."""

import itertools
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cluster import SCRIPTS, wait_until
from database import Database
from star_schema import login, refused

OPERATIONS = Path(__file__).resolve().parent.parent / "docs" / "operations.md"
SETUP = """
    CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}');
    CREATE TABLE s (id serial PRIMARY KEY, k int, v text, at timestamptz DEFAULT '2020-01-01');
    SELECT scd_create_flow('c', 'd', 's', '{"effective": "at"}', checkpoint => 'id')"""
BAD_ROW = "INSERT INTO s (v) VALUES ('no key')"
RUNS = "SELECT flow, status, source_rows, rejected, sqlstate FROM scd_runs ORDER BY started_at, 1"
FAILED = ("c", "failed", None, None, "23502")


@pytest.fixture
def failing(db):
    db.run(f"{SETUP}; {BAD_ROW}")
    return db


def test_a_failure_is_raised_whole_and_remembered(failing):
    error = refused(failing, "CALL scd_run()", "23502", 'flow "c"', "id = 1")
    assert error.message_hint
    assert "id = 1" in failing.one("SELECT message FROM scd_runs")
    failing.run("""SELECT scd_alter_flow('c', options => '{"on_error": "reject"}');
        INSERT INTO s (k) VALUES (1)""")
    failing.run("CALL scd_run('c')")
    assert failing.rows(RUNS) == [FAILED, ("c", "succeeded", 2, 1, None)]
    assert failing.rows("""SELECT last_failure_at < last_load_at, revision = scd_revision('d'),
        versions, rejects, least(table_bytes, marks_bytes, audit_bytes) > 0 FROM scd_status""") == [
        (True, True, 1, 1, True)]
    failing.run("SELECT scd_drop_flow('c')")
    assert failing.rows("TABLE scd_internal.runs") == []


def test_a_failure_commits_nothing_of_its_caller(failing):
    work = "INSERT INTO s (k) VALUES (2); CALL scd_run()"
    refused(failing, work, "23502")
    failing.run(f"DO 'BEGIN {work}; EXCEPTION WHEN not_null_violation THEN NULL; END'")
    assert failing.rows(RUNS) == []
    refused(failing, f"DO 'BEGIN {work}; END'", "23502")
    assert failing.rows(RUNS) == [FAILED] and failing.one("SELECT count(*) FROM s") == 1
    failing.run("SET default_transaction_read_only = on")
    refused(failing, "CALL scd_run()", "25006", 'flow "c"')


def test_a_cancel_fails_every_flow_of_the_run(db):
    db.run(f"{SETUP}; SELECT scd_create_flow('e', 'd', 's', after => '{{c}}')")
    holder = db.session()
    holder.run("BEGIN; LOCK s")
    with ThreadPoolExecutor() as pool:
        run = pool.submit(refused, db, "CALL scd_run('e')", "57014")
        wait_until(lambda: holder.rows(
            "SELECT FROM pg_locks WHERE relation = 's'::regclass AND NOT granted"))
        db.conn.cancel()
        run.result()
    assert db.rows("SELECT flow, sqlstate FROM scd_runs ORDER BY 1") == [
        ("c", "57014"), ("e", "57014")]


def test_rejected_facts_are_counted(db):
    db.run(f"""{SETUP}; CREATE TABLE f (k int CHECK (k > 0), at timestamptz, sk bigint);
        SELECT scd_link('f', 'sk', 'd', '{{k}}', 'at'); INSERT INTO s (k) VALUES (1), (-1), (-2);
        SELECT scd_create_flow('f', 'f', 's', '{{"on_error": "reject"}}', checkpoint => 'id')""")
    db.run("CALL scd_run()")
    assert db.rows(RUNS) == [("c", "succeeded", 3, 0, None), ("f", "succeeded", 3, 2, None)]


def test_the_log_is_bounded_and_keeps_old_failures(failing):
    refused(failing, "CALL scd_run()", "23502")
    failing.run("""DELETE FROM s; INSERT INTO scd_internal.runs
        SELECT 'c', now() + n * interval '1 us', now() FROM generate_series(1, 100) n""")
    failing.run("CALL scd_run()")
    assert failing.rows("SELECT status, count(*) FROM scd_runs GROUP BY 1 ORDER BY 1") == [
        ("failed", 1), ("succeeded", 100)]


def test_who_sees_what(db, new_role):
    owner, stranger, monitor = (login(db, new_role()) for _ in range(3))
    db.run(f"GRANT pg_monitor TO {monitor.parameters['user']}")
    owner.run(f"{SETUP}; {BAD_ROW}")
    refused(owner, "CALL scd_run()", "23502")
    for role, runs, statuses in (owner, [(True,)], 1), (stranger, [], 0), (monitor, [(False,)], 1):
        assert role.rows("SELECT message IS NOT NULL FROM scd_runs") == runs
        assert role.one("SELECT count(revision) FROM scd_status") == statuses
        assert role.one("SELECT count(*) FROM scd_internal.runs") == (role is owner)
    owner.run("DROP TABLE d_scd_log")
    assert monitor.rows("SELECT dimension::text, revision FROM scd_status") == [("d", None)]


def test_the_alerts_of_the_manual(failing):
    section = OPERATIONS.read_text().split("\n## Monitoring\n")[1].split("\n## ")[0]
    failed, stale, growing = re.findall(r"^SELECT .*?;", section, re.M | re.S)
    refused(failing, "CALL scd_run()", "23502")
    assert [len(failing.rows(query)) for query in (failed, stale, growing)] == [1, 1, 0]
    failing.run("UPDATE s SET k = 1")
    failing.run("CALL scd_run()")
    assert failing.rows(failed) == failing.rows(stale) == []


@pytest.mark.parametrize("workers", ["off", "on"])
def test_a_failure_under_pg_cron(cluster, workers):
    if not cluster.connect().rows("SELECT FROM pg_available_extensions WHERE name = 'pg_cron'"):
        pytest.skip("this PostgreSQL has no pg_cron")
    cluster.restart(shared_preload_libraries="pg_cron", **{
        "cron.host": cluster.directory, "cron.use_background_workers": workers})
    cluster.connect().run(
        f"CREATE EXTENSION pg_cron; {SETUP}; {BAD_ROW}; SELECT scd_schedule('c', '@reboot')")
    cluster.restart()
    db = cluster.connect()
    failures = "SELECT return_message FROM cron.job_run_details WHERE status = 'failed'"
    wait_until(lambda: db.rows(failures))
    assert 'flow "c"' in db.one(failures)
    assert db.rows(RUNS) == [FAILED]


def test_a_failure_behind_pgbouncer(failing, server_dir):
    server_dir.chmod(0o777)
    (server_dir / "users").write_text('"postgres" ""\n')
    (server_dir / "ini").write_text(f"""[databases]
* = host={os.environ["PGHOST"]} port={os.environ["PGPORT"]}
[pgbouncer]
unix_socket_dir = {server_dir}
listen_port = {os.environ["PGPORT"]}
pidfile = {server_dir}/pid
auth_type = trust
auth_file = {server_dir}/users
pool_mode = transaction
default_pool_size = 1
""")
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    bouncer = subprocess.Popen([SCRIPTS / "as-server", program, "-q", server_dir / "ini"])
    try:
        wait_until(lambda: (server_dir / "pid").exists() and list(server_dir.glob(".s.PGSQL.*")))
        first = Database(failing.name, host=str(server_dir))
        second = first.session()
        refused(first, "CALL scd_run()", "23502")
        assert second.rows(RUNS) == [FAILED]
        first.close()
    finally:
        os.kill(int((server_dir / "pid").read_text()), 15)
        bouncer.wait()


def test_retention(db, new_role):
    owner = login(db, new_role())
    owner.run(f"{SETUP}; INSERT INTO s (k, at) VALUES (1, '2020-01-01'), (1, '2020-01-05')")
    owner.run("CALL scd_run()")
    kept = "SELECT (SELECT count(*) FROM scd_log('d')), (SELECT count(*) FROM d_scd_marks)"
    refused(owner, "SELECT scd_alter('d', keep_marks => '-1 day')", "22023", "keep_marks")
    owner.run("SELECT scd_alter('d', keep_audit => '1 day', keep_marks => '1 day')")
    login(db, new_role()).run("CALL scd_maintain()")
    assert db.rows(kept) == [(2, 1)]
    db.run("CALL scd_maintain()")
    assert db.rows(kept) == [(2, 0)]
    owner.run("SELECT scd_alter('d', keep_audit => '1 microsecond', keep_marks => '0')")
    owner.run("CALL scd_run()")
    assert db.rows(kept) == [(0, 0)]
    assert db.one("SELECT keep_marks FROM scd_dimensions") is None


def test_pruning_versions(db):
    db.run("""CREATE TABLE d (k text, v int);
        SELECT scd_register('d', '{k}', derived => '{"n": "version"}'), scd_enable_triggers('d');
        CREATE TABLE f (k text, at date, sk int); SELECT scd_link('f', 'sk', 'd', '{k}', 'at')""")
    load = """CALL scd_merge('d', effective => 'at', query => $$
        SELECT 'a' AS k, v, make_date(2020, v, 1) AS at FROM generate_series(1, 5) v $$)"""
    db.run(load)
    db.run("CALL scd_load_facts('f', query => $$SELECT 'a' AS k, date '2020-02-02' AS at$$)")
    db.run("CALL scd_prune('d', versions_before => '2020-04-01')")
    versions = "SELECT v, n FROM d ORDER BY valid_from"
    assert db.rows(versions) == [(2, 1), (4, 2), (5, 3)]
    refused(db, load, "22000")
    db.run("CALL scd_restore('d', 1)")
    assert db.rows(versions) == [(v, v) for v in range(1, 6)]
    refused(db, "CALL scd_prune('d', versions_before => '2999-01-01')", "22023", "versions_before")


@pytest.mark.parametrize("removal", [
    "CALL scd_prune('d', versions_before => '2020-03-01')",
    "SELECT scd_alter('d', keep_versions => now() - '2020-03-01'); CALL scd_maintain()"])
def test_reads_are_refused_while_their_versions_are_gone(db, removal):
    db.run("""CREATE TABLE d (k int, v int); SELECT scd_register('d', '{k}'), scd_create_views('d');
        GRANT SELECT ON d TO pg_monitor""")
    load = """CALL scd_merge('d', effective => 'at', query => $$
        SELECT 1 AS k, v, make_date(2020, v, 1) AS at FROM generate_series(1, 5) v $$)"""
    reader = db.session()
    reader.run("SET ROLE pg_monitor")
    reads = ["SELECT v FROM scd_as_of(NULL::d, '2020-01-15')",
             "SELECT v FROM d_as_of('2020-01-15')",
             "SELECT count(*) FROM scd_diff('d', '2020-01-15') WHERE change = 'changed'"]

    def expect(is_gone):
        for read in reads:
            if is_gone:
                refused(reader, read, "22000", "keeps no versions")
            else:
                assert reader.one(read) == 1
        assert reader.one("SELECT v FROM d_as_of('2020-03-15')") == 3

    db.run(load)
    db.run(removal)
    expect(is_gone=True)
    pruned = db.one("SELECT scd_revision('d')")
    if "scd_prune" in removal:
        db.run("CALL scd_restore('d', 1)")
        expect(is_gone=False)
    known_at = db.one("SELECT clock_timestamp()")
    db.run(f"TRUNCATE d; {load}")
    expect(is_gone=False)
    if "keep_versions" in removal:
        refused(db, f"SELECT scd_as_known(NULL::d, '2020-01-15', '{known_at}')", "22000", "keeps")
    db.run("CALL scd_restore('d', %s)", pruned)
    expect(is_gone=True)
    register = "SELECT scd_register('d', '{k}'), scd_create_views('d')"
    for step in ["DROP TABLE d_scd_state", register,
                 f"DROP EXTENSION scd CASCADE; CREATE EXTENSION scd; {register}"]:
        db.run(step)
        expect(is_gone=True)


def test_retention_needs_no_create_and_outer_joins_are_refused(db):
    db.run("""CREATE TABLE d (k int, v int); SELECT scd_register('d', '{k}'), scd_create_views('d');
        CALL scd_merge('d', effective => 'at', delete_when => 'k = 2 AND v = 2', query => $$
            SELECT k, v, make_date(2020, v, 1) AS at FROM generate_series(1, 2) k,
                generate_series(1, 2) v $$);
        CREATE TABLE o AS SELECT generate_series(1, 2) k, date '2020-01-15' AS at;
        SELECT scd_alter('d', keep_versions => '1 year'); ALTER TABLE d OWNER TO pg_monitor;
        SET ROLE pg_monitor; CALL scd_maintain(); RESET ROLE""")
    assert db.rows("SELECT k, v FROM d") == [(1, 2)]
    # Nothing is left of key 2.
    for method, key in itertools.product(["hashjoin", "mergejoin", "nestloop"], [1, 2]):
        db.run("SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_nestloop = off; "
               f"SET enable_{method} = on")
        for read in ["d_as_of(at)", "scd_as_of(NULL::d, at)"]:
            for join in ["JOIN", "LEFT JOIN"]:
                refused(db, f"SELECT v FROM o {join} {read} USING (k) WHERE k = {key}",
                        "22000", "keeps no versions")
    db.run("""RESET ALL; ALTER TABLE o ALTER at TYPE timestamptz;
        INSERT INTO o VALUES (1, now())""")
    for join in ["JOIN", "LEFT JOIN"]:
        assert db.rows(f"""SELECT v FROM o {join} d_as_of(at) USING (k)
                           WHERE at > now() - interval '1 week'""") == [(2,)]
    db.run("SET enable_seqscan = off")
    for read in ["d_as_of(at)", "scd_as_of(NULL::d, at)"]:
        plan = str(db.rows(f"EXPLAIN SELECT v FROM o LEFT JOIN {read} USING (k)"))
        assert re.search(r"Index Cond: \(+k = o\.k", plan), plan


def test_a_pruned_history_is_read_as_its_live_table(db, new_role):
    role = new_role()
    db.run(f"""CREATE TABLE t (k int PRIMARY KEY, v text COLLATE "C", secret text);
        INSERT INTO t VALUES (1, 'a', 's'); SELECT scd_track('t', exclude => '{{secret}}');
        CALL scd_prune('t_history', versions_before => '2020-01-01'); GRANT SELECT ON t TO {role};
        GRANT SELECT (k, v, valid_from, valid_to) ON t_history TO {role}; SET ROLE {role}""")
    assert db.rows("SELECT * FROM scd_as_of(NULL::t, now())") == [(1, "a", None)]
    refused(db, "SELECT * FROM scd_as_of(NULL::t, '2019-01-01')", "22000", "keeps no versions")


def test_a_prune_needs_no_surrogate_key_under_a_generic_plan(db):
    db.run("CREATE TABLE linked (k int); SELECT scd_register('linked', '{k}')")
    for fact in "abc":
        db.run(f"""CREATE TABLE {fact} (k int, sk bigint);
                   SELECT scd_link('{fact}', 'sk', 'linked', '{{k}}')""")
    db.run("""CREATE TABLE d (k int, v int); SELECT scd_register('d', '{k}', surrogate => 'none');
        CALL scd_merge('d', effective => 'at', query => $$
            SELECT 1 k, v, make_date(2020, v, 1) AS at FROM generate_series(1, 2) v $$);
        ANALYZE scd_links; SET plan_cache_mode = force_generic_plan;
        CALL scd_prune('d', versions_before => '2020-03-01')""")
    assert db.rows("SELECT v FROM d") == [(2,)]

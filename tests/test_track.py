"""A tracked table among its users: pgbench, an ORM, other roles, and copies of the database."""

import random
import re
import subprocess
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import orm

from cluster import wait_until

PLAIN = "CREATE TABLE live (k int PRIMARY KEY, n int); SELECT scd_track('live', 'h');"
PARTITIONED = """
CREATE TABLE live (gone int, k int PRIMARY KEY, n int) PARTITION BY HASH (k);
CREATE TABLE even PARTITION OF live FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE odd PARTITION OF live FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO live (k, n) VALUES (1, 0), (2, 0);
SELECT scd_track('live', 'h');
ALTER TABLE live DROP gone;
"""


def versions(db):
    return db.rows("SELECT k, n, is_current FROM h ORDER BY k, valid_from")


def assert_in_step(db):
    live = db.rows("SELECT k, n FROM live ORDER BY k")
    assert db.rows("SELECT k, n FROM h WHERE is_current ORDER BY k") == live
    assert db.rows("SELECT * FROM scd_check('h') WHERE severity <> 'info'") == []


@pytest.mark.parametrize("deferral", ["", "DEFERRABLE INITIALLY DEFERRED"])
def test_the_history_is_that_of_the_committed_states(db, deferral):
    rng = random.Random(deferral)
    db.run(f"""CREATE TABLE live (k int PRIMARY KEY {deferral}, n int);
        SELECT scd_track('live', 'h');
        CREATE TABLE loaded (k int, n int); SELECT scd_register('loaded', '{{k}}')""")
    for at in range(1, 80):
        db.run("BEGIN; SELECT set_config('scd.effective_time', to_timestamp(%s)::text, true)", at)
        for _ in range(rng.randint(1, 6)):
            k, other, n = rng.randrange(4), rng.randrange(4), rng.randrange(2)
            db.run("SAVEPOINT s")
            try:
                db.run(rng.choice([
                    f"INSERT INTO live VALUES ({k}, {n})",
                    f"UPDATE live SET n = {n} WHERE k = {k}",
                    f"DELETE FROM live WHERE k = {k} AND n = {n}",
                    f"UPDATE live SET k = {other} WHERE k = {k}",
                    "UPDATE live SET k = 3 - k", "DELETE FROM live; ROLLBACK TO s"]))
            except psycopg.errors.UniqueViolation:
                db.run("ROLLBACK TO s")
        db.run(f"""DELETE FROM live a USING live b
                   WHERE a.k = b.k AND a.ctid {rng.choice("<>")} b.ctid; COMMIT""")
        db.run("""CALL scd_merge('loaded', 'live', mode => 'snapshot', as_of => to_timestamp(%s),
                                 max_delete_fraction => 1)""", at)
    # Equal versions touch only where the key went to another row.
    assert db.rows(r"""SELECT b.k, b.valid_from FROM h a JOIN h b USING (k, n)
        WHERE a.valid_to = b.valid_from AND NOT EXISTS (SELECT FROM h_scd_changes,
            regexp_matches(lines, '\t(.)\t(.*)', 'gn') field
            WHERE relation = 't' AND (field[1]::int, field[2]::timestamptz) = (b.k, b.valid_from))
        """) == []
    db.run("CALL scd_compact('h')")
    periods = "SELECT k, n, valid_from, valid_to FROM {} ORDER BY k, valid_from".format
    assert db.rows(periods("h")) == db.rows(periods("loaded"))
    assert_in_step(db)


@pytest.mark.parametrize("isolation, guard",
                         [("read committed", "exclusion"), ("serializable", "trigger")])
def test_pgbench_leaves_the_open_versions_equal_to_the_rows(db, tmp_path, isolation, guard):
    db.run(f"""CREATE TABLE live (k int PRIMARY KEY, n int);
        SELECT scd_track('live', 'h', guard => '{guard}');
        ALTER DATABASE {db.name} SET default_transaction_isolation = '{isolation}'""")
    scripts = []
    for number, sql in enumerate([
        "INSERT INTO live VALUES (:k, 0) ON CONFLICT (k) DO UPDATE SET n = live.n + 1",
        "UPDATE live SET n = n + 1 WHERE k = :k", "DELETE FROM live WHERE k = :k",
    ]):
        (tmp_path / str(number)).write_text(f"\\set k random(1, 3)\n{sql};\n")
        scripts += ["-f", tmp_path / str(number)]
    report = subprocess.run(
        ["pgbench", "-n", "-c4", "-t250", "--random-seed=1", "--failures-detailed", *scripts,
         db.name], check=True, capture_output=True, text=True).stdout
    assert "number of deadlock failures: 0 (0.000%)\nlatency" in report
    assert_in_step(db)
    # Every committed count is a version.
    assert db.one("""SELECT count(*)
                     FROM (SELECT n, lag(n) OVER (PARTITION BY k ORDER BY valid_from) FROM h) steps
                     WHERE n NOT IN (0, lag + 1)""") == 0


def pgbench(db, *options):
    server = db.conn.info
    subprocess.run(["pgbench", "-h", server.host, "-p", str(server.port), "-U", server.user,
                    *options, server.dbname], check=True, capture_output=True)


def track_bank(db):
    for table in "accounts", "tellers", "branches":
        db.run(f"SELECT scd_track('pgbench_{table}', '{table}')")


def create_bank(db):
    pgbench(db, "-i", "-Itp")


def open_accounts(db):
    db.run("""INSERT INTO pgbench_branches VALUES (1, 0);
              INSERT INTO pgbench_tellers SELECT generate_series(1, 10), 1, 0""")


def run_bank(db):
    pgbench(db, "-n", "-c8", "-t40", "--random-seed=1")


def imbalances(db):
    return db.rows("""SELECT DISTINCT
            (SELECT sum(tbalance) FROM scd_as_of(NULL::tellers, at))
            - (SELECT sum(bbalance) FROM scd_as_of(NULL::branches, at))
        FROM (SELECT valid_from FROM tellers UNION SELECT valid_from FROM branches) instants(at)""")


def test_pgbench_balances_at_every_instant(db):
    create_bank(db)
    track_bank(db)
    open_accounts(db)
    run_bank(db)
    assert db.one("SELECT count(*) FROM branches") > 300
    assert imbalances(db) == [(0,)]


def test_a_transaction_has_one_time_and_one_revision(db):
    db.run(PLAIN + "CREATE TABLE other (k text PRIMARY KEY); SELECT scd_track('other')")
    before = db.one("SELECT count(*) FROM scd_log('h')")
    db.run("""BEGIN; SET LOCAL work_mem = '64kB';
        INSERT INTO live SELECT generate_series(1, 9000), 0; INSERT INTO other VALUES ('a');
        SAVEPOINT s; UPDATE live SET n = 7; ROLLBACK TO s;
        UPDATE live SET n = 1 WHERE k > 1000; DELETE FROM live WHERE k > 8000;
        CREATE TEMP TABLE unrelated (a int); ALTER TABLE unrelated ADD b int""")
    assert versions(db) == []
    clock = db.one("SELECT clock_timestamp()")
    db.run("SET TRANSACTION READ ONLY; COMMIT")
    (at,), = db.rows("SELECT valid_from FROM h UNION SELECT valid_from FROM other_history")
    assert at > clock
    assert db.one("SELECT count(*) FROM h") == 8000
    assert db.rows("SELECT changed_at FROM scd_log('h') ORDER BY revision")[before:] == [(at,)]
    assert_in_step(db)


def test_a_recording_that_is_rolled_back_is_made_again(db):
    db.run(PLAIN)
    db.run("""BEGIN; INSERT INTO live VALUES (1, 0); SAVEPOINT a;
              INSERT INTO live VALUES (2, 0); SAVEPOINT b; SET CONSTRAINTS ALL IMMEDIATE""")
    assert versions(db) == [(1, 0, True), (2, 0, True)]
    db.run("RELEASE b; INSERT INTO live VALUES (3, 0); ROLLBACK TO a")
    assert versions(db) == []
    db.run("""INSERT INTO live VALUES (4, 0); SET CONSTRAINTS ALL IMMEDIATE;
              UPDATE live SET n = 1 WHERE k = 4; INSERT INTO live VALUES (5, 0); COMMIT""")
    assert versions(db) == [(1, 0, True), (4, 1, True), (5, 0, True)]
    assert db.one("SELECT count(DISTINCT valid_from) FROM h") == 1


@pytest.mark.parametrize("early, later", [
    ("SET CONSTRAINTS ALL IMMEDIATE", "SELECT"),
    ("ALTER TABLE live ALTER k TYPE bigint", "SELECT"),
    ("SELECT scd_check('h'); UPDATE live SET n = 2 WHERE k = 3; SET CONSTRAINTS ALL IMMEDIATE",
     "UPDATE other SET n = n + 1; SET CONSTRAINTS ALL IMMEDIATE; UPDATE other SET n = n + 1")])
def test_recording_early_shows_no_state_that_never_existed(db, early, later):
    db.run("""CREATE TABLE live (k int PRIMARY KEY, n int, pw text);
        CREATE TABLE other (k int PRIMARY KEY, n int);
        INSERT INTO live VALUES (1, 0), (2, 0); INSERT INTO other VALUES (1, 0);
        SELECT scd_track('live', 'h', mask => '{pw}'), scd_track('other')""")
    state = """SELECT (SELECT array_agg(k * 10 + n ORDER BY k) FROM {}), (SELECT n FROM {})"""
    committed = db.rows(state.format("live", "other"))
    slow = db.session()
    slow.run(f"""BEGIN; SET LOCAL scd.actor = 'ann'; SET LOCAL scd.comment = 'why';
        UPDATE live SET n = 1, pw = 'x' WHERE k = 1; UPDATE live SET k = 3 WHERE k = 2; {early};
        RESET scd.actor""")
    db.run("UPDATE other SET n = 5")
    committed += db.rows("SELECT '{10,20}'::int[], n FROM other")
    slow.run(f"{later}; COMMIT")
    committed += db.rows(state.format("live", "other"))
    assert db.rows(state.format("scd_as_of(NULL::h, at)", "scd_as_of(NULL::other, at)") + """
        FROM (SELECT valid_from FROM h UNION SELECT valid_to FROM h WHERE NOT is_current
              UNION SELECT valid_from FROM other_history) instants(at) ORDER BY at""") == committed
    assert db.rows("SELECT DISTINCT actor, comment FROM scd_activity(live => 'live')") == [
        ("ann", "why")]
    assert db.one("SELECT pw = valid_from FROM h WHERE k = 1 AND is_current")
    assert_in_step(db)


def test_plain_dml_on_dimensions_has_one_time(db):
    for table, guard in ("d", "exclusion"), ("e", "trigger"):
        db.run(f"""CREATE TABLE {table} (k int, n int, note text);
            SELECT scd_register('{table}', '{{k}}', type2 => '{{n}}', guard => '{guard}',
                                derived => '{{"v": "version"}}'), scd_enable_triggers('{table}');
            INSERT INTO {table} (k, n) SELECT generate_series(1, 4), 100""")
    slow = db.session()
    slow.run("""BEGIN; UPDATE d SET n = 90 WHERE k = 1; DELETE FROM d WHERE k = 2;
        UPDATE d SET note = 'x' WHERE k = 3;
        SAVEPOINT s; UPDATE d SET n = 0 WHERE k = 4; ROLLBACK TO s""")
    key = slow.one("INSERT INTO d (k, n) VALUES (5, 100) RETURNING scd_key")
    db.run("UPDATE e SET n = n + CASE k WHEN 1 THEN -5 ELSE 5 END WHERE k <= 2")
    slow.run("UPDATE e SET n = n + 10 WHERE k = 1; COMMIT")
    at = db.one("SELECT max(valid_from) FROM e")
    assert db.rows("""SELECT (SELECT sum(n) FROM scd_as_of(NULL::d, at))
                             + (SELECT sum(n) FROM scd_as_of(NULL::e, at)), count(*)
        FROM (SELECT valid_from FROM d UNION SELECT valid_from FROM e
              UNION SELECT valid_to FROM d WHERE NOT is_current) instants(at)
        WHERE at >= (SELECT min(valid_from) FROM e) GROUP BY 1""") == [(800, 3)]
    assert db.rows("SELECT key_1, at FROM d_scd_marks") == [(3, at)]
    assert db.one("SELECT scd_key FROM d WHERE k = 5") == key
    assert db.rows("SELECT * FROM scd_check('d') WHERE severity <> 'info'") == []


@pytest.mark.parametrize("sql", [
    "ALTER TABLE live ALTER k TYPE bigint", "ALTER TABLE live RENAME k TO id", "DROP TABLE live",
    "CLUSTER live USING live_pkey", "SELECT scd_untrack('live')", "ALTER TABLE h ADD note text"])
def test_ddl_after_a_write_loses_nothing(db, sql):
    db.run(PLAIN + "INSERT INTO live VALUES (1, 0)")
    db.run(f"BEGIN; UPDATE live SET n = 1; {sql}; COMMIT")
    assert db.rows("SELECT n FROM h ORDER BY valid_from") == [(0,), (1,)]


def test_an_erasure_sees_the_deletion_before_it(db):
    db.run(PLAIN + "INSERT INTO live VALUES (1, 0)")
    db.run("""BEGIN; DELETE FROM live; CALL scd_forget('h', '{"k": 1}'); COMMIT""")
    assert versions(db) == []


def test_the_writer_is_whoever_wrote_and_not_who_commits(db, new_role):
    writer = new_role()
    db.run(PLAIN + f"GRANT ALL ON live TO {writer}")
    db.run(f"""BEGIN; SET scd.actor = 'ann'; INSERT INTO live VALUES (1, 0), (2, 0);
        RESET scd.actor;
        SET ROLE {writer}; SET scd.comment = 'why'; UPDATE live SET n = 1 WHERE k = 2;
        RESET ROLE; RESET scd.comment; COMMIT""")
    assert db.rows("SELECT opened_by FROM h ORDER BY k") == [("ann",), (writer,)]
    assert db.rows("""SELECT username, details ->> 'comment' FROM h_scd_log
                      ORDER BY revision DESC LIMIT 1""") == [(writer, "why")]


def test_a_column_names_the_writer_where_the_setting_does_not(db):
    db.run("""CREATE TABLE live (k int PRIMARY KEY, n int, who int);
        SELECT scd_track('live', 'h', exclude => '{who}', actor_column => 'who')""")
    for sql in ["INSERT INTO live VALUES (1, 0, 7)", "ALTER TABLE live RENAME who TO editor",
                "UPDATE live SET n = 1, editor = 8",
                "SET LOCAL scd.actor = 'ann'; UPDATE live SET n = 2",
                "UPDATE live SET n = 3, editor = NULL", "UPDATE live SET editor = 9",
                "DELETE FROM live"]:
        db.run(f"BEGIN; {sql}; COMMIT")
    role = db.one("SELECT current_user")
    assert db.rows("SELECT opened_by, closed_by FROM h ORDER BY valid_from") == [
        ("7", "8"), ("8", "ann"), ("ann", role), (role, role)]


def test_a_masked_column_has_the_time_of_its_last_change(db):
    db.run("""CREATE TABLE live (k int PRIMARY KEY, n int, pw text);
        SELECT scd_track('live', 'h', mask => '{pw}')""")
    for sql in ["INSERT INTO live VALUES (1, 0, 'a')", "UPDATE live SET pw = 'a'",
                "UPDATE live SET pw = 'b'; UPDATE live SET n = 1", "UPDATE live SET n = 2",
                "SAVEPOINT s; UPDATE live SET pw = 'c'; ROLLBACK TO s", "UPDATE live SET pw = 'd'"]:
        db.run(f"BEGIN; {sql}; COMMIT")
    assert db.rows("SELECT n, pw = valid_from FROM h ORDER BY valid_from") == [
        (0, None), (1, True), (2, False), (2, True)]


def test_deferred_constraints_of_the_history_are_checked(db):
    db.run(PLAIN + """CREATE TABLE known (n int PRIMARY KEY);
        ALTER TABLE h ADD FOREIGN KEY (n) REFERENCES known DEFERRABLE INITIALLY DEFERRED""")
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        db.run("INSERT INTO live VALUES (1, 0)")
    assert db.rows("TABLE live") == []


def test_a_call_that_writes_points_from_the_live_table_to_its_history(db):
    db.run(PLAIN)
    for call in ["CALL scd_restore('live', 0)", "CALL scd_merge('live', 'live')",
                 "CALL scd_compact('live')", "SELECT scd_alter('live', audit => false)"]:
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState,
                           match=r"Name its history, (public\.)?h\."):
            db.run(call)


def test_an_orm_and_its_migrations_need_no_change(db):
    base = orm.declarative_base()

    class Team(base):
        __tablename__ = "team"
        id = sa.Column(sa.Integer, primary_key=True)

    class Member(base):
        __tablename__ = "member"
        id = sa.Column(sa.Integer, primary_key=True)
        team_id = sa.Column(sa.ForeignKey("team.id", ondelete="CASCADE"))
        name = sa.Column(sa.String(10))
        role = sa.Column(sa.Enum("guest", "admin", name="role"))

    engine = sa.create_engine(f"postgresql+psycopg2:///{db.name}", poolclass=sa.pool.NullPool)
    base.metadata.create_all(engine)
    db.run("CREATE SCHEMA history; SELECT scd_track('member', 'history.member')")
    with orm.Session(engine) as session:
        session.add(Team())
        session.flush()
        member = Member(team_id=1, name="Ann", role="guest")
        session.add(member)
        session.commit()
        member.role = "admin"
        session.commit()

    with engine.begin() as connection:
        context = MigrationContext.configure(connection, opts={
            "include_name": lambda name, kind, _: kind != "table" or not name.startswith("scd_")})
        assert compare_metadata(context, base.metadata) == []
        migration = Operations(context)
        migration.add_column("member", sa.Column(
            "is_admin", sa.Boolean, nullable=False, server_default="false"))
        migration.execute("UPDATE member SET is_admin = role = 'admin'")
        migration.drop_column("member", "role")
        migration.execute("DROP TYPE role")
        migration.alter_column("member", "name", new_column_name="full_name", type_=sa.Text)
    db.run("DELETE FROM team")
    assert db.rows("""SELECT full_name, role, is_admin FROM history.member
                      WHERE NOT is_current ORDER BY valid_from""") == [
        ("Ann", "guest", False), ("Ann", "admin", False), ("Ann", "admin", True)]
    base.metadata.drop_all(engine)


def test_policies_hide_no_version_from_a_migration(db, new_role):
    owner = new_role()
    db.run(f"GRANT CREATE ON SCHEMA public TO {owner}")
    app = db.session(user=owner)
    app.run("""CREATE TABLE t (id int PRIMARY KEY, price numeric); INSERT INTO t VALUES (1, 1.2345);
               SELECT scd_track('t')""")
    app.run("""UPDATE t SET price = 2;
               ALTER TABLE t_history ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
    app.run("ALTER TABLE t ALTER price TYPE numeric(10, 2), ALTER id TYPE bigint")
    assert db.rows("SELECT price_old::text, price::text FROM t_history ORDER BY valid_from") == [
        ("1.2345", None), ("2", "2.00")]
    assert app.rows("TABLE t_history") == []

    app.run("SELECT scd_untrack('t'); INSERT INTO t VALUES (2, 3); SELECT scd_track('t')")
    assert db.one("SELECT valid_from > now() - interval '1 day' FROM t_history WHERE id = 2")


def test_writers_need_no_rights_and_get_none(db, new_role):
    owner, writer, heir = new_role(), new_role(), new_role()
    db.run(f"""GRANT CREATE ON SCHEMA public TO {owner}, {heir}; GRANT {heir} TO {owner};
        ALTER DEFAULT PRIVILEGES FOR ROLE {owner} GRANT ALL ON TABLES TO {writer}""")
    owning, writing = db.session(user=owner), db.session(user=writer)
    owning.run("""CREATE TABLE live (k int PRIMARY KEY, n int);
        INSERT INTO live VALUES (1, 0), (2, 0);
        ALTER TABLE live ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY one ON live USING (k = 1);
        SELECT scd_track('live', 'h')""")
    writing.run("UPDATE live SET n = 1")
    assert db.rows("SELECT k, n, opened_by FROM h ORDER BY k, valid_from") == [
        (1, 0, owner), (1, 1, writer), (2, 0, owner)]
    for sql in ["TABLE h", "SELECT scd_untrack('live')", "SELECT scd_track('live')",
                "TABLE h_scd_changes",
                "SELECT scd_internal.catch_up('h', NULL, NULL)",
                "SELECT scd_internal.live_differences('h')"]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            writing.run(sql)
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        owning.run(f"ALTER TABLE h OWNER TO {heir}")
    owning.run(f"ALTER TABLE live OWNER TO {heir}")
    db.session(user=heir).run("ALTER TABLE live ADD m int; UPDATE live SET m = 1")
    assert_in_step(db)


@pytest.mark.parametrize("options", [["-j2"], ["--single-transaction"]])
def test_a_restored_dump_doubles_no_version(db, new_db, tmp_path, options):
    db.run(PARTITIONED)
    db.run("UPDATE live SET n = 1 WHERE k = 1")
    copy = new_db(extension=False)
    subprocess.run(["pg_dump", "-Fc", "-f", tmp_path / "dump", db.name], check=True)
    subprocess.run(["pg_restore", *options, "-d", copy.name, tmp_path / "dump"], check=True)
    assert copy.rows("TABLE h ORDER BY scd_key") == db.rows("TABLE h ORDER BY scd_key")
    copy.run("DELETE FROM odd; DELETE FROM even")
    assert_in_step(copy)


def test_a_clean_restore_replaces_both_tables(db, tmp_path):
    db.run(PLAIN + "INSERT INTO live VALUES (1, 0)")
    subprocess.run(["pg_dump", "-Fc", "-f", tmp_path / "dump", db.name], check=True)
    db.run("UPDATE live SET n = 1")
    subprocess.run(["pg_restore", "--clean", "-d", db.name, tmp_path / "dump"], check=True)
    db.run("UPDATE live SET n = 2")
    assert versions(db) == [(1, 0, False), (1, 2, True)]


def test_prepared_transactions_a_standby_and_a_subscriber(cluster):
    subscriber = new_subscriber(cluster, max_prepared_transactions=1)
    db = cluster.connect()
    subscriber.run(PLAIN)
    db.run(PARTITIONED)
    subscribe(cluster, db, subscriber, "TABLE live WITH (publish_via_partition_root)")

    db.run("BEGIN; UPDATE live SET n = 1 WHERE k = 1; DELETE FROM live WHERE k = 2")
    db.run("PREPARE TRANSACTION 'p'")
    db.session().run("COMMIT PREPARED 'p'")
    db.run("TRUNCATE live")
    db.run("INSERT INTO live VALUES (3, 0)")
    expected = [(1, 0, False), (1, 1, False), (2, 0, False), (3, 0, True)]
    assert versions(db) == expected
    wait_until(lambda: versions(subscriber) == expected)
    assert_in_step(subscriber)
    subscriber.run("ALTER SUBSCRIPTION s DISABLE")

    standby = cluster.standby()
    standby.catch_up_with(cluster)
    assert_in_step(standby.connect())


def subscribe(cluster, db, subscriber, published):
    db.run(f"CREATE PUBLICATION p FOR {published}")
    db.run("SELECT pg_create_logical_replication_slot('s', 'pgoutput')")
    source = f"host={cluster.directory} port={db.conn.info.port} dbname=postgres user=postgres"
    subscriber.run("CREATE SUBSCRIPTION s CONNECTION %s PUBLICATION p WITH (create_slot = false)",
                   source)
    wait_until(lambda: subscriber.one(
        "SELECT bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel"))


def new_subscriber(cluster, **settings):
    cluster.restart(wal_level="logical", wal_retrieve_retry_interval="50ms", **settings)
    cluster.connect().run("CREATE DATABASE copy")
    subscriber = cluster.connect("copy")
    subscriber.run("CREATE EXTENSION scd")
    return subscriber


def test_a_subscriber_records_the_times_of_its_source(cluster):
    """The publisher has scd, and publishes its empty catalogs too."""
    subscriber = new_subscriber(cluster, track_commit_timestamp="on",
                                logical_decoding_work_mem="64kB")
    db = cluster.connect()
    db.run("CREATE TABLE live (k int PRIMARY KEY, n int)")
    subscriber.run("""CREATE TABLE live (k int PRIMARY KEY, n int) PARTITION BY LIST (k);
                      CREATE TABLE rest PARTITION OF live DEFAULT; SELECT scd_track('live', 'h')""")
    subscribe(cluster, db, subscriber, "ALL TABLES")
    subscriber.run("ALTER SUBSCRIPTION s DISABLE")
    times = []
    for sql in ["INSERT INTO live VALUES (1, 0)", "UPDATE live SET n = 1",
                "INSERT INTO live VALUES (2, 0); TRUNCATE live; INSERT INTO live VALUES (3, 0)"]:
        db.run(sql)
        times.append(db.one("SELECT pg_xact_commit_timestamp(xmin) FROM live"))
    subscriber.run("ALTER SUBSCRIPTION s ENABLE")
    wait_until(lambda: subscriber.one("SELECT max(k) FROM live") == 3)
    assert subscriber.rows("SELECT k, n, valid_from, valid_to FROM h ORDER BY valid_from") == [
        (1, 0, times[0], times[1]), (1, 1, times[1], times[2]), (3, 0, times[2], None)]

    db.run("UPDATE live SET k = 4; INSERT INTO live VALUES (3, 7)")
    db.run("DELETE FROM live WHERE k = 4")
    wait_until(lambda: subscriber.rows("TABLE live") == [(3, 7)] and (4, 0, False) in
               versions(subscriber))
    subscriber.run("""CALL scd_forget('live', '{"k": 4}')""")
    assert versions(subscriber) == [(1, 0, False), (1, 1, False), (3, 7, True)]

    # On 18, a parallel worker applies this, and must not hang on a warning for each routed row.
    db.run("INSERT INTO live SELECT generate_series(10, 2009), 0")
    wait_until(lambda: subscriber.one("SELECT count(*) FROM h WHERE k >= 10") == 2000)


def test_the_guide_for_managed_databases(cluster):
    cluster.restart(wal_level="logical", wal_retrieve_retry_interval="50ms")
    sides = {}
    for side in "publisher", "subscriber":
        cluster.connect().run(f"CREATE DATABASE {side}")
        sides[side] = cluster.connect(side)
    publisher, subscriber = sides.values()
    page = (Path(__file__).parent.parent / "docs/managed.md").read_text()
    rows = "SELECT id, plan, updated_by FROM account"
    for side, block in re.findall(r"```sql\n-- (\w+)\n(.*?)```", page, re.S):
        for sql in block.splitlines():
            if sql.startswith("CREATE SUBSCRIPTION"):
                # Within one server it would wait for itself to make the slot.
                publisher.run("SELECT pg_create_logical_replication_slot('history', 'pgoutput')")
                source = f"'host={cluster.directory} port={cluster.port} dbname=publisher'"
                sql = re.sub("'.*'", source, sql).replace(";", " WITH (create_slot = false)")
            sides[side].run(sql)
        if subscriber.rows("SELECT FROM pg_subscription WHERE subenabled"):
            wait_until(lambda: subscriber.rows(rows) == publisher.rows(rows))
    query, shown = re.search(r"```sql\n(SELECT.*?)```.*?-\n(.*?)\n", page, re.S).groups()
    assert [tuple(map(str, row)) for row in subscriber.rows(query)] == [
        tuple(shown.replace("|", "").split())]
    assert subscriber.rows("SELECT opened_by FROM account_history ORDER BY valid_from") == [
        ("ann",), ("bob",), ("eve",), ("ann",)]


def test_a_subscriber_applies_a_truncation_between_rows(cluster):
    subscriber = new_subscriber(cluster)
    db = cluster.connect()
    for side in db, subscriber:
        side.run("CREATE TABLE d (k int, n int); SELECT scd_register('d', '{k}')")
    subscribe(cluster, db, subscriber, "TABLE d")
    db.run("INSERT INTO d (k) VALUES (1); TRUNCATE d; INSERT INTO d (k) VALUES (2)")
    wait_until(lambda: subscriber.rows("SELECT k FROM d") == [(2,)])


def test_pgbench_balances_on_a_subscriber(cluster):
    subscriber = new_subscriber(cluster)
    db = cluster.connect()
    create_bank(db)
    create_bank(subscriber)
    track_bank(subscriber)
    subscribe(cluster, db, subscriber, "TABLE pgbench_branches, pgbench_tellers")
    open_accounts(db)
    run_bank(db)
    db.run("UPDATE pgbench_branches SET filler = 'closed'")
    wait_until(lambda: subscriber.one("SELECT count(filler) FROM branches"))
    assert subscriber.one("SELECT count(*) FROM branches") > 300
    assert imbalances(subscriber) == [(0,)]


def test_pg_upgrade_keeps_tracking(cluster, newer_bindir):
    cluster.connect().run(PARTITIONED)
    db = cluster.upgrade(newer_bindir).connect()
    db.run("UPDATE live SET n = 1 WHERE k = 1")
    assert versions(db) == [(1, 0, False), (1, 1, True), (2, 0, True)]
    assert_in_step(db)

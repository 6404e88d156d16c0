"""Plain DML on a dimension: under load, over time, from an ORM and on a subscriber."""

import os
import random
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
from sqlalchemy import orm

from cluster import wait_until


def create(db, name="d", options="", triggers=True):
    db.run(f"CREATE TABLE {name} (k int, n int, w int)")
    db.run(f"SELECT scd_register('{name}', '{{k}}', type2 => '{{n}}' {options})")
    if triggers:
        db.run(f"SELECT scd_enable_triggers('{name}')")


def counts(db):
    return db.rows("SELECT inserted, closed, updated, deleted FROM scd_log('d') ORDER BY revision")


def errors(db):
    return db.rows("SELECT * FROM scd_check('d') WHERE severity = 'error'")


@pytest.mark.parametrize("scope", ["current", "all"])
def test_dml_follows_the_rule_of_loads_and_is_audited_exactly(db, scope):
    rng = random.Random(scope)
    for name in ("d", "loaded"):
        create(db, name, f", type1_scope => '{scope}', guard => 'trigger'", triggers=name == "d")
    db.run("CREATE TABLE events (k int, n int, w int, gone boolean, at timestamptz)")
    alive, copies = {}, {}

    for at in range(1, 70):
        db.run("BEGIN; SELECT set_config('scd.effective_time', to_timestamp(%s)::text, true)", at)
        touched = set()
        for _ in range(rng.randint(1, 6)):
            k, values = rng.randrange(3), (rng.randrange(2), rng.randrange(2))
            if k not in alive:
                db.run("INSERT INTO d (k, n, w) VALUES (%s, %s, %s)", k, *values)
                alive[k] = values
            elif rng.random() < 0.3:
                db.run("DELETE FROM d WHERE k = %s", k)
                del alive[k]
            elif values != alive[k]:
                db.run("UPDATE d SET n = %s, w = %s WHERE k = %s", *values, k)
                alive[k] = values
            else:
                continue
            touched.add(k)
            revision = db.one("SELECT max(revision) FROM scd_log('d')")
            copies[revision] = db.rows("SELECT * FROM d ORDER BY scd_key")
        db.run("COMMIT")
        for k in touched:
            db.run("INSERT INTO events VALUES (%s, %s, %s, %s, to_timestamp(%s))",
                   k, *alive.get(k, (None, None)), k not in alive, at)

    db.run("CALL scd_merge('loaded', 'events', effective => 'at', delete_when => 'gone')")
    # An overwrite stays in its version when the same transaction goes on to close that.
    versions = ("SELECT k, n, valid_from, valid_to, CASE WHEN is_current THEN w END "
                "FROM {} ORDER BY 1, 3")
    assert db.rows(versions.format("d")) == db.rows(versions.format("loaded"))
    marks = "SELECT * FROM {}_scd_marks ORDER BY 1, 2"
    assert db.rows(marks.format("d")) == db.rows(marks.format("loaded"))
    if scope == "all":
        assert db.one("SELECT count(DISTINCT (k, w)) FROM d") == 3

    for revision, rows in copies.items():
        assert db.rows(f"SELECT * FROM scd_at_revision(NULL::d, {revision}) ORDER BY 7") == rows
    db.run("CALL scd_restore('d', 0)")
    assert db.one("SELECT (SELECT count(*) FROM d) + (SELECT count(*) FROM d_scd_marks)") == 0


WRITERS = {
    "update": "UPDATE d SET n = n + 1 WHERE k = :k AND is_current;",
    "upsert": "INSERT INTO d (k, n) VALUES (:k, 0) "
              "ON CONFLICT (k) WHERE is_current DO UPDATE SET n = d.n + 1;",
    "overwrite": "UPDATE d SET n = n + 1, w = w + 1 WHERE k = :k AND is_current;\n"
                 "UPDATE d SET w = w + 1 WHERE k = :k AND is_current;",
    "churn": "UPDATE d SET n = n + 1 WHERE k = :k AND is_current;\n"
             "DELETE FROM d WHERE k = -:k AND is_current;\n"
             "INSERT INTO d (k, n) VALUES (-:k, random() * 2);",
}
LOADER = ("CALL scd_merge('d', query => "
          "'SELECT k, n + 1 AS n, w FROM d WHERE k = :k AND is_current');")


@pytest.mark.parametrize("guard, scope, level", [
    ("exclusion", "current", "READ COMMITTED"),
    ("trigger", "current", "READ COMMITTED"),
    ("trigger", "all", "READ COMMITTED"),
    ("trigger", "current", "REPEATABLE READ"),
    ("exclusion", "all", "SERIALIZABLE"),
])
def test_mixed_writers_lose_no_increment(db, tmp_path, guard, scope, level):
    create(db, options=f", guard => '{guard}', type1_scope => '{scope}'")
    db.run("INSERT INTO d (k, n, w) VALUES (1, 0, 0), (2, 0, 0)")
    command = ["pgbench", "-n", "-c4", "-t100", "--max-tries=10000", "--random-seed=1", db.name]
    writers = {**WRITERS, "load": LOADER} if level == "READ COMMITTED" else WRITERS
    for name, statements in writers.items():
        (tmp_path / name).write_text(
            f"\\set k random(1, 2)\nBEGIN ISOLATION LEVEL {level};\n{statements}\nCOMMIT;\n")
        command.insert(1, f"--file={tmp_path / name}")
    report = subprocess.run(command, capture_output=True, text=True)

    assert re.search(r"actually processed: 400/400", report.stdout), report.stderr
    assert db.one("SELECT sum(n) FROM d WHERE k > 0 AND is_current") == 400
    assert db.one("SELECT count(*) FROM d WHERE k > 0") == 402
    assert errors(db) == []
    assert db.one("SELECT count(*) FROM scd_at_revision(NULL::d, 1)") == 2


@pytest.mark.skipif("SCD_SANITIZE" in os.environ, reason="too slow under the sanitizers")
def test_many_updates_leak_no_memory(db):
    create(db, options=", guard => 'trigger'")
    db.run("INSERT INTO d (k, n, w) SELECT k, 0, 0 FROM generate_series(0, 9999) k; ANALYZE d")
    db.run("SET synchronous_commit = off")

    def memory_after(updates):
        db.run(f"""DO $$ BEGIN FOR i IN 1..{updates} LOOP
                       UPDATE d SET n = n + mod(i, 2), w = i WHERE k = mod(i, 10000) AND is_current;
                       IF mod(i, 10) = 0 THEN COMMIT; END IF;
                   END LOOP; END $$""")
        return db.one("SELECT sum(used_bytes) FROM pg_backend_memory_contexts")

    memory_after(10)
    warm = memory_after(1000)
    assert memory_after(100_000) - warm < 100_000


def test_statement_larger_than_work_mem(db):
    create(db, options=", guard => 'trigger'")
    db.run("SET work_mem = '64kB'")
    db.run("INSERT INTO d (k, n) SELECT k, 0 FROM generate_series(1, 5000) k")
    db.run("UPDATE d SET n = 1")
    db.run("BEGIN; UPDATE d SET n = 2; UPDATE d SET n = 1; COMMIT")
    assert counts(db) == [
        (0, 0, 0, 0), (5000, 0, 0, 0), (5000, 5000, 0, 0), (5000, 5000, 0, 0), (0, 0, 5000, 5000)]
    assert db.one("SELECT count(*) FROM scd_at_revision(NULL::d, 3) WHERE n = 2") == 5000
    assert not db.notices


def test_sqlalchemy_on_a_view_of_the_open_rows(db):
    create(db)
    db.run("CREATE VIEW customers AS SELECT k, n, w FROM d WHERE is_current")

    class Customer(orm.declarative_base()):
        __tablename__ = "customers"
        k = sa.Column(sa.Integer, primary_key=True, autoincrement=False)
        n = sa.Column(sa.Integer)
        w = sa.Column(sa.Integer)

    engine = sa.create_engine(f"postgresql+psycopg2:///{db.name}", poolclass=sa.pool.NullPool)
    with orm.Session(engine) as session:
        session.add_all([Customer(k=1, n=0, w=0), Customer(k=2, n=0, w=0)])
        session.commit()
        for customer in session.query(Customer):
            customer.n += 1
        session.commit()
        session.get(Customer, 1).w = 7
        session.delete(session.get(Customer, 2))
        session.commit()
        assert [(c.k, c.n, c.w) for c in session.query(Customer)] == [(1, 1, 7)]
        session.merge(Customer(k=2, n=5, w=0))
        session.commit()

    assert db.rows("SELECT k, n, w, is_current FROM d ORDER BY k, valid_from") == [
        (1, 0, 0, False), (1, 1, 7, True), (2, 0, 0, False), (2, 1, 0, False), (2, 5, 0, True)]


def test_sqlalchemy_with_a_serial_key_and_what_it_cannot_do(db):
    db.run("CREATE TABLE d (k serial, n int)")
    db.run("SELECT scd_register('d', '{k}'), scd_enable_triggers('d')")
    db.run("CREATE VIEW customers AS SELECT k, n, is_current FROM d WHERE is_current")

    class Customer(orm.declarative_base()):
        __tablename__ = "customers"
        k = sa.Column(sa.Integer, primary_key=True)
        n = sa.Column(sa.Integer)

    class Version(orm.declarative_base()):
        __tablename__ = "d"
        scd_key = sa.Column(sa.BigInteger, primary_key=True)
        n = sa.Column(sa.Integer)

    engine = sa.create_engine(f"postgresql+psycopg2:///{db.name}", poolclass=sa.pool.NullPool)
    with orm.Session(engine) as session:
        customer = Customer(n=0)
        session.add(customer)
        session.commit()
        assert customer.k == 1
        customer.k = 2
        with pytest.raises(sa.exc.OperationalError, match='cannot change column "k"'):
            session.commit()
        session.rollback()

        version = session.query(Version).one()
        version.n = 1
        session.commit()
        version.n = 2
        with pytest.raises(orm.exc.StaleDataError):
            session.commit()

    db.run("INSERT INTO customers (k, n) VALUES (1, 3) "
           "ON CONFLICT (k) WHERE is_current DO UPDATE SET n = excluded.n")
    assert db.rows("SELECT k, n FROM d ORDER BY valid_from") == [(1, 0), (1, 1), (1, 3)]


def test_the_statements_in_the_manual(new_db):
    db = new_db(extension=False)
    page = Path(__file__).resolve().parent.parent / "docs" / "triggers.md"
    script = "".join(re.findall(r"```sql\n(.*?)```", page.read_text(), re.DOTALL))
    subprocess.run(["psql", "-Xq", "-vON_ERROR_STOP=1", db.name],
                   input=script, text=True, check=True)
    assert db.rows("SELECT region FROM dim_customer WHERE customer_id = 7 ORDER BY valid_from") == [
        ("north",), ("south",), ("east",), ("west",)]
    assert db.rows("TABLE customers ORDER BY 1") == [(7, "Acme", "west"), (8, "Globex", "north")]


def test_a_load_in_the_same_transaction_is_not_amended(db):
    create(db)
    db.run("BEGIN; CALL scd_merge('d', query => 'SELECT 1 k, 1 n, 0 w', as_of => now())")
    db.run("UPDATE d SET n = 2; UPDATE d SET n = 3; COMMIT")
    assert db.rows("SELECT n FROM d ORDER BY valid_from") == [(1,), (3,)]


def test_a_snapshot_is_an_instant_of_every_key(db):
    create(db)
    db.run("CALL scd_merge('d', query => 'SELECT 1 k, 1 n, 0 w', "
           "mode => 'snapshot', as_of => '2020-06-01')")
    with pytest.raises(psycopg.errors.DataException, match="newest known instant"):
        db.run("INSERT INTO d (k, valid_from) VALUES (2, '2020-01-01')")


def test_a_subscriber_audits_versions_without_making_more(cluster):
    cluster.restart(wal_level="logical")
    publisher = cluster.connect()
    publisher.run("CREATE DATABASE copy")
    subscriber = cluster.connect("copy")
    subscriber.run("CREATE EXTENSION scd")
    for db in (publisher, subscriber):
        create(db, options=", guard => 'trigger'")
    publisher.run("INSERT INTO d (k, n) VALUES (1, 0), (2, 0); CREATE PUBLICATION p FOR TABLE d")
    publisher.run("SELECT pg_create_logical_replication_slot('s', 'pgoutput')")
    source = f"host={cluster.directory} port={publisher.conn.info.port} dbname=postgres"
    subscriber.run("CREATE SUBSCRIPTION s CONNECTION %s PUBLICATION p WITH (create_slot = false)",
                   source + " user=postgres")
    wait_until(lambda: subscriber.one("SELECT srsubstate IN ('s', 'r') FROM pg_subscription_rel"))

    publisher.run("UPDATE d SET n = 1; DELETE FROM d WHERE k = 2")
    rows = "SELECT * FROM d ORDER BY scd_key"
    wait_until(lambda: subscriber.rows(rows) == publisher.rows(rows))
    assert counts(subscriber) == [(0, 0, 0, 0), (2, 0, 0, 0), (1, 2, 0, 0)]


RIVALS = {
    "update": "UPDATE d SET n = n + 1 WHERE k = 1 AND is_current",
    "delete": "DELETE FROM d WHERE k = 1 AND is_current",
    "insert": "INSERT INTO d (k, n) VALUES (1, 0)",
    "undone": "BEGIN; INSERT INTO d (k, n) VALUES (1, 0) ON CONFLICT DO NOTHING; ROLLBACK",
    "ignore": "INSERT INTO d (k, n) VALUES (1, 0) ON CONFLICT (k) WHERE is_current DO NOTHING",
    "upsert": """INSERT INTO d (k, n) VALUES (1, 0)
                 ON CONFLICT (k) WHERE is_current DO UPDATE SET n = d.n + 1""",
}


@pytest.mark.parametrize("guard", ["exclusion", "trigger"])
def test_writers_of_one_key_queue(db, guard):
    def write(seed):
        rng, session, failures = random.Random(seed), db.session(), set()
        for _ in range(300):
            name = rng.choice(list(RIVALS))
            try:
                session.run(RIVALS[name])
            except psycopg.Error as error:
                failures.add((name, error.sqlstate))
                session.run("ROLLBACK")
        return failures

    create(db, options=f", guard => '{guard}'")
    with ThreadPoolExecutor(5) as pool:
        failures = set().union(*pool.map(write, range(5)))
    assert failures <= {("insert", "23505"), ("insert", "23P01")}
    assert errors(db) == []


def test_a_merge_by_source_does_not_warn_of_closed_versions(db):
    if db.conn.info.server_version < 170000:
        pytest.skip("WHEN NOT MATCHED BY SOURCE came with PostgreSQL 17")
    create(db)
    db.run("INSERT INTO d (k, n) VALUES (1, 0)")
    db.run("UPDATE d SET n = 1")
    db.notices.clear()
    merge = "MERGE INTO d USING (VALUES (1)) s(k) ON d.k = s.k"
    db.run(f"{merge} AND is_current WHEN NOT MATCHED BY SOURCE THEN DELETE")
    assert db.notices == []
    db.run(f"{merge} AND NOT is_current WHEN MATCHED THEN DELETE")
    assert len(db.notices) == 1


@pytest.mark.parametrize("work, count, most", [
    ("BEGIN INSERT INTO d (k) VALUES (i); EXCEPTION WHEN unique_violation THEN END", 2000, 500),
    ("PERFORM scd_apply('d', query => 'SELECT 1 k, 1 n, 1 w', mode => 'snapshot')", 200, 1500),
    ("INSERT INTO d (k) SELECT generate_series(i * 1000, i * 1000 + 999)", 20, 50000),
], ids=["subtransactions", "loads", "keys"])
def test_a_transaction_keeps_little_memory(db, work, count, most):
    def bytes_after(first, last):
        db.run(f"DO $$ BEGIN FOR i IN {first}..{last} LOOP {work}; END LOOP; END $$")
        return db.one("SELECT sum(total_bytes) FROM pg_backend_memory_contexts")

    create(db, options=", guard => 'trigger'")
    db.run("BEGIN; SET LOCAL work_mem = '64kB'")
    warm = bytes_after(-2, -1)
    assert (bytes_after(1, count) - warm) / count < most

"""A small star for the tests of facts and flows: log -> d, orders -> f. Times are seconds."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from cluster import wait_until

TABLES = """
CREATE TABLE log (n bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, k int, v text, t timestamptz);
CREATE TABLE orders (n serial PRIMARY KEY, k int, sold timestamptz);
CREATE TABLE d (k int, v text);
CREATE TABLE f (n int, k int, sold timestamptz, sk bigint);
SELECT scd_register('d', '{k}', guard => 'trigger');
SELECT scd_link('f', 'sk', 'd', '{k}', 'sold')"""
FLOWS = """
SELECT scd_create_flow('a_sales', 'f', 'orders', checkpoint => 'n');
SELECT scd_create_flow('customers', 'd', 'log', '{"effective": "t"}', checkpoint => 'n')"""


def change(db, key, value, time):
    db.run("INSERT INTO log (k, v, t) VALUES (%s, %s, to_timestamp(%s))", key, value, time)


def order(db, key, time):
    db.run("INSERT INTO orders (k, sold) VALUES (%s, to_timestamp(%s))", key, time)


def seen(db):
    """The value that each fact points at, in the order of the orders."""
    return [v for v, in db.rows("SELECT v FROM f LEFT JOIN d ON scd_key = sk ORDER BY n")]


def run(db):
    db.run("CALL scd_run()")
    return seen(db)


def refused(db, sql, sqlstate, *naming):
    with pytest.raises(psycopg.Error) as caught:
        db.run(sql)
    assert caught.value.sqlstate == sqlstate, caught.value
    error = caught.value.diag
    for name in naming:
        assert name in f"{error.message_primary} {error.message_detail} {error.message_hint}"
    return error


@contextmanager
def blocked(db, sql):
    """Runs sql in another session, which must wait for a lock that the block releases."""
    session = db.session()
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(session.run, sql)
        wait_until(lambda: result.done() or db.one(
            "SELECT pg_blocking_pids(%s) <> '{}'", session.conn.info.backend_pid))
        assert not result.done(), result.exception()
        yield
        result.result()


def login(db, role):
    """A session of a role, which may then create tables."""
    db.run(f"GRANT CREATE ON SCHEMA public TO {role}")
    return db.session(user=role)

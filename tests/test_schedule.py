"""Schedules with a real pg_cron, and the star example that ends in one."""

import subprocess
from pathlib import Path

import pytest

from cluster import wait_until
from star_schema import FLOWS, TABLES, change, login, refused

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "star.sql"
SALES = "SELECT order_id, fiscal_year, name, region, label FROM sales"
EXAMPLE_SALES = [(1, 2024, "Acme", "north", "heavy anvil"), (2, 2025, "Acme", "south", "rope"),
                 (3, 2025, "Globex", "west", "heavy anvil"), (4, 2024, "Acme", "south", "rope"),
                 (5, 2025, "Acme", "south", "rope"), (6, 2025, "walk-in", "unknown", "rope")]


@pytest.fixture
def cron(cluster):
    if not cluster.connect().rows("SELECT FROM pg_available_extensions WHERE name = 'pg_cron'"):
        pytest.skip("this PostgreSQL has no pg_cron")
    cluster.restart(shared_preload_libraries="pg_cron", **{"cron.host": cluster.directory})
    db = cluster.connect()
    db.run("CREATE EXTENSION pg_cron")
    return db


def run_example(db):
    subprocess.run(["psql", "-Xq", "-f", EXAMPLE, db.conn.info.dsn], check=True)


def test_the_example_without_pg_cron(db):
    run_example(db)
    assert db.rows(SALES) == EXAMPLE_SALES
    refused(db, "SELECT scd_schedule('orders', '0 5 * * *')", "55000",
            "cron.schedule_in_database", "0 5 * * *", db.name)
    refused(db, "SELECT scd_unschedule('orders')", "55000", "cron.unschedule")


def test_jobs_fire(cron, cluster):
    """@reboot spares the wait for the next full minute."""
    cron.run("""CREATE ROLE etl LOGIN; GRANT USAGE ON SCHEMA cron TO etl;
        CREATE SCHEMA etl AUTHORIZATION etl""")
    etl = cron.session(user="etl")
    etl.run(f"{TABLES}; {FLOWS.replace('customers', 'broken')}")
    change(etl, None, "no key", 1)
    failing = etl.one("SELECT scd_schedule('broken', '@reboot')")

    cron.run("CREATE DATABASE elsewhere")
    elsewhere = cluster.connect("elsewhere")
    elsewhere.run(f"CREATE EXTENSION scd; {TABLES}; {FLOWS}; INSERT INTO orders (k) VALUES (1)")
    error = refused(elsewhere, "SELECT scd_schedule('a_sales', '@reboot')", "55000", '"postgres"')
    cron.run(error.message_hint.partition("run: ")[2])

    run_example(cron)
    job = cron.one("SELECT jobid FROM cron.job WHERE schedule = '* * * * *'")
    assert cron.one("SELECT scd_schedule(NULL, '@reboot')") == job
    cron.run("INSERT INTO orders (customer_id, sku, placed_at) VALUES (1, 'R2', '2024-05-31')")

    cluster.restart()
    db, elsewhere = cluster.connect(), cluster.connect("elsewhere")
    failures = f"""SELECT username, return_message FROM cron.job_run_details
        WHERE jobid = {failing} AND status = 'failed'"""
    wait_until(lambda: len(db.rows(SALES)) > len(EXAMPLE_SALES) and elsewhere.rows("TABLE f")
               and db.rows(failures))
    assert db.rows(SALES) == EXAMPLE_SALES + [(7, 2024, "Acme", "south", "rope")]
    username, message = db.rows(failures)[0]
    assert username == "etl" and 'flow "broken"' in message


def test_jobs_come_and_go_with_their_flows(cron):
    jobs = "SELECT schedule FROM cron.job ORDER BY jobid"
    cron.run("CREATE ROLE etl LOGIN")
    owner = login(cron, "etl")
    owner.run(f"{TABLES}; {FLOWS}")
    refused(owner, "SELECT scd_schedule('a_sales', '0 1 1 1 *')", "42501",
            "GRANT USAGE ON SCHEMA cron")
    cron.run("GRANT USAGE ON SCHEMA cron TO etl")
    refused(owner, "SELECT scd_schedule('a_sales', 'daily')", "22023", "daily")
    refused(owner, "SELECT scd_schedule('nope', '0 1 1 1 *')", "42704", "nope")
    refused(owner, "SELECT scd_unschedule('a_sales')", "42704", "a_sales")

    job = owner.one("SELECT scd_schedule('a_sales', '0 1 1 1 *')")
    assert owner.one("SELECT scd_schedule('a_sales', '0 2 1 1 *')") == job
    owner.run("SELECT scd_schedule('customers', '0 3 1 1 *'), scd_schedule(NULL, '0 4 1 1 *')")
    for letter in "xy":
        owner.run("SELECT scd_create_flow(%s, 'd', 'log'), scd_schedule(%s, '0 5 1 1 *')",
                  *["n" * 70 + letter] * 2)
    assert len(cron.rows(jobs)) == 5
    owner.run("SELECT scd_drop_flow('a_sales'); DROP TABLE d CASCADE")
    assert cron.rows(jobs) == [("0 4 1 1 *",)]
    owner.run("SELECT scd_unschedule(NULL)")
    assert cron.rows(jobs) == []

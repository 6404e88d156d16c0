"""Configuration, marks and audit survive pg_dump, pg_restore and pg_upgrade."""

import subprocess

import psycopg
import pytest

import warehouse
from star_schema import FLOWS, TABLES, refused

REGISTER_CUSTOMER = """
    SELECT scd_register('"Gold".customer', '{id}', type2 => '{tier}', type1 => '{name}')"""


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.fixture
def dump(tmp_path):
    return tmp_path / "dump"


@pytest.fixture
def original(db):
    warehouse.build(db)
    return db


def assert_same_warehouse(copy, expected):
    assert warehouse.contents(copy) == expected
    warehouse.assert_carries_on(copy)


@pytest.mark.parametrize("options", [[], ["--column-inserts", "--quote-all-identifiers"]])
def test_plain_dump(original, new_db, dump, options):
    copy = new_db(extension=False)
    run("pg_dump", *options, "-f", dump, original.name)
    run("psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", dump, copy.name)
    assert_same_warehouse(copy, warehouse.contents(original))


def test_parallel_dump_and_restore(original, new_db, dump):
    copy = new_db(extension=False)
    original.run('ALTER TABLE "Gold".customer ENABLE ROW LEVEL SECURITY')
    run("pg_dump", "-Fd", "-j4", "-f", dump, original.name)
    run("pg_restore", "-j4", "-d", copy.name, dump)
    assert copy.one("SELECT count(*) FROM pg_class WHERE relrowsecurity AND relname ~ '^cus'") == 7
    assert_same_warehouse(copy, warehouse.contents(original))


def test_clean_restore_over_later_changes(original, dump):
    expected = warehouse.contents(original)
    run("pg_dump", "-Fc", "-f", dump, original.name)
    warehouse.assert_carries_on(original)
    result = subprocess.run(["pg_restore", "--clean", "-d", original.name, dump],
                            capture_output=True, text=True)
    # pg_restore reports this for any partitioned table with a primary key, and carries on.
    assert [line for line in result.stderr.splitlines()
            if "error:" in line and "cannot drop inherited constraint" not in line] == []
    assert_same_warehouse(original, expected)


def test_owner_dumps_and_restores_without_a_superuser(new_db, new_role, dump):
    owner = new_role()
    original, copy = new_db(), new_db()
    for db in original, copy:
        db.run(f"CREATE EXTENSION btree_gist; GRANT CREATE ON DATABASE {db.name} TO {owner}")
    original, copy = original.session(user=owner), copy.session(user=owner)
    warehouse.build(original)
    run("pg_dump", "-U", owner, "-Fc", "-f", dump, original.name)
    run("pg_restore", "-U", owner, "--no-comments", "-j2", "-d", copy.name, dump)
    assert_same_warehouse(copy, warehouse.contents(original))


@pytest.mark.parametrize("tables, history", [
    ('"Gold".customer', "basic@1 silver@5"),
    ('"Gold".customer*', "basic@1 silver@5 basic@9"),
], ids=["alone", "with side tables"])
def test_table_without_its_catalog_row(original, new_db, dump, tables, history):
    copy = new_db()
    copy.run("""CREATE EXTENSION btree_gist; CREATE SCHEMA "Gold";
                CREATE TYPE "Gold".tier AS ENUM ('basic', 'silver', 'gold')""")
    run("pg_dump", "-Fc", "-t", tables, "-f", dump, original.name)
    run("pg_restore", "-d", copy.name, dump)

    for statement in ["""UPDATE "Gold".customer SET tier = 'silver'""",
                      'INSERT INTO "Gold".customer (id) VALUES (7)',
                      'DELETE FROM "Gold".customer', 'TRUNCATE "Gold".customer',
                      """CALL scd_merge('"Gold".customer', query => 'SELECT 1 AS id')"""]:
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="scd_register"):
            copy.run(statement)

    if tables.endswith("*"):
        refused(copy, REGISTER_CUSTOMER, "55000", "sale", "leave_out")
        copy.run("""SELECT scd_reattach('"Gold".customer', leave_out => true)""")
    copy.run(REGISTER_CUSTOMER)
    before = warehouse.rows_of(original, '"Gold".customer')
    assert warehouse.rows_of(copy, '"Gold".customer') == before
    adopted = copy.one("""SELECT scd_revision('"Gold".customer')""")
    warehouse.customer_events(copy, (1, "silver", "Ann", 5))
    copy.run("""UPDATE "Gold".customer SET tier = 'gold' WHERE id = 1""")
    assert warehouse.periods(copy, "customer", "tier", 1) == history + " gold@now"
    copy.run("""CALL scd_restore('"Gold".customer', %s)""", adopted)
    assert warehouse.rows_of(copy, '"Gold".customer') == before


def test_schema_only_dump_is_adopted(original, new_db, dump):
    copy = new_db(extension=False)
    run("pg_dump", "-Fc", "--schema-only", "-f", dump, original.name)
    run("pg_restore", "-d", copy.name, dump)
    tables = "SELECT count(*) FROM pg_class WHERE relkind = 'r'"
    copy.run(REGISTER_CUSTOMER)
    assert copy.one(tables) == original.one(tables)
    warehouse.customer_events(copy, (1, "basic", "Ann", 1))
    copy.run("""UPDATE "Gold".customer SET tier = 'gold'""")
    assert warehouse.periods(copy, "customer", "tier", 1) == "basic@1 gold@now"
    assert copy.rows("""SELECT operation FROM scd_log('"Gold".customer') ORDER BY revision""") == [
        ("REGISTER",), ("LOAD",), ("UPDATE",)]


def test_dump_without_the_rows_of_one_dimension(original, new_db, dump):
    copy = new_db(extension=False)
    run("pg_dump", "-Fc", '--exclude-table-data="Gold".product*', "-f", dump, original.name)
    run("pg_restore", "-d", copy.name, dump)
    copy.run("""SELECT scd_register('"Gold".product', '{sku}', scd_type => 1)""")
    warehouse.product_price(copy, 2, 9)
    warehouse.assert_carries_on(copy)


def test_pg_upgrade(cluster, newer_bindir):
    db = cluster.connect()
    warehouse.build(db)
    expected = warehouse.contents(db)
    upgraded = cluster.upgrade(newer_bindir).connect()
    assert_same_warehouse(upgraded, expected)
    upgraded.run("""SELECT scd_alter('"Gold".account', guard => 'trigger');
                    DROP SCHEMA "Gold" CASCADE""")
    assert upgraded.one("SELECT count(*) FROM scd_dimensions") == 0


@pytest.mark.parametrize("leaving_out", [["-N", "other"], ["-T", "other.d"], ["-T", "other.*_log"]])
def test_a_dump_that_leaves_something_out(original, new_db, dump, leaving_out):
    expected = warehouse.contents(original)
    original.run(f"CREATE SCHEMA other; SET search_path = other, public; {TABLES}; {FLOWS}")
    copy = new_db(extension=False)
    run("pg_dump", *leaving_out, "-Fc", "-f", dump, original.name)
    run("pg_restore", "-d", copy.name, dump)
    others = "SELECT audit_from, log_table FROM scd_dimensions WHERE dimension::text ~ '^other'"
    assert copy.rows(others) == ([(None, None)] if "log" in leaving_out[1] else [])
    copy.run("DROP SCHEMA IF EXISTS other CASCADE")
    assert_same_warehouse(copy, expected)


def test_a_flow_whose_role_is_missing_doubles_no_fact(db, new_db, dump):
    role = f"runner_{db.name}"
    create_flow = "SELECT scd_create_flow('orders', 'f', 'orders', checkpoint => 'n')"
    db.run(f"""CREATE ROLE {role}; GRANT CREATE ON SCHEMA public TO {role}; SET ROLE {role};
               CREATE TABLE d (k int); SELECT scd_register('d', '{{k}}');
               CREATE TABLE orders (n serial, k int); INSERT INTO orders (k) VALUES (1);
               CREATE TABLE f (n int, k int, version bigint);
               SELECT scd_link('f', 'version', 'd', '{{k}}'); {create_flow}""")
    db.run("CALL scd_run('orders')")
    run("pg_dump", "--no-owner", "--no-privileges", "-f", dump, db.name)
    db.run(f"RESET ROLE; DROP OWNED BY {role} CASCADE; DROP ROLE {role}")
    copy = new_db(extension=False)
    subprocess.run(["psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", dump, copy.name], check=True)
    for statement in ["INSERT INTO orders (k) VALUES (2)",
                      f"SELECT scd_drop_flow('orders'); {create_flow}"]:
        copy.run(statement)
        copy.run("CALL scd_run('orders')")
        assert copy.rows("SELECT k FROM f ORDER BY n") == [(1,), (2,)]


def test_reattaching_a_schema(original, new_db, dump):
    original.run("""ALTER TABLE "Gold".sale RENAME TO sold; ALTER TABLE "Gold".sold RENAME TO sale;
        SELECT scd_alter('"Gold".product', keep_audit => '1 year 2 days')""")
    copy = new_db()
    copy.run("CREATE EXTENSION btree_gist")
    run("pg_dump", "-n", '"Gold"', "-Fc", "-f", dump, original.name)
    run("pg_restore", "-j2", "-d", copy.name, dump)
    refused(copy, 'DELETE FROM "Gold".customer', "55000", "scd_reattach")
    refused(copy, """SELECT scd_register('"Gold".customer', '{id}')""", "42710", "type2")
    for dimension in warehouse.DIMENSIONS * 2:
        copy.run("SELECT scd_reattach(%s)", dimension)
    assert copy.notices == []
    copy.run("UPDATE scd_internal.flows SET last_run_at = NULL, last_run_rows = NULL")
    original.run("UPDATE scd_internal.flows SET last_run_at = NULL, last_run_rows = NULL")
    assert_same_warehouse(copy, warehouse.contents(original))


def test_reattaching_under_other_names(db, new_db, dump):
    db.run(f"""CREATE SCHEMA a; CREATE SCHEMA sides; SET search_path = a, public; {TABLES}; {FLOWS};
        SELECT scd_alter('d', side_schema => 'sides'), scd_create_views('d');
        CREATE TABLE live (k int PRIMARY KEY); SELECT scd_track('live');
        INSERT INTO orders (k) VALUES (1)""")
    db.run("CALL scd_run(); ALTER TABLE f RENAME TO facts")
    copy = new_db()
    copy.run("CREATE EXTENSION btree_gist")
    run("pg_dump", "-n", "a", "-n", "sides", "-Fc", "-f", dump, db.name)
    run("pg_restore", "-d", copy.name, dump)
    copy.run("ALTER SCHEMA a RENAME TO b; SET search_path = b, public")
    refused(copy, "SELECT scd_reattach('orders')", "55000", "scd_register")
    refused(copy, "INSERT INTO live VALUES (1)", "55000", "scd_reattach")
    copy.run("SELECT scd_reattach('d'), scd_reattach('live_history')")
    copy.run("INSERT INTO orders (k) VALUES (2); INSERT INTO live VALUES (1); CALL scd_run()")
    assert copy.rows("SELECT k FROM facts ORDER BY 1") == [(1,), (2,)]
    assert copy.rows("SELECT k FROM live_history") == [(1,)]
    copy.run("ALTER TABLE d ADD n int; SELECT n FROM d_current")

"""A history, side table, rejects table or catalog shows no more than the table served."""

import contextlib
import random
import re
import subprocess

import psycopg
import pytest

from star_schema import blocked, refused

RELATIONS = """SELECT format('%I.%I', nspname, relname), array_agg(quote_ident(attname))
               FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
               JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
               WHERE relkind IN ('r', 'p', 'v') AND nspname !~ '^(pg_|info)'
                 AND has_column_privilege(c.oid, attnum, 'SELECT') GROUP BY 1"""
READERS = [f"SELECT * FROM {call}" for table in ("d", "live_history") for call in (
    f"scd_log('{table}')", f"scd_changes('{table}', 0)", f"scd_rejects('{table}')",
    f"scd_at_revision(NULL::{table}, 1)", f"scd_as_of(NULL::{table}, 'infinity')",
    f"scd_diff('{table}', '-infinity')", f"scd_check('{table}')",
    f"""scd_history('{table}', '{{"k": 1}}')""", f"""scd_history('{table}', '{{"k": 2}}')""",
)] + ["SELECT * FROM scd_rejects('f')", "SELECT * FROM scd_internal.catalog_rows()",
      "SELECT * FROM scd_internal.flow_named('flow')"]


def markers(session, *queries):
    """The words 'X_…' in the answers to those queries that the role may run."""
    answers = []
    for query in queries:
        with contextlib.suppress(psycopg.errors.InsufficientPrivilege):
            answers += session.rows(f"SELECT answer::text FROM ({query}) answer")
    return set(re.findall(r"X_\w+", str(answers)))


def scans(session, only=""):
    return [f"SELECT {', '.join(columns)} FROM {table}"
            for table, columns in session.rows(RELATIONS) if re.search(only, table)]


def everything(session):
    return markers(session, *scans(session), *READERS)


def output(*command, script=None):
    result = subprocess.run(command, input=script, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def pg_dump(db, *options):
    return output("pg_dump", *options, db.name)


def restore(db, script):
    output("psql", "-Xq", db.name, script=script)


@pytest.fixture
def login(db, new_role):
    def make():
        role = new_role()
        session = db.session(user=role)
        session.role = role
        return session
    return make


@pytest.fixture
def owner(db, login):
    owner = login()
    db.run(f"CREATE EXTENSION btree_gist; GRANT CREATE ON SCHEMA public TO {owner.role}")
    return owner


@pytest.fixture
def tenant(owner, login):
    """Has rows 1 and 3 of a tracked table. Row 2 was theirs, and row 3 was another's."""
    tenant = login()
    owner.run(f"""
        CREATE DOMAIN who AS text;
        CREATE TABLE live (gone int, k int PRIMARY KEY, tenant who, v text);
        ALTER TABLE live DROP gone;
        INSERT INTO live VALUES (1, '{tenant.role}', 'a'), (2, '{tenant.role}', 'a'),
                                (3, 'other', 'a'), (4, '{tenant.role}', 'a'), (5, 'other', 'a');
        SELECT scd_track('live'); GRANT SELECT ON live, live_history TO {tenant.role}""")
    owner.run(f"""UPDATE live SET v = 'b', tenant = CASE k WHEN 2 THEN 'other'
                                                           ELSE '{tenant.role}' END WHERE k < 4;
                  DELETE FROM live WHERE k > 3; ALTER TABLE live ENABLE ROW LEVEL SECURITY""")
    return tenant


def versions(session):
    return " ".join(sorted(f"{k}{v}" for k, v in session.rows("SELECT k, v FROM live_history")))


ALL_VERSIONS = "1a 1b 2a 2b 3a 3b 4a 5a"
TENANTS_VERSIONS = "1a 1b 3b 4a"


@pytest.mark.parametrize("condition", [
    "tenant = current_user", "EXISTS (SELECT FROM member m WHERE m.name = live.tenant)",
    "tenant IN (SELECT name FROM member)", "is_mine(live)"])
def test_policies_judge_each_version_and_the_newest(owner, tenant, condition):
    assert versions(tenant) == ""
    owner.run(f"""
        CREATE TABLE member AS SELECT unnest('{{{tenant.role},other}}'::text[]) AS name;
        ALTER TABLE member ENABLE ROW LEVEL SECURITY; GRANT SELECT ON member TO PUBLIC;
        CREATE POLICY me ON member USING (name = current_user);
        CREATE FUNCTION is_mine(r live) RETURNS boolean RETURN (r).tenant = current_user;
        CREATE POLICY own ON live USING ({condition})""")
    assert (versions(tenant), versions(owner)) == (TENANTS_VERSIONS, ALL_VERSIONS)
    refused(tenant, "SELECT * FROM scd_changes('live_history', 0)", "42501", "row-level security")
    owner.run("CREATE POLICY only_b ON live AS RESTRICTIVE USING (v = 'b')")
    assert versions(tenant) == "1b 3b"
    owner.run("ALTER TABLE live DISABLE ROW LEVEL SECURITY")
    assert versions(tenant) == ALL_VERSIONS
    assert owner.rows("SELECT FROM pg_class WHERE relrowsecurity AND relname ~ '^live'") == []


@pytest.mark.parametrize("migration", [
    "ALTER TABLE live ALTER tenant TYPE boolean USING tenant = 'other'",
    """ALTER TABLE live ADD hidden boolean DEFAULT false; UPDATE live SET hidden = tenant = 'other';
       ALTER TABLE live DROP tenant; ALTER TABLE live RENAME hidden TO tenant"""])
def test_policies_pass_no_version_whose_value_was_set_aside(db, owner, tenant, migration):
    owner.run(migration)
    owner.run("CREATE POLICY own ON live USING (tenant IS NOT TRUE)")
    owner.run("UPDATE live SET v = 'c' WHERE k = 1")
    assert versions(tenant) == "1b 1c 3b"
    owner.run("ALTER POLICY own ON live USING (k > 3)")
    assert versions(tenant) == "4a 5a"


def test_a_history_keeps_its_own_policies(owner, tenant):
    owner.run("""CREATE POLICY own ON live USING (tenant = current_user);
                 CREATE POLICY early ON live_history USING (v = 'a')""")
    assert versions(tenant) == "1a 4a"
    for statement in ["ALTER TABLE live_history DISABLE ROW LEVEL SECURITY",
                      "DROP POLICY scd_live ON live_history",
                      "ALTER TABLE live_history_scd_changes DISABLE ROW LEVEL SECURITY"]:
        refused(owner, statement, "55000", "must keep the row security")
    owner.run("ALTER TABLE live DISABLE ROW LEVEL SECURITY")
    assert versions(tenant) == "1a 2a 3a 4a 5a"
    owner.run("DROP POLICY early ON live_history; ALTER TABLE live ENABLE ROW LEVEL SECURITY")
    assert versions(tenant) == ""


def test_policies_that_cannot_be_applied_show_nothing(owner, tenant):
    owner.run("""CREATE POLICY own ON live USING (tenant = current_user);
                 SELECT scd_untrack('live'); ALTER TABLE live_history RENAME tenant TO was;
                 SELECT scd_track('live', exclude => '{tenant}')""")
    refused(tenant, "TABLE live_history", "42501", 'column "tenant"')
    owner.run("DROP TABLE live")
    assert (versions(tenant), versions(owner)) == ("", ALL_VERSIONS)


def test_untracking_and_uninstalling_open_nothing(db, owner, tenant):
    owner.run("""CREATE POLICY own ON live USING (tenant = current_user);
                 SELECT scd_untrack('live')""")
    assert (versions(tenant), versions(owner)) == ("", ALL_VERSIONS)
    owner.run("SELECT scd_track('live')")
    assert versions(tenant) == TENANTS_VERSIONS
    owner.run("""CREATE TABLE f (k int, sk bigint); ALTER TABLE f ENABLE ROW LEVEL SECURITY;
                 SELECT scd_link('f', 'sk', 'live_history', '{k}');
                 CALL scd_load_facts('f', query => 'SELECT 1 AS k', on_error => 'reject');
                 SELECT scd_untrack('live'); SELECT scd_unregister('live_history')""")
    db.run("DROP EXTENSION scd")
    assert (versions(tenant), versions(owner)) == ("", ALL_VERSIONS)


def test_registering_a_table_under_forced_row_security(db, owner):
    owner.run("""CREATE TABLE d (k int, v text); CREATE POLICY one ON d USING (k = 1);
                 ALTER TABLE d ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
    db.run("""SELECT scd_register('d', '{k}');
              INSERT INTO d (k, v) VALUES (1, 'X_shown'), (2, 'X_hidden');
              DELETE FROM d WHERE k = 2""")
    assert markers(owner, *scans(owner)) == {"X_shown"}


def test_a_forced_owner_still_writes_migrates_and_prunes(db, owner, tenant):
    owner.run("""CREATE POLICY own ON live USING (k = 1);
                 ALTER TABLE live FORCE ROW LEVEL SECURITY""")
    assert versions(owner) == "1a 1b"
    assert owner.rows("TABLE live_history_scd_changes") == []
    owner.run("UPDATE live SET v = 'c'")
    owner.run("""ALTER TABLE live ADD n int DEFAULT 7; ALTER TABLE live ALTER n TYPE bigint;
                 ALTER TABLE live RENAME n TO m; SELECT scd_track('live')""")
    assert versions(owner) == "1a 1b 1c"
    owner.run("SELECT scd_alter('live_history', keep_audit => '1 microsecond')")
    owner.run("CALL scd_maintain()")
    assert db.rows("TABLE live_history_scd_changes") == []
    assert db.rows("SELECT * FROM scd_check('live_history')") == []
    owner.run("ALTER TABLE live NO FORCE ROW LEVEL SECURITY")
    assert versions(owner) == "1a 1b 1c 2a 2b 3a 3b 4a 5a"


def test_partitions_of_a_history(owner, login):
    reader = login()
    owner.run(f"""
        CREATE TABLE live (k int PRIMARY KEY, v text);
        INSERT INTO live VALUES (1, 'X_1'), (2, 'X_2');
        CREATE TABLE d (k int, v text) PARTITION BY LIST (k);
        CREATE TABLE early PARTITION OF d FOR VALUES IN (1, 2);
        SELECT scd_register('d', '{{k}}'), scd_track('live', 'd');
        ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {reader.role};
        CREATE TABLE late PARTITION OF d DEFAULT; INSERT INTO live VALUES (3, 'X_3')""")
    assert markers(reader, *scans(reader)) == set()
    owner.run(f"""ALTER TABLE live ENABLE ROW LEVEL SECURITY;
                  CREATE POLICY one ON live USING (k = 1);
                  GRANT SELECT ON ALL TABLES IN SCHEMA public TO {reader.role}""")
    assert markers(reader, *scans(reader)) == markers(reader, "TABLE early") == {"X_1"}


def test_a_history_keeps_to_column_grants(owner, login):
    reader, friend = login(), login()
    owner.run(f"""CREATE TABLE live (k int PRIMARY KEY, v text, password text);
                  INSERT INTO live VALUES (1, 'a', 'X_password');
                  SELECT scd_track('live', exclude => '{{password}}');
                  GRANT SELECT ON live_history TO {reader.role}""")
    assert "limited to what is granted on its live table" in owner.notices[-1]
    refused(reader, "TABLE live_history", "42501")
    owner.run(f"GRANT SELECT (k, v) ON live TO {reader.role}, {friend.role}")
    owner.run(f"GRANT SELECT ON live_history TO {reader.role} WITH GRANT OPTION")
    reader.run(f"GRANT SELECT ON live_history TO {friend.role}")
    assert friend.rows("TABLE live_history") == owner.rows("TABLE live_history")
    owner.run(f"REVOKE SELECT (v) ON live FROM {friend.role}")
    refused(friend, "SELECT v FROM live_history", "42501")
    assert friend.rows("SELECT k, is_current FROM live_history") == [(1, True)]
    owner.run("ALTER TABLE live ADD salary text DEFAULT 'X_salary'")
    assert (versions(reader), markers(reader, *scans(reader))) == ("1a", set())
    owner.run("ALTER TABLE live DROP salary; ALTER TABLE live DROP v")
    assert markers(reader, *scans(reader)) == set()
    assert owner.rows("SELECT * FROM scd_check('live_history')") == []


def test_rejects_and_texts_show_to_the_owner_and_the_giver(db, owner, login):
    first, second = login(), login()
    owner.run("""CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}');
                 CREATE TABLE f (k int, sk bigint); SELECT scd_link('f', 'sk', 'd', '{k}');
                 CALL scd_load_facts('f', query => 'SELECT 1 AS k', on_error => 'reject');
                 GRANT ALL ON ALL TABLES IN SCHEMA public TO PUBLIC;
                 GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO PUBLIC;
                 ALTER TABLE f ENABLE ROW LEVEL SECURITY; CREATE POLICY open ON f USING (true)""")
    given = {}
    for name, loader in [("first", first), ("second", second)]:
        loader.run(f"""CALL scd_merge('d', on_error => 'reject',
                          delete_when => $$v = 'X_if_{name}'$$,
                          query => $$SELECT 'X_key_{name}'::text AS k, 'a' AS v$$)""")
        loader.run(f"""CALL scd_load_facts('f', on_error => 'reject',
                          query => $$SELECT 'X_fact_{name}'::text AS k$$)""")
        assert "1 source row for public.f was rejected" in loader.notices
        given[loader] = {f"X_{kind}_{name}" for kind in ["if", "key", "fact"]}
    reads = ["SELECT * FROM scd_log('d')", "SELECT * FROM scd_rejects('d')",
             "SELECT * FROM scd_rejects('f')"]
    for loader, own in given.items():
        assert markers(loader, *reads, *scans(loader)) == own
    assert markers(owner, *reads) == given[first] | given[second]
    refused(first, "DELETE FROM f_scd_rejects", "42501")


def test_flows_keep_their_private_options(db, owner, login, new_db):
    other = login()
    options = "SELECT options FROM scd_flows"
    owner.run("""CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}');
                 CREATE TABLE s AS SELECT 1 AS k, 'a' AS v UNION SELECT 2, 'a';
                 SELECT scd_create_flow('flow', 'd', 's', '{"delete_when": "k = 1"}');
                 SELECT scd_alter_flow('flow', options => '{"delete_when": "k = 2"}')""")
    assert "k = 2" in str(owner.rows("SELECT l::text FROM d_scd_log l"))
    owner.run("""SELECT scd_alter_flow('flow', options =>
                            '{"delete_when": "k = 2", "mode": "snapshot", "scope": {"v": "a"}}');
                 ALTER TABLE d RENAME v TO w; ALTER TABLE s RENAME v TO w""")
    stored = {"delete_when": "k = 2", "mode": "snapshot", "scope": {"w": "a"}}
    db.run(f"GRANT SELECT ON ALL TABLES IN SCHEMA scd_internal TO {other.role}")
    assert other.one(options) == {**stored, "delete_when": "<hidden>", "scope": "<hidden>"}
    assert other.rows("TABLE scd_internal.private_options") == []
    db.run(f"GRANT CREATE ON SCHEMA public TO {other.role}")
    other.run("""CREATE TABLE mine (k int); INSERT INTO scd_internal.flows
                 SELECT name, current_user::regrole, 'mine', source_names,
                        '{"delete_when": "true"}', NULL, after FROM scd_internal.flows
                 ON CONFLICT DO NOTHING; DROP TABLE mine""")
    assert owner.one(options) == stored
    owner.run("CALL scd_run()")
    assert owner.rows("SELECT k FROM d") == [(1,)]

    copy = new_db(extension=False)
    restore(copy, pg_dump(db, "-U", owner.role))
    assert copy.one(options) == stored
    copy.run("DELETE FROM scd_internal.private_options")
    refused(copy.session(user=owner.role), "CALL scd_run()", "55000", "scd_alter_flow")
    owner.run("SELECT scd_drop_flow('flow')")
    assert db.rows("TABLE scd_internal.private_options") == []


def test_a_dump_keeps_policies_and_grants(db, owner, tenant, new_db):
    owner.run("""CREATE POLICY own ON live USING (tenant = current_user);
                 ALTER TABLE live RENAME TO restored_last""")
    copy = new_db(extension=False)
    copy.run("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC")
    restore(copy, pg_dump(db))
    reader = copy.session(user=tenant.role)
    assert versions(reader) == TENANTS_VERSIONS
    refused(reader, "TABLE live_history_scd_log", "42501")
    copy.run("ALTER TABLE restored_last DISABLE ROW LEVEL SECURITY")
    assert versions(reader) == ALL_VERSIONS


AS_IN_A_DUMP = "SET check_function_bodies = off; SET row_security = off; SET search_path = '';"


@pytest.mark.parametrize("was_restored", [False, True])
def test_a_script_with_the_settings_of_a_dump_is_followed(db, login, new_db, was_restored):
    reader = login()
    db.run(f"""CREATE SCHEMA app; CREATE TABLE app.live (k int PRIMARY KEY, v text);
               INSERT INTO app.live VALUES (1, 'X_row'); SELECT scd_track_schema('app');
               CREATE TABLE f (k int, sk bigint); CREATE TABLE d (k int);
               SELECT scd_register('d', '{{k}}'), scd_link('f', 'sk', 'd', '{{k}}');
               GRANT USAGE ON SCHEMA app, app_history TO {reader.role};
               GRANT SELECT ON app.live, app_history.live TO {reader.role}""")
    if was_restored:
        original, db = db, new_db(extension=False)
        restore(db, pg_dump(original))
        db.run("UPDATE app.live SET v = 'X_newer'")
        reader = db.session(user=reader.role)
    db.run(f"""{AS_IN_A_DUMP} ALTER TABLE app.live ENABLE ROW LEVEL SECURITY;
               GRANT SELECT ON app_history.live_scd_changes TO PUBLIC;
               CREATE TABLE app.later (k int); ALTER TABLE app.later ADD PRIMARY KEY (k);
               INSERT INTO app.later VALUES (7)""")
    assert markers(reader, *scans(reader)) == set()
    refused(reader, "TABLE app_history.live_scd_changes", "42501")
    assert db.rows("SELECT k FROM app_history.later") == [(7,)]
    refused(db, "DROP TABLE public.d", "2BP01")


TRACK = "SELECT scd_track('live', 'd')"
GRANT = "GRANT SELECT ON d TO PUBLIC"
REVOKE = "REVOKE SELECT (v) ON live FROM PUBLIC"


@pytest.mark.parametrize("before, first, second", [
    (REVOKE, TRACK, GRANT), (REVOKE, GRANT, TRACK), (GRANT, TRACK, REVOKE), (GRANT, REVOKE, TRACK),
    (TRACK, GRANT, REVOKE), (TRACK, REVOKE, GRANT)])
def test_grants_take_turns_with_each_other_and_with_tracking(db, login, before, first, second):
    reader = login()
    db.run("""CREATE TABLE live (k int PRIMARY KEY, v text); INSERT INTO live VALUES (1, 'X_v');
              GRANT SELECT (k, v) ON live TO PUBLIC;
              SELECT scd_track('live', 'd'), scd_untrack('live')""")
    db.run(before)
    db.run(f"BEGIN; {first}")
    with blocked(db, f"BEGIN ISOLATION LEVEL REPEATABLE READ; {second}; COMMIT"):
        db.run("COMMIT")
    assert db.rows("SELECT v FROM d") == [("X_v",)]
    assert markers(reader, *scans(reader)) == set()


def test_dropping_a_linked_dimension_needs_cascade(db):
    setup = """CREATE TABLE d (k int); SELECT scd_register('d', '{k}');
               CREATE TABLE IF NOT EXISTS f (k int, sk bigint);
               SELECT scd_link('f', 'sk', 'd', '{k}')"""
    db.run(setup)
    refused(db, "DROP TABLE d", "2BP01", 'Column "sk" of public.f is linked')
    db.run("DROP TABLE d CASCADE")
    assert db.rows("TABLE scd_links") == db.rows("TABLE f") == []
    db.run(f"{setup}; DROP TABLE d, f")


TABLES = """
    CREATE TABLE live (k int PRIMARY KEY, v text, w text);
    CREATE TABLE d (k int, v text, w text);
    CREATE TABLE f (k int, sk bigint);
    INSERT INTO live SELECT k, 'X_live_v' || k, 'X_live_w' || k FROM generate_series(1, 2) k"""
SETUP = [
    "SELECT scd_track('live')",
    "UPDATE live SET v = v || '_new', w = w || '_new'",
    "SELECT scd_register('d', '{k}')",
    "INSERT INTO d (k, v, w) SELECT k, 'X_d_v' || k, 'X_d_w' || k FROM generate_series(1, 2) k",
    "UPDATE d SET v = v || '_new', w = w || '_new'",
    """CALL scd_merge('d', on_error => 'reject', reject_when => $$v = 'X_given_condition'$$,
                      query => $$SELECT 'X_given_row'::text AS k, 'a' AS v, 'a' AS w$$)""",
    "SELECT scd_link('f', 'sk', 'd', '{k}')",
    "CALL scd_load_facts('f', on_error => 'reject', query => $$SELECT 'X_given_fact'::text AS k$$)",
    """CREATE TABLE s (k int, v text, w text);
       SELECT scd_create_flow('flow', 'd', 's', $${"delete_when": "v = 'X_given_flow'"}$$)""",
]


def random_right(rng, roles, step):
    role, table = rng.choice(roles), rng.choice(["live", "live", "live_history", "d", "f"])
    side = rng.choice(["d_scd_changes", "d_scd_log", "d_scd_rejects", "f_scd_rejects",
                       "live_history_scd_changes"])
    columns = ", ".join(rng.sample(["k", "v", "w"], rng.randint(1, 3)))
    return rng.choice([
        f"GRANT {rng.choice(['SELECT', 'ALL'])} ON ALL TABLES IN SCHEMA public TO {role}",
        f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {role}",
        f"GRANT SELECT ON {table} TO {role}", f"GRANT SELECT ON {side} TO {role}",
        f"GRANT SELECT (revision) ON {side} TO {role}",
        f"GRANT SELECT ({columns}) ON {table} TO {role}", f"REVOKE ALL ON {table} FROM {role}",
        f"REVOKE ALL ON {table} FROM {role}; GRANT SELECT ({columns}) ON {table} TO {role}",
        f"REVOKE SELECT ({columns}) ON {table} FROM {role}",
        f"ALTER TABLE {table} {rng.choice(['ENABLE', 'ENABLE', 'DISABLE'])} ROW LEVEL SECURITY",
        f"ALTER TABLE {table} {rng.choice(['FORCE', 'NO FORCE'])} ROW LEVEL SECURITY",
        f"""CREATE POLICY p{step} ON {table} AS {rng.choice(['PERMISSIVE'] * 3 + ['RESTRICTIVE'])}
            TO {role} USING ({rng.choice(['k = 1', 'k = 2', 'true'])})""",
    ])


@pytest.mark.parametrize("seed", range(8))
def test_random_grants_and_policies_in_any_order(db, owner, login, seed):
    rng = random.Random(seed)
    reader, member, group, backup = login(), login(), login(), login()
    db.run(f"GRANT {group.role} TO {member.role}; GRANT pg_read_all_data TO {backup.role}")
    owner.run(TABLES)
    roles = [reader.role, reader.role, member.role, group.role, "PUBLIC"]
    setup = list(SETUP)
    for step in range(45):
        if setup and (rng.random() < 0.4 or step >= 30):
            # A superuser, since FORCE may hold the owner back.
            db.run(setup.pop(0))
            continue
        with contextlib.suppress(psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn,
                                 psycopg.errors.ObjectNotInPrerequisiteState):
            db.run(random_right(rng, roles, step))
        if setup or step % 3:
            continue
        for session in reader, member, backup, owner:
            served = markers(session, *scans(session, r"\.(live|d)$"))
            extra = everything(session) - served - {m.removesuffix("_new") for m in served}
            if session in (backup, owner):
                extra = {m for m in extra if not m.startswith("X_given")}
            assert extra == set(), (step, session.role)
    for table in "live", "live_history", "d", "f":
        db.run(f"ALTER TABLE {table} DISABLE ROW LEVEL SECURITY")
    assert set(re.findall(r"X_\w+", pg_dump(db, "-U", backup.role))) == everything(db)

"""Dimensions over postgres_fdw partitions. test_shard_faults.py loses servers and connections."""

import json
import random
import subprocess

import psycopg
import pytest
from psycopg import errors

from sharding import text_of

DERIVED = json.dumps({"n": "version", "e": "entity", "r": "revision", "was": {"previous": "v"}})
COUNTS = "source_rows, inserted, closed, updated, deleted, late, corrections, rejected"


def beside(sharded, columns, options):
    """Registers d, and the unsharded dimension u with the same settings."""
    sharded.create(columns).register(options)
    sharded.db.run(f"CREATE TABLE u ({columns}); SELECT scd_register('u', '{{k}}', {options})")


def load_both(db, arguments):
    counts = [db.rows(f"SELECT {COUNTS} FROM scd_apply('{table}', {arguments})") for table in "du"]
    assert counts[0] == counts[1]
    return counts[0][0]


def rows_of(db, table):
    return db.rows(f"""SELECT (to_jsonb(stored) - '{{scd_key,e,r}}'::text[])::text COLLATE "C"
                       FROM {table} stored ORDER BY 1""")


@pytest.mark.parametrize("seed, periods, options", [
    (1, "", f"type2 => '{{v}}', derived => '{DERIVED}'"),
    (2, ", valid_from timestamp, valid_to timestamp",
     "grain => 'day', inclusive_end => true, open_end => '9999-12-31', time_zone => 'Asia/Tokyo'"),
    (3, "", "scd_type => 1")])
def test_shuffled_loads_give_the_history_of_one_server(sharded, seed, periods, options):
    rng, db = random.Random(seed), sharded.db
    db.run("SET timezone = 'America/New_York'")
    beside(sharded, f"k int, v text, w text{periods}", options)
    events = [{"k": k, "t": f"2024-01-{day:02}", "gone": rng.random() < 0.2,
               **{c: rng.choice(["a", "b", None]) for c in rng.sample("vw", rng.randint(1, 2))}}
              for k in range(30) for day in rng.sample(range(1, 30, 2), 6)]
    rng.shuffle(events)
    db.run("CREATE TABLE s (doc jsonb)")
    for start, day in zip(range(0, len(events), 30), rng.sample(range(2, 30, 2), 6)):
        db.run("DELETE FROM s; INSERT INTO s SELECT jsonb_array_elements(%s)",
               json.dumps(events[start:start + 30]))
        load_both(db, """'s', json_column => 'doc', effective => 't', missing_columns => 'keep',
                         delete_when => $$(doc->>'gone')::boolean$$""")
        for dry_run in (True, False):
            load_both(db, f"""mode => 'snapshot', as_of => '2024-01-{day}', dry_run => {dry_run},
                query => $$SELECT k, 'a' v, 'x' w FROM generate_series({day % 4}, 27) k$$""")
        assert rows_of(db, "d") == rows_of(db, "u") != []
    log = "SELECT operation, inserted, closed, updated, deleted FROM scd_log(%s)"
    assert db.rows(log, "d") == db.rows(log, "u")
    assert sharded.problems() == []
    if seed == 1:
        assert db.rows("""SELECT count(DISTINCT scd_key) = count(*), count(DISTINCT e),
                          max(r) <= scd_revision('d') FROM d""") == [(True, 30, True)]


def test_values_arrive_exactly_whatever_the_session_and_the_column_order(sharded):
    db, mood = sharded.db, "CREATE TYPE mood AS ENUM ('sad', 'glad')"
    columns = ["k text", "f float8", "i interval", "t timestamptz", "day date", "j jsonb",
               "m mood[]", "b bytea", "x numeric(8, 3)", "long text"]
    db.run(f"""{mood}; CREATE TABLE u ({", ".join(columns)});
        CREATE TABLE d (LIKE u) PARTITION BY HASH (k); SELECT scd_register('u', '{{k}}')""")
    for i in range(2):
        sharded.shard(i).run(f"""{mood}; CREATE TABLE d (old int, {", ".join(reversed(columns))});
                                 ALTER TABLE d DROP old""")
        sharded.attach(i, 2, i)
    sharded.register("audit => true")
    db.run(r"""CREATE TABLE s AS SELECT '12:-=é\' || n k, 0.1::float8 + 0.2 f, n::numeric x,
        interval '-1 day 2 hours' i, timestamptz '-infinity' t, date '2024-02-01' AS day,
        jsonb '{"é": 1}' j, '{glad,NULL}'::mood[] m, bytea '\x00ff' b, repeat('=', 300000) long
        FROM generate_series(1, 8) n;
        SET datestyle = 'SQL, DMY'; SET intervalstyle = sql_standard; SET extra_float_digits = 0""")
    load_both(db, "'s', as_of => '2024-01-01', tiebreak => 'x'")
    db.run("RESET datestyle; RESET extra_float_digits")
    assert rows_of(db, "d") == rows_of(db, "u")


def test_limits_and_bad_rows_are_judged_over_all_shards(sharded):
    db = sharded.create().register().db
    sharded.snapshot("a", 1, keys=100)
    # Each shard alone lacks few enough keys.
    with pytest.raises(errors.DataException, match="lacks 14 of the 100"):
        sharded.snapshot("a", 2, ", max_delete_fraction => 0.1", keys=86)
    # One shard alone would lack too many.
    db.run("""CALL scd_merge('d', mode => 'snapshot', as_of => '2024-01-03', query =>
              'SELECT k, v, w FROM d WHERE k NOT IN (SELECT k FROM d0 ORDER BY k LIMIT 19)')""")
    db.run("CALL scd_prune('d', marks_before => '2024-01-02')")
    load = """SELECT rejected FROM scd_apply('d', effective => 't', on_error => 'reject', query =>
        $$SELECT k, 'z' v, 'w' w, '2023-01-01' t FROM unnest('{1,2,3,x}'::text[]) k$$ %s)"""
    with pytest.raises(errors.DataException, match="4 of 4 source rows") as caught:
        db.run(load % ", max_reject_fraction => 0.5")
    from_shards, from_coordinator = caught.value.diag.message_detail.splitlines()
    assert from_shards.startswith("3 like this: ") and "marks" in from_shards
    assert from_coordinator.startswith("1 like this: ") and '"x"' in from_coordinator
    assert db.one(load % "") == 4
    assert db.one("SELECT array_agg(data->>'k' ORDER BY data->>'k') FROM scd_rejects('d')") == [
        "1", "2", "3", "x"]


def test_scopes_stacks_and_the_limit_on_changes(sharded):
    db = sharded.db
    beside(sharded, "k int, v text, w text", "type2 => '{v}'")
    # The second snapshot has no row for one of the shards, and is one there too.
    stack = """mode => 'snapshot', as_of_column => 'day', query => $$
        SELECT k, 'a' v, (k % 2)::text w, date '2024-01-01' + n AS day
        FROM generate_series(1, 20) k, generate_series(0, 2) n WHERE n <> 1 OR k = 1$$"""
    with pytest.raises(errors.DataException, match="lacks 19 of the 20") as caught:
        db.run(f"CALL scd_merge('d', {stack})")
    assert "rows as of 2024-01-02" in text_of(caught)
    load_both(db, f"{stack}, max_delete_fraction => 1")
    scoped = """mode => 'snapshot', as_of => '2024-01-05', scope => '{"w": "1"}', query => $$
        SELECT k, CASE WHEN k < 6 THEN 'b' ELSE 'a' END v, '1' w
        FROM generate_series(1, 17, 2) k$$"""
    with pytest.raises(errors.DataException, match="3 of the 10 open keys") as caught:
        db.run(f"CALL scd_merge('d', {scoped}, max_change_fraction => 0.29)")
    assert '"v" in 3' in text_of(caught)
    assert load_both(db, f"{scoped}, max_change_fraction => 0.3")[:3] == (9, 3, 4)
    assert rows_of(db, "d") == rows_of(db, "u")


def test_a_transaction_sees_its_loads_and_can_take_them_back(sharded):
    db = sharded.create().register().db
    db.run("BEGIN")
    sharded.snapshot("a", 1)
    db.run("SAVEPOINT before")
    sharded.snapshot("b", 2)
    assert sharded.history() == [("a", 1, 40), ("b", 2, 40)]
    assert sharded.shard(0).rows("TABLE d") == []
    db.run("ROLLBACK TO before")
    with pytest.raises(errors.DivisionByZero):
        db.run("""CALL scd_merge('d', query => $$SELECT k, repeat('x', 99999) v, 1 / (30 - k) w
                                                 FROM generate_series(1, 30) k$$)""")
    db.run("ROLLBACK TO before")
    sharded.snapshot("c", 3)
    db.run("COMMIT")
    assert sharded.history() == [("a", 1, 40), ("c", 3, 40)]
    db.run("SET default_transaction_read_only = on")
    assert sharded.snapshot("d", 4, ", dry_run => true") is None and sharded.problems() == []


def test_restore_forget_and_alter(sharded):
    db = sharded.create().register().db
    first = sharded.snapshot("a", 1)
    sharded.shard(1).run("UPDATE d SET w = 'by hand'; ")
    sharded.shard(1).run("UPDATE d SET w = 'again'")
    second = sharded.snapshot("b", 2)
    db.run("CALL scd_restore('d', %s)", first)
    assert db.rows("SELECT DISTINCT v, w, is_current FROM d") == [("a", "w", True)]
    assert db.rows("SELECT deleted FROM scd_log('d') WHERE operation = 'RESTORE'") == [(40,)]
    db.run("CALL scd_restore('d', %s)", second)
    db.run("""CALL scd_forget('d', '{"k": 7}')""")
    assert sharded.history() == [("a", 1, 39), ("b", 2, 39)]

    db.run("SELECT scd_alter('d', type1_all => '{w}', guard => 'trigger', derived => %s)", DERIVED)
    db.run("""CALL scd_merge('d', query => $$SELECT 1 k, 'c' v, 'new' w, 5 extra$$,
                             new_columns => 'add')""")
    assert db.rows("SELECT n, was, w, extra FROM d WHERE k = 1 ORDER BY n") == [
        (1, None, "new", None), (2, "a", "new", None), (3, "b", "new", 5)]
    assert db.one("SELECT count(DISTINCT e) FROM d") == 39
    assert sharded.shard(0).one("SELECT guard FROM scd_dimensions") == "trigger"
    assert sharded.problems() == []

    db.run("SELECT scd_unregister('d')")
    assert sharded.shard(1).rows("TABLE scd_dimensions") == []
    assert db.one("SELECT count(*) FROM pg_foreign_table") == 2


# A type, a text for it, the value that it means, and another that a shard must not take for it.
SPELLED = [
    ("date", "1 Feb 2024", "2024-02-01", "2024-01-02"),
    ("date[]", "{1 Feb 2024}", "{2024-02-01}", "{2024-01-02}"),
    ("timestamptz", "1 Feb 2024 01:00", "2024-02-01 01:00+09", "2024-02-01 01:00+00"),
    ("interval", "-1 day -2:00", "-1 day -2 hours", "-1 day +2 hours")]
FOREIGN_SESSION = """SET datestyle = 'SQL, DMY'; SET timezone = 'Asia/Tokyo';
                     SET intervalstyle = sql_standard"""


def load_two_keys(sharded, kind, meant, other):
    db = sharded.create(f"k {kind}, v text").register("time_zone => 'Asia/Tokyo'").db
    db.run("CALL scd_merge('d', as_of => '2024-01-01', query => %s)",
           f"SELECT k::{kind}, v FROM (VALUES ('{meant}', 'meant'), ('{other}', 'other')) s(k, v)")
    db.run(FOREIGN_SESSION)
    return db


@pytest.mark.parametrize("kind, written, meant, other",
                         SPELLED + [("jsonb", "1", '"1"', "1"), ("text", '"\\', '"\\', "x")])
def test_an_erased_key_is_read_as_on_one_server(sharded, kind, written, meant, other):
    db = load_two_keys(sharded, kind, meant, other)
    for missing_ok in (False, True):
        db.run("CALL scd_forget('d', %s, %s)", json.dumps({"k": written}), missing_ok)
        assert db.rows("SELECT v FROM d") == [("other",)]


@pytest.mark.parametrize("kind, written, meant, other", SPELLED)
def test_a_scope_is_read_as_on_one_server(sharded, kind, written, meant, other):
    db = load_two_keys(sharded, kind, meant, other)
    db.run("""CALL scd_merge('d', mode => 'snapshot', as_of => '2024-03-03', scope => %s,
              max_delete_fraction => 1, query => 'SELECT k, v FROM d WHERE false')""",
           json.dumps([{"k": written}, {"k": written, "v": None}]))
    assert db.rows("SELECT v FROM d WHERE is_current") == [("other",)]


def test_intervals_and_names_of_objects_keep_their_meaning(sharded):
    db = sharded.create("k int, v regclass, w regclass[]").register().db
    db.run(f"""{FOREIGN_SESSION}; CALL scd_merge('d', scope => '{{"v": "public.d"}}',
        max_future => '-1 2:00',
        query => $$SELECT 1 k, 'd'::regclass v, '{{d}}'::regclass[] w$$)""")
    assert db.rows("SELECT v::text, w::text FROM d") == [("d", "{d}")]
    assert sharded.shard(0).one("""SELECT details #>> '{arguments,max_future}' FROM scd_log('d')
                                   WHERE operation = 'LOAD'""") == "-1 days -02:00:00"


def test_the_shards_record_the_actor_and_comment_of_the_coordinator(sharded, new_role):
    db = sharded.create().register("""derived => '{"o": "opened_by", "c": "closed_by"}'""").db
    role = new_role()
    db.run(f"ALTER ROLE {role} SUPERUSER")
    for i in range(2):
        db.run(f"CREATE USER MAPPING FOR {role} SERVER s{i} OPTIONS (user 'postgres')")
    db.run(f"SET ROLE {role}; SET scd.actor = 'bob'; SET scd.comment = %s", 'a "b"')
    sharded.snapshot("a", 1)
    db.run("RESET scd.actor; RESET scd.comment")
    sharded.snapshot("b", 2)
    db.run("RESET ROLE")
    assert db.rows("SELECT DISTINCT v, o, c FROM d ORDER BY v") == [
        ("a", "bob", role), ("b", role, None)]
    assert sharded.shard(1).rows("""SELECT details ->> 'actor', details ->> 'comment'
        FROM scd_log('d') WHERE operation = 'LOAD' ORDER BY revision""") == [
        ("bob", 'a "b"'), (role, None)]


def test_a_shard_needs_the_checks_of_its_coordinator_and_may_have_more(sharded):
    db = sharded.create().register().db
    check = "CHECK (v <> 'bad' AND valid_from > '2000-02-01 00:00+00')"
    db.run(f"{FOREIGN_SESSION}; ALTER TABLE d ADD {check}")
    sharded.shard(0).run(f"ALTER TABLE d ADD {check}, ADD CHECK (w <> 'bad')")
    for state, mend in [("missing", f"ADD CONSTRAINT other {check} NOT VALID"),
                        ("not validated", "VALIDATE CONSTRAINT other")]:
        with pytest.raises(errors.ObjectNotInPrerequisiteState) as caught:
            sharded.snapshot("a", 1)
        assert "shard d1" in text_of(caught) and f"is {state} there" in text_of(caught)
        assert [problem for problem, _ in sharded.problems()] == ["shard_differs"]
        sharded.shard(1).run(f"ALTER TABLE d {mend}")
    sharded.snapshot("a", 1)
    with pytest.raises(errors.CheckViolation):
        sharded.snapshot("bad", 2)
    assert sharded.problems() == []
    db.run("ALTER TABLE d0 ADD CHECK (k > 0)")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="differs"):
        sharded.snapshot("b", 2)


def test_a_check_matches_as_a_dump_restores_it(sharded):
    db = sharded.create().register().db
    db.run("ALTER TABLE d ADD CHECK (v::varchar IN ('a', 'b') AND k BETWEEN 0 AND 999 AND k <> -1)")
    dumped = db.one("""SELECT pg_get_constraintdef(oid) FROM pg_constraint
                       WHERE conrelid = 'd'::regclass AND conname = 'd_check'""")
    for number in 0, 1:
        sharded.shard(number).run(f"ALTER TABLE d ADD {dumped}")
    sharded.snapshot("a", 1)
    assert sharded.problems() == []


def test_derive_revisions_have_one_number_on_all_servers(sharded):
    db = sharded.db
    beside(sharded, "k int, v text, w text", "type2 => '{v}'")
    db.run("""SELECT scd_alter(t, derived => '{"was": {"previous": "v"}}')
              FROM unnest('{d,u}'::regclass[]) t""")
    load_both(db, """query => $$SELECT k, 'a' v, 'w' w FROM generate_series(1, 9) k$$,
                     as_of => '2024-01-01'""")
    log = "SELECT revision, operation, inserted, updated FROM scd_log(%s) ORDER BY 1"
    for statement, newest in [
            ("""SELECT scd_alter(%s, derived => '{"r": "revision", "n": "version"}')""", 2),
            ("CALL scd_restore(%s, 2)", 3), ("CALL scd_restore(%s, 1)", 5)]:
        for table in "du":
            db.run(statement, table)
        assert db.one("SELECT scd_revision('d')") == newest
        assert db.rows(log, "d") == db.rows(log, "u")
        assert db.rows("SELECT DISTINCT r, n FROM d") == db.rows("SELECT DISTINCT r, n FROM u")
    sharded.shard(1).run("UPDATE d SET w = 'by hand'")
    db.run("""SELECT scd_alter('d', derived => '{"e": "entity"}')""")
    assert db.one("SELECT scd_revision('d')") == 7
    assert db.rows("SELECT DISTINCT r FROM d") == [(7,)] and sharded.problems() == []


def test_flows_and_links(sharded):
    db = sharded.create().register().db
    db.run("""CREATE TABLE changes (id bigserial PRIMARY KEY, k int, v text, w text, t date);
        CREATE TABLE orders (id bigserial PRIMARY KEY, k int, t date);
        CREATE TABLE f (id bigint, k int, t date, d_key bigint); CREATE INDEX ON f (k);
        SELECT scd_link('f', 'd_key', 'd', '{k}', at => 't');
        SELECT scd_create_flow('d', 'd', 'changes', '{"effective": "t"}', checkpoint => 'id');
        SELECT scd_create_flow('f', 'f', 'orders', checkpoint => 'id');
        INSERT INTO changes (k, v, t) SELECT k, 'a', '2024-01-01' FROM generate_series(1, 9) k;
        INSERT INTO orders (k, t) SELECT k, '2024-01-09' FROM generate_series(1, 9) k""")
    linked = "SELECT string_agg(v, '' ORDER BY f.k) FROM f JOIN d ON scd_key = d_key"
    db.run("CALL scd_run()")
    assert db.one(linked) == "aaaaaaaaa"
    before = db.one("SELECT scd_revision('d')")
    db.run("INSERT INTO changes (k, v, t) SELECT k, 'b', '2024-01-05' FROM generate_series(1, 4) k")
    for _ in range(2):
        db.run("CALL scd_run()")
        assert db.one(linked) == "bbbbaaaaa"
        db.run("CALL scd_restore('d', %s)", before)
        assert db.one("SELECT checkpoint FROM scd_flows WHERE name = 'd'") == 9


def test_what_the_coordinator_cannot_do_is_refused(sharded):
    db = sharded.create().register().db
    revision = sharded.snapshot("a", 1)
    db.run("CREATE TABLE f (k int, d_key bigint)")
    for statement in [
            "UPDATE d SET v = 'x'", "DELETE FROM d0", "TRUNCATE d",
            "INSERT INTO d VALUES (0, 'x', 'x', now(), NULL, true, 999)",
            "SELECT scd_enable_triggers('d')", f"SELECT scd_changes('d', {revision})",
            f"SELECT scd_at_revision(NULL::d, {revision})",
            """SELECT scd_as_known(NULL::d, now(), now(), '{"k": 1}')""",
            """CALL scd_correct('d', '{"k": 1}', '{"v": "x"}')""",
            """CALL scd_rekey('d', '{"k": 1}', '{"k": 99}')""",
            "CALL scd_rewind('d', '2024-01-01')",
            """SELECT scd_reserve('d', '{"k": -1, "scd_key": -1}')""",
            "SELECT scd_link('f', 'd_key', 'd', '{k}', missing => 'infer')"]:
        with pytest.raises(errors.FeatureNotSupported, match="coordinator") as caught:
            db.run(statement)
        assert "Connect to the shard" in text_of(caught), statement
    assert sharded.history() == [("a", 1, 40)]


@pytest.mark.parametrize("damage, words", [
    ("DROP EXTENSION scd CASCADE", "CREATE EXTENSION scd"),
    ("ALTER TABLE d ADD x int", 'column "x" is integer there and missing'),
    ("ALTER TABLE d ALTER v TYPE varchar(9)", "varying(9) there and text"),
    ("ALTER TABLE d RENAME TO e", "does not exist")])
def test_an_unfit_shard_is_named(sharded, damage, words):
    sharded.create().register()
    sharded.shard(1).run(damage)
    for attempt in (lambda: sharded.snapshot("a", 1), sharded.register):
        with pytest.raises(psycopg.Error) as caught:
            attempt()
        assert "shard d1 on server s1" in text_of(caught) and words in text_of(caught)


def test_partitions_that_cannot_be_shards(sharded):
    db = sharded.db
    db.run("CREATE TABLE d (k int, v text) PARTITION BY HASH (k)")
    sharded.attach(0, 2, 0)
    for kind, rest, words in [("", "", "is local"), ("FOREIGN", "SERVER s0", "more than one")]:
        db.run(f"""CREATE {kind} TABLE x PARTITION OF d
                   FOR VALUES WITH (MODULUS 2, REMAINDER 1) {rest}""")
        with pytest.raises(errors.FeatureNotSupported, match=words):
            sharded.register()
        db.run(f"DROP {kind} TABLE x")


def test_rows_that_are_already_there(sharded):
    db = sharded.create().db
    db.run("INSERT INTO d SELECT k, 'a' FROM generate_series(1, 20) k")
    stray = db.one("SELECT min(k) FROM d0")
    sharded.shard(1).run("INSERT INTO d VALUES (%s)", stray)
    with pytest.raises(errors.CheckViolation, match="shard d1 on server s1 holds a key"):
        sharded.register()
    sharded.shard(1).run("DELETE FROM d WHERE k = %s", stray)
    sharded.register(f"derived => '{DERIVED}'")
    assert db.rows("SELECT count(DISTINCT scd_key), count(DISTINCT e) FROM d") == [(20, 20)]


def test_splitting_a_shard_as_the_manual_says(sharded):
    db = sharded.create().register().db
    sharded.snapshot("a", 1)
    sharded.snapshot("b", 3)
    server, name = sharded.homes[1]
    server.tool("pg_dump", "--format=custom", "--file=shard.dump", name)
    sharded.add_server(server)
    server.tool("pg_restore", "--dbname", sharded.homes[2][1], "shard.dump")
    for i, remainder in [(1, 1), (2, 3)]:
        sharded.shard(i).run(f"""CREATE TABLE probe (k int) PARTITION BY HASH (k);
            DELETE FROM d
            WHERE NOT satisfies_hash_partition('probe'::regclass, 4, {remainder}, k)""")
    db.run("""ALTER TABLE d DETACH PARTITION d1;
              ALTER TABLE d ATTACH PARTITION d1 FOR VALUES WITH (MODULUS 4, REMAINDER 1)""")
    sharded.attach(2, 4, 3)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="Repeat scd_register"):
        sharded.snapshot("late", 2)
    sharded.register()
    split = db.one("SELECT scd_revision('d')")
    sharded.snapshot("late", 2)
    assert sharded.history() == [("a", 1, 40), ("late", 2, 40), ("b", 3, 40)]
    assert db.rows("SELECT count(DISTINCT scd_key), count(DISTINCT tableoid) FROM d") == [(120, 3)]
    db.run("CALL scd_restore('d', %s)", split)
    assert sharded.history() == [("a", 1, 40), ("b", 3, 40)] and sharded.problems() == []
    db.run("DROP TABLE d")
    assert db.rows("TABLE pg_foreign_table") == []


def test_a_restored_coordinator_goes_on(sharded, new_db):
    sharded.create().register().snapshot("a", 1)
    restored = new_db(extension=False)
    subprocess.run(f"pg_dump {sharded.db.name} | psql -Xq -v ON_ERROR_STOP=1 {restored.name}",
                   shell=True, check=True, stdout=subprocess.DEVNULL)
    sharded.db = restored
    sharded.snapshot("b", 2)
    assert sharded.history() == [("a", 1, 40), ("b", 2, 40)] and sharded.problems() == []


def test_a_loader_needs_rights_on_both_sides_and_none_on_the_channels(sharded, new_role):
    db, role = sharded.create().register().db, new_role()
    for i in range(2):
        sharded.shard(i).run(f"CREATE ROLE {role} LOGIN; GRANT SELECT ON d TO {role}")
        db.run(f"""CREATE USER MAPPING FOR {role} SERVER s{i}
                   OPTIONS (user '{role}', password_required 'false')""")
    db.run(f"GRANT SELECT, INSERT, UPDATE ON d TO {role}")
    loader = db.session(user=role)
    with pytest.raises(errors.InsufficientPrivilege, match="on shard"):
        sharded.snapshot("a", 1, db=loader)
    for i in range(2):
        sharded.shard(i).run(f"GRANT INSERT, UPDATE ON d TO {role}")
    sharded.snapshot("a", 1, db=loader)
    assert loader.rows("SELECT problem FROM scd_check('d') WHERE severity = 'error'") == []
    for statement in ["TABLE d0_scd_channel", "SELECT scd_internal.ask_shards('d', 'unregister')"]:
        with pytest.raises(errors.InsufficientPrivilege):
            loader.run(statement)
    assert sharded.history() == [("a", 1, 40)]


def test_tables_of_citus_are_refused(db):
    """Citus is not installed: this is its catalog, with the one column that scd reads."""
    db.run("""SET allow_system_table_mods = on;
        CREATE TABLE pg_dist_partition (logicalrelid regclass);
        ALTER TABLE pg_dist_partition SET SCHEMA pg_catalog;
        CREATE TABLE d (k int, v text); CREATE TABLE other (LIKE d); CREATE TABLE s (LIKE d);
        CREATE TABLE f (k int, d_key bigint); INSERT INTO s VALUES (1, 'a');
        SELECT scd_register('d', '{k}'), scd_link('f', 'd_key', 'd', '{k}');
        INSERT INTO pg_dist_partition VALUES ('s'); CALL scd_merge('d', 's')""")
    facts = "CALL scd_load_facts('f', query => 'SELECT 1 k')"
    for table, statements in {
            "d": ["CALL scd_merge('d', 's')", "DELETE FROM d", "CALL scd_restore('d', 0)", facts],
            "other": ["SELECT scd_register('other', '{k}')", "CALL scd_merge('other', 's')",
                      "SELECT scd_check('other')"],
            "f": [facts, "SELECT scd_restate('f')", "SELECT scd_link('f', 'd_key', 'd', '{k}')"]
    }.items():
        db.run("UPDATE pg_dist_partition SET logicalrelid = %s", table)
        for statement in statements:
            with pytest.raises(errors.FeatureNotSupported, match=f'"{table}" is managed by Citus'):
                db.run(statement)
    assert db.rows("SELECT k, v FROM d") == [(1, "a")]

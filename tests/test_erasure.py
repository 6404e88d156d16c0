"""A marker is planted through every way in, erased, and searched for in all that is stored."""

import json
import random
import subprocess
import threading

import psycopg
import pytest

MARKER = "ann"
DERIVED = json.dumps({"v_now": {"current": "v"}, "v_before": {"previous": "v"},
                      "opener": "opened_by", "closer": "closed_by"})


def traces(db, marker=MARKER):
    """The lines of a dump, and the rows of scd's own tables, that have the marker."""
    lines = subprocess.run(["pg_dump", "--data-only", db.name], check=True, capture_output=True,
                           text=True).stdout.splitlines()
    for (table,) in db.rows("""
            SELECT objid::regclass::text FROM pg_depend JOIN pg_class c ON c.oid = objid
            WHERE classid = c.tableoid AND deptype = 'e' AND relkind = 'r'"""):
        lines += [row for (row,) in db.rows(f"SELECT t::text FROM {table} t")]
    forms = (f"{marker}@", f"{marker}@".encode().hex())
    return [line for line in lines if any(form in line.lower() for form in forms)]


def merge(db, query, options="", target="d"):
    db.run(f"CALL scd_merge('{target}', query => %s{', ' if options else ''}{options})", query)


def forget(db, **key):
    db.run("CALL scd_forget('d', %s)", json.dumps(key))


def rekey(db, old, new, merges=False):
    db.run("CALL scd_rekey('d', %s, %s, %s)",
           json.dumps({"k": old}), json.dumps({"k": new}), merges)


def at_revision(db, revision, columns="k, v"):
    return db.rows(f"SELECT {columns} FROM scd_at_revision(NULL::d, %s) ORDER BY k, valid_from",
                   revision)


def assert_sound(db):
    assert db.rows("SELECT * FROM scd_check('d') WHERE severity = 'error'") == []


def event(op, before=None, after=None, time=1704067200000):
    return json.dumps({"op": op, "before": before, "after": after,
                       "source": {"ts_ms": time, "lsn": 1}})


def load_events(db, *events, kind="jsonb"):
    db.run(f"CREATE TEMP TABLE events AS SELECT unnest(%s::{kind}[]) doc", list(events))
    merge(db, "TABLE events", "json_column => 'doc', envelope => 'debezium', on_error => 'reject'")
    db.run("DROP TABLE events")


def reject_facts(db, query):
    db.run("CALL scd_load_facts('f', query => %s, on_error => 'reject')", query)


def fail_flow(db, target, query):
    db.run(f"CREATE TABLE feed AS {query}")
    db.run(f"SELECT scd_create_flow('into_{target}', '{target}', 'feed')")
    with pytest.raises(psycopg.Error):
        db.run(f"CALL scd_run('into_{target}')")
    db.run("DROP TABLE feed")


@pytest.fixture
def d(db):
    db.run("CREATE TABLE d (k text, v text, n int); SELECT scd_register('d', '{k}')")
    return db


@pytest.mark.parametrize("audit", [True, False])
def test_a_forgotten_key_is_nowhere(db, audit):
    db.run("""CREATE TABLE d (k text, v text, n int, extra text);
              SELECT scd_register('d', '{k}', audit => %s, derived => %s);
              CREATE TABLE f (who text, amount int, sk bigint);
              SELECT scd_link('f', 'sk', 'd', '{who}')""", audit, DERIVED)
    both = "SELECT *, 1 n, '' extra FROM (VALUES ('ann@first', 'ann@v'), ('bob@x', 'b')) s(k, v)"
    merge(db, both, "as_of => '2024-01-01'")
    merge(db, both, "as_of => '2024-01-02'")
    merge(db, "SELECT 'ann@first' k, 'ann@w' v, 1 n, '' extra",
          """as_of => '2024-01-03', mode => 'snapshot', scope => '{"k": "ann@first"}'""")
    merge(db, "SELECT 'ann@first' k, 'ann@w' v, 1 n, '' extra",
          """as_of => '2024-01-04', mode => 'snapshot', scope => '{"v": "ann@w"}'""")
    merge(db, "SELECT 'ann@first' k, 'a' v, 'bad' n, '' extra", "on_error => 'reject'")
    db.run("SET scd.comment = 'moved ann@first'")
    rekey(db, "ann@first", "ann@second")
    db.run("RESET scd.comment")
    merge(db, "SELECT 'ann@third' k, 'c' v, 2 n, 'ann@extra' extra, date '2024-02-01' t,"
              "'ann@tie' tie",
          "effective => 't', tiebreak => 'tie', delete_when => $$k = 'ann@third' AND false$$")
    rekey(db, "ann@second", "ann@third", merges=True)
    db.run("SET scd.comment = 'asked by ann@work'")
    db.run("""CALL scd_correct('d', '{"k": "ann@third"}', '{"n": 3}'); RESET scd.comment""")
    db.run("ALTER TABLE d DROP extra")
    merge(db, "SELECT k, v, n FROM (VALUES (' ann@third ', 'a', 'bad'), (NULL, 'ann@third', '1'),"
              "('bob@x', 'b', 'bad')) s(k, v, n)", "on_error => 'reject'")
    merge(db, "SELECT 'bob@x' k, 'b' v, 1 n WHERE 'x' <> 'ann@third'")
    load_events(db, event("c", after={"k": "ann@third", "v": "a", "n": 1}, time="never"),
                event("u", {"k": "ann@third"}, {"k": "cy@x", "v": "a", "n": "bad"}))
    reject_facts(db, "SELECT unnest('{ann@first,ann@third,bob@x}'::text[]) who, 'bad' amount")
    db.run("""CALL scd_load_facts('f', query => $$SELECT 'ann@third' buyer, 'bad' amount$$,
                                  rename => '{"buyer": "who"}', on_error => 'reject')""")
    fail_flow(db, "d", "SELECT 'ann@third' k, 'a' v, 'bad' n")
    assert len(traces(db)) > 20

    db.run("SET scd.comment = 'erasing ann@third'")
    forget(db, k="ann@third")
    assert traces(db) == []
    assert db.rows("SELECT k, v FROM d") == [("bob@x", "b")]
    assert db.rows("SELECT data->>'k' FROM scd_rejects('d')") == [("bob@x",)]
    assert db.rows("SELECT data->>'who' FROM scd_rejects('f')") == [("bob@x",)]
    assert db.rows("SELECT sqlstate FROM scd_runs") == [("22P02",)]
    assert_sound(db)
    for revision in range(1, db.one("SELECT scd_revision('d')")) if audit else []:
        db.run("CALL scd_restore('d', %s)", revision)
        assert db.rows("SELECT k, v FROM d") == [("bob@x", "b")]


def test_other_revisions_keep_their_texts(d):
    d.run("SET scd.comment = 'nightly'")
    merge(d, "SELECT 'joann@x' k, 'a' v, 1 n")
    merge(d, "SELECT unnest(ARRAY['an' || 'n@x', 'bob@x']) k, 'a' v, 1 n", "reject_when => 'n < 0'")
    forget(d, k="ann@x")
    assert d.rows("""SELECT details #>> '{arguments,query}', details #>> '{arguments,reject_when}',
                            details ->> 'comment'
                     FROM scd_log('d') WHERE operation = 'LOAD'""") == [
        ("SELECT 'joann@x' k, 'a' v, 1 n", None, "nightly"), (None, None, None)]


def test_a_load_in_a_pause_may_have_been_anybodys(d):
    d.run("ALTER TABLE d DISABLE TRIGGER ALL; SET scd.comment = 'for ann@work'")
    merge(d, "SELECT chr(97) k, 'ann@v' v, 1 n")
    d.run("RESET scd.comment; ALTER TABLE d ENABLE TRIGGER ALL")
    forget(d, k="a")
    assert traces(d) == []


@pytest.mark.parametrize("call", [
    """scd_forget('d', '{"k": "anne"}'%s)""", "scd_forget_actor('anne'%s)",
    """scd_redact('d', '{"k": "anne"}', '{"v": null}'%s)"""])
def test_a_misspelt_name_is_refused(d, call):
    merge(d, "SELECT 'ann' k, 'a' v, 1 n")
    with pytest.raises(psycopg.errors.NoDataFound, match="missing_ok"):
        d.run("CALL " + call % "")
    d.run("CALL " + call % ", missing_ok => true")
    assert d.rows("SELECT k, v FROM d") == [("ann", "a")]


def test_a_quoted_key_is_found_in_a_query(d):
    merge(d, "SELECT 'bob' k, 'a' v, 1 n WHERE 'x' <> E'o''ann@x\\\\y'")
    d.run("CALL scd_forget('d', %s, missing_ok => true)", json.dumps({"k": "o'ann@x\\y"}))
    assert traces(d) == []


def test_a_former_key_is_anothers_before_and_after(d):
    merge(d, "SELECT 'desk' k, 'bob' v, 1 n")
    rekey(d, "desk", "bob")
    merge(d, "SELECT 'desk' k, 'ann@v' v, 1 n")
    merge(d, "SELECT 'desk' k, 'ann@v' v, 'bad' n", "on_error => 'reject'")
    rekey(d, "desk", "ann@x")
    merge(d, "SELECT 'desk' k, 'cy' v, 1 n")
    merge(d, "SELECT 'desk' k, 'cy' v, 'bad' n", "on_error => 'reject'")
    forget(d, k="ann@x")
    assert traces(d) == []
    assert [at_revision(d, revision) for revision in (0, 1, 3, 6)] == [
        [], [("desk", "bob")], [("bob", "bob")], [("bob", "bob"), ("desk", "cy")]]
    assert d.rows("SELECT data->>'v' FROM scd_rejects('d')") == [("cy",)]
    assert_sound(d)


@pytest.mark.parametrize("move", [
    """CALL scd_rekey('d', '{"k": "ann@old"}', '{"k": "ann@new"}')""",
    "UPDATE d SET k = 'ann@new'"])
@pytest.mark.parametrize("restores", [[], [1], [1, 2], [1, 2, 3], [0, 2]])
def test_no_restore_brings_a_former_key_back(d, move, restores):
    merge(d, "SELECT 'ann@old' k, 'a' v, 1 n")
    d.run(move)
    for revision in restores:
        d.run("CALL scd_restore('d', %s)", revision)
    forget(d, k=d.one("SELECT k FROM d"))
    assert traces(d) == []
    assert_sound(d)


EDIT = "UPDATE d SET k = 'ann@new' WHERE k = 'ann@old'"
PRUNE = "CALL scd_prune('d', audit_before => clock_timestamp())"
REKEY = """CALL scd_rekey('d', '{"k": "ann@old"}', '{"k": "ann@new"}')"""


@pytest.mark.parametrize("settings, steps", [
    ("audit => true", [REKEY, PRUNE]), ("audit => true", [EDIT, PRUNE]),
    ("audit => false", [EDIT]), ("surrogate => 'none'", [EDIT]),
    ("surrogate => 'none'", [REKEY, "CALL scd_restore('d', 2)", PRUNE]),
    ("audit => true", ["ALTER TABLE d DISABLE TRIGGER ALL", EDIT,
                       "ALTER TABLE d ENABLE TRIGGER ALL"])])
def test_a_move_is_known_whatever_the_audit_shows(db, settings, steps):
    db.run(f"""CREATE TABLE d (k text, v text) PARTITION BY LIST (k);
               CREATE TABLE old PARTITION OF d FOR VALUES IN ('ann@old');
               CREATE TABLE rest PARTITION OF d DEFAULT;
               SELECT scd_register('d', '{{k}}', {settings})""")
    for key in ("ann@old", "bob"):
        merge(db, f"SELECT '{key}' k, 'a' v",
              f"""mode => 'snapshot', scope => '{{"k": "{key}"}}'""")
    for step in steps:
        db.run(step)
    merge(db, "SELECT 'bob' k, 'b' v WHERE 'ann@old' <> ''")
    merge(db, "SELECT 'bob' k, 'c' v WHERE 'ann@new' <> ''")
    forget(db, k=db.one("SELECT min(k) FROM d"))
    assert traces(db) == []
    assert db.rows("SELECT DISTINCT k FROM d") == [("bob",)]
    assert_sound(db)


def test_a_move_that_was_rolled_back_ties_nothing(d):
    d.run("""INSERT INTO d (k) VALUES ('ann'), ('bob');
             CREATE FUNCTION attempt() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
                 UPDATE d SET k = 'ann', valid_to = valid_from + '1 us' WHERE k = 'bob'; RAISE 'no';
             EXCEPTION WHEN raise_exception THEN RETURN NULL; END$$;
             CREATE TRIGGER attempt AFTER DELETE ON d FOR EACH ROW EXECUTE FUNCTION attempt();
             DELETE FROM d WHERE k = 'ann'; DROP TRIGGER attempt ON d""")
    forget(d, k="ann")
    assert (at_revision(d, 0, "k"), at_revision(d, 1, "k")) == ([], [("bob",)])


@pytest.mark.parametrize("seed", range(8))
def test_a_person_is_gone_after_random_moves_and_restores(d, seed):
    """Keys are used again, but each person's values start with their name."""
    chance = random.Random(seed)
    copies = {}
    keys_held = {}
    for step in range(25):
        holders = dict(d.rows("SELECT DISTINCT k, split_part(v, '@', 1) FROM d ORDER BY 1"))
        key, other = chance.sample("abcdefgh", 2)
        if step > 5 and chance.random() < 0.12:
            d.run("CALL scd_restore('d', %s)", chance.choice(list(copies)))
        elif key not in holders or other in holders or chance.random() < 0.3:
            person = holders.get(key, f"person{step}x")
            merge(d, f"SELECT '{key}' k, '{person}@{step}' v, 1 n")
        elif chance.random() < 0.6:
            rekey(d, key, other)
        else:
            d.run("UPDATE d SET k = %s WHERE k = %s", other, key)
        revision = d.one("SELECT scd_revision('d')")
        copies[revision] = d.rows("SELECT k, v FROM d ORDER BY k, valid_from")
    for key, value in (row for copy in copies.values() for row in copy):
        keys_held.setdefault(value.split("@")[0], set()).add(key)
    key, value = max(d.rows("SELECT k, v FROM d ORDER BY 1, 2"),
                     key=lambda row: len(keys_held[row[1].split("@")[0]]))
    others = d.rows("SELECT * FROM d WHERE k <> %s ORDER BY scd_key", key)

    forget(d, k=key)
    assert traces(d, value.split("@")[0]) == []
    assert d.rows("SELECT * FROM d ORDER BY scd_key") == others
    assert_sound(d)
    shared = {key}
    for _ in keys_held:
        shared = shared.union(*(keys for keys in keys_held.values() if keys & shared))
    for revision, copy in copies.items():
        d.run("CALL scd_restore('d', %s)", revision)
        assert [row for row in at_revision(d, revision) if row[0] not in shared] == [
            row for row in copy if row[0] not in shared]


def test_a_merge_that_changed_no_row_of_the_new_key(db):
    db.run("CREATE TABLE d (k text, v text); SELECT scd_register('d', '{k}', scd_type => 1)")
    merge(db, "SELECT unnest('{ann@old,ann@new}'::text[]) k, 'a' v")
    rekey(db, "ann@old", "ann@new", merges=True)
    forget(db, k="ann@new")
    assert traces(db) == []


def test_packed_marks_go_under_both_keys(d):
    for day in (1, 2):
        merge(d, f"""SELECT CASE n WHEN 1 THEN 'ann@old' ELSE n::text END k, 'a' v, 1 n,
                            date '2024-01-0{day}' t FROM generate_series(1, 3000) n""",
              "effective => 't'")
    assert any(line.startswith("packed") for line in traces(d))
    rekey(d, "ann@old", "ann@new")
    forget(d, k="ann@new")
    d.run("CALL scd_restore('d', 2)")
    assert traces(d) == []


def test_a_scope_that_others_share_stays(db):
    db.run("CREATE TABLE d (tenant text, k int, v text); SELECT scd_register('d', '{tenant,k}')")
    for day in (1, 5):
        merge(db, "SELECT 'ann@shop' tenant, generate_series(1, 2) k, 'a' v",
              f"""mode => 'snapshot', as_of => '2024-01-0{day}Z',
                  scope => '{{"tenant": "ann@shop"}}'""")
    forget(db, tenant="ann@shop", k=1)
    merge(db, "SELECT 'ann@shop' tenant, 2 k, 'late' v, date '2024-01-03' t", "effective => 't'")
    assert db.rows("SELECT v FROM d ORDER BY valid_from") == [("a",), ("late",), ("a",)]
    forget(db, tenant="ann@shop", k=2)
    assert traces(db) == []


@pytest.mark.parametrize("kind", ["jsonb", "text"])
def test_an_event_with_a_bad_time_goes_by_its_key(db, kind):
    db.run("CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}')")
    load_events(db, event("c", after={"k": 1, "v": "ann@v"}, time="never"),
                event("c", after={"k": 2, "v": "bob"}, time="never"), kind=kind)
    forget(db, k=1)
    assert traces(db) == []
    assert db.one("SELECT count(*) FROM scd_rejects('d')") == 1


def test_the_rejects_of_another_roles_facts_go_and_its_code_does_not_run(db, new_role):
    owner, other = new_role(), new_role()
    db.run(f"GRANT CREATE ON SCHEMA public TO {owner}, {other}")
    mine, theirs = db.session(user=owner), db.session(user=other)
    mine.run("CREATE TABLE d (k text, v text); SELECT scd_register('d', '{k}')")
    mine.run(f"GRANT SELECT, REFERENCES ON d TO {other}")
    theirs.run("""
        CREATE TABLE f (k text, amount int, sk bigint); SELECT scd_link('f', 'sk', 'd', '{k}');
        CALL scd_load_facts('f', query => $$SELECT 'ann@x' k, 'bad' amount$$, on_error => 'reject');
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'ran'; END$$;
        CREATE TRIGGER refuse BEFORE DELETE ON f_scd_rejects EXECUTE FUNCTION refuse();
        CREATE TABLE feed (k text, amount text, id serial);
        INSERT INTO feed VALUES ('x', 'ann@x');
        SELECT scd_create_flow('facts', 'f', 'feed', checkpoint => 'id')""")
    with pytest.raises(psycopg.DataError):
        theirs.run("CALL scd_run()")
    theirs.run("DELETE FROM feed")
    assert len(traces(db)) == 2
    for call in ("""scd_forget('d', '{"k": "ann@x"}')""",
                 """scd_redact('d', NULL, '{"v": null}')""", "scd_forget_actor('x', 'd')"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            theirs.run(f"CALL {call}")
    forget(mine, k="ann@x")
    assert traces(db) == []


@pytest.mark.parametrize("audit", [True, False])
def test_rejects_from_before_a_retyped_key(db, audit):
    db.run("CREATE TABLE d (k int, v text, n int); SELECT scd_register('d', '{k}', audit => %s)",
           audit)
    merge(db, "SELECT 7 k, 'ann@v' v, unnest('{1,bad}'::text[]) n", "on_error => 'reject'")
    db.run("CREATE TABLE f (k int, n int, sk bigint); SELECT scd_link('f', 'sk', 'd', '{k}')")
    reject_facts(db, "SELECT 7 k, 'ann@n' n")
    db.run("""ALTER TABLE d ALTER k TYPE text USING 'no. ' || k;
              ALTER TABLE f ALTER k TYPE text USING 'no. ' || k""")
    reject_facts(db, "SELECT 'no. 8' k, 'bob' n")
    merge(db, "SELECT 'no. 8' k, 'bob' v, 'bad' n", "on_error => 'reject'")
    if audit:
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState) as refusal:
            forget(db, k="no. 7")
        db.run(refusal.value.diag.message_hint.split(": ")[1].rstrip("."))
    forget(db, k="no. 7")
    assert traces(db) == []
    assert db.rows("SELECT data->>'n' FROM scd_rejects('f')") == [("bob",)]
    assert db.rows("SELECT data->>'v' FROM scd_rejects('d')") == [("bob",)]


@pytest.mark.parametrize("change", [
    "ALTER TABLE d ALTER k TYPE int USING k::int",
    """SELECT scd_unregister('d'); ALTER TABLE d DROP CONSTRAINT d_pkey;
       SELECT scd_register('d', '{k}')"""])
def test_the_audit_stays_while_it_shows_the_key(db, change):
    db.run("""CREATE TABLE d (k text, v text); SELECT scd_register('d', '{k}', scd_type => 1);
              INSERT INTO d VALUES ('007', 'ann@v'), ('8', 'bob')""")
    db.run("DELETE FROM d WHERE k = '007'")
    db.run(change)
    forget(db, k="007")
    assert traces(db) == []
    assert db.rows("SELECT data ->> 'v' FROM scd_changes('d', 1, 2)") == [("bob",)]


@pytest.mark.parametrize("call, left", [
    ("""scd_forget('d', '{"k": 1}')""", None),
    ("""scd_redact('d', '{"k": 1}', '{"v": "gone"}')""", "gone")])
def test_copies_leave_the_audit_of_linked_dimensions(db, call, left):
    db.run("""CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}');
              INSERT INTO d (k, v) VALUES (1, 'ann@1'), (2, 'bob');
              CREATE TABLE shop (id int, who bigint, sk bigint, v text);
              SELECT scd_register('shop', '{id}', audit => false);
              SELECT scd_link('shop', 'sk', 'd', '{who}', copy => '{"v": "v"}');
              CREATE TABLE sale (n int, shop int, sk bigint, v text);
              SELECT scd_register('sale', '{n}', scd_type => 1);
              SELECT scd_link('sale', 'sk', 'shop', '{shop}', copy => '{"v": "v"}')""")
    merge(db, "SELECT 10 + who id, who FROM generate_series(1, 2) who", target="shop")
    merge(db, "SELECT n, 10 + n shop FROM generate_series(1, 2) n", target="sale")
    revision = db.one("SELECT scd_revision('sale')")
    db.run("UPDATE d SET v = v || '!'")
    db.run(f"CALL {call}")
    assert traces(db) == []
    assert db.rows("SELECT v FROM scd_at_revision(NULL::sale, %s) ORDER BY n", revision) == [
        (left,), ("bob",)]


@pytest.mark.parametrize("scd_type", [1, 2])
def test_copies_of_another_parent_stay_two_links_down(db, scd_type):
    db.run(f"""CREATE TABLE d (k int, v text); SELECT scd_register('d', '{{k}}');
               INSERT INTO d (k, v) VALUES (1, 'ann@1'), (2, 'bob');
               CREATE TABLE shop (id int, who int, sk bigint, v text);
               SELECT scd_register('shop', '{{id}}', scd_type => {scd_type},
                                   surrogate => 'identity');
               SELECT scd_link('shop', 'sk', 'd', '{{who}}', copy => '{{"v": "v"}}');
               CREATE TABLE sale (n int, shop int, sk bigint, v text);
               SELECT scd_register('sale', '{{n}}', scd_type => 1);
               SELECT scd_link('sale', 'sk', 'shop', '{{shop}}', copy => '{{"v": "v"}}')""")
    revisions = []
    for who in (2, 1):
        merge(db, f"SELECT 10 id, {who} who", target="shop")
        merge(db, f"SELECT {who} n, 10 shop", target="sale")
        revisions.append(db.one("SELECT scd_revision('sale')"))
    db.run("""DELETE FROM sale; CALL scd_redact('d', '{"k": 1}', '{"v": "gone"}')""")
    assert traces(db) == []
    assert [db.one("SELECT v FROM scd_at_revision(NULL::sale, %s) ORDER BY n LIMIT 1", revision)
            for revision in revisions] == ["bob", "gone"]


def test_copies_are_erased_where_stored_rows_still_hold_a_dropped_column(db):
    db.run("""CREATE TABLE d (k int, junk text, v text); SELECT scd_register('d', '{k}');
              CREATE TABLE shop (id int, who int, sk bigint, v text);
              SELECT scd_register('shop', '{id}', scd_type => 1);
              SELECT scd_link('shop', 'sk', 'd', '{who}', copy => '{"v": "v"}')""")
    for value in ("gone", "ann@1"):
        merge(db, f"SELECT 1 k, 'j' junk, '{value}' v")
    merge(db, "SELECT 10 id, 1 who", target="shop")
    db.run("ALTER TABLE d DROP junk")
    db.run("""CALL scd_redact('d', '{"k": 1}', '{"v": "gone"}')""")
    assert traces(db) == []
    assert db.rows("SELECT v FROM shop") == [("gone",)]


@pytest.mark.parametrize("key, link, gone, spelled, other", [
    ("text", "varchar", "ann", "ann", "Ann"), ("citext", "citext", "ann", "ANN", "bob"),
    ("numeric(3, 1)", "int", "7", "7", "8"), ("numeric", "numeric", "7.0", "7.00", "7.1"),
    ("bit(2)", "bit(2)", "01", "01", "10")])
def test_copies_go_by_the_equality_of_the_key(db, key, link, gone, spelled, other):
    db.run(f"""CREATE EXTENSION IF NOT EXISTS citext;
               CREATE TABLE d (k {key}, v text); SELECT scd_register('d', '{{k}}');
               INSERT INTO d (k, v) VALUES ('{gone}', 'ann@1'), ('{other}', 'bob');
               CREATE TABLE sale (n int, who {link}, sk bigint, v text);
               SELECT scd_register('sale', '{{n}}', scd_type => 1);
               SELECT scd_link('sale', 'sk', 'd', '{{who}}', copy => '{{"v": "v"}}')""")
    merge(db, f"SELECT 1 n, '{spelled}'::{link} who UNION SELECT 2, '{other}'", target="sale")
    revision = db.one("SELECT scd_revision('sale')")
    db.run("DELETE FROM sale")
    forget(db, k=gone)
    assert db.rows("SELECT v FROM scd_at_revision(NULL::sale, %s) ORDER BY n", revision) == [
        (None,), ("bob",)]


def test_a_key_edited_after_tracking_is_not_erased_by_half(db):
    db.run("""CREATE TABLE a (k int PRIMARY KEY, v text); INSERT INTO a VALUES (1, 'ann@v');
              SELECT scd_track('a', 'd')""")
    db.run("UPDATE a SET k = 2")
    db.run("SELECT scd_untrack('a'); DROP TABLE a")
    db.run("UPDATE d SET k = 3 WHERE k = 2")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="which versions"):
        forget(db, k=3)
    for key in (3, 1):
        db.run("CALL scd_forget('d', %s, whole_key => true)", json.dumps({"k": key}))
    assert traces(db) == db.rows("TABLE d") == []


def test_dropped_columns_leave_the_audit(d):
    d.run("INSERT INTO d (k, v, n) VALUES ('bob', 'ann@v', 1)")
    d.run("UPDATE d SET n = 2; ALTER TABLE d DROP v")
    d.run("""CALL scd_redact('d', '{"k": "cy"}', '{"n": null}', missing_ok => true)""")
    assert traces(d) == []
    assert at_revision(d, 1, "k, n") == [("bob", 1)]


@pytest.mark.parametrize("key", ['{"k": "7"}', None])
def test_redacted_values_are_nowhere(db, key):
    db.run("""CREATE TABLE d (k text, v text, n int,
                              shout text GENERATED ALWAYS AS (upper(v) || n) STORED);
              SET scd.actor = 'loader'; SELECT scd_register('d', '{k}', derived => %s);
              CREATE TABLE f (k text, amount int, sk bigint);
              SELECT scd_link('f', 'sk', 'd', '{k}')""", DERIVED)
    merge(db, "SELECT unnest('{6,8}'::text[]) k, unnest('{ann@1,bob}'::text[]) v, 1 n",
          "as_of => '2024-01-01'")
    merge(db, "SELECT '6' k, 'ann@2' v, 2 n, date '2024-01-02' t",
          "effective => 't', tiebreak => 'v'")
    merge(db, "SELECT '6' k, 'ann@2' v, 2 n",
          """as_of => '2024-01-03', mode => 'snapshot', scope => '{"v": "ann@2"}'""")
    rekey(db, "6", "7")
    merge(db, "SELECT '7' k, 'ann@3' v, 2 n", "as_of => '2024-01-04'")
    merge(db, "SELECT '7' k, 'ann@4' v, 'bad' n", "on_error => 'reject'")
    merge(db, "SELECT '7' k, 'ann@5' mail, 'bad' n",
          """on_error => 'reject', rename => '{"mail": "v"}'""")
    reject_facts(db, "SELECT '7' k, 'ann@6' v, 'bad' amount")
    reject_facts(db, "SELECT '7' k, 'bad' amount")
    fail_flow(db, "d", "SELECT '7' k, 'a' v, 'ann@7' n")
    stay = "SELECT scd_key, k, n, valid_from, valid_to, opener, closer FROM d ORDER BY 1"
    before = db.rows(stay)

    db.run("""SET scd.actor = 'officer'; CALL scd_redact('d', %s, '{"v": "gone"}')""", key)
    assert traces(db) == []
    assert db.rows(stay) == before
    assert db.rows("SELECT v, v_now, v_before, shout FROM d WHERE k = '7' ORDER BY valid_from") == [
        ("gone", "gone", None, f"GONE{n}") for n in (1, 2, 2)]
    bob = ("8", "bob", "BOB1") if key else ("8", "gone", "GONE1")
    assert at_revision(db, 1, "k, v, shout") == [("6", "gone", "GONE1"), bob]
    assert db.rows("SELECT data FROM scd_rejects('d')") == [({"k": "7", "v": None, "n": "bad"},)]
    assert db.rows("SELECT data FROM scd_rejects('f')") == [({"k": "7", "amount": "bad"},)]
    assert_sound(db)
    db.run("CALL scd_restore('d', 2)")
    assert traces(db) == []
    assert_sound(db)


def test_a_number_that_ranked_rows_is_redacted_in_the_marks(d):
    merge(d, "SELECT 'a' k, 'a' v, 5550123 n, date '2024-01-01' t",
          "effective => 't', tiebreak => 'n'")
    d.run("""CALL scd_redact('d', '{"k": "a"}', '{"v": null}')""")
    assert d.rows("SELECT tiebreak FROM d_scd_marks") == [(5550123,)]
    d.run("""CALL scd_redact('d', '{"k": "a"}', '{"n": null}')""")
    assert d.rows("SELECT tiebreak FROM d_scd_marks") == [(None,)]
    assert d.rows("SELECT FROM d_scd_changes WHERE lines ~ '5550123'") == []


@pytest.mark.parametrize("changes, error", [
    ('{"k": "x"}', "22023"), ('{"valid_to": null}', "22023"), ('{"nosuch": 1}', "42703"),
    ('{"n": "x"}', "22P02"), ("{}", "22023"), (None, "22004")])
def test_bad_redactions_are_refused(d, changes, error):
    with pytest.raises(psycopg.Error) as refusal:
        d.run("CALL scd_redact('d', NULL, %s)", changes)
    assert refusal.value.sqlstate == error


@pytest.fixture
def live(db):
    db.run("""CREATE TABLE live (k int PRIMARY KEY, v text, w text,
                                 shout text GENERATED ALWAYS AS (upper(w)) STORED);
              INSERT INTO live VALUES (1, 'a', 'ann@old'), (2, 'a', 'bob');
              SELECT scd_track('live', 'd')""")
    db.run("UPDATE live SET v = 'b', w = w || '.new'")
    return db


@pytest.mark.parametrize("key", ['{"k": 1}', None])
def test_a_tracked_row_is_redacted_without_a_version(live, key):
    live.run("CREATE TABLE payment (k int REFERENCES live); INSERT INTO payment VALUES (1)")
    live.run("""BEGIN; UPDATE live SET w = 'ann@newest' WHERE k = 1;
                CALL scd_redact('live', %s, '{"w": "x"}'); COMMIT""", key)
    assert traces(live) == []
    assert live.rows("SELECT v, w, shout FROM d WHERE k = 1 ORDER BY valid_from") == [
        ("a", "x", "X"), ("b", "x", "X"), ("b", "x", "X")]
    assert live.rows("SELECT w FROM live ORDER BY k") == [("x",), ("bob.new" if key else "x",)]
    assert_sound(live)


def test_a_partitioned_live_table_with_a_domain(db):
    db.run("""CREATE DOMAIN mail AS text CHECK (VALUE ~ '@');
              CREATE TABLE live (k int PRIMARY KEY, w mail,
                                 host text GENERATED ALWAYS AS (split_part(w, '@', 2)) STORED)
              PARTITION BY LIST (k);
              CREATE TABLE part PARTITION OF live DEFAULT;
              INSERT INTO live VALUES (1, 'ann@old'); SELECT scd_track('live', 'd')""")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        db.run("""CALL scd_redact('part', NULL, '{"w": null}')""")
    db.run("""CALL scd_redact('live', NULL, '{"w": "x@y"}')""")
    assert db.rows("SELECT w, host FROM d") == [("x@y", "y")]


def test_an_excluded_column_keeps_its_live_value(live):
    live.run("""SELECT scd_untrack('live'); UPDATE scd_dimensions SET live_excluded = '{w,shout}';
                SELECT scd_track('live', 'd')""")
    live.run("""CALL scd_redact('d', '{"k": 1}', '{"w": null, "shout": null}')""")
    assert traces(live) == ["1\tb\tann@old.new"]
    assert_sound(live)


@pytest.mark.parametrize("result", ["OLD", "NULL"])
def test_a_trigger_that_keeps_the_live_value_fails_the_redaction(live, result):
    live.run(f"""CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql
                 AS $$BEGIN RETURN {result}; END$$;
                 CREATE TRIGGER keep BEFORE UPDATE ON live FOR EACH ROW EXECUTE FUNCTION keep()""")
    with pytest.raises(psycopg.errors.TriggeredDataChangeViolation):
        live.run("""CALL scd_redact('live', '{"k": 1}', '{"w": null}')""")
    assert_sound(live)


def test_a_redaction_waits_for_a_writer_of_the_live_table(live):
    writer, officer = live.session(), live.session()
    waiting = officer.one("SELECT pg_backend_pid()")
    writer.run("BEGIN; UPDATE live SET v = 'c' WHERE k = 2")
    redaction = threading.Thread(target=officer.run,
                                 args=["""CALL scd_redact('live', '{"k": 1}', '{"w": null}')"""])
    redaction.start()
    while redaction.is_alive() and not live.one("SELECT pg_blocking_pids(%s)", waiting):
        pass
    writer.run("UPDATE live SET w = 'ann@late' WHERE k = 1; COMMIT")
    redaction.join()
    assert traces(live) == []
    assert_sound(live)


def test_a_deleted_live_row_is_forgotten_by_its_table(live):
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        live.run("""CALL scd_forget('live', '{"k": 1}')""")
    live.run("""DELETE FROM live WHERE k = 1; CALL scd_forget('live', '{"k": 1}')""")
    assert traces(live) == []


def test_an_actor_is_nowhere(live):
    live.run("CREATE TABLE e (k int, v text); SELECT scd_register('e', '{k}')")
    live.run("SET scd.actor = 'eve@work'; SET scd.comment = 'by Eve@work'")
    live.run("SET application_name = 'eve@work'")
    live.run("UPDATE live SET v = 'c'")
    merge(live, "SELECT 1 k, 'a' v", target="e")
    live.run("SET scd.actor = 'fay'; RESET scd.comment")
    live.run("UPDATE live SET v = 'd'")
    revision = live.one("SELECT scd_revision('d')")
    live.run("SET scd.actor = 'eve@work'; CALL scd_forget_actor('eve@work', 'e')")
    assert live.rows("SELECT FROM d WHERE opened_by = 'eve@work'") != []
    live.run("CALL scd_forget_actor('eve@work', replacement => 'user 12')")
    assert traces(live, "eve") == []
    assert live.rows("""SELECT v, opened_by, closed_by FROM d
                        WHERE k = 1 AND v > 'b' ORDER BY v""") == [
        ("c", "user 12", "fay"), ("d", "fay", None)]
    assert at_revision(live, revision - 1, "v, opened_by")[2] == ("c", "user 12")
    assert live.rows("SELECT details->>'actor' FROM scd_log('d') WHERE revision IN (%s, %s)",
                     revision - 1, revision) == [("user 12",), ("fay",)]
    assert_sound(live)


def test_a_role_is_an_actor_too(d, new_role):
    role = new_role()
    d.run("CREATE TABLE f (k text, amount int, sk bigint); SELECT scd_link('f', 'sk', 'd', '{k}')")
    d.run(f"GRANT ALL ON d TO {role}; GRANT CREATE ON SCHEMA public TO {role}")
    d.run(f"ALTER TABLE f OWNER TO {role}")
    merge(d.session(user=role), "SELECT 'a' k, 'a' v, 1 n")
    reject_facts(d.session(user=role), "SELECT 'a' k, 'bad' amount")
    d.run("CALL scd_forget_actor(%s)", role)
    assert d.rows("SELECT username FROM f_scd_rejects") == [("erased",)]
    assert d.rows("""SELECT username, details->>'session_user' FROM scd_log('d')
                     WHERE revision = 1""") == [("erased", "erased")]

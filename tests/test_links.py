"""Links hold after every change: a chain of dimensions against a brute-force join over time.

region <- customer <- account <- trade (facts with a key) and fee (plain facts, with two links).
Each dimension has a twin without parents, which gets the same calls and so holds its own history.
"""

import random
import subprocess
import threading
from datetime import datetime, timedelta, timezone

import psycopg
import pytest

from star_schema import refused
from test_demo import DEMO, printed_tables

ZERO = datetime(2024, 1, 1, tzinfo=timezone.utc)
TICKS = 16
KEYS = range(1, 4)
LEVELS = ["region", "customer", "account"]


def time(tick):
    return ZERO + timedelta(hours=12 * tick)


class Chain:
    def __init__(self, db, seed):
        self.db, self.rng = db, random.Random(seed)
        rng = self.rng
        self.early = rng.choice(["first", "missing"])
        self.missing_key = rng.choice([None, -1])
        self.by_day = {level: rng.random() < 0.3 for level in LEVELS}
        db.run("SET timezone = 'UTC'; CREATE SCHEMA own")
        for above, level in zip([None] + LEVELS, LEVELS):
            period = "date" if self.by_day[level] else rng.choice(["timestamptz", "timestamp"])
            options = rng.choice(["", ", inclusive_end => true", ", guard => 'trigger'",
                                  """, derived => '{"n": "version"}'"""])
            for table, more in [(level, ", up bigint, top text"), (f"own.{level}", "")]:
                db.run(f"""CREATE TABLE {table} (k int, p int, v text, valid_from {period},
                                                 valid_to {period} {more if above else ''});
                           SELECT scd_register('{table}', '{{k}}' {options})""")
                if self.missing_key:
                    db.run("SELECT scd_reserve(%s, %s)", table,
                           '{"scd_key": -1, "k": -1, "v": "nobody"}')
            if above:
                self.link(level, "up", above, "p", copy="v" if above == "region" else "top")
        db.run("""CREATE TABLE trade (k int, p int, t timestamptz, up bigint, top text);
                  SELECT scd_register('trade', '{k}', scd_type => 1);
                  CREATE TABLE fee (n int, p bigint, c int, t timestamptz, day int, up bigint,
                                    top text, payer bigint);
                  CREATE TABLE own.fee (LIKE fee); ALTER TABLE own.fee DROP top""")
        self.link("trade", "up", "account", "p", "t", "top")
        missing = rng.choice(["null", "infer"])
        for schema in "", "own.":
            self.link(f"{schema}fee", "up", f"{schema}account", "p", "t", not schema and "top",
                      missing)
            self.link(f"{schema}fee", "payer", f"{schema}customer", "c", "day", missing=missing)
        self.revisions = {level: [] for level in LEVELS}
        self.log = []

    def link(self, table, column, parent, key, at=None, copy=None, missing="null"):
        self.db.run("SELECT scd_link(%s, %s, %s, %s, %s, %s, %s, %s, %s)", table, column,
                    parent, [key], at, missing, self.early, self.missing_key and "-1",
                    '{"top": "%s"}' % copy if copy else None)

    def note(self, call):
        self.log.append(call)
        print(call)

    def both(self, level, sql, *arguments):
        """The twin decides whether the call is refused."""
        self.note((level, sql, arguments))
        try:
            self.db.run(sql.replace("TABLE", f"own.{level}"), *arguments)
        except (psycopg.DataError, psycopg.errors.NoDataFound, psycopg.errors.UniqueViolation,
                psycopg.errors.ExclusionViolation, psycopg.errors.CheckViolation,
                psycopg.errors.ObjectNotInPrerequisiteState):
            return False
        self.db.run(sql.replace("TABLE", level), *arguments)
        return True

    def step(self):
        db, rng = self.db, self.rng
        level, key, tick = rng.choice(LEVELS), rng.choice(KEYS), rng.randrange(TICKS)
        row = f"{rng.choice(KEYS)} AS p, '{rng.choice('ab')}' AS v"
        kind = rng.choices(["event", "snapshot", "correct", "rewind", "restore", "forget", "delete",
                            "truncate", "facts", "rekey"], [24, 3, 4, 1, 2, 1, 2, 0.3, 7, 3])[0]
        if kind == "event":
            rows = " UNION ALL ".join(
                f"SELECT {k} AS k, {row}, timestamptz '{time(rng.randrange(TICKS))}' AS t,"
                f" {rng.random() < 0.12} AS gone" for k in rng.sample(KEYS, rng.randint(1, 3)))
            self.both(level, "CALL scd_merge('TABLE', query => %s, effective => 't',"
                      " delete_when => 'gone', corrections => 'apply')", rows)
        elif kind == "snapshot":
            self.both(level, "CALL scd_merge('TABLE', query => %s, mode => 'snapshot', as_of => %s,"
                      " corrections => 'apply', max_delete_fraction => 1)",
                      f"SELECT k, {row} FROM generate_series(1, 3) k WHERE k <> {key}", time(tick))
        elif kind == "correct":
            self.both(level, "CALL scd_correct('TABLE', %s, %s, %s, %s)", '{"k": %d}' % key,
                      rng.choice(['{"v": "a"}', '{"v": "b"}', '{"p": 1}', None]), time(tick),
                      time(tick + rng.randint(2, 6)))
        elif kind == "rewind":
            self.both(level, "CALL scd_rewind('TABLE', %s)", time(tick))
        elif kind == "restore" and self.revisions[level]:
            own, linked = rng.choice(self.revisions[level])
            self.note(("restore", level, own, linked))
            db.run("CALL scd_restore(%s, %s)", f"own.{level}", own)
            db.run("CALL scd_restore(%s, %s)", level, linked)
        elif kind == "forget":
            self.both(level, "CALL scd_forget('TABLE', %s, true)", '{"k": %d}' % key)
        elif kind == "delete":
            self.both(level, "DELETE FROM TABLE WHERE k = %s", key)
        elif kind == "truncate":
            self.both(level, "TRUNCATE TABLE RESTART IDENTITY")
        elif kind == "rekey":
            new = rng.choice([k for k in [*KEYS, 4] if k != key])
            if self.both(level, "CALL scd_rekey('TABLE', %s, %s, merge => true)",
                         '{"k": %d}' % key, '{"k": %d}' % new):
                for below in LEVELS[LEVELS.index(level) + 1:][:1]:
                    db.run(f"UPDATE own.{below} SET p = %s WHERE p = %s", new, key)
                self.revisions[level] = []
        elif kind == "facts":
            fact = (f"SELECT {len(self.log) % 5} AS k, {row}, {key} AS c,"
                    f" timestamptz '{time(tick)}' AS t")
            self.note(fact)
            db.run("CALL scd_merge('trade', query => %s)", fact)
            self.both("fee", "CALL scd_load_facts('TABLE', query => %s)",
                      f"{fact}, {time(tick):%Y%m%d} AS day, {len(self.log)} AS n")
        self.revisions[level].append(db.rows(
            "SELECT scd_revision(%s), scd_revision(%s)", f"own.{level}", level)[0])

    def ticks(self, table, columns):
        """By key and tick, the version that is valid."""
        return {(k, tick): tuple(rest) for k, tick, *rest in self.db.rows(
            f"""SELECT k, tick, {columns} FROM generate_series(0, {TICKS + 9}) tick,
                scd_as_of(NULL::{table}, %s::timestamptz + tick * interval '12 hours')""", ZERO)}

    def version(self, versions, key, tick):
        first = min((t for k, t in versions if k == key), default=0)
        tick = max(tick, first) if self.early == "first" else tick
        return versions.get((key, tick)) or (self.missing_key, versions.get((-1, 0), [None] * 2)[1])

    def check(self):
        found = {"region": self.ticks("region", "scd_key, v")}
        for above, level in zip(LEVELS, LEVELS[1:]):
            expected = {
                (k, tick): (p, v, *self.version(found[above], p, tick | self.by_day[level]))
                for (k, tick), (p, v) in self.ticks(f"own.{level}", "p, v").items()}
            assert self.ticks(level, "p, v, up, top") == expected, level
            starts = [at for at in expected if expected.get((at[0], at[1] - 1)) != expected[at]]
            assert self.db.one(f"SELECT count(*) FROM {level}") == len(starts), level
            found[level] = self.ticks(level, "scd_key, top")
        for p, t, *link in self.db.rows(
                "SELECT p, t, up, top FROM trade UNION ALL SELECT p, t, up, top FROM fee"):
            tick = (t - ZERO) // timedelta(hours=12)
            assert tuple(link) == self.version(found["account"], p, tick)
        keys = "SELECT n, p, c FROM {}fee ORDER BY n"
        assert self.db.rows(keys.format("")) == self.db.rows(keys.format("own."))
        for c, t, payer in self.db.rows("SELECT c, t, payer FROM fee"):
            assert payer == self.version(found["customer"], c, (t - ZERO).days * 2)[0]


@pytest.mark.parametrize("seed", range(4))
def test_a_chain_is_the_join_of_its_histories(db, seed):
    chain = Chain(db, seed)
    for _ in range(45):
        chain.step()
        chain.check()
    for table in LEVELS + ["trade", "fee"]:
        assert db.rows("SELECT * FROM scd_check(%s) WHERE severity = 'error'", table) == []


STAR = """
    CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}');
    CALL scd_merge('d', query => $$SELECT 1 AS k, 'a' AS v$$, as_of => '2024-01-01');
    CREATE TABLE f (n int, k int, t date, version bigint)"""
LINK = "SELECT scd_link('f', 'version', 'd', '{k}', 't')"
FACT = "SELECT 1 AS n, 1 AS k, date '2024-03-01' AS t"
LOAD = f"CALL scd_load_facts('f', query => $${FACT}$$)"
LATE = "CALL scd_merge('d', query => $$SELECT 1 AS k, 'b' AS v$$, as_of => '2024-02-01')"
SEEN = "SELECT d.v FROM f LEFT JOIN d ON d.scd_key = version"
KEYED = f"""CREATE TABLE keyed (LIKE f); SELECT scd_register('keyed', '{{n}}', scd_type => 1);
            {LINK.replace("'f'", "'keyed'")}"""


@pytest.mark.parametrize("with_key", [False, True])
@pytest.mark.parametrize("facts_first", [False, True])
def test_facts_loaded_beside_a_change_end_right(db, with_key, facts_first):
    db.run(STAR)
    if with_key:
        db.run("SELECT scd_register('f', '{n}', scd_type => 1)")
    db.run(LINK)
    load = f"CALL scd_merge('f', query => $${FACT}$$)" if with_key else LOAD
    first, second = (load, LATE) if facts_first else (LATE, load)
    other, watcher = db.session(), db.session()
    db.run(f"BEGIN; {first}")
    thread = threading.Thread(target=other.run, args=[second])
    thread.start()
    while thread.is_alive() and not watcher.one(
            "SELECT pg_blocking_pids(%s) <> '{}'", other.conn.info.backend_pid):
        thread.join(0.01)
    db.run("COMMIT")
    thread.join()
    assert db.rows(SEEN) == [("b",)]


def test_an_old_snapshot_hides_no_fact_from_restating(db):
    db.run(f"{STAR}; {LINK}")
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.session().run(LOAD)
    db.run("DELETE FROM d; COMMIT")
    assert db.rows("SELECT version FROM f") == [(None,)]


def test_facts_are_restated_as_their_owner(db, new_role):
    owner = new_role()
    db.run(f"""{STAR}; ALTER TABLE f OWNER TO {owner}""")
    refused(db, LINK, "42501", "GRANT SELECT")
    db.run(f"GRANT SELECT ON d TO {owner}; CREATE INDEX ON f (k, t); SET ROLE {owner}")
    refused(db, LINK, "42501", "GRANT REFERENCES")
    refused(db, "INSERT INTO scd_links VALUES ('f', 'version', 'd', '{k}', 't', 'null', 'first')",
            "42501", "GRANT REFERENCES")
    db.run(f"""RESET ROLE; GRANT REFERENCES ON d TO {owner}; SET ROLE {owner}; {LINK}; RESET ROLE;
        REVOKE REFERENCES ON d FROM {owner}; SET ROLE {owner}; {LINK}; {LOAD}; RESET ROLE;
        ALTER TABLE f ADD FOREIGN KEY (version) REFERENCES d (scd_key)
                          DEFERRABLE INITIALLY DEFERRED,
                      ADD CHECK (current_user = '{owner}') NOT VALID""")
    db.run(LATE)
    assert db.rows(SEEN) == [("b",)]


def test_a_change_that_would_leave_an_orphan_is_refused(db):
    db.run(f"{STAR}; {LINK[:-1]}, missing => 'error'); {LOAD}")
    for sql in ["TRUNCATE d", "DELETE FROM d", """CALL scd_forget('d', '{"k": 1}')""",
                "CALL scd_restore('d', 0)"]:
        with pytest.raises(psycopg.errors.ForeignKeyViolation):
            db.run(sql)


def test_a_manual_link_waits_for_scd_restate(db):
    db.run(f"{STAR}; {LINK[:-1]}, restate => 'manual'); {LOAD}")
    db.run(LATE)
    assert db.rows("SELECT problem FROM scd_check('f')") == [("stale_link",)]
    assert db.one("SELECT scd_restate('f')") == 1
    assert db.rows(SEEN) == [("b",)]


def test_a_rekey_changes_no_other_link_and_is_not_half_undone(db):
    db.run(f"""{STAR}; {LINK}; {LOAD};
        CREATE TABLE e (k int); SELECT scd_register('e', '{{k}}'); ALTER TABLE f ADD other bigint;
        SELECT scd_link('f', 'other', 'e', '{{k}}')""")
    rekey = """CALL scd_rekey('d', '{"k": 1}', '{"k": 2}')"""
    with pytest.raises(psycopg.errors.ForeignKeyViolation, match="looks up the same column"):
        db.run(rekey)
    db.run(f"SELECT scd_unlink('f', 'other'); {rekey}")
    db.run(LOAD.replace("1 AS k", "2 AS k"))
    refused(db, "CALL scd_restore('d', 1)", "23503", "Change the key back")
    db.run("""CALL scd_rekey('d', '{"k": 2}', '{"k": 1}'); CALL scd_restore('d', 1)""")
    assert db.rows("SELECT k, version FROM f") == [(1, 1)] * 2


def test_a_restore_takes_facts_through_changes_of_key(db):
    db.run(f"""{STAR}; {LINK[:-1]}, missing => 'error'); {LOAD};
        ALTER TABLE f ADD FOREIGN KEY (version) REFERENCES d (scd_key);
        CALL scd_merge('d', query => $$SELECT 4 AS k, 'z' AS v$$, as_of => '2024-01-01')""")
    for old in 1, 2, 3:
        db.run("CALL scd_rekey('d', %s, %s, merge => true)",
               '{"k": %d}' % old, '{"k": %d}' % (old + 1))
    for revision, expected in [(2, (1, "a")), (4, (3, "a")), (6, (1, "a")), (5, (4, "z"))]:
        db.run("CALL scd_restore('d', %s)", revision)
        assert db.rows("SELECT f.k, v FROM f JOIN d ON scd_key = version") == [expected]
    db.run(LOAD.replace("1 AS k", "4 AS k"))
    refused(db, "CALL scd_restore('d', 2)", "23503", "not just those")


@pytest.mark.parametrize("key", ["", "ALTER TABLE f ADD PRIMARY KEY (n)"])
@pytest.mark.parametrize("rekeys", [1, 2])
def test_a_restore_moves_only_the_facts_that_a_rekey_moved(db, key, rekeys):
    db.run(f"""{STAR}; {key}; {LINK}; {LOAD}; CALL scd_rekey('d', '{{"k": 1}}', '{{"k": 2}}')""")
    db.run("DELETE FROM f; INSERT INTO f VALUES (7, 2, '2024-03-01', 1)")
    if rekeys == 2:
        db.run("""CALL scd_rekey('d', '{"k": 2}', '{"k": 3}'); UPDATE f SET n = 1""")
    refused(db, "CALL scd_restore('d', 1)", "23503", "not just those")
    if rekeys == 1:
        db.run("UPDATE f SET n = 1, t = t + %s", 1 if key else 0)
        db.run("SET datestyle = German; CALL scd_restore('d', 1)")
        assert db.rows("SELECT n, k, version FROM f") == [(1, 1, 1)]


@pytest.mark.parametrize("audit", [True, False])
def test_facts_follow_partitions(db, audit):
    db.run(f"""CREATE TABLE d (k int, v text) PARTITION BY LIST (k);
        CREATE TABLE one PARTITION OF d FOR VALUES IN (1);
        SELECT scd_register('d', '{{k}}', audit => {audit}); {LATE};
        CREATE TABLE f (n int, k int, t date, version bigint); {LINK}; {LOAD}""")
    refused(db, "ALTER TABLE d DETACH PARTITION one CONCURRENTLY", "0A000", "CONCURRENTLY")
    for sql, version in [("ALTER TABLE d DETACH PARTITION one", None),
                         ("ALTER TABLE d ATTACH PARTITION one FOR VALUES IN (1)", 1),
                         ("BEGIN; SET CONSTRAINTS ALL IMMEDIATE; DROP TABLE one; COMMIT", None)]:
        db.run(sql)
        assert db.rows("SELECT version FROM f") == [(version,)]
    db.run(f"""CREATE SCHEMA s; CREATE TABLE s.one PARTITION OF d FOR VALUES IN (1); {LATE};
        SELECT scd_unlink('f', 'version'); {LINK[:-1]}, missing => 'error')""")
    for sql in ["DROP TABLE s.one", "ALTER TABLE d DETACH PARTITION s.one"]:
        refused(db, sql, "23503", "no version")


@pytest.mark.parametrize("tables", ["df", "fd"])
def test_both_sides_of_a_link_are_converted_in_one_transaction(db, tables):
    db.run(f"""{STAR}; ALTER TABLE f ADD v text;
        {LINK[:-1]}, missing => 'error', copy => '{{"v": "v"}}'); {LOAD}""")
    refused(db, f"ALTER TABLE {tables[0]} ALTER k TYPE bigint USING k + 1", "23503", "agree")
    db.run(f"ALTER TABLE {tables[0]} ALTER k TYPE bigint")
    db.run("; ".join(f"""ALTER TABLE {table} ALTER k TYPE text USING 'k' || k,
                         ALTER v TYPE varchar USING v || '{table}'""" for table in tables))
    assert db.rows("SELECT k, version, v FROM f") == [("k1", 1, "ad")]


def test_links_are_restated_once_triggers_are_on_again(db):
    db.run(f"{STAR}; {LINK}; {LOAD}; SELECT scd_alter('d', audit => false)")
    db.run("ALTER TABLE d DISABLE TRIGGER ALL; DELETE FROM d")
    db.run("ALTER TABLE d ENABLE TRIGGER ALL")
    assert db.rows("SELECT version FROM f") == [(None,)]


def test_a_fact_whose_version_was_pruned_is_refused(db):
    db.run(f"{STAR}; {LATE}; {LINK}; {KEYED}")
    db.run("CALL scd_prune('d', versions_before => '2024-02-15')")
    for load in LOAD, f"CALL scd_merge('keyed', query => $${FACT}$$)":
        refused(db, load.replace("03-01", "01-15"), "22000", "keeps no versions")
        db.run(load.replace("03-01", "02-10"))
    assert db.rows(SEEN) == [("b",)]


VERSIONS = """CALL scd_merge('d', effective => 't', query => $$SELECT k, v, t::date FROM (VALUES
    (1, 'b', '2024-02-01'), (1, 'c', '2024-03-01'), (1, 'd', '2024-04-01'),
    (2, 'x', '2024-01-01'), (2, 'y', '2024-03-01')) s(k, v, t)$$)"""
PRUNE = "CALL scd_prune('d', versions_before => '2024-06-01')"


def facts(*rows):
    return " UNION ALL ".join(f"SELECT {n} n, {k}::int k, date '{day}' t" for n, k, day in rows)


def test_only_new_facts_are_refused_between_the_versions_that_a_prune_kept(db):
    stored = facts((1, 1, "2023-01-01"), (2, 9, "2024-01-15"))
    loads = ["CALL scd_load_facts('f', query => $${}$$)",
             "CALL scd_merge('keyed', query => $${}$$)"]
    db.run(f"{STAR}; {VERSIONS}; {LINK}; {KEYED}")
    db.run(f"{loads[0].format(stored)}; {loads[1].format(stored)}; {PRUNE}")
    for load in loads:
        refused(db, load.format(facts((3, 1, "2024-02-10"))), "22000", "keeps no versions")
        db.run(load.format(facts((4, "NULL", "2024-02-10"))))
    db.run("UPDATE keyed SET t = t + interval '1 day'")
    assert db.rows("SELECT scd_restate('f'), scd_restate('keyed')") == [(0, 0)]
    assert db.rows("SELECT version FROM keyed ORDER BY n") == [(1,), (None,), (None,)]
    db.run("""CALL scd_forget('d', '{"k": 1}')""")
    assert db.one("SELECT count(version) FROM keyed") == 0


def test_a_fact_from_before_a_prune_infers_no_member(db):
    db.run(f"""{STAR}; {PRUNE}; {LINK[:-1]}, missing => 'infer');
        CALL scd_load_facts('f', on_error => 'reject',
            query => $${facts((1, 8, "2024-02-10"), (2, 9, "2024-07-01"))}$$)""")
    assert db.rows("SELECT n, k FROM f JOIN d USING (k)") == [(2, 9)]
    assert db.rows("SELECT data ->> 'k' FROM scd_rejects('f')") == [("8",)]


def test_stored_facts_do_not_take_the_oldest_version_that_a_prune_left(db):
    insert = f"INSERT INTO f (n, k, t) {facts((1, 1, '2024-02-10'))}"
    db.run(f"{STAR}; {VERSIONS}; {PRUNE}")
    refused(db, f"{insert}; {LINK}", "22000", "keeps no versions")
    refused(db, f"{LINK}; {insert}; SELECT scd_restate('f')", "22000", "keeps no versions")
    refused(db, f"{insert}; UPDATE f SET version = -1; {LINK[:-1]}, missing_key => '-1')", "22000")


def test_a_prune_keeps_the_versions_that_a_manual_link_has_yet_to_reach(db):
    db.run(f"""{STAR}; {LINK[:-1]}, restate => 'manual');
        CALL scd_load_facts('f', query => $${facts((1, 1, "2024-02-10"), (2, 2, "2023-01-01"))}$$);
        {VERSIONS}; {PRUNE}; SELECT scd_restate('f')""")
    assert db.rows(f"{SEEN} ORDER BY n") == [("b",), ("x",)]
    assert db.one("SELECT count(*) FROM d WHERE v = 'c'") == 0


CHILD = """CREATE TABLE c (n int, k int, plan text, version bigint);
           SELECT scd_register('c', '{n}'), scd_link('c', 'version', 'd', '{k}')"""
PLANS = """SELECT plan, v, to_char(c.valid_from, 'MM-DD') FROM c JOIN d ON d.scd_key = version
           ORDER BY c.valid_from"""


def plan(name, day):
    return f"""CALL scd_merge('c', effective => 't',
        query => $$SELECT 1 n, 1 k, '{name}' plan, date '2024-{day}' t$$)"""


def test_a_late_child_whose_parent_was_pruned_is_refused(db):
    db.run(f"{STAR}; {LATE}; {CHILD}; {plan('x', '02-10')}")
    db.run("CALL scd_prune('d', versions_before => '2024-02-15')")
    refused(db, plan("late", "01-15"), "22000", "keeps no versions")
    db.run(plan("y", "02-12"))
    assert db.rows(PLANS) == [("x", "b", "02-10"), ("y", "b", "02-12")]


def test_a_child_that_is_older_than_its_parent_outlasts_a_prune(db):
    db.run(f"{STAR}; {CHILD}; {plan('x', '01-01').replace('2024', '2023')}")
    db.run("CALL scd_prune('d', versions_before => '2024-02-15')")
    db.run(plan("y", "03-01").replace("2024", "2023"))
    db.run("""CALL scd_rekey('c', '{"n": 1}', '{"n": 2}')""")
    assert db.rows(PLANS) == [("x", "a", "01-01"), ("y", "a", "03-01")]


def test_an_edit_that_merges_a_childs_versions_keeps_their_instant(db):
    db.run(f"{STAR}; {CHILD}; {plan('x', '01-10')}; {plan('y', '01-20')}")
    db.run("UPDATE c SET plan = 'x'")
    db.run(plan("late", "01-15"))
    assert db.rows(PLANS) == [("x", "a", "01-10"), ("late", "a", "01-15"), ("x", "a", "01-20")]


def test_every_earlier_load_is_known_until_the_table_is_emptied(db):
    first, second = "CALL scd_load_facts('f', 's')", LOAD.replace("1 AS n", "2 AS n")
    db.run(f"{STAR}; {LINK}; CREATE TABLE s AS {FACT}; {first}; {second}")
    for repeat in first, LOAD, second, f"INSERT INTO s VALUES (3, 1, '2024-03-01'); {first}":
        refused(db, repeat, "55000", "same rows", "again => true")
    db.run("CALL scd_load_facts('f', 's', again => true)")
    assert db.rows("SELECT n FROM f ORDER BY n") == [(1,), (1,), (2,)]
    db.run(f"TRUNCATE f; {second}; {first}")
    assert db.rows("SELECT n FROM f ORDER BY n") == [(1,), (2,)]
    db.run("DROP TABLE f")
    assert db.one("SELECT count(*) FROM scd_internal.fact_digests") == 0


def numbered(first, last, rest=""):
    return (f"CALL scd_load_facts('f', query => $$SELECT n, 1 AS k, date '2024-02-10' AS t"
            f" FROM generate_series({first}, {last}) n {rest}$$)")


def test_a_load_that_overlaps_an_earlier_one_is_refused(db):
    db.run(f"{STAR}; {LINK}; {numbered(1, 4)}; {numbered(1001, 3000)}")
    for repeat in (numbered(3, 6), numbered(2, 3), numbered(1, 900, "ORDER BY n"),
                   numbered(1, 20, "ORDER BY n DESC"), numbered(2501, 4500)):
        refused(db, repeat, "55000", "same rows", "again => true")
    db.run(numbered(4, 6))
    assert db.one("SELECT count(*) FROM f") == 2007


def test_rows_that_a_join_leaves_out_are_no_part_of_a_load(db):
    load = """CALL scd_load_facts('f', reject_when => 'n < 0',
        query => 'SELECT * FROM s WHERE NOT EXISTS (SELECT FROM f WHERE f.n = abs(s.n))')"""
    db.run(f"{STAR}; {LINK}; CREATE TABLE s AS SELECT n, k, t FROM f")
    for numbers in "1, 2", "-1, 3, 4", "5":
        db.run(f"INSERT INTO s SELECT unnest(ARRAY[{numbers}]), 1, '2024-02-10'; {load}; {load}")
    assert db.one("SELECT array_agg(n ORDER BY n) FROM f") == [1, 2, 3, 4, 5]


def test_a_partition_has_the_rows_of_its_table(db):
    db.run(f"""{STAR}; {LINK}; CREATE TABLE s (n serial, k int, t date) PARTITION BY LIST (k);
        CREATE TABLE s1 PARTITION OF s DEFAULT; INSERT INTO s (k, t) VALUES (1, '2024-02-10')""")
    for direct, source in ("s1", "s"), ("s", "s1"):
        load = f"CALL scd_load_facts('f', '{direct}')"
        db.run(f"SELECT scd_create_flow('flow', 'f', '{source}', checkpoint => 'n')")
        refused(db, f"{load}; CALL scd_run()", "55000", "in another way")
        refused(db, f"CALL scd_run(); {load}", "55000", "a flow has loaded")
        db.run("SELECT scd_drop_flow('flow')")


def test_files_overlap_on_any_lines_but_not_where_they_repeat_rows(db):
    def file(*numbers):
        rows = "".join(f"{n},1,2024-02-10\n" for n in numbers)
        return f"CALL scd_load_facts('f', content => 'n,k,t\n{rows}')"

    db.run(f"{STAR}; {LINK}; {file(1, 2, 3)}; {file(7, 7)}")
    for repeat in file(2, 3, 4), file(3, 2, 1), file(7, 7, 8):
        refused(db, repeat, "55000", "same rows")
    db.run(file(3, 2, 2))
    assert db.one("SELECT array_agg(n ORDER BY n) FROM f") == [1, 2, 2, 2, 3, 3, 7, 7]


def test_only_the_rejected_rows_of_a_load_may_come_again(db):
    db.run(f"""{STAR}; {LINK}; ALTER TABLE f ADD CONSTRAINT small CHECK (n < 4);
        {numbered(1, 6)[:-1]}, on_error => 'reject'); ALTER TABLE f DROP CONSTRAINT small""")
    refused(db, numbered(1, 6, "WHERE n <> 5"), "55000", "same rows")
    db.run(numbered(4, 6))
    assert db.one("SELECT array_agg(n ORDER BY n) FROM f") == [1, 2, 3, 4, 5, 6]


def test_a_load_is_known_though_a_trigger_loads_its_rows_elsewhere(db):
    db.run(f"""{STAR}; {LINK}; CREATE TABLE g () INHERITS (f); {LINK.replace("'f'", "'g'")};
        CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS $body$BEGIN
            CALL scd_load_facts('g', query => format('SELECT %s n, 1 k, now() t', NEW.n),
                                again => true);
            RETURN NULL; END$body$;
        CREATE TRIGGER pass BEFORE INSERT ON f FOR EACH ROW EXECUTE FUNCTION pass();
        {numbered(1, 2)}""")
    refused(db, numbered(1, 2), "55000", "same rows")
    assert db.one("SELECT count(*) FROM f") == 2


def test_a_load_is_refused_once_after_a_partial_dump(db, new_db):
    copy = new_db()
    db.run(f"CREATE SCHEMA gold; SET search_path = gold, public; {STAR}; {LINK}; {numbered(1, 2)}")
    dump = subprocess.check_output(["pg_dump", "-n", "gold", "-Fc", db.name])
    subprocess.run(["pg_restore", "-d", copy.name], input=dump, check=True)
    copy.run("SET search_path = gold, public; SELECT scd_reattach('d')")
    refused(copy, numbered(1, 2), "55000", "partial dump", "again => true")
    copy.run(f"{numbered(3, 4)[:-1]}, again => true); {numbered(5, 6)}")
    assert copy.one("SELECT count(*) FROM f") == 6


@pytest.mark.parametrize("of_flow, of_call", ["sv", "vs"])
def test_the_rows_of_a_flow_are_known_through_a_view_a_query_and_a_rename(db, of_flow, of_call):
    db.run(f"""{STAR}; {LINK}; CREATE TABLE s (n serial, k int, t date); CREATE VIEW v AS TABLE s;
        INSERT INTO s (k) VALUES (1);
        SELECT scd_create_flow('f', 'f', '{of_flow}', checkpoint => 'n'); CALL scd_run()""")
    db.run(f"ALTER TABLE {of_flow} RENAME TO renamed")
    for source in f"'{of_call}'", "'renamed'", "query => 'SELECT k, t FROM renamed WHERE k > 0'":
        refused(db, f"CALL scd_load_facts('f', {source})", "55000", "a flow has loaded")
    db.run(LOAD)
    assert db.one("SELECT count(*) FROM f") == 2


def test_a_flow_restates_the_copies_of_a_member_for_a_manual_link(db):
    db.run(f"""{STAR}; ALTER TABLE f ADD c text; CREATE INDEX ON f (k);
        SELECT scd_reserve('d', '{{"scd_key": -1, "k": -1, "v": "unknown"}}');
        {LINK[:-1]}, missing_key => '-1', copy => '{{"c": "v"}}', restate => 'manual');
        CREATE TABLE s (n serial, k int, t date); INSERT INTO s (k) VALUES (9);
        SELECT scd_create_flow('f', 'f', 's', checkpoint => 'n'); CALL scd_run()""")
    db.run("UPDATE d SET v = 'nobody' WHERE k = -1")
    db.run("CALL scd_run()")
    assert db.rows("SELECT c FROM f") == [("nobody",)]


def test_loads_and_moved_facts_are_known_after_the_owners_dump(db, new_db, new_role):
    owner, copy = new_role(), new_db()
    load = "CALL scd_load_facts('f', 's')"
    for database in db, copy:
        database.run(f"GRANT CREATE ON SCHEMA public TO {owner}; SET ROLE {owner}")
    db.run(f"""{STAR}; {LINK}; CREATE TYPE mood AS ENUM ('glad'); ALTER TABLE f ADD m mood;
        CREATE TABLE s AS {FACT}, 'glad'::mood AS m; {load}; {LOAD};
        CALL scd_rekey('d', '{{"k": 1}}', '{{"k": 2}}')""")
    dump = subprocess.check_output(["pg_dump", "--role", owner, "-Fc", db.name])
    subprocess.run(["pg_restore", "--role", owner, "--no-comments", "--no-acl", "-d", copy.name],
                   input=dump, check=True)
    for repeat in load, LOAD:
        refused(copy, repeat, "55000", "same rows")
    copy.run("CALL scd_restore('d', 1)")
    assert copy.rows("SELECT k, version FROM f") == [(1, 1)] * 2


def test_rows_that_were_loaded_are_known_in_a_grown_table_and_behind_a_view(db):
    db.run(f"""{STAR}; {LINK}; CREATE TABLE s (n serial, k int, t date); CREATE VIEW v AS TABLE s;
        INSERT INTO s (k) VALUES (1); CALL scd_load_facts('f', 's'); INSERT INTO s (k) VALUES (2);
        SELECT scd_create_flow('v', 'f', 'v', checkpoint => 'n')""")
    refused(db, "CALL scd_load_facts('f', 's')", "55000", "same rows")
    refused(db, "CALL scd_run()", "55000", "start_after")
    db.run("SELECT scd_alter_flow('v', start_after => 1); CALL scd_run()")
    assert db.rows("SELECT k FROM f ORDER BY n") == [(1,), (2,)]


def test_a_rekey_passes_through_a_key_that_holds_the_parents(db):
    db.run(f"""{STAR}; {LATE}; CREATE TABLE c (k int, n int, version bigint);
        SELECT scd_register('c', '{{k,n}}'), scd_link('c', 'version', 'd', '{{k}}');
        CALL scd_merge('c', query => 'SELECT 1 AS k, 1 AS n', as_of => '2024-01-15');
        SELECT scd_link('f', 'version', 'c', '{{k,n}}', 't', 'error'); {LOAD}""")
    db.run("""CALL scd_rekey('d', '{"k": 1}', '{"k": 2}')""")
    assert db.rows("""SELECT f.k, c.k, v FROM f JOIN c ON c.scd_key = f.version
                      JOIN d ON d.scd_key = c.version""") == [(2, 2, "b")]
    refused(db, "CALL scd_restore('d', 2)", "23503", "key of that dimension")


def test_an_unmatched_column_is_refused_while_another_gets_no_value(db):
    db.run(f"""{STAR}; {LINK}; CREATE TABLE s AS {FACT}, 5 AS amt; CALL scd_load_facts('f', 's');
        ALTER TABLE f ADD id serial, ADD amount int DEFAULT 0""")
    refused(db, "CALL scd_load_facts('f', 's', again => true)", "42703", "amt")
    db.run("""CALL scd_load_facts('f', query => 'SELECT *, 0 AS extra FROM s',
                                  rename => '{"amt": "amount"}')""")
    assert db.rows("SELECT amount FROM f ORDER BY id") == [(0,), (5,)]


def test_copies_follow_a_member_and_renamed_columns(db):
    db.run(f"""{STAR}; ALTER TABLE f ADD c text;
        SELECT scd_reserve('d', '{{"scd_key": -1, "k": -1, "v": "unknown"}}');
        {LINK[:-1]}, missing_key => '-1', copy => '{{"c": "v"}}');
        CALL scd_load_facts('f', query => $$SELECT 1 AS n, 9 AS k, current_date AS t$$)""")
    assert db.rows("SELECT c FROM f") == [("unknown",)]
    db.run("ALTER TABLE d RENAME v TO w; ALTER TABLE f RENAME c TO copied")
    db.run("""CALL scd_correct('d', '{"k": -1}', '{"w": "nobody"}')""")
    assert db.rows("SELECT copied FROM f") == [("nobody",)]
    with pytest.raises(psycopg.errors.DependentObjectsStillExist):
        db.run("ALTER TABLE d DROP w")


def test_a_copy_follows_a_generated_column(db):
    db.run(f"""{STAR}; ALTER TABLE d ADD u text GENERATED ALWAYS AS (upper(v)) STORED;
        ALTER TABLE f ADD u text; {LINK[:-1]}, copy => '{{"u": "u"}}'); {LOAD}""")
    db.run("""CALL scd_correct('d', '{"k": 1}', '{"v": "b"}')""")
    assert db.rows("SELECT u FROM f") == [("B",)]


def test_a_member_stays_one_row_and_holds_the_latest_parent(db):
    db.run(f"""{STAR}; {LATE}; CREATE TABLE c (n int, k int, version bigint);
        SELECT scd_register('c', '{{n}}'), scd_link('c', 'version', 'd', '{{k}}');
        SELECT scd_reserve('c', '{{"n": -1, "k": 1}}')""")
    assert db.rows("SELECT version FROM c") == [(2,)]
    db.run(LATE.replace("'b'", "'c'").replace("02-01", "03-01"))
    assert db.rows("SELECT version FROM c") == [(3,)]


def test_versions_from_dml_follow_and_a_cycle_is_refused(db):
    db.run(f"""{STAR}; {LATE}; CREATE TABLE c (id int, k int, plan text, version bigint);
        SELECT scd_register('c', '{{id}}'), scd_enable_triggers('c'), scd_enable_triggers('d');
        SELECT scd_link('c', 'version', 'd', '{{k}}'); ALTER TABLE d ADD back bigint""")
    db.run("""BEGIN; SET LOCAL scd.effective_time = '2024-01-15';
        INSERT INTO c VALUES (1, 1, 'x'); COMMIT""")
    db.run("UPDATE d SET v = 'c'")
    db.run("UPDATE c SET plan = 'y'")
    assert db.rows("SELECT plan, v FROM c JOIN d ON d.scd_key = version ORDER BY c.valid_from") == [
        ("x", "a"), ("x", "b"), ("x", "c"), ("y", "c")]
    with pytest.raises(psycopg.errors.InvalidObjectDefinition):
        db.run("SELECT scd_link('d', 'back', 'c', '{k}')")


def test_the_brokerage_example(new_db):
    db = new_db(extension=False)
    output = subprocess.check_output(["psql", "-X", "-q", "-f", DEMO.with_name("brokerage.sql"),
                                      db.name], text=True)
    first, second, account, corrected = printed_tables(output)
    settled = ["1", "completed", "north desk", "Acme", "basic"]
    arrived = ["3", "pending", "north desk", "Globex", "basic"]
    assert first == [settled, ["2", "pending", *settled[2:]], ["3", "pending", "", "", ""],
                     ["4", "pending", *settled[2:]]]
    assert second == [settled, ["2", "completed", "west desk", "Acme", "gold"], arrived]
    assert account == [["north desk", "basic", "2024-01-05"], ["west desk", "basic", "2024-02-15"],
                       ["west desk", "gold", "2024-05-01"]]
    assert corrected == [settled, ["2", "completed", "west desk", "Acme", "basic"], arrived]


def test_a_merged_parents_boundary_leaves_no_mark_in_its_child(db):
    db.run("""CREATE TABLE p (k int, v text); SELECT scd_register('p', '{k}');
              CREATE TABLE c (id int, k int, sk bigint); SELECT scd_register('c', '{id}');
              SELECT scd_link('c', 'sk', 'p', '{k}')""")
    for table, row, day in [("p", "1 k, 'a' v", 10), ("p", "1 k, 'b' v", 20),
                            ("p", "2 k, 'c' v", 2), ("c", "7 id, 1 k", 1)]:
        db.run(f"""CALL scd_merge('{table}', effective => 't',
                                  query => $$SELECT {row}, date '2020-01-{day}' t$$)""")
    db.run("""CALL scd_rekey('p', '{"k": 1}', '{"k": 2}', merge => true)""")
    db.run("""CALL scd_merge('c', query => $$SELECT 7 id, 2 k, date '2020-01-05' t$$,
                             effective => 't', delete_when => 'true')""")
    assert db.rows("SELECT k, valid_to::date::text FROM c") == [(2, "2020-01-05")]
    with pytest.raises(psycopg.errors.ForeignKeyViolation, match="past the change of key"):
        db.run("CALL scd_restore('p', 3)")


def test_facts_follow_a_redo_across_a_gap_but_not_across_a_prune(db):
    db.run("""CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}');
        CREATE TABLE f (k int, sk bigint); SELECT scd_link('f', 'sk', 'd', '{k}')""")

    def load(value):
        db.run(f"CALL scd_merge('d', query => $$SELECT 1 k, '{value}' v$$)")
        return db.one("SELECT scd_revision('d')")

    first = load("a")
    db.run("CALL scd_load_facts('f', query => 'SELECT 1 k')")
    db.run("CALL scd_prune('d', audit_before => now())")
    with db.conn.transaction(force_rollback=True):
        load("lost")
    second = load("b")
    time = db.one("SELECT clock_timestamp()")
    third = load("c")
    for revision, value in [(first, "a"), (second, "b"), (first, "a")]:
        db.run("CALL scd_restore('d', %s)", revision)
        assert db.rows("SELECT v FROM d WHERE is_current") == [(value,)]
        assert db.rows("SELECT v FROM f JOIN d ON sk = scd_key") == [("a",)]
    db.run("CALL scd_prune('d', audit_before => %s)", time)
    with pytest.raises(psycopg.errors.ForeignKeyViolation, match="cannot tell which keys"):
        db.run("CALL scd_restore('d', %s)", third)

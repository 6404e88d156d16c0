"""Corrections and members: against a brute-force model, beside other sessions, and by rights."""

import json
import os
import subprocess
from pathlib import Path
from random import Random

import pytest

from load_model import FOREVER, Key, Model, Row
from star_schema import FLOWS, TABLES, blocked, change, login, order, refused, run, seen
from test_demo import printed_tables

LIVES = int(os.environ.get("SCD_CORRECTION_LIVES", 3))
KEYS = range(1, 5)
TIMES = range(1, 13)
UNKNOWN = (-1, 0, None, "unknown", None)
DERIVED = {"nr": "version", "entity": "entity", "inferred": "inferred", "last_v": {"current": "v"}}
LOAD_DIMENSION = "CALL scd_merge('d', 'log', effective => 't')"
SALE = "CALL scd_load_facts('f', query => 'SELECT {} k, to_timestamp({}) sold')"


class Corrected(Model):
    """Adds the rules of docs/corrections.md. Facts are [key, time]."""

    def __init__(self, scope):
        super().__init__(scope=scope)
        self.inferred = set()
        self.facts = []

    def has_versions(self, k):
        return bool(self.key(k).versions())

    def exists(self, k):
        return self.has_versions(k) or k in self.inferred

    def restate(self):
        self.inferred |= {k for k, _ in self.facts}
        self.inferred = {k for k in self.inferred if not self.has_versions(k)}

    def rows(self):
        return super().rows() | {(k, 0, None, None, None) for k in self.inferred} | {UNKNOWN}

    def version_of(self, k, t):
        versions = sorted(row[:3] for row in self.rows() if row[0] == k)
        found = [v for v in versions if max(t, versions[0][1]) >= v[1] and t < (v[2] or FOREVER)]
        return found[0][:2] if found else UNKNOWN[:2]

    def correct(self, k, changes, start, end):
        key = self.keys[k] = self.key(k)
        if changes is None or "v" in changes:
            bounds = {t: key.at(t) for t in (start, end)
                      if abs(t) != FOREVER and (changes is None or key.at(t))}
            key.observe({t: changes and state and (changes["v"], state[1])
                         if start <= t < end else state
                         for t, state in {**key.states, **bounds}.items()}, self.scope)
        for first, last, v, _ in key.versions() if changes and "w" in changes else ():
            if first < end and start < (last or FOREVER):
                key.observe({t: (v, changes["w"]) for t in key.times
                             if first <= t < (last or FOREVER)}, self.scope)

    def rewind(self, k, at):
        key = self.keys[k] = self.key(k)
        key.states = {t: state for t, state in key.states.items() if t < at}
        key.observe({}, self.scope)

    def rekey(self, old_k, new_k):
        old, new = self.key(old_k), self.key(new_k)
        shared = new.versions()[-1][3:] if self.scope == "all" and new.versions() else None
        self.keys[old_k], self.keys[new_k] = Key(), Key()
        states = {t: new.at(t) or old.at(t) for t in {*old.times, *new.times}}
        self.keys[new_k].observe(
            {t: state and (state[0], *(shared or state[1:])) for t, state in states.items()},
            self.scope)
        self.inferred = {new_k if k == old_k else k for k in self.inferred}
        self.facts = [(new_k if k == old_k else k, t) for k, t in self.facts]


class Life:
    """Takes a database and the model through the same random steps."""

    def __init__(self, db, random, options, partitioned):
        self.db = db
        self.random = random
        self.model = Corrected(random.choice(["current", "all"]))
        db.run(f"""DROP TABLE IF EXISTS f, d;
            CREATE TABLE d (k int, v text, w int) {'PARTITION BY HASH (k)' * partitioned}""")
        for n in range(2 * partitioned):
            db.run(f"CREATE TABLE d{n} PARTITION OF d FOR VALUES WITH (MODULUS 2, REMAINDER {n})")
        refers = "" if partitioned else "REFERENCES d (scd_key) DEFERRABLE"
        db.run(f"""SELECT scd_register('d', '{{k}}', type2 => '{{v}}', {options},
                                       type1_scope => '{self.model.scope}');
            SELECT scd_reserve('d', '{{"scd_key": -1, "k": -1, "v": "unknown"}}');
            CREATE TABLE f (n serial, k int, sold timestamptz, sk bigint NOT NULL {refers});
            SELECT scd_link('f', 'sk', 'd', '{{k}}', 'sold', 'infer', missing_key => '-1')""")

    def values(self):
        return self.random.choice(["a", "b", None]), self.random.choice([1, 2, None])

    def load(self, rows, **options):
        self.model.load(rows, corrections="apply", **options)
        source = " UNION ALL ".join(
            self.db.conn.cursor().mogrify(
                "SELECT %s k, %s::text v, %s::int w, to_timestamp(%s) t, %s gone", row[:5])
            for row in rows)
        self.db.run("""SET CONSTRAINTS ALL DEFERRED;
            SELECT scd_apply('d', query => %s, mode => %s, effective => %s, delete_when => 'gone',
                             as_of => to_timestamp(%s), corrections => 'apply');
            SELECT scd_restate('f')""", source, options.get("mode", "upsert"),
                    options.get("effective"), options.get("as_of"))

    def events(self):
        places = self.random.sample([(k, t) for k in KEYS for t in TIMES], 4)
        self.load([Row(k, *self.values(), t, self.random.random() < 0.2) for k, t in places],
                  effective="t")

    def snapshot(self):
        self.load([Row(k, *self.values()) for k in self.random.sample(KEYS, 3)],
                  mode="snapshot", as_of=self.random.choice(TIMES))

    def sale(self):
        self.model.facts.append((self.random.choice(KEYS), self.random.choice(TIMES)))
        self.db.run(SALE.format(*self.model.facts[-1]))

    def choose_keys(self):
        """One key that has versions, or None and all of them."""
        keys = [k for k in KEYS if self.model.has_versions(k)]
        k = self.random.choice([None, *keys])
        return k, [k] if k else keys

    def correct(self):
        k, keys = self.choose_keys()
        start, end = sorted(self.random.sample([-FOREVER, *TIMES, FOREVER], 2))
        v, w = self.values()
        # This model has only whole rows. The lives draw corrections of some type 2 columns.
        changes = self.random.choice([None, {"v": v, "w": w}, {"v": v, "w": w}, {"w": w}])
        unbounded = (start, end) == (-FOREVER, FOREVER)
        if changes and "w" in changes and self.model.scope == "all":
            start, end, unbounded = -FOREVER, FOREVER, True
        if k is None and unbounded:
            return
        if k and changes and not any(first < end and start < (last or FOREVER)
                                     for first, last, *_ in self.model.key(k).versions()):
            return
        for key in keys:
            if k or (self.model.key(key).versions()[-1][1] or FOREVER) > start:
                self.model.correct(key, changes, start, end)
        self.call("scd_correct('d', %s, %s, to_timestamp(%s), to_timestamp(%s))",
                  k and f'{{"k": {k}}}', changes and json.dumps(changes), str(start), str(end))

    def rewind(self):
        k, _ = self.choose_keys()
        at = self.random.choice(TIMES)
        for key in [k] if k else KEYS:
            self.model.rewind(key, at)
        if k is None:
            self.model.snapshots = {t for t in self.model.snapshots if t < at}
        self.call("scd_rewind('d', to_timestamp(%s), %s)", at, k and f'{{"k": {k}}}')

    def rekey(self):
        old, new = self.random.sample(KEYS, 2)
        if self.model.exists(old):
            merge = self.model.exists(new)
            self.model.rekey(old, new)
            self.call("scd_rekey('d', %s, %s, %s)", f'{{"k": {old}}}', f'{{"k": {new}}}', merge)

    def stored(self):
        return [self.db.rows(f"SELECT x::text FROM {table} x ORDER BY 1")
                for table in ("d", "d_scd_marks", "d_scd_state")]

    def call(self, procedure, *arguments):
        before, revision = self.stored(), self.db.one("SELECT scd_revision('d')")
        self.db.run(f"CALL {procedure}", *arguments)
        with self.db.conn.transaction(force_rollback=True):
            if "rekey" in procedure:
                self.db.run("SELECT scd_unlink('f', 'sk')")
            self.db.run("SET CONSTRAINTS ALL DEFERRED; CALL scd_restore('d', %s)", revision)
            assert self.stored() == before

    def check(self, steps):
        self.model.restate()
        assert set(self.db.rows("""SELECT k, extract(epoch FROM valid_from::timestamptz),
            extract(epoch FROM valid_to::timestamptz), v, w FROM d""")) == self.model.rows(), steps
        assert self.db.rows("""SELECT f.k, d.k, extract(epoch FROM valid_from::timestamptz)
            FROM f JOIN d ON scd_key = sk ORDER BY n""") == [
            (k, *self.model.version_of(k, t)) for k, t in self.model.facts], steps

    def check_derived(self, steps):
        rows = self.db.rows("""SELECT k, entity, inferred, nr = row_number() OVER key
                AND last_v IS NOT DISTINCT FROM last_value(v) OVER key FROM d
            WINDOW key AS (PARTITION BY k ORDER BY valid_from
                           ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)""")
        keys, entities, inferred, right = zip(*rows)
        assert len(set(keys)) == len(set(entities)) == len(set(zip(keys, entities))), steps
        assert list(inferred) == [k in self.model.inferred for k in keys] and all(right), steps


@pytest.mark.parametrize("options, partitioned", [
    ("guard => 'exclusion'", False),
    (f"guard => 'trigger', grain => 'second', derived => '{json.dumps(DERIVED)}'", False),
    ("guard => 'trigger'", True)])
def test_random_lives_follow_the_model(db, options, partitioned):
    for seed in range(LIVES):
        life = Life(db, Random(f"{options}/{seed}"), options, partitioned)
        steps = [seed]
        for _ in range(25):
            steps.append(life.random.choice(
                ["events", "events", "snapshot", "sale", "correct", "correct", "rekey", "rewind"]))
            getattr(life, steps[-1])()
            life.check(steps)
            if "derived" in options:
                life.check_derived(steps)
        assert db.rows("SELECT problem FROM scd_check('d') WHERE severity = 'error'") == []


def with_inferring_link(db):
    db.run(f"""{TABLES}; ALTER TABLE f ADD FOREIGN KEY (sk) REFERENCES d (scd_key);
        SELECT scd_unlink('f', 'sk'); SELECT scd_link('f', 'sk', 'd', '{{k}}', 'sold', 'infer')""")


def test_two_loads_infer_one_member(db):
    with_inferring_link(db)
    db.run(f"BEGIN; {SALE.format(7, 5)}")
    with blocked(db, SALE.format(7, 6)):
        db.run("COMMIT")
    assert db.rows("SELECT count(*), count(DISTINCT sk), (SELECT count(*) FROM d) FROM f") == [
        (2, 1, 1)]


@pytest.mark.parametrize("facts_first", [True, False])
def test_inference_meets_the_first_observation(db, facts_first):
    with_inferring_link(db)
    change(db, 7, "a", 1)
    first, second = [SALE.format(7, 5), LOAD_DIMENSION][::1 if facts_first else -1]
    db.run(f"BEGIN; {first}")
    with blocked(db, second):
        db.run("COMMIT")
    assert (seen(db), db.one("SELECT count(*) FROM d")) == (["a"], 1)


CORRECTIONS = {
    """CALL scd_correct('d', '{"k": 1}', '{"v": "a"}', to_timestamp(3))""": "a",
    """CALL scd_rekey('d', '{"k": 2}', '{"k": 1}', merge => true)""": "b",
    "CALL scd_rewind('d', to_timestamp(3))": "a"}


@pytest.mark.parametrize("correction", CORRECTIONS)
def test_corrections_take_turns_with_loads(db, correction):
    db.run(f"{TABLES}; ALTER TABLE f ADD FOREIGN KEY (sk) REFERENCES d (scd_key)")
    for row in [(1, "a", 1), (1, "b", 4), (2, "c", 2)]:
        change(db, *row)
    revision = db.one("SELECT revision FROM scd_apply('d', 'log', effective => 't')")
    late = "CALL scd_merge('d', query => $$SELECT 3 k, 'x' v$$, as_of => to_timestamp(2))"
    for load in (SALE.format(1, 5), late):
        for first, second in [(load, correction), (correction, load)]:
            db.run(f"TRUNCATE f; CALL scd_restore('d', {revision})")
            db.run(f"BEGIN; {first}")
            with blocked(db, second):
                db.run("COMMIT")
            if load is late:
                db.run(SALE.format(1, 5))
            assert seen(db) == [CORRECTIONS[correction]]
            assert db.one("SELECT count(*) FROM d WHERE k = 3") == (load is late)


def test_a_run_waits_for_a_dimension_before_it_holds_any_facts(db):
    db.run(f"""{TABLES}; CREATE TABLE g (LIKE f);
        SELECT scd_link('g', 'sk', 'd', '{{k}}', 'sold', 'infer'),
               scd_create_flow('plain', 'f', 'orders', checkpoint => 'n');
        SELECT scd_create_flow('inferring', 'g', 'orders', checkpoint => 'n')""")
    change(db, 1, "a", 1)
    order(db, 1, 5)
    db.run(f"BEGIN; {LOAD_DIMENSION}")
    with blocked(db, "CALL scd_run()"):
        db.run("""CALL scd_correct('d', '{"k": 1}', '{"v": "b"}'); COMMIT""")
    assert seen(db) == ["b"]


def test_facts_of_other_roles_are_restated_too(db, new_role):
    owner, stranger = new_role(), new_role()
    ours, theirs = login(db, owner), login(db, stranger)
    ours.run(f"{TABLES}; GRANT SELECT, REFERENCES ON d TO {stranger}")
    change(ours, 1, "a", 1)
    ours.run(f"{LOAD_DIMENSION}; {SALE.format(1, 5)}")
    theirs.run("""CREATE TABLE g AS TABLE d LIMIT 0;
        SELECT scd_link('g', 'scd_key', 'd', '{k}', 'valid_from');
        CALL scd_load_facts('g', query => 'SELECT 1 k, to_timestamp(5) valid_from')""")
    for correction in CORRECTIONS:
        refused(theirs, correction, "42501")
    refused(theirs, """SELECT scd_reserve('d', '{"k": -1}')""", "42501")

    db.run("""CALL scd_correct('d', '{"k": 1}', '{"v": "b"}', to_timestamp(3))""")
    assert seen(db) == ["b"]
    assert theirs.one("SELECT d.v FROM g JOIN d USING (scd_key)") == "b"


def test_inferring_needs_the_right_to_insert(db, new_role):
    with_inferring_link(db)
    role = new_role()
    db.run(f"GRANT SELECT ON d TO {role}; GRANT INSERT ON f TO {role}")
    refused(db.session(user=role), SALE.format(7, 5), "42501", "needs INSERT")
    db.run(f"GRANT INSERT ON d TO {role}")
    db.session(user=role).run(SALE.format(7, 5))
    assert db.rows("SELECT username, operation, inserted FROM scd_log('d') WHERE revision > 0") == [
        (role, "INFER", 1)]


def test_many_members_are_inferred_and_taken_over(db):
    with_inferring_link(db)
    db.run("""SELECT scd_reserve('d', '{"k": -1}'); ANALYZE d;
        CALL scd_load_facts('f', query => 'SELECT i n, i % 11000 k, to_timestamp(5) sold
                                           FROM generate_series(1, 12000) i')""")
    snapshot = """SELECT inserted, closed, updated FROM scd_apply('d', mode => 'snapshot',
        query => 'SELECT k, NULL::text v FROM generate_series(1, %s) k',
        as_of => to_timestamp(%s))"""
    assert db.rows(snapshot, 20, 1) == [(0, 0, 20)]
    assert db.rows(snapshot, 11004, 2) == [(5, 0, 10979)]
    assert db.rows("SELECT count(*) FROM f JOIN d USING (k) WHERE sk = scd_key") == [(12000,)]
    assert db.rows("SELECT k FROM d WHERE valid_from = 'epoch' ORDER BY k") == [(-1,), (0,)]


def test_a_flow_sets_bad_facts_aside_and_goes_on(db):
    with_inferring_link(db)
    db.run(f"""{FLOWS}; ALTER TABLE f ADD CHECK (k <> 13);
        SELECT scd_alter_flow('a_sales',
                              options => '{{"on_error": "reject", "reject_when": "k < 0"}}')""")
    for k in (1, 13, -5, 2):
        order(db, k, 5)
    change(db, 1, "a", 1)
    assert run(db) == ["a", None]
    change(db, 2, "b", 1)
    assert run(db) == ["a", "b"]
    assert db.rows("SELECT data -> 'k' FROM scd_rejects('f')") == [(13,), (-5,)]
    assert db.rows("SELECT k FROM d ORDER BY k") == [(1,), (2,)]


def test_members_and_bad_facts_survive_a_dump(db, new_db):
    with_inferring_link(db)
    db.run(f"""SELECT scd_reserve('d', '{{"k": -1}}'); {SALE.format(7, 5)};
        CALL scd_load_facts('f', query => $$SELECT 'x' k, now() sold$$, on_error => 'reject')""")
    copy = new_db(extension=False)
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", copy.name], check=True,
                   input=subprocess.check_output(["pg_dump", db.name]))
    copy.run("CALL scd_merge('d', query => $$SELECT 7 k, 'a' v$$, mode => 'snapshot')")
    assert (seen(copy), copy.one("SELECT count(*) FROM d WHERE is_current")) == (["a"], 2)
    assert copy.rows("SELECT data ->> 'k' FROM scd_rejects('f')") == [("x",)]


@pytest.mark.parametrize("period", ["date", "timestamp"])
def test_corrections_in_a_table_of_wall_clock_times(db, period):
    db.run(f"""SET timezone = 'America/New_York';
        CREATE TABLE d (k int, v text, valid_from {period}, valid_to {period}, is_current char(1));
        SELECT scd_register('d', '{{k}}', time_zone => 'Asia/Tokyo', grain => 'day',
            inclusive_end => true, open_end => '9999-12-31', initial_from => '1900-01-01',
            flag_values => '{{Y,N}}', derived => '{{"nr": "version"}}');
        CREATE UNIQUE INDEX ON d (k, nr);
        CREATE TABLE f (n int, k int, day int, sk bigint REFERENCES d (scd_key));
        SELECT scd_link('f', 'sk', 'd', '{{k}}', 'day', 'infer');
        CALL scd_load_facts('f', query => 'SELECT n, n / 10 k, 20240100 + n % 10 AS day
                                           FROM unnest(ARRAY[12, 13, 14, 15, 21]) n');
        CALL scd_merge('d', query => $$SELECT 1 k, 'a' v$$, as_of => '2024-01-01 12:00+09');
        CALL scd_merge('d', query => $$SELECT 1 k, 'z' v$$, as_of => '2024-01-08 12:00+09');
        CALL scd_correct('d', '{{"k": 1}}', '{{"v": "b"}}', '2024-01-03 01:00+09',
                         '2024-01-05 00:00+09');
        CALL scd_rewind('d', '2024-01-08 20:00+09')""")
    assert seen(db) == ["a", "b", "b", "a", None]
    assert db.rows("""SELECT concat_ws(' ', nr, valid_from::date, valid_to::date, is_current)
                      FROM d ORDER BY k, nr""") == [
        ("1 2024-01-01 2024-01-02 N",), ("2 2024-01-03 2024-01-04 N",),
        ("3 2024-01-05 9999-12-31 Y",), ("1 1900-01-01 9999-12-31 Y",)]
    assert db.rows("SELECT problem FROM scd_check('d') WHERE severity = 'error'") == []


def test_a_takeover_by_update_keeps_its_time_within_the_grain(db):
    db.run(f"""CREATE TABLE d (k int, v text); CREATE TABLE f (n int, k int, sold date, sk bigint);
        SELECT scd_register('d', '{{k}}', grain => 'day'), scd_enable_triggers('d');
        SELECT scd_link('f', 'sk', 'd', '{{k}}', 'sold', 'infer'); {SALE.format(7, 5)}""")
    db.run("SET scd.effective_time = '2024-01-01 15:00Z'; UPDATE d SET v = 'afternoon'")
    db.run("""CALL scd_merge('d', query => $$SELECT 7 k, 'morning' v, '2024-01-01 09:00Z' t$$,
                             effective => 't')""")
    assert (seen(db), db.one("SELECT count(*) FROM d")) == (["afternoon"], 1)


def test_members_and_rewinds_with_scoped_snapshots(db):
    with_inferring_link(db)
    db.run(f"""SELECT scd_reserve('d', '{{"k": -1}}'); {SALE.format(7, 5)}""")
    load = """CALL scd_merge('d', query => format('SELECT 1 k, %%L v', %s), mode => 'snapshot',
        scope => '[{"k": 1}, {"k": 7}, {"k": -1}]', as_of => to_timestamp(%s))"""
    history = "SELECT v, extract(epoch FROM valid_to) FROM d ORDER BY k, valid_from"
    for night, value in enumerate(["a", "bad", "bad", "bad"], 1):
        db.run(load, value, night)
    db.run("CALL scd_rewind('d', to_timestamp(2))")
    db.run(load, "b", 2)
    assert db.rows(history) == [(None, None), ("a", 2), ("b", None), (None, None)]


def test_only_the_past_of_a_tracked_table_is_corrected(db):
    db.run("""CREATE TABLE live (k int PRIMARY KEY, v text);
        INSERT INTO live VALUES (1, 'a'), (2, 'c'), (4, 'd'); SELECT scd_track('live', 'd');
        SET scd.effective_time = '2024-01-01'; UPDATE live SET v = 'b' WHERE k = 1;
        DELETE FROM live WHERE k = 2;
        CREATE TABLE f (n int, k int, sold timestamptz, sk bigint);
        SELECT scd_link('f', 'sk', 'd', '{k}', 'sold')""")
    db.run(f"{SALE.format(1, 5)}; {SALE.format(2, 5)}")
    for sql in ["""CALL scd_correct('d', '{"k": 1}', '{"v": "x"}')""",
                """CALL scd_rekey('d', '{"k": 1}', '{"k": 3}')""",
                "CALL scd_rewind('d', '2023-01-01')",
                """SELECT scd_reserve('d', '{"k": -1}')""",
                """SELECT scd_reserve('d', '{"k": 4}')"""]:
        refused(db, sql, "55000")
    refused(db, "SELECT scd_link('f', 'n', 'd', '{k}', missing => 'infer')", "0A000", "live")
    db.run("""CALL scd_correct('d', '{"k": 1}', '{"v": "b"}', to_timestamp(3), '2024-01-01');
        CALL scd_rekey('d', '{"k": 2}', '{"k": 3}')""")
    assert seen(db) == ["b", "c"]
    assert db.rows("SELECT problem FROM scd_check('d') WHERE severity = 'error'") == []


def test_bad_facts_are_found_wherever_they_lie(db):
    db.run(f"{TABLES}; ALTER TABLE f ADD PRIMARY KEY (n)")
    bad = {1, 2, 999, 1000, 1001, 2500, *Random(1).sample(range(2500), 40)} - {0}
    db.run("""CREATE TABLE s AS SELECT CASE WHEN i <> ALL (%s) THEN i::text WHEN i %% 2 = 0 THEN 'x'
                  END n, 1 k, now() sold FROM generate_series(1, 2500) i;
        CALL scd_load_facts('f', 's', on_error => 'reject')""", sorted(bad))
    assert {n for n, in db.rows("SELECT n FROM f")} == set(range(1, 2501)) - bad
    assert {n for n, in db.rows("SELECT source_row FROM f_scd_rejects")} == bad


@pytest.mark.parametrize("analyzed_rows", [None, 0])
def test_a_dimension_without_statistics_is_not_read_for_each_fact(db, analyzed_rows):
    db.run("""CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}');
        CREATE TABLE f (k int, sold timestamptz, sk bigint);
        ALTER TABLE d SET (autovacuum_enabled = off);
        SELECT scd_link('f', 'sk', 'd', '{k}', 'sold')""")
    if analyzed_rows == 0:
        db.run("ANALYZE d, f")
    db.run("CALL scd_merge('d', query => 'SELECT k, k::text v FROM generate_series(1, 2000) k')")
    reads = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
        WHERE oid = 'd'::regclass
        OR oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = 'd'::regclass)"""
    with db.conn.transaction():
        before = db.one(reads)
        db.run("""CALL scd_load_facts('f',
                query => 'SELECT k, now() sold FROM generate_series(1, 2000) k');
            SELECT scd_restate('f')""")
        assert db.one(reads) - before < 20 * 2000


def test_the_example_shows_revenue_moving(db):
    example = Path(__file__).resolve().parent.parent / "examples" / "star.sql"
    output = subprocess.check_output(["psql", "-Xq", "-f", example, db.name], text=True)
    assert [dict(table) for table in printed_tables(output)[:4]] == [
        {"east": "20", "north": "280", "not known yet": "100", "unknown": "10"},
        {"east": "20", "north": "230", "south": "50", "unknown": "10", "west": "100"},
        {"east": "20", "north": "200", "south": "80", "unknown": "10", "west": "100"},
        {"north": "200", "south": "100", "unknown": "10", "west": "100"}]


def event(db, day, values, options=""):
    db.run(f"CALL scd_merge('d', effective => 'at', query => %s {options})",
           f"SELECT 1 AS k, {values}, date '2024-01-{day:02}' AS at")


def test_partial_rows_pass_other_columns_on_through_a_correction(db):
    db.run("CREATE TABLE d (k int, a text, b text); SELECT scd_register('d', '{k}')")
    event(db, 1, "'a' AS a", ", missing_columns => 'keep'")
    db.run("""CALL scd_correct('d', '{"k": 1}', '{"a": "z"}', '2024-01-03', '2024-01-07')""")
    event(db, 2, "'late' AS a, 'q' AS b", ", missing_columns => 'keep'")
    assert db.rows("SELECT extract(day FROM valid_from)::int, a, b FROM d ORDER BY 1") == [
        (1, "a", None), (2, "late", "q"), (3, "z", "q"), (7, "a", "q")]


@pytest.mark.parametrize("other", [", 'a' AS v", ""], ids=["whole", "partial"])
def test_a_replay_does_not_undo_the_correction_of_a_type_0_value(db, other):
    db.run("""CREATE TABLE d (k int, v text, channel text);
              SELECT scd_register('d', '{k}', type0 => '{channel}')""")
    event(db, 1, f"'wrong' AS channel {other}", ", missing_columns => 'keep'")
    db.run("""CALL scd_correct('d', '{"k": 1}', '{"channel": "right"}')""")
    event(db, 1, f"'wrong' AS channel {other}", ", missing_columns => 'keep'")
    assert db.rows("SELECT channel FROM d") == [("right",)]


def test_a_corrected_type_0_value_counts_as_given(db):
    db.run("""CREATE TABLE d (k int, v text, channel text);
              SELECT scd_register('d', '{k}', type0 => '{channel}')""")
    event(db, 1, "'a' AS v", ", missing_columns => 'keep'")
    db.run("""CALL scd_correct('d', '{"k": 1}', '{"channel": "right"}')""")
    event(db, 9, "'a' AS v, 'later' AS channel")
    assert db.rows("SELECT channel FROM d") == [("right",)]


def test_a_replay_fills_a_new_type_0_column(db):
    db.run("CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}')")
    event(db, 1, "'a' AS v")
    db.run("ALTER TABLE d ADD channel text; SELECT scd_alter('d', type0 => '{channel}')")
    event(db, 1, "'a' AS v, 'web' AS channel")
    assert db.rows("SELECT channel FROM d") == [("web",)]


def test_given_keys_are_read_as_in_a_load(db):
    db.run("""
        CREATE TABLE d (k timestamptz, v text); SELECT scd_register('d', '{k}');
        INSERT INTO d (k, v) VALUES ('2024-01-01 08:00Z', 'east'), ('2024-01-01 12:00Z', 'west');
        CALL scd_rekey('d', '{"k": "2024-01-01 10:00 UTC+02:00"}', '{"k": "2024-01-01 6:00 GMT+1"}')
        """)
    assert db.one("SELECT v FROM d WHERE k = '2024-01-01 05:00Z'") == "east"
    db.run("""CALL scd_forget('d', '{"k": "2024-01-01 07:00 UTC+02:00"}')""")
    assert db.rows("SELECT v FROM d") == [("west",)]


def test_given_times_and_numbers_are_read_as_in_a_load(db):
    db.run("CREATE TABLE d (k int, n int, seen timestamptz); SELECT scd_register('d', '{k}')")
    event(db, 1, "1 AS n, now() AS seen")
    db.run("""
        CALL scd_correct('d', '{"k": 1}', '{"n": "7.0", "seen": "2024-03-04 10:00 GMT+0100"}');
        SELECT scd_reserve('d', '{"k": -1, "n": "", "seen": "2024-03-04 10:00 UTC+02:00"}')""")
    assert db.rows("SELECT k, n, (seen AT TIME ZONE 'UTC')::text FROM d ORDER BY k") == [
        (-1, None, "2024-03-04 08:00:00"), (1, 7, "2024-03-04 09:00:00")]


def test_a_correction_that_ends_in_the_future_is_refused(db):
    db.run("CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}')")
    event(db, 1, "'a' AS v")
    refused(db, """CALL scd_correct('d', '{"k": 1}', '{"v": "z"}', NULL, now() + '2 days')""",
            "22008", "NULL as valid_to")


def test_keys_in_arguments_are_neither_rounded_nor_guessed_in_silence(db):
    db.run("""CREATE TABLE d (k numeric(5, 0), day date, n int);
              SELECT scd_register('d', '{k,day}'); SET datestyle = 'ISO, MDY';
              INSERT INTO d VALUES (10, '2024-01-02', 1), (10, '2024-02-01', 1)""")
    snapshot = """CALL scd_merge('d', query => 'SELECT k, day, n FROM d WHERE false',
                                 mode => 'snapshot', max_delete_fraction => 1, scope => '%s')"""
    refused(db, """SELECT scd_reserve('d', '{"k": 10.1, "day": "2024-01-02"}')""", "22P02", "10.1")
    refused(db, snapshot % '{"k": 10.1}', "22P02", "10.1")
    db.run("""CALL scd_correct('d', NULL, '{"n": 7.0}')""")
    refused(db, snapshot % '{"day": "02/01/2024"}', "22007", "02/01/2024")
    forget = """CALL scd_forget('d', '{"k": 10, "day": "%s"}')"""
    refused(db, forget % "01/02/2024", "22007", "01/02/2024")
    db.run(snapshot % '{"day": "1 Feb 2024"}')
    db.run(forget % "2 Jan 2024")
    assert db.rows("SELECT day::text, n, is_current FROM d") == [("2024-02-01", 7, False)]

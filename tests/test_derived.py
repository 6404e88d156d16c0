"""Derived, type 0 and type1_all columns against a recomputation, whatever wrote the rows."""

import contextlib
import json
import random

import psycopg
import pytest

DERIVED = {"n": "version", "entity": "entity", "before": {"previous": "v"},
           "latest": {"current": "v"}, "opener": "opened_by", "closer": "closed_by",
           "guessed": "inferred", "at": "changed_at", "rev": "revision"}
PARTITIONS = """PARTITION BY HASH (k);
    CREATE TABLE d0 PARTITION OF d FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE d1 PARTITION OF d FOR VALUES WITH (MODULUS 2, REMAINDER 1)"""
SHAPES = {
    "plain": ("", "", ""),
    "trigger guard": ("", "", ", guard => 'trigger', surrogate => 'default'"),
    "days": (", valid_from date, valid_to date", "",
             ", inclusive_end => true, open_end => '9999-12-31'"),
    "partitions": ("", PARTITIONS, ""),
}
SOURCE = "CREATE TABLE s (k int, v text, day int)"
KEYS = 12


def register(db, shape="plain"):
    columns, partitions, options = SHAPES[shape]
    db.run(f"""SET timezone = 'UTC'; {SOURCE};
        CREATE TABLE d (k int, v text, first int, shared int{columns}) {partitions};
        SELECT scd_register('d', '{{k}}', type0 => '{{first}}', type1_all => '{{shared}}',
                            derived => %s{options});
        CREATE UNIQUE INDEX ON d (k, n)""", json.dumps(DERIVED))


def some_events(rng):
    """(key, value, day), where the value "-" is gone."""
    return [(k, rng.choice(["a", "b", "c", None, "-"]), day)
            for k in range(KEYS) for day in rng.sample(range(1, 30), rng.randint(1, 9))]


def load(db, events, options=""):
    db.run("DELETE FROM s; INSERT INTO s SELECT * FROM jsonb_populate_recordset(NULL::s, %s)",
           json.dumps([dict(zip(("k", "v", "day"), event)) for event in events]))
    return db.rows(f"""SELECT inserted, closed, updated, deleted FROM scd_apply('d',
        query => 'SELECT k, v, day AS first, day AS shared, to_timestamp(day * 86400) t FROM s',
        effective => 't', delete_when => $$v = '-'$$ {options})""")


def unstamped(row):
    return {**row, "rev": None, "at": None}


class Watcher:
    """Checks all that follows from the stored rows, and from what they were at the last check."""

    def __init__(self, db):
        self.db = db
        self.entities = {}
        self.rows = self.stored()

    def stored(self):
        rows = self.db.rows("SELECT to_jsonb(d) FROM d ORDER BY k, valid_from")
        return {row["scd_key"]: row for (row,) in rows}

    def check_key(self, k, versions):
        if not versions:
            self.entities.pop(k, None)
        for i, row in enumerate(versions):
            others = [None] + [earlier["v"] for earlier in versions[:i] if earlier["v"] != row["v"]]
            assert row == {
                **row, "n": i + 1, "before": others[-1], "latest": versions[-1]["v"],
                "first": versions[0]["first"], "shared": versions[-1]["shared"], "guessed": False,
                "entity": self.entities.setdefault(k, row["entity"])}
            assert row["entity"] and row["opener"] and (row["closer"] is None) == row["is_current"]

    def check(self):
        rows = self.stored()
        revision = self.db.one("SELECT scd_revision('d')")
        for k in range(KEYS):
            self.check_key(k, [row for row in rows.values() if row["k"] == k])
        assert len(set(self.entities.values())) == len(self.entities)
        for key, row in rows.items():
            old = self.rows.get(key)
            if row != old:
                assert row["rev"] == revision
                assert old is None or row["at"] != old["at"] and unstamped(row) != unstamped(old)
        self.rows = rows


@pytest.mark.parametrize("seed, shape", enumerate(SHAPES))
def test_loads_in_any_order(db, seed, shape):
    rng = random.Random(seed)
    register(db, shape)
    watcher = Watcher(db)
    events = some_events(rng)
    rng.shuffle(events)
    states = {}
    for start in range(0, len(events), 8):
        batch = events[start:start + 8]
        assert load(db, batch, ", dry_run => true") == load(db, batch)
        watcher.check()
        states[db.one("SELECT scd_revision('d')")] = list(map(unstamped, watcher.rows.values()))
    present = [(k, day) for day, k in sorted((day, k) for k, v, day in events if v != "-")]
    assert dict(db.rows("SELECT DISTINCT k, first FROM d")) == dict(reversed(present))
    assert dict(db.rows("SELECT DISTINCT k, shared FROM d")) == dict(present)
    assert load(db, events) == [(0, 0, 0, 0)]

    for _ in range(3):
        load(db, [(k, rng.choice("ab-"), day) for k, _, day in rng.sample(events, 20)],
             ", corrections => 'apply'")
        watcher.check()
    for revision in rng.sample(sorted(states), 3):
        db.run("CALL scd_restore('d', %s)", revision)
        watcher.entities = {}
        watcher.check()
        assert list(map(unstamped, watcher.rows.values())) == states[revision]


def test_who_opened_and_closed(db):
    """Where each event is a change, each start and end is the work of whoever brought it."""
    rng = random.Random(1)
    register(db)
    events = [(k, str(day), day) for k, _, day in some_events(rng)]
    days = rng.sample(range(1, 30), 29)
    for day in days:
        db.run("SELECT set_config('scd.actor', %s, false)", str(day))
        load(db, [event for event in events if event[2] == day])
    rows = db.rows("SELECT opener, closer, v, lead(v) OVER (PARTITION BY k ORDER BY n) FROM d")
    assert [row[:2] for row in rows] == [row[2:] for row in rows] and len(rows) == len(events)
    assert db.one("""SELECT array_agg((details->>'actor')::int ORDER BY revision)
                     FROM scd_log('d') WHERE revision > 0""") == days


@pytest.mark.parametrize("seed, shape", enumerate(SHAPES))
def test_plain_dml_makes_versions(db, seed, shape):
    rng = random.Random(seed)
    register(db, shape)
    db.run("""ALTER TABLE d ALTER n SET NOT NULL, ALTER entity SET NOT NULL;
              SELECT scd_enable_triggers('d')""")
    watcher = Watcher(db)
    for day in range(1, 12):
        db.run(f"BEGIN; SET LOCAL scd.effective_time = '1970-02-{day}'")
        for _ in range(3):
            keys, value = rng.sample(range(KEYS), 6), rng.choice(["a", "b", None])
            db.run(*rng.choice([
                ("INSERT INTO d (k, v, first, shared, n) SELECT k, %s, %s, %s, 77 FROM unnest(%s) k"
                 " WHERE k NOT IN (SELECT k FROM d WHERE is_current)", value, day, day, keys),
                ("UPDATE d SET v = %s, first = 0 WHERE k = ANY (%s) AND is_current", value, keys),
                ("UPDATE d SET shared = %s WHERE k = ANY (%s) AND is_current", day, keys),
                ("DELETE FROM d WHERE k = ANY (%s) AND is_current", keys[:3])]))
            watcher.check()
        db.run("COMMIT")
    assert db.one("SELECT max(n) > 2 AND min(first) > 0 FROM d")


@pytest.mark.parametrize("seed, shape", enumerate(["plain", "partitions"]))
def test_direct_edits(db, seed, shape):
    rng = random.Random(seed)
    register(db, shape)
    load(db, some_events(rng))
    watcher = Watcher(db)
    before = list(map(unstamped, watcher.rows.values()))
    for step in range(1, 13):
        some = f"(k + n) % 4 = {rng.randrange(4)}"
        db.run(rng.choice([
            f"DELETE FROM d WHERE {some} AND k % 3 = 0",
            f"UPDATE d SET v = '{rng.choice('abc')}' WHERE {some}",
            f"""INSERT INTO d (k, v, valid_from, valid_to) SELECT DISTINCT
                k, 'z', to_timestamp(-{step}), to_timestamp(1 - {step}) FROM d WHERE {some}"""]))
        watcher.check()
    db.run("CALL scd_restore('d', 1)")
    assert list(map(unstamped, watcher.stored().values())) == before


@pytest.mark.parametrize("seed", range(2))
def test_corrections(db, seed):
    rng = random.Random(seed)
    register(db)
    load(db, some_events(rng))
    watcher = Watcher(db)
    for _ in range(25):
        start = rng.randrange(25)
        key = json.dumps({"k": rng.choice(list(watcher.rows.values()))["k"]})
        changes = rng.choice([None, '{"v": "a"}', '{"v": "z"}'])
        # The period may hold no version.
        with contextlib.suppress(psycopg.errors.NoDataFound):
            db.run("CALL scd_correct('d', %s, %s, to_timestamp(%s), to_timestamp(%s))",
                   key, changes, start * 86400, (start + rng.randint(1, 9)) * 86400)
        watcher.check()
    old, new = sorted(watcher.entities)[:2]
    db.run("CALL scd_rekey('d', %s, %s, merge => true)", f'{{"k": {old}}}', f'{{"k": {new}}}')
    watcher.check()
    db.run("CALL scd_rewind('d', '1970-01-15')")
    watcher.check()


@pytest.mark.parametrize("batch", [1, 5, 1000])
def test_without_history_previous_is_what_the_last_change_replaced(db, batch):
    db.run(f"""{SOURCE}; CREATE TABLE d (k int, v text, first int, shared int);
        SELECT scd_register('d', '{{k}}', scd_type => 1, type0 => '{{first}}', derived => %s)""",
           '{"before": {"previous": "v"}}')
    events = sorted(some_events(random.Random(batch)), key=lambda event: event[2])
    expected = {}
    for k, v, day in events:
        now, before, first = expected.pop(k, (v, None, day))
        if v != "-":
            expected[k] = (v, before if v == now else now, first)
    for start in range(0, len(events), batch):
        load(db, events[start:start + batch])
    assert {row[0]: row[1:] for row in db.rows("SELECT k, v, before, first FROM d")} == expected
    db.run("UPDATE d SET v = 'new'")
    assert dict(db.rows("SELECT k, before FROM d")) == {k: row[0] for k, row in expected.items()}


def test_a_key_that_is_settled_in_parts(db):
    register(db)
    db.run("SET work_mem = '64kB'")
    for parity in (1, 0):
        load(db, [(1, str(day // 3), day) for day in range(parity, 2400, 2)])
    assert db.rows("""SELECT count(*), bool_and(n = v::int + 1 AND latest = '799' AND first = 0)
                      FROM d""") == [(800, True)]
    db.run("CALL scd_restore('d', 0)")
    assert db.rows("TABLE d") == []


def test_a_restore_to_before_entity_numbers_keeps_them(db):
    db.run("""CREATE TABLE e (k int, v text, valid_from date, valid_to date);
              INSERT INTO e VALUES (1, 'a', '2024-01-01'), (2, 'a', '2024-01-01');
              SELECT scd_register('e', '{k}', derived => '{"number": "entity"}')""")
    db.run("CALL scd_merge('e', query => $$SELECT 1 AS k, 'b' AS v$$)")
    db.run("CALL scd_restore('e', 0)")
    assert db.rows("SELECT k, v, number FROM e ORDER BY k") == [(1, "a", 1), (2, "a", 2)]


def test_an_upsert_gives_an_inferred_member_its_type_0_value(db):
    db.run("""CREATE TABLE e (k int, channel text, v text); CREATE TABLE f (k int, sk bigint);
              SELECT scd_register('e', '{k}', type0 => '{channel}'), scd_enable_triggers('e'),
                     scd_link('f', 'sk', 'e', '{k}', missing => 'infer')""")
    db.run("CALL scd_load_facts('f', query => 'SELECT 1 AS k')")
    for channel, v in ("web", "a"), ("shop", "b"):
        db.run("""INSERT INTO e VALUES (1, %s, %s) ON CONFLICT (k) WHERE is_current
                  DO UPDATE SET channel = excluded.channel, v = excluded.v""", channel, v)
    assert db.rows("SELECT channel, v FROM e ORDER BY valid_from") == [("web", "a"), ("web", "b")]


def test_type0_comes_from_the_next_row_when_the_first_version_goes(db):
    db.run("""CREATE TABLE d (k int, v text, z int);
              SELECT scd_register('d', '{k}', type0 => '{z}', grain => 'day')""")
    for rows in ["('a', 1, '2020-01-01 09:00Z'), ('b', 2, '2020-01-02 09:00Z')",
                 "(NULL, NULL, '2020-01-01 17:00Z'), ('c', 3, '2020-01-02 17:00Z')"]:
        db.run("CALL scd_merge('d', query => %s, effective => 't', delete_when => 'v IS NULL')",
               f"SELECT 1 k, * FROM (VALUES {rows}) s(v, z, t)")
    assert db.rows("SELECT v, z FROM d") == [("c", 3)]

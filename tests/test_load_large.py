"""Loads that outgrow work_mem, compared with the model; and watching or cancelling a load."""

import random
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cluster import wait_until
from load_checker import Checker
from load_model import Row

KINDS = {
    "upsert": {},
    "events": {"effective": "t", "corrections": "apply"},
    "snapshot": {"mode": "snapshot"},
    "snapshot with times": {"mode": "snapshot", "effective": "t"},
}
DIMENSIONS = {"current": {}, "all": {"type1_scope": "all"}, "type1": {"scd_type": 1}}


@pytest.fixture
def small_db(db):
    db.run("SET work_mem = '64kB'")
    return db


def scrambled(rng, rows):
    return rng.sample(rows, len(rows))


def drifted(rng, rows, t):
    """Most rows stay as they are."""
    result = []
    for row in rows:
        result += rng.choices(
            [[row], [], [row, row], [row._replace(gone=True, t=t)], [row._replace(w=t)],
             [row._replace(v=f"at {t}", t=t)], [row._replace(v="undated")], [row._replace(t=t)]],
            weights=[70, 1, 1, 1, 1, 1, 1, 1])[0]
    return scrambled(rng, result)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dimension", ["current", "type1"])
def test_many_keys_in_scrambled_order(small_db, dimension, kind):
    rng = random.Random(kind)
    checker = Checker(small_db, **DIMENSIONS[dimension],
                      **({} if dimension == "type1" else {"guard": "trigger"}))
    rows = [Row(k, f"value {k % 7}", k, t=5) for k in range(3000)]
    assert checker.load(scrambled(rng, rows[:2800]), as_of=10, **KINDS[kind])["inserted"] == 2800
    changed = drifted(rng, rows, 15)
    assert checker.load(changed, as_of=20, **KINDS[kind])["updated"] > 0
    checker.replay(scrambled(rng, changed), as_of=20, **KINDS[kind])
    assert checker.load(drifted(rng, rows, 25), as_of=30, **KINDS[kind])
    checker.check_soundness()


@pytest.mark.parametrize("kind", KINDS)
def test_a_duplicate_cannot_hide_behind_an_unchanged_twin(small_db, kind):
    rng = random.Random(kind)
    checker = Checker(small_db, guard="trigger")
    rows = [Row(k, "a", k, t=10) for k in range(3000)]
    checker.load(rows, as_of=10, **KINDS[kind])
    for source in (rows, scrambled(rng, rows)):
        # An upsert holds back its first 1024 rows, and then compares them with a scan.
        for twin, place, change in [(5, 2500, {"v": "b"}), (2500, 5, {"w": -1}),
                                    (2000, 2001, {"gone": True}), (2999, 1500, {"v": None})]:
            checker.stage([*source[:place], source[twin]._replace(**change), *source[place:]])
            with pytest.raises(psycopg.errors.CardinalityViolation,
                               match=rf"\(k\)=\({source[twin].k}\)"):
                checker.apply(as_of=20, **KINDS[kind])
    assert checker.read() == checker.rows


@pytest.mark.parametrize("kind", ["events", "snapshot with times"])
@pytest.mark.parametrize("dimension", ["current", "type1"])
def test_touched_rows_still_place_late_ones(small_db, dimension, kind):
    rng = random.Random(kind)
    checker = Checker(small_db, **DIMENSIONS[dimension],
                      **({} if dimension == "type1" else {"guard": "trigger"}))
    rows = [Row(k, "a", k, t=10) for k in range(1500)]
    checker.load(rows, as_of=10, **KINDS[kind])
    checker.load([Row(k, "a", k, t=60) for k in range(0, 1500, 50)], effective="t")
    for night in (20, 40):
        rows = [row._replace(t=night - rng.randrange(4)) if rng.random() < 0.6 else row
                for row in rows]
        assert checker.load(scrambled(rng, rows), as_of=night, **KINDS[kind])["inserted"] == 0
        checker.replay(rows, as_of=night, **KINDS[kind])

    touched = next(row for row in rows[1100:] if row.t > 30)
    checker.stage([*rows, touched._replace(w=-1)])
    with pytest.raises(psycopg.errors.CardinalityViolation, match=rf"\(k\)=\({touched.k}\)"):
        checker.apply(as_of=50, **KINDS[kind])
    # Each late row must end at the next touch, also where that comes in the same load.
    fresh = [row._replace(t=45) for row in rows[::7]]
    late = [Row(k, "b", 0, t=rng.choice([15, 30, 42])) for k in range(0, 1500, 3)]
    checker.load(scrambled(rng, rows + fresh + late), effective="t")
    checker.check_soundness()


def test_values_of_every_storage_form_survive_waiting_for_their_version(small_db):
    db = small_db
    db.run("""
        CREATE TABLE s AS
        SELECT md5(n::text)::uuid AS k, nullif(n % 3, 0)::smallint - 2 AS small,
               n * interval '1 day' AS span, ARRAY[n] AS list, repeat('x', n % 300) AS plain,
               repeat(n::text, 3000 * (n % 50 = 0)::int) AS squeezed,
               (SELECT string_agg(md5(n || '.' || i), '') FROM generate_series(1, 400) i
                WHERE n % 50 = 1) AS outside
        FROM generate_series(1, 2000) n;
        CREATE TABLE d (LIKE s);
        SELECT scd_register('d', '{k}', type1 => '{span,outside}', guard => 'trigger');
        CALL scd_merge('d', 's', mode => 'snapshot');
        CREATE FUNCTION expanded(list int[]) RETURNS int[] LANGUAGE plpgsql
            AS 'BEGIN list[1] := list[1]; RETURN list; END';
        CREATE VIEW in_memory AS
        SELECT k, small, span, expanded(list) AS list, plain || '' AS plain,
               squeezed || '' AS squeezed, outside || '' AS outside FROM s""")
    counts = "SELECT inserted, closed, updated FROM scd_apply('d', %s, mode => 'snapshot')"
    columns = "k, small, span, list, plain, squeezed, outside"

    for source in ("s", "in_memory"):
        assert db.rows(counts, source) == [(0, 0, 0)]
        db.run("""UPDATE s SET squeezed = squeezed || '!' WHERE list[1] % 100 = 0;
                  UPDATE s SET outside = outside || '!' WHERE list[1] % 100 = 1;
                  UPDATE s SET span = span + '1 hour' WHERE list[1] % 200 = 2""")
        assert db.rows(counts, source) == [(20, 20, 30)]
        assert (db.rows(f"SELECT {columns} FROM d WHERE is_current ORDER BY k")
                == db.rows(f"SELECT {columns} FROM s ORDER BY k"))


def test_a_batch_does_not_end_within_a_small_key(small_db):
    checker = Checker(small_db, guard="trigger")
    checker.load([Row(k, "a", 0, t=30) for k in range(500)], effective="t")
    # Without the last event, the others would extend the stored row and take its type 1 value.
    events = [Row(k, "a" if t < 20 else "b", t, t) for k in range(500) for t in range(1, 21)]
    result = checker.load(events, effective="t")
    assert (result["inserted"], result["closed"], result["updated"]) == (1000, 0, 0)


@pytest.mark.parametrize("dimension", DIMENSIONS)
def test_one_key_with_thousands_of_events(small_db, dimension):
    rng = random.Random(dimension)
    checker = Checker(small_db, **DIMENSIONS[dimension],
                      **({} if dimension == "type1" else {"guard": "trigger"}))

    def events(times):
        neighbours = [Row(k, "a", 0, times[0]) for k in (0, 2)]
        return scrambled(rng, neighbours + [
            Row(1, rng.choice("abc"), rng.randrange(100), t, rng.random() < 0.1) for t in times])

    first = events(range(0, 16000, 4))
    checker.load(first, effective="t")
    checker.replay(first, effective="t")
    assert checker.load(events(range(2, 16000, 4)), effective="t")["late"] >= 3999
    # A few events, between which lie thousands of versions and marks.
    assert checker.load(events([1, 7001, 15001, 17001]), effective="t")
    # Where corrections merge versions, the cuts between parts decide which rows survive.
    assert checker.load(events(range(0, 16000, 6)), effective="t", corrections="apply",
                        cuts_matter=True)
    checker.check_soundness()
    checker.check_revisions()


PHASES = {
    "reading the source": ("SELECT k, 'a' AS v FROM generate_series(1, 20000) k "
                           "WHERE k <> 10000 OR pause()", "SELECT"),
    "writing": ("SELECT k, 'a' AS v FROM generate_series(1, 20000) k",
                "ALTER TABLE d ADD CHECK (k <> 10000 OR pause())"),
    "waiting for other writers": ("SELECT 1 AS k, 'a' AS v",
                                  "BEGIN; CALL scd_merge('d', query => 'SELECT k, v FROM d')"),
}


@pytest.mark.parametrize("phase", PHASES)
def test_a_load_shows_its_phase_and_can_be_cancelled(small_db, phase):
    query, obstacle = PHASES[phase]
    db, blocker, watcher = small_db, small_db.session(), small_db.session()
    db.run("""CREATE TABLE d (k int, v text);
              SELECT scd_register('d', '{k}', guard => 'trigger');
              CREATE FUNCTION pause() RETURNS bool
                  RETURN pg_advisory_xact_lock_shared(1)::text = ''""")
    pid = db.conn.info.backend_pid
    blocker.run("SELECT pg_advisory_lock(1)")
    blocker.run(obstacle)

    def activity(column):
        return watcher.one(f"SELECT {column} FROM pg_stat_activity WHERE pid = %s", pid)

    with ThreadPoolExecutor() as pool:
        load = pool.submit(db.run, "CALL scd_merge('d', query => %s)", query)
        wait_until(lambda: activity("wait_event_type") == "Lock")
        shown = activity("query")
        watcher.run("SELECT pg_cancel_backend(%s)", pid)
        assert isinstance(load.exception(), psycopg.errors.QueryCanceled)
    rows = 0 if phase.startswith("waiting") else 8192
    assert shown.startswith(f"/* scd: {phase}, {rows} rows */ CALL scd_merge(")
    assert db.one("SELECT count(*) FROM d") == 0

    blocker.run("ROLLBACK; SELECT pg_advisory_unlock(1)")
    db.run("CALL scd_merge('d', query => %s)", query)
    assert activity("query").startswith("CALL scd_merge(")
    assert db.one("SELECT count(*) FROM d") == (20000 if rows else 1)

"""Loads that cover only a part of a dimension, compared with brute force."""

import json
import random

import psycopg
import pytest

REGIONS = ["EU", "US", 'A "b"']
HISTORY = """SELECT k, region, v, extract(epoch FROM valid_from)::int,
                    extract(epoch FROM valid_to)::int FROM d"""


def register(db, key="k,region", options="", region="text"):
    db.run(f"""DROP TABLE IF EXISTS d;
               CREATE TABLE d (k int, region {region}, v text);
               SELECT scd_register('d', '{{{key}}}' {options})""")


def load(db, rows, at, scope=None, options="mode => 'snapshot'"):
    """Rows are (k, region, v), and may have their own time."""
    query = f"""SELECT (r->>0)::int AS k, r->>1 AS region, r->>2 AS v,
                       to_timestamp(coalesce((r->>3)::int, {at})) AS t
                FROM jsonb_array_elements('{json.dumps(rows)}') r"""
    return db.rows(f"""SELECT inserted, closed, rejected
                       FROM scd_apply('d', query => %s, as_of => to_timestamp(%s), scope => %s,
                                      {options})""", query, at, scope and json.dumps(scope))[0]


def versions(observed):
    """From {(k, region): {time: value or None}}."""
    result = []
    for key, states in observed.items():
        last = None
        for at, value in sorted(states.items()):
            if value != last and last is not None:
                result[-1][-1] = at
            if value != last and value is not None:
                result.append([*key, value, at, None])
            last = value
    return {tuple(version) for version in result}


@pytest.mark.parametrize("seed", range(2))
def test_scopes_in_the_key_give_one_history_in_any_order(db, seed):
    rng = random.Random(seed)
    keys = [(k, region) for k in range(4) for region in REGIONS]
    scopes = [(None, keys), ({"k": 1}, [key for key in keys if key[0] == 1]),
              ({"region": REGIONS[:2]}, [key for key in keys if key[1] in REGIONS[:2]]),
              ([{"k": 2, "region": "EU"}, {"region": "US"}],
               [key for key in keys if key == (2, "EU") or key[1] == "US"]),
              *(({"region": r}, [key for key in keys if key[1] == r]) for r in REGIONS)]
    observed = {key: {} for key in keys}
    loads = []
    for at in range(1, 25):
        scope, covered = rng.choice(scopes)
        rows = [(*key, rng.choice("aab")) for key in covered if rng.random() < 0.7]
        is_event = rng.random() < 0.3
        for key in () if is_event else covered:
            observed[key][at] = None
        for k, region, v in rows:
            observed[k, region][at] = v
        loads.append((rows, at, scope, "effective => 't'" if is_event else
                      "mode => 'snapshot', max_delete_fraction => 1"))
    for _ in range(2):
        register(db)
        for arguments in rng.sample(loads, len(loads)):
            load(db, *arguments)
        assert set(db.rows(HISTORY)) == versions(observed)
    assert load(db, *rng.choice(loads)) == (0, 0, 0)


@pytest.mark.parametrize("options", ["", ", type1 => '{region}'", ", scd_type => 1"])
def test_keys_move_between_scopes_as_in_whole_snapshots(db, options):
    rng = random.Random(options)
    days = [[(k, rng.choice(REGIONS), rng.choice("aab")) for k in range(12) if rng.random() < 0.9]
            for _ in range(6)]
    read = "TABLE d" if "scd_type" in options else HISTORY
    snapshot = "mode => 'snapshot', max_delete_fraction => 1"
    register(db, "k", options)
    for at, rows in enumerate(days):
        load(db, rows, at, None, snapshot)
    whole = set(db.rows(read))
    register(db, "k", options)
    for at, rows in enumerate(days):
        for region in rng.sample(REGIONS, len(REGIONS)):
            load(db, [row for row in rows if row[1] == region], at, {"region": region}, snapshot)
    assert set(db.rows(read)) == whole


@pytest.mark.parametrize("key, options", [
    ("k", "mode => 'snapshot'"), ("k,region", "mode => 'snapshot', effective => 't'"),
    ("k,region", "mode => 'upsert'")])
def test_each_scope_has_its_own_order(db, key, options):
    register(db, key)
    load(db, [(1, "EU", "a")], 9, {"region": "EU"}, options)
    load(db, [(2, "US", "a")], 2, {"region": "US"}, options)
    load(db, [(2, "US", "b")], 3, {"region": "US"}, options)
    with pytest.raises(psycopg.errors.DataException, match="earlier than that of a previous"):
        load(db, [(1, "EU", "b"), (2, "US", "b")], 8, {"region": ["US", "EU"]}, options)
    assert set(db.rows(HISTORY)) == {
        (1, "EU", "a", 9, None), (2, "US", "a", 2, 3), (2, "US", "b", 3, None)}


def test_absences_and_bad_rows_are_judged_within_the_scope(db):
    register(db)
    load(db, [(k, "EU" if k < 20 else "US", "a") for k in range(1000)], 1)
    eu = [(k, "EU", "a") for k in range(20)]
    with pytest.raises(psycopg.errors.DataException, match="15 of the 20 live keys"):
        load(db, eu[:5], 2, {"region": "EU"})
    stray = [*eu[1:], (500, "US", "b")]
    with pytest.raises(psycopg.errors.CheckViolation, match='outside the scope: "region" is US'):
        load(db, stray, 2, {"region": "EU"})
    assert load(db, stray, 2, {"region": "EU"},
                "mode => 'snapshot', on_error => 'reject'") == (0, 1, 1)


@pytest.mark.parametrize("region, scope, value", [
    ("numeric", "1.50", "1.5"), ("date", "2024-02-01", "2024-02-01"), ("varchar(3)", "EU", "EU")])
def test_a_scopes_times_outlast_spellings_settings_and_names(db, region, scope, value):
    register(db, region=region)
    db.run("SET DateStyle = 'German'")
    load(db, [], 5, {"region": scope})
    db.run("RESET DateStyle; ALTER TABLE d RENAME region TO area")
    load(db, [(1, value, "a")], 3, None, """effective => 't', rename => '{"region": "area"}'""")
    assert db.one("SELECT extract(epoch FROM valid_to) FROM d") == 5


@pytest.mark.parametrize("undo", ["CALL scd_restore('d', 1)",
                                  "CALL scd_rewind('d', to_timestamp(5))"])
def test_other_writers_know_a_scopes_times(db, undo):
    register(db)
    rows = [(1, "EU", "a"), (1, "US", "a")]
    load(db, rows, 1)
    load(db, rows[:1], 9, {"region": "EU"})
    db.run("""SELECT scd_enable_triggers('d'); SET scd.effective_time = '1970-01-01 00:00:07Z';
              UPDATE d SET v = 'b' WHERE region = 'US'""")
    with pytest.raises(psycopg.errors.DataException, match="not after the key's newest"):
        db.run("UPDATE d SET v = 'b' WHERE region = 'EU'")
    db.run(undo)
    assert db.run("UPDATE d SET v = 'b' WHERE region = 'EU'").rowcount == 1


def test_pruning_drops_a_scopes_times(db):
    register(db)
    for at in (1, 9):
        load(db, [], at, {"region": "EU"})
    db.run("CALL scd_prune('d', marks_before => to_timestamp(5))")
    state = db.one("SELECT state_table FROM scd_dimensions")
    assert db.rows(f"SELECT extract(epoch FROM at) FROM {state} WHERE name LIKE 'snap%'") == [(9,)]


def test_a_scope_reads_only_its_partition(db):
    db.run("""CREATE TABLE d (k int, gone int, region text, v text) PARTITION BY LIST (region);
              ALTER TABLE d DROP gone;
              CREATE TABLE eu PARTITION OF d FOR VALUES IN ('EU');
              CREATE TABLE rest PARTITION OF d DEFAULT;
              SELECT scd_register('d', '{k,region}')""")
    load(db, [(1, "EU", "a"), (2, "EU", "a"), (1, "US", "a")], 1)
    scans = "SELECT seq_scan + idx_scan FROM pg_stat_xact_all_tables WHERE relname = 'rest'"
    db.run("BEGIN")
    before = db.one(scans)
    assert load(db, [(1, "EU", "b")], 2, {"region": "EU"}) == (1, 2, 0)
    assert db.one(scans) == before


def test_a_flow_has_a_scope(db):
    register(db)
    load(db, [(1, "EU", "a"), (2, "EU", "a"), (1, "US", "a")], 1)
    db.run("""CREATE TABLE s AS SELECT 1 AS k, 'EU' AS region, 'a' AS v;
              SELECT scd_create_flow('eu', 'd', 's',
                                     '{"mode": "snapshot", "scope": {"region": "EU"}}')""")
    db.run("CALL scd_run('eu')")
    assert db.rows("SELECT k, region FROM d WHERE NOT is_current") == [(2, "EU")]


def test_bad_scopes_are_refused(db):
    register(db)
    for scope, sqlstate in [
            ("{}", "22023"), ("[]", "22023"), ('"EU"', "22023"), ('["EU"]', "22023"),
            ("null", "22023"), ("[[1]]", "22023"), ('{"region": []}', "22023"),
            ('{"region": null}', "22023"), ('{"region": {"a": 1}}', "22023"),
            ('{"area": 1}', "42703"), ('{"valid_to": 1}', "42703"), ('{"k": "x"}', "22P02"),
            (json.dumps({"k": [*range(40)], "region": [*range(40)]}), "54000"),
            (json.dumps({"region": "x" * 3000}), "54000")]:
        with pytest.raises(psycopg.Error) as error:
            db.run("CALL scd_merge('d', query => 'SELECT k, region, v FROM d',"
                   " mode => 'snapshot', scope => %s)", scope)
        assert error.value.sqlstate == sqlstate, scope


def test_only_an_event_deletes_a_key_that_lies_in_another_scope(db):
    register(db, "k")
    load(db, [(1, "EU", "a"), (2, "EU", "a")], 1)
    load(db, [(1, "US", "a")], 2, {"region": "US"})
    deleting = "delete_when => 'v IS NULL'"
    load(db, [(1, "EU", None), (2, "EU", None)], 3, {"REGION": "EU"},
         f"mode => 'snapshot', {deleting}")
    assert set(db.rows(HISTORY)) == {(1, "EU", "a", 1, 2), (1, "US", "a", 2, None),
                                     (2, "EU", "a", 1, 3)}
    for event in (1, "EU", None, 5), (1, "EU", "b", 4):
        load(db, [event], 5, {"region": "EU"}, f"effective => 't', {deleting}")
    assert db.rows(HISTORY + " WHERE valid_from > to_timestamp(3)") == [(1, "EU", "b", 4, 5)]


@pytest.mark.parametrize("mend, end", [
    (lambda db: db.run("""CALL scd_retract('d', '{"k": 1}', to_timestamp(3))"""), None),
    (lambda db: load(db, [(1, "US", "a")], 2, options="effective => 't'"), 3)])
def test_a_move_is_refused_after_the_old_scopes_later_snapshot(db, mend, end):
    register(db, "k")
    load(db, [(1, "EU", "a"), (2, "EU", "a")], 1, {"region": "EU"})
    load(db, [(2, "EU", "a")], 3, {"region": "EU"})
    with pytest.raises(psycopg.DataError, match="comes from another scope"):
        load(db, [(1, "US", "a")], 2, {"region": "US"})
    mend(db)
    load(db, [(1, "US", "a")], 2, {"region": "US"})
    assert set(db.rows(HISTORY + " WHERE k = 1")) == {(1, "EU", "a", 1, 2), (1, "US", "a", 2, end)}


def test_a_move_may_precede_a_whole_snapshot_that_lacks_the_key(db):
    register(db, "k")
    load(db, [(1, "EU", "a"), (2, "EU", "a")], 1, {"region": "EU"})
    load(db, [(2, "EU", "a")], 3)
    load(db, [(1, "US", "a")], 2, {"region": "US"})
    assert set(db.rows(HISTORY + " WHERE k = 1")) == {(1, "EU", "a", 1, 2), (1, "US", "a", 2, 3)}


def test_a_partial_row_can_be_replayed_after_its_key_has_moved(db):
    register(db, "k", ", type1 => '{region}'")
    partial = ([(1, None, "b")], 3, {"region": "EU"},
               "effective => 't', missing_columns => 'keep', missing_values => '{NULL}'")
    load(db, [(1, "EU", "a")], 1)
    load(db, *partial)
    load(db, [(1, "US", "b")], 7, {"region": "US"})
    assert load(db, *partial) == (0, 0, 0)
    assert set(db.rows(HISTORY)) == {(1, "EU", "a", 1, 3), (1, "US", "b", 3, None)}


def test_a_partial_row_lies_where_its_kept_values_do(db):
    register(db, "k")
    load(db, [(1, "EU", "a"), (2, "US", "a")], 1)
    assert load(db, [(1, None, "b"), (2, None, "b"), (3, None, "b")], 2, {"region": "EU"},
                """missing_columns => 'keep', missing_values => '{NULL}',
                   on_error => 'reject'""") == (1, 1, 2)
    assert set(db.rows(HISTORY)) == {(1, "EU", "a", 1, 2), (1, "EU", "b", 2, None),
                                     (2, "US", "a", 1, None)}
    assert sorted(db.rows("SELECT reason FROM scd_rejects('d')")) == [
        ('the row lies outside the scope: "region" is US',),
        ('the row lies outside the scope: "region" is null',)]


def test_a_renamed_scope_column_keeps_its_order_of_loads(db):
    register(db, "k")
    load(db, [(1, "EU", "a")], 5, {"region": "EU"})
    db.run("ALTER TABLE d RENAME region TO area")
    with pytest.raises(psycopg.errors.DataException, match="as_of"):
        load(db, [(1, "EU", "b")], 3, {"area": "EU"},
             """mode => 'snapshot', rename => '{"region": "area"}'""")


@pytest.mark.parametrize("written", ["2024-01-01 09:00", "2024-01-01 02:00 UTC+02:00"])
def test_a_time_in_a_scope_is_read_as_in_a_source(db, written):
    db.run("""CREATE TABLE d (slot timestamptz, k int); SET timezone = 'America/New_York';
              SELECT scd_register('d', '{slot,k}', time_zone => 'Asia/Tokyo');
              INSERT INTO d (slot, k, valid_from)
              SELECT slot, 1, '2020-01-01'
              FROM generate_series(timestamptz '2024-01-01Z', '2024-01-02Z', '1h') slot""")
    db.run("""CALL scd_merge('d', query => 'SELECT slot, k FROM d WHERE false', mode => 'snapshot',
                             max_delete_fraction => 1, scope => %s)""", f'{{"slot": "{written}"}}')
    assert db.rows("SELECT slot = '2024-01-01Z' FROM d WHERE NOT is_current") == [(True,)]

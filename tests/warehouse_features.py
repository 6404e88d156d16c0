"""One of each kind of state that 1.1 began to store, and a use of each that needs all of it."""

import json

DBT = json.dumps({
    "strategy": "timestamp", "unique_key": ["id"], "updated_at": "at", "hard_deletes": "invalidate",
    "row_changed": "snapshotted_data.dbt_valid_from < source_data.at", "scd_id": "concat(id, at)",
    "next_id": "concat(scd_id, scd_time)", "now": "'2020-02-01'::timestamp",
    **{name: name for name in ["dbt_valid_from", "dbt_valid_to", "dbt_scd_id", "dbt_updated_at",
                               "dbt_is_deleted"]}})


def load(db, table, columns, day, options=""):
    db.run(f"""CALL scd_merge('features.{table}', effective => 't' {options},
                   query => $$SELECT timestamptz '2020-01-{day:02} UTC' t, {columns}$$)""")


def snapshot(db, table, columns, day, scope):
    db.run(f"""CALL scd_merge('features.{table}', mode => 'snapshot', scope => '{scope}',
                   as_of => '2020-01-{day:02} UTC', query => $$SELECT {columns}$$)""")


def event(db, op, day, position, after=None):
    document = {"op": op, "after": after,
                "source": {"ts_ms": (18261 + day) * 86400000, "lsn": position}}
    db.run("""CALL scd_merge('features.stream', json_column => 'e', envelope => 'debezium',
                             max_delete_fraction => 1, query => %s)""",
           f"SELECT '{json.dumps(document)}'::jsonb e")


def dbt_run(db, is_new=False):
    db.run("SELECT scd_internal.dbt_snapshot('features.snap', 'TABLE features.raw', %s, %s)",
           DBT, is_new)


def spans(db, table, value, where="true"):
    return db.one(f"""
        SELECT string_agg(concat({value}, '@', to_char(valid_from, 'FMDD'),
                                 '-', to_char(valid_to, 'FMDD')), ' ' ORDER BY valid_from)
        FROM features.{table} WHERE {where}""")


def build(db):
    db.run("""
        CREATE SCHEMA features;
        SET search_path = features, public;
        CREATE TABLE packed (k int, v text);
        CREATE TABLE partial (k int, v text, w text);
        CREATE TABLE stream (k int, v text);
        CREATE TABLE scoped (area text, k int, v text);
        CREATE TABLE member (k int, v text, first text, valid_from date, valid_to date);
        SELECT scd_register(t, '{k}', guard => 'trigger')
        FROM unnest('{packed,partial,stream}'::regclass[]) t;
        SELECT scd_register('scoped', '{area,k}'), scd_create_views('scoped');
        CREATE VIEW on_readers AS SELECT v FROM scoped_current
            UNION ALL SELECT v FROM scoped_as_of('2020-01-02 UTC')
            UNION ALL SELECT v FROM scd_as_of(NULL::scoped, date '2020-01-02');
        SELECT scd_register('member', '{k}', type0 => '{first}', flag_values => '{Y,N}',
                            derived => '{"n": "version", "was": {"previous": "v"}}');
        SELECT scd_reserve('member', '{"scd_key": -1, "k": -1, "v": "unknown"}');
        CREATE TABLE visit (k int, day date, minutes int, member_key bigint);
        SELECT scd_link('visit', 'member_key', 'member', '{k}', 'day', missing => 'infer');
        CALL scd_load_facts('visit', on_error => 'reject',
            query => $$SELECT 7 k, date '2020-01-06' AS day, unnest('{5,five}'::text[]) minutes$$);
        CREATE TABLE live (k int PRIMARY KEY, v text, secret text);
        INSERT INTO live VALUES (1, 'a', 's');
        SELECT scd_track('live', exclude => '{secret}');
        UPDATE live SET v = 'b';
        ALTER TABLE live ADD n serial;
        CREATE TABLE raw AS SELECT 1 id, 'a' v, timestamp '2020-01-01' AS at;
        CREATE TABLE snap AS SELECT *, concat(id, at) dbt_scd_id, at dbt_updated_at,
                                    at dbt_valid_from, NULL::timestamp dbt_valid_to FROM raw;
        RESET search_path""")
    dbt_run(db, is_new=True)
    for day in (1, 9):
        load(db, "packed", "generate_series(1, 3000) k, 'a' v", day)
        snapshot(db, "scoped", "'north' area, 1 k, 'a' v", day, '{"area": "north"}')
    load(db, "partial", "1 k, 'a' v, 'p' w, 'zz' n", 1, ", tiebreak => 'n'")
    load(db, "partial", "1 k, 'b' v", 9, ", missing_columns => 'keep'")
    event(db, "c", 1, 100, {"k": 1, "v": "a"})
    event(db, "t", 9, 300)
    event(db, "c", 12, 500, {"k": 3, "v": "new"})


def assert_carries_on(db):
    load(db, "packed", "3000 k, 'late' v", 5)
    assert spans(db, "packed", "v", "k = 3000") == "a@1-5 late@5-9 a@9-"
    db.run("CALL scd_restore('features.packed', 1)")
    load(db, "packed", "3000 k, 'late' v", 5)
    assert spans(db, "packed", "v", "k = 3000") == "a@1-5 late@5-"

    load(db, "scoped", "'north' area, 1 k, 'late' v", 5)
    assert spans(db, "scoped", "v") == "a@1-5 late@5-9 a@9-"
    assert db.rows("SELECT v FROM features.scoped_current") == [("a",)]
    assert db.rows("SELECT v FROM features.scoped_as_of('2020-01-06 00:00 UTC')") == [("late",)]
    db.run("""BEGIN; SET LOCAL timezone = 'Asia/Tokyo';
              CALL scd_merge('features.scoped', as_of => now() + '9 hours',
                             query => $$SELECT 'north' area, 1 k, 'announced' v$$)""")
    assert db.rows("SELECT v FROM features.scoped_as_of('2020-01-05')") == [("late",)]
    assert db.rows("TABLE features.on_readers") == [("a",)] * 3
    db.run("ROLLBACK")

    load(db, "partial", "1 k, 'loser' v, 'p' w, 'zy' n", 1, ", tiebreak => 'n'")
    load(db, "partial", "1 k, 'q' w", 5, ", missing_columns => 'keep'")
    assert spans(db, "partial", "v || w") == "ap@1-5 aq@5-9 bq@9-"

    event(db, "c", 5, 200, {"k": 2, "v": "late"})
    assert spans(db, "stream", "v") == "a@1-9 late@5-9 new@12-"
    event(db, "c", 12, 499, {"k": 3, "v": "outranked"})
    assert spans(db, "stream", "v", "k = 3") == "new@12-"
    event(db, "u", 11, 600, {"k": 3, "v": "overtakes"})
    assert spans(db, "stream", "v", "k = 3") == "overtakes@11-"

    load(db, "member", "7 k, 'real' v, 'web' AS first", 3)
    load(db, "member", "7 k, 'next' v, 'shop' AS first", 9)
    assert db.rows("SELECT v, first, n, was FROM features.member WHERE k = 7 ORDER BY n") == [
        ("real", "web", 1, None), ("next", "web", 2, "real")]
    assert db.rows("SELECT v FROM features.visit JOIN features.member ON scd_key = member_key"
                   ) == [("real",)]
    db.run("""CALL scd_merge('features.member', mode => 'snapshot',
                             query => $$SELECT 7 k, 'next' v, 'web' AS first$$)""")
    assert db.one("SELECT is_current FROM features.member WHERE k = -1") == "Y"
    assert db.rows("SELECT data ->> 'minutes' FROM scd_rejects('features.visit')") == [("five",)]

    db.run("UPDATE features.live SET v = 'c', secret = 't'")
    assert db.one("SELECT string_agg(v, '' ORDER BY valid_from) FROM features.live_history"
                  ) == "abc"
    db.run("""CALL scd_revert('features.live', '{"k": 1}', '1971-01-01')""")
    assert db.rows("SELECT v, n FROM features.live") == [("a", 1)]

    db.run("UPDATE features.raw SET v = 'b', at = '2020-01-05'")
    dbt_run(db)
    assert db.rows("SELECT v, dbt_valid_to IS NULL FROM features.snap ORDER BY 1") == [
        ("a", False), ("b", True)]
    assert db.rows("SELECT dimension, problem FROM scd_dimensions, scd_check(dimension) "
                   "WHERE severity = 'error'") == []

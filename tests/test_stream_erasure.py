"""An erasure follows a key that a change stream changed, however its events arrived."""

import json
import os
import random

import psycopg
import pytest

from test_erasure import forget, traces

DAY = 86400
# A day, the key before and after, and the value. Bob and Cy have Ann's former keys.
LIFE = [(1, None, "k1", "bob"), (2, "k1", None, "bob"), (3, None, "k1", "ann@1"),
        (4, "k1", "ann@2", "ann@1"), (4, "ann@2", "ann@2", "ann@3"), (5, None, "k1", "cy"),
        (6, None, "k2", "dee"), (7, "k2", None, "dee"), (7, "ann@2", "ann@4", "ann@3")]


def events_of(connector, life):
    for number, (day, old, new, value) in enumerate(life, 1):
        seconds = 1704067200 + int(day * DAY)
        if connector == "wal2json":
            yield {"action": "U" if old and new else "I" if new else "D", "lsn": f"0/{number:X}",
                   "timestamp": f"2024-01-{day + 1:02} 00:00:00+00",
                   "identity": [{"name": "k", "type": "text", "value": old}] if old else None,
                   "columns": [{"name": name, "type": "text", "value": text}
                               for name, text in [("k", new), ("v", value)]] if new else None}
            continue
        halves = [("u", None, new)] if old == new else [("d", old, None), ("c", None, new)]
        for serial, (op, before, after) in enumerate(halves, 1):
            place = {"lsn": number} if connector == "postgresql" else {
                "commit_lsn": f"{day:08x}", "change_lsn": f"{number:08x}",
                "event_serial_no": serial}
            if before or after:
                yield {"op": op, "before": before and {"k": before},
                       "after": after and {"k": after, "v": value},
                       "source": {"ts_ms": seconds * 1000, **place}}


def load(db, connector, events):
    db.run("CREATE TEMP TABLE s AS SELECT jsonb_array_elements(%s::jsonb) doc", json.dumps(events))
    db.run("CALL scd_merge('d', 's', json_column => 'doc', envelope => %s)",
           "wal2json" if connector == "wal2json" else "debezium")
    db.run("DROP TABLE s")


def register(db, settings=""):
    db.run(f"CREATE TABLE d (k text, v text); SELECT scd_register('d', '{{k}}'{settings})")


def versions(db):
    return db.rows("SELECT k, v FROM d ORDER BY k, v")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SCD_STREAM_SEEDS", 1))))
@pytest.mark.parametrize("connector, settings, singly", [
    ("postgresql", "", True), ("postgresql", ", audit => false, grain => 'day'", False),
    ("sqlserver", "", False), ("wal2json", "", True)])
def test_former_keys_go_and_their_other_rows_stay(db, connector, settings, singly, seed):
    register(db, settings)
    events = list(events_of(connector, LIFE))
    random.Random(seed).shuffle(events)
    for batch in [[event] for event in events] if singly else [events]:
        load(db, connector, batch)
    load(db, connector, events)
    if not singly:
        db.run("CALL scd_prune('d', audit_before => now(), marks_before => now())")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="only as the former"):
        forget(db, k="ann@2")
    db.run("""CALL scd_redact('d', '{"k": "ann@4"}', '{"v": "-"}')""")
    assert {v for _, v in versions(db)} == {"-", "bob", "cy", "dee"}
    others = f"""SELECT revision, k, v, valid_from
                 FROM d_scd_log, scd_at_revision(NULL::d, revision)
                 WHERE revision >= 0 AND v <> '-' AND {singly} ORDER BY 1, 2, 4"""
    before, last = db.rows(others), db.one("SELECT scd_revision('d')")
    forget(db, k="ann@4")
    assert [row for row in db.rows(others) if row[0] <= last] == before
    assert traces(db) == []
    assert versions(db) == [("k1", "bob"), ("k1", "cy"), ("k2", "dee")]
    assert db.rows("SELECT * FROM scd_check('d') WHERE severity = 'error'") == []


@pytest.mark.parametrize("connector", ["postgresql", "wal2json"])
def test_former_keys_are_converted_with_the_key(db, connector):
    register(db, ", audit => false")
    odd = "ann@\\t\t\n1"
    load(db, connector, list(events_of(connector, [
        (1, None, odd, "ann@v"), (2, odd, "ann@2", "ann@v"), (3, None, odd + "2", "bob")])))
    db.run("ALTER TABLE d ALTER k TYPE varchar USING replace(k, '@', '#') || '.'")
    forget(db, k="ann#2.")
    assert db.rows("SELECT v FROM d") == [("bob",)]
    assert traces(db) == []


def test_a_replay_stores_no_ties_and_retention_drops_them(db):
    register(db)
    events = list(events_of("postgresql", LIFE[2:4]))
    load(db, "postgresql", events)
    ties = "SELECT lines FROM d_scd_changes WHERE relation = 'h' AND lines <> ''"
    load(db, "postgresql", events)
    assert len(db.rows(ties)) == 1
    db.run("SELECT scd_alter('d', keep_versions => '1 year')")
    db.run("CALL scd_internal.expire_versions(scd_internal.registered('d'))")
    assert db.rows(ties) == []


@pytest.mark.parametrize("settings", ["", ", grain => 'day'"])
def test_a_replay_of_a_key_that_came_and_went_often_reads_each_mark_a_few_times(db, settings):
    register(db, settings)
    life = [(n, "k", None, "v") if n % 2 else (n, None, "k", "v") for n in range(500)]
    events = list(events_of("postgresql", life))
    load(db, "postgresql", events)
    read = "SELECT idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'd_scd_marks'"
    db.run("BEGIN")
    before = db.one(read)
    load(db, "postgresql", events)
    assert db.one(read) - before < 10 * len(events)
    db.run("COMMIT")
    assert db.one("SELECT count(DISTINCT revision) FROM d_scd_changes WHERE relation = 'h'") == 1


@pytest.mark.parametrize("settings, life, detail", [
    (", scd_type => 1", [(2, "ann@1", "ann@3", "ann@v")], "came to that key"),
    ("", [(2, "ann@1", "ann@2", "ann@v"), (2, "ann@2", "ann@3", "ann@v")], "more than once"),
    ("", [(3, "ann@1", "ann@3", "ann@v"), (2.5, "ann@3", "ann@3", "ann@w")], "lasts beyond")])
def test_what_is_in_doubt_is_refused(db, settings, life, detail):
    register(db, settings)
    load(db, "postgresql", list(events_of("postgresql", [(1, None, "ann@1", "ann@v"), *life])))
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match=detail):
        forget(db, k="ann@3")
    for key in ("ann@1", "ann@2", "ann@3"):
        db.run("CALL scd_forget('d', %s, true, whole_key => true)", json.dumps({"k": key}))
    assert traces(db) == []


def test_a_key_with_halves_in_many_chunks_is_followed(db):
    register(db)
    life = [(i / 1000, *(("k1", None) if i % 2 else (None, "k1")), "bob") for i in range(4000)]
    life += [(5, None, "k1", "ann@1"), (6, "k1", "ann@2", "ann@1")]
    load(db, "postgresql", list(events_of("postgresql", life)))
    forget(db, k="ann@2")
    assert traces(db) == []
    assert versions(db) == [("k1", "bob")] * 2000

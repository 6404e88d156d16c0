"""What scd parses itself may be damaged in any way: it gives a result or a user's error.

SCD_FUZZ_ROUNDS and SCD_FUZZ_SEED make a longer or another run, best with scripts/test --sanitize.
"""

import json
import os
from collections import Counter
from random import Random

import psycopg
import pytest

from fuzzing import damaged_bytes, damaged_document, damaged_lines, damaged_text

ROUNDS = int(os.environ.get("SCD_FUZZ_ROUNDS", 15))
SEED = os.environ.get("SCD_FUZZ_SEED", "1")

SCHEMA = r"""
CREATE TABLE d (k int, region text, v text, price numeric(8, 2), born date, tags int[], doc jsonb,
                raw bytea, seen timestamptz);
SELECT scd_register('d', '{k,region}', type2 => '{v,price}', guard => 'trigger');
CREATE TABLE s (n serial PRIMARY KEY, k int, region text, v text, price text, born text, tags text,
                doc text, raw text, seen text, t timestamptz);
INSERT INTO s VALUES
    (DEFAULT, 1, 'EU', E'a\tb\\', '15', '2001-02-03', '{1}', '{"a": 1}', '\x00', NULL,
     '2024-01-01'),
    (DEFAULT, 2, 'EU', 'é', NULL, NULL, NULL, NULL, NULL, '2024-01-01 10:00+01', '2024-01-02');
CALL scd_merge('d', 's', effective => 't', tiebreak => 'n');
UPDATE s SET v = v || k, t = '2024-02-01';
CALL scd_merge('d', 's', mode => 'snapshot', as_of => '2024-02-01');
SELECT scd_reserve('d', '{"k": -1, "region": "?"}');
CALL scd_rekey('d', '{"k": 2, "region": "EU"}', '{"k": 3, "region": "US"}');
CALL scd_rewind('d', '2024-01-02', '{"k": 1, "region": "EU"}');
UPDATE s SET t = '2024-03-01';
CREATE TABLE f (k int, region text, price numeric, born date, t timestamptz, sk bigint);
SELECT scd_link('f', 'sk', 'd', '{k,region}', 't');
CREATE TABLE unregistered (k int, v text, w text, nr int)"""
WORDS = ["k", "region", "v", "price", "born", "t", "valid_from", "scd_key", "ctid", "epoch_ms",
         "decimal_comma", "version", "previous", "entity", "source", "query", "flow",
         *"crudtmIUDTBCM"]
KEY = {"k": 1, "region": "EU"}
VALUES = {"v": "x", "price": 1.5, "tags": [1, 2], "doc": {"a": [1]}, "born": "2020-01-01"}
FORMATS = {"born": "YYYY-MM-DD", "price": "decimal_comma", "seen": "YYYY-MM-DD HH24:MITZH"}
LOAD = "CALL scd_merge('d', 's', effective => 't', on_error => 'reject', {} => %s)"
FLOW = "SELECT scd_create_flow('flow', '{}', 's', %s, checkpoint => 'n'); CALL scd_run()"

STREAM = """CALL scd_merge('d', json_column => 'doc', envelope => '{}', on_error => '{}',
    query => format('SELECT doc FROM jsonb_array_elements(%%L) doc', %s),
    missing_columns => 'keep', max_delete_fraction => 1, formats => '{{"born": "epoch_days"}}')"""
SOURCE = {"schema": "public", "table": "t", "ts_ms": 1710000000000, "ts_us": 1710000000000001}
DEBEZIUM = [
    {"schema": {}, "payload": {
        "op": "u", "before": KEY, "source": {**SOURCE, "lsn": 5, "sequence": '["1","5"]'},
        "after": {"k": 4, "region": "EU", "v": "__debezium_unavailable_value", "price": "1.50",
                  "born": 19786, "tags": [7], "doc": '{"a": 1}', "raw": "AP8="}}},
    {"op": "d", "before": KEY, "source": {**SOURCE, "file": "bin.000002", "pos": 9, "row": 1}},
    {"op": "t", "source": {**SOURCE, "lsn": 7}},
    {"schema": {"fields": [{"field": "after", "fields": [
        {"field": "price", "name": "org.apache.kafka.connect.data.Decimal",
         "parameters": {"scale": "2"}},
        {"field": "v", "name": "io.debezium.data.Bits", "parameters": {"length": "9"}},
        {"field": "seen", "name": "io.debezium.time.StructuredTimestamp"},
        {"field": "tags", "type": "array", "items": {"type": "int32"}, "default": []}]}]},
     "payload": {"op": "r", "source": {**SOURCE, "ts_us": 1720000000000000, "scn": "9"},
                 "after": {"k": 5, "region": "EU", "price": "AJY=", "v": "AP8=", "tags": [7],
                           "seen": {"year": 2024, "month": 3, "day": 4}}}}]
CHANGE = {"timestamp": "2024-03-04 09:00:00+01", "schema": "public", "table": "t"}
IDENTITY = [{"name": name, "type": "text", "value": value} for name, value in KEY.items()]
WAL2JSON = [
    {"action": "U", **CHANGE, "lsn": "0/1A", "identity": IDENTITY, "columns": [
        {"name": "k", "value": 4}, IDENTITY[1], {"name": "doc", "value": '"s"'},
        {"name": "raw", "value": "00ff"}, {"name": "tags", "value": "{7}"}]},
    {"action": "D", **CHANGE, "lsn": "0/1B", "identity": IDENTITY},
    {"action": "T", **CHANGE, "lsn": "0/1C"}]

# A statement, and a document with which it succeeds.
DOCUMENTS = {
    "rename": (LOAD.format("rename"), {"n": "number", "v": "V"}),
    "formats": (LOAD.format("formats"), FORMATS),
    "scope": ("CALL scd_merge('d', 's', mode => 'snapshot', on_error => 'reject', scope => %s)",
              [{"region": "EU", "price": 15}, {"region": "US", "price": None}]),
    "scope in the key": ("CALL scd_merge('d', 's', mode => 'snapshot', scope => %s)",
                         {"region": "EU"}),
    "fact rename": ("CALL scd_load_facts('f', 's', rename => %s)", {"n": "number", "k": "K"}),
    "fact formats": ("CALL scd_load_facts('f', 's', formats => %s)", {"born": "YYYY-MM-DD"}),
    "derived": ("SELECT scd_register('unregistered', '{k}', derived => %s)",
                {"nr": "version", "id": "entity", "was": {"previous": "v"}, "w": {"current": "v"}}),
    "flow options": (FLOW.format("d"), {
        "effective": "t", "max_future": "1 day", "max_delete_fraction": 0.5, "late": "skip",
        "trim_text": True, "formats": FORMATS, "rename": {"v": "V"}, "delete_when": "k < 0",
        "missing_values": [None, "?"], "missing_columns": "keep", "backfill": ["v"]}),
    "fact flow options": (FLOW.format("f"), {
        "on_error": "reject", "reject_when": "k = 2", "formats": {"born": "YYYY-MM-DD"}}),
    "track options": ("SELECT scd_track('s', options => %s)", {
        "type2": ["v"], "grain": "second", "open_end": "9999-12-31", "audit": False,
        "derived": {"nr": "version"}, "valid_from": "since"}),
    "json rows": ("CALL scd_merge('d', query => format('SELECT %%L::jsonb j', %s),"
                  " json_column => 'j', effective => 't', tiebreak => 'n',"
                  " missing_columns => 'keep', new_columns => 'add')",
                  {**KEY, **VALUES, "t": "2024-03-01", "n": "0/1A"}),
    "debezium": (STREAM.format("debezium", "abort"), DEBEZIUM),
    "debezium, rejecting": (STREAM.format("debezium", "reject"), DEBEZIUM),
    "wal2json": (STREAM.format("wal2json", "abort"), WAL2JSON),
    "wal2json, rejecting": (STREAM.format("wal2json", "reject"), WAL2JSON),
    "key": ("CALL scd_forget('d', %s)", KEY),
    "new key": (f"CALL scd_rekey('d', '{json.dumps(KEY)}', %s, true)", {"k": 3, "region": "US"}),
    "changes": ("CALL scd_correct('d', NULL, %s, '2024-01-15')", VALUES),
    "member": ("SELECT scd_reserve('d', %s)", {"k": -2, "region": "?", "scd_key": -2, **VALUES}),
}

# A column of d, its format, and a value that is written so.
WRITTEN = [
    ("price", "decimal_comma", "-1.234,50"), ("price", None, " 12.5e1 "), ("k", None, "7.00"),
    ("born", None, "25/02/2024"), ("born", "DD.MM.YYYY", "29.02.2024"),
    ("born", "epoch_days", "19000"), ("seen", "epoch", "1700000000.5"),
    ("seen", "epoch_ms", "1700000000000"), ("seen", "epoch_us", "-1700000000000000"),
    ("seen", None, "Mon Jan 01 2024 10:00:00 GMT+0100 (CET)"),
    ("seen", None, "2024-01-01 10:00 UTC+02:00")]

AUDIT_READERS = [
    "SELECT count(*) FROM scd_changes('d', 1)",
    "SELECT count(x::text) FROM scd_at_revision(NULL::d, 1) x",
    "SELECT count(*) FROM scd_check('d')",
    "SELECT count(x::text) FROM scd_internal.changed_keys(NULL::d, 0) x",
    "CALL scd_restore('d', 1); CALL scd_merge('d', 's', effective => 't')",
    "SELECT count(x::text) FROM scd_as_known(NULL::d, '2024-01-15', now(),"
    f" '{json.dumps(KEY)}') x",
    "CALL scd_restore('d', 0)",
    f"CALL scd_forget('d', '{json.dumps(KEY)}')"]


class Fuzzer:
    def __init__(self, db):
        self.db = db
        self.outcomes = Counter()
        self.faults = []
        self.random = None

    def attempt(self, sql, *arguments):
        """Runs it, rolls it back, and says whether it succeeded."""
        try:
            with self.db.conn.transaction(force_rollback=True):
                self.db.run(sql, *arguments)
            outcome = "ok"
        except psycopg.Error as error:
            outcome = error.sqlstate
            assert not self.db.conn.closed, (sql, arguments)
            if outcome.startswith(("XX", "53", "57")):
                self.faults.append((str(error)[:300], sql, repr(arguments)[:1000]))
        self.outcomes[outcome] += 1
        return outcome == "ok"

    def rounds(self, name):
        self.outcomes.clear()
        for number in range(ROUNDS):
            self.random = Random(f"{SEED}/{name}/{number}")
            yield
        print(f"{name}: {self.outcomes.total()} statements: {dict(self.outcomes.most_common())}")


@pytest.fixture
def fuzzer(db):
    db.run(f"SET client_min_messages = error; SET statement_timeout = '30s'; {SCHEMA}")
    fuzzer = Fuzzer(db)
    yield fuzzer
    assert not fuzzer.faults, "\n".join(map(str, fuzzer.faults[:10]))


def test_documents(fuzzer):
    for name, (sql, document) in DOCUMENTS.items():
        with fuzzer.db.conn.transaction(force_rollback=True):
            fuzzer.db.run(sql, json.dumps(document))
        for _ in fuzzer.rounds(name):
            fuzzer.attempt(sql, json.dumps(damaged_document(fuzzer.random, document, WORDS)))


def test_values(fuzzer):
    sql = """CALL scd_merge('d', query => format('SELECT %%L::jsonb j', %s), json_column => 'j',
                            missing_columns => 'null', formats => %s)"""
    for column, form, value in WRITTEN:
        def load(value, form):
            return fuzzer.attempt(sql, json.dumps({**KEY, column: value}),
                                  form and json.dumps({column: form}))

        assert load(value, form), value
        for _ in fuzzer.rounds(value):
            pattern = form and damaged_text(fuzzer.random, form)
            load(damaged_text(fuzzer.random, value), fuzzer.random.choice([form, form, pattern]))


def test_audit_lines(fuzzer):
    db = fuzzer.db
    assert all(fuzzer.attempt(reader) for reader in AUDIT_READERS)
    chunks = db.rows("SELECT revision, chunk, relation, columns, lines FROM d_scd_changes"
                     " ORDER BY revision, chunk")
    for _ in fuzzer.rounds("audit"):
        random = fuzzer.random
        revision, chunk, relation, columns, lines = random.choice(chunks)
        with db.conn.transaction(force_rollback=True):
            db.run("UPDATE d_scd_changes SET relation = %s, columns = %s, lines = %s"
                   " WHERE (revision, chunk) = (%s, %s)",
                   random.choice([relation] * 20 + list("dmslx")),
                   random.choice([columns] * 20 + [-1, 0, 1, columns - 1, columns + 1]),
                   damaged_lines(random, lines), revision, chunk)
            for reader in AUDIT_READERS:
                fuzzer.attempt(reader)


def test_details_of_marks(fuzzer):
    db = fuzzer.db
    load = """CALL scd_merge('d', query => %s, effective => 't', tiebreak => 'rank',
                             missing_columns => 'keep', corrections => 'apply')"""
    rows = "SELECT k, region, {}, '{}' AS rank, t - interval '{} day' t FROM s"
    db.run(load, rows.format("'x' v", "first", 0))
    db.run(load, rows.format("7 price", "second", 0))
    detail = db.rows("SELECT detail FROM d_scd_marks WHERE detail IS NOT NULL")[0][0]
    for _ in fuzzer.rounds("marks"):
        with db.conn.transaction(force_rollback=True):
            db.run("UPDATE d_scd_marks SET detail = %s WHERE detail IS NOT NULL",
                   damaged_bytes(fuzzer.random, detail))
            fuzzer.attempt(load, rows.format("'y' v", "late", fuzzer.random.randrange(2)))
            fuzzer.attempt("""CALL scd_correct('d', NULL, '{"v": "z"}', '2024-03-01')""")


def test_packs_of_marks(fuzzer):
    db = fuzzer.db
    load = """CALL scd_merge('p', effective => 't', query => format(
        'SELECT k::text, %%L v, to_timestamp(%%s + k) t FROM generate_series(%%s, 1100) k',
        %s, %s, %s))"""
    db.run("CREATE TABLE p (k text, v text); SELECT scd_register('p', '{k}', guard => 'trigger')")
    db.run(load, "a", 0, 1)
    db.run(load, "a", 10000, 1)
    pack = db.rows("SELECT packed FROM p_scd_state WHERE packed IS NOT NULL")[0][0]
    for _ in fuzzer.rounds("packs"):
        with db.conn.transaction(force_rollback=True):
            db.run("UPDATE p_scd_state SET packed = %s WHERE packed IS NOT NULL",
                   damaged_bytes(fuzzer.random, pack))
            fuzzer.attempt(load, "b", 5000, 980)
            fuzzer.attempt("""CALL scd_forget('p', '{"k": "999"}')""")

"""Change streams: a real slot against the table that it follows, and events in any order."""

import itertools
import json
import os
import random
import subprocess
from pathlib import Path

import psycopg
import pytest

import stream_model

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "wal2json.sql"
COLUMNS = "id, region, notes, settings, logo"
SEEDS = int(os.environ.get("SCD_STREAM_SEEDS", 4))


def decoding(cluster):
    """A connection to the cluster, once that can decode with wal2json."""
    admin = cluster.connect()
    settings = {"wal_level": "logical", "track_commit_timestamp": "on"}
    if admin.one("SELECT current_setting('output_plugin_libraries', true)") is not None:
        settings["output_plugin_libraries"] = "wal2json"
    try:
        admin.run("LOAD 'wal2json'")
    except psycopg.errors.UndefinedFile:
        pytest.skip("this server has no wal2json")
    cluster.restart(**settings)
    db = cluster.connect()
    db.run("CREATE EXTENSION IF NOT EXISTS scd")
    return db


class Shop:
    """A source table whose notes are too large for an update to repeat them."""

    def __init__(self, cluster):
        self.warehouse = decoding(cluster)
        self.warehouse.run("CREATE DATABASE shop")
        self.source = cluster.connect("shop")
        self.source.run("""
            CREATE TABLE customers (id int PRIMARY KEY, region text, notes text,
                                    settings jsonb, logo bytea);
            ALTER TABLE customers ALTER notes SET STORAGE EXTERNAL;
            INSERT INTO customers VALUES (1, 'north', repeat('old', 1000), '"x"', '\\x00ff')""")
        address = f"host={cluster.directory} port={cluster.port} user=postgres"
        subprocess.run(["psql", "-Xq", f"-vsource={address} dbname=shop", "-f", EXAMPLE,
                        f"{address} dbname=postgres"], check=True, stdout=subprocess.DEVNULL)
        self.states = []

    def commit(self, statements):
        self.source.run("BEGIN")
        xid = self.source.one("SELECT pg_current_xact_id()::xid::text")
        for statement in statements:
            self.source.run(statement)
        self.source.run("COMMIT")
        self.states.append((self.source.one("SELECT pg_xact_commit_timestamp(%s)", xid),
                            self.source.rows(f"SELECT {COLUMNS} FROM customers ORDER BY id")))

    def follow(self, arguments=""):
        self.warehouse.run(f"CALL follow_customers({arguments})")

    def image(self):
        return self.warehouse.rows("SELECT d::text FROM dim_customer d ORDER BY 1")

    def verify(self):
        for at, rows in self.states:
            assert rows == self.warehouse.rows(
                f"SELECT {COLUMNS} FROM scd_as_of(NULL::dim_customer, %s) ORDER BY id", at)
        assert not self.warehouse.rows(
            "SELECT * FROM scd_check('dim_customer') WHERE severity <> 'info'")


def some_statement(rng):
    key, other, n = rng.randrange(5), rng.randrange(5), rng.randrange(1000)
    return rng.choices([
        f"""INSERT INTO customers VALUES ({key}, 'r{n}', repeat('{n}.', 1500), '{{"n": {n}}}',
            decode('{n:04}', 'hex')) ON CONFLICT DO NOTHING""",
        f"UPDATE customers SET region = 'r{n}' WHERE id <= {key}",
        f"UPDATE customers SET notes = repeat('{n},', 1500), logo = '' WHERE id = {key}",
        f"""UPDATE customers SET id = {other}
            WHERE id = {key} AND NOT EXISTS (SELECT FROM customers WHERE id = {other})""",
        f"DELETE FROM customers WHERE id = {key}",
        "TRUNCATE customers",
        f"ALTER TABLE customers REPLICA IDENTITY {rng.choice(['FULL', 'DEFAULT', 'DEFAULT'])}",
    ], [8, 5, 4, 14, 2, 1, 1])[0]


def test_the_example_follows_a_slot_and_survives_failures(cluster):
    shop = Shop(cluster)
    rng = random.Random(1)
    shop.commit(["UPDATE customers SET id = 2"])
    for _ in range(10):
        for _ in range(rng.randint(1, 8)):
            shop.commit([some_statement(rng) for _ in range(rng.randint(1, 6))])
        before = shop.image()
        shop.follow("dry_run => true")
        assert shop.image() == before

        # The slot as it is if the load commits, and a crash keeps it from moving on.
        shop.source.run("SELECT pg_copy_logical_replication_slot('customers', 'unmoved')")
        shop.follow()
        loaded = shop.image()
        shop.source.run("SELECT pg_drop_replication_slot('customers')")
        shop.source.run("SELECT pg_copy_logical_replication_slot('unmoved', 'customers')")
        shop.source.run("SELECT pg_drop_replication_slot('unmoved')")
        shop.follow()
        assert shop.image() == loaded
    shop.verify()

    shop.commit(["INSERT INTO customers (id, region) VALUES (9, 'nowhere')"])
    shop.warehouse.run("ALTER TABLE dim_customer ADD CONSTRAINT crash CHECK (id <> 9)")
    with pytest.raises(psycopg.errors.CheckViolation):
        shop.follow()
    shop.warehouse.run("ALTER TABLE dim_customer DROP CONSTRAINT crash")
    cluster.kill()
    cluster.start()
    shop.warehouse = cluster.connect()
    shop.follow()
    shop.verify()
    shop.follow()
    assert "0 source rows" in shop.warehouse.notices[-1]


REGISTRATIONS = ["audit => true", "scd_type => 1", "grain => 'minute'"]
DEBEZIUM = "envelope => 'debezium'"
HISTORY = "SELECT k, v, big, valid_from, valid_to FROM d ORDER BY k, valid_from"


def register(db, registration):
    db.run("CREATE TABLE d (k int, v text, big text)")
    db.run(f"SELECT scd_register('d', '{{k}}', {registration})")


def load(db, events, arguments):
    db.run(f"""CALL scd_merge('d', json_column => 'doc', max_delete_fraction => 1, query => %s,
                              {arguments})""",
           f"""SELECT (e->>0)::bigint AS n, e->1 AS doc
               FROM jsonb_array_elements($json${json.dumps(events)}$json$) e""")


def deliver(db, rng, events, arguments, shuffled):
    """In batches, with repeats. What is refused comes again, with all that came before it."""
    db.run("TRUNCATE d")
    waiting = list(enumerate(events))
    if shuffled:
        rng.shuffle(waiting)
    sent, batch = [], []
    while waiting:
        size = rng.choice([1, 1, 2, 4, 8])
        batch, waiting = batch + waiting[:size], waiting[size:]
        batch += rng.sample(sent, min(len(sent), rng.choice([0, 0, 2])))
        try:
            load(db, batch, arguments)
            sent, batch = sent + batch, []
        except psycopg.Error as error:
            if "together with" not in (error.diag.message_hint or ""):
                raise
            batch, sent = batch + sent, []
    if batch:
        load(db, batch, arguments)


def open_rows(db, registration):
    current = "true" if "scd_type" in registration else "is_current"
    return db.rows(f"SELECT k, v, big FROM d WHERE {current} ORDER BY k")


@pytest.mark.parametrize("registration", REGISTRATIONS)
@pytest.mark.parametrize("connector", stream_model.CONNECTORS)
def test_any_delivery_ends_as_the_table_does(db, connector, registration):
    register(db, registration)
    for seed in range(SEEDS):
        rng = random.Random(f"{connector} {registration} {seed}")
        source = stream_model.Source(rng, connector, skew=rng.choice([0, 40]))
        source.live(transactions=12)
        arguments = "envelope => 'debezium', " + source.arguments
        db.run("TRUNCATE d")
        load(db, list(enumerate(source.events)), arguments)
        assert open_rows(db, registration) == source.rows(), seed
        history = None if "scd_type" in registration else db.rows(HISTORY)
        for shuffled in (False, True):
            deliver(db, rng, source.events, arguments, shuffled)
            assert open_rows(db, registration) == source.rows(), (seed, shuffled)
            if history and source.rows_are_whole:
                assert db.rows(HISTORY) == history, (seed, shuffled)
            assert not db.rows("SELECT * FROM scd_check('d') WHERE severity <> 'info'")


def events_of(*changes):
    """Of key 1. "+a@5" inserts a row at second 5, and "-a@5" deletes it."""
    return [(n, {"op": "c" if change[0] == "+" else "d",
                 "after" if change[0] == "+" else "before": {"k": 1, "v": change[1], "big": "X"},
                 "source": {"ts_ms": (1709510400 + int(change[3:])) * 1000, "lsn": 10 + n}})
            for n, change in enumerate(changes)]


def test_equal_rows_trade_a_key_within_a_grain_in_any_order(db):
    register(db, "grain => 'minute'")
    events = events_of("+a@1", "+a@2", "-a@2", "+a@3", "-a@3")
    for order in itertools.permutations(events[1:]):
        for place in (0, 4):
            db.run("TRUNCATE d")
            for event in order[:place] + (events[0],) + order[place:]:
                load(db, [event], DEBEZIUM)
            assert open_rows(db, "") == [(1, "a", "X")], (order, place)


@pytest.mark.parametrize("registration", REGISTRATIONS)
def test_a_row_that_an_earlier_load_did_not_keep_is_asked_for(db, registration):
    register(db, registration)
    events = events_of("+a@1", "+b@2", "+c@2", "-a@2", "-c@2")
    load(db, events[:3], DEBEZIUM)
    with pytest.raises(psycopg.errors.DataException, match="is left with is not known"):
        load(db, events[3:], DEBEZIUM)
    load(db, events[1:], DEBEZIUM)
    load(db, events[3:], DEBEZIUM)
    assert open_rows(db, registration) == [(1, "b", "X")]


@pytest.mark.parametrize("registration", REGISTRATIONS)
@pytest.mark.parametrize("leaving", "ab")
def test_a_row_joins_one_that_no_event_gave(db, registration, leaving):
    register(db, registration)
    db.run("""CALL scd_merge('d', query => $$SELECT 1 k, 'a' v, 'X' big$$,
                             as_of => to_timestamp(1709510401))""")
    joins, leaves = events_of("+b@2", f"-{leaving}@2")
    load(db, [joins], DEBEZIUM)
    if leaving == "a" or "audit" in registration:
        load(db, [leaves], DEBEZIUM)
        assert open_rows(db, registration) == [(1, "b" if leaving == "a" else "a", "X")]
    else:
        with pytest.raises(psycopg.errors.DataException, match="is left with is not known"):
            load(db, [leaves], DEBEZIUM)


READ = (0, {"op": "r", "after": {"k": 2, "v": "r", "big": "X"},
            "source": {"ts_ms": 1709510400000, "lsn": 1, "snapshot": "last"}})


@pytest.mark.parametrize("changes", [["+a@1", "-z@1"], ["+a@1", "-z@2", "+b@2", "-z@2"]])
def test_a_deletion_of_defaults_ends_the_row_of_its_own_transaction(db, changes):
    register(db, "audit => true")
    for size in (1, 4):
        db.run("TRUNCATE d")
        load(db, [READ], DEBEZIUM)
        for first in range(0, len(changes), size):
            load(db, events_of(*changes)[first:first + size], DEBEZIUM)
        assert open_rows(db, "") == [(2, "r", "X")]


@pytest.mark.parametrize("registration", REGISTRATIONS)
def test_without_a_snapshot_a_deletion_may_be_of_an_unseen_row(db, registration):
    register(db, registration)
    events = events_of("+z@1", "+a@2", "-z@2")
    for loaded in ([], events[1:2]):
        load(db, loaded, DEBEZIUM)
        with pytest.raises(psycopg.errors.DataException, match="cannot tell which row"):
            load(db, events[1 + len(loaded):], DEBEZIUM)
    load(db, events, DEBEZIUM)
    assert open_rows(db, registration) == [(1, "a", "X")]

    db.run("TRUNCATE d")
    events[2][1]["before"].update(v="", big=None)
    load(db, events[1:], DEBEZIUM)
    assert open_rows(db, registration) == []


@pytest.mark.parametrize("registration", ["audit => true", "grain => 'minute'"])
@pytest.mark.parametrize("first", [1, 2])
def test_a_redaction_inside_a_swap_is_refused_by_the_rest(db, registration, first):
    register(db, registration)
    events = events_of("+a@1", "+b@70", "-a@70")
    redact = """CALL scd_redact('d', '{"k": 1}', '{"big": "-"}')"""
    load(db, [events[0], events[first]], DEBEZIUM)
    db.run(redact)
    with pytest.raises(psycopg.errors.DataException, match="redacted in the middle"):
        load(db, [events[3 - first]], DEBEZIUM)
    db.run("""CALL scd_rewind('d', to_timestamp(1709510460), '{"k": 1}')""")
    load(db, events[1:], DEBEZIUM)
    db.run(redact)
    for _ in range(2):
        load(db, events[1:2], DEBEZIUM)
        assert open_rows(db, registration) == [(1, "b", "-")]


def test_an_empty_key_in_a_deletion_points_to_the_replica_identity(db):
    db.run("CREATE TABLE d (k text); SELECT scd_register('d', '{k}')")
    with pytest.raises(psycopg.errors.NotNullViolation, match="filler"):
        load(db, [(1, {"op": "d", "before": {"id": 2, "k": ""}, "source": {"ts_ms": 1}})], DEBEZIUM)


def test_a_log_that_begins_anew_is_told_from_a_skewed_clock(db):
    register(db, "audit => true")
    lower, higher = events_of("+b@600", "+a@1")
    with pytest.raises(psycopg.errors.DataException, match="cannot be told"):
        load(db, [higher, lower], DEBEZIUM)
    load(db, [higher], DEBEZIUM)
    with pytest.raises(psycopg.errors.DataException, match="cannot be told"):
        load(db, [lower], DEBEZIUM)
    for events in ([lower, higher], [lower]):
        load(db, events, DEBEZIUM)
        assert open_rows(db, "") == [(1, "a", "X")]


@pytest.mark.parametrize("registration", REGISTRATIONS)
def test_a_redaction_leaves_no_trace_of_the_values_in_marks(db, registration):
    traces = []
    for a, b in ("ab", "cd"):
        events = events_of(f"+{a}@1", f"+{b}@70", f"-{a}@70", f"+{a}@80", f"-{a}@80")
        db.run("BEGIN")
        register(db, registration)
        marks = db.one("SELECT marks_table::text FROM scd_dimensions")
        load(db, events[:3], DEBEZIUM)
        db.run("""CALL scd_redact('d', '{"k": 1}', '{"v": "-"}')""")
        traces.append(db.rows(f"SELECT m::text FROM {marks} m ORDER BY 1"))
        load(db, events[3:], DEBEZIUM)
        load(db, events[4:], DEBEZIUM)
        assert open_rows(db, registration) == [(1, "-", "X")]
        db.run("ROLLBACK")
    assert traces[0] == traces[1] != []


@pytest.mark.parametrize("connector", ["postgresql", "postgresql full", "sqlserver"])
def test_a_steady_clock_gives_each_state_its_time(db, connector):
    register(db, "audit => true")
    for seed in range(SEEDS):
        rng = random.Random(seed)
        source = stream_model.Source(rng, connector, skew=0)
        source.live(transactions=12, snapshots=False)
        deliver(db, rng, source.events, "envelope => 'debezium'", shuffled=True)
        for second, rows in source.states.items():
            assert rows == db.rows("""SELECT k, v, big FROM scd_as_of(NULL::d, to_timestamp(%s))
                                      ORDER BY k""", second), (seed, second)


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_real_wal2json_in_any_order(cluster, identity):
    """A session that applies for a subscription gives its commits the times of the origin."""
    db = decoding(cluster)
    register(db, "audit => true")
    db.run(f"""
        CREATE TABLE s (k int PRIMARY KEY {'DEFERRABLE' * (identity == 'FULL')}, v text, big text);
        ALTER TABLE s ALTER big SET STORAGE EXTERNAL, REPLICA IDENTITY {identity};
        SELECT pg_replication_origin_create('publisher')""")
    db.run("SELECT pg_create_logical_replication_slot('s', 'wal2json')")
    writer = db.session()
    writer.run("SELECT pg_replication_origin_session_setup('publisher')")
    for seed in range(SEEDS):
        rng = random.Random(seed)
        writer.run("TRUNCATE s")
        db.run("SELECT FROM pg_logical_slot_get_changes('s', NULL, NULL)")
        for second in range(0, 150, 10):
            writer.run("BEGIN")
            writer.run("SELECT pg_replication_origin_xact_setup('0/1', to_timestamp(%s))",
                       1709510400 + second + rng.randrange(40))
            for _ in range(rng.randint(1, 3)):
                writer.run(stream_model.statement(rng, swaps=identity == "FULL"))
            writer.run("COMMIT")
        events = [json.loads(data) for (data,) in db.rows("""
            SELECT data FROM pg_logical_slot_get_changes('s', NULL, NULL, 'format-version', '2',
                'include-timestamp', 'on', 'include-lsn', 'on', 'add-tables', 'public.s')""")]
        times = [event["timestamp"] for event in events]
        assert times != sorted(times)
        for shuffled in (False, True):
            deliver(db, rng, events, "envelope => 'wal2json'", shuffled)
            assert open_rows(db, "") == db.rows("SELECT * FROM s ORDER BY k"), (seed, shuffled)


def test_many_changed_keys_past_work_mem(db):
    """Each key changes twice in one load, within the one day that a coarse grain tells apart."""
    db.run("""
        CREATE TABLE d (k int, v text, big text) PARTITION BY HASH (k);
        CREATE TABLE d0 PARTITION OF d FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE d1 PARTITION OF d FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        SELECT scd_register('d', '{k}', grain => 'day');
        CALL scd_merge('d', as_of => '2024-03-04 08:00Z', query => $$
            SELECT k, 'a' AS v, md5(k::text) AS big FROM generate_series(0, 999) k$$);
        CREATE TABLE events AS SELECT jsonb_build_object(
            'action', 'U', 'timestamp', '2024-03-04 09:00Z', 'lsn', '0/0'::pg_lsn + k,
            'identity', ARRAY[jsonb_build_object('name', 'k', 'value', k)],
            'columns', ARRAY[jsonb_build_object('name', 'k', 'value', k + 1000),
                             jsonb_build_object('name', 'v', 'value', 'b')]) AS doc
        FROM generate_series(1999, 0, -1) k;
        SET work_mem = '64kB'""")
    load = """SELECT inserted, deleted
              FROM scd_apply('d', 'events', json_column => 'doc', envelope => 'wal2json'{})"""
    assert db.rows(load.format(", dry_run => true")) == [(1000, 1000)]
    assert db.rows(load.format("")) == [(1000, 1000)]
    assert db.rows(load.format("")) == [(0, 0)]
    assert db.one("SELECT count(*) FROM d WHERE big = md5((k - 2000)::text) AND v = 'b'") == 1000


def test_a_second_truncation_ends_a_key_that_a_plain_load_brought_back(db):
    def load_events(*events):
        db.run("""CALL scd_merge('d', query => %s, json_column => 'value', envelope => 'debezium',
                                 max_delete_fraction => 1)""",
               "SELECT value FROM jsonb_array_elements('%s')" % json.dumps([
                   {"source": {"ts_ms": second * 1000, "lsn": second}} | event
                   for second, event in events]))

    db.run("CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}')")
    load_events((10, {"op": "t"}))
    db.run("""CALL scd_merge('d', query => $$SELECT 1 k, 'b' v, to_timestamp(20) t$$,
                             effective => 't')""")
    load_events((6, {"op": "c", "after": {"k": 1, "v": "a"}}), (30, {"op": "t"}))
    assert db.rows("""SELECT v, date_part('epoch', valid_from), date_part('epoch', valid_to)
                      FROM d ORDER BY 1""") == [("a", 6, 10), ("b", 20, 30)]

"""What an envelope adds to a load of JSON events."""

import json
from collections.abc import Iterator

from harness import (COLUMNS, Connection, Figure, database, day, race, register,
                     require_same_rows, stage)

# Each is one update of the row "staged", at the time "at" and the position "lsn".
EVENTS = {
    "flat": "to_jsonb(staged) || jsonb_build_object('at', at, 'lsn', lsn)",
    "debezium": """jsonb_build_object(
        'op', 'u', 'before', NULL, 'after', staged, 'ts_ms', 0, 'source', jsonb_build_object(
            'version', '3.0.0.Final', 'connector', 'postgresql', 'name', 'shop', 'db', 'shop',
            'schema', 'public', 'table', 'products', 'snapshot', 'false', 'txId', sku, 'lsn', lsn,
            'sequence', format('["%s","%s"]', lsn - 1, lsn),
            'ts_ms', (extract(epoch FROM at) * 1000)::bigint))""",
    "wal2json": """jsonb_build_object(
        'action', 'U', 'timestamp', at::text, 'lsn', '0/0'::pg_lsn + lsn, 'schema', 'public',
        'table', 'products',
        'identity', ARRAY[jsonb_build_object('name', 'sku', 'type', 'bigint', 'value', sku)],
        'columns', ARRAY(SELECT jsonb_build_object('name', key, 'type', 'text', 'value', value)
                         FROM jsonb_each(to_jsonb(staged))))""",
}


def struct(field: str, **types: str) -> dict[str, object]:
    return {"type": "struct", "optional": True, "field": field, "name": f"shop.products.{field}",
            "fields": [{"type": kind, "optional": True, "field": name}
                       for name, kind in types.items()]}


ROW = {"sku": "int64", "title": "string", "category": "string", "supplier": "string",
       "url": "string", "price": "bytes"}
SCHEMA = json.dumps({"type": "struct", "fields": [
    struct("before", **ROW), struct("after", **ROW),
    struct("source", version="string", connector="string", name="string", ts_ms="int64",
           snapshot="string", db="string", sequence="string", ts_us="int64", ts_ns="int64",
           schema="string", table="string", txId="int64", lsn="int64", xmin="int64"),
    struct("transaction", id="string", total_order="int64", data_collection_order="int64"),
    *({"type": "int64", "optional": True, "field": name} for name in ("ts_ms", "ts_us", "ts_ns")),
    {"type": "string", "optional": False, "field": "op"}]}).replace(
        '"bytes"', '"bytes", "name": "org.apache.kafka.connect.data.Decimal", '
                   '"parameters": {"scale": "2"}')
EVENTS["debezium_with_schema"] = f"""jsonb_build_object('schema', '{SCHEMA}'::jsonb, 'payload',
    jsonb_set({EVENTS["debezium"]}, '{{after,price}}',
              to_jsonb(encode(int4send((price * 100)::int), 'base64'))))"""
TARGETS = {"debezium": 1.5, "wal2json": 1.5, "debezium_with_schema": 3}
ROUNDS = 5


def load(db: Connection, shape: str) -> None:
    arguments = ("effective => 'at', tiebreak => 'lsn'" if shape == "flat"
                 else f"envelope => '{shape.partition('_')[0]}'")
    db.execute(f"CALL scd_merge('{shape}', '{shape}_events', json_column => 'doc', {arguments})")


def compare(keys: int, envelope: str) -> Figure:
    with database() as db:
        def prepare(night: int) -> None:
            stage(db, keys, night=night, supplier=f"-{night}")
            for shape in (envelope, "flat"):
                if night == 0:
                    register(db, shape)
                db.execute(f"""
                    DROP TABLE IF EXISTS {shape}_events;
                    CREATE TABLE {shape}_events AS
                    SELECT {EVENTS[shape]} AS doc FROM staged,
                        LATERAL (SELECT {day(night)}, {night * 2 * keys} + sku) night(at, lsn)""")
            db.execute("VACUUM ANALYZE")

        work = f"{envelope} envelope / flat JSON"
        ratio = race(work, lambda _: load(db, envelope), lambda _: load(db, "flat"), ROUNDS,
                     prepare)
        require_same_rows(db, envelope, "flat", f"{COLUMNS}, valid_from, valid_to")
        return Figure(work, ratio, TARGETS[envelope])


def measure(keys: int) -> Iterator[Figure]:
    for envelope in TARGETS:
        yield compare(keys // 10, envelope)

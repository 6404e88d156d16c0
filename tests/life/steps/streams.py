"""Debezium's events, and its truncations."""

from datetime import datetime, timedelta, timezone

from life.dimension import LOG_POSITION
from life.model import Sweep, place
from life.registry import step, takes_loads
from life.sql import table
from life.steps.loads import draw_events

EPOCH = datetime.fromtimestamp(0, timezone.utc)


def message(dimension, at, **fields):
    microseconds = (dimension.time(at.time) - EPOCH) // timedelta(microseconds=1)
    return {"source": {"ts_us": microseconds, "lsn": int(at.time * 32 + at.rank * 2)}, **fields}


@step(6, lambda life: takes_loads(life) and life.dimension.tiebreak == LOG_POSITION)
def stream(life):
    dimension = life.dimension
    rows = [(key, row if row.given is None else row._replace(given=life.values(dimension.columns)))
            for key, row in draw_events(life, life.some_keys(0.5), ranked=True)]
    # At one position a deletion comes first, whichever arrives last. The model goes by arrival.
    rows = [(key, row) for key, row in rows if row.given is not None or not any(
        place(old) == place(row) and old.given for old in life.model.observed[key])]
    # No event shares the place of a truncation.
    truncations = [Sweep(life.past(ranked=True), 7.5, None)] * (life.rng.random() < 0.5)
    messages = [message(dimension, each, op="t") for each in truncations] + [
        message(dimension, row, op="d", before=dimension.key(key)) if row.given is None else
        message(dimension, row, op="u", after=dimension.key(key) | dimension.spelled(row.given))
        for key, row in rows]
    life.rng.shuffle(messages)
    topic = table("topic", {"event": "jsonb"}, [[each] for each in messages])
    life.merge(dict(query=f"SELECT event FROM {topic}", json_column="event", envelope="debezium"))
    life.observe(rows)
    for each in truncations:
        life.model.sweep(each, {})

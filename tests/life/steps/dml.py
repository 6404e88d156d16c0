"""Plain DML that makes versions: on a dimension with triggers, and on a tracked table."""

from life.dimension import IS_OPEN
from life.model import TYPE0, Observation
from life.registry import step
from life.sql import listed, literal


def insertion(table, values):
    return f"INSERT INTO {table} ({', '.join(values)}) VALUES ({listed(values.values())})"


def update(table, values, condition):
    assignments = ", ".join(f"{name} = {literal(value)}" for name, value in values.items())
    return f"UPDATE {table} SET {assignments} WHERE {condition}"


def at_time(life, time, statements):
    """Statements that are sent together are one transaction."""
    setting = f"SET LOCAL scd.effective_time = '{life.dimension.time(time)}'"
    life.change(";\n".join([setting, *statements]), can_be_undone=True)


def write(life, key):
    """A statement, and the values that the key has afterwards. None if it would change nothing."""
    dimension, table = life.dimension, life.dimension.altered
    stored, given = life.stored(key), life.values(dimension.columns)
    row = dimension.is_key(key) + ("" if dimension.is_tracked else f" AND {IS_OPEN}")
    if key in life.model.members:
        given["v"] = "taken over"
        return update(table, dimension.spelled(given), row), given
    first = {TYPE0: stored[0].values[TYPE0]} if stored and life.model.has_type0 else {}
    if not life.model.state(key):
        return insertion(table, dimension.key(key) | dimension.spelled(given)), given | first
    if life.rng.random() < 0.3:
        return f"DELETE FROM {table} WHERE {row}", None
    changes = {column: given[column] for column in life.rng.choice(["vuwa", "vuwa", "v", "w"])}
    after = {column: stored[-1].values[column] for column in given} | changes
    if any(stored[-1].values[column] != changes[column] for column in changes):
        return update(table, dimension.spelled(changes), row), after
    return None


@step(5, lambda life: life.dimension.has_triggers or life.dimension.is_tracked)
def dml(life):
    life.now += 2
    writes = {key: each for key in life.some_keys(min(0.6, 100 / len(life.keys)))
              if (each := write(life, key))}
    at_time(life, life.now - 1, [statement for statement, _ in writes.values()] or ["SELECT"])
    life.observe((key, Observation(life.now - 1, 0, given)) for key, (_, given) in writes.items())

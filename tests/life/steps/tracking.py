"""What only a tracked table and its history take. dml.py has the plain writes."""

from datetime import timezone

from life.model import FOREVER, TYPE2, Observation
from life.registry import check, step
from life.sql import call
from life.steps.dml import at_time, update
from life.steps.loads import draw_events, load_events, ranking


def is_tracked(life):
    return life.dimension.is_tracked


@step(3, is_tracked)
def load_of_the_past(life):
    """Only rows that leave the open versions as they are."""
    rows = []
    for key, row in draw_events(life, list(filter(life.stored, life.keys)), bool(ranking(life))):
        last = life.stored(key)[-1]
        if row.time < (last.end or last.start):
            rows.append((key, row._replace(given=row.given and row.given | {"v": "past"})))
    load_events(life, rows, **ranking(life))


@step(1, is_tracked)
def change_live_key(life):
    life.now += 2
    old, new = life.rng.sample(life.keys, 2)
    # The model would merge equal versions of two rows, which a history keeps apart.
    if life.model.state(old) and not life.model.state(new) and all(
            each.end < life.model.cut(life.now - 1) for each in life.stored(new)):
        at_time(life, life.now - 1,
                [update("live", life.dimension.key(new), life.dimension.is_key(old))])
        life.handed_over |= {old, new}
        given = {column: life.stored(old)[-1].values[column] for column in life.dimension.columns}
        life.observe([(old, Observation(life.now - 1, 0, None)),
                      (new, Observation(life.now - 1, 0, given))])


@step(0.5, is_tracked)
def truncate_live_table(life):
    life.now += 2
    at_time(life, life.now - 1, ["TRUNCATE live"])
    life.observe([(key, Observation(life.now - 1, 0, None))
                  for key in life.keys if life.model.state(key)])


def go_back(life, statement, keys, time):
    """To the keys' type 2 values of a time. Only a row that comes back has the others too."""
    life.now += 2
    at_time(life, life.now - 1, [statement])
    for key in keys:
        then = next((each.values for each in life.stored(key)
                     if each.start <= time < (each.end or FOREVER)), None)
        now = life.model.state(key) and life.stored(key)[-1].values
        given = then and {column: (now if now and column not in TYPE2 else then)[column]
                          for column in life.dimension.columns}
        if given != (now and {column: now[column] for column in life.dimension.columns}):
            life.model.observe(key, Observation(life.now - 1, 0, given))


@step(4, lambda life: is_tracked(life) and not life.dimension.settings["grain"])
def undo(life):
    """A transaction whose rows have not changed since."""
    bounds = {key: {time for each in life.stored(key) for time in each[:2]} - {None}
              for key in life.keys}
    times = {max(each) for each in bounds.values() if each}
    times -= {time for each in bounds.values() for time in each if time < max(each)}
    # Only the audit can show that several rows had one writer.
    if not all(copy.db.one("SELECT audit_from = 0 FROM scd_dimensions WHERE live_table IS NOT NULL")
               for copy in life.copies):
        times = {time for time in times if sum(time in each for each in bounds.values()) == 1}
    for time in life.a_few(sorted(times), 1):
        name = life.dimension.time(time).astimezone(timezone.utc).strftime("%Y%m%d-%H%M%S-%f")
        go_back(life, "CALL " + call("scd_undo", name, fill={}),
                [key for key in bounds if time in bounds[key]], time - 1)


@step(2, is_tracked)
def revert(life):
    dimension, time = life.dimension, life.past()
    for key in life.a_few([key for key in life.keys if life.model.state(key, time)], 1):
        reversal = call("scd_revert", "live", dimension.key(key), dimension.time(time))
        go_back(life, f"CALL {reversal}", [key], time)


@check
def live_rows_are_the_open_versions(life):
    if is_tracked(life):
        columns = ", ".join(life.dimension.names.values())
        assert life.plain.db.rows(f"SELECT {columns} FROM live ORDER BY 1") == life.plain.db.rows(
            f"SELECT {columns} FROM d WHERE coalesce(valid_to > '9999-01-01', true) ORDER BY 1")

"""What only a tracked table and its history take. dml.py has the plain writes."""

from life.model import Observation
from life.registry import check, step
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
    if life.model.state(old) and not life.model.state(new):
        at_time(life, life.now - 1,
                [update("live", life.dimension.key(new), life.dimension.is_key(old))])
        given = {column: life.stored(old)[-1].values[column] for column in life.dimension.columns}
        life.observe([(old, Observation(life.now - 1, 0, None)),
                      (new, Observation(life.now - 1, 0, given))])


@step(0.5, is_tracked)
def truncate_live_table(life):
    life.now += 2
    at_time(life, life.now - 1, ["TRUNCATE live"])
    life.observe([(key, Observation(life.now - 1, 0, None))
                  for key in life.keys if life.model.state(key)])


@check
def live_rows_are_the_open_versions(life):
    if is_tracked(life):
        columns = ", ".join(life.dimension.names.values())
        assert life.plain.db.rows(f"SELECT {columns} FROM live ORDER BY 1") == life.plain.db.rows(
            f"SELECT {columns} FROM d WHERE coalesce(valid_to > '9999-01-01', true) ORDER BY 1")

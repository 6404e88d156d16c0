"""Loads of events, of snapshots and of whole source tables."""

from functools import partial

from life.dimension import TIEBREAKS
from life.model import ANY, Observation, Sweep, place
from life.registry import step, takes_corrections


def draw_events(life, keys, ranked):
    rng, rows = life.rng, {}
    for key in keys:
        times = [life.past(ranked) for _ in range(rng.choice([1, 1, 2, 4]))]
        for time in times + times[:rng.choice([0, 0, ranked])]:
            event = Observation(time, ranked * rng.randint(1, 15),
                                None if rng.random() < 0.12 else life.values())
            rows[key, place(event)] = key, event
    return list(rows.values())


def load_events(life, rows, **arguments):
    life.load(rows, effective="t", **arguments)
    life.observe(rows)


def ranking(life):
    return {"tiebreak": "rank"} if life.dimension.tiebreak in TIEBREAKS else {}


def load_snapshots(life, snapshots, region):
    """Of {time: {key: values}}."""
    rows = [(key, Observation(time, 0, given))
            for time in snapshots for key, given in snapshots[time].items()]
    life.load(rows, mode="snapshot",
              scope=None if region is None else life.dimension.spelled({"r": region}),
              **({"as_of_column": "t"} if len(snapshots) > 1
                 else {"as_of": life.dimension.time(*snapshots)}))
    for time in sorted(snapshots):
        life.model.sweep(Sweep(time, 0, region), snapshots[time])
        life.model.take_over_members()


def load_repeatably(life, load):
    load()
    life.loads.append(load)


def mostly_unchanged(life, key, time, columns):
    state, given = life.model.state(key, time), life.values(columns)
    if state and life.rng.random() < 0.7:
        given |= {column: state[column] for column in columns if state[column] is not ANY}
    return given


@step(14)
def events(life):
    rows = draw_events(life, life.some_keys(life.rng.choice([0.3, 0.9])), bool(ranking(life)))
    load_repeatably(life, partial(load_events, life, rows, **ranking(life)))


@step(6)
def snapshot(life):
    """Of all keys or of a scope; alone, or several in a stack."""
    rng = life.rng
    times = {rng.choice([life.now - 1, life.past()]) for _ in range(rng.choice([1, 1, 1, 3]))}
    region = rng.choice([None, None, 0, 1])
    keys = [key for key in life.keys if region in (None, key % 2)]
    columns = life.values().keys()
    # A stacked snapshot without a row would not be there at all.
    snapshots = {time: {key: mostly_unchanged(life, key, time, columns)
                        for key in keys if key == keys[0] or rng.random() < 0.85} for time in times}
    load_repeatably(life, partial(load_snapshots, life, snapshots, region))


def load_lists(life, lists):
    """Of {(region, time): {key: values, or None for a row that says "gone"}}."""
    rows = [(key, Observation(time, 0, given))
            for (_, time), listed in lists.items() for key, given in listed.items()]
    (_, time), *others = lists
    life.load(rows, complete_by=["r"], **(
        {"effective": "t"} if others or life.rng.random() < 0.5
        else {"as_of": life.dimension.time(time)}))
    for region, time in sorted(lists):
        life.model.sweep(Sweep(time, 0, region), lists[region, time])


@step(4)
def lists(life):
    """With complete_by. A group is emptied by a row that says "gone"."""
    rng, drawn = life.rng, {}
    for _ in range(rng.choice([1, 1, 2, 4])):
        region, time = rng.randrange(2), rng.choice([life.now - 1, life.past()])
        keys, share = [key for key in life.keys if key % 2 == region], rng.choice([0, 0.5, 0.85])
        drawn[region, time] = {key: mostly_unchanged(life, key, time, life.values().keys())
                               for key in keys if rng.random() < share} or {rng.choice(keys): None}
    load_repeatably(life, partial(load_lists, life, drawn))


@step(2, takes_corrections)
def snapshot_scoped_outside_the_key(life):
    """A key can move between such scopes, so their snapshots come in order."""
    time, value = life.new_grain() + 1, life.rng.choice(life.choices["u"])
    rows, absent = [], []
    for key in life.keys:
        is_inside = (life.model.state(key) or {"u": "none"})["u"] == value
        if life.rng.random() < (0.8 if is_inside else 0.2):
            given = mostly_unchanged(life, key, time, life.dimension.columns) | {"u": value}
            rows.append((key, Observation(time, 0, given)))
        elif is_inside:
            absent.append((key, Observation(time, 0, None)))
    life.load(rows, mode="snapshot", scope=life.dimension.spelled({"u": value}),
              as_of=life.dimension.time(time))
    life.observe(rows + absent)


@step(4)
def touch(life):
    """The whole source table, with most rows touched but not changed."""
    life.now += 4
    rows = []
    for key in life.keys:
        time = life.now - life.rng.choice([1, 3]) if life.rng.random() < 0.9 else life.past()
        row = life.whole_row(time)
        if life.stored(key) and life.rng.random() < 0.95:
            row.given.update({column: life.stored(key)[-1].values[column] for column in row.given})
        rows.append((key, row))
    load_repeatably(life, partial(load_events, life, rows))


@step(2)
def upsert(life):
    """Without times, only a row that changes something is remembered."""
    life.now += 2
    rows = [(key, Observation(life.now - 1, 0, life.values() | life.values(["v"])))
            for key in life.some_keys(0.7)]
    rows = [(key, row) for key, row in rows
            if (life.model.state(key) or {"v": "none"})["v"] != row.given["v"]]
    life.load(rows, as_of=life.dimension.time(life.now - 1))
    life.observe(rows)


@step(2, lambda life: takes_corrections(life) and life.oldest == 0)
def dated_snapshot(life):
    """A change that does not move its row's time applies at as_of, and so does an absence."""
    life.now += 4
    rows = []
    for key in life.keys:
        state, given = life.model.state(key), life.values(life.dimension.columns)
        kind = life.rng.choice(["absent", "fresh", "fresh", "same", "stale"])
        if kind == "fresh":
            rows.append((key, Observation(life.now - 3, 0, given)))
            life.observe(rows[-1:])
        elif state and kind == "absent":
            life.model.observe(key, Observation(life.now - 1, 0, None))
        elif state:
            last = life.stored(key)[-1]
            if kind == "stale" and given["v"] != state["v"]:
                life.model.observe(key, Observation(life.now - 1, 0, given))
            else:
                given = {column: last.values[column] for column in given}
            rows.append((key, Observation(int(last.start), 0, given)))
    life.load(rows, mode="snapshot", effective="t", as_of=life.dimension.time(life.now - 1))


@step(2, lambda life: life.loads)
def replay(life):
    life.rng.choice(life.loads[-3:])()


def backfill(life):
    """The first value of u, which must have been NULL throughout, and in whole rows."""
    model, rows = life.model, []
    for key in life.keys:
        row = life.whole_row(life.past())
        if all(model.cut(each.time) != model.cut(row.time) or each.time <= row.time
               for each in model.observed[key]):
            model.observe(key, row)
            start, end, _ = [each for each in model.versions(key) if each.start <= row.time][-1]
            model.rewrite(key, lambda given: given | {"u": "first"}, start, end)
            rows.append((key, row._replace(given=row.given | {"u": "first"})))
    life.load(rows, effective="t", backfill=[life.dimension.names["u"]])

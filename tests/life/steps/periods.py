"""Loads of periods, loads that replace a key's history, and scd_retract."""

from life.dimension import LOG_POSITION
from life.model import FOREVER, TYPE2, Observation, place
from life.registry import step, takes_corrections
from life.sql import call
from life.steps.corrections import may_rewind_to


def has_all_instants(life):
    return takes_corrections(life) and life.oldest == 0 and life.dimension.tiebreak != LOG_POSITION


def type2(values):
    return values and [values[column] for column in TYPE2]


def draw_periods(life):
    """Of (Observation, its end), in order. Some touch, and the last may be open."""
    bounds = sorted({life.model.cut(life.past()) for _ in range(life.rng.randint(2, 5))})
    return [(life.whole_row(start), end) for start, end in zip(bounds, [*bounds[1:], None])
            if life.rng.random() < 0.6]


@step(2, has_all_instants)
def upsert_periods(life):
    model, rows, ends = life.model, [], {}
    for key in life.a_few([key for key in life.keys if model.is_whole(key)]):
        for row, end in draw_periods(life):
            if life.rng.random() < 0.15:
                row = row._replace(given=None)
            rows.append((key, row))
            ends[key, row.time] = end
            # The end becomes known only where a version starts or ends.
            if (end and type2(model.state(key, end)) != type2(row.given)
                    and all(model.cut(each.time) != end for each in model.observed[key])):
                model.observe(key, Observation(end, 0, model.state(key, end)))
            model.blur_overwritten(key)
            model.set_period(key, [row], row.time, end or FOREVER)
            if end:
                model.blur_overwritten(key)
    if rows:
        life.load(rows, ends=ends, effective="t")


@step(2, has_all_instants)
def replace_with_periods(life):
    """Of some keys, or as a snapshot of a scope."""
    region, rows, ends = life.rng.choice([None, None, 0, 1]), [], {}
    keys = (life.a_few(life.keys) if region is None
            else [key for key in life.keys if key % 2 == region])
    drawn = {key: draw_periods(life) for key in keys}
    if not any(drawn.values()):
        return
    for key, periods in drawn.items():
        rows += [(key, row) for row, _ in periods]
        ends |= {(key, row.time): end for row, end in periods}
        own = {end: Observation(end, 0, None) for _, end in periods if end is not None}
        own |= {row.time: row for row, _ in periods}
        if periods or region is not None:
            life.model.set_period(key, sorted(own.values(), key=place))
    life.load(rows, ends=ends, effective="t", **(
        {"mode": "replace"} if region is None
        else {"mode": "snapshot", "scope": life.dimension.spelled({"r": region})}))


@step(2, has_all_instants)
def replace(life):
    model, rows = life.model, []
    for key in life.a_few(life.keys):
        own = [life.whole_row(time) if life.rng.random() < 0.8 else Observation(time, 0, None)
               for time in sorted({model.cut(life.past()) for _ in range(3)})]
        rows += [(key, row) for row in own]
        model.set_period(key, own)
    life.load(rows, mode="replace", effective="t")


@step(1, has_all_instants)
def retract(life):
    model = life.model
    for key in life.a_few([key for key in life.keys if life.stored(key) and model.is_whole(key)]):
        instant = int(life.rng.choice(life.stored(key)).start)
        if instant < 0 or not may_rewind_to(life, instant) or any(
                sweep.covers(key) and model.cut(sweep.time) == instant for sweep in model.sweeps):
            continue
        life.change("CALL " + call("scd_retract", "d", life.dimension.key(key),
                                   life.dimension.time(instant)), can_be_undone=not life.link)
        model.observed[key] = tuple(each for each in model.observed[key]
                                    if model.cut(each.time) != instant)
        model.blur_overwritten(key)

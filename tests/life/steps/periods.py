"""Loads that replace a key's history, and scd_retract."""

from life.dimension import LOG_POSITION
from life.model import Observation, place
from life.registry import step, takes_corrections
from life.sql import call


def has_all_instants(life):
    return takes_corrections(life) and life.oldest == 0 and life.dimension.tiebreak != LOG_POSITION


def given_at(rows, time):
    return next((row.given for row in reversed(rows) if row.time <= time), None)


@step(2, has_all_instants)
def replace(life):
    """The times of snapshots stay known, with whatever the new history has then."""
    model, rows = life.model, []
    for key in life.a_few(life.keys):
        own = [life.whole_row(time) if life.rng.random() < 0.8 else Observation(time, 0, None)
               for time in sorted({model.cut(life.past()) for _ in range(3)})]
        rows += [(key, row) for row in own]
        shared = [Observation(sweep.time, sweep.rank, given_at(own, sweep.time))
                  for sweep in model.sweeps if sweep.covers(key)]
        model.observed[key] = tuple(sorted(own + shared, key=place))
    life.load(rows, mode="replace", effective="t")


@step(1, has_all_instants)
def retract(life):
    model = life.model
    for key in life.a_few([key for key in life.keys if life.stored(key) and model.is_whole(key)]):
        instant = int(life.rng.choice(life.stored(key)).start)
        if instant < 0 or any(sweep.covers(key) and model.cut(sweep.time) == instant
                              for sweep in model.sweeps):
            continue
        life.change("CALL " + call("scd_retract", "d", life.dimension.key(key),
                                   life.dimension.time(instant)), can_be_undone=not life.link)
        model.observed[key] = tuple(each for each in model.observed[key]
                                    if model.cut(each.time) != instant)
        model.blur_overwritten(key)

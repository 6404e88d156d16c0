"""scd_correct and scd_rewind."""

from life.model import FOREVER, Observation
from life.registry import step, takes_corrections
from life.sql import call
from life.steps.edits import whole_keys


def correct_model(model, key, changes, start, end):
    """A correction speaks at the rank of whatever is highest at each instant."""
    start, end = model.cut(start), FOREVER if end is None else model.cut(end)
    known = {instant: group[-1] for instant, group, _ in model.instants(key)}
    added = []
    for instant in {start, end, *known} - {FOREVER}:
        state = model.state(key, instant)
        if not start <= instant <= end or (changes and not state):
            continue
        if instant < end:
            given = changes
        else:
            given = {column: state[column] for column in changes} if changes else state
        added.append(known.get(instant, Observation(instant, 0, None, {}))._replace(given=given))
    for each in added:
        model.observe(key, each)
    model.blur_overwritten(key)


@step(2, takes_corrections)
def correct(life):
    dimension, start = life.dimension, life.past()
    end = life.rng.choice([None, start + life.model.grain + life.rng.randrange(12)])
    life.now = max(life.now, (end or 0) + 2 - (end or 0) % 2)
    changes = life.rng.choice([None, life.values(["v"]), life.values(["v"])])
    for key in life.a_few([key for key in life.keys if any(
            each.start < life.model.cut(end or life.now + life.model.grain)
            and (each.end or FOREVER) > life.model.cut(start) for each in life.stored(key))]):
        life.change("CALL " + call("scd_correct", "d", dimension.key(key),
                                   changes and dimension.spelled(changes), dimension.time(start),
                                   dimension.time(end)), can_be_undone=not life.link)
        correct_model(life.model, key, changes, start, end)


def may_rewind_to(life, time):
    """The versions that ended at the limit of a prune may be gone."""
    return life.model.cut(time) > life.oldest or not (life.oldest or life.is_pruned)


@step(0.5, takes_corrections)
def rewind(life):
    model, time = life.model, life.past()
    if not may_rewind_to(life, time):
        return
    life.change("CALL " + call("scd_rewind", "d", life.dimension.time(time)),
                can_be_undone=not life.link)
    model.sweeps = tuple(each for each in model.sweeps if each.time < model.cut(time))
    for key, observed in model.observed.items():
        model.observed[key] = tuple(each for each in observed if each.time < model.cut(time))
        if len(model.observed[key]) < len(observed):
            model.blur_overwritten(key)


@step(1, takes_corrections)
def rewind_a_key(life):
    """The times of snapshots stay known."""
    model, time = life.model, life.past()
    for key in whole_keys(life)[:1] if may_rewind_to(life, time) else []:
        life.change("CALL " + call("scd_rewind", "d", life.dimension.time(time),
                                   life.dimension.key(key)), can_be_undone=not life.link)
        model.set_period(key, [], model.cut(time), state=model.state(key, model.cut(time) - 1))
        model.blur_overwritten(key)

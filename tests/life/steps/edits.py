"""Edits by hand, with the triggers off. They leave marks and snapshot times standing."""

from life.dimension import IS_OPEN
from life.model import Observation
from life.registry import step, takes_corrections
from life.sql import literal
from life.steps.dml import insertion, update
from life.steps.erasure import erase
from life.steps.rekeys import draw_move, move


def takes_edits(life):
    return takes_corrections(life) and not life.dimension.has_triggers


def has_own_surrogates(life):
    """An edit would have to work out a deterministic one."""
    return takes_edits(life) and life.dimension.settings["surrogate"] != "deterministic"


def whole_keys(life):
    """Nothing says what an edit passes on to partial rows."""
    return life.a_few([key for key in life.keys if life.stored(key) and life.model.is_whole(key)])


def is_version(life, key, version):
    start = life.dimension.bound(int(version.start))
    return f"{life.dimension.is_key(key)} AND valid_from = {literal(start)}"


@step(0.5, takes_corrections)
def switch_triggers(life):
    life.dimension.has_triggers ^= True
    life.run(f"SELECT scd_{'enable' if life.dimension.has_triggers else 'disable'}_triggers('d')")


@step(1, takes_edits)
def edit_value(life):
    for key in whole_keys(life):
        version = life.rng.choice(life.stored(key))
        edited = {"v": f"edited {version.start:.0f}"}
        if all(each.values["v"] != edited["v"] for each in life.stored(key)):
            life.change(update("d", life.dimension.spelled(edited), is_version(life, key, version)),
                        can_be_undone=True)
            life.model.rewrite(key, lambda given: given | edited, version.start, version.end)


@step(1, takes_edits)
def delete_version(life):
    """One whose start and end its neighbours keep known."""
    for key in whole_keys(life):
        starts, ends, _ = zip(*life.stored(key))
        for version in life.a_few([each for each in life.stored(key)
                                   if each.start in ends and each.end in (None, *starts)], 1):
            life.change(f"DELETE FROM d WHERE {is_version(life, key, version)}", can_be_undone=True)
            life.model.rewrite(key, lambda given: None, version.start, version.end)
            life.model.blur_overwritten(key)


@step(1, has_own_surrogates)
def close_or_open(life):
    dimension, time = life.dimension, life.new_grain()
    for key in life.a_few([key for key in life.keys if key not in life.model.members]):
        if life.model.state(key):
            given = None
            statement = update("d", {"valid_to": dimension.bound(time, is_end=True)},
                               f"{dimension.is_key(key)} AND {IS_OPEN}")
        else:
            given = life.values(dimension.columns) | {
                column: version.values[column]
                for version in life.stored(key) for column in dimension.shared}
            statement = insertion("d", dimension.key(key) | dimension.spelled(given)
                                  | {"valid_from": dimension.bound(time)})
        life.change(statement, can_be_undone=True)
        life.model.observe(key, Observation(time, 0, given))
        life.model.blur_overwritten(key)


@step(1.5, has_own_surrogates)
def edit_key(life):
    for old, new in draw_move(life):
        erase(life, new)
        life.change(update("d", life.dimension.key(new), life.dimension.is_key(old)),
                    can_be_undone=True)
        move(life, old, new)
